//! A warm query over the socket, and a whole `pcmap` command in cuda-gdb, against `nvdisasm -gi`.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use pcmap_testkit::dump::{Dump, Grid, Module, Thread, cuda_gdb_command};
use pcmap_testkit::{oracle, repo};
use serde_json::{Value, json};

use crate::figure::{self, Goal};
use crate::measure::measure;
use crate::setting::Setting;

const ROUNDS: usize = 5;
const QUERIES: usize = 5000;
const COMMANDS: usize = 100;
const KERNEL: &str = "_Z4deepPi";

pub fn run(setting: &Setting) -> Result<()> {
    measure(setting.pcmap().args(["serve", "--background"]), None)?;
    let outcome = compare(setting);
    measure(setting.pcmap().arg("stop"), None)?;
    outcome
}

fn compare(setting: &Setting) -> Result<()> {
    // A small cubin is the hard case: the peer's time grows with its size, and ours does not.
    let flags = ["-cubin", "-lineinfo", "-arch=sm_90"];
    let cubin = setting.toolkit.build(&["tests/kernels/map/basic.cu"], &flags, "basic.cubin");
    let (mut socket, mut debugger) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let (peer, listing) =
            measure(setting.toolkit.command("nvdisasm").arg("-gi").arg(&cubin), None)?;
        let (peer, truth) = (1000.0 * peer.seconds, oracle::parse_annotations(&listing));
        socket.push((slow_query(setting, &cubin, &truth)?, peer));
        debugger.push((gdb_command(setting, &cubin)?, peer));
    }
    let in_microseconds: Vec<_> = socket.iter().map(|(a, b)| (1000.0 * a, 1000.0 * b)).collect();
    println!("a warm query over the socket, 99th percentile of {QUERIES}");
    figure::ratio("time", "us", &in_microseconds, Goal::AtLeast(1000.0));
    println!("a whole `pcmap` command in cuda-gdb, mean of {COMMANDS}");
    figure::ratio("time", "ms", &debugger, Goal::AtLeast(30.0));
    Ok(())
}

/// The 99th percentile in milliseconds, over instructions at random, with operand text.
fn slow_query(setting: &Setting, cubin: &Path, truth: &oracle::Annotations) -> Result<f64> {
    let mut cases = Vec::new();
    for (kernel, rows) in truth {
        for (offset, row) in rows.iter().filter(|(_, row)| row.is_fresh) {
            let request = json!({
                "version": 1, "op": "map", "binary": cubin, "pc": format!("{kernel}+{offset}"),
                "options": {"cuda": [setting.toolkit.root], "cache": setting.scratch("cache")},
            });
            cases.push((format!("{request}\n"), row.frames.first().context("no frame")?.1));
        }
    }
    let mut stream = BufReader::new(UnixStream::connect(setting.scratch("socket"))?);
    let mut ask = |(request, line): &(String, u32)| {
        let (mut reply, start) = (String::new(), Instant::now());
        stream.get_mut().write_all(request.as_bytes())?;
        stream.read_line(&mut reply)?;
        let took = 1000.0 * start.elapsed().as_secs_f64();
        let found = &serde_json::from_str::<Value>(&reply)?["result"]["matches"][0];
        let is_right = found["source"]["frames"][0]["line"] == *line;
        ensure!(is_right && found["sass"]["text"].is_string(), "not line {line}: {reply}");
        Ok(took)
    };
    cases.iter().try_for_each(|case| ask(case).map(drop))?;
    let mut random = fastrand::Rng::with_seed(1);
    let times = (0..QUERIES).map(|_| ask(&cases[random.usize(..cases.len())]));
    let mut times = times.collect::<Result<Vec<f64>>>()?;
    times.sort_by(f64::total_cmp);
    Ok(times[QUERIES * 99 / 100])
}

/// Milliseconds for each, between two readings of the clock from inside one cuda-gdb.
fn gdb_command(setting: &Setting, cubin: &Path) -> Result<f64> {
    let module = Module::load(&fs::read(cubin)?, 0x7f3a_5d2b_0000);
    let pc = module.address_of(KERNEL) + 0x40;
    let grid = Grid::new(&module, KERNEL, [1, 1, 1], [32, 1, 1]);
    let dump = setting.scratch("core");
    Dump::of(module, grid.resident(1, |_, _| Some(Thread::at(pc)))).write(&dump);

    let source = format!("source {}", repo("gdb-scripts/pcmap.gdb").display());
    let clock = "shell date +clock:%s%N";
    let commands = [&[&*source, "pcmap", clock][..], &["pcmap"; COMMANDS], &[clock]].concat();
    let mut gdb = cuda_gdb_command(&setting.toolkit, &dump, &commands);
    let folder = setting.program.parent().context("no folder")?.display();
    gdb.envs(setting.pcmap().get_envs().filter_map(|(name, value)| Some((name, value?))));
    let (_, printed) = measure(gdb.env("PATH", format!("{folder}:/usr/bin:/bin")), None)?;
    ensure!(printed.matches("=> /*0040*/").count() == COMMANDS + 1, "{printed}");
    let clocks = printed.lines().filter_map(|line| line.strip_prefix("clock:")?.parse().ok());
    let [start, end]: [u64; 2] = clocks.collect::<Vec<_>>().try_into().ok().context("no clock")?;
    Ok((end - start) as f64 / 1e6 / COMMANDS as f64)
}
