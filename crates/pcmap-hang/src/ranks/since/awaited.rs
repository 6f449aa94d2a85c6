//! How what one site awaits differs between two snapshots.

use crate::ranges::Ranges;
use crate::ranks::sites::{by_block, target};
use crate::report::{Awaits, BlockAwaits, Hex, MemorySpace, Needs, Site, Summary};

/// Above these bits, a shared address names a block of the cluster. Not every release keeps that.
const SHARED_OFFSET: u64 = (1 << 24) - 1;

/// Each pair is from before and from now.
pub enum AwaitedChange {
    Stage(u32, u32),
    Address(Hex, Hex),
    Needs(Needs, Needs),
    Phase,
    /// Those that an mbarrier lacks.
    Arrivals(u32, u32),
    Bytes(i32, i32),
    Value(Hex, Hex),
}

#[derive(Default)]
pub struct Difference {
    /// The first blocks' change.
    pub change: Option<AwaitedChange>,
    /// The blocks that have changed, if others have not.
    pub blocks: Option<Ranges>,
    /// Whether the word itself was seen both times.
    pub is_value_seen: bool,
}

/// What only one side knows is no change.
fn differing<T: PartialEq>(before: Option<T>, now: Option<T>) -> Option<(T, T)> {
    before.zip(now).filter(|(before, now)| before != now)
}

fn change(before: &BlockAwaits, now: &BlockAwaits, mask: u64) -> Option<AwaitedChange> {
    use AwaitedChange as Is;
    let (was, is) = (before.mbarrier, now.mbarrier);
    let stage = differing(before.stage.map(|it| it.index), now.stage.map(|it| it.index));
    let address = before.address.zip(now.address).filter(|(a, b)| (a.0 ^ b.0) & mask != 0);
    let needs = differing(before.needs, now.needs)
        .filter(|&(a, b)| target(a).is_none() || target(a) != target(b));
    let phase = differing(before.parity, now.parity)
        .or(differing(was.map(|it| it.phase), is.map(|it| it.phase)));
    let arrivals = differing(was.map(|it| it.pending), is.map(|it| it.pending));
    let bytes = differing(was.map(|it| it.pending_bytes), is.map(|it| it.pending_bytes));
    let value = differing(before.value, now.value).or(differing(before.last_read, now.last_read));
    (stage.map(|(a, b)| Is::Stage(a, b)))
        .or(address.map(|(a, b)| Is::Address(a, b)))
        .or(needs.map(|(a, b)| Is::Needs(a, b)))
        .or(phase.map(|_| Is::Phase))
        .or(arrivals.map(|(a, b)| Is::Arrivals(a, b)))
        .or(bytes.map(|(a, b)| Is::Bytes(a, b)))
        .or(value.map(|(a, b)| Is::Value(a, b)))
}

/// Whether what it says holds for each block. An older summary tells only of its first threads.
fn tells_blocks(site: &Site, awaits: &Awaits) -> bool {
    let is_new = awaits.needs.is_some()
        || awaits.stage.is_some()
        || awaits.mbarrier.is_some()
        || site.released_by.is_some();
    !site.awaits_by_block.is_empty() || is_new && !awaits.address_varies
}

pub fn compare(
    (before, earlier): (&Site, &Summary),
    (now, later): (&Site, &Summary),
) -> Difference {
    let awaits = before.awaits.as_ref().zip(now.awaits.as_ref());
    let Some((was, is)) = awaits.filter(|(was, is)| differing(was.space, is.space).is_none())
    else {
        return Difference::default();
    };
    let mask = if is.space == Some(MemorySpace::Shared) { SHARED_OFFSET } else { u64::MAX };
    let (old, new) = (by_block(before, earlier), by_block(now, later));
    let pairs = old.iter().flat_map(|a| new.iter().map(move |b| (a, b)));
    let is_by_block =
        tells_blocks(before, was) && tells_blocks(now, is) && (old.len(), new.len()) != (1, 1);
    // Which of several addresses a summary gives is chance.
    let is_chance = |(a, b): &(&BlockAwaits, &BlockAwaits)| {
        !is_by_block
            && (was.address_varies || is.address_varies)
            && differing(a.address, b.address).is_some()
    };
    let (mut difference, mut changed, mut is_any_same) =
        (Difference::default(), Ranges::default(), false);
    for (a, b) in pairs.filter(|pair| !is_chance(pair)) {
        let blocks = a.blocks.shared_with(&b.blocks);
        if is_by_block && blocks.is_empty() {
            continue;
        }
        if let Some(change) = change(a, b, mask) {
            difference.change.get_or_insert(change);
            changed.add(&blocks);
        } else {
            is_any_same = true;
            difference.is_value_seen |=
                a.value.and(b.value).or(a.last_read.and(b.last_read)).is_some();
        }
    }
    match (is_any_same, is_by_block) {
        (false, _) => difference,
        (true, true) => Difference { blocks: Some(changed), ..difference },
        // The threads that one side tells of may be just those that have not changed.
        (true, false) => Difference { change: None, ..difference },
    }
}
