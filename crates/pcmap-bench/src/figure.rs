//! Prints a ratio beside its goal.

use crate::measure::Cost;

/// What the median of `peer / ours` should be.
#[derive(Clone, Copy, Debug)]
pub enum Goal {
    AtLeast(f64),
    None,
}

/// Prints time and memory from pairs of our cost and the peer's.
pub fn costs(job: &str, pairs: &[(Cost, Cost)], time_goal: Goal, memory_goal: Goal) {
    let part = |of: fn(&Cost) -> f64| -> Vec<_> {
        pairs.iter().map(|(ours, peer)| (of(ours), of(peer))).collect()
    };
    println!("{job}");
    ratio("time", "ms", &part(|cost| 1000.0 * cost.seconds), time_goal);
    ratio("memory", "MiB", &part(|cost| cost.mebibytes), memory_goal);
}

/// Prints one line from pairs of our value and the peer's. Less is better for both.
pub fn ratio(what: &str, unit: &str, pairs: &[(f64, f64)], goal: Goal) {
    let ours = median(pairs.iter().map(|pair| pair.0));
    let peer = median(pairs.iter().map(|pair| pair.1));
    let ratios = || pairs.iter().map(|(ours, peer)| peer / ours);
    let (typical, worst) = (median(ratios()), ratios().fold(f64::INFINITY, f64::min));
    let verdict = match goal {
        Goal::AtLeast(goal) if typical >= goal => format!("  goal {goal:.2}: met"),
        Goal::AtLeast(goal) => format!("  goal {goal:.2}: MISSED"),
        Goal::None => String::new(),
    };
    println!(
        "  {what:<7} {ours:>10.2} against {peer:>10.2} {unit:<4} peer/ours: median {typical:.2}, \
         worst {worst:.2} of {}{verdict}",
        pairs.len()
    );
}

pub fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}

/// Prints how much more a job of ten times the size costs.
pub fn growth(job: &str, small: Cost, large: Cost) {
    let (time, memory) = (large.seconds / small.seconds, large.mebibytes / small.mebibytes);
    println!("{job}\n  {time:.1} times the time, {memory:.1} times the memory");
}
