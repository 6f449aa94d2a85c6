//! Without the debugger's copy of an image: a file on disk whose instructions are the debugger's.

use std::path::PathBuf;

use anyhow::bail;
use pcmap_core::internal::InfoSymbol;
use pcmap_core::internal::names::plain_name;
use pcmap_core::internal::{CodeRef, Comparison, Filter, Fit, Store, Watched};
use pcmap_core::{Offset, Options, Resolver};
use pcmap_logs::gdb_script::{Address, Facts};
use pcmap_sass::Instruction;

#[derive(Debug)]
pub struct Verified {
    pub file: PathBuf,
    pub image: String,
    /// For the user: what was compared.
    pub how: String,
}

pub fn find(
    address: &Address,
    symbol: &InfoSymbol,
    facts: &Facts,
    options: &Options,
) -> anyhow::Result<Verified> {
    let name = plain_name(&symbol.name);
    let paths = options.with.iter().chain(&facts.executable).chain(&facts.libraries);
    let store = Store::of_paths(&Vec::from_iter(paths.cloned()), options, &Watched::default());
    // Lines play no part here, so no other build is searched for them.
    let mut bare = options.clone();
    bare.with.clear();
    let resolver = Resolver::new(bare);
    let filter = Filter { name: symbol.kernel().map(str::to_owned), ..Filter::default() };
    let (mut rejected, mut unreadable) = (None, Vec::new());
    for found in store.find(&filter, resolver.cache()) {
        let Ok(mut starts) = found.map_err(|error| unreadable.push(error)) else { continue };
        starts.retain(|start| Some(start.section().1) == symbol.kernel());
        // Near architectures often have the same code.
        starts.sort_by_key(|start| Some(start.function().image.arch.number()) != facts.arch);
        for start in starts {
            let (file, image) = (&start.file.label, &start.function().image);
            match verify(&store, &resolver, &start, address, symbol) {
                Ok(()) => {
                    let how = format!(
                        "The debugger's copy of this code is gone, so this is from {file}, whose {} instructions \
                         of {name} are the debugger's.",
                        address.code.len(),
                    );
                    return Ok(Verified {
                        file: start.file.binary()?.path().to_owned(),
                        image: image.id.clone(),
                        how,
                    });
                }
                Err(why) => drop(rejected.get_or_insert(format!("{file} ({}) {why}", image.arch))),
            }
        }
    }
    let unread = unreadable.first().map(|error| format!(" (not searched: {error})"));
    let unread = unread.unwrap_or_default();
    match rejected {
        Some(why) => bail!(
            "{name} in {why}: it is a stale build or another architecture; give `pcmap-with` the build that runs{unread}"
        ),
        None => bail!(
            "the debugger's copy of {name} is gone, and no file that it loaded has it; give `pcmap-with` the binary or dump{unread}"
        ),
    }
}

/// The error says how the function differs from the debugger's.
fn verify(
    store: &Store,
    resolver: &Resolver,
    start: &CodeRef,
    address: &Address,
    symbol: &InfoSymbol,
) -> anyhow::Result<()> {
    let function = store.function(start, resolver.cache())?;
    let within = match function.routines.iter().find(|routine| routine.name == symbol.name) {
        Some(routine) => routine.range.start.0,
        None if function.name == symbol.name => 0,
        None => bail!("is missing"),
    };
    let base = address.inside().0.wrapping_sub(symbol.offset.0).wrapping_sub(within);
    let disassemble = |offset: Offset| {
        let prepared = resolver.prepare(&*start.file.binary().ok()?, start.function()).ok()?;
        resolver.locate(&prepared, start.at(offset.0)?.offset, 0).sass.text
    };
    for (pc, text) in &address.code {
        let offset = Offset(pc.0.wrapping_sub(base));
        let is_exact = |shown: Instruction| {
            Comparison::of(&function, Some(base), [(offset, &shown)], disassemble).fit()
                == Fit::Exact
        };
        if !function.arch().is_control_word(offset)
            && !Instruction::from_listing(text).is_some_and(is_exact)
        {
            bail!("differs from the running code at {offset}");
        }
    }
    Ok(())
}
