//! Fits one network by gradient descent. It is seeded, so a run can be repeated.

use pcmap_core::internal::align::network::{FEATURES, Features, HIDDEN, Network, softmax};

const EPOCHS: usize = 5;
const BATCH: usize = 64;
const RATE: f32 = 0.012;
/// Pulls weights toward 0. The classes' rows get more, since a rare class has few examples.
const DECAY: f32 = 0.02;
const CLASS_DECAY: f32 = 0.1;

/// Training examples, each with several choices of which some are right.
#[derive(Debug, Default)]
pub struct Examples {
    terms: Vec<(u8, f32)>,
    /// The range of each choice's terms, and whether it is right.
    choices: Vec<(usize, usize, bool)>,
    /// The range of each example's choices, and its weight.
    examples: Vec<(usize, usize, f32)>,
}

impl Examples {
    pub fn add_choice(&mut self, features: &Features, is_right: bool) {
        let start = self.terms.len();
        self.terms.extend(features.terms());
        self.choices.push((start, self.terms.len(), is_right));
    }

    /// Makes an example of the choices since the last one, unless none is right or it weighs 0.
    pub fn end_example(&mut self, weight: f32) {
        let first = self.examples.last().map_or(0, |example| example.1);
        if weight > 0.0 && self.choices[first..].iter().any(|choice| choice.2) {
            self.examples.push((first, self.choices.len(), weight));
        } else {
            self.choices.truncate(first);
            self.terms.truncate(self.choices.last().map_or(0, |choice| choice.1));
        }
    }

    /// Minimizes the negative logarithm of the probability given to the right choices, with Adam.
    pub fn fit(&self) -> Network {
        let mut random = Random(0x9e37_79b9_7f4a_7c15);
        let zeros = vec![[0.0f32; HIDDEN]; Network::ROWS];
        let mut network = Network { rows: zeros.clone() };
        for row in (0..FEATURES).chain([Network::OUTPUT]) {
            network.rows[row].fill_with(|| (random.below(2001) as f32 - 1000.0) * 2.5e-4);
        }
        let (mut gradient, mut mean, mut square) = (zeros.clone(), zeros.clone(), zeros);
        let mut order = self.examples.clone();
        let (mut step, steps) = (0, EPOCHS * order.len().div_ceil(BATCH));
        for _ in 0..EPOCHS {
            (1..order.len()).rev().for_each(|at| order.swap(at, random.below(at + 1)));
            for batch in order.chunks(BATCH) {
                for &(first, end, weight) in batch {
                    self.add_gradient(&network, &self.choices[first..end], weight, &mut gradient);
                }
                step += 1;
                let rate =
                    RATE * (1.0 - step as f32 / steps as f32) * (step as f32 / 100.0).min(1.0);
                for (row, weights) in network.rows.iter_mut().enumerate() {
                    let decay =
                        if (FEATURES..Network::BIAS).contains(&row) { CLASS_DECAY } else { DECAY };
                    let (slopes, mean, square) =
                        (&mut gradient[row], &mut mean[row], &mut square[row]);
                    for unit in 0..HIDDEN {
                        // The tiny term keeps idle sums out of the slow denormal range.
                        let slope = std::mem::take(&mut slopes[unit]) + 1e-12;
                        mean[unit] += 0.1 * (slope - mean[unit]);
                        square[unit] += 0.005 * (slope * slope - square[unit]);
                        let pull = mean[unit] / (square[unit].sqrt() + 0.02);
                        weights[unit] -= rate * (pull + decay * weights[unit]);
                    }
                }
            }
        }
        network
    }

    fn add_gradient(
        &self,
        network: &Network,
        choices: &[(usize, usize, bool)],
        weight: f32,
        gradient: &mut [[f32; HIDDEN]],
    ) {
        let hidden: Vec<_> =
            choices.iter().map(|c| network.hidden(&self.terms[c.0..c.1])).collect();
        let mut probabilities: Vec<f32> =
            hidden.iter().map(|hidden| network.output(hidden)).collect();
        softmax(&mut probabilities);
        let right = choices.iter().zip(&probabilities).filter(|(choice, _)| choice.2);
        let right: f32 = right.map(|(_, probability)| probability + 1e-20).sum();
        for ((&(start, end, is_right), hidden), probability) in
            choices.iter().zip(&hidden).zip(probabilities)
        {
            let slope =
                weight * (probability - if is_right { (probability + 1e-20) / right } else { 0.0 });
            if slope.abs() < 2e-4 {
                continue;
            }
            let output = &network.rows[Network::OUTPUT];
            let inner: [f32; HIDDEN] =
                std::array::from_fn(
                    |unit| if hidden[unit] > 0.0 { slope * output[unit] } else { 0.0 },
                );
            let mut add = |row: usize, factor: f32, values: &[f32; HIDDEN]| {
                gradient[row]
                    .iter_mut()
                    .zip(values)
                    .for_each(|(sum, value)| *sum += factor * value);
            };
            add(Network::OUTPUT, slope, hidden);
            add(Network::BIAS, 1.0, &inner);
            self.terms[start..end]
                .iter()
                .for_each(|&(row, factor)| add(row.into(), factor, &inner));
        }
    }
}

/// Xorshift.
struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        (self.0 % bound as u64) as usize
    }
}
