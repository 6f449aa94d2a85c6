//! Twins with identical code: takes their tables, and chooses among several.

use super::Search;
use crate::function::{Doubt, Function, PtxTable, SourceFile, SourceTable};
use crate::notes::{Refusal, Remark};
use crate::recover::conflict;
use crate::recover::ptx_modules::PtxMatch;
use crate::recover::translation_unit::{self, UnitMatch};
use crate::sources::FileState;
use crate::store::compare::is_same_code;
use crate::store::ptx_text::PtxText;
use crate::store::{Build, Twin};
use crate::{Basis, names};

/// The confidence in a twin of a static kernel, when nothing shows that both are from one file.
const UNKNOWN_UNIT: f32 = 0.8;

/// The tables of one identical twin.
#[derive(Clone, Debug)]
pub(super) struct IdenticalTwin {
    pub source: SourceTable,
    pub ptx: Option<PtxTable>,
    pub notes: Vec<Remark>,
    pub freshness: Freshness,
}

/// How well a twin is known to be built from today's sources, worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Freshness {
    Stale,
    /// Its sources are not here, or it may be of another file.
    Unknown,
    /// It records no sizes or times, and is newer than its sources.
    Plausible,
    Verified,
    Rebuilt,
}

fn is_of_same_file(table: &SourceTable, twin: &Twin) -> bool {
    let name = |table| translation_unit::defining_file(table).map(SourceFile::name);
    name(table) == twin.function.source.as_ref().and_then(name)
}

