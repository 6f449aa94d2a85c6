//! Real Triton caches, searched with no flag. The dumps are synthetic.

use std::fs;
use std::path::PathBuf;

use pcmap_testkit::dump::{Dump, Grid, Module, Thread, cuda_gdb_command};
use pcmap_testkit::hang::stage::BASE;
use pcmap_testkit::{Run, kernel_compilers, oracle, repo, stdout_of};
use serde_json::{Value, json};

use crate::{Project, note};

const KERNEL: &str = "handoff_fp32";
const PLAIN: (&str, &str) = ("TRITON_DISABLE_LINE_INFO", "1");

fn project() -> Project {
    let project = Project::newest();
    project.copy(&repo("tests/kernels/jit/handoff.py"), "handoff.py");
    project
}

impl Project {
    fn triton(&self, arguments: &str, variables: &[(&str, &str)]) {
        let mut python = self.program("python3");
        python.args(["-B", "handoff.py"]).args(arguments.split(' '));
        python.env("PATH", std::env::var_os("PATH").unwrap());
        stdout_of(python.env("PYTHONPATH", kernel_compilers()).envs(variables.iter().copied()));
    }

    fn marked(&self, mark: &str) -> usize {
        let source = fs::read_to_string(self.path("handoff.py")).unwrap();
        source.lines().position(|line| line.ends_with(&format!("# @{mark}"))).unwrap() + 1
    }

    /// That of the first instruction with this text, as cuobjdump lists it.
    fn offset_of(&self, text: &str) -> u64 {
        let listed = oracle::sass(&self.toolkit, &self.path("ran.cubin")).remove(0);
        listed.instructions.iter().find(|it| it.text.contains(text)).unwrap().offset
    }

    fn entries(&self, cache: &str) -> Vec<PathBuf> {
        self.private(cache).read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
    }

    /// Every thread is at the poll, whose address it returns.
    fn dump(&self) -> String {
        let module = Module::load(&fs::read(self.path("ran.cubin")).unwrap(), BASE);
        let poll = module.address_of(KERNEL) + self.offset_of("STRONG");
        let grid = Grid::new(&module, KERNEL, [1, 1, 1], [128, 1, 1]);
        Dump::of(module, grid.resident(1, |_, _| Some(Thread::at(poll)))).write(&self.path("core"));
        format!("{poll:#x}")
    }

    fn locate(&self, arguments: &[&str]) -> Value {
        let run = self.ask(&[arguments, &["--json"]].concat()).exits(0);
        assert_eq!(run.stderr, "");
        run.documents()[0]["matches"][0].clone()
    }
}

fn line_and_basis(location: &Value) -> Value {
    json!([location["source"]["frames"][0]["line"], location["source"]["basis"]])
}

#[test]
#[ignore = "needs a CUDA toolkit and Triton"]
fn a_plain_build_gets_the_lines_of_its_own_variant_from_todays_source() {
    let project = project();
    project.triton("90 8:2 2:2", &[]);
    let namesakes = project.entries("home/.triton/cache");
    project.triton("90 4:3", &[PLAIN, ("TRITON_CACHE_DIR", "elsewhere")]);
    fs::rename(project.path("ran.cubin"), project.path("plain.cubin")).unwrap();
    project.copy(&project.path("plain.cubin"), "ran.cubin");
    let [poll, store] = ["STRONG", "STG"].map(|text| format!("{:#x}", project.offset_of(text)));

    // Other variants would align well. They, and damaged entries, must leave no trace.
    let ran = fs::read(project.path("ran.cubin")).unwrap();
    project.write("../home/.triton/cache/CUT/handoff.cubin", &ran[..ran.len() / 2]);
    project.write("../home/.triton/cache/EMPTY/handoff.cubin", "");
    let ptx = fs::read(namesakes[0].join("handoff.ptx")).unwrap();
    project.write("../home/.triton/cache/HALF/handoff.ptx", &ptx[..ptx.len() / 2]);
    let unsearched = project.locate(&["plain.cubin", &store, "--no-jit-caches"]);
    assert!(unsearched["source"].is_null());
    assert_eq!(project.locate(&["plain.cubin", &store]), unsearched);

    project.triton("90 4:2 4:3", &[]);
    let before = project.state();
    for (pc, mark) in [(&poll, "poll"), (&store, "store")] {
        let found = project.locate(&["plain.cubin", pc]);
        assert_eq!(line_and_basis(&found), json!([project.marked(mark), "identical_twin"]));
        assert_eq!(found["notes"], json!([]));
        let variants = [2, 3].map(|stages| json!({"num_warps": 4, "num_stages": stages}));
        assert_eq!(found["triton_variants"], json!(variants));
    }
    project.ask(&["plain.cubin", &store]).prints("num_warps=4, num_stages=2 or 3");
    assert_eq!(project.locate(&["plain.cubin", &store, "--no-jit-caches"]), unsearched);
    assert!(project.state() == before);
    project.copy(&project.path("plain.cubin"), "both/plain.cubin");
    project.copy(&namesakes[0].join("handoff.cubin"), "both/other.cubin");
    project.ask(&["both", "0x10"]).prints("2 matches").prints("num_warps=4, num_stages=2 or 3");

    let source = fs::read_to_string(project.path("handoff.py")).unwrap();
    project.write("handoff.py", format!("# A comment.\n{source}"));
    project.triton("90 4:2", &[]);
    let found = project.locate(&["plain.cubin", &store]);
    assert_eq!(line_and_basis(&found), json!([project.marked("store"), "identical_twin"]));
    assert!(note(&found, "overruled_twin").is_some(), "{found}");

    // Now neither entry is known to be of today's source.
    project.write("handoff.py", format!("# Two\n# comments.\n{source}"));
    let found = project.locate(&["plain.cubin", &store]);
    assert!(found["source"].is_null() && note(&found, "conflicting_twins").is_some(), "{found}");
}

