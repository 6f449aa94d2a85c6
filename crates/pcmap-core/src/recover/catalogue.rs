//! The other builds that a user named, indexed by function. Files are opened again when needed,
//! since a build tree has more of them than a process may hold open.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

use super::ptx_text::{Outline, PtxText, ptx_entries};
use super::{Context, Twin};
use crate::binary::{Binary, EntryId, FunctionRef};
use crate::formats::container::{Format, Tier};
use crate::io::walk;
use crate::memo::Memo;
use crate::{Arch, Error, Result, names};

#[derive(Debug, Default)]
pub(super) struct Catalogue {
    files: Vec<Listed>,
    /// What could not be listed.
    failures: Vec<Error>,
    sass: OnceLock<Index>,
    ptx: OnceLock<Index>,
    open: Memo<usize, Result<Arc<Binary>>>,
}

#[derive(Debug)]
struct Listed {
    path: PathBuf,
    /// How answers name it.
    label: String,
    /// Named itself, not found in a folder. It is searched in depth, and told of if it is useless.
    is_named: bool,
}

#[derive(Debug, Default)]
struct Index {
    /// By twin key.
    places: HashMap<String, Vec<Place>>,
    failures: Vec<Error>,
}

#[derive(Clone, Debug)]
struct Place {
    file: usize,
    entry: EntryId,
    arch: Arch,
    name: String,
}

/// A function with the wanted name in another build. Its code has not been read.
#[derive(Clone, Debug)]
pub(super) struct Build {
    pub binary: Arc<Binary>,
    pub function: FunctionRef,
    pub origin: String,
}

/// The names in one image.
type Names = Result<(EntryId, Vec<String>)>;

impl Catalogue {
    pub fn of_options(context: &Context<'_>) -> Self {
        let mut catalogue = Self::default();
        for given in &context.options.with {
            let root = context.options.locate(given);
            context.watched.watch(&root);
            if !root.is_dir() {
                let label = given.display().to_string();
                catalogue.files.push(Listed { path: root, label, is_named: true });
                continue;
            }
            let (files, failures) = walk::files_under(&root, context.watched);
            catalogue.failures.extend(failures);
            catalogue.files.extend(files.into_iter().map(|path| Listed {
                label: given.join(path.strip_prefix(&root).unwrap_or(&path)).display().to_string(),
                path,
                is_named: false,
            }));
        }
        catalogue
    }

    /// Of one file, which may be deleted once it is open.
    pub fn of_binary(binary: Binary, label: String) -> Self {
        let files = vec![Listed { path: binary.path().to_owned(), label, is_named: true }];
        let catalogue = Self { files, ..Self::default() };
        drop(catalogue.open.get_or_make(0, 1, || Ok(Arc::new(binary))));
        catalogue
    }

    pub fn memory(&self) -> u64 {
        let indexes = [&self.sass, &self.ptx].into_iter().filter_map(OnceLock::get);
        let entries = self.files.len() + indexes.map(|index| index.places.len()).sum::<usize>();
        512 * entries as u64 + self.open.sum(|open| open.as_ref().map_or(0, |open| open.memory()))
    }

    /// What could not be searched so far.
    pub fn failures(&self) -> impl Iterator<Item = &Error> {
        let indexes = [&self.sass, &self.ptx].into_iter().filter_map(OnceLock::get);
        self.failures.iter().chain(indexes.flat_map(|index| &index.failures))
    }

    fn binary(&self, file: usize) -> Result<Arc<Binary>> {
        self.open.get_or_make(file, 1, || Binary::open(&self.files[file].path).map(Arc::new))
    }

    /// The functions with this twin key whose architecture passes, one for each distinct image.
    pub fn builds(
        &self,
        key: &str,
        is_wanted: impl Fn(Arch) -> bool,
        context: &Context<'_>,
    ) -> Vec<Result<Build>> {
        let names_in = |binary: &Binary, tier| {
            let index = binary.names(tier, None, context.cache)?;
            Ok(index.iter().map(|(id, names)| Ok((*id, names.clone()?))).collect())
        };
        let index = self.index(&self.sass, context, names_in);
        let mut seen = HashSet::new();
        let mut found = Vec::new();
        for place in index.places.get(key).into_iter().flatten().filter(|at| is_wanted(at.arch)) {
            let origin = &self.files[place.file].label;
            let opened = self.binary(place.file).and_then(|binary| {
                Ok((binary.functions_named(place.entry, &place.name, context.cache)?, binary))
            });
            match opened {
                Ok((functions, binary)) => found.extend(
                    (functions.into_iter())
                        .filter(|new| seen.insert(new.identity()))
                        .map(|function| (function, binary.clone(), origin.clone()))
                        .map(|(function, binary, origin)| Ok(Build { binary, function, origin })),
                ),
                Err(error) => found.push(Err(error.within(origin))),
            }
        }
        found
    }

