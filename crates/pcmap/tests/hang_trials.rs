//! Scores `pcmap hang` on the testkit's trials. `tests/hang-trials` runs this.
//!
//! The dumps are synthetic, and the truth is model-labelled.

use std::path::{Path, PathBuf};

use pcmap_testkit::Sandbox;
use pcmap_testkit::dump::Dump;
use pcmap_testkit::hang::trials::score::{Score, findings};
use pcmap_testkit::hang::trials::{self, Trial};
use serde_json::Value;

/// Leaves the dump and both forms of its report in `folder`. The error is what pcmap said instead.
fn analyse(sandbox: &Sandbox, folder: &Path, name: &str, dump: &Dump) -> Result<Value, String> {
    let file = |extension: &str| folder.join(format!("{name}.{extension}"));
    let path = file("nvcudmp");
    dump.write(&path);
    let run = |more: &[&str]| sandbox.run(&[&["hang", path.to_str().unwrap()], more].concat());
    let (json, text) = (run(&["--json"]), run(&[]));
    std::fs::write(file("json"), &json.stdout).unwrap();
    std::fs::write(file("txt"), text.stdout + &text.stderr).unwrap();
    let document: Value = serde_json::from_str(&json.stdout).unwrap_or_default();
    let snapshot = document["snapshots"].get(0).cloned();
    snapshot.ok_or_else(|| format!("status {:?}: {}", json.code, json.stderr.trim()))
}

fn print_row(columns: [&str; 5]) {
    let [name, build, truth, verdict, findings] = columns;
    println!("{name:<24} {build:<30} {truth:<27} {verdict:<18} {findings}");
}

fn describe_build(trial: &Trial) -> String {
    let lines = if trial.build.has_lines { "" } else { " no-lines" };
    let memory = if trial.has_global_memory { "" } else { " small" };
    format!("{} {}{lines}{memory}", trial.build.arch, trial.build.compiler())
}

#[test]
fn hangs_are_explained_and_look_alikes_are_not_blamed() {
    let sandbox = Sandbox::new(env!("CARGO_BIN_EXE_pcmap"));
    let folder = std::env::var_os("PCMAP_TEST_KEEP").map_or(sandbox.path(""), PathBuf::from);
    let mut missed = Vec::new();
    for (number, trials) in trials::chosen() {
        println!("\nset {number}");
        if !score_set(&sandbox, &folder, &trials).meets_goals() {
            missed.push(number);
        }
    }
    assert!(missed.is_empty(), "a goal is missed in the sets {missed:?}");
}

/// Prints a row for each snapshot, and then the totals.
fn score_set(sandbox: &Sandbox, folder: &Path, trials: &[&Trial]) -> Score {
    let mut total = Score::default();
    print_row(["case", "build", "truth", "verdict", "findings"]);
    for trial in trials {
        let (hang, culprits) = trial.hang();
        for (dump, is_hang) in [(hang, true), (trial.look_alike(), false)] {
            let (name, truth) = match is_hang {
                true => (trial.name.to_owned(), trial.truth.first.join(" or ")),
                false => (format!("{}-healthy", trial.name), "healthy".to_owned()),
            };
            let (score, found) = match analyse(sandbox, folder, &name, &dump) {
                Ok(it) if is_hang => (Score::of_hang(&it, &trial.truth, &culprits), findings(&it)),
                Ok(it) => (Score::of_healthy(&it), findings(&it)),
                Err(error) => (Score::of_failure(is_hang), error),
            };
            print_row([&name, &describe_build(trial), &truth, score.verdict(), &found]);
            if !score.meets_goals() && is_hang {
                println!("    {}:{:?}: {}", culprits.file, culprits.lines, trial.truth.bug);
            } else if !score.meets_goals() {
                println!("    {}", trial.moment);
            }
            total += score;
        }
    }

    let Score { hangs, first_right, confidently_wrong, healthy, confidently_blamed, .. } = total;
    println!("\nfirst finding right: {first_right} of {hangs} (goal {})", total.first_right_goal());
    println!("wrong findings that are likely or proved: {confidently_wrong} (goal 0)");
    println!("healthy with a cause above possible: {confidently_blamed} of {healthy} (goal 0)");
    println!("healthy with any cause: {} of {healthy}", total.blamed);
    println!("dumps with no report: {} (goal 0)", total.failures);
    total
}
