//! Compiles a case's source once, however many tests ask for it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex, OnceLock};

use xxhash_rust::xxh3::xxh3_64;

use crate::hang::stage::Stage;
use crate::{Toolkit, kernel_compilers, repo, stdout_of};

/// A path in the repository.
#[derive(Clone, Copy, Debug)]
pub enum Source {
    Cuda(&'static str),
    /// Needs CUTLASS's headers.
    Cutlass(&'static str),
    /// A script that is run as `SCRIPT CUBIN ARCH`.
    Triton(&'static str),
}

impl Source {
    pub fn stage(self, toolkit: &Toolkit, arch: &str) -> Arc<Stage> {
        type Slot = Arc<OnceLock<Arc<Stage>>>;
        static STAGES: Mutex<BTreeMap<String, Slot>> = Mutex::new(BTreeMap::new());
        let key = format!("{self:?} {} {arch}", toolkit.name());
        let slot = STAGES.lock().unwrap().entry(key).or_default().clone();
        slot.get_or_init(|| Arc::new(self.build(toolkit, arch))).clone()
    }

    fn build(self, toolkit: &Toolkit, arch: &str) -> Stage {
        let nvcc = |path, more: &[&str]| {
            let target = format!("-arch={arch}");
            let flags = [&["-O3", "-std=c++17", "-w", "-cubin", "-lineinfo", &target], more];
            Stage::of_cubin(toolkit, path, toolkit.build(&[path], &flags.concat(), "case.cubin"))
        };
        match self {
            Self::Cuda(path) => nvcc(path, &[]),
            Self::Cutlass(path) => {
                let headers = kernel_compilers().join("cutlass_library/source/include");
                let include = format!("-I{}", headers.display());
                nvcc(path, &["--expt-relaxed-constexpr", "-DNDEBUG", &include])
            }
            // Triton has its own ptxas, whose output an older cuobjdump may not read.
            Self::Triton(path) => Stage::of_cubin(&Toolkit::newest(), path, triton(path, &[arch])),
        }
    }
}

/// Runs `SCRIPT CUBIN ARGUMENTS`, unless the cubin is cached.
pub(in crate::hang) fn triton(script: &str, arguments: &[&str]) -> PathBuf {
    let (script, builds) = (repo(script), repo("target/test-builds"));
    let key = xxh3_64(&std::fs::read(&script).expect("a source is readable"));
    let cubin = builds.join(format!("triton-{key:016x}.{}.cubin", arguments.join(".")));
    if !cubin.exists() {
        std::fs::create_dir_all(&builds).expect("target/ is writable");
        let scratch = tempfile::tempdir_in(&builds).expect("target/ is writable");
        let output = scratch.path().join("case.cubin");
        let mut python = Command::new("python3");
        python
            .arg("-B")
            .arg(script)
            .arg(&output)
            .args(arguments)
            .env("PYTHONPATH", kernel_compilers());
        stdout_of(python.env("TRITON_CACHE_DIR", scratch.path()));
        std::fs::rename(output, &cubin).expect("target/ is writable");
    }
    cubin
}
