//! Branches, calls, exits, and how a warp's lanes come together again.

use super::instruction::Kind;
use super::step::Step;
use super::warp::{Hold, lanes_of};

/// A loop that never yields still gives way after this many laps, so that no lane starves.
const LAPS_PER_TURN: u32 = 32;

impl Step<'_> {
    pub fn control_flow(&mut self) -> bool {
        let (i, lanes) = (self.instruction, self.lanes);
        match i.opcode.as_str() {
            "BRA" => self.branch(),
            "BRX" | "BRXU" => {
                let base = (i.offset + 16).wrapping_add(i.target());
                self.jump_each(|value| base.wrapping_add(value));
            }
            "CALL" if i.has("REL") && i.operands.len() == 1 => {
                // ptxas also uses a call as a far jump, which never returns.
                let grid = self.leader().grid;
                if grid.launch.module.has_symbol_at(grid.entry + i.target()) {
                    lanes_of(lanes)
                        .for_each(|lane| self.warp().lanes[lane].calls.push(i.offset + 16));
                }
                self.warp().jump(lanes, i.target());
            }
            "RET" if i.has("REL") => {
                lanes_of(lanes).for_each(|lane| _ = self.warp().lanes[lane].calls.pop());
                self.jump_each(|value| i.target().wrapping_add(value));
            }
            "EXIT" => {
                let lanes = self.lanes_where(|t| i.operands.iter().all(|flag| t.flag(flag)));
                self.machine.exit(self.block, self.warp, lanes);
                self.reconverge();
            }
            "BPT" => self.warp().block(lanes, Hold::Trap),
            "NANOSLEEP" => self.warp().switch(),
            "YIELD" => {
                self.warp().yielded |= lanes;
                self.reconverge();
                self.warp().switch();
            }
            "BSSY" => {
                let barrier = self.convergence_barrier();
                lanes_of(lanes)
                    .for_each(|lane| self.warp().lanes[lane].convergence[barrier] = lanes);
            }
            "BREAK" => {
                let lanes = self.lanes_where(|t| i.flags_out.iter().all(|flag| t.flag(flag)));
                self.leave(self.convergence_barrier(), lanes);
                self.reconverge();
            }
            "BMOV" => lanes_of(lanes).for_each(|lane| self.move_barrier(lane)),
            "BSYNC" => {
                let barrier = self.convergence_barrier();
                self.warp().block(lanes, Hold::Convergence(barrier));
                self.reconverge();
            }
            "WARPSYNC" => {
                let mask = if i.has("ALL") { u32::MAX } else { self.leader().int(&i.data[0]) };
                self.warp().block(lanes, Hold::WarpSync(mask));
                self.reconverge();
            }
            _ => return false,
        }
        true
    }

    fn branch(&mut self) {
        let (i, active) = (self.instruction, self.warp().active);
        let mut taken = self.lanes_where(|t| i.flags_out.iter().all(|flag| t.flag(flag)));
        if let Some(test) = i.which(&["DIV", "CONV"]) {
            let mask = if i.data.len() > 1 { self.leader().int(&i.data[0]) } else { u32::MAX };
            let is_split = mask & self.warp().live & !active != 0;
            taken = if is_split == (test == "DIV") { taken } else { 0 };
        } else if i.has("U") {
            // All go or none does.
            let goes = if i.has("ANY") { taken != 0 } else { taken == active };
            taken = if goes { active } else { 0 };
        }
        let warp = self.warp();
        if i.target() != i.offset + 16 {
            warp.jump(taken, i.target());
        }
        warp.laps += u32::from(taken != 0 && i.target() <= i.offset);
        if warp.laps >= LAPS_PER_TURN {
            warp.switch();
        }
    }

    /// Sends each lane where its own register pair says.
    fn jump_each(&mut self, target: impl Fn(u64) -> u64) {
        let source = &self.instruction.data[0];
        for lane in lanes_of(self.lanes) {
            let offset = target(self.thread(lane).pair(source));
            self.warp().lanes[lane].offset = offset;
        }
        let warp = self.warp();
        let next = warp.next_offset();
        warp.active &= warp.lanes_where(|lane| Some(lane.offset) == next);
    }

    fn convergence_barrier(&self) -> usize {
        match self.instruction.data[0].kind {
            Kind::Convergence(number) => number,
            _ => self.instruction.unknown(),
        }
    }

    fn move_barrier(&mut self, lane: usize) {
        let i = self.instruction;
        let mut t = self.thread(lane);
        match (&i.data[0].kind, &i.data[1].kind) {
            (&Kind::Convergence(to), _) => t.warp.lanes[lane].convergence[to] = t.int(&i.data[1]),
            (_, &Kind::Convergence(from)) => {
                t.set(&i.data[0], t.warp.lanes[lane].convergence[from])
            }
            _ => i.unknown(),
        }
    }

    fn leave(&mut self, barrier: usize, lanes: u32) {
        self.warp().lanes.iter_mut().for_each(|lane| lane.convergence[barrier] &= !lanes);
    }

    /// Releases the lanes at each `BSYNC` and `WARPSYNC` that nobody is missing from.
    fn reconverge(&mut self) {
        let code = self.leader().grid.launch.code.clone();
        let yield_opens_bsync = self.machine.yield_opens_bsync;
        let mut unseen = self.warp().lanes_where(|lane| lane.hold.is_some());
        while let Some(first) = lanes_of(unseen).next() {
            let warp = self.warp();
            let (lane, hold) = (&warp.lanes[first], warp.lanes[first].hold);
            let sync = &code[lane.offset as usize / 16];
            let is_with = |offset: u64| {
                let other = &code[offset as usize / 16];
                offset == sync.offset || sync.has("COLLECTIVE") && other.has("COLLECTIVE")
            };
            let here = warp.lanes_where(|other| other.hold == hold && is_with(other.offset));
            unseen &= !here;
            match hold {
                Some(Hold::Convergence(barrier)) => {
                    let is_strict = sync.has("RECONVERGENT") || !yield_opens_bsync;
                    let excused = if is_strict { 0 } else { warp.yielded };
                    if lane.convergence[barrier] & warp.live & !here & !excused == 0 {
                        warp.release(here);
                        self.leave(barrier, here);
                    }
                }
                Some(Hold::WarpSync(mask)) if mask & warp.live & !here == 0 => warp.release(here),
                _ => {}
            }
        }
    }
}
