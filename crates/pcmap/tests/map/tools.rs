//! Operand text, and disassemblers that are missing or broken.

use pcmap_testkit::{Sandbox, Toolkit, oracle};
use serde_json::Value;

use crate::{built, chain, note, planted, sandbox};

/// `LDG.E.STRONG.SYS R5, desc[UR4][R2.64+0x24]` at `hidden+48`, without its scheduling bits.
const LOAD: [u8; 12] = [0x81, 0x79, 0x05, 0x02, 0x04, 0x24, 0x00, 0x00, 0x00, 0x59, 0x1f, 0x0c];

/// A build in which that load has a bit set that nvdisasm ignores and our table does not explain.
fn with_an_unknown_word(sandbox: &Sandbox) -> &'static str {
    let mut cubin = crate::bytes_of("basic.sm_90.cubin");
    let load = cubin.windows(LOAD.len()).position(|bytes| bytes == LOAD).unwrap();
    cubin[load + 15] |= 0x80;
    if !sandbox.path("odd.cubin").exists() {
        sandbox.write("odd.cubin", cubin);
    }
    "odd.cubin"
}

fn ask(sandbox: &Sandbox, flags: &[&str]) -> Value {
    let cubin = with_an_unknown_word(sandbox);
    let run = sandbox.run(&[&[cubin, "hidden+48", "--json"], flags].concat());
    run.exits(0).documents()[0]["matches"][0].clone()
}

#[test]
fn a_bad_disassembler_costs_an_unknown_words_text_and_nothing_else() {
    for (script, complaint) in [
        (None, "no nvdisasm was found"),
        (Some("echo 'Value SM90 is not defined' >&2; exit 255"), "Value SM90 is not defined"),
        (Some("ulimit -c 0; kill -SEGV $$"), "SIGSEGV"),
        (Some("echo nonsense"), "printed no instruction"),
        (Some("sleep 600"), "did not finish in 5 s"),
    ] {
        let sandbox = sandbox();
        script.map(|script| sandbox.script("bin/nvdisasm", script));
        let location = ask(&sandbox, &["--cuda", ".", "--tool-timeout", "5"]);
        assert!(note(&location, "no_operand_text").unwrap().contains(complaint), "{location}");
        assert_eq!(
            (&location["sass"]["opcode"], &location["sass"]["text"]),
            (&Value::Null, &Value::Null)
        );
        assert_eq!(chain(&location), ["level0", "hidden"].map(planted));
    }
}

#[test]
fn no_tools_starts_nothing() {
    let sandbox = sandbox();
    for tool in ["nvdisasm", "cuobjdump", "ptxas"] {
        sandbox.script(&format!("bin/{tool}"), "touch started");
    }
    ask(&sandbox, &["--cuda", ".", "--no-tools"]);
    assert!(!sandbox.path("started").exists());
    ask(&sandbox, &["--cuda", "."]);
    assert!(sandbox.path("started").exists());
}

