//! Basic blocks and reaching definitions, with bounded searches so that time stays linear.

use std::collections::HashMap;
use std::ops::Range;

use super::operation::{Class, Operation};

/// How many blocks a search visits, and how many definitions it keeps.
const SEARCH_BLOCKS: usize = 512;
const DEFINITIONS: usize = 4;

#[derive(Clone, Debug, Default)]
pub struct Block {
    pub range: Range<u32>,
    pub predecessors: Vec<u32>,
    /// How many backward branches pass over it.
    pub loop_depth: u32,
}

/// The blocks in order, and the block of each operation.
pub fn blocks(operations: &[Operation]) -> (Vec<Block>, Vec<u32>) {
    let count = operations.len();
    let jumps =
        |at: usize| operations[at].jumps.iter().map(|&to| to as usize).filter(|&to| to < count);
    let mut starts_block = vec![false; count + 1];
    starts_block[0] = true;
    for (at, operation) in operations.iter().enumerate() {
        starts_block[at + 1] |= operation.stops || operation.class == Class::Branch;
        jumps(at).for_each(|to| starts_block[to] = true);
    }
    let mut blocks: Vec<Block> = Vec::new();
    let mut block_of = Vec::with_capacity(count);
    for at in 0..count as u32 {
        match blocks.last_mut() {
            Some(block) if !starts_block[at as usize] => block.range.end += 1,
            _ => blocks.push(Block { range: at..at + 1, ..Block::default() }),
        }
        block_of.push(blocks.len() as u32 - 1);
    }
    let mut depth_change = vec![0i32; blocks.len() + 1];
    for from in 0..blocks.len() {
        let last = blocks[from].range.end as usize - 1;
        let next = (!operations[last].stops && last + 1 < count).then_some(last + 1);
        for to in jumps(last).chain(next).map(|to| block_of[to] as usize) {
            blocks[to].predecessors.push(from as u32);
            if to <= from {
                depth_change[to] += 1;
                depth_change[from + 1] -= 1;
            }
        }
    }
    let mut depth = 0;
    for (block, change) in blocks.iter_mut().zip(depth_change) {
        depth += change;
        block.loop_depth = depth as u32;
    }
    (blocks, block_of)
}

#[derive(Debug)]
pub struct Definitions<'a> {
    operations: &'a [Operation],
    blocks: &'a [Block],
    /// For each register, the operations that write it, in order.
    writers: Vec<Vec<u32>>,
    /// What reaches the start of a block, by block and register.
    at_entry: HashMap<(u32, u32), Vec<u32>>,
    visited_by: Vec<usize>,
}

impl<'a> Definitions<'a> {
    pub fn new(operations: &'a [Operation], blocks: &'a [Block]) -> Self {
        let mut writers: Vec<Vec<u32>> = Vec::new();
        for (at, operation) in operations.iter().enumerate() {
            for &register in &operation.writes {
                writers.resize(writers.len().max(register as usize + 1), Vec::new());
                writers[register as usize].push(at as u32);
            }
        }
        let visited_by = vec![usize::MAX; blocks.len()];
        Self { operations, blocks, writers, at_entry: HashMap::new(), visited_by }
    }

    /// Fills `found` with the operations whose value of `register` may be read at `at`.
    pub fn reaching(&mut self, register: u32, at: u32, block: u32, found: &mut Vec<u32>) {
        found.clear();
        match self.writers.get(register as usize).map_or(&[][..], Vec::as_slice) {
            [] => {}
            [only] => found.push(*only),
            _ if self.scan(register, self.blocks[block as usize].range.start..at, found) => {}
            _ => {
                if !self.at_entry.contains_key(&(block, register)) {
                    let reaching = self.search(register, block);
                    self.at_entry.insert((block, register), reaching);
                }
                self.at_entry[&(block, register)].iter().for_each(|&writer| keep(found, writer));
            }
        }
    }

    /// Collects writers backward through `range`. True if one of them always runs.
    fn scan(&self, register: u32, range: Range<u32>, found: &mut Vec<u32>) -> bool {
        let writers = &self.writers[register as usize];
        let before = &writers[..writers.partition_point(|&writer| writer < range.end)];
        let inside = before.iter().rev().take_while(|&&writer| writer >= range.start);
        for (earlier, &writer) in inside.enumerate() {
            keep(found, writer);
            // Two guarded writes are nearly always the two arms of one `if`.
            if self.operations[writer as usize].guard.is_none() || earlier > 0 {
                return true;
            }
        }
        false
    }

    fn search(&mut self, register: u32, start: u32) -> Vec<u32> {
        let search = self.at_entry.len();
        let mut found = Vec::new();
        let predecessors =
            |block: u32| self.blocks[block as usize].predecessors.iter().take(SEARCH_BLOCKS);
        let mut queue: Vec<u32> = predecessors(start).copied().collect();
        for next in 0..2 * SEARCH_BLOCKS {
            let Some(&block) = queue.get(next).filter(|_| found.len() < DEFINITIONS) else { break };
            if std::mem::replace(&mut self.visited_by[block as usize], search) == search
                || self.scan(register, self.blocks[block as usize].range.clone(), &mut found)
            {
                continue;
            }
            match self.at_entry.get(&(block, register)) {
                Some(known) => known.iter().for_each(|&writer| keep(&mut found, writer)),
                None if queue.len() < 2 * SEARCH_BLOCKS => queue.extend(predecessors(block)),
                None => {}
            }
        }
        found
    }
}

fn keep(found: &mut Vec<u32>, writer: u32) {
    if found.len() < DEFINITIONS && !found.contains(&writer) {
        found.push(writer);
    }
}
