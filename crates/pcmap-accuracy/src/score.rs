//! The score: an instruction is right when its innermost frame in the user's own code is, and a
//! waiting one when its whole chain is.

use std::collections::HashSet;
use std::ops::AddAssign;

use pcmap_core::internal::{Function, SourceFile, SourceTable, TableFrame, is_compiler_made};
use pcmap_core::internal::{NoteCode, NoteKind};
use pcmap_core::{Frame, Location, Offset};
use pcmap_sass::{Decoded, Flow};

/// A file's name, without its folder, and a line. PTX lines have no file.
pub type Line = (String, u32);

/// The lower ends, in thousandths, of the bands of confidence. The first two are "confident".
pub const BANDS: [u64; 5] = [980, 900, 700, 500, 0];

pub fn line(path: &str, number: u32) -> Line {
    (path.rsplit('/').next().unwrap_or(path).to_owned(), number)
}

pub fn user_line(table: &SourceTable, chain: &[TableFrame]) -> Line {
    let frame = &chain[table.user_frame(chain).unwrap_or(0)];
    line(&table.files[frame.file as usize].path, frame.line)
}

/// The answers that count as right. There are several where a `.loc` can be read in several ways.
#[derive(Clone, Debug, Default)]
pub struct Truth(pub Vec<Answer>);

impl Truth {
    /// A `-lineinfo` build's corrected table. It serves to fit the aligner, and for no figure.
    pub fn in_table(function: &Function, offset: Offset) -> Option<Self> {
        let answer = Answer::in_table(function.source.as_ref(), offset);
        (!answer.lines.is_empty()).then(|| Self(vec![answer]))
    }

    fn has_line(&self, line: &Line) -> bool {
        self.0.iter().any(|right| right.lines[0] == *line)
    }
}

pub fn table_line(function: &Function, offset: Offset) -> Option<Line> {
    let table = function.source.as_ref()?;
    Some(user_line(table, table.chain_at(offset)?))
}

/// The instructions that count: all but padding and the routines that the compiler made up.
pub fn scored_offsets(function: &Function) -> Vec<Offset> {
    let padding = pcmap_sass::padding(function.arch(), &function.code).unwrap_or(0) as usize;
    let mut offsets: Vec<Offset> = function.offsets().collect();
    offsets.truncate(offsets.len() - padding);
    offsets.retain(|&offset| !is_compiler_made(function.symbol_at(offset)));
    offsets
}

/// Barriers, atomics and sleeps; strong loads in loops; and the branches that close a loop around
/// such a load, an atomic or an mbarrier.
pub fn waiting_offsets(function: &Function) -> HashSet<Offset> {
    let flow = function.analyze().flow;
    let decode = |offset| function.decode(offset);
    let is_one_of = |instruction: &Decoded, prefixes: &[&str]| {
        let name = instruction.opcode().filter(|&name| name != "REDUX").unwrap_or_default();
        prefixes.iter().any(|prefix| name.starts_with(prefix))
    };
    let mut waits = HashSet::new();
    for instruction in function.decode_all() {
        if is_one_of(&instruction, &["BAR", "UCGABAR", "SYNCS", "ATOM", "RED", "NANOSLEEP"]) {
            waits.insert(instruction.offset);
        }
        let is_strong =
            instruction.effects().strength().is_some_and(pcmap_sass::Strength::is_strong);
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
    /// The best one's, innermost first.
    pub chain: Vec<Line>,
    /// Its frames outside toolkit and library headers.
    pub own_chain: Vec<Line>,
    pub confidence: f64,
    pub is_exact: bool,
    pub omits_callers: bool,
}

impl Answer {
    /// From paths and lines, innermost first.
    pub fn of_chain(chain: &[(String, u32)]) -> Self {
        let answer = Self::of_frames(chain.iter().map(|(path, number)| (path.as_str(), *number)));
        let lines = Vec::from_iter(answer.own_chain.first().or(answer.chain.first()).cloned());
        Self { lines, ..answer }
    }

    fn of_frames<'a>(frames: impl Iterator<Item = (&'a str, u32)>) -> Self {
        let mut answer = Self::default();
        for (path, number) in frames {
            answer.chain.push(line(path, number));
            if !(SourceFile { path: path.to_owned(), size: 0, modified: 0 }).is_library_header() {
                answer.own_chain.push(line(path, number));
            }
        }
        answer
    }

    pub fn without_headers(self) -> Self {
        Self { chain: self.own_chain.clone(), ..self }
    }

    pub fn of_source(location: &Location) -> Self {
        let Some(source) = &location.source else { return Self::default() };
        let alternatives = source.alternatives.iter().map(|other| other.main_frame());
        let frames = [source.main_frame()].into_iter().chain(alternatives).flatten();
        Self {
            lines: frames.map(|frame: &Frame| line(&frame.file, frame.line)).collect(),
            confidence: source.confidence,
            is_exact: source.basis.is_exact(),
            omits_callers: NoteKind::CallersUnknown.is_among(&location.notes),
            ..Self::of_frames(source.frames.iter().map(|frame| (frame.file.as_str(), frame.line)))
        }
    }

    pub fn in_table(table: Option<&SourceTable>, offset: Offset) -> Self {
        let Some(table) = table else { return Self::default() };
        let candidates = table.candidates_at(offset);
        let chain = table.chain_at(offset).unwrap_or_default().iter();
        Self {
            lines: candidates
                .iter()
                .map(|c| user_line(table, &table.chains[c.chain as usize]))
                .collect(),
            confidence: candidates.first().map_or(0.0, |best| best.confidence.into()),
            is_exact: table.basis_at(offset).is_exact(),
            ..Self::of_frames(
                chain.map(|it| (table.files[it.file as usize].path.as_str(), it.line)),
            )
        }
    }
}

