//! An opened file, and what has been read of it so far.

mod folder;
mod listing;
mod modules;
mod select;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

pub use listing::{ListedImage, Listing};
pub use select::{Filter, FunctionRef, Identity, Selection};

use self::folder::Folder;
use self::select::NameIndex;
use crate::formats::container::{self, Contents, Entry, Format, HostUnit, HostUnits, Tier};
use crate::formats::cubin::{FunctionSummary, LoadedCubin};
use crate::function::Function;
use crate::io::cache::Cache;
use crate::io::span::{Span, open_regular_file};
use crate::io::stamp::FileStamp;
use crate::memo::Memo;
use crate::{Error, Result, correct};

/// Bytes of unpacked cubins kept for later queries.
const LOADED_BUDGET: u64 = 48 << 20;
/// So that a search of thousands of small cubins keeps only its last few.
const MOST_LOADED: usize = 64;
const MOST_SELECTIONS: u64 = 16 << 10;

/// An executable, library, object, fatbin, cubin, saved listing or GPU core dump, or a folder of
/// them.
///
/// Opening reads a few bytes. Queries read what they need, and the `Binary` remembers it.
#[derive(Debug)]
pub struct Binary {
    serial: u64,
    path: PathBuf,
    /// Empty for a folder.
    file: Span,
    folder: Option<Folder>,
    /// It is one image of the dump at `path`.
    is_module: bool,
    shows_progress: AtomicBool,
    format: Format,
    stamp: FileStamp,
    /// If not, a later write might leave the same stamp, so nothing is cached under it.
    was_settled: bool,
    tiers: [OnceLock<Result<Contents>>; 3],
    host_units: OnceLock<HostUnits>,
    selections: Memo<Filter, Arc<Selection>>,
    /// By tier and architecture number.
    indexes: Memo<IndexKey, Arc<NameIndex>>,
    loaded: Memo<EntryId, Arc<LoadedCubin>>,
}

type IndexKey = (Tier, Option<u32>);

/// An image's place in a [`Binary`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct EntryId {
    pub tier: Tier,
    pub index: usize,
}

