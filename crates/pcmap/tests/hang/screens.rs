//! What a reader sees of libraries' kernels. `PCMAP_REWRITE_DOCS=1` renews `tests/fixtures/screens`.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fs;

use pcmap_testkit::dump::cuda_gdb_command;
use pcmap_testkit::hang::cases::Case;
use pcmap_testkit::{Run, Sandbox, Toolkit, fixture, repo, stdout_of};
use serde_json::Value;

use crate::{list, sandbox, snapshot_of};

/// Of a terminal in a laptop's window.
const ROWS: usize = 40;

fn with_dump_of(case: &str) -> Sandbox {
    let sandbox = sandbox();
    let (_, state) = Case::named(case).states().next().unwrap();
    state.dump.without_global_memory().write(&sandbox.path("core"));
    sandbox.copy(&state.stage.cubin, "gemm.cubin");
    sandbox
}

/// The text of every frame, instruction and PTX statement in a document.
fn code_in<'a>(value: &'a Value, found: &mut BTreeSet<&'a str>) {
    let is_code = ["line", "opcode"].iter().any(|field| value.get(field).is_some());
    found.extend(value["text"].as_str().filter(|_| is_code));
    let members = value.as_object().into_iter().flat_map(|object| object.values());
    members.chain(value.as_array().into_iter().flatten()).for_each(|it| code_in(it, found));
}

/// The code is NVIDIA's, so a snapshot has an `x` for each of its characters.
fn masked(mut screen: String, document: &Value) -> String {
    let mut code = BTreeSet::new();
    code_in(document, &mut code);
    let mut code = Vec::from_iter(code);
    code.sort_by_key(|text| Reverse(text.len()));
    for text in code {
        let cut = (1..text.len()).rev().map(|end| format!("  {}…", &text[..end]));
        for shown in [format!("  {text}")].into_iter().chain(cut) {
            let mask = shown[2..].replace(|character| character != '…', "x");
            screen = screen.replace(&shown, &format!("  {mask}"));
        }
    }
    screen
}

fn assert_screens(name: &str, sandbox: &Sandbox, arguments: &[&str]) {
    let json = sandbox.run(&[arguments, &["--json", "--context", "3"]].concat()).exits(0);
    for width in [80, 160] {
        let mut command = sandbox.command(arguments);
        let run = Run::of(command.env("COLUMNS", width.to_string()), b"").exits(0);
        let screen = masked(run.stdout + &run.stderr, &json.documents()[0]);
        assert!(screen.lines().count() <= ROWS, "{screen}");
        assert!(screen.lines().all(|line| line.chars().count() <= width), "{screen}");
        let path = fixture(&format!("screens/{name}.{width}.txt"));
        if std::env::var_os("PCMAP_REWRITE_DOCS").is_some() {
            fs::write(&path, &screen).unwrap();
        }
        assert!(screen == fs::read_to_string(&path).unwrap(), "{name} at {width}:\n{screen}");
    }
}

#[test]
#[ignore = "needs several CUDA toolkits and CUTLASS"]
fn cutlass_answers_fit_one_screen() {
    let sandbox = with_dump_of("gemm_cycle");
    assert_screens("cutlass-hang", &sandbox, &["hang", "core", "--no-tools"]);
    let snapshot = snapshot_of(&sandbox.run(&["hang", "core", "--json", "--no-tools"]));
    let wait = &list(&snapshot, "sites")[0]["location"];
    let pc = format!("device_kernel+{}", wait["offset"].as_str().unwrap());
    assert_screens("cutlass-map", &sandbox, &["gemm.cubin", &pc, "--no-tools"]);

    // JSON keeps the whole name, and says that no frame is the user's.
    assert!(
        wait["kernel"].as_str().unwrap().len() > 1000 && wait["source"]["user_frame"].is_null()
    );
    let report = sandbox.run(&["hang", "core", "--no-tools"]).stdout;
    for site in list(&snapshot, "sites").iter().filter(|site| site["wait"] == "mbarrier") {
        let frames = list(&site["location"]["source"], "frames");
        let is_pipelines = |frame: &&Value| frame["file"].as_str().unwrap().contains("/pipeline/");
        let text = frames.iter().find(is_pipelines).unwrap()["text"].as_str().unwrap();
        assert!(text.contains(".wait(") && report.contains(text), "{report}");
    }
    assert!(!report.contains("barrier.h"), "{report}");
}

