//! Without the debugger's copy of an image: a file on disk whose instructions are the debugger's.

use std::path::PathBuf;

use pcmap_core::internal::{
    ArchExt, CodeRef, Filter, InfoSymbol, ResolverExt, Store, Watched, is_exactly_at,
};
use pcmap_core::{Arch, Error, Offset, Options, Resolver};
use pcmap_logs::gdb_script::{Address, Facts};
use pcmap_sass::Instruction;

#[derive(Debug)]
pub struct Verified {
    pub path: PathBuf,
    pub label: String,
    pub image: String,
}

#[derive(Debug)]
pub struct NotOnDisk {
    /// The first file that has a kernel of that name, and why it is not the one.
    pub rejected: Option<(String, Arch, Mismatch)>,
    /// The first file that could not be searched.
    pub unreadable: Option<Error>,
}

#[derive(Debug)]
pub enum Mismatch {
    Unreadable(Error),
    /// The kernel lacks the callee.
    Missing,
    DiffersAt(Offset),
}

pub fn find(
    address: &Address,
    symbol: &InfoSymbol,
    facts: &Facts,
    options: &Options,
) -> Result<Verified, Box<NotOnDisk>> {
    let paths = options.with.iter().chain(&facts.executable).chain(&facts.libraries);
    let store = Store::of_paths(&Vec::from_iter(paths.cloned()), options, &Watched::default());
    // Lines play no part here, so no other build is searched for them.
    let mut bare = options.clone();
    bare.with.clear();
    bare.jit_caches.clear();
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
            let verified = verify(&store, &resolver, &start, address, symbol);
            match verified.and_then(|()| start.file.binary().map_err(Mismatch::Unreadable)) {
                Ok(binary) => {
                    let path = binary.path().to_owned();
                    return Ok(Verified { path, label: file.clone(), image: image.id.clone() });
                }
                Err(why) => drop(rejected.get_or_insert((file.clone(), image.arch, why))),
            }
        }
    }
    Err(Box::new(NotOnDisk { rejected, unreadable: unreadable.into_iter().next() }))
}

fn verify(
    store: &Store,
    resolver: &Resolver,
    start: &CodeRef,
    address: &Address,
    symbol: &InfoSymbol,
) -> Result<(), Mismatch> {
    let function = store.function(start, resolver.cache()).map_err(Mismatch::Unreadable)?;
    let within = match function.routines.iter().find(|routine| routine.name == symbol.name) {
        Some(routine) => routine.range.start.0,
        None if function.name == symbol.name => 0,
        None => return Err(Mismatch::Missing),
    };
    let base = address.inside().0.wrapping_sub(symbol.offset.0).wrapping_sub(within);
    let disassemble = |offset: Offset| {
        let prepared = resolver.prepare(&*start.file.binary().ok()?, start.function()).ok()?;
        resolver.locate(&prepared, start.at(offset.0)?.offset, 0).sass.text
    };
    for (pc, text) in &address.code {
        let offset = Offset(pc.0.wrapping_sub(base));
        let is_exact = |shown| is_exactly_at(&function, base, (offset, &shown), disassemble);
        if !function.arch().is_control_word(offset)
            && !Instruction::from_listing(text).is_some_and(is_exact)
        {
            return Err(Mismatch::DiffersAt(offset));
        }
    }
    Ok(())
}