impl Search<'_> {
    /// Two toolkits can make the same bytes and attribute them to different lines.
    pub(super) fn is_identical(&self, twin: &Twin) -> bool {
        twin.release.is_none_or(|release| self.wanted.recipe.admits(release))
            && is_same_code(self.target, &twin.function)
    }

    pub(super) fn best_freshness(&self) -> Option<Freshness> {
        self.identical.iter().map(|twin| twin.freshness).max()
    }

    /// Corrects a twin with those of `texts` that are its PTX, and files it as identical or differing.
    pub(super) fn offer(&mut self, mut twin: Twin, build: Option<&Build>, texts: &[PtxText]) {
        let table = twin.function.source.as_ref();
        let unit_match = match translation_unit::compare((self.binary, self.wanted), table, build) {
            UnitMatch::Other(why) => {
                return self.obstacles.push(Remark::TwinRefused { origin: twin.origin, why });
            }
            // A rebuild compiles the file that the user named.
            UnitMatch::Unknown if self.is_rebuilding => UnitMatch::Same,
            unit_match => unit_match,
        };
        let mut edited = Vec::new();
        for text in texts {
            let fit = self.recovery.modules.apply(text, &mut twin.function);
            match self.readable(fit).unwrap_or(PtxMatch::None) {
                PtxMatch::None => continue,
                PtxMatch::Own => {}
                PtxMatch::OtherLines(table) if is_of_same_file(&table, &twin) => {
                    edited.push((table, text))
                }
                PtxMatch::OtherLines(_) => continue,
            }
            if self.is_identical(&twin) {
                self.matched_texts.push(text.hash);
            }
        }
        if twin.function.source.is_none() {
            let why = Refusal::BuiltWithoutLineinfo;
            self.obstacles.push(Remark::TwinRefused { origin: twin.origin.clone(), why });
        }
        if !self.is_identical(&twin) {
            return self
                .differing
                .extend(twin.function.source.is_some().then_some((twin, unit_match)));
        }
        // The twin says which statement each instruction is from, and the PTX which line.
        for (table, text) in edited {
            let function = Function { source: Some(table), ..twin.function.clone() };
            let origin = format!("{}, with the lines of {}", twin.origin, text.file);
            self.take_identical(Twin { function, origin, ..twin }, &unit_match);
        }
        self.take_identical(twin, &unit_match);
    }

    fn take_identical(&mut self, Twin { function, origin, release }: Twin, unit_match: &UnitMatch) {
        let basis = Basis::IdenticalTwin;
        let ptx = function.ptx.map(|table| PtxTable { basis, ..table });
        let mut notes = function.notes;
        if names::path_hash(&function.name) != names::path_hash(&self.target.name) {
            notes.push(Remark::TwinOfOtherPath(origin.clone()));
        }
        let Some(table) = function.source else {
            self.ptx_only = self.ptx_only.take().or(ptx);
            return self.remarks.append(&mut notes);
        };
        if release.and(self.wanted.recipe.release).is_none() {
            notes.push(Remark::TwinOfUnknownRelease(origin.clone()));
        }
        let mut source = SourceTable { basis, origin: Some(origin.clone()), ..table };
        let mut freshness =
            if self.is_rebuilding { Freshness::Rebuilt } else { self.freshness_of(&source) };
        if let Some(note) = Self::doubt_if_unit_unknown(&mut source, unit_match) {
            freshness = freshness.min(Freshness::Unknown);
            notes.push(note);
        }
        self.identical.push(IdenticalTwin { source, ptx, notes, freshness });
    }

    pub(super) fn doubt_if_unit_unknown(
        table: &mut SourceTable,
        unit_match: &UnitMatch,
    ) -> Option<Remark> {
        let origin = table.origin.as_deref().filter(|_| *unit_match == UnitMatch::Unknown)?;
        for row in &mut table.rows {
            row.doubt = table.basis.is_exact().then_some(Doubt::Inferred);
            row.candidates.iter_mut().for_each(|it| it.confidence *= UNKNOWN_UNIT);
        }
        Some(Remark::TwinOfUnknownFile(origin.to_owned()))
    }

    fn freshness_of(&self, table: &SourceTable) -> Freshness {
        let Self { context, binary, .. } = self;
        let texts = context.sources.of(table, binary, context.options, context.watched);
        let own = texts.iter().zip(&table.files).filter(|(_, file)| !file.is_library_header());
        match own.map(|(text, _)| text.state).min() {
            Some(FileState::Edited | FileState::Newer) => Freshness::Stale,
            Some(FileState::Missing | FileState::Lookalike) | None => Freshness::Unknown,
            Some(FileState::Plausible) => Freshness::Plausible,
            // It may be of a file of that name in another folder.
            Some(FileState::AsBuilt) if translation_unit::is_static(self.wanted) => {
                Freshness::Plausible
            }
            Some(FileState::AsBuilt) => Freshness::Verified,
        }
    }

    /// Keeps those that are likeliest to be of today's sources, and reports the others that disagree.
    pub(super) fn pick_identical(&mut self) {
        // Being verified wins nothing here: two twins can be of different, unchanged files.
        let rank = |freshness| {
            if freshness == Freshness::Verified { Freshness::Plausible } else { freshness }
        };
        let best = self.best_freshness().map(rank);
        let (mut kept, beaten): (Vec<_>, Vec<_>) = std::mem::take(&mut self.identical)
            .into_iter()
            .partition(|it| Some(rank(it.freshness)) == best);
        kept.sort_by_key(|twin| !twin.source.has_loc_callers);
        // PTX without `.loc` lines is the binary's own, and so the one that cuobjdump shows.
        let ptx = self.ptx_only.take().or_else(|| kept.iter().find_map(|twin| twin.ptx.clone()));
        self.target.ptx = self.target.ptx.take().or(ptx);
        for loser in beaten.iter().filter(|it| conflict::disagree(&kept[0].source, &it.source)) {
            let [loser, winner] =
                [loser, &kept[0]].map(|it| it.source.origin.clone().unwrap_or_default());
            self.remarks.push(Remark::OverruledTwin { loser, winner });
        }
        for IdenticalTwin { source, mut notes, .. } in kept {
            self.remarks.append(&mut notes);
            self.tables.push(source);
        }
    }
}
