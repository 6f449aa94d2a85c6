//! The JSON as a snapshot: data that users keep.

use pcmap_testkit::dump::{Dump, Grid, Thread};
use pcmap_testkit::{Run, fixture};
use serde_json::{Value, json};

use crate::scenes::{self, BROADCAST, RECEIVE, Scene, USUAL};
use crate::{Job, blamed, list};

#[test]
fn merged_summaries_give_the_very_report_of_the_dumps() {
    let ranks = [0, 1, 2, 3, 5, 6, 7, 8];
    let job = Job::of(ranks, |rank| match rank {
        2 => Scene::Faulted,
        7 => Scene::Waits(BROADCAST),
        _ => USUAL,
    });
    let outputs = |arguments: &[&str]| {
        [&[][..], &["--json"]].map(|flags| job.hang(&[arguments, flags].concat()).exits(0).stdout)
    };
    let expected = outputs(&["dumps", "--expect", "10"]);
    for rank in ranks {
        job.summarise(&[&format!("dumps/rank{rank}.nvcudmp")], &format!("one/{rank}.json"));
    }
    for gone in ["dumps", "src"] {
        std::fs::remove_dir_all(job.0.path(gone)).unwrap();
    }
    job.0.write("src/empty", "");
    assert_eq!(outputs(&["one", "--expect", "10"]), expected);

    job.summarise(&["one/7.json", "one/0.json", "one/3.json", "--expect", "10"], "a.json");
    job.summarise(&["one/8.json", "a.json", "one/2.json"], "b.json");
    assert_eq!(outputs(&["one/6.json", "b.json", "one/1.json", "one/5.json"]), expected);
    assert_eq!(outputs(&["a.json", "one", "b.json"]), expected, "what is given twice counts once");

    let pretty = serde_json::to_vec_pretty(&job.report(&["one", "a.json"])).unwrap();
    assert_eq!(Run::of(&mut job.0.command(&["hang", "-"]), &pretty).stdout, expected[0]);
}

#[test]
fn a_call_is_shown_by_its_offset_even_if_the_summary_has_no_operands() {
    let job = Job::of([0], |_| USUAL);
    let mut report = job.report(&["dumps"]);
    let site = &mut report["snapshots"][0]["sites"][0];
    let mut call = site["location"].clone();
    (call["source"], call["kernel"], call["offset"]) = (Value::Null, json!("outer"), json!("0x40"));
    (call["sass"]["opcode"], call["sass"]["text"]) = (json!("CALL"), Value::Null);
    site["callers"] = json!([call]);
    job.0.write("old.json", report.to_string());
    job.hang(&["old.json"]).exits(0).prints(" < outer+0x40");
}

#[test]
fn the_summary_of_a_full_gpu_is_a_few_kilobytes() {
    let job = Job::new();
    let module = scenes::load(&scenes::cubin("sm_90"), 0);
    let grid = RECEIVE.grid(&module, [132 * 8, 132 * 8, 256], 0);
    job.put("full.nvcudmp", &RECEIVE.dump(module, grid, 41));
    let summary = job.hang(&["full.nvcudmp", "--json"]).exits(0).prints("\"ids\":\"0-131\"").stdout;
    assert!(summary.len() < 12 << 10, "{} bytes: {summary}", summary.len());

    // The worst case is a healthy one: each warp is at any of the kernel's instructions.
    let module = scenes::load(&scenes::cubin("sm_90"), 0);
    let entry = module.address_of("all_reduce");
    let anywhere = |block: u32, thread: u32| {
        let mut warp = fastrand::Rng::with_seed((block * 8 + thread / 32).into());
        Some(Thread::at(entry + 16 * warp.u64(0..39)))
    };
    let grid =
        Grid::new(&module, "all_reduce", [99_999, 1, 1], [256, 1, 1]).resident(132 * 8, anywhere);
    job.put("busy.nvcudmp", &Dump::of(module, grid));
    let summary = job.hang(&["busy.nvcudmp", "--json"]).exits(0).prints("no_hang_evident").stdout;
    assert!(summary.len() < 24 << 10, "{} bytes: {summary}", summary.len());
}

