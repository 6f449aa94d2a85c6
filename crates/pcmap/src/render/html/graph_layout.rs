//! The graph of waits as a tree with a row for each node, and the edges that are left over.

use std::collections::{BTreeSet, VecDeque};

use pcmap_hang::report::{Kind, Releaser, ReleaserThreads, Role, Site, Summary, Wait};

use super::markup::MOST_SITES;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Node {
    /// A finding whose cause is at no site, such as blocks that have exited.
    Finding(usize),
    Site(usize),
}

pub struct Row {
    pub node: Node,
    pub depth: usize,
    pub parent: Option<usize>,
    /// A victim of the only suspect, by a path that the summary does not hold.
    pub is_indirect: bool,
}

pub struct Layout {
    /// Each parent is followed by all that hangs from it.
    pub rows: Vec<Row>,
    /// The edges that the tree lacks, as the row that holds and the row that is held. Shortest first.
    pub other_edges: Vec<[usize; 2]>,
}

/// Whether it says no more than that the threads at a barrier have to reach that barrier.
pub fn is_own_barrier(releaser: &Releaser, index: usize, site: &Site) -> bool {
    matches!(site.wait, Wait::Barrier | Wait::ClusterBarrier | Wait::WarpSync)
        && releaser.site == Some(index)
}

/// What a kind of finding blames, if that is not the threads at its sites.
pub fn outside_cause(kind: Kind) -> Option<&'static str> {
    Some(match kind {
        Kind::RegisterBudget => "registers that no warp can give back",
        Kind::BarrierCount => "a count that the code can't reach",
        Kind::ExitedWithoutArriving => "threads that have exited without arriving",
        Kind::MbarrierWait => "arrivals or bytes that have not come",
        Kind::GridNotResident => "blocks that have no room to start",
        Kind::WaitingOnPeer => "the host, a later kernel or another GPU",
        Kind::UnansweredWait => "nobody is left to end the wait",
        _ => return None,
    })
}

/// From what holds to what is held, among `sites`.
fn edges(summary: &Summary, sites: &[usize]) -> BTreeSet<[Node; 2]> {
    let mut edges = BTreeSet::new();
    for (index, finding) in summary.findings.iter().enumerate() {
        let blamed = finding.sites.iter().filter(|site| sites.contains(site));
        let blamed = blamed.filter(|_| outside_cause(finding.kind).is_some());
        edges.extend(blamed.map(|&site| [Node::Finding(index), Node::Site(site)]));
    }
    for &held in sites {
        let site = &summary.sites[held];
        let holders = (site.released_by.iter().flatten())
            .filter(|it| it.threads == ReleaserThreads::Waiting && !is_own_barrier(it, held, site))
            .filter_map(|it| it.site.filter(|site| sites.contains(site)));
        edges.extend(holders.map(|holder| [Node::Site(holder), Node::Site(held)]));
    }
    edges
}

impl Layout {
    /// Of the suspects and the victims: a wait that working threads will end is no part of a hang.
    pub fn of(summary: &Summary) -> Self {
        let role = |site: usize| summary.sites[site].role;
        let shown = 0..summary.sites.len().min(MOST_SITES);
        let sites = Vec::from_iter(shown.filter(|&site| role(site) != Role::Running));
        let suspects = (0..summary.sites.len()).filter(|&site| role(site) == Role::Suspect);
        let only_suspect = match Vec::from_iter(suspects)[..] {
            [only] => Some(Node::Site(only)),
            _ => None,
        };
        let edges = edges(summary, &sites);
        let findings = edges.iter().map(|edge| edge[0]).filter(|it| matches!(it, Node::Finding(_)));

        // Breadth first, so that each node hangs as near to a cause as it can.
        let mut tree: Vec<(Node, Option<Node>)> = Vec::new();
        let mut seen = BTreeSet::new();
        for root in findings.chain(sites.iter().copied().map(Node::Site)) {
            let is_victim = matches!(root, Node::Site(site) if role(site) == Role::Victim);
            let parent = only_suspect.filter(|suspect| is_victim && seen.contains(suspect));
            let mut queue = VecDeque::from([(root, parent)]);
            while let Some((node, parent)) = queue.pop_front() {
                if seen.insert(node) {
                    tree.push((node, parent));
                    let held = edges.iter().filter(|edge| edge[0] == node);
                    queue.extend(held.map(|edge| (edge[1], Some(node))));
                }
            }
        }

        let mut layout = Self { rows: Vec::new(), other_edges: Vec::new() };
        layout.add_children(None, &tree, &edges);
        let row_of = |node| layout.rows.iter().position(|row| row.node == node);
        let all = edges.iter().filter_map(|&[from, to]| Some([row_of(from)?, row_of(to)?]));
        let mut others =
            Vec::from_iter(all.filter(|&[from, to]| layout.rows[to].parent != Some(from)));
        others.sort_by_key(|[from, to]| from.abs_diff(*to));
        layout.other_edges = others;
        layout
    }

    fn add_children(
        &mut self,
        parent: Option<usize>,
        tree: &[(Node, Option<Node>)],
        edges: &BTreeSet<[Node; 2]>,
    ) {
        let above = parent.map(|row| self.rows[row].node);
        let depth = parent.map_or(0, |row| self.rows[row].depth + 1);
        for &(node, _) in tree.iter().filter(|it| it.1 == above) {
            let is_indirect = above.is_some_and(|above| !edges.contains(&[above, node]));
            self.rows.push(Row { node, depth, parent, is_indirect });
            self.add_children(Some(self.rows.len() - 1), tree, edges);
        }
    }
}
