//! `pcmap capture`, against stand-ins.

use std::fs;
use std::path::{Path, PathBuf};

use pcmap_testkit::{Toolkit, stdout_of};
use rustix::process::Signal;
use serde_json::Value;

use crate::sandbox::{Sandbox, assert_has, outcome, signal, wait_until};
use crate::stand_in::{
    self, Running, SUSPECT, command_line, dumps, finish, hung, log, mode, prepared, start,
    under_mps, with_driver,
};

/// The path of its one dump, which is a whole copy of the example.
#[track_caller]
fn capture(sandbox: &Sandbox, args: &[&str]) -> PathBuf {
    let captured = sandbox.json(&[&["capture"], args].concat());
    let path = PathBuf::from(captured["dumps"][0]["path"].as_str().unwrap());
    assert!(fs::read(&path).unwrap() == fs::read(hung()).unwrap());
    path
}

fn labels(captured: &Value) -> Vec<String> {
    let dumps = captured["dumps"].as_array().unwrap().iter();
    dumps.map(|dump| dump["label"].as_str().unwrap().to_owned()).collect()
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
    let mut job = start(&sandbox, "CUDA_COREDUMP_FILE=", "hang");
    for count in [1, 2] {
        // From another folder: the names are relative to the target's.
        let next = stdout_of(sandbox.pcmap(&["capture", &job.pid()]).current_dir("/"));
        let newest = dumps(&sandbox).pop().unwrap();
        assert!(fs::read(&newest).unwrap() == fs::read(hung()).unwrap());
        assert_eq!(next, format!("pcmap hang {}\n", newest.display()));
        assert_has(&stdout_of(sandbox.program("sh").args(["-c", &next])), &[SUSPECT]);
        assert_eq!(dumps(&sandbox).len(), count);
    }
    let [first, second] = [0, 1].map(|at| dumps(&sandbox)[at].display().to_string());
    sandbox.run(&["hang", &second, "--since", &first]).exits(0).prints("nothing has changed");
    assert!(job.is_alive());
}

#[test]
fn the_drivers_default_pipe_is_found() {
    let sandbox = Sandbox::new();
    let job = start(&sandbox, "CUDA_COREDUMP_PIPE=", "hang");
    assert!(sandbox.names().iter().any(|name| name.starts_with("corepipe_")));
    capture(&sandbox, &[&job.pid()]);
}

#[test]
fn one_request_gives_one_dump_however_the_driver_reads_its_pipe() {
    let drivers = [
        "STAND_IN_BYTES=1 STAND_IN_APPENDS=1",
        "STAND_IN_BYTES=1 STAND_IN_DELAY=1.6",
        "STAND_IN_BYTES=4096",
        "STAND_IN_BYTES=eof",
        "CUDA_COREDUMP_FILE=fixed.nvcudmp",
    ];
    let check = |variables: &str| {
        let sandbox = Sandbox::new();
        let mut job = start(&sandbox, variables, "hang");
        let paths = [0; 2].map(|_| capture(&sandbox, &[&job.pid()]));
        finish(&sandbox, job.0.id());
        assert!(job.0.wait().unwrap().success());
        assert_eq!(log(&sandbox, "dumps", job.0.id()).len(), 2, "{variables}");
        assert_eq!(dumps(&sandbox), paths, "{variables}");
    };
    std::thread::scope(|scope| drivers.map(|driver| drop(scope.spawn(move || check(driver)))));
}

#[test]
fn a_dump_that_somebody_else_asked_for_is_not_overwritten() {
    let sandbox = Sandbox::new();
    let job = start(&sandbox, "CUDA_COREDUMP_PIPE=pipe", "hang");
    fs::write(sandbox.path("pipe"), "1").unwrap();
    let is_whole = |path: &PathBuf| fs::read(path).unwrap() == fs::read(hung()).unwrap();
    wait_until("it is written", || dumps(&sandbox).iter().any(is_whole));
    sandbox.run(&["capture", &job.pid(), "--timeout", "20"]).exits(0).warns("is now");
    assert_eq!(dumps(&sandbox).into_iter().filter(is_whole).count(), 2);
}

