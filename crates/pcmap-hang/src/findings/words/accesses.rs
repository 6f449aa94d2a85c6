//! A faulted access in words: who made it, what is wrong with its address, and where that came from.

use std::fmt::Display;

use pcmap_core::Offset;
use pcmap_core::internal::names::demangle;
use pcmap_sass::{Access, AccessKind, Space};
use thousands::Separable;

use super::threads::place_of;
use crate::faults::{FaultedAccess, Fit, Flaw, LaneAccess, Pointer, Term, WarpAccess};
use crate::phrases::{agree, capitalized, listed, plural, signed, triple};
use crate::program::LoadedPc;
use crate::scene::Scene;
use crate::snapshot::FaultKind;

const MOST_TERMS: usize = 5;
/// Runs of evenly spaced addresses that are listed.
const MOST_RUNS: usize = 6;

/// `who` has the threads that the exception was given to.
pub fn evidence(scene: &Scene<'_>, found: &FaultedAccess, who: &str) -> Vec<String> {
    let what = capitalized(access(&found.access));
    let Some(warp) = found.warp.as_ref().filter(|warp| warp.has_an_address()) else {
        let lane = found.warp.as_ref().and_then(|warp| Some((warp, &warp.lanes[warp.culprit?])));
        let by = lane
            .map_or(format!("in {who}"), |(warp, it)| format!("by {}", thread(scene, warp, it)));
        let why = match found.warp {
            Some(_) => {
                "The warp has run on, and the registers that are left don't tell its address."
            }
            None => "The snapshot does not show its address.",
        };
        return [format!("{what}, {by}. {why}")]
            .into_iter()
            .chain(origin(scene, found, true))
            .collect();
    };
    let culprit = warp.culprit.map(|index| &warp.lanes[index]);
    let mut lines = Vec::new();
    if warp.is_latest_round {
        lines.push(format!("{what}, in {who}. The warp may have come by again since, so the address that faulted can't be told. What follows is of its latest round."));
    }
    match culprit.and_then(|lane| Some((lane, lane.address?))) {
        Some((lane, address)) => {
            let (to, by) = (preposition(&found.access), thread(scene, warp, lane));
            lines.push(format!("{what} {to} {address:#x}, by {by}.{}", others(warp, lane)));
            lines.extend(flaw(found, warp, lane, address));
        }
        None => {
            lines.extend((!warp.is_latest_round).then(|| {
                format!("{what}, in {who}. The dump does not show which lane is at fault.")
            }));
            lines.extend(warp.outlier.map(|index| &warp.lanes[index]).and_then(|lane| {
                let distance = from_pointer(found, lane.address?).map(|it| format!(", {it}"));
                Some(format!(
                    "The address of {} lies far from the rest: {:#x}{}.",
                    thread(scene, warp, lane),
                    lane.address?,
                    distance.unwrap_or_default()
                ))
            }));
        }
    }
    let is_explained = culprit.is_some_and(|lane| matches!(lane.fit, Fit::Bad(_)));
    lines.extend((!is_explained && warp.lanes.len() > 1).then(|| addresses(scene, warp)));
    let names_pointer = culprit.is_some_and(|lane| lane.address.is_some());
    lines.extend(origin(scene, found, !names_pointer));
    lines
}

/// "an 8-byte store".
fn access(access: &Access) -> String {
    let kind = match access.kind {
        AccessKind::Store => "store",
        AccessKind::Atomic(_) => "atomic",
        AccessKind::Load | AccessKind::CacheControl => "load",
    };
    let space = match access.space {
        Space::Global | Space::Generic => "",
        Space::Shared => "shared ",
        Space::Local => "local ",
        Space::Constant => "constant ",
        Space::Tensor => "tensor memory ",
        Space::Texture => "texture or surface ",
    };
    let size = match access.size {
        Some(size) => format!("{size}-byte "),
        None if access.is_asynchronous => "bulk ".into(),
        None => String::new(),
    };
    let text = format!("{size}{space}{kind}");
    format!("{} {text}", if text.starts_with(['8', 'a']) { "an" } else { "a" })
}

