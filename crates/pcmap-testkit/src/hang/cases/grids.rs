//! Hangs through global memory: barriers between blocks, polls and an endless loop.

use crate::hang::stage::Stage;
use crate::machine::{Gpu, Machine, Mbarrier};

/// Only the first `working` blocks have elements. The others return before the barrier.
pub fn jacobi(stage: &Stage, blocks: u32, working: u64) -> Machine {
    let (mut machine, n) = (Machine::new(Gpu::with_sms(132)), working * 128);
    let [a, b] = [(); 2].map(|()| machine.zeros(n as usize * 8));
    machine.launch(stage.launch("jacobi", blocks, 128).with_arguments(&[a, b, n, 10]));
    machine.hang();
    machine
}

/// The last of 264 blocks returns before `grid.sync()`.
pub fn coop(stage: &Stage) -> Machine {
    let (mut machine, n) = (Machine::new(Gpu::with_sms(132)), 263 * 128);
    let [a, b] = [(); 2].map(|()| machine.zeros(n as usize * 8));
    machine.launch(stage.launch("coop", 264, 128).with_arguments(&[a, b, n]).cooperative());
    machine.hang();
    machine
}

/// Thread 37 of block 3 starts from a NaN.
pub fn newton(stage: &Stage) -> Machine {
    let mut machine = Machine::new(Gpu::with_sms(132));
    let start = |i| if i == 3 * 128 + 37 { f64::NAN } else { 1.0 + f64::from(i) / 2048.0 };
    let x = machine.buffer(&Vec::from_iter((0..1024).flat_map(|i| start(i).to_le_bytes())));
    machine.launch(stage.launch("newton", 8, 128).with_arguments(&[x, 1e-12f64.to_bits(), 1024]));
    machine.hang();
    machine
}

/// Block 5 arrives at the first `meet` and misses the moment when the count is 0.
pub fn reused_barrier(stage: &Stage) -> Machine {
    let mut machine = Machine::new(Gpu::with_sms(80));
    let (count, out) = (machine.zeros(4), machine.zeros(66 * 4));
    machine.launch(stage.launch("twice", 64, 64).with_arguments(&[count, out]));
    let second = stage.kernel_like("twice").find("second_meet", "BAR");
    machine.settle_only(|block, _| block.number == 5);
    machine.settle_only(|block, warp| block.number != 5 && warp.next_offset() != Some(second));
    machine.settle_only(|block, _| block.number != 5);
    machine.hang();
    machine
}

/// Either kernel's block takes over half of an SM's shared memory, so 80 dealers leave room for 68
/// runners. Dealer `b` watches the queue of runner `68 + b`, which is not among them.
pub fn two_grids(stage: &Stage) -> Machine {
    const SHARED: u32 = 116 << 10;
    let mut machine = Machine::new(Gpu::with_sms(148));
    let (events, queue, out) = (machine.zeros(1024), machine.zeros(1068 * 8), machine.zeros(512));
    let watched = queue + 68 * 8;
    for queue in [queue, watched] {
        machine.write(queue + 999 * 8, &100u64.to_le_bytes());
    }
    let dealer = stage.launch("dealer", 80, 32).with_arguments(&[events, watched]);
    machine.launch(dealer.with_dynamic_shared(SHARED));
    // The source leaves its mbarriers alone. These let the first task through.
    let passed = Mbarrier { phase: 1, ..Mbarrier::new(1) }.word();
    let runner = stage.launch("runner", 128, 160).with_arguments(&[events, queue, out]);
    let runner = runner.with_shared_word(0x400, passed).with_shared_word(0x408, passed);
    machine.launch(runner.with_dynamic_shared(SHARED));
    machine.hang();
    machine
}

pub fn empty_queue(stage: &Stage) -> Machine {
    let mut machine = Machine::new(Gpu::with_sms(132));
    let jobs = machine.words(&[u32::MAX; 4]);
    let [head, data, done] = [(); 3].map(|()| machine.zeros(4));
    machine.launch(stage.launch("queue", 4, 64).with_arguments(&[jobs, head, data, done]));
    machine.hang();
    machine
}

pub fn no_requests(stage: &Stage) -> Machine {
    let mut machine = Machine::new(Gpu::with_sms(132));
    let [requests, responses] = [(); 2].map(|()| machine.zeros(128 * 4));
    machine.launch(stage.launch("serve", 1, 128).with_arguments(&[requests, responses]));
    machine.hang();
    machine
}

pub fn empty_semaphore(stage: &Stage) -> Machine {
    let mut machine = Machine::new(Gpu::with_sms(132));
    let [semaphore, out] = [(); 2].map(|()| machine.zeros(4));
    machine.launch(stage.launch("sem", 4, 64).with_arguments(&[semaphore, out]));
    // Each try takes a unit and gives it back, so memory never comes to rest.
    machine.run(500);
    machine.stagger();
    machine
}
