//! A synthetic dump of real nvcc output, and a debugger with the script loaded.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use pcmap_testkit::dump::{Device, Dump, Grid, Module, Thread};
use pcmap_testkit::{Toolkit, repo, stdout_of};
use serde_json::Value;

use crate::sandbox::Sandbox;

pub const SOURCE: &str = "tests/kernels/gdb/scene.cu";
const KERNEL: &str = "_Z5sceneP1x";
const BASE: u64 = 0x7f3a_5d2b_0000;
/// The kernel's one argument.
pub const DATA: u64 = 0x7f3a_7200_0000;

/// Warp 0 is three frames deep and has faulted. Warp 1 is in the kernel's inline chain.
pub struct Scene {
    pub sandbox: Sandbox,
    pub toolkit: Toolkit,
    /// Where the kernel starts.
    pub start: u64,
    pub load: u64,
    /// Innermost first.
    pub calls: [u64; 2],
    pub chain: u64,
}

/// `scene.cu:N`, for the line with this mark.
pub fn line_of(mark: &str) -> String {
    let source = fs::read_to_string(repo(SOURCE)).unwrap();
    let index = source.lines().position(|line| line.ends_with(&format!("// @{mark}")));
    format!("scene.cu:{}", index.unwrap() + 1)
}

pub fn cubin(toolkit: &Toolkit, flags: &[&str]) -> PathBuf {
    toolkit.build(&[SOURCE], &[&["-cubin"], flags].concat(), "scene.cubin")
}

impl Scene {
    pub fn in_every_debugger(flags: &[&str]) -> impl Iterator<Item = Self> {
        Toolkit::all().into_iter().map(move |toolkit| Self::new(toolkit, flags))
    }

    fn new(toolkit: Toolkit, flags: &[&str]) -> Self {
        let built = cubin(&toolkit, &[&["-arch=sm_90"], flags].concat());
        let module = Module::load(&fs::read(&built).unwrap(), BASE);
        let listing =
            stdout_of(toolkit.command("cuobjdump").args(["-sass", "-fun", KERNEL]).arg(&built));
        let function = &pcmap_testkit::oracle::parse_sass(&listing)[0];
        let addresses = |opcode| -> Vec<u64> {
            let all = function.instructions.iter().filter(|it| it.opcode() == opcode);
            all.map(|it| module.address_of(KERNEL) + it.offset).collect()
        };
        let (chain, load, calls) = (addresses("LDG")[0], addresses("LDG")[1], addresses("CALL"));
        let calls = [calls[1], calls[0]];
        let thread = |_, thread| {
            let deep =
                Thread::at(load + 16).returning_to(calls[0] + 16).returning_to(calls[1] + 16);
            Some(if thread < 32 { deep.faulted(14, load) } else { Thread::at(chain) })
        };
        let grid = Grid::new(&module, KERNEL, [1, 1, 1], [64, 1, 1]).resident(1, thread);
        let (grid, start) =
            (Grid { parameters: DATA.to_le_bytes().into(), ..grid }, module.address_of(KERNEL));
        // The same names in another build, which must never be taken for the one that runs.
        let other = fs::read(cubin(&toolkit, &["-arch=sm_90", "-DSTRIDE=4"])).unwrap();
        let modules = vec![Module::load(&other, 0x7f10_0000_0000), module];
        let sandbox = Sandbox::new();
        Dump::of_devices(vec![Device::new(modules, vec![grid])]).write(&sandbox.path("core"));
        Self { sandbox, toolkit, start, load, calls, chain }
    }

    /// What the command line prints for an address of the dump, with PTX named as in gdb.
    pub fn command_line(&self, address: u64) -> String {
        let pc = format!("{address:#x}");
        let args = ["core", &pc, "--cuda", self.toolkit.root.to_str().unwrap()];
        let answer: Value = self.sandbox.json(&args);
        let ptx = answer["matches"][0]["ptx"]["file"].as_str().unwrap();
        stdout_of(&mut self.sandbox.pcmap(&args)).replace(ptx, "loaded.sm_90.ptx")
    }

    pub fn debugger(&self) -> Command {
        debugger(&self.sandbox, &self.toolkit.path_of("cuda-gdb"))
    }

    /// What each command prints, on the dump.
    pub fn run<const N: usize>(&self, commands: [&str; N]) -> [String; N] {
        run(&self.sandbox, self.debugger().args(["-ex", "target cudacore core"]), commands)
    }

    /// The same, but pcmap is not told that it is a dump, and so has only what gdb prints.
    pub fn run_as_if_live<const N: usize>(&self, commands: [&str; N]) -> [String; N] {
        let (mut gdb, script) = (self.debugger(), self.sandbox.path("pcmap.gdb"));
        let filtered = "then grep -v 'core dump file' | COLUMNS=";
        let text = fs::read_to_string(&script).unwrap().replace("then COLUMNS=", filtered);
        assert!(text.contains(filtered));
        fs::write(script, text).unwrap();
        run(&self.sandbox, gdb.args(["-ex", "target cudacore core"]), commands)
    }
}

/// Its temporary folder has a name that no shell must see.
pub fn debugger(sandbox: &Sandbox, program: &Path) -> Command {
    // As for every other command, so that no sentence wraps at a path's length.
    let script =
        stdout_of(&mut sandbox.pcmap(&["gdb-script"])).replace("COLUMNS= ", "COLUMNS=1000 ");
    fs::write(sandbox.path("pcmap.gdb"), script).unwrap();
    let temporary = sandbox.path("tmp of $(touch ran) 'x'");
    fs::create_dir_all(&temporary).unwrap();
    let mut gdb = sandbox.program(program);
    gdb.args(["-nx", "-batch", "-x", "pcmap.gdb"]).env("TMPDIR", temporary);
    gdb
}

/// Checks that the debugger lives to the end.
pub fn run<const N: usize>(
    sandbox: &Sandbox,
    gdb: &mut Command,
    commands: [&str; N],
) -> [String; N] {
    const MARK: [&str; 2] = ["-ex", "echo <next>\\n"];
    for command in commands {
        gdb.args(MARK).args(["-ex", command]);
    }
    let log = fs::File::create(sandbox.path("gdb.log")).unwrap();
    let status = gdb.args(MARK).stdout(log.try_clone().unwrap()).stderr(log).status().unwrap();
    let log = fs::read_to_string(sandbox.path("gdb.log")).unwrap();
    let parts: Vec<_> = log.split("<next>\n").map(str::to_owned).collect();
    assert!(status.success() && parts.len() == N + 2, "{gdb:?}: {status}\n{log}");
    assert!(!parts[0].contains("pcmap.gdb:") && !sandbox.path("ran").exists(), "{log}");
    println!("{log}");
    std::array::from_fn(|index| parts[index + 1].clone())
}
