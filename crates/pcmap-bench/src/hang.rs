//! A synthetic dump of a full H100, against cuda-gdb opening it and listing its threads.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use pcmap_testkit::dump::{Dump, Grid, Module, Thread, cuda_gdb_command, threads_by_pc};
use pcmap_testkit::oracle;
use serde_json::Value;

use crate::figure::{self, Goal};
use crate::measure::{Cost, measure};
use crate::setting::Setting;

const ROUNDS: usize = 3;
const SMS: u32 = 132;
/// Eight such blocks fill an SM's 64 warps.
const BLOCK: u32 = 256;
const KERNEL: &str = "_Z5relaxPfPKfi";

/// `examples/spin.cu` with too many blocks: 270,336 threads wait in its grid barrier.
pub fn full_h100(setting: &Setting) -> Result<Dump> {
    let flags = ["-cubin", "-lineinfo", "-arch=sm_90"];
    let cubin = setting.toolkit.build(&["examples/spin.cu"], &flags, "spin.cubin");
    let module = Module::load(&std::fs::read(&cubin)?, 0x7f3a_5d2b_0000);
    let code = oracle::sass(&setting.toolkit, &cubin).remove(0).instructions;
    let poll =
        code.iter().position(|found| found.text.starts_with("LDG.E.STRONG")).context("no poll")?;
    let pc = |opcode| {
        let found = code[poll..].iter().find(|found| found.opcode() == opcode).context(opcode)?;
        anyhow::Ok(module.address_of(KERNEL) + found.offset)
    };
    let (poll, warp_sync, barrier) = (pc("LDG")?, pc("WARPSYNC")?, pc("BAR")?);
    let grid =
        Grid::new(&module, KERNEL, [4096, 1, 1], [BLOCK, 1, 1]).resident(SMS * 8, |_, thread| {
            Some(Thread::at(match thread {
                0 => poll,
                1..32 => warp_sync,
                _ => barrier,
            }))
        });
    let dump = Dump::of(module, grid);
    ensure!(dump.devices[0].sms == SMS);
    Ok(dump)
}

pub fn run(setting: &Setting) -> Result<()> {
    let (mut dump, path) = (full_h100(setting)?, setting.scratch("h100.nvcudmp"));
    dump.write(&path);
    compare(setting, &path, "a full H100")?;
    dump.sparse_memory = (1..=20).map(|index| (index << 36, 1_000_000_000)).collect();
    dump.write(&path);
    compare(setting, &path, "with 20 GB of memory sections")?;
    let [small, large] = ["-DTIMES=ONCE", "-DTIMES=TEN"].map(|flag| long_kernel(setting, flag));
    figure::growth("10,000 to 100,000 instructions: pcmap hang --json", small?, large?);
    Ok(())
}

/// The least that it costs to explain a kernel whose length is in waits, branches and stores alike.
/// Each of its 32 warps waits somewhere else.
fn long_kernel(setting: &Setting, length: &str) -> Result<Cost> {
    let flags = ["-cubin", "-lineinfo", "-arch=sm_90", length];
    let cubin = setting.toolkit.build(&["tests/kernels/hang/long.cu"], &flags, "long.cubin");
    let module = Module::load(&std::fs::read(&cubin)?, 0x7f3a_5d2b_0000);
    let code = oracle::sass(&setting.toolkit, &cubin).remove(0).instructions;
    let polls = Vec::from_iter(code.iter().filter(|it| it.text.starts_with("LDG.E.STRONG")));
    println!("  {} instructions, {} polls", code.len(), polls.len());
    let grid = Grid::new(&module, "relay", [8, 1, 1], [1024, 1, 1]).resident(8, |_, thread| {
        // Warp 0 is furthest ahead, and waits for warp 31.
        let poll = polls[(thread as usize / 32 + 31) % 32 * polls.len() / 32];
        Some(Thread::at(module.address_of("relay") + poll.offset))
    });
    let path = setting.scratch("long.nvcudmp");
    Dump::of(module.clone(), grid).write(&path);
    let mut costs = Vec::new();
    for _ in 0..ROUNDS {
        let (cost, answer) = measure(setting.pcmap().args(["hang", "--json"]).arg(&path), None)?;
        ensure!(answer.contains(r#""threads":"waiting""#), "no releaser in {answer}");
        costs.push(cost);
    }
    costs.into_iter().min_by(|a, b| a.seconds.total_cmp(&b.seconds)).context("no rounds")
}

fn compare(setting: &Setting, dump: &Path, what: &str) -> Result<()> {
    let jobs: [&[&str]; 2] = [&[], &["--json"]];
    let mut pairs = jobs.map(|_| Vec::new());
    let pcmap = |flags: &[&str]| measure(setting.pcmap().arg("hang").arg(dump).args(flags), None);
    let (_, report) = pcmap(&["--json"])?;
    for _ in 0..ROUNDS {
        let gdb = cuda_gdb_command(&setting.toolkit, dump, &["info cuda threads kernel any"]);
        let (peer, table) = measure(&gdb, None)?;
        ensure!(our_threads_by_pc(&report) == Some(threads_by_pc(&table)), "the threads differ");
        for (pairs, flags) in pairs.iter_mut().zip(jobs) {
            drop(std::fs::remove_dir_all(setting.scratch("cache")));
            let (ours, answer) = pcmap(flags)?;
            ensure!(answer.contains("3040 blocks of `relax` can't start"), "no cause in {answer}");
            pairs.push((ours, peer));
        }
    }
    for (pairs, flags) in pairs.iter().zip(jobs) {
        let job = format!("{what}: pcmap hang {}", flags.join(" "));
        figure::costs(&job, pairs, Goal::AtLeast(50.0), Goal::AtLeast(4.0));
    }
    Ok(())
}

fn our_threads_by_pc(report: &str) -> Option<BTreeMap<u64, u64>> {
    let report: Value = serde_json::from_str(report).ok()?;
    let mut counts = BTreeMap::new();
    for site in report["snapshots"][0]["sites"].as_array()? {
        for (pc, threads) in site["pcs"].as_array()?.iter().zip(site["threads_by_pc"].as_array()?) {
            *counts.entry(pcmap_core::internal::parse_hex(pc.as_str()?)?).or_default() +=
                threads.as_u64()?;
        }
    }
    Some(counts)
}
