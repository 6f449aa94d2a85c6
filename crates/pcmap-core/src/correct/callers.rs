//! Works out callers with no `.loc` at hand.
//!
//! ptxas writes a row only where the innermost line changes, so an instruction without one has
//! that line and perhaps other callers. But the statements of a stretch share one `.loc`, and a
//! row for any of them gives it away. From those the function's `.loc` lines are written again,
//! and read as real ones are.

use foldhash::HashSet;
use pcmap_sass::waits::Waits;

use super::draft::{Draft, positions};
use super::loc_writer::{LocWriter, Reading, Seen};
use super::stretches::Stretches;
use crate::Offset;
use crate::formats::ptx::inlined_at;
use crate::function::Candidate;

/// The chance that a guess is right, by what it rests on.
const LIKELY_COPY: f32 = 0.8;
const UNSEEN_CALL: f32 = 0.6;
const LEFT_OVER: f32 = 0.8;

pub(super) fn from_stretches(draft: &mut Draft, stretches: &Stretches) {
    let seen = seen(draft, stretches);
    let mut writer = LocWriter::new(draft);
    let readings: Vec<_> = (0..seen.len()).map(|at| writer.write(stretches, &seen, at)).collect();
    let (locs, frames) = (writer.locs, writer.frames);
    let callers = inlined_at::callers(&locs);
    let outwards = |loc: usize| std::iter::successors(Some(loc), |&at| Some(callers[at]?.loc));
    let mut answers = Vec::with_capacity(seen.len());
    for (reading, seen) in readings.into_iter().zip(seen) {
        answers.push(reading.map(|Reading { loc, is_guess }| {
            let fork =
                outwards(loc).enumerate().find_map(|(at, it)| Some((at, callers[it]?.rival?)));
            let rival = fork.map(|(at, rival)| outwards(loc).take(at + 1).chain(outwards(rival)));
            let rival = rival.map(|chain| draft.add(chain.map(|at| frames[at].clone()).collect()));
            let read = || outwards(loc).map(|at| &frames[at]);
            let is_as_read = |chain| positions(chain).eq(read().map(|it| (it.file, it.line)));
            if let Seen::Chain(stated) = seen
                && is_as_read(draft.chain(stated))
            {
                return (stated, rival, (is_guess || rival.is_some()).then_some(LIKELY_COPY));
            }
            let read = draft.add(read().cloned().collect());
            match seen {
                Seen::Chain(stated) => (read, Some(stated), Some(LIKELY_COPY)),
                _ if is_guess => (read, rival, Some(UNSEEN_CALL)),
                _ => (read, rival, rival.map(|_| LIKELY_COPY)),
            }
        }));
    }
    for index in 0..draft.pieces.len() {
        let piece = &draft.pieces[index];
        let Some(((stretch, _), own)) = stretches.of_line(piece.ptx_line).zip(piece.chain()) else {
            continue;
        };
        // ptxas compares only the numbers, so even the file may be left over.
        let line = |chain: u32| draft.chain(chain)[0].line;
        match answers[stretch].filter(|(chain, ..)| line(*chain) == line(own)) {
            Some((chain, rival, Some(chance))) => draft.set_inferred(index, chain, rival, chance),
            Some((chain, ..)) if draft.is_same(chain, own) => {}
            Some((chain, ..)) => {
                draft.set(
                    index,
                    &[Candidate { chain, ..piece.row.candidates[0] }],
                    piece.row.doubt,
                );
            }
            // The prologue has the function's brace for its PTX line.
            None if piece.is_stated || stretches.all[stretch].most_locs == u32::MAX => {}
            None => leave_out_callers(draft, index),
        }
    }
    doubt_lone_frames(draft);
}

