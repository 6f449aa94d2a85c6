//! `pcmap run`, against stand-ins.

use std::fs;
use std::io::Read;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::Stdio;

use pcmap_testkit::stdout_of;
use rustix::process::Signal;

use crate::sandbox::{Sandbox, assert_has, is_running, outcome};
use crate::stand_in::{
    self, Running, SUSPECT, command_line, dumps, faulted, finish, hung, log, mode, trapped,
    under_mps, with_driver,
};
use crate::supervised::{Supervised, run};

fn dump_names(sandbox: &Sandbox) -> Vec<String> {
    let name = |path: PathBuf| path.file_name().unwrap().display().to_string();
    dumps(sandbox).into_iter().map(name).collect()
}

#[test]
fn a_healthy_job_keeps_its_stdio_and_status_and_leaves_nothing() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("input"), "in\n").unwrap();
    let script = "cat; echo $CUDA_COREDUMP_GENERATION_FLAGS; echo err >&2; exit 7";
    let mut job =
        run(&sandbox, "CUDA_COREDUMP_GENERATION_FLAGS=gzip_compress", "--timeout 1h", script);
    let ended = outcome(job.stdin(fs::File::open(sandbox.path("input")).unwrap())).exits(7);
    assert_eq!([ended.stdout, ended.stderr], ["in\ngzip_compress,skip_abort\n", "err\n"]);

    let killed = run(&sandbox, "", "", "kill -USR2 $$").status().unwrap();
    assert_eq!(killed.signal(), Some(Signal::USR2.as_raw()));
    sandbox.run(&["run", "./missing"]).exits(127);
    sandbox.run(&["run", "./input"]).exits(126);
    assert_eq!(sandbox.names(), ["input"]);
    assert_eq!(sandbox.private("tmp").read_dir().unwrap().count(), 0);
}

#[test]
fn a_job_starts_in_the_state_that_it_would_without_pcmap() {
    let sandbox = Sandbox::new();
    let probes = [
        "grep -E '^(Sig(Ign|Blk)|Umask|NSpgid|NSsid)' /proc/self/status",
        "ls /proc/self/fd",
        "cat /proc/self/limits",
    ];
    let settings = ["", "trap '' PIPE HUP; exec 7</dev/null;", "trap '' CHLD TERM; exec <&-;"];
    for (setting, probe) in settings.into_iter().flat_map(|it| probes.map(|probe| (it, probe))) {
        let state = |pcmap: &str| {
            let line = format!("{setting} exec {pcmap} {probe}");
            stdout_of(sandbox.program("timeout").args([
                "--foreground",
                "-sKILL",
                "60",
                "bash",
                "-c",
                &line,
            ]))
        };
        assert_eq!(state("pcmap run --"), state(""), "{setting}");
    }
}

#[test]
fn what_the_job_closes_is_closed() {
    let sandbox = Sandbox::new();
    let job = format!("exec {} >&- 7>&-", command_line(&hung(), "hang"));
    let mut pcmap =
        Running(run(&sandbox, "7>&1", "", &job).stdout(Stdio::piped()).spawn().unwrap());
    let mut stdout = pcmap.0.stdout.take().unwrap();
    let reader = std::thread::spawn(move || stdout.read_to_end(&mut Vec::new()));
    crate::sandbox::wait_until("its output ends", || reader.is_finished());
    assert!(pcmap.is_alive());
}

#[test]
fn a_missing_tmpdir_costs_neither_the_job_nor_the_report() {
    let sandbox = Sandbox::new();
    // Reading a compressed dump of this size takes a temporary file.
    fs::File::options().write(true).open(faulted(&sandbox)).unwrap().set_len(17 << 20).unwrap();
    stdout_of(sandbox.program("gzip").arg("faulted"));
    let job = format!("echo $TMPDIR; exec {}", command_line(&sandbox.path("faulted.gz"), "fault"));
    let ended = outcome(&mut run(&sandbox, "TMPDIR=missing", "", &job));
    let ended = ended.exits(3).prints("missing\n").warns("illegal address");
    assert!(!ended.stderr.contains("not whole"), "{}", ended.stderr);
}

