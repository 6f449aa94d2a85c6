//! Both runs, and what the target's values have in common with the reference's.

use std::ops::Range;

use foldhash::HashSet;

use super::index::Index;
use super::paths::Agreement;
use super::prints::{Prints, Trust, common};
use super::run::{Counterpart, Lender, Run};
use crate::io::threads;
use crate::recover::align::graph::{Graph, Node};

/// Where the reference has one target node's values.
#[derive(Clone, Debug, Default)]
pub struct Hits {
    /// See [`Values::columns`].
    ranges: [Range<u32>; 4],
    /// How many of its results and operands the reference has.
    pub results: u8,
    pub operands: u8,
}

/// What one target node and one reference node have in common, as counts.
#[derive(Clone, Copy, Debug)]
pub struct Shared {
    pub results: u8,
    pub operands: u8,
    /// Our operands among its results, and our results among its operands.
    pub read_from_it: u8,
    pub read_by_it: u8,
    pub address: bool,
    pub test: bool,
}

#[derive(Debug, Default)]
pub struct Values {
    ours: Run,
    theirs: Run,
    /// By result, by operand, by address and by test.
    indexes: [Index; 4],
    hits: Vec<Hits>,
    /// For each reference node: whether the target computes any of its results.
    pub is_computed: Vec<bool>,
}

impl Values {
    pub fn new(target: &Graph, reference: &Graph) -> Self {
        let mut theirs = Run::new(reference);
        theirs.run(reference, None);
        let prints = || theirs.prints.iter();
        let indexes = [
            Index::new(prints().map(|it| &it.results[..])),
            Index::new(prints().map(|it| &it.operands[..])),
            Index::new(prints().map(|it| std::slice::from_ref(&it.address))),
            Index::new(prints().map(|it| std::slice::from_ref(&it.test))),
        ];
        let hits = vec![Hits::default(); target.nodes.len()];
        let mut values =
            Self { ours: Run::new(target), theirs, indexes, hits, is_computed: Vec::new() };
        values.rerun(target, reference, &|_| None);
        values
    }

    /// Runs the target again. Returns the nodes whose values have changed.
    pub fn rerun(
        &mut self,
        target: &Graph,
        reference: &Graph,
        counterpart: Counterpart,
    ) -> Vec<u32> {
        let Self { ours, theirs, indexes, hits, is_computed } = self;
        let (before, [results, _, addresses, _]) = (ours.prints.clone(), &*indexes);
        ours.run(
            target,
            Some(&Lender { graph: reference, run: theirs, results, addresses, counterpart }),
        );
        let computed = || {
            let prints = ours.prints.iter().flat_map(|it| it.results);
            let all: HashSet<u32> = prints.filter(|&it| it != 0).collect();
            let is_ours = |it: &Prints| it.results.iter().any(|it| *it != 0 && all.contains(it));
            theirs.prints.iter().map(is_ours).collect()
        };
        (ours.is_vouched_for, *is_computed) =
            threads::both(target.is_large(), || ours.vouched_for(target, results), computed);
        let has_changed = |&row: &u32| before[row as usize] != ours.prints[row as usize];
        let changed: Vec<u32> = (0..target.size()).filter(has_changed).collect();
        for &row in &changed {
            let Prints { results, operands, address, test, .. } = &ours.prints[row as usize];
            let hits = &mut hits[row as usize];
            let mut counts = [0; 4];
            for (kind, prints) in
                [&results[..], operands, &[*address], &[*test]].into_iter().enumerate()
            {
                let found = prints.iter().filter_map(|&print| indexes[kind].find(print));
                let rarest =
                    found.inspect(|_| counts[kind] += 1).min_by_key(ExactSizeIterator::len);
                hits.ranges[kind] = rarest.unwrap_or_default();
            }
            [hits.results, hits.operands, ..] = counts;
        }
        changed
    }

    pub fn ours(&self, row: u32) -> &Prints {
        &self.ours.prints[row as usize]
    }

    pub fn theirs(&self, column: u32) -> &Prints {
        &self.theirs.prints[column as usize]
    }

    /// Whether a reference node needs no code: its numbers decide it, or keep it from running.
    pub fn is_idle(&self, column: u32) -> bool {
        self.theirs.is_idle[column as usize]
    }

    pub fn hits(&self, row: u32) -> &Hits {
        &self.hits[row as usize]
    }

    /// The reference nodes with the row's rarest result, its rarest operand, its address and its test.
    pub fn columns(&self, row: u32) -> [&[u32]; 4] {
        std::array::from_fn(|kind| self.indexes[kind].nodes(&self.hits(row).ranges[kind]))
    }

    /// In the order of [`Self::columns`], for each reference node: whether the target has that value
    /// of it with nothing borrowed.
    pub fn reached(&self) -> [Vec<bool>; 4] {
        let mut reached = std::array::from_fn(|_| vec![false; self.theirs.prints.len()]);
        for row in (0..self.hits.len() as u32).filter(|&row| self.ours(row).trust == Trust::Own) {
            for (is_reached, columns) in reached.iter_mut().zip(self.columns(row)) {
                if columns.last().is_some_and(|&last| !is_reached[last as usize]) {
                    columns.iter().for_each(|&column| is_reached[column as usize] = true);
                }
            }
        }
        reached
    }

    pub fn shared(&self, row: u32, column: u32) -> Shared {
        let (ours, theirs) = (self.ours(row), self.theirs(column));
        Shared {
            results: common(&ours.results, &theirs.results),
            operands: common(&ours.operands, &theirs.operands),
            read_from_it: common(&ours.operands, &theirs.results),
            read_by_it: common(&ours.results, &theirs.operands),
            address: ours.address != 0 && ours.address == theirs.address,
            test: ours.test != 0 && ours.test == theirs.test,
        }
    }

    pub fn conditions(&self, row: u32, column: u32) -> Agreement {
        let Self { ours, theirs, .. } = self;
        ours.paths.compare(
            ours.path_of[row as usize],
            &theirs.paths,
            theirs.path_of[column as usize],
        )
    }

    /// For each target node: whether an earlier one computes or tests the same. ptxas would sooner
    /// do that again than keep the result.
    pub fn repeats(&self, target: &Graph) -> Vec<bool> {
        let mut seen = HashSet::default();
        let repeats = |(prints, node): (&Prints, &Node)| {
            let print = prints.results[0].wrapping_add(prints.test);
            print != 0 && !seen.insert((print, node.class))
        };
        self.ours.prints.iter().zip(&target.nodes).map(repeats).collect()
    }
}
