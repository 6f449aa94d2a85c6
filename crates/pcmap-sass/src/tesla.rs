//! Where Tesla's instructions start. They are 4 or 8 bytes long, as their lowest bit says.

use crate::{Offset, Sm};

/// `None` for the later architectures, whose instructions all have one size.
pub fn tesla_starts(sm: impl Into<Sm>, code: &[u8]) -> Option<Vec<Offset>> {
    let next = |&at: &usize| Some(at + if code.get(at)? & 1 == 1 { 8 } else { 4 });
    let starts = std::iter::successors(Some(0), next).take_while(|&at| at < code.len());
    (sm.into() < Sm(20)).then(|| starts.map(|at| Offset(at as u64)).collect())
}