#[test]
fn folders_and_dumps_are_the_owners_alone() {
    let sandbox = Sandbox::new();
    let job = format!(
        "stat -c %a ${{CUDA_COREDUMP_PIPE%/*}} ${{CUDA_COREDUMP_FILE%/*}}; exec {}",
        command_line(&faulted(&sandbox), "fault")
    );
    assert_eq!(outcome(&mut run(&sandbox, "", "", &job)).exits(3).stdout, "700\n700\n");
    assert_eq!(mode(&dumps(&sandbox)[0]), 0o600);
}

#[test]
fn the_timeout_captures_every_gpu_process_and_ends_only_the_job() {
    let sandbox = Sandbox::new();
    let mut bystander = stand_in::start(&sandbox, "", "hang");
    let [plain, patient] = ["hang", "patient"].map(|mode| command_line(&hung(), mode));
    // One worker has left the session and lost its parent, and one outlasts SIGTERM.
    let job = format!("(RANK=0 setsid {plain} &); RANK=1 {patient} & wait");
    // And one child of pcmap's is no part of the job.
    let stranger = format!("{plain} >/dev/null 2>&1 & echo $!;");
    let ended = outcome(&mut run(&sandbox, &stranger, "--timeout 5s --grace 500ms", &job));
    let ended = ended.exits(124).warns("out of time").warns(SUSPECT).warns("run: pcmap hang /");
    assert_eq!(dump_names(&sandbox), ["rank0.nvcudmp", "rank1.nvcudmp"]);
    let mut left = stand_in::wait_for(&sandbox, 4);
    left.retain(|&pid| is_running(pid) && pid != bystander.0.id());
    assert_eq!(left, [ended.stdout.trim().parse::<u32>().unwrap()]);
    assert!(bystander.is_alive());
}

#[test]
fn the_timeout_ends_a_job_with_no_gpu_process_too() {
    let sandbox = Sandbox::new();
    let ended = outcome(&mut run(&sandbox, "", "--timeout 200ms", "sleep 100; :"));
    ended.exits(124).warns("out of time").warns("no GPU dump");
}

#[test]
fn a_fault_is_reported_with_the_jobs_own_status() {
    let sandbox = Sandbox::new();
    let job = format!("exec {}", command_line(&faulted(&sandbox), "fault"));
    let ended = outcome(&mut run(&sandbox, "SLURM_PROCID=6", "", &job));
    ended.exits(3).warns("has faulted").warns("illegal address").warns("deep");
    assert_eq!(dump_names(&sandbox), ["rank6.nvcudmp"]);
}

#[test]
fn a_trap_is_reported_as_a_fault() {
    let sandbox = Sandbox::new();
    let job = format!("exec {}", command_line(&trapped(&sandbox), "fault"));
    outcome(&mut run(&sandbox, "", "", &job)).exits(3).warns("has faulted").warns("Trap");
}

#[test]
fn each_fault_is_reported_and_the_job_goes_on() {
    let sandbox = Sandbox::new();
    let (waits, faults) =
        (command_line(&hung(), "patient"), command_line(&faulted(&sandbox), "fault"));
    let job = format!(
        "RANK=0 {waits} & until [ -e ready.$! ]; do sleep 0.05; done; {faults}
        until [ -e again ]; do sleep 0.05; done; {faults}; wait"
    );
    let mut pcmap = Supervised::start(&sandbox, "", "--grace 1ms", &job);
    let peer = stand_in::wait_for(&sandbox, 1)[0];
    pcmap.wait_for_reports(1);
    // The first shows the ranks that may be waiting for it.
    assert_has(&pcmap.stderr(), &["illegal address", SUSPECT]);
    sandbox.write("again", "");
    pcmap.wait_for_reports(2);
    finish(&sandbox, peer);
    assert_eq!(pcmap.wait().code(), Some(0));
    assert!(log(&sandbox, "signals", peer).is_empty());
    assert_eq!(dumps(&sandbox).len(), 3);
}

#[test]
fn a_fault_that_a_requested_dump_shows_is_reported_once() {
    for flags in ["", "--watch 50ms"] {
        let sandbox = Sandbox::new();
        let job = format!("exec {}", command_line(&faulted(&sandbox), "patient"));
        let mut pcmap = Supervised::start(&sandbox, "RANK=0", flags, &job);
        let pid = stand_in::wait_for(&sandbox, 1)[0];
        if flags.is_empty() {
            pcmap.signal(Signal::TERM);
        }
        pcmap.wait_for_reports(1);
        finish(&sandbox, pid);
        assert_eq!(pcmap.wait().code(), Some(0));
        assert_eq!(pcmap.stderr().matches("Illegal address").count(), 1, "{}", pcmap.stderr());
        assert_eq!(dump_names(&sandbox), ["rank0.nvcudmp"]);
    }
}

