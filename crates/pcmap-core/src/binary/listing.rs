//! Everything in a binary: the data behind `pcmap list`.

use std::cmp::Reverse;
use std::collections::HashSet;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Binary, Filter};
use crate::formats::container::{Entry, ImageKind, Tier, ptx_outline};
use crate::formats::cubin::LoadedCubin;
use crate::names::{self, Pattern};
use crate::notes::{NoteCode, NoteKind};
use crate::{Arch, ImageRef, Note, Result, VirtualPc};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Listing {
    pub images: Vec<ListedImage>,
    pub notes: Vec<Note>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ListedImage {
    pub id: String,
    pub name: String,
    pub arch: Arch,
    pub file: Option<String>,
    pub kind: ImageKind,
    /// `ordinary`, `hidden` or `link_input`.
    pub found: String,
    /// Whether it has source lines.
    pub line_info: bool,
    /// Any of `source`, `ptx` and `debug_info`.
    pub line_tables: Vec<String>,
    pub functions: Vec<ListedFunction>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ListedFunction {
    pub name: String,
    pub demangled: String,
    pub is_kernel: bool,
    pub size: Option<u64>,
    /// The offsets that cuobjdump prints, padding included.
    pub instructions: Option<u64>,
    pub padding: Option<u64>,
    pub address: Option<VirtualPc>,
}

impl Binary {
    /// The images that pass `filter`. Damage becomes notes.
    pub(crate) fn listing(&self, filter: &Filter) -> Result<Listing> {
        let mut listing = Listing::default();
        let pattern = filter.name.as_deref().map(Pattern::new);
        for (tier, found) in [
            (Tier::Ordinary, "ordinary"),
            (Tier::Hidden, "hidden"),
            (Tier::LinkInputs, "link_input"),
        ] {
            let is_wanted = filter.deep || tier != Tier::LinkInputs && listing.images.is_empty();
            if !is_wanted {
                continue;
            }
            let contents = self.contents(tier)?;
            listing.notes.extend(contents.damage.iter().map(|it| NoteKind::Damaged.note(it)));
            let entries = contents.entries.iter().filter(|entry| {
                filter.arch.is_none_or(|arch| arch.number() == entry.arch.number())
            });
            for outcome in list_all(entries, found) {
                match outcome {
                    Ok(image) if filter.admits(&image.id, image.arch) => listing.images.push(image),
                    Ok(_) => {}
                    Err(error) => listing.notes.push(NoteKind::Damaged.note(error)),
                }
            }
            if let Some(pattern) = &pattern {
                keep_best_named(&mut listing.images, pattern);
            }
        }
        // A folder holds one image in its cubin, its fatbin, its object and its program.
        if self.folder.is_some() {
            let mut seen = HashSet::new();
            listing.images.retain(|image| seen.insert(image.id.clone()));
        }
        for image in &mut listing.images {
            image.file = self.file_of(image.file.as_deref());
        }
        demangle_all(&mut listing.images);
        Ok(listing)
    }
}

/// Each name only once: a library has most of them in every architecture.
fn demangle_all(images: &mut [ListedImage]) {
    let mut functions: Vec<_> = images.iter_mut().flat_map(|image| &mut image.functions).collect();
    functions.par_sort_unstable_by(|a, b| a.name.cmp(&b.name));
    functions.par_chunk_by_mut(|a, b| a.name == b.name).for_each(|copies| {
        let demangled = names::demangle(&copies[0].name);
        for function in copies {
            function.demangled.clone_from(&demangled);
        }
    });
}

fn keep_best_named(images: &mut Vec<ListedImage>, pattern: &Pattern) {
    let functions = images.iter().flat_map(|image| &image.functions);
    let best = functions.filter_map(|function| pattern.rank(&function.name)).min();
    images.retain_mut(|image| {
        image.functions.retain(|function| best.is_some() && pattern.rank(&function.name) == best);
        !image.functions.is_empty()
    });
}

fn named(name: String, is_kernel: bool) -> ListedFunction {
    ListedFunction {
        name,
        demangled: String::new(),
        is_kernel,
        size: None,
        instructions: None,
        padding: None,
        address: None,
    }
}

/// In the order given. The largest are started first, so that the cores finish together.
fn list_all<'a>(entries: impl Iterator<Item = &'a Entry>, found: &str) -> Vec<Result<ListedImage>> {
    let mut by_size: Vec<_> = entries.enumerate().collect();
    by_size.sort_by_key(|(_, entry)| Reverse(entry.payload.size()));
    let read = |(index, entry): (usize, &Entry)| {
        (index, list(entry, found).map_err(|error| error.within(entry.place())))
    };
    let mut outcomes: Vec<_> = by_size.into_iter().par_bridge().map(read).collect();
    outcomes.sort_unstable_by_key(|(index, _)| *index);
    outcomes.into_iter().map(|(_, outcome)| outcome).collect()
}

fn list(entry: &Entry, found: &str) -> Result<ListedImage> {
    let image_of = |content: &[u8]| {
        ImageRef::of_content(content, entry.name.clone(), entry.arch, entry.file.clone())
    };
    let (image, line_tables, functions) = match entry.kind {
        ImageKind::Cubin => {
            let cubin = LoadedCubin::read(entry, &|_| false)?;
            let functions = cubin.functions.iter().map(|function| ListedFunction {
                size: Some(function.size),
                instructions: function.instruction_count(entry.arch),
                padding: function.padding,
                address: function.load_address,
                ..named(function.name.clone(), function.is_kernel)
            });
            (cubin.image.clone(), cubin.line_tables(), functions.collect())
        }
        ImageKind::Ptx => {
            let text = entry.payload.bytes()?;
            let functions = ptx_outline::functions(&text)
                .into_iter()
                .map(|(name, is_kernel)| named(name, is_kernel));
            let line_tables =
                if ptx_outline::has_loc_lines(&text) { vec!["source"] } else { Vec::new() };
            (image_of(&text), line_tables, functions.collect())
        }
        ImageKind::LtoIr | ImageKind::Other => {
            (image_of(&entry.payload.stored().bytes()?), Vec::new(), Vec::new())
        }
    };
    Ok(ListedImage {
        id: image.id,
        name: image.name,
        arch: image.arch,
        file: image.file,
        kind: entry.kind,
        found: found.to_owned(),
        line_info: line_tables.contains(&"source"),
        line_tables: line_tables.into_iter().map(str::to_owned).collect(),
        functions,
    })
}
