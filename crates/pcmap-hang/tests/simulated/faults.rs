//! Faults. Registers come from running cuobjdump's listing, and addresses from the source too.

use std::collections::BTreeSet;
use std::sync::Arc;

use pcmap_hang::report::{
    Access, AccessKind, ArgumentOffset, Kind, MemorySpace, ReleaserThreads, Summary, Wait,
};
use pcmap_testkit::Toolkit;
use pcmap_testkit::dump::{Dump, Thread, cuda_gdb};
use pcmap_testkit::hang::cases::Source;
use pcmap_testkit::hang::cases::faults::{DATA, INDEX, SOURCE, THREAD, launched, scatter};
use pcmap_testkit::hang::stage::Stage;
use pcmap_testkit::machine::{Fault, Gpu, Machine};

use self::AccessKind::{Atomic, Load, Store};
use self::MemorySpace::{Generic, Global, Local, Shared};
use crate::{analyze, analyzer, is_at};

const ARCHS: [&str; 3] = ["sm_80", "sm_90", "sm_120"];
const WILD: u64 = DATA + 4 * INDEX as u64;

struct Case {
    /// Also the mark of its line.
    kernel: &'static str,
    access: (AccessKind, u32, MemorySpace),
    /// Of thread 37, where the source alone gives it.
    address: Option<u64>,
    /// Whether the dump must name the lane while the warp stands right behind the access.
    is_told: bool,
    /// Parts of the finding at that moment. `@mark` stands for that line.
    says: &'static [&'static str],
}

const fn case(
    kernel: &'static str,
    access: (AccessKind, u32, MemorySpace),
    address: Option<u64>,
    says: &'static [&'static str],
) -> Case {
    Case { kernel, access, address, is_told: true, says }
}

const PAST: &str = "30,617,284 bytes past the pointer in argument 0, whose buffer has 1,024";
const CASES: &[Case] = &[
    case("load", (Load, 4, Global), Some(WILD), &[PAST, "7,654,321, loaded at", "@load_index"]),
    Case {
        is_told: false,
        ..case("overwritten", (Load, 8, Global), Some(DATA + 8 * INDEX as u64), &["argument 0"])
    },
    case(
        "off_by_one",
        (Load, 8, Global),
        Some(DATA + 1024),
        &["other 5 lanes are in bounds", "37, from argument 3"],
    ),
    case(
        "store",
        (Store, 4, Global),
        Some(WILD),
        &[PAST, "other 31 lanes", "@store_index", "Check that value"],
    ),
    case("atomic", (Atomic, 4, Global), Some(WILD), &["4-byte atomic on", PAST]),
    case("variable", (Store, 4, Global), None, &["past the start of `table`, which has 256"]),
    case(
        "shared",
        (Store, 4, Shared),
        None,
        &["block's shared memory, which has", "dynamic shared"],
    ),
    case("local", (Load, 4, Local), None, &["outside the thread's local memory", "local array"]),
    case("generic", (Store, 4, Shared), None, &["block's shared memory"]),
    case(
        "uniform",
        (Store, 1, Shared),
        None,
        &["31 lanes are at fault too", "37, from argument 3"],
    ),
    case("callee", (Store, 4, Global), Some(WILD), &[PAST, "@callee_index"]),
    case("two_calls", (Atomic, 4, Global), Some(WILD), &[PAST]),
    case("guarded", (Store, 4, Global), Some(WILD), &["other 30 lanes"]),
    case("branched", (Store, 4, Global), Some(WILD), &["other 30 lanes"]),
    case("looped", (Store, 4, Global), Some(WILD), &[PAST]),
    Case {
        is_told: false,
        ..case("second_round", (Store, 4, Global), Some(WILD), &["latest round", PAST])
    },
    case(
        "pair",
        (Store, 4, Global),
        Some(DATA + 4 * (2 * INDEX as u64 + 36)),
        &["36, loaded at", "7,654,321, loaded at", "@pair_index"],
    ),
    case(
        "binned",
        (Store, 4, Global),
        Some(DATA + 4 * (INDEX as u64 / 2)),
        &["3,827,160, computed at", "@bin"],
    ),
    case("masked_copy", (Load, 4, Global), Some(WILD), &["other 30 lanes"]),
    case(
        "misaligned",
        (Store, 4, Global),
        Some(DATA + 149),
        &["not a multiple of 4", "wider types"],
    ),
    case(
        "null",
        (Store, 4, Global),
        Some(4),
        &["null pointer", "pointer was loaded at", "@null_pointer"],
    ),
    case("copy", (Load, 4, Global), Some(WILD), &[PAST]),
];

