//! The threads that could run an instruction: live ones, those that have exited, and absent blocks.

use std::ops::Range;

use super::reach::{Start, Stops, Walker};
use super::{Room, WaitGraph, WaitId};
use crate::code::SignalKind;
use crate::program::LoadedPc;
use crate::snapshot::{BundleId, coordinates};
use crate::values::Viewpoint;

/// Absent blocks whose ways out are looked at.
const MOST_SAMPLES: usize = 8;

/// An instruction that could end a wait, and who could run it.
#[derive(Debug)]
pub struct Releaser {
    pub place: LoadedPc,
    pub kind: SignalKind,
    /// The threads that can still reach it, other than those in this very wait.
    pub live: Vec<BundleId>,
    /// Those among them that need pass no barrier of their whole block first.
    pub direct: Vec<BundleId>,
    /// The waiting threads would reach it themselves, once they were released.
    pub is_own: bool,
    /// The live threads that could have run it, and can reach it no more.
    pub passed: Vec<BundleId>,
    pub absent: Vec<Absent>,
    /// Its address is known to be the one awaited, and not only to be in the same array.
    pub is_exact: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Fate {
    Ended,
    NotStarted,
    /// One or the other.
    Undecided,
}

/// The same lanes of some blocks, which the snapshot does not hold.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Absent {
    pub launch: usize,
    /// In the grid's linear order.
    pub blocks: Range<u64>,
    pub warp: u32,
    pub lanes: u32,
    /// False where other threads of the block are live.
    pub is_whole_block: bool,
    /// A live lane of the same warp, to take for the one that `elect.sync` chose.
    pub elected: u32,
    pub fate: Fate,
}

#[derive(Clone, Debug)]
pub enum Party {
    Live(BundleId),
    Absent(Absent),
}

/// Whether threads that have ended can have done so without running any releaser.
#[derive(Clone, Debug)]
pub struct Skip {
    /// The exits that skip them all.
    pub exits: Vec<LoadedPc>,
    /// The launch's arguments leave them no other way.
    pub is_certain: bool,
}

impl WaitGraph<'_, '_> {
    pub(super) fn view_of(&self, party: &Party) -> (Viewpoint, u32) {
        let snapshot = self.scene.snapshot;
        match party {
            &Party::Live(id) => (Viewpoint::of_bundle(snapshot, id), snapshot.bundles[id].lanes),
            Party::Absent(absent) => {
                let size = snapshot.launches[absent.launch].grid_dim.unwrap_or([u32::MAX, 1, 1]);
                let block = coordinates(absent.blocks.start, size);
                let view = Viewpoint::of_warp(snapshot, absent.launch, block, absent.warp);
                let rank = view.rank.filter(|_| {
                    absent.blocks.end - absent.blocks.start == 1
                        || snapshot.launches[absent.launch].cluster_dim.is_none()
                });
                (Viewpoint { elected: Some(absent.elected), rank, ..view }, absent.lanes)
            }
        }
    }

    /// Each warp of some blocks that are not resident.
    pub(super) fn absent_warps(
        &self,
        launch: usize,
        blocks: Range<u64>,
        fate: Fate,
    ) -> impl Iterator<Item = Absent> {
        let lanes = self.scene.snapshot.launches[launch].lanes_by_warp();
        lanes.map(move |(warp, lanes)| Absent {
            launch,
            blocks: blocks.clone(),
            warp,
            lanes,
            is_whole_block: true,
            elected: 0,
            fate,
        })
    }

    /// A resident block's bundles, and its lanes that have exited.
    pub(super) fn parties_of_block(&self, index: usize) -> Vec<Party> {
        let snapshot = self.scene.snapshot;
        let block = &snapshot.blocks[index];
        let mut parties = Vec::from_iter(block.bundles.iter().map(Party::Live));
        let mut live = [0; 32];
        for bundle in block.bundles.iter().map(|id| &snapshot.bundles[id]) {
            live[bundle.warp as usize % 32] |= bundle.lanes;
        }
        let all = self.absent_warps(
            block.launch,
            block.number..block.number.saturating_add(1),
            Fate::Ended,
        );
        for warp in all.filter(|_| snapshot.is_complete) {
            let live = live[warp.warp as usize];
            let (lanes, elected) = (warp.lanes & !live, live.trailing_zeros() % 32);
            parties.extend((lanes != 0).then_some(Party::Absent(Absent {
                lanes,
                elected,
                is_whole_block: false,
                ..warp
            })));
        }
        parties
    }

