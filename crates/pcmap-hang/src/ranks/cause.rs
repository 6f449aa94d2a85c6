//! What a comparison of ranks can say, as data.

use super::RankGroup;
use super::steps::Step;
use crate::report::{Certainty, Needs};

pub struct RankFinding<'a> {
    pub cause: Cause<'a>,
    pub certainty: Certainty,
    /// The ranks that it is about.
    pub labels: Vec<String>,
}

pub enum Cause<'a> {
    /// `peers` are the group that it is best compared with, and `rest` the other usual ones.
    Odd {
        odd: &'a RankGroup<'a>,
        peers: &'a RankGroup<'a>,
        rest: Vec<&'a RankGroup<'a>>,
        difference: Difference,
        evidence: Vec<OddEvidence>,
    },
    Behind(&'a RankGroup<'a>, &'a Lag),
    Missing(Vec<MissingEvidence>),
    /// `absent` of `total` ranks are missing, and the labels don't tell which.
    MissingUnnamed {
        absent: u64,
        total: u64,
        evidence: Vec<MissingEvidence>,
    },
    /// `partial` are the labels of the snapshots that don't show everything.
    NoOutlier {
        ranks: usize,
        groups: usize,
        all_move: bool,
        all_wait: bool,
        partial: Vec<String>,
        values: Option<ValueEvidence>,
    },
}

/// Some ranks need an earlier value than the others that wait at the same place.
pub struct Lag {
    /// Indexes into their group's members.
    pub members: Vec<usize>,
    /// The first one's step.
    pub own: Step,
    /// The step of `peers` others.
    pub theirs: Step,
    pub peers: usize,
    /// Whose steps these are, if blocks differ.
    pub block: Option<u64>,
    /// Every further rank needs one step more.
    pub is_staircase: bool,
    /// None of them has moved since the earlier snapshots.
    pub is_still: bool,
    pub is_clear: bool,
}

pub enum ValueEvidence {
    NeedsDiffer {
        low: u64,
        high: u64,
    },
    /// All need the same. `labels` last saw `low`, and most others `usual`.
    SawLess {
        labels: Vec<String>,
        needs: Needs,
        low: u64,
        usual: u64,
    },
}

/// How an odd group differs from its peers.
#[derive(Clone, Copy)]
pub enum Difference {
    Fault,
    Idle,
    /// Its peers are idle.
    AnyKernel,
    FewerKernels,
    MoreKernels,
    OtherKernel,
    OtherCollective,
    StillWorking {
        has_moved: bool,
    },
    OtherSite,
}

#[derive(Clone, Copy)]
pub enum OddEvidence {
    NeitherMoved,
    HasMoved,
    // Reasons to doubt that the group really differs.
    PartialSnapshot,
    OtherBuild,
    SharedWait,
    OtherStep,
}

pub enum MissingEvidence {
    Expected {
        read: u64,
        expected: u64,
    },
    HighestLabel {
        read: u64,
        number: u64,
    },
    Unreadable(Vec<String>),
    /// The labels that the absent numbers would have.
    Unclaimed(Vec<String>),
    /// This many labels have no rank's number.
    Strays(u64),
}
