//! The training labels of one routine, from its own line tables.

use pcmap_core::internal::align::lines::Lines;
use pcmap_core::internal::align::matching::Matching;
use pcmap_core::internal::align::task::{RoutinePair, Task};
use pcmap_core::internal::{Function, SourceTable, TableFrame};

use super::descent::Examples;
use super::pairs::BuildPair;
use crate::score::{self, Line};

/// Waiting instructions are what a hang is read by, so they weigh more.
const WAIT_WEIGHT: f32 = 2.0;

/// One routine to learn from.
pub struct Labelled<'a> {
    task: &'a Task<'a>,
    pub pair: &'a RoutinePair<'a>,
    /// For each target node.
    truths: Vec<Truth>,
}

struct Truth {
    /// The reference nodes that count as its match.
    columns: Vec<u32>,
    line: Option<Line>,
    weight: f32,
}

/// What the tables say of one node.
struct Provenance<'a> {
    /// From the user's frame outward.
    lines: Option<Vec<u32>>,
    ptx_line: u32,
    ptx_opcode: Option<&'a str>,
}

/// The tables give lines, not counterparts, so the closest agreement stands in for one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Closeness {
    Statement,
    LineAndClass,
    StatementAndClass,
}

impl<'a> Provenance<'a> {
    fn new(source: Option<(&SourceTable, &[TableFrame])>, ptx: (u32, Option<&'a str>)) -> Self {
        let lines = source.map(|(table, chain)| {
            chain[table.user_frame(chain).unwrap_or(0)..].iter().map(|frame| frame.line).collect()
        });
        let mut words = ptx.1.unwrap_or_default().split_whitespace();
        Self { lines, ptx_line: ptx.0, ptx_opcode: words.find(|word| !word.starts_with('@')) }
    }
}

impl<'a> Labelled<'a> {
    pub fn new(
        builds: &BuildPair,
        kernel: &Function,
        task: &'a Task,
        pair: &'a RoutinePair,
    ) -> Self {
        let theirs: Vec<_> = (pair.origins.iter().zip(&pair.ptx_lines))
            .map(|(origin, &ptx)| {
                let chain = origin.map(|origin| &task.table.chains[origin.chain as usize][..]);
                Provenance::new(chain.map(|chain| (&task.table, chain)), ptx)
            })
            .collect();
        let waits = score::waiting_offsets(kernel);
        let truth = |row| {
            let offset = pair.offset_of(row);
            let statement = kernel.ptx.as_ref().and_then(|table| table.row_at(offset));
            let ours = Provenance::new(
                kernel.source.as_ref().and_then(|table| Some((table, table.chain_at(offset)?))),
                statement.map_or((0, None), |row| (row.line, row.text.as_deref())),
            );
            let closeness = |(column, theirs): (u32, &Provenance)| {
                let same_class = pair.target.node(row).class == pair.reference.node(column).class;
                let same_line = ours.lines.is_some() && ours.lines == theirs.lines;
                let same_statement = match builds.shares_ptx {
                    true => ours.ptx_line != 0 && ours.ptx_line == theirs.ptx_line,
                    false => same_line && ours.ptx_opcode == theirs.ptx_opcode,
                };
                // Against its own PTX, the table names the very statement.
                let is_guessed = !(task.is_ptx() && builds.shares_ptx);
                if same_statement && (same_class || task.is_ptx()) {
                    Some(Closeness::StatementAndClass)
                } else if same_line && same_class && is_guessed {
                    Some(Closeness::LineAndClass)
                } else {
                    same_statement.then_some(Closeness::Statement)
                }
            };
            let closeness: Vec<_> = (0..).zip(&theirs).map(closeness).collect();
            let closest = closeness.iter().flatten().max().copied();
            let columns = (0..).zip(closeness).filter(|(_, own)| own.is_some() && *own == closest);
            Truth {
                columns: columns.map(|(column, _)| column).collect(),
                line: score::table_line(kernel, offset),
                weight: if waits.contains(&offset) { WAIT_WEIGHT } else { 1.0 },
            }
        };
        Self { task, pair, truths: (0..pair.target.size()).map(truth).collect() }
    }

    pub fn first_matching(&self) -> Matching<'a> {
        Matching::new(&self.pair.target, &self.pair.reference, self.task.is_ptx())
    }

    /// One example for each node: which of these is its match?
    pub fn add_match_examples(&self, matching: &Matching, examples: &mut Examples) {
        let mut open = 0;
        matching.each_choice(|row, column, features| {
            if row != open {
                examples.end_example(self.truths[open as usize].weight);
                open = row;
            }
            examples.add_choice(features, self.truths[row as usize].columns.contains(&column));
        });
        examples.end_example(self.truths[open as usize].weight);
    }

    /// One example for each node: which of these is its line, if any?
    pub fn add_line_examples(&self, lines: &Lines, examples: &mut Examples) {
        let table = &self.task.table;
        let theirs: Vec<_> =
            table.chains.iter().map(|chain| score::user_line(table, chain)).collect();
        let mut is_offered = false;
        lines.each_choice(|row, choice, features| {
            let truth = &self.truths[row as usize];
            if let Some(guess) = choice {
                let is_right = truth.line.as_ref() == Some(&theirs[guess.chain as usize]);
                is_offered |= is_right;
                examples.add_choice(features, is_right);
            } else {
                examples.add_choice(features, !std::mem::take(&mut is_offered));
                examples.end_example(if truth.line.is_some() { truth.weight } else { 0.0 });
            }
        });
    }
}
