//! `--since` with what a wait needs, and who would end it.

use pcmap_testkit::fixture;
use serde_json::{Value, json};

use crate::edits::{blaming, by_block, cycle, hex, mbarrier, needing, polling, with_awaits};
use crate::scenes::{self, RECEIVE};
use crate::since::verdicts;
use crate::{Job, list, text};

fn compared(job: &Job, earlier: &Value, later: &Value) -> Value {
    job.write_ranks("earlier.json", [earlier.clone()]);
    job.write_ranks("later.json", [later.clone()]);
    job.report(&["later.json", "--since", "earlier.json"])["snapshots"][0].take()
}

fn evidence(summary: &Value) -> String {
    Vec::from_iter(list(&summary["findings"][0]["evidence"]).iter().map(text)).join("\n")
}

#[test]
fn another_target_stage_or_mbarrier_state_is_movement() {
    let job = Job::new();
    let (poll, cycle) = (needing(&polling(&job), "ge", 8, 6), cycle(&job));
    let changed = |fields| with_awaits(&cycle, fields);
    for (earlier, later, change) in [
        (&poll, needing(&poll, "ge", 12, 6), "needed at least 8, and now needs at least 12."),
        (&poll, by_block(&poll, &[("0-1", 20), ("2-3", 30)]), "now needs at least 20."),
        (&cycle, changed(json!({"stage": {"index": 3, "of": 4}})), "from stage 2 to stage 3."),
        (
            &cycle,
            changed(json!({"mbarrier": mbarrier(4, 0)})),
            "lacked 1 arrival, and now lacks 4.",
        ),
        (&cycle, changed(json!({"mbarrier": mbarrier(1, 64)})), "0 bytes pending, and now has 64."),
    ] {
        let summary = compared(&job, earlier, &later);
        assert!(text(&summary["since"]["changes"][0]).ends_with(change), "{}", summary["since"]);
        assert_eq!(verdicts(&summary), ["no_hang_evident likely"], "{change}");
    }
    assert_eq!(compared(&job, &poll, &needing(&poll, "gt", 7, 6))["since"]["has_moved"], false);
}

#[test]
fn a_block_that_moves_does_not_clear_a_cycle_in_the_others() {
    let job = Job::new();
    let staged = |last: u32| {
        let mut summary = cycle(&job);
        let entry = |blocks, index| json!({"blocks": blocks, "stage": {"index": index, "of": 4}});
        summary["sites"][0]["awaits_by_block"] = json!([entry("0-2", 2), entry("3", last)]);
        summary
    };
    let summary = compared(&job, &staged(0), &staged(1));
    assert!(
        text(&summary["since"]["changes"][0]).ends_with("from stage 0 to stage 1, in block 3.")
    );
    assert_eq!(
        (verdicts(&summary), &summary["since"]["has_moved"]),
        (vec!["wait_cycle possible".into()], &json!(true))
    );
}

#[test]
fn where_nothing_moved_each_wait_is_told_with_what_it_lacks() {
    let job = Job::new();
    let mut stuck = cycle(&job);
    let summary = compared(&job, &stuck, &stuck);
    assert_eq!(verdicts(&summary), ["wait_cycle likely"]);
    let lacks = "from ring.cu:15 still lacks ring.cu:16, which lies beyond the wait on an mbarrier at ring.cu:16.";
    assert!(evidence(&summary).contains(lacks), "{}", evidence(&summary));

    stuck = blaming(&stuck, "exited_without_arriving", &[0]);
    for (threads, verdict, who) in [
        ("exited", "likely", "which no live thread can reach."),
        ("not_started", "likely", "which only blocks that have not started can reach."),
        ("running", "possible", "may only be in a long loop."),
    ] {
        let releaser = &mut stuck["sites"][0]["released_by"][0];
        (releaser["threads"], releaser["site"]) = (json!(threads), Value::Null);
        let summary = compared(&job, &stuck, &stuck);
        assert_eq!(verdicts(&summary), [format!("exited_without_arriving {verdict}")]);
        assert!(evidence(&summary).ends_with(who), "{}", evidence(&summary));
    }
    stuck["sites"][0]["released_by"] = json!([]);
    assert!(
        evidence(&compared(&job, &stuck, &stuck)).ends_with("no code in the snapshot can end it.")
    );
}

