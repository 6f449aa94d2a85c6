//! Stuck, or only slow?

use pcmap_testkit::dump::{Dump, Grid, Module, Thread};
use serde_json::{Value, json};

use crate::scenes::{self, CONVERGE, RECEIVE, SEND, Scene, USUAL};
use crate::{Job, blamed, list, text};

fn module(rank: u32) -> Module {
    scenes::load(&scenes::cubin("sm_90"), rank)
}

/// Four blocks of `blocks` wait to receive, and the flag holds `value`.
fn waiting(rank: u32, blocks: u32, value: u32, change: impl Fn(&mut Grid)) -> Dump {
    let mut grid = RECEIVE.grid(&module(rank), [4, blocks, 64], value);
    change(&mut grid);
    RECEIVE.dump(module(rank), grid, value)
}

/// The later snapshot, compared. A summary must serve as well as a dump.
fn compared(earlier: &Dump, later: &Dump) -> Value {
    let job = Job::new();
    job.put("earlier.nvcudmp", earlier);
    job.put("later.nvcudmp", later);
    job.summarise(&["earlier.nvcudmp"], "earlier.json");
    job.summarise(&["later.nvcudmp", "--since", "earlier.json"], "compared.json");
    let mut report = job.report(&["later.nvcudmp", "--since", "earlier.nvcudmp"]);
    assert_eq!(report, job.report(&["compared.json"]));
    report["snapshots"][0].take()
}

pub fn verdicts(summary: &Value) -> Vec<String> {
    let verdict = |it: &Value| format!("{} {}", text(&it["kind"]), text(&it["certainty"]));
    list(&summary["findings"]).iter().map(verdict).collect()
}

#[test]
fn a_wait_that_lasts_is_likelier_wherever_in_its_loop_it_is_seen() {
    let moved_in_loop = RECEIVE.dump(module(0), RECEIVE.grid(&module(0), [4, 4, 64], 2), 41);
    let summary = compared(&waiting(0, 4, 41, |_| {}), &moved_in_loop);
    assert_eq!(verdicts(&summary), ["waiting_on_peer likely"]);
    assert_eq!(
        (&summary["since"]["has_moved"], &summary["sites"][0]["role"]),
        (&json!(false), &json!("suspect"))
    );
    assert!(summary["findings"][0]["evidence"].to_string().contains("saw the same value"));
}

#[test]
fn a_changed_value_withdraws_the_finding() {
    let summary = compared(&waiting(0, 4, 41, |_| {}), &waiting(0, 4, 45, |_| {}));
    assert_eq!(verdicts(&summary), ["no_hang_evident likely"]);
    let change =
        "The wait on a poll of `ready` at ring.cu:6 from ring.cu:15 saw 41, and now sees 45.";
    assert_eq!(summary["since"]["changes"], json!([change]));
    assert!(text(&summary["findings"][0]["evidence"][0]).starts_with("Withdrawn: "));
    assert!(list(&summary["sites"]).iter().all(|site| site["role"] == "running"));
}

#[test]
fn finished_blocks_are_named_and_withdraw_the_finding() {
    let replaced = |grid: &mut Grid| (grid.blocks[1].index[0], grid.blocks[2].index[0]) = (4, 5);
    let summary = compared(&waiting(0, 99, 41, |_| {}), &waiting(0, 99, 41, replaced));
    assert_eq!(verdicts(&summary), ["no_hang_evident likely"]);
    let since = &summary["since"];
    assert_eq!(
        [&since["blocks_finished"], &since["blocks_started"], &since["warps_left"]],
        [2, 2, 4]
    );
    assert_eq!(since["changes"][0], "2 blocks of `all_reduce` have finished: 1-2.");
    assert_eq!(since["changes"][1], "2 blocks of `all_reduce` have started: 4-5.");
}

#[test]
fn warps_that_left_their_loop_are_named() {
    let sending = SEND.grid(&module(0), [4, 4, 32], 0);
    let mut later = sending.clone();
    later.blocks[3] = RECEIVE.grid(&module(0), [4, 4, 32], 0).blocks.remove(3);
    let summary = compared(&SEND.dump(module(0), sending, 1), &SEND.dump(module(0), later, 1));
    let left = "1 warp has left the wait on a poll of `drained` at ring.cu:6 from ring.cu:11: warp 0 of block 3.";
    assert_eq!(
        (&summary["since"]["changes"][0], &summary["since"]["warps_left"]),
        (&json!(left), &json!(1))
    );
    assert_eq!(verdicts(&summary), ["no_hang_evident likely"]);
}