fn preposition(access: &Access) -> &'static str {
    match access.kind {
        AccessKind::Store => "to",
        AccessKind::Atomic(_) => "on",
        AccessKind::Load | AccessKind::CacheControl => "from",
    }
}

fn thread(scene: &Scene<'_>, warp: &WarpAccess, lane: &LaneAccess) -> String {
    let block = scene.block_of(warp.bundle).index;
    format!("thread {} of block {}", triple(warp.thread(scene, lane)), triple(block))
}

fn grouped(number: impl Display) -> String {
    number.separate_with_commas()
}

fn bytes(count: u64) -> String {
    format!("{} {}", grouped(count), agree(count, "byte", "bytes"))
}

/// What the warp's other lanes did.
fn others(warp: &WarpAccess, own: &LaneAccess) -> String {
    let others = || warp.lanes.iter().filter(|lane| lane.has_run && lane.number != own.number);
    let count =
        |is_wanted: fn(&Fit) -> bool| others().filter(|it| is_wanted(&it.fit)).count() as u64;
    let counts = [
        (
            count(|fit| matches!(fit, Fit::Bad(Flaw::OutsideBuffers { .. }))),
            "in no buffer of the dump",
        ),
        (
            count(
                |fit| matches!(fit, Fit::Bad(flaw) if !matches!(flaw, Flaw::OutsideBuffers { .. })),
            ),
            "at fault too",
        ),
        (count(|fit| *fit == Fit::OtherBuffer), "in other buffers"),
        (count(|fit| *fit == Fit::InBounds), "in bounds"),
        (count(|fit| *fit == Fit::Aligned), "aligned"),
    ];
    let all = others().count() as u64;
    let part = |&(count, state): &(u64, &str)| match (count == all, count) {
        (true, 1) => format!("the other lane is {state}"),
        (true, _) => format!("the other {count} lanes are {state}"),
        (false, _) => {
            format!("{} {} {state}", plural(count, "other lane"), agree(count, "is", "are"))
        }
    };
    let text = listed(counts.iter().filter(|it| it.0 > 0).map(part), "and");
    if text.is_empty() { text } else { format!(" {}.", capitalized(text)) }
}

/// "the pointer at +16 in argument 0".
fn pointer(found: &FaultedAccess) -> Option<String> {
    match (&found.pointer, found.argument(None)) {
        (Pointer::Variable { name, .. }, _) => Some(format!("the start of `{}`", demangle(name))),
        (_, Some(argument)) if argument.member.is_some() => Some(argument.to_string()),
        (_, argument) => Some(format!("the pointer in {}", argument?)),
    }
}

/// "512 bytes past the pointer in argument 1".
fn from_pointer(found: &FaultedAccess, address: u64) -> Option<String> {
    let (name, start) = (pointer(found)?, found.pointer.value());
    Some(match start.map(|start| address.wrapping_sub(start).cast_signed()) {
        None => format!("behind {name}"),
        Some(0) => name,
        Some(distance @ 1..) => format!("{} past {name}", bytes(distance.unsigned_abs())),
        Some(distance) => format!("{} before {name}", bytes(distance.unsigned_abs())),
    })
}

