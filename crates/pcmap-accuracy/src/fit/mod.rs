//! Fits the aligner's networks on the tuning half, one round after another.

mod descent;
mod lessons;

use std::collections::BTreeMap;

use pcmap_core::function::Function;
use pcmap_core::recover::align::lines::Lines;
use pcmap_core::recover::align::matching::Matching;
use pcmap_core::recover::align::network::{LINE_ROUNDS, MATCH_ROUNDS, Model};
use pcmap_core::recover::align::task::{RoutinePair, Task};
use pcmap_core::recover::align::{self, LEAST_SIMILARITY, Refusal};
use pcmap_core::{Offset, sass};
use pcmap_testkit::repo;

use self::descent::Examples;
use self::lessons::Lesson;
use crate::score::{self, Answer, Tally};

/// Kernels are dealt into this many folds for validation.
const FOLDS: usize = 3;
/// Waiting instructions are what a hang is read by, so they weigh more.
const WAIT_WEIGHT: f32 = 2.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Kind {
    Sass,
    Ptx,
}

/// Writes the weights into pcmap-core's sources.
pub fn fit(kind: Kind) {
    let model = train(&lessons::all(kind == Kind::Ptx), &|_| true);
    let name = if kind == Kind::Ptx { "ptx.bin" } else { "sass.bin" };
    let path = repo("crates/pcmap-core/src/recover/align/weights").join(name);
    std::fs::write(&path, model.to_bytes()).expect("the sources are writable");
    println!("wrote {}", path.display());
}

/// Scores each of the first `folds` folds of the tuning half with weights fitted on the others.
pub fn validate(kind: Kind, folds: usize, lists_errors: bool) {
    let lessons = lessons::all(kind == Kind::Ptx);
    let mut tallies: BTreeMap<&str, Tally> = BTreeMap::new();
    let mut similarities: BTreeMap<&str, Vec<f32>> = BTreeMap::new();
    for fold in 0..folds.min(FOLDS) {
        let model = train(&lessons, &|kernel| kernel % FOLDS != fold);
        for (number, lesson) in lessons.iter().enumerate() {
            let count = lesson.kernels.len();
            for (index, kernel) in lesson.kernels.iter().enumerate().skip(fold).step_by(FOLDS) {
                let mut solve = |kind, other| {
                    let aligned = align::solve(&lesson.task(index, other), &model);
                    similarities.entry(kind).or_default().push(match &aligned {
                        Ok(aligned) => aligned.similarity,
                        Err(Refusal::TooDifferent { similarity }) => *similarity,
                        Err(_) => 0.0,
                    });
                    aligned.ok().and_then(|aligned| aligned.source)
                };
                solve("wrong kernel", (index + 1 + number % (count - 1)) % count);
                let table = solve(lesson.kind, index);
                let answer = |offset| Answer::in_table(table.as_ref(), offset);
                let truth = |offset| score::true_line(kernel, offset);
                tallies.entry(lesson.kind).or_default().add_kernel(kernel, truth, answer);
                if lists_errors {
                    list_errors(lesson, number, kernel, answer);
                }
            }
        }
    }
    for (kind, tally) in tallies {
        let Tally { right, top_three, waits, refused, .. } = tally;
        let (share, sure) = (tally.confident_share(), tally.confident_right());
        println!(
            "{kind}: right {right}, top three {top_three}, waits {waits}, \
             confident {share} of which right {sure}, refused {refused}"
        );
    }
    for (kind, mut values) in similarities {
        values.sort_by(f32::total_cmp);
        let spread = [0, 2, 10, 50, 90, 98, 100].map(|at| values[(values.len() - 1) * at / 100]);
        println!("{kind}: similarity at percentiles 0, 2, 10, 50, 90, 98, 100: {spread:.2?}");
    }
}

fn list_errors(
    lesson: &Lesson,
    number: usize,
    kernel: &Function,
    answer: impl Fn(Offset) -> Answer,
) {
    let waits = score::waiting_offsets(kernel);
    for offset in score::scored_offsets(kernel) {
        let (Answer { lines, confidence, .. }, truth) =
            (answer(offset), score::true_line(kernel, offset));
        if truth.is_some() && lines.first() != truth.as_ref() {
            let opcode =
                sass::decode(kernel.arch(), &kernel.code, offset).and_then(|own| own.opcode());
            println!(
                "wrong\t{} {number} {}\t{}\t{offset}\t{}\t{}\t{}\t{:?}\t{confidence:.2}",
                lesson.kind,
                kernel.arch(),
                pcmap_core::names::plain_name(&kernel.name),
                opcode.unwrap_or("?"),
                if waits.contains(&offset) { "wait" } else { "" },
                truth.map_or(0, |line| line.1),
                lines.iter().map(|line| line.1).collect::<Vec<_>>(),
            );
        }
    }
}

/// One routine to learn from.
struct Case<'a> {
    kernel: &'a Function,
    task: &'a Task<'a>,
    pair: &'a RoutinePair<'a>,
    /// For each target node: the reference nodes that count as its match, and its weight.
    answers: Vec<(Vec<u32>, f32)>,
}

