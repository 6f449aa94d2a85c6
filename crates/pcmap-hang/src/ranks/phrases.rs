//! What a snapshot does, in words that fit any rank.

use std::collections::BTreeSet;

use pcmap_core::internal::FrameExt;
use pcmap_core::internal::names::plain_name;

use super::outline::{path, suspects};
use crate::phrases::position;
use crate::report::{Site, Summary};

/// Kernels or sites that a sentence names.
const MOST_NAMED: usize = 3;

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
    let running = summary.grids.iter().filter(|grid| grid.resident_blocks > 0);
    listed(running.map(|grid| kernel_name(grid.kernel.as_deref().unwrap_or_default())))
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
