//! `pcmap run` between a job and whoever signals it.

use std::fs;
use std::os::unix::process::ExitStatusExt;

use pcmap_testkit::stdout_of;
use rustix::process::Signal;

use crate::sandbox::{Sandbox, assert_has, is_running, signal, wait_until};
use crate::stand_in::{self, SUSPECT, command_line, dumps, finish, hung, log};
use crate::supervised::Supervised;

fn one_stand_in(sandbox: &Sandbox, variables: &str, flags: &str, mode: &str) -> (Supervised, u32) {
    let job = format!("exec {}", command_line(&hung(), mode));
    (Supervised::start(sandbox, variables, flags, &job), stand_in::wait_for(sandbox, 1)[0])
}

/// All the signals that a patient stand-in has got. A last one makes sure that none is on its way.
fn signals_of(sandbox: &Sandbox, pcmap: &mut Supervised, pid: u32) -> Vec<String> {
    pcmap.signal(Signal::ALARM);
    let is_last = |name: &String| name == "ALRM";
    pcmap.wait_until("it is passed on", |_| log(sandbox, "signals", pid).iter().any(is_last));
    log(sandbox, "signals", pid).into_iter().filter(|name| !is_last(name)).collect()
}

#[test]
fn sigterm_reaches_a_launcher_once_and_its_worker_may_take_its_time() {
    let sandbox = Sandbox::new();
    let job = format!(
        "trap 'kill -TERM $!' TERM; trap 'kill -ALRM $!' ALRM; {} & until wait; do :; done",
        command_line(&hung(), "patient")
    );
    let mut pcmap = Supervised::start(&sandbox, "", "--grace 1ms", &job);
    let worker = stand_in::wait_for(&sandbox, 1)[0];
    pcmap.signal(Signal::TERM);
    pcmap.wait_for_reports(1);
    assert_eq!(signals_of(&sandbox, &mut pcmap, worker), ["TERM"]);
    finish(&sandbox, worker);
    assert_eq!(pcmap.wait().code(), Some(0));
    assert_has(&pcmap.stderr(), &["got SIGTERM", SUSPECT]);
}

#[test]
fn sigterm_comes_after_the_dump_and_before_the_report() {
    let sandbox = Sandbox::new();
    // With a stray bit in the `LDC` before the poll, the summary needs nvdisasm, which holds it up.
    let mut dump = fs::read(hung()).unwrap();
    let load = dump.windows(8).position(|it| it == 0x0300_ff09_7b82u64.to_le_bytes()).unwrap();
    dump[load + 15] |= 0x80;
    let command = format!("exec {}", command_line(&sandbox.write("odd", &dump), "hang"));
    let hold = sandbox.write("hold", "");
    let stall = format!("while [ -e {} ]; do sleep 0.05; done; exit 1", hold.display());
    sandbox.script("cuda/bin/nvdisasm", &stall);
    let mut pcmap = Supervised::start(&sandbox, "CUDA_HOME=$PWD/cuda", "--summary ranks", &command);
    let job = stand_in::wait_for(&sandbox, 1)[0];
    pcmap.signal(Signal::TERM);
    wait_until("the job ends", || !is_running(job));
    assert!(!pcmap.stderr().contains("pcmap hang"));
    fs::remove_file(hold).unwrap();
    assert_eq!(pcmap.wait().signal(), Some(Signal::TERM.as_raw()));
    assert!(fs::read(&dumps(&sandbox)[0]).unwrap() == dump);
    sandbox.run(&["hang", "ranks"]).exits(0).prints(SUSPECT);
}

#[test]
fn sigterm_does_not_wait_for_a_dump_that_never_comes() {
    let sandbox = Sandbox::new();
    let (mut pcmap, _) = one_stand_in(&sandbox, "", "", "mute");
    pcmap.signal(Signal::TERM);
    assert_eq!(pcmap.wait().signal(), Some(Signal::TERM.as_raw()));
    // And not that the request has timed out.
    assert_has(&pcmap.stderr(), &["it ended without a dump"]);
}

