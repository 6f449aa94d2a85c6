//! The sources of lines, best first: an identical twin, reassembled PTX, a rebuild, then alignment.

mod aligned;
mod cached;
mod identical;
mod own_table;
mod reassembled;
mod variants;

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use self::identical::{Freshness, IdenticalTwin};
use super::provenance::Provenances;
use super::ptx_modules::PtxModules;
use super::reassemble::Reassembler;
use super::rebuild::Rebuilder;
use super::translation_unit::UnitMatch;
use super::{Conflict, Context};
use crate::binary::{Binary, FunctionRef};
use crate::function::{Function, PtxTable, SourceTable, is_compiler_made};
use crate::io::stamp::Watched;
use crate::notes::{Provenance, Remark};
use crate::store::jit::{JitIndexes, JitSearch};
use crate::store::ptx_text::PtxText;
use crate::store::{Build, Store, Twin};
use crate::{Arch, Error, Options, Result, correct, names};

/// Differing twins that are aligned. A build tree may hold one function many times over.
const MOST_TRIED: usize = 4;
/// PTX files that are tried. Each costs a run of ptxas.
const MOST_TEXTS: usize = 16;

/// What is remembered between the functions of one resolver.
#[derive(Debug, Default)]
pub(crate) struct Recovery {
    store: OnceLock<Arc<Store>>,
    jit: JitIndexes,
    modules: PtxModules,
    reassembler: Reassembler,
    rebuilder: Rebuilder,
    provenances: Provenances,
}

impl Recovery {
    pub fn memory(&self) -> u64 {
        let store = self.store.get().map_or(0, |store| store.memory()) + self.jit.memory();
        store + self.modules.memory() + self.reassembler.memory() + self.rebuilder.memory()
    }

    /// The files of [`Options::with`].
    pub fn store(&self, options: &Options, watched: &Watched) -> &Arc<Store> {
        self.store.get_or_init(|| Arc::new(Store::of_paths(&options.with, options, watched)))
    }

    fn jit<'a>(&'a self, wanted: &'a FunctionRef, context: &Context<'a>) -> JitSearch<'a> {
        let Context { options, cache, watched, .. } = *context;
        JitSearch { indexes: &self.jit, wanted, options, cache, watched }
    }

    /// Gives `function` the best tables that can be had, or notes on why there are none.
    pub fn add_lines(
        &self,
        binary: &Binary,
        wanted: &FunctionRef,
        function: &mut Function,
        context: &Context<'_>,
    ) -> Conflict {
        if is_compiler_made(&function.name) {
            return Conflict::default();
        }
        let mut search = Search {
            recovery: self,
            binary,
            wanted,
            key: names::twin_key(&function.name).into_owned(),
            target: function,
            context,
            stores: Vec::new(),
            differing: Vec::new(),
            texts: Vec::new(),
            matched_texts: Vec::new(),
            identical: Vec::new(),
            ptx_only: None,
            is_rebuilding: false,
            tables: Vec::new(),
            remarks: Vec::new(),
            obstacles: Vec::new(),
        };
        if search.target.source.is_some() {
            search.complete_callers();
            search.add_notes(Vec::new());
            return Conflict::default();
        }
        search.search_named_files();
        if search.identical.is_empty() {
            search.search_unasked();
        }
        // Old sources can give the same code, and only a rebuild is sure to have today's lines.
        if search.best_freshness() < Some(Freshness::Verified) {
            search.search_rebuilds();
        }
        search.pick_identical();
        if search.tables.is_empty() {
            search.align();
        }
        search.conclude()
    }
}

