//! What snapshots share: the resolver, and every function decoded so far.

use std::sync::Arc;

use pcmap_core::internal::{
    BinaryExt, Cache, Filter, Function, FunctionRef, Identity, Memo, ResolverExt, Selection,
    Variables,
};
use pcmap_core::{Binary, Location, Offset, Query, Resolver, Result, VirtualPc};

use crate::code::DecodedFunction;

/// Bytes of machine code whose decoded functions are kept for other snapshots.
const DECODED_BUDGET: u64 = 256 << 20;

/// A cubin and its functions.
#[derive(Debug)]
pub struct Image {
    binary: Arc<Binary>,
    selection: Arc<Selection>,
    pub variables: Variables,
}

impl Image {
    /// A bare cubin, relocated or not.
    pub fn read(binary: Binary) -> Result<Self> {
        // The disk cache would fill up with dumps that are read once.
        let selection = binary.select(&Filter::default(), &Cache::default())?;
        if let Some(damage) = selection.damage.first() {
            return Err(damage.clone());
        }
        Self::of(Arc::new(binary), selection, 0)
    }

    /// The image of one function of a selection.
    pub fn of(binary: Arc<Binary>, selection: Arc<Selection>, function: usize) -> Result<Self> {
        let variables =
            selection.functions.get(function).map(|function| binary.variables(function));
        Ok(Self { variables: variables.transpose()?.unwrap_or_default(), binary, selection })
    }

    pub fn functions(&self) -> &[FunctionRef] {
        &self.selection.functions
    }

    /// Another function of the same cubin, by its mangled name.
    fn function_beside(&self, other: &FunctionRef, name: &str) -> Option<Function> {
        let cache = Cache::default();
        let found = self.binary.functions_named(other.entry, name, &cache).ok()?;
        self.binary.function(found.first()?, &cache).ok()
    }

    /// The index and start of the loaded function that holds `pc`.
    pub fn function_at(&self, pc: VirtualPc) -> Option<(usize, VirtualPc)> {
        let loaded = self.selection.load_addresses();
        let below = &loaded[..loaded.partition_point(|(start, _)| *start <= pc)];
        let &(start, index) = below.last()?;
        (pc.0 - start.0 < self.functions()[index].summary.size).then_some((index, start))
    }
}

#[derive(Debug)]
pub struct Loader {
    pub resolver: Resolver,
    /// What the user said of the kernel.
    pub query: Query,
    /// By identity and name, neither of which depends on the load address.
    decoded: Memo<(Identity, String), Arc<DecodedFunction>>,
}

impl Loader {
    pub fn new(resolver: Resolver, query: Query) -> Self {
        Self { resolver, query, decoded: Memo::new(DECODED_BUDGET) }
    }

    pub fn code(&self, image: &Image, function: usize) -> Result<Arc<DecodedFunction>> {
        let wanted = &image.functions()[function];
        let key = (wanted.identity(), wanted.summary.name.clone());
        // Made once, so that 64 ranks do not start 64 rebuilds of one function.
        self.decoded.get_or_try(key, wanted.summary.size, || {
            let prepared = self.resolver.prepare(&image.binary, wanted)?;
            Ok(Arc::new(DecodedFunction::new(prepared, &|name| {
                image.function_beside(wanted, name)
            })))
        })
    }

    pub fn locate(&self, code: &DecodedFunction, offset: Offset) -> Location {
        self.resolver.locate(&code.prepared, offset, self.query.context)
    }
}
