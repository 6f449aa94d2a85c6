//! The binaries, as one set of functions to look names and addresses up in.

use std::cell::{OnceCell, RefCell};
use std::collections::HashSet;
use std::sync::Arc;

use super::forms::is_balanced;
use pcmap_core::internal::names::{self, Pattern, Rank};
use pcmap_core::internal::{Format, Found, FunctionRef, Hit, Memo, Pc, Selection, Tier, limits};
use pcmap_core::{Binary, Location, Note, Offset, Query, Resolver, VirtualPc};

const MOST_REMEMBERED_NAMES: u64 = 4096;
/// A name this long that begins a symbol was cut short, and is not another function's.
const SURELY_CUT: usize = 32;

/// An offset in a function of one of the binaries.
#[derive(Clone, Debug)]
pub struct CodeRef {
    pub binary: usize,
    selection: Arc<Selection>,
    index: usize,
    pub offset: Offset,
}

impl CodeRef {
    pub fn function(&self) -> &FunctionRef {
        &self.selection.functions[self.index]
    }

    /// The image's id and the function's name. A linked image can have two functions of one name.
    pub fn section(&self) -> (&str, &str) {
        (&self.function().image.id, &self.function().summary.name)
    }

    /// `None` unless an instruction starts there.
    pub fn at(&self, offset: u64) -> Option<Self> {
        let FunctionRef { image, summary, .. } = self.function();
        let is_instruction = offset < summary.size
            && offset.is_multiple_of(image.arch.instruction_size().unwrap_or(4))
            && !image.arch.is_control_word(Offset(offset))
            && summary.starts.as_ref().is_none_or(|all| all.binary_search(&Offset(offset)).is_ok());
        is_instruction.then(|| Self { offset: Offset(offset), ..self.clone() })
    }

    pub fn plus(&self, bytes: u64) -> Option<Self> {
        self.at(self.offset.0.checked_add(bytes)?)
    }

    /// The instruction before this one, from Fermi on.
    pub fn previous(&self) -> Option<Self> {
        let step = self.function().image.arch.instruction_size()?;
        (1..=2).find_map(|steps| self.at(self.offset.0.checked_sub(steps * step)?))
    }
}

/// Drops the places that repeat an earlier one, as when two binaries hold one image.
pub fn distinct(mut places: Vec<CodeRef>) -> Vec<CodeRef> {
    let mut seen = HashSet::new();
    places.retain(|place| seen.insert((place.function().identity(), place.offset)));
    places
}

/// The places of a look-up, or why there are none.
pub type Places = Result<Vec<CodeRef>, Note>;

#[derive(Debug)]
pub struct Symbols<'a> {
    pub resolver: &'a Resolver,
    pub binaries: &'a [Binary],
    pub query: Query,
    by_name: Memo<String, Places>,
    all: OnceCell<Places>,
    hidden: OnceCell<Vec<CodeRef>>,
    damage: RefCell<Vec<Note>>,
}

impl<'a> Symbols<'a> {
    pub fn new(resolver: &'a Resolver, binaries: &'a [Binary], query: Query) -> Self {
        let by_name = Memo::new(MOST_REMEMBERED_NAMES);
        let (all, hidden, damage) = Default::default();
        Self { resolver, binaries, query, by_name, all, hidden, damage }
    }

    /// What could not be read since the last call.
    pub fn take_damage(&self) -> Vec<Note> {
        self.damage.take()
    }

    pub fn note_damage(&self, notes: impl IntoIterator<Item = Note>) {
        self.damage
            .borrow_mut()
            .extend(notes.into_iter().filter(|note| note.kind == Note::DAMAGED));
    }

