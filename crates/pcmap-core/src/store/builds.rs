//! Other builds of a function, and its PTX, found by an index of [`names::twin_key`]s.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

use super::Store;
use super::file::StoredFile;
use super::ptx_text::{Outline, PtxText, ptx_entries};
use crate::binary::{Binary, EntryId, FunctionRef};
use crate::formats::container::{Format, Tier};
use crate::function::Function;
use crate::io::cache::Cache;
use crate::{Arch, Error, Result, names};

/// A function with the wanted name in another build. Its code has not been read.
#[derive(Clone, Debug)]
pub struct Build {
    pub file: Arc<StoredFile>,
    pub function: FunctionRef,
}

/// Another build of a function, read with its line tables.
#[derive(Clone, Debug)]
pub struct Twin {
    /// Its PTX table's `file` names the text outside the twin's binary too.
    pub function: Function,
    /// How answers name it.
    pub origin: String,
    /// Of the toolkit that made it, if known.
    pub release: Option<(u32, u32)>,
}

#[derive(Debug, Default)]
pub(super) struct Index {
    /// By twin key.
    definitions: HashMap<String, Vec<Definition>>,
    pub failures: Vec<Error>,
}

/// An image that defines a function.
#[derive(Debug)]
struct Definition {
    file: Arc<StoredFile>,
    entry: EntryId,
    arch: Arch,
    name: String,
}

/// The names in each image of one tier of a binary.
type ReadNames = fn(&Binary, Tier, &Cache) -> Result<Vec<Result<(EntryId, Vec<String>)>>>;

impl Store {
    /// The functions with this twin key whose architecture passes, one for each distinct image.
    pub fn builds(
        &self,
        key: &str,
        is_wanted: impl Fn(Arch) -> bool + Sync,
        cache: &Cache,
    ) -> Vec<Result<Build>> {
        let read_names: ReadNames = |binary, tier, cache| {
            let index = binary.names(tier, None, cache)?;
            Ok(index.iter().map(|(id, names)| Ok((*id, names.clone()?))).collect())
        };
        let read = |Definition { file, entry, name, .. }: &Definition| {
            let named =
                |binary: Arc<Binary>| binary.functions_named(*entry, name, &file.cache(cache));
            let build = |function| Ok(Build { file: file.clone(), function });
            match file.binary().and_then(named) {
                Ok(functions) => functions.into_iter().map(build).collect(),
                Err(error) => vec![Err(error.within(&file.label))],
            }
        };
        let definitions = self.index(&self.cubin_index, read_names, cache).get(key);
        let wanted = definitions.par_iter().filter(|definition| is_wanted(definition.arch));
        let mut found: Vec<_> = wanted.flat_map_iter(read).collect();
        let mut seen = HashSet::new();
        found.retain(|build| build.as_ref().map_or(true, |it| seen.insert(it.function.identity())));
        found
    }

    /// The PTX that defines a function with this twin key.
    pub fn ptx(&self, key: &str, cache: &Cache) -> Vec<Result<PtxText>> {
        let read_names: ReadNames = |binary, tier, cache| {
            let mut entries = ptx_entries(binary, tier)?;
            entries.extend(ptx_entries(binary, Tier::LinkInputs)?);
            let outline = |(id, _)| Ok((id, Outline::of(binary, id, cache)?.names));
            Ok(entries.into_par_iter().map(outline).collect())
        };
        let read = |Definition { file, entry, .. }: &Definition| {
            file.text(key, &*file.binary()?, *entry, cache)
        };
        let definitions = self.index(&self.ptx_index, read_names, cache).get(key);
        definitions.iter().filter_map(|definition| read(definition).transpose()).collect()
    }

    fn index<'a>(
        &self,
        slot: &'a OnceLock<Index>,
        read_names: ReadNames,
        cache: &Cache,
    ) -> &'a Index {
        if let Some(index) = slot.get() {
            return index;
        }
        // Not inside `get_or_init`: the pool's threads may be waiting there.
        let scan =
            |file| definitions(file, read_names, cache).unwrap_or_else(|error| vec![Err(error)]);
        let mut index = Index::default();
        for outcome in self.files.par_iter().flat_map_iter(scan).collect::<Vec<_>>() {
            match outcome {
                Ok((key, definition)) => index.definitions.entry(key).or_default().push(definition),
                Err(error) => index.failures.push(error),
            }
        }
        slot.get_or_init(|| index)
    }
}

impl Index {
    fn get(&self, key: &str) -> &[Definition] {
        self.definitions.get(key).map_or(&[], Vec::as_slice)
    }

    pub fn len(&self) -> usize {
        self.definitions.values().map(Vec::len).sum()
    }
}

/// Each with its twin key.
fn definitions(
    file: &Arc<StoredFile>,
    read_names: ReadNames,
    cache: &Cache,
) -> Result<Vec<Result<(String, Definition)>>> {
    let binary = file.binary()?;
    if !file.is_named() && matches!(binary.format(), Format::Unknown | Format::Dump) {
        return Ok(Vec::new());
    }
    let ordinary = binary.contents(Tier::Ordinary)?;
    let is_hidden = file.is_named() && ordinary.entries.is_empty();
    let tier = if is_hidden { Tier::Hidden } else { Tier::Ordinary };
    let damage = ordinary.damage.iter().map(|error| Err(error.clone().within(&file.label)));
    let mut found: Vec<_> = damage.collect();
    for image in read_names(&binary, tier, &file.cache(cache))? {
        match image.and_then(|(entry, names)| Ok((entry, binary.entry(entry)?.arch, names))) {
            Ok((entry, arch, names)) => found.extend(names.into_iter().map(|name| {
                let key = names::twin_key(&name).into_owned();
                Ok((key, Definition { file: file.clone(), entry, arch, name }))
            })),
            Err(error) => found.push(Err(error.within(&file.label))),
        }
    }
    Ok(found)
}

impl Build {
    pub fn read(&self, cache: &Cache) -> Result<Twin> {
        let mut function = self.file.function(&self.function, cache)?;
        let origin = self.file.label.clone();
        if let Some(table) = &mut function.ptx {
            table.file = format!("{origin}:{}", table.file);
        }
        if let Some(table) = &mut function.source {
            table.written = Some(self.file.binary()?.modified());
        }
        Ok(Twin { function, origin, release: self.function.recipe.release })
    }
}
