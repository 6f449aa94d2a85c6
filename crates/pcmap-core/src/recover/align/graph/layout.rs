//! Puts each block after those that lead to it.
//!
//! ptxas moves retry loops and other cold code to a kernel's end, and LLVM moves other blocks. This
//! brings them back between their neighbours, so that both sides have much the same order.

use pcmap_sass::Class;
use pcmap_sass::flow::{BlockId, ControlFlow, Exit};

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

fn in_running_order(flow: &ControlFlow<u32>) -> Vec<BlockId> {
    let mut order = Vec::with_capacity(flow.blocks.len());
    let mut is_taken = vec![false; flow.blocks.len()];
    let earlier = |id: BlockId| {
        let block = &flow.blocks[id];
        let around = block.innermost_loop.map(|it| &flow.loops[it]).filter(|it| it.header == id);
        let mut latches = around.map(|it| it.latches.clone()).unwrap_or_default();
        latches.sort_unstable();
        block.predecessors.iter().filter(move |it| latches.binary_search(it).is_err())
    };
    for first in flow.blocks.indices() {
        let mut path = Vec::new();
        let mut next = Some(first);
        loop {
            match next {
                Some(id) if !std::mem::replace(&mut is_taken[id.index()], true) => {
                    path.push((id, earlier(id)));
                }
                Some(_) => {}
                None => order.extend(path.pop().map(|(id, _)| id)),
            }
            let Some((_, waiting)) = path.last_mut() else { break };
            next = waiting.next().copied();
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
            exits.push(Exit { at, targets, callee: None });
        }
        // Code that only an unknown edge leads to has loops too.
        entries.extend(operation.stops.then_some(at + 1));
    }
    ControlFlow::new(operations.len(), &entries, &exits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_retry_loop_at_the_end_comes_back_to_its_first_try() {
        use Class::*;
        let code =
            [(Branch, Some(3)), (Add, None), (Exit, None), (Branch, Some(3)), (Jump, Some(1))];
        let operation = |(class, jump): (Class, Option<u32>)| Operation {
            class,
            jumps: jump.into_iter().collect(),
            stops: matches!(class, Exit | Jump),
            ..Operation::default()
        };
        let mut operations = code.map(operation).to_vec();
        let (places, flow) = arrange(&mut operations);
        assert_eq!(places, [0, 3, 4, 1, 2]);
        assert_eq!(operations[0].jumps[..], [1, 3]);
        assert_eq!(flow.loops.len(), 1);
    }
}
