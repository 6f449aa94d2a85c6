//! One file of a store. A build tree has more files than a process may hold open, so each is opened
//! when it is needed, and only the last few stay open.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::ptx_text::PtxText;
use crate::binary::{Binary, EntryId, Filter, FunctionRef, Selection};
use crate::formats::container::Format;
use crate::function::Function;
use crate::io::cache::Cache;
use crate::memo::Memo;
use crate::{Error, Result};

/// Up to this size, reading a file again costs about as much as reading a cached result.
const SMALL_FILE: u64 = 256 << 10;
/// From this size on, a search makes too many reads to open the file for each.
const LARGE_FILE: u64 = 32 << 20;

pub(super) type OpenFiles = Memo<PathBuf, Arc<Binary>>;

#[derive(Debug)]
pub struct StoredFile {
    /// How answers name it.
    pub label: String,
    source: Source,
}

#[derive(Debug)]
enum Source {
    Opened(Arc<Binary>),
    Path { path: PathBuf, size: u64, is_named: bool, open: Arc<OpenFiles> },
}

impl StoredFile {
    pub(super) fn opened(binary: Binary, label: String) -> Arc<Self> {
        Arc::new(Self { label, source: Source::Opened(Arc::new(binary)) })
    }

    pub(super) fn at(
        path: PathBuf,
        label: &Path,
        is_named: bool,
        open: &Arc<OpenFiles>,
    ) -> Arc<Self> {
        let size = path.metadata().map_or(0, |metadata| metadata.len());
        let source = Source::Path { path, size, is_named, open: open.clone() };
        Arc::new(Self { label: label.display().to_string(), source })
    }

    pub fn binary(&self) -> Result<Arc<Binary>> {
        match &self.source {
            Source::Opened(binary) => Ok(binary.clone()),
            Source::Path { path, size, open, .. } => open.get_or_try(path.clone(), 1, || {
                let binary = Binary::open(path)?;
                Ok(Arc::new(if *size < LARGE_FILE { binary.closed() } else { binary }))
            }),
        }
    }

    /// The user named this very file, so it is searched whatever its format, and in depth. A
    /// folder also holds sources and the like, which are passed over.
    pub(super) fn is_named(&self) -> bool {
        !matches!(self.source, Source::Path { is_named: false, .. })
    }

    /// One of what may be very many small files in a folder.
    pub(super) fn is_small(&self) -> bool {
        matches!(self.source, Source::Path { is_named: false, size: ..=SMALL_FILE, .. })
    }

    /// No cache for a small file: a folder of them would push everything else out of it.
    pub(super) fn cache(&self, cache: &Cache) -> Cache {
        if self.is_small() { Cache::default() } else { cache.clone() }
    }

    pub(super) fn memory(&self) -> u64 {
        match &self.source {
            Source::Opened(binary) => binary.memory(),
            Source::Path { .. } => 0,
        }
    }

    pub(super) fn function(&self, wanted: &FunctionRef, cache: &Cache) -> Result<Function> {
        self.binary()?.function(wanted, &self.cache(cache))
    }

    /// One of its PTX images, if that defines a function with this twin key.
    pub(super) fn text(
        &self,
        key: &str,
        binary: &Binary,
        id: EntryId,
        cache: &Cache,
    ) -> Result<Option<PtxText>> {
        let name = match binary.format() {
            Format::Ptx | Format::Cupy => self.label.clone(),
            _ => format!("{}:{}", self.label, binary.entry(id)?.name),
        };
        PtxText::defining(key, binary, id, name, &self.cache(cache))
    }

    pub(super) fn select(&self, filter: &Filter, cache: &Cache) -> Result<Arc<Selection>> {
        let binary = self.binary()?;
        if binary.format() == Format::Unknown && !self.is_named() {
            return Ok(Arc::default());
        }
        binary.select(filter, &self.cache(cache))
    }

    /// Adds the file's name to an image's damage, unless the caller opened it and so knows.
    pub(super) fn blame(&self, damage: &Error) -> Error {
        match self.source {
            Source::Opened(_) => damage.clone(),
            Source::Path { .. } => damage.clone().within(&self.label),
        }
    }
}