#[test]
fn two_captures_at_once_take_turns() {
    let sandbox = Sandbox::new();
    let job = start(&sandbox, "", "hang");
    let take = || capture(&sandbox, &[&job.pid()]);
    let (one, other) = std::thread::scope(|scope| {
        let other = scope.spawn(take);
        (take(), other.join().unwrap())
    });
    assert!(one != other && dumps(&sandbox).len() == 2);
}

#[test]
fn a_driver_without_flags_gets_its_own_switches_and_is_not_trusted_with_skip_abort() {
    let sandbox = Sandbox::new();
    let (old, new) = (with_driver(&sandbox, "535.104.05"), with_driver(&sandbox, "575.57.08"));
    let mut job = start(&sandbox, &format!("{old} CUDA_ENABLE_CPU_COREDUMP_ON_EXCEPTION="), "hang");
    let parts = ["driver 535", "CUDA_ENABLE_CPU_COREDUMP_ON_EXCEPTION=0", "--force"];
    assert_refused(&sandbox, &[&job.pid()], &parts);
    assert!(job.is_alive() && dumps(&sandbox).is_empty());

    let advice = |driver: &str| {
        stdout_of(sandbox.program("sh").args(["-c", &format!("{driver} pcmap capture --env")]))
    };
    assert_has(&advice(&old), &["LIGHTWEIGHT_COREDUMP=1", "CPU_COREDUMP_ON_EXCEPTION=0"]);
    // That switch would cost it the shared memory.
    assert!(!advice(&new).contains("LIGHTWEIGHT"));
    let mut job = start(&sandbox, &format!("{} {old}", advice(&old)), "hang");
    capture(&sandbox, &[&job.pid()]);
    finish(&sandbox, job.0.id());
    assert!(job.0.wait().unwrap().success());
}

#[test]
fn under_mps_a_dump_needs_force() {
    let sandbox = Sandbox::new();
    let job = start(&sandbox, &under_mps(&sandbox), "hang");
    assert_refused(&sandbox, &[&job.pid()], &["MPS", "--force"]);
    sandbox.run(&["doctor", &job.pid(), "--cuda", "."]).exits(1).prints("MPS");
    assert!(log(&sandbox, "dumps", job.0.id()).is_empty());
    capture(&sandbox, &["--force", &job.pid()]);
    let mut advice = sandbox.pcmap(&["capture", "--env"]);
    let advice = outcome(advice.env("CUDA_MPS_PIPE_DIRECTORY", "mps")).exits(0).warns("MPS");
    assert!(!advice.stdout.contains("CUDA_ENABLE_COREDUMP_ON_EXCEPTION"));
}

#[test]
fn a_missing_pipe_is_put_down_to_what_turns_dumps_off() {
    let sandbox = Sandbox::new();
    let driver = with_driver(&sandbox, "575.57.08");
    let job = start(&sandbox, &format!("{driver} CUDA_DEVICE_WAITS_ON_EXCEPTION=1"), "hang");
    assert_refused(&sandbox, &[&job.pid()], &["no pipe", "it has CUDA_DEVICE_WAITS_ON_EXCEPTION"]);
    let job = start(&sandbox, &format!("{driver} CUDA_COREDUMP_PIPE=pipe"), "deaf");
    fs::remove_file(sandbox.path("pipe")).unwrap();
    let reasons = ["debugger", "profiler", "sanitizer", "WAITS_ON_EXCEPTION", "checkpoint"];
    assert_refused(&sandbox, &[&job.pid()], &reasons);
}

#[test]
#[ignore = "needs several CUDA toolkits"]
fn the_suggested_command_names_the_gpu_dump_in_options_that_cuda_gdb_has() {
    let sandbox = Sandbox::new();
    let job = start(&sandbox, "CUDA_ENABLE_USER_TRIGGERED_COREDUMP=", "hang");
    let advice = sandbox.run(&["capture", &job.pid()]).exits(2).stderr;
    let command = advice.split('\'').find(|part| part.starts_with("generate-core-file")).unwrap();
    assert_has(command, &["--no-cpu", &format!("--cuda-core-file core.{}.nvcudmp", job.pid())]);
    let mut gdb = Toolkit::newest().command("cuda-gdb");
    let help = stdout_of(gdb.args(["-nx", "-batch", "-ex", "help generate-core-file"]));
    let words = command.split([' ', ',']).filter(|word| !word.starts_with("core."));
    assert_has(&help, &Vec::from_iter(words));
}

