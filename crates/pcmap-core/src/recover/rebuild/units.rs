//! Translation units, and which of them is likely to define a function.

use std::collections::HashSet;
use std::path::Path;

use memchr::memmem;

use super::clang;
use super::command::{Compiler, Invocation};
use super::flags::Flags;
use crate::binary::{Binary, Filter, FunctionRef};
use crate::formats::container::Tier;
use crate::io::cache::Cache;
use crate::io::span::Span;
use crate::{Error, Result, limits, names};

/// One source of one command.
#[derive(Debug)]
pub(super) struct Unit {
    pub command: Invocation,
    pub compiler: Compiler,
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
    /// The host's symbols name a source of this name, it has the function's name, and no object
    /// tells more. Another unit's object can't rule it out.
    Unbuilt,
    /// The host's symbols name a source of this name.
    Named,
    /// The source has the function's name, or the function's name has the source's.
    InSource,
    None,
    /// That object lacks the function, but may be out of date.
    Against,
}

/// Those of the commands that compile CUDA. One that can't be read is an error only if no other can.
pub(super) fn of_commands(commands: &[Invocation]) -> Result<Vec<Unit>> {
    let (mut units, mut failure, mut seen) = (Vec::new(), None::<Error>, HashSet::new());
    for command in commands.iter().filter(|command| seen.insert(*command)) {
        let Some(compiler) = command.compiler() else { continue };
        let flags = command.all_arguments(compiler).map(match compiler {
            Compiler::Nvcc => Flags::of,
            Compiler::Clang => clang::flags,
        });
        match flags {
            Ok(mut flags) => {
                let found = flags.sources.iter().flat_map(|it| matching(it, &command.folder));
                flags.sources = found.collect();
                units.extend(flags.sources.iter().map(|source| Unit {
                    command: command.clone(),
                    compiler,
                    flags: flags.clone(),
                    source: source.clone(),
                }));
            }
            Err(error) => drop(failure.get_or_insert(error)),
        }
    }
    failure.filter(|_| units.is_empty()).map_or(Ok(units), Err)
}

/// The files that a source such as `src/*.cu` stands for.
fn matching(source: &str, folder: &Path) -> Vec<String> {
    let (parent, name) = source.split_at(source.rfind('/').map_or(0, |at| at + 1));
    let Some((start, end)) = name.split_once('*') else { return vec![source.to_owned()] };
    let entries = folder.join(parent).read_dir().into_iter().flatten().flatten();
    let mut found: Vec<_> = entries
        .filter_map(|entry| entry.file_name().into_string().ok())
        .filter(|name| name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)))
        .filter(|name| !name.starts_with(['.', '-']))
        .map(|name| format!("{parent}{name}"))
        .collect();
    found.sort();
    found
}

impl Unit {
    pub fn has_stem(&self, stem: Option<&str>) -> bool {
        stem.is_some_and(|stem| Path::new(&self.source).file_stem().is_some_and(|own| own == stem))
    }

    /// `stem` is that of the source that the binary names, if it does.
    pub fn evidence(
        &self,
        (wanted, key): (&FunctionRef, &str),
        stem: Option<&str>,
        cache: &Cache,
    ) -> Evidence {
        match self.evidence_of_object(wanted, key, cache) {
            Some(evidence) if evidence != Evidence::Against => evidence,
            None if self.has_stem(stem) && self.source_mentions(&wanted.summary.name) => {
                Evidence::Unbuilt
            }
            _ if self.has_stem(stem) => Evidence::Named,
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
