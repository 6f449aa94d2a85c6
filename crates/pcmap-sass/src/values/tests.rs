//! Cases that the kernels in `tests/` do not reach. The words are sm_90's, as cuobjdump shows them.

use super::graph::{Node, ValueGraph};
use super::*;
use crate::{Code, Layout, Sm};

const UMOV: (u128, &str) = (0x000fe200_00000000_00000007_00047882, "UMOV UR4, 0x7");
const R2UR: (u128, &str) = (0x000fe200_000e0000_00000000_020402ca, "@P0 R2UR UR4, R2");
const LDS: (u128, &str) = (0x000fe200_08000800_00001004_ff007984, "LDS R0, [UR4+0x10]");
const R2P: (u128, &str) = (0x000fe200_00000000_000000ff_02007804, "R2P PR, R2");

fn code(words: &[(u128, &str)], layout: &Layout) -> Code {
    let bytes: Vec<_> = words.iter().flat_map(|(word, _)| word.to_le_bytes()).collect();
    let code = Code::new(Sm(90), &bytes, layout);
    for (instruction, (_, text)) in code.instructions.iter().zip(words) {
        assert_eq!(instruction.text().as_deref(), Some(*text));
    }
    code
}

fn run(words: &[(u128, &str)], given: Register, value: u32) -> Thread {
    let mut thread = Thread::default();
    thread.set(given, Value::Known(value));
    for instruction in &code(words, &Layout::default()).instructions {
        thread.step(instruction, &|_| None);
    }
    thread
}

#[test]
fn other_lanes_may_write_a_uniform_register_where_this_one_does_not() {
    let thread = run(&[UMOV, R2UR], Register::Predicate(0), 0);
    assert_eq!(*thread.get(Register::Uniform(4)), Value::Unknown);

    let code = code(&[UMOV, R2UR, LDS], &Layout::default());
    let graph = ValueGraph::new(&code);
    let traced = graph.node(graph.operand(Offset(0x20), Register::Uniform(4)));
    assert_eq!(*traced, Node::Opaque { at: Offset(0x10) });
}

#[test]
fn an_address_that_the_loader_patches_is_unknown() {
    for (relocated, expected) in [(vec![], Some(0x17)), (vec![Offset(0x10)], None)] {
        let code = code(&[UMOV, LDS], &Layout { relocated, ..Layout::default() });
        let memory = code.instructions[1].effects().memory().unwrap();
        let graph = ValueGraph::new(&code);
        assert_eq!(graph.known(graph.address(Offset(0x10), memory).low), expected);
    }
}

#[test]
fn without_a_mask_all_predicates_are_unpacked() {
    let thread = run(&[R2P], Register::General(2), 0x41);
    let predicates = [0, 1, 6].map(|number| thread.get(Register::Predicate(number)).known());
    assert_eq!(predicates, [Some(1), Some(0), Some(1)]);
}
