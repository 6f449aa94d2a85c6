//! Approximate lines, by aligning a function with a build whose code differs, or with PTX.
//!
//! Both sides become graphs in one vocabulary ([`graph`]), and are run on one made-up launch
//! ([`values`]). A sparse first guess is refined in rounds ([`matching`]), and the matches then vote
//! for lines ([`lines`]). The rounds weigh their features with small networks ([`model`]).
//! `docs/accuracy.md` has the figures.

mod confidence;
pub mod gate;
pub mod graph;
pub mod lines;
pub mod matching;
pub mod model;
pub mod origins;
pub mod task;
pub mod values;

use self::graph::from_sass::is_only_text;
use self::lines::Lines;
use self::matching::Matching;
use self::model::{Model, PTX_MODEL, SASS_MODEL};
use self::task::{PtxLine, RoutinePair, Task};
use crate::Offset;
use crate::formats::ptx;
use crate::function::{Candidate, Function, PtxRow, PtxTable, SourceRow, SourceTable};
pub use crate::notes::Refusal;

/// Below this similarity, two routines are taken for different code.
const LEAST_SIMILARITY: f32 = 0.35;
/// They need more if the gate gives them less than [`HOPELESS`], and more than [`MOST_UNMATCHED`] of
/// the target has no counterpart. ptxas can leave much of its own PTX without code.
const LEAST_SIMILARITY_OF_OTHER_CODE: f32 = 0.7;
const HOPELESS: f32 = 0.01;
const MOST_UNMATCHED: f32 = 0.1;
/// A listing's text gives no values, which the gate needs. It needs this much, whatever the gate says.
const LEAST_SIMILARITY_OF_TEXT: f32 = 0.5;
/// No line is confident unless the gate gives this much.
const SAME_SOURCE: f32 = 0.9;
/// Long routines need less: those of different sources get next to nothing.
const SAME_LONG_SOURCE: f32 = 0.2;
const LONG_ROUTINE: u32 = 1000;

#[derive(Clone, Debug, PartialEq)]
pub struct Aligned {
    /// `None` if the reference has no source lines.
    pub source: Option<SourceTable>,
    /// Lines of the reference's PTX.
    pub ptx: Option<PtxTable>,
    /// Up to 1. Of several references, the highest is the one to use.
    pub similarity: f32,
}

/// Carries the lines of `twin`, another build of the same source, over to `target`.
pub fn with_sass(target: &Function, twin: &Function) -> Result<Aligned, Refusal> {
    solve(Task::with_sass(target, twin)?, &SASS_MODEL, is_only_text(target) || is_only_text(twin))
}

/// Aligns `target` with a function of `module`. `ptx_file` names the module's text in answers.
pub fn with_ptx(
    target: &Function,
    module: &ptx::Module,
    function_name: &str,
    ptx_file: &str,
) -> Result<Aligned, Refusal> {
    let task = Task::with_ptx(target, module, function_name, ptx_file)?;
    solve(task, &PTX_MODEL, is_only_text(target))
}

/// A routine that differs too much gets no rows. If that is the function itself, nothing does.
fn solve(task: Task, model: &Model, is_text: bool) -> Result<Aligned, Refusal> {
    let mut rows = Rows::default();
    let user_lines = confidence::user_lines(&task.table);
    let (mut alike, mut size, mut is_trusted) = (0.0, 0.0, !task.has_other_arguments && !is_text);
    for pair in &task.pairs {
        let matching = Matching::refined(&pair.target, &pair.reference, task.is_ptx(), model);
        let mut lines = Lines::new(&matching, &pair.origins);
        let (similarity, is_same) = (lines.similarity(), gate::is_same_source(&lines, &model.gate));
        alike += similarity * pair.target.size() as f32;
        size += pair.target.size() as f32;
        let is_other =
            is_same < HOPELESS && lines.unmatched.mean_around(0, u32::MAX) > MOST_UNMATCHED;
        let needed = match (is_text, is_other) {
            (true, _) => LEAST_SIMILARITY_OF_TEXT,
            (false, true) => LEAST_SIMILARITY_OF_OTHER_CODE,
            (false, false) => LEAST_SIMILARITY,
        };
        let is_same_source = is_same
            >= if pair.target.size() < LONG_ROUTINE { SAME_SOURCE } else { SAME_LONG_SOURCE };
        // Any kernel of the module can have the same callees, so the function's own body speaks for all.
        if pair.range.start == Offset(0) {
            is_trusted &= is_same_source;
            if similarity < needed {
                return Err(Refusal::TooDifferent { similarity, needed });
            }
        }
        if similarity >= needed {
            model.lines.iter().for_each(|network| lines.refine(network));
            rows.add(pair, &lines, &user_lines, is_trusted && is_same_source);
        }
    }
    let similarity = alike / size;
    let Rows { source, ptx } = rows;
    let basis = task.table.basis;
    // Freeing large graphs takes a while, which the answer need not wait for.
    let graphs = task.pairs.into_iter().map(|pair| [pair.target, pair.reference]);
    let graphs: Vec<_> = graphs.filter(|[target, _]| target.is_large()).collect();
    if !graphs.is_empty() {
        rayon::spawn(move || drop(graphs));
    }
    Ok(Aligned {
        source: (!task.table.chains.is_empty()).then(|| SourceTable { rows: source, ..task.table }),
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
    fn add(
        &mut self,
        pair: &RoutinePair,
        lines: &Lines,
        user_lines: &[(u32, u32)],
        is_same_source: bool,
    ) {
        let matching = lines.matching;
        // The previous routine's closing rows may be at this one's start.
        self.source.pop_if(|last| last.start == pair.range.start);
        self.ptx.pop_if(|last| last.start == pair.range.start);
        for &row in pair.rows_in_order() {
            let guesses = &lines.guesses[row as usize];
            let statement = guesses.first().filter(|_| matching.is_ptx).map(|best| best.key);
            let unmatched = lines.unmatched.mean_around(row, confidence::REACH);
            let candidates = confidence::calibrate(
                &confidence::by_line(guesses, user_lines),
                unmatched,
                is_same_source,
            );
            let column = statement.unwrap_or(matching.best(row).column);
            self.push(pair.offset_of(row), candidates, pair.ptx_lines[column as usize]);
        }
        self.push(pair.range.end, Vec::new(), (0, None));
    }

    fn push(&mut self, start: Offset, candidates: Vec<Candidate>, ptx @ (line, text): PtxLine) {
        if self.source.last().is_none_or(|last| *last.candidates != candidates) {
            self.source.push(SourceRow::new(start, &candidates));
        }
        if self.ptx.last().is_none_or(|last| (last.line, last.text.as_deref()) != ptx) {
            self.ptx.push(PtxRow { start, line, text: text.map(str::to_owned) });
        }
    }
}
