//! Lines for builds without `-lineinfo`. They must be those that the `-lineinfo` build gets.

mod advice;
mod failures;
mod jit_caches;
mod planted;
mod reassembly;
mod rebuild;
mod rebuild_clang;
mod rebuild_projects;
mod stale;
mod triton;
mod twins;

use std::ops::Deref;

use pcmap_testkit::agreement::chain_of;
use pcmap_testkit::{Run, Sandbox, Toolkit, repo, stdout_of};
use serde_json::Value;

/// A folder with the sources of `tests/kernels/map` and `examples`, and a toolkit.
struct Project {
    sandbox: Sandbox,
    toolkit: Toolkit,
}

impl Deref for Project {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Project {
    fn new(toolkit: Toolkit) -> Self {
        let sandbox = Sandbox::new(env!("CARGO_BIN_EXE_pcmap"));
        for entry in repo("tests/kernels/map").read_dir().unwrap().flatten() {
            sandbox.copy(&entry.path(), entry.file_name().to_str().unwrap());
        }
        sandbox.copy(&repo("examples/spin.cu"), "spin.cu");
        Self { sandbox, toolkit }
    }

    fn newest() -> Self {
        Self::new(Toolkit::newest())
    }

    fn nvcc(&self, arguments: &str) {
        stdout_of(
            self.toolkit.command("nvcc").args(arguments.split(' ')).current_dir(self.path("")),
        );
    }

    /// Copies a source to `to` with lines added at the top.
    fn shift(&self, from: &str, to: &str, lines: usize) {
        self.write(to, "//\n".repeat(lines) + &std::fs::read_to_string(self.path(from)).unwrap());
    }

    /// Runs pcmap with this toolkit as the only one.
    fn ask(&self, arguments: &[&str]) -> Run {
        self.run(&[arguments, &["--cuda", self.toolkit.root.to_str().unwrap()]].concat())
    }

    /// Every instruction.
    fn disasm(&self, binary: &str, flags: &[&str]) -> Vec<Value> {
        self.ask(&[&["disasm", binary, "--json"], flags].concat()).exits(0).documents()
    }
}

/// What two builds of one source share: opcodes, file names, lines and PTX statements.
fn essence(location: &Value) -> String {
    let frames = chain_of(location).into_iter();
    let chain: Vec<_> =
        frames.map(|(file, line)| (file.file_name().unwrap().to_owned(), line)).collect();
    let statement = location["ptx"]["text"].as_str().and_then(|text| text.split(' ').next());
    format!("{} {} {chain:?} {statement:?}", location["offset"], location["sass"]["opcode"])
}

#[track_caller]
fn assert_exact(ours: &[Value], truth: &[Value]) {
    assert_eq!(ours.len(), truth.len());
    assert!(truth.iter().any(|location| !location["source"].is_null()));
    for (ours, truth) in ours.iter().zip(truth) {
        assert_eq!(essence(ours), essence(truth), "{ours}");
        assert!(ours["source"].is_null() || ours["source"]["basis"] == "identical_twin", "{ours}");
    }
}

/// Most lines must be right, and none may pass for exact.
#[track_caller]
fn assert_approximate(ours: &[Value], truth: &[Value], basis: &str) {
    let is_code = |(_, truth): &(&Value, &Value)| truth["sass"]["opcode"] != "NOP";
    let (mut right, mut all) = (0, 0);
    for (ours, truth) in ours.iter().zip(truth).filter(is_code) {
        let source = &ours["source"];
        assert!(
            source.is_null()
                || source["basis"] == basis && source["confidence"].as_f64() < Some(1.0),
            "{ours}"
        );
        right += usize::from(source["frames"][0]["line"] == truth["source"]["frames"][0]["line"]);
        all += 1;
    }
    assert!(right * 10 >= all * 7, "{right} of {all}");
}

fn note<'a>(location: &'a Value, kind: &str) -> Option<&'a str> {
    location["notes"].as_array()?.iter().find(|note| note["kind"] == kind)?["text"].as_str()
}