    /// The PTX that defines a function with this twin key.
    pub fn ptx(&self, key: &str, context: &Context<'_>) -> Vec<Result<PtxText>> {
        let names_in = |binary: &Binary, tier| {
            let mut entries = ptx_entries(binary, tier)?;
            entries.extend(ptx_entries(binary, Tier::LinkInputs)?);
            let outline = |(id, _)| Ok((id, Outline::of(binary, id, context.cache)?.names));
            Ok(entries.into_par_iter().map(outline).collect())
        };
        let read = |place: &Place| {
            let (binary, label) = (self.binary(place.file)?, &self.files[place.file].label);
            let file = match binary.format() {
                Format::Ptx => label.clone(),
                _ => format!("{label}:{}", binary.entry(place.entry)?.name),
            };
            PtxText::defining(key, &binary, place.entry, file, context.cache)
        };
        let places = self.index(&self.ptx, context, names_in).places.get(key).into_iter().flatten();
        places.filter_map(|place| read(place).transpose()).collect()
    }

    fn index<'a>(
        &self,
        slot: &'a OnceLock<Index>,
        context: &Context<'_>,
        names_in: impl Fn(&Binary, Tier) -> Result<Vec<Names>> + Sync,
    ) -> &'a Index {
        if let Some(index) = slot.get() {
            return index;
        }
        // Not inside `get_or_init`: the pool's threads may be waiting there.
        let scanned = (0..self.files.len()).into_par_iter().map(|file| {
            self.scan(file, context, &names_in).unwrap_or_else(|error| vec![Err(error)])
        });
        let mut index = Index::default();
        for outcome in scanned.collect::<Vec<_>>().into_iter().flatten() {
            match outcome {
                Ok((key, place)) => index.places.entry(key).or_default().push(place),
                Err(error) => index.failures.push(error),
            }
        }
        slot.get_or_init(|| index)
    }

    fn scan(
        &self,
        file: usize,
        context: &Context<'_>,
        names_in: impl Fn(&Binary, Tier) -> Result<Vec<Names>>,
    ) -> Result<Vec<Result<(String, Place)>>> {
        let Listed { path, label, is_named } = &self.files[file];
        let binary = if *is_named {
            self.binary(file)?
        } else {
            // Any file may be a build in the making.
            context.watched.watch(path);
            Arc::new(Binary::open(path)?)
        };
        if !is_named && matches!(binary.format(), Format::Unknown | Format::Dump) {
            return Ok(Vec::new());
        }
        let ordinary = binary.contents(Tier::Ordinary)?;
        let is_hidden = *is_named && ordinary.entries.is_empty();
        let damage = ordinary.damage.iter().map(|error| Err(error.clone().within(label)));
        let mut found: Vec<_> = damage.collect();
        for image in names_in(&binary, if is_hidden { Tier::Hidden } else { Tier::Ordinary })? {
            match image.and_then(|(entry, names)| Ok((entry, binary.entry(entry)?.arch, names))) {
                Ok((entry, arch, names)) => found.extend(names.into_iter().map(|name| {
                    Ok((names::twin_key(&name).into_owned(), Place { file, entry, arch, name }))
                })),
                Err(error) => found.push(Err(error.within(label))),
            }
        }
        Ok(found)
    }
}

impl Build {
    pub fn read(&self, context: &Context<'_>) -> Result<Twin> {
        let mut function = self.binary.function(&self.function, context.cache)?;
        if let Some(table) = &mut function.ptx {
            table.file = format!("{}:{}", self.origin, table.file);
        }
        if let Some(table) = &mut function.source {
            table.written = Some(self.binary.modified());
        }
        Ok(Twin { function, origin: self.origin.clone(), release: self.function.recipe.release })
    }
}
