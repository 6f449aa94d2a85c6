//! States that only look like a known cause.

use std::sync::Arc;

use pcmap_hang::report::{Certainty, Kind, Summary};
use pcmap_testkit::Toolkit;
use pcmap_testkit::dump::Dump;
use pcmap_testkit::hang::cases::Source;
use pcmap_testkit::hang::stage::Stage;
use pcmap_testkit::machine::{Gpu, Launch, Machine};

use crate::{analyze, analyzer};

fn stage() -> Arc<Stage> {
    Source::Cuda("tests/kernels/hang/cases/moments.cu").stage(&Toolkit::newest(), "sm_90")
}

/// Its first argument is a buffer of this `word`.
fn launched(launch: Launch, word: u32, second: u64) -> Machine {
    let mut machine = Machine::new(Gpu::with_sms(4));
    let buffer = machine.words(&[word; 256]);
    machine.launch(launch.with_arguments(&[buffer, second]));
    machine
}

fn hung(launch: Launch, second: u64) -> Dump {
    let mut machine = launched(launch, 0, second);
    machine.hang();
    machine.dump()
}

#[track_caller]
fn no_sure_cause(dump: &Dump) -> Summary {
    let summary = analyze(&analyzer(), dump);
    let mut causes = summary.findings.iter().filter(|it| it.kind.is_cause());
    assert!(causes.all(|it| it.certainty == Certainty::Possible), "{:?}", summary.findings);
    summary
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn a_barrier_that_is_skipped_and_a_nan_that_leaves_its_loop_hold_nobody() {
    let stage = stage();
    for (kernel, threads, word) in
        [("skipped_barrier", 128, 0), ("converge", 256, f32::NAN.to_bits())]
    {
        let mut machine = launched(stage.launch(kernel, 1, threads), word, 0);
        machine.settle_only(|_, warp| warp.number > 0);
        while !machine.has_finished() {
            no_sure_cause(&machine.dump());
            machine.run(1);
        }
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn the_host_or_another_gpu_may_write_a_word_that_this_one_has_written() {
    let stage = stage();
    let summary = no_sure_cause(&hung(stage.launch("mailbox", 1, 64), 7));
    assert_eq!(summary.findings[0].kind, Kind::WaitingOnPeer);
    for tiles in [4, 20] {
        let summary = no_sure_cause(&hung(stage.launch("with_peer", 8, 32), tiles));
        assert!(
            format!("{:?}", summary.findings).contains("another GPU"),
            "{:?}",
            summary.findings
        );
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn idle_sms_beside_full_ones_may_be_closed_to_the_process() {
    let mut dump = hung(stage().launch("all_meet", 16, 1024), 2);
    dump.devices[0].sms = 132;
    no_sure_cause(&dump);
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn clusters_of_two_rows_leave_gaps_that_have_not_started() {
    let mut launch = stage().launch("all_meet", 8, 1024);
    (launch.grid_dim, launch.cluster_dim) = ([8, 2, 1], [1, 2, 1]);
    let findings = analyze(&analyzer(), &hung(launch, 2)).findings;
    assert_eq!(Vec::from_iter(findings.iter().map(|it| it.kind)), [Kind::GridNotResident]);
    assert!(findings[0].text.contains("8 blocks"), "{findings:?}");
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn a_locks_holder_in_a_sync_that_the_user_wrote_is_likely_stuck() {
    let mut machine = Machine::new(Gpu::with_sms(1));
    let lock = machine.zeros(512);
    machine.launch(stage().launch("synced_lock", 1, 32).with_arguments(&[lock]));
    machine.hang();
    let finding = analyze(&analyzer(), &machine.dump()).findings.remove(0);
    assert_eq!((finding.kind, finding.certainty), (Kind::LockInWarp, Certainty::Likely));
}
