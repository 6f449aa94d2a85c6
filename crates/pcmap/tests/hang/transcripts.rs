//! Saved cuda-gdb output. The fixtures are real output, on `examples/spin.nvcudmp`.

use pcmap_testkit::{Run, fixture, repo};
use serde_json::{Value, json};

use crate::dumps::{KERNEL, expected_rows};
use crate::{digest, findings, list, sandbox, snapshot_of};

const RELEASES: [&str; 3] = ["12.4", "12.9", "13.2"];
const LAUNCH: &str = "info cuda kernels";
const THREADS: &str = "info cuda threads kernel any";
const WARPS: &str = "info cuda warps sm any";
const INSTRUCTION: &str = "x/i $pc";

/// Some of a session's commands, each with its output.
fn session(release: &str, commands: &[&str]) -> String {
    let text = std::fs::read_to_string(fixture(&format!("hang/spin.{release}.txt"))).unwrap();
    let part = |command: &&str| {
        let found = text.split("(cuda-gdb) ").find(|part| part.lines().next() == Some(*command));
        format!("(cuda-gdb) {}", found.unwrap())
    };
    commands.iter().map(part).collect()
}

fn run(text: &str, flags: &[&str]) -> Run {
    let sandbox = sandbox();
    Run::of(sandbox.command(&["hang", "-", "--json", "--no-tools"]).args(flags), text.as_bytes())
}

fn with_binary(text: &str, flags: &[&str]) -> Run {
    run(text, &[&["--with", repo("examples/spin").to_str().unwrap()], flags].concat())
}

fn rows(run: Run) -> Value {
    crate::dumps::rows(&snapshot_of(&run.exits(0)))
}

#[test]
fn any_line_that_gives_the_base_will_do() {
    for release in RELEASES {
        for command in [INSTRUCTION, "info symbol $pc", "disassemble"] {
            let run = with_binary(&session(release, &[LAUNCH, THREADS, command]), &[]);
            assert_eq!(
                findings(&snapshot_of(&run)),
                ["grid_not_resident likely"],
                "{release} {command}"
            );
            assert_eq!(rows(run), expected_rows(), "{release} {command}");
        }
    }
}

#[test]
fn flags_stand_in_for_missing_lines() {
    let base = ["--base", "0x7f3a5d2b0000"];
    assert_eq!(rows(with_binary(&session("13.2", &[LAUNCH, THREADS]), &base)), expected_rows());
    let run =
        with_binary(&session("13.2", &[THREADS]), &[&base[..], &["--kernel", "relax"]].concat());
    assert_eq!(rows(run.prints("Add `info cuda kernels`")), expected_rows());
}

#[test]
fn it_says_what_to_add() {
    let text = session("13.2", &[LAUNCH]) + "(0,0,0) (0,0,0) (0,0,0) (63,0,0) 64 0x7f3a5d2b01e0\n";
    let run = with_binary(&text, &[]).exits(1).prints("`x/i $pc`");
    assert_eq!(findings(&snapshot_of(&run)), ["no_verdict possible"]);
    self::run(&session("13.2", &[LAUNCH, THREADS, INSTRUCTION]), &[])
        .exits(1)
        .prints("`--with PATH`");
    with_binary(&session("13.2", &[LAUNCH, INSTRUCTION]), &[]).exits(2).warns(THREADS);
}

#[test]
fn another_build_is_refused_rather_than_given_wrong_lines() {
    let text = session("13.2", &[LAUNCH, THREADS, INSTRUCTION]);
    let run = with_binary(&text.replace("LDG.E", "STG.E"), &[]).exits(1);
    run.prints("it has LDG at +0x1e0, and cuda-gdb shows STG");
    with_binary(&text.replace("[R6.64]", "[R8.64]"), &[])
        .exits(1)
        .prints("it has `LDG.E.STRONG.SYS R0, desc[UR4][R6.64]` at +0x1e0");
    with_binary(&text.replace(&format!("{KERNEL}+480"), &format!("{KERNEL}+496")), &[])
        .exits(1)
        .prints("is not the build");
}

#[test]
fn an_instruction_that_a_terminal_wrapped_is_not_taken_for_another_builds() {
    const SHOWN: &str = "LDG.E.STRONG.SYS R0,desc[UR4][R6.64]";
    let text = session("13.2", &[LAUNCH, INSTRUCTION, THREADS]);
    assert!(text.contains(SHOWN));
    for cut in [2, 8, 18, 22, 31] {
        let wrapped = text.replace(SHOWN, &format!("{}\n{}", &SHOWN[..cut], &SHOWN[cut..]));
        assert_eq!(rows(with_binary(&wrapped, &[])), expected_rows(), "{cut}");
    }
}

#[test]
fn the_table_of_warps_keeps_its_diverged_lanes_and_its_doubts() {
    for release in RELEASES {
        let snapshot = snapshot_of(
            &with_binary(&session(release, &[LAUNCH, WARPS, INSTRUCTION]), &[]).exits(0),
        );
        assert_eq!(findings(&snapshot), ["grid_not_resident possible"], "{}", digest(&snapshot));
        let hidden =
            list(&snapshot, "sites").iter().find(|site| site["location"].is_null()).unwrap();
        assert_eq!((&hidden["threads"], &hidden["pcs"]), (&json!(124), &json!([])));
        assert_eq!(
            rows(with_binary(&session(release, &[LAUNCH, WARPS, THREADS, INSTRUCTION]), &[])),
            expected_rows()
        );
    }
}

