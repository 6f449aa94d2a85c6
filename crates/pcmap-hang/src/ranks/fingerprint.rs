//! What is compared between ranks: kernels and suspects, without addresses, PCs or counts.

use std::collections::{BTreeSet, HashMap};

use pcmap_core::internal::names::build_independent;

use super::nccl::{self, Collective};
use super::outline::{CodePoint, Outline, SuspectSite};
use crate::report::Wait;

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
    /// The instruction that waits, and the calls that lead to it. Empty within a collective, whose
    /// ranks stop at any of its waits.
    path: Vec<CodeKey>,
    collective: Option<Collective>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum CodeKey {
    /// The kernel and the inline chain: the same in an unrolled copy and on another architecture.
    Lines(String, Vec<(String, u32)>),
    Offset(String, u64),
}

/// The exact lines that any snapshot knows, so that ranks still look alike if only some were
/// summarised with a build that has lines.
pub struct Lines<'a>(HashMap<(&'a str, &'a str, u64), CodeKey>);

fn key(point: &CodePoint) -> (&str, &str, u64) {
    (&point.image, &point.kernel, point.offset)
}

impl<'a> Lines<'a> {
    pub fn of(outlines: impl Iterator<Item = &'a Outline>) -> Self {
        let mut known = HashMap::new();
        for point in outlines.flat_map(|outline| &outline.suspects).flat_map(|site| &site.path) {
            if let Some(lines) = &point.lines {
                let code_key = || CodeKey::Lines(build_independent(&point.kernel), lines.clone());
                known.entry(key(point)).or_insert_with(code_key);
            }
        }
        Self(known)
    }

    /// The same for one place in any rank.
    pub fn place(&self, site: &SuspectSite) -> Vec<CodeKey> {
        site.path.iter().map(|point| self.code_key(point)).collect()
    }

    fn code_key(&self, point: &CodePoint) -> CodeKey {
        let by_offset = || CodeKey::Offset(build_independent(&point.kernel), point.offset);
        self.0.get(&key(point)).cloned().unwrap_or_else(by_offset)
    }
}

impl Fingerprint {
    pub fn of(outline: &Outline, lines: &Lines<'_>) -> Self {
        let suspect = |site: &SuspectSite| Suspect {
            wait: site.wait,
            exception: site.exception.clone(),
            path: if site.collective.is_some() { Vec::new() } else { lines.place(site) },
            collective: site.collective.clone(),
        };
        Self {
            kernels: outline.kernels.iter().map(|kernel| build_independent(kernel)).collect(),
            suspects: outline.suspects.iter().map(suspect).collect(),
            is_informative: outline.is_complete || outline.has_sites,
        }
    }

    pub fn has_fault(&self) -> bool {
        self.suspects.iter().any(|suspect| suspect.wait == Wait::Fault)
    }

    pub fn is_idle(&self) -> bool {
        self.is_informative && self.kernels.is_empty() && self.suspects.is_empty()
    }

    /// Its collectives, if it polls in some of NCCL's and waits for nothing else.
    pub fn collectives(&self) -> Option<Vec<&Collective>> {
        let all: Option<Vec<_>> = self.suspects.iter().map(|it| it.collective.as_ref()).collect();
        all.filter(|all| !all.is_empty())
    }

    /// Whether the two wait in the same collectives, though NCCL's kernels may be named differently.
    pub fn has_collectives_of(&self, other: &Self) -> bool {
        let Some((own, theirs)) = self.collectives().zip(other.collectives()) else { return false };
        let is_within = |some: &[&Collective], all: &[&Collective]| {
            some.iter().all(|it| all.iter().any(|other| it.may_be(other)))
        };
        let is_foreign = |kernel: &&String| !nccl::is_kernel(kernel);
        is_within(&own, &theirs)
            && is_within(&theirs, &own)
            && self.kernels.iter().filter(is_foreign).eq(other.kernels.iter().filter(is_foreign))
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
