//! What a resolver may use, and what a query is narrowed to.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::io::jit_caches::{self, JitCache};
use crate::notes::Wording;
use crate::{Arch, VirtualPc};

/// What a [`Resolver`](crate::Resolver) may use. The default uses NVIDIA's tools where it finds
/// them, and no cache: neither its own nor a JIT compiler's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Options {
    /// Files or folders that may know more about the code: `-lineinfo` builds, or PTX.
    pub with: Vec<PathBuf>,
    /// What to make a twin with: a command of nvcc, clang, make, ninja or `cmake --build`, or the
    /// path of a build folder, a build file, a `compile_commands.json` or a build log.
    pub rebuild: Option<String>,
    /// Searched, by content, for code that needs lines or PTX. They are only ever read.
    pub jit_caches: Vec<JitCache>,
    /// Pairs of a folder at build time and where it is now.
    pub source_map: Vec<(PathBuf, PathBuf)>,
    /// Toolkits to use, in place of those that are discovered.
    pub cuda: Vec<PathBuf>,
    /// Start no other program.
    pub no_tools: bool,
    /// Seconds that a run of one of NVIDIA's tools may take, in place of each tool's own limit.
    pub tool_timeout: Option<u32>,
    /// The folder of the disk cache.
    pub cache: Option<PathBuf>,
    /// What relative paths start from, if not this process's folder.
    pub working_folder: Option<PathBuf>,
    /// Tell the [hook](crate::progress::set_hook) of slow work.
    #[serde(skip)]
    pub show_progress: bool,
    /// `None` for the default, whose function pointers need not compare equal to themselves.
    #[serde(skip)]
    wording: Option<Wording>,
}

/// Makes the notes of a resolver with these options give their advice in a front end's words.
pub fn set_wording(options: &mut Options, wording: Wording) {
    options.wording = Some(wording);
}

impl Options {
    /// The command line's defaults: `PCMAP_PATH`, the user's JIT caches and the user's cache folder.
    pub fn from_environment() -> Self {
        let listed = std::env::var_os("PCMAP_PATH").unwrap_or_default();
        let with =
            std::env::split_paths(&listed).filter(|path| !path.as_os_str().is_empty()).collect();
        let (jit_caches, cache) = (jit_caches::usual(), crate::io::cache::default_folder());
        Self { with, jit_caches, cache, ..Self::default() }
    }

    pub(crate) fn wording(&self) -> Wording {
        self.wording.unwrap_or_default()
    }

    /// `path`, from the working folder.
    pub(crate) fn locate(&self, path: impl Into<PathBuf>) -> PathBuf {
        let path = path.into();
        self.working_folder.as_ref().map_or_else(|| path.clone(), |folder| folder.join(&path))
    }

    pub(crate) fn time_limit(&self, usual_seconds: u32) -> std::time::Duration {
        std::time::Duration::from_secs(self.tool_timeout.unwrap_or(usual_seconds).into())
    }
}

/// Narrows a question, and says how much of an answer is wanted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Query {
    /// A function's name: mangled, demangled, plain, or a part. An exact match wins.
    pub kernel: Option<String>,
    /// Only images of this architecture.
    pub arch: Option<Arch>,
    /// Only the image whose id starts with this.
    pub image: Option<String>,
    /// Where the kernel was loaded.
    pub base: Option<VirtualPc>,
    /// Search the images outside the ordinary sections even if those hold a match.
    pub deep: bool,
    /// How many instructions to give on each side of a match.
    pub context: usize,
    /// The most matches to give.
    pub limit: Option<usize>,
}
