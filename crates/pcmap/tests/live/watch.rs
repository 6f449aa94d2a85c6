//! `pcmap run --watch`, against stand-ins that answer with synthetic dumps.

use std::fs;
use std::path::PathBuf;

use pcmap_testkit::dump::{Device, Dump, Grid, Module, Thread};
use pcmap_testkit::{fixture, stdout_of};
use rustix::process::Signal;

use crate::sandbox::{Sandbox, assert_has};
use crate::stand_in::{self, SUSPECT, command_line, dumps, finish, hung, log};
use crate::supervised::{REPORTED, Supervised};

const WATCH: &str = "--watch 50ms";
/// Between two stand-ins in a script, so that no round has the second without the first.
const THEN: &str = " & until [ -e ready.$! ]; do sleep 0.05; done; ";
const KERNEL: &str = "settle";
/// From `cuobjdump -sass`: an instruction in a loop of that kernel.
const IN_LOOP: u64 = 0xa0;

fn module() -> Module {
    Module::load(&fs::read(fixture("ranks/ring.sm_90.cubin")).unwrap(), 1 << 40)
}

/// One block of many goes round the loop.
fn looping(block: u32, counter: u32) -> Dump {
    let module = module();
    let thread = Thread::at(module.address_of(KERNEL) + IN_LOOP).with_register(5, counter);
    let grid = Grid::new(&module, KERNEL, [64, 1, 1], [32, 1, 1]);
    let mut grid = grid.resident(1, |_, _| Some(thread.clone()));
    grid.blocks[0].index[0] = block;
    Dump::of(module, grid)
}

fn idle() -> Dump {
    Dump::of_devices(vec![Device::new(vec![module()], Vec::new())])
}

/// A stand-in that answers with these in turn.
fn showing(sandbox: &Sandbox, name: &str, turns: &[Dump]) -> String {
    for (turn, dump) in turns.iter().enumerate() {
        sandbox.write(&format!("{name}/{turn}"), dump.bytes());
    }
    command_line(&sandbox.path(name), "hang")
}

/// The start of a dump shows that all before it have been judged.
fn wait_for_dumps(sandbox: &Sandbox, pcmap: &mut Supervised, pid: u32, count: usize, most: usize) {
    pcmap.wait_until("it is dumped", |_| {
        let on_disk = dumps(sandbox);
        let left = Vec::from_iter(on_disk.into_iter().filter(|path: &PathBuf| path.exists()));
        assert!(left.len() <= most, "{left:?}");
        log(sandbox, "dumps", pid).len() >= count
    });
}

#[test]
fn a_stuck_job_is_reported_once_and_left_running() {
    let sandbox = Sandbox::new();
    let job = format!("exec {}", command_line(&hung(), "patient"));
    let mut pcmap = Supervised::start(&sandbox, "", WATCH, &job);
    let pid = stand_in::wait_for(&sandbox, 1)[0];
    let next = pcmap.wait_for_reports(1);
    wait_for_dumps(&sandbox, &mut pcmap, pid, 5, 3);
    finish(&sandbox, pid);
    assert_eq!(pcmap.wait().code(), Some(0));
    assert!(log(&sandbox, "signals", pid).is_empty());
    assert_has(&pcmap.stderr(), &["no progress", SUSPECT, "nothing has changed"]);
    assert_eq!(pcmap.stderr().matches(REPORTED).count(), 1);
    assert_eq!(dumps(&sandbox).len(), 2);
    assert_has(&stdout_of(sandbox.program("sh").args(["-c", &next])), &["nothing has changed"]);
}

