//! Whether an instruction's address can be the one that a thread waits on.

use pcmap_sass::values::graph::Span;

use crate::awaits::{Awaited, Mbarriers};
use crate::code::{Signal, SignalKind};
use crate::values::{Object, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Alias {
    No,
    /// The code does not show where it leads.
    Unresolved,
    /// It indexes the same array, by a number that is not known.
    SameArray,
    Yes,
}

/// `mbarriers` is given for a wait on one.
pub fn alias(
    awaited: &Awaited,
    signal: &Signal,
    target: &Target,
    mbarriers: Option<&Mbarriers>,
) -> Alias {
    let own = &awaited.target;
    let is_same = own.object == target.object && own.object != Object::Unknown
        || own.start.is_some() && own.start == target.start;
    if is_same {
        return within(awaited.offset, own.span, signal, target.span, mbarriers);
    }
    match (&own.object, &target.object, awaited.address.zip(target.start)) {
        (_, Object::Local, _) => Alias::No,
        (Object::Shared, other, _) | (other, Object::Shared, _) => match other {
            Object::Parameter { .. } => Alias::Unresolved,
            Object::Unknown if own.object == Object::Shared || awaited.address.is_none() => {
                Alias::Unresolved
            }
            _ => Alias::No,
        },
        (Object::Driver { .. }, ..) | (_, Object::Driver { .. }, _) => Alias::No,
        // One pointer may lead into the middle of what another does.
        (.., Some((address, start))) => {
            let distance = i32::try_from(address.wrapping_sub(start).cast_signed());
            match distance.is_ok_and(|it| target.span.touches(signal.size, it.cast_unsigned())) {
                true if target.span.last.is_some() => Alias::Yes,
                true if own.start.is_none_or(|own| own < start) => Alias::Unresolved,
                _ => Alias::No,
            }
        }
        (Object::Argument { launch, .. }, Object::Argument { launch: other, .. }, _)
            if launch != other =>
        {
            Alias::Unresolved
        }
        (own, other, _) if own.is_named() && other.is_named() => Alias::No,
        _ => Alias::Unresolved,
    }
}

/// Of two addresses in one object.
fn within(
    offset: Option<u32>,
    own: Span,
    signal: &Signal,
    span: Span,
    mbarriers: Option<&Mbarriers>,
) -> Alias {
    let is_same_array = span.first == own.first
        && (span != Span::ANY || signal.kind != SignalKind::Store && mbarriers.is_none());
    let Some(offset) = offset else {
        return match own.touches(1, span.first) || span.touches(signal.size, own.first) {
            true if is_same_array => Alias::SameArray,
            true if span.single().is_some() && own.last.is_some() => Alias::SameArray,
            true if mbarriers.is_some_and(|all| {
                all.is_past_end(own, span.first) || all.is_past_end(span, own.first)
            }) =>
            {
                Alias::No
            }
            true => Alias::Unresolved,
            false => Alias::No,
        };
    };
    match mbarriers {
        _ if !span.touches(signal.size, offset) => Alias::No,
        _ if span.single().is_some() => Alias::Yes,
        _ if is_same_array => {
            if span.last.is_some() {
                Alias::Yes
            } else {
                Alias::SameArray
            }
        }
        Some(all) if span.first > 0 && all.is_past_end(span, offset) => Alias::No,
        // An array of mbarriers may be followed by single ones, with other counts.
        Some(all) if span.first > 0 && span.last.is_none() => {
            let [own, first] = [offset, span.first].map(|at| all.init(at).and_then(|it| it.count));
            if own.zip(first).is_some_and(|(a, b)| a != b) { Alias::No } else { Alias::SameArray }
        }
        Some(_) if span.first > 0 => Alias::Yes,
        // Data often shares a buffer with flags, and is written by plain stores.
        None if signal.kind != SignalKind::Store => Alias::SameArray,
        _ => Alias::Unresolved,
    }
}
