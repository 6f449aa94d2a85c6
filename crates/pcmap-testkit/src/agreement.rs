//! Compares pcmap's JSON locations with what NVIDIA's tools print.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use serde_json::Value;

use crate::oracle::{Annotation, Annotations, SassFunction};

/// How many instructions were compared, and in what.
#[derive(Clone, Copy, Debug, Default)]
pub struct Compared {
    pub opcodes: usize,
    pub source_lines: usize,
    pub whole_chains: usize,
    pub ptx_lines: usize,
}

pub fn offset_of(location: &Value) -> u64 {
    let text = location["offset"].as_str().expect("an offset");
    u64::from_str_radix(&text[2..], 16).expect("it is hex")
}

fn kernel_of(location: &Value) -> &str {
    location["kernel"].as_str().expect("a kernel")
}

fn without_dots(path: &str) -> PathBuf {
    let mut clean = PathBuf::new();
    for component in Path::new(path).components() {
        match component {
            Component::ParentDir => drop(clean.pop()),
            Component::CurDir => {}
            other => clean.push(other),
        }
    }
    clean
}

/// A location's files and lines, innermost first.
pub fn chain_of(location: &Value) -> Vec<(PathBuf, u32)> {
    frames_of(&location["source"]["frames"])
}

/// The same as the compiler wrote them.
pub fn recorded_chain_of(location: &Value) -> Vec<(PathBuf, u32)> {
    match &location["source"]["recorded"] {
        Value::Null => chain_of(location),
        recorded => frames_of(recorded),
    }
}

pub fn frames_of(frames: &Value) -> Vec<(PathBuf, u32)> {
    let position = |frame: &Value| {
        let line = frame["line"].as_u64().expect("a line") as u32;
        (without_dots(frame["file"].as_str().expect("a file")), line)
    };
    frames.as_array().into_iter().flatten().map(position).collect()
}

impl Compared {
    /// `locations` must hold every instruction of every printed function, and nothing else.
    pub fn sass(&mut self, locations: &[Value], printed: &[SassFunction]) {
        let mut ours: HashMap<&str, Vec<_>> = HashMap::new();
        for location in locations {
            let opcode = location["sass"]["opcode"].as_str().unwrap_or("unknown");
            ours.entry(kernel_of(location)).or_default().push((offset_of(location), opcode));
        }
        assert_eq!(ours.len(), printed.len(), "the number of functions");
        for function in printed {
            let ours = &ours[&*function.name];
            assert_eq!(ours.len(), function.instructions.len(), "the length of {}", function.name);
            for (ours, theirs) in ours.iter().zip(&function.instructions) {
                assert_eq!(*ours, (theirs.offset, theirs.opcode()), "in {}", function.name);
                self.opcodes += 1;
            }
        }
    }

    /// Compares what pcmap read, before any correction. With `has_chains`, nvdisasm's callers are compared too, wherever they are not stale.
    pub fn source(&mut self, locations: &[Value], printed: &Annotations, has_chains: bool) {
        for (location, theirs) in annotated(locations, printed, "source") {
            let mut expected: Vec<_> =
                theirs.frames.iter().map(|(file, line)| (without_dots(file), *line)).collect();
            let mut ours = recorded_chain_of(location);
            if has_chains && theirs.is_fresh {
                self.whole_chains += 1;
            } else {
                expected.truncate(1);
                ours.truncate(1);
            }
            assert_eq!(ours, expected, "{location}");
            self.source_lines += 1;
        }
    }

    /// Leaves out those that came from no statement, which have the line of what they serve.
    pub fn ptx(&mut self, locations: &[Value], printed: &Annotations) {
        for (location, theirs) in annotated(locations, printed, "ptx") {
            let opcode = theirs.instruction.opcode();
            let statement = location["ptx"]["text"].as_str().unwrap_or_default();
            if ["YIELD", "BSSY"].contains(&opcode) && !location["loop"].is_null()
                || ["SYNCS", "BRA"].contains(&opcode) && statement.contains("_wait")
            {
                continue;
            }
            let expected = theirs.frames.first().map(|(_, line)| u64::from(*line));
            assert_eq!(location["ptx"]["line"].as_u64(), expected, "{location}");
            self.ptx_lines += 1;
        }
    }
}

/// Leaves out the compiler's routines, over which nvdisasm carries the row before. There, pcmap's
/// `field` must be empty.
fn annotated<'a>(
    locations: &'a [Value],
    printed: &'a Annotations,
    field: &'a str,
) -> impl Iterator<Item = (&'a Value, &'a Annotation)> {
    locations.iter().filter_map(move |location| {
        let theirs = &printed[kernel_of(location)][&offset_of(location)];
        let has_no_rows =
            theirs.is_in_compiler_routine || theirs.is_in_libdevice && field == "source";
        assert!(!has_no_rows || location[field].is_null(), "{location}");
        (!has_no_rows).then_some((location, theirs))
    })
}
