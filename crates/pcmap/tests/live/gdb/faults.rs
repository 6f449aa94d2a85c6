//! What the commands say after a fault, and of a launch's arguments.

use std::fs;

use pcmap_testkit::dump::{Dump, Grid, Module, Thread};
use pcmap_testkit::stdout_of;

use super::scene::{DATA, Scene, line_of};
use super::{assert_one_line, positions};
use crate::sandbox::assert_has;

const LEAD: &str = "Fault: illegal address, at `$errorpc`:";

fn with_and_without_lines() -> impl Iterator<Item = Scene> {
    Scene::in_every_debugger(&["-lineinfo"]).chain(Scene::in_every_debugger(&[]))
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn cuda_gdb_leads_with_the_instruction_that_faulted() {
    for scene in with_and_without_lines() {
        let [here, error, backtrace, _, stop, _, outer, _, sound, sound_backtrace] = scene.run([
            "pcmap",
            "pcmap $errorpc",
            "pcmap-bt",
            "pcmap-auto on",
            "hook-stop",
            "up",
            "pcmap",
            "cuda thread 40",
            "pcmap",
            "pcmap-bt",
        ]);
        let [load, next] = [scene.load, scene.load + 16].map(|address| format!("at {address:#x}"));
        let rest = here.strip_prefix(&format!("{LEAD}\n{error}")).unwrap();
        assert_has(&error, &[&load]);
        assert_has(rest, &[&next, "`pcmap $pc`"]);
        let (fault, frames) = backtrace.split_once("#0 ").unwrap();
        assert_has(fault, &[LEAD, &load, "LDG.E"]);
        assert_has(frames, &[&next, "#2 "]);
        assert_eq!(positions(fault), positions(&error));
        assert_one_line(&stop, &load);
        for text in [outer, sound, sound_backtrace] {
            assert!(text.contains("sm_90") && !text.contains("$errorpc"), "{text}");
        }
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn cuda_gdb_gives_a_dumps_own_report_whatever_the_focus() {
    for scene in Scene::in_every_debugger(&["-lineinfo"]) {
        let tools = scene.toolkit.root.to_str().unwrap();
        let expected = stdout_of(&mut scene.sandbox.pcmap(&["hang", "core", "--cuda", tools]));
        assert_has(&expected, &["Fault", &line_of("callee"), &format!(">>>({DATA:#x})")]);
        let [first, _, other_warp, _, deleted] = scene.run([
            "pcmap-hang",
            "cuda thread 40",
            "pcmap-hang",
            "shell rm core",
            "pcmap-hang",
        ]);
        assert_eq!([&first, &other_warp, &deleted], [&expected; 3]);
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn cuda_gdbs_tables_give_the_fault_in_focus_its_name_and_threads() {
    for scene in with_and_without_lines() {
        let [report] = scene.run_as_if_live(["pcmap-hang"]);
        let suspect = report.lines().find(|line| line.trim().starts_with("suspect")).unwrap();
        let cells = Vec::from_iter(suspect.split_whitespace());
        assert_eq!(cells[1..4], ["32", "warp", "0"], "{report}");
        assert_has(suspect, &["illegal address", &format!("+{:#x}", scene.load - scene.start)]);
        assert!(!report.contains("unknown") && !report.contains("--with"), "{report}");
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn cuda_gdb_prints_the_arguments_of_a_plain_build() {
    const TYPED: &str = "_Z5typed4MeshPKddifbys4Mode";
    let arguments = [
        &[DATA, 7, 9, DATA + 8].map(u64::to_le_bytes).concat()[..],
        &0.01f64.to_le_bytes(),
        &(-1000i32).to_le_bytes(),
        &2.5f32.to_le_bytes(),
        &[1u64, 77].map(u64::to_le_bytes).concat(),
        &[3, 0, 0, 0, 1, 0, 0, 0],
    ]
    .concat();
    for scene in Scene::in_every_debugger(&[]) {
        let [in_callee] = scene.run(["pcmap-args"]);
        assert_eq!(in_callee, format!("scene(x*)\n  0  c[0x0][0x210]  x*  {DATA:#x}\n"));

        let flags = ["-cubin", "-arch=sm_90"];
        let built = scene.toolkit.build(&["tests/kernels/hang/arguments.cu"], &flags, "a.cubin");
        let module = Module::load(&fs::read(built).unwrap(), 0x7f3a_5d2b_0000);
        let write = |kernel: &str, parameters: Vec<u8>| {
            let grid = Grid::new(&module, kernel, [1, 1, 1], [1, 1, 1])
                .resident(1, |_, _| Some(Thread::at(module.address_of(kernel))));
            Dump::of(module.clone(), Grid { parameters, ..grid })
                .write(&scene.sandbox.path("core"));
        };
        write(TYPED, arguments.clone());
        let [dumped] = scene.run(["pcmap-args"]);
        let values = dumped.lines().skip(1).filter_map(|line| line.rsplit("  ").next());
        let words = "0x00007f3a72000000 0x0000000000000007 0x0000000000000009";
        let pointer = "0x7f3a72000008";
        let expected = ["{…}", words, pointer, "0.01", "-1000", "2.5", "true", "77", "3", "0x1"];
        assert_eq!(Vec::from_iter(values), expected);

        // A live debugger's `@parameter` addresses are offsets in constant bank 0.
        write(TYPED, [&[0xee; 0x210][..], &arguments].concat());
        let [read, _, in_fortran] =
            scene.run_as_if_live(["pcmap-args", "set language fortran", "pcmap-args"]);
        assert!(read == dumped && in_fortran.ends_with(&dumped), "{read}{in_fortran}");

        write(TYPED, Vec::new());
        assert_one_line(&scene.run(["pcmap-args"])[0], "the dump does not hold");
        assert_one_line(&scene.run_as_if_live(["pcmap-args"])[0], "the debugger can't read");
        write("_Z4nonev", Vec::new());
        assert_one_line(&scene.run(["pcmap-args"])[0], "none() takes no arguments");
    }
}
