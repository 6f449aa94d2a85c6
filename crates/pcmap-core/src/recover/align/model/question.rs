//! What a network is asked: one target node's features, and those of each of its choices.

use pcmap_sass::Class;

use crate::recover::align::graph::Node;

/// A row of the network, and its factor.
pub type Term = (u16, f32);

pub const SHARED_FEATURES: usize = 104;
const CHOICE_FEATURES: usize = 144;
/// Opcodes are hashed into this many rows on each side.
const FAMILIES: usize = 127;
/// The features come first. Then come the rows that stand for classes and opcodes, and for no choice.
pub const FEATURES: usize = SHARED_FEATURES + CHOICE_FEATURES;
const SPELLINGS: usize = Class::COUNT + FAMILIES;
pub const INPUTS: usize = FEATURES + 2 * SPELLINGS + 1;

#[derive(Clone, Debug, Default)]
pub struct Question {
    /// Those in use end at `count`.
    terms: Vec<Term>,
    count: usize,
    /// Where each choice's terms start.
    starts: Vec<u32>,
    next_feature: u16,
}

impl Question {
    /// Starts again. The features that follow hold for all choices.
    pub fn start(&mut self) {
        self.starts.clear();
        (self.count, self.next_feature) = (0, 0);
        self.make_room();
    }

    pub fn ask_about(&mut self, node: &Node) {
        self.start();
        self.spell(node, 0);
    }

    pub fn start_choice(&mut self) {
        debug_assert!(
            usize::from(self.next_feature)
                <= if self.starts.is_empty() { SHARED_FEATURES } else { FEATURES }
        );
        self.starts.push(self.count as u32);
        self.next_feature = SHARED_FEATURES as u16;
        self.make_room();
    }

    /// The last choice, which is none of the others.
    pub fn end(&mut self) {
        self.start_choice();
        self.push(INPUTS - 1);
    }

    pub fn add_counterpart(&mut self, node: &Node) {
        self.spell(node, SPELLINGS);
    }

    fn spell(&mut self, node: &Node, side: usize) {
        self.push(FEATURES + side + node.class as usize);
        self.push(FEATURES + side + Class::COUNT + node.form.family as usize % FAMILIES);
    }

    fn make_room(&mut self) {
        if self.terms.len() < self.count + FEATURES {
            self.terms.resize(self.count + FEATURES, (0, 0.0));
        }
    }

    fn push(&mut self, row: usize) {
        self.terms[self.count] = (row as u16, 1.0);
        self.count += 1;
    }

    /// The order of the calls names the features, so changing it needs new weights.
    #[inline]
    pub fn add(&mut self, value: f32) {
        self.terms[self.count] = (self.next_feature, value);
        self.count += usize::from(value.abs() > 0.02);
        self.next_feature += 1;
    }

    #[inline]
    pub fn flag(&mut self, holds: bool) {
        self.terms[self.count] = (self.next_feature, 1.0);
        self.count += usize::from(holds);
        self.next_feature += 1;
    }

    /// The shared terms come before the first start.
    pub fn parts(&self) -> (&[Term], &[u32]) {
        (&self.terms[..self.count], &self.starts)
    }
}

/// Maps 0 and up into 0 to 1.
pub fn soften(value: f32) -> f32 {
    value / (1.0 + value)
}
