//! One PC in one kernel of a large library, against `cuobjdump -sass -fun`.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use pcmap_core::internal::{BinaryExt, ResolverExt};
use pcmap_core::{Binary, Options, Query, Resolver};
use pcmap_testkit::{Library, oracle};
use serde_json::Value;

use crate::figure::{self, Goal};
use crate::measure::measure;
use crate::setting::Setting;

const KERNELS: usize = 15;
const OFFSET: u64 = 0x1f0;

/// A kernel, and an architecture that it is built for.
#[derive(Debug)]
struct Drawn {
    name: String,
    arch: String,
}

/// Kernels at random from the whole file, among those that the peer can disassemble.
fn draw(setting: &Setting, library: &Path) -> Result<Vec<Drawn>> {
    let (_, listing) = measure(setting.pcmap().args(["list", "--json"]).arg(library), None)?;
    let listing: Value = serde_json::from_str(&listing)?;
    let mut all = Vec::new();
    for image in listing["images"].as_array().context("no images")? {
        let arch = image["arch"].as_str().context("no architecture")?;
        if image["kind"] != "cubin" || !setting.toolkit.disassembles(arch) {
            continue;
        }
        for function in image["functions"].as_array().context("no functions")? {
            if function["is_kernel"] == true && function["size"].as_u64() > Some(OFFSET) {
                let name = function["name"].as_str().context("no name")?.to_owned();
                all.push(Drawn { name, arch: arch.to_owned() });
            }
        }
    }
    Ok(fastrand::Rng::with_seed(1).choose_multiple(all, KERNELS))
}

pub fn run(setting: &Setting) -> Result<()> {
    for library in [Library::CublasLt, Library::Nccl] {
        let path = library.path();
        let mut floors = Vec::new();
        let mut jobs: [_; 2] = Default::default();
        for Drawn { name, arch } in draw(setting, &path)? {
            let mut cuobjdump = setting.toolkit.command("cuobjdump");
            cuobjdump.args(["-sass", "-fun", &name, "-arch", &arch]).arg(&path);
            let (peer, listing) = measure(&cuobjdump, None)?;
            let functions = oracle::parse_sass(&listing);
            let ask = || {
                let mut pcmap = setting.pcmap();
                pcmap.arg(&path).arg(format!("{OFFSET:#x}"));
                pcmap.args(["--json", "--kernel", &name, "--arch", &arch]);
                let (ours, answer) = measure(&pcmap, None)?;
                check(&answer, &functions).with_context(|| name.clone())?;
                anyhow::Ok((ours, peer))
            };
            let [first, again]: &mut [Vec<_>; 2] = &mut jobs;
            drop(fs::remove_dir_all(setting.scratch("cache")));
            let (cold, _) = ask()?;
            first.push((cold, peer));
            again.push(ask()?);
            floors.push((1000.0 * floor(&path, &name, &arch)?, 1000.0 * cold.seconds));
        }
        let goals = [
            ("first query, with operand text", 30.0, Goal::AtLeast(4.0)),
            ("the same query again, cached", 100.0, Goal::None),
        ];
        for (pairs, (job, time, memory)) in jobs.iter().zip(goals) {
            figure::costs(&format!("{library:?}: {job}"), pairs, Goal::AtLeast(time), memory);
        }
        println!("{library:?}: the floor, against pcmap's first query as the peer");
        figure::ratio("time", "ms", &floors, Goal::None);
    }
    Ok(())
}

/// Seconds to start a process, and to read and unpack only the images that hold the kernel.
fn floor(library: &Path, name: &str, arch: &str) -> Result<f64> {
    let (binary, mut query) = (Binary::open(library)?, Query::default());
    (query.kernel, query.arch) = (Some(name.to_owned()), Some(arch.parse()?));
    let found = Resolver::new(Options::default()).select(&binary, &query)?;
    let start = Instant::now();
    for function in &found.selection.functions {
        std::hint::black_box(binary.entry(function.entry)?.payload.bytes()?);
    }
    Ok(start.elapsed().as_secs_f64() + measure(&Command::new("true"), None)?.0.seconds)
}

/// Each match must be an instruction that cuobjdump printed at that offset.
fn check(answer: &str, functions: &[oracle::SassFunction]) -> Result<()> {
    let answer: Value = serde_json::from_str(answer)?;
    let matches = answer["matches"].as_array().filter(|matches| !matches.is_empty());
    for location in matches.context("no match")? {
        let sass = &location["sass"];
        let mut printed = functions.iter().filter_map(|function| function.at(OFFSET));
        let is_same = |printed: &oracle::SassInstruction| {
            sass["opcode"] == printed.opcode() && sass["text"] == *printed.text
        };
        ensure!(printed.any(is_same), "cuobjdump does not print {sass}");
    }
    Ok(())
}
