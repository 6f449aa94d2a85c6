//! The decoder and its control-flow graph on the functions of committed builds.

use pcmap_core::internal::{BinaryExt, Cache, Filter, Function};
use pcmap_core::{Binary, Offset, Query};
use pcmap_sass::flow::ControlFlow;
use pcmap_sass::{Flow, Strength};
use pcmap_testkit::repo;

fn function(path: &str, kernel: &str) -> Function {
    let binary = Binary::open(repo(path)).unwrap();
    let mut query = Query::default();
    query.kernel = Some(kernel.to_owned());
    let selection = binary.select(&Filter::from(&query), &Cache::default()).unwrap();
    binary.function(&selection.functions[0], &Cache::default()).unwrap()
}

fn successors_at(flow: &ControlFlow, offset: u64) -> Vec<u64> {
    let block = &flow.blocks[flow.block_at(Offset(offset)).unwrap()];
    block.successors.iter().map(|&next| flow.blocks[next].range.start.0).collect()
}

#[test]
fn a_poll_is_decoded_and_found_as_a_loop() {
    let relax = function("examples/spin", "relax");
    let at = |offset| relax.decode(Offset(offset)).unwrap();
    assert_eq!(
        (at(0x1e0).opcode(), at(0x1e0).effects().strength()),
        (Some("LDG"), Some(Strength::System))
    );
    assert_eq!((at(0x210).flow(), at(0x210).target()), (Flow::Branch, Some(Offset(0x1e0))));
    assert_eq!(at(0x210).guard().unwrap().to_string(), "@!P1");
    assert_eq!(at(0x250).effects().memory().unwrap().offset, -4);
    assert_eq!(relax.decode(Offset(0x218)), None);
    assert_eq!(relax.decode(Offset(relax.size())), None);

    let flow = relax.analyze().flow;
    assert_eq!(flow.loops.len(), 1, "the branch to itself at the end is unreachable");
    assert_eq!(flow.blocks[flow.loops.raw[0].header].range, Offset(0x1e0)..Offset(0x220));
    assert_eq!(successors_at(&flow, 0x210), [0x220, 0x1e0]);
    assert!(flow.is_reachable(Offset(0x290)) && !flow.is_reachable(Offset(0x2a0)));
}

#[test]
fn a_call_goes_on_after_itself_and_a_jump_table_to_its_cases() {
    let flow = function("tests/fixtures/map/basic.sm_90.cubin", "caller").analyze().flow;
    assert_eq!(successors_at(&flow, 0x60), [0x70]);
    assert_eq!(flow.blocks.raw[0].callee, flow.block_at(Offset(0xc0)));
    assert!(successors_at(&flow, 0x100).is_empty());

    let flow = function("tests/fixtures/map/basic.sm_90.cubin", "branchy").analyze().flow;
    let mut cases = successors_at(&flow, 0x90);
    cases.sort_unstable();
    assert_eq!(cases, [0xa0, 0xf0, 0x1d0]);
}
