//! Puts the blocks in the order in which ptxas lays most of them out.
//!
//! PTX lists its blocks in another order, and ptxas then moves retry loops and other cold code to a
//! kernel's end. With both undone, order tells apart the copies of an inlined function.

use std::collections::BinaryHeap;

use pcmap_sass::Class;
use pcmap_sass::flow::{self, BlockId, ControlFlow};

use super::operation::Operation;

/// Reorders `operations`. Returns the old index of each, and their flow.
pub(super) fn arrange(operations: &mut Vec<Operation>) -> (Vec<u32>, ControlFlow<u32>) {
    let flow = control_flow(operations);
    let blocks = in_running_order(&flow);
    let places: Vec<u32> = blocks.iter().flat_map(|&id| flow.blocks[id].positions()).collect();
    if places.is_sorted() {
        return (places, flow);
    }
    let mut moved_to = vec![u32::MAX; places.len() + 1];
    (0..).zip(&places).for_each(|(to, &from)| moved_to[from as usize] = to);
    let moved = (0..).zip(&places).map(|(to, &from)| {
        let mut operation = std::mem::take(&mut operations[from as usize]);
        if !operation.stops && moved_to[from as usize + 1] != to + 1 {
            operation.jumps.push(from + 1);
            operation.stops = true;
        }
        for jump in &mut operation.jumps {
            *jump = moved_to.get(*jump as usize).copied().unwrap_or(u32::MAX);
        }
        operation
    });
    *operations = moved.collect();
    (places, control_flow(operations))
}

/// A block is ready when all that lead to it are placed. The next is the latest to get ready in the
/// innermost loop, and of a branch's two the one that it falls through to.
fn in_running_order(flow: &ControlFlow<u32>) -> Vec<BlockId> {
    let loop_headed_by = |id: BlockId| {
        flow.blocks[id].innermost_loop.map(|it| &flow.loops[it]).filter(|it| it.header == id)
    };
    let ways_in = |id: BlockId| {
        flow.blocks[id].predecessors.len() - loop_headed_by(id).map_or(0, |it| it.latches.len())
    };
    let mut awaited: Vec<usize> = flow.blocks.indices().map(ways_in).collect();
    let (depths, mut is_placed) = (flow.loop_depths(), vec![false; awaited.len()]);
    let (mut order, mut ready) = (Vec::new(), BinaryHeap::new());
    for first in flow.blocks.indices() {
        ready.push((0, 0, 0, first));
        while let Some((.., id)) = ready.pop() {
            if std::mem::replace(&mut is_placed[id.index()], true) {
                continue;
            }
            order.push(id);
            for (rank, &next) in flow.blocks[id].successors.iter().rev().enumerate() {
                awaited[next.index()] = awaited[next.index()].saturating_sub(1);
                if awaited[next.index()] == 0 {
                    let depth = depths[next] - u32::from(loop_headed_by(next).is_some());
                    ready.push((depth, order.len(), rank, next));
                }
            }
        }
    }
    order
}

fn control_flow(operations: &[Operation]) -> ControlFlow<u32> {
    let (mut entries, mut exits) = (Vec::new(), Vec::new());
    for (at, operation) in (0..).zip(operations) {
        if operation.stops || operation.class == Class::Branch {
            let next = (!operation.stops).then_some(at + 1);
            let targets = next.into_iter().chain(operation.jumps.iter().copied()).collect();
            exits.push(flow::Exit { at, targets, callee: None });
        }
        // Code that only an unknown edge leads to has loops too.
        entries.extend(operation.stops.then_some(at + 1));
    }
    ControlFlow::new(operations.len(), &entries, &exits)
}

#[cfg(test)]
mod tests {
    use pcmap_sass::Class::*;

    use super::*;

    fn operations(code: &[(Class, Option<u32>)]) -> Vec<Operation> {
        let operation = |&(class, jump): &(Class, Option<u32>)| Operation {
            class,
            jumps: jump.into_iter().collect(),
            stops: matches!(class, Exit | Jump),
            ..Operation::default()
        };
        code.iter().map(operation).collect()
    }

    #[test]
    fn a_retry_loop_at_the_end_comes_back_to_its_first_try() {
        let code =
            [(Branch, Some(3)), (Add, None), (Exit, None), (Branch, Some(3)), (Jump, Some(1))];
        let mut operations = operations(&code);
        let (places, flow) = arrange(&mut operations);
        assert_eq!(places, [0, 3, 4, 1, 2]);
        assert_eq!(operations[0].jumps[..], [1, 3]);
        assert_eq!(flow.loops.len(), 1);
    }

    #[test]
    fn the_arm_that_a_branch_falls_to_comes_first_wherever_ptx_lists_it() {
        let taken = [(Load, None), (Jump, Some(5))];
        let code =
            [&[(Branch, Some(2)), (Jump, Some(4))], &taken[..], &[(Add, None), (Exit, None)]];
        assert_eq!(arrange(&mut operations(&code.concat())).0, [0, 1, 4, 2, 3, 5]);
    }

    #[test]
    fn a_loop_is_finished_before_what_follows_its_exit() {
        let code = [(Branch, Some(2)), (Exit, None), (Add, None), (Jump, Some(0))];
        assert_eq!(arrange(&mut operations(&code)).0, [0, 2, 3, 1]);
    }
}
