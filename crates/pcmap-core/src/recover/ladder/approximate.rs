//! The rungs that align: which references are tried, and which one is taken.

use super::{Climb, MOST_TRIED};
use crate::function::SourceTable;
use crate::ptx;
use crate::recover::align::{self, Aligned, Refusal};
use crate::recover::catalogue::Namesake;
use crate::recover::{Twin, advice};

impl Climb<'_> {
    /// Twins of this architecture align best, then those of another, then PTX.
    pub(super) fn align(&mut self) {
        let twins = std::mem::take(&mut self.differing);
        if self.align_twins(twins) {
            return;
        }
        let number = self.target.arch().number();
        let mut namesakes = Vec::new();
        for catalogue in self.catalogues.clone() {
            namesakes.extend(self.namesakes(&catalogue, |arch| arch.number() != number));
        }
        namesakes.sort_by_key(|Namesake { function, .. }| {
            (!function.has_source_lines, function.image.arch.number().abs_diff(number))
        });
        let mut twins = Vec::new();
        for namesake in namesakes.iter().take(MOST_TRIED) {
            twins.extend(self.readable(namesake.read(self.means)));
        }
        if self.align_twins(twins) {
            return;
        }
        let mut outcomes = Vec::new();
        let texts = std::mem::take(&mut self.texts);
        for text in texts.iter().filter(|text| text.has_lines) {
            let module = (text.entry.payload.bytes())
                .and_then(|bytes| ptx::Module::parse(&String::from_utf8_lossy(&bytes)));
            if let Some(module) = self.readable(module.map_err(|error| error.within(&text.file))) {
                let outcome = align::with_ptx(self.target, &module, &text.function, &text.file);
                self.note_newer_sources(
                    outcome.as_ref().ok().and_then(|it| it.source.as_ref()),
                    text,
                );
                outcomes.push((text.file.clone(), outcome));
            }
        }
        self.take_best(outcomes);
    }

    fn align_twins(&mut self, twins: Vec<Twin>) -> bool {
        let align = |twin: Twin| (twin.origin, align::with_sass(self.target, &twin.function));
        self.take_best(twins.into_iter().map(align).collect())
    }

    fn take_best(&mut self, outcomes: Vec<(String, Result<Aligned, Refusal>)>) -> bool {
        let accepted = outcomes.iter().filter_map(|(_, outcome)| outcome.as_ref().ok());
        let with_lines = accepted.filter(|aligned| aligned.source.is_some());
        let best = with_lines.map(|aligned| aligned.similarity).fold(0.0, f32::max);
        for (origin, outcome) in outcomes {
            match outcome {
                Ok(Aligned { source: Some(table), ptx, similarity }) if similarity == best => {
                    self.target.ptx = self.target.ptx.take().or(ptx);
                    self.tables.push(SourceTable { origin: Some(origin), ..table });
                }
                Ok(_) => {}
                Err(refusal) => self.obstacles.push(advice::refused(&origin, refusal)),
            }
        }
        !self.tables.is_empty()
    }
}
