//! How a trial's kernel is compiled.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};

use crate::dump::Module;
use crate::hang::cases::triton;
use crate::hang::stage::{BASE, Stage};
use crate::oracle::{self, SassFunction};
use crate::{Toolkit, kernel_compilers};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Build {
    /// A path in the repository.
    pub source: &'static str,
    pub arch: &'static str,
    compiler: Compiler,
    pub has_lines: bool,
    /// A CUDA build holds both versions of a kernel. Triton compiles one at a time.
    has_versions: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Compiler {
    Nvcc { release: &'static str },
    Triton { kernel: &'static str },
}

impl Build {
    pub(super) const fn nvcc(
        source: &'static str,
        arch: &'static str,
        release: &'static str,
    ) -> Self {
        Self {
            source,
            arch,
            compiler: Compiler::Nvcc { release },
            has_lines: true,
            has_versions: false,
        }
    }

    pub(super) const fn triton(kernel: &'static str, arch: &'static str) -> Self {
        Self::triton_in("tests/kernels/hang/trials/triton_kernels.py", kernel, arch)
    }

    pub(super) const fn triton_in(
        source: &'static str,
        kernel: &'static str,
        arch: &'static str,
    ) -> Self {
        let compiler = Compiler::Triton { kernel };
        Self { source, arch, compiler, has_lines: true, has_versions: false }
    }

    /// For a Triton kernel whose bug is in its code. The script corrects it when given `fixed`.
    pub(super) const fn with_versions(self) -> Self {
        Self { has_versions: true, ..self }
    }

    pub(super) const fn without_lines(self) -> Self {
        Self { has_lines: false, ..self }
    }

    pub fn compiler(self) -> &'static str {
        match self.compiler {
            Compiler::Nvcc { release } => release,
            Compiler::Triton { .. } => "Triton",
        }
    }

    pub(super) fn stage(self, is_fixed: bool) -> Arc<Stage> {
        type Slot = Arc<OnceLock<Arc<Stage>>>;
        static STAGES: Mutex<BTreeMap<(Build, bool), Slot>> = Mutex::new(BTreeMap::new());
        let is_fixed = is_fixed && self.has_versions;
        let slot = STAGES.lock().unwrap().entry((self, is_fixed)).or_default().clone();
        slot.get_or_init(|| Arc::new(self.compile(is_fixed))).clone()
    }

    fn compile(self, is_fixed: bool) -> Stage {
        match self.compiler {
            Compiler::Nvcc { release } => self.with_nvcc(release),
            Compiler::Triton { kernel } => {
                let mut arguments = vec![self.arch, kernel];
                arguments.extend(is_fixed.then_some("fixed"));
                let cubin = triton(self.source, &arguments);
                Stage::of_cubin(&Toolkit::newest(), self.source, cubin)
            }
        }
    }

    /// A build with no line table takes its marks from a twin that has one.
    fn with_nvcc(self, release: &str) -> Stage {
        let toolkit = Toolkit::all().into_iter().find(|toolkit| toolkit.name() == release);
        let toolkit = toolkit.unwrap_or_else(|| panic!("the trial needs CUDA {release}"));
        let headers = kernel_compilers().join("cutlass_library/source/include");
        let (include, arch) = (format!("-I{}", headers.display()), format!("-arch={}", self.arch));
        let flags = ["-O3", "-std=c++17", "-w", "-cubin", "-DNDEBUG", "--expt-relaxed-constexpr"];
        let build = |more: &[&str]| {
            let flags = [&flags[..], &[&include, &arch], more].concat();
            toolkit.build(&[self.source], &flags, "trial.cubin")
        };
        let mut stage = Stage::of_cubin(&toolkit, self.source, build(&["-lineinfo"]));
        if !self.has_lines {
            stage.cubin = build(&[]);
            let is_twin = text(&oracle::sass(&toolkit, &stage.cubin)) == text(&stage.functions);
            assert!(is_twin, "-lineinfo changes the code of {}", stage.name);
            stage.module = Module::load(&std::fs::read(&stage.cubin).unwrap(), BASE);
        }
        stage
    }
}

fn text(functions: &[SassFunction]) -> BTreeMap<&String, Vec<&String>> {
    let pairs = functions.iter().map(|it| (&it.name, &it.instructions));
    pairs.map(|(name, code)| (name, code.iter().map(|it| &it.text).collect())).collect()
}
