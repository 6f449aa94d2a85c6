//! The document that `pcmap hang --json` prints. `docs/summaries.md` lists its fields.

use serde::Serialize;

use super::packed::Rank;
use crate::report::{Finding, Unreadable};

/// Any number of snapshots, compared.
#[derive(Clone, Debug)]
pub struct Report {
    /// By label.
    pub snapshots: Vec<Rank>,
    /// Largest first.
    pub groups: Vec<Group>,
    /// Most likely first.
    pub findings: Vec<Finding>,
    /// How many ranks the job has, if the user said.
    pub expected: Option<u64>,
    /// By label.
    pub unreadable: Vec<Unreadable>,
}

/// Snapshots with the same kernels and the same suspects.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Group {
    pub labels: Vec<String>,
    /// What they do, as in "`ring`: a poll of `flag` at ring.cu:12".
    pub text: String,
    /// Whether an `odd_rank` finding is about it.
    pub is_odd: bool,
    /// The index of the snapshot that stands for it.
    pub example: usize,
    /// Indexes of its snapshots.
    #[serde(skip)]
    pub members: Vec<usize>,
    /// Those of its members, each once.
    #[serde(skip)]
    pub findings: Vec<Finding>,
}

impl Report {
    /// The labels that several different snapshots have.
    pub fn shared_labels(&self) -> Vec<String> {
        let same_label = self.snapshots.chunk_by(|a, b| a.label == b.label);
        same_label.filter(|all| all.len() > 1).map(|all| all[0].label.clone()).collect()
    }
}
