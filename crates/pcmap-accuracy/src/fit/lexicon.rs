//! Counts which spellings are matched with which.

use std::collections::BTreeMap;

use pcmap_core::internal::align::model::lexicon::{Lexicon, key, spelling};

use super::labels::Labelled;

/// What only one unit has is left out. The networks then learn what to do with unknown spellings.
const LEAST_UNITS: usize = 2;
const COMMON_UNITS: usize = 4;

#[derive(Default)]
struct Count {
    sum: f64,
    units: Vec<usize>,
}

pub fn count(routines: &[Labelled]) -> Lexicon {
    let mut counts: BTreeMap<(usize, Option<u32>, Option<u32>), Count> = BTreeMap::new();
    let mut total = 0.0;
    for routine in routines {
        for (row, columns) in routine.matches() {
            let (ours, share) =
                (spelling(routine.pair.target.node(row)), 1.0 / columns.len() as f64);
            total += 1.0;
            for theirs in
                columns.iter().map(|&column| spelling(routine.pair.reference.node(column)))
            {
                for (level, (ours, theirs)) in ours.into_iter().zip(theirs).enumerate() {
                    for (ours, theirs) in
                        [(Some(ours), Some(theirs)), (Some(ours), None), (None, Some(theirs))]
                    {
                        let count = counts.entry((level, ours, theirs)).or_default();
                        count.sum += share;
                        count.units.extend(
                            (count.units.last() != Some(&routine.unit)).then_some(routine.unit),
                        );
                    }
                }
            }
        }
    }
    let entry = |(&(level, ours, theirs), count): (&(usize, Option<u32>, Option<u32>), &Count)| {
        if ours.is_none() || theirs.is_none() {
            return (count.units.len() >= COMMON_UNITS).then_some((key(ours, theirs), 0));
        }
        let by_chance =
            counts[&(level, ours, None)].sum * counts[&(level, None, theirs)].sum / total;
        let odds = ((count.sum + 1.0) / (by_chance + 1.0)).ln() as f32;
        (count.units.len() >= LEAST_UNITS)
            .then(|| (key(ours, theirs), (odds / Lexicon::UNIT).round() as i8))
    };
    Lexicon(counts.iter().filter_map(entry).collect())
}
