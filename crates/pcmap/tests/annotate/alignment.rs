//! Listings that our decoder cannot read are aligned with PTX by their text.

use std::collections::HashMap;

use pcmap_testkit::{Toolkit, fixture, stdout_of};
use serde_json::Value;

use crate::inputs::{folder, on};
use crate::line_of;

#[test]
fn old_listings_align_with_their_ptx() {
    let ptx = fixture("listings/scale.ptx");
    for name in ["tesla", "fermi", "fermi-cuda4", "maxwell"] {
        let listing = fixture(&format!("listings/{name}.sass"));
        let rows =
            on("disasm", &listing, &["--no-tools", "--with", ptx.to_str().unwrap()]).documents();
        for (opcodes, source_line, ptx_lines) in [
            // ptxas gives a comparison its own line, or that of its branch.
            (&["ISET", "ISETP"][..], 4, 26..=27),
            (&["GLD", "LD", "LDG"], 5, 32..=32),
            (&["FMUL"], 6, 35..=35),
            (&["BAR"], 7, 37..=37),
            (&["GST", "ST", "STG"], 8, 39..=39),
        ] {
            let row = rows
                .iter()
                .find(|row| opcodes.iter().any(|it| row["sass"]["opcode"] == *it))
                .unwrap();
            assert_eq!(line_of(row), Some(source_line), "{name}: {row}");
            assert!(ptx_lines.contains(&row["ptx"]["line"].as_u64().unwrap()), "{name}: {row}");
            assert_eq!(row["source"]["basis"], "aligned_ptx");
        }
    }
}

/// Lines are scored against the line table of the build that the listing was made from.
#[test]
#[ignore = "needs a CUDA toolkit"]
fn real_listings_align_with_their_ptx_by_text() {
    let source = "tests/kernels/map/basic.cu";
    let toolkit = &Toolkit::all()[0];
    for arch in ["sm_61", "sm_80"].into_iter().filter(|arch| toolkit.supports(arch)) {
        let build = |kind| toolkit.build(&[source], &[kind, "-lineinfo", "-arch", arch], "k");
        let (cubin, ptx) = (build("-cubin"), build("-ptx"));
        let saved = folder(&[(
            "k",
            stdout_of(toolkit.command("nvdisasm").arg("-c").arg(&cubin)).as_bytes(),
        )]);
        let key = |row: &Value| format!("{} {}", row["kernel"], row["offset"]);
        let truth = on("disasm", &cubin, &["--no-tools"]).documents();
        let truth: HashMap<_, _> = truth.iter().map(|row| (key(row), line_of(row))).collect();
        let rows = on("disasm", &saved.path("k"), &["--no-tools", "--with", ptx.to_str().unwrap()])
            .documents();
        let rows =
            rows.iter().filter(|row| row["sass"]["opcode"] != "NOP" && truth[&key(row)].is_some());
        let score = |least: f64| {
            let rows = rows
                .clone()
                .filter(|row| row["source"]["confidence"].as_f64().unwrap_or(0.0) >= least);
            let right = rows.clone().filter(|row| line_of(row) == truth[&key(row)]).count();
            println!(
                "{arch}: {right} of {} right at confidence {least} or more",
                rows.clone().count()
            );
            right as f64 / rows.count() as f64
        };
        // No line from text reaches 0.9.
        let [all, confident] = [0.0, 0.7].map(score);
        assert!(
            all > 0.7 && confident >= 0.9,
            "{arch}: {all} of all and {confident} of the confident"
        );
    }
}
