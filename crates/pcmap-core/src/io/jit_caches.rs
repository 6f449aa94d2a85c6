//! Where JIT compilers keep what they build, and whether such a place can be trusted.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// A folder in which a JIT compiler keeps its builds.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct JitCache {
    /// It decides the folder's layout.
    pub compiler: JitCompiler,
    /// It need not exist.
    pub folder: PathBuf,
}

/// A program that compiles kernels at run time, and caches them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum JitCompiler {
    /// Triton and Gluon.
    Triton,
    /// `torch.compile`.
    Torchinductor,
    /// `torch.utils.cpp_extension.load`.
    TorchExtensions,
    /// FlashInfer's JIT.
    Flashinfer,
    /// CuPy's kernels and raw modules.
    Cupy,
}

impl JitCache {
    /// A cache in a place of the caller's choosing.
    pub fn new(compiler: JitCompiler, folder: impl Into<PathBuf>) -> Self {
        Self { compiler, folder: folder.into() }
    }
}

/// The places that this process's variables name, and the default ones too: the job that built the
/// code may have had other variables. No folder is read.
pub fn usual() -> Vec<JitCache> {
    use JitCompiler::*;
    let folder = |name| std::path::absolute(variable(name)?).ok();
    let below = |name, rest: &str| Some(folder(name)?.join(rest));
    let temporary = ["TMPDIR", "TEMP", "TMP"].into_iter().find_map(folder).unwrap_or("/tmp".into());
    let places = [
        (Triton, folder("TRITON_CACHE_DIR")),
        (Triton, below("TRITON_HOME", ".triton/cache")),
        (Triton, below("HOME", ".triton/cache")),
        (Torchinductor, folder("TORCHINDUCTOR_CACHE_DIR")),
        (Torchinductor, user_name().map(|user| temporary.join(format!("torchinductor_{user}")))),
        (TorchExtensions, folder("TORCH_EXTENSIONS_DIR")),
        (TorchExtensions, below("XDG_CACHE_HOME", "torch_extensions")),
        (TorchExtensions, below("HOME", ".cache/torch_extensions")),
        (Flashinfer, below("FLASHINFER_WORKSPACE_BASE", ".cache/flashinfer")),
        (Flashinfer, below("HOME", ".cache/flashinfer")),
        (Cupy, folder("CUPY_CACHE_DIR")),
        (Cupy, below("HOME", ".cupy/kernel_cache")),
    ];
    let mut caches = Vec::new();
    for (compiler, folder) in places {
        let cache = folder.map(|folder| JitCache { compiler, folder });
        caches.extend(cache.filter(|cache| !caches.contains(cache)));
    }
    caches
}

/// A value that is not UTF-8 could not be sent to the daemon.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// As Python's `getpass.getuser` finds it and TorchInductor spells it. A container often sets none
/// of the variables.
fn user_name() -> Option<String> {
    let in_passwd = || {
        let id = rustix::process::getuid().as_raw().to_string();
        let users = std::fs::read_to_string("/etc/passwd").ok()?;
        let ours = users.lines().find(|line| line.split(':').nth(2) == Some(&id))?;
        ours.split(':').next().map(str::to_owned)
    };
    let named = ["LOGNAME", "USER", "LNAME", "USERNAME"].into_iter().find_map(variable);
    Some(named.or_else(in_passwd)?.replace(['\\', '/', ':', '*', '?', '"', '<', '>', '|'], "_"))
}

/// The part of `path` that another user has put in a folder where anyone may write, such as `/tmp`.
/// Such a user could plant the right code with the wrong lines.
pub fn planted_part(path: &Path) -> Option<PathBuf> {
    let user = rustix::process::geteuid().as_raw();
    let is_planted = |part: &&Path| {
        let is_shared = |folder: &Path| folder.metadata().is_ok_and(|it| it.mode() & 0o002 != 0);
        part.symlink_metadata().is_ok_and(|it| ![user, 0].contains(&it.uid()))
            && part.parent().is_some_and(is_shared)
    };
    let real = path.canonicalize().unwrap_or_default();
    path.ancestors().chain(real.ancestors()).find(is_planted).map(Path::to_owned)
}
