//! mbarrier instructions, and the copies and commits that complete on one later.
//!
//! A signal to a block that has exited is lost. A real GPU may fault there.

use super::Machine;
use super::instruction::Instruction;
use super::launch::TensorCopy;
use super::mbarrier::Mbarrier;
use super::memory::{Place, RANK_SHIFT};
use super::step::Step;
use super::warp::lanes_of;

/// In rounds.
const LATENCY: u64 = 40;

/// A copy or commit in flight.
#[derive(Clone, Debug)]
pub struct Completion {
    pub grid: usize,
    pub cluster: u32,
    /// A cluster address.
    pub mbarrier: u32,
    pub arrivals: u32,
    pub bytes: u32,
    /// A cluster address, and what to write there. A TMA load has no data.
    data: Option<(u32, Vec<u8>)>,
    due: u64,
}

impl Step<'_> {
    pub fn asynchronous(&mut self) -> bool {
        let i = self.instruction;
        match i.opcode.as_str() {
            "SYNCS" => lanes_of(self.lanes).for_each(|lane| self.mbarrier_operation(lane)),
            "UBLKCP" => self.bulk_copy(),
            "UTMALDG" => self.tensor_load(),
            // tcgen05.commit
            "UTCBAR" => {
                let mbarrier = self.leader().short_address(i.address(0));
                let mask = i.has("MULTICAST").then(|| self.leader().int(&i.data[2]));
                for rank in self.ranks(mask, mbarrier) {
                    self.start(in_rank(mbarrier, rank), 1, 0, None);
                }
            }
            // st.async, whose register pair holds the address and then the mbarrier.
            "STAS" => {
                for lane in lanes_of(self.lanes) {
                    let t = self.thread(lane);
                    let data = t.stored(&i.data[1]).to_le_bytes()[..i.width()].to_vec();
                    let (to, mbarrier) =
                        (t.short_address(i.address(0)), t.register(i.address(0).register, 1));
                    self.start(mbarrier, 0, data.len() as u32, Some((to, data)));
                }
            }
            // cp.async.mbarrier.arrive
            "ARRIVES" if self.leader().grid.launch.module.arch >= 90 => {
                let counts_bytes = u32::from(i.has("TRANSCNT"));
                for lane in lanes_of(self.lanes) {
                    let mbarrier = self.thread(lane).short_address(i.address(0));
                    self.start(mbarrier, 1 - counts_bytes, counts_bytes, None);
                }
            }
            // Cluster launch control. It never has a cluster to give away.
            "UGETNEXTWORKID" => {
                let [to, mbarrier] = [0, 1].map(|nth| self.leader().short_address(i.address(nth)));
                let mask = i.has("BROADCAST").then(|| (1 << self.leader().grid.cluster_size()) - 1);
                for rank in self.ranks(mask, mbarrier) {
                    self.start(
                        in_rank(mbarrier, rank),
                        0,
                        16,
                        Some((in_rank(to, rank), vec![0; 16])),
                    );
                }
            }
            _ => return false,
        }
        true
    }

    fn mbarrier_operation(&mut self, lane: usize) {
        let i = self.instruction;
        if i.has("CCTL") {
            return;
        }
        let address = self.thread(lane).short_address(i.address(0));
        // Only an operation with no result can reach another block.
        let place =
            if i.has("RED") { self.cluster_shared(address) } else { self.own_shared(address) };
        if let Place::Shared(None, _) = place {
            return;
        }
        let old = self.load(place, 8) as u64;
        let operand = &i.data[i.data.len() - 1];
        let mut t = self.thread(lane);
        let new = match i.modifiers[0].as_str() {
            "PHASECHK" => {
                let has_passed = (old >> 63) as u32 != t.int(operand) >> 31;
                return t.set_flag(&i.flags_out[0], has_passed);
            }
            "EXCH" => t.pair(operand),
            "ARRIVE" => {
                let (arrivals, bytes) = arrival(i, t.int(operand));
                let new = Mbarrier::from_word(old).after(arrivals, bytes);
                new.unwrap_or_else(|| i.fail("more arrive than are pending")).word()
            }
            _ => i.unknown(),
        };
        t.set_pair(&i.data[0], old);
        self.store(place, 8, new.into());
    }

    /// The uniform pair of a shared destination holds its address and then the mbarrier.
    fn destination(&mut self) -> (u32, u32) {
        let pair = self.instruction.address(0).uniform;
        (self.leader().uniform(pair, 0), self.leader().uniform(pair, 1))
    }

    fn bulk_copy(&mut self) {
        let i = self.instruction;
        let operand = self.leader().int(&i.data[2]);
        let size = (operand & 0xffff) as usize * 16;
        let source = match i.modifiers[1].as_str() {
            "G" => Place::Global(self.leader().long_address(i.address(1))),
            _ => {
                let address = self.leader().short_address(i.address(1));
                self.own_shared(address)
            }
        };
        let data = self.bytes(source, size).to_vec();
        if i.modifiers[0] == "G" {
            let to = Place::Global(self.leader().long_address(i.address(0)));
            return self.bytes(to, size).copy_from_slice(&data);
        }
        let (to, mbarrier) = self.destination();
        for rank in self.ranks(i.has("MULTICAST").then_some(operand >> 16), to) {
            self.start(
                in_rank(mbarrier, rank),
                0,
                size as u32,
                Some((in_rank(to, rank), data.clone())),
            );
        }
    }

    fn tensor_load(&mut self) {
        let i = self.instruction;
        let (to, mbarrier) = self.destination();
        let t = self.leader();
        let copy = TensorCopy {
            offset: i.offset,
            descriptor: t.long_address(i.address(1)),
            destination: in_rank(to, 0),
            is_multicast: i.has("MULTICAST"),
        };
        let size = t
            .grid
            .launch
            .tensor_bytes
            .unwrap_or_else(|| i.fail("the launch has no `tensor_bytes`"));
        // sm_90 has the mask in the upper half.
        let mask = copy.is_multicast.then(|| t.int(&i.data[2])).map(|it| (it | it >> 16) & 0xffff);
        for rank in self.ranks(mask, to) {
            // Of a pair of blocks, the mbarrier's address picks the one that is told.
            let told = if i.has("2CTA") { rank & !1 | mbarrier >> RANK_SHIFT & 1 } else { rank };
            self.start(in_rank(mbarrier, told), 0, size(copy), None);
        }
    }

    /// Those of a multicast's mask, or else the one of an address.
    fn ranks(&self, mask: Option<u32>, address: u32) -> impl Iterator<Item = u32> + use<> {
        lanes_of(mask.unwrap_or(1 << (address >> RANK_SHIFT))).map(|rank| rank as u32)
    }

    fn start(&mut self, mbarrier: u32, arrivals: u32, bytes: u32, data: Option<(u32, Vec<u8>)>) {
        let machine = &mut *self.machine;
        let (block, due) = (&machine.blocks[self.block], machine.rounds + LATENCY);
        let (grid, cluster) = (block.grid, block.cluster);
        machine.in_flight.push(Completion { grid, cluster, mbarrier, arrivals, bytes, data, due });
        machine.note_progress();
    }
}

