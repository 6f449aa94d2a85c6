//! The kernels of `faults.cu`, each launched so that it faults.

use super::Source;
use crate::hang::stage::Stage;
use crate::machine::{Gpu, Machine};

pub const SOURCE: Source = Source::Cuda("tests/kernels/hang/cases/faults.cu");
/// The thread whose index is wrong, and that index.
pub const THREAD: u32 = 37;
pub const INDEX: u32 = 7_654_321;
/// The address of `data`, which has 1,024 bytes.
pub const DATA: u64 = 0x7f3a_7200_0000;

pub fn launched(stage: &Stage, kernel: &str) -> Machine {
    let mut machine = Machine::new(Gpu::with_sms(2));
    let index = Vec::from_iter((0..64).map(|it| if it == THREAD { INDEX } else { it }));
    let pointers = (0..64).flat_map(|it| u64::to_le_bytes(DATA * u64::from(it != THREAD)));
    let out = if kernel == "null" { pointers.collect() } else { vec![0; 1024] };
    let arguments =
        [machine.zeros(1024), machine.words(&index), machine.buffer(&out), THREAD.into()];
    assert_eq!(arguments[0], DATA);
    let launch = stage.launch(kernel, 1, 64).with_arguments(&arguments);
    machine.launch(if kernel == "uniform" { launch.with_dynamic_shared(256) } else { launch });
    machine
}

/// `solver.cu`'s `scatter` lets thread 1,000 of 1,000 read its cell from the padding of `map`.
pub fn scatter(stage: &Stage) -> Machine {
    let mut machine = Machine::new(Gpu::with_sms(4));
    let cells = Vec::from_iter((0..1024).map(|it| if it < 1000 { it % 79 } else { 98_765 }));
    let (u, map, source) = (machine.zeros(51_200), machine.words(&cells), machine.zeros(8192));
    let mesh = [80 << 32 | 80, map, u].map(u64::to_le_bytes).concat();
    let launch = stage.launch("scatter", 4, 256).with_structure(&mesh);
    machine.launch(launch.with_arguments(&[source, 0.01f64.to_bits(), 1000]));
    machine
}
