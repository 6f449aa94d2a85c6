//! Questions about the paths between two instructions of one function.

use std::collections::BTreeSet;

use pcmap_core::Offset;
use pcmap_sass::flow::{Position, walk_back};
use pcmap_sass::{Decoded, Scalar, Synchronization};

use super::section::Section;

/// What a backward search met.
#[derive(Default)]
struct Search {
    /// Instructions from which the start can be reached without passing a stop.
    passed: BTreeSet<Offset>,
    stops: BTreeSet<Offset>,
    reaches_entry: bool,
}

#[derive(Debug)]
pub struct RegisterCounts {
    /// The counts that the warp may have now. `None` is the launch's own.
    pub so_far: BTreeSet<Option<u32>>,
    pub least_to_come: Option<u32>,
}

impl Section {
    /// Follows every path that leads to `start` back to its first stop.
    fn search_back(&self, start: Offset, is_stop: impl Fn(&Decoded) -> bool) -> Search {
        let mut search = Search::default();
        search.reaches_entry = walk_back(&self.flow, start, |range| {
            let run = &self.instructions[range.start.index()..range.end.index()];
            let stop = run.iter().rposition(&is_stop);
            search.stops.extend(stop.map(|stop| run[stop].offset));
            search.passed.extend(run[stop.map_or(0, |stop| stop + 1)..].iter().map(|it| it.offset));
            stop.is_none()
        });
        search
    }

    /// Where the lanes can be that the `BSYNC` at `sync` waits for: between it and its `BSSY`.
    pub fn region_of(&self, sync: Offset) -> BTreeSet<Offset> {
        let opening = match self.at(sync).and_then(|sync| sync.synchronization()) {
            Some(Synchronization::Reconverge(barrier)) => Some(Synchronization::Diverge(barrier)),
            _ => None,
        };
        let opens = |i: &Decoded| opening.is_some() && i.synchronization() == opening;
        self.search_back(sync, opens).passed
    }

    /// What `setmaxnreg` has done to a warp at `at`, and may yet do.
    pub fn register_counts_at(&self, at: Offset) -> RegisterCounts {
        use Synchronization::{LowerRegisters, RaiseRegisters};
        let count = |instruction: &Decoded| match instruction.synchronization()? {
            RaiseRegisters(Some(Scalar::Immediate(count)))
            | LowerRegisters(Some(Scalar::Immediate(count))) => Some(count),
            _ => None,
        };
        let search = self.search_back(at, |instruction| count(instruction).is_some());
        let set = search.stops.iter().map(|&stop| self.at(stop).and_then(count));
        let lowers = |i: &&Decoded| matches!(i.synchronization(), Some(LowerRegisters(_)));
        let is_ahead = |i: &&Decoded| {
            i.offset == at || self.search_back(i.offset, |_| false).passed.contains(&at)
        };
        RegisterCounts {
            so_far: set.chain(search.reaches_entry.then_some(None)).collect(),
            least_to_come: self
                .instructions
                .iter()
                .filter(lowers)
                .filter(is_ahead)
                .filter_map(count)
                .min(),
        }
    }
}
