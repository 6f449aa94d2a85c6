//! The reads that make a wait when they are repeated.

use pcmap_sass::{Atomic, Space};

use super::Origin;
use super::operations::suits_a_lock;
use crate::report::Wait;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Probe {
    pub kind: ReadKind,
    /// `None` for an atomic that is an update unless its operand makes it a read.
    pub wait: Wait,
    pub space: Space,
    /// An atomic whose operand is not known here. With 0, say, it would only read.
    pub open_atomic: Option<Atomic>,
}

/// From the read that is the most likely to be awaited to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ReadKind {
    /// An instruction that exists for waiting.
    Dedicated,
    /// An atomic, as takes a lock.
    Atomic,
    /// Marked as seeing other threads' stores.
    Strong,
    Plain,
}

impl Probe {
    pub fn new(kind: ReadKind, wait: Wait, space: Space) -> Self {
        Self { kind, wait, space, open_atomic: None }
    }

    /// For an atomic with these operands. `None` if it is an update.
    pub fn of_atomic(
        atomic: Atomic,
        space: Space,
        [first, second]: [Option<Origin>; 2],
    ) -> Option<Self> {
        let changes_nothing = match atomic {
            Atomic::Add | Atomic::Xor | Atomic::Or => first == Some(Origin::Immediate(0)),
            Atomic::And => first == Some(Origin::Immediate(u32::MAX)),
            Atomic::CompareAndSwap => first.is_some() && first == second,
            Atomic::Min | Atomic::Max => true,
            _ => false,
        };
        if changes_nothing {
            return Some(Self::new(ReadKind::Strong, Wait::Poll, space));
        }
        let open_atomic = first.is_none().then_some(atomic);
        let wait = if suits_a_lock(atomic) { Wait::Lock } else { Wait::None };
        (wait == Wait::Lock || first.is_none()).then_some(Self {
            kind: ReadKind::Atomic,
            wait,
            space,
            open_atomic,
        })
    }
}
