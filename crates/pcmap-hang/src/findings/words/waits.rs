//! One wait in words: who is in it, on what, and what would end it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::threads::{place, place_of, warps_of, who};
use crate::code::SignalKind;
use crate::findings::{Diagnosis, Finding};
use crate::graph::{Absent, Fate, Releaser, WaitId};
use crate::phrases::{agree, capitalized, listed, number, plural, triple};
use crate::ranges::Ranges;
use crate::report::{Awaits, Kind, Wait};
use crate::scene::SiteId;
use crate::snapshot::{BundleId, coordinates};

/// Sites that one finding gives a line of evidence each.
const MOST_DESCRIBED: usize = 6;

impl Diagnosis<'_, '_, '_> {
    /// A sentence for each site of some bundles. A finding's own waits are the examples.
    pub(super) fn describe(&self, bundles: &[BundleId], finding: Option<&Finding>) -> Vec<String> {
        let examples = finding.map_or(&[][..], |finding| &finding.waits);
        let blames_absent = finding.is_some_and(|it| {
            matches!(it.cause.kind(), Kind::ExitedWithoutArriving | Kind::GridNotResident)
        });
        let graph = self.graph;
        // One instruction may stand for several barriers.
        let mut parts: BTreeMap<_, Vec<BundleId>> = BTreeMap::new();
        let subject = |bundle: BundleId| {
            (graph.scene.site_id(bundle), graph.stall.barriers.get(&bundle).map(|it| it.id))
        };
        bundles.iter().for_each(|&bundle| parts.entry(subject(bundle)).or_default().push(bundle));
        let mut first_examples = BTreeMap::new();
        for (index, &wait) in examples.iter().enumerate() {
            first_examples.entry(subject(graph.waits[wait].bundles[0])).or_insert((index, wait));
        }
        let mut sites = Vec::from_iter(parts);
        sites.sort_by_cached_key(|(key, bundles)| {
            (first_examples.get(key), Reverse(graph.scene.snapshot.threads(bundles)))
        });
        let sentence = |(key, bundles): &((SiteId, _), Vec<BundleId>)| {
            let wait = first_examples.get(key).map(|it| it.1).or(graph.wait_of[bundles[0]]);
            self.describe_site(key.0, bundles, wait, blames_absent)
        };
        let mut lines: Vec<String> = sites.iter().take(MOST_DESCRIBED).map(sentence).collect();
        if let Some(more @ 1..) = sites.len().checked_sub(MOST_DESCRIBED) {
            lines.push(format!("The same goes for {}.", plural(more, "more site")));
        }
        lines
    }

    fn describe_site(
        &self,
        site: SiteId,
        bundles: &[BundleId],
        wait: Option<WaitId>,
        blames_absent: bool,
    ) -> String {
        let (graph, scene) = (self.graph, self.graph.scene);
        let (kind, threads) = (scene.sites[site].wait, scene.snapshot.threads(bundles));
        let (are, waits) = (agree(threads, "is", "are"), agree(threads, "waits", "wait"));
        // The table counts the whole site.
        let who = match scene.snapshot.threads(&scene.sites[site].bundles) {
            all if all > threads => format!("{}, of the {all} there,", who(scene, bundles)),
            _ => who(scene, bundles),
        };
        let place = place(scene, bundles[0]);
        let Some(wait) = wait.filter(|_| kind != Wait::Loop) else {
            let what = if kind == Wait::Loop { " in a loop" } else { "" };
            return capitalized(format!("{who} {are}{what} at {place}."));
        };
        let awaits = graph.awaits(wait).unwrap_or_default();
        let what = kind.phrase(Some(&awaits)) + &origin(&awaits);
        let subject = |wait: Option<WaitId>| graph.waiter(wait?).map(|it| it.awaited.address);
        let mut text =
            match bundles.iter().all(|&it| subject(graph.wait_of[it]) == subject(Some(wait))) {
                true => format!("{who} {waits} on {what} at {place}"),
                false => {
                    let first = graph.waits[wait].bundles[0];
                    format!(
                        "{who} {waits} at {place}, on different words. In block {} that is {what}",
                        triple(scene.block_of(first).index)
                    )
                }
            };
        text += &self.state(wait, awaits);
        capitalized(format!("{text}.{}", self.release(wait, blames_absent)))
    }

    fn state(&self, wait: WaitId, mut awaits: Awaits) -> String {
        let mut waiters =
            self.graph.waits[wait].bundles.iter().filter_map(|&it| self.graph.waiters[it].as_ref());
        awaits.last_read = awaits
            .last_read
            .or_else(|| waiters.find_map(|it| it.last_read).map(pcmap_core::Offset));
        if let Some(state) = awaits.mbarrier {
            let bytes = match state.pending_bytes {
                0 => String::new(),
                bytes @ 1.. => format!(", and lacks {}", plural(bytes, "byte")),
                bytes => format!(", and {} more than it expects", plural(-bytes, "byte")),
            };
            return format!(
                "; it has {} of {}{bytes}",
                state.expected - state.pending,
                plural(state.expected, "arrival")
            );
        }
        let seen = match (awaits.parity, awaits.value, awaits.last_read) {
            (Some(parity), ..) => return format!(", for the phase of parity {parity}"),
            _ if self.graph.waits[wait].kind == Wait::Mbarrier => None,
            (_, Some(value), _) => Some(format!("holds {}", number(value.0))),
            (_, _, last_read) => last_read.map(|value| format!("last read as {}", number(value.0))),
        };
        let needs = awaits
            .needs
            .filter(|_| self.graph.waits[wait].kind == Wait::Poll)
            .map(|it| format!("needs {it}"));
        match Vec::from_iter(seen.into_iter().chain(needs)).join(", and ") {
            nothing if nothing.is_empty() => nothing,
            parts => format!("; it {parts}"),
        }
    }

    /// The sentence on what would end it, after a space.
    fn release(&self, wait: WaitId, blames_absent: bool) -> String {
        let (graph, scene, node) = (self.graph, self.graph.scene, &self.graph.waits[wait]);
        let is_short_of_bytes = node.word.state().is_some_and(|it| it.pending == 0);
        let matters = |it: &&Releaser| (it.kind == SignalKind::CompleteBytes) == is_short_of_bytes;
        let relevant = Vec::from_iter(node.release.releasers.iter().filter(matters));
        let live = relevant.iter().find(|it| !it.live.is_empty());
        let absent = relevant.iter().find(|it| !it.absent.is_empty());
        let best = if blames_absent { absent.or(live) } else { live.or(absent) };
        let Some(releaser) = best.or(relevant.iter().rfind(|it| it.is_own)).or(relevant.first())
        else {
            return String::new();
        };
        let what = match (node.kind, releaser.kind) {
            (Wait::Lock, _) => "The unlock",
            (_, SignalKind::CompleteBytes) => "The bytes",
            (_, SignalKind::LowerRegisters) => "Registers",
            (_, kind) if kind.is_write() => "The write",
            _ if node.word.state().is_some_and(|it| it.pending < it.expected) => "The rest",
            _ => "The arrivals",
        };
        let from = place_of(scene, &releaser.place, &[]);
        let by = match (&releaser.live[..], &releaser.absent[..]) {
            _ if is_short_of_bytes && !blames_absent && node.release.awaited.is_empty() => {
                String::new()
            }
            (_, absent @ [_, ..]) if blames_absent || releaser.live.is_empty() => {
                format!(", in {}", self.absentees(absent).0)
            }
            ([_, ..], _) => {
                // Lanes that wait to reconverge are behind others of their warp.
                let live = Vec::from_iter(
                    releaser.live.iter().copied().filter(|it| node.release.awaited.contains(it)),
                );
                let Some(first) =
                    live.iter().min_by_key(|&&it| scene.site_of(it).wait == Wait::WarpSync)
                else {
                    return String::new();
                };
                let working =
                    Vec::from_iter(live.iter().copied().filter(|&it| graph.stall.may_move(it)));
                let (bundles, doing) = match &working[..] {
                    [] => {
                        let there = live
                            .iter()
                            .copied()
                            .filter(|&it| scene.site_id(it) == scene.site_id(*first));
                        (there.collect(), format!("waiting at {}", place(scene, *first)))
                    }
                    _ => (working, "running".to_owned()),
                };
                format!(", in {}, {doing}", warps_of(scene, &bundles, node.bundles[0]))
            }
            _ if !releaser.passed.is_empty() && !releaser.is_own => {
                ", which its threads have already passed".into()
            }
            _ => ", which only the waiting threads can reach".into(),
        };
        format!(" {what} would come from {from}{by}.")
    }

    /// "block (7,0,0)", "blocks 68-127 of `runner`" or "warps 0-3 of blocks 0-1", and the number that
    /// a verb agrees with.
    pub(super) fn absentees(&self, absent: &[Absent]) -> (String, u64) {
        let scene = self.graph.scene;
        let first = absent
            .iter()
            .max_by_key(|it| (it.fate != Fate::Ended, it.is_whole_block))
            .unwrap_or(&absent[0]);
        let alike = || {
            absent.iter().filter(|it| {
                (it.launch, it.is_whole_block, it.fate)
                    == (first.launch, first.is_whole_block, first.fate)
            })
        };
        let numbers = Ranges::of_runs(alike().map(|it| it.blocks.clone()));
        let launch = &scene.snapshot.launches[first.launch];
        let mut blocks = match (numbers.len(), launch.grid_dim) {
            (1, Some(size)) => format!("block {}", triple(coordinates(first.blocks.start, size))),
            _ => format!("blocks {}", numbers.abridged(0)),
        };
        if scene.snapshot.launches.iter().filter(|it| it.device == launch.device).count() > 1 {
            blocks += &format!(" of {}", self.kernel(first.launch));
        }
        if first.is_whole_block {
            return (blocks, numbers.len());
        }
        let warps = Ranges::from_iter(alike().map(|it| u64::from(it.warp)));
        let is_live = |it: &Absent| {
            let block = launch.grid_dim.and_then(|size| {
                scene.snapshot.find_block(it.launch, coordinates(it.blocks.start, size))
            });
            block.is_some_and(|block| {
                scene.snapshot.blocks[block]
                    .bundles
                    .iter()
                    .any(|id| scene.snapshot.bundles[id].warp == it.warp)
            })
        };
        let lanes = if alike().take(64).all(is_live) { "lanes of " } else { "" };
        let count = warps.len() + lanes.len() as u64;
        (
            format!(
                "{lanes}{} {} of {blocks}",
                agree(warps.len(), "warp", "warps"),
                warps.abridged(0)
            ),
            count,
        )
    }

    /// Each place once.
    pub(super) fn places(&self, places: &[crate::program::LoadedPc]) -> String {
        let all = BTreeSet::from_iter(
            places.iter().take(16).map(|it| place_of(self.graph.scene, it, &[])),
        );
        listed(all.into_iter().take(4), "or")
    }
}

/// The argument behind an address that has no name.
fn origin(awaits: &Awaits) -> String {
    match awaits.argument.filter(|_| awaits.symbol.is_none() && awaits.address.is_some()) {
        Some(argument) => format!(" ({argument})"),
        None => String::new(),
    }
}