fn stages() -> impl Iterator<Item = Arc<Stage>> {
    ARCHS.into_iter().map(|arch| SOURCE.stage(&Toolkit::newest(), arch))
}

fn prose(summary: &Summary) -> String {
    serde_json::to_string(&summary.findings[0]).unwrap()
}

fn missing(stage: &Stage, summary: &Summary, parts: &[&str]) -> Vec<String> {
    let part = |part: &&str| {
        part.strip_prefix('@').map_or(part.to_string(), |mark| format!(":{}", stage.line(mark)))
    };
    parts.iter().map(part).filter(|part| !prose(summary).contains(part)).collect()
}

/// What an access says that the simulator did not see.
fn untruths(access: &Access, fault: &Fault) -> Vec<String> {
    let lane = |[x, ..]: [u32; 3]| x as usize - 32 * fault.warp;
    let has = |thread, address| fault.addresses.contains(&(lane(thread), address));
    let wrong = access.lanes.iter().filter(|it| !has(it.thread, it.address.0));
    let mut untruths = Vec::from_iter(wrong.map(|it| format!("{it:x?}")));
    if let Some(thread) = access.thread {
        let is_true = fault.lanes >> lane(thread) & 1 == 1
            && access.address.is_none_or(|address| has(thread, address.0));
        untruths.extend((!is_true).then(|| "the lane".to_owned()));
    }
    untruths
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn each_fault_is_explained_and_no_later_moment_gives_a_wrong_lane_or_address() {
    let (analyzer, mut failures, mut told) = (analyzer(), Vec::new(), [0, 0]);
    let mut forms = BTreeSet::new();
    for (stage, case) in stages().flat_map(|it| CASES.iter().map(move |case| (it.clone(), case))) {
        let mut machine = launched(&stage, case.kernel);
        let fault = machine.run_to_fault();
        let own = fault.addresses.iter().find(|it| it.0 + 32 * fault.warp == THREAD as usize);
        assert!(case.address.is_none() || own.map(|it| it.1) == case.address, "{}", case.kernel);
        let text = &stage.kernel(case.kernel).unwrap().function.at(fault.offset).unwrap().text;
        forms.extend(["+UR", "ST.E"].into_iter().filter(|form| text.contains(form)));
        for steps in 0.. {
            let full = machine.dump_with(&fault);
            for (has_map, dump) in [(false, full.clone().without_global_memory()), (true, full)] {
                let summary = analyze(&analyzer, &dump);
                let access = summary.sites[0].access.as_deref().expect(case.kernel);
                let mut faults = untruths(access, &fault);
                let mut check =
                    |holds: bool, what: &str| faults.extend((!holds).then(|| what.into()));
                check(
                    is_at(&stage, summary.sites[0].location.as_ref().unwrap(), case.kernel),
                    "line",
                );
                let space =
                    if access.space == Generic && steps > 0 { case.access.2 } else { access.space };
                check((access.kind, access.size.unwrap(), space) == case.access, "kind");
                let is_of_data =
                    case.access.2 == Global && !["variable", "null"].contains(&case.kernel);
                // After its return, a function that two calls lead to may have had either pointer.
                let may_be_open = case.kernel == "two_calls" && steps > 0;
                let argument = access.argument.map(|it| it.index);
                check(
                    argument == is_of_data.then_some(0) || may_be_open && argument.is_none(),
                    "argument",
                );
                if steps == 0 && has_map {
                    check(access.address.is_some() || !case.is_told, "no address");
                    faults.extend(missing(&stage, &summary, case.says));
                }
                told[usize::from(access.address.is_some())] += 1;
                if !faults.is_empty() {
                    let (name, kernel, text) = (&stage.name, case.kernel, prose(&summary));
                    failures
                        .push(format!("{name} {kernel} +{steps} {has_map}: {faults:?} in {text}"));
                }
            }
            if !machine.run_on(&fault) {
                break;
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
    assert_eq!(forms.len(), 2, "an address with a uniform register, and a generic one: {forms:?}");
    assert!(told[0] > 50 && told[1] > 200, "{told:?}");
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn cuda_gdb_reads_the_same_registers_and_error_pc() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for (stage, case) in stages().flat_map(|it| CASES.iter().map(move |case| (it.clone(), case))) {
        let mut machine = launched(&stage, case.kernel);
        let fault = machine.run_to_fault();
        machine.dump_with(&fault).write(file.path());
        let (kernel, lane) = (stage.kernel(case.kernel).unwrap(), fault.lanes.trailing_zeros());
        let warp = &machine.blocks[fault.block].warps[fault.warp];
        let mut expected = vec![("errorpc".to_owned(), kernel.entry() + fault.offset)];
        for (kind, file) in
            [("R", &warp.lanes[lane as usize].registers), ("UR", &warp.uniform_registers)]
        {
            let numbers = (0..3).filter_map(|nth| kernel.register(fault.offset, kind, nth));
            expected
                .extend(numbers.map(|it| (format!("{kind}{it}"), file[usize::from(it)].into())));
        }
        let focus = format!("cuda thread ({},0,0)", fault.warp as u32 * 32 + lane);
        let prints = Vec::from_iter(expected.iter().map(|(name, _)| format!("p/x ${name}")));
        let commands = Vec::from_iter([&focus].into_iter().chain(&prints).map(String::as_str));
        let output = cuda_gdb(&Toolkit::newest(), file.path(), &commands);
        for (number, (name, value)) in (1..).zip(&expected) {
            let line = format!("${number} = {value:#x}\n");
            assert!(output.contains(&line), "{} {}: {name}: {output}", stage.name, case.kernel);
        }
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn scatter_blames_thread_232_and_the_pointer_in_its_mesh() {
    for arch in ARCHS {
        let stage =
            Source::Cuda("tests/kernels/hang/cases/solver.cu").stage(&Toolkit::newest(), arch);
        let mut machine = scatter(&stage);
        let fault = machine.run_to_fault();
        let (full, distance) = (machine.dump_with(&fault), (98_765 * 80 + 1) * 8);
        for (dump, says) in [
            (full.clone().without_global_memory(), "far from the other lanes"),
            (full, "other 8 lanes are in bounds"),
        ] {
            let summary = analyze(&analyzer(), &dump);
            let access = summary.sites[0].access.as_deref().unwrap();
            assert_eq!((access.thread, access.block), (Some([232, 0, 0]), Some([3, 0, 0])));
            assert_eq!((access.address.unwrap().0, access.lanes.len()), (DATA + distance, 9));
            let ArgumentOffset { index, offset, member } = access.argument.unwrap();
            assert_eq!((index, offset.unwrap().0, member.unwrap().0), (0, distance, 16));
            let parts =
                [says, "An 8-byte store", "63,209,608 bytes past the pointer at +16 in argument 0"];
            assert_eq!(missing(&stage, &summary, &parts), [""; 0], "{}", prose(&summary));
        }
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn with_no_map_and_no_lane_far_off_all_addresses_are_shown_and_none_is_blamed() {
    for stage in stages() {
        let mut machine = launched(&stage, "off_by_one");
        let fault = machine.run_to_fault();
        let summary = analyze(&analyzer(), &machine.dump_with(&fault).without_global_memory());
        assert_eq!(summary.sites[0].access.as_ref().unwrap().thread, None);
        let run = format!("lanes 0-5 from {:#x} in steps of 8", DATA + 1024 - 40);
        assert!(prose(&summary).contains(&run), "{}", prose(&summary));
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn a_null_argument_is_named() {
    for stage in stages() {
        let mut machine = Machine::new(Gpu::with_sms(1));
        let index = machine.words(&[5000; 32]);
        machine.launch(stage.launch("store", 1, 32).with_arguments(&[0, index, index, 1]));
        let fault = machine.run_to_fault();
        let text = prose(&analyze(&analyzer(), &machine.dump_with(&fault)));
        assert!(text.contains("The pointer in argument 0 is null."), "{text}");
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn a_trap_that_ends_a_timed_wait_is_that_wait_with_its_releaser() {
    for stage in stages() {
        for timer in ["clock", "rounds", "backoff"] {
            let mut machine = launched(&stage, &format!("timed_by_{timer}"));
            machine.hang();
            let summary = analyze(&analyzer(), &machine.dump());
            let context = format!("{} {timer}: {:?}", stage.name, summary.findings);
            let site = &summary.sites[summary.findings[0].sites[0]];
            let is_on = |location, part| is_at(&stage, location, &format!("{timer}_{part}"));
            assert!(
                site.wait == Wait::Poll && is_on(site.location.as_ref().unwrap(), "wait"),
                "{context}"
            );
            assert_eq!(site.awaits.as_ref().unwrap().exception.as_deref(), Some("trap"));
            let releaser = &site.released_by.as_ref().expect(&context)[0];
            assert!(
                releaser.threads == ReleaserThreads::Waiting && is_on(&releaser.location, "write")
            );
            let kinds = Vec::from_iter(summary.findings.iter().map(|it| it.kind));
            assert_eq!(kinds, [Kind::Fault, Kind::WaitCycle], "{context}");
            assert_eq!(
                missing(&stage, &summary, &["timed out", &format!("@{timer}_trap")]),
                [""; 0]
            );
        }
        for kernel in ["not_timed", "after_wait", "watchdog"] {
            let mut machine = launched(&stage, kernel);
            machine.hang();
            let site = &analyze(&analyzer(), &machine.dump()).sites[0];
            assert!(
                site.wait == Wait::Fault && is_at(&stage, site.location.as_ref().unwrap(), kernel),
                "{kernel}"
            );
        }
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn a_load_of_one_matrix_uses_the_addresses_of_eight_lanes() {
    for stage in stages() {
        let mut machine = launched(&stage, "matrix");
        let load = stage.kernel("matrix").unwrap().next(0, "LDSM");
        machine.run_until(|it| it.blocks[0].warps[0].next_offset() == Some(load));
        let fault = Fault {
            block: 0,
            warp: 0,
            offset: load,
            exception: 5,
            addresses: Vec::new(),
            lanes: 0,
        };
        let access =
            analyze(&analyzer(), &machine.dump_with(&fault)).sites[0].access.take().unwrap();
        assert_eq!((access.thread, access.lanes.len()), (Some([7, 0, 0]), 8));
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn an_assert_gives_its_line_and_text() {
    const ASSERTION: u32 = 12;
    const IN_THE_DRIVER: u64 = 0x7f10_0000_0400;
    for stage in stages() {
        let kernel = stage.kernel("checked").unwrap();
        let back = kernel.entry() + kernel.next(0, "CALL") + 16;
        let thread = Thread::at(IN_THE_DRIVER).returning_to(back).faulted(ASSERTION, IN_THE_DRIVER);
        let grid = kernel.grid(1, 64).resident(1, |_, it| (it == THREAD).then(|| thread.clone()));
        let summary = analyze(&analyzer(), &Dump::of(stage.module.clone(), grid));
        assert!(is_at(&stage, summary.sites[0].location.as_ref().unwrap(), "assert"));
        let path = format!("hang/cases/faults.cu:{}", stage.line("assert"));
        assert_eq!(
            missing(
                &stage,
                &summary,
                &["`assert(index[threadIdx.x] < n)`", &path, "thread (37,0,0)"]
            ),
            [""; 0],
            "{}",
            prose(&summary)
        );
    }
}

/// With `PCMAP_REWRITE_EXAMPLES` set, this writes the file anew.
#[test]
fn the_example_dump_is_what_its_kernel_leaves() {
    let stage = Stage::committed("examples/scatter.cu", "sm_90");
    let mut machine = Machine::new(Gpu::with_sms(1));
    let cells = Vec::from_iter((0..64).map(|it| if it < 40 { it } else { 98_765 }));
    let (heat, cells, source) = (machine.zeros(5120), machine.words(&cells), machine.zeros(512));
    let mesh = [16, cells, heat].map(u64::to_le_bytes).concat();
    let launch = stage.launch("scatter", 1, 64).with_structure(&mesh);
    machine.launch(launch.with_arguments(&[source, 0.01f64.to_bits(), 40]));
    let fault = machine.run_to_fault();
    let mut dump = machine.dump_with(&fault);
    let threads = dump.devices[0].grids[0].blocks[0].threads.iter_mut().flatten();
    threads.for_each(|thread| thread.local_memory.clear());
    let path = pcmap_testkit::repo("examples/scatter.nvcudmp");
    if std::env::var_os("PCMAP_REWRITE_EXAMPLES").is_some() {
        dump.write(&path);
    }
    assert!(
        std::fs::read(path).unwrap() == dump.bytes(),
        "set PCMAP_REWRITE_EXAMPLES to update it"
    );
}