fn in_rank(address: u32, rank: u32) -> u32 {
    address % (1 << RANK_SHIFT) + (rank << RANK_SHIFT)
}

/// Arrivals and bytes. `A` and `T` are each followed by 0, 1, `R` for the operand, or `X` for its
/// negation.
fn arrival(i: &Instruction, operand: u32) -> (u32, i32) {
    match i.modifiers.iter().map(String::as_str).rfind(|it| *it != "RED") {
        _ if i.has("OPTOUT") => i.unknown(),
        Some("TRANS64") => (1, operand as i32),
        Some("A1T0") => (1, 0),
        Some("ART0") => (operand, 0),
        Some("A0T1") => (0, 1),
        Some("A0TR") => (0, operand as i32),
        Some("A0TX") => (0, -(operand as i32)),
        _ => i.unknown(),
    }
}

impl Machine {
    pub(super) fn complete_due(&mut self) {
        let due = self.in_flight.iter().take_while(|it| it.due <= self.rounds).count();
        for done in self.in_flight.drain(..due).collect::<Vec<_>>() {
            self.note_progress();
            let find =
                |address: u32| self.find_block(done.grid, done.cluster, address >> RANK_SHIFT);
            let Some(block) = find(done.mbarrier) else { continue };
            if let Some((to, data)) = &done.data {
                let shared = &mut self.blocks[block].shared[in_rank(*to, 0) as usize..];
                shared[..data.len()].copy_from_slice(data);
            }
            self.blocks[block].edit_mbarrier(in_rank(done.mbarrier, 0), |mbarrier| {
                let after = mbarrier.after(done.arrivals, -(done.bytes as i32));
                *mbarrier = after.expect("a commit arrives where no arrival is pending");
            });
        }
    }
}
