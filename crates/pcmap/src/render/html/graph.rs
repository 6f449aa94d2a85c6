//! Draws the graph of waits, from cause to victims.
//!
//! Nodes and edges are all cells of one CSS grid, so the drawing follows its text at any width, and
//! needs no script. The tree is indented, and every other edge has a track of its own on the left.

use maud::{Markup, html};
use pcmap_hang::ranks::{awaited_state, by_block, reached_by};
use pcmap_hang::report::{BlockAwaits, Releaser, ReleaserThreads, Role, Site, Summary, Wait};

use super::graph_layout::{Layout, Node, is_own_barrier, outside_cause};
use super::markup::{Anchor, badge, left_out, prose, role};
use super::{code, fault, findings};
use crate::render::plural;
use crate::render::sites::{waiting_on, warps};

const MOST_TRACKS: usize = 8;
const MOST_RELEASERS: usize = 2;
/// A node has three rows of the grid: edges arrive after its first, and leave after its second.
const ROWS: usize = 3;

pub fn graph(summary: &Summary, anchor: Anchor) -> Markup {
    let layout = Layout::of(summary);
    let has_edges =
        !layout.other_edges.is_empty() || layout.rows.iter().any(|row| row.parent.is_some());
    if !has_edges && summary.sites.iter().all(|site| site.access.is_none()) {
        return html! {};
    }
    let grid = Grid { summary, tracks: layout.other_edges.len().min(MOST_TRACKS), layout: &layout };
    let indents = layout.rows.iter().map(|row| row.depth).max().unwrap_or(0);
    let style = format!(
        "grid-template-columns:{}{}minmax(0,1fr);--tracks:{};--indents:{indents};--nodes:{}",
        "var(--track) ".repeat(grid.tracks),
        "var(--indent) ".repeat(indents),
        grid.tracks,
        layout.rows.len()
    );
    html! {
        h3 { @if has_edges { "Who holds up whom" } @else { "The access" } }
        figure {
            div.graph data-firmness=[summary.findings.first().map(findings::firmness)] style=(style) {
                @for (index, row) in layout.rows.iter().enumerate() {
                    @let area = format!("grid-area:{}/{}/span {ROWS}/-1", top(index), grid.left(index));
                    @match row.node {
                        Node::Finding(finding) => {
                            @let finding = &summary.findings[finding];
                            div class={ "node " (findings::firmness(finding)) } style=(area) {
                                p { (findings::lead(finding)) " " (outside_cause(finding.kind).unwrap_or_default()) }
                            }
                        }
                        Node::Site(site) => a.node href=[anchor.link(site)] style=(area) {
                            (site_node(site, summary))
                        },
                    }
                    @if let Some(parent) = row.parent { (grid.branch(parent, index)) }
                }
                @for (track, &edge) in layout.other_edges.iter().take(MOST_TRACKS).enumerate() {
                    (grid.detour(edge, grid.tracks - track))
                }
            }
            @if has_edges {
                figcaption {
                    "An arrow leads from a cause, or from threads that could end a wait, to that wait."
                    @if layout.rows.iter().any(|row| row.is_indirect) {
                        " A dotted one leads to a victim whose path from the suspect is not known."
                    }
                }
            }
            (left_out(layout.other_edges.len(), MOST_TRACKS, "arrow"))
        }
    }
}

/// The grid's line above a node. CSS counts them from 1.
fn top(row: usize) -> usize {
    ROWS * row + 1
}

struct Grid<'a> {
    summary: &'a Summary,
    layout: &'a Layout,
    tracks: usize,
}

