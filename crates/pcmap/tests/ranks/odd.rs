//! Who is blamed, and who is not.

use crate::scenes::{self, BROADCAST, RECEIVE_SM_80, SEND, Scene, USUAL};
use crate::{Job, blamed, group_sizes, list, text};

const NOBODY: [&str; 0] = [];

#[test]
fn among_512_dumps_each_kind_of_odd_rank_is_named_first_and_a_uniform_set_blames_nobody() {
    let job = Job::of(0..512, |_| USUAL);
    let uniform = job.report(&["dumps"]);
    assert_eq!((blamed(&uniform), group_sizes(&uniform)), (vec![], vec![512]));
    let addresses = list(&uniform["snapshots"]).iter().map(|it| text(&it["sites"][0]["pcs"][0]));
    assert_eq!(addresses.collect::<std::collections::HashSet<_>>().len(), 512);
    job.hang(&["dumps"]).prints("No rank stands out: All 512 look alike.").prints("rank[0-511]");

    for (rank, scene, difference) in [
        (37, Scene::Waits(BROADCAST), "rank37 runs another kernel (`broadcast`), while 511 others"),
        (
            0,
            Scene::Waits(SEND),
            "rank0 waits at another site (a poll of `drained` at ring.cu:6 from ring.cu:11)",
        ),
        (511, Scene::Faulted, "at ring.cu:13, while 511 others wait in `all_reduce`"),
        (256, Scene::Idle, "rank256 has no kernel running, while 511 others"),
        (100, Scene::Working, "rank100 is still at work in `all_reduce`"),
    ] {
        job.plant(rank, scene);
        let report = job.report(&["dumps"]);
        // It may be at another step of the same collective, or only slow.
        let is_doubted = [0, 100].contains(&rank);
        let certainty = if is_doubted { "possible" } else { "likely" };
        assert_eq!(blamed(&report), [format!("odd_rank {certainty} rank{rank}")]);
        assert_eq!(group_sizes(&report), [511, 1]);
        let first = text(&report["findings"][0]["text"]);
        assert!(
            first.starts_with(&format!("rank{rank} ")) && first.contains(difference),
            "{first}"
        );
        job.plant(rank, USUAL);
    }

    for rank in [37, 511] {
        std::fs::remove_file(job.0.path(&format!("dumps/rank{rank}.nvcudmp"))).unwrap();
    }
    assert_eq!(blamed(&job.report(&["dumps"])), ["missing_rank likely rank37"]);
    let run = job.hang(&["dumps", "--expect", "512"]).exits(0);
    run.prints("Likely cause: rank[37,511] have no snapshot.").prints("510  rank[0-36,38-510]");
}

#[test]
fn large_groups_are_shown_as_they_are_and_an_odd_rank_is_set_beside_its_own() {
    let stage = |rank| if rank < 24 { USUAL } else { Scene::Waits(BROADCAST) };
    let job = Job::of(0..32, stage);
    let report = job.report(&["dumps"]);
    assert_eq!((blamed(&report), group_sizes(&report)), (vec![], vec![24, 8]));
    job.hang(&["dumps"]).prints("No rank stands out").prints("rank[0-23]").prints("rank[24-31]");

    job.plant(3, Scene::Waits(SEND));
    job.plant(30, Scene::Idle);
    job.plant(31, Scene::Faulted);
    let report = job.report(&["dumps"]);
    assert_eq!(
        blamed(&report),
        ["likely rank31", "likely rank30", "possible rank3"].map(|it| format!("odd_rank {it}"))
    );
    assert_eq!(report["findings"][1]["kind"], "fault");
}

#[test]
fn small_jobs_blame_only_what_stands_out() {
    let (send, broadcast) = (Scene::Waits(SEND), Scene::Waits(BROADCAST));
    let cases: [(&[Scene], &[&str]); 8] = [
        (&[USUAL, send], &NOBODY),
        (&[USUAL, Scene::Idle], &["odd_rank possible rank1"]),
        (&[Scene::Faulted, USUAL], &["odd_rank likely rank0"]),
        (&[USUAL, send, USUAL], &["odd_rank possible rank1"]),
        (&[USUAL, USUAL, send, send], &NOBODY),
        (&[USUAL, USUAL, send, broadcast, Scene::Settling], &NOBODY),
        (&[Scene::Faulted; 3], &NOBODY),
        (&[Scene::Idle, Scene::Idle, Scene::Idle, Scene::Settling], &["odd_rank possible rank3"]),
    ];
    for (index, (scenes, expected)) in cases.into_iter().enumerate() {
        let job = Job::of(0..scenes.len() as u32, |rank| scenes[rank as usize]);
        assert_eq!(blamed(&job.report(&["dumps"])), expected, "case {index}");
    }
}

