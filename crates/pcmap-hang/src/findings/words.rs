//! The phrases that findings are made of.

use std::collections::{BTreeMap, BTreeSet};

use pcmap_core::Location;
use pcmap_core::internal::names::plain_name;

use super::Inquiry;
use crate::report::{Awaits, Wait};
use crate::snapshot::coordinates;

/// Sites that one finding gives a line of evidence each.
const MOST_DESCRIBED: usize = 6;

pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn triple([x, y, z]: [u32; 3]) -> String {
    format!("({x},{y},{z})")
}

/// `spin.cu:12`, or else `relax+0x9e0`.
pub fn position(location: &Location) -> String {
    let line = location.source.as_ref().and_then(|it| Some(it.main_frame()?.position(it.basis)));
    line.unwrap_or_else(|| format!("{}+{}", plain_name(&location.kernel), location.offset))
}

impl Inquiry<'_> {
    /// The largest first.
    pub(super) fn by_site(&self, bundles: &[usize]) -> Vec<(usize, Vec<usize>)> {
        let mut sites: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        for &bundle in bundles {
            sites.entry(self.scene.stances[bundle].site).or_default().push(bundle);
        }
        let mut sites = Vec::from_iter(sites);
        sites.sort_by_cached_key(|(_, bundles)| std::cmp::Reverse(self.threads(bundles)));
        sites
    }

    pub(super) fn threads(&self, bundles: &[usize]) -> u64 {
        bundles.iter().map(|&bundle| self.scene.snapshot.bundles[bundle].threads()).sum()
    }

    pub(super) fn blocks(&self, bundles: &[usize]) -> u64 {
        let blocks = bundles.iter().map(|&bundle| self.scene.snapshot.bundles[bundle].block);
        blocks.collect::<BTreeSet<_>>().len() as u64
    }

    /// Where a bundle's site is. For a wait in a library's function, that is the user's call.
    pub(super) fn place(&self, bundle: usize) -> String {
        let (scene, site) = (self.scene, self.scene.site_of(bundle));
        let Some(location) = scene.location(site) else {
            let pc = scene.snapshot.bundles[bundle].pc;
            return pc.map_or("an unknown PC".into(), |pc| pc.to_string());
        };
        let is_own =
            |at: &Location| at.source.as_ref().is_none_or(|source| source.user_frame.is_some());
        let mut calls =
            site.callers.iter().filter(|_| !is_own(location)).map(|call| scene.locate(call));
        position(calls.find(is_own).as_ref().unwrap_or(location))
    }

    /// "thread (0,0,0) of block (3,0,0)".
    pub(super) fn thread(&self, bundle: usize) -> String {
        let first = self.scene.snapshot.bundles[bundle].first_thread();
        let size = self.scene.launch_of(bundle).block_dim;
        let thread = size.map_or(first.to_string(), |size| triple(coordinates(first, size)));
        format!("thread {thread} of block {}", triple(self.scene.block_of(bundle).index))
    }

    /// "1056 threads in 1056 blocks", or the thread itself if there is only one.
    pub(super) fn who(&self, bundles: &[usize]) -> String {
        match (self.threads(bundles), self.blocks(bundles)) {
            (1, _) => self.thread(bundles[0]),
            (threads, 1) => {
                format!(
                    "{threads} threads of block {}",
                    triple(self.scene.block_of(bundles[0]).index)
                )
            }
            (threads, blocks) => format!("{threads} threads in {blocks} blocks"),
        }
    }

    /// A sentence for each site: who is there, and on what they wait.
    pub(super) fn describe(&self, bundles: &[usize]) -> Vec<String> {
        let sites = self.by_site(bundles);
        let sentence = |(site, bundles): &(usize, Vec<usize>)| {
            let site = &self.scene.sites[*site];
            let (who, place) = (self.who(bundles), self.place(bundles[0]));
            let is_one = self.threads(bundles) == 1;
            let verb = |one: &str, many: &str| if is_one { one } else { many }.to_owned();
            let what = match site.wait {
                Wait::None => verb("is", "are"),
                Wait::Loop => verb("is in a loop", "are in a loop"),
                wait => {
                    format!("{} on {}", verb("waits", "wait"), wait.phrase(site.awaits.as_ref()))
                }
            };
            let state = site.awaits.as_ref().map(state).unwrap_or_default();
            capitalized(format!("{who} {what} at {place}{state}."))
        };
        let mut lines: Vec<String> = sites.iter().take(MOST_DESCRIBED).map(sentence).collect();
        if let Some(more @ 1..) = sites.len().checked_sub(MOST_DESCRIBED) {
            lines.push(format!("The same goes for {}.", count(more as u64, "more site")));
        }
        lines
    }
}

fn state(awaits: &Awaits) -> String {
    let subject = if awaits.address_varies { "the first" } else { "it" };
    let value = match (awaits.value, awaits.last_read) {
        (Some(value), _) if awaits.parity.is_some() => format!("; {subject} holds {value}"),
        (Some(value), _) => format!("; {subject} holds {}", number(value.0)),
        (None, Some(value)) => format!("; {subject} last read as {}", number(value.0)),
        (None, None) => String::new(),
    };
    awaits.parity.map_or(String::new(), |parity| format!(", with parity {parity}")) + &value
}

/// Counters read best in decimal, and everything else in hex.
fn number(value: u64) -> String {
    if value < 1 << 24 { value.to_string() } else { format!("{value:#x}") }
}

pub fn capitalized(mut text: String) -> String {
    if let Some(first) = text.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    text
}