#[track_caller]
fn assert_holds(now: &Value, kept: &Value, path: &str) {
    match kept {
        Value::Object(fields) => {
            for (name, kept) in fields {
                let now = now.get(name).unwrap_or_else(|| panic!("{path}.{name} is lost"));
                assert_holds(now, kept, &format!("{path}.{name}"));
            }
        }
        Value::Array(items) => {
            assert_eq!(list(now).len(), items.len(), "{path}");
            list(now).iter().zip(items).for_each(|(now, kept)| assert_holds(now, kept, path));
        }
        _ => assert_eq!(now, kept, "{path}"),
    }
}

fn version_1() -> Value {
    serde_json::from_slice(&std::fs::read(fixture("ranks/version-1.json")).unwrap()).unwrap()
}

/// If this fails, mend the reader. The file never changes.
#[test]
fn the_version_1_file_opens_whole() {
    let (job, kept) = (Job::new(), version_1());
    job.0.copy(&fixture("ranks/version-1.json"), "kept.json");
    let report = job.report(&["kept.json"]);
    for field in ["snapshots", "expected", "unreadable"] {
        assert_holds(&report[field], &kept[field], field);
    }
    assert_eq!(blamed(&report)[0], "odd_rank likely rank2");
    job.hang(&["kept.json", "--html", "page"]).exits(0).prints("await(&ready, step);");
}

#[test]
fn a_newer_version_is_refused_whatever_its_shape_and_a_new_field_is_not() {
    let (job, mut newer) = (Job::new(), version_1());
    newer["snapshots"][0]["added_later"] = json!({"a": 1});
    job.0.write("added.json", newer.to_string());
    assert_holds(&job.report(&["added.json"])["snapshots"], &version_1()["snapshots"], "");

    newer["schema"] = json!(2);
    for document in [newer, json!({"schema": 2, "ranks": {}}), json!({"schema": 2, "snapshots": 3})]
    {
        job.0.write("newer/a.json", document.to_string());
        let run = job.hang(&["newer"]).exits(2).warns("a.json: this summary is of version 2");
        assert_eq!(run.warns("reads version 1: upgrade it").stdout, "");
    }
}

/// Every number in turn becomes huge, and every set of numbers as large as it can be.
#[test]
fn no_value_in_a_summary_crashes_or_stalls_its_reader() {
    fn pointers(value: &Value, at: &str, found: &mut Vec<(String, Value)>) {
        match value {
            Value::Object(fields) => {
                fields.iter().for_each(|(name, it)| pointers(it, &format!("{at}/{name}"), found));
            }
            Value::Array(items) if !items.is_empty() => {
                found.push((at.to_owned(), json!([])));
                pointers(&items[0], &format!("{at}/0"), found);
            }
            Value::Number(_) => found.push((at.to_owned(), json!(u64::MAX))),
            Value::String(text) if text.starts_with("0x") => {
                found.push((at.to_owned(), json!("0xffffffffffffffff")));
            }
            Value::String(text) if text.starts_with(|first: char| first.is_ascii_digit()) => {
                found.push((at.to_owned(), json!(format!("0-{}", u64::MAX))));
            }
            _ => {}
        }
    }
    let job = Job::of(0..3, |_| USUAL);
    let sound = job.report(&["dumps"]);
    job.0.write("sound.json", sound.to_string());
    let mut changes = Vec::new();
    pointers(&sound["snapshots"][0], "/snapshots/0", &mut changes);
    assert!(changes.len() > 40);
    for (pointer, value) in changes {
        let mut changed = sound.clone();
        *changed.pointer_mut(&pointer).unwrap() = value;
        job.0.write("changed.json", changed.to_string());
        for [later, earlier] in [["changed.json", "sound.json"], ["sound.json", "changed.json"]] {
            let run = job.hang(&[later, "--since", earlier, "--html", "page"]);
            let is_refused = run.code == Some(2) && run.stderr.contains("is damaged");
            assert!(run.code == Some(0) || is_refused, "{pointer}: {}", run.stderr);
        }
    }
}
