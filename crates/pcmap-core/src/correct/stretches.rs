//! Reads the empty lines of a cubin's PTX text, which show where `.loc` lines stood.
//!
//! Comments leave empty lines too, as around inline assembly, so the counts have bounds.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use memchr::memmem;

use super::BlankedPtx;
use super::draft::Draft;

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

/// How far ptxas's line for a statement is past the true one.
#[derive(Clone, Copy, Debug)]
pub(super) struct Drift {
    pub lines: u32,
    /// One more or one less, if the `asm` may start with an empty line.
    pub or: Option<u32>,
}

#[derive(Debug, Default)]
pub(super) struct Stretches {
    /// In the order of the text.
    pub all: Vec<Stretch>,
    /// For each PTX line: its stretch's index, and its drift if it may have one.
    pub of_line: HashMap<u32, (usize, Option<Drift>)>,
}

/// A line that is not empty.
#[derive(Clone, Copy)]
struct Line<'a> {
    number: u32,
    text: &'a [u8],
    /// The empty lines before it.
    gap: u32,
}

impl Line<'_> {
    fn is_block_label(&self) -> bool {
        self.text.starts_with(b"$L") && self.text.ends_with(b":")
    }

    /// LLVM puts a tab after nearly every opcode that it prints itself.
    fn may_be_asm(&self) -> bool {
        !self.text.contains(&b'\t') && !self.is_block_label()
    }

    /// Only such lines of an `asm` are given a `.loc`.
    fn starts_with_a_name(&self) -> bool {
        self.text[0].is_ascii_alphabetic() || self.text[0] == b'_'
    }

    /// LLVM has no instruction of its own for these.
    fn is_wait(&self) -> bool {
        self.may_be_asm() && memmem::find(self.text, b"_wait").is_some()
    }

    fn is_branch(&self) -> bool {
        memmem::find(self.text, b"\t$L__BB").is_some()
    }

    fn opens(&self) -> isize {
        self.text.iter().map(|&byte| isize::from(byte == b'{') - isize::from(byte == b'}')).sum()
    }
}

pub(super) fn split(ptx: BlankedPtx<'_>, draft: &Draft) -> Stretches {
    let is_python = draft.table.files.iter().any(|file| file.path.ends_with(".py"));
    let may_drift = is_python || version(ptx).is_some_and(|version| version >= FIRST_DRIFTING);
    let mut stretches = Stretches::default();
    for range in ranges_with_code(draft) {
        stretches.add(&lines_in(ptx, range), may_drift);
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
    let (mut lines, mut gap) = (Vec::new(), 0);
    for number in *range.start()..=range.end().saturating_add(BEYOND) {
        match ptx.line(number).map(<[u8]>::trim_ascii) {
            None => break,
            Some([]) => gap += 1,
            Some(text) => lines.push(Line { number, text, gap: std::mem::take(&mut gap) }),
        }
    }
    lines
}

/// How many of the first lines are one piece of inline assembly, or may be.
fn asm_length(lines: &[Line<'_>], may_drift: bool) -> usize {
    let first = &lines[0];
    if first.gap == 0 || !first.may_be_asm() && first.opens() <= 0 {
        return 0;
    }
    let mut depth = 0;
    let is_inside = |(index, line): &(usize, &Line<'_>)| {
        let follows =
            line.may_be_asm() && line.gap <= u32::from(may_drift && line.starts_with_a_name());
        let is_inside = *index == 0 || depth > 0 || follows;
        depth += line.opens();
        is_inside
    };
    lines.iter().enumerate().take_while(is_inside).count()
}

/// Each line's drift, if the `asm` has the empty lines of made-up `.loc`s.
fn drifts(asm: &[Line<'_>], gap_after: u32, is_triton: bool) -> Option<Vec<Option<Drift>>> {
    let mut named = asm.iter().skip(1).filter(|line| line.starts_with_a_name()).peekable();
    let has_locs = named.peek().is_some() && named.all(|line| line.gap > 0);
    // Such a compiler puts an empty line and a comment after an `asm`, and a `.loc` into its start.
    let is_framed = gap_after >= 2 && asm[0].gap > u32::from(asm[0].starts_with_a_name());
    if !has_locs || !is_framed {
        return None;
    }
    // Triton's own blocks are raw strings, which open with a newline.
    let may_lead = asm[0].gap >= 2 && asm[0].text == b"{";
    let (mut index, mut drift) = (0, None);
    let each = asm.iter().enumerate().map(|(at, line)| {
        if at > 0 {
            index += 1 + line.gap - u32::from(line.starts_with_a_name());
        }
        if at > 0 && line.starts_with_a_name() {
            let lead = u32::from(may_lead && is_triton);
            drift = Some(Drift { lines: index + lead, or: may_lead.then_some(index + 1 - lead) });
        }
        drift
    });
    Some(each.collect())
}

impl Stretches {
    fn add(&mut self, lines: &[Line<'_>], may_drift: bool) {
        let is_triton = lines.iter().take(32).any(|line| line.text.starts_with(b"$L__func_begin"));
        // Nothing is known of what came before.
        self.all.push(Stretch { most_locs: u32::MAX, least_locs: 1, follows_branch: true });
        let (mut at, mut next) = (0, Stretch::default());
        // The empty lines that the `asm` before must end in, and may.
        let mut closing = (0, 0);
        // The last made-up `.loc` also holds for what follows its `asm`, up to the next true one.
        let mut lingering: Option<Drift> = None;
        while let Some(line) = lines.get(at) {
            let asm = &lines[at..at + asm_length(&lines[at..], may_drift)];
            let gap_after = lines.get(at + asm.len()).map_or(2, |next| next.gap);
            let drifts = (!asm.is_empty() && may_drift).then(|| drifts(asm, gap_after, is_triton));
            let drifts = drifts.flatten();
            let opening = match asm {
                [] => (0, 0),
                _ => {
                    let most = 1 + u32::from(may_drift);
                    let is_sure = drifts.is_some() || asm.iter().any(Line::is_wait);
                    (
                        u32::from(is_sure)
                            + u32::from(drifts.is_some() && line.starts_with_a_name()),
                        most,
                    )
                }
            };
            // A `.loc` comes after the label that starts its block.
            if !line.text.starts_with(b"$L__BB") {
                next.most_locs += line.gap.saturating_sub(closing.0 + opening.0);
                next.least_locs += line.gap.saturating_sub(closing.1 + opening.1);
            }
            if next.most_locs > 0 && !line.is_block_label() {
                lingering =
                    lingering.filter(|_| next.least_locs == 0 && !line.starts_with_a_name());
                self.all.push(std::mem::take(&mut next));
            }
            let length = asm.len().max(1);
            for (index, line) in lines[at..at + length].iter().enumerate() {
                lingering = drifts.as_ref().and_then(|drifts| drifts[index]).or(lingering);
                self.of_line.insert(line.number, (self.all.len() - 1, lingering));
            }
            at += length;
            next.follows_branch = line.is_branch() || line.is_block_label() && next.follows_branch;
            closing = match asm.last() {
                // Some blocks end in an empty line, and nvcc leaves one after a branch.
                None => (0, u32::from(line.is_branch())),
                Some(_) if drifts.is_some() => (2, 3),
                Some(_) => (opening.0, 2),
            };
        }
    }
}