fn train(lessons: &[Lesson], is_used: &dyn Fn(usize) -> bool) -> Model {
    let mut tasks = Vec::new();
    for lesson in lessons {
        let used = lesson.kernels.iter().enumerate().filter(|(index, _)| is_used(*index));
        tasks.extend(used.map(|(index, kernel)| (lesson, kernel, lesson.task(index, index))));
    }
    let mut cases = Vec::new();
    for (lesson, kernel, task) in &tasks {
        for pair in &task.pairs {
            cases.push(Case { kernel, task, pair, answers: answers(lesson, kernel, task, pair) });
        }
    }
    let mut matchings: Vec<Matching> = (cases.iter())
        .map(|case| Matching::new(&case.pair.target, &case.pair.reference, case.task.is_ptx()))
        .collect();
    let mut model = Model::default();
    for _ in 0..MATCH_ROUNDS {
        let mut examples = Examples::default();
        cases
            .iter()
            .zip(&matchings)
            .for_each(|(case, matching)| ask_matches(case, matching, &mut examples));
        let network = examples.fit();
        matchings.iter_mut().for_each(|matching| matching.refine(&network));
        model.rounds.push(network);
    }
    let mut all: Vec<(&Case, Lines)> = (cases.iter().zip(&matchings))
        .map(|(case, matching)| (case, Lines::new(matching, &case.pair.origins)))
        .filter(|(_, lines)| lines.similarity >= LEAST_SIMILARITY - 0.1)
        .collect();
    for _ in 0..LINE_ROUNDS {
        let mut examples = Examples::default();
        all.iter().for_each(|(case, lines)| ask_lines(case, lines, &mut examples));
        let network = examples.fit();
        all.iter_mut().for_each(|(_, lines)| lines.refine(&network));
        model.rounds.push(network);
    }
    model
}

/// The tables give lines, not counterparts, so the closest kind of agreement stands in for one.
fn answers(
    lesson: &Lesson,
    kernel: &Function,
    task: &Task,
    pair: &RoutinePair,
) -> Vec<(Vec<u32>, f32)> {
    let outer_lines = |table: &pcmap_core::function::SourceTable,
                       chain: &[pcmap_core::function::TableFrame]| {
        chain[table.user_frame(chain).unwrap_or(0)..]
            .iter()
            .map(|frame| frame.line)
            .collect::<Vec<_>>()
    };
    let theirs: Vec<_> = (pair.origins.iter())
        .map(|origin| {
            Some(outer_lines(&task.table, &task.table.chains[origin.as_ref()?.chain as usize]))
        })
        .collect();
    let opcode = |text: Option<&str>| {
        Some(text?.split_whitespace().find(|word| !word.starts_with('@'))?.to_owned())
    };
    let their_opcodes: Vec<_> = pair.ptx_lines.iter().map(|line| opcode(line.1)).collect();
    let waits = score::waiting_offsets(kernel);
    let answer = |row| {
        let offset = pair.offset_of(row);
        let statement = kernel.ptx.as_ref().and_then(|table| table.row_at(offset));
        let our_opcode = opcode(statement.and_then(|row| row.text.as_deref()));
        let lines = kernel
            .source
            .as_ref()
            .and_then(|table| Some(outer_lines(table, table.chain_at(offset)?)));
        let closeness = |column: usize| {
            let same_class = pair.target.node(row).class == pair.reference.nodes[column].class;
            let same_line = lines.is_some() && theirs[column] == lines;
            let same_statement = match lesson.shares_ptx {
                true => statement.is_some_and(|row| row.line == pair.ptx_lines[column].0),
                false => same_line && our_opcode == their_opcodes[column],
            };
            match (same_statement, same_line, same_class) {
                (true, _, _) if task.is_ptx() => 3,
                (true, _, true) => 3,
                (false, true, true) if !(task.is_ptx() && lesson.shares_ptx) => 2,
                (true, _, false) => 1,
                _ => 0,
            }
        };
        let closeness: Vec<u8> = (0..theirs.len()).map(closeness).collect();
        let closest = closeness.iter().copied().max().unwrap_or(0).max(1);
        let columns =
            (0..).zip(closeness).filter(|(_, own)| *own == closest).map(|(column, _)| column);
        (columns.collect(), if waits.contains(&offset) { WAIT_WEIGHT } else { 1.0 })
    };
    (0..pair.target.size()).map(answer).collect()
}

fn ask_matches(case: &Case, matching: &Matching, examples: &mut Examples) {
    let mut open = 0;
    matching.each_choice(|row, column, evidence| {
        if row != open {
            examples.end_question(case.answers[std::mem::replace(&mut open, row) as usize].1);
        }
        examples.add_choice(evidence, case.answers[row as usize].0.contains(&column));
    });
    examples.end_question(case.answers[open as usize].1);
}

fn ask_lines(case: &Case, lines: &Lines, examples: &mut Examples) {
    let table = &case.task.table;
    let theirs: Vec<_> = table.chains.iter().map(|chain| score::user_line(table, chain)).collect();
    let truths: Vec<_> = (0..case.pair.target.size())
        .map(|row| score::true_line(case.kernel, case.pair.offset_of(row)))
        .collect();
    let mut is_offered = false;
    lines.each_choice(|row, choice, evidence| {
        let truth = truths[row as usize].as_ref();
        match choice {
            Some((_, chain)) => {
                let is_right = truth == Some(&theirs[chain as usize]);
                is_offered |= is_right;
                examples.add_choice(evidence, is_right);
            }
            None => {
                examples.add_choice(evidence, !std::mem::take(&mut is_offered));
                examples.end_question(truth.map_or(0.0, |_| case.answers[row as usize].1));
            }
        }
    });
}
