//! Damaged files: the place is named, and what is sound still answers.

use crate::{bytes_of, field, sandbox};

#[test]
fn a_truncated_fatbin_still_has_its_first_images() {
    let (sandbox, fatbin) = (sandbox(), bytes_of("lz4.fatbin"));
    sandbox.write("cut", &fatbin[..fatbin.len() - 100]);
    let run = sandbox.run(&["cut", "shallow+0", "--arch", "sm_75", "--no-tools"]);
    run.exits(0).prints("basic.cu:4").warns("the fatbin at offset 0x0: truncated");
    sandbox
        .run(&["cut", "shallow+0", "--arch", "sm_100", "--no-tools"])
        .exits(2)
        .warns("truncated");
}

#[test]
fn an_image_with_damaged_data_hides_no_other() {
    let (sandbox, mut fatbin) = (sandbox(), bytes_of("zstd.fatbin"));
    fatbin[200..400].fill(0xff);
    sandbox.write("bad", fatbin);
    let run = sandbox.run(&["list", "bad", "--json"]).warns("basic.sm_80.cubin at offset 0x");
    assert_eq!(field(run.documents()[0]["images"].as_array().unwrap(), "arch"), ["sm_120"]);
}

#[test]
fn an_entry_with_a_damaged_header_hides_no_other() {
    let (sandbox, mut fatbin) = (sandbox(), bytes_of("lz4.fatbin"));
    fatbin[24..32].fill(0xff);
    sandbox.write("bad", fatbin);
    let run = sandbox.run(&["list", "bad", "--json"]).warns("its entry at 0x10");
    let images = &run.documents()[0]["images"];
    assert_eq!(field(images.as_array().unwrap(), "arch"), ["sm_90a", "sm_100f"]);
}

#[test]
fn an_executable_cut_before_its_section_table_still_answers() {
    let (sandbox, program) = (sandbox(), bytes_of("linked"));
    sandbox.write("cut", &program[..program.len() - 3000]);
    let run = sandbox.run(&["cut", "linked+0", "--no-tools"]);
    run.exits(0).prints("linked_main.cu:6").warns("section table is truncated");
}

#[test]
fn a_truncated_cubin_is_an_error_that_names_the_place() {
    let sandbox = sandbox();
    sandbox.write("cut.cubin", &bytes_of("basic.sm_90.cubin")[..20_000]);
    sandbox.run(&["cut.cubin", "0x10"]).exits(2).warns("truncated: its section table at 0x");
}

#[test]
fn a_size_field_is_not_trusted() {
    let (sandbox, mut fatbin) = (sandbox(), bytes_of("zstd.fatbin"));
    fatbin[16 + 56..16 + 64].copy_from_slice(&(1u64 << 50).to_le_bytes());
    sandbox.write("huge", fatbin);
    sandbox.run(&["huge", "0", "--arch", "sm_80"]).exits(2).warns("cannot hold 1125899906842624");
}

#[test]
fn what_is_no_binary_is_an_error_with_its_cause() {
    let sandbox = sandbox();
    sandbox.write("empty", "");
    sandbox.write("wheel", "PK\x03\x04");
    sandbox.script("launcher", "exec ./solver");
    for (name, cause) in [
        ("missing", "No such file"),
        ("empty", "it is empty"),
        ("wheel", "unpack it first"),
        ("launcher", "it is a script"),
        ("/dev/zero", "not a regular file"),
    ] {
        sandbox.run(&[name, "0x10"]).exits(2).warns(name).warns(cause);
    }
}

#[test]
fn control_characters_in_a_binary_or_source_never_reach_the_terminal() {
    let (sandbox, mut cubin) = (sandbox(), bytes_of("basic.sm_90.cubin"));
    while let Some(at) = cubin.windows(7).position(|window| window == b"branchy") {
        cubin[at..at + 7].copy_from_slice(b"b\x1b[2J\x07y");
    }
    sandbox.write("odd.cubin", cubin);
    sandbox.write("basic.cu", "\x1b]0;title\x07\u{9b}2J\n".repeat(80));
    let flags = ["--no-tools", "--source-map", "/tmp/pcmap-map=."];
    let commands: [&[&str]; 4] = [
        &["odd.cubin", "0"],
        &["odd.cubin", "by+0"],
        &["disasm", "odd.cubin"],
        &["odd.cubin", "0", "--json"],
    ];
    let runs = commands.map(|command| sandbox.run(&[command, &flags].concat()));
    for run in runs.into_iter().chain([sandbox.run(&["list", "odd.cubin"])]) {
        let text = run.stdout + &run.stderr;
        assert!(text.contains("2J") || text.contains("Nearest: b"), "{text}");
        assert!(!text.contains(|letter: char| letter.is_control() && letter != '\n'), "{text}");
    }
}
