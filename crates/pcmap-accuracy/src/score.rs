//! The score: an instruction is right when its innermost frame in the user's own code is.

use std::collections::HashSet;
use std::ops::AddAssign;

use pcmap_core::Offset;
use pcmap_core::function::{Function, SourceTable, TableFrame, is_compiler_made};
use pcmap_core::sass::{self, ControlFlow, Flow, Instruction};

/// A file's name, without its folder, and a line. PTX lines have no file.
pub type Line = (String, u32);

pub const CONFIDENT: f64 = 0.9;
/// The lower ends of the bands that calibration is shown in.
pub const BANDS: [f64; 5] = [0.98, CONFIDENT, 0.7, 0.5, 0.0];

pub fn line(path: &str, number: u32) -> Line {
    (path.rsplit('/').next().unwrap_or(path).to_owned(), number)
}

pub fn user_line(table: &SourceTable, chain: &[TableFrame]) -> Line {
    let frame = &chain[table.user_frame(chain).unwrap_or(0)];
    line(&table.files[frame.file as usize].path, frame.line)
}

pub fn true_line(function: &Function, offset: Offset) -> Option<Line> {
    let table = function.source.as_ref()?;
    Some(user_line(table, table.chain_at(offset)?))
}

/// The instructions that count: all but padding and the routines that the compiler made up.
pub fn scored_offsets(function: &Function) -> Vec<Offset> {
    let padding = sass::padding(function.arch(), &function.code).unwrap_or(0) as usize;
    let mut offsets: Vec<Offset> = function.offsets().collect();
    offsets.truncate(offsets.len() - padding);
    offsets.retain(|&offset| !is_compiler_made(function.symbol_at(offset)));
    offsets
}

/// Barriers, atomics and sleeps; strong loads in loops; and the branches that close a loop around
/// such a load, an atomic or an mbarrier.
pub fn waiting_offsets(function: &Function) -> HashSet<Offset> {
    let flow = ControlFlow::of(function);
    let decode = |offset| sass::decode(function.arch(), &function.code, offset);
    let is_one_of = |instruction: &Instruction, prefixes: &[&str]| {
        let name = instruction.opcode().filter(|&name| name != "REDUX").unwrap_or_default();
        prefixes.iter().any(|prefix| name.starts_with(prefix))
    };
    let mut waits = HashSet::new();
    for instruction in sass::decode_all(function.arch(), &function.code) {
        if is_one_of(&instruction, &["BAR", "UCGABAR", "SYNCS", "ATOM", "RED", "NANOSLEEP"]) {
            waits.insert(instruction.offset);
        }
        let is_strong = instruction.strength().is_some_and(sass::Strength::is_strong);
        let polls = is_strong && is_one_of(&instruction, &["LD"])
            || is_one_of(&instruction, &["ATOM", "SYNCS"]);
        if let Some(around) = flow.loops_at(instruction.offset).next().filter(|_| polls) {
            waits.insert(instruction.offset);
            let ends = flow.loops[around].latches.iter().map(|&latch| flow.blocks[latch].last());
            waits.extend(
                ends.filter(|&end| decode(end).is_some_and(|last| last.flow() == Flow::Branch)),
            );
        }
    }
    waits
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Ratio {
    pub hits: u64,
    pub total: u64,
}

impl Ratio {
    pub fn count(&mut self, is_hit: bool) {
        *self += Self { hits: is_hit.into(), total: 1 };
    }

    pub fn percent(self) -> f64 {
        100.0 * self.hits as f64 / self.total as f64
    }
}

impl AddAssign for Ratio {
    fn add_assign(&mut self, other: Self) {
        self.hits += other.hits;
        self.total += other.total;
    }
}

impl std::fmt::Display for Ratio {
    /// Rounded down, so that 100% means all.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (1000 * self.hits).checked_div(self.total) {
            Some(tenths) => write!(f, "{}.{}%", tenths / 10, tenths % 10),
            None => f.write_str("-"),
        }
    }
}

/// What pcmap said of one instruction. An instruction with no answer counts as wrong.
#[derive(Clone, Debug, Default)]
pub struct Answer {
    /// Best first.
    pub lines: Vec<Line>,
    pub confidence: f64,
    pub is_exact: bool,
}

impl Answer {
    pub fn in_table(table: Option<&SourceTable>, offset: Offset) -> Self {
        let Some(table) = table else { return Self::default() };
        let candidates = table.candidates_at(offset);
        Self {
            lines: candidates
                .iter()
                .map(|c| user_line(table, &table.chains[c.chain as usize]))
                .collect(),
            confidence: candidates.first().map_or(0.0, |best| best.confidence.into()),
            is_exact: table.basis.is_exact(),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub right: Ratio,
    pub top_three: Ratio,
    pub waits: Ratio,
    /// Of the answers marked exact.
    pub exact: Ratio,
    /// Of the approximate answers in each of [`BANDS`], and the sum of their confidences.
    pub bands: [(Ratio, f64); BANDS.len()],
    /// Of the kernels.
    pub refused: Ratio,
}

impl Tally {
    /// Scores one kernel. `truth` gives the right line, and `answer` what pcmap said.
    pub fn add_kernel(
        &mut self,
        function: &Function,
        truth: impl Fn(Offset) -> Option<Line>,
        answer: impl Fn(Offset) -> Answer,
    ) {
        let waits = waiting_offsets(function);
        let mut is_refused = true;
        for offset in scored_offsets(function) {
            let Some(truth) = truth(offset) else { continue };
            let answer = answer(offset);
            let is_right = answer.lines.first() == Some(&truth);
            self.right.count(is_right);
            self.top_three.count(answer.lines.iter().take(3).any(|line| *line == truth));
            if waits.contains(&offset) {
                self.waits.count(is_right);
            }
            is_refused &= answer.lines.is_empty();
            if answer.is_exact {
                self.exact.count(is_right);
            } else if !answer.lines.is_empty() {
                // Confidences are thousandths held in an `f32`.
                let band = BANDS.iter().position(|&low| answer.confidence + 1e-6 >= low);
                let (ratio, sum) = &mut self.bands[band.unwrap_or(BANDS.len() - 1)];
                ratio.count(is_right);
                *sum += answer.confidence;
            }
        }
        self.refused.count(is_refused);
    }

    /// How many of the confident approximate answers are right.
    pub fn confident_right(&self) -> Ratio {
        let mut sum = self.bands[0].0;
        sum += self.bands[1].0;
        sum
    }

    /// How many of the approximate answers are confident.
    pub fn confident_share(&self) -> Ratio {
        let total = self.bands.iter().map(|(ratio, _)| ratio.total).sum();
        Ratio { hits: self.confident_right().total, total }
    }
}

impl AddAssign<&Self> for Tally {
    fn add_assign(&mut self, other: &Self) {
        self.right += other.right;
        self.top_three += other.top_three;
        self.waits += other.waits;
        self.exact += other.exact;
        self.refused += other.refused;
        for (ours, theirs) in self.bands.iter_mut().zip(other.bands) {
            ours.0 += theirs.0;
            ours.1 += theirs.1;
        }
    }
}
