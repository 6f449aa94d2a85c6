//! Logs in the layouts of bug reports. The offsets are those that nvdisasm gives the sources' lines.

use pcmap_testkit::fixture;

use crate::{findings, matches, run, summary};

pub const MERGE: &str = "tests/fixtures/logs/merge.cubin";
pub const FOLD: &str = "tests/fixtures/logs/fold.cubin";
pub const RING: &str = "tests/fixtures/logs/ring.cubin";

fn log(name: &str) -> String {
    std::fs::read_to_string(fixture(&format!("logs/{name}.log"))).unwrap()
}

#[test]
fn the_drivers_error_pc_is_one_of_the_accesses() {
    let log = log("merge.driver");
    let offsets = ["0x210", "0x390", "0x410", "0x610", "0x890"];
    let places = offsets.map(|offset| format!("attn_merge_kernel+{offset}")).join(" ");
    assert_eq!(summary(&findings(MERGE, &log))[0], format!("5: {places} (base_unknown)"));
    let outcome = run(&["annotate", MERGE, "--no-tools"], &log);
    let row = outcome.text().lines().find(|row| row.contains("+0x390")).unwrap();
    assert!(row.ends_with("LDG.E R10, desc[UR4][R10.64]"), "{row}");
    assert!(outcome.stderr.contains("`x/i $pc`"), "{}", outcome.stderr);
}

#[test]
fn the_symbol_of_the_error_pc_anchors_the_lines_above_it() {
    let expected = [(6, "0x390"), (7, "0x400"), (10, "0x390")]
        .map(|(line, offset)| format!("{line}: attn_merge_kernel+{offset}"));
    assert_eq!(summary(&findings(MERGE, log("merge.errorpc"))), expected);
}

#[test]
fn a_name_that_was_shortened_over_several_lines_is_read() {
    assert_eq!(summary(&findings(MERGE, log("merge.elided"))), ["4: attn_merge_kernel+0x390"]);
    let other = log("merge.elided").replace("float", "double");
    assert_eq!(summary(&findings(MERGE, other)), ["4: (no_such_kernel)"]);
}

#[test]
fn inlined_functions_lead_to_their_kernel() {
    for (name, expected) in [
        ("fold.race", &["1: FoldKernel+0x90", "2: FoldKernel+0xb0"][..]),
        ("fold.race_old", &["1: FoldKernel+0xb0", "2: FoldKernel+0x90"]),
        // It calls a load from shared memory global.
        ("fold.init", &["2: FoldKernel+0xb0 (report_disagrees)"]),
    ] {
        let found = findings(FOLD, log(name));
        let short =
            summary(&found).into_iter().map(|it| it.replace("lib::LIB_200200_800_NS::", ""));
        assert_eq!(Vec::from_iter(short.map(|it| it.replace("lib::", ""))), expected, "{name}");
        let mut kernels = found.iter().flat_map(matches).map(|it| it["kernel"].as_str().unwrap());
        assert!(kernels.all(|kernel| kernel.contains("FoldKernelIf")), "{name}");
    }
}

#[test]
fn a_text_cubin_is_called_one() {
    let outcome = run(&["list", "tests/fixtures/logs/text.cubin"], "");
    assert!(
        outcome.status == 2 && outcome.stderr.contains("it is a text cubin"),
        "{}",
        outcome.stderr
    );
}
