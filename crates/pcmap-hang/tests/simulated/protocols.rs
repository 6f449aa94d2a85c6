//! Ways of waiting, each simulated with a bug until it hangs, and without it at every moment.

use std::sync::Arc;

use pcmap_core::Location;
use pcmap_hang::report::{Certainty, Kind, ReleaserThreads, Summary};
use pcmap_testkit::Toolkit;
use pcmap_testkit::hang::cases::{Source, gemm_at_launch};
use pcmap_testkit::hang::stage::Stage;
use pcmap_testkit::machine::{Gpu, Machine};

use self::ReleaserThreads::{Exited, NotStarted, Waiting};
use crate::{analyze, analyzer};

const SOURCE: Source = Source::Cuda("tests/kernels/hang/cases/protocols.cu");

struct Protocol {
    kernel: &'static str,
    /// With the bug, and without.
    blocks: [u32; 2],
    kind: Kind,
    /// The marks of a wait that is blamed and of its releaser, and who can reach that.
    edge: (&'static str, &'static str, ReleaserThreads),
    /// Parts of the finding. `@mark` stands for that line.
    says: &'static [&'static str],
}

const fn protocol(
    kernel: &'static str,
    blocks: u32,
    kind: Kind,
    edge: (&'static str, &'static str, ReleaserThreads),
    says: &'static [&'static str],
) -> Protocol {
    Protocol { kernel, blocks: [blocks; 2], kind, edge, says }
}

const EXITED: Kind = Kind::ExitedWithoutArriving;
const PROTOCOLS: &[Protocol] = &[
    protocol(
        "chain",
        9,
        EXITED,
        ("chain_wait", "chain_publish", Exited),
        &["Block (5,0,0) has", "@chain_exit", "block (6,0,0), of the 3"],
    ),
    protocol(
        "two_locks",
        2,
        Kind::WaitCycle,
        ("second_after_first", "odd_unlock", Waiting),
        &["@first_after_second", "one order"],
    ),
    protocol("leaky_lock", 24, EXITED, ("leaky_lock", "leaky_unlock", Exited), &["@leak"]),
    protocol(
        "take_turns",
        2,
        Kind::WaitCycle,
        ("first_turn", "late_turn", Waiting),
        &["@second_turn"],
    ),
    protocol(
        "ragged",
        2,
        EXITED,
        ("ragged", "ragged", Exited),
        &["anes of warp 0", "@ragged_exit", "127 of 128"],
    ),
    protocol(
        "hand_over",
        4,
        Kind::WaitCycle,
        ("remote_poll", "hand_over", Waiting),
        &["shared 0x400", "needs 7"],
    ),
    Protocol {
        blocks: [70, 8],
        ..protocol(
            "too_many",
            0,
            Kind::GridNotResident,
            ("meet", "meet_arrive", NotStarted),
            &[", and needs 70", "0x8 past argument 0", "has warps for"],
        )
    },
    protocol("late_flag", 2, Kind::WaitCycle, ("early_poll", "late_flag", Waiting), &[]),
    protocol(
        "three_stages",
        2,
        Kind::WaitCycle,
        ("acquire", "release", Waiting),
        &["stage 0 of 3", "@empty_count", "is 4, and a round brings 3"],
    ),
    protocol(
        "skips_a_step",
        2,
        EXITED,
        ("refill", "give_back", Waiting),
        &["Warp 3 of", "64 of 96", " of 4)"],
    ),
];

fn launched(stage: &Stage, protocol: &Protocol, has_bug: bool) -> Machine {
    let mut machine = Machine::new(Gpu::with_sms(4));
    let mut data = vec![0u32; 512];
    (data[5], data[6]) = (u32::MAX, 11);
    let arguments = [machine.zeros(256), machine.words(&data)];
    let name = format!("{}ILb{}E", protocol.kernel, u8::from(has_bug));
    let launch =
        stage.launch(&name, protocol.blocks[usize::from(!has_bug)], 128).with_arguments(&arguments);
    machine.launch(if protocol.kernel == "hand_over" { launch.with_cluster(2) } else { launch });
    machine
}

fn stages() -> impl Iterator<Item = Arc<Stage>> {
    let toolkits = Toolkit::all();
    let builds = [
        (toolkits[0].clone(), "sm_90a"),
        (Toolkit::newest(), "sm_120"),
        (Toolkit::newest(), "sm_80"),
    ];
    builds
        .into_iter()
        .filter(|(toolkit, arch)| toolkit.supports(arch))
        .map(|(toolkit, arch)| SOURCE.stage(&toolkit, arch))
}

