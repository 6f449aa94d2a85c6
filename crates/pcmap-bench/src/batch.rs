//! Very many PCs on stdin, against one `nvdisasm -gi` of the same cubin.

use std::fmt::Write;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use pcmap_testkit::agreement::Compared;
use pcmap_testkit::{Library, oracle, stdout_of};
use serde_json::Value;

use crate::figure::{self, Goal};
use crate::measure::{measure, measure_into};
use crate::setting::Setting;

/// 1,080 kernels with 1.8 million instructions, much of them inlined from CUB.
const CUBIN: &str = "causal_conv1d_bwd.sm_90.cubin";
/// Answers are checked for the kernels in this much of the listing's end.
const CHECKED_BYTES: u64 = 64 << 20;

pub fn large_cubin(setting: &Setting) -> PathBuf {
    let mut cuobjdump = setting.toolkit.command("cuobjdump");
    cuobjdump.args(["-xelf", CUBIN]).arg(Library::CausalConv1d.path());
    stdout_of(cuobjdump.current_dir(setting.scratch("")));
    setting.scratch(CUBIN)
}

pub fn run(setting: &Setting) -> Result<()> {
    let cubin = large_cubin(setting);
    let [questions, listing, answers] =
        ["pcs", "listing", "answers"].map(|name| setting.scratch(name));
    let mut nvdisasm = setting.toolkit.command("nvdisasm");
    let peer = measure_into(nvdisasm.arg("-gi").arg(&cubin), None, File::create(&listing)?.into())?;

    let (_, listed) = measure(setting.pcmap().args(["list", "--json"]).arg(&cubin), None)?;
    let listed: Value = serde_json::from_str(&listed)?;
    let kernels = listed["images"][0]["functions"].as_array().context("no functions")?;
    let mut pcmap = setting.pcmap();
    pcmap.arg(&cubin).args(["--no-tools", "--json", "--no-cache"]);
    let ask = |count, stdout: Stdio| {
        let (mut random, mut text) = (fastrand::Rng::with_seed(1), String::new());
        for _ in 0..count {
            let kernel = &kernels[random.usize(..kernels.len())];
            let index = random.u64(..kernel["instructions"].as_u64().context("no count")?);
            writeln!(text, "{}+{:#x}", kernel["name"].as_str().context("no name")?, 16 * index)?;
        }
        fs::write(&questions, text)?;
        measure_into(&pcmap, Some(&questions), stdout)
    };
    let ours = ask(100_000, File::create(&answers)?.into())?;
    let job = format!("100,000 PCs ({} checked against nvdisasm)", check(&answers, &listing)?);
    figure::costs(&job, &[(ours, peer)], Goal::AtLeast(10.0), Goal::None);
    let (small, large) = (ask(100_000, Stdio::null())?, ask(1_000_000, Stdio::null())?);
    figure::growth("1,000,000 PCs against 100,000", small, large);
    Ok(())
}

fn check(answers: &Path, listing: &Path) -> Result<usize> {
    let mut listing = File::open(listing)?;
    let start = listing.metadata()?.len().saturating_sub(CHECKED_BYTES);
    std::io::Seek::seek(&mut listing, std::io::SeekFrom::Start(start))?;
    let mut end = Vec::new();
    listing.read_to_end(&mut end)?;
    let printed = oracle::parse_annotations(&String::from_utf8_lossy(&end));
    let mut compared = Compared::default();
    for answer in BufReader::new(File::open(answers)?).lines() {
        let location = serde_json::from_str::<Value>(&answer?)?["matches"][0].take();
        if printed.contains_key(location["kernel"].as_str().context("no match")?) {
            // nvdisasm prints a miscounted table's callers as they are.
            let has_chains = !location["notes"].to_string().contains("miscounted_line_table");
            compared.source(&[location], &printed, has_chains);
        }
    }
    ensure!(compared.source_lines > 0, "nvdisasm printed no lines");
    Ok(compared.source_lines)
}
