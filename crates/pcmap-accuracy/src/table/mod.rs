//! The accuracy tables, measured through the resolver as a user would get them.

pub mod anothers;
mod ptx_lines;
mod rows;
mod trial;

use std::path::Path;

use pcmap_testkit::Toolkit;
use rayon::prelude::*;
use thousands::Separable;

pub use self::rows::{ALIGNED, FROM_SOURCE, Row};

use crate::build::{Build, toolkits};
use crate::corpus::{Part, Unit};
use crate::score::{BANDS, Tally};

/// Selects the check with other kernels' twins, as if it were a row.
const ANOTHERS: &str = "anothers";
/// Of the confident answers in each library, and of all answers.
const CONFIDENT_RIGHT: f64 = 98.0;
const CONFIDENT_SHARE: f64 = 70.0;

pub fn row_names() -> impl Iterator<Item = &'static str> {
    ALIGNED.iter().chain(&FROM_SOURCE).map(|row| row.name).chain([ANOTHERS])
}

/// A file of kernels, for two architectures from each toolkit.
fn unit_of(source: &Path) -> Unit {
    let archs = [["sm_75", "sm_90"], ["sm_80", "sm_120"], ["sm_90", "sm_100"]];
    let of =
        |(toolkit, archs): (&Toolkit, [&str; 2])| archs.map(|it| Build::new(source, toolkit, it));
    let builds = toolkits().iter().zip(archs).flat_map(of).collect();
    Unit { library: String::new(), name: String::new(), builds, edit: None }
}

impl Row {
    pub fn measure(&self, units: &[Unit]) -> Tally {
        let trials: Vec<_> = units
            .par_iter()
            .flat_map_iter(|unit| (self.trials)(unit).into_iter().map(move |it| (unit, it)))
            .collect();
        // NVIDIA's tools run side by side. The resolver has the pool to itself.
        let truths: Vec<_> = trials.par_iter().map(|(_, it)| it.prepare()).collect();
        let mut sum = Tally::default();
        for ((unit, trial), truths) in trials.iter().zip(&truths) {
            let (mut tally, Build { toolkit, arch, flags, .. }) =
                (trial.run(truths), &trial.target);
            let label = format!(
                "{}/{}/{}-{arch}{}",
                unit.library,
                unit.name,
                toolkit.name(),
                flags.concat()
            );
            tally
                .errors
                .iter_mut()
                .for_each(|error| *error = format!("{}\t{label}\t{error}", self.name));
            sum += &tally;
        }
        sum
    }
}

/// What to print, as Markdown.
#[derive(Debug)]
pub struct Request {
    /// Each stands for all if it is empty.
    pub rows: Vec<String>,
    pub libraries: Vec<String>,
    pub lists_errors: bool,
}

impl Request {
    fn wants(&self, name: &str) -> bool {
        self.rows.is_empty() || self.rows.iter().any(|wanted| wanted == name)
    }

    /// Returns whether no exact answer was wrong and no other kernel was trusted.
    pub fn print_corpus(&self, part: Part) -> bool {
        let mut units = part.units();
        units.retain(|unit| self.libraries.is_empty() || self.libraries.contains(&unit.library));
        let libraries: Vec<_> = units.chunk_by(|a, b| a.library == b.library).collect();
        let (mut all, mut misses) = (Tally::default(), Vec::new());
        print_header("library");
        for row in ALIGNED.iter().filter(|row| self.wants(row.name)) {
            let mut sum = Tally::default();
            for units in &libraries {
                let (name, tally) = (&units[0].library, row.measure(units));
                print_row(if sum.right.total == 0 { row.given } else { "" }, name, &tally);
                let least = row.goal.map_or(0.0, |goal| goal.in_each_library);
                if tally.right.percent() < least
                    || tally.confident_right().percent() < CONFIDENT_RIGHT
                {
                    misses.push(format!("{}, in {name}", row.given));
                }
                sum += &tally;
            }
            print_row("", "**all**", &sum);
            misses.extend(is_missed(row, &sum).then(|| row.given.to_owned()));
            all += &sum;
        }
        print_calibration(&all);
        misses.iter().for_each(|miss| println!("Short of a goal: {miss}"));
        let mut is_sound = self.conclude(&all);
        if self.wants(ANOTHERS) {
            let [mut others, mut instances] = [Tally::default(), Tally::default()];
            for [other, instance] in libraries.iter().map(|units| anothers::in_library(units)) {
                others += &other;
                instances += &instance;
            }
            is_sound &= print_anothers(&others);
            let (refused, sure) = (instances.refused, instances.confident_right());
            println!(
                "With those of a function that shares most of its source: {} of {} refused, {} confident lines, {sure} right.",
                refused.hits, refused.total, sure.total
            );
        }
        if part == Part::Report {
            is_sound &= self.print_rows(&unit_of(&part.own_kernels()), &FROM_SOURCE);
        }
        is_sound
    }

