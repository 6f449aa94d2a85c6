//! The simulator computes what the source says, and its cases are hung or healthy as they claim.

use std::sync::Arc;

use pcmap_testkit::Toolkit;
use pcmap_testkit::hang::cases::{CASES, Case, Source};
use pcmap_testkit::hang::stage::{Stage, WAITS};
use pcmap_testkit::machine::{Gpu, Launch, Machine};
use pcmap_testkit::oracle::{SassFunction, SassInstruction};

fn stages() -> impl Iterator<Item = Arc<Stage>> {
    let toolkit = Toolkit::newest();
    let archs = ["sm_80", "sm_90a", "sm_100a", "sm_120"].into_iter();
    archs.filter_map(move |arch| {
        let source = Source::Cuda("tests/kernels/machine/healthy.cu");
        toolkit.supports(arch).then(|| source.stage(&toolkit, arch))
    })
}

fn finish(machine: &mut Machine, launch: Launch) {
    machine.launch(launch);
    machine.settle();
    assert!(machine.has_finished());
}

fn words(machine: &Machine, address: u64, count: u64) -> Vec<u32> {
    (0..count).map(|nth| machine.read_word(address + 4 * nth)).collect()
}

fn arithmetic(thread: u32, v: i64, divisor: i32) -> [i64; 8] {
    let (low, unsigned) = (v as i32, u128::from(v as u64));
    let next = |&n: &u32| (n > 1).then(|| if n % 2 == 1 { 3 * n + 1 } else { n / 2 });
    [
        (low / divisor).into(),
        (low as u32 % divisor as u32).into(),
        v / i64::from(divisor),
        v.wrapping_mul(v).wrapping_sub(v >> thread),
        ((v.count_ones() + low.leading_zeros()) as i32 + low.min(divisor)).into(),
        if v < -5 { (v as i16).into() } else { ((unsigned * unsigned) >> 64) as i64 },
        std::iter::successors(Some(thread + 1), next).count() as i64 - 1,
        ((low & 7) * divisor).into(),
    ]
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn integer_arithmetic_calls_and_local_memory_are_exact() {
    let inputs = (0..64).map(|nth: i64| (nth - 3).wrapping_mul(0x2545_f491_4f6c_dd1d) >> nth);
    let bytes = Vec::from_iter(inputs.clone().flat_map(i64::to_le_bytes));
    for (stage, divisor) in stages().flat_map(|it| [(it.clone(), 7), (it, -100_003)]) {
        let mut machine = Machine::new(Gpu::with_sms(1));
        let (input, output) = (machine.buffer(&bytes), machine.zeros(64 * 64));
        // The Collatz loops touch no memory.
        machine.patience = 100_000;
        let arguments = [input, output, divisor as u64];
        finish(&mut machine, stage.launch("arithmetic", 1, 64).with_arguments(&arguments));
        for (thread, v) in (0..).zip(inputs.clone()) {
            let row = machine.read(output + u64::from(thread) * 64, 64).chunks(8);
            let row = Vec::from_iter(row.map(|it| i64::from_le_bytes(it.try_into().unwrap())));
            assert_eq!(row, arithmetic(thread, v, divisor), "{} thread {thread}", stage.name);
        }
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn blocks_take_turns_on_a_small_gpu_and_reduce() {
    for stage in stages() {
        let mut machine = Machine::new(Gpu { sms: 2, blocks_per_sm: 2 });
        let (input, sums) = (machine.words(&Vec::from_iter(0..960)), machine.zeros(8));
        machine.launch(stage.launch("sum", 10, 96).with_arguments(&[input, sums, sums + 4]));
        assert_eq!(Vec::from_iter(machine.blocks.iter().map(|block| block.sm)), [0, 1, 0, 1]);
        machine.settle();
        assert_eq!(words(&machine, sums, 2), [959 * 480, 480], "{}", stage.name);
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn every_lane_gets_a_lock_in_turn() {
    for stage in stages() {
        let mut machine = Machine::new(Gpu::with_sms(2));
        let lock = machine.zeros(8);
        finish(&mut machine, stage.launch("locked", 2, 40).with_arguments(&[lock, lock + 4]));
        assert_eq!(words(&machine, lock, 2), [0, 80], "{}", stage.name);
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn a_grid_barrier_works_only_if_all_blocks_are_resident() {
    for stage in stages() {
        let rotate = |blocks_per_sm| {
            let mut machine = Machine::new(Gpu { sms: 2, blocks_per_sm });
            let values = machine.words(&Vec::from_iter(0..192));
            let launch = stage.launch("rotate_grid", 3, 64).with_arguments(&[values, 5]);
            machine.launch(launch.cooperative());
            machine.settle();
            (machine.has_finished(), words(&machine, values, 192))
        };
        assert_eq!(rotate(2), (true, (5..192).chain(0..5).collect()), "{}", stage.name);
        assert_eq!(rotate(1), (false, (0..192).collect()), "{}", stage.name);
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn an_mbarrier_waits_for_its_threads_and_its_copy() {
    for stage in stages() {
        let mut machine = Machine::new(Gpu::with_sms(1));
        let (input, output) = (machine.words(&Vec::from_iter(0..64)), machine.zeros(256));
        machine.holds_copies = true;
        machine.launch(stage.launch("reverse", 1, 64).with_arguments(&[input, output]));
        machine.settle();
        if stage.arch >= 90 {
            let mbarrier = machine.blocks[0].mbarrier(machine.in_flight[0].mbarrier);
            assert_eq!((mbarrier.expected, mbarrier.pending, mbarrier.pending_bytes), (64, 0, 256));
        }
        machine.holds_copies = false;
        machine.settle();
        assert_eq!(words(&machine, output, 64), Vec::from_iter((0..64).rev()), "{}", stage.name);
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn a_cluster_reads_its_peers_shared_memory() {
    for stage in stages().filter(|stage| stage.arch >= 90) {
        let mut machine = Machine::new(Gpu::with_sms(3));
        let output = machine.zeros(24);
        let launch = stage.launch("swap_in_cluster", 6, 64).with_arguments(&[output]);
        finish(&mut machine, launch.with_cluster(2));
        assert_eq!(words(&machine, output, 6), [1, 0, 3, 2, 5, 4], "{}", stage.name);
    }
}

#[test]
#[should_panic = "does not know this instruction: `TEX.LL R0, R2` at 0x0"]
fn an_unknown_instruction_is_named() {
    let stage = Stage::committed(WAITS, "sm_80");
    let instructions = vec![SassInstruction { offset: 0, text: "TEX.LL R0, R2".to_owned() }];
    let kernel = SassFunction { name: "acquire_poll".to_owned(), instructions };
    let launch = Launch::new(&stage.module, &kernel, 1, 32).with_arguments(&[0, 0]);
    finish(&mut Machine::new(Gpu::with_sms(1)), launch);
}

#[test]
#[ignore = "needs a CUDA toolkit and CUTLASS"]
fn cutlass_runs_to_its_end_once_its_loads_come() {
    for (_, mut state) in Case::named("healthy_gemm").states() {
        state.machine.holds_copies = false;
        state.machine.settle();
        assert!(state.machine.has_finished());
    }
}

/// A hung case stays as it is, and in a healthy one some block gets to its end.
fn check_outcome(case: &Case) {
    for (arch, state) in case.states() {
        let mut machine = state.machine;
        let resident = |machine: &Machine| {
            Vec::from_iter(machine.blocks.iter().map(|block| (block.grid, block.number)))
        };
        let before = resident(&machine);
        machine.holds_copies = false;
        if case.name.starts_with("healthy") {
            machine.patience = 10_000;
            machine.run_until(|machine| resident(machine) != before);
        } else {
            machine.run(500);
            assert_eq!(resident(&machine), before, "{} {arch}", case.name);
        }
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn our_own_cases_go_on_only_if_healthy() {
    CASES.iter().filter(|case| matches!(case.source, Source::Cuda(_))).for_each(check_outcome);
}

#[test]
#[ignore = "needs a CUDA toolkit, CUTLASS and Triton"]
fn real_pipelines_go_on_only_if_healthy() {
    CASES.iter().filter(|case| !matches!(case.source, Source::Cuda(_))).for_each(check_outcome);
}
