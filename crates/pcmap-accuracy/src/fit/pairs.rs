//! The pairs of builds that the aligner learns from. All come from the tuning part.

use std::sync::Arc;

use pcmap_core::internal::align::task::Task;
use pcmap_core::internal::{Function, names, ptx};
use rayon::prelude::*;

use super::Kind;
use crate::build::{Build, FEW_REGISTERS, LESS_OPTIMIZED, toolkits};
use crate::corpus::{Part, Unit};

#[derive(Debug)]
pub struct Side {
    pub functions: Vec<Function>,
    pub modules: Vec<ptx::Module>,
}

/// A build whose lines are to be found, and what to find them from.
#[derive(Debug)]
pub struct BuildPair {
    /// The index of its unit.
    pub unit: usize,
    pub library: String,
    /// Whether one side is from edited sources.
    pub is_edit: bool,
    pub target: Arc<Side>,
    pub reference: Arc<Side>,
    /// Whether both sides count PTX lines in one text, which names the very counterpart.
    pub shares_ptx: bool,
}

impl Side {
    fn of(build: &Build) -> Arc<Self> {
        Arc::new(Self { functions: build.functions(), modules: build.modules() })
    }

    /// `theirs` is one of its functions.
    pub fn task<'a>(
        &'a self,
        ours: &Function,
        theirs: &'a Function,
        kind: Kind,
    ) -> Option<Task<'a>> {
        match kind {
            Kind::Sass => Task::with_sass(ours, theirs).ok(),
            Kind::Ptx => Task::with_ptx(ours, self.module_of(theirs)?, &theirs.name, "").ok(),
        }
    }

    pub fn module_of(&self, function: &Function) -> Option<&ptx::Module> {
        self.modules.iter().find(|module| module.function(&function.name).is_some())
    }
}

impl BuildPair {
    /// `None` where there is nothing to learn.
    pub fn task<'a>(&'a self, ours: &Function, kind: Kind) -> Option<Task<'a>> {
        let key = names::twin_key(&ours.name);
        let theirs = self.reference.functions.iter().find(|it| names::twin_key(&it.name) == key)?;
        if ours.code == theirs.code && !(kind == Kind::Ptx && self.shares_ptx) {
            return None;
        }
        self.reference.task(ours, theirs, kind)
    }
}

/// Each unit gives some of its pairs, by turns, so that every kind is there and the fit stays short.
fn pairs_of(unit: &Unit, turn: usize, kind: Kind) -> Vec<[Build; 2]> {
    let by_turns = |[one, other]: [Build; 2], turn: usize| {
        if turn.is_multiple_of(2) { [one, other] } else { [other, one] }
    };
    let [first, second] =
        by_turns([0, unit.builds.len() - 1].map(|at| unit.builds[at].clone()), turn);
    let is_spilling = first.can_spare_registers() && turn % 4 < 2;
    let flagged = first.with_flag(if is_spilling { FEW_REGISTERS } else { LESS_OPTIMIZED });
    let mut pairs = Vec::from_iter(unit.edit.clone().map(|edit| by_turns(edit, turn / 2)));
    if kind == Kind::Ptx {
        pairs.truncate(usize::from(turn.is_multiple_of(3)));
        pairs.push([first.clone(), first.clone()]);
        pairs.extend(is_spilling.then(|| [flagged, first.clone()]));
        pairs.extend((turn % 6 == 1).then_some([first, second]));
    } else {
        pairs.extend([by_turns([flagged, first.clone()], turn / 4), [first, second]]);
    }
    pairs
}

/// What only nvcc can vary, on this project's own kernels.
fn from_source() -> Vec<[Build; 2]> {
    let build =
        |toolkit: usize, arch| Build::new(&Part::Tune.own_kernels(), &toolkits()[toolkit], arch);
    let fast = build(1, "sm_86").with_flag("-use_fast_math");
    let pairs = [
        [build(1, "sm_86"), fast],
        [build(0, "sm_75"), build(0, "sm_90")],
        [build(1, "sm_86"), build(1, "sm_120")],
    ];
    pairs
        .into_iter()
        .flat_map(|[one, other]| [[one.clone(), other.clone()], [other, one]])
        .collect()
}

pub fn all(kind: Kind) -> Vec<BuildPair> {
    let units = Part::Tune.units();
    let mut groups: Vec<_> =
        units.iter().enumerate().map(|(turn, it)| pairs_of(it, turn, kind)).collect();
    groups.extend((kind == Kind::Sass).then(from_source));
    let of_group = |(unit, pairs): (usize, &Vec<[Build; 2]>)| {
        let mut sides = std::collections::HashMap::new();
        let pair = |pair: &[Build; 2]| {
            let [target, reference] = pair
                .each_ref()
                .map(|it| Arc::clone(sides.entry(it.cubin()).or_insert_with(|| Side::of(it))));
            let library = units.get(unit).map(|it| it.library.clone()).unwrap_or_default();
            let edited = units.get(unit).and_then(|it| Some(it.edit.as_ref()?[1].ptx()));
            let is_edit = pair.iter().any(|it| Some(it.ptx()) == edited);
            BuildPair {
                unit,
                library,
                is_edit,
                target,
                reference,
                shares_ptx: pair[0].ptx() == pair[1].ptx(),
            }
        };
        pairs.iter().map(pair).collect::<Vec<_>>()
    };
    groups.par_iter().enumerate().flat_map_iter(of_group).collect()
}
