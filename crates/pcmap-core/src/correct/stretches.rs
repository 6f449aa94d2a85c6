//! Reads the empty lines of a cubin's PTX text, which show where `.loc` lines stood.
//!
//! Comments leave empty lines too, as around inline assembly, so the counts have bounds.

use std::ops::RangeInclusive;

use super::asm_blocks::{AsmBlock, Compiler, Drift, Line};
use super::draft::Draft;
use crate::function::BlankedPtx;

/// Lines further apart than this are in different functions, and nothing between them is read.
const LONGEST_JUMP: u32 = 2000;
/// From this version of PTX on, nvcc may count the lines of inline assembly as Python's compilers do.
const FIRST_DRIFTING: (u32, u32) = (9, 3);

/// Statements with no `.loc` between them, but for those made up inside inline assembly.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Stretch {
    /// How many `.loc` lines stand before it, at most and at least. Each but the last is a new
    /// call site. Where there may be none, the empty lines may all be comments.
    pub most_locs: u32,
    pub least_locs: u32,
    pub follows_branch: bool,
}

#[derive(Debug, Default)]
pub(super) struct Stretches {
    /// In the order of the text.
    pub all: Vec<Stretch>,
    /// Runs of lines, in order: the first one's number, and what is known of each.
    runs: Vec<(u32, Vec<Option<Placed>>)>,
}

/// As [`Stretches::of_line`] gives it.
type Placed = (u32, Option<Drift>);

pub(super) fn split(ptx: BlankedPtx<'_>, draft: &Draft) -> Stretches {
    let is_python = draft.table.files.iter().any(|file| file.path.ends_with(".py"));
    let mut lines = (1..).map_while(|number| ptx.line(number));
    let compiler = if is_python && lines.any(|line| line.starts_with(b"$L__func_begin")) {
        Compiler::Triton
    } else if is_python || version(ptx).is_some_and(|version| version >= FIRST_DRIFTING) {
        Compiler::Counting
    } else {
        Compiler::Older
    };
    let mut stretches = Stretches::default();
    for range in ranges_with_code(draft) {
        let lines = lines_in(ptx, range);
        let Some((first, last)) = lines.first().zip(lines.last()) else { continue };
        let mut run = (first.number, vec![None; (last.number - first.number) as usize + 1]);
        for function in lines.chunk_by(|_, next| !next.starts_a_function()) {
            stretches.add(from_its_brace(function), compiler, |number, placed| {
                run.1[(number - run.0) as usize] = Some(placed);
            });
        }
        stretches.runs.push(run);
    }
    stretches
}

fn version(ptx: BlankedPtx<'_>) -> Option<(u32, u32)> {
    let number = (1..32).find_map(|line| ptx.line(line)?.strip_prefix(b".version"))?;
    let (major, minor) = str::from_utf8(number).ok()?.trim().split_once('.')?;
    Some((major.parse().ok()?, minor.parse().ok()?))
}

fn ranges_with_code(draft: &Draft) -> Vec<RangeInclusive<u32>> {
    let mut used: Vec<u32> = draft.pieces.iter().map(|piece| piece.ptx_line).collect();
    used.retain(|&line| line != 0);
    used.sort_unstable();
    let runs = used.chunk_by(|before, after| after - before <= LONGEST_JUMP);
    runs.map(|run| run[0]..=run[run.len() - 1]).collect()
}

fn lines_in(ptx: BlankedPtx<'_>, range: RangeInclusive<u32>) -> Vec<Line<'_>> {
    // The last `asm` may end after the last line that has code.
    const BEYOND: u32 = 32;
    // A damaged table may name lines far past the end of the text.
    let (mut lines, mut gap) = (Vec::with_capacity(range.clone().count().min(ptx.ends.len())), 0);
    for number in *range.start()..=range.end().saturating_add(BEYOND) {
        match ptx.line(number).map(<[u8]>::trim_ascii) {
            None => break,
            Some([]) => gap += 1,
            Some(text) => lines.push(Line { number, text, gap: std::mem::take(&mut gap) }),
        }
    }
    lines
}

fn from_its_brace<'a>(lines: &'a [Line<'a>]) -> &'a [Line<'a>] {
    let brace = lines.iter().position(|line| line.text == b"{").unwrap_or(lines.len());
    if lines[0].starts_a_function() { &lines[brace..] } else { lines }
}

impl Stretches {
    /// A PTX line's stretch, by its index, and its drift if it may have one.
    pub fn of_line(&self, number: u32) -> Option<(usize, Option<Drift>)> {
        let (first, run) = self.runs[..self.runs.partition_point(|run| run.0 <= number)].last()?;
        let (stretch, drift) = (*run.get((number - first) as usize)?)?;
        Some((stretch as usize, drift))
    }

    fn add(&mut self, lines: &[Line<'_>], compiler: Compiler, mut place: impl FnMut(u32, Placed)) {
        // Nothing is known of what came before.
        self.all.push(Stretch { most_locs: u32::MAX, least_locs: 1, follows_branch: true });
        let (mut at, mut next, mut after) = (0, Stretch::default(), (0, 0));
        // The last made-up `.loc` also holds for what follows its `asm`, up to the next true one.
        let mut lingering: Option<Drift> = None;
        while let Some(line) = lines.get(at) {
            let asm = AsmBlock::at(&lines[at..], line.gap.saturating_sub(after.0), compiler);
            let before = asm.as_ref().map_or((0, 0), |asm| asm.before);
            // A `.loc` comes after the label that starts its block.
            if !line.text.starts_with(b"$L__BB") {
                next.most_locs += line.gap.saturating_sub(after.0 + before.0);
                next.least_locs += line.gap.saturating_sub(after.1 + before.1);
            }
            // Two lines to spare are an `asm`'s comment and its `.loc`, or else true `.loc` lines.
            if next.least_locs > 0 || line.starts_with_a_name() && line.gap >= after.1 + 2 {
                lingering = None;
            }
            if next.most_locs > 0 && !line.is_block_label() {
                self.all.push(std::mem::take(&mut next));
            }
            let is_branch = line.is_branch();
            next.follows_branch = is_branch || line.is_block_label() && next.follows_branch;
            // nvcc leaves an empty line after a branch.
            after = asm.as_ref().map_or((0, u32::from(is_branch)), |asm| asm.after);
            for &drift in asm.as_ref().map_or(&[None][..], |asm| &asm.drifts) {
                lingering = drift.or(lingering);
                place(lines[at].number, (self.all.len() as u32 - 1, lingering));
                at += 1;
            }
        }
    }
}