#[test]
#[ignore = "needs a CUDA toolkit and Triton"]
fn a_dump_gets_its_ptx_from_the_cache_in_every_command() {
    let project = project();
    let cache = project.private("home/of the job");
    let variable = ("TRITON_CACHE_DIR", cache.to_str().unwrap());
    project.triton("90 4:3 8:2", &[variable]);
    let (poll, line) = (project.dump(), project.marked("poll"));
    let (exact, variant) =
        (json!([line, "line_table"]), json!([{"num_warps": 4, "num_stages": 3}]));
    assert_eq!(project.locate(&["core", &poll])["source"]["basis"], "inferred");

    let before = project.state();
    let ask = |arguments: &[&str], log: &str| {
        let mut command = project.command(arguments);
        Run::of(command.arg("--json").envs([variable]), log.as_bytes())
            .exits(0)
            .documents()
            .remove(0)
    };
    let log = format!("#0  0x{:0>16} in {KERNEL}<<<(1,1,1),(128,1,1)>>> ()\n", &poll[2..]);
    for found in [
        &ask(&["core", &poll], "")["matches"][0],
        &ask(&["hang", "core"], "")["snapshots"][0]["sites"][0]["location"],
        &ask(&["annotate", "core"], &log)["matches"][0],
        &project.locate(&["core", &poll, "--with", variable.1]),
    ] {
        assert_eq!((line_and_basis(found), &found["triton_variants"]), (exact.clone(), &variant));
    }
    let text = Run::of(project.command(&["hang", "core"]).envs([variable]), b"");
    text.prints("num_warps=4, num_stages=3");
    // ptxas lets the poll's made-up line run over a part of the prologue.
    let mut listing = project.command(&["disasm", "core", "--json"]);
    for found in Run::of(listing.envs([variable]), b"").documents() {
        assert_ne!(found["source"]["frames"][0]["line"], line + 1, "{found}");
    }
    assert!(project.state() == before);

    // The daemon is started without the variable.
    project.run(&["serve", "--background"]).exits(0);
    project.write("pcmap.gdb", project.run(&["gdb-script"]).stdout);
    let commands = ["source pcmap.gdb", "pcmap", "pcmap-with --no-jit-caches", "pcmap"];
    let plain = cuda_gdb_command(&project.toolkit, &project.path("core"), &commands);
    let session =
        project.program(plain.get_program()).args(plain.get_args()).envs([variable]).output();
    project.run(&["stop"]).exits(0);
    let session = Run::from(session.unwrap()).stdout;
    let (with, without) = session.split_once("JIT caches are not searched").expect(&session);
    assert!(
        with.contains(&format!("  handoff.py:{line} ")) && with.contains("num_warps=4"),
        "{with}"
    );
    assert!(without.contains("~handoff.py:") && !without.contains("num_warps"), "{without}");
}

#[test]
#[ignore = "needs a CUDA toolkit and Triton"]
fn tritons_own_assemblers_give_a_plain_dump_its_ptx_line() {
    for (arch, release) in [("80", "12.9"), ("90", "13.4")] {
        let project = project();
        project.triton(&format!("{arch} 4:3"), &[PLAIN]);
        let poll = project.dump();
        let entry = project.entries("home/.triton/cache").remove(0);
        let mut command = project.command(&["core", &poll, "--json"]);
        command.env("PATH", "/nowhere").env("PYTHONPATH", kernel_compilers());
        let run = Run::of(&mut command, b"").warns(&format!("with ptxas {release}"));

        let (ptx, file) = (&run.documents()[0]["matches"][0]["ptx"], entry.join("handoff.ptx"));
        let text = fs::read_to_string(&file).unwrap();
        let line = text.lines().position(|line| line.contains("ld.volatile")).unwrap() + 1;
        assert_eq!(
            json!([ptx["file"], ptx["line"], ptx["basis"]]),
            json!([file, line, "identical_twin"])
        );

        let found = project.locate(&["core", &poll, "--no-tools"]);
        assert!(note(&found, "no_matching_ptxas").unwrap().contains(release));
        assert_eq!(note(&found, "no_ptx"), None);
    }
}
