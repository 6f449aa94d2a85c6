//! Where the two runs part. One changed statement leaves nearly every match intact, but no compiler
//! makes another result of the same operands.

use pcmap_sass::Class;

use super::faults::{Nodes, has_effect};
use crate::recover::align::graph::Node;
use crate::recover::align::matching::Matching;
use crate::recover::align::values::Trust;

fn is_comparison(node: &Node) -> bool {
    matches!(node.class, Class::Compare | Class::FloatCompare)
}

/// `work` has the target's nodes that are no glue.
pub fn add_target_faults(matching: &Matching, work: &Nodes, features: &mut Vec<f32>) {
    let Matching { target, values, .. } = matching;
    let column = |row| matching.best(row).column;
    let seeing = work.only(|row| values.ours(row).trust != Trust::Blind);
    let computing =
        seeing.only(|row| values.ours(row).result_count() > 0 && matching.is_of_same_class(row));
    computing.add_failures(|row| values.hits(row).results == 0, features);
    let has_known_operands = |row| values.hits(row).operands == values.ours(row).operand_count();
    let floats = computing.only(|row| target.node(row).class.is_float_arithmetic());
    floats.add_failures(|row| has_known_operands(row) && values.hits(row).results == 0, features);
    let has_other_test = |row| values.ours(row).test != 0 && values.columns(row)[3].is_empty();
    let comparisons = seeing.only(|row| is_comparison(target.node(row)));
    comparisons.add_failures(|row| has_known_operands(row) && has_other_test(row), features);
    work.only(|row| target.node(row).class == Class::Branch).add_failures(has_other_test, features);

    let accesses = work.only(|row| values.ours(row).address != 0);
    accesses.add_failures(|row| !values.shared(row, column(row)).address, features);
    let effects = work.only(|row| has_effect(target.node(row)));
    effects.add_failures(|row| !has_known_operands(row), features);
    work.add_failures(|row| values.ours(row).trust != Trust::Own, features);
    let is_opposed = |row| values.conditions(row, column(row)).is_opposed;
    work.add_failures(is_opposed, features);
    // ptxas would not move a result to the other arm of a branch.
    let shares_result = |row| values.shared(row, column(row)).results > 0;
    computing.only(shares_result).add_failures(is_opposed, features);
}

/// The same for the reference.
pub fn add_reference_faults(matching: &Matching, work: &Nodes, features: &mut Vec<f32>) {
    let Matching { reference, values, .. } = matching;
    let [is_reached, _, is_accessed, is_tested] = values.reached();
    let has_result = |at: u32| values.theirs(at).result_count() > 0;
    // A product may be fused into what reads it.
    let is_given = |&at: &u32| {
        is_reached[at as usize]
            || !has_result(at)
            || reference.node(at).class == Class::FloatMultiply
    };
    let is_fed = |at: u32| reference.node(at).producers.iter().all(is_given);
    let fed = work.only(is_fed);
    let leads_nowhere = |at: u32| {
        let mut readers = reference.node(at).consumers.iter();
        !values.is_computed[at as usize] && !readers.any(|&it| is_reached[it as usize])
    };
    for is_float in [true, false] {
        let is_wanted = |at| reference.node(at).class.is_float_arithmetic() == is_float;
        fed.only(|at| has_result(at) && is_wanted(at)).add_failures(leads_nowhere, features);
    }
    let sums =
        work.only(|at| matches!(reference.node(at).class, Class::FloatAdd | Class::FloatFma));
    sums.add_failures(|at| has_result(at) && !values.is_computed[at as usize], features);
    let comparisons = fed.only(|at| is_comparison(reference.node(at)));
    comparisons.add_failures(|at| values.theirs(at).test != 0 && !is_tested[at as usize], features);
    let accesses = fed.only(|at| values.theirs(at).address != 0);
    accesses.add_failures(|at| !is_accessed[at as usize], features);
    let outputs =
        work.only(|at| has_effect(reference.node(at)) || reference.node(at).class == Class::Exit);
    outputs.add_failures(|at| !is_fed(at), features);
}
