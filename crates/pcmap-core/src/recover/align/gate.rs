//! Whether a reference is a build of the same source. Each instruction of another kernel, or of another
//! instance of a template, can have a fine match, so only the whole routine tells.

use foldhash::HashSet;
use pcmap_sass::Class;

use super::graph::{Graph, Node, Token, TokenKind};
use super::lines::Lines;
use super::matching::Matching;
use super::model::network::Network;
use super::model::question::{Question, soften};
use super::values::Trust;

/// The probability that it is.
pub fn is_same_source(lines: &Lines, network: &Network) -> f32 {
    let mut probabilities = Vec::new();
    network.answer(&question(lines), &mut probabilities);
    probabilities[0]
}

/// Its one choice is "the same source".
pub fn question(lines: &Lines) -> Question {
    let Matching { target, reference, .. } = lines.matching;
    let mut question = Question::default();
    question.start();
    question.start_choice();
    lines.explained.into_iter().for_each(|share| question.add(2.0 * (1.0 - share)));
    question.add(lines.unmatched.mean_around(0, u32::MAX).sqrt());
    question.add(lines.outdone.mean_around(0, u32::MAX).sqrt());
    question.add(soften(target.size() as f32 / 100.0));
    add_target_faults(lines.matching, &mut question);
    add_reference_faults(lines.matching, &mut question);
    for (ours, theirs) in [(target, reference), (reference, target)] {
        add_surplus(ours, theirs, &mut question);
    }
    question.end();
    question
}

/// Each item is from 0, for a node that is fine, to 1. A few faults count in a short routine too.
fn add_faults(faults: impl Iterator<Item = f32>, question: &mut Question) {
    let (sum, count) =
        faults.fold((0.0, 0.0), |(sum, count), fault| (sum + fault.max(0.0), count + 1.0));
    question.add(2.0 * (sum / f32::max(count, 1.0)).sqrt());
    question.add(soften(sum / 4.0));
}

fn add_failures(failures: impl Iterator<Item = bool>, question: &mut Question) {
    add_faults(failures.map(|it| f32::from(u8::from(it))), question);
}

fn nodes_of(
    graph: &Graph,
    is_wanted: impl Fn(&Node) -> bool + Clone,
) -> impl Iterator<Item = u32> + Clone {
    (0..graph.size()).filter(move |&at| is_wanted(graph.node(at)))
}

/// No compiler adds or drops these.
fn has_effect(node: &Node) -> bool {
    use Class::*;
    matches!(
        node.class,
        Store | StoreShared | Atomic | AsyncCopy | Barrier | Mbarrier | Matrix | Shuffle | Call
    )
}

fn add_target_faults(matching: &Matching, question: &mut Question) {
    let Matching { target, reference, affinity, values, .. } = matching;
    let column = |row| matching.best(row).column;
    add_faults(nodes_of(target, has_effect).map(|row| 1.0 - matching.mass(row)), question);
    add_faults(
        nodes_of(target, |it| it.class.is_landmark()).map(|row| 1.0 - matching.mass(row)),
        question,
    );
    let work = nodes_of(target, |it| !it.class.is_glue());
    add_failures(work.clone().map(|row| affinity.kinship(row, column(row)).fit < 0.3), question);
    let alike =
        work.clone().filter(|&row| target.node(row).class == reference.node(column(row)).class);
    add_failures(alike.clone().map(|row| affinity.target[row as usize].unshared > 0.0), question);
    add_failures(
        alike.clone().map(|row| affinity.reference[column(row) as usize].unshared > 0.0),
        question,
    );
    for kind in [TokenKind::Number, TokenKind::Input, TokenKind::Modifier] {
        let differs = |row| affinity.overlap(row, column(row)).target_only[kind as usize] > 0.0;
        add_failures(alike.clone().map(differs), question);
    }
    let with_result = alike.filter(|&row| values.ours(row).result_count() > 0);
    let seeing = with_result.filter(|&row| values.ours(row).trust != Trust::Blind);
    add_failures(seeing.map(|row| values.hits(row).results == 0), question);
    let accesses = work.clone().filter(|&row| values.ours(row).address != 0);
    add_failures(accesses.map(|row| !values.shared(row, column(row)).address), question);
    let tests = work
        .clone()
        .filter(|&row| target.node(row).class == Class::Branch && values.ours(row).test != 0);
    add_failures(tests.map(|row| values.columns(row)[3].is_empty()), question);
    add_failures(work.map(|row| values.ours(row).trust != Trust::Own), question);
}

fn add_reference_faults(matching: &Matching, question: &mut Question) {
    let Matching { reference, values, .. } = matching;
    let mut claimed = vec![0.0; reference.nodes.len()];
    for choice in matching.choices.iter().flatten() {
        claimed[choice.column as usize] += choice.probability;
    }
    let is_float = |node: &Node| node.class.is_float_arithmetic();
    for is_wanted in [
        has_effect,
        |it: &Node| it.class.is_landmark(),
        is_float,
        |it: &Node| it.class == Class::Branch,
    ] {
        let missed = |at: u32| {
            if values.is_computed[at as usize] { 0.0 } else { 1.0 - claimed[at as usize] }
        };
        add_faults(nodes_of(reference, is_wanted).map(missed), question);
    }
}

/// What one side has more of, whatever was matched.
fn add_surplus(ours: &Graph, theirs: &Graph, question: &mut Question) {
    let tokens = |graph: &Graph| -> HashSet<Token> {
        let work = graph.nodes.iter().filter(|node| !node.class.is_glue());
        work.flat_map(|node| node.tokens.iter().copied()).collect()
    };
    let (own, others) = (tokens(ours), tokens(theirs));
    for kind in [TokenKind::Number, TokenKind::Input, TokenKind::AddressOffset, TokenKind::Modifier]
    {
        add_failures(
            own.iter().filter(|it| it.kind() == kind as usize).map(|it| !others.contains(it)),
            question,
        );
    }
    let is_telling = |node: &Node| node.class.is_landmark() || node.class.is_float_arithmetic();
    let classes = ours.by_class.iter().zip(&theirs.by_class);
    let telling =
        classes.filter(|(own, _)| own.first().is_some_and(|&at| is_telling(ours.node(at))));
    add_failures(telling.clone().map(|(_, others)| others.is_empty()), question);
    add_faults(telling.map(|(own, others)| 1.0 - others.len() as f32 / own.len() as f32), question);
    question.add((ours.size() as f32 / theirs.size() as f32).ln().clamp(0.0, 2.0));
}
