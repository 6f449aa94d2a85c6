//! The one resolver: the command line, the daemon and the hang report all get locations here.

mod disassembly;
mod find;
mod nvdisasm;
mod operands;
mod options;
mod pc;
mod prepared;
mod reasons;

use std::ops::Range;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub use disassembly::Disassembly;
pub use find::{Found, Hit};
pub use operands::Fetched;
pub use options::{Options, Query};
pub use pc::{Pc, parse_hex};
pub use prepared::Prepared;

use self::operands::Disassemblers;
use crate::binary::{EntryId, FunctionRef, Listing};
use crate::function::Function;
use crate::io::cache::Cache;
use crate::io::stamp::Watched;
use crate::io::toolkit::Toolkits;
use crate::memo::Memo;
use crate::recover::{Means, Recovery};
use crate::sources::Sources;
use crate::{Binary, Location, Note, Offset, Result, VirtualPc};

/// Bytes of prepared functions kept for later queries. PCs in random order over a whole cubin must
/// fit, or each would prepare its function again.
const PREPARED_BUDGET: u64 = 1 << 30;
/// nvdisasm takes about as long on a function this small as on one instruction.
const SMALL_FUNCTION: u64 = 32 << 10;
const DISASSEMBLER_SECONDS: u32 = 20;
/// Functions of a listing that are held at once, and share one run of the disassembler.
const BATCH: usize = 16;

/// The matches for one PC.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Answer {
    /// The PC as it was written.
    pub query: String,
    /// Every kernel starts at 0, so a bare offset often has many.
    pub matches: Vec<Location>,
    /// How many there are, before [`Query::limit`].
    pub total: usize,
    /// With no match, the reason. Also what could not be searched.
    pub notes: Vec<Note>,
}

impl Answer {
    #[doc(hidden)]
    pub fn without_matches(pc: &str, reason: Note) -> Self {
        Self { query: pc.trim().to_owned(), matches: Vec::new(), total: 0, notes: vec![reason] }
    }
}

/// Maps PCs. It remembers the functions and source files that it has read.
#[derive(Debug)]
pub struct Resolver {
    options: Options,
    cache: Cache,
    toolkits: Option<Toolkits>,
    disassemblers: OnceLock<Disassemblers>,
    recovery: Recovery,
    sources: Sources,
    watched: Watched,
    prepared: Memo<FunctionKey, Arc<Prepared>>,
}

/// The binary's serial number, the image and the section.
type FunctionKey = (u64, EntryId, usize, Effort);

/// How much each function of a query is worth.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Effort {
    Full,
    /// One of very many in a listing: it gets the best lines, but is neither kept nor cached.
    Once,
    /// One of very many: nothing is run for it, and it is not cached.
    Survey,
}

impl Effort {
    fn for_functions(count: usize) -> Self {
        if count <= 256 { Self::Full } else { Self::Survey }
    }
}

impl Resolver {
    /// Reads nothing and starts nothing until it is asked.
    pub fn new(options: Options) -> Self {
        let roots: Vec<_> = options.cuda.iter().map(|root| options.locate(root)).collect();
        Self {
            cache: Cache::new(options.cache.as_ref().map(|folder| options.locate(folder))),
            toolkits: (!options.no_tools).then(|| Toolkits::new(&roots)),
            options,
            disassemblers: OnceLock::new(),
            recovery: Recovery::default(),
            sources: Sources::default(),
            watched: Watched::default(),
            prepared: Memo::new(PREPARED_BUDGET),
        }
    }

