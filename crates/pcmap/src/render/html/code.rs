//! A location: its inline chain, and the source, PTX and SASS around it.

use std::collections::HashSet;

use maud::{Markup, html};
use pcmap_core::internal::columns::abridged;
use pcmap_core::internal::names::{demangle, plain_name, short_name, shorten_one};
use pcmap_core::internal::{FrameExt, SassExt};
use pcmap_core::{Basis, Frame, Location, Offset, PtxLine, Sass, Source};
use pcmap_hang::report::Site;

use super::markup::{left_out, note};
use crate::render::{frames, location, percent};

const MOST_CALLERS: usize = 8;
const LONGEST_NAME: usize = 240;
/// In a listing, where a long file name would take the code's room.
const LONGEST_POSITION: usize = 30;
/// Only generated code has longer lines.
const LONGEST_LINE: usize = 1000;

fn frame_line(frame: &Frame, basis: Basis) -> Markup {
    html! { code.at { (frame.position(basis)) } " " code { (text(&frames::source_text(frame))) } }
}

/// The line and its text, or else the offset and the instruction.
pub fn line(at: &Location) -> Markup {
    let line = at.source.as_ref().and_then(|it| Some(frame_line(it.lead_frame()?, it.basis)));
    line.unwrap_or_else(|| {
        html! {
            code.at { (shorten_one(&plain_name(&at.kernel), 60)) "+" (at.offset) }
            " " code { (text(&at.sass.shown())) }
        }
    })
}

/// The user's outermost line on the way to a site, since a helper's is the innermost of many waits.
pub fn outermost_line(site: &Site) -> Option<Markup> {
    let source = site.callers.last().or(site.location.as_ref())?.source.as_ref()?;
    let own = source.frames.get(source.user_frame?..)?;
    let outer = own.last().filter(|_| own.len() > 1 || !site.callers.is_empty())?;
    Some(frame_line(outer, source.basis))
}

/// The frames of a call path, how far to trust them, and what to do about any that are missing.
pub fn chain(at: &Location, callers: &[Location]) -> Markup {
    let path = || std::iter::once(at).chain(callers.iter().take(MOST_CALLERS));
    let sources = path().filter_map(|it| it.source.as_ref());
    let least_sure = sources.min_by(|a, b| a.confidence.total_cmp(&b.confidence));
    let mut told = HashSet::new();
    let notes = Vec::from_iter(path().flat_map(|it| &it.notes).filter(|&it| told.insert(it)));
    html! {
        table.chain { @for it in path() { (frames(it)) } }
        (left_out(callers.len(), MOST_CALLERS, "caller"))
        @if let Some(source) = least_sure { (basis(source)) }
        @for it in notes { (note(it)) }
    }
}

fn text(line: &str) -> Markup {
    html! { (abridged(line, LONGEST_LINE)) }
}

fn frames(at: &Location) -> Markup {
    html! {
        @if let Some(source) = &at.source {
            @let lead = source.lead();
            @for (index, frame) in source.frames.iter().enumerate() {
                tr.library[index < lead].lead[index == lead] {
                    td.at title=(frame.file) { (frame.position(source.basis)) }
                    td.function { (text(&frame.function.as_deref().map(short_name).unwrap_or_default())) }
                    td { (text(&frames::source_text(frame))) }
                }
            }
        } @else {
            tr.library {
                td.at { "+" (at.offset) }
                td.function { (text(&plain_name(&at.function))) }
                td { "no line" }
            }
        }
    }
}

fn basis(source: &Source) -> Markup {
    html! {
        p.basis.approximate[!source.basis.is_exact()] {
            (frames::basis_sentence(source))
            @if !source.basis.is_exact() { ": " (percent(source.confidence)) " confidence" }
            @for other in &source.alternatives {
                @if let Some(frame) = other.main_frame() {
                    "; or " (frame.position(source.basis))
                    " (" (percent(other.confidence)) ")"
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

fn rows(at: &Location) -> Vec<Row<'_>> {
    if at.context.is_empty() {
        let frame = at.source.as_ref().and_then(|it| Some((it.lead_frame()?, it.basis)));
        return vec![Row { offset: at.offset, sass: &at.sass, ptx: at.ptx.as_ref(), frame }];
    }
    let around = at.context.iter().map(|row| Row {
        offset: row.offset,
        sass: &row.sass,
        ptx: row.ptx.as_ref(),
        frame: row.frame.as_ref().zip(row.basis),
    });
    around.collect()
}

/// A line is written again only when it changes, and at the site itself. A column with nothing in
/// it leaves its room to the others.
pub fn listing(at: &Location) -> Markup {
    let rows = rows(at);
    let has_source = rows.iter().any(|row| row.frame.is_some());
    let has_ptx = rows.iter().any(|row| row.ptx.is_some());
    html! {
        table.code {
            tr {
                @if has_source { th colspan="2" { "Source" } }
                @if has_ptx { th colspan="2" { "PTX" } }
                th colspan="2" { "SASS" }
            }
            @for (index, row) in rows.iter().enumerate() {
                @let is_here = row.offset == at.offset;
                @let above = rows[..index].last().filter(|_| !is_here);
                @let frame = row.frame.filter(|_| above.is_none_or(|it| it.frame != row.frame));
                @let ptx = row.ptx.filter(|_| above.is_none_or(|it| it.ptx != row.ptx));
                tr.here[is_here] {
                    @if has_source {
                        @let position = frame.map(|(frame, basis)| frame.position(basis)).unwrap_or_default();
                        @let short = abridged(&position, LONGEST_POSITION);
                        td.at.source title=[(short != position).then_some(&position)] { (short) }
                        td.source { @if let Some((frame, _)) = frame { (text(&frames::source_text(frame))) } }
                    }
                    @if has_ptx {
                        td.at.ptx { @if let Some(ptx) = ptx { (location::ptx_number(ptx)) } }
                        td.ptx { (text(ptx.and_then(|ptx| ptx.text.as_deref()).unwrap_or_default())) }
                    }
                    td.at { (format!("{:04x}", row.offset.0)) }
                    td { (text(&row.sass.shown())) }
                }
            }
        }
        p.function { code { (shorten_one(&demangle(&at.kernel), LONGEST_NAME)) "+" (at.offset) ", " (at.image.arch) } }
    }
}
