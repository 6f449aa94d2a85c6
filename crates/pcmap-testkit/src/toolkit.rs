//! Real CUDA toolkits, and builds made with them.
//!
//! A test that needs one is marked `#[ignore = "needs a CUDA toolkit"]`. `tests/run` fetches the
//! toolkits, lists them in `PCMAP_TEST_TOOLKITS` and runs those tests too.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use walkdir::WalkDir;
use xxhash_rust::xxh3::Xxh3;

use crate::{repo, stdout_of};

#[derive(Clone, Debug)]
pub struct Toolkit {
    /// The folder that holds `bin/nvcc`.
    pub root: PathBuf,
    /// Such as `(12, 9)`.
    pub release: (u32, u32),
}

impl Toolkit {
    /// Every toolkit under test, oldest first. Never empty.
    pub fn all() -> Vec<Self> {
        let roots = std::env::var_os("PCMAP_TEST_TOOLKITS")
            .expect("this test needs a CUDA toolkit: run it through tests/run");
        let mut all: Vec<Self> = std::env::split_paths(&roots).map(Self::at).collect();
        all.sort_by_key(|toolkit| toolkit.release);
        all
    }

    pub fn newest() -> Self {
        Self::all().pop().expect("the list is never empty")
    }

    fn at(root: PathBuf) -> Self {
        let banner = stdout_of(Command::new(root.join("bin/nvcc")).arg("--version"));
        let release = regex::Regex::new(r"release (\d+)\.(\d+)").expect("a valid pattern");
        let found = release.captures(&banner).expect("nvcc names its release");
        let number = |group: usize| found[group].parse().expect("digits");
        Self { release: (number(1), number(2)), root }
    }

    pub fn name(&self) -> String {
        format!("{}.{}", self.release.0, self.release.1)
    }

    /// Whether nvcc compiles for an architecture such as `sm_100a`.
    pub fn supports(&self, arch: &str) -> bool {
        match arch_number(arch) {
            100.. => self.release >= (12, 8),
            75.. => true,
            _ => self.release < (13, 0),
        }
    }

    /// Whether nvdisasm reads code for it. Libraries hold some that no nvcc here compiles for.
    pub fn disassembles(&self, arch: &str) -> bool {
        match arch_number(arch) {
            107 => false,
            110 => self.release >= (13, 0),
            _ => self.supports(arch),
        }
    }

    pub fn path_of(&self, tool: &str) -> PathBuf {
        self.root.join("bin").join(tool)
    }

    pub fn command(&self, tool: &str) -> Command {
        Command::new(self.path_of(tool))
    }

    /// Runs `nvcc FLAGS SOURCES -o OUTPUT` on sources given relative to the repository.
    ///
    /// The result is kept under `target/` until a file beside a source changes. Don't modify it.
    pub fn build(&self, sources: &[&str], flags: &[&str], output: &str) -> PathBuf {
        let sources: Vec<PathBuf> = sources.iter().map(|source| repo(source)).collect();
        let mut key = Xxh3::new();
        key.update(format!("{:?}", (&self.root, &sources, flags, output)).as_bytes());
        for source in &sources {
            hash_with_headers(source, &mut key);
        }
        let builds = repo("target/test-builds");
        let folder = builds.join(format!("{:016x}", key.digest()));
        if !folder.exists() {
            fs::create_dir_all(&builds).expect("target/ is writable");
            let scratch = tempfile::tempdir_in(&builds).expect("target/ is writable");
            let mut nvcc = self.command("nvcc");
            stdout_of(nvcc.current_dir(&scratch).args(flags).args(&sources).args(["-o", output]));
            // Fails only when a parallel test has just made the same build.
            let _ = fs::rename(scratch.path(), &folder);
        }
        folder.join(output)
    }
}

fn arch_number(arch: &str) -> u32 {
    arch.trim_matches(|c: char| !c.is_ascii_digit()).parse().expect("sm_N")
}

/// Times count too, because line tables record them.
fn hash_with_headers(source: &Path, key: &mut Xxh3) {
    let folder = source.parent().expect("a source is in a folder");
    for entry in WalkDir::new(folder).sort_by_file_name().into_iter().flatten() {
        let is_header = entry.path().extension().is_some_and(|end| end == "cuh" || end == "h");
        if is_header || entry.path() == source {
            let modified = entry.metadata().ok().and_then(|metadata| metadata.modified().ok());
            key.update(format!("{modified:?}").as_bytes());
            key.update(&fs::read(entry.path()).expect("a source is readable"));
        }
    }
}
