//! What a thread's registers still tell of an instruction that it has run on from.

use foldhash::HashMap;

use super::{Node, NodeId, ValueGraph};
use crate::flow::Passed;
use crate::values::Source;
use crate::{Code, Offset, Register};

impl ValueGraph {
    /// Those of [`ValueGraph::registers_at`] whose nodes have been given no new number by what the
    /// thread has `passed`.
    pub fn registers_since(
        &self,
        code: &Code,
        at: Offset,
        passed: &Passed<Offset>,
    ) -> Vec<(Register, NodeId)> {
        let (mut registers, mut known) = (self.registers_at(code, at), HashMap::default());
        registers.retain(|&(_, node)| !self.is_renewed(node, passed, &mut known));
        registers
    }

    fn is_renewed(
        &self,
        id: NodeId,
        passed: &Passed<Offset>,
        known: &mut HashMap<NodeId, bool>,
    ) -> bool {
        if let Some(&is_renewed) = known.get(&id) {
            return is_renewed;
        }
        let is_renewed = match *self.node(id) {
            Node::Join { at, .. } => passed.entered.contains(&at),
            Node::Opaque { at }
            | Node::Elected { at }
            | Node::Source(Source::Load { at, .. } | Source::Clock { at, .. }) => {
                passed.run.contains(&at) || passed.entered.contains(&at)
            }
            ref node => node.operands().into_iter().any(|it| self.is_renewed(it, passed, known)),
        };
        known.insert(id, is_renewed);
        is_renewed
    }
}
