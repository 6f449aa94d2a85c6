//! A long log through `pcmap annotate`, against `grep -c 0x`.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use pcmap_testkit::repo;

use crate::figure::{self, Goal};
use crate::measure::{Cost, measure, measure_into};
use crate::setting::Setting;

const RUNS: usize = 5;
const LINES_PER_REPORT: u64 = 100_000;
const REPORT: &str = "\
[rank3]: ========= Invalid __global__ read of size 4
[rank3]: =========     at peek(volatile unsigned int *)+0x1e0 in spin.cu:5
[rank3]: =========         Device Frame: relax(float *, const float *, int)+0x1e0 in spin.cu:22
";

/// A training job's chatter, in which one line in 100 has a data address. Returns its PCs' number.
fn write_log(path: &Path, bytes: usize) -> Result<usize> {
    let mut log = BufWriter::new(File::create(path)?);
    let mut random = fastrand::Rng::with_seed(1);
    let (mut written, mut lines, mut pcs) = (0, 0, 0);
    while written < bytes {
        let message = match random.u8(..100) {
            0 => format!("allocator: reserved a segment at {:#x}", random.u64(1 << 46..1 << 47)),
            1..20 => {
                format!("Running all-reduce on bucket {} of the data-parallel group", random.u8(..))
            }
            20..30 => {
                format!("Saved /checkpoints/run-7/shard-{}.pt without errors", random.u16(..))
            }
            _ => format!(
                "step {lines} | loss {:.4} | lr 3.0e-4 | {} tokens/s",
                random.f32(),
                random.u16(..)
            ),
        };
        let (second, rank) = (random.u8(10..60), random.u8(..8));
        let mut text = format!("2026-03-01 10:02:{second},120 INFO [rank{rank}]: {message}\n");
        if lines % LINES_PER_REPORT == 0 {
            text += REPORT;
            pcs += 2;
        }
        log.write_all(text.as_bytes())?;
        (written, lines) = (written + text.len(), lines + 1);
    }
    log.flush()?;
    Ok(pcs)
}

/// Our cost and grep's. Ours is of writing to /dev/null, since grep too writes next to nothing.
fn costs(setting: &Setting, bytes: usize) -> Result<Vec<(Cost, Cost)>> {
    let log = setting.scratch("log");
    let pcs = write_log(&log, bytes)?;
    let mut annotate = setting.pcmap();
    annotate.args(["annotate", "--no-tools"]).arg(repo("examples/spin"));
    let mut grep = Command::new("grep");
    grep.args(["-c", "0x"]);
    let mut pairs = Vec::new();
    for _ in 0..RUNS {
        let ours = measure_into(&annotate, Some(&log), std::process::Stdio::null())?;
        pairs.push((ours, measure(&grep, Some(&log))?.0));
    }
    let (_, found) = measure(annotate.arg("--json"), Some(&log))?;
    let right = found.lines().filter(|line| line.contains(r#""offset":"0x1e0""#)).count();
    ensure!(right == pcs && found.lines().count() == pcs, "{right} of {pcs} PCs were resolved");
    Ok(pairs)
}

pub fn run(setting: &Setting) -> Result<()> {
    let (short, long) = (costs(setting, 100_000_000)?, costs(setting, 1_000_000_000)?);
    figure::costs("a log of 1 GB, against grep -c 0x", &long, Goal::AtLeast(1.0 / 3.0), Goal::None);
    println!("the same, against a log of 100 MB");
    let peaks: Vec<_> =
        long.iter().zip(short).map(|(long, short)| (long.0.mebibytes, short.0.mebibytes)).collect();
    figure::ratio("memory", "MiB", &peaks, Goal::AtLeast(0.9));
    Ok(())
}
