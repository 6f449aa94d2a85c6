//! The ways to lines, best first: an identical twin, reassembled PTX, a rebuild, then alignment.

mod approximate;
mod from_ptx;

use std::sync::{Arc, OnceLock};

use super::catalogue::{Catalogue, Namesake};
use super::identical::is_same_code;
use super::ptx_text::PtxText;
use super::reassemble::Reassembler;
use super::rebuild::Rebuilder;
use super::{Dispute, Means, Twin, advice};
use crate::binary::{Binary, FunctionRef};
use crate::function::{Function, PtxTable, SourceFile, SourceTable, is_compiler_made};
use crate::stamp::FileStamp;
use crate::{Arch, Basis, Error, Note, Result, names};

/// A build tree may hold one function many times over, and each costs an alignment.
const MOST_TRIED: usize = 4;

/// What is remembered between the functions of one resolver.
#[derive(Debug, Default)]
pub(crate) struct Recovery {
    catalogue: OnceLock<Arc<Catalogue>>,
    reassembler: Reassembler,
    rebuilder: Rebuilder,
}

impl Recovery {
    pub fn memory(&self) -> u64 {
        let catalogue = self.catalogue.get().map_or(0, |catalogue| catalogue.memory());
        catalogue + self.reassembler.memory() + self.rebuilder.memory()
    }

    /// Gives `function` the best tables that can be had, or notes on why there are none.
    pub fn add_lines(
        &self,
        binary: &Binary,
        wanted: &FunctionRef,
        function: &mut Function,
        means: &Means<'_>,
    ) -> Dispute {
        if function.source.is_some() || is_compiler_made(&function.name) {
            return Dispute::default();
        }
        let mut climb = Climb {
            recovery: self,
            binary,
            wanted,
            key: names::twin_key(&function.name).into_owned(),
            target: function,
            means,
            catalogues: Vec::new(),
            differing: Vec::new(),
            texts: Vec::new(),
            tables: Vec::new(),
            remarks: Vec::new(),
            obstacles: Vec::new(),
        };
        if climb.named_builds() {
            climb.rebuild_if_stale();
        } else if !(climb.own_ptx() || climb.rebuilds()) {
            climb.align();
        }
        climb.conclude()
    }
}

/// The search for one function's lines. Each rung returns whether it found exact source lines.
struct Climb<'a> {
    recovery: &'a Recovery,
    binary: &'a Binary,
    wanted: &'a FunctionRef,
    key: String,
    target: &'a mut Function,
    means: &'a Means<'a>,
    /// Those searched so far.
    catalogues: Vec<Arc<Catalogue>>,
    /// Twins of this architecture whose code differs.
    differing: Vec<Twin>,
    /// The PTX met so far.
    texts: Vec<PtxText>,
    /// The source tables of the best rung reached.
    tables: Vec<SourceTable>,
    /// Told whatever the outcome.
    remarks: Vec<Note>,
    /// Why there are no source lines, should there be none.
    obstacles: Vec<Note>,
}

