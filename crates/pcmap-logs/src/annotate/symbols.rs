//! What the names and addresses in a log stand for in the store.

use std::cell::{OnceCell, RefCell};
use std::sync::Arc;

use super::remark::Remark;
use pcmap_core::internal::names::is_balanced;
use pcmap_core::internal::names::{self, Pattern, Rank};
use pcmap_core::internal::{
    BinaryExt, CodeRef, Format, Found, Hit, Memo, NoteCode, NoteKind, Pc, ResolverExt, Store, Tier,
    limits,
};
use pcmap_core::{Location, Note, Offset, Query, Resolver, VirtualPc};
use pcmap_sass::Instruction;

const MOST_REMEMBERED_NAMES: u64 = 4096;
/// A name this long that begins a symbol was cut short, and is not another function's.
const SURELY_CUT: usize = 32;

/// The places of a look-up, or why there are none.
pub type Places = Result<Vec<CodeRef>, Remark>;

#[derive(Debug)]
pub struct Symbols<'a> {
    pub resolver: &'a Resolver,
    pub store: &'a Store,
    pub query: Query,
    by_name: Memo<String, Places>,
    all: OnceCell<Places>,
    hidden: OnceCell<Vec<CodeRef>>,
    damage: RefCell<Vec<Note>>,
}

impl<'a> Symbols<'a> {
    pub fn new(resolver: &'a Resolver, store: &'a Store, query: Query) -> Self {
        let by_name = Memo::new(MOST_REMEMBERED_NAMES);
        let (all, hidden, damage) = Default::default();
        Self { resolver, store, query, by_name, all, hidden, damage }
    }

    /// What could not be read since the last call.
    pub fn take_damage(&self) -> Vec<Note> {
        self.damage.take()
    }

    pub fn note_damage(&self, notes: impl IntoIterator<Item = Note>) {
        self.damage
            .borrow_mut()
            .extend(notes.into_iter().filter(|note| NoteKind::of(note) == NoteKind::Damaged));
    }

    /// The start of each symbol that `kernel` selects in any binary.
    fn select(&self, kernel: Option<&str>, deep: bool) -> Places {
        let mut query = self.query.clone();
        (query.kernel, query.deep) = (kernel.map(str::to_owned), deep);
        let mut places = Vec::new();
        for found in self.store.find(&(&query).into(), self.resolver.cache()) {
            match found {
                Ok(starts) => places.extend(starts),
                Err(error) => self.note_damage([NoteKind::Damaged.note(error)]),
            }
        }
        match places.is_empty().then(|| self.reason_for_nothing(&query)).flatten() {
            Some(reason) => Err(Remark::Resolver(reason)),
            None => Ok(CodeRef::distinct(places)),
        }
    }

    fn reason_for_nothing(&self, query: &Query) -> Option<Note> {
        let reasons = self.store.binaries().flat_map(|(_, binary)| {
            let found = self.resolver.select(&binary, query);
            found.map_or_else(|error| vec![NoteKind::Damaged.note(error)], |found| found.notes)
        });
        // "It is there, but not for this architecture" says more than "it is not here".
        reasons.min_by_key(|note| NoteKind::of(note) == NoteKind::NoSuchKernel)
    }

    /// The start of every function that the query selects.
    pub fn all(&self) -> Result<&[CodeRef], Remark> {
        let all = self.all.get_or_init(|| {
            let places = self.select(self.query.kernel.as_deref(), self.query.deep)?.into_iter();
            Ok(CodeRef::distinct(
                places.map(|place| CodeRef { offset: Offset(0), ..place }).collect(),
            ))
        });
        all.as_deref().map_err(Remark::clone)
    }

    /// The start of every function that [`Self::all`] leaves out for lying outside the usual sections.
    pub fn hidden(&self) -> &[CodeRef] {
        self.hidden.get_or_init(|| {
            let is_left_out = self.query.kernel.is_none() && !self.query.deep;
            let mut places =
                is_left_out.then(|| self.select(None, true).ok()).flatten().unwrap_or_default();
            places.retain(|place| place.function().entry.tier == Tier::Hidden);
            places
        })
    }

    /// The start of each symbol that a tool means by `name`.
    pub fn named(&self, name: &str) -> Places {
        limits::check("the length of the name", name.len() as u64, limits::NAME_LENGTH)
            .map_err(|error| Remark::Resolver(NoteKind::InvalidQuery.note(error)))?;
        if let Some(places) = self.by_name.get(name) {
            return places;
        }
        let mut places = self.best_named(name);
        // A local name holds a hash of the source's path, which another build does not share.
        let portable = names::build_independent(name);
        if places.is_err() && name.contains("_GLOBAL__N_") && portable != name {
            places = self.best_named(&portable).or(places);
        }
        self.by_name.insert(name.to_owned(), places.clone(), 1);
        places
    }