    /// Where `pc` is. It is written as on the command line: `0x1f0`, `/*01f0*/`, `kernel+0x1f0`,
    /// `<kernel+496>`, an absolute address, or `file.cu:42` for the reverse question.
    ///
    /// # Errors
    ///
    /// If `pc` has none of those forms or the binary cannot be read. No match is not an error.
    pub fn map(&self, binary: &Binary, pc: &str, query: &Query) -> Result<Answer> {
        let mut found = self.find(binary, &pc.parse()?, query)?;
        let total = found.hits.len();
        found.hits.truncate(query.limit.unwrap_or(usize::MAX));
        let mut matches = self.locate_hits(binary, &mut found, query.context);
        if let Some(base) = query.base {
            for location in &mut matches {
                location.address = Some(VirtualPc(base.0.wrapping_add(location.offset.0)));
            }
        }
        let digits = pc.trim();
        if digits.len() > 1
            && !digits.starts_with('0')
            && digits.bytes().all(|digit| digit.is_ascii_digit())
        {
            let text = format!(
                "{digits} was read as hex, as cuobjdump prints it. For gdb's decimal offset, write `kernel+{digits}`."
            );
            found.notes.push(Note::new("read_as_hex", text));
        }
        let padded = digits.rsplit_once("+0").map(|(_, rest)| rest.trim_start_matches('0'));
        if let Some(number) = padded.filter(|it| it.len() > 1 && it.parse::<u64>().is_ok()) {
            let text = format!(
                "{number} was read as decimal, as gdb prints it after a name. For cuobjdump's offset, write `+0x{number}`."
            );
            found.notes.push(Note::new("read_as_decimal", text));
        }
        Ok(Answer { query: digits.to_owned(), matches, total, notes: found.notes })
    }

    /// Whether the sources and twins that it has read are unchanged. If not, make a new one.
    pub fn is_current(&self) -> bool {
        self.watched.is_unchanged()
    }

    /// Roughly how many bytes it holds.
    #[doc(hidden)]
    pub fn memory(&self) -> u64 {
        self.prepared.weight() + self.sources.memory() + self.recovery.memory()
    }

    #[doc(hidden)]
    pub fn cache(&self) -> &Cache {
        &self.cache
    }

    /// The images and functions that pass the query. With none, a note gives the reason.
    #[doc(hidden)]
    pub fn list(&self, binary: &Binary, query: &Query) -> Result<Listing> {
        if self.options.show_progress {
            binary.show_progress();
        }
        let mut listing = binary.listing(&query.filter())?;
        if listing.images.is_empty() {
            listing.notes.push(reasons::nothing_selected(binary, &query.filter(), &self.cache)?);
        }
        Ok(listing)
    }

    /// The functions that pass the query, with no hits. With none, a note gives the reason.
    #[doc(hidden)]
    pub fn select(&self, binary: &Binary, query: &Query) -> Result<Found> {
        self.select_filtered(binary, &query.filter())
    }

    /// Gives `visit` a location for each instruction, one function at a time. Returns the notes on
    /// what it could not give.
    #[doc(hidden)]
    pub fn disassemble<E: From<crate::Error>>(
        &self,
        binary: &Binary,
        query: &Query,
        visit: impl FnMut(Vec<Location>) -> Result<(), E>,
    ) -> Result<Vec<Note>, E> {
        let locate = |prepared: &Prepared, offsets: &[Offset], text: Option<&Fetched>| {
            offsets.iter().map(|&offset| prepared.location(offset, 0, text)).collect()
        };
        self.for_each_function(binary, query, 1, locate, visit)
    }

    /// The same for a listing. `render` runs on several functions at once, and `visit` in order.
    #[doc(hidden)]
    pub fn render_functions<E: From<crate::Error>>(
        &self,
        binary: &Binary,
        query: &Query,
        render: impl Fn(&Disassembly) -> String + Sync,
        visit: impl FnMut(String) -> Result<(), E>,
    ) -> Result<Vec<Note>, E> {
        let list = |prepared: &Prepared, offsets: &[Offset], text: Option<&Fetched>| {
            render(&prepared.disassembly(offsets, text))
        };
        self.for_each_function(binary, query, BATCH, list, visit)
    }

