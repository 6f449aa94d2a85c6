//! NCCL's names on `ring.cu`'s summaries. `nccl_waits.rs` has the same around NCCL's own code.

use serde_json::{Value, json};

use crate::edits::{by_block, hex, needing, polling};
use crate::{Job, blamed, group_sizes, text};

const GENERIC: &str = "_Z21ncclDevKernel_Generic24ncclDevKernelArgsStorageILm4096EE";
const ALL_REDUCE: &str = "_Z41ncclDevFunc_AllReduce_Sum_f32_RING_SIMPLEv";

/// The poll is at `offset` in `function`, and the other sites are in the kernel.
fn inside(summary: &Value, kernel: &str, function: &str, offset: u64) -> Value {
    let mut summary = summary.clone();
    summary["grids"][0]["kernel"] = json!(kernel);
    for (index, site) in summary["sites"].as_array_mut().unwrap().iter_mut().enumerate() {
        let (at, name) = (&mut site["location"], if index == 0 { function } else { kernel });
        (at["kernel"], at["function"], at["source"]) = (json!(name), json!(name), Value::Null);
    }
    summary["sites"][0]["location"]["offset"] = hex(offset);
    summary
}

#[test]
fn one_snapshot_names_the_collective_that_runs_and_each_blocks_step() {
    let job = Job::new();
    let steps = by_block(&polling(&job), &[("0-2", 8), ("3", 12)]);
    let kernel = "ncclDevKernel_Broadcast_RING_LL";
    job.write_ranks("one.json", [inside(&steps, kernel, ALL_REDUCE, 0x100)]);
    let lines = "\
NCCL all-reduce (sum, float32, ring, Simple protocol)
  blocks 0-2 wait for step 8, and have seen step 7
  block 3 waits for step 12, and has seen step 11
";
    let run = job.hang(&["one.json", "--html", "page"]).prints(lines);
    assert!(!run.stdout.contains("NCCL broadcast"), "{}", run.stdout);
    let page = std::fs::read_to_string(job.0.path("page")).unwrap();
    assert!(lines.lines().all(|line| page.contains(line.trim())), "{page}");

    job.write_ranks("one.json", [inside(&steps, kernel, kernel, 0x100)]);
    job.hang(&["one.json"]).prints("NCCL broadcast (ring, LL protocol)\n  blocks 0-2");
    job.write_ranks("one.json", [inside(&steps, kernel, "helper", 0x100)]);
    job.hang(&["one.json"])
        .prints("NCCL broadcast (ring, LL protocol), by the kernel's name alone");
}

#[test]
fn another_wait_of_one_collective_is_not_odd_and_another_collective_is() {
    let job = Job::new();
    let base = polling(&job);
    let report = |fourth: Value, fifth: Option<Value>| {
        let mut ranks = vec![inside(&base, GENERIC, ALL_REDUCE, 0x100); 8];
        ranks[4] = fourth;
        fifth.into_iter().for_each(|fifth| ranks[5] = fifth);
        job.write_ranks("all.json", ranks);
        job.report(&["all.json"])
    };
    let elsewhere = inside(&base, GENERIC, ALL_REDUCE, 0x900);
    let found = report(elsewhere.clone(), None);
    assert_eq!((blamed(&found), group_sizes(&found)), (vec![], vec![8]));
    let found = report(elsewhere, Some(Value::Null));
    assert_eq!(blamed(&found), ["missing_rank likely rank5"]);
    assert_eq!(found["findings"][0]["kind"], "missing_rank");

    let named = "ncclDevKernel_AllReduce_f32_RING";
    for same in [
        inside(&base, "ncclDevKernel_SendRecv", ALL_REDUCE, 0x900),
        inside(&base, named, named, 0x40),
    ] {
        assert_eq!(blamed(&report(same, None)), [""; 0]);
    }
    let other = inside(&base, GENERIC, "ncclDevFunc_AllReduce_Sum_f16_RING_SIMPLE", 0x100);
    let found = report(other.clone(), None);
    assert_eq!(blamed(&found), ["odd_rank likely rank4"]);
    assert_eq!(
        text(&found["findings"][0]["text"]),
        "rank4 waits in NCCL all-reduce (sum, float16, ring, Simple protocol), while 7 others wait in NCCL all-reduce (sum, float32, ring, Simple protocol), on a poll."
    );
    assert_eq!(
        blamed(&report(other, Some(Value::Null))),
        ["missing_rank likely rank5", "odd_rank likely rank4"]
    );
}

#[test]
fn steps_are_compared_only_at_one_wait_and_not_between_pairs_of_ranks() {
    let job = Job::new();
    let base = polling(&job);
    let blamed = |function, offset| {
        let one = |step, offset| inside(&needing(&base, "ge", step, 5), GENERIC, function, offset);
        job.write_ranks("all.json", [one(8, 0x100), one(7, offset), one(8, 0x100), one(8, 0x100)]);
        blamed(&job.report(&["all.json"])).concat()
    };
    assert_eq!(blamed(ALL_REDUCE, 0x100), "odd_rank possible rank1");
    assert_eq!(blamed(ALL_REDUCE, 0x900), "");
    assert_eq!(blamed("ncclDevFunc_SendRecv", 0x100), "");
}
