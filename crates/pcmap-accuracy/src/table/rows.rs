//! The rows of the tables: what pcmap is given, and the goals for each.

use super::trial::Trial;
use crate::build::{Build, FEW_REGISTERS, LESS_OPTIMIZED};
use crate::corpus::Unit;

/// The least percentages that a row should reach.
#[derive(Clone, Copy, Debug)]
pub struct Goal {
    pub right: f64,
    pub in_each_library: f64,
    pub waits: f64,
}

#[derive(Debug)]
pub struct Row {
    /// Selects it on the command line.
    pub name: &'static str,
    pub given: &'static str,
    pub goal: Option<Goal>,
    pub trials: fn(&Unit) -> Vec<Trial>,
}

const EXACT: Option<Goal> = Some(Goal { right: 100.0, in_each_library: 0.0, waits: 100.0 });
const TWIN: Option<Goal> = Some(Goal { right: 99.0, in_each_library: 0.0, waits: 99.5 });

/// These need no more than PTX, so every library has them.
pub const ALIGNED: [Row; 4] = [
    Row {
        name: "ptx",
        given: "PTX with `.loc`, `--no-tools`",
        goal: Some(Goal { right: 93.0, in_each_library: 90.0, waits: 98.0 }),
        trials: |unit| unit.builds.iter().map(Trial::with_ptx).collect(),
    },
    Row {
        name: "toolkit",
        given: "a twin from another toolkit",
        goal: TWIN,
        trials: |unit| match &unit.builds[..] {
            [one, other] => vec![Trial::with_twin(one, other), Trial::with_twin(other, one)],
            all => {
                let of = |target| {
                    Build::by_other_toolkits(target).into_iter().map(move |it| (target, it))
                };
                all.iter()
                    .flat_map(of)
                    .map(|(target, twin)| Trial::with_twin(target, &twin))
                    .collect()
            }
        },
    },
    Row {
        name: "flags",
        given: "a twin with other flags",
        goal: TWIN,
        trials: |unit| {
            // One build has the flag on its twin, and the next on itself.
            let mut trials = Vec::new();
            for (build, is_on_twin) in unit.builds.iter().zip([true, false].into_iter().cycle()) {
                let flags =
                    [Some(LESS_OPTIMIZED), build.can_spare_registers().then_some(FEW_REGISTERS)];
                trials.extend(flags.into_iter().flatten().map(|flag| match is_on_twin {
                    true => Trial::with_twin(build, &build.with_flag(flag)),
                    false => Trial::with_twin(&build.with_flag(flag), build),
                }));
            }
            trials
        },
    },
    Row {
        name: "edit",
        given: "a twin of an edited source",
        goal: None,
        trials: |unit| {
            let both_ways = |[one, other]: &[Build; 2]| {
                [Trial::with_twin(one, other), Trial::with_twin(other, one)]
            };
            unit.edit.iter().flat_map(both_ways).collect()
        },
    },
];

/// These need nvcc and one file of kernels.
pub const FROM_SOURCE: [Row; 6] = [
    Row {
        name: "twin",
        given: "an identical twin, with no PTX",
        goal: EXACT,
        trials: |unit| each(unit, |target| Trial::with_files(target, vec![target.cubin()])),
    },
    Row {
        name: "rebuild",
        given: "`--rebuild`",
        goal: EXACT,
        trials: |unit| each(unit, Trial::rebuilt),
    },
    Row {
        name: "ptxas",
        given: "PTX with `.loc`, and the matching ptxas",
        goal: EXACT,
        trials: |unit| each(unit, |target| Trial::with_ptx(target).with_tools()),
    },
    Row {
        name: "alone",
        given: "the matching ptxas alone (PTX line)",
        goal: EXACT,
        trials: |unit| each(unit, Trial::alone),
    },
    Row {
        name: "fast-math",
        given: "a twin with `-use_fast_math`",
        goal: None,
        trials: |unit| {
            each(unit, |target| Trial::with_twin(target, &target.with_flag("-use_fast_math")))
        },
    },
    Row {
        name: "architecture",
        given: "a twin for another architecture",
        goal: None,
        trials: |unit| {
            each(unit, |target| {
                let arch = if target.arch == "sm_80" { "sm_90" } else { "sm_80" }.to_owned();
                Trial::with_twin(target, &Build { arch, ..target.clone() })
            })
        },
    },
];

fn each(unit: &Unit, trial: fn(&Build) -> Trial) -> Vec<Trial> {
    unit.builds.iter().map(trial).collect()
}
