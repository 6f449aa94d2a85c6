//! A report as text: what sets ranks apart, the groups, and one snapshot of each.

use anstyle::Style;
use pcmap_hang::ranks::{Group, Report, collective_lines, labels};
use pcmap_hang::report::{Finding, Kind, Since, Summary};

use super::prose::{lines, wrapped};
use super::table::span;
use super::{Screen, Table, abridged, plural, printable, snapshot};

/// So that the answer is not lost among them. JSON holds them all.
const MOST_FINDINGS: usize = 6;
const MOST_GROUPS: usize = 16;
const MOST_EXAMPLES: usize = 4;

pub fn report(report: &Report, screen: Screen) -> String {
    let across = across(report);
    if let ([only], []) = (&report.snapshots[..], &across[..]) {
        return one(&only.summary(), screen);
    }
    let mut blocks = vec![wrapped("", &headline(report), screen.strong, screen)];
    blocks.extend(across.iter().take(MOST_FINDINGS).map(|found| snapshot::finding(found, screen)));
    blocks.push(groups(report, screen));
    let shown = most_telling(report, MOST_EXAMPLES);
    blocks.extend(shown.iter().map(|group| example(group, report, screen)));
    if let more @ 1.. = report.groups.len() - shown.len() {
        let text = format!("{} has the details of {}.", screen.json, plural(more, "more group"));
        blocks.push(wrapped("", &text, screen.faint, screen));
    }
    blocks.join("\n")
}

/// The findings that come from comparing. A fault or a proof that outranks them stands before them.
pub fn across(report: &Report) -> Vec<Finding> {
    let all = report.findings.iter().filter(|finding| finding.kind.is_across_ranks());
    let mut across: Vec<Finding> = all.cloned().collect();
    let has_cause = across.iter().any(|finding| finding.kind.is_cause());
    let first = report.findings.first().filter(|it| has_cause && !it.kind.is_across_ranks());
    across.splice(..0, first.map(with_labels));
    across
}

/// `512 snapshots in 2 groups`.
pub fn headline(report: &Report) -> String {
    let (snapshots, groups) = (report.snapshots.len(), report.groups.len());
    let mut text = format!("{} in {}", plural(snapshots, "snapshot"), plural(groups, "group"));
    let compared = || report.snapshots.iter().filter_map(|it| it.has_moved);
    if let total @ 1.. = compared().count() {
        let moved = compared().filter(|&has_moved| has_moved).count();
        text += &format!("; of {total} compared with earlier ones, {moved} moved");
    }
    if !report.unreadable.is_empty() {
        text += &format!("; {} could not be read", plural(report.unreadable.len(), "file"));
    }
    text
}

/// The odd groups in the order of their findings, and then the largest, of which one always has room.
pub fn most_telling(report: &Report, most: usize) -> Vec<&Group> {
    let across = report.findings.iter().filter(|finding| finding.kind == Kind::OddRank);
    let of = |finding: &Finding| {
        report.groups.iter().find(|group| group.is_odd && group.labels == finding.labels)
    };
    let odd = across.filter_map(of).take(most - 1);
    odd.chain(report.groups.iter().filter(|group| !group.is_odd)).take(most).collect()
}

/// A finding that stands away from its snapshots says whose it is.
fn with_labels(finding: &Finding) -> Finding {
    let text = format!("In {}: {}", labels::abridged(&finding.labels), finding.text);
    Finding { text, ..finding.clone() }
}

fn groups(report: &Report, screen: Screen) -> String {
    let mut table = Table::with_right_aligned(&[1]);
    table.row(screen.faint, ["", "ranks", "labels", "doing"]);
    let shown = most_telling(report, MOST_GROUPS);
    let labels =
        |group: &&Group| abridged(&labels::abridged(&group.labels), screen.room() / 3).into_owned();
    let all_labels = Vec::from_iter(shown.iter().map(labels));
    let sizes = Vec::from_iter(shown.iter().map(|group| group.labels.len().to_string()));
    let used = span(["  odd"])
        + span(&sizes).max(span(["ranks"]))
        + span(&all_labels).max(span(["labels"]));
    for ((group, size), labels) in shown.iter().zip(&sizes).zip(&all_labels) {
        let (style, mark) = if group.is_odd { (screen.strong, "odd") } else { (Style::new(), "") };
        let mut first = [mark, size, labels];
        for line in lines(&group.text, screen.after(used)) {
            table.row(style, std::mem::take(&mut first).into_iter().chain([&*line]));
        }
    }
    if let more @ 1.. = report.groups.len() - shown.len() {
        let ranks = report.snapshots.len() - shown.iter().map(|it| it.labels.len()).sum::<usize>();
        table.aside(format!("  and {} in {}", plural(ranks, "rank"), plural(more, "more group")));
    }
    table.render("  ", screen)
}

/// The snapshot that stands for a group, with any findings that only other members have.
pub fn example_of(group: &Group, report: &Report) -> Summary {
    let mut example = report.snapshots[group.example].summary();
    for finding in &group.findings {
        let covers = |own: &Finding| own.kind == finding.kind && own.certainty <= finding.certainty;
        if !example.findings.iter().any(covers) {
            example.findings.push(Finding { sites: Vec::new(), ..with_labels(finding) });
        }
    }
    // Its advice is to compare ranks, which has been done.
    let waiting = example.findings.iter_mut().filter(|finding| finding.kind == Kind::WaitingOnPeer);
    waiting.filter(|_| report.snapshots.len() > 1).for_each(|finding| finding.fix = None);
    example
}

pub fn group_heading(group: &Group, report: &Report) -> String {
    let example = &report.snapshots[group.example].label;
    match group.labels.len() {
        1 => example.clone(),
        _ => format!("{}, as seen in {example}", labels::abridged(&group.labels)),
    }
}

fn example(group: &Group, report: &Report, screen: Screen) -> String {
    let heading = format!("== {} ==", printable(&group_heading(group, report)));
    wrapped("", &heading, screen.strong, screen) + &one(&example_of(group, report), screen)
}

/// NCCL's, with a blank line after each.
fn collectives(summary: &Summary, screen: Screen) -> String {
    let mut text = String::new();
    for collective in collective_lines(summary) {
        text += &wrapped("", &collective.heading, screen.strong, screen);
        text.extend(collective.steps.iter().map(|step| wrapped("  ", step, Style::new(), screen)));
        text += "\n";
    }
    text
}

pub fn one(summary: &Summary, screen: Screen) -> String {
    let text = collectives(summary, screen) + &snapshot::snapshot(summary, screen);
    let Some(since) = &summary.since else { return text };
    let changes = since
        .changes
        .iter()
        .map(|change| wrapped("  - ", &printable(change), Style::new(), screen));
    format!(
        "{text}\n{}{}",
        wrapped("", since_heading(since), screen.strong, screen),
        changes.collect::<String>()
    )
}

pub fn since_heading(since: &Since) -> &'static str {
    match since.has_moved {
        Some(true) => "Since the earlier snapshot:",
        Some(false) => "Since the earlier snapshot, nothing has changed.",
        None => "Since the earlier snapshot, no change is seen, but the two don't show everything.",
    }
}
