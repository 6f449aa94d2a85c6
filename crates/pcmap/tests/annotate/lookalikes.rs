//! A PC that fits several places is never narrowed to one of them by accident.

use serde_json::Value;

use crate::{findings, line_of, matches, sandbox, summary};

fn in_listing(functions: &str, log: &str) -> Vec<Value> {
    let sandbox = sandbox();
    let listing = sandbox.write("saved", format!("code for sm_90\n{functions}"));
    findings(listing.to_str().unwrap(), log)
}

fn function(name: &str, line: u32, base: u64, opcodes: &[&str]) -> String {
    let row = |(index, opcode)| format!("/*{:04x}*/ {opcode} ;\n", base + 16 * index);
    let rows: String = (0u64..).zip(opcodes).map(row).collect();
    format!("Function : {name}\n//## File \"/a.cu\", line {line}\n{rows}..........\n")
}

#[test]
fn two_functions_of_one_name_are_both_given() {
    let both =
        function("k", 5, 0, &["NOP", "EXIT"]) + &function("k", 9, 0, &["NOP", "NOP", "EXIT"]);
    let found = in_listing(&both, "=========     at k+0x10\n");
    assert_eq!(matches(&found[0]).iter().map(line_of).collect::<Vec<_>>(), [Some(5), Some(9)]);
}

#[test]
fn an_early_call_does_not_hide_a_late_one() {
    let mut opcodes = vec!["MOV R0, R1"; 9000];
    (opcodes[0x18], opcodes[0x2210]) = ("CALL.REL.NOINC 0x0", "CALL.REL.NOINC 0x0");
    let log = "#1  0x00007f0000022110 in k<<<(1,1,1),(32,1,1)>>> ()\n";
    let found = in_listing(&function("k", 5, 0, &opcodes), log);
    assert!(matches(&found[0]).len() > 1, "{}", found[0]);
}

#[test]
fn an_inlined_frame_stays_in_its_kernel_though_it_has_a_symbol_too() {
    let loaded = function("k", 5, 0x7f00_0000_1000, &["NOP", "NOP", "EXIT"])
        + &function("foo", 40, 0x7f00_0000_9000, &["NOP", "NOP", "RET"]);
    let log =
        "#0  0x00007f0000001010 in foo ()\n#1  0x00007f0000001010 in k<<<(1,1,1),(32,1,1)>>> ()\n";
    assert_eq!(summary(&in_listing(&loaded, log)), ["1: k+0x10", "2: k+0x10"]);
}