    /// The start of each symbol that `kernel` selects in any binary.
    fn select(&self, kernel: Option<&str>, deep: bool) -> Places {
        let mut query = self.query.clone();
        (query.kernel, query.deep) = (kernel.map(str::to_owned), deep);
        let (mut places, mut reasons) = (Vec::new(), Vec::new());
        for (binary, opened) in self.binaries.iter().enumerate() {
            match self.resolver.select(opened, &query) {
                Ok(Found { selection, notes, .. }) => {
                    places.extend(selection.functions.iter().enumerate().map(
                        |(index, function)| {
                            let offset = function.routine().map_or(Offset(0), |r| r.range.start);
                            CodeRef { binary, selection: selection.clone(), index, offset }
                        },
                    ));
                    reasons.extend(notes);
                }
                Err(error) => reasons.push(Note::of_damage(&error)),
            }
        }
        self.note_damage(reasons.iter().cloned());
        // "It is there, but not for this architecture" says more than "it is not here".
        match reasons.into_iter().min_by_key(|note| note.kind == "no_such_kernel") {
            Some(reason) if places.is_empty() => Err(reason),
            _ => Ok(distinct(places)),
        }
    }

    /// The start of every function that the flags leave.
    pub fn all(&self) -> Result<&[CodeRef], Note> {
        let all = self.all.get_or_init(|| {
            let places = self.select(self.query.kernel.as_deref(), self.query.deep)?.into_iter();
            Ok(distinct(places.map(|place| CodeRef { offset: Offset(0), ..place }).collect()))
        });
        all.as_deref().map_err(Note::clone)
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
            .map_err(|error| Note::new("invalid_query", error.to_string()))?;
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
            let symbol = symbol_of(place);
            pattern.rank(symbol).filter(|&rank| rank < Rank::Part || is_abridged(name, symbol))
        };
        let mut places = self.select(Some(name), self.query.deep)?;
        let Some(best) = places.iter().filter_map(rank).min() else {
            let text = format!("No function is named `{name}`; it is only a part of other names.");
            return Err(Note::new("no_such_kernel", text));
        };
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
            && self.named(name).is_ok_and(|places| places.iter().any(|at| symbol_of(at) == name))
    }

    /// Where `address` is by `--base`, or in a binary that records where it was loaded.
    pub fn loaded_at(&self, address: u64) -> Vec<CodeRef> {
        if let Some(offset) = self.query.base.and_then(|base| address.checked_sub(base.0)) {
            return self.all().unwrap_or_default().iter().filter_map(|at| at.at(offset)).collect();
        }
        let mut places = Vec::new();
        for (binary, opened) in self.binaries.iter().enumerate() {
            if !matches!(opened.format(), Format::Dump | Format::Cubin | Format::Listing) {
                continue;
            }
            let mut query = self.query.clone();
            query.base = None;
            let found = self.resolver.find(opened, &Pc::Virtual(VirtualPc(address)), &query);
            let Ok(Found { selection, hits, .. }) = found else { continue };
            places.extend(hits.iter().filter(|hit| hit.note.is_none()).map(|hit| CodeRef {
                binary,
                selection: selection.clone(),
                index: hit.function,
                offset: hit.offset,
            }));
        }
        distinct(places)
    }

    /// One location for each place, or `None` where it cannot be read.
    pub fn locate(&self, places: &[CodeRef]) -> Vec<Option<Location>> {
        let mut locations = Vec::with_capacity(places.len());
        for run in places.chunk_by(|a, b| Arc::ptr_eq(&a.selection, &b.selection)) {
            let hit =
                |place: &CodeRef| Hit { function: place.index, offset: place.offset, note: None };
            let hits = run.iter().map(hit).collect();
            let mut found = Found { selection: run[0].selection.clone(), hits, notes: Vec::new() };
            let binary = &self.binaries[run[0].binary];
            let mut made = self.resolver.locate_hits(binary, &mut found, 0).into_iter().peekable();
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
        matches!(location.sass.opcode?.as_str(), "CALL" | "CAL" | "JCAL").then_some(call)
    }
}

/// The items that pass `test`, or all of them if none does.
pub fn preferring<T>(mut items: Vec<T>, test: impl Fn(&T) -> bool) -> Vec<T> {
    if items.iter().any(&test) {
        items.retain(test);
    }
    items
}

fn symbol_of(place: &CodeRef) -> &str {
    let function = place.function();
    function.routine().map_or(&function.summary.name, |routine| &routine.name)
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
