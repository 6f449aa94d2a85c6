//! The training labels of one routine, from its own line tables.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::FixedState;
use pcmap_core::internal::align::lines::{Guess, Lines};
use pcmap_core::internal::align::matching::Matching;
use pcmap_core::internal::align::task::{PtxLine, RoutinePair, Task};
use pcmap_core::internal::{Function, SourceTable, TableFrame, ptx};
use pcmap_sass::Class;

use super::examples::Examples;
use super::pairs::BuildPair;
use crate::build::is_toolkits;
use crate::score::{self, Answer};

/// Waits and memory accesses are what a hang or a fault is read by, so they weigh more.
const WAIT_WEIGHT: f32 = 2.0;
/// Long routines repeat themselves, so their nodes weigh less.
const FULL_WEIGHT_UP_TO: f32 = 1500.0;

/// One routine to learn from.
pub struct Labelled<'a> {
    pub unit: usize,
    pub is_ptx: bool,
    pub is_edit: bool,
    pub pair: &'a RoutinePair<'a>,
    /// For each target node.
    truths: Vec<Truth>,
    /// For each reference node.
    keys: Vec<Keys>,
    /// A hash of each of the reference's chains.
    chains: Vec<u64>,
    /// Whether the tables name each node's very statement.
    has_statements: bool,
}

struct Truth {
    /// The key that its counterparts have, with its level.
    key: Option<(usize, u64)>,
    chain: u64,
    /// 0 for a node that has no line of its own.
    weight: f32,
}

/// The tables give lines, not counterparts, so the closest agreement stands in for one. These are
/// hashes of what must agree, closest first.
type Keys = [Option<u64>; 3];

fn hash(value: impl std::hash::Hash) -> u64 {
    FixedState::default().hash_one(value)
}

/// Without the headers of a toolkit that the other side lacks.
fn chain_hash(table: &SourceTable, chain: &[TableFrame], shares_ptx: bool) -> u64 {
    let frames =
        chain.iter().map(|frame| (table.files[frame.file as usize].path.as_str(), frame.line));
    hash(Answer::of_chain(frames.filter(|(path, _)| shares_ptx || !is_toolkits(path))).chain)
}

/// Whether the statement on this line has a `.loc` with a line.
fn has_line(module: &ptx::Module, line: u32) -> bool {
    let function =
        module.functions[..module.functions.partition_point(|it| it.line <= line)].last();
    let statements = function.map_or(&[][..], |function| &function.statements);
    let statement = statements[..statements.partition_point(|it| it.line <= line)].last();
    statement.is_none_or(|statement| statement.position.is_some())
}

impl<'a> Labelled<'a> {
    pub fn new(
        builds: &BuildPair,
        function: &Function,
        task: &'a Task,
        pair: &'a RoutinePair,
    ) -> Self {
        let (is_ptx, shares_ptx) = (task.is_ptx(), builds.shares_ptx);
        let keys = |chain: Option<u64>, class: Class, (line, text): PtxLine| -> Keys {
            let opcode =
                text.unwrap_or_default().split_whitespace().find(|word| !word.starts_with('@'));
            // Against PTX, an instruction need not have its statement's class.
            let own_class = (!is_ptx).then_some(class);
            match shares_ptx {
                true if is_ptx => [(line != 0).then(|| hash(line)), None, None],
                true => {
                    [Some(hash((line, class))), chain.map(|it| hash((it, class))), Some(hash(line))]
                }
                false => [
                    chain.map(|it| hash((it, opcode, own_class))),
                    chain.map(|it| hash((it, class))),
                    chain.map(|it| hash((it, opcode))),
                ],
            }
        };
        let of_table = |table: &SourceTable| -> Vec<_> {
            table.chains.iter().map(|chain| chain_hash(table, chain, shares_ptx)).collect()
        };
        let theirs = of_table(&task.table);
        let their_keys: Vec<Keys> =
            (pair.origins.iter().zip(&pair.reference.nodes).zip(&pair.ptx_lines))
                .map(|((origin, node), &ptx)| {
                    keys(origin.map(|it| theirs[it.chain as usize]), node.class, ptx)
                })
                .collect();
        let mut counts: HashMap<(usize, u64), u32> = HashMap::default();
        for (level, key) in their_keys.iter().flat_map(|keys| keys.iter().enumerate()) {
            key.iter().for_each(|&key| *counts.entry((level, key)).or_default() += 1);
        }

        let (waits, module) =
            (score::waits_and_accesses(function), builds.target.module_of(function));
        let ours = function.source.as_ref().map(of_table).unwrap_or_default();
        let scale = (FULL_WEIGHT_UP_TO / pair.target.size() as f32).sqrt().min(1.0);
        let truth = |row| {
            let offset = pair.offset_of(row);
            let statement = function.ptx.as_ref().and_then(|table| table.row_at(offset));
            let ptx = statement.map_or((0, None), |row| (row.line, row.text.as_deref()));
            let chain = function.source.as_ref().and_then(|it| it.candidates_at(offset).first());
            let chain = chain.map(|it| ours[it.chain as usize]);
            let mut own = keys(chain, pair.target.node(row).class, ptx).into_iter().enumerate();
            let key = own
                .find_map(|(level, key)| Some((level, key?)).filter(|it| counts.contains_key(it)));
            let weight = match module.is_some_and(|module| has_line(module, ptx.0)) {
                true if waits.contains(&offset) => WAIT_WEIGHT,
                true => 1.0,
                false => 0.0,
            };
            Truth { key, chain: chain.unwrap_or(0), weight: scale * weight }
        };
        let truths = (0..pair.target.size()).map(truth).collect();
        Self {
            unit: builds.unit,
            is_ptx,
            is_edit: builds.is_edit,
            pair,
            truths,
            keys: their_keys,
            chains: theirs,
            has_statements: is_ptx && shares_ptx,
        }
    }

