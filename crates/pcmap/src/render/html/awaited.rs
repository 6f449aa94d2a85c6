//! What a site waits for, and who would release it.

use maud::{Markup, html};
use pcmap_hang::ranks::{awaited_state, by_block, reached_by};
use pcmap_hang::report::{Releaser, Site, Summary};

use super::code::line;
use super::markup::{Anchor, left_out, prose};

const MOST_BLOCK_ROWS: usize = 16;
const MOST_RELEASERS: usize = 8;

pub fn awaited(site: &Site, summary: &Summary, anchor: Anchor) -> Markup {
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
        @if let Some(at) = &site.initialized_at { p { "Its count was given at " (line(at)) } }
        @match site.released_by.as_deref() {
            Some([]) => p { "No code in the snapshot can end this wait." },
            Some(all) => (releasers(all, summary, anchor)),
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
            (left_out(rows.len(), MOST_BLOCK_ROWS, "row"))
        }
    }
}

/// The most hopeful first.
fn releasers(all: &[Releaser], summary: &Summary, anchor: Anchor) -> Markup {
    let mut sorted = Vec::from_iter(all);
    sorted.sort_by_key(|releaser| releaser.threads);
    html! {
        p { "It would be ended by:" }
        ul.releasers {
            @for releaser in sorted.into_iter().take(MOST_RELEASERS) {
                @let who = prose(&reached_by(releaser, summary));
                li {
                    (line(&releaser.location)) " " span.faint { "(+" (releaser.location.offset) ")" } ", which "
                    @match releaser.site.and_then(|site| anchor.link(site)) {
                        Some(link) => a href=(link) { (who) },
                        None => (who),
                    }
                }
            }
        }
        (left_out(all.len(), MOST_RELEASERS, "instruction"))
    }
}