#[test]
#[ignore = "needs a CUDA toolkit and CUTLASS"]
fn sites_with_one_lead_keep_the_frames_that_tell_them_apart() {
    let sandbox = with_dump_of("gemm_cycle");
    let mut summary = sandbox.run(&["hang", "core", "--json", "--no-tools"]).documents().remove(0);
    // Synthetic: the producer's wait again, as if the kernel called its main loop from a second line.
    let sites = summary["snapshots"][0]["sites"].as_array_mut().unwrap();
    let mut second = sites[0].clone();
    let frames = second["location"]["source"]["frames"].as_array_mut().unwrap();
    let call = &mut frames.iter_mut().nth_back(1).unwrap()["line"];
    let first_line = std::mem::replace(call, 9999.into());
    sites.push(second);
    sandbox.write("summary.json", summary.to_string());
    let mut command = sandbox.command(&["hang", "summary.json"]);
    let report = Run::of(command.env("COLUMNS", "80"), b"").exits(0).stdout;
    let places = Vec::from_iter(report.lines().filter(|line| line.contains("  +0x")));
    for line in [first_line, 9999.into()] {
        let is_it = |place: &&&str| place.contains(&format!(":{line}"));
        assert_eq!(places.iter().filter(is_it).count(), 1, "{report}");
    }
}

#[test]
#[ignore = "needs a CUDA toolkit and CUTLASS"]
fn the_gdb_commands_keep_to_the_screen_and_advise_no_bare_flag() {
    let sandbox = with_dump_of("gemm_cycle");
    let script = sandbox.run(&["gdb-script"]).stdout;
    sandbox.write("pcmap.gdb", script.replace("COLUMNS= ", "COLUMNS=80 "));
    let commands = [
        "source pcmap.gdb",
        "echo <start>\\n",
        "pcmap",
        "pcmap-bt",
        "pcmap-list",
        "pcmap-args",
        "pcmap barrier.h:424",
        "pcmap help",
        "pcmap-hang",
    ];
    let plain = cuda_gdb_command(&Toolkit::newest(), &sandbox.path("core"), &commands);
    let log = stdout_of(sandbox.program(plain.get_program()).args(plain.get_args()));
    sandbox.run(&["stop"]);
    let (_, printed) = log.split_once("<start>\n").unwrap();
    println!("{printed}");
    assert!(printed.lines().all(|line| line.chars().count() <= 80));
    for part in ["\n#0 ", "=> /*", "c[0x0][0x", " instructions\n", "Likely cause", "other blocks"] {
        assert!(printed.contains(part), "{part}");
    }
    // An instruction gives way to its line.
    let mut rows = printed.lines().filter(|line| line.starts_with("    0x7f")).peekable();
    assert!(rows.peek().is_some() && rows.all(|row| row.contains(':')));
    assert_eq!(printed.matches("--json").count(), printed.matches("`pcmap hang --json`").count());
}

#[test]
#[ignore = "needs a CUDA toolkit and Triton"]
fn tritons_helpers_are_named_from_their_source() {
    let sandbox = with_dump_of("gluon_count");
    let script = fs::read_to_string(repo("tests/kernels/real/pipeline.py")).unwrap();
    sandbox.write("src/pipeline.py", &script);
    let plain = snapshot_of(&sandbox.run(&["hang", "core", "--json", "--no-tools"]));
    let built = plain["sites"][0]["location"]["source"]["frames"][0]["file"].as_str().unwrap();
    let map = format!("{}=src", built.strip_suffix("/pipeline.py").unwrap());
    let report = sandbox.run(&["hang", "core", "--no-tools", "--source-map", &map]).stdout;
    for (wait, helper) in [("wait(empty", "producer"), ("wait(full", "consumer")] {
        let line = script.lines().position(|line| line.contains(wait)).unwrap() + 1;
        assert!(report.contains(&format!("pipeline.py:{line} {helper} ")), "{report}");
    }
}