    /// The same for every block of a cluster. Its blocks start together, so absent ones have ended.
    pub(super) fn parties_of_cluster(&self, launch: usize, member: [u32; 3]) -> Vec<Party> {
        let (snapshot, mut parties) = (self.scene.snapshot, Vec::new());
        for block in (0..).map_while(|rank| snapshot.peer(launch, member, rank)) {
            let number = snapshot.launches[launch].number_of(block);
            match snapshot.find_block(launch, block) {
                Some(index) => parties.extend(self.parties_of_block(index)),
                None if snapshot.is_complete => {
                    parties.extend(
                        self.absent_warps(launch, number..number.saturating_add(1), Fate::Ended)
                            .map(Party::Absent),
                    );
                }
                None => {}
            }
        }
        parties
    }

    /// The lanes whose place in the block lets them run an instruction at some time.
    pub(super) fn could_run(&self, party: &Party, place: &LoadedPc) -> u32 {
        let (view, lanes) = self.view_of(party);
        // An early exit often depends on an argument, and the exit is what is to be found.
        let view =
            if matches!(party, Party::Live(_)) { view.in_any_block() } else { view.by_role() };
        let from_entry = self.reach.runs(Walker::from_entry(view, u32::MAX), place, None).lanes;
        match *party {
            Party::Live(id) if from_entry & lanes == 0 => {
                self.reach.runs(self.reach.walker(id), place, None).lanes
            }
            _ => from_entry & lanes,
        }
    }

    /// Sorts `parties`, each with its lanes that would touch what is awaited, by whether they can
    /// get to `place`. Live threads don't get past `stops`.
    pub(super) fn releaser<'p>(
        &self,
        (place, kind): (&LoadedPc, SignalKind),
        parties: impl Iterator<Item = (&'p Party, u32)>,
        stops: Option<&Stops>,
        is_waiting: impl Fn(BundleId) -> bool,
        by_block: bool,
    ) -> Releaser {
        let (live, direct, passed, absent) = Default::default();
        let mut releaser = Releaser {
            place: place.clone(),
            kind,
            live,
            direct,
            absent,
            is_own: false,
            passed,
            is_exact: true,
        };
        for (party, lanes) in parties.filter(|(_, lanes)| *lanes != 0) {
            match party {
                &Party::Live(id) => {
                    let (mut walker, is_waiting) = (self.reach.walker(id), is_waiting(id));
                    if by_block && !is_waiting {
                        walker = walker.seen_as(self.view_of(party).0);
                    }
                    match self.reach.runs(walker, place, stops).among(lanes) {
                        reached if reached.lanes == 0 => {
                            releaser
                                .passed
                                .extend((self.could_run(party, place) & lanes != 0).then_some(id));
                        }
                        _ if is_waiting => releaser.is_own = true,
                        reached => {
                            releaser.live.push(id);
                            releaser.direct.extend((reached.directly != 0).then_some(id));
                        }
                    }
                }
                Party::Absent(absent) => {
                    let lanes = lanes & self.could_run(party, place);
                    releaser
                        .absent
                        .extend((lanes != 0).then(|| Absent { lanes, ..absent.clone() }));
                }
            }
        }
        releaser
    }

