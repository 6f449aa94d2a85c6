//! Approximate lines, by aligning a function with a build whose code differs, or with PTX.
//!
//! Both sides become graphs in one vocabulary ([`graph`]). A sparse first guess
//! is refined in rounds ([`matching`]), and the matches then vote for lines ([`lines`]). The
//! rounds weigh their features with small networks, which `tests/accuracy fit` fits.
//! `docs/accuracy.md` has the figures.

mod confidence;
pub mod graph;
pub mod lines;
pub mod matching;
pub mod network;
pub mod origins;
mod related;
pub mod task;

use self::confidence::Calibration;
use self::lines::Lines;
use self::matching::Matching;
use self::network::{Model, PTX_MODEL, SASS_MODEL};
use self::task::{PtxLine, RoutinePair, Task};
use crate::Offset;
use crate::formats::ptx;
use crate::function::{Candidate, Function, PtxRow, PtxTable, SourceRow, SourceTable};
pub use crate::notes::Refusal;

/// Below this similarity, two routines are taken for different code.
pub const LEAST_SIMILARITY: f32 = 0.6;

#[derive(Clone, Debug, PartialEq)]
pub struct Aligned {
    /// `None` if the reference has no source lines.
    pub source: Option<SourceTable>,
    /// Lines of the reference's PTX.
    pub ptx: Option<PtxTable>,
    /// From [`LEAST_SIMILARITY`] to 1. Of several references, the highest is the one to use.
    pub similarity: f32,
}

/// Carries the lines of `twin`, another build of the same source, over to `target`.
pub fn with_sass(target: &Function, twin: &Function) -> Result<Aligned, Refusal> {
    solve(&Task::with_sass(target, twin)?, &SASS_MODEL)
}

/// Aligns `target` with a function of `module`. `ptx_file` names the module's text in answers.
pub fn with_ptx(
    target: &Function,
    module: &ptx::Module,
    function_name: &str,
    ptx_file: &str,
) -> Result<Aligned, Refusal> {
    solve(&Task::with_ptx(target, module, function_name, ptx_file)?, &PTX_MODEL)
}

/// A routine that differs too much gets no rows. If that is the function itself, or most of the
/// code, nothing does.
pub fn solve(task: &Task, model: &Model) -> Result<Aligned, Refusal> {
    let mut rows = Rows::default();
    let (mut alike, mut size) = (0.0, 0.0);
    for pair in &task.pairs {
        let mut matching = Matching::new(&pair.target, &pair.reference, task.is_ptx());
        model.matching.iter().for_each(|network| matching.refine(network));
        let mut lines = Lines::new(&matching, &pair.origins);
        alike += lines.similarity * pair.target.size() as f32;
        size += pair.target.size() as f32;
        let needed = confidence::needed_for_other_work(&pair.target, &pair.reference)
            .unwrap_or(LEAST_SIMILARITY);
        if lines.similarity >= needed {
            model.lines.iter().for_each(|network| lines.refine(network));
            rows.add(pair, &matching, &lines);
        } else if pair.offset_of(0) == Offset(0) {
            // Any kernel of the module can have the same large callee.
            return Err(Refusal::TooDifferent { similarity: lines.similarity, needed });
        }
    }
    let similarity = alike / size;
    if similarity < LEAST_SIMILARITY {
        return Err(Refusal::TooDifferent { similarity, needed: LEAST_SIMILARITY });
    }
    let Rows { source, ptx } = rows;
    let basis = task.table.basis;
    Ok(Aligned {
        source: (!task.table.chains.is_empty())
            .then(|| SourceTable { rows: source, ..task.table.clone() }),
        ptx: task.ptx_file.map(|file| PtxTable { basis, file: file.to_owned(), rows: ptx }),
        similarity,
    })
}

#[derive(Default)]
struct Rows {
    source: Vec<SourceRow>,
    ptx: Vec<PtxRow>,
}

impl Rows {
    fn add(&mut self, pair: &RoutinePair, matching: &Matching, lines: &Lines) {
        let calibration = if matching.is_ptx { Calibration::PTX } else { Calibration::SASS };
        let is_same_source = confidence::is_same_source(
            lines.similarity,
            &pair.target,
            &pair.reference,
            matching.is_ptx,
        );
        // The previous routine's closing rows may be at this one's start.
        self.source.pop_if(|last| last.start == pair.offset_of(0));
        self.ptx.pop_if(|last| last.start == pair.offset_of(0));
        for (row, guesses) in (0..).zip(&lines.guesses) {
            if row > 0 && pair.target.node(row).form.is_stall {
                continue;
            }
            let candidates = calibration.apply(guesses, is_same_source);
            let ptx_line = pair.ptx_lines[matching.best(row).column as usize];
            self.push(pair, row, candidates, ptx_line);
        }
        self.push(pair, pair.target.size(), Vec::new(), (0, None));
    }

    fn push(&mut self, pair: &RoutinePair, row: u32, candidates: Vec<Candidate>, ptx: PtxLine) {
        let (start, (line, text)) = (pair.offset_of(row), ptx);
        if self.source.last().is_none_or(|last| *last.candidates != candidates) {
            self.source.push(SourceRow::new(start, &candidates));
        }
        if self.ptx.last().is_none_or(|last| (last.line, last.text.as_deref()) != ptx) {
            self.ptx.push(PtxRow { start, line, text: text.map(str::to_owned) });
        }
    }
}
