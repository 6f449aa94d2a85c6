//! The small pieces that every part of the page is made of.

use maud::{Markup, html};
use pcmap_core::Note;
use pcmap_core::internal::columns::abridged;
use pcmap_hang::report::{Role, Summary};

use crate::render::plural;

/// As many as the map of warps tells apart.
pub const MOST_SITES: usize = 36;
/// Shades in each family of colours that `page.css` has.
pub const SHADES: usize = 6;

/// A group's place on the page, from which its addresses follow. `view.js` reads them.
#[derive(Clone, Copy)]
pub struct Anchor(pub usize);

impl Anchor {
    pub fn group(self) -> String {
        format!("group-{}", self.0)
    }

    pub fn site(self, site: usize) -> String {
        format!("group-{}/site-{site}", self.0)
    }

    /// `None` for a site that the page leaves out.
    pub fn link(self, site: usize) -> Option<String> {
        (site < MOST_SITES).then(|| format!("#{}", self.site(site)))
    }
}

/// A site's number on its colour. Suspects are warm, victims cool and running threads green.
pub fn badge(summary: &Summary, site: usize) -> Markup {
    let role = summary.sites[site].role;
    let shade = summary.sites[..site].iter().filter(|it| it.role == role).count() % SHADES;
    let family = match role {
        Role::Suspect => "warm",
        Role::Victim => "cool",
        Role::Running => "green",
    };
    html! { span class={ "badge " (family) (shade) } { (site) } }
}

pub fn role(role: Role) -> Markup {
    let name = match role {
        Role::Suspect => "suspect",
        Role::Victim => "victim",
        Role::Running => "running",
    };
    html! { span class=(name) { (name) } }
}

/// A sentence whose `names` are set as code.
pub fn prose(text: &str) -> Markup {
    html! {
        @for (index, part) in text.split('`').enumerate() {
            @if index % 2 == 1 { code { (abridged(part, 200)) } } @else { (part) }
        }
    }
}

/// A note's indented lines are commands, and each gets a button that copies it.
pub fn note(note: &Note) -> Markup {
    html! {
        div.note {
            @for line in note.text.lines() {
                @if line.starts_with(' ') {
                    @for (index, command) in line.trim().split("   or   ").enumerate() {
                        @if index > 0 { p { "or" } }
                        div.command { code { (command) } button data-copies { "Copy" } }
                    }
                } @else {
                    p { (prose(line)) }
                }
            }
        }
    }
}

/// Counts what a list of `count` things has beyond the `shown` ones.
pub fn left_out(count: usize, shown: usize, noun: &str) -> Markup {
    html! {
        @if let Some(more @ 1..) = count.checked_sub(shown) {
            p.note { "And " (plural(more, &format!("more {noun}"))) ", which --json lists." }
        }
    }
}
