//! Finds code in the files that a user names: binaries, build trees, JIT caches and rebuilds.
//!
//! It answers two questions. [`Store::find`] gives the code that may have run, by the name that a
//! tool printed. [`Store::builds`] and [`Store::ptx`] give what may know a function's lines. A name
//! only yields candidates: [`compare`] tells by their content which one is the same code.
//! [`jit`] searches the caches that nobody named.

mod builds;
mod code_ref;
pub mod compare;
mod file;
pub mod jit;
pub mod ptx_text;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

pub use self::builds::{Build, Twin};
pub use self::code_ref::CodeRef;
pub use self::file::StoredFile;

use self::builds::Index;
use self::file::OpenFiles;
use crate::binary::{Binary, Filter, Identity};
use crate::function::Function;
use crate::io::cache::Cache;
use crate::io::stamp::Watched;
use crate::io::walk;
use crate::memo::Memo;
use crate::{Error, Options, Result};

/// Small files are searched this many at a time, in parallel.
const BATCH: usize = 256;
const MOST_SEARCHED_BATCHES: u64 = 16 << 10;
/// Bytes of machine code kept for later comparisons.
const FUNCTIONS_BUDGET: u64 = 16 << 20;

/// Files in the order that they were given. Each is read only when a search reaches it.
#[derive(Debug)]
pub struct Store {
    files: Vec<Arc<StoredFile>>,
    /// What could not be listed.
    unlisted: Vec<Error>,
    open: Arc<OpenFiles>,
    cubin_index: OnceLock<Index>,
    ptx_index: OnceLock<Index>,
    /// By the filter and the number of the batch.
    found: Memo<(Filter, usize), Vec<Result<Vec<CodeRef>>>>,
    functions: Memo<(Identity, String), Arc<Function>>,
}

impl Store {
    /// The given files, and all files under the given folders.
    pub fn of_paths(paths: &[PathBuf], options: &Options, watched: &Watched) -> Self {
        let mut store = Self::of_binaries([]);
        for given in paths {
            let root = options.locate(given);
            watched.watch(&root);
            let is_named = !root.is_dir();
            if is_named {
                store.files.push(StoredFile::at(root, given, is_named, &store.open));
                continue;
            }
            let (files, failures) = walk::files_under(&root, watched);
            store.unlisted.extend(failures);
            for path in files {
                // Even a file that holds no code now may be one that a build is still writing.
                watched.watch(&path);
                let label = given.join(path.strip_prefix(&root).unwrap_or(&path));
                store.files.push(StoredFile::at(path, &label, is_named, &store.open));
            }
        }
        store
    }

    /// Binaries that are open already.
    pub fn of_binaries(binaries: impl IntoIterator<Item = Binary>) -> Self {
        let file = |binary: Binary| {
            let label = binary.path().display().to_string();
            StoredFile::opened(binary, label)
        };
        Self::of_files(binaries.into_iter().map(file).collect())
    }

    /// A rebuild, whose file may be deleted now. Answers name it by `label`.
    pub fn of_rebuild(binary: Binary, label: String) -> Self {
        Self::of_files(vec![StoredFile::opened(binary, label)])
    }

    fn of_files(files: Vec<Arc<StoredFile>>) -> Self {
        Self {
            files,
            unlisted: Vec::new(),
            open: Arc::default(),
            cubin_index: OnceLock::new(),
            ptx_index: OnceLock::new(),
            found: Memo::new(MOST_SEARCHED_BATCHES),
            functions: Memo::new(FUNCTIONS_BUDGET),
        }
    }

    /// Each file that can be opened.
    pub fn binaries(&self) -> impl Iterator<Item = (&Arc<StoredFile>, Arc<Binary>)> {
        self.files.iter().filter_map(|file| Some((file, file.binary().ok()?)))
    }

    /// For each file that has any, the start of each symbol that passes `filter`, and an error for
    /// each file or image that can't be read. Stop early to leave the later files unread.
    ///
    /// Do not call it on the thread pool: a second caller waits while the first uses the pool.
    pub fn find<'a>(
        &'a self,
        filter: &'a Filter,
        cache: &'a Cache,
    ) -> impl Iterator<Item = Result<Vec<CodeRef>>> + 'a {
        let runs = self.files.chunk_by(|a, b| a.is_small() && b.is_small());
        let batches = runs.flat_map(|run| run.chunks(BATCH)).enumerate();
        let found = batches.flat_map(move |(number, batch)| {
            let search =
                || batch.par_iter().flat_map_iter(|file| find_in(file, filter, cache)).collect();
            self.found.get_or_make((filter.clone(), number), 1, search)
        });
        self.unlisted.iter().cloned().map(Err).chain(found)
    }

    /// Those of `functions` whose image holds `word`, as it does the name of each source file and
    /// inlined function in its lines. They must be in the order of their images.
    pub fn mentioning(functions: &[CodeRef], word: &[u8]) -> Vec<CodeRef> {
        let mentions = |code: &CodeRef| -> Result<bool> {
            let binary = code.file.binary()?;
            let bytes = binary.entry(code.function().entry)?.payload.bytes()?;
            Ok(memchr::memmem::find(&bytes, word).is_some())
        };
        let images = functions.par_chunk_by(CodeRef::is_in_image_of);
        // An image that can't be read is met again, and reported, when its functions are.
        images.filter(|image| mentions(&image[0]).unwrap_or(true)).flatten().cloned().collect()
    }

    /// The function as its file has it, with no lines recovered.
    pub fn function(&self, code: &CodeRef, cache: &Cache) -> Result<Arc<Function>> {
        let wanted = code.function();
        let key = (wanted.identity(), wanted.summary.name.clone());
        let read = || code.file.function(wanted, cache).map(Arc::new);
        self.functions.get_or_try(key, wanted.summary.size, read)
    }

    /// What [`Self::builds`] and [`Self::ptx`] could not search so far.
    pub fn failures(&self) -> impl Iterator<Item = &Error> {
        self.unlisted.iter().chain(self.indexes().flat_map(|index| &index.failures))
    }

    /// Roughly how many bytes it holds.
    pub fn memory(&self) -> u64 {
        let entries = self.files.len() + self.indexes().map(Index::len).sum::<usize>();
        let held: u64 = self.files.iter().map(|file| file.memory()).sum();
        512 * entries as u64 + held + self.open.sum(|binary| binary.memory())
    }

    fn indexes(&self) -> impl Iterator<Item = &Index> {
        [&self.cubin_index, &self.ptx_index].into_iter().filter_map(OnceLock::get)
    }
}

fn find_in(file: &Arc<StoredFile>, filter: &Filter, cache: &Cache) -> Vec<Result<Vec<CodeRef>>> {
    let selection = match file.select(filter, cache) {
        Ok(selection) => selection,
        Err(error) => return vec![Err(error)],
    };
    let damage = selection.damage.iter().map(|error| Err(file.blame(error)));
    let starts = Some(CodeRef::starts(file, &selection)).filter(|starts| !starts.is_empty());
    damage.chain(starts.map(Ok)).collect()
}
