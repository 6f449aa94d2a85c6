//! The driver's names for its pipe and file, in which `%h`, `%p` and `%t` are host, pid and time.

use std::path::{Path, PathBuf};

use regex::Regex;

use crate::Process;

/// The drivers' default, and the one in NVIDIA's manual.
pub const DEFAULT_PIPES: [&str; 2] = ["corepipe_%h_%p", "corepipe.cuda.%h.%p"];
/// The drivers' default, and the one in `cuda.h`.
pub const DEFAULT_FILES: [&str; 2] = ["core_%t_%h_%p.nvcudmp", "core.cuda.%h.%p"];

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// The paths that one process may mean by a name.
#[derive(Clone, Debug)]
pub struct Template {
    pub folder: PathBuf,
    /// With what is known put in.
    name: String,
    pattern: Regex,
}

impl Template {
    pub fn new(text: &str, process: &Process) -> Option<Self> {
        let mut text = text.replace("%p", &process.own_pid().to_string());
        // A container has a host name of its own.
        if process.shares_namespace("uts") {
            text = text.replace("%h", &host_name());
        }
        let path = Path::new(&text);
        Self::within(process.resolve_path(path.parent()?), path.file_name()?.to_str()?)
    }

    fn within(folder: PathBuf, name: &str) -> Option<Self> {
        let pattern = regex::escape(name).replace("%h", ".+").replace("%t", r"(\d+)");
        // `gzip_compress` adds a suffix.
        let pattern = Regex::new(&format!(r"^{pattern}(?:\.gz)?$")).ok()?;
        Some(Self { folder, name: name.to_owned(), pattern })
    }

    pub fn shown(&self) -> PathBuf {
        self.folder.join(&self.name)
    }

    pub fn has_time(&self) -> bool {
        self.name.contains("%t")
    }

    /// What stands for `%t` in a matching path.
    pub fn time_in(&self, path: &Path) -> Option<u64> {
        self.pattern.captures(path.file_name()?.to_str()?)?.get(1)?.as_str().parse().ok()
    }

    pub fn has_name_of(&self, path: &Path) -> bool {
        path.file_name().and_then(|name| name.to_str()).is_some_and(|it| self.pattern.is_match(it))
    }

    pub fn existing(&self) -> Vec<PathBuf> {
        let entries = self.folder.read_dir().into_iter().flatten().flatten();
        let mut paths: Vec<_> =
            entries.map(|entry| entry.path()).filter(|path| self.has_name_of(path)).collect();
        paths.sort();
        paths
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_placeholders_are_loose() {
        let template = Template::within("/".into(), "a+b.%t.%h.12").unwrap();
        assert_eq!(template.time_in("/x/a+b.1700.node-1.local.12.gz".as_ref()), Some(1700));
        for other in ["aab.1700.n.12", "a+b.now.n.12", "a+b.1700.n.123", "xa+b.1700.n.12"] {
            assert!(!template.has_name_of(other.as_ref()), "{other}");
        }
    }
}