impl Binary {
    /// Opens a file, which is told by its content and never by its name.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let failed = |cause| Error::io(path.display(), &cause);
        let folder = path.is_dir().then(|| Folder::list(path)).transpose()?;
        let (file, stamp, format) = if let Some(folder) = &folder {
            (Span::of_bytes(Vec::new()), folder.stamp, Format::Folder)
        } else {
            let file = open_regular_file(path)?;
            let stamp = FileStamp::of(&file.metadata().map_err(failed)?);
            let file = Span::of_file(file).map_err(failed)?;
            let format = Format::of(&file).map_err(|error| error.within(path.display()))?;
            (file, stamp, format)
        };
        Ok(Self { folder, ..Self::new(path, file, format, stamp) })
    }

    fn new(path: &Path, file: Span, format: Format, stamp: FileStamp) -> Self {
        static OPENED: AtomicU64 = AtomicU64::new(0);
        Self {
            serial: OPENED.fetch_add(1, Ordering::Relaxed),
            path: path.to_owned(),
            file,
            folder: None,
            is_module: false,
            shows_progress: false.into(),
            format,
            stamp,
            was_settled: stamp.is_settled(),
            tiers: Default::default(),
            host_units: OnceLock::new(),
            selections: Memo::new(MOST_SELECTIONS),
            indexes: Memo::default(),
            loaded: Memo::new(LOADED_BUDGET).at_most(MOST_LOADED),
        }
    }

    /// The path that it was opened by.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The file that holds an image, given its path within the folder. A dump's module has none.
    pub(crate) fn file_of(&self, within: Option<&str>) -> Option<String> {
        let path = within.map_or_else(|| self.path.clone(), |within| self.path.join(within));
        (!self.is_module).then(|| path.display().to_string())
    }

    /// Whether the path still holds what was opened. If not, open it again.
    pub fn is_current(&self) -> bool {
        let now = || match self.folder {
            Some(_) => Folder::list(&self.path).ok().map(|folder| folder.stamp),
            None => FileStamp::at(&self.path),
        };
        self.was_settled && now() == Some(self.stamp)
    }

    /// From now on, the search of a folder is reported to the progress hook.
    pub(crate) fn show_progress(&self) {
        self.shows_progress.store(self.folder.is_some(), Ordering::Relaxed);
    }

    fn shows_progress(&self) -> bool {
        self.shows_progress.load(Ordering::Relaxed)
    }

    /// Roughly how many bytes it holds.
    pub(crate) fn memory(&self) -> u64 {
        let loaded = self.loaded.sum(|cubin| cubin.memory());
        let selected = self.selections.sum(|selection| selection.functions.len() as u64);
        let entries: usize = self
            .tiers
            .iter()
            .filter_map(|tier| Some(tier.get()?.as_ref().ok()?.entries.len()))
            .sum();
        let names_in = |index: &Arc<NameIndex>| {
            index.iter().map(|(_, names)| names.as_ref().map_or(0, Vec::len) as u64).sum()
        };
        loaded + 512 * (selected + entries as u64 + self.indexes.sum(names_in))
    }

    pub(crate) fn format(&self) -> Format {
        self.format
    }

    pub(crate) fn modified(&self) -> SystemTime {
        self.stamp.modified()
    }

    /// Differs for every opening in this process.
    pub(crate) fn serial(&self) -> u64 {
        self.serial
    }

    pub(crate) fn contents(&self, tier: Tier) -> Result<&Contents> {
        let slot = &self.tiers[tier as usize];
        // Not `get_or_init`: a scan runs on the thread pool, whose threads may be waiting here.
        let contents = slot.get().unwrap_or_else(|| {
            let contents = match &self.folder {
                Some(folder) => folder.read(tier, self.shows_progress()),
                None => container::read(&self.file, self.format, &self.path, tier),
            };
            slot.get_or_init(|| contents)
        });
        contents.as_ref().map_err(|error| error.clone().within(self.path.display()))
    }

    pub(crate) fn entry(&self, id: EntryId) -> Result<&Entry> {
        self.contents(id.tier)?.entries.get(id.index).ok_or_else(|| self.changed())
    }

    fn changed(&self) -> Error {
        Error::damaged(format!("{} changed while it was being read", self.path.display()))
    }

    /// A value from the disk cache, or else from `make`. It is stored if `is_worth_keeping`.
    pub(crate) fn cached<T: Serialize + serde::de::DeserializeOwned>(
        &self,
        cache: &Cache,
        key: &impl Serialize,
        make: impl FnOnce() -> Result<T>,
        is_worth_keeping: impl FnOnce(&T) -> bool,
    ) -> Result<T> {
        // Images are named after the file, and a link gives one file several names.
        let name = self.path.file_name().map(|name| name.as_encoded_bytes());
        // The modules of a dump share its stamp.
        let key = (self.stamp, name, self.file.start(), key);
        if let Some(value) = cache.get(&key) {
            return Ok(value);
        }
        let value = make()?;
        // Each read of a folder's file has checked that file's stamp.
        let is_sound = || self.was_settled && (self.folder.is_some() || self.is_current());
        if is_worth_keeping(&value) && is_sound() {
            cache.put(&key, &value);
        }
        Ok(value)
    }

    /// The image as it is loaded already, or else with the code of the functions to `keep`.
    fn cubin(
        &self,
        id: EntryId,
        keep: &dyn Fn(&FunctionSummary) -> bool,
    ) -> Result<Arc<LoadedCubin>> {
        self.loaded.get(&id).map_or_else(|| self.read_cubin(id, keep), Ok)
    }

    fn read_cubin(
        &self,
        id: EntryId,
        keep: &dyn Fn(&FunctionSummary) -> bool,
    ) -> Result<Arc<LoadedCubin>> {
        let entry = self.entry(id)?;
        let cubin =
            Arc::new(LoadedCubin::read(entry, keep).map_err(|error| error.within(entry.place()))?);
        self.loaded.insert(id, cubin.clone(), cubin.memory());
        Ok(cubin)
    }

    /// The tables of the image that holds a function.
    fn cubin_of(&self, function: &FunctionRef) -> Result<Arc<LoadedCubin>> {
        self.cubin(function.entry, &|_| false)
    }

    pub(crate) fn functions_beside(&self, function: &FunctionRef) -> Result<Vec<FunctionSummary>> {
        Ok(self.cubin_of(function)?.functions.clone())
    }

    /// The stem of the source file that a function was compiled in, if the host's symbols tell.
    pub(crate) fn unit_of(&self, function: &FunctionRef) -> Option<String> {
        self.host_unit(function.entry).stem
    }

    /// What the host's side of the file says of an image.
    pub(crate) fn host_unit(&self, id: EntryId) -> HostUnit {
        let units = || self.host_units.get_or_init(|| HostUnits::read(&self.file, self.format));
        let fatbin = self.entry(id).ok().and_then(|entry| entry.fatbin);
        fatbin.map(|fatbin| units().at(fatbin)).unwrap_or_default()
    }

    /// A function with its own line tables. `cache` is where to look for it and keep it.
    pub(crate) fn function(&self, wanted: &FunctionRef, cache: &Cache) -> Result<Function> {
        let section = wanted.summary.section;
        let make = || {
            let cubin = match self.loaded.get(&wanted.entry) {
                Some(cubin) if cubin.holds_code_of(section) => cubin,
                // A second function of a streamed image is seldom the last, so all its code is kept.
                Some(_) => self.read_cubin(wanted.entry, &|_| true)?,
                None => self.read_cubin(wanted.entry, &|function| function.section == section)?,
            };
            let function =
                correct::read(&cubin, &wanted.summary).filter(|_| cubin.image == wanted.image);
            function.ok_or_else(|| self.changed())
        };
        self.cached(cache, &("function", wanted.entry, section), make, |_| true)
    }
}
