//! Who waits for whom in the testkit's simulated cases. Each answer follows from the case's source.

mod seen;

use pcmap_testkit::dump::cuda_gdb_command;
use pcmap_testkit::hang::cases::Case;
use pcmap_testkit::{Toolkit, stdout_of};
use serde_json::{Value, json};

use self::seen::Line::{Mark, Text};
use self::seen::{Seen, accepted, awaits_of_block, each};
use crate::{hex, lines, list, sandbox};

const OF_ROOM_OR_PEERS: &[&str] = &["grid_not_resident", "waiting_on_peer"];

fn mbarrier(phase: u32, expected: u32, pending: u32, pending_bytes: i32) -> Value {
    json!({"phase": phase, "expected": expected, "pending": pending, "pending_bytes": pending_bytes})
}

/// The argument's index, and the distance from it.
fn argument(site: &Value) -> (u64, u64) {
    let argument = &site["awaits"]["argument"];
    (argument["index"].as_u64().expect("an argument"), hex(&argument["offset"]))
}

/// What the polled word holds: in memory if the dump has that, or else in the thread's register.
fn polled(seen: &Seen, site: &Value) -> u64 {
    hex(&site["awaits"][if seen.has_global_memory { "value" } else { "last_read" }])
}

fn blocks_returned_early(seen: &Seen, arrived: u64, blocks: u64) {
    let poll = seen.site("poll", Mark("poll"));
    seen.blames("exited_without_arriving", &[poll]);
    seen.is_at_least_likely();
    seen.has_none_of(OF_ROOM_OR_PEERS);
    seen.says(&[], &["at most", "cooperative"]);
    assert_eq!((&poll["awaits"]["symbol"], polled(seen, poll)), (&json!("arrived"), arrived));
    assert_eq!(accepted(&poll["awaits"], &[blocks - 1, blocks, blocks + 1]), [blocks, blocks + 1]);
    // The pollers themselves would add again in the next step.
    seen.is_released(poll, Mark("arrive"), &["exited", "waiting"]);
    seen.has_no_running_releaser(poll);
    assert_eq!(seen.site("barrier", Mark("barrier_end"))["role"], "victim");
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn the_last_block_returned_before_a_handmade_barrier() {
    each("jacobi_last_returned", |seen| blocks_returned_early(seen, 263, 264));
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn two_of_eight_blocks_returned_before_a_handmade_barrier() {
    each("jacobi_six_of_eight", |seen| blocks_returned_early(seen, 6, 8));
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn cuda_gdb_does_not_blame_the_launch_for_blocks_that_returned() {
    let (sandbox, toolkit) = (sandbox(), Toolkit::newest());
    let (_, state) = Case::named("jacobi_six_of_eight").states().next().unwrap();
    state.dump.write(&sandbox.path("core"));
    sandbox.write("pcmap.gdb", stdout_of(&mut sandbox.command(&["gdb-script"])));
    let plain =
        cuda_gdb_command(&toolkit, &sandbox.path("core"), &["source pcmap.gdb", "pcmap-hang"]);
    let folder = std::path::Path::new(env!("CARGO_BIN_EXE_pcmap")).parent().unwrap();
    let mut gdb = sandbox.program(plain.get_program());
    gdb.args(plain.get_args()).env("PATH", format!("{}:/usr/bin:/bin", folder.display()));
    let report = stdout_of(&mut gdb);
    assert!(report.contains(&format!("solver.cu:{}", state.stage.line("poll"))), "{report}");
    assert!(!report.contains("at most") && !report.contains("another GPU"), "{report}");
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn the_last_block_returned_before_grid_sync() {
    each("coop_last_returned", |seen| {
        let poll = seen.site("poll", Mark("grid_sync"));
        seen.blames("exited_without_arriving", &[poll]);
        seen.is_at_least_likely();
        seen.has_none_of(OF_ROOM_OR_PEERS);
        seen.says(&["263"], &["at most"]);
        // The arrivals add up to 2^31, and one is missing.
        assert_eq!(polled(seen, poll), 0x7fff_ffff);
        seen.is_released(poll, Mark("grid_sync"), &["exited"]);
    });
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn one_lane_loops_on_a_nan() {
    each("newton_nan", |seen| {
        let lane = &seen.sites()[0];
        seen.blames("stuck_lanes", &[lane]);
        assert_eq!((&lane["wait"], &lane["threads"]), (&json!("loop"), &json!(1)));
        let is_at = |mark| seen.is_at(&lane["location"], Mark(mark));
        assert!(is_at("newton_test") || is_at("newton_step"));
        assert!(seen.sites()[1..].iter().all(|site| site["role"] == "victim"));
        // One snapshot can't prove that a loop has no end.
        assert_ne!(seen.findings()[0]["certainty"], "proved");
        seen.says(&["37", "nan"], &[]);
    });
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn blocks_are_in_different_calls_of_one_barrier() {
    each("reused_barrier", |seen| {
        let [first, second] = ["first_meet", "second_meet"].map(|it| seen.site("poll", Mark(it)));
        seen.blames("wait_cycle", &[first]);
        seen.has_none_of(OF_ROOM_OR_PEERS);
        seen.says(&["call"], &[]);
        assert_eq!((&first["members"][0]["blocks"], &second["blocks"]), (&json!("5"), &json!(63)));
        for poll in [first, second] {
            assert_eq!(accepted(&poll["awaits"], &[0, 1, 0xffff_ffff]), [0]);
            assert_eq!(argument(poll), (0, 0));
        }
        assert_eq!(polled(seen, second), 0xffff_ffff);
        seen.waits_for(second, Mark("arrive"), first);
    });
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn another_grid_holds_the_room() {
    each("two_grids", |seen| {
        let [runners, dealers] =
            ["runner_poll", "dealer_poll"].map(|it| seen.site("poll", Mark(it)));
        seen.blames("grid_not_resident", &[]);
        seen.has_none_of(&["waiting_on_peer", "exited_without_arriving"]);
        seen.says(&["dealer"], &["at most 68"]);
        assert_eq!((argument(runners), argument(dealers)), ((0, 0), (1, 0)));
        assert_eq!(accepted(&runners["awaits"], &[1, 2, 3]), [2, 3]);
        assert_eq!(accepted(&dealers["awaits"], &[0, 1, 2]), [1, 2]);
        let address = |block| hex(&awaits_of_block(runners, block)["address"]);
        assert_eq!(address(67) - address(0), 67 * 8);
        seen.waits_for(runners, Mark("deal"), dealers);
        // Resident runners reach this line too, though for other words of the queue.
        seen.is_released(dealers, Mark("runner_done"), &["not_started", "waiting"]);
    });
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn a_group_that_waits_for_registers_is_no_victim_of_an_mbarrier() {
    each("register_pool", |seen| {
        let pool = seen.site("register_pool", Mark("increase"));
        let blamed = list(&seen.findings()[0], "sites");
        assert!(blamed.iter().any(|index| seen.sites()[index.as_u64().unwrap() as usize] == *pool));
        assert_eq!((&pool["role"], &pool["awaits"]["registers"]), (&json!("suspect"), &json!(232)));
        assert_eq!(pool["members"], json!([{"blocks": "0-1", "warps": "8-11"}]));
        // 24 + 232 + 232 registers fit in 3 times 168.
        assert_ne!(seen.findings()[0]["certainty"], "proved");
        let releasers = list(pool, "released_by");
        assert!(releasers.iter().all(|it| seen.is_at(&it["location"], Mark("decrease"))));
        seen.is_released(pool, Mark("decrease"), &["exited"]);
    });
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn an_mbarrier_and_a_named_barrier_hold_each_other_up() {
    each("attend_cycle", |seen| {
        let consumers = seen.site("mbarrier", Mark("await_full"));
        let producers = seen.site("barrier", Mark("producer_sync"));
        seen.blames("wait_cycle", &[consumers, producers]);
        // A healthy round looks the same just after `bar.arrive` has opened the barrier.
        nothing_is_likely(seen);
        seen.says(&[], &["expect_tx"]);
        assert_eq!(consumers["awaits"]["mbarrier"], mbarrier(0, 64, 64, 0));
        seen.waits_for(consumers, Mark("arrive_full"), producers);
        seen.waits_for(producers, Mark("consumer_sync"), consumers);
    });
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn warps_left_without_arriving_at_a_named_barrier() {
    each("attend_exited", |seen| {
        let producers = seen.site("barrier", Mark("producer_sync"));
        seen.blames("exited_without_arriving", &[producers]);
        // They may have opened it by `bar.arrive` on their way out.
        nothing_is_likely(seen);
        seen.has_none_of(&["barrier_count"]);
        assert_eq!(producers["awaits"]["count"], 192);
        seen.is_released(producers, Mark("consumer_sync"), &["exited"]);
    });
}

#[test]
#[ignore = "needs a CUDA toolkit and Triton"]
fn a_gluon_mbarrier_has_too_high_a_count() {
    each("gluon_count", |seen| {
        let producer = seen.site("mbarrier", Text("wait(empty"));
        let consumer = seen.site("mbarrier", Text("wait(full"));
        seen.blames("wait_cycle", &[producer, consumer]);
        seen.is_at_least_likely();
        seen.says(&[], &["expect_tx"]);
        assert_eq!(producer["awaits"]["mbarrier"], mbarrier(0, 2, 1, 0));
        assert_eq!(consumer["awaits"]["mbarrier"], mbarrier(1, 1, 1, 0));
        for site in [producer, consumer] {
            assert_eq!(site["awaits"]["stage"], json!({"index": 0, "of": 2}));
        }
        seen.waits_for(producer, Text("arrive(empty"), consumer);
        seen.waits_for(consumer, Text("arrive(full"), producer);
        let init = &producer["initialized_at"];
        assert!(seen.is_at(init, Text("init(empty")), "{:?}", lines(init));
    });
}

/// The main loop's waits: the producer's and the consumers'.
fn gemm_waits<'a>(seen: &'a Seen) -> [&'a Value; 2] {
    ["pipeline.producer_acquire(", "pipeline.consumer_wait("]
        .map(|it| seen.site("mbarrier", Text(it)))
}

#[test]
#[ignore = "needs a CUDA toolkit and CUTLASS"]
fn cutlass_blocks_are_stuck_at_different_stages() {
    each("gemm_cycle", |seen| {
        let [producers, consumers] = gemm_waits(seen);
        seen.blames("wait_cycle", &[producers, consumers]);
        seen.is_at_least_likely();
        seen.says(&[], &["and others"]);
        // A count in the prose is that of some sites together, in all or in one block.
        let threads = Vec::from_iter(seen.sites().iter().map(|it| it["threads"].as_u64().unwrap()));
        let sums = threads
            .iter()
            .fold(vec![0], |sums, more| sums.iter().flat_map(|sum| [*sum, sum + more]).collect());
        let prose = seen.prose();
        for (at, _) in prose.match_indices(" threads") {
            let word = prose[..at].rsplit([' ', '"']).next().unwrap().replace(',', "");
            let fits = |count: u64| sums.contains(&count) || sums.contains(&(count * 8));
            assert!(word.parse().ok().is_none_or(fits), "no sites have {word} threads");
        }
        seen.waits_for(producers, Text("pipeline.consumer_release("), consumers);
        seen.waits_for(consumers, Text("pipeline.producer_acquire("), producers);
        for cluster in 0..4 {
            // The second block's producer runs three stages further, and sends its half of B.
            for (site, rank, array, stage, state) in [
                (producers, 0, 0x420, cluster, Some(mbarrier(0, 4, 1, 0))),
                (consumers, 0, 0x400, cluster, Some(mbarrier(1, 1, 1, -8192))),
                (producers, 1, 0x420, (cluster + 3) % 4, None),
                (consumers, 1, 0x400, cluster, Some(mbarrier(1, 1, 0, 8192))),
            ] {
                let awaits = awaits_of_block(site, 2 * cluster + rank);
                assert_eq!(hex(&awaits["address"]) & 0xff_ffff, array + 8 * stage, "{awaits}");
                assert_eq!(awaits["stage"], json!({"index": stage, "of": 4}));
                assert!(state.is_none_or(|state| awaits["mbarrier"] == state), "{awaits}");
            }
        }
    });
}

#[test]
#[ignore = "needs a CUDA toolkit and CUTLASS"]
fn a_cutlass_block_waits_for_a_peer_that_has_exited() {
    each("gemm_peer_exited", |seen| {
        let [producer, consumers] = gemm_waits(seen);
        seen.blames("exited_without_arriving", &[producer]);
        seen.is_at_least_likely();
        seen.has_none_of(OF_ROOM_OR_PEERS);
        let prose = seen.prose();
        assert!(
            prose.contains("block 3") || prose.contains("(3,0,0)"),
            "it does not name the peer"
        );
        // Its own two groups of consumers have released the stage.
        assert_eq!(producer["awaits"]["mbarrier"], mbarrier(0, 4, 2, 0));
        assert_eq!(producer["awaits"]["stage"], json!({"index": 0, "of": 4}));
        seen.waits_for(consumers, Text("pipeline.producer_acquire("), producer);
    });
}

/// Every thread is in one poll, of one of these arguments.
fn all_poll(seen: &Seen, threads: u64, marks: &[&'static str], arguments: &[u64]) {
    let [poll] = seen.sites() else { panic!("there is more than one site") };
    assert_eq!((&poll["wait"], &poll["threads"]), (&json!("poll"), &json!(threads)));
    assert!(marks.iter().any(|mark| seen.is_at(&poll["location"], Mark(mark))));
    assert!(arguments.contains(&argument(poll).0));
    seen.says(&[], &["waits for nothing"]);
    assert!(seen.causes().iter().all(|finding| finding["certainty"] != "proved"));
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn a_loop_whose_work_is_predicated_off_is_a_poll() {
    each("poll_queue", |seen| all_poll(seen, 256, &["queue_poll", "done_poll"], &[0, 3]));
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn a_server_with_no_request_polls() {
    each("poll_serve", |seen| {
        all_poll(seen, 128, &["serve_poll"], &[0]);
        assert_eq!(accepted(&seen.sites()[0]["awaits"], &[0, 1]), [1]);
    });
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn taking_and_returning_a_semaphore_is_a_poll() {
    each("poll_sem", |seen| all_poll(seen, 256, &["semaphore"], &[0]));
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn a_lock_whose_holder_is_about_to_unlock_has_no_cause() {
    each("healthy_lanelock", |seen| {
        assert_eq!(seen.causes(), [&Value::Null; 0]);
        seen.is_released(seen.site("lock", Mark("lock")), Mark("unlock"), &["running"]);
    });
}

fn nothing_is_likely(seen: &Seen) {
    assert!(seen.causes().iter().all(|finding| finding["certainty"] == "possible"));
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn a_copy_in_flight_is_no_likely_cause() {
    each("healthy_tma", |seen| {
        nothing_is_likely(seen);
        let awaits = &seen.site("mbarrier", Mark("copy_wait"))["awaits"];
        assert_eq!(awaits["mbarrier"], mbarrier(0, 256, 0, 4096));
    });
}

#[test]
#[ignore = "needs a CUDA toolkit and CUTLASS"]
fn cutlass_with_loads_in_flight_is_no_likely_cause() {
    each("healthy_gemm", |seen| {
        nothing_is_likely(seen);
        seen.has_none_of(&["wait_cycle", "exited_without_arriving"]);
        // A stage is a tile of A and one of B, each 128 by 64 halves.
        let [_, consumers] = gemm_waits(seen);
        assert_eq!(consumers["awaits"]["mbarrier"], mbarrier(1, 1, 0, 2 * 128 * 64 * 2));
    });
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn a_partly_resident_grid_whose_producer_runs_has_no_cause() {
    each("healthy_worker", |seen| {
        assert_eq!(seen.causes(), [&Value::Null; 0]);
        let poll = seen.site("poll", Mark("worker_poll"));
        assert_eq!((argument(poll), accepted(&poll["awaits"], &[0, 1])), ((0, 0), vec![1]));
        seen.is_released(poll, Mark("publish"), &["running"]);
    });
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn grid_sync_waits_for_no_outside_writer() {
    each("healthy_coop", |seen| {
        assert_eq!(seen.site("poll", Mark("grid_sync"))["blocks"], 8);
        nothing_is_likely(seen);
        seen.has_none_of(OF_ROOM_OR_PEERS);
        seen.says(&[], &["host", "another gpu"]);
    });
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn grid_sync_with_a_block_on_its_way_has_no_cause() {
    each("healthy_coop_late", |seen| {
        assert_eq!(seen.causes(), [&Value::Null; 0]);
        seen.is_released(seen.site("poll", Mark("grid_sync")), Mark("grid_sync"), &["running"]);
    });
}