#[test]
fn time_rules_out_a_copy_in_flight_and_not_a_loop_that_computes() {
    let job = Job::new();
    let copy = blaming(
        &with_awaits(&cycle(&job), json!({"mbarrier": mbarrier(0, 4096)})),
        "mbarrier_wait",
        &[0],
    );
    let summary = compared(&job, &copy, &copy);
    assert_eq!(verdicts(&summary), ["mbarrier_wait likely"]);
    assert!(
        evidence(&summary).contains("still lacks 4096 bytes. A copy that was in flight would have")
    );
    assert!(text(&summary["findings"][0]["fix"]).contains("expect_tx"));

    let base = blaming(&polling(&job), "stuck_lanes", &[0]);
    let looping = |hash: Option<u64>| {
        let mut summary = base.clone();
        let site = &mut summary["sites"][0];
        (site["wait"], site["awaits"], site["register_hash"]) =
            (json!("loop"), Value::Null, hash.map(hex).into());
        summary
    };
    for (hash, verdict, why) in [
        (Some(1), "likely", "it is not merely slow."),
        (Some(2), "possible", "the loop is long, or endless."),
        (None, "possible", "the loop may only be long."),
    ] {
        let summary = compared(&job, &looping(Some(1)), &looping(hash));
        assert_eq!(verdicts(&summary), [format!("stuck_lanes {verdict}")]);
        assert!(evidence(&summary).ends_with(why), "{}", evidence(&summary));
    }
}

#[test]
fn what_an_older_release_told_differently_is_no_movement() {
    let job = Job::new();
    let old = polling(&job);
    let edited = |fields: Value| {
        let mut summary = old.clone();
        summary["sites"][0].as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        summary
    };
    let mut elsewhere = edited(json!({"wait": "loop", "awaits": null, "pcs": ["0x10"]}));
    elsewhere["sites"][0]["location"]["offset"] = json!("0x1f0");
    let shared = |address| with_awaits(&old, json!({"space": "shared", "address": hex(address)}));
    for (index, (a, b)) in [
        (old.clone(), needing(&old, "ge", 8, 6)),
        (old.clone(), by_block(&old, &[("0", 90), ("1-3", 7)])),
        (old.clone(), elsewhere),
        (old.clone(), edited(json!({"wait": "none", "awaits": null, "members": []}))),
        (old.clone(), edited(json!({"wait": "unknown", "awaits": null}))),
        (old.clone(), shared(0x400)),
        (shared(0x100_0400), shared(0x400)),
    ]
    .iter()
    .enumerate()
    {
        for (earlier, later) in [(a, b), (b, a)] {
            let since = &compared(&job, earlier, later)["since"];
            assert_eq!(since["has_moved"], false, "case {index}: {since}");
        }
    }
    // Code that is not understood may be a loop.
    let unknown = |pc| edited(json!({"wait": "unknown", "awaits": null, "pcs": [pc]}));
    assert_eq!(
        compared(&job, &unknown("0x10"), &unknown("0x20"))["since"]["has_moved"],
        Value::Null
    );
}

#[test]
fn the_version_1_file_shows_no_movement_against_a_new_summary_of_the_same_state() {
    let job = Job::new();
    let kept: Value =
        serde_json::from_slice(&std::fs::read(fixture("ranks/version-1.json")).unwrap()).unwrap();
    let mut old = kept["snapshots"][0].clone();
    let module = scenes::load(&scenes::cubin("sm_90"), 0);
    let size = |field: &str| old["grids"][0][field][0].as_u64().unwrap() as u32;
    let grid = RECEIVE.grid(&module, [size("grid_dim"), size("grid_dim"), size("block_dim")], 0);
    job.put("now.nvcudmp", &RECEIVE.dump(module, grid, 41));
    let new = job.report(&["now.nvcudmp"])["snapshots"][0].take();
    (old["since"], old["grids"][0]["id"]) = (Value::Null, new["grids"][0]["id"].clone());
    for (earlier, later) in [(&old, &new), (&new, &old)] {
        let summary = compared(&job, earlier, later);
        assert_eq!(summary["since"]["has_moved"], false, "{summary}");
    }
}
