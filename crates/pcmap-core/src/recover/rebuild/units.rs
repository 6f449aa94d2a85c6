//! Translation units, and which of them is likely to define a function.

use std::path::Path;

use memchr::memmem;

use super::commands::{NvccCommand, invalid};
use super::flags::Flags;
use crate::binary::{Binary, Filter, FunctionRef};
use crate::formats::container::Tier;
use crate::io::cache::Cache;
use crate::io::span::Span;
use crate::{Error, Result, limits, names};

/// One source of one command.
#[derive(Debug)]
pub(super) struct Unit {
    pub command: NvccCommand,
    pub flags: Flags,
    pub source: String,
}

/// The evidence that a unit defines a function, strongest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Evidence {
    /// The object that the user's build made of it has this very image.
    SameImage,
    /// That object has a function of the same name.
    InObject,
    /// The source has the function's name, or the function's name has the source's.
    InSource,
    None,
    /// That object lacks the function, but may be out of date.
    Against,
}

/// A command that can't be read is an error only if no other can.
pub(super) fn of_commands(commands: Vec<NvccCommand>) -> Result<Vec<Unit>> {
    let (mut units, mut failure) = (Vec::new(), None::<Error>);
    for command in commands {
        match command.all_arguments().map(Flags::of) {
            Ok(flags) => units.extend(flags.sources.iter().map(|source| Unit {
                command: command.clone(),
                flags: flags.clone(),
                source: source.clone(),
            })),
            Err(error) => drop(failure.get_or_insert(error)),
        }
    }
    if units.is_empty() {
        return Err(failure.unwrap_or_else(|| invalid("no CUDA source is named; give the command that compiles it, not the one that links")));
    }
    Ok(units)
}

impl Unit {
    pub fn evidence(&self, wanted: &FunctionRef, key: &str, cache: &Cache) -> Evidence {
        match self.evidence_of_object(wanted, key, cache) {
            Some(evidence) if evidence != Evidence::Against => evidence,
            _ if self.source_mentions(&wanted.summary.name) => Evidence::InSource,
            other => other.unwrap_or(Evidence::None),
        }
    }

    fn evidence_of_object(
        &self,
        wanted: &FunctionRef,
        key: &str,
        cache: &Cache,
    ) -> Option<Evidence> {
        let output = self.flags.output.as_ref().filter(|_| self.flags.sources.len() == 1)?;
        let object = Binary::open(self.command.folder.join(output)).ok()?;
        let index = object.names(Tier::Ordinary, None, cache).ok().filter(|it| !it.is_empty())?;
        let mut names = index.iter().flat_map(|(_, names)| names.iter().flatten());
        if !names.any(|name| names::twin_key(name) == key) {
            return Some(Evidence::Against);
        }
        let (image, arch) = (Some(wanted.image.id.clone()), Some(wanted.image.arch));
        let same = object.select(&Filter { image, arch, ..Filter::default() }, cache).ok()?;
        Some(if same.functions.is_empty() { Evidence::InObject } else { Evidence::SameImage })
    }

    /// The program that this unit is linked into: CMake's `TARGET.dir`, or the folder.
    pub fn target(&self) -> (&Path, Option<&str>) {
        let output = self.flags.output.as_deref().unwrap_or_default();
        (&self.command.folder, output.split_once(".dir/").map(|(target, _)| target))
    }

    fn source_mentions(&self, symbol: &str) -> bool {
        let file_name = Path::new(&self.source).file_name().unwrap_or_default().to_string_lossy();
        if let Some(unit) = names::unit_of(symbol) {
            return file_name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_") == unit;
        }
        let plain = names::plain_name(symbol);
        let word = plain.rsplit("::").next().unwrap_or(&plain);
        let text = Span::open(&self.command.folder.join(&self.source))
            .and_then(|file| file.clamped(0, limits::SOURCE_FILE_SIZE).bytes());
        text.is_ok_and(|text| memmem::find(&text, word.as_bytes()).is_some())
    }
}
