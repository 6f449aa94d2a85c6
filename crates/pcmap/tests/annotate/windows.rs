//! Instructions with no symbol are found in the binary.

use serde_json::Value;

use crate::{BASIC, SPIN, TWO_ARCHS, check, findings, matches, run};

/// As `x/i` prints them with no symbol.
fn rows(start: u64, instructions: &[&str]) -> String {
    let row = |(index, text): (u64, _)| format!("   {:#x}:\t{text}\n", start + 16 * index);
    (0..).zip(instructions).map(row).collect()
}

fn poll(target: &str) -> String {
    let branch = format!("@!P1 BRA {target}");
    let test = "ISETP.GE.U32.AND P1,PT,R0,R9,PT";
    rows(0x7f10_a000_11e0, &["LDG.E.STRONG.SYS R0,desc[UR4][R6.64]", "YIELD", test, &branch])
}

#[test]
fn a_window_fixes_the_kernel_and_its_load_address() {
    for target in ["0x1e0", "0x7f10a00011e0", "`(.L_x_2)"] {
        let log = format!("coredump:   - PC 0x7f10a0001100\n{}", poll(target));
        let expected = [
            "1: relax+0x100",
            "2: relax+0x1e0",
            "3: relax+0x1f0",
            "4: relax+0x200",
            "5: relax+0x210",
        ];
        check(SPIN, &log, &expected);
    }
    let outcome = run(&["annotate", BASIC, SPIN, "--no-tools"], poll("0x1e0"));
    assert!(!outcome.text().contains("not compared"), "{}", outcome.text());

    // The `YIELD` gets a bit that our table does not explain.
    let mut program = std::fs::read(pcmap_testkit::repo(SPIN)).unwrap();
    let start = program.windows(8).position(|it| it == 0x7946u64.to_le_bytes()).unwrap();
    program[start + 15] |= 0x80;
    let odd = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&odd, program).unwrap();
    let outcome = run(&["annotate", odd.path().to_str().unwrap(), "--no-tools"], poll("0x1e0"));
    assert!(outcome.text().contains("(some rows not compared)"), "{}", outcome.text());
    assert!(outcome.stderr.contains("were not compared"), "{}", outcome.stderr);
}

#[test]
fn a_window_of_other_code_is_not_placed() {
    let not_found: Vec<_> = (1..=4).map(|line| format!("{line}: (window_not_found)")).collect();
    let not_found: Vec<_> = not_found.iter().map(String::as_str).collect();
    check(BASIC, &poll("0x1e0"), &not_found);
    check(SPIN, &poll("0x1d0"), &not_found);
    check(SPIN, &poll("0x1e0").replace("R9", "R8"), &not_found);
    check(SPIN, &rows(0x7f10_a000_11f0, &["YIELD"]), &["1: (short_window)"]);
}

#[test]
fn a_window_that_fits_several_places_lists_them_and_anchors_nothing() {
    let log = rows(0x7f10_a000_1300, &["NOP"; 12]) + "coredump:   - PC 0x7f10a0001100\n";
    let found = findings(SPIN, &log);
    assert_eq!(crate::summary(&found)[0], "1: relax+0x2b0 relax+0x2c0 (ambiguous_window)");
    assert!(matches(&found[12]).is_empty());
    let outcome = run(&["annotate", SPIN, "--no-tools"], &log);
    assert!(
        outcome.text().contains("one of 2 places  (paste a longer window"),
        "{}",
        outcome.text()
    );
    assert!(outcome.stderr.contains("13 PCs found: 0 resolved, 12 ambiguous, 1 not resolved"));
}

#[test]
fn a_window_may_start_in_the_function_before() {
    let start = ["LDC R1, c[0x0][0x28]", "S2R R7, SR_CTAID.X", "LDC.64 R2, c[0x0][0x218]"];
    let log = rows(0x7f10_a000_0fe0, &[&["NOP", "NOP"][..], &start].concat());
    check(
        SPIN,
        &log,
        &["1: (padding)", "2: (padding)", "3: relax+0x0", "4: relax+0x10", "5: relax+0x20"],
    );
}

#[test]
fn an_address_past_the_end_of_one_version_is_doubted() {
    let sizes = run(&["list", TWO_ARCHS, "--json"], "").documents().remove(0);
    let functions = |image: usize| sizes["images"][image]["functions"].as_array().unwrap().iter();
    let size = |function: &Value| function["size"].as_u64().unwrap();
    let (name, shorter) = functions(0)
        .find_map(|one| {
            let other = functions(1).find(|other| other["name"] == one["name"])?;
            (size(one) != size(other))
                .then(|| (one["name"].as_str().unwrap(), size(one).min(size(other))))
        })
        .unwrap();
    let log =
        format!("0x7f10a0000000 <{name}>\ncoredump:   - PC {:#x}\n", 0x7f10_a000_0000 + shorter);
    let found = findings(TWO_ARCHS, log);
    assert_eq!((matches(&found[0]).len(), matches(&found[1]).len()), (2, 1));
    assert_eq!(found[1]["notes"][0]["kind"], "arch_unknown");
}

#[test]
fn the_empty_row_of_a_control_word_is_no_pc() {
    let log = "\
0x7f10a0001038 <_Z5scalePffi+56>:\t@P0 EXIT
0x7f10a0001040 <_Z5scalePffi+64>:\t
0x7f10a0001048 <_Z5scalePffi+72>:\tISCADD R2, R2, c[0x0][0x140], 0x2";
    let listings = ["maxwell", "fermi"].map(|name| format!("tests/fixtures/listings/{name}.sass"));
    let found = run(&["annotate", &listings[0], &listings[1], "--json", "--no-tools"], log);
    assert_eq!(crate::summary(&found.documents()), ["1: scale+0x38", "3: scale+0x48"]);
}
