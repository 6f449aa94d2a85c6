//! Whether a reference is a build of the same source. Each instruction of another kernel, or of another
//! instance of a template, can have a fine match, so only the whole routine tells.

use std::ops::Range;

use foldhash::{HashMap, HashSet};
use pcmap_sass::Class;

use super::graph::{Graph, Node, Token, TokenKind};
use super::lines::Lines;
use super::matching::Matching;
use super::model::network::Network;
use super::model::question::{FEATURES, Question, SHARED_FEATURES, soften};
use super::values::Trust;

/// The network's inputs that can only speak against it. Two for the routine's size come first.
pub const FAULTS: Range<usize> = SHARED_FEATURES + 2..FEATURES;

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
    question.add(soften(target.size() as f32 / 100.0));
    question.add(soften(target.size() as f32 / 1000.0));
    lines.explained.into_iter().for_each(|share| question.add(2.0 * (1.0 - share)));
    question.add(lines.unmatched.mean_around(0, u32::MAX).sqrt());
    question.add(lines.outdone.mean_around(0, u32::MAX).sqrt());
    add_target_faults(lines, &mut question);
    add_reference_faults(lines, &mut question);
    add_surpluses(target, reference, &mut question);
    question.end();
    question
}

/// Each item is from 0, for one that is fine, to 1. A few faults count in a short routine too.
fn add_faults(faults: impl Iterator<Item = f32>, question: &mut Question) {
    let (sum, count) =
        faults.fold((0.0, 0.0), |(sum, count), fault| (sum + fault.max(0.0), count + 1.0));
    question.add(2.0 * (sum / f32::max(count, 1.0)).sqrt());
    question.add(soften(sum / 4.0));
}

/// Some nodes of one side, each with its chain.
struct Nodes(Vec<(u32, Option<u32>)>);

impl Nodes {
    fn only(&self, is_wanted: impl Fn(u32) -> bool) -> Self {
        Self(self.0.iter().copied().filter(|&(at, _)| is_wanted(at)).collect())
    }

    /// By node, and by line. One call of `log` is a hundred nodes that any function may have, and
    /// they would outweigh the few that differ.
    fn add_faults(&self, fault: impl Fn(u32) -> f32, question: &mut Question) {
        let mut worst: HashMap<Option<u32>, f32> = HashMap::default();
        let each = self.0.iter().map(|&(at, chain)| {
            let (fault, worst) = (fault(at), worst.entry(chain).or_default());
            *worst = worst.max(fault);
            fault
        });
        add_faults(each, question);
        // Whole numbers, so that the table's order does not change the sum.
        let sum: u32 = worst.values().map(|fault| (100.0 * fault) as u32).sum();
        question.add(0.2 * (sum as f32 / worst.len().max(1) as f32).sqrt());
    }

    fn add_failures(&self, fails: impl Fn(u32) -> bool, question: &mut Question) {
        self.add_faults(|at| f32::from(fails(at)), question);
    }
}

/// No compiler adds or drops these.
fn has_effect(node: &Node) -> bool {
    use Class::*;
    matches!(
        node.class,
        Store | StoreShared | Atomic | AsyncCopy | Barrier | Mbarrier | Matrix | Shuffle | Call
    )
}

fn add_target_faults(lines: &Lines, question: &mut Question) {
    let matching @ Matching { target, reference, affinity, values, .. } = lines.matching;
    let column = |row| matching.best(row).column;
    let chains = lines.guesses.iter().map(|guesses| guesses.first().map(|best| best.chain));
    let work = Nodes((0..).zip(chains).collect()).only(|row| !target.node(row).class.is_glue());
    let unmatched = |row| 1.0 - matching.mass(row);
    work.add_faults(unmatched, question);
    work.only(|row| has_effect(target.node(row))).add_faults(unmatched, question);
    work.only(|row| target.node(row).class.is_landmark()).add_faults(unmatched, question);
    work.add_failures(|row| affinity.kinship(row, column(row)).fit < 0.3, question);
    let alike = work.only(|row| target.node(row).class == reference.node(column(row)).class);
    alike.add_failures(|row| affinity.target[row as usize].unshared > 0.0, question);
    alike.add_failures(|row| affinity.reference[column(row) as usize].unshared > 0.0, question);
    for kind in [TokenKind::Number, TokenKind::Symbol, TokenKind::Input, TokenKind::Modifier] {
        let differs = |row| affinity.overlap(row, column(row)).target_only[kind as usize] > 0.0;
        alike.add_failures(differs, question);
    }
    let with_result = alike.only(|row| values.ours(row).result_count() > 0);
    let seeing = with_result.only(|row| values.ours(row).trust != Trust::Blind);
    seeing.add_failures(|row| values.hits(row).results == 0, question);
    let accesses = work.only(|row| values.ours(row).address != 0);
    accesses.add_failures(|row| !values.shared(row, column(row)).address, question);
    let tests =
        work.only(|row| target.node(row).class == Class::Branch && values.ours(row).test != 0);
    tests.add_failures(|row| values.columns(row)[3].is_empty(), question);
    work.add_failures(|row| values.ours(row).trust != Trust::Own, question);
    let effects = work.only(|row| has_effect(target.node(row)));
    let has_other_operands = |row| values.hits(row).operands < values.ours(row).operand_count();
    effects.add_failures(has_other_operands, question);
    work.add_failures(|row| values.conditions(row, column(row)).is_opposed, question);
    work.add_faults(|row| 1.0 - lines.agreement[row as usize], question);
    let feeds_other_work = |row| {
        let theirs = reference.node(column(row));
        let follows = |&reader: &u32| {
            let at = column(reader);
            at == column(row)
                || theirs.consumers.contains(&at)
                || theirs.second_consumers.contains(&at)
        };
        !target.node(row).consumers.iter().all(follows)
    };
    let results =
        work.only(|row| target.node(row).class.is_landmark() || has_effect(target.node(row)));
    results.add_failures(feeds_other_work, question);
    let floats = work.only(|row| target.node(row).class.is_float_arithmetic());
    floats.add_failures(|row| affinity.kinship(row, column(row)).fit < 0.3, question);
}

