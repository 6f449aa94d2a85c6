//! Folders with more files than a process may hold open, as build trees and JIT caches have.

use std::fs;

use pcmap_testkit::{Run, Sandbox, fixture, repo};

use crate::limits::after_shell;
use crate::{built, bytes_of, sandbox};

const FEW_OPEN_FILES: &str = "ulimit -n 32; export RAYON_NUM_THREADS=4";

/// `copies` of a cubin and of its PTX, and after them the program that the examples come from.
fn tree(copies: usize) -> Sandbox {
    let sandbox = sandbox();
    for name in ["basic.sm_90.cubin", "ptx.fatbin"] {
        let bytes = bytes_of(name);
        for copy in 0..copies {
            sandbox.write(&format!("tree/{copy}/{name}"), &bytes);
        }
    }
    sandbox.copy(&repo("examples/spin"), "tree/last/spin");
    sandbox
}

fn run(sandbox: &Sandbox, arguments: &[&str], stdin: &[u8]) -> Run {
    let command = sandbox.command(&[arguments, &["--no-tools"]].concat());
    Run::of(&mut after_shell(FEW_OPEN_FILES, &command), stdin)
}

fn transcript() -> Vec<u8> {
    fs::read(fixture("hang/spin.13.2.txt")).unwrap()
}

#[test]
fn every_command_answers_as_it_does_for_a_few_files() {
    let (few, many, plain) = (tree(1), tree(100), built("plain.o"));
    let window = fs::read(repo("examples/window.txt")).unwrap();
    let questions: [(&[&str], &[u8], &str); 4] = [
        (&["tree", "relax+0x1e0"], b"", "spin.cu:"),
        (&[&plain, "shallow+0", "--with", "tree"], b"", "basic.cu:"),
        (&["annotate", "tree"], &window, "spin.cu:"),
        (&["hang", "-", "--with", "tree"], &transcript(), "spin.cu:"),
    ];
    for (arguments, stdin, line) in questions {
        let expected = run(&few, arguments, stdin).exits(0).prints(line);
        assert_eq!(run(&many, arguments, stdin), expected, "{arguments:?}");
    }
}

#[test]
fn a_file_that_cannot_be_read_is_named() {
    let sandbox = sandbox();
    sandbox.write("tree/cut.cubin", &bytes_of("basic.sm_90.cubin")[..1000]);
    run(&sandbox, &["hang", "-", "--with", "tree", "--json"], &transcript())
        .exits(1)
        .prints("Not searched for code: tree/cut.cubin");
    run(&sandbox, &[&built("plain.o"), "shallow+0", "--with", "tree", "--json"], b"")
        .prints("Not searched for lines: tree/cut.cubin");
}
