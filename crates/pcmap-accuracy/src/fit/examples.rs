//! A sample of one round's questions, with their right answers.

use fastrand::Rng;
use pcmap_core::internal::align::model::network::Network;
use pcmap_core::internal::align::model::question::{Question, Term};

/// Of the questions that a network already answers well, one in this many is kept.
const EASY_ONE_IN: u32 = 8;
const EASY: f32 = 0.97;

#[derive(Debug)]
pub struct Example {
    /// As in [`Question::parts`].
    pub terms: Box<[Term]>,
    pub starts: Box<[u32]>,
    /// One bit for each choice that is right.
    pub right: u64,
    pub weight: f32,
}

#[derive(Debug)]
pub struct Examples<'a> {
    pub all: Vec<Example>,
    /// Tells the easy ones.
    judge: Option<&'a Network>,
    /// The share that is looked at.
    share: f32,
    random: Rng,
    probabilities: Vec<f32>,
}

impl<'a> Examples<'a> {
    pub fn new(judge: Option<&'a Network>, share: f32, seed: u64) -> Self {
        Self {
            all: Vec::new(),
            judge,
            share,
            random: Rng::with_seed(seed),
            probabilities: Vec::new(),
        }
    }

    /// The choices with the highest `merits` are right. The last has none, and is right if all are 0.
    pub fn add(
        &mut self,
        question: &Question,
        merits: impl Iterator<Item = u8> + Clone,
        weight: f32,
    ) {
        // A light example is as well drawn seldom as weighed little.
        if self.random.f32() >= self.share * weight.min(1.0) {
            return;
        }
        let ((terms, starts), mut weight) = (question.parts(), weight.max(1.0));
        let best = merits.clone().fold(1, u8::max);
        let right =
            (0..63).zip(merits).fold(0, |bits, (index, it)| bits | u64::from(it == best) << index);
        let right = if right == 0 { 1 << (starts.len() - 1).min(63) } else { right };
        if let Some(judge) = self.judge {
            judge.answer(question, &mut self.probabilities);
            let given =
                (0..64).zip(&self.probabilities).filter(|(index, _)| right >> index & 1 == 1);
            if given.map(|(_, probability)| probability).sum::<f32>() > EASY {
                if self.random.u32(..EASY_ONE_IN) != 0 {
                    return;
                }
                weight *= EASY_ONE_IN as f32;
            }
        }
        self.all.push(Example { terms: terms.into(), starts: starts.into(), right, weight });
    }
}
