//! Forms of a PC, streaming, exit status and the shape of the JSON.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use pcmap_testkit::{Run, repo};
use serde_json::json;

use crate::{built, field, note, sandbox};

#[test]
fn a_location_has_the_documented_shape() {
    let spin = repo("examples/spin");
    let run = sandbox().run(&[spin.to_str().unwrap(), "0x210", "--json", "--no-tools"]).exits(0);
    let mut answer = run.documents().remove(0);
    assert_eq!(answer["matches"][0]["image"]["id"].take().as_str().unwrap().len(), 12);
    let frame = |line, function, text| json!({"file": "/tmp/pcmap-map/spin.cu", "line": line, "function": function, "text": text});
    let location = json!({
        "image": {"id": null, "name": "spin.sm_90.cubin", "arch": "sm_90", "file": spin},
        "kernel": "_Z5relaxPfPKfi", "function": "_Z5relaxPfPKfi", "offset": "0x210", "address": null,
        "sass": {"opcode": "BRA", "text": "@!P1 BRA 0x1e0", "guard": "@!P1", "target": "0x1e0"},
        "ptx": {"basis": "line_table", "file": "spin.sm_90.ptx", "line": 77, "text": "@%p3 bra $L__BB0_4;"},
        "source": {
            "basis": "line_table", "confidence": 1.0, "user_frame": 0, "alternatives": [], "origin": null,
            "recorded": null,
            "frames": [
                frame(12, "grid_wait(unsigned int)", "while (peek(&arrived) < blocks) {"),
                frame(22, "relax(float*, float const*, int)", "grid_wait(gridDim.x);"),
            ],
        },
        "loop": {"start": "0x1e0", "end": "0x210", "poll": "0x1e0"},
        "notes": [],
    });
    assert_eq!(
        answer,
        json!({"schema": 1, "query": "0x210", "matches": [location], "total": 1, "notes": []})
    );
}

#[test]
fn every_form_of_a_pc_means_the_same_instruction() {
    let cubin = built("basic.sm_90.cubin");
    let forms = [
        "0xf0",
        "f0",
        "/*00f0*/",
        "divide+0xf0",
        "<_Z6dividePfPKf+240>",
        "divide+240",
        "0x7f00000010f0",
        "0xf7",
    ];
    let flags = [&cubin, "--json", "--no-tools", "--kernel", "divide", "--base", "0x7f0000001000"];
    let answers = sandbox().run(&[&flags[..], &forms].concat()).exits(0).documents();
    assert_eq!(field(&answers, "query"), forms);
    for answer in &answers {
        assert_eq!(field(answer["matches"].as_array().unwrap(), "offset"), ["0xf0"]);
        let is_inside = note(&answer["matches"][0], "inside_instruction").is_some();
        assert_eq!(is_inside, answer["query"] == "0xf7");
    }
}

#[test]
fn a_bare_offset_is_never_narrowed_silently() {
    let (sandbox, fatbin) = (sandbox(), built("lz4.fatbin"));
    let run = sandbox.run(&[&fatbin, "0x10", "--no-tools"]).exits(0).prints("0x10: 27 matches");
    run.prints("and 7 more").prints("Narrow it with --kernel NAME or --arch ARCH");
    let answer = sandbox.run(&[&fatbin, "0x10", "--no-tools", "--json"]).documents();
    assert_eq!(answer[0]["matches"].as_array().unwrap().len(), 27);
}

#[test]
fn each_pc_on_stdin_is_answered_before_the_next_is_read() {
    let sandbox = sandbox();
    let mut command = sandbox.command(&[&built("basic.sm_90.cubin"), "--json", "--no-tools"]);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut stdin, mut answers) =
        (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
    for pc in ["shallow+16", "divide+32"] {
        writeln!(stdin, "{pc}").unwrap();
        assert!(answers.next().unwrap().unwrap().contains(&format!(r#""query":"{pc}""#)));
    }
    drop(stdin);
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_bad_line_on_stdin_loses_no_other_answer() {
    let sandbox = sandbox();
    let mut command = sandbox.command(&[&built("basic.sm_90.cubin"), "--json", "--no-tools"]);
    let run =
        Run::of(&mut command, b"\xef\xbb\xbfdeep+16\r\n\nnot a pc\ndeep+99999\ndeep+32").exits(2);
    let totals: Vec<_> = run.documents().iter().map(|answer| answer["total"].clone()).collect();
    assert_eq!(totals, [1, 0, 0, 1]);
}

#[test]
fn a_list_of_pcs_may_have_any_line_ends_or_be_utf16() {
    let sandbox = sandbox();
    let list = "deep+16\ndeep+32\rdeep+48\r\ndeep+64\r";
    for input in [list.into(), pcmap_testkit::utf16(list, u16::to_le_bytes)] {
        let mut command = sandbox.command(&[&built("basic.sm_90.cubin"), "--json", "--no-tools"]);
        let answers = Run::of(&mut command, &input).exits(0).documents();
        let queries: Vec<_> = answers.iter().map(|answer| &answer["query"]).collect();
        assert_eq!(queries, ["deep+16", "deep+32", "deep+48", "deep+64"]);
    }
}

#[test]
fn a_closed_pipe_is_no_error() {
    let sandbox = sandbox();
    let mut command = sandbox.command(&["disasm", &built("lz4.fatbin"), "--json", "--no-tools"]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &*output.stderr), (Some(0), &b""[..]));
}

#[test]
fn a_near_miss_says_what_to_write() {
    let ask = |pc| sandbox().run(&[&built("basic.sm_90.cubin"), pc, "--no-tools"]);
    ask("shallow+0080").prints("+0x50").warns("write `+0x80`");
    assert_eq!(ask("shallow+80").stderr + &ask("shallow+0x80").stderr, "");
    ask("moved/basic.cu:4").exits(1).warns("ask for `basic.cu:4`");
    sandbox().run(&["doctor", "--cuda", "absent"]).exits(2).warns("--cuda absent: No such file");
}

#[test]
fn a_mistyped_command_is_named_unless_it_is_a_file() {
    let (sandbox, cubin) = (sandbox(), built("basic.sm_90.cubin"));
    for (typed, meant) in [("lsit", "list"), ("anotate", "annotate"), ("hangs", "hang")] {
        let run = sandbox.run(&[typed, &cubin]).exits(2);
        run.warns("No such file").warns(&format!("Did you mean `pcmap {meant}`?"));
    }
    sandbox.write("lsit", std::fs::read(&cubin).unwrap());
    sandbox.run(&["lsit", "shallow+0", "--no-tools"]).exits(0);
    assert!(!sandbox.run(&["solver", "0"]).exits(2).stderr.contains("Did you mean"));
}
