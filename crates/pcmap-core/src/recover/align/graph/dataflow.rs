//! Which operations wrote what each one reads.

use pcmap_sass::flow::{ControlFlow, NearbyDefinitions, Step};

use super::operation::Operation;

/// No instruction has more operands, but damaged PTX may.
const MOST_READS: usize = 300;

/// One writer whose value a read may get.
#[derive(Clone, Copy, Debug)]
pub struct Input {
    pub writer: u32,
    /// An index into the writer's writes.
    pub word: u16,
    /// An index into the reader's reads.
    pub read: u16,
}

impl Input {
    const GUARD: u16 = u16::MAX;

    pub fn is_guard(self) -> bool {
        self.read == Self::GUARD
    }
}

#[derive(Debug)]
pub struct Inputs {
    all: Vec<Input>,
    /// Where each operation's start, and then their end.
    starts: Vec<u32>,
}

impl Inputs {
    pub(super) fn new(operations: &[Operation], flow: &ControlFlow<u32>) -> Self {
        let steps = operations.iter().map(|operation| Step {
            reads: Vec::new(),
            writes: operation.writes.to_vec(),
            is_conditional: operation.guard.is_some(),
            is_opaque: false,
        });
        let mut nearby = NearbyDefinitions::new(flow, steps);
        let (mut all, mut starts) = (Vec::new(), vec![0]);
        for (id, block) in flow.blocks.iter_enumerated() {
            for at in block.positions() {
                let operation = &operations[at as usize];
                let reads = (0..).zip(operation.reads.iter().copied().take(MOST_READS));
                let guard = operation.guard.map(|guard| (Input::GUARD, guard.variable));
                for (read, variable) in reads.chain(guard) {
                    for writer in nearby.reaching(id, at, variable) {
                        let mut writes = operations[writer as usize].writes.iter().take(MOST_READS);
                        let word = writes.position(|&written| written == variable);
                        all.extend(word.map(|word| Input { writer, word: word as u16, read }));
                    }
                }
                starts.push(all.len() as u32);
            }
        }
        Self { all, starts }
    }

    /// In the order of its reads, and last its guard.
    pub fn of(&self, at: u32) -> &[Input] {
        &self.all[self.starts[at as usize] as usize..self.starts[at as usize + 1] as usize]
    }
}
