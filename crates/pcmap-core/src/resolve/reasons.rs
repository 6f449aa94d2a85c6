//! Works out why a query has no answer.

use std::collections::BTreeSet;

use crate::binary::{Filter, FunctionRef, Selection};
use crate::formats::container::{Entry, Format, ImageKind, Tier, ptx_outline};
use crate::io::cache::Cache;
use crate::names::{self, Pattern};
use crate::notes::{Extent, Remark};
use crate::{Arch, Binary, Offset, Result, VirtualPc};

/// Why no function passed the filter.
pub(super) fn nothing_selected(binary: &Binary, filter: &Filter, cache: &Cache) -> Result<Remark> {
    let path = binary.path().to_owned();
    let (ordinary, hidden) = (binary.contents(Tier::Ordinary)?, binary.contents(Tier::Hidden)?);
    let of_kind = |kind| {
        ordinary.entries.iter().chain(&hidden.entries).filter(move |entry| entry.kind == kind)
    };
    let archs_of = |kind| of_kind(kind).map(|entry| entry.arch).collect::<BTreeSet<Arch>>();
    let (sass, ptx) = (archs_of(ImageKind::Cubin), archs_of(ImageKind::Ptx));

    let mut names = Vec::new();
    for tier in [Tier::Ordinary, Tier::Hidden] {
        names.push(binary.names(tier, None, cache)?);
    }
    let names = || {
        names
            .iter()
            .flat_map(|index| index.iter())
            .flat_map(|(id, names)| names.iter().flatten().map(move |name| (*id, name.as_str())))
    };
    if names().next().is_none() {
        return Ok(match binary.format() {
            _ if !ptx.is_empty() => Remark::OnlyPtx { path, archs: ptx },
            _ if of_kind(ImageKind::LtoIr).next().is_some() => Remark::OnlyLtoIr(path),
            _ if !ordinary.damage.is_empty() => Remark::NoCodeSurvives(path),
            Format::Dump => Remark::DumpWithoutCode(path),
            _ => Remark::NoKernels(path),
        });
    }
    let pattern = filter.name.as_deref().map(Pattern::new);
    let is_named = |name: &str| pattern.as_ref().is_none_or(|pattern| pattern.rank(name).is_some());
    let named_in: BTreeSet<Arch> = names()
        .filter(|(_, name)| is_named(name))
        .filter_map(|(id, _)| Some(binary.entry(id).ok()?.arch))
        .collect();
    if let Some(name) = filter.name.clone().filter(|_| named_in.is_empty()) {
        let has_it = |entry: &Entry| {
            entry.payload.bytes().is_ok_and(|text| {
                ptx_outline::functions(&text).iter().any(|(name, _)| is_named(name))
            })
        };
        if let Some(entry) = of_kind(ImageKind::Ptx).find(|entry| has_it(entry)) {
            return Ok(Remark::FunctionOnlyInPtx { path, name, image: entry.name.clone() });
        }
        let nearest = names::nearest(&name, names().map(|(_, name)| name), 3);
        return Ok(Remark::NoSuchName { path, name, nearest });
    }
    if let Some(arch) = filter.arch.filter(|arch| !named_in.iter().any(|has| arch.admits(*has))) {
        let has = if filter.name.is_some() { named_in } else { sass };
        let jit = ptx.iter().any(|ptx| ptx.number() <= arch.number());
        return Ok(Remark::NoSuchArch { path, name: filter.name.clone(), arch, has, jit });
    }
    Ok(match filter.image.clone() {
        Some(id) => Remark::NoSuchImage { path, id },
        None => Remark::NoReadableFunction(path),
    })
}

pub(super) fn extent(FunctionRef { image, summary, .. }: &FunctionRef) -> Extent {
    Extent { symbol: summary.name.clone(), arch: image.arch, size: summary.size }
}

/// Why none of the functions has an instruction at `offset`.
pub(super) fn past_the_end(functions: &[FunctionRef], offset: Offset) -> Option<Remark> {
    let longest = functions.iter().max_by_key(|function| function.summary.size)?;
    if let Some(routine) = longest.routine() {
        let (callee, kernel) = (routine.name.clone(), longest.summary.name.clone());
        let (start, end) = (routine.range.start, routine.range.end);
        return Some(Remark::OutsideCallee { offset, callee, kernel, start, end });
    }
    if offset.0 < longest.summary.size && longest.summary.starts.is_some() {
        return Some(Remark::NotListed(offset));
    }
    let is_one_of_several = functions.len() > 1;
    Some(Remark::PastTheEnd { offset, longest: extent(longest), is_one_of_several })
}

/// Why none of the functions is at `address`.
pub(super) fn unplaced_address(address: VirtualPc, selection: &Selection) -> Remark {
    let loaded = selection.load_addresses();
    let (Some(&(start, _)), Some(&(last, index))) = (loaded.first(), loaded.last()) else {
        return Remark::UnanchoredAddress(address);
    };
    let end = VirtualPc(last.0.saturating_add(selection.functions[index].summary.size));
    Remark::AddressNotLoaded { address, start, end }
}
