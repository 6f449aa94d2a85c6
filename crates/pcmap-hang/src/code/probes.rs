//! The reads that make a wait when they are repeated.

use pcmap_sass::values::graph::NodeId;
use pcmap_sass::{Atomic, Space};

use super::operations::suits_a_lock;
use crate::report::Wait;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Probe {
    pub kind: ReadKind,
    /// `None` for an atomic that is an update unless its operand makes it a read.
    pub wait: Wait,
    pub space: Space,
    /// An atomic whose operand is not known here, and that operand's size in words. With 0, say,
    /// it would only read.
    pub open_atomic: Option<(Atomic, u8)>,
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

/// One word of an atomic's operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    Known(u32),
    /// The same for a whole launch.
    Fixed(NodeId),
    Varying(NodeId),
}

impl Probe {
    pub fn new(kind: ReadKind, wait: Wait, space: Space) -> Self {
        Self { kind, wait, space, open_atomic: None }
    }

    /// `None` if the atomic is an update. `operand` takes an operand's number, and a word's in it.
    pub fn of_atomic(
        (atomic, words): (Atomic, u8),
        space: Space,
        operand: impl Fn(usize, u8) -> Option<Operand>,
    ) -> Option<Self> {
        let keeps = |word| match atomic {
            Atomic::Add | Atomic::Xor | Atomic::Or => operand(0, word) == Some(Operand::Known(0)),
            Atomic::And => operand(0, word) == Some(Operand::Known(u32::MAX)),
            Atomic::CompareAndSwap => {
                operand(0, word).is_some_and(|it| operand(1, word) == Some(it))
            }
            Atomic::Min | Atomic::Max => true,
            _ => false,
        };
        if (0..words).all(keeps) {
            return Some(Self::new(ReadKind::Strong, Wait::Poll, space));
        }
        let is_open = matches!(operand(0, 0), None | Some(Operand::Varying(_)));
        let open_atomic = is_open.then_some((atomic, words));
        let wait = if suits_a_lock(atomic) { Wait::Lock } else { Wait::None };
        (wait == Wait::Lock || open_atomic.is_some()).then_some(Self {
            kind: ReadKind::Atomic,
            wait,
            space,
            open_atomic,
        })
    }
}
