//! Builds of the corpus, each made once and kept under `target/`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use pcmap_core::Binary;
use pcmap_core::internal::{BinaryExt, Cache, Filter, Function, ptx};
use pcmap_testkit::truth::{self, Truths};
use pcmap_testkit::{Toolkit, repo};
use regex::{Captures, Regex};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Half {
    Tune,
    Report,
}

impl Half {
    pub fn source(self) -> PathBuf {
        let folder = if self == Self::Tune { "tune" } else { "report" };
        repo("tests/kernels/corpus").join(folder).join("kernels.cu")
    }
}

/// Oldest first.
pub fn toolkits() -> [Toolkit; 3] {
    Toolkit::all().try_into().expect("the three toolkits that tests/accuracy fetches")
}

/// One way to compile a file of kernels.
#[derive(Clone, Debug)]
pub struct Build {
    pub toolkit: Toolkit,
    pub arch: &'static str,
    pub source: PathBuf,
    pub flags: Vec<&'static str>,
}

impl Build {
    pub fn new(source: &Path, toolkit: &Toolkit, arch: &'static str) -> Self {
        Self { toolkit: toolkit.clone(), arch, source: source.to_owned(), flags: Vec::new() }
    }

    pub fn with_flags(&self, flags: &[&'static str]) -> Self {
        Self { flags: flags.to_vec(), ..self.clone() }
    }

    pub fn by_other_toolkits(&self) -> Vec<Self> {
        let others = toolkits().into_iter().filter(|other| other.release != self.toolkit.release);
        let others = others.filter(|other| other.supports(self.arch));
        others.map(|toolkit| Self { toolkit, ..self.clone() }).collect()
    }

    /// The same source with one in `every` of its plain assignments blanked out. The other lines
    /// keep their numbers, so they can still be scored.
    pub fn edited(&self, every: usize) -> Self {
        let assignment = Regex::new(r"^ +[\w.]+(\[.*\])? [-+*^|]?= .*;$").expect("a valid pattern");
        let from = self.source.parent().expect("a source is in a folder");
        let to = self.scratch_folder(&format!("edited-{every}"));
        for entry in fs::read_dir(from).expect("the source is there").flatten() {
            let Ok(text) = fs::read_to_string(entry.path()) else { continue };
            let mut seen = 0;
            let edit = |line| {
                let is_assignment = assignment.is_match(line);
                seen += usize::from(is_assignment);
                if is_assignment && seen % every == 0 {
                    ";\n".to_owned()
                } else {
                    format!("{line}\n")
                }
            };
            write_if_changed(
                &to.join(entry.file_name()),
                &text.lines().map(edit).collect::<String>(),
            );
        }
        Self { source: to.join(self.source.file_name().expect("it is a file")), ..self.clone() }
    }

    /// PTX with `.loc` lines and its cubin, in which each kernel bears the name of the one that is
    /// `shift` places on.
    pub fn with_names_shifted(&self, shift: usize) -> [PathBuf; 2] {
        let names: Vec<String> = self.kernels().into_iter().map(|kernel| kernel.name).collect();
        let rename = |found: &Captures| match names.iter().position(|name| *name == found[1]) {
            Some(index) => found[0].replace(&found[1], &names[(index + shift) % names.len()]),
            None => found[0].to_owned(),
        };
        let entry = Regex::new(r"\.entry\s+([\w$]+)").expect("a valid pattern");
        let text = fs::read_to_string(self.ptx()).expect("nvcc wrote it");
        let purpose = format!("shifted-{}-{}-{shift}", self.toolkit.name(), self.arch);
        let ptx = self.scratch_folder(&purpose).join("kernels.ptx");
        write_if_changed(&ptx, &entry.replace_all(&text, rename));
        [self.run(&ptx, &["-cubin", "-lineinfo"], "kernels.cubin"), ptx]
    }

    /// A toolkit's folder that holds only this build's nvdisasm.
    pub fn disassembler_alone(&self) -> PathBuf {
        let root = self.scratch_folder(&format!("disassembler-{}", self.toolkit.name()));
        fs::create_dir_all(root.join("bin")).expect("target/ is writable");
        fs::copy(self.toolkit.path_of("nvdisasm"), root.join("bin/nvdisasm")).expect("it is there");
        root
    }

    fn scratch_folder(&self, purpose: &str) -> PathBuf {
        let home = self.source.parent().and_then(Path::file_name).unwrap_or_default();
        let folder = repo("target/test-builds").join(purpose).join(home);
        fs::create_dir_all(&folder).expect("target/ is writable");
        folder
    }

    /// What a user would give to `--rebuild`.
    pub fn command_line(&self) -> String {
        let [nvcc, source] = [self.toolkit.path_of("nvcc"), self.source.clone()]
            .map(|path| path.to_str().expect("a UTF-8 path").to_owned());
        let words = [&[&*nvcc][..], &self.nvcc_flags(), &["-c", &source]].concat();
        shlex::try_join(words).expect("no word holds a NUL")
    }

    fn nvcc_flags(&self) -> Vec<&str> {
        [&["-std=c++17", "-w", "-arch", self.arch], &self.flags[..]].concat()
    }

    fn run(&self, source: &Path, phase: &[&str], output: &str) -> PathBuf {
        let source = source.to_str().expect("a UTF-8 path");
        self.toolkit.build(&[source], &[&self.nvcc_flags(), phase].concat(), output)
    }

    /// What a user has: a cubin and its PTX, without lines.
    pub fn plain(&self) -> PathBuf {
        self.run(&self.source, &["-fatbin"], "kernels.fatbin")
    }

    /// PTX with `.loc` lines. Flags for ptxas alone don't change it, so those builds share it.
    pub fn ptx(&self) -> PathBuf {
        let mut front_end = self.clone();
        front_end.flags.retain(|flag| !flag.starts_with("-Xptxas"));
        front_end.run(&self.source, &["-ptx", "-lineinfo"], "kernels.ptx")
    }

    /// A cubin with line tables, and no PTX beside it.
    pub fn cubin(&self) -> PathBuf {
        self.run(&self.ptx(), &["-cubin", "-lineinfo"], "kernels.cubin")
    }

    pub fn module(&self) -> ptx::Module {
        let text = fs::read_to_string(self.ptx()).expect("nvcc wrote it");
        ptx::Module::parse(&text).expect("nvcc's PTX parses")
    }

    /// Where each instruction came from, by nvdisasm and the PTX.
    pub fn truths(&self) -> Arc<Truths> {
        static KNOWN: Mutex<BTreeMap<PathBuf, Arc<Truths>>> = Mutex::new(BTreeMap::new());
        let read = |cubin: &PathBuf| Arc::new(truth::of(&self.toolkit, cubin, &self.ptx()));
        pcmap_core::internal::locked(&KNOWN).entry(self.cubin()).or_insert_with_key(read).clone()
    }

    /// With their own tables, by name.
    pub fn kernels(&self) -> Vec<Function> {
        kernels_in(&self.cubin())
    }

    /// [`Build::kernels`], once their code is seen to be that of the plain build.
    pub fn checked_kernels(&self) -> Vec<Function> {
        let (kernels, plain) = (self.kernels(), kernels_in(&self.plain()));
        let is_same = kernels.iter().map(|one| &one.code).eq(plain.iter().map(|one| &one.code));
        assert!(is_same, "-lineinfo changed the code of {self:?}, so there is no truth");
        kernels
    }
}

pub fn kernels_in(path: &Path) -> Vec<Function> {
    let (binary, cache) = (Binary::open(path).expect("nvcc wrote it"), Cache::default());
    let selection = binary.select(&Filter::default(), &cache).expect("nvcc's output is sound");
    let kernels = selection.functions.iter().filter(|function| function.summary.is_kernel);
    let mut kernels: Vec<Function> =
        kernels.map(|kernel| binary.function(kernel, &cache).expect("it was listed")).collect();
    // CUB adds one of its own to every file.
    kernels.retain(|kernel| !kernel.name.contains("EmptyKernel"));
    kernels.sort_by(|a, b| a.name.cmp(&b.name));
    kernels
}

/// Keeps the file's time, which is part of a build's key.
fn write_if_changed(path: &Path, text: &str) {
    if fs::read_to_string(path).ok().as_deref() != Some(text) {
        fs::write(path, text).expect("target/ is writable");
    }
}