    /// `convert` takes up to `at_once` functions in parallel, each with the offsets that are wanted.
    fn for_each_function<T: Send, E: From<crate::Error>>(
        &self,
        binary: &Binary,
        query: &Query,
        at_once: usize,
        convert: impl Fn(&Prepared, &[Offset], Option<&Fetched>) -> T + Sync,
        mut visit: impl FnMut(T) -> Result<(), E>,
    ) -> Result<Vec<Note>, E> {
        let Found { selection, mut notes, .. } = self.select(binary, query)?;
        let effort = match Effort::for_functions(selection.functions.len()) {
            Effort::Survey => Effort::Once,
            effort => effort,
        };
        for batch in selection.functions.chunks(BATCH) {
            let mut functions = Vec::new();
            for (wanted, prepared) in batch.iter().zip(self.prepare_batch(binary, batch, effort)) {
                match prepared {
                    Ok(prepared) if prepared.function.offsets().next().is_some() => {
                        functions.push((wanted, prepared))
                    }
                    Ok(_) => notes.push(reasons::no_instructions(wanted)),
                    Err(error) => notes.push(Note::of_damage(&error)),
                }
            }
            let places: Vec<_> =
                functions.iter().map(|(_, prepared)| (prepared.clone(), Offset(0))).collect();
            let functions: Vec<_> =
                functions.into_iter().zip(self.texts(&places, usize::MAX)).collect();
            for group in functions.chunks(at_once) {
                let converted = group.par_iter().map(|((wanted, prepared), text)| {
                    let is_wanted = |offset: &Offset| {
                        wanted.routine().is_none_or(|routine| routine.range.contains(offset))
                    };
                    let offsets: Vec<_> = prepared.function.offsets().filter(is_wanted).collect();
                    convert(prepared, &offsets, text.as_ref())
                });
                converted.collect::<Vec<_>>().into_iter().try_for_each(&mut visit)?;
            }
        }
        Ok(notes)
    }

    /// Recovery waits on tools and locks, so only the reading of functions is shared out.
    fn prepare_batch(
        &self,
        binary: &Binary,
        batch: &[FunctionRef],
        effort: Effort,
    ) -> Vec<Result<Arc<Prepared>>> {
        if effort != Effort::Once {
            return batch.iter().map(|wanted| self.prepare_with(binary, wanted, effort)).collect();
        }
        let read = |wanted| binary.function(wanted, &Cache::default());
        let mut functions = Vec::new();
        for image in batch.chunk_by(|a, b| a.entry == b.entry) {
            // The first two load the image, which the others would each do again.
            let (first, rest) = image.split_at(image.len().min(2));
            functions.extend(first.iter().map(read));
            functions.par_extend(rest.par_iter().map(read));
        }
        let recover = |(wanted, function): (_, Result<_>)| {
            Ok(self.recover(binary, wanted, function?, effort))
        };
        batch.iter().zip(functions).map(recover).collect()
    }

    /// The function with the best lines that can be had for it.
    #[doc(hidden)]
    pub fn prepare(&self, binary: &Binary, function: &FunctionRef) -> Result<Arc<Prepared>> {
        self.prepare_with(binary, function, Effort::Full)
    }

    /// One instruction of a prepared function, with a disassembler's text if it needs that.
    #[doc(hidden)]
    pub fn locate(&self, prepared: &Arc<Prepared>, offset: Offset, context: usize) -> Location {
        let text = self.texts(&[(prepared.clone(), offset)], context).pop().flatten();
        prepared.location(offset, context, text.as_ref())
    }

