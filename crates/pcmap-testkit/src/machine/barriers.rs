//! Waits between warps: named and cluster barriers, registers, tensor memory and earlier grids.

use super::Machine;
use super::step::Step;
use super::warp::{Hold, lanes_of};

impl Step<'_> {
    pub fn synchronization(&mut self) -> bool {
        let (i, lanes) = (self.instruction, self.lanes);
        match i.opcode.as_str() {
            "BAR" => self.named_barrier(),
            "B2R" if i.has("RESULT") => {
                for lane in lanes_of(lanes) {
                    let mut t = self.thread(lane);
                    t.set(&i.data[0], t.warp.reduction);
                    i.flags_out.iter().for_each(|flag| t.set_flag(flag, t.warp.reduction != 0));
                }
            }
            "UCGABAR_ARV" => {
                self.warp().cluster_arrivals += 1;
                self.machine.note_progress();
            }
            "UCGABAR_WAIT" => self.warp().block(lanes, Hold::ClusterBarrier),
            "ACQBULK" => self.warp().block(lanes, Hold::EarlierGrid),
            "USETMAXREG" => self.set_register_count(),
            "UTCATOMSWS" => self.tensor_memory(),
            _ => return false,
        }
        true
    }

    fn named_barrier(&mut self) {
        let (i, lanes) = (self.instruction, self.lanes);
        let mode = i.which(&["SYNC", "ARV", "RED"]).unwrap_or_else(|| i.unknown());
        let values: Vec<u32> = i.data.iter().map(|it| self.leader().int(it)).collect();
        let id = values[0] as usize & 15;
        // One register may be given twice, with the count above the id.
        let is_packed = values.len() == 2 && values[0] == values[1] && values[1] >> 16 != 0;
        let vote = i.flags_out.first().or(i.flags_in.first());
        let votes = self.lanes_where(|t| vote.is_some_and(|flag| t.flag(flag)));
        self.warp().arriving[id] |= lanes;
        if mode != "ARV" {
            self.warp().block(lanes, Hold::Barrier(id));
        }
        let block = &mut self.machine.blocks[self.block];
        let barrier = &mut block.barriers[id];
        barrier.expected = values.get(1).map(|count| if is_packed { count >> 16 } else { *count });
        barrier.reduction = i.which(&["POPC", "AND", "OR"]);
        barrier.voters += lanes.count_ones();
        barrier.votes += votes.count_ones();
        block.update_barrier(id);
        self.machine.note_progress();
    }

    fn set_register_count(&mut self) {
        let i = self.instruction;
        let (wanted, held) = (self.leader().int(&i.data[0]), self.warp().register_count);
        let spare = &mut self.machine.blocks[self.block].spare_registers;
        let rest = (*spare + held).checked_sub(wanted);
        if let Some(rest) = rest {
            *spare = rest;
            self.warp().register_count = wanted;
        }
        i.flags_out.iter().for_each(|flag| self.leader().set_flag(flag, rest.is_some()));
    }

    /// An SM has 16 units of 32 columns, which its blocks share.
    fn tensor_memory(&mut self) {
        let i = self.instruction;
        let value = self.leader().int(&i.data[1]);
        let blocks = &mut self.machine.blocks;
        if i.has("AND") {
            blocks[self.block].tensor_columns &= value;
        } else if i.has("FIND_AND_SET") {
            let neighbours = blocks.iter().filter(|it| it.sm == blocks[self.block].sm);
            let taken = neighbours.fold(0, |bits, it| bits | it.tensor_columns);
            let run = (1 << value) - 1;
            let start = (0..16).step_by(value as usize).find(|start| taken & run << start == 0);
            blocks[self.block].tensor_columns |= start.map_or(0, |start| run << start);
            self.leader().set(&i.data[0], start.unwrap_or(u32::MAX));
            self.leader().set_flag(&i.flags_out[0], start.is_some());
        } else {
            i.unknown();
        }
    }
}

impl Machine {
    /// Releases the warp if what it waits for in other blocks has happened.
    pub(super) fn wake(&mut self, block: usize, warp: usize) {
        let own = &self.blocks[block];
        let waiter = &own.warps[warp];
        let held = waiter.lanes_where(|lane| match lane.hold {
            Some(hold) => matches!(hold, Hold::ClusterBarrier | Hold::EarlierGrid),
            None => false,
        });
        let Some(first) = lanes_of(held).next() else { return };
        let is_over = if waiter.lanes[first].hold == Some(Hold::ClusterBarrier) {
            let peers =
                self.blocks.iter().filter(|it| (it.grid, it.cluster) == (own.grid, own.cluster));
            let mut warps = peers.flat_map(|peer| peer.live_warps());
            warps.all(|other| other.cluster_arrivals >= waiter.cluster_arrivals)
        } else {
            self.grids[..own.grid].iter().all(|grid| grid.has_started_all())
                && self.blocks.iter().all(|other| other.grid >= own.grid)
        };
        if is_over {
            self.blocks[block].warps[warp].release(held);
            self.note_progress();
        }
    }
}
