//! What is compared between ranks: kernels and suspects, without addresses, PCs or counts.

use std::collections::{BTreeSet, HashMap};

use pcmap_core::Location;
use pcmap_core::internal::names::{build_independent, plain_name};

use crate::findings::words::position;
use crate::report::{Role, Site, Summary, Wait};

/// Kernels or sites that a sentence names.
const MOST_NAMED: usize = 3;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Look {
    /// Those with a resident block.
    pub kernels: BTreeSet<String>,
    pub suspects: BTreeSet<Suspect>,
    /// False if it shows no thread only because it is cut short.
    pub is_telling: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Suspect {
    pub wait: Wait,
    exception: Option<String>,
    /// The instruction that waits, and the calls that lead to it.
    path: Vec<Spot>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Spot {
    /// The kernel and the inline chain: the same in an unrolled copy and on another architecture.
    Lines(String, Vec<(String, u32)>),
    Offset(String, u64),
}

/// The exact lines that any snapshot knows, so that ranks summarised with and without `--with`
/// still look alike.
pub struct Lines<'a>(HashMap<(&'a str, &'a str, u64), Spot>);

fn key(location: &Location) -> (&str, &str, u64) {
    (&location.image.id, &location.kernel, location.offset.0)
}

fn path(site: &Site) -> impl Iterator<Item = &Location> {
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
                let spot = || Spot::Lines(build_independent(&location.kernel), lines.collect());
                known.entry(key(location)).or_insert_with(spot);
            }
        }
        Self(known)
    }

    fn spot(&self, location: &Location) -> Spot {
        let by_offset = || Spot::Offset(build_independent(&location.kernel), location.offset.0);
        self.0.get(&key(location)).cloned().unwrap_or_else(by_offset)
    }
}

fn kernels(summary: &Summary) -> impl Iterator<Item = &str> {
    let running = summary.grids.iter().filter(|grid| grid.resident_blocks > 0);
    running.map(|grid| grid.kernel.as_deref().unwrap_or_default())
}

impl Look {
    pub fn of(summary: &Summary, lines: &Lines<'_>) -> Self {
        let suspect = |site: &Site| Suspect {
            wait: site.wait,
            exception: site.awaits.as_ref().and_then(|awaits| awaits.exception.clone()),
            path: path(site).map(|location| lines.spot(location)).collect(),
        };
        Self {
            kernels: kernels(summary).map(build_independent).collect(),
            suspects: suspects(summary).map(suspect).collect(),
            is_telling: summary.is_complete || !summary.sites.is_empty(),
        }
    }

    pub fn has_fault(&self) -> bool {
        self.suspects.iter().any(|suspect| suspect.wait == Wait::Fault)
    }

    pub fn is_idle(&self) -> bool {
        self.is_telling && self.kernels.is_empty() && self.suspects.is_empty()
    }

    pub fn is_part_of(&self, other: &Self) -> bool {
        self.kernels.is_subset(&other.kernels) && self.suspects.is_subset(&other.suspects)
    }

    /// Whether a suspect is known only by its offset, which means nothing in another build.
    pub fn rests_on_offsets(&self) -> bool {
        let mut spots = self.suspects.iter().flat_map(|suspect| &suspect.path);
        spots.any(|spot| matches!(spot, Spot::Offset(..)))
    }
}

fn listed(words: impl Iterator<Item = String>) -> String {
    let mut seen = BTreeSet::new();
    let mut words: Vec<String> = words.filter(|word| seen.insert(word.clone())).collect();
    if let Some(more @ 2..) = words.len().checked_sub(MOST_NAMED - 1) {
        words.splice(MOST_NAMED - 1.., [format!("{more} more")]);
    }
    match words.split_last() {
        Some((last, others @ [_, ..])) => format!("{} and {last}", others.join(", ")),
        _ => words.concat(),
    }
}

pub fn kernel_name(mangled: &str) -> String {
    if mangled.is_empty() { "a kernel".into() } else { format!("`{}`", plain_name(mangled)) }
}

/// "`gemm` and `ring`".
pub fn kernel_names(summary: &Summary) -> String {
    listed(kernels(summary).map(kernel_name))
}

/// With the outermost line too: one helper's line is the innermost of many waits.
pub fn place(site: &Site) -> Option<String> {
    let inner = position(site.location.as_ref()?);
    let outermost = path(site).last()?;
    let outer = outermost.source.as_ref().and_then(|it| Some(it.frames.last()?.position(it.basis)));
    let outer = outer.unwrap_or_else(|| position(outermost));
    Some(if outer == inner { inner } else { format!("{inner} from {outer}") })
}

/// "a poll of `flag` at ring.cu:12". It names no address, since each rank has its own.
pub fn wait_at(site: &Site) -> String {
    let mut awaits = site.awaits.clone().unwrap_or_default();
    (awaits.address, awaits.address_varies) = (None, false);
    let wait = site.wait.phrase(Some(&awaits));
    place(site).map_or(wait.clone(), |place| format!("{wait} at {place}"))
}

pub fn waits<'a>(sites: impl Iterator<Item = &'a Site>) -> String {
    listed(sites.map(wait_at))
}

/// For a row of the table of groups.
pub fn describe(summary: &Summary) -> String {
    match (kernel_names(summary), waits(suspects(summary))) {
        (kernels, waits) if kernels.is_empty() && waits.is_empty() => match summary.is_complete {
            true => "no kernel running".into(),
            false => "not known: the snapshot is cut short".into(),
        },
        (kernels, waits) if kernels.is_empty() => waits,
        (kernels, waits) if !waits.is_empty() => format!("{kernels}: {waits}"),
        (kernels, _) if summary.has_moved() == Some(true) => format!("{kernels}: making progress"),
        (kernels, _) if summary.is_whole() => format!("{kernels}: running"),
        (kernels, _) => format!("{kernels}: no verdict"),
    }
}
