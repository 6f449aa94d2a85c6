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

impl Probe {
    pub fn new(kind: ReadKind, wait: Wait, space: Space) -> Self {
        Self { kind, wait, space, open_atomic: None }
    }

    /// `None` if the atomic is an update. `origin` takes an operand's number, and a word's in it.
    pub fn of_atomic(
        (atomic, words): (Atomic, u8),
        space: Space,
        origin: impl Fn(usize, u8) -> Option<Origin>,
    ) -> Option<Self> {
        let keeps = |word| match atomic {
            Atomic::Add | Atomic::Xor | Atomic::Or => origin(0, word) == Some(Origin::Immediate(0)),
            Atomic::And => origin(0, word) == Some(Origin::Immediate(u32::MAX)),
            Atomic::CompareAndSwap => origin(0, word).is_some_and(|it| origin(1, word) == Some(it)),
            Atomic::Min | Atomic::Max => true,
            _ => false,
        };
        if (0..words).all(keeps) {
            return Some(Self::new(ReadKind::Strong, Wait::Poll, space));
        }
        let open_atomic = origin(0, 0).is_none().then_some((atomic, words));
        let wait = if suits_a_lock(atomic) { Wait::Lock } else { Wait::None };
        (wait == Wait::Lock || open_atomic.is_some()).then_some(Self {
            kind: ReadKind::Atomic,
            wait,
            space,
            open_atomic,
        })
    }
}
