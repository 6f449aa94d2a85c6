//! The state of a matching: each target node's choices among the reference's nodes.

use super::affinity::Affinity;
use crate::recover::align::graph::Graph;

#[derive(Clone, Copy, Debug)]
pub struct Choice {
    /// A node of the reference.
    pub column: u32,
    pub probability: f32,
}

#[derive(Debug)]
pub struct Matching<'a> {
    pub target: &'a Graph,
    pub reference: &'a Graph,
    pub affinity: Affinity,
    pub is_ptx: bool,
    /// For each target node, best first and never empty.
    pub choices: Vec<Vec<Choice>>,
}

impl Matching<'_> {
    pub fn best(&self, row: u32) -> Choice {
        self.choices[row as usize][0]
    }

    /// The choices that are likely enough to count for its neighbours.
    pub fn likely(&self, row: u32) -> impl Iterator<Item = &Choice> {
        self.choices[row as usize].iter().take(4).take_while(|choice| choice.probability > 0.03)
    }
}
