//! What a binary records of a function's build.

use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::binary::{Binary, FunctionRef};
use crate::formats::container::{Format, HostUnit, Tier};
use crate::io::cache::Cache;
use crate::names;
use crate::notes::Producer;
use crate::recover::ptxas_options;
use crate::store::ptx_text;

const RELOCATABLE: &str = "--compile-only";
const SOURCE_EXTENSIONS: [&str; 5] = ["cu", "cpp", "cc", "cxx", "c"];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Recorded {
    pub producer: Option<Producer>,
    /// The major version, if clang made it.
    pub clang: Option<u32>,
    pub source: Option<SourceName>,
    /// ptxas's, as [`ptxas_options::repeatable`] gives them.
    pub options: Vec<String>,
    /// Whether the file keeps the objects that the image was device-linked from.
    has_link_inputs: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum SourceName {
    /// As the compiler was given it, or only its last part.
    Path(String),
    Stem(String),
    /// As in `my_file_cu`, with `_` for all but letters and digits.
    InSymbol(String),
}

impl SourceName {
    fn of_unit(unit: HostUnit) -> Option<Self> {
        let stem = unit.stem?;
        Some(match unit.extension {
            Some(extension) => Self::Path(format!("{stem}.{extension}")),
            None => Self::Stem(stem),
        })
    }

    /// The likeliest name of the file.
    pub fn file_name(&self) -> Option<String> {
        match self {
            Self::Path(path) => Some(path.clone()),
            Self::Stem(stem) => Some(format!("{stem}.cu")),
            Self::InSymbol(name) => {
                name.rsplit_once('_').map(|(stem, end)| format!("{stem}.{end}"))
            }
        }
    }

    pub fn fits(&self, file_name: &str) -> bool {
        match self {
            Self::Path(path) => Path::new(path).ends_with(file_name),
            // A `.cpp` of that stem is far more often the host's half than the unit itself.
            Self::Stem(stem) => file_name.strip_suffix(".cu") == Some(stem),
            Self::InSymbol(name) => {
                file_name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_") == *name
            }
        }
    }
}

pub(super) fn is_source(name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(_, end)| SOURCE_EXTENSIONS.contains(&end))
}

impl Recorded {
    /// It is cached, so that a repeated query reads no symbol table of a large library.
    pub fn of_image(binary: &Binary, function: &FunctionRef, cache: &Cache) -> Self {
        let read = || Self::read(binary, function, cache);
        let key = ("provenance", function.entry);
        let mut recorded =
            binary.cached(cache, &key, || Ok(read()), |_| true).unwrap_or_else(|_| read());
        let triton = || is_in_triton_cache(binary, function).then_some(Producer::Triton);
        recorded.producer = recorded.producer.or_else(triton);
        recorded
    }

    fn read(binary: &Binary, function: &FunctionRef, cache: &Cache) -> Self {
        let unit = binary.host_unit(function.entry);
        let (producer, clang) = (unit.producer.or(function.recipe.producer), unit.clang);
        let ptx = ptx_text::embedded(binary, function, cache).unwrap_or_default();
        let of_ptx = ptx.first().and_then(|(_, entry)| entry.ptxas_options.as_deref());
        let options = function.recipe.ptxas_options.as_deref().or(of_ptx).unwrap_or_default();
        let has_link_inputs = unit.stem.is_none()
            && binary.contents(Tier::LinkInputs).is_ok_and(|it| !it.entries.is_empty());

        let identifier = binary.entry(function.entry).ok().and_then(|it| it.identifier.clone());
        let identifier = identifier.filter(|it| !it.trim().contains(' ') && is_source(it.trim()));
        let named = SourceName::of_unit(unit);
        // A path says more than the host's name, but an `assert` may be that of an included file.
        let fits = |path: &String| {
            let file_name = path.rsplit('/').next().unwrap_or(path);
            named.as_ref().is_none_or(|named| named.fits(file_name))
        };
        let asserted = || asserted_source(binary, function).filter(|_| !has_link_inputs);
        let path = identifier.map(|it| it.trim().to_owned()).or_else(asserted).filter(fits);
        let source = path.map(SourceName::Path).or(named);
        let options = ptxas_options::repeatable(options);
        Self { producer, clang, source, options, has_link_inputs }
    }

    /// After a device link, the functions of one image come from many sources.
    pub fn for_function(mut self, binary: &Binary, function: &FunctionRef, cache: &Cache) -> Self {
        let name = &function.summary.name;
        if self.has_link_inputs
            && let Ok(index) = binary.names(Tier::LinkInputs, Some(function.image.arch), cache)
            && let Some((input, _)) =
                index.iter().find(|(_, names)| names.as_ref().is_ok_and(|it| it.contains(name)))
        {
            self.source = SourceName::of_unit(binary.host_unit(*input)).or(self.source);
            if !self.is_relocatable() {
                self.options.push(RELOCATABLE.to_owned());
            }
        }
        let in_symbol = names::unit_of(name).or_else(|| names::static_unit(name));
        self.source = self.source.or(in_symbol.map(|unit| SourceName::InSymbol(unit.to_owned())));
        self
    }

    pub fn is_relocatable(&self) -> bool {
        self.options.iter().any(|option| option == RELOCATABLE)
    }
}

/// The `.cu` file that the image's `assert`s name, if they name only one.
fn asserted_source(binary: &Binary, function: &FunctionRef) -> Option<String> {
    let variables = binary.variables(function).ok()?;
    let is_path = |text: &&str| text.ends_with(".cu") && !text.contains(['%', ':']);
    let mut paths: BTreeSet<_> = variables.strings().filter(is_path).collect();
    paths.pop_first().filter(|_| paths.is_empty()).map(str::to_owned)
}

/// Triton keeps its own IR beside each cubin.
fn is_in_triton_cache(binary: &Binary, function: &FunctionRef) -> bool {
    let cubin = match binary.format() {
        Format::Cubin => binary.path().to_owned(),
        Format::Folder => binary.path().join(&function.image.name),
        _ => return false,
    };
    cubin.with_extension("ttgir").is_file()
}
