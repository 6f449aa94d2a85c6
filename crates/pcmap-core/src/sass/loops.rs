//! The loop forest, by Havlak's algorithm with Ramalingam's bound on irreducible edges.

use super::control_flow::Block;

/// A cycle of blocks. [`super::ControlFlow::blocks_in`] gives all of them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loop {
    /// The block that it is first entered by.
    pub header: usize,
    /// The blocks that branch back to the header.
    pub latches: Vec<usize>,
    /// Its blocks outside any inner loop.
    pub own_blocks: Vec<usize>,
    pub parent: Option<usize>,
    pub children: Vec<usize>,
}

/// A depth-first search, with its edges sorted by kind.
struct Search {
    preorder: Vec<usize>,
    /// For each block, the sources of its back edges.
    latches: Vec<Vec<usize>>,
    /// For each block, the other edges whose two ends have it as their nearest common ancestor.
    edges_below: Vec<Vec<(usize, usize)>>,
}

fn search(blocks: &[Block], entries: impl Iterator<Item = usize>) -> Search {
    let mut preorder = Vec::new();
    let mut latches = vec![Vec::new(); blocks.len()];
    let mut edges_below = vec![Vec::new(); blocks.len()];
    let mut rank: Vec<Option<usize>> = vec![None; blocks.len()];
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
fn outermost(merged_into: &mut [usize], mut block: usize) -> usize {
    while merged_into[block] != block {
        merged_into[block] = merged_into[merged_into[block]];
        block = merged_into[block];
    }
    block
}

/// Finds the loops, and marks each block with its reachability and innermost loop.
pub(super) fn find(blocks: &mut [Block], entries: impl Iterator<Item = usize>) -> Vec<Loop> {
    let Search { preorder, mut latches, edges_below } = search(blocks, entries);
    let mut loops: Vec<Loop> = Vec::new();
    let mut merged_into: Vec<usize> = (0..blocks.len()).collect();
    let mut sources = vec![Vec::new(); blocks.len()];
    for &header in preorder.iter().rev() {
        blocks[header].is_reachable = true;
        for &(from, to) in &edges_below[header] {
            sources[outermost(&mut merged_into, to)].push(from);
        }
        let latches = std::mem::take(&mut latches[header]);
        if latches.is_empty() {
            continue;
        }
        let index = loops.len();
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
