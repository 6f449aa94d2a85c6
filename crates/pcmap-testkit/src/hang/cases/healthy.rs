//! Moments of kernels that will go on.

use crate::hang::stage::Stage;
use crate::machine::{Gpu, Machine};

/// The lock's third holder is its warp's active lane, and about to unlock.
pub fn before_unlock(stage: &Stage) -> Machine {
    let mut machine = Machine::new(Gpu::with_sms(132));
    let (lock, sum) = (machine.zeros(4), machine.zeros(4));
    let input = machine.words(&[1f32.to_bits(); 128]);
    machine.launch(stage.launch("lanelock", 2, 64).with_arguments(&[lock, sum, input]));
    let unlock = stage.kernel_like("lanelock").find("unlock", "ATOMG");
    machine.run_until(|machine| {
        let mut warps = machine.blocks.iter().flat_map(|block| &block.warps);
        machine.read_word(sum) == 3f32.to_bits() && warps.any(|it| it.next_offset() == Some(unlock))
    });
    machine
}

pub fn copies_in_flight(stage: &Stage) -> Machine {
    let mut machine = Machine::new(Gpu::with_sms(132));
    let [input, output] = [(); 2].map(|()| machine.zeros(4 * 4096));
    machine.launch(stage.launch("tma", 4, 256).with_arguments(&[input, output]));
    machine.holds_copies = true;
    machine.hang();
    machine
}

/// `producer` computes, and 15 of 64 `worker` blocks have found room to wait for it.
pub fn producer_running(stage: &Stage) -> Machine {
    let mut machine = Machine::new(Gpu::with_sms(2));
    let (head, data) = (machine.zeros(4), machine.zeros(2 * 256 * 4));
    machine.launch(stage.launch("producer", 1, 256).with_arguments(&[head, data, 1000]));
    machine.launch(stage.launch("worker", 64, 256).with_arguments(&[head, data]));
    machine.run(500);
    machine.stagger();
    machine
}

/// Block 6 is slow: it is inside the first `grid.sync()`, just before its arrival.
pub fn before_last_arrival(stage: &Stage) -> Machine {
    let mut machine = Machine::new(Gpu::with_sms(132));
    let values = machine.zeros(8 * 128 * 4);
    machine.launch(stage.launch("coop", 8, 128).with_arguments(&[values, 4]).cooperative());
    let arrivals = stage.kernel_like("coop").all("grid_sync", "ATOM|ATOMG");
    machine.settle_only(|block, warp| {
        block.number != 6 || warp.next_offset().is_none_or(|next| !arrivals.contains(&next))
    });
    machine
}

/// Then it arrives, and no block has read the barrier's word since.
pub fn after_last_arrival(stage: &Stage) -> Machine {
    let mut machine = before_last_arrival(stage);
    let poll = *stage.kernel_like("coop").spin("grid_sync", "LD|LDG").start();
    machine.settle_only(|block, warp| block.number == 6 && warp.next_offset() != Some(poll));
    machine
}
