//! Reaching definitions for every read of a long program, in about linear time.

use std::hash::Hash;
use std::ops::Range;

use foldhash::HashMap;
use index_vec::{IndexVec, index_vec};
use smallvec::{SmallVec, smallvec};

use super::definitions::{Index, Step, within};
use super::{BlockId, ControlFlow, Position};

const MOST_WRITERS: usize = 4;
/// How many blocks one search may queue.
const MOST_BLOCKS: usize = 1024;

type Writers<P> = SmallVec<[P; MOST_WRITERS]>;

/// A heuristic form of [`super::Definitions::reaching`], for comparing code and never for proving anything.
///
/// Searches are bounded and build on earlier ones, so ask in the order of the code. Opaque steps are
/// ignored, and a variable's only writer is taken to reach everywhere.
#[derive(Debug)]
pub struct NearbyDefinitions<'a, P, V> {
    index: Index<P, V>,
    flow: &'a ControlFlow<P>,
    at_block_start: HashMap<(BlockId, V), Writers<P>>,
    /// The number of the last search that visited each block.
    visited_by: IndexVec<BlockId, Option<usize>>,
}

impl<'a, P: Position, V: Copy + Eq + Hash> NearbyDefinitions<'a, P, V> {
    /// From all the steps, in order. Their reads are not needed.
    pub fn new(flow: &'a ControlFlow<P>, steps: impl IntoIterator<Item = Step<V>>) -> Self {
        let index = Index::new(P::from_index(0), steps);
        let visited_by = index_vec![None; flow.blocks.len()];
        Self { index, flow, at_block_start: HashMap::default(), visited_by }
    }

    /// The nearest few writers whose value the step at `at`, in `block`, may see.
    pub fn reaching(&mut self, block: BlockId, at: P, variable: V) -> Writers<P> {
        let writers = self.index.writers(variable);
        if let [only] = writers {
            return smallvec![*only];
        }
        let mut found = Writers::new();
        if !writers.is_empty()
            && !self.scan(writers, self.flow.blocks[block].range.start..at, &mut found)
        {
            if !self.at_block_start.contains_key(&(block, variable)) {
                let earlier = self.search(block, variable);
                self.at_block_start.insert((block, variable), earlier);
            }
            self.at_block_start[&(block, variable)].iter().for_each(|&it| keep(&mut found, it));
        }
        found
    }

    /// Collects writers backward through `range`. True if they hide all earlier ones.
    fn scan(&self, writers: &[P], range: Range<P>, found: &mut Writers<P>) -> bool {
        within(writers, range).iter().rev().enumerate().any(|(later, &writer)| {
            keep(found, writer);
            // Two conditional writes are nearly always the two arms of one `if`.
            !self.index.is_conditional(writer) || later > 0
        })
    }

    /// Breadth first, from the start of a block.
    fn search(&mut self, start: BlockId, variable: V) -> Writers<P> {
        let (blocks, writers) = (&self.flow.blocks, self.index.writers(variable));
        let search = Some(self.at_block_start.len());
        let predecessors = |block: BlockId| blocks[block].predecessors.iter().take(MOST_BLOCKS / 2);
        let mut queue: Vec<BlockId> = predecessors(start).copied().collect();
        let mut found = Writers::new();
        for next in 0..MOST_BLOCKS {
            let Some(&block) = queue.get(next).filter(|_| found.len() < MOST_WRITERS) else {
                break;
            };
            if std::mem::replace(&mut self.visited_by[block], search) == search
                || self.scan(writers, blocks[block].range.clone(), &mut found)
            {
                continue;
            }
            match self.at_block_start.get(&(block, variable)) {
                Some(known) => known.iter().for_each(|&writer| keep(&mut found, writer)),
                None if queue.len() < MOST_BLOCKS => queue.extend(predecessors(block)),
                None => {}
            }
        }
        found
    }
}

fn keep<P: Position>(found: &mut Writers<P>, writer: P) {
    if found.len() < MOST_WRITERS && !found.contains(&writer) {
        found.push(writer);
    }
}
