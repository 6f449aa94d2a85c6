//! The reads that make a wait when they are repeated.

use pcmap_sass::{Decoded, Register};

use super::callees::Callee;
use super::operations::Atomic;
use super::{Listing, Operation, Origin, Space};
use crate::report::Wait;

/// After a 64-bit pointer, this is where `atomicAdd` and its kin get their operand.
const SECOND_ARGUMENT: Register = Register::General(6);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Probe {
    pub rank: Rank,
    pub wait: Wait,
    pub space: Space,
    /// An atomic whose operand is not known here. With 0, say, it would only read.
    pub open_atomic: Option<Atomic>,
}

/// How telling a read is, the most telling first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    /// An instruction that exists for waiting.
    Dedicated,
    Attempt,
    /// Marked as seeing other threads' stores.
    Strong,
    Plain,
}

impl Probe {
    pub fn new(rank: Rank, wait: Wait, space: Space) -> Self {
        Self { rank, wait, space, open_atomic: None }
    }

    /// For an atomic with these operands. `None` if it is an update.
    fn of_atomic(
        atomic: Atomic,
        space: Space,
        [first, second]: [Option<Origin>; 2],
    ) -> Option<Self> {
        let changes_nothing = match atomic {
            Atomic::Accumulate | Atomic::Or => first == Some(Origin::Immediate(0)),
            Atomic::And => first == Some(Origin::Immediate(u32::MAX)),
            Atomic::CompareAndSwap => first.is_some() && first == second,
            Atomic::Bound => true,
            Atomic::Exchange | Atomic::Other => false,
        };
        if changes_nothing {
            return Some(Self::new(Rank::Strong, Wait::Poll, space));
        }
        let open_atomic = first.is_none().then_some(atomic);
        let wait = if atomic.suits_a_lock() { Wait::Lock } else { Wait::None };
        (wait == Wait::Lock || first.is_none()).then_some(Self {
            rank: Rank::Attempt,
            wait,
            space,
            open_atomic,
        })
    }
}

impl Listing {
    /// What an instruction reads, if others may write it. Its wait is `None` for an open update.
    pub(super) fn probe(&self, instruction: &Decoded, callee: Option<&Callee>) -> Option<Probe> {
        let space = Space::of(instruction);
        match Operation::of(instruction) {
            Operation::MbarrierWait => Some(Probe::new(Rank::Dedicated, Wait::Mbarrier, space)),
            Operation::Load { is_strong: true } => {
                Some(Probe::new(Rank::Strong, Wait::Poll, space))
            }
            Operation::Load { .. } if space == Space::Shared => {
                Some(Probe::new(Rank::Plain, Wait::Poll, space))
            }
            Operation::Atomic(atomic) => {
                Probe::of_atomic(atomic, space, self.data_origins(instruction))
            }
            Operation::Call => {
                let probe = callee?.probe?;
                let Some(atomic) = probe.open_atomic else { return Some(probe) };
                let next = SECOND_ARGUMENT
                    .plus(1)
                    .filter(|_| !callee.is_some_and(|c| c.reads.contains(&Register::General(8))));
                let operands = [Some(SECOND_ARGUMENT), next]
                    .map(|register| self.origin(instruction, register?));
                Probe::of_atomic(atomic, probe.space, operands)
            }
            _ => None,
        }
    }
}
