//! Processes that follow the driver's protocol for dumps. They end with their sandbox.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use pcmap_testkit::dump::{Dump, Grid, Module, Thread};
use pcmap_testkit::{fixture, repo};

use crate::sandbox::{Sandbox, wait_until};

/// Where the hung example waits.
pub const SUSPECT: &str = "spin.cu:5 peek";

pub fn hung() -> PathBuf {
    repo("examples/spin.nvcudmp")
}

pub fn faulted(sandbox: &Sandbox) -> PathBuf {
    let module = Module::load(&fs::read(fixture("map/basic.sm_90.cubin")).unwrap(), 1 << 40);
    let pc = module.address_of("_Z4deepPi") + 0x40;
    let grid = Grid::new(&module, "_Z4deepPi", [1, 1, 1], [32, 1, 1]);
    let grid = grid.resident(1, |_, _| Some(Thread::at(pc + 16).faulted(14, pc)));
    Dump::of(module, grid).write(&sandbox.path("faulted"));
    sandbox.path("faulted")
}

/// For a shell.
pub fn command_line(dump: &Path, mode: &str) -> String {
    format!("'{}' '{}' {mode}", repo("tests/stand-in").display(), dump.display())
}

/// With pcmap's own recommended variables, but its pipe in the sandbox.
pub fn prepared(sandbox: &Sandbox, then: &str) -> Command {
    let mut shell = sandbox.program("bash");
    let prepare = r#"eval "$(pcmap capture --env)"; CUDA_COREDUMP_PIPE=$PWD/pipe.%h.%p"#;
    shell.args(["-c", &format!("{prepare}; {then}")]);
    shell
}

/// `variables` are assignments for a shell.
pub fn start(sandbox: &Sandbox, variables: &str, mode: &str) -> Running {
    let line = format!("{variables} exec {}", command_line(&hung(), mode));
    let child = Running(prepared(sandbox, &line).spawn().unwrap());
    wait_until("it is ready", || sandbox.path(&format!("ready.{}", child.pid())).exists());
    child
}

/// The pids of the stand-ins, once there are this many.
pub fn wait_for(sandbox: &Sandbox, count: usize) -> Vec<u32> {
    let ready = || -> Vec<u32> {
        let names = sandbox.names().into_iter();
        names.filter_map(|name| name.strip_prefix("ready.")?.parse().ok()).collect()
    };
    wait_until("all are ready", || ready().len() == count);
    ready()
}

pub struct Running(pub Child);

impl Running {
    pub fn pid(&self) -> String {
        self.0.id().to_string()
    }

    pub fn is_alive(&mut self) -> bool {
        self.0.try_wait().unwrap().is_none()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
