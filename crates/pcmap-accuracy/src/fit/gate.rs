//! Fits the gate, on each function with its own reference and with those of others.

use std::collections::HashSet;

use pcmap_core::internal::align::gate;
use pcmap_core::internal::align::lines::Lines;
use pcmap_core::internal::align::matching::Matching;
use pcmap_core::internal::align::model::Model;
use pcmap_core::internal::align::model::network::Network;
use pcmap_core::internal::{Function, names};
use rayon::prelude::*;

use super::examples::Examples;
use super::pairs::{BuildPair, Side};
use super::{Kind, descent};
use crate::score::share_their_source;

/// How many others each function is given: those of its library that are nearest in size.
const OTHERS: usize = 2;
/// Longer functions are easy to tell apart, and slow to try.
const MOST_BYTES: u64 = 4000 * 16;
/// A confident line from another kernel is worse than a doubtful one from its own.
const OTHERS_WEIGHT: f32 = 2.0;
const EPOCHS: usize = 30;

/// `own` has the routines of each pair's functions, already matched.
pub fn fit<'a>(
    model: &Model,
    kind: Kind,
    pairs: &[BuildPair],
    own: impl Iterator<Item = &'a Lines<'a>>,
) -> Network {
    let mut examples = Examples::new(None, 1.0, 0);
    own.for_each(|lines| examples.add(&gate::question(lines), [1].into_iter(), 1.0));
    let unedited = || pairs.iter().filter(|pair| !pair.is_edit);
    let ours: Vec<_> = unedited()
        .flat_map(|pair| pair.target.functions.iter().map(move |it| (pair, it)))
        .collect();
    let questions =
        ours.par_iter().filter(|(_, it)| it.size() <= MOST_BYTES).flat_map_iter(|&(pair, ours)| {
            let sides = unedited()
                .filter(|other| other.library == pair.library)
                .map(|other| &*other.reference);
            let tasks =
                nearest(ours, sides).filter_map(|(side, theirs)| side.task(ours, theirs, kind));
            tasks
                .map(|task| {
                    let routine = &task.pairs[0];
                    let matching = Matching::refined(
                        &routine.target,
                        &routine.reference,
                        task.is_ptx(),
                        model,
                    );
                    gate::question(&Lines::new(&matching, &routine.origins))
                })
                .collect::<Vec<_>>()
        });
    for question in questions.collect::<Vec<_>>() {
        examples.add(&question, [0].into_iter(), OTHERS_WEIGHT);
    }
    eprintln!("{} examples", examples.all.len());
    descent::fit(descent::untrained(), &mut examples.all, EPOCHS)
}

fn nearest<'a>(
    ours: &Function,
    sides: impl Iterator<Item = &'a Side>,
) -> impl Iterator<Item = (&'a Side, &'a Function)> {
    let mut others: Vec<_> =
        sides.flat_map(|side| side.functions.iter().map(move |it| (side, it))).collect();
    others.sort_by_key(|(_, theirs)| theirs.size().abs_diff(ours.size()));
    let mut seen = HashSet::from([names::twin_key(&ours.name).into_owned()]);
    let is_other = move |(_, theirs): &(&Side, &Function)| {
        seen.insert(names::twin_key(&theirs.name).into_owned())
            && theirs.code != ours.code
            && !share_their_source(ours, theirs)
    };
    others.into_iter().filter(is_other).take(OTHERS)
}
