//! The waits that give up after a time, or after some rounds, and then stop the kernel.

use pcmap_core::Offset;
use pcmap_sass::values::graph::{Node, NodeId};
use pcmap_sass::values::{Operator, Source, Test};
use pcmap_sass::{Decoded, Flow, INSTRUCTION_SIZE};

use super::{Activity, DecodedFunction};

/// Blocks between the test and the trap, as for a `printf` of what was awaited.
const LONGEST_WAY_OUT: usize = 12;
const MOST_NODES: usize = 200;

/// An instruction that decides whether a thread comes to a trap.
#[derive(Clone, Copy, Debug)]
pub struct Decider<'a> {
    instruction: &'a Decoded,
    /// Whether it leads there when it takes effect, or else when it does not.
    leads_if_taken: bool,
}

/// What a node is taken to come out as.
type Assumption<'a> = &'a dyn Fn(NodeId) -> Option<bool>;

impl DecodedFunction {
    /// The nearest ones before the instruction at `stop`.
    pub fn deciders(&self, stop: Offset) -> Vec<Decider<'_>> {
        let (section, flow) = (&self.section, &self.section.flow);
        if let Some(instruction) = section.at(stop).filter(|it| it.guard().is_some()) {
            return vec![Decider { instruction, leads_if_taken: true }];
        }
        let (mut found, mut pending) = (Vec::new(), Vec::from_iter(flow.block_at(stop)));
        for _ in 0..LONGEST_WAY_OUT {
            let Some(block) = pending.pop().map(|block| &flow.blocks[block]) else { break };
            for &before in &block.predecessors {
                match section.instructions_of(before).last().filter(|it| is_fork(it)) {
                    Some(instruction) => found.push(Decider {
                        instruction,
                        leads_if_taken: instruction.target() == Some(block.range.start),
                    }),
                    None => pending.push(before),
                }
            }
        }
        found
    }

    /// The wait whose timeout takes a thread this way.
    pub fn wait_given_up_by(&self, decider: Decider<'_>) -> Option<Activity> {
        let tests = self.tested_by(decider.instruction);
        let by_timer = tests.iter().find_map(|&node| self.wait_timed_by(node));
        // The loop may end either way, and the code after it ask whether the word has come.
        by_timer.or_else(|| tests.iter().find_map(|&node| self.unanswered_wait(decider, node)))
    }

    /// All that goes into an instruction's conditions.
    fn tested_by(&self, fork: &Decoded) -> Vec<NodeId> {
        let graph = self.section.values();
        let roots = fork.effects().tested().map(|it| graph.operand(fork.offset, it));
        let operands = |id| graph.node(id).operands();
        graph.slice(&Vec::from_iter(roots), MOST_NODES, operands).unwrap_or_default()
    }

    /// The wait in whose rounds this node reads a clock, counts or doubles.
    fn wait_timed_by(&self, node: NodeId) -> Option<Activity> {
        use Operator::{Add, Multiply, Select, ShiftLeft};
        let graph = self.section.values();
        let grows = |&next: &NodeId| matches!(graph.node(next), Node::Apply(Add | Multiply | ShiftLeft, terms) if terms.contains(&node));
        let counts = |input: &NodeId| match graph.node(*input) {
            Node::Apply(Select, arms) => arms[1..].iter().any(grows),
            _ => grows(input),
        };
        match *graph.node(node) {
            Node::Source(Source::Clock { at, .. }) => self.spin_at(at),
            Node::Join { at, ref inputs, .. } if inputs.iter().any(counts) => self.spin_at(at),
            _ => None,
        }
    }

    /// The wait with a timeout that ends when `test` comes out one way, while `decider` leads to the
    /// trap only if it comes out the other.
    fn unanswered_wait(&self, decider: Decider<'_>, test: NodeId) -> Option<Activity> {
        let (section, graph) = (&self.section, self.section.values());
        let read_of = |node| match *graph.node(node) {
            Node::Source(Source::Load { at, word }) => Some((section.at(at)?, word)),
            _ => None,
        };
        let is_same_read = |a: &Decoded, b: &Decoded| a == b || section.share_address(a, b);
        let is_same = |a: NodeId, b: NodeId| {
            let reads = read_of(a).zip(read_of(b));
            a == b || reads.is_some_and(|(a, b)| a.1 == b.1 && is_same_read(a.0, b.0))
        };
        // An mbarrier's wait gives the predicate itself.
        let (read, _) = graph.node(test).operands().into_iter().chain([test]).find_map(read_of)?;
        let earlier = section.instructions.iter().rev().filter(|it| it.offset <= read.offset);
        let anchors = earlier.take(MOST_NODES).filter(|it| is_same_read(it, read));
        let mut spins = anchors.filter_map(|it| Some((it.offset, self.spin_of(it.offset)?)));
        let (anchor, spin) = spins.next()?;
        let lasts = spin.blocks.iter().filter_map(|&block| section.instructions_of(block).last());
        let forks = Vec::from_iter(lasts.filter(|it| is_fork(it)));
        let mut tests = forks.iter().flat_map(|fork| self.tested_by(fork));
        tests.any(|it| self.wait_timed_by(it).is_some()).then_some(())?;

        let is_inside = |at| section.flow.block_at(at).is_some_and(|it| spin.blocks.contains(&it));
        let means_arrival = |outcome: bool| {
            let assume = |node| match (graph.node(node), graph.node(test)) {
                (
                    &Node::Apply(Operator::Compare { test: own, .. }, ref left),
                    &Node::Apply(Operator::Compare { test: other, .. }, ref right),
                ) if left.iter().zip(right).all(|(&a, &b)| is_same(a, b)) => {
                    (own == other || own == other.negated()).then_some((own == other) == outcome)
                }
                _ => is_same(node, test).then_some(outcome),
            };
            let leaves = |fork: &&Decoded| match self.is_taken(fork, &assume) {
                Some(true) => !fork.target().is_some_and(is_inside),
                Some(false) => !is_inside(Offset(fork.offset.0 + INSTRUCTION_SIZE)),
                None => false,
            };
            forks.iter().any(leaves)
                && self.is_taken(decider.instruction, &assume) == Some(!decider.leads_if_taken)
        };
        let is_after = !is_inside(decider.instruction.offset);
        self.spin_at(anchor).filter(|_| is_after && (means_arrival(true) || means_arrival(false)))
    }

    fn is_taken(&self, fork: &Decoded, assume: Assumption<'_>) -> Option<bool> {
        let holds = |condition: &pcmap_sass::Guard| {
            let node = self.section.values().operand(fork.offset, condition.register()?);
            Some(self.truth(node, assume, LONGEST_WAY_OUT)? != condition.is_negated)
        };
        combine(fork.effects().conditions.iter().map(holds), false)
    }

    /// A predicate's value, where the assumption decides it.
    fn truth(&self, node: NodeId, assume: Assumption<'_>, depth: usize) -> Option<bool> {
        let (graph, depth) = (self.section.values(), depth.checked_sub(1)?);
        let of = |&operand: &NodeId| self.truth(operand, assume, depth);
        assume(node).or_else(|| match graph.node(node) {
            &Node::Known(number) => Some(number != 0),
            Node::Apply(Operator::And, all) => combine(all.iter().map(of), false),
            Node::Apply(Operator::Or, all) => combine(all.iter().map(of), true),
            Node::Apply(Operator::Compare { test: Test::Equal, .. }, pair) => {
                graph.known(pair[1]).filter(|&it| it == 0).and(of(&pair[0]).map(|it| !it))
            }
            _ => None,
        })
    }
}

fn is_fork(instruction: &Decoded) -> bool {
    matches!(instruction.flow(), Flow::Branch | Flow::Exit)
        && instruction.effects().is_conditional()
}

/// An "or" if true is `decisive`, and else an "and", of values that may not be known.
fn combine(values: impl Iterator<Item = Option<bool>>, decisive: bool) -> Option<bool> {
    let values = Vec::from_iter(values);
    match values.contains(&Some(decisive)) {
        true => Some(decisive),
        false => (!values.contains(&None)).then_some(!decisive),
    }
}
