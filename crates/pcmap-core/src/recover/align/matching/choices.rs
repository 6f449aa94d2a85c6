//! The state of a matching: each target node's choices among the reference's nodes.

use smallvec::SmallVec;

use super::affinity::Affinity;
use super::effort::Effort;
use crate::recover::align::graph::Graph;
use crate::recover::align::values::Values;

#[derive(Clone, Copy, Debug)]
pub struct Choice {
    /// A node of the reference.
    pub column: u32,
    pub probability: f32,
}

/// Best first and never empty. What their probabilities lack of 1 is that of having no counterpart.
pub type Choices = SmallVec<[Choice; 4]>;

#[derive(Debug)]
pub struct Matching<'a> {
    pub target: &'a Graph,
    pub reference: &'a Graph,
    pub affinity: Affinity,
    pub values: Values,
    pub is_ptx: bool,
    pub effort: Effort,
    /// For each target node.
    pub choices: Vec<Choices>,
    /// For each target node: whether the next round looks at it again.
    pub(super) is_open: Vec<bool>,
    pub(super) rounds: usize,
}

impl Matching<'_> {
    pub fn best(&self, row: u32) -> Choice {
        self.choices[row as usize][0]
    }

    /// The choices that are likely enough to count for its neighbours.
    pub fn likely(&self, row: u32) -> impl Iterator<Item = &Choice> {
        self.choices[row as usize].iter().take(4).take_while(|choice| choice.probability > 0.03)
    }

    /// The probability that it has a counterpart among its choices.
    pub fn mass(&self, row: u32) -> f32 {
        self.choices[row as usize].iter().map(|choice| choice.probability).sum()
    }
}
