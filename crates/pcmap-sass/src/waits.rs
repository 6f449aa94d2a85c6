//! What mapping needs to know of loops: their extent, what they poll, and the instructions that
//! ptxas adds to them.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::flow::{BlockId, LoopId};
use crate::{
    AccessKind, Category, Code, Decoded, Flow, INSTRUCTION_SIZE, Mbarrier, Offset, Register, Space,
    Strength, Synchronization,
};

/// Instructions in a loop that is still taken for a wait.
const LONGEST_WAIT: usize = 64;

/// A loop in the machine code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Loop {
    /// Its first instruction.
    pub start: Offset,
    /// Its last branch back. ptxas may have moved a seldom used part of it elsewhere.
    pub end: Offset,
    /// If it only waits: the instruction that reads what it waits for.
    pub poll: Option<Offset>,
}

#[derive(Debug, Default)]
pub struct Waits {
    /// The innermost loop of each block that is in one, by offset.
    pub loops: Vec<(Range<Offset>, Loop)>,
    /// Each `YIELD` and `BSSY` in a loop, and the branch that it serves.
    pub helpers: Vec<(Offset, Offset)>,
    pub first_tries: Vec<FirstTry>,
}

/// A try of an mbarrier, right before a loop that tries again.
#[derive(Debug)]
pub struct FirstTry {
    /// With the branch into the loop.
    pub instructions: Vec<Offset>,
    pub retry: Loop,
    /// Whether the loop lies elsewhere and jumps back, as ptxas lays out those that it peels.
    pub is_moved_away: bool,
}

fn is_mbarrier_try(instruction: &Decoded) -> bool {
    let synchronization = instruction.effects().synchronization;
    matches!(synchronization, Some(Synchronization::Mbarrier { action: Mbarrier::Wait { .. }, .. }))
}

/// Its access, if it has one address that its operands give.
fn plain_access(instruction: &Decoded) -> Option<(AccessKind, Space)> {
    let access = instruction.effects().plain_access()?;
    instruction.effects().memory().map(|_| (access.kind, access.space))
}

/// Whether it reads or writes memory that a user can point at.
pub fn is_access(instruction: &Decoded) -> bool {
    plain_access(instruction).is_some()
}

/// For each block, the innermost loop that it is in.
type Innermost = HashMap<BlockId, Loop>;

impl Waits {
    pub fn of(code: &Code) -> Self {
        let (flow, mut waits) = (&code.flow, Self::default());
        if flow.loops.is_empty() {
            return waits;
        }
        let mut innermost = Innermost::new();
        for (index, cycle) in flow.loops.iter_enumerated() {
            let small = code.blocks_if_small(index);
            let whole = code.describe_loop(cycle.header, &cycle.latches, small.as_deref());
            innermost.extend(cycle.own_blocks.iter().map(|&block| (block, whole)));
            // A wait at the top of another loop shares its header.
            let first = cycle.latches.iter().copied().min().filter(|_| cycle.latches.len() > 1);
            let round = first.and_then(|latch| code.blocks_up_to(cycle.header, latch));
            if let Some((latch, blocks)) = first.zip(round) {
                let inner = code.describe_loop(cycle.header, &[latch], Some(&blocks));
                if inner.poll.is_some() && inner.poll != whole.poll {
                    innermost.extend(blocks.iter().map(|&block| (block, inner)));
                }
            }
        }
        for index in flow.blocks.indices() {
            waits.first_tries.extend(code.first_try(index, &innermost));
            if let Some(&around) = innermost.get(&index) {
                waits.loops.push((flow.blocks[index].range.clone(), around));
                waits.helpers.extend(code.helpers(index, around, &innermost));
            }
        }
        waits
    }
}

impl Code {
    fn is_small(&self, blocks: &[BlockId]) -> bool {
        blocks.iter().map(|&block| self.instructions_of(block).len()).sum::<usize>() <= LONGEST_WAIT
    }