#[test]
fn folders_pipes_and_dumps_are_the_owners_alone() {
    let sandbox = Sandbox::new();
    let folders = || {
        let variables = &sandbox.json(&["capture", "--env"])["variables"];
        ["CUDA_COREDUMP_PIPE", "CUDA_COREDUMP_FILE"]
            .map(|name| Path::new(variables[name].as_str().unwrap()).with_file_name(""))
    };
    for (one, next) in folders().iter().zip(folders()) {
        assert_eq!(mode(one), 0o700, "{}", one.display());
        assert_ne!(*one, next);
    }
    // Also where the job was not started with our variables.
    let job = start(&sandbox, "CUDA_COREDUMP_FILE=", "hang");
    assert_eq!(mode(&capture(&sandbox, &[&job.pid()])), 0o600);
}

#[test]
fn the_variables_work_in_a_folder_of_any_name() {
    let sandbox = Sandbox::new();
    for name in ["a b'; $(touch pwned)", "100%p"] {
        fs::create_dir(sandbox.path(name)).unwrap();
        let mut shell =
            prepared(&sandbox, &format!("cd ..; exec {}", command_line(&hung(), "hang")));
        let job = Running(shell.current_dir(sandbox.path(name)).spawn().unwrap());
        stand_in::wait_for(&sandbox, 1);
        capture(&sandbox, &[&job.pid()]);
        finish(&sandbox, job.0.id());
        assert!(!sandbox.path(name).join("pwned").exists());
    }
}

#[test]
fn every_launchers_rank_is_known() {
    let sandbox = Sandbox::new();
    let jobs =
        ["PMIX_RANK=3 SLURM_PROCID=0", "PALS_RANKID=4"].map(|it| start(&sandbox, it, "hang"));
    let mut labels = labels(&sandbox.json(&["capture", &jobs[0].pid(), &jobs[1].pid()]));
    labels.sort();
    assert_eq!(labels, ["rank3", "rank4"]);
}

#[test]
fn two_launchers_in_one_batch_script_each_have_a_rank_0() {
    let sandbox = Sandbox::new();
    let worker = format!("PMI_RANK=0 {}", command_line(&hung(), "hang"));
    sandbox.script("batch", &format!("{worker} & {worker} & wait"));
    let _job = Running(prepared(&sandbox, "SLURM_PROCID=0 exec ./batch").spawn().unwrap());
    let pid = stand_in::wait_for(&sandbox, 2)[0].to_string();
    assert_eq!(labels(&sandbox.json(&["capture", &pid])), ["rank0"]);
}

#[test]
fn workers_that_inherit_one_rank_do_not_pass_for_it() {
    let sandbox = Sandbox::new();
    let worker = command_line(&hung(), "hang");
    sandbox.script("launcher", &format!("{worker} & {worker} & wait"));
    let _job = Running(prepared(&sandbox, "SLURM_PROCID=2 exec ./launcher").spawn().unwrap());
    // One at a time, so that no capture sees the other's label.
    for pid in stand_in::wait_for(&sandbox, 2) {
        let labels = labels(&sandbox.json(&["capture", &pid.to_string(), "--summary=ranks"]));
        assert!(labels[0].ends_with(&format!("-pid{pid}")) && !labels[0].contains("rank"));
    }
    assert_eq!(sandbox.path("ranks").read_dir().unwrap().count(), 2);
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
            &["pcmap capture --env", "cuda-gdb -batch -p"][..],
        ),
        (
            "CUDA_COREDUMP_GENERATION_FLAGS=gzip_compress CUDA_ENABLE_CPU_COREDUMP_ON_EXCEPTION=",
            "hang",
            &["lacks skip_abort"],
        ),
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
    run.warns(&format!("_{}-1.nvcudmp is not whole", jobs[0].pid()));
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
        let summary: Value = serde_json::from_slice(&summary).unwrap();
        assert_eq!(summary["snapshots"][0]["label"], name);
    }
    let nobody = format!("{token}/other");
    sandbox.run(&["capture", "--matching", &nobody]).exits(1);
}
