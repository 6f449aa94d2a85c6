//! CUTLASS's cooperative GEMM: 8 blocks in clusters of 2, with 4 stages.

use crate::hang::stage::Stage;
use crate::machine::{Gpu, Machine};

/// The main loop's four `empty` mbarriers, which follow its four `full` ones.
const EMPTY: u32 = 0x420;

/// Launched, with 16 steps to go in each block.
pub fn launched(stage: &Stage) -> Machine {
    let mut setup = Machine::new(Gpu::with_sms(1));
    let (params, shared_size) = (setup.zeros(0x1000), setup.zeros(4));
    setup.launch(stage.launch("fill_params", 1, 1).with_arguments(&[params, shared_size, 16 * 64]));
    setup.settle();

    let mut machine = Machine::new(Gpu::with_sms(132));
    let launch = stage
        .launch("device_kernel", 8, 384)
        .with_structure(setup.read(params, 0x1000))
        .with_cluster(2)
        .with_dynamic_shared(setup.read_word(shared_size))
        // A tile is 128 by 64 halves. Each block loads its own of A, and half of B for both.
        .with_tensor_bytes(|copy| if copy.is_multicast { 128 * 64 } else { 128 * 64 * 2 });
    machine.launch(launch);
    machine
}

/// Every stage has been asked for once, and nothing has come yet.
fn primed(stage: &Stage) -> Machine {
    let mut machine = launched(stage);
    machine.holds_copies = true;
    machine.settle();
    machine.holds_copies = false;
    machine
}

/// The first block of cluster `c` loses one arrival on `empty[c]`.
pub fn lost_arrivals(stage: &Stage) -> Machine {
    let mut machine = primed(stage);
    for block in machine.blocks.iter_mut().filter(|block| block.rank == 0) {
        block.edit_mbarrier(EMPTY + 8 * block.cluster, |empty| empty.pending += 1);
    }
    machine.hang();
    machine
}

/// Block 3 is taken away after its first four loads. The other clusters finish.
pub fn peer_exited(stage: &Stage) -> Machine {
    let mut machine = primed(stage);
    machine.blocks.retain(|block| block.number != 3);
    machine.hang();
    machine
}

/// Partway through the main loop, with every warp waiting for loads that will come.
pub fn copies_in_flight(stage: &Stage) -> Machine {
    let mut machine = primed(stage);
    machine.run_until(|machine| machine.blocks[0].mbarrier(EMPTY + 16).phase == 1);
    machine.holds_copies = true;
    machine.hang();
    machine
}
