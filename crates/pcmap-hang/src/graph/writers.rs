//! For one store or atomic, which threads of a grid write which words of global memory.

use std::ops::Range;

use foldhash::HashMap;
use pcmap_sass::Space;
use pcmap_sass::values::graph::AddressNodes;

use super::WaitGraph;
use super::parties::{Fate, Party};
use crate::awaits::Awaited;
use crate::program::LoadedPc;
use crate::values::Target;

/// Absent blocks at each end of a run of them whose addresses are worked out. A block that is
/// awaited is nearly always the first, the last, or near a resident one.
const NEAREST_ABSENT: u64 = 1024;
/// No access is larger.
const BUCKET: u64 = 32;

/// Threads, each with its lanes, that write one target.
pub type Group = (Target, Vec<(Party, u32)>);

#[derive(Default)]
pub struct Writers {
    groups: Vec<Group>,
    /// The groups that write one word, by its address or else its offset.
    by_position: HashMap<u64, Vec<usize>>,
    /// The other groups, and one for each object.
    always: Vec<usize>,
    /// Some blocks were left out.
    pub is_partial: bool,
}

impl Writers {
    /// Those that may write what is awaited.
    pub fn near<'w>(&'w self, awaited: &Awaited) -> Vec<&'w Group> {
        let positions = [awaited.address, awaited.offset.map(u64::from)];
        if positions == [None; 2] {
            return self.groups.iter().collect();
        }
        let near =
            positions.into_iter().flatten().filter_map(|it| self.by_position.get(&(it / BUCKET)));
        let mut indexes = Vec::from_iter(near.flatten().chain(&self.always).copied());
        indexes.sort_unstable();
        indexes.dedup();
        indexes.into_iter().map(|index| &self.groups[index]).collect()
    }
}

impl WaitGraph<'_, '_> {
    pub(super) fn writers(
        &self,
        launch: usize,
        place: &LoadedPc,
        address: (AddressNodes, Space),
    ) -> Writers {
        let (mut writers, mut ids) = (Writers::default(), HashMap::default());
        let by_block = self.values.variation(place, address.0).by_block;
        let resident =
            self.scene.snapshot.blocks_of(launch).flat_map(|it| self.parties_of_block(it));
        let mut absent = Vec::new();
        for (run, fate) in self.absent_runs(launch) {
            let first_end = run.start.saturating_add(NEAREST_ABSENT).min(run.end);
            let ends = (run.start..first_end)
                .chain(run.end.saturating_sub(NEAREST_ABSENT).max(first_end)..run.end);
            match by_block {
                true => absent.extend(ends.map(|number| (number..number + 1, fate))),
                false => absent.push((run.clone(), fate)),
            }
            writers.is_partial |= by_block && run.end - run.start > 2 * NEAREST_ABSENT;
        }
        let absent =
            absent.into_iter().flat_map(|(blocks, fate)| self.absent_warps(launch, blocks, fate));
        for party in resident.chain(absent.map(Party::Absent)) {
            if !self.values.spend(2) {
                writers.is_partial = true;
                break;
            }
            let (view, lanes) = (self.view_of(&party).0, self.could_run(&party, place));
            let view = if by_block { view } else { view.in_any_block() };
            for target in (lanes != 0)
                .then(|| self.values.targets(place, address, view, lanes))
                .into_iter()
                .flatten()
            {
                let (lanes, target) = (target.lanes, Target { lanes: 0, ..target });
                let id = *ids.entry(target.clone()).or_insert_with(|| writers.add(target));
                writers.groups[id].1.push((party.clone(), lanes));
            }
        }
        writers
    }

    /// The runs of a grid's blocks that are not resident.
    fn absent_runs(&self, launch: usize) -> Vec<(Range<u64>, Fate)> {
        let Some(residency) = &self.residency[launch] else { return Vec::new() };
        let (mut runs, mut next) = (Vec::new(), 0);
        let of_gaps =
            if residency.starts_in_order { Fate::Ended } else { self.fate_by_room(launch) };
        for block in &self.scene.snapshot.blocks[residency.resident.clone()] {
            runs.push((next..block.number.min(residency.total), of_gaps));
            next = block.number.saturating_add(1);
        }
        runs.push((residency.trailing.clone(), self.fate_by_room(launch)));
        runs.retain(|(run, _)| !run.is_empty());
        runs
    }
}

impl Writers {
    fn add(&mut self, target: Target) -> usize {
        let id = self.groups.len();
        let position = target.address().or(target.span.single().map(u64::from));
        let is_new_object =
            || self.always.iter().take(64).all(|&it| self.groups[it].0.object != target.object);
        if position.is_none() || is_new_object() {
            self.always.push(id);
        }
        if let Some(position) = position {
            self.by_position.entry(position / BUCKET).or_default().push(id);
        }
        self.groups.push((target, Vec::new()));
        id
    }
}
