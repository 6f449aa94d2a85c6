//! A disk cache of small values. It is only an accelerator: every failure is a miss.

use std::fs::{self, DirEntry, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use postcard::ser_flavors::Size;
use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::{Xxh3, xxh3_128, xxh3_128_with_seed};

use crate::io::span::Span;
use crate::{Error, Result};

/// Each shard keeps to its share of the limit, so that a write never lists the whole cache.
const SHARDS: u64 = 64;
pub const SIZE_LIMIT: u64 = 512 << 20;
const SHARD_LIMIT: u64 = SIZE_LIMIT / SHARDS;
const EXTENSION: &str = ".pcmap";
const BLOCK: u64 = 4096;
const PIECE: usize = 512 << 10;

/// Another build of pcmap may lay values out differently, or have a mended parser.
static BUILD: LazyLock<String> = LazyLock::new(|| {
    let program = fs::metadata("/proc/self/exe").or_else(|_| std::env::current_exe()?.metadata());
    let stamp = program.ok().map(|file| (file.size(), file.mtime(), file.mtime_nsec()));
    format!("{} {stamp:?}", env!("CARGO_PKG_VERSION"))
});

#[derive(Clone, Debug, Default)]
pub struct Cache {
    folder: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub entries: u64,
    pub bytes: u64,
}

impl std::fmt::Display for Usage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mebibytes = self.bytes as f64 / f64::from(1 << 20);
        write!(f, "{} entries, {mebibytes:.1} of at most {} MiB", self.entries, SIZE_LIMIT >> 20)
    }
}

/// `PCMAP_CACHE_DIR`, else `pcmap` in the XDG cache folder.
pub fn default_folder() -> Option<PathBuf> {
    let variable =
        |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let xdg = || {
        variable("XDG_CACHE_HOME")
            .filter(|path| path.is_absolute())
            .or_else(|| Some(variable("HOME")?.join(".cache")))
    };
    variable("PCMAP_CACHE_DIR").or_else(|| Some(xdg()?.join("pcmap")))
}

impl Cache {
    /// With no folder, nothing is read or written.
    pub fn new(folder: Option<PathBuf>) -> Self {
        Self { folder }
    }

    /// The entry's path, and a seed that ties its checksum to its key.
    fn slot(&self, key: &impl Serialize) -> Option<(PathBuf, u64)> {
        let folder = self.folder.as_ref()?;
        let hash = xxh3_128(&postcard::to_stdvec(&(&*BUILD, key)).ok()?);
        Some((
            shard(folder, hash as u64 % SHARDS).join(format!("{hash:032x}{EXTENSION}")),
            hash as u64,
        ))
    }

    pub fn get<T: DeserializeOwned>(&self, key: &impl Serialize) -> Option<T> {
        let (path, seed) = self.slot(key)?;
        let stored =
            Span::open(&path).ok().filter(|file| file.len() <= SHARD_LIMIT)?.bytes().ok()?;
        let (value, checksum) = stored.split_last_chunk()?;
        let is_sound = u128::from_le_bytes(*checksum) == xxh3_128_with_seed(value, seed);
        is_sound.then(|| postcard::from_bytes(value).ok()).flatten()
    }

    pub fn put(&self, key: &impl Serialize, value: &impl Serialize) {
        let Some((path, seed)) = self.slot(key) else { return };
        // Sized first, since a name that is shared in memory is written out for each use.
        let size = postcard::serialize_with_flavor(value, Size::default());
        if let Some(room) = size.ok().and_then(|it| (SHARD_LIMIT - BLOCK).checked_sub(it as u64)) {
            // A read-only or full disk costs speed and nothing else.
            let _ = write(&path, seed, value, room);
        }
    }

    /// For a value that may outgrow a shard. It is kept in pieces, under the hash of the whole.
    pub fn put_large(&self, key: &impl Serialize, value: &impl Serialize) {
        let Some(bytes) = self.folder.as_ref().and_then(|_| postcard::to_stdvec(value).ok()) else {
            return;
        };
        let pieces = bytes.chunks(PIECE);
        pieces.clone().enumerate().for_each(|(number, piece)| self.put(&(key, number), &piece));
        self.put(key, &(pieces.len(), xxh3_128(&bytes)));
    }

    pub fn get_large<T: DeserializeOwned>(&self, key: &impl Serialize) -> Option<T> {
        let (count, hash): (usize, u128) = self.get(key)?;
        let pieces = (0..count).map(|number| self.get::<Vec<u8>>(&(key, number)));
        let bytes = pieces.collect::<Option<Vec<_>>>()?.concat();
        (xxh3_128(&bytes) == hash).then(|| postcard::from_bytes(&bytes).ok()).flatten()
    }

    fn all_entries(&self) -> impl Iterator<Item = DirEntry> {
        self.folder
            .iter()
            .flat_map(|folder| (0..SHARDS).flat_map(|index| entries(&shard(folder, index))))
    }