impl Grid<'_> {
    /// The grid's line to the left of a node.
    fn left(&self, row: usize) -> usize {
        self.tracks + 1 + self.layout.rows[row].depth
    }

    /// Part of an edge: a line down the area's left side, which turns right where `shape` says.
    fn stroke(&self, [from, to]: [usize; 2], shape: &str, area: [usize; 4]) -> Markup {
        let [top, left, bottom, right] = area;
        let is_blamed = |row: usize| match self.layout.rows[row].node {
            Node::Finding(_) => true,
            Node::Site(site) => self.summary.sites[site].role == Role::Suspect,
        };
        let weight = if is_blamed(from) && is_blamed(to) { " blamed" } else { "" };
        html! {
            i class={ "edge " (shape) (weight) }
                style={ "grid-area:" (top) "/" (left) "/" (bottom) "/" (right) } {}
        }
    }

    fn branch(&self, parent: usize, child: usize) -> Markup {
        let dotted = if self.layout.rows[child].is_indirect { " indirect" } else { "" };
        let area = [top(parent + 1), self.left(parent), top(child) + 1, self.left(child)];
        self.stroke([parent, child], &format!("branch foot in-foot{dotted}"), area)
    }

    /// In two strokes, since its ends may be indented differently.
    fn detour(&self, edge: [usize; 2], track: usize) -> Markup {
        let [from, to] = edge;
        let (leaves, arrives) = (top(from) + 2, top(to) + 1);
        if from == to {
            return self.stroke(edge, "head foot in-head", [arrives, track, leaves, self.left(to)]);
        }
        let (upper, lower) = (from.min(to), from.max(to));
        let (start, end) = (leaves.min(arrives), leaves.max(arrives));
        let [head, foot] =
            if from < to { ["head", "foot in-foot"] } else { ["head in-head", "foot"] };
        html! {
            (self.stroke(edge, head, [start, track, top(lower), self.left(upper)]))
            (self.stroke(edge, foot, [top(lower), track, end, self.left(lower)]))
        }
    }
}

fn site_node(index: usize, summary: &Summary) -> Markup {
    let site = &summary.sites[index];
    let state = match &by_block(site, summary)[..] {
        // The wait's own words have its stage.
        [all] if site.awaits.as_ref().is_some_and(|it| !it.address_varies) => {
            awaited_state(&BlockAwaits { stage: None, ..all.clone() })
        }
        _ => String::new(),
    };
    let verb = match (site.wait, site.threads) {
        (Wait::Fault, _) => "stopped at",
        (Wait::Loop, _) => "in",
        _ => "waiting on",
    };
    html! {
        p {
            (badge(summary, index)) " " (role(site.role)) " " (threads(site)) ", " (verb) " "
            b { (prose(&waiting_on(site))) }
            @if !state.is_empty() { ": " (state) }
        }
        @if let Some(at) = &site.location { p.line { (code::line(at)) } }
        @if let Some(outer) = code::outermost_line(site) { p.line { span.faint { "from" } (outer) } }
        @for releaser in telling_releasers(index, site) {
            p.line {
                span.faint { "waits for" } (code::line(&releaser.location))
                @if releaser.site.is_none() {
                    span.faint { "which " (reached_by(releaser, summary)) }
                }
            }
        }
        @if let Some(access) = &site.access { (fault::access(access, site, summary)) }
    }
}

/// "2048 threads in warps 4-11 of 8 blocks".
fn threads(site: &Site) -> String {
    let blocks = match &site.members[..] {
        [all] if site.blocks == 1 => format!("block {}", all.blocks.abridged(0)),
        _ => plural(site.blocks, "block"),
    };
    format!("{} in {} of {blocks}", plural(site.threads, "thread"), warps(site))
}

/// The most hopeful ones, each line once. For a victim at a barrier, the arrow says it all.
fn telling_releasers(index: usize, site: &Site) -> Vec<&Releaser> {
    if site.role == Role::Victim && matches!(site.wait, Wait::Barrier | Wait::WarpSync) {
        return Vec::new();
    }
    let all = || site.released_by.iter().flatten().filter(|it| !is_own_barrier(it, index, site));
    let best = all().map(|it| it.threads).min().unwrap_or(ReleaserThreads::Exited);
    let mut telling = Vec::from_iter(all().filter(|it| it.threads == best));
    telling.dedup_by_key(|it| code::line(&it.location).into_string());
    telling.truncate(MOST_RELEASERS);
    telling
}