#[test]
fn a_job_that_moves_or_is_idle_is_never_reported_and_leaves_nothing() {
    let check = |jobs: &[&[Dump]]| {
        let sandbox = Sandbox::new();
        let job =
            |(at, turns): (usize, &&[Dump])| showing(&sandbox, &format!("{at}"), turns) + THEN;
        let script = jobs.iter().enumerate().map(job).collect::<String>() + "wait";
        let mut pcmap = Supervised::start(&sandbox, "", WATCH, &script);
        let pids = stand_in::wait_for(&sandbox, jobs.len());
        pids.iter().for_each(|&pid| wait_for_dumps(&sandbox, &mut pcmap, pid, 4, 2 * jobs.len()));
        pids.iter().for_each(|&pid| finish(&sandbox, pid));
        assert_eq!((pcmap.wait().code(), pcmap.stderr()), (Some(0), String::new()));
        assert!(sandbox.names().iter().all(|name| !name.starts_with("pcmap-dumps")));
    };
    std::thread::scope(|scope| {
        scope.spawn(|| check(&[&[idle()]]));
        scope.spawn(|| check(&[&[looping(0, 0), looping(1, 0)]]));
        // One long loop, whose counter is all that changes.
        scope.spawn(|| check(&[&[looping(0, 1), looping(0, 2)]]));
        // One rank stands still while another works, as during an evaluation.
        scope.spawn(|| check(&[&[looping(0, 0), looping(1, 0)], &[looping(0, 0)]]));
    });
}

#[test]
fn a_damaged_snapshot_is_told_of_once_and_does_not_make_its_process_count_as_still() {
    let sandbox = Sandbox::new();
    let working = showing(&sandbox, "working", &[looping(0, 0)]);
    sandbox.write("working/1", &looping(1, 0).bytes()[..100]);
    let job = format!("{working}{THEN}{} & wait", command_line(&hung(), "hang"));
    let mut pcmap = Supervised::start(&sandbox, "", WATCH, &job);
    let pids = stand_in::wait_for(&sandbox, 2);
    pids.iter().for_each(|&pid| wait_for_dumps(&sandbox, &mut pcmap, pid, 5, 6));
    let said = pcmap.stderr();
    assert_has(&said, &["--watch cannot read its snapshots", "not whole"]);
    assert_eq!(said.matches("pcmap: ").count(), 1, "{said}");
}

#[test]
fn a_job_that_gets_going_again_is_reported_when_it_next_stops() {
    let sandbox = Sandbox::new();
    let turns = [0, 0, 1, 1, 1, 1, 1, 1, 1].map(|block| looping(block, 0));
    let mut pcmap = Supervised::start(&sandbox, "", WATCH, &showing(&sandbox, "turns", &turns));
    pcmap.wait_for_reports(2);
    finish(&sandbox, stand_in::wait_for(&sandbox, 1)[0]);
    assert_eq!(pcmap.wait().code(), Some(0));
    assert_eq!(dumps(&sandbox).len(), 2);
}

#[test]
fn summaries_hold_the_comparison_and_the_idle_rank_and_outlast_a_later_report() {
    let sandbox = Sandbox::new();
    let (stuck, idle) = (command_line(&hung(), "hang"), showing(&sandbox, "idle", &[idle()]));
    let job = format!("RANK=1 {idle}{THEN}RANK=0 {stuck} & wait");
    let mut pcmap = Supervised::start(&sandbox, "", &format!("{WATCH} --summary ranks"), &job);
    assert_eq!(pcmap.wait_for_reports(1), "pcmap hang ranks");
    pcmap.signal(Signal::TERM);
    let later = pcmap.wait_for_reports(2);
    assert_has(&stdout_of(sandbox.program("sh").args(["-c", &later])), &["2 snapshots"]);
    let report = sandbox.json(&["hang", "ranks"]);
    let [stuck, idle] = &report["snapshots"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!([&stuck["label"], &idle["label"]], ["rank0", "rank1"]);
    assert_eq!(stuck["since"]["has_moved"], false);
}

#[test]
fn a_process_that_a_dump_would_end_is_not_dumped() {
    let sandbox = Sandbox::new();
    let stand_in = command_line(&hung(), "hang");
    let job = format!(
        "CUDA_COREDUMP_GENERATION_FLAGS= CUDA_ENABLE_CPU_COREDUMP_ON_EXCEPTION= exec {stand_in}"
    );
    let mut pcmap = Supervised::start(&sandbox, "", &format!("{WATCH} --force"), &job);
    pcmap.wait_until("it says why", |it| it.stderr().contains("would abort"));
    let pid = stand_in::wait_for(&sandbox, 1)[0];
    finish(&sandbox, pid);
    assert_eq!(pcmap.wait().code(), Some(0));
    assert_eq!((log(&sandbox, "dumps", pid).len(), pcmap.stderr().lines().count()), (0, 1));
}
