//! The waits that give up after a time, or after some rounds, and then stop the kernel.

use pcmap_core::Offset;
use pcmap_sass::values::graph::{Node, NodeId};
use pcmap_sass::values::{Operator, Source};
use pcmap_sass::{Decoded, Flow};

use super::{Activity, DecodedFunction};

/// Blocks between the test and the trap, as for a `printf` of what was awaited.
const LONGEST_WAY_OUT: usize = 12;
const MOST_NODES: usize = 200;

impl DecodedFunction {
    /// The wait whose timeout leads to the trap, or the failed `assert`, at `stop`.
    pub fn wait_given_up_at(&self, stop: Offset) -> Option<Activity> {
        let tests = Vec::from_iter(self.deciders(stop).flat_map(|it| self.tested_by(it)));
        let by_timer = tests.iter().find_map(|&node| self.wait_timed_by(node));
        // The loop may end either way, and the code after it ask whether the word has come.
        by_timer.or_else(|| tests.iter().find_map(|&node| self.timed_wait_that_tests(node)))
    }

    /// The nearest instructions that decide whether a thread runs the one at `stop`.
    fn deciders(&self, stop: Offset) -> impl Iterator<Item = &Decoded> {
        let (section, flow) = (&self.section, &self.section.flow);
        let mut found = Vec::from_iter(section.at(stop).filter(|it| it.guard().is_some()));
        let mut pending = Vec::from_iter(flow.block_at(stop).filter(|_| found.is_empty()));
        for _ in 0..LONGEST_WAY_OUT {
            let Some(block) = pending.pop() else { break };
            for &before in &flow.blocks[block].predecessors {
                let decides = |last: &&Decoded| {
                    matches!(last.flow(), Flow::Branch | Flow::Exit)
                        && last.effects().is_conditional()
                };
                match section.instructions_of(before).last().filter(decides) {
                    Some(last) => found.push(last),
                    None => pending.push(before),
                }
            }
        }
        found.into_iter()
    }

    /// All that goes into an instruction's conditions.
    fn tested_by(&self, decider: &Decoded) -> Vec<NodeId> {
        let graph = self.section.values();
        let roots = decider.effects().tested().map(|it| graph.operand(decider.offset, it));
        let operands = |id| graph.node(id).operands();
        graph.slice(&Vec::from_iter(roots), MOST_NODES, operands).unwrap_or_default()
    }

    /// The wait in whose rounds this node reads a clock or counts.
    fn wait_timed_by(&self, node: NodeId) -> Option<Activity> {
        let graph = self.section.values();
        let adds = |&next: &NodeId| matches!(graph.node(next), Node::Apply(Operator::Add, terms) if terms.contains(&node));
        let counts = |input: &NodeId| match graph.node(*input) {
            Node::Apply(Operator::Select, arms) => arms[1..].iter().any(adds),
            _ => adds(input),
        };
        match *graph.node(node) {
            Node::Source(Source::Clock { at, .. }) => self.spin_at(at),
            Node::Join { at, ref inputs, .. } if inputs.iter().any(counts) => self.spin_at(at),
            _ => None,
        }
    }

    /// The wait with a timeout that has this comparison of its word as an exit test.
    fn timed_wait_that_tests(&self, node: NodeId) -> Option<Activity> {
        let graph = self.section.values();
        let compared = match graph.node(node) {
            Node::Apply(Operator::Compare { .. }, compared) => &compared[..],
            // An mbarrier's wait gives the predicate itself.
            Node::Source(Source::Load { .. }) => &[node],
            _ => return None,
        };
        let read = compared.iter().find_map(|&it| match *graph.node(it) {
            Node::Source(Source::Load { at, .. }) => Some(at),
            _ => None,
        })?;
        let wait = self.spin_at(read).filter(|wait| wait.anchor == read)?;
        let blocks = self.spin_of(read)?.blocks.iter();
        let exits = blocks.filter_map(|&block| self.section.instructions_of(block).last());
        let tests = Vec::from_iter(exits.flat_map(|exit| self.tested_by(exit)));
        let is_same = |&test: &NodeId| graph.node(test).operands()[..] == *compared;
        let is_predicate = compared == [node] && wait.wait == crate::report::Wait::Mbarrier;
        let is_timed = tests.iter().any(|&test| self.wait_timed_by(test).is_some());
        (is_timed && (is_predicate || tests.iter().any(is_same))).then_some(wait)
    }
}
