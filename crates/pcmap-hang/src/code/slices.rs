//! Backward slices: the instructions of a loop that some registers depend on.

use pcmap_core::Offset;
use pcmap_sass::flow::BlockId;
use pcmap_sass::{Decoded, Register};
use petgraph::algo::is_cyclic_directed;
use petgraph::graphmap::DiGraphMap;

use super::section::Section;

#[derive(Debug, Default)]
pub struct Slice {
    /// An edge leads from each member to those that it reads.
    pub members: DiGraphMap<Offset, ()>,
    /// Some value comes from an earlier round.
    pub is_carried: bool,
}

impl Slice {
    pub fn contains(&self, instruction: &Decoded) -> bool {
        self.members.contains_node(instruction.offset)
    }

    /// Whether a value feeds on itself, as a counter or a chased pointer does.
    pub fn has_cycle(&self) -> bool {
        is_cyclic_directed(&self.members)
    }

    /// Adds all in a loop that `registers` depend on at `user`.
    ///
    /// `inputs` gives the registers to follow further from each new member.
    pub fn extend(
        &mut self,
        section: &Section,
        body: (BlockId, &[BlockId]),
        (user, registers): (&Decoded, Vec<Register>),
        inputs: impl Fn(&Decoded) -> Vec<Register>,
    ) {
        let mut pending = vec![(user, registers, false)];
        while let Some((user, registers, is_member)) = pending.pop() {
            let writers = |register| section.writers_in_loop(body, user, register);
            for (writer, is_earlier) in registers.into_iter().flat_map(writers) {
                self.is_carried |= is_earlier;
                if !self.contains(writer) {
                    self.members.add_node(writer.offset);
                    pending.push((writer, inputs(writer), true));
                }
                if is_member {
                    self.members.add_edge(user.offset, writer.offset, ());
                }
            }
        }
    }
}
