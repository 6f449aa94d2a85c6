//! Waits as people write them, and loops that only look like waits.

use std::collections::BTreeSet;

use pcmap_testkit::Toolkit;
use pcmap_testkit::dump::{Device, Dump, Thread};
use pcmap_testkit::hang::idioms::{
    IN_LIBRARY_FUNCTIONS, WAITING, WORKING, thread_at_each_instruction,
};
use pcmap_testkit::hang::stage::{LIBRARY, Stage, WAITS, loop_around};
use serde_json::Value;

use crate::{analyse, digest, findings, lines, list};

/// The sites of a grid at which threads go round until something happens.
pub fn spins(snapshot: &Value, grid: usize) -> Vec<&Value> {
    let spins = |site: &&Value| match site["wait"].as_str().unwrap() {
        "none" | "barrier" | "warp_sync" | "cluster_barrier" => false,
        "loop" => site["role"] == "suspect",
        _ => true,
    };
    list(snapshot, "sites").iter().filter(|site| site["grid"] == grid).filter(spins).collect()
}

fn check_idioms(stage: &Stage, is_debug: bool) {
    let waiting =
        WAITING.iter().filter(|(name, _)| !(is_debug && IN_LIBRARY_FUNCTIONS.contains(name)));
    let kernels: Vec<(&str, Option<&str>)> = waiting
        .map(|&(name, wait)| (name, Some(wait)))
        .chain(WORKING.map(|name| (name, None)))
        .collect();
    let grids =
        kernels.iter().map(|(name, _)| thread_at_each_instruction(stage.kernel(name).unwrap()));
    let mut device = Device::new(vec![stage.module.clone()], grids.collect());
    device.sms = device.grids.iter().map(|grid| grid.blocks.len() as u32).sum();
    let snapshot = analyse(&Dump::of_devices(vec![device]));
    for (grid, (name, wait)) in kernels.into_iter().enumerate() {
        let found = |site: &&Value| {
            (site["wait"].as_str().unwrap().to_owned(), *lines(&site["location"]).last().unwrap())
        };
        let found: BTreeSet<_> = spins(&snapshot, grid).iter().map(found).collect();
        let expected = BTreeSet::from_iter(wait.map(|wait| (wait.to_owned(), stage.line(name))));
        assert_eq!(found, expected, "{} {name}", stage.name);
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn idioms_are_told_from_their_look_alikes() {
    for (toolkit, arch) in Toolkit::all().iter().rev().zip(["sm_90a", "sm_120", "sm_80"]) {
        check_idioms(&Stage::build(toolkit, LIBRARY, arch, "-lineinfo"), false);
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn a_location_calls_no_working_loop_a_wait() {
    let cubin = Toolkit::newest().build(
        &[LIBRARY],
        &["-cubin", "-lineinfo", "-arch=sm_90a", "-std=c++17"],
        "out.cubin",
    );
    let run = crate::sandbox().run(&["disasm", cubin.to_str().unwrap(), "--json", "--no-tools"]);
    let polls = run.documents().into_iter().filter(|it| it["loop"]["poll"].is_string());
    let kernels: BTreeSet<_> = polls.map(|it| it["kernel"].as_str().unwrap().to_owned()).collect();
    let has_poll = |name: &str| kernels.contains(name);
    assert!(!WORKING.into_iter().any(has_poll), "{kernels:?}");
    assert!(WAITING.iter().filter(|(name, _)| has_poll(name)).count() >= 12, "{kernels:?}");
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn idioms_are_told_apart_in_a_debug_build() {
    check_idioms(&Stage::build(&Toolkit::newest(), LIBRARY, "sm_90a", "-G"), true);
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn threads_inside_a_debug_builds_atomic_are_at_the_lock_that_calls_it() {
    let stage = Stage::build(&Toolkit::newest(), WAITS, "sm_90a", "-G");
    let k = stage.kernel("spin_lock").unwrap();
    let call = k.find("spin_lock", "CALL");
    let named = |part: &str| stage.functions.iter().find(|function| function.name.contains(part));
    let [wrapper, atomic] = ["9atomicCAS", "__iAtomicCAS"]
        .map(|part| stage.kernel(&named(part).unwrap().name).unwrap());
    let deep = Thread::at(atomic.entry() + atomic.next(0, "ATOM"))
        .returning_to(wrapper.entry() + wrapper.next(0, "CALL") + 16)
        .returning_to(k.entry() + call + 16);
    let spin = loop_around(k.function, call).unwrap();
    let grid = k.grid(1, 96).resident(1, |_, thread| {
        Some(if thread < 32 { deep.clone() } else { k.spinning(&spin, thread / 32) })
    });
    let snapshot = analyse(&Dump::of(stage.module.clone(), grid));
    let [site] = list(&snapshot, "sites") else { panic!("{}", digest(&snapshot)) };
    assert_eq!(
        (site["wait"].as_str(), lines(&site["location"])),
        (Some("lock"), vec![stage.line("spin_lock")])
    );
    assert_eq!(findings(&snapshot), ["unanswered_wait possible"]);
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn one_wait_that_two_calls_lead_to_is_two_sites() {
    let stage = Stage::build(&Toolkit::newest(), WAITS, "sm_90a", "-lineinfo");
    let k = stage.kernel("callee_poll").unwrap();
    let spin = k.spin("await", "LDG");
    let grid = k.grid(1, 96).resident(1, |_, thread| {
        let call = k.find(if thread < 32 { "first_call" } else { "second_call" }, "CALL");
        Some(k.spinning(&spin, thread / 32).returning_to(k.entry() + call + 16))
    });
    let snapshot = analyse(&Dump::of(stage.module.clone(), grid));
    let path = |site: &Value| {
        (
            site["threads"].as_u64().unwrap(),
            lines(&site["location"])[0],
            lines(&site["callers"][0])[0],
        )
    };
    let paths = Vec::from_iter(list(&snapshot, "sites").iter().map(path));
    let poll = stage.line("await");
    assert_eq!(
        paths,
        [(64, poll, stage.line("second_call")), (32, poll, stage.line("first_call"))]
    );
}
