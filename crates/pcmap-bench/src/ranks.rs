//! Merging the summaries of many full GPUs, against cuda-gdb on the dump of one.

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use pcmap_testkit::dump::{cuda_gdb_command, threads_by_pc};

use crate::figure::{self, Goal};
use crate::hang::full_h100;
use crate::measure::measure;
use crate::setting::Setting;

const ROUNDS: usize = 3;
const ODD_RANK: usize = 737;
const LABEL: &str = "the-label";

pub fn run(setting: &Setting) -> Result<()> {
    let (full, idle) = (setting.scratch("full.nvcudmp"), setting.scratch("idle.nvcudmp"));
    let mut dump = full_h100(setting)?;
    dump.write(&full);
    dump.devices[0].grids.clear();
    dump.write(&idle);
    let summary = |dump| {
        let mut pcmap = setting.pcmap();
        anyhow::Ok(measure(pcmap.args(["hang", "--json", "--label", LABEL]).arg(dump), None)?.1)
    };
    let (usual, odd) = (summary(&full)?, summary(&idle)?);
    println!("a full H100's summary: {} bytes", usual.len());
    let folder = |ranks: usize| -> Result<PathBuf> {
        let folder = setting.scratch(&ranks.to_string());
        fs::create_dir(&folder)?;
        for rank in 0..ranks {
            let (text, label) =
                (if rank == ODD_RANK { &odd } else { &usual }, format!("rank{rank}"));
            // Each rank has its own load address.
            let text = text.replace(LABEL, &label).replace("0x7f3a5", &format!("0x7{rank:04x}"));
            fs::write(folder.join(label + ".json"), text)?;
        }
        Ok(folder)
    };
    let (few, many) = (folder(1000)?, folder(10_000)?);

    let jobs: [&[&str]; 2] = [&[], &["--json"]];
    let (mut against_gdb, mut against_few) = (jobs.map(|_| Vec::new()), jobs.map(|_| Vec::new()));
    for _ in 0..ROUNDS {
        let gdb = cuda_gdb_command(&setting.toolkit, &full, &["info cuda threads kernel any"]);
        let (peer, table) = measure(&gdb, None)?;
        ensure!(!threads_by_pc(&table).is_empty(), "cuda-gdb listed no thread");
        for (job, flags) in jobs.iter().enumerate() {
            let merge = |folder| {
                let (cost, report) =
                    measure(setting.pcmap().arg("hang").arg(folder).args(*flags), None)?;
                ensure!(
                    report.contains(&format!("rank{ODD_RANK} has no kernel running")),
                    "no odd rank"
                );
                Ok(cost)
            };
            for _ in 0..ROUNDS {
                let (few, many) = (merge(&few)?, merge(&many)?);
                against_gdb[job].push((many, peer));
                against_few[job].push((1000.0 * many.seconds, 12_000.0 * few.seconds));
            }
        }
    }
    for (job, flags) in jobs.iter().enumerate() {
        let name = format!("10,000 summaries: pcmap hang {}", flags.join(" "));
        figure::costs(&name, &against_gdb[job], Goal::AtLeast(1.0), Goal::None);
        println!("  the same, against 12 times the time for 1,000");
        figure::ratio("time", "ms", &against_few[job], Goal::AtLeast(1.0));
    }
    Ok(())
}
