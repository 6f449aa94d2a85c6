//! `pcmap doctor`.

use std::fs;

use pcmap_testkit::{Toolkit, stdout_of};
use serde_json::Value;

use crate::sandbox::{Sandbox, assert_has, outcome};
use crate::stand_in;

fn check<'a>(report: &'a Value, name: &str) -> &'a Value {
    report["checks"].as_array().unwrap().iter().find(|check| check["name"] == name).unwrap()
}

#[test]
fn each_missing_thing_has_a_cost_and_a_fix_that_works() {
    let sandbox = Sandbox::new();
    let report = |variables: &[(&str, &str)]| -> Value {
        let mut doctor = sandbox.pcmap(&["doctor", "--json", "--cuda", "cuda"]);
        doctor.env("HOME", sandbox.path("")).envs(variables.iter().copied());
        serde_json::from_str(&stdout_of(&mut doctor)).unwrap()
    };
    sandbox.script("cuda/bin/ptxas", "exit 1");
    let broken = report(&[
        ("PATH", "/nowhere"),
        ("PCMAP_CACHE_DIR", "cuda/bin/ptxas/cache"),
        ("PCMAP_SOCKET", &"long".repeat(30)),
        ("PCMAP_PATH", "missing"),
    ]);
    assert_eq!(broken["checks"].as_array().unwrap().len(), 10);
    // To have no JIT cache costs nothing.
    for check in broken["checks"].as_array().unwrap().iter().filter(|it| it["name"] != "JIT caches")
    {
        assert!(
            check["ok"] == false && check["cost"].is_string() && check["fix"].is_string(),
            "{check}"
        );
    }

    let fix = check(&broken, "gdb commands")["fix"].as_str().unwrap();
    stdout_of(sandbox.program("sh").args(["-c", fix]).env("HOME", sandbox.path("")));
    let mended = report(&[]);
    for name in ["PATH", "gdb commands", "daemon", "cache"] {
        assert_eq!(check(&mended, name)["ok"], true, "{name}");
    }
    assert!(!sandbox.private("socket").exists(), "it started a daemon");
    let pid = sandbox.start();
    assert_has(&check(&report(&[]), "daemon").to_string(), &[&format!("pid {pid}")]);
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn doctor_names_the_release_of_each_real_tool() {
    for toolkit in Toolkit::all() {
        let report = Sandbox::new().json(&["doctor", "--cuda", toolkit.root.to_str().unwrap()]);
        for tool in ["nvdisasm", "ptxas", "nvcc", "cuda-gdb"] {
            let expected = format!("CUDA {}  {}", toolkit.name(), toolkit.path_of(tool).display());
            assert_eq!(check(&report, tool)["found"][0], expected);
        }
    }
}

#[test]
fn a_process_is_judged_without_being_dumped() {
    let sandbox = Sandbox::new();
    let judge = |pid: &str| outcome(&mut sandbox.pcmap(&["doctor", pid, "--cuda", "."]));
    for (variables, status, part) in [
        ("", 0, "can be captured, and lives on"),
        ("CUDA_COREDUMP_GENERATION_FLAGS= CUDA_ENABLE_CPU_COREDUMP_ON_EXCEPTION=", 1, "--force"),
        ("CUDA_ENABLE_USER_TRIGGERED_COREDUMP=0", 1, "it was not started with"),
    ] {
        judge(&stand_in::start(&sandbox, variables, "hang").pid()).exits(status).prints(part);
    }
    let script = ": >ready.$$; while [ -e ready.$$ ]; do sleep 0.1; done";
    let launcher = stand_in::Running(
        stand_in::prepared(&sandbox, &format!("exec sh -c '{script}'")).spawn().unwrap(),
    );
    crate::sandbox::wait_until("it runs", || {
        fs::exists(sandbox.path(&format!("ready.{}", launcher.pid()))).unwrap()
    });
    judge(&launcher.pid()).prints("has not loaded the CUDA driver");
    assert!(sandbox.names().iter().all(|name| !name.ends_with(".nvcudmp")));
}
