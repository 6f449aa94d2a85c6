//! What the real cuda-gdb of each toolkit prints, on synthetic dumps of real builds.

use std::path::Path;

use pcmap_testkit::dump::{Dump, Grid, Module, Thread, cuda_gdb};
use pcmap_testkit::{Toolkit, oracle, repo};
use serde_json::Value;

use crate::{hex, line_of, matches, run};

const BASE: u64 = 0x7f3a_5d2b_0000;

fn load(cubin: &Path) -> Module {
    Module::load(&std::fs::read(cubin).unwrap(), BASE)
}

/// Thread 0 is `first`, and the others are at the kernel's second instruction.
fn transcript(
    toolkit: &Toolkit,
    module: &Module,
    kernel: &str,
    first: &Thread,
    commands: &[&str],
) -> String {
    let others = Thread::at(module.address_of(kernel) + 0x10);
    let grid = Grid::new(module, kernel, [4, 1, 1], [40, 1, 1]);
    let grid =
        grid.resident(1, |_, thread| Some(if thread == 0 { first } else { &others }.clone()));
    let dump = tempfile::NamedTempFile::new().unwrap();
    Dump::of(module.clone(), grid).write(dump.path());
    cuda_gdb(toolkit, dump.path(), commands)
}

fn annotate(binary: &Path, flags: &[&str], log: &str) -> Vec<Value> {
    run(&[&["annotate", binary.to_str().unwrap(), "--json"], flags].concat(), log).documents()
}

