//! NCCL's collectives, and their blocks' steps, in words.

use super::names::{Algorithm, Collective, DataType, Pattern, Protocol, Reduction};
use super::{Running, of_grid};
use crate::phrases::{agree, number, plural};
use crate::ranks::sites::{by_block, seen, target};
use crate::report::{BlockAwaits, Comparison, Site, Summary, Wait};

/// So that they fit on a screen. JSON holds them all.
const MOST_COLLECTIVES: usize = 8;
const MOST_STEPS: usize = 16;

#[derive(Debug)]
pub struct CollectiveLines {
    pub heading: String,
    /// A line for each set of blocks that wait for one step.
    pub steps: Vec<String>,
}

/// Each NCCL collective that a snapshot is in. Empty for any other code.
pub fn collective_lines(summary: &Summary) -> Vec<CollectiveLines> {
    let grids = (0..summary.grids.len()).filter(|&grid| summary.grids[grid].resident_blocks > 0);
    let has_several_devices = summary.grids.iter().any(|it| it.device != summary.grids[0].device);
    let lines = |Running { collective, device, sites }: Running<'_>| {
        let mut heading = name(&collective);
        if has_several_devices {
            heading += &format!(" on device {device}");
        }
        if sites.is_empty() {
            heading += ", by the kernel's name alone: it may be running another";
        }
        let polls = sites.into_iter().filter(|site| site.wait == Wait::Poll);
        let of_site = |site| {
            Vec::from_iter(
                by_block(site, summary).iter().filter_map(|it| step(site, it, &collective)),
            )
        };
        let mut steps: Vec<String> = polls.flat_map(of_site).collect();
        if let Some(more @ 2..) = steps.len().checked_sub(MOST_STEPS - 1) {
            steps.splice(MOST_STEPS - 1.., [format!("and {more} more, which the JSON lists")]);
        }
        CollectiveLines { heading, steps }
    };
    grids.flat_map(|grid| of_grid(summary, grid)).take(MOST_COLLECTIVES).map(lines).collect()
}

/// "blocks 0-1 wait for step 8, and have seen step 6".
fn step(site: &Site, awaits: &BlockAwaits, collective: &Collective) -> Option<String> {
    let (count, who) = match awaits.blocks.len() {
        0 => (site.blocks, plural(site.blocks, "block")),
        count => {
            (count, format!("{} {}", agree(count, "block", "blocks"), awaits.blocks.abridged(0)))
        }
    };
    // The LL protocols poll data that has a flag in it, and not a counter.
    let is_counter = awaits
        .needs
        .map_or(collective.protocol == Some(Protocol::Simple), |it| it.test != Comparison::Eq);
    let needs = awaits.needs.and_then(target).map(number);
    let needs = needs.map(|step| format!("{} for step {step}", agree(count, "waits", "wait")));
    let seen = seen(awaits).filter(|_| is_counter).map(number);
    let seen = seen.map(|step| format!("{} seen step {step}", agree(count, "has", "have")));
    let clauses = Vec::from_iter(needs.into_iter().chain(seen));
    (!clauses.is_empty()).then(|| format!("{who} {}", clauses.join(", and ")))
}

/// "NCCL all-reduce (sum, float32, ring, Simple protocol)".
pub fn name(collective: &Collective) -> String {
    let pattern = match collective.pattern {
        Pattern::AllGather => "all-gather",
        Pattern::AllGatherV => "all-gather of varying sizes",
        Pattern::AllReduce => "all-reduce",
        Pattern::AllToAll => "all-to-all",
        Pattern::Broadcast => "broadcast",
        Pattern::Reduce => "reduce",
        Pattern::ReduceScatter => "reduce-scatter",
        Pattern::SendRecv => "send/receive",
    };
    let reduction = collective.reduction.map(|it| match it {
        Reduction::Sum => "sum",
        Reduction::Product => "product",
        Reduction::Min => "minimum",
        Reduction::Max => "maximum",
        Reduction::MinMax => "minimum or maximum",
        Reduction::Average => "average",
        Reduction::PreMulSum => "scaled sum or average",
    });
    let data_type = collective.data_type.map(|it| match it {
        DataType::Integer(bits) => format!("{bits}-bit integers"),
        DataType::Float(bits) => format!("float{bits}"),
        DataType::Bfloat16 => "bfloat16".into(),
        DataType::Float8E4m3 => "float8 e4m3".into(),
        DataType::Float8E5m2 => "float8 e5m2".into(),
    });
    let algorithm = collective.algorithm.as_ref().map(|it| match it {
        Algorithm::Ring => "ring".into(),
        Algorithm::Tree => "tree".into(),
        Algorithm::CollNet => "CollNet".into(),
        Algorithm::CollNetChain => "CollNet chain".into(),
        Algorithm::CollNetDirect => "CollNet direct".into(),
        Algorithm::Nvls => "NVLink SHARP".into(),
        Algorithm::NvlsTree => "NVLink SHARP tree".into(),
        Algorithm::Pat => "parallel aggregated trees".into(),
        Algorithm::Symmetric(variant) => format!("symmetric memory {variant}"),
    });
    let protocol = collective.protocol.map(|it| match it {
        Protocol::Simple => "Simple protocol",
        Protocol::Ll => "LL protocol",
        Protocol::Ll128 => "LL128 protocol",
    });
    let details = [reduction, data_type.as_deref(), algorithm.as_deref(), protocol];
    match Vec::from_iter(details.into_iter().flatten()).join(", ") {
        details if details.is_empty() => format!("NCCL {pattern}"),
        details => format!("NCCL {pattern} ({details})"),
    }
}
