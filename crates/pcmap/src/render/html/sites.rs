//! A snapshot's sites, each of which opens to what it awaits and to its code.

use maud::{Markup, html};
use pcmap_hang::report::Summary;

use super::markup::{Anchor, MOST_SITES, badge, left_out, prose, role};
use super::{awaited, code};
use crate::render::sites::{place, waiting_on, warps};

pub fn sites(summary: &Summary, anchor: Anchor) -> Markup {
    html! {
        @if !summary.sites.is_empty() {
            h3 { "Sites" }
            div.sites {
                div.row.heading {
                    span {} span {} span.number { "threads" } span { "in" }
                    span { "waiting on" } span { "where" }
                }
                @for index in 0..summary.sites.len().min(MOST_SITES) { (site(index, summary, anchor)) }
            }
        }
        (left_out(summary.sites.len(), MOST_SITES, "site"))
    }
}

fn site(index: usize, summary: &Summary, anchor: Anchor) -> Markup {
    let site = &summary.sites[index];
    let [offset, place] = place(site, summary);
    html! {
        details.site id=(anchor.site(index)) open[index == 0] {
            summary.row {
                (badge(summary, index))
                (role(site.role))
                span.number { (site.threads) }
                span { (warps(site)) }
                span.wait { (prose(&waiting_on(site))) }
                code.where { (offset) " " (place) }
            }
            div.detail {
                @match &site.location {
                    Some(at) => (code::chain(at, &site.callers)),
                    None => p.note { "No single instruction is known for these threads." },
                }
                (awaited::awaited(site, summary, anchor))
                @if let Some(at) = &site.location { (code::listing(at)) }
            }
        }
    }
}