    /// How some absent threads could end without running a releaser.
    pub fn skip<'p>(
        &self,
        releasers: &[Releaser],
        absent: impl Iterator<Item = &'p Absent>,
    ) -> Skip {
        let stops = self.reach.stops(releasers.iter().map(|it| &it.place));
        let mut skip = Skip { exits: Vec::new(), is_certain: false };
        for absent in absent.take(MOST_SAMPLES) {
            let (view, lanes) = self.view_of(&Party::Absent(absent.clone()));
            let walker = Walker::from_entry(view, lanes);
            let runs = |it: &Releaser| self.reach.runs(walker, &it.place, None).lanes;
            skip.is_certain |= releasers.iter().fold(0, |all, it| all | runs(it)) != lanes;
            skip.exits
                .extend(self.reach.walk(walker, Some(&stops)).exits.iter().map(|it| it.0.clone()));
        }
        skip.exits.sort_by_key(LoadedPc::address);
        skip.exits.dedup_by_key(|exit| exit.address());
        skip
    }

    /// Any exits that some absent threads can have taken.
    pub fn exits_of(&self, absent: &Absent) -> Vec<LoadedPc> {
        let (view, lanes) = self.view_of(&Party::Absent(absent.clone()));
        let reach = self.reach.walk(Walker::from_entry(view, lanes), None);
        let mut exits = Vec::from_iter(reach.exits.iter().map(|it| it.0.clone()));
        exits.sort_by_key(LoadedPc::address);
        exits.dedup_by_key(|exit| exit.address());
        exits
    }

    /// The exits by which a thread that has taken a lock could leave without unlocking it.
    pub fn exits_with_lock(&self, wait: WaitId) -> Vec<LoadedPc> {
        let node = &self.waits[wait];
        let Some(lock) = self.scene.frame(node.bundles[0]).map(|frame| frame.anchor()) else {
            return Vec::new();
        };
        let stops = self.reach.stops(node.release.releasers.iter().map(|it| &it.place));
        let mut walker = Walker::from_entry(Viewpoint::of_launch(self.launch_of(wait)), u32::MAX);
        walker.start = Start::After(lock.base, lock.offset);
        self.reach.walk(walker, Some(&stops)).exits.iter().map(|it| it.0.clone()).collect()
    }

    /// What became of the blocks after a grid's last resident one, if the GPU's load tells.
    pub(super) fn fate_by_room(&self, launch: usize) -> Fate {
        match &self.residency[launch] {
            Some(residency) if residency.resident.is_empty() => Fate::NotStarted,
            Some(residency) if matches!(residency.room, Room::Idle(_) | Room::Spare(_)) => {
                Fate::Ended
            }
            Some(residency) if matches!(residency.room, Room::Full(_)) => Fate::NotStarted,
            _ => Fate::Undecided,
        }
    }

    /// Where the load does not tell, the code may: a block can't have ended if it has no way out.
    pub(super) fn decide_fates(&self, releasers: &mut [Releaser]) {
        let undecided =
            || releasers.iter().flat_map(|it| &it.absent).filter(|it| it.fate == Fate::Undecided);
        let Some(launch) = undecided().next().map(|absent| absent.launch) else { return };
        let skip = self.skip(releasers, undecided().filter(|it| it.launch == launch));
        let residency = self.residency[launch].as_ref();
        // So many would hardly have had to take turns in the room of so few.
        let have_most_ended = residency.is_some_and(|it| {
            it.absent().saturating_sub(it.may_not_have_started()) > it.resident.len() as u64
        });
        let fate = match residency.map(|it| it.room) {
            _ if skip.is_certain => Fate::Ended,
            Some(Room::Unknown) if have_most_ended => Fate::Undecided,
            _ if skip.exits.is_empty() => Fate::NotStarted,
            Some(Room::HeldByOthers) => Fate::NotStarted,
            Some(Room::Computed) => Fate::Ended,
            _ => Fate::Undecided,
        };
        let absent = releasers.iter_mut().flat_map(|it| &mut it.absent);
        absent
            .filter(|it| it.fate == Fate::Undecided && it.launch == launch)
            .for_each(|it| it.fate = fate);
    }
}

impl Releaser {
    /// Whether any thread of the launch has to do with it.
    pub fn has_threads(&self) -> bool {
        self.is_own || !self.passed.is_empty() || !self.live.is_empty() || !self.absent.is_empty()
    }
}
