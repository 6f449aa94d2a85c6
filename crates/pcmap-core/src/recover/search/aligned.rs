//! Approximate lines: which twins and PTX files are aligned, and which result is taken.

use super::{MOST_TRIED, Search};
use crate::function::SourceTable;
use crate::notes::Remark;
use crate::recover::align::{self, Aligned, Refusal};
use crate::recover::translation_unit::{self, UnitMatch};
use crate::store::{Build, Twin};

impl Search<'_> {
    /// Twins of this architecture align best, then those of another, then PTX.
    pub(super) fn align(&mut self) {
        let twins = std::mem::take(&mut self.differing);
        if self.align_twins(twins) {
            return;
        }
        let number = self.target.arch().number();
        let mut builds = Vec::new();
        for store in self.stores.clone() {
            builds.extend(self.builds(&store, |arch| arch.number() != number));
        }
        builds.sort_by_key(|Build { function, .. }| {
            (!function.has_source_lines, function.image.arch.number().abs_diff(number))
        });
        let texts = std::mem::take(&mut self.texts);
        for build in builds.iter().take(MOST_TRIED) {
            if let Some(twin) = self.readable(build.read(self.context.cache)) {
                self.offer(twin, Some(build), &texts);
            }
        }
        let twins = std::mem::take(&mut self.differing);
        if self.align_twins(twins) {
            return;
        }
        let mut outcomes = Vec::new();
        for text in texts.iter().filter(|text| text.has_lines) {
            if let Some(module) = self.readable(self.recovery.modules.parse(text)) {
                let mut outcome = align::with_ptx(self.target, &module, &text.function, &text.file);
                for table in outcome.iter_mut().flat_map(|aligned| &mut aligned.source) {
                    table.written = Some(text.written);
                }
                let table = outcome.as_ref().ok().and_then(|aligned| aligned.source.as_ref());
                match translation_unit::compare((self.binary, self.wanted), table, None) {
                    UnitMatch::Other(why) => {
                        self.obstacles.push(Remark::TwinRefused { origin: text.file.clone(), why })
                    }
                    unit_match => outcomes.push((text.file.clone(), unit_match, outcome)),
                }
            }
        }
        self.take_best(outcomes);
    }

    fn align_twins(&mut self, twins: Vec<(Twin, UnitMatch)>) -> bool {
        let align = |(twin, unit_match): (Twin, _)| {
            (twin.origin, unit_match, align::with_sass(self.target, &twin.function))
        };
        self.take_best(twins.into_iter().map(align).collect())
    }

    fn take_best(&mut self, outcomes: Vec<(String, UnitMatch, Result<Aligned, Refusal>)>) -> bool {
        let accepted = outcomes.iter().filter_map(|(.., outcome)| outcome.as_ref().ok());
        let with_lines = accepted.filter(|aligned| aligned.source.is_some());
        let best = with_lines.map(|aligned| aligned.similarity).fold(0.0, f32::max);
        for (origin, unit_match, outcome) in outcomes {
            match outcome {
                Ok(Aligned { source: Some(table), ptx, similarity }) if similarity == best => {
                    self.target.ptx = self.target.ptx.take().or(ptx);
                    let mut table = SourceTable { origin: Some(origin), ..table };
                    self.remarks.extend(Self::doubt_if_unit_unknown(&mut table, &unit_match));
                    self.tables.push(table);
                }
                Ok(_) => {}
                Err(why) => self.obstacles.push(Remark::TwinRefused { origin, why }),
            }
        }
        !self.tables.is_empty()
    }
}
