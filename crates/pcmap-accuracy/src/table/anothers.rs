//! Gives functions the twin and the PTX of another, as if it had their name.

use pcmap_core::internal::{align, names};
use rayon::prelude::*;

use super::trial::Trial;
use crate::build::Build;
use crate::corpus::Unit;
use crate::score::{Answer, Tally, Truth, share_their_source};

/// How many others each function is tried with: those nearest in size, which are the hardest.
const TRIED: usize = 4;

/// Through the resolver, with the kernel that is `shift` places before it in one file.
pub fn in_one_file(target: &Build, shift: usize) -> Tally {
    let (mut tally, truths) = (Tally::default(), target.truths());
    for reference in target.with_names_shifted(shift) {
        tally += &Trial::with_files(target, vec![reference]).run(&truths);
    }
    tally
}

/// With other functions of the same library: those of another source, and those that share most of theirs.
/// It names each of the former that gives confident lines.
pub fn in_library(units: &[Unit]) -> [Tally; 2] {
    let builds: Vec<_> =
        units.par_iter().map(|it| (it.builds[0].functions(), it.builds[0].modules())).collect();
    let all: Vec<_> = builds
        .iter()
        .flat_map(|(functions, modules)| functions.iter().map(move |it| (it, modules)))
        .collect();
    let tallies = all.par_iter().map(|&(ours, _)| {
        let mut others = all.clone();
        // Instances of a template can have the very same code.
        others.retain(|(theirs, _)| {
            theirs.code != ours.code && names::twin_key(&theirs.name) != names::twin_key(&ours.name)
        });
        others.sort_by_key(|(theirs, _)| theirs.size().abs_diff(ours.size()));
        let mut tallies = [Tally::default(), Tally::default()];
        for (theirs, modules) in others.into_iter().take(TRIED) {
            let module = modules.iter().find(|module| module.function(&theirs.name).is_some());
            let with_ptx = module.map(|module| align::with_ptx(ours, module, &theirs.name, ""));
            let is_instance = share_their_source(ours, theirs);
            for outcome in with_ptx.into_iter().chain([align::with_sass(ours, theirs)]) {
                let table = outcome.ok().and_then(|aligned| aligned.source);
                let answer = |offset| Answer::in_table(table.as_ref(), offset);
                let mut tally = Tally::default();
                tally.add_function(ours, |it| Truth::in_table(ours, it), answer);
                let sure = tally.confident_right();
                if sure.total > 0 && !is_instance {
                    let (ours, theirs) = (&ours.name, &theirs.name);
                    eprintln!("{} confident lines, {sure} right: {ours} from {theirs}", sure.total);
                }
                tallies[usize::from(is_instance)] += &tally;
            }
        }
        tallies
    });
    tallies.reduce(Default::default, |mut sums, tallies| {
        sums.iter_mut().zip(&tallies).for_each(|(sum, tally)| *sum += tally);
        sums
    })
}
