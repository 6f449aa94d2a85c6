//! The score itself must be able to fail.

use pcmap_accuracy::build::functions_in;
use pcmap_accuracy::score::{self, Answer, Tally};
use pcmap_testkit::fixture;

use crate::fixtures::named;

#[test]
fn wrong_and_missing_answers_count_against_it() {
    let kernels = functions_in(&fixture("map/basic.sm_90.cubin"));
    let kernel = named(&kernels, "one_line");
    let truth = |offset| score::Truth::in_table(kernel, offset);
    let tally_of = |answer: &dyn Fn(_) -> Answer| {
        let mut tally = Tally::default();
        tally.add_function(kernel, truth, answer);
        tally
    };
    let own = tally_of(&|offset| Answer::in_table(kernel.source.as_ref(), offset));
    assert_eq!((own.right.percent(), own.exact.percent()), (100.0, 100.0));

    let second_best = tally_of(&|offset| Answer {
        lines: vec![score::line("other.cu", 1), score::table_line(kernel, offset).unwrap()],
        confidence: 1.0,
        is_exact: true,
        ..Answer::default()
    });
    assert_eq!((second_best.exact.percent(), second_best.top_three.percent()), (0.0, 100.0));

    let other_callers = tally_of(&|offset| {
        let mut answer = Answer::in_table(kernel.source.as_ref(), offset);
        answer.chain.push(score::line("other.cu", 1));
        answer
    });
    assert_eq!((other_callers.right.percent(), other_callers.waits.percent()), (100.0, 0.0));

    let silent = tally_of(&|_| Answer::default());
    assert_eq!((silent.right.hits, silent.right.total), (0, own.right.total));
    assert_eq!(silent.refused.percent(), 100.0);
}

#[test]
fn accesses_and_the_branches_of_polls_must_have_their_whole_chain() {
    let kernels = functions_in(&fixture("map/basic.sm_90.cubin"));
    let kernel = named(&kernels, "one_line");
    let opcode = |offset| kernel.decode(offset)?.opcode();
    let mut opcodes: Vec<_> =
        score::waits_and_accesses(kernel).into_iter().filter_map(opcode).collect();
    opcodes.sort_unstable();
    assert_eq!(opcodes, ["BRA", "BRA", "LDG", "LDG", "LDG", "LDG", "LDG", "STG", "STG"]);
}