fn add_reference_faults(lines: &Lines, question: &mut Question) {
    let Matching { reference, values, choices, .. } = lines.matching;
    let mut claimed = vec![0.0; reference.nodes.len()];
    for choice in choices.iter().flatten() {
        claimed[choice.column as usize] += choice.probability;
    }
    let missed =
        |at: u32| if values.is_computed[at as usize] { 0.0 } else { 1.0 - claimed[at as usize] };
    let chains = lines.origins.iter().map(|origin| origin.map(|it| it.chain));
    let all = Nodes((0..).zip(chains).collect());
    for is_wanted in [
        has_effect,
        |it: &Node| !it.class.is_glue(),
        |it: &Node| it.class.is_landmark(),
        |it: &Node| it.class.is_float_arithmetic(),
        |it: &Node| it.class == Class::Branch,
    ] {
        all.only(|at| is_wanted(reference.node(at))).add_faults(missed, question);
    }
}

/// What each side has more of, whatever was matched. Inlining and dead code give a surplus to one
/// side. If both have one, something was replaced.
fn add_surpluses(target: &Graph, reference: &Graph, question: &mut Question) {
    let tokens = |graph: &Graph| -> HashSet<Token> {
        let work = graph.nodes.iter().filter(|node| !node.class.is_glue());
        work.flat_map(|node| node.tokens.iter().copied()).collect()
    };
    let (ours, theirs) = (tokens(target), tokens(reference));
    use TokenKind::*;
    for kind in [Number, Symbol, Input, AddressOffset, Modifier] {
        let mut least = usize::MAX;
        for (own, others) in [(&ours, &theirs), (&theirs, &ours)] {
            let own = own.iter().filter(|it| it.kind() == kind as usize);
            least = least.min(own.clone().filter(|it| !others.contains(it)).count());
            add_faults(own.map(|it| f32::from(!others.contains(it))), question);
        }
        question.add(2.0 * soften(least as f32));
    }
    for (ours, theirs) in [(target, reference), (reference, target)] {
        let is_telling = |node: &Node| node.class.is_landmark() || node.class.is_float_arithmetic();
        let classes = ours.by_class.iter().zip(&theirs.by_class);
        let telling =
            classes.filter(|(own, _)| own.first().is_some_and(|&at| is_telling(ours.node(at))));
        add_faults(telling.clone().map(|(_, others)| f32::from(others.is_empty())), question);
        let lacking = telling.map(|(own, others)| 1.0 - others.len() as f32 / own.len() as f32);
        add_faults(lacking, question);
        question.add((ours.size() as f32 / theirs.size() as f32).ln().clamp(0.0, 2.0));
    }
}

#[cfg(test)]
mod tests {
    use super::super::model::{PTX_MODEL, SASS_MODEL};
    use super::*;

    #[test]
    fn no_fault_makes_a_reference_likelier() {
        for model in [&PTX_MODEL, &SASS_MODEL] {
            let (mut features, mut answers) = (vec![0.0; 2 + FAULTS.len()], Vec::new());
            features[..2].fill(0.5);
            for step in 0..2000 {
                let mut question = Question::default();
                question.start();
                question.start_choice();
                features.iter().for_each(|&feature| question.add(feature));
                question.end();
                let mut probabilities = Vec::new();
                model.gate.answer(&question, &mut probabilities);
                answers.push(probabilities[0]);
                features[2 + 37 * step % FAULTS.len()] += 0.1;
            }
            assert!(answers.is_sorted_by(|before, after| after - before < 1e-5));
            assert!(answers[0] > 0.9 && answers[1999] < 0.01);
        }
    }
}
