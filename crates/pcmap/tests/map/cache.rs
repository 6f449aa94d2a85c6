//! The cache only ever changes how long an answer takes.

use std::process::Stdio;

use pcmap_testkit::Run;

use crate::{built, limits, sandbox};

#[test]
fn a_rebuilt_file_is_never_answered_from_the_cache() {
    let sandbox = sandbox();
    for (name, arch) in [("basic.sm_80.cubin", "sm_80"), ("basic.sm_90.cubin", "sm_90")] {
        let file = std::fs::File::open(sandbox.copy(built(name).as_ref(), "same")).unwrap();
        file.set_modified(std::time::UNIX_EPOCH).unwrap();
        std::thread::sleep(std::time::Duration::from_millis(30));
        let first = sandbox.run(&["same", "shallow+0", "--no-tools"]).prints(arch);
        assert_eq!(sandbox.run(&["same", "shallow+0", "--no-tools"]), first);
    }
    assert!(!sandbox.run(&["cache"]).stdout.contains(" 0 entries"));
}

#[test]
fn an_unusable_cache_costs_nothing_and_no_cache_writes_none() {
    let (sandbox, cubin) = (sandbox(), built("basic.sm_90.cubin"));
    let expected = sandbox.run(&[&cubin, "shallow+0", "--no-tools", "--no-cache"]).exits(0);
    assert!(!sandbox.private("cache").exists());
    std::fs::write(sandbox.private("cache"), "a file where its folder should be").unwrap();
    assert_eq!(sandbox.run(&[&cubin, "shallow+0", "--no-tools"]), expected);
}

#[test]
fn a_disk_that_takes_no_bytes_costs_nothing_and_keeps_no_litter() {
    let (sandbox, cubin) = (sandbox(), built("basic.sm_90.cubin"));
    let question = [&cubin, "shallow+0", "--no-tools"];
    let expected = sandbox.run(&[&question[..], &["--no-cache"]].concat()).exits(0);
    // Every write to a file fails, as on a full disk.
    let mut full = limits::after_shell("trap '' XFSZ; ulimit -f 0", &sandbox.command(&question));
    assert_eq!(Run::of(&mut full, b""), expected);
    sandbox.run(&["cache"]).prints(" 0 entries");
}

#[test]
fn processes_that_fill_damage_and_clear_one_cache_all_answer_alike() {
    let (sandbox, fatbin) = (sandbox(), built("lz4.fatbin"));
    let question = [&fatbin, "0x40", "--json", "--no-tools"];
    let expected = sandbox.run(&[&question[..], &["--no-cache"]].concat()).exits(0).stdout;
    for round in 0..4 {
        let start = |_| sandbox.command(&question).stdout(Stdio::piped()).spawn().unwrap();
        let children: Vec<_> = (0..12).map(start).collect();
        if round % 2 == 0 {
            sandbox.run(&["cache", "clear"]).exits(0);
        }
        let entries = walkdir::WalkDir::new(sandbox.private("cache")).into_iter().flatten();
        for entry in entries.filter(|entry| entry.file_type().is_file()).step_by(2) {
            drop(std::fs::write(entry.path(), "damaged"));
        }
        for child in children {
            let output = child.wait_with_output().unwrap();
            assert!(output.status.success());
            assert_eq!(String::from_utf8(output.stdout).unwrap(), expected);
        }
    }
}
