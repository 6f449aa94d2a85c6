//! The loop forest, by Havlak's algorithm with Ramalingam's bound on irreducible edges.

use index_vec::{IndexVec, index_vec};

use super::{Block, BlockId, LoopId};

/// A cycle of blocks. [`super::ControlFlow::blocks_in`] gives all of them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loop {
    /// The block that it is first entered by.
    pub header: BlockId,
    /// The blocks that branch back to the header.
    pub latches: Vec<BlockId>,
    /// Its blocks outside any inner loop.
    pub own_blocks: Vec<BlockId>,
    pub parent: Option<LoopId>,
    pub children: Vec<LoopId>,
}

/// A depth-first search, with its edges sorted by kind.
struct Search {
    preorder: Vec<BlockId>,
    /// For each block, the sources of its back edges.
    latches: IndexVec<BlockId, Vec<BlockId>>,
    /// For each block, the other edges whose two ends have it as their nearest common ancestor.
    edges_below: IndexVec<BlockId, Vec<(BlockId, BlockId)>>,
}

fn search<P>(
    blocks: &IndexVec<BlockId, Block<P>>,
    entries: impl Iterator<Item = BlockId>,
) -> Search {
    let mut preorder = Vec::new();
    let mut latches = index_vec![Vec::new(); blocks.len()];
    let mut edges_below = index_vec![Vec::new(); blocks.len()];
    let mut rank: IndexVec<BlockId, Option<usize>> = index_vec![None; blocks.len()];
    for entry in entries {
        if rank[entry].is_some() {
            continue;
        }
        rank[entry] = Some(preorder.len());
        preorder.push(entry);
        let mut path = vec![(entry, blocks[entry].successors.iter())];
        while let Some((from, successors)) = path.last_mut() {
            let from = *from;
            let Some(&to) = successors.next() else {
                path.pop();
                continue;
            };
            if rank[to].is_none() {
                rank[to] = Some(preorder.len());
                preorder.push(to);
                edges_below[from].push((from, to));
                path.push((to, blocks[to].successors.iter()));
                continue;
            }
            let ancestors = path.partition_point(|(block, _)| rank[*block] <= rank[to]);
            match path[..ancestors].last() {
                Some(&(ancestor, _)) if ancestor == to => latches[to].push(from),
                Some(&(ancestor, _)) => edges_below[ancestor].push((from, to)),
                None => {}
            }
        }
    }
    Search { preorder, latches, edges_below }
}

/// The header of the outermost loop found so far around `block`, or the block itself.
fn outermost(merged_into: &mut IndexVec<BlockId, BlockId>, mut block: BlockId) -> BlockId {
    while merged_into[block] != block {
        merged_into[block] = merged_into[merged_into[block]];
        block = merged_into[block];
    }
    block
}

/// Finds the loops, and marks each block with its reachability and innermost loop.
pub(super) fn find<P>(
    blocks: &mut IndexVec<BlockId, Block<P>>,
    entries: impl Iterator<Item = BlockId>,
) -> IndexVec<LoopId, Loop> {
    let Search { preorder, mut latches, edges_below } = search(blocks, entries);
    let mut loops: IndexVec<LoopId, Loop> = IndexVec::new();
    let mut merged_into: IndexVec<BlockId, BlockId> = blocks.indices().collect();
    let mut sources: IndexVec<BlockId, Vec<BlockId>> = index_vec![Vec::new(); blocks.len()];
    for &header in preorder.iter().rev() {
        blocks[header].is_reachable = true;
        for &(from, to) in &edges_below[header] {
            sources[outermost(&mut merged_into, to)].push(from);
        }
        let latches = std::mem::take(&mut latches[header]);
        if latches.is_empty() {
            continue;
        }
        let index = loops.next_idx();
        let (mut own_blocks, mut children) = (vec![header], Vec::new());
        blocks[header].innermost_loop = Some(index);
        let mut pending = latches.clone();
        while let Some(block) = pending.pop() {
            let block = outermost(&mut merged_into, block);
            if block == header {
                continue;
            }
            merged_into[block] = header;
            pending.append(&mut sources[block]);
            if let Some(inner) = blocks[block].innermost_loop {
                loops[inner].parent = Some(index);
                children.push(inner);
            } else {
                blocks[block].innermost_loop = Some(index);
                own_blocks.push(block);
            }
        }
        loops.push(Loop { header, latches, own_blocks, parent: None, children });
    }
    loops
}
