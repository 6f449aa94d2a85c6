//! Hangs between the warps of one block.

use crate::hang::stage::Stage;
use crate::machine::{Gpu, Machine, Mbarrier};

/// Where a kernel's first shared variable is.
const FIRST: u32 = 0x400;

/// Groups 0 and 1 wait on their mbarriers, and group 2 for registers.
///
/// The budget of `tiles<24, 232>` adds up, so the pool is emptied before group 2 asks. The source
/// leaves its mbarriers alone, and they get the counts that its arrivals imply.
pub fn register_pool(stage: &Stage) -> Machine {
    let mut machine = Machine::new(Gpu::with_sms(132));
    let out = machine.zeros(384 * 4);
    let kernel = stage.kernel_like("tilesILi24E");
    let launch = stage.launch(&kernel.function.name, 2, 384).with_arguments(&[out, 8]);
    let (full, empty) = (Mbarrier::new(128).word(), Mbarrier::new(256).word());
    machine.launch(launch.with_shared_word(FIRST, full).with_shared_word(FIRST + 8, empty));
    let increase = kernel.find("increase", "USETMAXREG");
    machine.settle_only(|_, warp| warp.number < 8 || warp.next_offset() != Some(increase));
    machine.blocks.iter_mut().for_each(|block| block.spare_registers = 0);
    machine.hang();
    machine
}

/// Warps 0 to 3 run ahead through two empty tiles, and so fill barrier 1 by themselves.
///
/// The source leaves `full` alone. It gets a count of 64, for warps 4 and 5.
pub fn attend(stage: &Stage, tiles: &[u32]) -> Machine {
    let mut machine = Machine::new(Gpu::with_sms(132));
    let (work, out) = (machine.words(tiles), machine.zeros(128 * 4));
    let launch = stage.launch("attend", 1, 192).with_arguments(&[work, out, tiles.len() as u64]);
    machine.launch(launch.with_shared_word(FIRST, Mbarrier::new(64).word()));
    machine.settle_only(|_, warp| warp.number < 4);
    machine.hang();
    machine
}

/// `empty` has a count of 2 and gets one arrival a round, so both sides stop in the third round.
pub fn gluon(stage: &Stage) -> Machine {
    let mut machine = Machine::new(Gpu::with_sms(132));
    let (x, y) = (machine.words(&Vec::from_iter(0..8 * 128)), machine.zeros(8 * 128 * 4));
    // Triton adds two scratch pointers to the arguments.
    let launch = stage.launch("pipe", 1, 256).with_arguments(&[x, y, 8, 0, 0]);
    machine.launch(launch.with_dynamic_shared(1124));
    machine.hang();
    machine
}
