//! Finds the loads that satisfy all clues together.
//!
//! A section fills its range of addresses, so every clue in that range must hold of it. A clue just
//! outside the range needs room for some other function of its own.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;

use pcmap_core::Arch;
use pcmap_core::internal::{ArchExt, Identity};

use super::candidates;
use super::check::{Conflict, conflict};
use super::clue::Clue;
use super::load::Load;
use super::symbols::Symbols;
use crate::remark::Remark;

/// Clues beside an address whose own loads are worked out for it.
const MOST_NEIGHBOURS: usize = 16;
/// Few sections are longer, so a clue further away is seldom in the same one.
const FURTHEST_NEIGHBOUR: u64 = 1 << 20;

/// Why an address has no place.
#[derive(Clone, Debug)]
pub enum Failure {
    /// No function was found to try.
    NoCandidate(Remark),
    /// The first load that was tried, and what rules it out.
    Conflict(Load, Conflict),
    NoRoom,
}

type Loads = Result<Vec<Load>, Failure>;

#[derive(Debug)]
pub struct Problem<'a> {
    symbols: &'a Symbols<'a>,
    /// By address.
    clues: Vec<Clue>,
    gpu: Option<Arch>,
    /// For each clue, the loads that no clue inside them rules out.
    loads: Vec<OnceCell<Loads>>,
    conflicts: RefCell<HashMap<(Identity, u64, bool), Option<Conflict>>>,
}

impl<'a> Problem<'a> {
    /// The clues are of one process, which ran on `gpu` if that is known.
    pub fn new(symbols: &'a Symbols<'a>, mut clues: Vec<Clue>, gpu: Option<Arch>) -> Self {
        clues.sort_by_key(|clue| clue.pc);
        let loads = vec![OnceCell::new(); clues.len()];
        Self { symbols, clues, gpu, loads, conflicts: RefCell::default() }
    }

    /// Each load that may hold the address of `clue`. Never empty.
    pub fn place(&self, clue: &Clue) -> Loads {
        if clue.is_anchor() {
            return self.own_loads(clue);
        }
        let neighbours = self.neighbours(clue);
        let mut loads = match self.own_loads(clue) {
            Err(failure @ Failure::NoCandidate(Remark::Unanchored)) => {
                self.borrowed(clue, &neighbours).ok_or(failure)?
            }
            own => own?,
        };
        for index in neighbours {
            let pc = self.clues[index].pc;
            if loads.iter().all(|load| load.holds(pc)) {
                continue;
            }
            let Ok(others) = self.loads_of(index) else { continue };
            let only_name =
                Some(others[0].name()).filter(|&it| others.iter().all(|o| o.name() == it));
            loads.retain(|load| {
                // Each device has a copy of a function, but not so near to another's.
                let is_near = pc.abs_diff(clue.pc) < load.size();
                let is_copy = |name: &str| is_near && name == load.name();
                let has_room = |other: &Load| !other.overlaps(load) && !is_copy(other.name());
                load.holds(pc) || !only_name.is_some_and(is_copy) && others.iter().any(has_room)
            });
        }
        if loads.is_empty() { Err(Failure::NoRoom) } else { Ok(loads) }
    }

    /// The nearest other clues.
    fn neighbours(&self, clue: &Clue) -> Vec<usize> {
        let middle = self.clues.partition_point(|other| other.pc < clue.pc);
        let around = middle.saturating_sub(MOST_NEIGHBOURS)..middle + MOST_NEIGHBOURS;
        let distance = |&index: &usize| self.clues[index].pc.abs_diff(clue.pc);
        let mut near: Vec<_> = around.filter(|&index| index < self.clues.len()).collect();
        near.retain(|index| distance(index) < FURTHEST_NEIGHBOUR && self.clues[*index] != *clue);
        near.sort_by_key(distance);
        near.truncate(MOST_NEIGHBOURS);
        near
    }

    /// For an address with nothing to go by: the loads of a neighbour, if all of them hold it.
    fn borrowed(&self, clue: &Clue, neighbours: &[usize]) -> Option<Vec<Load>> {
        let placed = neighbours.iter().filter_map(|&index| self.loads_of(index).as_ref().ok());
        let mut holding = placed.filter(|loads| loads.iter().all(|it| it.at(clue.pc).is_some()));
        holding.next().cloned()
    }

    fn loads_of(&self, index: usize) -> &Loads {
        self.loads[index].get_or_init(|| self.own_loads(&self.clues[index]))
    }

    fn own_loads(&self, clue: &Clue) -> Loads {
        let mut loads = candidates::of(self.symbols, clue).map_err(Failure::NoCandidate)?;
        self.keep_runnable(&mut loads);
        let mut failure = None;
        loads.retain(|load| {
            let key = (load.start.function().identity(), load.base, clue.is_anchor());
            let mut known = self.conflicts.borrow_mut();
            let check = || conflict(self.symbols, load, &self.clues, clue.is_anchor());
            let Some(found) = known.entry(key).or_insert_with(check) else { return true };
            failure.get_or_insert_with(|| Failure::Conflict(load.clone(), found.clone()));
            false
        });
        if loads.is_empty() { Err(failure.unwrap_or(Failure::NoRoom)) } else { Ok(loads) }
    }

    /// Of a file's versions of a function, a GPU runs the newest of its own generation that is not
    /// newer than itself.
    fn keep_runnable(&self, loads: &mut Vec<Load>) {
        let Some(gpu) = self.gpu else { return };
        let built = |load: &Load| load.start.function().image.arch;
        let key = |load: &Load| (load.start.file.label.clone(), load.name().to_owned());
        loads.retain(|load| built(load).runs_on(gpu));
        let mut newest = HashMap::new();
        for load in loads.iter() {
            let number = newest.entry(key(load)).or_insert(0);
            *number = built(load).number().max(*number);
        }
        loads.retain(|load| built(load).number() == newest[&key(load)]);
    }
}
