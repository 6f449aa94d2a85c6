//! Folders, labels, and files that are no snapshots.

use pcmap_testkit::Run;
use serde_json::Value;

use crate::scenes::{self, Scene, USUAL};
use crate::{Job, blamed, list, text};

fn labels(report: &Value) -> Vec<&str> {
    list(&report["snapshots"]).iter().map(|summary| text(&summary["label"])).collect()
}

#[test]
fn an_unreadable_dump_is_named_and_the_rest_go_on() {
    let job = Job::of(0..5, |rank| if rank == 1 { Scene::Idle } else { USUAL });
    job.0.write("dumps/rank5.nvcudmp", "");
    job.0.write("dumps/rank6.json", r#"{"schema":1,"snapshots":[{"label":"ra"#);
    job.0.write("dumps/rank0.log", "{\"step\": 1}\nloss 0.3\n");
    job.0.write("dumps/.partial-x", r#"{"schema":1,"snapsh"#);
    job.0.write("dumps/.trash/rank9.nvcudmp", USUAL.dump(9).bytes());
    let run =
        job.hang(&["dumps", "--json"]).exits(2).warns("dumps/rank5.nvcudmp: the file is empty");
    let run = run.warns("dumps/rank6.json: the summary is cut short");
    let run = run.warns("skipped 1 file with no snapshot: dumps/rank0.log");
    assert!(!run.stderr.contains("partial"), "{}", run.stderr);
    let report = run.documents().remove(0);
    assert_eq!(labels(&report), ["rank0", "rank1", "rank2", "rank3", "rank4"]);
    assert_eq!(blamed(&report), ["odd_rank likely rank1", "missing_rank possible rank5,rank6"]);

    // The summary remembers them, until their snapshots turn up.
    job.0.write("all.json", &run.stdout);
    job.put("again/rank5.nvcudmp", &USUAL.dump(5));
    let report = job.report(&["all.json", "again"]);
    assert_eq!(
        Vec::from_iter(list(&report["unreadable"]).iter().map(|it| &it["label"])),
        ["rank6"]
    );
}

#[test]
fn nothing_to_read_is_an_error() {
    let job = Job::new();
    job.hang(&["src"]).exits(2).warns("no snapshot was found in src");
    job.hang(&["absent"]).exits(2).warns("absent: No such file");
    job.hang(&["src/ring.cu"]).exits(2).warns("neither a GPU core dump nor");
}

#[test]
fn a_binary_is_not_searched_for_tables_and_a_piped_dump_is_told_for_what_it_is() {
    let job = Job::of(0..2, |_| USUAL);
    let cubin = [scenes::cubin("sm_90"), b"\nNo CUDA threads.\n".to_vec()].concat();
    job.0.write("dumps/solver", cubin);
    job.hang(&["dumps"]).exits(0).warns("skipped 1 file").prints("2 snapshots");
    job.hang(&["dumps/solver"]).exits(2).warns("`--with`");
    let piped = Run::of(&mut job.0.command(&["hang", "-"]), &USUAL.dump(0).bytes());
    piped.exits(2).warns("save it to a file");
}

#[test]
fn an_overlong_label_has_no_number() {
    let job = Job::of([0], |_| USUAL);
    let padded = format!("rank{}1", "0".repeat(70_000));
    job.summarise(&["dumps", "--label", &padded], "padded.json");
    assert_eq!(blamed(&job.report(&["dumps", "padded.json", "--html", "page"])), [""; 0]);

    // Each missing rank would get a copy of it.
    job.summarise(&["dumps", "--label", &format!("{}rank0", "n".repeat(1000))], "long.json");
    assert_eq!(blamed(&job.report(&["long.json", "--expect", "9"])), ["missing_rank possible "]);
}

#[test]
fn labels_come_from_file_names_and_never_lose_a_snapshot() {
    let job = Job::new();
    for (rank, name) in (0..).zip(["d/a/core.nvcudmp", "d/b/core.nvcudmp", "d/core.1234"]) {
        job.put(name, &USUAL.dump(rank));
    }
    job.0.write("d/packed.nvcudmp.zst", zstd::encode_all(&USUAL.dump(3).bytes()[..], 1).unwrap());
    assert_eq!(
        labels(&job.report(&["d", "./d/core.1234"])),
        ["a/core", "b/core", "core.1234", "packed"]
    );

    job.hang(&["d", "--label", "x"]).exits(2).warns("--label names one snapshot, and there are 4");
    job.summarise(&["d/a", "--label", "x"], "a.json");
    job.summarise(&["d/b", "--label", "x"], "b.json");
    let run = job.hang(&["a.json", "b.json", "--json"]).exits(0).warns("share a label");
    assert_eq!(labels(&run.documents()[0]), ["x", "x"]);
    let renamed = job.report(&["a.json", "--label", "y"]);
    assert_eq!((labels(&renamed), text(&renamed["findings"][0]["labels"][0])), (vec!["y"], "y"));
}

#[test]
fn control_characters_in_a_summary_never_reach_the_terminal() {
    let job = Job::of(0..3, |rank| if rank == 1 { Scene::Faulted } else { USUAL });
    let mut summary = job.hang(&["dumps", "--json"]).stdout;
    for word in ["rank1", "all_reduce", "ring.cu", "ready", "while", "Synthetic"] {
        summary = summary.replace(word, &format!("{word}\\u001b[2J\\u009b\\u202e"));
    }
    let run = Run::of(&mut job.0.command(&["hang", "-", "--html", "page"]), summary.as_bytes());
    let run = run.exits(0).prints("rank1\u{fffd}[2J");
    let page = std::fs::read_to_string(job.0.path("page")).unwrap();
    for output in [run.stdout, run.stderr, page] {
        assert!(!output.contains(['\x1b', '\u{9b}', '\u{202e}']), "{output}");
    }
}

#[test]
fn tools_run_for_each_function_and_not_for_each_rank() {
    let job = Job::of(0..40, |_| USUAL);
    let runs = job.0.path("runs");
    // A stray bit in each kernel's first instruction, `LDC R1, c[0x0][0x28]`, calls for nvdisasm.
    for entry in std::fs::read_dir(job.0.path("dumps")).unwrap() {
        let path = entry.unwrap().path();
        let mut dump = std::fs::read(&path).unwrap();
        for start in 0..dump.len() - 16 {
            if dump[start..start + 8] == 0x0a00_ff01_7b82u64.to_le_bytes() {
                dump[start + 15] |= 0x80;
            }
        }
        std::fs::write(path, dump).unwrap();
    }
    // One line for each instruction of the file that it is given, which is all that pcmap needs.
    let nvdisasm = format!(
        "echo >>'{}'; for last; do :; done\n\
         for at in $(seq 0 16 $(($(wc -c <\"$last\") - 1))); do printf '/*%04x*/ NOP ;\\n' $at; done",
        runs.display()
    );
    job.0.script("cuda/bin/nvdisasm", &nvdisasm);
    job.0
        .run(&["hang", "dumps", "--json", "--no-cache", "--cuda", "cuda", "--context", "200"])
        .exits(0)
        .prints("\"text\":\"NOP\"");
    let runs = std::fs::read_to_string(runs).unwrap().len();
    assert!((1..=3).contains(&runs), "nvdisasm ran {runs} times");
}

#[test]
fn a_summary_is_read_in_any_encoding_and_never_passed_over() {
    let job = Job::new();
    let read =
        |rank| std::fs::read_to_string(pcmap_testkit::repo(&format!("examples/ring/{rank}.json")));
    let [first, second] = ["rank0", "rank1"].map(|rank| read(rank).unwrap());
    job.0.write("all/rank0.json", format!("\u{feff}{first}"));
    job.0.write("all/rank1.json", pcmap_testkit::utf16(&second, u16::to_le_bytes));
    assert_eq!(labels(&job.report(&["all"])), ["rank0", "rank1"]);
    job.0.write("all/rank2.json", format!("a warning\n{}", read("rank2").unwrap()));
    job.hang(&["all"]).exits(2).warns("all/rank2.json: the summary is");
}
