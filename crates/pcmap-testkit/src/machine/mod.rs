//! A small GPU simulator, which gives synthetic dumps registers and memory that fit their state.
//!
//! It runs a real cubin from cuobjdump's text, and panics at an instruction that it does not know.
//! In each round, every warp runs one instruction.
//!
//! ```no_run
//! use pcmap_testkit::Toolkit;
//! use pcmap_testkit::hang::stage::Stage;
//! use pcmap_testkit::machine::{Gpu, Machine};
//!
//! let stage = Stage::build(&Toolkit::newest(), "spin.cu", "sm_90a", "-lineinfo");
//! let mut machine = Machine::new(Gpu::with_sms(132));
//! let flag = machine.zeros(4);
//! machine.launch(stage.launch("spin", 264, 128).with_arguments(&[flag]));
//! machine.hang();
//! machine.dump().without_global_memory().write("core.nvcudmp".as_ref());
//! ```

mod asynchronous;
mod barriers;
mod block;
mod collective;
mod control;
mod faults;
mod float;
mod grid;
mod instruction;
mod integer;
mod launch;
mod mbarrier;
mod memory;
mod operands;
mod placement;
mod snapshot;
mod step;
mod warp;

pub use asynchronous::Completion;
pub use block::Block;
pub use faults::Fault;
pub use launch::{Gpu, Launch, TensorCopy};
pub use mbarrier::Mbarrier;
pub use warp::{Hold, Lane, Warp};

/// A run that takes more rounds than this is taken for a mistake in the test.
const MOST_ROUNDS: u64 = 1_000_000;

#[derive(Clone, Debug)]
pub struct Machine {
    /// The resident ones. A test may edit or remove them between runs.
    pub blocks: Vec<Block>,
    /// Oldest first. Removing one loses it.
    pub in_flight: Vec<Completion>,
    /// Keeps copies and commits in flight.
    pub holds_copies: bool,
    /// The opcodes whose blocked lanes report the next instruction in a dump.
    pub reports_next: Vec<&'static str>,
    /// Whether a plain `BSYNC` stops waiting for lanes that yield, which lets a lock's holder on.
    pub yield_opens_bsync: bool,
    /// The rounds without progress that count as a deadlock. Progress is a change in shared or
    /// global memory, an arrival, a copy or an exit. A longer computation in registers needs more.
    pub patience: u64,
    /// `None` while a bad address is a mistake in the test.
    faults: Option<Vec<Fault>>,
    gpu: Gpu,
    grids: Vec<grid::Grid>,
    global: memory::Global,
    rounds: u64,
    last_progress: u64,
}

impl Machine {
    pub fn new(gpu: Gpu) -> Self {
        Self {
            blocks: Vec::new(),
            in_flight: Vec::new(),
            holds_copies: false,
            reports_next: vec!["BAR"],
            yield_opens_bsync: true,
            patience: 1000,
            faults: None,
            gpu,
            grids: Vec::new(),
            global: memory::Global::default(),
            rounds: 0,
            last_progress: 0,
        }
    }

    /// Allocates global memory, and returns its address.
    pub fn buffer(&mut self, bytes: &[u8]) -> u64 {
        self.global.allocate(bytes.to_vec())
    }

    pub fn words(&mut self, words: &[u32]) -> u64 {
        self.global.allocate(words.iter().flat_map(|word| word.to_le_bytes()).collect())
    }

    pub fn zeros(&mut self, size: usize) -> u64 {
        self.global.allocate(vec![0; size])
    }

    pub fn read(&self, address: u64, size: usize) -> &[u8] {
        self.global.bytes(address, size).expect("the address is in a buffer")
    }

    pub fn read_word(&self, address: u64) -> u32 {
        u32::from_le_bytes(self.read(address, 4).try_into().expect("4 bytes"))
    }

    pub fn write(&mut self, address: u64, bytes: &[u8]) {
        let place = self.global.bytes_mut(address, bytes.len());
        place.expect("the address is in a buffer").copy_from_slice(bytes);
    }

    /// Starts as many blocks as have room, beside those of earlier launches.
    pub fn launch(&mut self, launch: Launch) {
        grid::load_variables(&launch.module, &mut self.global);
        self.grids.push(grid::Grid::new(launch, self.gpu, &mut self.global));
        self.start_blocks();
    }

    /// Whether every block of every launch has exited.
    pub fn has_finished(&self) -> bool {
        self.blocks.is_empty() && self.grids.iter().all(grid::Grid::has_started_all)
    }

    pub fn run(&mut self, rounds: u64) {
        self.run_only(rounds, |_, _| true);
    }

    /// The same, while the warps that fail `may_run` stand still.
    pub fn run_only(&mut self, rounds: u64, may_run: impl Fn(&Block, &Warp) -> bool) {
        (0..rounds).for_each(|_| self.round(&may_run));
    }

    /// Stops after the first round that makes `is_reached` true.
    pub fn run_until(&mut self, is_reached: impl Fn(&Self) -> bool) {
        self.run_while(&|_, _| true, &|machine| !is_reached(machine));
        assert!(is_reached(self), "the kernels hung or ended before that state");
    }

    /// Runs to the end or to a deadlock.
    pub fn settle(&mut self) {
        self.settle_only(|_, _| true);
    }

    /// The same, while the warps that fail `may_run` stand still. It is asked before each step, so
    /// it can also stop a warp at an instruction. This is how a test decides a race.
    pub fn settle_only(&mut self, may_run: impl Fn(&Block, &Warp) -> bool) {
        self.run_while(&may_run, &|_| true);
    }

    /// Runs to a deadlock, and leaves the spinning warps at various places in their loops.
    pub fn hang(&mut self) {
        self.settle();
        assert!(!self.has_finished(), "the kernels ended");
        self.stagger();
    }

    /// Runs each warp a few more instructions, and each another number of them.
    pub fn stagger(&mut self) {
        for round in 0..13 {
            self.round(&|block, warp| (block.number * 5 + warp.number * 3) % 13 > round);
        }
    }

    fn run_while(
        &mut self,
        may_run: &dyn Fn(&Block, &Warp) -> bool,
        goes_on: &dyn Fn(&Self) -> bool,
    ) {
        let start = self.rounds;
        self.note_progress();
        while goes_on(self)
            && !self.has_finished()
            && self.rounds - self.last_progress < self.patience
        {
            assert!(self.rounds - start < MOST_ROUNDS, "the kernels neither end nor come to rest");
            self.round(may_run);
        }
    }

    fn round(&mut self, may_run: &dyn Fn(&Block, &Warp) -> bool) {
        self.rounds += 1;
        if !self.holds_copies {
            self.complete_due();
        }
        for block in 0..self.blocks.len() {
            for warp in 0..self.blocks[block].warps.len() {
                if self.blocks[block].warps[warp].active == 0 {
                    self.wake(block, warp);
                } else if may_run(&self.blocks[block], &self.blocks[block].warps[warp]) {
                    self.step(block, warp);
                }
            }
        }
        self.retire_blocks();
    }

    fn note_progress(&mut self) {
        self.last_progress = self.rounds;
    }
}
