//! Nodes with no match, or with one that is unlike them.

use pcmap_sass::Class;

use super::faults::{Nodes, has_effect};
use crate::recover::align::graph::{Node, TokenKind};
use crate::recover::align::lines::Lines;
use crate::recover::align::matching::Matching;

/// `work` has the target's nodes that are no glue.
pub fn add_target_faults(lines: &Lines, work: &Nodes, features: &mut Vec<f32>) {
    let matching @ Matching { target, reference, affinity, .. } = lines.matching;
    let column = |row| matching.best(row).column;
    let unmatched = |row| 1.0 - matching.mass(row);
    work.add_faults(unmatched, features);
    work.only(|row| has_effect(target.node(row))).add_faults(unmatched, features);
    work.only(|row| target.node(row).class.is_landmark()).add_faults(unmatched, features);
    let is_unlike = |row| affinity.kinship(row, column(row)).fit < 0.3;
    work.add_failures(is_unlike, features);
    work.only(|row| target.node(row).class.is_float_arithmetic()).add_failures(is_unlike, features);

    let alike = work.only(|row| matching.is_of_same_class(row));
    alike.add_failures(|row| affinity.target[row as usize].unshared > 0.0, features);
    alike.add_failures(|row| affinity.reference[column(row) as usize].unshared > 0.0, features);
    let differences = |row| affinity.overlap(row, column(row)).target_only.map(|it| it > 0.0);
    let differences: Vec<_> = (0..target.size()).map(differences).collect();
    for kind in [TokenKind::Number, TokenKind::Symbol, TokenKind::Input, TokenKind::Modifier] {
        alike.add_failures(|row| differences[row as usize][kind as usize], features);
    }

    work.add_faults(|row| 1.0 - lines.agreement[row as usize], features);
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
    let is_telling = |node: &Node| node.class.is_landmark() || has_effect(node);
    work.only(|row| is_telling(target.node(row))).add_failures(feeds_other_work, features);
}

/// The same for the reference.
pub fn add_reference_faults(lines: &Lines, work: &Nodes, features: &mut Vec<f32>) {
    let Matching { reference, values, choices, .. } = lines.matching;
    let mut claimed = vec![0.0; reference.nodes.len()];
    for choice in choices.iter().flatten() {
        claimed[choice.column as usize] += choice.probability;
    }
    let missed =
        |at: u32| if values.is_computed[at as usize] { 0.0 } else { 1.0 - claimed[at as usize] };
    work.add_faults(missed, features);
    for is_wanted in [
        has_effect,
        |it: &Node| it.class.is_landmark(),
        |it: &Node| it.class.is_float_arithmetic(),
        |it: &Node| it.class == Class::Branch,
    ] {
        work.only(|at| is_wanted(reference.node(at))).add_faults(missed, features);
    }
}
