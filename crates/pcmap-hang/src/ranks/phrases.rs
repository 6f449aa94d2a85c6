//! What a snapshot does, in words that fit any rank.

use std::collections::BTreeSet;

use pcmap_core::internal::FrameExt;
use pcmap_core::internal::names::plain_name;
use pcmap_core::{Frame, Source};

use super::nccl;
use super::sites::{path, suspects};
use crate::phrases::{number, plural, position};
use crate::report::{BlockAwaits, Releaser, ReleaserThreads, Site, Summary, Wait};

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

/// "`gemm` and `ring`". One of NCCL's goes by the collectives that it is seen to run.
pub fn kernel_names(summary: &Summary) -> String {
    let running = summary.grids.iter().enumerate().filter(|(_, grid)| grid.resident_blocks > 0);
    listed(running.flat_map(|(index, grid)| {
        let seen = nccl::of_grid(summary, index).into_iter().filter(|it| !it.sites.is_empty());
        match Vec::from_iter(seen.map(|it| nccl::name(&it.collective))) {
            names if names.is_empty() => {
                vec![kernel_name(grid.kernel.as_deref().unwrap_or_default())]
            }
            names => names,
        }
    }))
}

/// A library's kernels all have one outermost line, so there it is the lead's caller in another file.
fn outer_frame(source: &Source) -> Option<&Frame> {
    let lead = source.lead_frame()?;
    match source.user_frame {
        Some(_) => source.frames.last(),
        None => {
            source.frames[source.lead()..].iter().find(|it| it.file != lead.file).or(Some(lead))
        }
    }
}

/// With the outermost line too: one helper's line is the innermost of many waits.
pub fn place(site: &Site) -> Option<String> {
    let inner = position(site.location.as_ref()?);
    let outermost = path(site).last()?;
    let outer = outermost.source.as_ref().and_then(|it| Some(outer_frame(it)?.position(it.basis)));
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

/// Without the place of a poll in one of NCCL's collectives: the ranks of a group differ in it.
pub fn waits<'a>(sites: impl Iterator<Item = &'a Site>) -> String {
    listed(sites.map(|site| match site.wait {
        Wait::Poll if nccl::of_site(site).is_some() => site.wait.phrase(None),
        _ => wait_at(site),
    }))
}

/// "holds 6, needs at least 8", or "stage 2 of 4, 8 of 9 arrivals". Empty if nothing is known.
pub fn awaited_state(awaits: &BlockAwaits) -> String {
    let stage = awaits.stage.map(|stage| stage.to_string());
    let parity = awaits.parity.map(|parity| format!("waits for parity {parity}"));
    let word = match (awaits.mbarrier, awaits.value, awaits.last_read) {
        (Some(state), ..) => {
            let arrived = state.expected.saturating_sub(state.pending);
            Some(format!("{arrived} of {}", plural(state.expected, "arrival")))
        }
        (None, Some(value), _) => Some(format!("holds {}", number(value.0))),
        (None, None, read) => read.map(|value| format!("last read as {}", number(value.0))),
    };
    let bytes = awaits.mbarrier.map(|state| state.pending_bytes).filter(|&bytes| bytes != 0);
    let bytes = bytes.map(|bytes| {
        let state = if bytes > 0 { "pending" } else { "more than expected" };
        format!("{} {state}", plural(bytes.unsigned_abs(), "byte"))
    });
    let needs = awaits.needs.map(|needs| format!("needs {needs}"));
    Vec::from_iter([stage, parity, word, bytes, needs].into_iter().flatten()).join(", ")
}

/// Who can reach a releaser, to follow "which".
pub fn reached_by(releaser: &Releaser, summary: &Summary) -> String {
    match (releaser.threads, releaser.site.and_then(|site| summary.sites.get(site))) {
        (ReleaserThreads::Running, _) => "working threads can reach".into(),
        (ReleaserThreads::Waiting, Some(site)) => {
            format!("lies beyond the wait on {}", wait_at(site))
        }
        (ReleaserThreads::Waiting, None) => "lies beyond another wait".into(),
        (ReleaserThreads::NotStarted, _) => "only blocks that have not started can reach".into(),
        (ReleaserThreads::Exited, _) => "no live thread can reach".into(),
    }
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
