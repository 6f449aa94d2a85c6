//! Fits the gate, on each function with its own reference and with those of others.

use std::collections::HashSet;

use pcmap_core::internal::align::gate;
use pcmap_core::internal::align::lines::Lines;
use pcmap_core::internal::align::matching::Matching;
use pcmap_core::internal::align::model::Model;
use pcmap_core::internal::align::model::network::{Network, SECOND, WIDTH};
use pcmap_core::internal::align::model::question::{FEATURES, INPUTS, Question};
use pcmap_core::internal::align::task::{RoutinePair, Task};
use pcmap_core::internal::{Function, names};
use rayon::prelude::*;

use super::descent::Schedule;
use super::examples::Examples;
use super::labels::Labelled;
use super::pairs::{BuildPair, Side};
use super::{Kind, descent};
use crate::score::share_their_source;

/// How many others each function is given: those of its library that are nearest in size.
const OTHERS: usize = 4;
/// Longer functions are easy to tell apart, and slow to try.
const MOST_BYTES: u64 = 4000 * 16;
/// A confident line from another kernel is worse than a doubtful one from its own.
const OTHERS_WEIGHT: f32 = 12.0;
/// With less decay, it is sure of pairs whose faults are of a kind that it has seldom seen.
const SCHEDULE: Schedule =
    Schedule { epochs: 200, rate: 0.01, decay: 0.1, constrain: keep_monotone };
/// An edit makes another source of a routine if fewer percent of its chains are right, or of those
/// that are so likely as to be confident. Lighter edits teach neither answer.
const LEAST_RIGHT: f64 = 80.0;
const LEAST_LIKELY_RIGHT: f64 = 97.0;
const LIKELY: f32 = 0.975;

/// `own` has the routines of each pair's functions, with the lines that they got.
pub fn fit<'a>(
    model: &Model,
    kind: Kind,
    pairs: &[BuildPair],
    own: impl Iterator<Item = (&'a Labelled<'a>, &'a Lines<'a>)>,
) -> Network {
    let (mut examples, mut others) = (Examples::new(None, 1.0, 0), of_others(model, kind, pairs));
    for (routine, lines) in own {
        // The gate is asked before the lines are refined.
        let question = gate::question(&Lines::new(lines.matching, &routine.pair.origins));
        if !routine.is_edit {
            examples.add(&question, [1].into_iter(), 1.0);
        } else if routine.count_lines(lines, 0.0).percent() < LEAST_RIGHT
            || routine.count_lines(lines, LIKELY).percent() < LEAST_LIKELY_RIGHT
        {
            others.push(question);
        }
    }
    others.iter().for_each(|question| examples.add(question, [0].into_iter(), OTHERS_WEIGHT));
    eprintln!("{} examples", examples.all.len());
    descent::fit(untrained(), &mut examples.all, SCHEDULE)
}

/// With every unit awake under the signs of [`keep_monotone`].
fn untrained() -> Network {
    let mut network = descent::untrained();
    let rows = &mut network.rows;
    rows[..FEATURES].as_flattened_mut().iter_mut().for_each(|weight| *weight *= 0.25);
    rows[Network::OUTPUT..].as_flattened_mut().iter_mut().for_each(|weight| *weight *= 0.1);
    (rows[Network::BIAS], rows[INPUTS - 1]) = ([-0.2; WIDTH], [0.4; WIDTH]);
    rows[Network::TOP][..SECOND].fill(1.5);
    rows[Network::TOP][SECOND..].fill(0.1);
    keep_monotone(&mut network);
    network
}

/// No fault may ever raise the score. Left free, the network trusts pairs that are unlike all it has seen.
fn keep_monotone(Network { rows }: &mut Network) {
    let at_least_zero = |weight: &mut f32| *weight = weight.max(0.0);
    let at_most_zero = |weight: &mut f32| *weight = weight.min(0.0);
    rows[gate::FAULTS].as_flattened_mut().iter_mut().for_each(at_least_zero);
    rows[Network::OUTPUT].iter_mut().for_each(at_most_zero);
    rows[Network::MIDDLE..].as_flattened_mut().iter_mut().for_each(at_most_zero);
    rows[Network::TOP][SECOND..].iter_mut().for_each(at_least_zero);
}

fn of_others(model: &Model, kind: Kind, pairs: &[BuildPair]) -> Vec<Question> {
    let unedited = || pairs.iter().filter(|pair| !pair.is_edit);
    let ours: Vec<_> = unedited()
        .flat_map(|pair| pair.target.functions.iter().map(move |it| (pair, it)))
        .filter(|(_, it)| it.size() <= MOST_BYTES)
        .collect();
    let ask = |task: Task| {
        let RoutinePair { target, reference, origins, .. } = &task.pairs[0];
        let matching = Matching::refined(target, reference, task.is_ptx(), model);
        gate::question(&Lines::new(&matching, origins))
    };
    let of_function = |&(pair, ours): &(&BuildPair, &Function)| {
        // Its own build has the hardest, since no difference there is the compiler's.
        let sides = unedited().filter(|other| other.library == pair.library);
        let sides = [&*pair.target].into_iter().chain(sides.map(|other| &*other.reference));
        let others = nearest(ours, &pair.target, sides);
        let tasks = others.filter_map(|(side, theirs)| side.task(ours, theirs, kind));
        tasks.filter(|task| !task.has_other_arguments).map(ask).collect::<Vec<_>>()
    };
    ours.par_iter().flat_map_iter(of_function).collect()
}

fn nearest<'a>(
    ours: &Function,
    own_side: &Side,
    sides: impl Iterator<Item = &'a Side>,
) -> impl Iterator<Item = (&'a Side, &'a Function)> {
    let mut others: Vec<_> =
        sides.flat_map(|side| side.functions.iter().map(move |it| (side, it))).collect();
    others.sort_by_key(|(_, theirs)| theirs.size().abs_diff(ours.size()));
    let key = |function: &Function| names::twin_key(&function.name).into_owned();
    // Nothing tells functions apart that compile to the same code.
    let mut seen: HashSet<_> =
        own_side.functions.iter().filter(|it| it.code == ours.code).map(key).collect();
    let is_other = move |(_, theirs): &(&Side, &Function)| {
        seen.insert(key(theirs)) && theirs.code != ours.code && !share_their_source(ours, theirs)
    };
    others.into_iter().filter(is_other).take(OTHERS)
}
