//! The one resolver: the command line, the daemon and the hang report all get locations here.

mod disassembly;
mod find;
mod nvdisasm;
mod operands;
mod pc;
mod prepared;
mod reasons;
mod symbolic;
mod tool_text;
mod whole_functions;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use disassembly::Disassembly;
pub use find::{Found, Hit};
pub use operands::Fetched;
pub use pc::Pc;
pub use prepared::Prepared;
pub use symbolic::{InfoSymbol, SymbolicAddress, parse_hex};
pub use whole_functions::WholeFunctions;

use self::tool_text::ToolText;
use crate::binary::{EntryId, FunctionRef, Listing};
use crate::function::Function;
use crate::io::cache::Cache;
use crate::io::stamp::Watched;
use crate::io::toolkit::Toolkits;
use crate::memo::Memo;
use crate::notes::{NoteCode, NoteKind, Remark};
use crate::recover::{Context, Recovery};
use crate::sources::Sources;
use crate::store::Store;
use crate::{Binary, Location, Note, Offset, Options, Query, Result, VirtualPc};

/// Bytes of prepared functions kept for later queries. PCs in random order over a whole cubin must
/// fit, or each would prepare its function again.
const PREPARED_BUDGET: u64 = 1 << 30;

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
    pub(crate) fn without_matches(pc: &str, reason: Note) -> Self {
        Self { query: pc.trim().to_owned(), matches: Vec::new(), total: 0, notes: vec![reason] }
    }
}

/// Maps PCs. It remembers the functions and source files that it has read.
#[derive(Debug)]
pub struct Resolver {
    options: Options,
    cache: Cache,
    toolkits: Option<Arc<Toolkits>>,
    tool_text: ToolText,
    recovery: Recovery,
    sources: Sources,
    watched: Watched,
    prepared: Memo<FunctionKey, Arc<Prepared>>,
}

/// The binary's serial number, the image and the section.
type FunctionKey = (u64, EntryId, usize, Effort);

/// How much work goes into each function of a query.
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
        let cache = Cache::new(options.cache.as_ref().map(|folder| options.locate(folder)));
        let toolkits = (!options.no_tools).then(|| Arc::new(Toolkits::new(&roots)));
        Self {
            tool_text: ToolText::new(toolkits.clone(), &options, cache.clone()),
            cache,
            toolkits,
            options,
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
            found.notes.push(self.note(Remark::ReadAsHex(digits.to_owned())));
        }
        let padded = digits.rsplit_once("+0").map(|(_, rest)| rest.trim_start_matches('0'));
        if let Some(number) = padded.filter(|it| it.len() > 1 && it.parse::<u64>().is_ok()) {
            found.notes.push(self.note(Remark::ReadAsDecimal(number.to_owned())));
        }
        Ok(Answer { query: digits.to_owned(), matches, total, notes: found.notes })
    }

    fn note(&self, remark: Remark) -> Note {
        remark.worded(self.options.wording())
    }

    /// Whether the sources and twins that it has read are unchanged. If not, make a new one.
    pub fn is_current(&self) -> bool {
        self.watched.is_unchanged()
    }

    /// Roughly how many bytes it holds.
    pub(crate) fn memory(&self) -> u64 {
        self.prepared.weight() + self.sources.memory() + self.recovery.memory()
    }

    pub(crate) fn cache(&self) -> &Cache {
        &self.cache
    }

    /// The files of [`Options::with`].
    pub(crate) fn store(&self) -> &Store {
        self.recovery.store(&self.options, &self.watched)
    }

    /// The images and functions that pass the query. With none, a note gives the reason.
    pub(crate) fn list(&self, binary: &Binary, query: &Query) -> Result<Listing> {
        if self.options.show_progress {
            binary.show_progress();
        }
        let mut listing = binary.listing(&query.into())?;
        if listing.images.is_empty() {
            let reason = reasons::nothing_selected(binary, &query.into(), &self.cache)?;
            listing.notes.push(self.note(reason));
        }
        Ok(listing)
    }

    /// The functions that pass the query, with no hits. With none, a note gives the reason.
    pub(crate) fn select(&self, binary: &Binary, query: &Query) -> Result<Found> {
        self.select_filtered(binary, &query.into())
    }

    /// The function with the best lines that can be had for it.
    pub(crate) fn prepare(&self, binary: &Binary, function: &FunctionRef) -> Result<Arc<Prepared>> {
        self.prepare_with(binary, function, Effort::Full)
    }

    /// One instruction of a prepared function, with a disassembler's text if it needs that.
    pub(crate) fn locate(
        &self,
        prepared: &Arc<Prepared>,
        offset: Offset,
        context: usize,
    ) -> Location {
        let text = self.tool_text.around(&[(prepared.clone(), offset)], context).pop().flatten();
        prepared.location(offset, context, text.as_ref())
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
        let context = Context {
            options: &self.options,
            cache: if effort == Effort::Survey { &Cache::default() } else { &self.cache },
            toolkits: self.toolkits.as_deref(),
            sources: &self.sources,
            watched: &self.watched,
            may_reassemble: effort != Effort::Survey,
        };
        let conflict = self.recovery.add_lines(binary, wanted, &mut function, &context);
        let variants = self.recovery.triton_variants(binary, wanted, &function, &context);
        let texts = |table| self.sources.of(table, binary, &self.options, &self.watched);
        let sources = function.source.as_ref().map(texts).unwrap_or_default();
        function.image.file = binary.file_of(wanted.image.file.as_deref());
        Arc::new(Prepared::new(function, sources, conflict, variants, self.options.wording()))
    }

    /// Functions that cannot be read become notes.
    pub(crate) fn locate_hits(
        &self,
        binary: &Binary,
        found: &mut Found,
        context: usize,
    ) -> Vec<Location> {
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
                        notes.push(hit.note.clone().map(|remark| self.note(remark)));
                    }
                    Err(error) => found.notes.push(NoteKind::Damaged.note(error)),
                }
            }
            let texts = if effort == Effort::Full {
                self.tool_text.around(&places, context)
            } else {
                vec![None]
            };
            for (((prepared, offset), text), note) in places.iter().zip(texts).zip(notes) {
                let mut location = prepared.location(*offset, context, text.as_ref());
                location.notes.splice(..0, note);
                locations.push(location);
            }
        }
        if effort == Effort::Survey && !self.options.no_tools {
            found.notes.push(self.note(Remark::TooManyFunctions));
        }
        locations
    }
}