/// Answers of about the same confidence.
#[derive(Clone, Copy, Debug, Default)]
pub struct Band {
    pub right: Ratio,
    /// The sum of their confidences.
    thousandths: u64,
}

impl Band {
    /// Their mean confidence.
    pub fn claimed(self) -> Ratio {
        Ratio { hits: self.thousandths, total: 1000 * self.right.total }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub right: Ratio,
    pub top_three: Ratio,
    pub waits: Ratio,
    /// Of the answers marked exact.
    pub exact: Ratio,
    pub wrong_and_exact: Vec<String>,
    /// The approximate answers in each of [`BANDS`].
    pub bands: [Band; BANDS.len()],
    /// Of the kernels.
    pub refused: Ratio,
}

impl Tally {
    /// Scores one kernel. `truth` gives the right line, and `answer` what pcmap said.
    pub fn add_kernel(
        &mut self,
        function: &Function,
        truth: impl Fn(Offset) -> Option<Truth>,
        answer: impl Fn(Offset) -> Answer,
    ) {
        let waits = waiting_offsets(function);
        let mut is_refused = true;
        for offset in scored_offsets(function) {
            let Some(truth) = truth(offset) else { continue };
            let answer = answer(offset);
            let is_right = answer.lines.first().is_some_and(|line| truth.has_line(line));
            self.right.count(is_right);
            self.top_three.count(answer.lines.iter().take(3).any(|line| truth.has_line(line)));
            if waits.contains(&offset) {
                self.waits.count(truth.0.iter().any(|right| right.chain == answer.chain));
            }
            is_refused &= answer.lines.is_empty();
            if answer.is_exact {
                // It lacks the user's line, and says so.
                let is_true = is_right
                    || answer.omits_callers
                        && truth.0.iter().any(|right| right.chain.starts_with(&answer.chain));
                self.exact.count(is_true);
                if !is_true {
                    self.wrong_and_exact.push(format!(
                        "{}+{offset} for {}: {:?}, not {:?}",
                        function.name,
                        function.arch(),
                        answer.chain,
                        truth.0[0].chain
                    ));
                }
            } else if !answer.lines.is_empty() {
                let thousandths = (1000.0 * answer.confidence).round() as u64;
                let band = &mut self.bands[BANDS.partition_point(|&low| low > thousandths)];
                band.right.count(is_right);
                band.thousandths += thousandths;
            }
        }
        self.refused.count(is_refused);
    }

    /// How many of the instructions got an exact answer.
    pub fn exact_share(&self) -> Ratio {
        Ratio { hits: self.exact.total, total: self.right.total }
    }

    /// How many of the confident approximate answers are right.
    pub fn confident_right(&self) -> Ratio {
        let mut sum = self.bands[0].right;
        sum += self.bands[1].right;
        sum
    }

    /// How many of the approximate answers are confident.
    pub fn confident_share(&self) -> Ratio {
        let total = self.bands.iter().map(|band| band.right.total).sum();
        Ratio { hits: self.confident_right().total, total }
    }
}

impl AddAssign<&Self> for Tally {
    fn add_assign(&mut self, other: &Self) {
        self.right += other.right;
        self.top_three += other.top_three;
        self.waits += other.waits;
        self.exact += other.exact;
        self.wrong_and_exact.extend_from_slice(&other.wrong_and_exact);
        self.refused += other.refused;
        for (ours, theirs) in self.bands.iter_mut().zip(other.bands) {
            ours.right += theirs.right;
            ours.thousandths += theirs.thousandths;
        }
    }
}
