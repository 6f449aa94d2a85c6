//! A warp's registers, and which of its lanes run together.

use super::instruction::TRUE;

/// What a lane is blocked on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    Convergence(usize),
    /// With the lanes that it names.
    WarpSync(u32),
    Barrier(usize),
    ClusterBarrier,
    EarlierGrid,
    Trap,
}

#[derive(Clone, Debug)]
pub struct Lane {
    /// In the kernel's section. A blocked lane stays at the instruction that holds it.
    pub offset: u64,
    pub hold: Option<Hold>,
    pub registers: [u32; 256],
    /// Bit n is Pn.
    pub predicates: u8,
    /// Return offsets, outermost first.
    pub calls: Vec<u64>,
    /// The lanes that each convergence barrier still gathers.
    pub(super) convergence: [u32; 16],
    /// Empty until it is used.
    pub(super) local: Vec<u8>,
}

#[derive(Clone, Debug)]
pub struct Warp {
    /// Within its block.
    pub number: u32,
    pub lanes: Vec<Lane>,
    pub live: u32,
    /// The lanes that run next. 0 if all are blocked.
    pub active: u32,
    pub uniform_registers: [u32; 256],
    pub uniform_predicates: u8,
    /// For each thread, as `setmaxnreg` has left it.
    pub register_count: u32,
    /// Lanes that gave way and have not run since.
    pub(super) yielded: u32,
    /// For each named barrier, the lanes that have arrived while others of the warp have not.
    pub(super) arriving: [u32; 16],
    pub(super) cluster_arrivals: u32,
    /// What the last `BAR.RED` gave.
    pub(super) reduction: u32,
    /// Backward branches since the active lanes were chosen.
    pub(super) laps: u32,
    last_leader: usize,
}

/// The numbers of a mask's lanes.
pub fn lanes_of(mask: u32) -> impl Iterator<Item = usize> {
    let rest = std::iter::successors(Some(mask), |mask| Some(mask & mask.wrapping_sub(1)));
    rest.take_while(|&mask| mask != 0).map(|mask| mask.trailing_zeros() as usize)
}

impl Warp {
    pub(super) fn new(number: u32, threads: u32, register_count: u32) -> Self {
        let lane = Lane {
            offset: 0,
            hold: None,
            registers: [0; 256],
            predicates: 1 << TRUE,
            calls: Vec::new(),
            convergence: [0; 16],
            local: Vec::new(),
        };
        let live = u32::MAX >> (32 - threads);
        Self {
            number,
            lanes: vec![lane; 32],
            live,
            active: live,
            uniform_registers: [0; 256],
            uniform_predicates: 1 << TRUE,
            register_count,
            yielded: 0,
            arriving: [0; 16],
            cluster_arrivals: 0,
            reduction: 0,
            laps: 0,
            last_leader: 31,
        }
    }

    /// The instruction that it runs next, unless it is blocked or has exited.
    pub fn next_offset(&self) -> Option<u64> {
        lanes_of(self.active).next().map(|lane| self.lanes[lane].offset)
    }

    /// The live lanes that pass `test`.
    pub fn lanes_where(&self, test: impl Fn(&Lane) -> bool) -> u32 {
        lanes_of(self.live).filter(|&lane| test(&self.lanes[lane])).map(|lane| 1 << lane).sum()
    }

    /// Makes the next runnable lane in turn active, with all that are at its instruction.
    pub(super) fn switch(&mut self) {
        let ready = self.lanes_where(|lane| lane.hold.is_none());
        let others = if ready & !self.active == 0 { ready } else { ready & !self.active };
        let mut in_turn = (1..=32).map(|step| (self.last_leader + step) % 32);
        self.laps = 0;
        self.active = 0;
        if let Some(leader) = in_turn.find(|lane| others >> lane & 1 == 1) {
            let offset = self.lanes[leader].offset;
            self.active = ready & self.lanes_where(|lane| lane.offset == offset);
            self.yielded &= !self.active;
            self.last_leader = leader;
        }
    }

    /// Sends these lanes elsewhere. If others stay, those run on.
    pub(super) fn jump(&mut self, lanes: u32, offset: u64) {
        lanes_of(lanes).for_each(|lane| self.lanes[lane].offset = offset);
        if lanes != self.active {
            self.active &= !lanes;
        }
    }

    /// Blocks these lanes at the instruction that they have just run.
    pub(super) fn block(&mut self, lanes: u32, hold: Hold) {
        for lane in lanes_of(lanes) {
            self.lanes[lane].offset -= 16;
            self.lanes[lane].hold = Some(hold);
        }
        self.active &= !lanes;
    }

    pub(super) fn release(&mut self, lanes: u32) {
        for lane in lanes_of(lanes) {
            self.lanes[lane].offset += 16;
            self.lanes[lane].hold = None;
        }
        // Lanes whose guard let them skip the wait are just where the released ones are.
        match self.next_offset() {
            Some(next) => self.active |= lanes & self.lanes_where(|lane| lane.offset == next),
            None => self.switch(),
        }
    }

    pub(super) fn held_by(&self, hold: Hold) -> u32 {
        self.lanes_where(|lane| lane.hold == Some(hold))
    }
}
