//! What comparing ranks reads of a summary. It has no address or count, so alike ranks share one.

use std::collections::BTreeSet;

use pcmap_core::{Location, Note};

use super::nccl::{self, Collective};
use super::sites::{path, suspects};
use crate::report::{Certainty, Kind, Site, Summary, Wait};

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Outline {
    /// Those with a resident block, mangled.
    pub kernels: BTreeSet<String>,
    pub suspects: Vec<SuspectSite>,
    pub findings: Vec<(Kind, Certainty)>,
    /// The sites' notes of a damaged binary or a failed rebuild.
    pub failures: Vec<Note>,
    pub has_sites: bool,
    pub is_complete: bool,
    pub is_whole: bool,
    pub is_answer: bool,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct SuspectSite {
    pub wait: Wait,
    pub exception: Option<String>,
    /// The instruction that waits, and the calls that lead to it.
    pub path: Vec<CodePoint>,
    /// The one of NCCL's that it polls in.
    pub collective: Option<Collective>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct CodePoint {
    pub image: String,
    pub kernel: String,
    pub offset: u64,
    /// The inline chain's file names and lines, if they are exact.
    pub lines: Option<Vec<(String, u32)>>,
}

impl Summary {
    /// Whether it shows every thread, and what each is doing.
    pub(super) fn is_whole(&self) -> bool {
        self.is_complete && self.findings.iter().all(|finding| finding.kind != Kind::NoVerdict)
    }

    pub(super) fn has_moved(&self) -> Option<bool> {
        self.since.as_ref()?.has_moved
    }
}

impl CodePoint {
    fn of(location: &Location) -> Self {
        let frames = location.source.as_ref().filter(|it| it.basis.is_exact()).map(|it| &it.frames);
        Self {
            image: location.image.id.clone(),
            kernel: location.kernel.clone(),
            offset: location.offset.0,
            lines: frames
                .map(|all| all.iter().map(|it| (it.file_name().to_owned(), it.line)).collect()),
        }
    }
}

impl Outline {
    pub fn of(summary: &Summary) -> Self {
        let suspect = |site: &Site| SuspectSite {
            wait: site.wait,
            exception: site.awaits.as_ref().and_then(|awaits| awaits.exception.clone()),
            path: path(site).map(CodePoint::of).collect(),
            collective: (site.wait == Wait::Poll).then(|| nccl::of_site(site)).flatten(),
        };
        let running = summary.grids.iter().filter(|grid| grid.resident_blocks > 0);
        let notes = summary.sites.iter().flat_map(|site| &site.location).flat_map(|it| &it.notes);
        let is_failure =
            |note: &&Note| [Note::DAMAGED, Note::REBUILD_FAILED].contains(&&*note.kind);
        Self {
            kernels: running.map(|grid| grid.kernel.clone().unwrap_or_default()).collect(),
            suspects: suspects(summary).map(suspect).collect(),
            findings: summary.findings.iter().map(|it| (it.kind, it.certainty)).collect(),
            failures: notes.filter(is_failure).cloned().collect(),
            has_sites: !summary.sites.is_empty(),
            is_complete: summary.is_complete,
            is_whole: summary.is_whole(),
            is_answer: summary.is_answer(),
        }
    }

    /// Whether it waits on memory, which is the only thing that another rank could change.
    pub fn may_await_peer(&self) -> bool {
        self.suspects.iter().any(|site| matches!(site.wait, Wait::Poll | Wait::Lock))
    }

    /// Whether it is likely stuck by itself, whatever the other ranks do.
    pub fn has_own_cause(&self) -> bool {
        self.causes().any(|(kind, certainty)| {
            kind == Kind::Fault || kind != Kind::WaitingOnPeer && certainty <= Certainty::Likely
        })
    }

    pub fn causes(&self) -> impl Iterator<Item = (Kind, Certainty)> {
        self.findings.iter().copied().filter(|(kind, _)| kind.is_cause())
    }
}
