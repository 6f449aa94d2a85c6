//! The small scoring network, and the fitted weights that `tests/accuracy fit` writes.

use std::sync::LazyLock;

use pcmap_sass::Class;

pub const FEATURES: usize = 104;
pub const HIDDEN: usize = 32;
/// Rounds of matching instructions, then rounds of choosing lines.
pub const MATCH_ROUNDS: usize = 5;
pub const LINE_ROUNDS: usize = 2;

/// The sparse feature vector of one choice.
#[derive(Clone, Debug)]
pub struct Features {
    /// The rows of the network that apply, each with its factor.
    pub terms: [(u8, f32); FEATURES + 2],
    pub count: usize,
    next_feature: u8,
}

impl Features {
    pub fn new() -> Self {
        Self { terms: [(0, 0.0); FEATURES + 2], count: 0, next_feature: 0 }
    }

    /// Starts again, for a target instruction and its counterpart of these classes.
    pub fn start(&mut self, target: Class, reference: Class) {
        self.terms[0] = ((FEATURES + target as usize) as u8, 1.0);
        self.terms[1] = ((FEATURES + Class::COUNT + reference as usize) as u8, 1.0);
        (self.count, self.next_feature) = (2, 0);
    }

    /// The order of the calls names the features, so changing it needs new weights.
    #[inline]
    pub fn add(&mut self, value: f32) {
        self.terms[self.count] = (self.next_feature, value);
        self.count += usize::from(value.abs() > 0.01);
        self.next_feature += 1;
    }

    #[inline]
    pub fn flag(&mut self, holds: bool) {
        self.add(f32::from(u8::from(holds)));
    }

    pub fn terms(&self) -> &[(u8, f32)] {
        &self.terms[..self.count]
    }
}

impl Default for Features {
    fn default() -> Self {
        Self::new()
    }
}

/// One hidden layer. Its score for a choice is a log-odds against the other choices.
#[derive(Clone, Debug)]
pub struct Network {
    /// One for each feature and each class on either side, then the bias and the output layer.
    pub rows: Vec<[f32; HIDDEN]>,
}

impl Network {
    pub const BIAS: usize = FEATURES + 2 * Class::COUNT;
    pub const OUTPUT: usize = Self::BIAS + 1;
    pub const ROWS: usize = Self::OUTPUT + 1;

    #[inline]
    pub fn hidden(&self, terms: &[(u8, f32)]) -> [f32; HIDDEN] {
        let mut hidden = self.rows[Self::BIAS];
        for &(row, factor) in terms {
            let row = &self.rows[usize::from(row)];
            for unit in 0..HIDDEN {
                hidden[unit] += factor * row[unit];
            }
        }
        hidden.map(|sum| if sum > 0.0 { sum } else { 0.0 })
    }

    pub fn output(&self, hidden: &[f32; HIDDEN]) -> f32 {
        // Eight running sums, since the compiler may not reorder a single one.
        let mut sums = [0.0; 8];
        for unit in 0..HIDDEN {
            sums[unit % 8] += hidden[unit] * self.rows[Self::OUTPUT][unit];
        }
        sums.iter().sum()
    }

    pub fn score(&self, terms: &[(u8, f32)]) -> f32 {
        self.output(&self.hidden(terms))
    }
}

/// Turns scores into probabilities.
pub fn softmax(scores: &mut [f32]) {
    let peak = scores.iter().copied().fold(f32::MIN, f32::max);
    scores.iter_mut().for_each(|score| *score = (*score - peak).exp());
    let total: f32 = scores.iter().sum();
    scores.iter_mut().for_each(|score| *score /= total);
}

/// A network for each round, for one kind of reference.
#[derive(Clone, Debug, Default)]
pub struct Model {
    pub matching: Vec<Network>,
    pub lines: Vec<Network>,
}

/// Weights are stored as little-endian `i16`, in these units.
const UNIT: f32 = 1.0 / 2048.0;

pub static SASS_MODEL: LazyLock<Model> =
    LazyLock::new(|| Model::from_bytes(include_bytes!("weights/sass.bin")));
pub static PTX_MODEL: LazyLock<Model> =
    LazyLock::new(|| Model::from_bytes(include_bytes!("weights/ptx.bin")));

impl Model {
    pub fn from_bytes(bytes: &[u8]) -> Self {
        let row = |bytes: &[u8]| {
            std::array::from_fn(|n| {
                f32::from(i16::from_le_bytes([bytes[2 * n], bytes[2 * n + 1]])) * UNIT
            })
        };
        let network =
            |bytes: &[u8]| Network { rows: bytes.chunks_exact(2 * HIDDEN).map(row).collect() };
        let mut networks = bytes.chunks_exact(2 * HIDDEN * Network::ROWS).map(network);
        Self { matching: networks.by_ref().take(MATCH_ROUNDS).collect(), lines: networks.collect() }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let networks = self.matching.iter().chain(&self.lines);
        let weights = networks.flat_map(|network| network.rows.as_flattened());
        weights.flat_map(|weight| ((weight / UNIT).round() as i16).to_le_bytes()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_weights_have_the_shape_that_the_code_expects() {
        for (model, bytes) in [
            (&SASS_MODEL, &include_bytes!("weights/sass.bin")[..]),
            (&PTX_MODEL, include_bytes!("weights/ptx.bin")),
        ] {
            assert_eq!((model.matching.len(), model.lines.len()), (MATCH_ROUNDS, LINE_ROUNDS));
            assert!(model.to_bytes() == bytes);
        }
    }
}
