//! `pcmap run`, against stand-ins.

use std::fs;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, Stdio};

use pcmap_testkit::{Run, stdout_of};
use rustix::process::Signal;

use crate::sandbox::{Sandbox, is_running, outcome, signal, wait_until};
use crate::stand_in::{self, Running, SUSPECT, command_line, faulted, hung};

fn run(sandbox: &Sandbox, flags: &[&str], script: &str) -> Command {
    let mut run = sandbox.pcmap(&["run"]);
    run.args(flags).args(["--", "bash", "-c", script]);
    // Out of the terminal's foreground, as in CI, wherever the tests are run.
    run.stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
    run
}

fn dumps(sandbox: &Sandbox) -> Vec<String> {
    let folders = sandbox.names().into_iter().filter(|name| name.starts_with("pcmap-dumps."));
    let entries = folders.flat_map(|folder| sandbox.path(&folder).read_dir().unwrap());
    let mut names: Vec<_> =
        entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn a_healthy_job_keeps_its_stdio_and_status_and_leaves_nothing() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("input"), "in\n").unwrap();
    let script = "cat; echo $CUDA_COREDUMP_GENERATION_FLAGS; echo err >&2; exit 7";
    let mut job = run(&sandbox, &["--timeout", "1h"], script);
    job.env("CUDA_COREDUMP_GENERATION_FLAGS", "gzip_compress");
    let ended = outcome(job.stdin(fs::File::open(sandbox.path("input")).unwrap())).exits(7);
    assert_eq!([ended.stdout, ended.stderr], ["in\ngzip_compress,skip_abort\n", "err\n"]);

    let killed = run(&sandbox, &[], "kill -USR2 $$").status().unwrap();
    assert_eq!(killed.signal(), Some(Signal::USR2.as_raw()));
    sandbox.run(&["run", "./missing"]).exits(127);
    sandbox.run(&["run", "./input"]).exits(126);
    assert_eq!(sandbox.names(), ["input"]);
}