fn flaw(
    found: &FaultedAccess,
    warp: &WarpAccess,
    lane: &LaneAccess,
    address: u64,
) -> Option<String> {
    let distance = from_pointer(found, address);
    let and_distance = distance.as_ref().map_or(String::new(), |it| format!(" It is {it}."));
    let Fit::Bad(flaw) = &lane.fit else {
        let which = if warp.outlier.is_some() {
            "That lies far from the other lanes' addresses."
        } else {
            "The dump has no map of that memory."
        };
        return Some(format!("{which}{and_distance}"));
    };
    Some(match flaw {
        Flaw::Null => match (pointer(found), found.pointer.value()) {
            (Some(name), Some(0)) => capitalized(format!("{name} is null.")),
            _ => format!("That is a null pointer, or near one.{and_distance}"),
        },
        Flaw::Misaligned => {
            let size = u64::from(found.access.size.unwrap_or(1));
            let own =
                pointer(found).filter(|_| found.pointer.value().is_some_and(|it| it % size != 0));
            let own = own.map(|name| format!(" {} is not one either.", capitalized(name)));
            format!("That is not a multiple of {size}.{}", own.unwrap_or(and_distance))
        }
        Flaw::Wild => format!("No memory has such an address.{and_distance}"),
        &Flaw::OutsideShared { offset, size } => {
            let size = size.map_or(String::new(), |size| format!(", which has {}", bytes(size)));
            format!("That is at {} in the block's shared memory{size}.", grouped(signed(offset)))
        }
        Flaw::OutsideLocal { offset, stack } => {
            let stack = stack
                .as_ref()
                .map(|it| format!(", which runs from {:#x} to {:#x}", it.start, it.end));
            format!(
                "That is at {offset:#x}, outside the thread's local memory{}.",
                stack.unwrap_or_default()
            )
        }
        Flaw::OutsideBuffers { below } => match (distance, &warp.buffer, below) {
            (Some(distance), Some(buffer), _) => {
                let (size, start) = (grouped(buffer.end - buffer.start), found.pointer.value()?);
                let whose = if matches!(found.pointer, Pointer::Variable { .. }) {
                    "which"
                } else {
                    "whose buffer"
                };
                match start.saturating_sub(buffer.start) {
                    0 => format!("That is {distance}, {whose} has {size}."),
                    within => format!(
                        "That is {distance}, which points {} into a buffer of {size}.",
                        bytes(within)
                    ),
                }
            }
            (.., Some(below)) => format!(
                "That is in no buffer, and {} past the end of the nearest below, at {:#x}.",
                bytes(address.saturating_sub(below.end)),
                below.start
            ),
            _ => "That is in no buffer.".into(),
        },
    })
}

/// The code may take a negative word as unsigned.
fn index(value: i64) -> String {
    match i32::try_from(value) {
        Ok(word @ ..0) => format!("{} ({word:#x})", grouped(word)),
        _ => grouped(value),
    }
}

/// "lanes 0-7: 0x7f3a72000000 and on, in steps of 8; lane 8: ..".
fn addresses(scene: &Scene<'_>, warp: &WarpAccess) -> String {
    let known = warp.lanes.iter().filter(|lane| lane.has_run);
    let known = Vec::from_iter(known.filter_map(|lane| Some((lane.number, lane.address?))));
    let step = |pair: &[(u32, u64)]| {
        (pair[1].0 == pair[0].0 + 1).then(|| pair[1].1.wrapping_sub(pair[0].1).cast_signed())
    };
    let (mut runs, mut rest) = (Vec::new(), &known[..]);
    while let [(first, address), ..] = *rest {
        let own = rest.windows(2).next().and_then(step);
        let steps = rest.windows(2).take_while(|&pair| own.is_some() && step(pair) == own).count();
        let steps = if steps > 1 || own == Some(0) { steps } else { 0 };
        runs.push(match (rest[steps].0, own) {
            (last, Some(0)) => format!("lanes {first}-{last} at {address:#x}"),
            (last, Some(step)) if steps > 0 => {
                format!("lanes {first}-{last} from {address:#x} in steps of {step}")
            }
            _ => format!("lane {first} at {address:#x}"),
        });
        rest = &rest[steps + 1..];
    }
    let all = || known.iter().map(|it| Offset(it.1));
    let list = match all().min().zip(all().max()) {
        Some((lowest, highest)) if runs.len() > MOST_RUNS => {
            format!(
                "{} between {lowest} and {highest}, which `access.lanes` lists in JSON",
                plural(known.len(), "lane")
            )
        }
        Some(_) => runs.join("; "),
        None => "no lane that is known to have run it".into(),
    };
    let unsure = (warp.lanes.len() - known.len()) as u64;
    let unsure = (unsure > 0).then(|| {
        format!(" For {} it is not known whether or where.", plural(unsure, "other lane"))
    });
    let (number, block) =
        (scene.snapshot.bundles[warp.bundle].warp, scene.block_of(warp.bundle).index);
    format!("Warp {number} of block {} has {list}.{}", triple(block), unsure.unwrap_or_default())
}