/// Where LLVM comes back from line 0 it leaves the callers out, so a header's line stands alone.
fn doubt_lone_frames(draft: &mut Draft) {
    let inlined: HashSet<(u32, u32)> = (draft.table.chains.iter())
        .filter(|chain| chain.first().map(|it| it.file) != chain.last().map(|it| it.file))
        .flat_map(|chain| positions(chain).next())
        .collect();
    for index in 0..draft.pieces.len() {
        if let Some([only]) = draft.pieces[index].chain().map(|chain| draft.chain(chain))
            && inlined.contains(&(only.file, only.line))
        {
            draft.doubt_callers(index);
        }
    }
}

fn leave_out_callers(draft: &mut Draft, index: usize) {
    if draft.pieces[index].chain().is_some_and(|chain| draft.chain(chain).len() > 1) {
        draft.doubt_callers(index);
    }
}

fn seen(draft: &Draft, stretches: &Stretches) -> Vec<Seen> {
    let mut seen = vec![Seen::Nothing; stretches.all.len()];
    let mut misread = Vec::new();
    for piece in &draft.pieces {
        let Some(((at, _), chain)) = stretches.of_line(piece.ptx_line).zip(piece.chain()) else {
            continue;
        };
        seen[at] = match seen[at] {
            _ if stretches.all[at].most_locs == u32::MAX => Seen::Nothing,
            Seen::Nothing | Seen::Line(_) if piece.is_stated => Seen::Chain(chain),
            Seen::Nothing => Seen::Line(chain),
            Seen::Chain(other) if piece.is_stated && !draft.is_same(chain, other) => {
                misread.push(at);
                Seen::Chain(other)
            }
            known => known,
        };
    }
    // Two chains show that a `.loc` was overlooked.
    misread.into_iter().for_each(|at| seen[at] = Seen::Nothing);
    // On one line, and with what may be only comments between them, two are under one `.loc`.
    let joined = (1..seen.len()).filter(|&at| stretches.all[at].least_locs == 0);
    let forwards = joined.clone().map(|at| (at - 1, at));
    for (from, to) in forwards.chain(joined.rev().map(|at| (at, at - 1))) {
        let line = |chain: u32| positions(draft.chain(chain)).next();
        if let (Seen::Chain(chain), Seen::Line(own)) = (seen[from], seen[to])
            && line(chain) == line(own)
        {
            seen[to] = Seen::Chain(chain);
        }
    }
    seen
}

/// For a saved listing, which has no PTX. A moved loop belongs with the try that leads to it.
pub(super) fn from_control_flow(draft: &mut Draft, waits: &Waits) {
    let mut in_moved_loops = Vec::new();
    for first in waits.first_tries.iter().filter(|first| first.is_moved_away) {
        let start = draft.split_at(first.retry.start);
        draft.split_at(Offset(first.retry.end.0 + 32));
        in_moved_loops.push((draft.pieces.get(start).map(|it| it.row.start), first));
    }
    in_moved_loops.sort_by_key(|(start, _)| *start);
    let holding = |draft: &Draft, offset: Offset| {
        draft.pieces.partition_point(|piece| piece.row.start <= offset).checked_sub(1)
    };
    let before = draft.pieces.iter().map(|piece| piece.chain()).collect::<Vec<_>>();
    for (index, own) in before.iter().enumerate() {
        let piece = &draft.pieces[index];
        let Some(own) = own.filter(|&own| !piece.is_stated && draft.chain(own).len() > 1) else {
            continue;
        };
        let start = piece.row.start;
        let after = in_moved_loops.partition_point(|(from, _)| *from <= Some(start));
        let around = in_moved_loops[..after].last().filter(|(_, it)| start <= it.retry.end);
        let Some((_, first)) = around else {
            draft.set_inferred(index, own, None, LEFT_OVER);
            continue;
        };
        let tried = holding(draft, first.instructions[0]).and_then(|at| before[at]);
        let line = |chain: u32| positions(draft.chain(chain)).next();
        match tried.filter(|&tried| line(tried) == line(own)) {
            Some(tried) => draft.set_inferred(index, tried, Some(own), LEFT_OVER),
            None => leave_out_callers(draft, index),
        }
    }
}
