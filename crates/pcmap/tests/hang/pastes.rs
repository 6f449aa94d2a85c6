//! Transcripts as people paste them: with prefixes, trimmed by hand, and with no anchor.

use pcmap_testkit::{Run, fixture};
use serde_json::Value;

use crate::{hex, lines, list, sandbox, snapshot_of};

fn log(name: &str) -> String {
    std::fs::read_to_string(fixture(&format!("logs/{name}.log"))).unwrap()
}

fn hang(text: &str, cubin: &str, flags: &[&str]) -> Run {
    let (sandbox, cubin) = (sandbox(), fixture(cubin));
    let mut command = sandbox.command(&["hang", "-", "--no-tools", "--with"]);
    Run::of(command.arg(cubin).args(flags), text.as_bytes())
}

/// Each site's wait, threads and innermost line.
fn sites(snapshot: &Value) -> Vec<String> {
    let site = |site: &Value| {
        let line = lines(&site["location"]).first().map_or("?".into(), u64::to_string);
        format!("{} {} :{line}", site["wait"].as_str().unwrap(), site["threads"])
    };
    list(snapshot, "sites").iter().map(site).collect()
}

fn select(text: &str) -> Value {
    snapshot_of(&hang(text, "logs/select.cubin", &["--json"]))
}

const SELECT: [&str; 3] = ["poll 1 :2", "warp_sync 31 :9", "barrier 992 :9"];

#[test]
fn the_pc_register_is_an_anchor_whatever_the_prefix() {
    for name in ["select.registers", "select.kubernetes"] {
        let snapshot = select(&log(name));
        assert_eq!(sites(&snapshot), SELECT, "{name}");
        assert!(snapshot["grids"][0]["kernel"].as_str().unwrap().contains("Lj1024Ef"));
        // 37 blocks have ended and one is left, so nothing shows that the GPU is full.
        assert!(!snapshot["findings"].to_string().contains("can't start"), "{name}");
    }
    let both = log("select.kubernetes")
        .replace("F Kernel 0", "F Kernel 3")
        .replace("kernel 0", "kernel 3");
    assert_eq!(sites(&select(&both)), SELECT);
}

#[test]
fn a_shortened_name_will_do_if_its_instances_agree_at_every_pc() {
    let snapshot = select(&log("select.trimmed"));
    assert_eq!(sites(&snapshot), SELECT);
    assert!(snapshot["notes"].to_string().contains("alike_kernels"));
    // At +0x110, one instance of `scale` adds and the other has ended.
    let text =
        "(0,0,0) (0,0,0) (0,0,0) (31,0,0) 32 0x7f10a0001110\npc 0x7f10a0001110 <scale...+272>";
    hang(text, "map/basic.sm_90.cubin", &[]).exits(1).prints("has 2 functions that may be");
}

#[test]
fn a_table_may_be_indented_or_lose_a_column_or_gain_remarks() {
    let text = log("select.trimmed");
    let each_row = |edit: &dyn Fn(&str) -> String| {
        let line =
            |line: &str| if line.contains("(37,") { edit(line) } else { line.to_owned() } + "\n";
        String::from_iter(text.lines().map(line))
    };
    for edited in [
        text.replace('\n', "\n    "),
        each_row(&|row| row.replace("    (37,0,0) ", " ")),
        each_row(&|row| format!("{row}   <-- stuck since step 12")),
        each_row(&|row| format!("| {} |", Vec::from_iter(row.split_whitespace()).join(" | "))),
    ] {
        assert_eq!(sites(&select(&edited)), SELECT, "{edited}");
    }
    for gap in ["…", "[...]", "[snip]", "... (30 more rows)", "(146 more blocks)"] {
        let text = log("select.registers").replace("+cuda thread", &format!("{gap}\n+cuda thread"));
        assert_eq!(select(&text)["is_complete"], false, "{gap}");
    }
    assert_eq!(select(&log("select.registers"))["is_complete"], true);
}

#[test]
fn the_base_follows_from_the_pcs_and_their_lines() {
    let snapshot =
        snapshot_of(&hang(&log("ring.threads"), "logs/ring.cubin", &["--json"]).exits(0));
    assert_eq!(sites(&snapshot), ["poll 128 :9", "barrier 160 :13"]);
    let location = &snapshot["sites"][0]["location"];
    assert_eq!(hex(&location["address"]) - hex(&location["offset"]), 0x7f73_5e58_1600);
    assert!(snapshot["notes"].to_string().contains("base_inferred"));
}

#[test]
fn with_no_base_the_tables_own_lines_are_shown() {
    let moved = log("ring.threads").replace("cu    11", "cu    12");
    let run =
        hang(&moved, "logs/ring.cubin", &[]).exits(1).prints("No function under `--with` fits");
    run.prints("0x7f735e581780  ring.cu:12, as cuda-gdb lists it").prints("`x/i $pc`");
    let snapshot =
        snapshot_of(&hang(&log("ring.threads"), "logs/fold.cubin", &["--json"]).exits(1));
    let site = &snapshot["sites"][0];
    assert!(site["location"].is_null() && site["listed_line"] == "ring.cu:13", "{site}");
}

#[test]
fn several_places_are_listed_with_their_instructions() {
    let text = "(0,0,0) (0,0,0) (0,0,0) (31,0,0) 32 0x7f10a0001000 ring.cu 10\n\
                (0,0,0) (32,0,0) (0,0,0) (63,0,0) 32 0x7f10a0009040 ring.cu 4";
    let run = hang(text, "logs/ring.cubin", &[]).prints("0x7f10a0009040 may be any of");
    run.prints("ringKernel_AllSum_LL+0x40 `@!P0 EXIT`").prints("Add `x/i 0x7f10a0009040`");
}

#[test]
fn the_symbol_of_the_error_pc_is_an_anchor() {
    let row = "Kernel 0\n(0,0,0) (0,0,0) (0,0,0) (31,0,0) 32 0x7f3a5d2b7100 merge.cu 28\n";
    let text = log("merge.errorpc") + row;
    let snapshot = snapshot_of(&hang(&text, "logs/merge.cubin", &["--json"]));
    assert_eq!(snapshot["sites"][0]["location"]["offset"], "0x390");
    let other = text.replace("$errorpc", "$errorpc+128");
    hang(&other, "logs/merge.cubin", &[]).prints("may be any of 4 places");
}

#[test]
fn before_sm_70_a_wait_is_unknown() {
    let text =
        "(0,0,0) (0,0,0) (0,0,0) (31,0,0) 32 0x7f10a0001028\npc 0x7f10a0001028 <shallow(int*)+40>";
    let snapshot = snapshot_of(&hang(text, "map/basic.sm_52.cubin", &["--json"]));
    assert_eq!(snapshot["sites"][0]["wait"], "unknown");
}
