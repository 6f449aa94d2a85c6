//! The rows of the table: what pcmap is given, and the goals for each.

use super::trial::Trial;
use crate::corpus::Build;

/// The least percentages that a row should reach.
#[derive(Clone, Copy, Debug)]
pub struct Goal {
    pub right: f64,
    pub top_three: f64,
    pub waits: f64,
}

#[derive(Debug)]
pub struct Row {
    /// Selects it on the command line.
    pub name: &'static str,
    pub given: &'static str,
    pub goal: Option<Goal>,
    /// The trials for one plain build.
    pub trials: fn(&Build) -> Vec<Trial>,
}

const fn goal(right: f64, top_three: f64, waits: f64) -> Option<Goal> {
    Some(Goal { right, top_three, waits })
}

const EXACT: Option<Goal> = goal(100.0, 100.0, 100.0);
const TWIN: Option<Goal> = goal(98.0, 98.0, 99.0);

pub const ROWS: [Row; 13] = [
    Row {
        name: "twin",
        given: "identical twin",
        goal: EXACT,
        trials: |target| vec![Trial::with_twin(target, target)],
    },
    Row {
        name: "rebuild",
        given: "`--rebuild`",
        goal: EXACT,
        trials: |target| vec![Trial::rebuilt(target)],
    },
    Row {
        name: "ptxas",
        given: "PTX with `.loc`, matching ptxas",
        goal: EXACT,
        trials: |target| vec![Trial::with_ptx(target).using(target.toolkit.root.clone())],
    },
    Row {
        name: "alone",
        given: "the binary alone, matching ptxas (PTX line)",
        goal: EXACT,
        trials: |target| vec![Trial::alone(target)],
    },
    Row {
        name: "toolkit",
        given: "twin from another toolkit",
        goal: TWIN,
        trials: |target| {
            target.by_other_toolkits().iter().map(|twin| Trial::with_twin(target, twin)).collect()
        },
    },
    Row {
        name: "O1",
        given: "twin with other flags: `-Xptxas -O1`",
        goal: TWIN,
        trials: |target| both_ways(target, "-Xptxas=-O1"),
    },
    Row {
        name: "registers",
        given: "twin with other flags: `-maxrregcount=32`",
        goal: TWIN,
        trials: |target| both_ways(target, "-maxrregcount=32"),
    },
    Row {
        name: "disassembler",
        given: "PTX with `.loc`, a disassembler, no ptxas",
        goal: goal(91.0, 97.0, 98.0),
        trials: |target| vec![Trial::with_ptx(target).using(target.disassembler_alone())],
    },
    Row {
        name: "ptx",
        given: "PTX with `.loc`, `--no-tools`",
        goal: goal(85.0, 85.0, 95.0),
        trials: |target| vec![Trial::with_ptx(target)],
    },
    Row {
        name: "fast-math",
        given: "twin with `-use_fast_math`",
        goal: None,
        trials: |target| vec![Trial::with_twin(target, &target.with_flags(&["-use_fast_math"]))],
    },
    Row {
        name: "architecture",
        given: "twin for another architecture",
        goal: None,
        trials: |target| {
            let arch = if target.arch == "sm_80" { "sm_90" } else { "sm_80" };
            vec![Trial::with_twin(target, &Build { arch, ..target.clone() })]
        },
    },
    Row {
        name: "small-edit",
        given: "twin that lacks every tenth assignment",
        goal: None,
        trials: |target| vec![Trial::with_twin(target, &target.edited(10))],
    },
    Row {
        name: "large-edit",
        given: "twin that lacks every other assignment",
        goal: None,
        trials: |target| vec![Trial::with_twin(target, &target.edited(2))],
    },
];

/// With the flag on the twin, and with it on the binary.
fn both_ways(plain: &Build, flag: &'static str) -> Vec<Trial> {
    let flagged = plain.with_flags(&[flag]);
    vec![Trial::with_twin(plain, &flagged), Trial::with_twin(&flagged, plain)]
}
