//! One way to compile some kernels. Each product is made once, and kept under `target/`.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use pcmap_core::internal::{
    BinaryExt, Cache, Filter, Function, FunctionRef, ResolverExt, is_compiler_made, ptx,
};
use pcmap_core::{Binary, Options, Resolver};
use pcmap_testkit::truth::{self, Truths};
use pcmap_testkit::{Toolkit, repo};
use regex::{Captures, Regex};

pub const LESS_OPTIMIZED: &str = "-Xptxas=-O1";
pub const FEW_REGISTERS: &str = "-Xptxas=-maxrregcount=32";

/// Oldest first.
pub fn toolkits() -> &'static [Toolkit] {
    static ALL: LazyLock<Vec<Toolkit>> = LazyLock::new(Toolkit::all);
    &ALL
}

#[derive(Clone, Debug)]
pub enum Source {
    Cuda(PathBuf),
    /// With `.loc` lines. Several files are a separately compiled program.
    Ptx(Vec<PathBuf>),
}

#[derive(Clone, Debug)]
pub struct Build {
    pub toolkit: Toolkit,
    pub arch: String,
    pub source: Source,
    pub flags: Vec<&'static str>,
}

impl Build {
    pub fn new(source: &Path, toolkit: &Toolkit, arch: &str) -> Self {
        let source = Source::Cuda(source.to_owned());
        Self { toolkit: toolkit.clone(), arch: arch.to_owned(), source, flags: Vec::new() }
    }

    pub fn with_flag(&self, flag: &'static str) -> Self {
        Self { flags: vec![flag], ..self.clone() }
    }

    /// The tensor cores of these architectures need more registers than [`FEW_REGISTERS`] leaves.
    pub fn can_spare_registers(&self) -> bool {
        !self.arch.ends_with('a')
    }

    pub fn by_other_toolkits(&self) -> Vec<Self> {
        let others = toolkits().iter().filter(|other| other.release != self.toolkit.release);
        let others = others.filter(|other| other.supports(&self.arch));
        others.map(|toolkit| Self { toolkit: toolkit.clone(), ..self.clone() }).collect()
    }

    /// A cubin and its PTX, in which each kernel bears the name of the one that is `shift` places on.
    pub fn with_names_shifted(&self, shift: usize) -> [PathBuf; 2] {
        let names: Vec<String> = self.functions().into_iter().map(|kernel| kernel.name).collect();
        let rename = |found: &Captures| match names.iter().position(|name| *name == found[1]) {
            Some(index) => found[0].replace(&found[1], &names[(index + shift) % names.len()]),
            None => found[0].to_owned(),
        };
        let entry = Regex::new(r"\.entry\s+([\w$]+)").expect("a valid pattern");
        let ptx = derive(&self.ptx()[0], &format!("shifted-{shift}"), |text| {
            entry.replace_all(text, rename).into_owned()
        });
        [self.run(&[&ptx], &["-cubin", "-lineinfo"], "kernels.cubin"), ptx]
    }

    /// What a user would give to `--rebuild`.
    pub fn command_line(&self) -> String {
        let Source::Cuda(source) = &self.source else {
            panic!("{self:?} has no source to rebuild")
        };
        let nvcc = self.toolkit.path_of("nvcc");
        let words = [&[text_of(&nvcc)][..], &self.nvcc_flags(), &["-c", text_of(source)]].concat();
        shlex::try_join(words).expect("no word holds a NUL")
    }

    fn nvcc_flags(&self) -> Vec<&str> {
        [&["-std=c++17", "-w", "-arch", &self.arch], &self.flags[..]].concat()
    }

    fn run(&self, sources: &[&PathBuf], phase: &[&str], output: &str) -> PathBuf {
        let sources: Vec<_> = sources.iter().map(|source| text_of(source)).collect();
        self.toolkit.build(&sources, &[&self.nvcc_flags(), phase].concat(), output)
    }

    /// One cubin for each file.
    fn assemble(&self, files: &[PathBuf], lines: &[&str]) -> Vec<PathBuf> {
        let separately = if files.len() > 1 { &["-rdc=true"][..] } else { &[] };
        let phase = [&["-cubin"], separately, lines].concat();
        files.iter().map(|file| self.run(&[file], &phase, "kernels.cubin")).collect()
    }

    fn link(&self, objects: &[PathBuf]) -> PathBuf {
        match objects {
            [only] => only.clone(),
            _ => self.run(&Vec::from_iter(objects), &["-dlink", "-cubin"], "linked.cubin"),
        }
    }

