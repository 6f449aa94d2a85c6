//! A snapshot's sites, each of which opens to its source, PTX and SASS.

use maud::{Markup, html};
use pcmap_core::internal::names::{demangle, short_name};
use pcmap_core::internal::{FrameExt, SassExt};
use pcmap_core::{Basis, Frame, Location, Offset, PtxLine, Sass, Source};
use pcmap_hang::report::{Role, Site, Summary};

use super::{awaited, prose};
use crate::render::{abridged, location, plural, snapshot};

/// As many as the map of warps tells apart.
const MOST_SITES: usize = 36;
const MOST_CALLERS: usize = 8;
const LONGEST_LINE: usize = 240;

/// Suspects are warm, victims cool and running threads green.
pub fn colours(summary: &Summary) -> impl Iterator<Item = String> {
    let mut counts = [0; 3];
    summary.sites.iter().take(MOST_SITES).map(move |site| {
        let count = &mut counts[site.role as usize];
        *count += 1;
        format!("{}{}", ["warm", "cool", "green"][site.role as usize], (*count - 1) % 4)
    })
}

/// `group` is the index of the section that they are in.
pub fn sites(summary: &Summary, group: usize) -> Markup {
    html! {
        @if !summary.sites.is_empty() {
            h3 { "Sites" }
            div.sites {
                div.row.heading {
                    span {} span {} span.number { "threads" } span.number { "warps" }
                    span { "waiting on" } span { "where" }
                }
                @for (index, (it, colour)) in summary.sites.iter().zip(colours(summary)).enumerate() {
                    (site(it, summary, &colour, [group, index]))
                }
            }
        }
        @if let Some(more @ 1..) = summary.sites.len().checked_sub(MOST_SITES) {
            p.note { "And " (plural(more, "more site")) ", which --json lists." }
        }
    }
}

fn site(site: &Site, summary: &Summary, colour: &str, [group, index]: [usize; 2]) -> Markup {
    let id = |site: usize| (site < MOST_SITES).then(|| format!("group-{group}-site-{site}"));
    let [offset, place] = snapshot::place(site, summary);
    let role = match site.role {
        Role::Suspect => "suspect",
        Role::Victim => "victim",
        Role::Running => "running",
    };
    html! {
        details.site id=[id(index)] open[index == 0] {
            summary.row {
                i class=(colour) {}
                span class=(role) { (role) }
                span.number { (site.threads) }
                span.number { (site.warps) }
                span { (prose(&site.waiting_on())) }
                code { (offset) " " (place) }
            }
            div.detail {
                (awaited::awaited(site, summary, id))
                @match &site.location {
                    Some(at) => (detail(at, &site.callers)),
                    None => p.note { "No single instruction is known for these threads." },
                }
            }
        }
    }
}

fn detail(at: &Location, callers: &[Location]) -> Markup {
    let path = || std::iter::once(at).chain(callers.iter().take(MOST_CALLERS));
    let sources = path().filter_map(|it| it.source.as_ref());
    let least_sure = sources.min_by(|a, b| a.confidence.total_cmp(&b.confidence));
    html! {
        p.function { code { (abridged(&demangle(&at.kernel), 400)) "+" (at.offset) ", " (at.image.arch) } }
        table.chain {
            @for it in path() { (frames(it)) }
        }
        @if let Some(source) = least_sure { (basis(source)) }
        div.scroll {
            table.code {
                tr { th colspan="2" { "Source" } th colspan="2" { "PTX" } th colspan="2" { "SASS" } }
                (rows(at))
            }
        }
        @for note in &at.notes { p.note { (prose(&note.text)) } }
    }
}

fn text(line: Option<&str>) -> Markup {
    html! { (abridged(line.unwrap_or_default(), LONGEST_LINE)) }
}

fn frames(at: &Location) -> Markup {
    html! {
        @if let Some(source) = &at.source {
            @for (index, frame) in source.frames.iter().enumerate() {
                tr.library[index < source.user_frame.unwrap_or(usize::MAX)] {
                    td.at title=(frame.file) { (frame.position(source.basis)) }
                    td.at { (text(frame.function.as_deref().map(short_name).as_deref())) }
                    td { (text(Some(&location::source_text(frame)))) }
                }
            }
        } @else {
            tr.library {
                td.at { "+" (at.offset) }
                td.at { (text(Some(&short_name(&demangle(&at.function))))) }
                td { "no line" }
            }
        }
    }
}

fn basis(source: &Source) -> Markup {
    html! {
        p.basis.approximate[!source.basis.is_exact()] {
            (location::basis_sentence(source))
            @if !source.basis.is_exact() { ": " (location::percent(source.confidence)) " confidence" }
            @for other in &source.alternatives {
                @if let Some(frame) = other.main_frame() {
                    "; or " (frame.position(source.basis))
                    " (" (location::percent(other.confidence)) ")"
                }
            }
        }
    }
}

struct Row<'a> {
    offset: Offset,
    sass: &'a Sass,
    ptx: Option<&'a PtxLine>,
    frame: Option<(&'a Frame, Basis)>,
}

/// A line is written again only when it changes, and at the site itself.
fn rows(at: &Location) -> Markup {
    let around = at.context.iter().map(|row| Row {
        offset: row.offset,
        sass: &row.sass,
        ptx: row.ptx.as_ref(),
        frame: row.frame.as_ref().zip(row.basis),
    });
    let mut rows: Vec<Row<'_>> = around.collect();
    if rows.is_empty() {
        let frame = at.source.as_ref().and_then(|it| Some((it.main_frame()?, it.basis)));
        rows.push(Row { offset: at.offset, sass: &at.sass, ptx: at.ptx.as_ref(), frame });
    }
    html! {
        @for (index, row) in rows.iter().enumerate() {
            @let is_here = row.offset == at.offset;
            @let above = rows[..index].last().filter(|_| !is_here);
            @let frame = row.frame.filter(|_| above.is_none_or(|it| it.frame != row.frame));
            @let ptx = row.ptx.filter(|_| above.is_none_or(|it| it.ptx != row.ptx));
            tr.here[is_here] {
                td.at { @if let Some((frame, basis)) = frame { (frame.position(basis)) } }
                td { (text(frame.map(|(frame, _)| location::source_text(frame)).as_deref())) }
                td.at { @if let Some(ptx) = ptx { (location::ptx_number(ptx)) } }
                td { (text(ptx.and_then(|ptx| ptx.text.as_deref()))) }
                td.at { (format!("{:04x}", row.offset.0)) }
                td { (text(Some(&row.sass.shown()))) }
            }
        }
    }
}
