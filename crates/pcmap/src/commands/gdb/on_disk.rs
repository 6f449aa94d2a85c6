//! Without the debugger's copy of an image: a file on disk whose instructions are the debugger's.

use std::path::PathBuf;

use anyhow::bail;
use pcmap_core::internal::names::plain_name;
use pcmap_core::internal::{FunctionRef, Watched, walk};
use pcmap_core::{Binary, Offset, Options, Query, Resolver};

use super::facts::{Address, Facts, Symbol};

#[derive(Debug)]
pub struct Verified {
    pub file: PathBuf,
    pub image: String,
    /// For the user: what was compared.
    pub how: String,
}

pub fn find(
    address: &Address,
    symbol: &Symbol,
    facts: &Facts,
    options: &Options,
) -> anyhow::Result<Verified> {
    let name = plain_name(&symbol.name);
    // Lines play no part here, so nothing is recovered.
    let mut bare = options.clone();
    bare.with.clear();
    let resolver = Resolver::new(bare);
    let mut query = Query::default();
    query.kernel = symbol.kernel().map(str::to_owned);
    let named = options.with.iter().chain(&facts.executable).chain(&facts.libraries);
    let files = named.flat_map(|path| walk::files_under(path, &Watched::default()).0);
    let mut rejected = None;
    for file in files {
        let Ok(binary) = Binary::open(&file) else { continue };
        let Ok(found) = resolver.select(&binary, &query) else { continue };
        let mut functions: Vec<_> = found.selection.functions.iter().collect();
        functions.retain(|function| Some(&*function.summary.name) == symbol.kernel());
        // Near architectures often have the same code.
        functions.sort_by_key(|function| Some(function.image.arch.number()) != facts.arch);
        for function in functions {
            match compare(&resolver, &binary, function, address, symbol) {
                Ok(()) => {
                    let how = format!(
                        "The debugger's copy of this code is gone, so this is from {}, whose {} instructions \
                         of {name} are the debugger's.",
                        file.display(),
                        address.code.len(),
                    );
                    return Ok(Verified { file, image: function.image.id.clone(), how });
                }
                Err(why) => {
                    let arch = function.image.arch;
                    rejected.get_or_insert(format!("{} ({arch}) {why}", file.display()));
                }
            }
        }
    }
    match rejected {
        Some(why) => bail!(
            "{name} in {why}: it is a stale build or another architecture; give `pcmap-with` the build that runs"
        ),
        None => bail!(
            "the debugger's copy of {name} is gone, and no file that it loaded has it; give `pcmap-with` the binary or dump"
        ),
    }
}

/// Says how the function differs, if it does.
fn compare(
    resolver: &Resolver,
    binary: &Binary,
    wanted: &FunctionRef,
    address: &Address,
    symbol: &Symbol,
) -> Result<(), String> {
    let prepared = resolver.prepare(binary, wanted).map_err(|error| error.to_string())?;
    let function = &prepared.function;
    let routine = function.routines.iter().find(|routine| routine.name == symbol.name);
    let start = match routine {
        Some(routine) => routine.range.start.0,
        None if function.name == symbol.name => 0,
        None => return Err("is missing".to_owned()),
    };
    let base = address.inside().0.wrapping_sub(symbol.offset.0).wrapping_sub(start);
    let text = resolver.whole_text(&prepared).and_then(|text| text.as_deref().ok());
    for (pc, theirs) in &address.code {
        let offset = Offset(pc.0.wrapping_sub(base));
        if function.arch().is_control_word(offset) {
            continue;
        }
        let is_patched = function.relocations.iter().any(|it| it.offset.0 / 16 == offset.0 / 16);
        let ours = prepared.own_text(offset).or_else(|| Some(text?.at(offset)?.to_owned()));
        let is_same = offset.0 < function.size()
            && ours.is_some_and(|ours| {
                if is_patched {
                    opcode_of(&ours) == opcode_of(theirs)
                } else {
                    tokens(&ours, 0) == tokens(theirs, base)
                }
            });
        if !is_same {
            return Err(format!("differs from the running code at {offset}"));
        }
    }
    Ok(())
}

fn words(instruction: &str) -> impl Iterator<Item = &str> {
    instruction.split([' ', '\t', ',', ';', '{', '}']).filter(|word| !word.is_empty())
}

fn opcode_of(instruction: &str) -> Option<&str> {
    words(instruction).find(|word| !word.starts_with('@'))?.split('.').next()
}

/// Debuggers space operands differently, and newer ones print branch targets as addresses.
fn tokens(instruction: &str, base: u64) -> Vec<String> {
    let relative = |word: &str| {
        let value = u64::from_str_radix(word.strip_prefix("0x")?, 16).ok()?;
        Some(format!("{:#x}", value.checked_sub(base)?))
    };
    words(instruction)
        .map(|word| relative(word).unwrap_or_else(|| word.replace(".reuse", "")))
        .collect()
}
