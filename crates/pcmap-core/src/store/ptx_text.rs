//! PTX that defines a function, found without parsing it.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use crate::binary::{Binary, EntryId, FunctionRef};
use crate::formats::container::{Entry, ImageKind, Tier, ptx_outline};
use crate::io::cache::Cache;
use crate::{Result, names};

/// What is cached of a PTX image.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Outline {
    pub hash: u128,
    /// Whether it has `.loc` lines.
    pub has_lines: bool,
    pub names: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct PtxText {
    /// Names the text in answers.
    pub file: String,
    pub entry: Entry,
    pub hash: u128,
    pub has_lines: bool,
    /// The function's name in this text.
    pub function: String,
    /// The time of the file that holds it.
    pub written: SystemTime,
    /// Nobody named it, and only its name says that it may be this code's.
    pub is_unproved: bool,
}

impl Outline {
    pub fn of(binary: &Binary, id: EntryId, cache: &Cache) -> Result<Self> {
        let entry = binary.entry(id)?;
        let make = || {
            let text = entry.payload.bytes().map_err(|error| error.within(entry.place()))?;
            Ok(Self {
                hash: xxh3_128(&text),
                has_lines: ptx_outline::has_loc_lines(&text),
                names: ptx_outline::functions(&text).into_iter().map(|(name, _)| name).collect(),
            })
        };
        binary.cached(cache, &("ptx outline", id), make, |_| entry.payload.size() > 256 << 10)
    }
}

pub(super) fn ptx_entries(binary: &Binary, tier: Tier) -> Result<Vec<(EntryId, &Entry)>> {
    let entries = binary.contents(tier)?.entries.iter().enumerate();
    let texts = entries.filter(|(_, entry)| entry.kind == ImageKind::Ptx);
    Ok(texts.map(|(index, entry)| (EntryId { tier, index }, entry)).collect())
}

/// The PTX that `wanted` may have been assembled from: that of its own fatbin, or else that of the
/// objects that it was linked from. The nearest architecture comes first.
pub fn embedded<'a>(
    binary: &'a Binary,
    wanted: &FunctionRef,
    cache: &Cache,
) -> Result<Vec<(EntryId, &'a Entry)>> {
    // Most often there is none, and a cached query then reads no header of a large library.
    let ids = binary.cached(
        cache,
        &("embedded ptx", wanted.entry),
        || embedded_ids(binary, wanted),
        |_| true,
    )?;
    ids.into_iter().map(|id| Ok((id, binary.entry(id)?))).collect()
}

fn embedded_ids(binary: &Binary, wanted: &FunctionRef) -> Result<Vec<EntryId>> {
    let Some(fatbin) = binary.entry(wanted.entry)?.fatbin else { return Ok(Vec::new()) };
    let mut found = ptx_entries(binary, wanted.entry.tier)?;
    found.retain(|(_, entry)| entry.fatbin == Some(fatbin));
    if found.is_empty() {
        found = ptx_entries(binary, Tier::LinkInputs)?;
    }
    found.retain(|(_, entry)| entry.arch.number() <= wanted.image.arch.number());
    found.sort_by_key(|(_, entry)| std::cmp::Reverse(entry.arch));
    Ok(found.into_iter().map(|(id, _)| id).collect())
}

impl PtxText {
    /// `None` if that image does not define a function with this twin key.
    pub fn defining(
        key: &str,
        binary: &Binary,
        id: EntryId,
        file: String,
        cache: &Cache,
    ) -> Result<Option<Self>> {
        let Outline { hash, has_lines, names } = Outline::of(binary, id, cache)?;
        let (entry, written) = (binary.entry(id)?.clone(), binary.modified());
        let function = names.into_iter().find(|name| names::twin_key(name) == key);
        Ok(function.map(|function| Self {
            file,
            entry,
            hash,
            has_lines,
            function,
            written,
            is_unproved: false,
        }))
    }
}
