//! Every instruction of a large cubin, against `nvdisasm -c`.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::{Result, ensure};

use crate::batch::large_cubin;
use crate::figure::{self, Goal};
use crate::measure::measure_into;
use crate::setting::Setting;

const ROUNDS: usize = 3;

pub fn run(setting: &Setting) -> Result<()> {
    let (cubin, [ours, theirs]) =
        (large_cubin(setting), ["ours", "theirs"].map(|it| setting.scratch(it)));
    let mut nvdisasm = setting.toolkit.command("nvdisasm");
    let peer = measure_into(nvdisasm.arg("-c").arg(&cubin), None, File::create(&theirs)?.into())?;
    let mut pairs = Vec::new();
    for _ in 0..ROUNDS {
        drop(fs::remove_dir_all(setting.scratch("cache")));
        let listing = File::create(&ours)?.into();
        pairs.push((measure_into(setting.pcmap().arg("disasm").arg(&cubin), None, listing)?, peer));
    }
    let (ours, theirs) = (instructions(&ours)?, instructions(&theirs)?);
    ensure!(!theirs.is_empty() && ours == theirs, "the instructions differ from nvdisasm's");
    let job = format!("pcmap disasm ({} instructions checked against nvdisasm)", ours.len());
    figure::costs(&job, &pairs, Goal::AtLeast(20.0), Goal::AtLeast(4.0));
    Ok(())
}

/// Each offset with its instruction, sorted, since the two list functions in different orders.
/// nvdisasm prints labels and symbols for some numbers, so a last operand that may be one is cut.
fn instructions(listing: &Path) -> Result<Vec<String>> {
    let mut rows = Vec::new();
    for line in BufReader::new(File::open(listing)?).lines() {
        let line = line?;
        let row = line.trim_start().strip_prefix("/*").and_then(|rest| rest.split_once("*/"));
        let Some((offset, rest)) = row else { continue };
        // Our next column comes after two spaces, which NVIDIA's text has only before its end.
        let text = rest.trim_start().split("  ").next().unwrap_or_default();
        let text = text.split([';', '`']).next().unwrap_or_default().trim_end();
        let has_place =
            ["BRA", "BSSY", "CALL", "RET", "LEPC", "COLLECTIVE"].iter().any(|it| text.contains(it));
        let text = if has_place { text.split("0x").next().unwrap_or_default() } else { text };
        rows.push(format!("{offset} {}", text.trim_end()));
    }
    rows.sort_unstable();
    Ok(rows)
}