    pub fn usage(&self) -> Usage {
        let sizes: Vec<u64> =
            self.all_entries().filter_map(|entry| Some(entry.metadata().ok()?.len())).collect();
        Usage { entries: sizes.len() as u64, bytes: sizes.iter().sum() }
    }

    /// Removes pcmap's entries, and nothing else that the folder may hold.
    pub fn clear(&self) -> Result<()> {
        for path in self.all_entries().map(|entry| entry.path()) {
            match fs::remove_file(&path) {
                Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
                    return Err(Error::io(path.display(), &cause));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

fn shard(folder: &Path, index: u64) -> PathBuf {
    folder.join(format!("{index:02x}"))
}

fn entries(shard: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    let all = fs::read_dir(shard).into_iter().flatten().flatten();
    all.filter(|entry| entry.file_name().as_encoded_bytes().ends_with(EXTENSION.as_bytes()))
}

/// A file, and the checksum of what has been written to it.
struct Checksummed<'a>(&'a File, Xxh3);

impl Write for Checksummed<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|&count| self.1.update(&bytes[..count]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Renames a whole file into place, which is atomic on NFS too. `room` is for the other entries.
fn write(path: &Path, seed: u64, value: &impl Serialize, room: u64) -> io::Result<()> {
    let shard = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    fs::DirBuilder::new().recursive(true).mode(0o700).create(shard)?;
    evict_oldest(shard, room);
    let _no_interrupt = crate::io::cleanup::postpone();
    // It has the extension so that one left by a crash is evicted like any entry.
    let file = tempfile::Builder::new().suffix(EXTENSION).tempfile_in(shard)?;
    // A library's index takes megabytes, and a buffer for all of it costs more than the writing.
    let out =
        BufWriter::with_capacity(64 << 10, Checksummed(file.as_file(), Xxh3::with_seed(seed)));
    let out = postcard::to_io(value, out).map_err(io::Error::other)?;
    let Checksummed(mut out, checksum) = out.into_inner()?;
    out.write_all(&checksum.digest128().to_le_bytes())?;
    file.persist(path)?;
    Ok(())
}

fn evict_oldest(shard: &Path, room: u64) {
    let describe = |entry: DirEntry| {
        let metadata = entry.metadata().ok()?;
        Some((metadata.modified().ok()?, metadata.len().next_multiple_of(BLOCK), entry.path()))
    };
    let mut files: Vec<_> = entries(shard).filter_map(describe).collect();
    files.sort_unstable();
    let mut total = 0;
    for (_, size, path) in files.into_iter().rev() {
        total += size;
        if total > room {
            let _ = fs::remove_file(path);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn temporary() -> (tempfile::TempDir, Cache) {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::new(Some(folder.path().to_owned()));
        (folder, cache)
    }

    #[test]
    fn any_changed_or_missing_byte_is_a_miss() {
        let (_folder, cache) = temporary();
        cache.put(&"key", &"value");
        assert_eq!(cache.get::<String>(&"key").unwrap(), "value");
        let (path, _) = cache.slot(&"key").unwrap();
        let sound = fs::read(&path).unwrap();
        for at in 0..sound.len() {
            let mut changed = sound.clone();
            changed[at] ^= 1;
            for damaged in [&changed[..], &sound[..at]] {
                fs::write(&path, damaged).unwrap();
                assert_eq!(cache.get::<String>(&"key"), None);
            }
        }
    }

    #[test]
    fn a_full_shard_drops_its_oldest_entries() {
        let (_folder, cache) = temporary();
        let in_first_shard = |key: &u32| cache.slot(key).unwrap().1.is_multiple_of(SHARDS);
        let keys: Vec<u32> = (0..).filter(in_first_shard).take(5).collect();
        for key in &keys {
            cache.put(key, &"x".repeat(SHARD_LIMIT as usize / 3));
            std::thread::sleep(std::time::Duration::from_millis(15));
        }
        let kept: Vec<bool> = keys.iter().map(|key| cache.get::<String>(key).is_some()).collect();
        assert_eq!(kept, [false, false, false, true, true]);
    }

    #[test]
    fn a_large_value_outgrows_a_shard_and_is_never_mixed_with_another() {
        let (_folder, cache) = temporary();
        let value = "x".repeat(SHARD_LIMIT as usize + 1);
        cache.put_large(&"key", &value);
        assert!(cache.get_large(&"key") == Some(value));
        cache.put(&("key", 1usize), &vec![b'y'; PIECE]);
        assert!(cache.get_large::<String>(&"key").is_none());
    }

    #[test]
    fn clearing_spares_other_files() {
        let (folder, cache) = temporary();
        cache.put(&1, &2);
        let other = cache.slot(&1).unwrap().0.with_file_name("notes.txt");
        fs::write(&other, "mine").unwrap();
        cache.clear().unwrap();
        assert_eq!(cache.usage().entries, 0);
        assert!(other.exists() && folder.path().exists());
    }
}
