//! `pcmap capture`, against stand-ins.

use std::fs;

use pcmap_testkit::stdout_of;
use rustix::process::Signal;

use crate::sandbox::{Sandbox, assert_has, outcome, signal, wait_until};
use crate::stand_in::{self, Running, SUSPECT, command_line, hung, prepared, start};

fn dumps(sandbox: &Sandbox) -> Vec<String> {
    sandbox.names().into_iter().filter(|name| name.ends_with(".nvcudmp")).collect()
}

#[track_caller]
fn assert_refused(sandbox: &Sandbox, args: &[&str], parts: &[&str]) {
    let run = outcome(sandbox.pcmap(&["capture"]).args(args)).exits(2);
    assert_eq!(run.stdout, "");
    assert_has(&run.stderr, parts);
}

#[test]
fn each_capture_gives_one_whole_dump_and_the_line_that_explains_it() {
    let sandbox = Sandbox::new();
    let mut job = start(&sandbox, "", "hang");
    for count in [1, 2] {
        // From another folder: the names are relative to the target's.
        let next = stdout_of(sandbox.pcmap(&["capture", &job.pid()]).current_dir("/"));
        let newest = dumps(&sandbox).pop().unwrap();
        assert!(fs::read(sandbox.path(&newest)).unwrap() == fs::read(hung()).unwrap());
        assert_eq!(next, format!("pcmap hang {}\n", sandbox.path(&newest).display()));
        assert_has(&stdout_of(sandbox.program("sh").args(["-c", &next])), &[SUSPECT]);
        assert_eq!(dumps(&sandbox).len(), count);
    }
    assert!(job.is_alive());
}

#[test]
fn a_process_that_set_the_variables_itself_is_found_by_its_open_pipe() {
    let sandbox = Sandbox::new();
    let stand_in = pcmap_testkit::repo("tests/stand-in");
    let mut shell = sandbox.program("bash");
    shell.args(["-c", r#"CUDA_ENABLE_USER_TRIGGERED_COREDUMP=1; source "$0" "$1""#]);
    let mut job = Running(shell.arg(stand_in).arg(hung()).spawn().unwrap());
    stand_in::wait_for(&sandbox, 1);

    assert_refused(&sandbox, &[&job.pid()], &["would abort", "--force"]);
    assert!(job.is_alive() && dumps(&sandbox).is_empty());
    let captured = sandbox.json(&["capture", "--force", &job.pid()]);
    assert_eq!(captured["dumps"][0]["whole"], true);
    assert_eq!(job.0.wait().unwrap().code(), Some(134));
}

#[test]
fn a_worker_whose_environment_is_blank_goes_by_its_parents_but_takes_no_rank_from_it() {
    let sandbox = Sandbox::new();
    let token = format!("JOB={}", sandbox.path("").display());
    // As after `setproctitle`: it has the variables, and /proc shows none.
    let worker =
        format!("env -i bash -c \"source variables; source {}\"", command_line(&hung(), "hang"));
    sandbox.script("launcher", &format!("export -p >variables; {worker}; :"));
    let _job = Running(
        prepared(&sandbox, &format!("{token} SLURM_PROCID=0 exec bash launcher")).spawn().unwrap(),
    );
    let pid = stand_in::wait_for(&sandbox, 1)[0];
    assert_eq!(fs::read(format!("/proc/{pid}/environ")).unwrap(), b"");
    let captured = sandbox.json(&["capture", "--matching", &token]);
    let [dump] = &captured["dumps"].as_array().unwrap()[..] else { panic!("{captured}") };
    assert!(dump["label"].as_str().unwrap().ends_with(&format!("-pid{pid}")), "{dump}");
}

#[test]
fn what_cannot_be_captured_is_told_why_and_left_alone() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("precious"), "kept").unwrap();
    for (variables, mode, parts) in [
        (
            "CUDA_ENABLE_USER_TRIGGERED_COREDUMP=",
            "hang",
            &["export CUDA_ENABLE_USER_TRIGGERED_COREDUMP=1", "cuda-gdb -batch -p"][..],
        ),
        ("CUDA_COREDUMP_GENERATION_FLAGS=gzip_compress", "hang", &["lacks skip_abort"]),
        ("CUDA_COREDUMP_FILE=precious", "hang", &["would overwrite", "precious"]),
        ("CUDA_COREDUMP_FILE='| gzip >x'", "hang", &["would go to `| gzip >x`"]),
        ("CUDA_COREDUMP_FILE=none/x", "hang", &["which is no folder"]),
        ("", "deaf", &["nobody reads its pipe"]),
        ("", "mute", &["appeared within 1 s"]),
    ] {
        let mut job = start(&sandbox, variables, mode);
        assert_refused(&sandbox, &["--timeout", "1", &job.pid()], parts);
        assert!(job.is_alive() && dumps(&sandbox).is_empty());
    }
    assert_eq!(fs::read_to_string(sandbox.path("precious")).unwrap(), "kept");
    assert_refused(&sandbox, &["4194305"], &["there is no process 4194305"]);

    let twins = [0; 2].map(|_| start(&sandbox, "CUDA_COREDUMP_FILE=same.nvcudmp", "hang"));
    assert_refused(&sandbox, &[&twins[0].pid(), &twins[1].pid()], &["2 processes would write"]);
    signal(twins[0].0.id(), Signal::STOP);
    let stat = format!("/proc/{}/stat", twins[0].pid());
    wait_until("it stops", || fs::read_to_string(&stat).unwrap().contains(") T "));
    assert_refused(&sandbox, &[&twins[0].pid()], &["it is stopped"]);
}

#[test]
fn a_dump_that_breaks_off_is_kept_and_called_so_while_the_others_go_on() {
    let sandbox = Sandbox::new();
    let jobs = ["killed", "hang"].map(|mode| start(&sandbox, "", mode));
    let run = sandbox.run(&["capture", &jobs[0].pid(), &jobs[1].pid()]).exits(2);
    assert_eq!(run.stdout.matches(".nvcudmp").count(), 2);
    assert_eq!(run.stderr.matches("is not whole").count(), 1);
    run.warns(&format!("_{}.nvcudmp is not whole", jobs[0].pid()));
}

#[test]
fn summaries_take_the_targets_rank_and_replace_nothing() {
    let sandbox = Sandbox::new();
    let token = format!("JOB={}", sandbox.path("").display());
    let _job = [3, 5].map(|rank| start(&sandbox, &format!("{token} RANK={rank}"), "hang"));
    let other = start(&sandbox, "RANK=4", "hang");
    let args = ["--matching", &token, "--summary", "ranks"];
    let next = stdout_of(sandbox.pcmap(&["capture"]).args(args).env("RANK", "9"));
    assert_eq!((next.as_str(), dumps(&sandbox).len()), ("pcmap hang ranks\n", 2));
    assert_refused(&sandbox, &args, &["rank3.json is there from before"]);

    stdout_of(&mut sandbox.pcmap(&["capture", &other.pid(), "--summary=ranks", "--label=chief"]));
    let names = ["chief", "rank3", "rank5"];
    assert_eq!(sandbox.path("ranks").read_dir().unwrap().count(), names.len());
    for name in names {
        let summary = fs::read(sandbox.path(&format!("ranks/{name}.json"))).unwrap();
        let summary: serde_json::Value = serde_json::from_slice(&summary).unwrap();
        assert_eq!(summary["snapshots"][0]["label"], name);
    }
    let nobody = format!("{token}/other");
    sandbox.run(&["capture", "--matching", &nobody]).exits(1);
}
