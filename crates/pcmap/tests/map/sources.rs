//! Source text, which is shown only if it is the line's own.

use std::fs::File;
use std::time::SystemTime;

use pcmap_testkit::repo;
use serde_json::Value;

use crate::{built, note, sandbox};

#[test]
fn source_text_follows_the_map_and_an_edit_is_told() {
    let sandbox = sandbox();
    let cubin = built("basic.sm_90.cubin");
    let ask = || {
        let map = "/tmp/pcmap-map=src";
        let run = sandbox.run(&[&cubin, "shallow+0", "--json", "--no-tools", "--source-map", map]);
        run.documents()[0]["matches"][0].clone()
    };
    assert!(note(&ask(), "source_missing").unwrap().contains("--source-map"));
    let source = sandbox.copy(&repo("tests/kernels/map/basic.cu"), "src/basic.cu");
    let location = ask();
    assert_eq!(location["source"]["frames"][0]["text"], "__global__ void shallow(int *cells) {");
    assert_eq!(location["notes"], Value::Array(Vec::new()));
    // nvcc ends a line at a lone CR too.
    let text = std::fs::read_to_string(source).unwrap();
    for count in [3, usize::MAX] {
        sandbox.write("src/basic.cu", text.replacen('\n', "\r", count));
        assert_eq!(ask(), location);
    }
    sandbox.write("src/basic.cu", format!("\n{text}"));
    let location = ask();
    assert!(note(&location, "source_changed").unwrap().contains("has changed since the build"));
    assert!(location["source"]["frames"][0]["text"].is_null());
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn an_edit_of_the_same_size_is_told_by_its_time() {
    let sandbox = sandbox();
    let source = sandbox.copy(&repo("examples/spin.cu"), "spin.cu");
    let mut nvcc = pcmap_testkit::Toolkit::newest().command("nvcc");
    pcmap_testkit::stdout_of(
        nvcc.args(["-cubin", "-lineinfo", "spin.cu"]).current_dir(sandbox.path("")),
    );
    let ask = || sandbox.run(&["spin.cubin", "0", "--no-tools"]).exits(0).stdout;
    assert!(!ask().contains("note:"));
    let later = SystemTime::now() + std::time::Duration::from_secs(60);
    File::options().write(true).open(source).unwrap().set_modified(later).unwrap();
    assert!(ask().contains("another time") && ask().contains("(perhaps) __global__ void relax"));
    let answer = sandbox.run(&["spin.cubin", "0", "--no-tools", "--json"]).documents();
    let frame = &answer[0]["matches"][0]["source"]["frames"][0];
    assert!(frame["text"].is_null() && frame["unverified_text"].is_string());
}

#[test]
fn a_source_path_that_is_no_regular_file_is_not_read() {
    let sandbox = sandbox();
    std::fs::create_dir(sandbox.path("src")).unwrap();
    pcmap_testkit::stdout_of(
        std::process::Command::new("mkfifo").arg(sandbox.path("src/basic.cu")),
    );
    std::os::unix::fs::symlink("/dev/zero", sandbox.path("src/chains.cuh")).unwrap();
    let flags = ["--no-tools", "--source-map", "/tmp/pcmap-map=src"];
    let run = sandbox.run(&[&["disasm", &built("basic.sm_90.cubin")], &flags[..]].concat());
    run.exits(0).prints("src/basic.cu is not here to read");
}

#[test]
fn a_neighbour_of_the_same_name_and_size_is_not_taken_for_the_source() {
    let sandbox = sandbox();
    sandbox.copy(&repo("examples/spin"), "spin");
    let source = std::fs::read_to_string(repo("examples/spin.cu")).unwrap();
    let (first, rest) = source.split_once('\n').unwrap();
    for (text, complaint) in [
        (format!("{rest}{first}\n"), "has no code"),
        (source.replace("relax", "sweep"), "it has no relax"),
    ] {
        sandbox.write("spin.cu", text);
        let run = sandbox.run(&["spin", "0x210", "--no-tools"]).exits(0);
        let run = run.prints("spin.cu:12  grid_wait\n").prints("spin.cu:22  relax\n");
        run.prints("is not the file that was built").prints(complaint);
    }
    sandbox.write("spin.cu", &source);
    sandbox.run(&["spin", "0x210", "--no-tools"]).prints("grid_wait  while (peek(&arrived)");
}
