//! Finds a function in JIT caches.
//!
//! Nobody named these files, and a cache holds many variants of one name. So a name only picks the
//! files to open, what is handed out is known by its content, and damage is passed over in silence.

mod index;
pub mod triton;

use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::index::{Candidate, Index, Tree};
use super::compare::is_same_code;
use super::ptx_text::{self, PtxText, ptx_entries};
use super::{Build, StoredFile, Twin};
use crate::binary::{Binary, EntryId, FunctionRef};
use crate::formats::container::{Format, Tier};
use crate::function::Function;
use crate::io::cache::Cache;
use crate::io::jit_caches::{JitCompiler, planted_part};
use crate::io::stamp::Watched;
use crate::memo::Memo;
use crate::{Options, TritonVariant, names};

/// Copies of one cubin that are opened. The newest may lack its PTX.
const MOST_COPIES: usize = 4;

/// The index of each cache that a resolver has needed so far.
#[derive(Debug, Default)]
pub struct JitIndexes(Memo<Tree, Arc<Index>>);

/// The search for one function.
#[derive(Debug)]
pub struct JitSearch<'a> {
    pub indexes: &'a JitIndexes,
    pub wanted: &'a FunctionRef,
    pub options: &'a Options,
    pub cache: &'a Cache,
    pub watched: &'a Watched,
}

/// What the caches hold of a function, the newest first.
#[derive(Debug, Default)]
pub struct Cached {
    pub identical: Vec<CachedBuild>,
    /// PTX with the function's name and no cubin. Only assembling it can show whose it is.
    pub unproved: Vec<PathBuf>,
}

/// A build with the very code that was asked for.
#[derive(Debug)]
pub struct CachedBuild {
    pub build: Build,
    pub twin: Twin,
    /// The PTX beside it.
    pub texts: Vec<PtxText>,
}

impl JitIndexes {
    pub fn memory(&self) -> u64 {
        self.0.sum(|index| index.memory())
    }
}

