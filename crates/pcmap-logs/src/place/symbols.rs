//! What the names and addresses in a log stand for in the store.

use std::cell::{OnceCell, RefCell};
use std::collections::HashSet;
use std::sync::Arc;

use pcmap_core::internal::names::Pattern;
use pcmap_core::internal::{
    BinaryExt, Cache, CodeRef, Format, Found, Function, Hit, Identity, Memo, NoteCode, NoteKind,
    Pc, ResolverExt, Store, Tier, limits,
};
use pcmap_core::{Error, Location, Note, Offset, Query, Resolver, VirtualPc};
use pcmap_sass::Instruction;

use crate::record::FileLine;
use crate::remark::Remark;

const MOST_REMEMBERED_NAMES: u64 = 4096;
const MOST_REMEMBERED_IMAGES: u64 = 64;
/// Functions that are read for one clue that names none of them.
const MOST_SEARCHED: usize = 4096;
/// The same if their lines must be recovered, which may run a tool for each.
const MOST_RECOVERED: usize = 64;
/// Bytes of code kept whose lines were recovered.
const RECOVERED_BUDGET: u64 = 16 << 20;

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
    by_image: Memo<Identity, Vec<CodeRef>>,
    /// By an inlined function's name, a source file's name, or both.
    by_source: Memo<(String, String), Places>,
    /// By a tool's name and a symbol.
    is_name_of: Memo<(String, Arc<str>), bool>,
    recovered: Memo<Identity, Option<Arc<Function>>>,
    damage: RefCell<Vec<Note>>,
    unreadable: RefCell<Vec<Error>>,
}

impl<'a> Symbols<'a> {
    pub fn new(resolver: &'a Resolver, store: &'a Store, query: Query) -> Self {
        let (all, hidden, damage, unreadable) = Default::default();
        Self {
            resolver,
            store,
            query,
            by_name: Memo::new(MOST_REMEMBERED_NAMES),
            all,
            hidden,
            by_image: Memo::new(MOST_REMEMBERED_IMAGES),
            by_source: Memo::new(MOST_REMEMBERED_NAMES),
            is_name_of: Memo::new(MOST_REMEMBERED_NAMES),
            recovered: Memo::new(RECOVERED_BUDGET),
            damage,
            unreadable,
        }
    }

    /// The files and images that could not be searched since the last call.
    pub fn take_unreadable(&self) -> Vec<Error> {
        self.unreadable.take()
    }

    /// The same, and all else that could not be read.
    pub fn take_damage(&self) -> Vec<Note> {
        let mut notes = self.damage.take();
        notes.extend(self.take_unreadable().into_iter().map(|it| NoteKind::Damaged.note(it)));
        notes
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
                Err(error) => self.unreadable.borrow_mut().push(error),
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
        if let Some(portable) = Pattern::portable(name).filter(|_| places.is_err()) {
            places = self.best_named(&portable).or(places);
        }
        self.by_name.insert(name.to_owned(), places.clone(), 1);
        places
    }

    fn best_named(&self, name: &str) -> Places {
        let pattern = Pattern::new(name);
        let is_typed = self.query.kernel.as_deref() == Some(name);
        let rank = |place: &CodeRef| match is_typed {
            true => pattern.rank(place.symbol()),
            false => pattern.rank_as_printed(place.symbol()),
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

    /// The start of each function that a launch may run if it runs `name`: that one, and those of
    /// its image that can be called, or can call it.
    pub fn launched_with(&self, name: &str) -> Places {
        let named = self.named(name)?;
        let is_kernel = |place: &CodeRef| place.function().summary.is_kernel;
        let mut places = named.clone();
        for image in named.chunk_by(CodeRef::is_in_image_of) {
            let read = || image[0].image_functions().unwrap_or_default();
            let all = self.by_image.get_or_make(image[0].function().identity(), 1, read);
            let is_callee = !image.iter().all(is_kernel);
            places.extend(all.into_iter().filter(|place| is_callee || !is_kernel(place)));
        }
        self.few_enough(CodeRef::distinct(places))
    }

    /// The start of each function that has code from the file of `line`.
    pub fn with_lines_of(&self, line: &FileLine) -> Places {
        let file = line.file_name();
        self.by_source.get_or_make((String::new(), file.to_owned()), 1, || {
            let has_file = |function: &Function| {
                function.source.iter().flat_map(|table| &table.files).any(|it| it.name() == file)
            };
            let places = self.search(file.as_bytes(), has_file)?;
            if places.is_empty() { Err(Remark::Unanchored) } else { Ok(places) }
        })
    }

    /// The start of each function that `name` was inlined into.
    pub fn inlining(&self, name: &str, line: Option<&FileLine>) -> Places {
        let file = line.map_or("", FileLine::file_name);
        self.by_source.get_or_make((name.to_owned(), file.to_owned()), 1, || {
            let inlines = |function: &Function| {
                let frames = function.source.iter().flat_map(|table| &table.chains).flatten();
                let names: HashSet<_> = frames.filter_map(|it| it.function.as_ref()).collect();
                names.into_iter().any(|symbol| self.is_name_of(name, symbol))
            };
            let places = self.search(Pattern::new(name).identifier(), inlines)?;
            if !places.is_empty() {
                return Ok(places);
            }
            let lacks_lines = self.all()?.iter().any(|it| !it.function().has_source_lines);
            match self.named(name) {
                Err(reason) if line.is_none() || !lacks_lines => Err(reason),
                _ => Err(Remark::MaybeInlined(name.to_owned())),
            }
        })
    }

    /// The functions whose lines pass `test`, which they can only if they hold `word`.
    fn search(&self, word: &[u8], test: impl Fn(&Function) -> bool) -> Places {
        let (own, lacking): (Vec<_>, Vec<_>) =
            self.all()?.iter().cloned().partition(|it| it.function().has_source_lines);
        let mut places = self.few_enough(Store::mentioning(&own, word))?;
        if lacking.len() <= MOST_RECOVERED {
            places.extend(lacking);
        }
        places.retain(|place| self.with_lines(place).is_some_and(|function| test(&function)));
        Ok(places)
    }

    pub fn few_enough(&self, places: Vec<CodeRef>) -> Places {
        match places.len() {
            ..=MOST_SEARCHED => Ok(places),
            count => Err(Remark::TooManyFunctions(count)),
        }
    }

    /// Whether a tool may print `symbol` as `name`.
    pub fn is_name_of(&self, name: &str, symbol: &Arc<str>) -> bool {
        self.is_name_of.get_or_make((name.to_owned(), symbol.clone()), 1, || {
            let name = Pattern::portable(name).unwrap_or_else(|| name.to_owned());
            Pattern::new(&name).rank_as_printed(symbol).is_some()
        })
    }

    /// The function of `place` as its file has it. A search would fill the disk cache.
    pub fn code(&self, place: &CodeRef) -> Option<Arc<Function>> {
        self.store.function(place, &Cache::default()).ok()
    }

    /// The same, with lines from elsewhere if it has none.
    pub fn with_lines(&self, place: &CodeRef) -> Option<Arc<Function>> {
        let wanted = place.function();
        if wanted.has_source_lines {
            return self.code(place);
        }
        self.recovered.get_or_make(wanted.identity(), wanted.summary.size, || {
            let prepared = self.resolver.prepare(&*place.file.binary().ok()?, wanted).ok()?;
            Some(Arc::new(prepared.function.clone()))
        })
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