#[test]
fn known_code_starts_no_disassembler_and_reads_the_same_without_one() {
    let (sandbox, spin) = (sandbox(), pcmap_testkit::repo("examples/spin"));
    sandbox.script("bin/nvdisasm", "touch started");
    let spin = spin.to_str().unwrap();
    for question in [&[spin, "0x1f0"][..], &["disasm", spin], &["disasm", spin, "--json"]] {
        let [with, without] = [&["--cuda", "."][..], &["--no-tools"]].map(|flags| {
            let run = sandbox.run(&[question, flags].concat());
            run.exits(0).prints("LDG.E.STRONG.SYS R0, desc[UR4][R6.64]").stdout
        });
        assert_eq!(with, without);
    }
    assert!(!sandbox.path("started").exists());
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn operand_text_is_cuobjdumps_for_whole_functions_and_for_windows() {
    assert_text_is_cuobjdumps(&Toolkit::newest(), "basic.sm_80.cubin", "0x40");
    // Our decoder starts at sm_70, so this text is nvdisasm's.
    for toolkit in Toolkit::all().iter().filter(|it| it.disassembles("sm_52")).take(1) {
        assert_text_is_cuobjdumps(toolkit, "basic.sm_52.cubin", "0x30");
    }
}

fn assert_text_is_cuobjdumps(toolkit: &Toolkit, cubin: &str, pc: &str) {
    let (sandbox, cubin, root) = (sandbox(), built(cubin), toolkit.root.to_str().unwrap());
    let printed = oracle::sass(toolkit, cubin.as_ref());
    let mut ours = sandbox.run(&["disasm", &cubin, "--json", "--cuda", root]).documents();
    let answer = sandbox.run(&[&cubin, pc, "--json", "--no-cache", "--cuda", root]).documents();
    ours.extend(answer[0]["matches"].as_array().unwrap().clone());
    assert_eq!(
        ours.len(),
        printed.iter().map(|function| function.instructions.len() + 1).sum::<usize>()
    );
    for location in ours {
        let function =
            printed.iter().find(|function| location["kernel"] == *function.name).unwrap();
        let theirs = function.at(pcmap_testkit::agreement::offset_of(&location)).unwrap();
        assert_eq!(location["sass"]["text"], *theirs.text);
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn the_next_disassembler_is_tried_and_its_text_is_cached() {
    let sandbox = sandbox();
    sandbox.script("old/nvdisasm", "exit 1");
    let real = Toolkit::newest().path_of("nvdisasm");
    sandbox.script("new/nvdisasm", &format!("echo run >> runs; exec '{}' \"$@\"", real.display()));
    for _ in 0..2 {
        let location = ask(&sandbox, &["--cuda", "old", "--cuda", "new"]);
        assert_eq!(location["sass"]["text"], "LDG.E.STRONG.SYS R5, desc[UR4][R2.64+0x24]");
    }
    assert_eq!(std::fs::read_to_string(sandbox.path("runs")).unwrap(), "run\n");
}

#[test]
fn disassemblers_are_found_through_the_environment() {
    for (variable, folder) in [
        ("PATH", ""),
        ("CUDA_HOME", "bin"),
        ("CONDA_PREFIX", "bin"),
        ("VIRTUAL_ENV", "lib/python3.12/site-packages/nvidia/cu13/bin"),
        ("VIRTUAL_ENV", "lib/python3.12/site-packages/triton/backends/nvidia/bin"),
    ] {
        let sandbox = sandbox();
        sandbox.script(&format!("./{folder}/nvdisasm"), "echo it was found >&2; exit 1");
        // No real disassembler knows this architecture, so every one is tried.
        let mut cubin = crate::bytes_of("basic.sm_90.cubin");
        cubin[0x31] = 250;
        sandbox.write("future.cubin", cubin);
        let mut command = sandbox.command(&["future.cubin", "hidden+48"]);
        pcmap_testkit::Run::of(command.env(variable, sandbox.path("")), b"").prints("it was found");
    }
}

#[test]
fn a_tools_own_children_die_even_if_pcmap_is_killed_outright() {
    use std::io::{BufRead, BufReader, Read};
    let (sandbox, cubin) = (sandbox(), built("basic.sm_52.cubin"));
    pcmap_testkit::stdout_of(std::process::Command::new("mkfifo").arg(sandbox.path("pipe")));
    sandbox.script("slow/nvdisasm", "(echo started; sleep 100; echo survived) > pipe & wait");
    let question = [&cubin, "shallow+8", "--cuda", "slow", "--tool-timeout", "500"];
    let mut pcmap = sandbox.command(&question).spawn().unwrap();
    let mut pipe = BufReader::new(std::fs::File::open(sandbox.path("pipe")).unwrap());
    let mut said = String::new();
    pipe.read_line(&mut said).unwrap();
    pcmap.kill().unwrap();
    pcmap.wait().unwrap();
    pipe.read_to_string(&mut said).unwrap();
    assert_eq!(said, "started\n");
}