#[test]
fn a_signal_reaches_the_job_once_whether_it_is_sent_to_pcmap_or_to_the_group() {
    let sandbox = Sandbox::new();
    let (mut pcmap, job) = one_stand_in(&sandbox, "", "--grace 1ms", "patient");
    let got = |count: usize| {
        let sandbox = &sandbox;
        move |_: &Supervised| log(sandbox, "signals", job).len() >= count
    };
    pcmap.signal_group(Signal::USR1);
    pcmap.wait_until("it arrives", got(1));
    assert_eq!(signals_of(&sandbox, &mut pcmap, job), ["USR1"]);
    fs::remove_file(sandbox.path(&format!("signals.{job}"))).unwrap();

    pcmap.signal(Signal::USR1);
    pcmap.wait_until("it arrives", got(1));
    stdout_of(sandbox.program("bash").args(["-c", &format!("kill -RTMIN {}", pcmap.pid())]));
    pcmap.wait_until("it arrives", got(2));
    pcmap.signal_group(Signal::TERM);
    pcmap.wait_for_reports(1);
    assert_eq!(signals_of(&sandbox, &mut pcmap, job), ["USR1", "RTMIN", "TERM"]);
}

#[test]
fn a_signal_to_every_process_reaches_a_command_in_a_group_of_its_own_once() {
    let sandbox = Sandbox::new();
    let job = format!("exec setsid {}", command_line(&hung(), "patient"));
    let mut pcmap = Supervised::start(&sandbox, "", "", &job);
    let job = stand_in::wait_for(&sandbox, 1)[0];
    let is_child = |pid: &u32| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
        status.contains(&format!("PPid:\t{}\n", pcmap.pid()))
    };
    let entries = fs::read_dir("/proc").unwrap().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.filter(is_child).for_each(|child| signal(child, Signal::USR1));
    // So that a repeat could not merge with it.
    pcmap.wait_until("it arrives", |_| !log(&sandbox, "signals", job).is_empty());
    pcmap.signal(Signal::USR1);
    assert_eq!(signals_of(&sandbox, &mut pcmap, job), ["USR1"]);
    fs::remove_file(sandbox.path(&format!("signals.{job}"))).unwrap();

    pcmap.signal_group(Signal::USR1);
    assert_eq!(signals_of(&sandbox, &mut pcmap, job), ["USR1"]);
}

#[test]
fn a_signal_that_the_job_sends_to_its_parent_does_not_come_back() {
    let sandbox = Sandbox::new();
    let job = format!("kill -USR1 $PPID; exec {}", command_line(&hung(), "patient"));
    let mut pcmap = Supervised::start(&sandbox, "", "", &job);
    pcmap.wait_until("it is ready", |_| sandbox.names().iter().any(|it| it.starts_with("ready.")));
    let job = stand_in::wait_for(&sandbox, 1)[0];
    assert!(signals_of(&sandbox, &mut pcmap, job).is_empty());
}

#[test]
fn sigstop_and_sigkill_to_the_group_reach_the_workers() {
    let sandbox = Sandbox::new();
    let job = format!("{} & wait", command_line(&hung(), "hang"));
    let pcmap = Supervised::start(&sandbox, "", "", &job);
    let worker = stand_in::wait_for(&sandbox, 1)[0];
    pcmap.signal_group(Signal::STOP);
    let stat = format!("/proc/{worker}/stat");
    wait_until("it stops", || fs::read_to_string(&stat).unwrap().contains(") T "));
    pcmap.signal_group(Signal::KILL);
    wait_until("it dies", || !is_running(worker));
}

#[test]
fn the_job_dies_with_pcmap() {
    let sandbox = Sandbox::new();
    let (pcmap, job) = one_stand_in(&sandbox, "", "", "patient");
    pcmap.signal(Signal::KILL);
    wait_until("the job dies", || !is_running(job));
}
