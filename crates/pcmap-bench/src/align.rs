//! Aligning one very large kernel, against `nvdisasm` on the same kernel.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::figure::{self, Goal};
use crate::measure::{Cost, measure};
use crate::setting::Setting;

const RUNS: usize = 3;
/// A hundred generated statements become at least this many instructions.
const HUNDRED_STATEMENTS: usize = 670;
/// Ten times the code may cost this many times as much. Quadratic growth would be 100.
const MOST_GROWTH: f64 = 15.0;

struct Builds {
    plain: PathBuf,
    /// The same code with its line table.
    truth: PathBuf,
    /// A twin by `-Xptxas -O1`, and PTX with `.loc` lines.
    references: [PathBuf; 2],
}

pub fn run(setting: &Setting) -> Result<()> {
    let mut costs: [Vec<Vec<Cost>>; 2] = Default::default();
    for size in [10_000, 100_000] {
        let builds = build(setting, size)?;
        let truth = lines(setting, &builds.truth, None)?;
        ensure!(truth.len() >= size, "the kernel has only {} instructions", truth.len());
        let mut nvdisasm = setting.toolkit.command("nvdisasm");
        nvdisasm.arg(&builds.plain);
        for ((kind, reference), costs) in
            ["a twin", "PTX"].into_iter().zip(&builds.references).zip(&mut costs)
        {
            let found = lines(setting, &builds.plain, Some(reference))?;
            let right = truth.iter().zip(&found).filter(|(truth, found)| truth == found).count();
            let percent = 100.0 * right as f64 / truth.len() as f64;
            ensure!(percent > 80.0, "only {percent:.1}% of the lines are right with {kind}");

            let mut pcmap = setting.pcmap();
            pcmap.arg(&builds.plain).args(["0x100", "--no-tools", "--no-cache", "--with"]);
            pcmap.arg(reference);
            let pair = |_| Ok((measure(&pcmap, None)?.0, measure(&nvdisasm, None)?.0));
            let pairs = (0..RUNS).map(pair).collect::<Result<Vec<_>>>()?;
            let job = format!("{} instructions with {kind}, {percent:.1}% right", truth.len());
            figure::costs(&job, &pairs, Goal::AtLeast(1.0), Goal::None);
            costs.push(pairs.into_iter().map(|(ours, _)| ours).collect());
        }
    }
    for (kind, costs) in ["a twin", "PTX"].into_iter().zip(costs) {
        let growth = |of: fn(&Cost) -> f64| {
            figure::median(costs[1].iter().map(of)) / figure::median(costs[0].iter().map(of))
        };
        let (time, memory) = (growth(|cost| cost.seconds), growth(|cost| cost.mebibytes));
        let verdict = if time.max(memory) <= MOST_GROWTH { "met" } else { "MISSED" };
        println!(
            "growth with {kind}: time {time:.1}, memory {memory:.1}  \
             goal at most {MOST_GROWTH}: {verdict}"
        );
    }
    Ok(())
}

/// The line of each instruction.
fn lines(setting: &Setting, cubin: &Path, reference: Option<&Path>) -> Result<Vec<Option<u64>>> {
    let mut pcmap = setting.pcmap();
    pcmap.arg("disasm").arg(cubin).args(["--json", "--no-tools", "--no-cache"]);
    pcmap.args(reference.into_iter().flat_map(|path| [Path::new("--with"), path]));
    let line = |json: &str| {
        let source = &serde_json::from_str::<Value>(json)?["source"];
        let is_aligned = source["basis"].as_str().map(|basis| basis.starts_with("aligned"));
        ensure!(is_aligned != Some(reference.is_none()), "the basis is {}", source["basis"]);
        let frame = source["user_frame"].as_u64().unwrap_or(0) as usize;
        Ok(source["frames"][frame]["line"].as_u64())
    };
    measure(&pcmap, None)?.1.lines().map(line).collect()
}

/// The builds are kept under `target/`, since the large one takes minutes.
fn build(setting: &Setting, instructions: usize) -> Result<Builds> {
    let folder = pcmap_testkit::repo("target/test-builds").join(format!("large-{instructions}"));
    fs::create_dir_all(&folder)?;
    // A file's time is part of a build's key.
    let keep = |name: &str, text: String| {
        let path = folder.join(name);
        if fs::read_to_string(&path).ok().as_ref() != Some(&text) {
            fs::write(&path, text)?;
        }
        anyhow::Ok(path)
    };
    let source = keep("large.cu", kernel(100 * instructions / HUNDRED_STATEMENTS)?)?;
    let nvcc = |source: &Path, flags: &[&str], output| {
        let source = source.to_str().context("the path is not UTF-8")?;
        anyhow::Ok(setting.toolkit.build(&[source], &[&["-arch=sm_90"], flags].concat(), output))
    };
    let ptx = nvcc(&source, &["-ptx", "-lineinfo"], "large.ptx")?;
    // ptxas makes a line table of any `.loc` that it sees.
    let text = fs::read_to_string(&ptx)?;
    let unmarked = text.split_inclusive('\n').filter(|line| !line.trim().starts_with(".loc\t"));
    Ok(Builds {
        plain: nvcc(&keep("plain.ptx", unmarked.collect())?, &["-cubin"], "large.cubin")?,
        truth: nvcc(&ptx, &["-cubin", "-lineinfo"], "large.cubin")?,
        references: [nvcc(&ptx, &["-cubin", "-lineinfo", "-Xptxas=-O1"], "large.cubin")?, ptx],
    })
}

/// Random statements over a few variables and constants, so that the code is full of look-alikes.
fn kernel(statements: usize) -> Result<String> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut text = String::from(
        "__global__ void large(float* data, unsigned* keys, int count) {
  __shared__ float tile[256];
  unsigned t = threadIdx.x, u = keys[t];
  float a = data[t], b = data[t + 256], c = data[t + 512], d = data[t + 768];\n",
    );
    for _ in 0..statements {
        let mut names = ['a', 'b', 'c', 'd'];
        random.shuffle(&mut names);
        let ([x, y, z, _], n) = (names, random.u32(1..32));
        let statement = match random.u32(..8) {
            0 => format!("{x} = {x} * {y} + data[u % 1024 + {n}];"),
            1 => format!("u = (u ^ u >> {n}) * 2654435761u + (unsigned){x};"),
            2 => format!("if ({x} > {y}) data[u + {n}] = {z} - {x};"),
            3 => format!("tile[t] = {x}; __syncthreads(); {y} += tile[(t + {n}) % 256];"),
            4 => format!("{x} += __shfl_xor_sync(~0u, {y} * {z}, {n});"),
            5 => format!("{x} = fmaxf({x}, __expf({y} - {n}.f) * {z});"),
            6 => format!("while (keys[u & 255] > count + {n}) u += atomicAdd(keys + t, u);"),
            _ => format!("{x} = {x} < {z} ? {x} * {n}.5f + {y} : {y} * {z};"),
        };
        writeln!(text, "  {statement}")?;
    }
    Ok(text + "  data[t] = a + b + c + d + u;\n}\n")
}