impl JitSearch<'_> {
    pub fn find(&self, target: &Function) -> Cached {
        let (mut cached, mut copies) = (Cached::default(), HashMap::new());
        for Candidate { path, image, is_ptx, .. } in self.candidates(self.trees()) {
            let copies: &mut usize = copies.entry(image).or_default();
            if is_ptx {
                cached.unproved.push(path);
            } else if image.is_none() || *copies < MOST_COPIES {
                let builds = self.identical_in(&path, target);
                *copies += builds.len();
                cached.identical.extend(builds);
            }
        }
        cached
    }

    /// The configurations for which Triton made this code. `named` are more folders to look in.
    pub fn variants(&self, target: &Function, named: &[PathBuf]) -> Vec<TritonVariant> {
        let named = named.iter().map(|folder| Tree::of_triton(folder.clone()));
        let trees = self.trees().into_iter().filter(|tree| tree.is_triton).chain(named);
        let mut found = self.candidates(trees.collect());
        // A copy of the cubin in a named folder has no record, and must not hide those that do.
        found.retain(|candidate| candidate.path.with_extension("json").is_file());
        // The entries with this very image are those that ran, if there are any.
        let own = Some(index::image_hash(self.wanted));
        if found.iter().any(|candidate| candidate.image == own) {
            found.retain(|candidate| candidate.image == own);
        }
        let mut is_identical = HashMap::new();
        found.retain(|Candidate { path, image, .. }| {
            let compare = || !self.identical_in(path, target).is_empty();
            image.is_some() && *is_identical.entry(*image).or_insert_with(compare)
        });
        triton::variants(found.iter().map(|candidate| &*candidate.path))
    }

    /// The texts in a file that define the function, and that its architecture can be built from.
    pub fn texts_in(&self, path: &Path) -> Vec<PtxText> {
        let Some(file) = self.open(path) else { return Vec::new() };
        let Ok(binary) = file.binary() else { return Vec::new() };
        let mut entries = ptx_entries(&binary, Tier::Ordinary).unwrap_or_default();
        entries.retain(|(_, entry)| entry.arch.number() <= self.wanted.image.arch.number());
        let mut texts = self.defining(&file, &binary, entries.into_iter().map(|(id, _)| id));
        for text in texts.iter_mut().filter(|text| text.entry.ptxas_options.is_none()) {
            text.entry.ptxas_options = triton::ptxas_options(path);
        }
        texts
    }

    fn key(&self) -> String {
        names::twin_key(&self.wanted.summary.name).into_owned()
    }

    fn trees(&self) -> Vec<Tree> {
        let mut trees = Vec::new();
        for cache in &self.options.jit_caches {
            let root = self.options.locate(&cache.folder);
            let tree = |depth| Tree { root: root.clone(), depth, is_triton: false };
            trees.extend(match cache.compiler {
                JitCompiler::Triton => vec![Tree::of_triton(root.clone())],
                // Triton's entries by device, beside libraries and cubins in folders of their own.
                JitCompiler::Torchinductor => vec![Tree::of_triton(root.join("triton")), tree(1)],
                // `py312_cu128/NAME/NAME.so`
                JitCompiler::TorchExtensions => vec![tree(2)],
                // `RELEASE/ARCHS/cached_ops/NAME/NAME.so`
                JitCompiler::Flashinfer => vec![tree(4)],
                JitCompiler::Cupy => vec![tree(0)],
            });
        }
        let may_be_triton = triton::may_have_made(self.wanted);
        trees.retain(|it| (may_be_triton || !it.is_triton) && planted_part(&it.root).is_none());
        trees
    }

    fn candidates(&self, trees: Vec<Tree>) -> Vec<Candidate> {
        let (key, mut found) = (self.key(), Vec::new());
        for tree in trees {
            let read = || Arc::new(Index::of(&tree, self.cache, self.watched, self.options));
            let index = self.indexes.0.get_or_make(tree.clone(), 1, read);
            found.extend(index.candidates(&key, self.wanted));
        }
        found.sort_by(|a, b| (Reverse(a.written), &a.path).cmp(&(Reverse(b.written), &b.path)));
        found.dedup_by(|a, b| a.path == b.path);
        found
    }

    fn open(&self, path: &Path) -> Option<Arc<StoredFile>> {
        self.watched.watch(path);
        (path.is_file() && planted_part(path).is_none())
            .then(|| StoredFile::at(path.to_owned(), path, false, &Arc::default()))
    }

    fn identical_in(&self, path: &Path, target: &Function) -> Vec<CachedBuild> {
        let Some(file) = self.open(path) else { return Vec::new() };
        let Ok(binary) = file.binary() else { return Vec::new() };
        let (key, cache) = (self.key(), file.cache(self.cache));
        let images = binary.names(Tier::Ordinary, Some(target.arch()), &cache).unwrap_or_default();
        let functions = images.iter().flat_map(|(id, names)| {
            let alike = names.iter().flatten().filter(|name| names::twin_key(name) == key);
            alike.flat_map(|name| binary.functions_named(*id, name, &cache).unwrap_or_default())
        });
        let read = |function| {
            let build = Build { file: file.clone(), function };
            let twin =
                build.read(self.cache).ok().filter(|it| is_same_code(target, &it.function))?;
            let embedded = ptx_text::embedded(&binary, &build.function, &cache).unwrap_or_default();
            let texts = match binary.format() {
                Format::Cubin => self.texts_in(&path.with_extension("ptx")),
                _ => self.defining(&file, &binary, embedded.into_iter().map(|(id, _)| id)),
            };
            Some(CachedBuild { build, twin, texts })
        };
        functions.filter(|it| it.summary.size == target.size()).filter_map(read).collect()
    }

    fn defining(
        &self,
        file: &StoredFile,
        binary: &Binary,
        images: impl Iterator<Item = EntryId>,
    ) -> Vec<PtxText> {
        let key = self.key();
        images.filter_map(|id| file.text(&key, binary, id, self.cache).ok()?).collect()
    }
}
