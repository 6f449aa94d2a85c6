//! Finds the functions that a name, an architecture and an image id leave, unpacking little else.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Binary, EntryId};
use crate::formats::container::{ImageKind, Tier};
use crate::formats::cubin::info::Recipe;
use crate::formats::cubin::{FunctionSummary, LoadedCubin, peek};
use crate::function::Routine;
use crate::io::cache::Cache;
use crate::names::{Pattern, Rank, is_library_file, is_library_symbol};
use crate::progress::{self, Task};
use crate::{Arch, Error, ImageRef, Query, Result, VirtualPc};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Filter {
    pub name: Option<String>,
    pub arch: Option<Arch>,
    /// An image's id, or the start of it.
    pub image: Option<String>,
    /// Search the hidden images too, even if the ordinary ones match.
    pub deep: bool,
}

impl From<&Query> for Filter {
    fn from(Query { kernel, arch, image, deep, .. }: &Query) -> Self {
        Self { name: kernel.clone(), arch: *arch, image: image.clone(), deep: *deep }
    }
}

impl Filter {
    pub(super) fn admits(&self, id: &str, arch: Arch) -> bool {
        self.image.as_ref().is_none_or(|wanted| id.starts_with(&wanted.to_ascii_lowercase()))
            && self.arch.is_none_or(|wanted| wanted.admits(arch))
    }
}

/// A function that has been found. Its code and lines have not been read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FunctionRef {
    pub entry: EntryId,
    pub image: ImageRef,
    pub summary: FunctionSummary,
    /// The index of the callee that the name matched, if not the function itself.
    pub matched_routine: Option<usize>,
    pub has_source_lines: bool,
    pub recipe: Arc<Recipe>,
    source_names: u64,
}

/// Equal for the copies of one function, with the same code and lines, in any files.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Identity(String, u64, usize);

impl FunctionRef {
    /// The image's id is not enough: it is the same for two sources that differ only in name.
    pub fn identity(&self) -> Identity {
        Identity(self.image.id.clone(), self.source_names, self.summary.section)
    }

    pub fn is_from_a_library(&self) -> bool {
        is_library_symbol(&self.summary.name)
            || self.image.file.as_deref().is_some_and(is_library_file)
    }

