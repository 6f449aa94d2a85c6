//! Takes the lines of inline assembly back to their statement, with no `.loc` at hand.

use foldhash::HashMap;

use super::asm_blocks::Drift;
use super::draft::Draft;
use super::stretches::Stretches;

/// The chance that the count is right, and the same if the statement before has that line too.
const COUNTED: f32 = 0.85;
const CONFIRMED: f32 = 0.98;

pub(super) fn undo(draft: &mut Draft, stretches: &Stretches) {
    let place = |draft: &Draft, index: usize| {
        let piece = &draft.pieces[index];
        let (stretch, drift) = stretches.of_line(piece.ptx_line)?;
        Some((stretch, drift, piece.chain()?))
    };
    let mut true_lines = vec![None; stretches.all.len()];
    // For each made-up `.loc`, its first statement with code and the line. Another line ends it.
    let mut made_up: HashMap<u32, (u32, u32)> = HashMap::default();
    for (index, piece) in draft.pieces.iter().enumerate() {
        let Some((stretch, drift, chain)) = place(draft, index) else { continue };
        let seen = (piece.ptx_line, draft.chain(chain)[0].line);
        match drift {
            Some(drift) => {
                _ = made_up.entry(drift.since).and_modify(|it| *it = seen.min(*it)).or_insert(seen)
            }
            None => true_lines[stretch] = Some(seen.1),
        }
    }
    for index in 0..draft.pieces.len() {
        let Some((stretch, Some(Drift { lines, or, since }), chain)) = place(draft, index) else {
            continue;
        };
        let late = draft.chain(chain)[0].line;
        if made_up[&since].1 != late {
            continue;
        }
        let before = true_lines[..=stretch].iter().rev().take(4).flatten().next().copied();
        let is_confirmed = |drift: u32| before.is_some() && late.checked_sub(drift) == before;
        // A line before the statement's is no sign: the statement before it is often there.
        let (best, other) = match or.filter(|&or| or < lines && is_confirmed(or)) {
            Some(or) => (or, Some(lines)),
            None => (lines, or),
        };
        let mut moved = |drift: u32| {
            let mut frames = draft.chain(chain).to_vec();
            frames[0].line = late.saturating_sub(drift).max(1);
            draft.add(frames)
        };
        let (ours, rival) = (moved(best), other.map_or(chain, moved));
        let chance = if is_confirmed(best) { CONFIRMED } else { COUNTED };
        draft.set_inferred(index, ours, Some(rival), chance);
    }
    draft.correct_prologue();
}
