//! The accuracy table, measured through the resolver as a user would get it.

mod baseline;
mod ptx_lines;
mod rows;
mod trial;

use std::path::Path;

use pcmap_testkit::Toolkit;

pub use self::rows::{Goal, ROWS, Row};
pub use self::trial::Outcome;

use self::trial::Trial;
use crate::corpus::Build;
use crate::score::{BANDS, Tally};

/// The plain builds that every row asks about: two architectures from each toolkit.
pub fn targets(source: &Path) -> Vec<Build> {
    let archs = [["sm_75", "sm_90"], ["sm_80", "sm_120"], ["sm_90", "sm_100"]];
    let of = |(toolkit, archs): (Toolkit, [&'static str; 2])| {
        archs.map(|arch| Build::new(source, &toolkit, arch))
    };
    crate::corpus::toolkits().into_iter().zip(archs).flat_map(of).collect()
}

impl Row {
    pub fn measure(&self, targets: &[Build]) -> Outcome {
        let mut outcome = Outcome::default();
        targets.iter().flat_map(self.trials).for_each(|trial| trial.run(&mut outcome));
        outcome
    }
}

impl Goal {
    pub fn is_met_by(self, tally: &Tally) -> bool {
        tally.right.percent() >= self.right
            && tally.top_three.percent() >= self.top_three
            && (tally.waits.total == 0 || tally.waits.percent() >= self.waits)
    }
}

/// Gives each kernel the twin, and then the PTX, of the kernel that is `shift` places before it.
pub fn with_anothers(target: &Build, shift: usize) -> Tally {
    let mut outcome = Outcome::default();
    for reference in target.with_names_shifted(shift) {
        Trial::with_file(target, reference).run(&mut outcome);
    }
    outcome.pcmap
}

/// Prints Markdown. Returns whether no exact answer was wrong and no other kernel was trusted.
pub fn print(rows: &[&Row], targets: &[Build], tries_anothers: bool) -> bool {
    println!(
        "| what pcmap is given | right line | in top three | waiting instructions | goal \
         | relative position: all, waiting | exact | confident | of those, right \
         | kernels refused |\n|{}",
        "---|".repeat(10)
    );
    let (mut all, mut with_goals) = (Tally::default(), Tally::default());
    for row in rows {
        let outcome = row.measure(targets);
        print_row(row, &outcome);
        all += &outcome.pcmap;
        if row.goal.is_some() {
            with_goals += &outcome.pcmap;
        }
    }
    print_calibration(&with_goals);

    let kernels = targets[0].kernels().len();
    let mut anothers = Tally::default();
    // Every ordered pair of kernels, dealt out among the builds.
    for (shift, target) in (1..kernels).zip(targets.iter().cycle()).filter(|_| tries_anothers) {
        anothers += &with_anothers(target, shift);
    }
    all += &anothers;
    let (wrong, trusted) = (all.exact.total - all.exact.hits, anothers.confident_right().total);
    println!("\n{kernels} kernels in {} builds.", targets.len());
    println!("Exact answers: {}, of which {wrong} wrong.", all.exact.total);
    all.wrong_and_exact.iter().for_each(|answer| println!("  {answer}"));
    if tries_anothers {
        let Tally { refused, .. } = anothers;
        println!(
            "With another kernel's twin or PTX: {} of {} refused, {trusted} confident lines.",
            refused.hits, refused.total
        );
    }
    wrong == 0 && trusted == 0
}

fn print_row(row: &Row, Outcome { pcmap, baseline }: &Outcome) {
    let Tally { right, top_three, waits, refused, .. } = pcmap;
    let verdict = match row.goal {
        Some(goal) if goal.is_met_by(pcmap) => format!("{}%, {}%: met", goal.right, goal.waits),
        Some(goal) => format!("{}%, {}%: MISSED", goal.right, goal.waits),
        None => "-".to_owned(),
    };
    println!(
        "| {} | {right} | {top_three} | {waits} | {verdict} | {}, {} | {} | {} | {} | {refused} |",
        row.given,
        baseline.right,
        baseline.waits,
        pcmap.exact_share(),
        pcmap.confident_share(),
        pcmap.confident_right(),
    );
}

fn print_calibration(tally: &Tally) {
    println!("\n| confidence | approximate answers | mean confidence | right |\n|---|---|---|---|");
    for (low, band) in BANDS.into_iter().zip(tally.bands) {
        let (low, count) = (low as f64 / 1000.0, band.right.total);
        println!("| from {low:.2} | {count} | {} | {} |", band.claimed(), band.right);
    }
    println!(
        "\nOf the approximate answers in the rows with a goal, {} are confident (goal 60%), \
         and {} of those are right (goal 98%).",
        tally.confident_share(),
        tally.confident_right()
    );
}
