//! Processes that take dumps as a driver does. They end with their sandbox.

use std::fs;
use std::os::unix::fs::MetadataExt;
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

/// A warp of `deep` whose only mark is the flag that a trap leaves.
pub fn trapped(sandbox: &Sandbox) -> PathBuf {
    let module = Module::load(&fs::read(fixture("map/basic.sm_90.cubin")).unwrap(), 1 << 40);
    let pc = module.address_of("_Z4deepPi") + 0x40;
    let grid = Grid::new(&module, "_Z4deepPi", [1, 1, 1], [32, 1, 1]);
    let grid = grid.resident(1, |_, _| Some(Thread::at(pc).stopped()));
    Dump::of(module, grid).write(&sandbox.path("trapped"));
    sandbox.path("trapped")
}

/// Assignments under which a process finds and loads a `libcuda` of this version. It is a copy of
/// a library that does nothing.
pub fn with_driver(sandbox: &Sandbox, version: &str) -> String {
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let libc = maps.split_whitespace().find(|word| word.contains("/libc.so")).unwrap();
    let inert = Path::new(libc).with_file_name("libdl.so.2");
    let library = sandbox.copy(&inert, &format!("{version}/libcuda.so.{version}"));
    std::os::unix::fs::symlink(&library, library.with_file_name("libcuda.so.1")).unwrap();
    format!("LD_LIBRARY_PATH={} LD_PRELOAD=libcuda.so.1", sandbox.path(version).display())
}

/// The assignment that makes a process a client of MPS.
pub fn under_mps(sandbox: &Sandbox) -> String {
    sandbox.write("mps/control", "");
    format!("CUDA_MPS_PIPE_DIRECTORY={}", sandbox.path("mps").display())
}

/// Every dump under the working folder, by name.
pub fn dumps(sandbox: &Sandbox) -> Vec<PathBuf> {
    let all = walkdir::WalkDir::new(sandbox.path("")).sort_by_file_name().into_iter().flatten();
    let paths = all.map(walkdir::DirEntry::into_path);
    paths.filter(|path| path.extension().is_some_and(|end| end == "nvcudmp")).collect()
}

/// The lines of a stand-in's `dumps` or `signals`.
pub fn log(sandbox: &Sandbox, kind: &str, pid: u32) -> Vec<String> {
    let text = fs::read_to_string(sandbox.path(&format!("{kind}.{pid}"))).unwrap_or_default();
    text.lines().map(str::to_owned).collect()
}

/// Lets a stand-in end by itself.
pub fn finish(sandbox: &Sandbox, pid: u32) {
    fs::remove_file(sandbox.path(&format!("ready.{pid}"))).unwrap();
}

pub fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().mode() & 0o777
}

/// For a shell.
pub fn command_line(dump: &Path, mode: &str) -> String {
    format!("'{}' '{}' {mode}", repo("tests/stand-in").display(), dump.display())
}

/// With pcmap's own recommended variables.
pub fn prepared(sandbox: &Sandbox, then: &str) -> Command {
    let mut shell = sandbox.program("bash");
    let prepare = r#"umask 022; eval "$(pcmap capture --env)""#;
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
