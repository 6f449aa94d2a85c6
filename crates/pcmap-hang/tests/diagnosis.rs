//! The wait classifier and the findings, on synthetic dumps of committed cubins.
//!
//! Each answer comes from the kernel's source, and each instruction from NVIDIA's listings.

use std::collections::BTreeSet;

use pcmap_core::{Binary, Options, Query};
use pcmap_hang::Analyzer;
use pcmap_hang::report::{Finding, Role, Site, Summary, Wait};
use pcmap_testkit::dump::{Device, Dump, Grid};
use pcmap_testkit::hang::idioms::{WAITING, WORKING, thread_at_each_instruction};
use pcmap_testkit::hang::moments::MOMENTS;
use pcmap_testkit::hang::scenes::{SCENES, Setup};
use pcmap_testkit::hang::stage::{Kernel, LIBRARY, LOOKALIKES, Stage, WAITS};

/// What a state of one kernel must give. A field that is left out is not checked.
#[derive(Default)]
struct Expected<'a> {
    /// Each finding's kind and certainty.
    findings: Option<&'a [&'a str]>,
    /// A part of the first finding's text, evidence or fix.
    says: &'a str,
    /// The first site's wait, and the mark of its line.
    suspect: Option<(&'a str, &'a str)>,
    /// The same for all the sites at which threads spin.
    spins: Option<&'a [(&'a str, &'a str)]>,
}

fn name(variant: impl serde::Serialize) -> String {
    serde_json::json!(variant).as_str().unwrap().to_owned()
}

fn analyze(stage: &Stage, grid: Grid) -> Summary {
    let mut device = Device::new(vec![stage.module.clone()], vec![grid]);
    device.sms = device.sms.min(device.grids[0].blocks.len() as u32);
    let file = tempfile::NamedTempFile::new().unwrap();
    Dump::of_devices(vec![device]).write(file.path());
    let mut options = Options::default();
    options.no_tools = true;
    let dump = Binary::open(file.path()).unwrap();
    Analyzer::new(options, Query::default()).dump(&dump, "core").unwrap()
}

fn check(kernel: Kernel<'_>, state: Setup, expected: &Expected<'_>) {
    let stage = kernel.stage;
    let summary = analyze(stage, state(kernel));
    let about = format!("{} {}: {:#?}", stage.name, kernel.function.name, summary.findings);
    let marked = |&(wait, mark): &(&str, &str)| (wait.to_owned(), stage.line(mark));
    let found = |site: &Site| {
        let source = site.location.as_ref().and_then(|it| it.source.as_ref()).unwrap();
        (name(site.wait), u64::from(source.main_frame().unwrap().line))
    };
    if let Some(findings) = expected.findings {
        let lead = |it: &Finding| format!("{} {}", name(it.kind), name(it.certainty));
        assert_eq!(Vec::from_iter(summary.findings.iter().map(lead)), findings, "{about}");
    }
    let first = serde_json::to_string(&summary.findings[0]).unwrap();
    assert!(first.contains(expected.says), "{about}");
    if let Some(suspect) = &expected.suspect {
        let site = &summary.sites[0];
        assert_eq!((site.role, found(site)), (Role::Suspect, marked(suspect)), "{about}");
    }
    if let Some(spins) = expected.spins {
        let is_spin = |site: &&Site| match site.wait {
            Wait::None | Wait::Barrier | Wait::WarpSync => false,
            Wait::Loop => site.role == Role::Suspect,
            _ => true,
        };
        let sites: BTreeSet<_> = summary.sites.iter().filter(is_spin).map(found).collect();
        assert_eq!(sites, spins.iter().map(marked).collect(), "{about}");
    }
    if !summary.findings[0].kind.is_cause() {
        assert!(summary.sites.iter().all(|site| site.role == Role::Running), "{about}");
    }
}

fn builds_of_waits() -> [Stage; 2] {
    ["sm_80", "sm_100a"].map(|arch| Stage::committed(WAITS, arch))
}

#[test]
fn a_loop_is_a_wait_only_where_its_source_waits() {
    let stage = Stage::committed(LIBRARY, "sm_90a");
    let waiting = WAITING.map(|(kernel, wait)| (kernel, Some((wait, kernel))));
    let mut checked = 0;
    for (kernel, spin) in waiting.into_iter().chain(WORKING.map(|kernel| (kernel, None))) {
        // Those that use NVIDIA's libraries are not in this build.
        let Some(kernel) = stage.kernel(kernel) else { continue };
        let expected = Expected { spins: Some(spin.as_slice()), ..Expected::default() };
        check(kernel, thread_at_each_instruction, &expected);
        checked += 1;
    }
    assert_eq!(checked, stage.functions.len());
}

#[test]
fn each_stuck_kernel_gets_its_cause_and_suspect() {
    for stage in builds_of_waits() {
        for scene in SCENES.iter().filter(|scene| scene.archs.contains(&stage.arch)) {
            let kernel = stage.kernel(scene.kernel).unwrap();
            let is_guarded_barrier = |text: &str| text.starts_with('@') && text.contains("BAR.");
            let may_skip =
                kernel.function.instructions.iter().any(|it| is_guarded_barrier(&it.text));
            let finding = match scene.finding {
                "divergent_barrier likely" if may_skip => "divergent_barrier possible",
                finding => finding,
            };
            let (findings, suspect) = (Some(&[finding][..]), Some(scene.suspect));
            check(kernel, scene.grid, &Expected { findings, suspect, ..Expected::default() });
        }
    }
}

