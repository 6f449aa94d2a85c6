//! `map`, `list` and `disasm`, as a user runs them.

mod agreement;
mod cache;
mod command_line;
mod containers;
mod corrections;
mod damage;
mod folders;
mod limits;
mod lines;
mod listings;
mod reasons;
mod sources;
mod terminal;
mod tools;

use pcmap_testkit::{Sandbox, fixture, repo};
use serde_json::Value;

fn sandbox() -> Sandbox {
    Sandbox::new(env!("CARGO_BIN_EXE_pcmap"))
}

fn built(name: &str) -> String {
    fixture("map").join(name).display().to_string()
}

fn bytes_of(name: &str) -> Vec<u8> {
    std::fs::read(built(name)).unwrap()
}

/// Every instruction that passes `flags`.
fn instructions(binary: &str, flags: &[&str]) -> Vec<Value> {
    let arguments = [&["disasm", binary, "--json", "--no-tools"], flags].concat();
    let mut locations = sandbox().run(&arguments).exits(0).documents();
    for location in &mut locations {
        assert_eq!(location.as_object_mut().unwrap().remove("schema").unwrap(), 1);
    }
    locations
}

fn images(binary: &str, flags: &[&str]) -> Vec<Value> {
    let listing = sandbox().run(&[&["list", binary, "--json"], flags].concat()).exits(0);
    listing.documents()[0]["images"].as_array().unwrap().clone()
}

fn field<'a>(values: &'a [Value], name: &str) -> Vec<&'a str> {
    values.iter().map(|value| value[name].as_str().unwrap_or("null")).collect()
}

fn note<'a>(value: &'a Value, kind: &str) -> Option<&'a str> {
    value["notes"].as_array()?.iter().find(|note| note["kind"] == kind)?["text"].as_str()
}

/// `file:line` of the line that ends in `// @mark` under `tests/kernels/map`.
fn planted(mark: &str) -> String {
    for entry in repo("tests/kernels/map").read_dir().unwrap().flatten() {
        let text = std::fs::read_to_string(entry.path()).unwrap();
        if let Some(index) = text.lines().position(|line| line.ends_with(&format!("// @{mark}"))) {
            return format!("{}:{}", entry.file_name().display(), index + 1);
        }
    }
    panic!("no line is marked @{mark}")
}

fn chain(location: &Value) -> Vec<String> {
    let frames = pcmap_testkit::agreement::chain_of(location).into_iter();
    frames.map(|(file, line)| format!("{}:{line}", file.file_name().unwrap().display())).collect()
}

/// The first instruction that reads global memory.
fn first_load(locations: &[Value]) -> &Value {
    let is_load =
        |location: &&Value| ["LDG", "LD"].iter().any(|it| location["sass"]["opcode"] == *it);
    locations.iter().find(is_load).unwrap()
}