    /// What a user has: the code with no lines.
    pub fn plain(&self) -> PathBuf {
        // ptxas makes a line table of any `.loc` that it sees.
        let has_no_line = |line: &&str| {
            !line.trim_start().starts_with(".loc\t") && !line.trim_start().starts_with(".loc ")
        };
        let unmarked = |file: &PathBuf| {
            derive(file, "plain", |text| text.split_inclusive('\n').filter(has_no_line).collect())
        };
        match &self.source {
            Source::Cuda(source) => self.run(&[source], &["-fatbin"], "kernels.fatbin"),
            Source::Ptx(files) => {
                self.link(&self.assemble(&Vec::from_iter(files.iter().map(unmarked)), &[]))
            }
        }
    }

    /// With `.loc` lines. Flags for ptxas alone don't change it, so those builds share it.
    pub fn ptx(&self) -> Vec<PathBuf> {
        let mut front_end = self.clone();
        front_end.flags.retain(|flag| !flag.starts_with("-Xptxas"));
        match &self.source {
            Source::Cuda(source) => {
                vec![front_end.run(&[source], &["-ptx", "-lineinfo"], "kernels.ptx")]
            }
            Source::Ptx(files) => files.clone(),
        }
    }

    /// With line tables, and not yet linked. Each is of the PTX file in the same place.
    fn objects(&self) -> Vec<PathBuf> {
        self.assemble(&self.ptx(), &["-lineinfo"])
    }

    /// With line tables, and no PTX in it.
    pub fn cubin(&self) -> PathBuf {
        self.link(&self.objects())
    }

    pub fn modules(&self) -> Vec<ptx::Module> {
        let parse = |file| ptx::Module::parse(&fs::read_to_string(file).expect("nvcc wrote it"));
        self.ptx().iter().map(|file| parse(file).expect("nvcc's PTX parses")).collect()
    }

    /// Where each instruction came from, by nvdisasm and the PTX.
    pub fn truths(&self) -> Truths {
        let files = self.objects().into_iter().zip(self.ptx());
        files.flat_map(|(cubin, ptx)| truth::of(&self.toolkit, &cubin, &ptx)).collect()
    }

    /// By name, with their own tables as pcmap corrects them.
    pub fn functions(&self) -> Vec<Function> {
        let mut options = Options::default();
        (options.with, options.no_tools) = (self.ptx(), true);
        let resolver = Resolver::new(options);
        each_function(&self.cubin(), |binary, function| {
            // For one with no table, such as libdevice's, the resolver would turn to the aligner.
            binary.function(function, &Cache::default()).expect("it was listed").source?;
            Some(resolver.prepare(binary, function).expect("it was listed").function.clone())
        })
    }
}

fn text_of(path: &Path) -> &str {
    path.to_str().expect("a UTF-8 path")
}

/// A changed copy of `file`. It keeps its time, which is part of a build's key.
fn derive(file: &Path, purpose: &str, change: impl FnOnce(&str) -> String) -> PathBuf {
    let text = change(&fs::read_to_string(file).expect("PTX is text"));
    let folder = repo("target/test-builds")
        .join(format!("{purpose}-{:016x}", xxhash_rust::xxh3::xxh3_64(text.as_bytes())));
    let path = folder.join(file.file_name().expect("it is a file"));
    if !path.exists() {
        fs::create_dir_all(&folder).expect("target/ is writable");
        let draft = tempfile::NamedTempFile::new_in(&folder).expect("target/ is writable");
        fs::write(&draft, text).expect("target/ is writable");
        // Fails only when another thread has just made the same copy.
        let _ = draft.persist_noclobber(&path);
    }
    path
}

/// By name.
pub fn functions_in(path: &Path) -> Vec<Function> {
    each_function(path, |binary, it| {
        Some(binary.function(it, &Cache::default()).expect("it was listed"))
    })
}

fn each_function(
    path: &Path,
    read: impl Fn(&Binary, &FunctionRef) -> Option<Function>,
) -> Vec<Function> {
    let binary = Binary::open(path).expect("nvcc wrote it");
    let selection = binary.select(&Filter::default(), &Cache::default()).expect("it is sound");
    // CUB adds an empty kernel to every file.
    let is_real = |name: &str| !is_compiler_made(name) && !name.contains("EmptyKernel");
    let real = selection.functions.iter().filter(|function| is_real(&function.summary.name));
    let mut functions: Vec<Function> =
        real.filter_map(|function| read(&binary, function)).collect();
    functions.sort_by(|a, b| a.name.cmp(&b.name));
    functions
}

/// Whether a source file is one of a toolkit's headers, whose lines differ between releases.
pub fn is_toolkits(path: &str) -> bool {
    toolkits().iter().any(|toolkit| Path::new(path).starts_with(&toolkit.root))
}