impl Climb<'_> {
    /// Unreadable input becomes a note, and the search goes on.
    fn readable<T>(&mut self, outcome: Result<T>) -> Option<T> {
        outcome.inspect_err(|error| self.not_searched(error)).ok()
    }

    fn not_searched(&mut self, error: &Error) {
        self.remarks.push(Note::new("twin_unreadable", format!("Not searched for lines: {error}")));
    }

    fn named_builds(&mut self) -> bool {
        if self.means.options.with.is_empty() {
            return false;
        }
        let list = || Arc::new(Catalogue::of_options(self.means));
        self.search(self.recovery.catalogue.get_or_init(list).clone(), "`--with` or PCMAP_PATH")
    }

    fn rebuilds(&mut self) -> bool {
        let (recovery, means) = (self.recovery, self.means);
        if means.options.rebuild.is_none() {
            return false;
        }
        let rebuilder = &recovery.rebuilder;
        if let Some(twin) = rebuilder.recall(self.target, means) {
            return self.offer(Twin { release: self.wanted.recipe.release, ..twin });
        }
        let earlier_remarks = self.remarks.len();
        let (wanted, key) = (self.wanted, self.key.clone());
        let outcome = rebuilder.try_builds(wanted, &key, means, |built| {
            let earlier = std::mem::take(&mut self.tables);
            let is_exact = self.search(built, "what `--rebuild` built");
            self.tables.splice(..0, earlier);
            is_exact
        });
        if let [table] = &self.tables[..] {
            rebuilder.remember(self.target, table, &self.remarks[earlier_remarks..], means);
        }
        if let Err(error) = outcome {
            self.remarks.push(Note::new(Note::REBUILD_FAILED, format!("--rebuild: {error}")));
        }
        !self.tables.is_empty()
    }

    /// A twin of older sources fits the code, but a rebuild has the lines of today's.
    fn rebuild_if_stale(&mut self) {
        let has_changed = |file: &SourceFile| {
            let now = FileStamp::at(file.path.as_ref());
            file.size != 0
                && now.is_some_and(|now| (now.size(), now.modified()) != (file.size, file.modified))
        };
        let mut files = self.tables.iter().flat_map(|table| &table.files);
        if self.means.options.rebuild.is_some() && files.any(has_changed) {
            let stale = (std::mem::take(&mut self.tables), self.target.ptx.take());
            if !self.rebuilds() {
                (self.tables, self.target.ptx) = stale;
            }
        }
    }

    fn search(&mut self, catalogue: Arc<Catalogue>, place: &str) -> bool {
        self.catalogues.push(catalogue.clone());
        let (arch, size) = (self.target.arch(), self.target.size());
        let mut namesakes = self.namesakes(&catalogue, |other| other.number() == arch.number());
        let has_namesake = !namesakes.is_empty();
        namesakes.sort_by_key(|namesake| namesake.function.summary.size.abs_diff(size));
        for namesake in namesakes {
            let is_of_use = namesake.function.summary.size == size
                || self.tables.is_empty() && self.differing.len() < MOST_TRIED;
            if is_of_use && let Some(twin) = self.readable(namesake.read(self.means)) {
                self.offer(twin);
            }
        }
        if !self.tables.is_empty() {
            return true;
        }
        let texts = catalogue.ptx(&self.key, self.means);
        let texts: Vec<_> = texts.into_iter().filter_map(|text| self.readable(text)).collect();
        if !has_namesake && texts.is_empty() && self.namesakes(&catalogue, |_| true).is_empty() {
            self.obstacles.push(advice::no_namesake(self.wanted, place));
        }
        self.reassemble(texts)
    }

    fn namesakes(&mut self, of: &Catalogue, is_wanted: impl Fn(Arch) -> bool) -> Vec<Namesake> {
        let found = of.namesakes(&self.key, is_wanted, self.means).into_iter();
        found.filter_map(|namesake| self.readable(namesake)).collect()
    }

    /// Two toolkits can make the same bytes and attribute them to different lines.
    fn is_identical(&self, twin: &Twin) -> bool {
        twin.release.is_none_or(|release| self.wanted.recipe.admits(release))
            && is_same_code(self.target, &twin.function)
    }

    /// Takes what a twin has to give. Returns whether that was exact source lines.
    fn offer(&mut self, twin: Twin) -> bool {
        let has_source = twin.function.source.is_some();
        if !has_source {
            self.obstacles.push(advice::refused(&twin.origin, "it was built without -lineinfo"));
        }
        if !self.is_identical(&twin) {
            self.differing.extend(has_source.then_some(twin));
            return false;
        }
        self.take_exact(twin);
        has_source
    }

    fn take_exact(&mut self, Twin { function, origin, release }: Twin) {
        let basis = Basis::IdenticalTwin;
        if self.target.ptx.is_none() {
            self.target.ptx = function.ptx.map(|table| PtxTable { basis, ..table });
        }
        if names::path_hash(&function.name) != names::path_hash(&self.target.name) {
            self.remarks.push(advice::other_path(&origin));
        }
        if function.source.is_some() && release.and(self.wanted.recipe.release).is_none() {
            self.remarks.push(advice::unknown_release(&origin));
        }
        self.remarks.extend(function.notes);
        let origin = Some(origin);
        self.tables.extend(function.source.map(|table| SourceTable { basis, origin, ..table }));
    }

    fn conclude(mut self) -> Dispute {
        const MOST_OF_A_KIND: usize = 3;
        let is_exact = self.tables.first().map(|table| table.basis.is_exact());
        if is_exact != Some(true) {
            for catalogue in self.catalogues.clone() {
                catalogue.failures().for_each(|error| self.not_searched(error));
            }
        }
        let mut notes = match is_exact {
            Some(true) => Vec::new(),
            Some(false) => vec![advice::approximate(self.wanted)],
            None => [vec![advice::no_line_table(self.wanted)], self.obstacles].concat(),
        };
        notes.append(&mut self.remarks);
        let has_ptx_line = self.target.ptx.is_some();
        for note in notes {
            let told = &mut self.target.notes;
            let is_moot = has_ptx_line && ["no_ptx", "no_matching_ptxas"].contains(&&*note.kind);
            let alike = told.iter().filter(|other| other.kind == note.kind).count();
            if !is_moot && alike < MOST_OF_A_KIND && !told.contains(&note) {
                told.push(note);
            }
        }
        let dispute;
        (self.target.source, dispute) = Dispute::settle(self.tables);
        dispute
    }
}
