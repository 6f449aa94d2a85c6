//! `pcmap annotate`, and the kinds of BINARY that people paste or save.

mod alignment;
mod clues;
mod forms;
mod inputs;
mod lookalikes;
mod real_gdb;
mod reports;
mod stream;
mod trimmed;
mod windows;

use std::fs::File;

use pcmap_testkit::{Sandbox, repo};
use serde_json::Value;

const SPIN: &str = "examples/spin";
const BASIC: &str = "tests/fixtures/map/basic.sm_90.cubin";
/// basic.cu for sm_80 and sm_120.
const TWO_ARCHS: &str = "tests/fixtures/map/zstd.fatbin";

struct Run {
    stdout: Vec<u8>,
    stderr: String,
    status: i32,
}

fn sandbox() -> Sandbox {
    Sandbox::new(env!("CARGO_BIN_EXE_pcmap"))
}

/// In the repository's root. Output stays bytes, since a log need not be UTF-8.
fn run(args: &[&str], input: impl AsRef<[u8]>) -> Run {
    let sandbox = sandbox();
    // A file is always ready, so a slow machine cannot end a wait for later lines early.
    let stdin = File::open(sandbox.write("stdin", input)).unwrap();
    let output = sandbox.command(args).current_dir(repo("")).stdin(stdin).output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    Run { stdout: output.stdout, stderr, status: output.status.code().expect("no signal") }
}

impl Run {
    fn text(&self) -> &str {
        str::from_utf8(&self.stdout).unwrap()
    }

    fn documents(&self) -> Vec<Value> {
        self.text().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// `annotate --json` with no tools.
fn findings(binary: &str, log: impl AsRef<[u8]>) -> Vec<Value> {
    run(&["annotate", binary, "--json", "--no-tools"], log).documents()
}

fn matches(document: &Value) -> &[Value] {
    document["matches"].as_array().unwrap()
}

/// `relax+0x1e0`.
fn place(location: &Value) -> String {
    let kernel = pcmap_core::internal::names::plain_name(location["kernel"].as_str().unwrap());
    format!("{kernel}+{}", location["offset"].as_str().unwrap())
}

/// For each PC, its line, its places and the kinds of its notes: `2: relax+0x1e0 (return_address)`.
fn summary(findings: &[Value]) -> Vec<String> {
    let one = |finding: &Value| {
        let notes = finding["notes"].as_array().unwrap().iter();
        let kinds = notes.map(|note| note["kind"].as_str().unwrap());
        let kinds = kinds.map(|kind| format!("({kind})"));
        let words: Vec<_> = matches(finding).iter().map(place).chain(kinds).collect();
        format!("{}: {}", finding["input_line"], words.join(" "))
    };
    findings.iter().map(one).collect()
}

/// The log follows other text, so that it has to catch the eye of the fast search.
#[track_caller]
fn check(binary: &str, log: &str, expected: &[&str]) {
    let mut found = findings(binary, format!("other\ntext\n{log}"));
    for finding in &mut found {
        finding["input_line"] = (finding["input_line"].as_u64().unwrap() - 2).into();
    }
    assert_eq!(summary(&found), expected, "in\n{log}");
}

fn hex(value: &Value) -> u64 {
    u64::from_str_radix(&value.as_str().unwrap()[2..], 16).unwrap()
}

/// The line of the user's frame.
fn line_of(location: &Value) -> Option<u64> {
    let source = &location["source"];
    source["frames"][source["user_frame"].as_u64().unwrap_or(0) as usize]["line"].as_u64()
}
