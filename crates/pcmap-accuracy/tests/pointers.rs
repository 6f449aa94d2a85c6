//! How many of the corpus's global accesses pcmap traces to their kernel argument, against the PTX.
//!
//! Each access gets a faulted warp in a synthetic dump. Run it with `--nocapture` for the shares.

use std::collections::{BTreeSet, HashMap};

use pcmap_accuracy::build::{Build, functions_in};
use pcmap_accuracy::corpus::Part;
use pcmap_core::{Binary, Options, Query};
use pcmap_hang::Analyzer;
use pcmap_testkit::Toolkit;
use pcmap_testkit::dump::{Device, Dump, Grid, Module, Thread};
use regex::Regex;

const GLOBAL_ACCESSES: [&str; 6] = ["LDG", "STG", "ATOMG", "RED", "REDG", "LDGSTS"];
const ILLEGAL_ADDRESS: u32 = 14;

/// By PTX line, the arguments that a global access's address is computed from with no load between.
fn arguments_by_line(ptx: &str) -> HashMap<u32, BTreeSet<usize>> {
    let pattern = |text| Regex::new(text).unwrap();
    let (register, parameter) = (pattern(r"%rd\d+"), pattern(r"_param_(\d+)"));
    let passes_on = pattern(r"^\s*(@\S+\s+)?(ld\.param|mov|cvta|add|sub|selp|mad|and|or)\.");
    let access = pattern(r"\b(ld|st|atom|red|cp)\..*\[(%rd\d+)");
    let lines = Vec::from_iter((1..).zip(ptx.lines()));
    let mut found = HashMap::new();
    for function in
        lines.chunk_by(|_, next| !next.1.contains(".entry") && !next.1.contains(".func"))
    {
        let mut sources: HashMap<&str, BTreeSet<usize>> = HashMap::new();
        // A second and third pass bring what loops carry back.
        for (_, line) in [function; 3].concat().into_iter().filter(|it| passes_on.is_match(it.1)) {
            let mut registers = register.find_iter(line).map(|it| it.as_str());
            let Some(result) = registers.next() else { continue };
            let mut all: BTreeSet<usize> =
                BTreeSet::from_iter(parameter.captures(line).map(|it| it[1].parse().unwrap()));
            all.extend(registers.filter_map(|it| sources.get(it)).flatten());
            sources.entry(result).or_default().extend(all);
        }
        for (number, line) in function.iter().filter(|_| function[0].1.contains(".entry")) {
            let address = access.captures(line).filter(|_| !line.contains(".param"));
            found.extend(
                address.map(|it| (*number, sources.get(&it[2]).cloned().unwrap_or_default())),
            );
        }
    }
    found
}

/// The argument that pcmap names for a fault at each of `offsets`.
fn traced(module: &Module, kernel: &str, offsets: &[u64]) -> HashMap<u64, Option<usize>> {
    let (entry, count) = (module.address_of(kernel), offsets.len() as u32);
    let thread = |block: u32, _| {
        let pc = entry + offsets[block as usize];
        Some(Thread::at(pc).faulted(ILLEGAL_ADDRESS, pc))
    };
    let grid = Grid::new(module, kernel, [count, 1, 1], [1, 1, 1]).resident(count, thread);
    let device = Device { sms: count, ..Device::new(vec![module.clone()], vec![grid]) };
    let file = tempfile::NamedTempFile::new().unwrap();
    Dump::of_devices(vec![device]).write(file.path());
    let mut options = Options::default();
    options.no_tools = true;
    let analyzer = Analyzer::new(options, Query::default());
    let sites = analyzer.dump(&Binary::open(file.path()).unwrap(), "core").unwrap().sites;
    let argument = |site: pcmap_hang::report::Site| {
        (site.location.unwrap().offset.0, site.access.unwrap().argument.map(|it| it.index))
    };
    sites.into_iter().map(argument).collect()
}

fn measure(part: Part) {
    for arch in ["sm_80", "sm_90", "sm_120"] {
        let build = Build::new(&part.own_kernels(), &Toolkit::newest(), arch);
        let module = Module::load(&std::fs::read(build.cubin()).unwrap(), 0x7f3a_0000_0000);
        let expected = arguments_by_line(&std::fs::read_to_string(&build.ptx()[0]).unwrap());
        let (mut all, mut named, mut checked, mut wrong) = (0, 0, 0, Vec::new());
        let all_truths = build.truths();
        for kernel in functions_in(&build.cubin()) {
            let truths = &all_truths[&kernel.name];
            let is_global = |at: &u64| GLOBAL_ACCESSES.contains(&truths[at].instruction.opcode());
            let offsets = Vec::from_iter(truths.keys().copied().filter(is_global));
            let answers = (!offsets.is_empty()).then(|| traced(&module, &kernel.name, &offsets));
            for (offset, argument) in answers.unwrap_or_default() {
                all += 1;
                let Some(argument) = argument else { continue };
                named += 1;
                // The compiler's table gives a few accesses the line of another instruction.
                let Some(arguments) = expected.get(&truths[&offset].ptx_line) else { continue };
                checked += 1;
                if !arguments.contains(&argument) {
                    wrong.push(format!(
                        "{}+{offset:#x}: {argument}, not {arguments:?}",
                        kernel.name
                    ));
                }
            }
        }
        let share = 100.0 * f64::from(named) / f64::from(all);
        println!(
            "{part:?} {arch}: {named} of {all} traced ({share:.1}%), {checked} checked, {} wrong",
            wrong.len()
        );
        assert!(wrong.is_empty() && share >= 90.0 && checked * 10 > named * 9, "{wrong:#?}");
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn pointers_of_the_tuning_part_are_traced() {
    measure(Part::Tune);
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn pointers_of_the_reported_part_are_traced() {
    measure(Part::Report);
}