    pub fn routine(&self) -> Option<&Routine> {
        self.summary.routines.get(self.matched_routine?)
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Selection {
    /// In file order.
    pub functions: Vec<FunctionRef>,
    /// What could not be searched.
    pub damage: Vec<Error>,
    #[serde(skip)]
    by_address: OnceLock<Vec<(VirtualPc, usize)>>,
}

impl Selection {
    /// Each loaded function's address and index, by address. Empty unless images are relocated.
    pub fn load_addresses(&self) -> &[(VirtualPc, usize)] {
        self.by_address.get_or_init(|| {
            let addresses = self.functions.iter().map(|function| function.summary.load_address);
            let mut sorted: Vec<_> = addresses
                .enumerate()
                .filter_map(|(index, address)| Some((address?, index)))
                .collect();
            sorted.sort_unstable();
            sorted
        })
    }
}

/// The functions of the best rank so far.
#[derive(Default)]
struct Best {
    rank: Option<Rank>,
    selection: Selection,
}

impl Best {
    fn offer(&mut self, rank: Rank, function: FunctionRef) {
        if self.rank.is_none_or(|best| rank < best) {
            self.rank = Some(rank);
            self.selection.functions.clear();
        }
        if self.rank == Some(rank) {
            self.selection.functions.push(function);
        }
    }

    fn damaged(&mut self, error: Error) {
        self.selection.damage.push(error);
    }
}

impl Binary {
    pub(crate) fn select(&self, filter: &Filter, cache: &Cache) -> Result<Arc<Selection>> {
        if let Some(selection) = self.selections.get(filter) {
            return Ok(selection);
        }
        // A failure to read may be temporary, so damage is not cached.
        let is_sound = |selection: &Selection| selection.damage.is_empty();
        let selection = Arc::new(self.cached(
            cache,
            &("selection", filter),
            || self.search(filter, cache),
            is_sound,
        )?);
        self.selections.insert(filter.clone(), selection.clone(), 1);
        Ok(selection)
    }

    fn search(&self, filter: &Filter, cache: &Cache) -> Result<Selection> {
        let pattern = filter.name.as_deref().map(Pattern::new);
        let mut best = Best::default();
        for tier in [Tier::Ordinary, Tier::Hidden] {
            if best.rank.is_some_and(|rank| rank < Rank::Part) && !filter.deep {
                break;
            }
            best.selection.damage.extend(self.contents(tier)?.damage.iter().cloned());
            let Some(pattern) = &pattern else {
                self.load_and_offer(&self.cubins(tier, filter.arch)?, filter, None, &mut best);
                continue;
            };
            let mut candidates = Vec::new();
            let rank_image = |(id, names): &(EntryId, Result<Vec<String>>)| {
                names
                    .as_ref()
                    .map(|names| {
                        Some((names.iter().filter_map(|name| pattern.rank(name)).min()?, *id))
                    })
                    .map_err(Error::clone)
            };
            let index = self.names_preloading(tier, filter.arch, filter.name.as_ref(), cache)?;
            let ranks: Vec<_> = index.par_iter().map(rank_image).collect();
            for rank in ranks {
                match rank {
                    Ok(candidate) => candidates.extend(candidate),
                    Err(error) => best.damaged(error),
                }
            }
            // A peek can overrate an image: the name may be of a stripped function, or the filter
            // may reject the image.
            candidates.sort_by_key(|(rank, _)| *rank);
            for group in candidates.chunk_by(|a, b| a.0 == b.0) {
                if best.rank.is_none_or(|rank| group[0].0 <= rank) {
                    let ids: Vec<_> = group.iter().map(|(_, id)| *id).collect();
                    self.load_and_offer(&ids, filter, Some(pattern), &mut best);
                }
            }
        }
        best.selection
            .functions
            .sort_by_key(|function| (function.entry.tier as usize, function.entry.index));
        // A folder holds one image in its cubin, its fatbin, its object and its program.
        if self.folder.is_some() {
            let mut seen = HashSet::new();
            best.selection
                .functions
                .retain(|function| seen.insert((function.identity(), function.matched_routine)));
        }
        Ok(best.selection)
    }

    /// The functions of one image that have exactly this name.
    pub(crate) fn functions_named(
        &self,
        id: EntryId,
        name: &str,
        cache: &Cache,
    ) -> Result<Vec<FunctionRef>> {
        let make = || {
            let is_named = |function: &FunctionSummary| function.name == name;
            let cubin = self.cubin(id, &is_named)?;
            let all = offers(id, &cubin, &Filter::default(), None).into_iter();
            Ok(all.map(|(_, function)| function).filter(|it| is_named(&it.summary)).collect())
        };
        self.cached(cache, &("named", id, name), make, |_| true)
    }

    /// All functions of one image.
    pub(crate) fn select_image(&self, id: EntryId) -> Result<Selection> {
        let all = offers(id, &*self.cubin(id, &|_| false)?, &Filter::default(), None);
        let functions = all.into_iter().map(|(_, function)| function).collect();
        Ok(Selection { functions, ..Selection::default() })
    }

    fn cubins(&self, tier: Tier, arch: Option<Arch>) -> Result<Vec<EntryId>> {
        let entries = self.contents(tier)?.entries.iter().enumerate();
        let wanted = entries.filter(|(_, entry)| {
            entry.kind == ImageKind::Cubin
                && arch.is_none_or(|arch| arch.number() == entry.arch.number())
        });
        Ok(wanted.map(|(index, _)| EntryId { tier, index }).collect())
    }

    /// The index: the names in each cubin of a tier.
    pub(crate) fn names(
        &self,
        tier: Tier,
        arch: Option<Arch>,
        cache: &Cache,
    ) -> Result<Arc<NameIndex>> {
        self.names_preloading(tier, arch, None, cache)
    }

    /// The first image that has the symbol `wanted` is unpacked while the others are searched.
    fn names_preloading(
        &self,
        tier: Tier,
        arch: Option<Arch>,
        wanted: Option<&String>,
        cache: &Cache,
    ) -> Result<Arc<NameIndex>> {
        let key = (tier, arch.map(Arch::number));
        if let Some(index) = self.indexes.get(&key) {
            return Ok(index);
        }
        let is_found = AtomicBool::new(false);
        let peek_at = |id: EntryId| {
            let names = self.entry(id).and_then(|entry| match &entry.listing {
                Some(outline) => Ok(outline.names.clone()),
                None => peek::names(&entry.payload).map_err(|error| error.within(entry.place())),
            });
            if let Some(wanted) =
                wanted.filter(|it| names.as_ref().is_ok_and(|all| all.contains(it)))
                && !is_found.swap(true, Ordering::Relaxed)
            {
                // A failure is met again, and reported, when the image is needed.
                drop(self.read_cubin(id, &|function| function.name == *wanted));
            }
            (id, names)
        };
        let make = || {
            let mut ids = self.cubins(tier, arch)?;
            let count_one = progress::start(self.shows_progress(), Task::SearchImages(ids.len()));
            // Largest first, so that no thread is left with a long job at the end.
            ids.sort_by_cached_key(|&id| Reverse(self.entry(id).map_or(0, |it| it.payload.size())));
            let peeks = ids.into_iter().par_bridge().map(peek_at);
            let mut index: NameIndex = peeks.inspect(|_| count_one()).collect();
            index.sort_unstable_by_key(|(id, _)| id.index);
            Ok(index)
        };
        let is_worth_keeping =
            |index: &NameIndex| index.len() > 8 && index.iter().all(|(_, names)| names.is_ok());
        let index = Arc::new(self.cached(cache, &("names", key), make, is_worth_keeping)?);
        self.indexes.insert(key, index.clone(), 1);
        Ok(index)
    }

    fn load_and_offer(
        &self,
        ids: &[EntryId],
        filter: &Filter,
        pattern: Option<&Pattern>,
        best: &mut Best,
    ) {
        let read = |&id: &EntryId| {
            let is_named = |function: &FunctionSummary| {
                pattern.is_some_and(|pattern| ranked(pattern, function).next().is_some())
            };
            let cubin = self.cubin(id, &is_named)?;
            Ok(offers(id, &cubin, filter, pattern))
        };
        for outcome in ids.par_iter().map(read).collect::<Vec<Result<_>>>() {
            match outcome {
                Ok(offers) => {
                    offers.into_iter().for_each(|(rank, function)| best.offer(rank, function))
                }
                Err(error) => best.damaged(error),
            }
        }
    }
}

pub(super) type NameIndex = Vec<(EntryId, Result<Vec<String>>)>;

/// The rank of the function's own name and of each callee's, where they match.
fn ranked(
    pattern: &Pattern,
    function: &FunctionSummary,
) -> impl Iterator<Item = (Rank, Option<usize>)> {
    let routines =
        function.routines.iter().enumerate().map(|(index, routine)| (&routine.name, Some(index)));
    std::iter::once((&function.name, None))
        .chain(routines)
        .filter_map(|(name, index)| Some((pattern.rank(name)?, index)))
}

fn offers(
    entry: EntryId,
    cubin: &LoadedCubin,
    filter: &Filter,
    pattern: Option<&Pattern>,
) -> Vec<(Rank, FunctionRef)> {
    let image = &cubin.image;
    if !filter.admits(&image.id, image.arch) {
        return Vec::new();
    }
    let has_source_lines = cubin.line_tables().contains(&"source");
    let recipe = Arc::new(cubin.recipe());
    let source_names = cubin.source_names();
    let mut offers = Vec::new();
    for summary in &cubin.functions {
        let ranks = pattern
            .map_or_else(|| vec![(Rank::Name, None)], |pattern| ranked(pattern, summary).collect());
        offers.extend(ranks.into_iter().map(|(rank, matched_routine)| {
            let (image, summary, recipe) = (image.clone(), summary.clone(), recipe.clone());
            (
                rank,
                FunctionRef {
                    entry,
                    image,
                    summary,
                    matched_routine,
                    has_source_lines,
                    recipe,
                    source_names,
                },
            )
        }));
    }
    offers
}