#[test]
fn a_part_of_a_table_is_not_taken_for_the_whole() {
    let whole = session("13.2", &[LAUNCH, INSTRUCTION, THREADS]);
    let start = Vec::from_iter(whole.lines().rev().skip(3))
        .into_iter()
        .rev()
        .collect::<Vec<_>>()
        .join("\n");
    let one_sm = session("13.2", &[LAUNCH, INSTRUCTION, "info cuda warps"]);
    let filtered = whole.replace("kernel any", "block (0,0,0)");
    let torn = format!("{start}\n(0,0,0)     1 0x00007f3a5d2b01e0\n");
    for text in [torn, start.clone() + "\nQuit\n", start + "\n...\n", one_sm, filtered] {
        let snapshot = snapshot_of(&with_binary(&text, &[]).exits(0).prints("may hide threads"));
        assert_eq!(findings(&snapshot), ["unanswered_wait possible"], "{text}");
    }
}

#[test]
fn pasting_and_repeating_change_nothing() {
    let text = session("12.4", &[THREADS, LAUNCH, THREADS, INSTRUCTION]);
    let pasted: String = text
        .lines()
        .map(|line| format!("> 10:02:03 \x1b[34m{}\x1b[m\r\n", line.replace('<', "&lt;")))
        .collect();
    assert_eq!(rows(with_binary(&pasted, &[])), expected_rows());
    let only_cr = format!("\n{}", text.replace('\n', "\r"));
    assert_eq!(rows(with_binary(&only_cr, &[])), expected_rows());
}

#[test]
fn interleaved_ranks_are_told_apart() {
    let text = session("13.2", &[LAUNCH, THREADS, INSTRUCTION]);
    let both =
        |line: &str| format!("[rank0]: {line}\n[rank1]: {}\n", line.replace("7f3a5d", "7e0000"));
    let report =
        &with_binary(&text.lines().map(both).collect::<String>(), &[]).exits(0).documents()[0];
    let polls = Vec::from_iter(
        list(report, "snapshots").iter().map(|snapshot| &snapshot["sites"][0]["pcs"][0]),
    );
    assert_eq!(polls, ["0x7f3a5d2b01e0", "0x7e00002b01e0"]);
}

#[test]
fn absurd_numbers_are_refused_or_doubted() {
    let row = |count: &str| {
        format!(
            "(0,0,0) (0,0,0) (4294967295,4294967295,9) (4294967295,4294967295,9) {count} 0x7f3a5d2b01e0\n"
        )
    };
    run(&row("99999999999"), &[]).exits(2).warns("past pcmap's limit");
    run(&row("70"), &[]).exits(1).prints("may hide threads");
    run("", &[]).exits(2);
}

#[test]
fn the_lines_beside_the_pcs_must_be_those_of_the_build() {
    for release in RELEASES {
        let text = session(release, &[LAUNCH, THREADS, "info symbol $pc"]);
        let with_poll_at = |place| with_binary(&text.replace("spin.cu    12", place), &[]);
        for frame in ["spin.cu 5", "spin.cu 22", "n/a 0"] {
            assert_eq!(rows(with_poll_at(frame)), expected_rows(), "{release} {frame}");
        }
        with_poll_at("other.cu 12").exits(1).prints("is not the build");
        let run = with_poll_at("spin.cu 13").exits(1);
        let run = run.prints("it has spin.cu:5 at +0x1e0, and cuda-gdb shows spin.cu:13");
        assert_eq!(findings(&snapshot_of(&run)), ["no_verdict possible"]);
    }
}

#[test]
fn a_listing_that_is_dropped_is_mentioned() {
    let notes = |commands: &[&str]| {
        snapshot_of(&with_binary(&session("13.2", commands), &[]).exits(0))["notes"].to_string()
    };
    for table in [THREADS, WARPS] {
        assert!(notes(&[LAUNCH, table, table, INSTRUCTION]).contains("repeated_listing"));
        assert!(!notes(&[LAUNCH, table, INSTRUCTION]).contains("repeated_listing"));
    }
}

#[test]
fn blocks_below_the_resident_ones_have_finished() {
    let mut text = session("13.2", &[LAUNCH, INSTRUCTION]) + "Kernel 0\n";
    text += "(500,0,0) (0,0,0) (503,0,0) (63,0,0) 256 0x7f3a5d2b01e0\n";
    let run = with_binary(&text, &[]).exits(0).prints("other blocks of the grid have ended");
    assert_eq!(findings(&snapshot_of(&run)), ["grid_not_resident possible"]);
}

#[test]
fn a_filter_that_the_log_does_not_show_is_told_by_what_is_missing() {
    let focus = "[Current focus set to CUDA kernel 0, grid 7, block (0,0,0), thread (0,0,0), device 0, sm 0, warp 0, lane 0]\n";
    let start = focus.to_owned() + &session("13.2", &[LAUNCH, INSTRUCTION]) + "Kernel 0\n";
    let one_block = "(0,0,0) (0,0,0) (0,0,0) (63,0,0) 64 0x7f3a5d2b01e0\n".to_owned();
    let row = |block| format!("({block},0,0) (32,0,0) ({block},0,0) (32,0,0) 1 0x7f3a5d2b0230\n");
    let one_thread: String = (0..4).map(row).collect();
    for (rows, expected) in
        [(one_block, "unanswered_wait possible"), (one_thread, "no_verdict possible")]
    {
        let run = with_binary(&format!("{start}{rows}"), &[]).prints("may hide threads");
        assert_eq!(findings(&snapshot_of(&run)), [expected]);
    }
}

#[test]
fn piped_commands_put_their_output_after_the_prompt() {
    let typed = session("12.9", &[LAUNCH, THREADS, INSTRUCTION]);
    let piped = [LAUNCH, THREADS, INSTRUCTION]
        .iter()
        .fold(typed, |text, command| text.replace(&format!("{command}\n"), "(cuda-gdb) "));
    assert_eq!(rows(with_binary(&piped, &[])), expected_rows());
}
