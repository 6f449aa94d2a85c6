//! Which opcodes of the reference become which of the target, as counted in the corpus.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::recover::align::graph::Node;
use crate::recover::align::graph::sample::mix;

/// An instruction's class, its opcode, and its opcode with the modifiers.
pub type Spelling = [u32; 3];

/// By key: how much likelier than by chance a pair of spellings is a match, in eighths of a logarithm.
/// A spelling by itself has an entry if it was seen often.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Lexicon(pub BTreeMap<u32, i8>);

/// What the lexicon says of one pair, at each level of their spellings.
#[derive(Clone, Copy, Debug, Default)]
pub struct Kinship {
    /// From 0, for a pair that was never seen, up to about 1.
    pub strengths: [f32; 3],
    /// Both spellings are common, so that it means something if the pair was never seen.
    pub are_common: [bool; 3],
    /// From 0 to 1: whether it is worth comparing such nodes.
    pub fit: f32,
}

pub fn spelling(node: &Node) -> Spelling {
    let class = mix(node.class as u32 + 1);
    [class, mix(class ^ node.form.family), mix(!class ^ node.form.variant)]
}

/// `None` stands for any spelling on that side.
pub fn key(ours: Option<u32>, theirs: Option<u32>) -> u32 {
    mix(ours.unwrap_or(0) ^ mix(theirs.unwrap_or(0)).rotate_left(7))
}

impl Lexicon {
    pub const UNIT: f32 = 0.125;

    pub fn common_levels(&self, spelling: Spelling, is_ours: bool) -> [bool; 3] {
        spelling
            .map(|it| self.0.contains_key(&key(is_ours.then_some(it), (!is_ours).then_some(it))))
    }

    pub fn kinship(&self, ours: Spelling, theirs: Spelling, are_common: [bool; 3]) -> Kinship {
        let mut odds = [None; 3];
        for level in 0..3 {
            odds[level] = self
                .0
                .get(&key(Some(ours[level]), Some(theirs[level])))
                .map(|&it| f32::from(it) * Self::UNIT);
            // No pair is seen that its more general form is not.
            if odds[level].is_none() {
                break;
            }
        }
        let fit = match odds[usize::from(are_common[1])] {
            Some(0.0..) if ours[0] == theirs[0] => 1.0,
            None if !are_common[1] && ours[0] == theirs[0] => 1.0,
            _ if ours[0] == theirs[0] => 0.6,
            Some(0.0..) => 0.7,
            Some(-2.0..) => 0.45,
            Some(_) => 0.25,
            None => 0.1,
        };
        let strengths = odds.map(|it| it.map_or(0.0, |odds| ((odds + 4.0) / 8.0).max(0.05)));
        Kinship { strengths, are_common, fit }
    }
}