#[test]
fn one_line_is_one_site_on_any_architecture_and_without_lines_a_doubt_is_told() {
    let job = Job::of(0..4, |_| USUAL);
    let module = scenes::load(&scenes::cubin("sm_80"), 4);
    let grid = RECEIVE_SM_80.grid(&module, [1, 1, 64], 0);
    job.put("dumps/rank4.nvcudmp", &RECEIVE_SM_80.dump(module, grid, 41));
    let mut report = job.report(&["dumps"]);
    assert_eq!(group_sizes(&report), [5]);

    let mut forget_lines = |rank: usize| {
        report["snapshots"][rank]["sites"][0]["location"]["source"].take();
        job.0.write("all.json", report.to_string());
        job.report(&["all.json"])
    };
    assert_eq!(group_sizes(&forget_lines(0)), [5], "its peers know the line of that offset");
    let report = forget_lines(4);
    assert_eq!(blamed(&report), ["odd_rank possible rank4"]);
    assert!(report["findings"][0]["evidence"].to_string().contains("another build"));
}

#[test]
fn a_truncated_dump_is_never_blamed_for_what_it_lacks() {
    let job = Job::of(0..4, |_| USUAL);
    let mut compared = 0;
    for headers_first in [false, true] {
        let bytes = pcmap_testkit::dump::Dump { headers_first, ..USUAL.dump(5) }.bytes();
        for tenths in 1..10 {
            job.0.write("dumps/rank4.nvcudmp", &bytes[..bytes.len() * tenths / 10]);
            let report = job.hang(&["dumps", "--json"]).documents().remove(0);
            compared += usize::from(list(&report["snapshots"]).len() == 5);
            let blamed = blamed(&report);
            assert!(!blamed.iter().any(|it| it.starts_with("odd")), "{tenths} tenths: {report}");
        }
    }
    assert!(compared > 9, "only {compared} were read");
}

#[test]
fn only_numbers_that_count_ranks_have_gaps() {
    let job = Job::of([0], |_| USUAL);
    let summary = job.report(&["dumps"]);
    for (labels, expect, expected) in [
        ("rank1 rank2 rank3", None, "likely rank0"),
        ("rank8 rank9 rank10 rank11", None, ""),
        ("rank5", None, ""),
        ("rank0", Some("2"), "likely rank1"),
        ("rank0 rank5", None, "possible rank1,rank2,rank3,rank4"),
        ("n1-rank0 n1-rank1 n2-rank3", None, "likely rank2"),
        ("r008 r009 r011 r000 r001 r002 r003 r004 r005 r006 r007", None, "likely r010"),
        ("node1 node2 node3", None, ""),
        ("node1 node2 node4", Some("4"), "likely node3"),
        ("h-pid4001 h-pid4003 h-pid4004", None, ""),
        ("h-pid4001 h-pid4003 h-pid4004", Some("4"), "possible "),
        ("rank0 rank2 h-pid77", Some("3"), ""),
        ("rank0 rank3 h-pid77", Some("4"), "possible "),
        ("n1-gpu0 n1-gpu1 n1-gpu2 n1-gpu3 n2-gpu0 n2-gpu1 n2-gpu3", Some("8"), "possible "),
        ("rank0 rank1 rank4000000000", None, ""),
    ] {
        let one = |label| {
            let mut summary = summary.clone();
            summary["snapshots"][0]["label"] = serde_json::Value::from(label);
            summary.to_string()
        };
        job.0.write("all.json", labels.split(' ').map(one).collect::<String>());
        let flags = expect.into_iter().flat_map(|count| ["--expect", count]);
        let found = blamed(&job.report(&Vec::from_iter(flags.chain(["all.json"])))).concat();
        assert_eq!(found.trim_start_matches("missing_rank "), expected, "{labels}");
    }
}

#[test]
fn ranks_that_all_compute_have_no_culprit() {
    let scene = |rank| match rank {
        2 => Scene::Working,
        5 => Scene::Broadcasting,
        _ => Scene::Settling,
    };
    let job = Job::of(0..8, scene);
    let report = job.report(&["dumps"]);
    assert_eq!(group_sizes(&report), [6, 1, 1]);
    let kinds = list(&report["findings"]).iter().map(|finding| text(&finding["kind"]));
    assert!(
        kinds.clone().all(|kind| ["no_hang_evident", "no_outlier"].contains(&kind)),
        "{report}"
    );
    // Nor have they if their loops are long.
    job.summarise(&["dumps"], "earlier.json");
    assert_eq!(blamed(&job.report(&["dumps", "--since", "earlier.json"])), NOBODY);

    // A rank that polls or idles is ahead of them, and one that has faulted is not.
    for (scene, expected) in
        [(USUAL, ""), (Scene::Idle, ""), (Scene::Faulted, "odd_rank likely rank7")]
    {
        job.plant(7, scene);
        assert_eq!(blamed(&job.report(&["dumps"])).concat(), expected);
    }
}

#[test]
fn a_fault_comes_first_and_then_a_missing_rank() {
    let scene = |rank| match rank {
        1 => Scene::Waits(BROADCAST),
        4 => Scene::Waits(SEND),
        9 => Scene::Faulted,
        _ => USUAL,
    };
    let report = Job::of((0..12).filter(|&rank| rank != 5), scene).report(&["dumps"]);
    let expected = [
        "odd_rank likely rank9",
        "missing_rank likely rank5",
        "odd_rank likely rank1",
        "odd_rank possible rank4",
    ];
    assert_eq!(blamed(&report), expected);
}