/// What the address was computed from. The pointer is left out where another line names it.
fn origin(scene: &Scene<'_>, found: &FaultedAccess, names_pointer: bool) -> Vec<String> {
    let from = match &found.pointer {
        Pointer::Loaded(load) => {
            Some(format!("Its pointer was loaded at {}.", place_of(scene, load, &[])))
        }
        _ => pointer(found).filter(|_| names_pointer).map(|name| {
            let value = found.pointer.value().map(|value| format!(", {value:#x}"));
            format!("It counts from {name}{}.", value.unwrap_or_default())
        }),
    };
    let made = |how: &str, place: &LoadedPc, value: Option<i64>| {
        let value = value.map_or("a value".into(), |value| index(value) + ",");
        format!("{value} {how} at {}", place_of(scene, place, &[]))
    };
    let term = |term: &Term| match *term {
        Term::Loaded { ref place, value, .. } => made("loaded", place, value),
        Term::Computed { ref place, value } => made("computed", place, value),
        Term::Argument { index, member, value } => {
            let name = member
                .map_or(format!("argument {index}"), |at| format!("+{at} in argument {index}"));
            value.map_or(name.clone(), |value| format!("{}, from {name}", self::index(value)))
        }
        Term::ThreadIndex => "`threadIdx`".into(),
        Term::BlockIndex => "`blockIdx`".into(),
        Term::LoopCounter => "a loop's counter".into(),
    };
    let terms = found.warp.iter().flat_map(|warp| &warp.terms);
    let mut shown = Vec::from_iter(terms.clone().take(MOST_TERMS).map(term));
    shown.extend((terms.count() > MOST_TERMS).then(|| "more".to_owned()));
    let index = (!shown.is_empty()).then(|| format!("The index comes from {}.", shown.join("; ")));
    from.into_iter().chain(index).collect()
}

pub fn fix(found: &FaultedAccess, kind: FaultKind) -> &'static str {
    let warp = found.warp.as_ref();
    let fit = warp.and_then(|warp| Some(&warp.lanes[warp.culprit?].fit));
    let is_loaded = warp.is_some_and(|it| {
        matches!(it.terms.first(), Some(Term::Loaded { .. } | Term::Computed { .. }))
    });
    let is_all_bad = warp.is_some_and(|warp| warp.buffer.is_none() && warp.outlier.is_none());
    match (fit, found.space()) {
        (Some(Fit::Bad(Flaw::Null)), _) => {
            "Check that the pointer is set before the launch, and that its allocation succeeded."
        }
        _ if kind == FaultKind::Misaligned || fit == Some(&Fit::Bad(Flaw::Misaligned)) => {
            "An address must be a multiple of the access's size. Check casts to wider types, and offsets in bytes."
        }
        (_, Space::Shared) => {
            "Check the index against the array's size, and the dynamic shared memory that the launch asks for."
        }
        (_, Space::Local) => {
            "Check the index into the local array, and the stack's size if the function is recursive."
        }
        (_, Space::Constant) => "Check the index into the `__constant__` array or the argument.",
        (_, Space::Tensor) => "Check the lane and column against what `tcgen05.alloc` gave.",
        (_, Space::Texture) => {
            "Check that the texture or surface object is still valid, and its coordinates."
        }
        _ if found.access.size.is_none() => {
            "Check the copy's address, size and alignment, or those in its tensor map, and that the map is still in memory."
        }
        _ if matches!(found.pointer, Pointer::Loaded(_)) && (fit.is_none() || !is_loaded) => {
            "Check the pointer that was loaded: whether it is set, and whether its memory is the GPU's and not yet freed."
        }
        _ if is_loaded => {
            "Check that value: whether what it was loaded from is itself in bounds, and who wrote it."
        }
        _ if is_all_bad => {
            "Check the index against the buffer's size, and that the buffer is the GPU's and not yet freed."
        }
        _ => "Check the test that bounds the index against the buffer's size.",
    }
}
