//! What the lines so far have shown about one process.

use std::collections::{HashMap, HashSet, VecDeque};

use super::finding::MOST_MATCHES;
use super::session::Session;
use crate::place::{Clue, Failure, Load, Problem, Symbols, preferring};
use crate::record::Access;
use crate::remark::Remark;
use pcmap_core::internal::CodeRef;

const MOST_ANCHORS: usize = 1024;
const MOST_CLUES: usize = 256;

/// One kernel's load in each image that it may be from.
#[derive(Debug)]
struct Anchor(Vec<Load>);

impl Anchor {
    fn overlaps(&self, other: &Self) -> bool {
        // Only the shortest image's range is sure to be occupied.
        let [own, other] = [self, other].map(|anchor| anchor.0.iter().min_by_key(|it| it.size()));
        own.zip(other).is_some_and(|(own, other)| own.overlaps(other))
    }
}

/// The function that the rows below a heading are in.
#[derive(Clone, Debug)]
pub struct CurrentFunction {
    pub name: String,
    /// The next row is its first instruction.
    pub is_at_entry: bool,
    pub last_position: u64,
}

#[derive(Debug, Default)]
pub struct Process {
    pub within: Option<CurrentFunction>,
    /// The last headline of a sanitizer, and its line.
    pub access: Option<(Access, u64)>,
    pub has_physical_pcs: bool,
    pub session: Session,
    /// Of addresses that had no anchor when they were seen. Latest first.
    clues: VecDeque<Clue>,
    /// What those clues have given. A table repeats its few PCs many times.
    placed: Vec<(Clue, Result<Vec<Load>, Failure>)>,
    /// Latest first.
    anchors: VecDeque<Anchor>,
    /// Images whose code for some kernel is not what the text showed.
    ruled_out: HashSet<String>,
    /// Kernels whose code in every image is not what the text showed.
    refuted: HashMap<String, Remark>,
}

impl Process {
    /// Learns that `address` is one of `places`, if they are versions of one instruction.
    pub fn anchor(&mut self, address: u64, places: &[CodeRef]) {
        if !is_one_kernel(places) {
            return;
        }
        let anchor = Anchor(places.iter().filter_map(|at| Load::with(at, address)).collect());
        self.anchors.retain(|older| !older.overlaps(&anchor));
        self.anchors.push_front(anchor);
        self.anchors.truncate(MOST_ANCHORS);
    }

    /// Where `address` is, and whether that holds whichever image ran: a kernel is longer for
    /// some architectures, and the address may be past its end for the others.
    pub fn anchored(&self, address: u64) -> (Vec<CodeRef>, bool) {
        let mut in_some = Vec::new();
        for Anchor(versions) in &self.anchors {
            let place = |load: &Load| load.at(address);
            if versions.iter().all(|version| place(version).is_none()) {
                continue;
            }
            let versions = preferring(versions.iter().collect(), |load| self.allows(&load.start));
            let places: Vec<_> = versions.iter().copied().filter_map(place).collect();
            if !places.is_empty() && versions.iter().all(|load| load.holds(address)) {
                return (places, true);
            }
            in_some.extend(places);
        }
        (in_some, false)
    }

    pub fn add_clue(&mut self, clue: &Clue) {
        if !self.clues.contains(clue) {
            self.clues.push_front(clue.clone());
            self.clues.truncate(MOST_CLUES);
            self.placed.clear();
        }
    }

    /// Where an address with no anchor may be, by all the clues.
    pub fn place(&mut self, symbols: &Symbols<'_>, clue: &Clue) -> Result<Vec<Load>, Failure> {
        if let Some((_, known)) = self.placed.iter().find(|(other, _)| other == clue) {
            return known.clone();
        }
        let clues = self.clues.iter().chain([clue]).cloned().collect();
        let loads = Problem::new(symbols, clues, None).place(clue);
        if self.placed.len() < MOST_CLUES && loads.as_ref().map_or(0, Vec::len) <= MOST_MATCHES {
            self.placed.push((clue.clone(), loads.clone()));
        }
        loads
    }

    /// Learns that the text shows the code of `places`, and not that of the kernel's other images.
    pub fn confirm(&mut self, symbols: &Symbols<'_>, places: &[CodeRef]) {
        if !is_one_kernel(places) {
            return;
        }
        let kernel = places[0].section().1;
        self.refuted.remove(kernel);
        let others = symbols.named(kernel).unwrap_or_default();
        self.ruled_out.extend(others.iter().map(|place| place.section().0.to_owned()));
        for place in places {
            self.ruled_out.remove(place.section().0);
        }
    }

    /// Learns that the kernels of `places` are not the ones that ran.
    pub fn refute(&mut self, places: &[CodeRef], reason: &Remark) {
        self.refuted.extend(places.iter().map(|at| (at.section().1.to_owned(), reason.clone())));
    }

    pub fn allows(&self, place: &CodeRef) -> bool {
        !self.ruled_out.contains(place.section().0)
    }

    /// Of `places`, those that the instructions shown so far leave.
    pub fn narrowed(&self, mut places: Vec<CodeRef>) -> Result<Vec<CodeRef>, Remark> {
        let reason = places.iter().find_map(|place| self.refuted.get(place.section().1));
        let reason = reason.cloned();
        places.retain(|place| !self.refuted.contains_key(place.section().1));
        match reason {
            Some(reason) if places.is_empty() => Err(reason),
            _ => Ok(preferring(places, |place| self.allows(place))),
        }
    }
}

/// Whether they are in one kernel, and once in each image.
pub fn is_one_kernel(places: &[CodeRef]) -> bool {
    let images: HashSet<_> = places.iter().map(|place| place.section().0).collect();
    !places.is_empty()
        && images.len() == places.len()
        && places.iter().all(|place| place.section().1 == places[0].section().1)
}
