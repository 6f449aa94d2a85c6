//! The map of ranks and its legend. The script draws it from data in which a rank costs a byte.

use maud::{Markup, html};
use pcmap_hang::ranks::{Group, Report, labels};
use pcmap_hang::report::Kind;

use super::markup::{Anchor, SHADES, prose};
use crate::render::{plural, printable};

/// Bytes of labels: enough for 4,096 that follow no pattern. Past this, a cell tells only its group.
const NAMES_BUDGET: usize = 160 << 10;
/// Cells for ranks that have no snapshot.
const MOST_MISSING: usize = 20_000;

pub struct Cells {
    /// Each is its group's place on the page as a base-36 digit, `+` for another, `.` if missing.
    marks: String,
    names: Option<String>,
}

fn missing(report: &Report) -> &[String] {
    let finding = report.findings.iter().find(|finding| finding.kind == Kind::MissingRank);
    finding.map_or(&[], |finding| &finding.labels)
}

impl Cells {
    pub fn of(report: &Report, groups: &[&Group]) -> Self {
        let mut cells = Vec::from_iter(report.snapshots.iter().map(|it| (&*it.label, '+')));
        for (group, digit) in groups.iter().zip((0..36).filter_map(|it| char::from_digit(it, 36))) {
            group.members.iter().for_each(|&member| cells[member].1 = digit);
        }
        cells.extend(missing(report).iter().take(MOST_MISSING).map(|label| (&**label, '.')));
        // By rank first: a missing `rank40` belongs between `node4-rank39` and `node5-rank41`.
        let rank =
            |label| labels::numbered(&[label])[0].filter(|it| it.is_rank).map(|it| it.number);
        cells.sort_by_cached_key(|&(label, _)| (rank(label), labels::order(label)));
        let (names, marks): (Vec<&str>, String) = cells.into_iter().unzip();
        let names = Vec::from_iter(runs(&names).iter().map(Run::line)).join("\n");
        Self { marks, names: Some(names).filter(|names| names.len() <= NAMES_BUDGET) }
    }

    pub fn data(&self) -> Markup {
        html! { template #cells data-marks=(self.marks) data-names=[&self.names] {} }
    }
}

/// Labels whose numbers count up, or just one.
struct Run<'a> {
    label: &'a str,
    first: Option<labels::Numbered<'a>>,
    count: u64,
}

impl Run<'_> {
    /// Its fields are parted by tabs, which no printable label has.
    fn line(&self) -> String {
        match self.first.filter(|_| self.count > 1) {
            Some(it) => {
                let [prefix, suffix] = [it.prefix, it.suffix].map(printable);
                format!("{prefix}\t{}\t{}\t{suffix}", it.digits, self.count)
            }
            None => printable(self.label).into_owned(),
        }
    }
}

fn runs<'a>(names: &[&'a str]) -> Vec<Run<'a>> {
    let mut runs: Vec<Run<'a>> = Vec::new();
    for (&label, numbered) in names.iter().zip(labels::numbered(names)) {
        match (numbered, runs.last_mut()) {
            (Some(it), Some(Run { first: Some(first), count, .. }))
                if (first.prefix, first.suffix) == (it.prefix, it.suffix)
                    && format!("{:01$}", first.number + *count, first.digits.len())
                        == it.digits =>
            {
                *count += 1;
            }
            _ => runs.push(Run { label, first: numbered, count: 1 }),
        }
    }
    runs
}

/// Odd groups are warm, and the others cool or green.
fn colour(groups: &[&Group], index: usize) -> String {
    let is_odd = groups[index].is_odd;
    match groups[..index].iter().filter(|group| group.is_odd == is_odd).count() {
        before if is_odd => format!("odd warm{}", before % SHADES),
        before => format!("{}{}", ["cool", "green"][before % 2], before / 2 % SHADES),
    }
}

pub fn map(report: &Report, groups: &[&Group], cells: &Cells) -> Markup {
    if report.snapshots.len() == 1 && cells.marks.len() == 1 {
        return html! {};
    }
    let others = report.snapshots.len() - groups.iter().map(|it| it.labels.len()).sum::<usize>();
    let missing = missing(report);
    html! {
        h2 { "Ranks" }
        figure.map {
            div #ranks role="group" aria-label="Ranks" {}
            figcaption {
                output {}
                "One cell for each rank, in its group's colour."
                @if groups.iter().any(|group| group.is_odd) { " A diamond is an odd rank." }
                @if !missing.is_empty() { " A crossed box is a rank that has no snapshot." }
                @if let Some(more @ 1..) = missing.len().checked_sub(MOST_MISSING) {
                    " The last " (more) " of those are left out."
                }
                " Click one, or use the arrow keys and Enter."
            }
        }
        nav aria-label="Groups" {
            @for (index, group) in groups.iter().enumerate() {
                a href={ "#" (Anchor(index).group()) } {
                    i class=(colour(groups, index)) {}
                    span.number { (group.labels.len()) }
                    span { (labels::abridged(&group.labels)) @if group.is_odd { " " em { "odd" } } }
                    span { (prose(&group.text)) }
                }
            }
            @if others > 0 {
                @let more = plural(report.groups.len() - groups.len(), "more group");
                div { i.other {} span.number { (others) } span { "in " (more) } span { "which --json lists" } }
            }
            @if !missing.is_empty() {
                div {
                    i.missing {} span.number { (missing.len()) }
                    span { (labels::abridged(missing)) } span { "no snapshot" }
                }
            }
        }
    }
}
