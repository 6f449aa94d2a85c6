//! A report as one web page that needs no other file.
//!
//! All text is written here, where maud escapes it. The script only draws the two maps and shows
//! one group at a time, so the page still reads where scripts are off.

mod awaited;
mod maps;
mod sites;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use pcmap_hang::ranks::{Group, Report, collective_lines, labels};
use pcmap_hang::report::Finding;

use super::{abridged, plural, printable, ranks, snapshot};

/// Groups that get a colour and a section. They bound the page's size, whatever the job's.
const MOST_GROUPS: usize = 16;
const MOST_FINDINGS: usize = 16;
const MOST_UNREADABLE: usize = 20;

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

pub fn page(report: &Report) -> String {
    let groups = ranks::most_telling(report, MOST_GROUPS);
    let across = ranks::across(report);
    let is_single = report.snapshots.len() == 1;
    let title = match &report.snapshots[..] {
        [only] => only.label.clone(),
        _ => ranks::headline(report),
    };
    let body = html! {
        header { h1 { "GPU hang report" } p { (title) } }
        @for found in across.iter().take(MOST_FINDINGS) { (finding(found)) }
        @for file in report.unreadable.iter().take(MOST_UNREADABLE) { p.note { (file.error) } }
        @if !is_single {
            h2 { "Ranks" }
            (maps::ranks(report, &groups))
            (legend(report, &groups))
        }
        @for (index, group) in groups.iter().enumerate() { (section(index, group, report)) }
        footer { "Made by pcmap " (env!("CARGO_PKG_VERSION")) ". A ~ marks an approximate line." }
    };
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "GPU hang: " (printable(&title)) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                (PreEscaped(printable(&body.into_string())))
                script { (PreEscaped(include_str!("page.js"))) }
            }
        }
    };
    page.into_string() + "\n"
}

/// A sentence whose `names` are set as code.
fn prose(text: &str) -> Markup {
    html! {
        @for (index, part) in text.split('`').enumerate() {
            @if index % 2 == 1 { code { (abridged(part, 200)) } } @else { (part) }
        }
    }
}

fn finding(finding: &Finding) -> Markup {
    let is_cause = finding.kind.is_cause();
    html! {
        article.finding.cause[is_cause] {
            p { b { (snapshot::lead(finding)) ": " } (prose(&finding.text)) }
            @if !finding.evidence.is_empty() {
                ul { @for line in &finding.evidence { li { (prose(line)) } } }
            }
            @if let Some(fix) = &finding.fix {
                p.fix { b { @if is_cause { "Fix: " } @else { "Next: " } } (prose(fix)) }
            }
        }
    }
}

fn legend(report: &Report, groups: &[&Group]) -> Markup {
    let others = report.snapshots.len() - groups.iter().map(|it| it.labels.len()).sum::<usize>();
    html! {
        nav {
            @for (index, (group, colour)) in groups.iter().zip(maps::colours(groups)).enumerate() {
                a href={ "#group-" (index) } {
                    i class=(colour) {}
                    span.number { (group.labels.len()) }
                    span { (labels::abridged(&group.labels)) @if group.is_odd { " " em { "odd" } } }
                    span { (prose(&group.text)) }
                }
            }
        }
        @if others > 0 {
            p.note {
                "Grey: " (plural(others, "rank")) " in "
                (plural(report.groups.len() - groups.len(), "more group")) ", which --json lists."
            }
        }
    }
}

fn section(index: usize, group: &Group, report: &Report) -> Markup {
    let example = ranks::example_of(group, report);
    let launches = snapshot::grids(&example, Default::default());
    html! {
        section id={ "group-" (index) } {
            @if report.snapshots.len() > 1 { h2 { (ranks::group_heading(group, report)) } }
            @for launch in launches.lines() { p.launch { (launch) } }
            @for collective in collective_lines(&example) {
                p { b { (collective.heading) } }
                ul { @for step in &collective.steps { li { (step) } } }
            }
            @for found in example.findings.iter().take(MOST_FINDINGS) { (finding(found)) }
            @if let Some(since) = &example.since {
                article.finding {
                    p { b { (ranks::since_heading(since)) } }
                    ul { @for change in &since.changes { li { (prose(change)) } } }
                }
            }
            @for note in &example.notes { p.note { (prose(&note.text)) } }
            (sites::sites(&example, index))
            (maps::warps(&example))
        }
    }
}
