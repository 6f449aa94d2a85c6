//! Many summaries under a cap on memory: a report, or a refusal that names the cause.

use std::process::Command;

use pcmap_testkit::Run;
use serde_json::Value;

use crate::scenes::{Scene, USUAL};
use crate::{Job, blamed, list};

const RANKS: usize = 160;
const ODD_RANK: usize = 37;

/// With 100 MB. The cap measures nothing: it turns holding every summary whole into a failure.
fn capped(job: &Job, arguments: &[&str]) -> Run {
    let mut shell: Command = job.0.program("sh");
    shell.args(["-c", "ulimit -d 100000; exec pcmap hang \"$@\"", "sh"]).args(arguments);
    Run::of(shell.env("RAYON_NUM_THREADS", "2"), b"")
}

fn document(summaries: &[String]) -> String {
    format!(r#"{{"schema":1,"snapshots":[{}]}}"#, summaries.join(","))
}

/// Each has a line of 200 KB, since that is quicker to parse than as many bytes of sites.
fn large_summaries(job: &Job) -> Vec<String> {
    let mut report = job.report(&["dumps"]);
    let texts = [0, 1].map(|rank| {
        let summary = &mut report["snapshots"][rank];
        (summary["label"], summary["signature"]) = ("LABEL".into(), "LONG".into());
        summary.to_string()
    });
    let long = "x".repeat(200_000);
    let one = |rank| {
        let text = texts[usize::from(rank == ODD_RANK)].replace("LABEL", &format!("rank{rank}"));
        text.replace("LONG", &long)
    };
    (0..RANKS).map(one).collect()
}

#[test]
fn summaries_larger_than_memory_give_every_output_as_one_file_or_many() {
    let job = Job::of(0..2, |rank| if rank == 0 { USUAL } else { Scene::Idle });
    let summaries = large_summaries(&job);
    job.0.write("all.json", document(&summaries));
    for (rank, summary) in summaries.chunks(1).enumerate() {
        job.0.write(&format!("each/{rank}.json"), document(summary));
    }
    let run = capped(&job, &["each", "--since", "all.json", "--json", "--html", "page"]).exits(0);
    let report: Value = serde_json::from_str(&run.stdout).unwrap();
    assert_eq!(list(&report["snapshots"]).len(), RANKS);
    assert_eq!(blamed(&report), ["odd_rank likely rank37"]);
    assert!(std::fs::read_to_string(job.0.path("page")).unwrap().contains("rank37 has no kernel"));
    capped(&job, &["each"]).exits(0).prints("rank37 has no kernel running, while 159 others");
}

#[test]
fn what_cannot_be_held_is_refused_and_no_rank_is_called_missing() {
    let job = Job::of([0], |_| Scene::Idle);
    let mut summary = job.report(&["dumps"])["snapshots"][0].take();
    // A report holds several copies of each label.
    summary["label"] = format!("rankN-{}", "x".repeat(100_000)).into();
    let text = summary.to_string();
    for rank in 0..200 {
        let one = document(&[text.replace("rankN", &format!("rank{rank}"))]);
        job.0.write(&format!("each/{rank}.json"), one);
    }
    let run = capped(&job, &["each"]).exits(2).warns("not enough memory for more than");
    assert_eq!(run.stdout, "");

    let blocks = format!(r#"{{"sites":[{{"awaits_by_block":[{}"#, "{},".repeat(3_000_000));
    job.0.write("one.json", document(&[blocks]));
    capped(&job, &["one.json"])
        .exits(2)
        .warns("one.json: there is not enough memory for a summary");
}

#[test]
fn a_long_file_is_read_as_a_short_one_is() {
    let job = Job::of(0..3, |rank| if rank == 1 { Scene::Idle } else { USUAL });
    let expected = job.hang(&["dumps", "--json"]).stdout;
    let long = " ".repeat(1 << 20) + &expected;
    let twice = expected.clone() + &long;
    for file in [
        twice.clone().into(),
        format!("\u{feff}{twice}").into(),
        pcmap_testkit::utf16(&twice, u16::to_be_bytes),
    ] {
        job.0.write("long.json", file);
        assert_eq!(job.hang(&["long.json", "--json"]).exits(0).stdout, expected);
    }
    job.0.write("long.json", &twice[..twice.len() - 9]);
    job.hang(&["long.json"]).exits(2).warns("cut short");
    job.0.write("long.json", expected + &long.replace(r#""schema":1"#, r#""schema":2"#));
    job.hang(&["long.json"]).exits(2).warns("of version 2");
    job.0.write("dumps/trace.json", format!(r#"{{"events":[{}0]}}"#, "0,\n".repeat(1 << 19)));
    job.hang(&["dumps"]).exits(0).warns("skipped 1 file");
}
