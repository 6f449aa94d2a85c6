//! The small network that scores a question's choices.

use multiversion::multiversion;
use serde::{Deserialize, Serialize};

use super::question::{INPUTS, Question, Term};

/// The units of the first hidden layer, and of the second.
pub const WIDTH: usize = 64;
pub const SECOND: usize = 16;

pub type Row = [f32; WIDTH];

/// Two hidden layers. Its score for a choice is a log-odds against the other choices.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct Network {
    /// One for each input, and then those that the constants name.
    pub rows: Vec<Row>,
}

/// What one choice leaves in the hidden layers.
#[derive(Clone, Copy, Debug)]
pub struct Activations {
    pub first: Row,
    pub second: [f32; SECOND],
}

#[inline(always)]
pub fn add_scaled<const N: usize>(sum: &mut [f32; N], factor: f32, row: &[f32; N]) {
    for unit in 0..N {
        sum[unit] += factor * row[unit];
    }
}

#[inline(always)]
pub fn dot<const N: usize>(a: &[f32; N], b: &[f32; N]) -> f32 {
    // Eight running sums, since the compiler may not reorder a single one.
    let mut sums = [0.0; 8];
    for (a, b) in a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0) {
        for lane in 0..8 {
            sums[lane] += a[lane] * b[lane];
        }
    }
    ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]))
}

#[inline(always)]
fn rectify<const N: usize>(sums: &mut [f32; N]) {
    for sum in sums {
        *sum = if *sum > 0.0 { *sum } else { 0.0 };
    }
}

impl Network {
    pub const BIAS: usize = INPUTS;
    /// From the first layer straight to the score.
    pub const OUTPUT: usize = Self::BIAS + 1;
    /// The second layer's bias, and then its weights in the score.
    pub const TOP: usize = Self::OUTPUT + 1;
    /// From here on, each first unit's weights in the second layer.
    pub const MIDDLE: usize = Self::TOP + 1;
    pub const ROWS: usize = Self::MIDDLE + SECOND;

    #[inline(always)]
    pub fn sum(&self, mut sum: Row, terms: &[Term]) -> Row {
        for &(row, factor) in terms {
            add_scaled(&mut sum, factor, &self.rows[usize::from(row)]);
        }
        sum
    }

    /// `shared` is the [`Network::sum`] of the bias and the shared terms.
    #[inline(always)]
    pub fn score(&self, shared: &Row, terms: &[Term]) -> (f32, Activations) {
        let mut first = self.sum(*shared, terms);
        rectify(&mut first);
        let top = self.rows[Self::TOP].as_chunks::<SECOND>().0;
        let mut sums = [top[0], [0.0; SECOND], [0.0; SECOND], [0.0; SECOND]];
        for (units, row) in first.as_chunks::<4>().0.iter().zip(&self.rows[Self::MIDDLE..]) {
            let weights = row.as_chunks::<SECOND>().0;
            for part in 0..4 {
                add_scaled(&mut sums[part], units[part], &weights[part]);
            }
        }
        let mut second = [0.0; SECOND];
        for unit in 0..SECOND {
            second[unit] = (sums[0][unit] + sums[1][unit]) + (sums[2][unit] + sums[3][unit]);
        }
        rectify(&mut second);
        let score = dot(&first, &self.rows[Self::OUTPUT]) + dot(&second, &top[1]);
        (score, Activations { first, second })
    }

    /// The probability of each choice.
    pub fn answer(&self, question: &Question, probabilities: &mut Vec<f32>) {
        let (terms, starts) = question.parts();
        probabilities.clear();
        scores(self, terms, starts, probabilities);
        softmax(probabilities);
    }
}

/// The terms of each choice.
#[inline(always)]
pub fn choices<'a>(terms: &'a [Term], starts: &'a [u32]) -> impl Iterator<Item = &'a [Term]> {
    let ends = starts[1..].iter().copied().chain([terms.len() as u32]);
    starts.iter().zip(ends).map(|(&start, end)| &terms[start as usize..end as usize])
}

/// Wider vectors give the same bits, since no sum changes its order.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn scores(network: &Network, terms: &[Term], starts: &[u32], scores: &mut Vec<f32>) {
    let shared = network.sum(network.rows[Network::BIAS], &terms[..starts[0] as usize]);
    for terms in choices(terms, starts) {
        scores.push(network.score(&shared, terms).0);
    }
}

/// Turns scores into probabilities.
pub fn softmax(scores: &mut [f32]) {
    let peak = scores.iter().copied().fold(f32::MIN, f32::max);
    // Most choices are far below the best, and their exponentials would be slow denormals.
    let weight = |score: f32| if score > peak - 20.0 { (score - peak).exp() } else { 0.0 };
    scores.iter_mut().for_each(|score| *score = weight(*score));
    let total: f32 = scores.iter().sum();
    scores.iter_mut().for_each(|score| *score /= total);
}

/// Each row as its unit, and a signed byte for each weight.
#[derive(Serialize, Deserialize)]
struct Stored(Vec<(f32, Vec<i8>)>);

impl From<Network> for Stored {
    fn from(network: Network) -> Self {
        let store = |row: Row| {
            let unit = row.iter().fold(1e-6, |most, weight| weight.abs().max(most)) / 127.0;
            (unit, row.iter().map(|weight| (weight / unit).round() as i8).collect())
        };
        Self(network.rows.into_iter().map(store).collect())
    }
}

impl From<Stored> for Network {
    fn from(Stored(rows): Stored) -> Self {
        let row =
            |(unit, bytes): (f32, Vec<i8>)| std::array::from_fn(|at| unit * f32::from(bytes[at]));
        Self { rows: rows.into_iter().map(row).collect() }
    }
}
