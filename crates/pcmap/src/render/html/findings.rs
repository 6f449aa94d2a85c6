//! Findings, each drawn as firmly as it is known.

use maud::{Markup, html};
use pcmap_hang::ranks::{Group, Report};
use pcmap_hang::report::{Certainty, Finding, Kind, Summary};

use super::markup::{Anchor, badge, left_out, prose};
use crate::render::{ranks, snapshot};

const MOST_FINDINGS: usize = 16;

/// Those that come from comparing ranks, each linked to the group that it is about.
pub fn across(report: &Report, groups: &[&Group]) -> Markup {
    let all = ranks::across(report);
    let link = |found: &Finding| {
        let label = found.labels.first().filter(|_| found.kind.is_cause())?;
        let index = groups.iter().position(|group| group.labels.contains(label))?;
        Some(html! { a href={ "#" (Anchor(index).group()) } { "Show " (label) } })
    };
    html! {
        @for found in all.iter().take(MOST_FINDINGS) { (finding(found, link(found))) }
        (left_out(all.len(), MOST_FINDINGS, "finding"))
    }
}

/// A snapshot's own, each linked to the sites that it blames.
pub fn own(summary: &Summary, anchor: Anchor) -> Markup {
    let links = |found: &Finding| {
        let sites = found.sites.iter().filter(|&&site| site < summary.sites.len());
        let links = Vec::from_iter(sites.filter_map(|&site| Some((site, anchor.link(site)?))));
        (!links.is_empty()).then(|| {
            html! {
                @for (site, link) in links { a href=(link) { "site " (badge(summary, site)) } }
            }
        })
    };
    html! {
        @for found in summary.findings.iter().take(MOST_FINDINGS) { (finding(found, links(found))) }
        (left_out(summary.findings.len(), MOST_FINDINGS, "finding"))
    }
}

/// The class that tells a fact from a guess.
pub fn firmness(finding: &Finding) -> &'static str {
    match (finding.kind, finding.certainty) {
        (kind, _) if !kind.is_cause() => "neutral",
        (_, Certainty::Possible) => "possible",
        (Kind::Fault, _) | (_, Certainty::Proved) => "certain",
        (_, Certainty::Likely) => "likely",
    }
}

pub fn lead(finding: &Finding) -> Markup {
    html! { b.lead { (snapshot::lead(finding)) ":" } }
}

fn finding(finding: &Finding, links: Option<Markup>) -> Markup {
    html! {
        article class={ "finding " (firmness(finding)) } {
            p {
                (lead(finding)) " " (prose(&finding.text))
                @if let Some(links) = links { " " span.links { (links) } }
            }
            @if !finding.evidence.is_empty() {
                ul { @for line in &finding.evidence { li { (prose(line)) } } }
            }
            @if let Some(fix) = &finding.fix {
                p { b { @if finding.kind.is_cause() { "Fix: " } @else { "Next: " } } (prose(fix)) }
            }
        }
    }
}
