//! The steps that can lie between two others.

use std::collections::BTreeSet;

use super::{ControlFlow, Position, walk_back};

#[derive(Debug, Default)]
pub struct Passed<P> {
    pub run: BTreeSet<P>,
    /// The starts of the blocks that control may have come into.
    pub entered: BTreeSet<P>,
}

impl<P: Position> Passed<P> {
    /// From the last run of `from`, which is among them, up to `to`. `None` if no path leads there.
    pub fn between(flow: &ControlFlow<P>, from: P, to: P) -> Option<Self> {
        let mut passed = Self { run: BTreeSet::new(), entered: BTreeSet::new() };
        if from == to {
            return Some(passed);
        }
        // Only the blocks that can run after `from` matter.
        let (mut after, mut pending) = (BTreeSet::new(), vec![flow.block_at(from)?]);
        while let Some(block) = pending.pop() {
            pending
                .extend(flow.blocks[block].successors.iter().filter(|&&next| after.insert(next)));
        }
        walk_back(flow, to, |range| {
            let holds_from = range.contains(&from);
            let goes_on = flow.block_at(range.start).is_some_and(|block| after.contains(&block));
            if holds_from || goes_on {
                let start = if holds_from { from } else { range.start };
                passed.run.extend((start.index()..range.end.index()).map(P::from_index));
                passed.entered.extend((!holds_from).then_some(start));
            }
            goes_on && !holds_from
        });
        passed.run.contains(&from).then_some(passed)
    }

    /// Adds what further rounds of the loops around `at` would run.
    pub fn add_loops_around(&mut self, flow: &ControlFlow<P>, at: P) {
        let blocks = flow.loops_at(at).last().map(|outermost| flow.blocks_in(outermost));
        for block in blocks.into_iter().flatten().map(|it| &flow.blocks[it]) {
            self.run.extend(block.positions());
            self.entered.insert(block.range.start);
        }
    }
}
