//! The MPI recipes of `docs/capture.md`, under real mpirun.

use std::process::Stdio;

use pcmap_testkit::stdout_of;

use crate::sandbox::{Sandbox, outcome};
use crate::stand_in::{self, Running, command_line, faulted, hung, prepared};

#[test]
#[ignore = "needs mpirun"]
fn under_mpirun_the_odd_rank_is_named() {
    const MPIRUN: &str = "mpirun --allow-run-as-root --oversubscribe";
    let sandbox = Sandbox::new();
    let (odd, usual) = (command_line(&faulted(&sandbox), "hang"), command_line(&hung(), "hang"));
    sandbox.script("solver", &format!("[ $OMPI_COMM_WORLD_RANK = 2 ] && exec {odd}; exec {usual}"));
    let assert_named = |folder| {
        let report = sandbox.json(&["hang", folder]);
        assert_eq!(report["groups"][0]["labels"], serde_json::json!(["rank0", "rank1", "rank3"]));
        let findings = report["findings"].as_array().unwrap();
        let odd = findings.iter().find(|finding| finding["kind"] == "odd_rank").unwrap();
        assert_eq!(odd["labels"], serde_json::json!(["rank2"]));
    };
    let token = format!("JOB={}", sandbox.path("").display());
    let mut launch = prepared(&sandbox, &format!("exec {MPIRUN} -n 4 -x {token} ./solver"));
    let mut job = Running(launch.stdout(Stdio::null()).spawn().unwrap());
    let ranks = stand_in::wait_for(&sandbox, 4);
    let capture =
        format!("{MPIRUN} --map-by ppr:1:node pcmap capture --matching {token} --summary later");
    stdout_of(sandbox.program("sh").args(["-c", &capture]));
    assert_named("later");
    ranks.iter().for_each(|&pid| stand_in::finish(&sandbox, pid));
    assert!(job.0.wait().unwrap().success());

    let run = format!("{MPIRUN} -n 4 pcmap run --timeout 6s --summary ranks -- ./solver");
    outcome(sandbox.program("sh").args(["-c", &run]));
    assert_named("ranks");
}