#[test]
fn a_passing_wait_gets_no_cause() {
    let expected = Expected { says: r#""kind":"no_hang_evident""#, ..Expected::default() };
    for stage in builds_of_waits() {
        for (kernel, state) in MOMENTS {
            let Some(kernel) = stage.kernel(kernel) else { continue };
            for reports_next in [false, true] {
                check(Kernel { reports_next, ..kernel }, *state, &expected);
            }
        }
    }
}

/// The blocks with these numbers, of a grid of 100, poll at its barrier.
fn blocks_at_the_grids_barrier(k: Kernel<'_>, numbers: [u32; 2]) -> Grid {
    let spin = k.spin("grid_wait", "LDG");
    let mut grid = k.grid(100, 1).resident(2, |_, _| Some(k.spinning(&spin, 0)));
    grid.blocks.iter_mut().zip(numbers).for_each(|(block, number)| block.index[0] = number);
    grid
}

fn raising(k: Kernel<'_>, exception: u32) -> Grid {
    let store = k.find("store_far", "STG");
    k.grid(1, 1).resident(1, |_, _| Some(k.at(store).faulted(exception, k.entry() + store)))
}

/// A kernel, its state, the findings, and a part of the first.
type Case = (&'static str, Setup, &'static [&'static str], &'static str);

const EVIDENCE: &[Case] = &[
    (
        "relax",
        |k| blocks_at_the_grids_barrier(k, [0, 1]),
        &["grid_not_resident likely"],
        "2 of 100 blocks are resident",
    ),
    (
        "relax",
        |k| blocks_at_the_grids_barrier(k, [7, 8]),
        &["grid_not_resident possible"],
        "other blocks of the grid have ended",
    ),
    (
        "relax",
        |k| blocks_at_the_grids_barrier(k, [98, 99]),
        &["exited_without_arriving possible"],
        "Blocks 0-97 have exited",
    ),
    (
        "short_count",
        |k| {
            let thread = |_, number| (number < 64).then(|| k.held("short_count", "BAR"));
            k.grid(1, 256).resident(1, thread)
        },
        &["exited_without_arriving likely"],
        "Warps 2-7 of block (0,0,0) have exited",
    ),
    (
        "shared_lock",
        |k| {
            let spin = k.spin("shared_lock", "ATOMS");
            k.grid(1, 64).resident(1, |_, number| (number >= 32).then(|| k.spinning(&spin, 0)))
        },
        &["unanswered_wait possible"],
        "no thread of the grid is seen to hold it",
    ),
    // A routine that starts with its loop has read nothing yet in the first round.
    (
        "callee_poll",
        |k| {
            let spin = k.spin("await", "LDG");
            k.grid(1, 32).resident(1, |_, _| Some(k.spinning(&spin, 0)))
        },
        &["waiting_on_peer possible"],
        "at waits.cu:23; it needs",
    ),
    (
        "chase",
        |k| k.grid(1, 32).resident(1, |_, _| Some(k.at(k.find("chase", "LDG")))),
        &["no_hang_evident possible"],
        "is in one loop",
    ),
    (
        "store_far",
        |k| raising(k, 14),
        &["fault proved"],
        "registers that are left don't tell its address",
    ),
    ("store_far", |k| raising(k, 12), &["fault proved"], "The assertion's own message"),
    ("store_far", |k| raising(k, 4), &["fault proved"], "what that instruction needs"),
    (
        "store_far",
        |k| k.grid(1, 1).resident(1, |_, _| Some(k.at(0).stopped())),
        &["fault possible"],
        "No trap instruction is seen there",
    ),
];

const LOOKALIKE_EVIDENCE: &[Case] = &[
    (
        "ticket",
        |k| {
            let spin = k.spin("ticket", "BRA");
            k.grid(1000, 64).resident(1, |_, number| {
                Some(if number == 0 { k.syncing(*spin.end()) } else { k.spinning(&spin, 1) })
            })
        },
        &["wait_cycle possible"],
        "wait to reconverge",
    ),
    (
        "halves",
        |k| {
            let [lower, whole] = ["lower_half", "whole_block"].map(|mark| k.find(mark, "BAR"));
            let at = |number| if number < 64 { lower + 16 } else { whole };
            k.grid(1, 256).resident(1, |_, number| Some(k.at(at(number))))
        },
        &["no_hang_evident likely"],
        "can move",
    ),
];

#[test]
fn evidence_and_advice_fit_the_state() {
    let [older, newer] = builds_of_waits();
    let lookalikes = Stage::committed(LOOKALIKES, "sm_90a");
    for (stage, cases) in [(older, EVIDENCE), (newer, EVIDENCE), (lookalikes, LOOKALIKE_EVIDENCE)] {
        for &(kernel, state, findings, says) in cases {
            let expected = Expected { findings: Some(findings), says, ..Expected::default() };
            check(stage.kernel(kernel).unwrap(), state, &expected);
        }
    }
}