    /// A disassembler's text of a whole function; `None` if it needs none, and under `no_tools`.
    #[doc(hidden)]
    pub fn whole_text<'a>(&self, prepared: &'a Prepared) -> Option<&'a Fetched> {
        let disassemblers = self.disassemblers(prepared, 0..u64::MAX)?;
        let whole = || [operands::window(&prepared.function, 0..u64::MAX)];
        Some(
            prepared
                .whole_text
                .get_or_init(|| disassemblers.fetch(&whole(), &self.cache).remove(0)),
        )
    }

    fn prepare_with(
        &self,
        binary: &Binary,
        wanted: &FunctionRef,
        effort: Effort,
    ) -> Result<Arc<Prepared>> {
        let key = (binary.serial(), wanted.entry, wanted.summary.section, effort);
        if let Some(prepared) = self.prepared.get(&key) {
            return Ok(prepared);
        }
        let cache = if effort == Effort::Full { &self.cache } else { &Cache::default() };
        let prepared = self.recover(binary, wanted, binary.function(wanted, cache)?, effort);
        self.prepared.insert(key, prepared.clone(), prepared.memory());
        Ok(prepared)
    }

    fn recover(
        &self,
        binary: &Binary,
        wanted: &FunctionRef,
        mut function: Function,
        effort: Effort,
    ) -> Arc<Prepared> {
        let means = Means {
            options: &self.options,
            cache: if effort == Effort::Survey { &Cache::default() } else { &self.cache },
            toolkits: self.toolkits.as_ref(),
            sources: &self.sources,
            watched: &self.watched,
            may_reassemble: effort != Effort::Survey,
        };
        let dispute = self.recovery.add_lines(binary, wanted, &mut function, &means);
        let texts = |table| self.sources.of(table, binary, &self.options, &self.watched);
        let sources = function.source.as_ref().map(texts).unwrap_or_default();
        Arc::new(Prepared::new(function, sources, dispute))
    }

    /// Functions that cannot be read become notes.
    #[doc(hidden)]
    pub fn locate_hits(&self, binary: &Binary, found: &mut Found, context: usize) -> Vec<Location> {
        let effort =
            Effort::for_functions(found.hits.chunk_by(|a, b| a.function == b.function).count());
        // A survey lets go of each function before it reads the next.
        let batch_size = if effort == Effort::Full { usize::MAX } else { 1 };
        let mut locations = Vec::with_capacity(found.hits.len());
        for batch in found.hits.chunks(batch_size) {
            let (mut places, mut notes) = (Vec::new(), Vec::new());
            for hit in batch {
                match self.prepare_with(binary, &found.selection.functions[hit.function], effort) {
                    Ok(prepared) => {
                        places.push((prepared, hit.offset));
                        notes.push(hit.note.clone());
                    }
                    Err(error) => found.notes.push(Note::of_damage(&error)),
                }
            }
            let texts =
                if effort == Effort::Full { self.texts(&places, context) } else { vec![None] };
            for (((prepared, offset), text), note) in places.iter().zip(texts).zip(notes) {
                let mut location = prepared.location(*offset, context, text.as_ref());
                location.notes.splice(..0, note);
                locations.push(location);
            }
        }
        if effort == Effort::Survey && !self.options.no_tools {
            let text = "No tool was run for this many functions, so reassembled lines are missing, and the text of any instruction that pcmap does not know. Narrow it with `--kernel`.";
            found.notes.push(Note::new("too_many_functions", text));
        }
        locations
    }

    /// `None` if our decoder knows all of these bytes.
    fn disassemblers(&self, prepared: &Prepared, range: Range<u64>) -> Option<&Disassemblers> {
        let toolkits = self.toolkits.as_ref().filter(|_| prepared.needs_a_disassembler(range))?;
        let limit = self.options.time_limit(DISASSEMBLER_SECONDS);
        Some(
            self.disassemblers.get_or_init(|| Disassemblers::new(toolkits.find("nvdisasm"), limit)),
        )
    }

    /// The text that our decoder lacks around each place, from as few runs of nvdisasm as can be.
    fn texts(&self, places: &[(Arc<Prepared>, Offset)], context: usize) -> Vec<Option<Fetched>> {
        let needed_at = |(prepared, offset): &(Arc<Prepared>, Offset)| {
            self.disassemblers(prepared, prepared.around(*offset, context))
        };
        let Some(disassemblers) = places.iter().find_map(needed_at) else {
            return vec![None; places.len()];
        };
        let is_one_function =
            places.iter().all(|(prepared, _)| Arc::ptr_eq(prepared, &places[0].0));
        let (mut windows, mut slots) = (Vec::new(), Vec::new());
        for group in places.chunk_by(|a, b| Arc::ptr_eq(&a.0, &b.0)) {
            let (prepared, offset) = &group[0];
            let function = &prepared.function;
            if prepared.whole_text.get().is_some() || group.iter().find_map(needed_at).is_none() {
                slots.push((group, None));
                continue;
            }
            // A second question about a function is likely to be followed by more.
            let wants_whole = prepared.had_a_window.swap(true, Ordering::Relaxed)
                || group.len() > 1
                || is_one_function && function.size() <= SMALL_FUNCTION;
            slots.push((group, Some((windows.len(), wants_whole))));
            windows.push(operands::window(
                function,
                if wants_whole { 0..u64::MAX } else { prepared.around(*offset, context) },
            ));
        }
        let fetched = if windows.is_empty() {
            Vec::new()
        } else {
            disassemblers.fetch(&windows, &self.cache)
        };
        let mut texts = Vec::with_capacity(places.len());
        for (group, slot) in slots {
            let whole_text = &group[0].0.whole_text;
            let text = match slot {
                Some((index, true)) => Some(whole_text.get_or_init(|| fetched[index].clone())),
                Some((index, false)) => Some(&fetched[index]),
                None => whole_text.get(),
            };
            texts.extend(std::iter::repeat_n(text.cloned(), group.len()));
        }
        texts
    }
}
