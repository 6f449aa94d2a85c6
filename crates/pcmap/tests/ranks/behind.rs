//! Ranks that wait at one place, for different values.

use crate::edits::{by_block, needing, polling};
use crate::{Job, blamed, group_sizes};

#[test]
fn the_rank_that_needs_less_is_behind_unless_the_values_may_be_its_own() {
    let job = Job::new();
    let base = polling(&job);
    // Each rank's test and value, and `-` for one that is missing. All have seen 5.
    for (ranks, expected) in [
        ("ge8 ge8 ge7 ge8", "odd_rank possible rank2"),
        ("eq8 eq8 eq8 eq7", "odd_rank possible rank3"),
        ("ge8 ge7", "odd_rank possible rank1"),
        ("ge8 ge7 ge8 ge8 ge7 ge8 ge8 ge8", "odd_rank possible rank1,rank4"),
        ("ge42 ge43 ge40 ge41", "odd_rank possible rank2"),
        ("ge8 gt7 ge8 ge8", ""),
        ("gt8 gt8 ge8 gt8", "odd_rank possible rank2"),
        ("ge8 ge8 ge9 ge8", ""),
        ("ge7 ge7 ge8 ge8", ""),
        ("ge40 ge41 ge42 ge43", ""),
        ("eq1 eq2 eq3 eq0", ""),
        ("eq900 eq17 eq4000 eq333", ""),
        ("ne8 ne8 ne7 ne8", ""),
        ("lt3 lt3 lt2 lt3", ""),
        ("ge4294967295 ge4294967295 ge6 ge4294967295", ""),
        ("ge8 ge8 ge5 ge8", ""),
        ("ge8 ge8 ge7 - ge8", "missing_rank likely rank3"),
    ] {
        let one = |rank: &str| match rank.split_at_checked(2) {
            Some((test, value)) => needing(&base, test, value.parse().unwrap(), 5),
            None => serde_json::Value::Null,
        };
        job.write_ranks("all.json", ranks.split(' ').map(one));
        assert_eq!(blamed(&job.report(&["all.json"])).concat(), expected, "{ranks}");
    }
}

#[test]
fn it_is_likely_only_if_it_stays_behind_and_holds_the_others_back() {
    let job = Job::new();
    let base = polling(&job);
    let write = |name, [own, theirs]: [u64; 2], saw| {
        let one = |rank| {
            if rank == 2 {
                needing(&base, "ge", own, own - 1)
            } else {
                needing(&base, "ge", theirs, saw)
            }
        };
        job.write_ranks(name, (0..5).map(one));
    };
    write("now.json", [7, 8], 7);
    let run =
        job.hang(&["now.json"]).prints("Possible cause: rank2 is behind: at a poll of `ready`");
    run.prints("rank2 last saw 6, and a rank that is ahead saw 7")
        .prints("; behind, and needs at least 7");
    let report = job.report(&["now.json"]);
    assert!(
        report["findings"][0]["text"]
            .to_string()
            .contains("it needs at least 7, while 4 others need at least 8")
    );
    assert_eq!((group_sizes(&report), &report["groups"][1]["is_odd"]), (vec![4, 1], &true.into()));

    let since = || blamed(&job.report(&["now.json", "--since", "before.json"])).concat();
    write("before.json", [7, 8], 7);
    assert_eq!(since(), "odd_rank likely rank2");
    write("before.json", [3, 4], 3);
    assert_eq!(since(), "");
    // A root may count to a number of its own.
    ["now.json", "before.json"].into_iter().for_each(|name| write(name, [7, 100], 99));
    assert_eq!(since(), "odd_rank possible rank2");
}

#[test]
fn a_block_is_compared_with_the_same_block_of_the_other_ranks() {
    let job = Job::new();
    let base = polling(&job);
    let usual = by_block(&base, &[("0-1", 8), ("2-3", 90)]);
    let report = |second: &[_], third: &[_]| {
        let odd = [by_block(&base, second), by_block(&base, third)];
        job.write_ranks(
            "all.json",
            [usual.clone()].into_iter().chain(odd).chain([usual.clone(), usual.clone()]),
        );
        job.report(&["all.json"])
    };
    let late = [("0-1", 8), ("2", 90), ("3", 88)];
    let found = report(&late, &[("2-3", 90)]);
    assert_eq!(blamed(&found), ["odd_rank possible rank1"]);
    assert!(found["findings"][0]["text"].to_string().contains("in block 3, it needs at least 88"));
    assert_eq!(blamed(&report(&late, &[("0-1", 7), ("2-3", 90)])), [""; 0]);
}

#[test]
fn a_rank_that_has_seen_less_is_pointed_out_and_not_blamed() {
    let job = Job::new();
    let base = polling(&job);
    job.write_ranks("all.json", [7, 7, 3, 7].map(|seen| needing(&base, "ge", 8, seen)));
    job.hang(&["all.json"])
        .prints("No rank stands out")
        .prints("Most last saw 7, and rank2 only 3");
}
