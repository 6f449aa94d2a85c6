//! One failure gives one note, and many reassemblies one line of progress.

use std::fs;

use pcmap_testkit::{Run, Sandbox, fixture};

use crate::{Project, note};

const VERSION: &str = "[ $1 = --version ] && echo 'release 13.2, V13' && exit";

fn times(run: &Run, text: &str) -> usize {
    run.stdout.matches(text).count() + run.stderr.matches(text).count()
}

#[test]
fn a_failure_is_told_once_for_all_functions() {
    let plain = fixture("map/plain.o");
    let plain = plain.to_str().unwrap();
    for (action, complaint) in [
        (None, "would give the exact PTX line"),
        (Some("echo bad input >&2; exit 1"), "bad input"),
        (Some("sleep 600"), "did not finish"),
    ] {
        let sandbox = Sandbox::new(env!("CARGO_BIN_EXE_pcmap"));
        if let Some(action) = action {
            sandbox.script("bin/ptxas", &format!("{VERSION}\n{action}"));
        }
        let flags = ["--cuda", ".", "--tool-timeout", "1"];
        let listing = sandbox.run(&[&["disasm", plain], &flags[..]].concat());
        assert!(times(&listing, "   id ") > 1, "{}", listing.stdout);
        let answers =
            sandbox.run(&[&[plain, "hidden+16", "hidden+32", "0x10"], &flags[..]].concat());
        for run in [listing, answers] {
            assert_eq!(times(&run, complaint), 1, "{}{}", run.stdout, run.stderr);
        }
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn a_failed_rebuild_is_told_once_on_stderr_by_every_command() {
    let project = Project::newest();
    project.copy(&fixture("map/plain.o"), "plain.o");
    project.write("basic.cu", "no program");
    let log = "=========     at _Z4deepPi+0x20\n=========     at branchy+0x20\n";
    for words in ["disasm plain.o", "plain.o 0x10 deep+16", "annotate plain.o"] {
        let mut command = project.command(&Vec::from_iter(words.split(' ')));
        command.args(["--rebuild", "nvcc -arch=sm_90 -c basic.cu", "--cuda"]);
        let run = Run::of(command.arg(&project.toolkit.root), log.as_bytes());
        let counts =
            ["nvcc failed", "gives no lines", "For exact lines"].map(|text| times(&run, text));
        assert_eq!(counts, [1, 0, 0], "{run:?}");
        run.exits(2).warns("nvcc failed");
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn twenty_files_give_one_note_and_one_line_of_progress() {
    let project = Project::newest();
    project.nvcc("-cubin spin.cu -arch=sm_90 -o plain");
    project.nvcc("-ptx spin.cu -arch=sm_90");
    let ptx = fs::read_to_string(project.path("spin.ptx")).unwrap();
    let plain = fs::read(project.path("plain")).unwrap();
    for number in 0..20 {
        project.write(&format!("texts/{number}.ptx"), format!("{ptx}\nno statement {number};\n"));
        project.write(&format!("cut/{number}.cubin"), &plain[..1000 + number]);
    }
    for (folder, kind, more, progress) in
        [("texts", "reassembly_failed", 15, 1), ("cut", "twin_unreadable", 19, 0)]
    {
        let run = project.ask(&["plain", "0x10", "--with", folder, "--json"]);
        assert_eq!((times(&run, kind), run.stderr.lines().count()), (1, progress), "{run:?}");
        let text = note(&run.documents()[0]["matches"][0], kind).unwrap().to_owned();
        assert!(text.ends_with(&format!("for {more} more files.")), "{text}");
    }
}
