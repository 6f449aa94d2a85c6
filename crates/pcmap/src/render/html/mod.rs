//! A report as one web page that needs no other file.
//!
//! All of the report's text is written here, where maud escapes it. The script draws the two maps
//! and shows the view that the address names, so the page still reads where scripts are off.

mod awaited;
mod code;
mod fault;
mod findings;
mod graph;
mod graph_layout;
mod markup;
mod rank_map;
mod sites;
mod warp_map;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use pcmap_hang::ranks::{Group, Report, collective_lines};
use pcmap_hang::report::Kind;

use self::markup::{Anchor, left_out, note, prose};
use super::{plural, printable, ranks, snapshot};

/// Groups that get a colour and a section. They bound the page's size, whatever the job's.
const MOST_GROUPS: usize = 16;
const MOST_UNREADABLE: usize = 20;

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";
const SCRIPT: &str = concat!(include_str!("maps.js"), include_str!("view.js"));

pub fn page(report: &Report) -> String {
    let groups = ranks::most_telling(report, MOST_GROUPS);
    let is_fault = report.findings.first().is_some_and(|it| it.kind == Kind::Fault);
    let subject = if is_fault { "GPU fault" } else { "GPU hang" };
    let title = match &report.snapshots[..] {
        [only] => only.label.clone(),
        _ => ranks::headline(report),
    };
    let cells = rank_map::Cells::of(report, &groups);
    let body = html! {
        header {
            h1 { (subject) " report" } p { (title) }
            button data-copies="#text pre" { "Copy as text" }
        }
        (findings::across(report, &groups))
        (unreadable(report))
        (rank_map::map(report, &groups, &cells))
        p #notice role="status" hidden {}
        @for (index, group) in groups.iter().enumerate() { (section(Anchor(index), group, report)) }
    };
    let text = ranks::report(report, Default::default());
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (subject) ": " (printable(&title)) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                (PreEscaped(printable(&body.into_string())))
                footer {
                    details #text {
                        summary { "The report as text" }
                        pre { @for line in text.lines() { (printable(line)) "\n" } }
                    }
                    p { "Made by pcmap " (env!("CARGO_PKG_VERSION")) ". A ~ marks an approximate line." }
                }
                (cells.data())
                script { (PreEscaped(SCRIPT)) }
            }
        }
    };
    page.into_string() + "\n"
}

fn unreadable(report: &Report) -> Markup {
    let files = &report.unreadable;
    html! {
        @if !files.is_empty() {
            details #unreadable open[files.len() <= 3] {
                summary { (plural(files.len(), "file")) " could not be read" }
                ul { @for file in files.iter().take(MOST_UNREADABLE) { li { (file.error) } } }
                (left_out(files.len(), MOST_UNREADABLE, "error"))
            }
        }
    }
}

fn section(anchor: Anchor, group: &Group, report: &Report) -> Markup {
    let example = ranks::example_of(group, report);
    let launches = snapshot::grids(&example, Default::default());
    html! {
        section id=(anchor.group()) data-example=(example.label) {
            @if report.snapshots.len() > 1 {
                header {
                    h2 { (ranks::group_heading(group, report)) }
                    button.to-ranks { "↑ Ranks" }
                    p.member hidden {}
                }
            }
            @for launch in launches.lines() { p.launch { (launch) } }
            @for collective in collective_lines(&example) {
                p { b { (collective.heading) } }
                ul { @for step in &collective.steps { li { (step) } } }
            }
            (findings::own(&example, anchor))
            @if let Some(since) = &example.since {
                article.finding {
                    p { b { (ranks::since_heading(since)) } }
                    ul { @for change in &since.changes { li { (prose(change)) } } }
                }
            }
            (graph::graph(&example, anchor))
            (sites::sites(&example, anchor))
            @for it in &example.notes { (note(it)) }
            (warp_map::maps(&example))
        }
    }
}