#[test]
fn sigterm_captures_every_gpu_process_and_ends_only_the_job() {
    let sandbox = Sandbox::new();
    let mut bystander = stand_in::start(&sandbox, "", "hang");
    let [plain, stubborn] = ["hang", "stubborn"].map(|mode| command_line(&hung(), mode));
    // One worker has left the session and lost its parent, and one ignores SIGTERM.
    let job = format!("(RANK=0 setsid {plain} &); RANK=1 {stubborn} & wait");
    // And one child of pcmap's is no part of the job.
    let mut shell = sandbox.program("bash");
    let line =
        format!(r#"{plain} >/dev/null 2>&1 & echo $!; exec pcmap run --grace 1s -- bash -c "$0""#);
    shell.args(["-c", &line, &job]).stdout(Stdio::piped()).stderr(Stdio::piped());
    let pcmap = shell.spawn().unwrap();
    let all = stand_in::wait_for(&sandbox, 4);
    signal(pcmap.id(), Signal::TERM);

    let output = pcmap.wait_with_output().unwrap();
    assert_eq!(output.status.signal(), Some(Signal::TERM.as_raw()));
    let ended = Run::from(output).warns("got SIGTERM").warns(SUSPECT).warns("run: pcmap hang /");
    assert_eq!(dumps(&sandbox), ["rank0.nvcudmp", "rank1.nvcudmp"]);
    let mut left: Vec<_> = all.into_iter().filter(|&pid| is_running(pid)).collect();
    left.retain(|&pid| pid != bystander.0.id());
    assert_eq!(left, [ended.stdout.trim().parse::<u32>().unwrap()]);
    assert!(bystander.is_alive());
}

#[test]
fn the_timeout_ends_a_job_with_no_gpu_process_too() {
    let sandbox = Sandbox::new();
    let ended = outcome(&mut run(&sandbox, &["--timeout", "200ms"], "sleep 100; :"));
    ended.exits(124).warns("out of time").warns("no GPU dump");
}

#[test]
fn the_timeout_gives_the_report() {
    let sandbox = Sandbox::new();
    let job = format!("exec {}", command_line(&hung(), "hang"));
    let ended = outcome(&mut run(&sandbox, &["--timeout", "5s"], &job));
    let ended = ended.exits(124).warns("out of time").warns(SUSPECT);
    assert_eq!((ended.stdout.as_str(), dumps(&sandbox).len()), ("", 1));
}

#[test]
fn a_fault_is_reported_with_the_jobs_own_status() {
    let sandbox = Sandbox::new();
    let job = format!("exec {}", command_line(&faulted(&sandbox), "fault"));
    let ended = outcome(run(&sandbox, &[], &job).env("SLURM_PROCID", "6"));
    ended.exits(3).warns("has faulted").warns("illegal address").warns("deep");
    assert_eq!(dumps(&sandbox), ["rank6.nvcudmp"]);
}

#[test]
fn a_fault_in_one_rank_captures_and_ends_the_ranks_that_wait_for_it() {
    let sandbox = Sandbox::new();
    let (waits, faults) =
        (command_line(&hung(), "hang"), command_line(&faulted(&sandbox), "fault"));
    let job =
        format!("RANK=0 {waits} & until [ -e ready.$! ]; do sleep 0.05; done; {faults}; wait");
    outcome(&mut run(&sandbox, &["--grace", "100ms"], &job))
        .warns("illegal address")
        .warns(SUSPECT);
    assert_eq!(dumps(&sandbox).len(), 2);
    assert!(!is_running(stand_in::wait_for(&sandbox, 1)[0]));
}

#[test]
fn after_a_fault_a_rank_that_outlives_its_launcher_is_ended_too() {
    let sandbox = Sandbox::new();
    let (waits, faults) =
        (command_line(&hung(), "hang"), command_line(&faulted(&sandbox), "fault"));
    let job = format!(
        "RANK=0 {waits} >/dev/null 2>&1 & until [ -e ready.$! ]; do sleep 0.05; done; exec {faults}"
    );
    outcome(&mut run(&sandbox, &["--grace", "100ms"], &job)).exits(3).warns(SUSPECT);
    assert!(!is_running(stand_in::wait_for(&sandbox, 1)[0]));
}

#[test]
fn an_earlier_jobs_summary_is_kept_and_not_offered_as_this_ones() {
    let sandbox = Sandbox::new();
    let earlier = sandbox.write("ranks/rank6.json", "earlier");
    let job = format!("exec {}", command_line(&faulted(&sandbox), "fault"));
    let ended = outcome(run(&sandbox, &["--summary", "ranks"], &job).env("RANK", "6"));
    ended.exits(3).warns("rank6.json is there from before").warns("/rank6.nvcudmp\n");
    assert_eq!(fs::read_to_string(earlier).unwrap(), "earlier");
}

#[test]
fn a_capture_by_hand_does_not_end_the_job() {
    let sandbox = Sandbox::new();
    let job =
        run(&sandbox, &[], &format!("exec {}", command_line(&hung(), "hang"))).spawn().unwrap();
    let pid = stand_in::wait_for(&sandbox, 1)[0];
    stdout_of(&mut sandbox.pcmap(&["capture", &pid.to_string()]));
    fs::remove_file(sandbox.path(&format!("ready.{pid}"))).unwrap();
    let ended = Run::from(job.wait_with_output().unwrap()).exits(0);
    assert_eq!([ended.stdout, ended.stderr], ["", ""]);
}

#[test]
fn other_signals_are_passed_on_and_the_job_dies_with_pcmap() {
    let sandbox = Sandbox::new();
    let script = "trap 'touch got' USR1; : >ready.$$; while [ -e ready.$$ ]; do sleep 0.05; done";
    let pcmap =
        Running(run(&sandbox, &[], script).env("TMPDIR", sandbox.path("")).spawn().unwrap());
    let job = stand_in::wait_for(&sandbox, 1)[0];
    signal(pcmap.0.id(), Signal::USR1);
    wait_until("it is passed on", || sandbox.path("got").exists());
    drop(pcmap);
    wait_until("the job dies", || !is_running(job));
}
