//! `pcmap list` of a whole library, against `cuobjdump -symbols`.

use std::path::Path;

use anyhow::{Result, ensure};
use pcmap_testkit::Library;

use crate::figure::{self, Goal};
use crate::measure::{Cost, measure};
use crate::setting::Setting;

/// cuobjdump spends half its time in page faults, and varies by a factor of two.
const RUNS: usize = 9;

/// Also returns how many kernels it lists.
fn list(setting: &Setting, binary: &Path) -> Result<(Cost, usize)> {
    let (cost, text) = measure(setting.pcmap().args(["list", "--no-cache"]).arg(binary), None)?;
    // Only a cubin's rows start with a count.
    let rows =
        text.lines().filter(|row| row.trim_start().starts_with(|c: char| c.is_ascii_digit()));
    Ok((cost, rows.filter(|row| row.split_whitespace().nth(3) == Some("kernel")).count()))
}

pub fn run(setting: &Setting) -> Result<()> {
    for library in [Library::CublasLt, Library::Nccl] {
        let mut pairs = Vec::new();
        for _ in 0..RUNS {
            let mut cuobjdump = setting.toolkit.command("cuobjdump");
            let (peer, symbols) = measure(cuobjdump.arg("-symbols").arg(library.path()), None)?;
            let cubins = symbols.split("Fatbin ").filter(|part| part.starts_with("elf"));
            let theirs: usize = cubins.map(|table| table.matches("STO_ENTRY").count()).sum();
            let (ours, kernels) = list(setting, &library.path())?;
            ensure!(kernels == theirs, "pcmap lists {kernels} kernels, and cuobjdump {theirs}");
            pairs.push((ours, peer));
        }
        figure::costs(
            &format!("{library:?}: list"),
            &pairs,
            Goal::AtLeast(3.0),
            Goal::AtLeast(4.0),
        );
    }
    let fatbin = std::fs::read(pcmap_testkit::fixture("map/zstd.fatbin"))?;
    let of_copies = |count| {
        std::fs::write(setting.scratch("copies"), fatbin.repeat(count))?;
        let runs = (0..RUNS).map(|_| Ok(list(setting, &setting.scratch("copies"))?.0));
        let costs: Vec<Cost> = runs.collect::<Result<_>>()?;
        anyhow::Ok(Cost {
            seconds: figure::median(costs.iter().map(|cost| cost.seconds)),
            mebibytes: figure::median(costs.iter().map(|cost| cost.mebibytes)),
        })
    };
    figure::growth("list of 10,000 images against 1,000", of_copies(500)?, of_copies(5000)?);
    Ok(())
}
