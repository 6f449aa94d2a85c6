//! One target for each kind of input. Given any bytes, a target must return: no panic, no hang.
//!
//! `fuzz/run` drives them with libFuzzer, and `tests/mutations.rs` with seeded mutations.

mod binaries;
mod sass;
mod texts;

use std::path::Path;

use pcmap_testkit::repo;

#[derive(Clone, Copy, Debug)]
pub struct Target {
    pub name: &'static str,
    /// Sound inputs to start from.
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// Returns whether the input gave an answer.
    pub run: fn(&[u8]) -> bool,
}

pub const TARGETS: [Target; 11] = [
    Target { name: "fatbin", seeds: binaries::containers, run: binaries::ask },
    Target { name: "lines", seeds: binaries::cubins, run: binaries::ask },
    Target { name: "listing", seeds: binaries::listings, run: binaries::ask },
    Target { name: "dump", seeds: binaries::dumps, run: binaries::analyze },
    Target { name: "sass", seeds: sass::code, run: sass::analyze },
    Target { name: "instruction", seeds: sass::texts, run: sass::parse },
    Target { name: "ptx", seeds: texts::ptx, run: texts::align },
    Target { name: "log", seeds: texts::logs, run: texts::annotate },
    Target { name: "transcript", seeds: texts::transcripts, run: texts::analyze },
    Target { name: "summary", seeds: texts::summaries, run: texts::merge },
    Target { name: "protocol", seeds: texts::requests, run: texts::serve },
];

impl Target {
    pub fn named(name: &str) -> Option<Self> {
        TARGETS.into_iter().find(|target| target.name == name)
    }
}

fn read(path: impl AsRef<Path>) -> Vec<u8> {
    let path = repo("").join(path);
    std::fs::read(&path).unwrap_or_else(|cause| panic!("{}: {cause}", path.display()))
}

/// Options that start no program and write nothing.
fn options() -> pcmap_core::Options {
    let mut options = pcmap_core::Options::default();
    options.no_tools = true;
    options
}