/// The first address on a line that is in the module.
fn address_in(line: &str, module: &Module) -> Option<u64> {
    let digits = line
        .split("0x")
        .skip(1)
        .filter_map(|rest| rest.split(|c: char| !c.is_ascii_hexdigit()).next());
    digits
        .filter_map(|digits| u64::from_str_radix(digits, 16).ok())
        .find(|at| module.addresses.contains(at))
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn every_pc_that_cuda_gdb_prints_is_annotated_rightly() {
    let commands = [
        "bt",
        "x/12i $pc-96",
        "disassemble",
        "info symbol $pc",
        "info cuda threads",
        "info cuda warps",
        "info cuda lanes",
        "p $pc",
        "p/x $errorpc",
        "info registers pc errorpc",
        "info frame",
        "set print asm-demangle on",
        "x/2i $pc",
        "disassemble /s $pc-32,+48",
    ];
    for toolkit in Toolkit::all() {
        for lines in [&["-lineinfo"][..], &[]] {
            let source = ["tests/kernels/map/basic.cu"];
            let cubin =
                toolkit.build(&source, &[&["-cubin", "-arch=sm_90"], lines].concat(), "b.cubin");
            let both = [
                "-fatbin",
                "-gencode=arch=compute_80,code=sm_80",
                "-gencode=arch=compute_90,code=sm_90",
            ];
            let fatbin = toolkit.build(&source, &[&both, lines].concat(), "b.fatbin");
            let (module, kernel) = (load(&cubin), "_Z6callerPi");
            let entry = module.address_of(kernel);
            let callee = module.address_of("$_Z6callerPi$_Z5fetchPi");
            let code =
                oracle::sass(&toolkit, &cubin).into_iter().find(|it| it.name == kernel).unwrap();
            let call =
                entry + code.instructions.iter().find(|it| it.opcode() == "CALL").unwrap().offset;
            let first =
                Thread::at(callee + 0x20).returning_to(call + 0x10).faulted(14, callee + 0x10);
            let log = transcript(&toolkit, &module, kernel, &first, &commands);

            let pc_of = |line: &str| match line {
                _ if line.starts_with("#1 ") => Some(call),
                _ if line.contains(" in section ") => Some(first.pc),
                _ if line.starts_with("Dump of assembler code from") => None,
                _ => address_in(line, &module),
            };
            let expected = (1..)
                .zip(log.lines())
                .filter_map(|(number, line)| Some((number, pc_of(line)? - entry)));
            let expected: Vec<(u64, u64)> = expected.collect();
            assert!(expected.len() > 60, "{log}");
            for flags in [&["--no-tools"][..], &["--cuda", toolkit.root.to_str().unwrap()]] {
                let found = annotate(&fatbin, flags, &log);
                let found = found.iter().map(|finding| {
                    let [only] = matches(finding) else { panic!("{finding}\n{log}") };
                    assert!(!finding.to_string().contains("report_disagrees"), "{finding}\n{log}");
                    assert_eq!(
                        (&only["kernel"], &only["image"]["arch"]),
                        (&kernel.into(), &"sm_90".into())
                    );
                    (finding["input_line"].as_u64().unwrap(), hex(&only["offset"]))
                });
                assert_eq!(found.collect::<Vec<_>>(), expected, "{}:\n{log}", toolkit.name());
            }
        }
    }
}

/// Returns how many windows were found at one place, and how many at several.
fn try_every_window(
    toolkit: &Toolkit,
    source: &str,
    arch: &str,
    flag_sets: &[&[&str]],
) -> Vec<(usize, usize)> {
    const ROWS: usize = 20;
    let cubin = toolkit.build(
        &[source],
        &["-cubin", "-std=c++17", "-w", &format!("-arch={arch}")],
        "k.cubin",
    );
    let (module, functions) = (load(&cubin), oracle::sass(toolkit, &cubin));
    let commands = functions
        .iter()
        .map(|it| format!("x/{}i {:#x}", it.instructions.len(), module.address_of(&it.name)));
    let commands: Vec<_> = commands.collect();
    let commands: Vec<_> = commands.iter().map(String::as_str).collect();
    let first = Thread::at(module.address_of(&functions[0].name));
    let printed = transcript(toolkit, &module, &functions[0].name, &first, &commands);
    let mut rows = printed.lines().filter_map(|line| {
        Some(format!("{:#x}:\t{}\n", address_in(line, &module)?, line.split_once(">:\t")?.1))
    });

    let (mut log, mut truths) = (String::new(), Vec::new());
    for function in &functions {
        let rows: Vec<_> = rows.by_ref().take(function.instructions.len()).collect();
        assert_eq!(rows.len(), function.instructions.len());
        for (window, start) in rows.windows(ROWS).zip(&function.instructions) {
            // A new run, so that no window is anchored by the one before it.
            log += &format!("Starting program: x\n{}", window.concat());
            truths.push((function.name.as_str(), start.offset));
        }
    }
    let count = |flags: &&[&str]| {
        let found = annotate(&cubin, flags, &log);
        assert_eq!(found.len(), ROWS * truths.len());
        let mut ambiguous = 0;
        for (window, (kernel, start)) in found.chunks(ROWS).zip(&truths) {
            for (finding, offset) in window.iter().zip((*start..).step_by(16)) {
                let is_true = |it: &Value| it["kernel"] == *kernel && hex(&it["offset"]) == offset;
                assert!(
                    matches(finding).iter().any(is_true),
                    "{arch} {kernel}+{offset:#x}: {finding}"
                );
                assert_eq!(
                    matches(finding).len() > 1,
                    finding["notes"][0]["kind"] == "ambiguous_window"
                );
            }
            ambiguous += usize::from(matches(&window[0]).len() > 1);
        }
        println!("{source} {arch} {flags:?}: {} windows, {ambiguous} ambiguous", truths.len());
        (truths.len() - ambiguous, ambiguous)
    };
    flag_sets.iter().map(count).collect()
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn every_window_of_twenty_is_found_at_its_true_place() {
    for toolkit in Toolkit::all() {
        let arch = match toolkit.release {
            (12, ..8) => "sm_80",
            (12, _) => "sm_90a",
            _ => "sm_120",
        };
        let flag_sets: [&[&str]; 2] =
            [&["--cuda", toolkit.root.to_str().unwrap()], &["--no-tools"]];
        // The corpus takes minutes, so it is tried on request.
        let source = std::env::var("PCMAP_TEST_WINDOWS");
        let source = source.as_deref().unwrap_or("tests/kernels/annotate/repeats.cu");
        let counts = try_every_window(&toolkit, source, arch, &flag_sets);
        assert!(counts.iter().all(|&(unique, ambiguous)| unique > ambiguous && ambiguous > 0));
        assert!(counts[0].0 >= counts[1].0, "operands can only tell more places apart");
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn a_pasted_window_and_rebuild_give_offset_ptx_line_and_source_line() {
    let (toolkit, kernel) = (Toolkit::newest(), "_Z5relaxPfPKfi");
    let source = ["examples/spin.cu"];
    let program = toolkit.build(&source, &["-O3", "-arch=sm_90"], "spin");
    let cubin = toolkit.build(&source, &["-O3", "-arch=sm_90", "-cubin"], "spin.cubin");
    let code = oracle::sass(&toolkit, &program).remove(0);
    let poll =
        code.instructions.iter().find(|it| it.text.starts_with("LDG.E.STRONG.SYS")).unwrap().offset;
    let module = load(&cubin);
    let first = Thread::at(module.address_of(kernel) + poll);
    let printed = transcript(&toolkit, &module, kernel, &first, &["x/20i $pc-80"]);
    let paste: String =
        printed.split_inclusive('\n').filter(|line| line.contains(">:\t")).collect();

    let ptx = toolkit.build(&source, &["-O3", "-arch=sm_90", "-ptx"], "spin.ptx");
    let ptx = std::fs::read_to_string(ptx).unwrap();
    let ptx_line = 1 + ptx.lines().position(|line| line.contains("ld.volatile.global")).unwrap();
    let rebuild = format!(
        "{} -O3 -arch=sm_90 {}",
        toolkit.path_of("nvcc").display(),
        repo(source[0]).display()
    );
    let flags = ["--rebuild", &rebuild, "--cuda", toolkit.root.to_str().unwrap()];
    let found = annotate(&program, &flags, &paste);
    assert_eq!(found.len(), 20);
    assert!(paste.lines().nth(5).unwrap().starts_with("=>"));
    let [location] = matches(&found[5]) else { panic!("{}", found[5]) };
    assert_eq!((hex(&location["offset"]), line_of(location)), (poll, Some(5)));
    assert_eq!(location["source"]["basis"], "identical_twin");
    assert_eq!(location["ptx"]["line"], ptx_line);
    assert!(
        location["ptx"]["text"].as_str().unwrap().starts_with("ld.volatile.global"),
        "{location}"
    );
}