#[test]
fn a_plain_loop_becomes_a_suspect_only_if_nothing_leaves_it() {
    let settling = |warps: u32| {
        let pc = module(0).address_of("settle") + CONVERGE;
        let grid = Grid::new(&module(0), "settle", [1, 1, 1], [96, 1, 1]);
        Dump::of(
            module(0),
            grid.resident(1, |_, thread| (thread < 32 * warps).then(|| Thread::at(pc))),
        )
    };
    let still = compared(&settling(3), &settling(3));
    assert_eq!(
        (verdicts(&still), text(&still["sites"][0]["role"])),
        (vec!["no_progress possible".into()], "suspect")
    );
    assert_eq!(still["since"]["loops_computing"], 0);
    let mut counted = settling(3);
    let thread = &mut counted.devices[0].grids[0].blocks[0].threads[32];
    *thread = thread.take().map(|thread| thread.with_register(5, 1));
    // An endless loop may compute too, so the finding stands.
    let computing = compared(&settling(3), &counted);
    assert_eq!(verdicts(&computing), ["no_progress possible"]);
    assert_eq!(computing["since"]["loops_computing"], 1);
    let fewer = compared(&settling(3), &settling(1));
    assert_eq!(verdicts(&fewer), ["no_hang_evident likely"]);
    assert_eq!(
        fewer["since"]["changes"],
        json!(["2 warps have left a loop at ring.cu:28: warp 1-2 of block 0."])
    );
}

#[test]
fn a_fault_stands_and_another_launch_is_progress() {
    assert_eq!(
        verdicts(&compared(&Scene::Working.dump(0), &Scene::Faulted.dump(0))),
        ["fault proved"]
    );
    let job = Job::of([0], |_| Scene::Settling);
    let mut earlier = job.report(&["dumps"]);
    // Every synthetic dump numbers its launches from 1.
    earlier["snapshots"][0]["grids"][0]["id"] = json!(0);
    job.0.write("earlier.json", earlier.to_string());
    job.plant(0, USUAL);
    let summary = job.report(&["dumps", "--since", "earlier.json"])["snapshots"][0].take();
    assert_eq!([&summary["since"]["grids_finished"], &summary["since"]["grids_started"]], [1, 1]);
    assert_eq!(verdicts(&summary), ["no_hang_evident likely"]);
}

#[test]
fn snapshots_of_different_processes_are_not_compared() {
    let summary = compared(&waiting(1, 4, 41, |_| {}), &waiting(0, 4, 41, |_| {}));
    assert_eq!(
        (&summary["since"], text(&summary["notes"][0]["kind"])),
        (&Value::Null, "not_compared")
    );
    assert_eq!(verdicts(&summary), ["waiting_on_peer possible"]);
}

#[test]
fn ranks_are_paired_by_label_and_in_a_job_that_moves_none_is_odd() {
    let job = Job::new();
    let write = |folder: &str, value: &dyn Fn(u32) -> u32| {
        for rank in 0..5 {
            let poll = if rank == 3 { SEND } else { RECEIVE };
            let grid = poll.grid(&module(rank), [2, 2, 64], 0);
            job.put(
                &format!("{folder}/rank{rank}.nvcudmp"),
                &poll.dump(module(rank), grid, value(rank)),
            );
        }
    };
    write("earlier", &|rank| rank);
    write("stuck", &|rank| rank);
    write("moving", &|rank| rank + 1);
    let stuck = job.hang(&["stuck", "--since", "earlier"]).prints("Possible cause: rank3 waits");
    stuck.prints("Neither side has moved").prints("of 5 compared with earlier ones, 0 moved");
    assert_eq!(blamed(&job.report(&["moving"])), ["odd_rank possible rank3"]);
    job.hang(&["moving", "--since", "earlier"]).prints("No rank stands out: All 5 have moved");

    job.hang(&["stuck", "--since", "earlier/rank1.nvcudmp"]).exits(0).warns("for rank[0,2-4]");
    job.hang(&["stuck", "--since", "stuck"]).exits(2).warns("both the earlier and the later");
    job.put("other.nvcudmp", &USUAL.dump(0));
    job.hang(&["stuck", "--since", "other.nvcudmp"])
        .exits(2)
        .warns("no earlier one is labelled rank[0-4]");
}

#[test]
fn one_launch_cannot_have_run_two_kernels() {
    let summary = compared(&Scene::Settling.dump(0), &USUAL.dump(0));
    assert!(text(&summary["notes"][0]["text"]).contains("runs another kernel"), "{summary}");
    assert_eq!(verdicts(&summary), ["waiting_on_peer possible"]);
}

#[test]
fn a_rank_that_moved_is_odd_only_beside_peers_that_were_compared() {
    let job = Job::of(0..5, |_| USUAL);
    job.put("dumps/rank0.nvcudmp", &waiting(0, 4, 41, |_| {}));
    job.put("earlier/rank0.nvcudmp", &waiting(0, 4, 17, |_| {}));
    let odd = || blamed(&job.report(&["dumps", "--since", "earlier"]));
    assert_eq!(odd(), [""; 0]);
    (1..5).for_each(|rank| job.put(&format!("earlier/rank{rank}.nvcudmp"), &USUAL.dump(rank)));
    assert_eq!(odd(), ["odd_rank likely rank0"]);
}
