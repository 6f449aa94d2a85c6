//! The build file and the sources that lie near a binary. They are only ever read.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock};

use regex::bytes::Regex;

use super::recorded::{SourceName, is_source};
use crate::io::span::Span;
use crate::limits;
use crate::recover::BUILD_FILES;

/// The binary's own folder and those above it, as in `project/build/tests/bin`.
const LEVELS: usize = 4;
/// Of each folder's entries, so that the advice stays quick in `/tmp` or `/usr/lib`.
const MOST_ENTRIES: usize = 2000;

#[derive(Debug)]
pub(super) struct Nearby {
    binary: PathBuf,
    working_folder: PathBuf,
    project: OnceLock<Option<String>>,
    /// The nearest first, in groups that are equally near.
    sources: OnceLock<Vec<Vec<PathBuf>>>,
}

/// A path as one word of a command, which no program takes for an option.
pub(super) fn as_argument(path: &str) -> String {
    let path = if path.starts_with(['-', '@']) { format!("./{path}") } else { path.to_owned() };
    shlex::try_quote(&path).unwrap_or_default().into_owned()
}

fn entries(folder: &Path) -> impl Iterator<Item = std::fs::DirEntry> + use<> {
    folder.read_dir().into_iter().flatten().flatten().take(MOST_ENTRIES)
}

fn head(path: &Path) -> bytes::Bytes {
    let read = Span::open(path).and_then(|file| file.clamped(0, limits::SOURCE_FILE_SIZE).bytes());
    read.unwrap_or_default()
}

fn mentions_cuda(text: &[u8]) -> bool {
    static CUDA: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i-u)nvcc|\.cu\b|-x ?cuda|CUDA_COMPILER").expect("the pattern is valid")
    });
    CUDA.is_match(text)
}

impl Nearby {
    pub fn new(binary: &Path, working_folder: &Path) -> Self {
        let [binary, working_folder] = [binary, working_folder]
            .map(|path| path.canonicalize().unwrap_or_else(|_| path.into()));
        Self { binary, working_folder, project: OnceLock::new(), sources: OnceLock::new() }
    }

    fn folders(&self) -> impl Iterator<Item = &Path> {
        let above = self.binary.ancestors().skip(usize::from(!self.binary.is_dir())).take(LEVELS);
        above.filter(|folder| folder.parent().is_some())
    }

    /// From the working folder, if it is under that.
    fn shown(&self, path: &Path) -> Option<String> {
        let text = path.strip_prefix(&self.working_folder).unwrap_or(path).to_str()?;
        let start = if text.starts_with('-') { "./" } else { "" };
        (!text.contains(char::is_control)).then(|| format!("{start}{text}"))
    }

    /// The nearest build of CUDA code, as a user would give it to rebuild with.
    pub fn project(&self) -> Option<&str> {
        let find = || {
            let folders = self.folders().flat_map(|folder| {
                // PyTorch's extensions have their build.ninja in `build/temp.PLATFORM`.
                let build = folder.join("build");
                let inside = entries(&build).map(|entry| entry.path());
                let is_temporary = |it: &PathBuf| it.to_string_lossy().contains("/build/temp.");
                [folder.to_owned(), build.clone()].into_iter().chain(inside.filter(is_temporary))
            });
            let mut files = folders.flat_map(|folder| BUILD_FILES.map(|name| folder.join(name)));
            files.find_map(|file| self.project_of(&file))
        };
        self.project.get_or_init(find).as_deref()
    }

    fn project_of(&self, file: &Path) -> Option<String> {
        // Anyone can put a Makefile in /tmp, and make runs its `$(shell)`s.
        let owner = file.metadata().ok()?.uid();
        let trusted = [rustix::process::geteuid().as_raw(), self.binary.metadata().ok()?.uid()];
        let text = trusted.contains(&owner).then(|| head(file))?;
        if file.extension().is_some() {
            return self.shown(file).filter(|_| mentions_cuda(&text));
        }
        let folder = file.parent()?;
        let has_source = || entries(folder).any(|it| it.path().extension() == Some("cu".as_ref()));
        if !mentions_cuda(&text)
            && !mentions_cuda(&head(&folder.join("CMakeCache.txt")))
            && !has_source()
        {
            return None;
        }
        let mut command = "make".to_owned();
        if folder != self.working_folder {
            command += &format!(" -C {}", as_argument(&self.shown(folder)?));
        }
        // The default target may not build the binary.
        let target = self.binary.strip_prefix(folder).ok().and_then(Path::to_str);
        let has_rule = |target: &&str| {
            let rests =
                text.split(|&byte| byte == b'\n').map(|it| it.strip_prefix(target.as_bytes()));
            rests.flatten().any(|rest| rest.trim_ascii_start().starts_with(b":"))
        };
        if let Some(target) = target.filter(|it| !it.is_empty()).filter(has_rule) {
            command += &format!(" {}", as_argument(target));
        }
        Some(command)
    }

    /// The nearest file of that name, unless two are equally near.
    pub fn source(&self, name: &SourceName) -> Option<String> {
        let places = || self.folders().chain([&*self.working_folder]);
        if let SourceName::Path(path) = name
            && let Some(found) = places().map(|folder| folder.join(path)).find(|it| it.is_file())
        {
            return self.shown(&found.canonicalize().ok()?);
        }
        let list = || {
            let sources_in = |folder: &Path| -> Vec<_> {
                let named =
                    entries(folder).filter(|it| it.file_name().to_str().is_some_and(is_source));
                named.map(|entry| entry.path()).collect()
            };
            let below = |folder: &Path| {
                ["src", "csrc", "source", "kernels", "cuda"].map(|it| folder.join(it))
            };
            let levels = places().flat_map(|folder| {
                [sources_in(folder), below(folder).iter().flat_map(|it| sources_in(it)).collect()]
            });
            levels.collect()
        };
        let fits = |path: &&PathBuf| {
            path.file_name().and_then(|it| it.to_str()).is_some_and(|it| name.fits(it))
        };
        let mut levels =
            self.sources.get_or_init(list).iter().map(|it| Vec::from_iter(it.iter().filter(fits)));
        match levels.find(|found| !found.is_empty())?[..] {
            [only] => self.shown(only),
            _ => None,
        }
    }
}
