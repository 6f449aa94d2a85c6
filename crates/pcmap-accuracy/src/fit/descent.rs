//! Fits one network by gradient descent. It is seeded, so a run can be repeated.

use fastrand::Rng;
use multiversion::multiversion;
use pcmap_core::internal::align::model::network::{
    Activations, Network, Row, SECOND, WIDTH, add_scaled, choices, dot, softmax,
};
use pcmap_core::internal::align::model::question::{FEATURES, INPUTS, Term};

use super::examples::Example;

const BATCH: usize = 128;
/// The rows of classes and opcodes decay faster, since some have few examples.
const SPELLING_DECAY: f32 = 0.2;

#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    pub epochs: usize,
    pub rate: f32,
    /// Pulls weights toward 0.
    pub decay: f32,
    /// Follows each step.
    pub constrain: fn(&mut Network),
}

pub fn untrained() -> Network {
    let mut random = Rng::with_seed(1);
    let mut network = Network { rows: vec![[0.0; WIDTH]; Network::ROWS] };
    for row in (0..FEATURES).chain(Network::OUTPUT..Network::ROWS) {
        network.rows[row].fill_with(|| 0.4 * (random.f32() - 0.5));
    }
    network
}

/// Minimizes the negative logarithm of the probability given to the right choices, with Adam.
pub fn fit(mut network: Network, examples: &mut [Example], schedule: Schedule) -> Network {
    let Schedule { epochs, rate, decay, constrain } = schedule;
    let mut random = Rng::with_seed(2);
    let zeros = vec![[0.0f32; WIDTH]; Network::ROWS];
    let (mut gradient, mut means, mut squares) = (zeros.clone(), zeros.clone(), zeros);
    let (mut step, steps) = (0, epochs * examples.len().div_ceil(BATCH));
    for _ in 0..epochs {
        random.shuffle(examples);
        for batch in examples.chunks(BATCH) {
            add_gradient(&network, batch, &mut gradient);
            step += 1;
            let rate = rate * (1.0 - step as f32 / steps as f32) * (step as f32 / 300.0).min(1.0);
            descend(&mut network, [rate, decay], &mut gradient, &mut means, &mut squares);
            constrain(&mut network);
        }
    }
    network
}

#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn descend(
    network: &mut Network,
    [rate, decay]: [f32; 2],
    gradient: &mut [Row],
    means: &mut [Row],
    squares: &mut [Row],
) {
    for (row, weights) in network.rows.iter_mut().enumerate() {
        let decay = if (FEATURES..INPUTS).contains(&row) { SPELLING_DECAY } else { decay };
        let (slopes, mean, square) = (&mut gradient[row], &mut means[row], &mut squares[row]);
        for unit in 0..WIDTH {
            // The tiny term keeps idle sums out of the slow denormal range.
            let slope = std::mem::take(&mut slopes[unit]) + 1e-12;
            mean[unit] += 0.1 * (slope - mean[unit]);
            square[unit] += 0.005 * (slope * slope - square[unit]);
            let pull = mean[unit] / (square[unit].sqrt() + 0.05);
            weights[unit] -= rate * (pull + decay * weights[unit]);
        }
    }
}

#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn add_gradient(network: &Network, batch: &[Example], gradient: &mut [Row]) {
    let (mut activations, mut probabilities) = (Vec::new(), Vec::new());
    for Example { terms, starts, right, weight } in batch {
        let shared_terms = &terms[..starts[0] as usize];
        let shared = network.sum(network.rows[Network::BIAS], shared_terms);
        for terms in choices(terms, starts) {
            let (score, left) = network.score(&shared, terms);
            probabilities.push(score);
            activations.push(left);
        }
        softmax(&mut probabilities);
        // Unlikely wrong choices are left out. The slopes must still sum to 0, or all scores drift.
        for (index, probability) in probabilities.iter_mut().enumerate() {
            let is_right = right >> index.min(63) & 1 == 1;
            *probability = if is_right || *probability > 2e-4 { *probability } else { 0.0 };
        }
        let total: f32 = probabilities.iter().sum();
        let share =
            |index: usize| (right >> index.min(63) & 1) as f32 * (probabilities[index] + 1e-12);
        let given: f32 = (0..probabilities.len()).map(share).sum();
        let mut shared_slopes = [0.0; WIDTH];
        for (index, terms) in choices(terms, starts).enumerate() {
            let slope = weight * (probabilities[index] / total - share(index) / given);
            if slope.abs() > 1e-6 {
                let slopes = propagate(network, &activations[index], slope, gradient);
                add_to_inputs(terms, &slopes, gradient);
                add_scaled(&mut shared_slopes, 1.0, &slopes);
            }
        }
        add_to_inputs(shared_terms, &shared_slopes, gradient);
        add_scaled(&mut gradient[Network::BIAS], 1.0, &shared_slopes);
        activations.clear();
        probabilities.clear();
    }
}

#[inline(always)]
fn add_to_inputs(terms: &[Term], slopes: &Row, gradient: &mut [Row]) {
    for &(row, factor) in terms {
        add_scaled(&mut gradient[usize::from(row)], factor, slopes);
    }
}

/// From the slope of a score back to those of the first layer's sums.
#[inline(always)]
fn propagate(
    network: &Network,
    Activations { first, second }: &Activations,
    slope: f32,
    gradient: &mut [Row],
) -> Row {
    let mut second_slopes = [0.0; SECOND];
    for unit in 0..SECOND {
        let weight = network.rows[Network::TOP][SECOND + unit];
        second_slopes[unit] = if second[unit] > 0.0 { slope * weight } else { 0.0 };
    }
    let top = gradient[Network::TOP].as_chunks_mut::<SECOND>().0;
    add_scaled(&mut top[0], 1.0, &second_slopes);
    add_scaled(&mut top[1], slope, second);
    add_scaled(&mut gradient[Network::OUTPUT], slope, first);

    let middle = network.rows[Network::MIDDLE..].as_flattened().as_chunks::<SECOND>().0;
    let middle_slopes = gradient[Network::MIDDLE..].as_flattened_mut().as_chunks_mut::<SECOND>().0;
    let mut slopes = [0.0; WIDTH];
    for unit in 0..WIDTH {
        add_scaled(&mut middle_slopes[unit], first[unit], &second_slopes);
        let own = slope * network.rows[Network::OUTPUT][unit] + dot(&middle[unit], &second_slopes);
        slopes[unit] = if first[unit] > 0.0 { own } else { 0.0 };
    }
    slopes
}
