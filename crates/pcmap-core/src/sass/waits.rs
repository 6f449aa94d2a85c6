//! What mapping needs to know of loops: their extent, what they poll, and the instructions that
//! ptxas adds to them.

use std::collections::HashSet;
use std::ops::Range;

use super::control_flow::ControlFlow;
use super::instruction::{Flow, Instruction, SIZE, decode};
use super::register::Register;
use super::{Strength, decode_all};
use crate::function::Function;
use crate::{Loop, Offset};

/// Instructions in a loop that is still taken for a wait.
const LONGEST_WAIT: usize = 64;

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

fn is_mbarrier_try(instruction: &Instruction) -> bool {
    instruction.name() == "SYNCS" && instruction.bits(0, 12) == 0x5a7
}

/// Whether it reads or writes memory that a user can point at.
pub fn is_access(function: &Function, offset: Offset) -> bool {
    decode(function.arch(), &function.code, offset).is_some_and(|it| it.memory().is_some())
}

struct Code {
    instructions: Vec<Instruction>,
    flow: ControlFlow,
}

impl Waits {
    pub fn of(function: &Function) -> Self {
        let flow = ControlFlow::of(function);
        let mut waits = Self::default();
        if flow.loops.is_empty() {
            return waits;
        }
        let code =
            Code { instructions: decode_all(function.arch(), &function.code).collect(), flow };
        let mut innermost: Vec<Option<Loop>> = vec![None; code.flow.blocks.len()];
        for (index, cycle) in code.flow.loops.iter().enumerate() {
            let small = code.blocks_if_small(index);
            let whole = code.describe(cycle.header, &cycle.latches, small.as_deref());
            cycle.own_blocks.iter().for_each(|&block| innermost[block] = Some(whole));
            // A wait at the top of another loop shares its header.
            let first = cycle.latches.iter().copied().min().filter(|_| cycle.latches.len() > 1);
            let round = first.and_then(|latch| code.blocks_up_to(cycle.header, latch));
            if let Some((latch, blocks)) = first.zip(round) {
                let inner = code.describe(cycle.header, &[latch], Some(&blocks));
                if inner.poll.is_some() && inner.poll != whole.poll {
                    blocks.iter().for_each(|&block| innermost[block] = Some(inner));
                }
            }
        }
        for index in 0..innermost.len() {
            waits.first_tries.extend(code.first_try(index, &innermost));
            if let Some(around) = innermost[index] {
                waits.loops.push((code.flow.blocks[index].range.clone(), around));
                waits.helpers.extend(code.helpers(index, around, &innermost));
            }
        }
        waits
    }
}

impl Code {
    fn block(&self, index: usize) -> &[Instruction] {
        let range = &self.flow.blocks[index].range;
        &self.instructions[(range.start.0 / SIZE) as usize..(range.end.0 / SIZE) as usize]
    }

    fn is_small(&self, blocks: &[usize]) -> bool {
        blocks.iter().map(|&block| self.block(block).len()).sum::<usize>() <= LONGEST_WAIT
    }

    fn blocks_if_small(&self, index: usize) -> Option<Vec<usize>> {
        let cycle = &self.flow.loops[index];
        let is_shallow = cycle.children.iter().all(|&it| self.flow.loops[it].children.is_empty());
        is_shallow.then(|| self.flow.blocks_in(index)).filter(|blocks| self.is_small(blocks))
    }

    /// The blocks from a header to one latch, if they are few and follow each other.
    fn blocks_up_to(&self, header: usize, latch: usize) -> Option<Vec<usize>> {
        let blocks: Vec<usize> = (header..=latch).take(LONGEST_WAIT + 1).collect();
        let around = self.flow.blocks[header].innermost_loop;
        let is_own = blocks.iter().all(|&block| self.flow.blocks[block].innermost_loop == around);
        (is_own && !blocks.is_empty() && self.is_small(&blocks)).then_some(blocks)
    }

    fn describe(&self, header: usize, latches: &[usize], blocks: Option<&[usize]>) -> Loop {
        let ends = latches.iter().chain([&header]).map(|&block| &self.flow.blocks[block]);
        let body = blocks.map(|blocks| {
            let (before, after) = blocks.split_at(blocks.partition_point(|&it| it < header));
            after.iter().chain(before).flat_map(|&block| self.block(block)).collect::<Vec<_>>()
        });
        Loop {
            start: ends.clone().map(|block| block.range.start).min().unwrap_or_default(),
            end: ends.map(|block| block.last()).max().unwrap_or_default(),
            poll: body.and_then(|body| poll_in(&body)),
        }
    }

