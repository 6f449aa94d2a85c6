//! Tells whether a file is still the one that was read.

use std::collections::HashMap;
use std::fs::Metadata;
use std::hash::Hash;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use crate::memo::locked;

/// The change time is in it because no program can set that back, as `cp -p` does the other one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FileStamp {
    device: u64,
    inode: u64,
    size: u64,
    modified: (i64, i64),
    changed: (i64, i64),
}

impl FileStamp {
    pub fn of(metadata: &Metadata) -> Self {
        Self {
            device: metadata.dev(),
            inode: metadata.ino(),
            size: metadata.size(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    pub fn at(path: &Path) -> Option<Self> {
        path.metadata().ok().as_ref().map(Self::of)
    }

    /// A stamp for this folder that changes with any of the files under it.
    pub fn with_files(self, root: &Path, files: &[(PathBuf, Self)]) -> Self {
        let mut digest = Xxh3::new();
        let mut all = self;
        for (path, stamp) in files {
            (path.strip_prefix(root).ok(), stamp).hash(&mut digest);
            (all.modified, all.changed) =
                (all.modified.max(stamp.modified), all.changed.max(stamp.changed));
        }
        Self { size: digest.digest(), ..all }
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn modified(&self) -> SystemTime {
        time(self.modified)
    }

    /// Whether another write would be sure to change the stamp. File times move in ticks, and two
    /// writes within one tick look the same.
    pub fn is_settled(&self) -> bool {
        let tick = Duration::from_millis(if self.changed.1 == 0 { 2000 } else { 12 });
        // A file server's clock may be ahead of ours.
        time(self.changed).elapsed().unwrap_or_else(|ahead| ahead.duration()) > tick
    }
}

fn time((seconds, nanoseconds): (i64, i64)) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::new(seconds.max(0).cast_unsigned(), nanoseconds as u32)
}

/// The files and folders that some remembered result depends on, missing ones included.
#[derive(Debug, Default)]
pub struct Watched(Mutex<HashMap<PathBuf, Seen>>);

#[derive(Debug)]
struct Seen {
    stamp: Option<FileStamp>,
    was_settled: bool,
}

impl Watched {
    /// Call this before reading `path`.
    pub fn watch(&self, path: &Path) {
        let stamp = FileStamp::at(path);
        let was_settled = stamp.is_none_or(|stamp| stamp.is_settled());
        locked(&self.0).entry(path.to_owned()).or_insert(Seen { stamp, was_settled });
    }

    pub fn is_unchanged(&self) -> bool {
        locked(&self.0)
            .iter()
            .all(|(path, seen)| seen.was_settled && FileStamp::at(path) == seen.stamp)
    }
}
