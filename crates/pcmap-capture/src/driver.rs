//! The variables that make a driver write dumps, and what a dump does to the job and to others.

use std::path::Path;

use crate::{Environment, Process};

pub const ON_EXCEPTION: &str = "CUDA_ENABLE_COREDUMP_ON_EXCEPTION";
pub const ON_REQUEST: &str = "CUDA_ENABLE_USER_TRIGGERED_COREDUMP";
pub const FLAGS: &str = "CUDA_COREDUMP_GENERATION_FLAGS";
pub const PIPE: &str = "CUDA_COREDUMP_PIPE";
pub const FILE: &str = "CUDA_COREDUMP_FILE";
/// The older form of `skip_abort`, when it is 0.
pub const CPU_DUMP: &str = "CUDA_ENABLE_CPU_COREDUMP_ON_EXCEPTION";
/// The older way to leave out memory. Shared memory goes too.
const LIGHTWEIGHT: &str = "CUDA_ENABLE_LIGHTWEIGHT_COREDUMP";
pub const WAITS_ON_EXCEPTION: &str = "CUDA_DEVICE_WAITS_ON_EXCEPTION";
const MPS_FOLDER: &str = "CUDA_MPS_PIPE_DIRECTORY";

pub const SKIP_ABORT: &str = "skip_abort";
/// Small dumps that keep shared memory.
const SMALL_DUMP: &str = "skip_nonrelocated_elf_images,skip_global_memory,skip_local_memory";

/// The 535 of driver 535.104.05.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u32);

impl Version {
    /// The driver of CUDA 12.4. That of 12.2 ignores [`FLAGS`], and 12.3's may.
    const FIRST_WITH_FLAGS: Self = Self(550);

    /// The version of the library that a process started from here would load.
    pub fn installed() -> Option<Self> {
        // A forward-compatibility package is newer than the kernel's module.
        let folders = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        let library = std::env::split_paths(&folders)
            .find_map(|folder| folder.join("libcuda.so.1").canonicalize().ok());
        library.as_deref().and_then(Self::of_library).or_else(|| {
            Self::of_module(&std::fs::read_to_string("/proc/driver/nvidia/version").ok()?)
        })
    }

    fn of_library(path: &Path) -> Option<Self> {
        Self::parse(path.file_name()?.to_str()?.strip_prefix("libcuda.so.")?)
    }

    fn of_module(banner: &str) -> Option<Self> {
        banner.lines().next()?.split_whitespace().find_map(Self::parse)
    }

    /// Tegra's and WSL's `libcuda.so.1.1` has no driver's number.
    fn parse(text: &str) -> Option<Self> {
        text.split_once('.')?.0.parse().ok().filter(|&major| major >= 100).map(Self)
    }

    fn lacks_flags(self) -> bool {
        self < Self::FIRST_WITH_FLAGS
    }
}

fn has_flag(flags: &str, flag: &str) -> bool {
    flags.split(',').any(|it| it.trim() == flag)
}

/// Every variable but the names of the pipe and the file. With them, a process outlives its dumps.
pub fn switches(version: Option<Version>, own_flags: Option<&str>) -> Vec<(&'static str, String)> {
    let mut flags = own_flags.unwrap_or(SMALL_DUMP).to_owned();
    if !has_flag(&flags, SKIP_ABORT) {
        flags = format!("{flags},{SKIP_ABORT}");
    }
    let is_small = has_flag(&flags, "skip_global_memory");
    let mut switches = vec![(ON_EXCEPTION, "1".into()), (ON_REQUEST, "1".into()), (FLAGS, flags)];
    if version.is_none_or(Version::lacks_flags) {
        switches.push((CPU_DUMP, "0".into()));
    }
    if version.is_some_and(Version::lacks_flags) && is_small {
        switches.push((LIGHTWEIGHT, "1".into()));
    }
    switches
}

/// Harm that a dump would do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Risk {
    FaultsOtherClients,
    /// It holds the driver's version, if that is too old for flags.
    Aborts(Option<Version>),
}

impl Risk {
    pub(crate) fn all(process: &Process, environment: &Environment) -> Vec<Self> {
        let version = process.driver_library().as_deref().and_then(Version::of_library);
        let flagless = version.filter(|version| version.lacks_flags());
        let skips_abort = environment.text(FLAGS).is_some_and(|it| has_flag(&it, SKIP_ABORT));
        let survives = skips_abort && flagless.is_none()
            || environment.text(CPU_DUMP).is_some_and(|value| value == "0");
        let mps = is_under_mps(process, environment).then_some(Self::FaultsOtherClients);
        mps.into_iter().chain((!survives).then_some(Self::Aborts(flagless))).collect()
    }
}

/// Whether a process that is started from here would run under MPS.
pub fn is_mps_active() -> bool {
    let Ok(us) = Process::find(std::process::id()) else { return false };
    us.inherited_environment().is_ok_and(|environment| is_under_mps(&us, &environment))
}

/// In doubt it says yes, since the harm would be to other people's jobs.
fn is_under_mps(process: &Process, environment: &Environment) -> bool {
    match environment.get(MPS_FOLDER) {
        Some(folder) => process.resolve_path(folder.as_ref()).is_dir(),
        None => process.resolve_path("/tmp/nvidia-mps/control".as_ref()).exists(),
    }
}

/// Why a process that has dumps enabled has no pipe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoPipe {
    NoDriver,
    Debugger,
    /// A profiler or a sanitizer.
    Tool,
    WaitsOnException,
    Unknown,
}

impl NoPipe {
    pub(crate) fn of(process: &Process, environment: &Environment) -> Self {
        if environment.is_on(WAITS_ON_EXCEPTION) {
            Self::WaitsOnException
        } else if process.driver_library().is_none() {
            Self::NoDriver
        } else if process.is_traced() {
            Self::Debugger
        } else if environment.get("CUDA_INJECTION64_PATH").is_some() {
            Self::Tool
        } else {
            Self::Unknown
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_is_read_from_either_kernel_module_or_from_a_librarys_name() {
        for (banner, major) in [
            ("NVRM version: NVIDIA UNIX x86_64 Kernel Module  535.104.05  Sat Aug 19", 535),
            ("NVRM version: NVIDIA UNIX Open Kernel Module for aarch64  580.65  Release", 580),
        ] {
            assert_eq!(Version::of_module(banner), Some(Version(major)));
        }
        let of = |name: &str| Version::of_library(name.as_ref());
        assert_eq!(of("/lib/libcuda.so.550.54.15"), Some(Version(550)));
        assert_eq!([of("libcuda.so.1"), of("libcuda.so.1.1"), of("libcudart.so.550.1")], [None; 3]);
    }

    #[test]
    fn an_old_driver_keeps_the_memory_that_the_users_flags_ask_for() {
        let names = |flags| switches(Some(Version(535)), flags).into_iter().map(|(name, _)| name);
        assert!(names(None).any(|name| name == LIGHTWEIGHT));
        assert!(names(Some("skip_local_memory")).all(|name| name != LIGHTWEIGHT));
    }
}