    fn best_named(&self, name: &str) -> Places {
        let pattern = Pattern::new(name);
        let rank = |place: &CodeRef| {
            let symbol = place.symbol();
            pattern.rank(symbol).filter(|&rank| rank < Rank::Part || is_abridged(name, symbol))
        };
        let mut places = self.select(Some(name), self.query.deep)?;
        let best = places.iter().filter_map(rank).min();
        let best = best.ok_or_else(|| Remark::PartialName(name.to_owned()))?;
        places.retain(|place| rank(place) == Some(best));
        if let Some(kernel) = self.query.kernel.as_deref().map(Pattern::new) {
            places = preferring(places, |place| kernel.rank(place.section().1).is_some());
        }
        Ok(places)
    }

    /// Whether `name` is a symbol, to the letter.
    pub fn has_symbol(&self, name: &str) -> bool {
        let is_symbol = !name.contains([' ', '(', '<', ':']);
        is_symbol
            && self.named(name).is_ok_and(|places| places.iter().any(|at| at.symbol() == name))
    }

    /// Where `address` is by the query's base, or in a binary that records where it was loaded.
    pub fn loaded_at(&self, address: u64) -> Vec<CodeRef> {
        if let Some(offset) = self.query.base.and_then(|base| address.checked_sub(base.0)) {
            return self.all().unwrap_or_default().iter().filter_map(|at| at.at(offset)).collect();
        }
        let mut places = Vec::new();
        for (file, opened) in self.store.binaries() {
            if !matches!(opened.format(), Format::Dump | Format::Cubin | Format::Listing) {
                continue;
            }
            let mut query = self.query.clone();
            query.base = None;
            let found = self.resolver.find(&opened, &Pc::Virtual(VirtualPc(address)), &query);
            let Ok(Found { selection, hits, .. }) = found else { continue };
            places.extend(hits.iter().filter(|hit| hit.note.is_none()).map(|hit| CodeRef {
                file: file.clone(),
                selection: selection.clone(),
                index: hit.function,
                offset: hit.offset,
            }));
        }
        CodeRef::distinct(places)
    }

    /// One location for each place, or `None` where it cannot be read.
    pub fn locate(&self, places: &[CodeRef]) -> Vec<Option<Location>> {
        let mut locations = Vec::with_capacity(places.len());
        for run in places.chunk_by(|a, b| Arc::ptr_eq(&a.selection, &b.selection)) {
            let hit =
                |place: &CodeRef| Hit { function: place.index, offset: place.offset, note: None };
            let hits = run.iter().map(hit).collect();
            let mut found = Found { selection: run[0].selection.clone(), hits, notes: Vec::new() };
            let made = run[0].file.binary().map(|it| self.resolver.locate_hits(&it, &mut found, 0));
            found.notes.extend(made.as_ref().err().map(|it| NoteKind::Damaged.note(it)));
            let mut made = made.into_iter().flatten().peekable();
            locations.extend(run.iter().map(|place| {
                made.next_if(|location| (&*location.image.id, &*location.kernel) == place.section())
            }));
            self.note_damage(found.notes);
        }
        locations
    }

    /// The places that can be read, with their locations.
    pub fn located(&self, places: Vec<CodeRef>) -> Vec<(CodeRef, Location)> {
        let locations = self.locate(&places);
        places
            .into_iter()
            .zip(locations)
            .filter_map(|(place, found)| Some((place, found?)))
            .collect()
    }

    /// The call that returns to `place`, if the instruction before it is one.
    pub fn call_before(&self, place: &CodeRef) -> Option<CodeRef> {
        let (call, location) = self.located(vec![place.previous()?]).pop()?;
        Instruction::from_listing(&location.sass.text?)?.is_call().then_some(call)
    }
}

/// The items that pass `test`, or all of them if none does.
pub fn preferring<T>(mut items: Vec<T>, test: impl Fn(&T) -> bool) -> Vec<T> {
    if items.iter().any(&test) {
        items.retain(test);
    }
    items
}

/// Whether `name`, which is a part of `symbol`, shows that it stands for more. A log's `blur` must
/// not be taken for the binary's `blur_fast`.
fn is_abridged(name: &str, symbol: &str) -> bool {
    let has_placeholder = name
        .split(|c: char| !c.is_alphanumeric())
        .any(|word| word.strip_prefix('T').is_some_and(|digits| digits.parse::<u16>().is_ok()));
    let is_start = symbol.starts_with(name) || names::plain_name(symbol).starts_with(name);
    name.contains("...")
        || name.contains('…')
        || !is_balanced(name)
        || has_placeholder
        || is_start
            && (name.len() >= SURELY_CUT || name.starts_with(['$']) || name.starts_with("_Z"))
}
