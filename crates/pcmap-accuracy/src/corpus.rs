//! Builds of the corpus, each made once and kept under `target/`.

use std::fs;
use std::path::{Path, PathBuf};

use pcmap_core::binary::Filter;
use pcmap_core::cache::Cache;
use pcmap_core::function::Function;
use pcmap_core::{Binary, ptx};
use pcmap_testkit::{Toolkit, repo};
use regex::Regex;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Half {
    Tune,
    Report,
}

/// One way to compile a half.
#[derive(Clone, Debug)]
pub struct Build {
    pub toolkit: Toolkit,
    pub arch: &'static str,
    pub source: PathBuf,
    pub flags: Vec<&'static str>,
}

impl Build {
    pub fn new(half: Half, toolkit: &Toolkit, arch: &'static str) -> Self {
        let folder = if half == Half::Tune { "tune" } else { "report" };
        let source = repo("tests/kernels/corpus").join(folder).join("kernels.cu");
        Self { toolkit: toolkit.clone(), arch, source, flags: Vec::new() }
    }

    pub fn with_flags(&self, flags: &[&'static str]) -> Self {
        Self { flags: flags.to_vec(), ..self.clone() }
    }

    pub fn by(&self, toolkit: &Toolkit) -> Self {
        Self { toolkit: toolkit.clone(), ..self.clone() }
    }

    /// The same source with one in `every` of its plain assignments blanked out. The other lines
    /// keep their numbers, so they can still be scored.
    pub fn edited(&self, every: usize) -> Self {
        let assignment = Regex::new(r"^ +[\w.]+(\[.*\])? [-+*^|]?= .*;$").expect("a valid pattern");
        let from = self.source.parent().expect("a source is in a folder");
        let half = from.file_name().expect("a folder has a name");
        let to = repo("target/test-builds").join(format!("edited-{every}")).join(half);
        fs::create_dir_all(&to).expect("target/ is writable");
        for entry in fs::read_dir(from).expect("the corpus is there").flatten() {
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
            let text = fs::read_to_string(entry.path()).expect("a source is text");
            write_if_changed(
                &to.join(entry.file_name()),
                &text.lines().map(edit).collect::<String>(),
            );
        }
        Self { source: to.join("kernels.cu"), ..self.clone() }
    }

    pub fn nvcc_flags(&self) -> Vec<&str> {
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
        let is_for_ptxas =
            |flag: &&str| flag.starts_with("-Xptxas") || flag.starts_with("-maxrreg");
        let mut front_end = self.clone();
        front_end.flags.retain(|flag| !is_for_ptxas(flag));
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

    /// With their own tables, by name.
    pub fn kernels(&self) -> Vec<Function> {
        kernels_in(&self.cubin())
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
pub fn write_if_changed(path: &Path, text: &str) {
    if fs::read_to_string(path).ok().as_deref() != Some(text) {
        fs::write(path, text).expect("target/ is writable");
    }
}
