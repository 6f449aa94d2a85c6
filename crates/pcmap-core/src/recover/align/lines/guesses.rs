//! The state between rounds: each target node's likeliest lines.

use foldhash::HashMap;
use pcmap_sass::Class;
use smallvec::SmallVec;

use crate::io::threads;
use crate::recover::align::matching::Matching;
use crate::recover::align::origins::Origin;

/// How many lines are kept for an instruction.
const GUESSES: usize = 8;

#[derive(Clone, Copy, Debug)]
pub struct Guess {
    /// As in [`Origin`].
    pub key: u32,
    pub chain: u32,
    pub probability: f32,
}

pub type Guesses = SmallVec<[Guess; 2]>;

#[derive(Debug)]
pub struct Lines<'a> {
    pub matching: &'a Matching<'a>,
    /// For each reference node.
    pub origins: &'a [Option<Origin>],
    /// For each target node: see [`Matching::agreement`].
    pub agreement: Vec<f32>,
    pub explained: [f32; 2],
    /// For each target node: one of its class in another block that fits its match as well or better.
    pub(super) rivals: Vec<Option<u32>>,
    /// Of the probability that a node has no counterpart, and of the nodes that have a rival. Both
    /// are signs of code that the reference lacks.
    pub unmatched: RunningSums,
    pub outdone: RunningSums,
    /// For each target node, best first.
    pub guesses: Vec<Guesses>,
    /// For each target node: see [`crate::recover::align::values::Values::repeats`].
    pub(super) repeats: Vec<bool>,
    /// For each target block: the nodes, branches aside, whose matches come first and last in the
    /// reference. Glue takes the line of what preceded it before ptxas reordered the block.
    pub(super) extremes: Vec<[Option<u32>; 2]>,
    pub(super) rounds: usize,
}

impl<'a> Lines<'a> {
    /// Starts from the lines of each node's matches.
    pub fn new(matching: &'a Matching<'a>, origins: &'a [Option<Origin>]) -> Self {
        let agreement = matching.agreement(origins);
        let ((explained, repeats), rivals) = threads::both(
            matching.target.is_large(),
            || (matching.explained(origins, &agreement), matching.values.repeats(matching.target)),
            || rivals(matching, &agreement),
        );
        let unmatched = RunningSums::new(matching, |row| 1.0 - matching.mass(row));
        let outdone =
            RunningSums::new(matching, |row| f32::from(u8::from(rivals[row as usize].is_some())));
        let guesses = matching.choices.iter().map(|choices| {
            let mut guesses = Guesses::new();
            for choice in choices {
                let Some(Origin { key, chain, .. }) = origins[choice.column as usize] else {
                    continue;
                };
                match guesses.iter_mut().find(|guess| guess.key == key) {
                    Some(guess) => guess.probability += choice.probability,
                    None => guesses.push(Guess { key, chain, probability: choice.probability }),
                }
            }
            best_first(guesses)
        });
        let guesses = guesses.collect();
        let mut lines = Self {
            matching,
            origins,
            agreement,
            explained,
            rivals,
            unmatched,
            outdone,
            guesses,
            repeats,
            extremes: extremes(matching),
            rounds: 0,
        };
        lines.pass_lines_on();
        lines
    }

    pub(super) fn pass_lines_on(&mut self) {
        let target = self.matching.target;
        for pair in
            target.by_place.windows(2).filter(|pair| target.node(pair[1]).form.inherits_line)
        {
            self.guesses[pair[1] as usize] = self.guesses[pair[0] as usize].clone();
        }
    }

    /// Both sides must be explained: a small kernel fits inside any large one.
    pub fn similarity(&self) -> f32 {
        (self.explained[0] * self.explained[1]).sqrt()
    }
}

fn extremes(matching: &Matching) -> Vec<[Option<u32>; 2]> {
    let computes = |&row: &u32| {
        let class = matching.target.node(row).class;
        !class.is_glue() && class != Class::Branch
    };
    let column = |&row: &u32| matching.best(row).column;
    let rows = matching.target.flow.blocks.iter().map(|block| block.range.clone().filter(computes));
    rows.map(|rows| [rows.clone().min_by_key(column), rows.max_by_key(column)]).collect()
}

fn rivals(matching: &Matching, agreement: &[f32]) -> Vec<Option<u32>> {
    let target = matching.target;
    let key = |row: u32| (matching.best(row).column, target.node(row).class);
    let strength = |row: u32| {
        let conditions = matching.values.conditions(row, key(row).0);
        agreement[row as usize] + matching.best(row).probability
            - 0.2 * f32::from(conditions.only_ours + conditions.only_theirs)
    };
    let mut strongest = HashMap::default();
    for row in 0..target.size() {
        strongest
            .entry(key(row))
            .and_modify(|it| *it = if strength(row) > strength(*it) { row } else { *it })
            .or_insert(row);
    }
    let rival = |row| {
        Some(strongest[&key(row)]).filter(|&it| target.node(it).block != target.node(row).block)
    };
    (0..target.size()).map(rival).collect()
}

/// Up to each target node. Glue counts for nothing.
#[derive(Debug)]
pub struct RunningSums(Vec<f32>);

impl RunningSums {
    fn new(matching: &Matching, of: impl Fn(u32) -> f32) -> Self {
        let mut sums = vec![0.0];
        for (row, node) in (0..).zip(&matching.target.nodes) {
            sums.push(sums[row as usize] + if node.class.is_glue() { 0.0 } else { of(row) });
        }
        Self(sums)
    }

    /// Of the nodes within `reach` of one.
    pub fn mean_around(&self, row: u32, reach: u32) -> f32 {
        let (start, end) =
            (row.saturating_sub(reach), row.saturating_add(reach).min(self.0.len() as u32 - 1));
        (self.0[end as usize] - self.0[start as usize]) / (end - start) as f32
    }
}

pub(super) fn best_first(mut guesses: Guesses) -> Guesses {
    guesses.sort_by(|a, b| b.probability.total_cmp(&a.probability));
    guesses.truncate(GUESSES);
    guesses
}
