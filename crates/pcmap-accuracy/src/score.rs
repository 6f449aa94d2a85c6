//! The score: an instruction is right when its innermost frame in the user's own code is, and a
//! wait or a memory access when its whole chain is.

use std::collections::HashSet;
use std::ops::AddAssign;

use pcmap_core::internal::{Function, SourceFile, SourceTable, TableFrame, is_compiler_made};
use pcmap_core::internal::{NoteCode, NoteKind};
use pcmap_core::{Frame, Location, Offset};
use pcmap_sass::{Decoded, Flow};
use pcmap_testkit::truth::is_wait_or_access;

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

/// Whether two functions have most of their lines in common, as instances of one template may.
pub fn share_their_source(a: &Function, b: &Function) -> bool {
    let lines = |function: &Function| -> HashSet<Line> {
        let of = |table: &SourceTable, it: &TableFrame| {
            line(&table.files[it.file as usize].path, it.line)
        };
        let tables = function.source.iter();
        tables
            .flat_map(|table| table.chains.iter().flatten().map(move |it| of(table, it)))
            .collect()
    };
    let (a, b) = (lines(a), lines(b));
    2 * a.intersection(&b).count() > a.union(&b).count()
}

/// The instructions that count: all but padding and the routines that the compiler made up.
pub fn scored_offsets(function: &Function) -> Vec<Offset> {
    let padding = pcmap_sass::padding(function.arch(), &function.code).unwrap_or(0) as usize;
    let mut offsets: Vec<Offset> = function.offsets().collect();
    offsets.truncate(offsets.len() - padding);
    offsets.retain(|&offset| !is_compiler_made(function.symbol_at(offset)));
    offsets
}

/// With the branches that close a loop around a strong load, an atomic or an mbarrier.
pub fn waits_and_accesses(function: &Function) -> HashSet<Offset> {
    let flow = function.analyze().flow;
    let decode = |offset| function.decode(offset);
    let is_one_of = |instruction: &Decoded, prefixes: &[&str]| {
        let name = instruction.opcode().filter(|&name| name != "REDUX").unwrap_or_default();
        prefixes.iter().any(|prefix| name.starts_with(prefix))
    };
    let mut waits = HashSet::new();
    for instruction in function.decode_all() {
        if instruction.opcode().is_some_and(is_wait_or_access) {
            waits.insert(instruction.offset);
        }
        let is_strong =
            instruction.effects().strength().is_some_and(pcmap_sass::Strength::is_strong);
        let polls = is_strong && is_one_of(&instruction, &["LD"])
            || is_one_of(&instruction, &["ATOM", "SYNCS"]);
        if let Some(around) = flow.loops_at(instruction.offset).next().filter(|_| polls) {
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
    /// In the reference's PTX.
    pub ptx_line: Option<u32>,
    pub confidence: f64,
    pub is_exact: bool,
    pub omits_callers: bool,
}

impl Answer {
    /// From paths and lines, innermost first.
    pub fn of_chain<'a>(frames: impl IntoIterator<Item = (&'a str, u32)>) -> Self {
        let frames = Vec::from_iter(frames);
        let is_users = |(path, _): &&(&str, u32)| {
            !SourceFile { path: (*path).to_owned(), size: 0, modified: 0 }.is_library_header()
        };
        let named = |&(path, number): &(&str, u32)| line(path, number);
        let lines = Vec::from_iter(frames.iter().find(is_users).or(frames.first()).map(named));
        Self { lines, chain: frames.iter().map(named).collect(), ..Self::default() }
    }

    /// With only the frames whose paths `count`.
    pub fn of_source(location: &Location, count: impl Fn(&str) -> bool) -> Self {
        let Some(source) = &location.source else { return Self::default() };
        let of = |frames: &[Frame]| {
            Self::of_chain(
                frames.iter().filter(|it| count(&it.file)).map(|it| (&*it.file, it.line)),
            )
        };
        let mut answer = Self {
            ptx_line: location.ptx.as_ref().map(|ptx| ptx.line),
            confidence: source.confidence,
            is_exact: source.basis.is_exact(),
            omits_callers: NoteKind::CallersUnknown.is_among(&location.notes),
            ..of(&source.frames)
        };
        answer.lines.extend(source.alternatives.iter().flat_map(|other| of(&other.frames).lines));
        answer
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
            ..Self::of_chain(chain.map(|it| (table.files[it.file as usize].path.as_str(), it.line)))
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
    /// And memory accesses.
    pub waits: Ratio,
    /// Of the answers marked exact.
    pub exact: Ratio,
    pub wrong_and_exact: Vec<String>,
    /// The approximate answers in each of [`BANDS`].
    pub bands: [Band; BANDS.len()],
    /// One row of tab-separated fields for each wrong line or chain.
    pub errors: Vec<String>,
    /// Of the functions.
    pub refused: Ratio,
}

impl Tally {
    /// Scores one function. `truth` gives the right line, and `answer` what pcmap said.
    pub fn add_function(
        &mut self,
        function: &Function,
        truth: impl Fn(Offset) -> Option<Truth>,
        answer: impl Fn(Offset) -> Answer,
    ) {
        let waits = waits_and_accesses(function);
        let (mut is_refused, before) = (true, self.right.total);
        for offset in scored_offsets(function) {
            let Some(truth) = truth(offset) else { continue };
            let answer = answer(offset);
            let is_right = answer.lines.first().is_some_and(|line| truth.has_line(line));
            self.right.count(is_right);
            self.top_three.count(answer.lines.iter().take(3).any(|line| truth.has_line(line)));
            let is_wait = waits.contains(&offset);
            let has_chain = truth.0.iter().any(|right| right.chain == answer.chain);
            if is_wait {
                self.waits.count(has_chain);
            }
            if !is_right || is_wait && !has_chain {
                let text = function.decode(offset).and_then(|it| it.text()).unwrap_or_default();
                self.errors.push(format!(
                    "{}\t{offset}\t{text}\t{}\t{:?}\t{:?}\t{}\t{}",
                    function.name,
                    if is_right {
                        "chain"
                    } else if is_wait {
                        "wait"
                    } else {
                        "line"
                    },
                    truth.0[0].chain,
                    answer.chain,
                    answer.confidence,
                    answer.ptx_line.unwrap_or(0),
                ));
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
        if self.right.total > before {
            self.refused.count(is_refused);
        }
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
        self.errors.extend_from_slice(&other.errors);
        self.refused += other.refused;
        for (ours, theirs) in self.bands.iter_mut().zip(other.bands) {
            ours.right += theirs.right;
            ours.thousandths += theirs.thousandths;
        }
    }
}