/// The search for one function's lines.
struct Search<'a> {
    recovery: &'a Recovery,
    binary: &'a Binary,
    wanted: &'a FunctionRef,
    /// See [`names::twin_key`].
    key: String,
    target: &'a mut Function,
    context: &'a Context<'a>,
    /// Those searched so far.
    stores: Vec<Arc<Store>>,
    /// Twins of this architecture whose code differs.
    differing: Vec<(Twin, UnitMatch)>,
    /// The PTX found so far.
    texts: Vec<PtxText>,
    /// The hashes of those that an identical twin was made from, which need no assembling.
    matched_texts: Vec<u128>,
    identical: Vec<IdenticalTwin>,
    /// From an identical twin with no source lines.
    ptx_only: Option<PtxTable>,
    is_rebuilding: bool,
    /// The source tables from the best source of lines that had any.
    tables: Vec<SourceTable>,
    /// Notes that the function gets whatever the outcome.
    remarks: Vec<Remark>,
    /// Notes that it gets only if it ends up with no source lines.
    obstacles: Vec<Remark>,
}

impl Search<'_> {
    /// Unreadable input becomes a note, and the search goes on.
    fn readable<T>(&mut self, outcome: Result<T>) -> Option<T> {
        outcome.inspect_err(|error| self.not_searched(error)).ok()
    }

    fn not_searched(&mut self, error: &Error) {
        self.remarks.push(Remark::TwinUnreadable(error.clone()));
    }

    fn named_store(&self) -> Option<Arc<Store>> {
        let Context { options, watched, .. } = self.context;
        (!options.with.is_empty()).then(|| self.recovery.store(options, watched).clone())
    }

    fn search_named_files(&mut self) {
        if let Some(store) = self.named_store() {
            self.search(store);
        }
    }

    fn search_rebuilds(&mut self) {
        let (rebuilder, context) = (&self.recovery.rebuilder, self.context);
        if context.options.rebuild.is_none() {
            return;
        }
        let (freshness, earlier) = (Freshness::Rebuilt, self.identical.len());
        if let Some(Function { source: Some(source), ptx, notes, .. }) =
            rebuilder.recall(self.target, context)
        {
            return self.identical.push(IdenticalTwin { source, ptx, notes, freshness });
        }
        self.is_rebuilding = true;
        let outcome =
            rebuilder.try_builds((self.binary, self.wanted), &self.key.clone(), context, |built| {
                self.search(built)
            });
        self.is_rebuilding = false;
        self.remarks.extend(outcome.err().map(Remark::RebuildFailed));
        if let [only] = &self.identical[earlier..] {
            let IdenticalTwin { source, ptx, notes, .. } = only.clone();
            let twin = Function { source: Some(source), ptx, notes, ..self.target.clone() };
            rebuilder.remember(self.target, twin, context);
        }
    }

    /// Returns whether it found exact source lines.
    fn search(&mut self, store: Arc<Store>) -> bool {
        self.stores.push(store.clone());
        let (arch, size, earlier) = (self.target.arch(), self.target.size(), self.identical.len());
        let texts = self.texts_in(&store);
        let mut builds = self.builds(&store, |other| other.number() == arch.number());
        if builds.is_empty() && texts.is_empty() && self.builds(&store, |_| true).is_empty() {
            let symbol = self.wanted.summary.name.clone();
            self.obstacles.push(Remark::NoTwin { symbol, was_rebuilt: self.is_rebuilding });
        }
        builds.sort_by_key(|build| build.function.summary.size.abs_diff(size));
        for build in builds {
            let is_of_use = build.function.summary.size == size
                || self.identical.is_empty() && self.differing.len() < MOST_TRIED;
            if is_of_use && let Some(twin) = self.readable(build.read(self.context.cache)) {
                self.offer(twin, Some(&build), &texts);
            }
        }
        if self.identical[earlier..].iter().all(|twin| twin.freshness < Freshness::Plausible) {
            self.reassemble(texts);
        }
        self.identical.len() > earlier
    }

    /// Each distinct text that defines the function, the likeliest first.
    fn texts_in(&mut self, store: &Store) -> Vec<PtxText> {
        let found = store.ptx(&self.key, self.context.cache).into_iter();
        let texts = found.filter_map(|text| self.readable(text)).collect();
        self.likeliest(texts)
    }

    fn likeliest(&mut self, mut texts: Vec<PtxText>) -> Vec<PtxText> {
        let (mut seen, arch) = (HashSet::new(), self.target.arch());
        // Of identical copies the oldest is kept: its time is nearest to that of the build.
        texts.sort_by_key(|text| {
            (!text.has_lines, text.entry.arch.number().abs_diff(arch.number()), text.written)
        });
        texts.retain(|text| seen.insert(text.hash));
        if let Some(next) = texts.get(MOST_TEXTS).filter(|next| next.has_lines) {
            let next = next.file.clone();
            self.remarks.push(Remark::TwinsLeftUntried { tried: MOST_TEXTS, next });
        }
        texts.truncate(MOST_TEXTS);
        texts
    }

    fn builds(&mut self, of: &Store, is_wanted: impl Fn(Arch) -> bool + Sync) -> Vec<Build> {
        let found = of.builds(&self.key, is_wanted, self.context.cache).into_iter();
        found.filter_map(|build| self.readable(build)).collect()
    }

    fn conclude(mut self) -> Conflict {
        let is_exact = self.tables.first().map(|table| table.basis.is_exact());
        if is_exact != Some(true) {
            for store in self.stores.clone() {
                store.failures().for_each(|error| self.not_searched(error));
            }
        }
        let mut obstacles = std::mem::take(&mut self.obstacles);
        let mut notes = match is_exact {
            Some(true) => Vec::new(),
            Some(false) => vec![Remark::Approximate(self.provenance())],
            None => {
                let provenance = self.provenance();
                // That note's advice is for nvcc.
                obstacles.retain(|it| *it != Remark::NoPtx || provenance.may_be_of_nvcc());
                [vec![Remark::NoLineTable(provenance)], obstacles].concat()
            }
        };
        if self.remarks.iter().any(|it| matches!(it, Remark::RebuildFailed(_))) {
            // Their advice is to rebuild, unless no rebuild can make this code.
            notes.retain(|note| match note {
                Remark::NoLineTable(made) | Remark::Approximate(made) => made.is_made_at_run_time(),
                _ => true,
            });
        }
        self.add_notes(notes);
        let conflict;
        (self.target.source, conflict) = Conflict::settle(self.tables);
        if is_exact == Some(false) {
            correct::follow_strays(self.target);
        }
        conflict
    }

    /// A dump's image does not say what made it, but the program that holds the same image may.
    fn provenance(&self) -> Provenance {
        let (provenances, context, own) = (&self.recovery.provenances, self.context, self.wanted);
        let provenance = provenances.of(self.binary, own, context);
        let stores = self.stores.iter().filter(|_| provenance.producer.is_none());
        let is_wanted = |arch| arch == own.image.arch;
        let builds = stores.flat_map(|it| it.builds(&self.key, is_wanted, context.cache));
        let copies = builds.flatten().filter(|build| {
            !build.function.has_source_lines && build.function.summary.size == own.summary.size
        });
        let mut of_copies = copies.filter_map(|build| {
            Some(provenances.of(&*build.file.binary().ok()?, &build.function, context))
        });
        of_copies.find(|it| it.producer.is_some()).unwrap_or(provenance)
    }

    /// Gives the function these notes, and then the remarks.
    fn add_notes(&mut self, notes: Vec<Remark>) {
        let has_ptx_line = self.target.ptx.is_some();
        let is_of_ptxas = |note: &Remark| {
            matches!(note, Remark::NoMatchingPtxas { .. } | Remark::ReassemblyFailed { .. })
        };
        let has_ptx = has_ptx_line || notes.iter().any(is_of_ptxas);
        for note in notes.into_iter().chain(self.remarks.drain(..)) {
            match note {
                Remark::NoPtx if has_ptx => {}
                Remark::NoMatchingPtxas { .. } if has_ptx_line => {}
                note => note.fold_into(&mut self.target.notes),
            }
        }
    }
}
