//! What a site waits for, and who would release it.

use maud::{Markup, html};
use pcmap_core::Location;
use pcmap_core::internal::SassExt;
use pcmap_core::internal::names::plain_name;
use pcmap_hang::ranks::{awaited_state, by_block, reached_by};
use pcmap_hang::report::{Releaser, Site, Summary};

use super::prose;
use crate::render::{abridged, location, plural};

const MOST_BLOCK_ROWS: usize = 16;
const MOST_RELEASERS: usize = 8;

/// `id` gives the anchor of a site, if the page shows it.
pub fn awaited(site: &Site, summary: &Summary, id: impl Fn(usize) -> Option<String>) -> Markup {
    html! {
        (targets(site, summary))
        @if let Some(argument) = site.awaits.as_ref().and_then(|awaits| awaits.argument) {
            p {
                "The address comes from argument " (argument.index)
                @if let Some(member) = argument.member { ", by the pointer at +" (member) }
                @if let Some(offset) = argument.offset { ", plus " (offset) }
                "."
            }
        }
        @if let Some(at) = &site.initialized_at { p { "Its count was given at " (place(at)) "." } }
        @match site.released_by.as_deref() {
            Some([]) => p { "No code in the snapshot can end this wait." },
            Some(all) => (releasers(all, summary, id)),
            None => {}
        }
    }
}

fn targets(site: &Site, summary: &Summary) -> Markup {
    let rows = by_block(site, summary);
    html! {
        @if site.awaits_by_block.is_empty() {
            @for state in rows.iter().map(awaited_state).filter(|state| !state.is_empty()) {
                p { "Awaited: " (state) "." }
            }
        } @else {
            table.targets {
                tr { th { "blocks" } th { "address" } th { "awaited" } }
                @for row in rows.iter().take(MOST_BLOCK_ROWS) {
                    tr {
                        td { (row.blocks.abridged(0)) }
                        td { @if let Some(address) = row.address { (address) } }
                        td { (awaited_state(row)) }
                    }
                }
            }
            (rest(rows.len(), MOST_BLOCK_ROWS, "more row"))
        }
    }
}

/// The most hopeful first.
fn releasers(all: &[Releaser], summary: &Summary, id: impl Fn(usize) -> Option<String>) -> Markup {
    let mut sorted = Vec::from_iter(all);
    sorted.sort_by_key(|releaser| releaser.threads);
    html! {
        p { "It would be ended by:" }
        ul.releasers {
            @for releaser in sorted.into_iter().take(MOST_RELEASERS) {
                @let who = prose(&reached_by(releaser, summary));
                li {
                    (place(&releaser.location)) ", which "
                    @match releaser.site.and_then(&id) {
                        Some(id) => a href={ "#" (id) } { (who) },
                        None => (who),
                    }
                }
            }
        }
        (rest(all.len(), MOST_RELEASERS, "more instruction"))
    }
}

fn rest(count: usize, shown: usize, noun: &str) -> Markup {
    html! {
        @if let Some(more @ 1..) = count.checked_sub(shown) {
            p.note { "And " (plural(more, noun)) ", which --json lists." }
        }
    }
}

/// The line and its text, or else the offset and the instruction.
fn place(at: &Location) -> Markup {
    let (position, text) = match at.source.as_ref().and_then(|source| source.main_frame()) {
        Some(frame) => (location::brief(at), location::source_text(frame).to_string()),
        None => (
            format!("{}+{}", abridged(&plain_name(&at.kernel), 60), at.offset),
            at.sass.shown().to_string(),
        ),
    };
    html! { code { (position) } @if !text.is_empty() { " (" code { (abridged(&text, 120)) } ")" } }
}