    /// The same for the kernels of one file.
    pub fn print_file(&self, source: &Path) -> bool {
        let unit = unit_of(source);
        let mut is_sound = self.print_rows(&unit, ALIGNED[..3].iter().chain(&FROM_SOURCE));
        if self.wants(ANOTHERS) {
            let mut tally = Tally::default();
            // Every ordered pair of kernels, dealt out among the builds.
            for (shift, target) in
                (1..unit.builds[0].functions().len()).zip(unit.builds.iter().cycle())
            {
                tally += &anothers::in_one_file(target, shift);
            }
            is_sound &= print_anothers(&tally);
        }
        is_sound
    }

    fn print_rows<'a>(&self, unit: &Unit, rows: impl IntoIterator<Item = &'a Row>) -> bool {
        let mut all = Tally::default();
        for (index, row) in rows.into_iter().filter(|row| self.wants(row.name)).enumerate() {
            if index == 0 {
                print_header("exact");
            }
            let tally = row.measure(std::slice::from_ref(unit));
            print_row(row.given, &tally.exact_share().to_string(), &tally);
            all += &tally;
        }
        self.conclude(&all)
    }

    fn conclude(&self, all: &Tally) -> bool {
        all.errors.iter().filter(|_| self.lists_errors).for_each(|error| println!("{error}"));
        if all.exact.total > 0 {
            println!(
                "Exact answers: {}, of which {} wrong.",
                all.exact.total,
                all.wrong_and_exact.len()
            );
        }
        all.wrong_and_exact.iter().for_each(|answer| println!("  {answer}"));
        all.wrong_and_exact.is_empty()
    }
}

fn is_missed(row: &Row, tally: &Tally) -> bool {
    row.goal.is_some_and(|goal| {
        tally.right.percent() < goal.right
            || tally.waits.percent() < goal.waits
            || tally.confident_share().percent() < CONFIDENT_SHARE
    })
}

fn print_header(second: &str) {
    println!(
        "\n| given | {second} | instructions | right line | in top three | waits and accesses, whole chain \
         | confident | of those, right | functions refused |\n|{}",
        "---|".repeat(9)
    );
}

fn print_row(first: &str, second: &str, tally: &Tally) {
    let Tally { right, top_three, waits, refused, .. } = tally;
    let (share, sure) = (tally.confident_share(), tally.confident_right());
    if right.total > 0 {
        println!(
            "| {first} | {second} | {} | {right} | {top_three} | {waits} | {share} | {sure} | {} of {} |",
            right.total.separate_with_commas(),
            refused.hits,
            refused.total
        );
    }
}

fn print_calibration(tally: &Tally) {
    println!("\n| confidence | approximate answers | mean confidence | right |\n|---|---|---|---|");
    for (low, band) in BANDS.into_iter().zip(tally.bands) {
        let (low, count) = (low as f64 / 1000.0, band.right.total.separate_with_commas());
        println!("| from {low:.2} | {count} | {} | {} |", band.claimed(), band.right);
    }
    println!();
}

/// Returns whether none was trusted.
fn print_anothers(tally: &Tally) -> bool {
    let (refused, trusted) = (tally.refused, tally.confident_right().total);
    println!(
        "With another kernel's twin or PTX: {} of {} refused, {trusted} confident lines.",
        refused.hits, refused.total
    );
    trusted == 0
}