fn builds() -> impl Iterator<Item = (Arc<Stage>, &'static Protocol)> {
    let all = stages().flat_map(|stage| PROTOCOLS.iter().map(move |it| (stage.clone(), it)));
    all.filter(|(stage, protocol)| stage.arch >= 90 || protocol.kernel != "hand_over")
}

fn faults_of(stage: &Stage, protocol: &Protocol, summary: &Summary) -> Vec<String> {
    let is_at = |location: &Location, mark| crate::is_at(stage, location, mark);
    let (finding, (wait, releaser, threads)) = (&summary.findings[0], protocol.edge);
    let blamed = finding.sites.iter().map(|&site| &summary.sites[site]);
    let mut blamed = blamed.filter(|site| is_at(site.location.as_ref().unwrap(), wait));
    let has_edge = blamed.any(|site| {
        site.released_by
            .iter()
            .flatten()
            .any(|it| it.threads == threads && is_at(&it.location, releaser))
    });
    let prose = serde_json::to_string(finding).unwrap();
    let says = protocol.says.iter().map(|part| {
        part.strip_prefix('@').map_or(part.to_string(), |mark| format!(":{}", stage.line(mark)))
    });
    let mut faults = Vec::from_iter(says.filter(|part| !prose.contains(part)));
    faults.extend(
        (summary.findings.len() > 1 || finding.kind != protocol.kind).then(|| "the kind".into()),
    );
    faults.extend((!has_edge).then(|| "the releaser".into()));
    faults
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn each_bug_gets_its_cause_and_its_releaser() {
    let (analyzer, mut failures) = (analyzer(), Vec::new());
    for (stage, protocol) in builds() {
        let mut machine = launched(&stage, protocol, true);
        machine.hang();
        for dump in [machine.dump(), machine.dump().without_global_memory()] {
            let summary = analyze(&analyzer, &dump);
            let faults = faults_of(&stage, protocol, &summary);
            if !faults.is_empty() {
                failures.push(format!(
                    "{} {}: {faults:?} in {:?}",
                    stage.name, protocol.kernel, summary.findings
                ));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

/// Takes a snapshot after every few rounds, and counts them. Some warps lag, as on a busy SM,
/// in groups of so many `together`.
fn sweep(
    name: &str,
    mut machine: Machine,
    (rounds, together): (u64, u32),
    failures: &mut Vec<String>,
) -> usize {
    let (analyzer, mut count) = (analyzer(), 0);
    let mut random = fastrand::Rng::with_seed(rounds);
    while !machine.has_finished() {
        let mut dump = machine.dump().without_global_memory();
        // Less evidence must never say more.
        for grid in &mut dump.devices[0].grids {
            match rounds {
                41 => grid.blocks.iter_mut().for_each(|block| block.shared.clear()),
                42 => grid.parameters.fill(0),
                _ => {}
            }
        }
        let findings = analyze(&analyzer, &dump).findings;
        let sure =
            findings.iter().filter(|it| it.kind.is_cause() && it.certainty != Certainty::Possible);
        failures.extend(sure.map(|finding| format!("{name}, snapshot {count}: {finding:?}")));
        let (lagging, length) = (random.u64(..) & random.u64(..), random.u64(1..=rounds));
        machine.run_only(length, |block, warp| {
            lagging >> ((block.number * 5 + warp.number / together) % 64) & 1 == 0
        });
        count += 1;
        assert!(count < 2000, "{name} does not finish: {findings:?}");
    }
    count
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn no_moment_of_a_sound_kernel_has_a_likely_cause() {
    let (mut failures, mut count) = (Vec::new(), 0);
    for (stage, protocol) in builds() {
        let name = format!("{} {}", stage.name, protocol.kernel);
        for rounds in [4, 20, 40, 41, 42, 43, 100, 101, 102] {
            count += sweep(&name, launched(&stage, protocol, false), (rounds, 1), &mut failures);
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
    assert!(count > 3000, "{count}");
}

#[test]
#[ignore = "needs a CUDA toolkit and CUTLASS"]
fn no_moment_of_a_cutlass_gemm_has_a_likely_cause() {
    let mut failures = Vec::new();
    // The simulator's multiplies don't keep a warpgroup in step.
    let count = sweep("gemm", gemm_at_launch(), (300, 4), &mut failures);
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
    assert!(count > 10, "{count}");
}