    fn blocks_if_small(&self, index: LoopId) -> Option<Vec<BlockId>> {
        let cycle = &self.flow.loops[index];
        let is_shallow = cycle.children.iter().all(|&it| self.flow.loops[it].children.is_empty());
        is_shallow.then(|| self.flow.blocks_in(index)).filter(|blocks| self.is_small(blocks))
    }

    /// The blocks from a header to one latch, if they are few and follow each other.
    fn blocks_up_to(&self, header: BlockId, latch: BlockId) -> Option<Vec<BlockId>> {
        let blocks: Vec<BlockId> =
            (header.index()..=latch.index()).map(BlockId::new).take(LONGEST_WAIT + 1).collect();
        let around = self.flow.blocks[header].innermost_loop;
        let is_own = blocks.iter().all(|&block| self.flow.blocks[block].innermost_loop == around);
        (is_own && !blocks.is_empty() && self.is_small(&blocks)).then_some(blocks)
    }

    fn describe_loop(
        &self,
        header: BlockId,
        latches: &[BlockId],
        blocks: Option<&[BlockId]>,
    ) -> Loop {
        let ends = latches.iter().chain([&header]).map(|&block| &self.flow.blocks[block]);
        let body = blocks.map(|blocks| {
            let (before, after) = blocks.split_at(blocks.partition_point(|&it| it < header));
            after
                .iter()
                .chain(before)
                .flat_map(|&block| self.instructions_of(block))
                .collect::<Vec<_>>()
        });
        Loop {
            start: ends.clone().map(|block| block.range.start).min().unwrap_or_default(),
            end: ends.map(|block| block.last()).max().unwrap_or_default(),
            poll: body.and_then(|body| poll_in(&body)),
        }
    }

    fn helpers(
        &self,
        index: BlockId,
        around: Loop,
        innermost: &Innermost,
    ) -> impl Iterator<Item = (Offset, Offset)> {
        let block = self.instructions_of(index);
        let own_branch = block.last().filter(|last| last.flow() == Flow::Branch);
        // With no branch of its own, a `BSSY` is for the loop that it falls into.
        let next_loop = || innermost.get(&(index + 1)).unwrap_or(&around).end;
        let diverges_at = own_branch.map_or_else(next_loop, |branch| branch.offset);
        block.iter().filter_map(move |instruction| match instruction.opcode()? {
            "YIELD" => Some((instruction.offset, around.end)),
            "BSSY" => Some((instruction.offset, diverges_at)),
            _ => None,
        })
    }

    fn first_try(&self, index: BlockId, innermost: &Innermost) -> Option<FirstTry> {
        let block = &self.flow.blocks[index];
        let retry_at = |&next: &BlockId| {
            // A block that sets the loop up may lie between the branch and the header.
            let next = match self.flow.blocks[next].successors[..] {
                [header] if innermost.get(&next) == innermost.get(&index) => header,
                _ => next,
            };
            let retry =
                *innermost.get(&next).filter(|&retry| Some(retry) != innermost.get(&index))?;
            is_mbarrier_try(self.at(retry.poll?)?).then_some(retry)
        };
        let (branch, before) = self.instructions_of(index).split_last()?;
        let retries: Vec<_> =
            block.successors.iter().filter_map(|next| Some((*next, retry_at(next)?))).collect();
        if retries.is_empty() {
            return None;
        }
        let mut wanted: Vec<Register> = branch.effects().tested().collect();
        let (mut instructions, mut has_try) = (vec![branch.offset], false);
        for instruction in before.iter().rev().take(LONGEST_WAIT) {
            let writes = instruction.writes();
            if !wanted.iter().any(|&predicate| writes.contains(predicate)) {
                continue;
            }
            if instruction.guard().is_none() {
                wanted.retain(|&predicate| !writes.contains(predicate));
            }
            wanted.extend(instruction.reads().iter().filter(|read| read.is_predicate()));
            has_try |= is_mbarrier_try(instruction);
            instructions.push(instruction.offset);
        }
        // A success may lead straight into the next wait's loop.
        let follows_failure = |next: BlockId| {
            let is_taken = self.flow.blocks[next].range.start != block.range.end;
            branch.effects().conditions.last().is_some_and(|test| test.is_negated == is_taken)
        };
        // Once other instructions compute the predicate, its sign does not say which way is failure.
        let is_sense_open = instructions.len() > 2 && retries.len() == 1;
        let &(_, retry) =
            retries.iter().find(|(next, _)| is_sense_open || follows_failure(*next))?;
        let way_back = self.at(Offset(retry.end.0 + INSTRUCTION_SIZE));
        let is_moved_away = way_back.and_then(Decoded::target) == Some(block.range.end);
        instructions.reverse();
        has_try.then_some(FirstTry { instructions, retry, is_moved_away })
    }
}