    fn helpers(
        &self,
        index: usize,
        around: Loop,
        innermost: &[Option<Loop>],
    ) -> impl Iterator<Item = (Offset, Offset)> {
        let block = self.block(index);
        let own_branch = block.last().filter(|last| last.flow() == Flow::Branch);
        // With no branch of its own, a `BSSY` is for the loop that it falls into.
        let next_loop = || innermost.get(index + 1).copied().flatten().unwrap_or(around).end;
        let diverges_at = own_branch.map_or_else(next_loop, |branch| branch.offset);
        block.iter().filter_map(move |instruction| match instruction.name() {
            "YIELD" => Some((instruction.offset, around.end)),
            "BSSY" => Some((instruction.offset, diverges_at)),
            _ => None,
        })
    }

    fn first_try(&self, index: usize, innermost: &[Option<Loop>]) -> Option<FirstTry> {
        let block = &self.flow.blocks[index];
        let retry_at = |&next: &usize| {
            // What a loop does only once stands before it.
            let next = match self.flow.blocks[next].successors[..] {
                [header] if innermost[next] == innermost[index] => header,
                _ => next,
            };
            let retry = innermost[next].filter(|retry| Some(*retry) != innermost[index])?;
            let poll = &self.instructions[(retry.poll?.0 / SIZE) as usize];
            is_mbarrier_try(poll).then_some(retry)
        };
        let (branch, before) = self.block(index).split_last()?;
        let retries: Vec<_> =
            block.successors.iter().filter_map(|next| Some((*next, retry_at(next)?))).collect();
        if retries.is_empty() {
            return None;
        }
        let mut wanted: Vec<Register> = conditions(branch).collect();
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
        let follows_failure = |next: usize| {
            let is_taken = self.flow.blocks[next].range.start != block.range.end;
            branch.conditions().last().is_some_and(|test| test.is_negated == is_taken)
        };
        let is_sense_open = instructions.len() > 2 && retries.len() == 1;
        let &(_, retry) =
            retries.iter().find(|(next, _)| is_sense_open || follows_failure(*next))?;
        let way_back = self.instructions.get((retry.end.0 / SIZE) as usize + 1);
        let is_moved_away = way_back.and_then(Instruction::target) == Some(block.range.end);
        instructions.reverse();
        has_try.then_some(FirstTry { instructions, retry, is_moved_away })
    }
}

fn conditions(instruction: &Instruction) -> impl Iterator<Item = Register> + use<> {
    instruction.conditions().filter_map(|test| test.register())
}

/// The read that a loop repeats until another thread changes what it gets, if the loop does
/// nothing else.
fn poll_in(body: &[&Instruction]) -> Option<Offset> {
    let gives_way = body.iter().any(|it| matches!(it.name(), "YIELD" | "NANOSLEEP"));
    let sees_others = |instruction: &Instruction| match instruction.name() {
        "LD" | "LDG" => instruction.strength().is_some_and(Strength::is_strong),
        "LDS" => gives_way,
        "ATOM" | "ATOMG" | "ATOMS" => true,
        _ => is_mbarrier_try(instruction),
    };
    let varying = varying_inputs(body);
    let accesses = body.iter().enumerate().filter(|(_, it)| it.memory().is_some());
    let mut polls = Vec::new();
    for (index, access) in accesses {
        let is_load = access.name().starts_with("LD");
        let stores_a_result = access.name().starts_with("ST") && varying[index];
        if sees_others(access) && !varying[index] && decides_a_branch(body, index) {
            polls.push((!is_mbarrier_try(access), access.offset));
        } else if (varying[index] || !is_load) && access.guard().is_none() || stores_a_result {
            return None;
        }
    }
    let allocation = || body.iter().find(|it| it.name() == "USETMAXREG").map(|it| it.offset);
    let does_work = body.iter().any(|it| it.flow() == Flow::Call || it.name().ends_with("MMA"));
    polls.into_iter().min().map(|(_, offset)| offset).or_else(allocation).filter(|_| !does_work)
}

/// For each instruction, whether its operands can differ from one round to the next.
fn varying_inputs(body: &[&Instruction]) -> Vec<bool> {
    let mut varying: HashSet<Register> = body.iter().flat_map(|it| it.writes().iter()).collect();
    let step = |instruction: &&Instruction| {
        let varies = instruction.reads().iter().any(|read| varying.contains(&read));
        for written in instruction.writes().iter() {
            if varies || instruction.memory().is_some() {
                varying.insert(written);
            } else {
                varying.remove(&written);
            }
        }
        varies
    };
    body.iter().map(step).collect()
}

fn decides_a_branch(body: &[&Instruction], read: usize) -> bool {
    let mut derived: HashSet<Register> = body[read].writes().iter().collect();
    body[read + 1..].iter().chain(&body[..read]).any(|instruction| {
        let mut inputs = instruction.reads().iter().chain(conditions(instruction));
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