    fn is_match(&self, row: u32, column: u32) -> bool {
        let key = self.truths[row as usize].key;
        key.is_some_and(|(level, key)| self.keys[column as usize][level] == Some(key))
    }

    fn has_chain(&self, row: u32, chain: u32) -> bool {
        self.chains[chain as usize] == self.truths[row as usize].chain
    }

    /// Where its match is not among the choices, another copy of it is the next best.
    fn merit(&self, row: u32, column: u32) -> u8 {
        let is_copy = self.pair.origins[column as usize]
            .is_some_and(|it| self.has_chain(row, it.chain))
            && self.pair.target.node(row).class == self.pair.reference.node(column).class;
        2 * u8::from(self.is_match(row, column)) + u8::from(is_copy && !self.is_match(row, column))
    }

    fn line_merit(&self, row: u32, guess: &Guess) -> u8 {
        match self.has_statements && self.is_match(row, guess.key) {
            true => 2,
            false => self.has_chain(row, guess.chain).into(),
        }
    }

    /// Each target node that has counterparts, with the first few.
    pub fn matches(&self) -> impl Iterator<Item = (u32, Vec<u32>)> {
        let mut columns: HashMap<(usize, u64), Vec<u32>> = HashMap::default();
        for (column, keys) in (0..).zip(&self.keys) {
            for (level, key) in
                keys.iter().enumerate().filter_map(|(level, key)| Some((level, (*key)?)))
            {
                let known = columns.entry((level, key)).or_default();
                known.extend((known.len() < 4).then_some(column));
            }
        }
        (0..)
            .zip(&self.truths)
            .filter_map(move |(row, truth)| Some((row, columns.get(&truth.key?)?.clone())))
    }

    /// For each open node: which of these is its match, if any?
    pub fn add_match_examples(&self, matching: &Matching, examples: &mut Examples) {
        matching.each_question(|row, columns, question| {
            // The match of a node with no line still guides its neighbours.
            let weight = self.truths[row as usize].weight.max(0.3);
            examples.add(question, columns.iter().map(|&column| self.merit(row, column)), weight);
        });
    }

    /// For each open node: which of these is its line, if any?
    pub fn add_line_examples(&self, lines: &Lines, examples: &mut Examples) {
        lines.each_question(0..self.pair.target.size(), |row, guesses, question| {
            let truth = &self.truths[row as usize];
            examples.add(
                question,
                guesses.iter().map(|guess| self.line_merit(row, guess)),
                truth.weight,
            );
        });
    }

    /// How many nodes with a line have the right best match, and how many there are.
    pub fn count_matches(&self, matching: &Matching) -> score::Ratio {
        let mut right = score::Ratio::default();
        for (row, _) in (0..).zip(&self.truths).filter(|(_, truth)| truth.weight > 0.0) {
            right.count(self.is_match(row, matching.best(row).column));
        }
        right
    }

    /// The same for the chains of those whose best guess is at least so `likely`.
    pub fn count_lines(&self, lines: &Lines, likely: f32) -> score::Ratio {
        let mut right = score::Ratio::default();
        for (guesses, truth) in
            lines.guesses.iter().zip(&self.truths).filter(|it| it.1.weight > 0.0)
        {
            let best = guesses.first();
            if best.map_or(0.0, |best| best.probability) >= likely {
                right.count(
                    best.is_some_and(|best| self.chains[best.chain as usize] == truth.chain),
                );
            }
        }
        right
    }
}