#[test]
fn a_job_that_faults_again_and_again_does_not_fill_the_disk() {
    let sandbox = Sandbox::new();
    let faults = command_line(&faulted(&sandbox), "fault");
    let ended = outcome(&mut run(
        &sandbox,
        "",
        "",
        &format!("for _ in {{1..34}}; do {faults} & done; wait"),
    ));
    ended.exits(0).warns("after 32 faults");
    assert_eq!(dumps(&sandbox).len(), 32);
}

#[test]
fn a_job_that_cleans_its_folder_still_gets_its_report() {
    let sandbox = Sandbox::new();
    let job = format!("rm -r pcmap-dumps.*; exec {}", command_line(&hung(), "hang"));
    let mut pcmap = Supervised::start(&sandbox, "", "", &job);
    stand_in::wait_for(&sandbox, 1);
    pcmap.signal(Signal::TERM);
    pcmap.wait_for_reports(1);
    assert_has(&pcmap.stderr(), &[SUSPECT]);
}

#[test]
fn a_dump_leaves_a_job_alive_on_a_driver_without_flags() {
    let sandbox = Sandbox::new();
    let job = format!("exec {}", command_line(&hung(), "patient"));
    let mut pcmap = Supervised::start(&sandbox, &with_driver(&sandbox, "535.104.05"), "", &job);
    let pid = stand_in::wait_for(&sandbox, 1)[0];
    pcmap.signal(Signal::TERM);
    pcmap.wait_for_reports(1);
    finish(&sandbox, pid);
    assert_eq!(pcmap.wait().code(), Some(0));
}

#[test]
fn under_mps_nothing_is_dumped_without_force() {
    for (flags, count) in [("", 0), ("--force", 1)] {
        let sandbox = Sandbox::new();
        let job = format!(
            "echo ${{CUDA_ENABLE_COREDUMP_ON_EXCEPTION:-0}} >on-fault; exec {}",
            command_line(&hung(), "hang")
        );
        let mut pcmap = Supervised::start(&sandbox, &under_mps(&sandbox), flags, &job);
        stand_in::wait_for(&sandbox, 1);
        pcmap.signal(Signal::TERM);
        pcmap.wait();
        assert_eq!(dumps(&sandbox).len(), count);
        assert_eq!(fs::read_to_string(sandbox.path("on-fault")).unwrap(), format!("{count}\n"));
        assert_eq!(pcmap.stderr().contains("MPS"), count == 0);
    }
}

#[test]
fn an_earlier_jobs_summary_is_kept_and_not_offered_as_this_ones() {
    let sandbox = Sandbox::new();
    let earlier = sandbox.write("ranks/rank6.json", "earlier");
    let job = format!("exec {}", command_line(&faulted(&sandbox), "fault"));
    let ended = outcome(&mut run(&sandbox, "RANK=6", "--summary ranks", &job));
    ended.exits(3).warns("rank6.json is there from before").warns("/rank6.nvcudmp\n");
    assert_eq!(fs::read_to_string(earlier).unwrap(), "earlier");
}

#[test]
fn a_capture_by_hand_does_not_end_the_job() {
    let sandbox = Sandbox::new();
    let job = format!("exec {}", command_line(&hung(), "hang"));
    let mut pcmap = Supervised::start(&sandbox, "", "", &job);
    let pid = stand_in::wait_for(&sandbox, 1)[0];
    let captured = sandbox.json(&["capture", &pid.to_string()]);
    finish(&sandbox, pid);
    assert_eq!((pcmap.wait().code(), pcmap.stderr()), (Some(0), String::new()));
    assert_eq!(dumps(&sandbox), [PathBuf::from(captured["dumps"][0]["path"].as_str().unwrap())]);
}

#[test]
fn under_mps_dumps_on_faults_are_off_even_if_they_were_inherited() {
    let sandbox = Sandbox::new();
    let name = "CUDA_ENABLE_COREDUMP_ON_EXCEPTION";
    let variables = format!("{name}=1 {}", under_mps(&sandbox));
    let mut pcmap = Supervised::start(&sandbox, &variables, "", &format!("exit ${name}"));
    assert_eq!(pcmap.wait().code(), Some(0));
}