/// The read that a loop repeats until another thread changes what it gets, if the loop does
/// nothing else.
fn poll_in(body: &[&Decoded]) -> Option<Offset> {
    let yields = body.iter().any(|it| {
        matches!(
            it.effects().synchronization,
            Some(Synchronization::Yield | Synchronization::Sleep { .. })
        )
    });
    let sees_others = |instruction: &Decoded| match plain_access(instruction) {
        _ if instruction.effects().category != Category::Memory => is_mbarrier_try(instruction),
        Some((AccessKind::Load, Space::Shared)) => yields,
        Some((AccessKind::Load, _)) => {
            instruction.effects().strength().is_some_and(Strength::is_strong)
        }
        access => matches!(access, Some((AccessKind::Atomic(_), _))),
    };
    let varying = varying_inputs(body);
    let accesses = body.iter().enumerate().filter(|(_, it)| plain_access(it).is_some());
    let mut polls = Vec::new();
    for (index, access) in accesses {
        let kind = plain_access(access).map(|(kind, _)| kind);
        let is_load = matches!(kind, Some(AccessKind::Load)) && !is_mbarrier_try(access);
        let stores_a_result = matches!(kind, Some(AccessKind::Store)) && varying[index];
        if sees_others(access) && !varying[index] && decides_a_branch(body, index) {
            polls.push((!is_mbarrier_try(access), access.offset));
        } else if (varying[index] || !is_load) && access.guard().is_none() || stores_a_result {
            return None;
        }
    }
    let allocation = || {
        let raises = |it: &&&Decoded| {
            matches!(it.effects().synchronization, Some(Synchronization::RaiseRegisters(_)))
        };
        body.iter().find(raises).map(|it| it.offset)
    };
    let does_work = body.iter().enumerate().any(|(index, it)| {
        it.flow() == Flow::Call
            || it.opcode().is_some_and(|name| name.ends_with("MMA"))
            || it.is_math() && varying[index] && !decides_a_branch(body, index)
    });
    polls.into_iter().min().map(|(_, offset)| offset).or_else(allocation).filter(|_| !does_work)
}

/// For each instruction, whether its operands can differ from one round to the next.
fn varying_inputs(body: &[&Decoded]) -> Vec<bool> {
    let mut varying: HashSet<Register> = body.iter().flat_map(|it| it.writes().iter()).collect();
    let step = |instruction: &&Decoded| {
        let varies = instruction.reads().iter().any(|read| varying.contains(&read));
        for written in instruction.writes().iter() {
            if varies || plain_access(instruction).is_some() {
                varying.insert(written);
            } else {
                varying.remove(&written);
            }
        }
        varies
    };
    body.iter().map(step).collect()
}

fn decides_a_branch(body: &[&Decoded], read: usize) -> bool {
    let mut derived: HashSet<Register> = body[read].writes().iter().collect();
    body[read + 1..].iter().chain(&body[..read]).any(|instruction| {
        let mut inputs = instruction.reads().iter().chain(instruction.effects().tested());
        let is_derived = inputs.any(|input| derived.contains(&input));
        for written in instruction.writes().iter() {
            if is_derived {
                derived.insert(written);
            } else if instruction.guard().is_none() {
                derived.remove(&written);
            }
        }
        is_derived && instruction.flow() != Flow::Next
    })
}
