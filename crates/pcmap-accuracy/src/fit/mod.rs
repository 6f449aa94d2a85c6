//! Fits the aligner on the tuning part: the lexicon, and then one round's network after another.

mod descent;
mod examples;
mod gate;
mod labels;
mod lexicon;
mod pairs;

use pcmap_core::internal::align::lines::Lines;
use pcmap_core::internal::align::matching::Matching;
use pcmap_core::internal::align::model::network::Network;
use pcmap_core::internal::align::model::{LINE_ROUNDS, MATCH_ROUNDS, Model, PTX_MODEL, SASS_MODEL};
use pcmap_testkit::repo;
use rayon::prelude::*;

use self::descent::Schedule;
use self::examples::Examples;
use self::labels::Labelled;
use self::pairs::BuildPair;
use crate::score::Ratio;

/// A network that starts from nothing first learns from this share of its questions. It can then
/// tell which of the rest are hard.
const FIRST_SHARE: f32 = 0.08;
const SCHEDULE: Schedule = Schedule { epochs: 3, rate: 0.004, decay: 0.05, constrain: |_| {} };

/// What the aligner is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Kind {
    Sass,
    Ptx,
}

/// Writes the weights into pcmap-core's sources.
pub fn fit(kind: Kind, is_gate_only: bool) {
    let pairs = pairs::all(kind);
    let functions = pairs
        .par_iter()
        .flat_map_iter(|pair| pair.target.functions.iter().map(move |it| (pair, it)));
    let tasks: Vec<_> =
        functions.filter_map(|(pair, it)| Some((pair, it, pair.task(it, kind)?))).collect();
    let routines = tasks.par_iter().flat_map_iter(|(builds, function, task)| {
        task.pairs.iter().map(|pair| Labelled::new(builds, function, task, pair))
    });
    let kept = is_gate_only.then(|| if kind == Kind::Ptx { &*PTX_MODEL } else { &*SASS_MODEL });
    let model = train(kind, &pairs, &routines.collect::<Vec<_>>(), kept);
    let name = if kind == Kind::Ptx { "ptx.bin" } else { "sass.bin" };
    let path = repo("crates/pcmap-core/src/recover/align/model/weights").join(name);
    std::fs::write(&path, model.to_bytes()).expect("the sources are writable");
    println!("wrote {}", path.display());
}

/// Of `kept`, all but the gate stays.
fn train(kind: Kind, pairs: &[BuildPair], routines: &[Labelled], kept: Option<&Model>) -> Model {
    let lexicon = kept.map_or_else(|| lexicon::count(routines), |it| it.lexicon.clone());
    let mut model = Model { lexicon, ..Model::default() };
    let mut matchings: Vec<_> = routines
        .par_iter()
        .map(|it| Matching::new(&it.pair.target, &it.pair.reference, it.is_ptx, &model.lexicon))
        .collect();
    for round in 0..MATCH_ROUNDS {
        let network = kept.map(|it| it.matching[round].clone()).unwrap_or_else(|| {
            next_network(model.matching.last(), routines, &matchings, Labelled::add_match_examples)
        });
        matchings.par_iter_mut().for_each(|matching| matching.refine(&network));
        report(
            "matches",
            routines.iter().zip(&matchings).map(|(it, state)| it.count_matches(state)),
        );
        model.matching.push(network);
    }
    let mut all_lines: Vec<_> = (routines.par_iter().zip(&matchings))
        .map(|(routine, matching)| Lines::new(matching, &routine.pair.origins))
        .collect();
    for round in 0..LINE_ROUNDS {
        let network = kept.map(|it| it.lines[round].clone()).unwrap_or_else(|| {
            next_network(model.lines.last(), routines, &all_lines, Labelled::add_line_examples)
        });
        all_lines.par_iter_mut().for_each(|lines| lines.refine(&network));
        report(
            "chains",
            routines.iter().zip(&all_lines).map(|(it, state)| it.count_lines(state, 0.0)),
        );
        model.lines.push(network);
    }
    model.gate = gate::fit(&model, kind, pairs, routines.iter().zip(&all_lines));
    model
}

/// It starts from the round before.
fn next_network<'a, S: Sync>(
    earlier: Option<&Network>,
    routines: &[Labelled<'a>],
    states: &[S],
    add_examples: fn(&Labelled<'a>, &S, &mut Examples),
) -> Network {
    let learn = |judge: Option<&Network>, share| {
        let of_routine = |(seed, (routine, state))| {
            let mut examples = Examples::new(judge, share, seed as u64);
            add_examples(routine, state, &mut examples);
            examples.all
        };
        let mut examples: Vec<_> =
            routines.par_iter().zip(states).enumerate().flat_map_iter(of_routine).collect();
        eprintln!("{} examples", examples.len());
        let start = judge.cloned().unwrap_or_else(descent::untrained);
        descent::fit(start, &mut examples, SCHEDULE)
    };
    let network = learn(Some(&earlier.cloned().unwrap_or_else(|| learn(None, FIRST_SHARE))), 1.0);
    // The next round must learn from what the stored weights will give it.
    Model::from_bytes(&Model { lines: vec![network], ..Model::default() }.to_bytes())
        .lines
        .remove(0)
}

fn report(what: &str, counts: impl Iterator<Item = Ratio>) {
    let mut right = Ratio::default();
    counts.for_each(|count| right += count);
    println!("{right} of {} {what} are right", right.total);
}
