//! What is compared between ranks: kernels and suspects, without addresses, PCs or counts.

use std::collections::{BTreeSet, HashMap};

use pcmap_core::Location;
use pcmap_core::internal::names::build_independent;

use crate::report::{Role, Site, Summary, Wait};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Fingerprint {
    /// Those with a resident block.
    pub kernels: BTreeSet<String>,
    pub suspects: BTreeSet<Suspect>,
    /// False if it shows no thread only because it is cut short.
    pub is_informative: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Suspect {
    pub wait: Wait,
    exception: Option<String>,
    /// The instruction that waits, and the calls that lead to it.
    path: Vec<CodeKey>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum CodeKey {
    /// The kernel and the inline chain: the same in an unrolled copy and on another architecture.
    Lines(String, Vec<(String, u32)>),
    Offset(String, u64),
}

/// The exact lines that any snapshot knows, so that ranks still look alike if only some were
/// summarised with a build that has lines.
pub struct Lines<'a>(HashMap<(&'a str, &'a str, u64), CodeKey>);

fn key(location: &Location) -> (&str, &str, u64) {
    (&location.image.id, &location.kernel, location.offset.0)
}

pub fn path(site: &Site) -> impl Iterator<Item = &Location> {
    site.location.iter().chain(&site.callers)
}

pub fn suspects(summary: &Summary) -> impl Iterator<Item = &Site> {
    summary.sites.iter().filter(|site| site.role == Role::Suspect)
}

impl<'a> Lines<'a> {
    pub fn of(snapshots: &'a [Summary]) -> Self {
        let mut known = HashMap::new();
        for location in snapshots.iter().flat_map(suspects).flat_map(path) {
            if let Some(source) = location.source.as_ref().filter(|it| it.basis.is_exact()) {
                let lines = source.frames.iter().map(|it| (it.file_name().to_owned(), it.line));
                let code_key =
                    || CodeKey::Lines(build_independent(&location.kernel), lines.collect());
                known.entry(key(location)).or_insert_with(code_key);
            }
        }
        Self(known)
    }

    fn code_key(&self, location: &Location) -> CodeKey {
        let by_offset = || CodeKey::Offset(build_independent(&location.kernel), location.offset.0);
        self.0.get(&key(location)).cloned().unwrap_or_else(by_offset)
    }
}

pub fn kernels(summary: &Summary) -> impl Iterator<Item = &str> {
    let running = summary.grids.iter().filter(|grid| grid.resident_blocks > 0);
    running.map(|grid| grid.kernel.as_deref().unwrap_or_default())
}

impl Fingerprint {
    pub fn of(summary: &Summary, lines: &Lines<'_>) -> Self {
        let suspect = |site: &Site| Suspect {
            wait: site.wait,
            exception: site.awaits.as_ref().and_then(|awaits| awaits.exception.clone()),
            path: path(site).map(|location| lines.code_key(location)).collect(),
        };
        Self {
            kernels: kernels(summary).map(build_independent).collect(),
            suspects: suspects(summary).map(suspect).collect(),
            is_informative: summary.is_complete || !summary.sites.is_empty(),
        }
    }

    pub fn has_fault(&self) -> bool {
        self.suspects.iter().any(|suspect| suspect.wait == Wait::Fault)
    }

    pub fn is_idle(&self) -> bool {
        self.is_informative && self.kernels.is_empty() && self.suspects.is_empty()
    }

    pub fn is_part_of(&self, other: &Self) -> bool {
        self.kernels.is_subset(&other.kernels) && self.suspects.is_subset(&other.suspects)
    }

    /// Whether a suspect is known only by its offset, which means nothing in another build.
    pub fn rests_on_offsets(&self) -> bool {
        let mut keys = self.suspects.iter().flat_map(|suspect| &suspect.path);
        keys.any(|code_key| matches!(code_key, CodeKey::Offset(..)))
    }
}
