//! From an address that gdb describes to its location, by way of the daemon.

use std::path::{Path, PathBuf};

use pcmap_capture::Process;
use pcmap_core::internal::{
    ArchExt, BinaryExt, Cache, ErrorExt, Filter, Format, Function, InfoSymbol, NoteCode, NoteKind,
};
use pcmap_core::{Answer, Binary, Error, Location, Note, Options, VirtualPc};
use pcmap_logs::gdb_script::{Address, Depth, Facts};

use super::on_disk::{self, NotOnDisk};
use super::session::Session;
use crate::client::Client;
use crate::protocol::{Failure, Request, Subject};

#[derive(Debug)]
pub enum LocateError {
    /// The debugger's copy of the code is gone, and the script must come again with the slow facts.
    NeedsMoreFacts,
    /// The copy is gone, and the debugger shows no instructions to check a file on disk against.
    NoInstructions,
    NotOnDisk(Box<NotOnDisk>),
    /// This file has several functions with the symbol's name.
    Ambiguous(PathBuf),
    NoMatch(Option<Note>),
    Daemon(Failure),
}

#[derive(Debug)]
pub struct Locator<'a> {
    client: Client,
    debugger: Process,
    facts: &'a Facts,
    options: Options,
}

/// A location, and the way to ask about its neighbours.
#[derive(Debug)]
pub struct Located {
    pub location: Location,
    /// The file that stood in for the debugger's copy of the code.
    pub from_disk: Option<String>,
    subject: Subject,
}

/// The instructions of one source line, in all loaded modules.
#[derive(Debug, Default)]
pub struct LineMatches {
    /// By address.
    pub found: Vec<Located>,
    /// With no match, each module's reason. Also what could not be searched.
    pub notes: Vec<Note>,
    /// Modules whose copy the debugger no longer has.
    pub lost: usize,
}

/// Where the location's section was loaded.
pub(super) fn base_of(location: &Location) -> Option<u64> {
    location.address.map(|pc| pc.0.wrapping_sub(location.offset.0))
}

impl Located {
    /// The code that the instruction is in.
    pub fn function(&self) -> pcmap_core::Result<Function> {
        let (location, cache) = (&self.location, Cache::default());
        let binary = Binary::open(&self.subject.binary)?;
        let filter = Filter { name: Some(location.kernel.clone()), ..(&self.subject.query).into() };
        let selection = binary.select(&filter, &cache)?;
        let named = selection.functions.iter().filter(|it| it.summary.name == location.kernel);
        let own =
            named.max_by_key(|it| it.summary.load_address.map(|pc| pc.0) == base_of(location));
        let gone = || Error::damaged(format!("{} has changed", self.subject.binary.display()));
        binary.function(own.ok_or_else(gone)?, &cache)
    }
}

impl<'a> Locator<'a> {
    pub fn new(client: Client, session: &Session, facts: &'a Facts) -> Result<Self, Failure> {
        Ok(Self { client, debugger: session.debugger, facts, options: session.options(facts)? })
    }

    /// `None` for an address outside GPU code.
    pub fn locate(
        &mut self,
        address: &Address,
        context: usize,
    ) -> Result<Option<Located>, LocateError> {
        let Some(symbol) = &address.symbol else { return Ok(None) };
        let Some(kernel) = symbol.kernel() else { return Ok(None) };
        let mut subject = Subject { options: self.options.clone(), ..Subject::default() };
        subject.query.context = context;
        let mut from_disk = None;
        let named = symbol.file.as_ref().or(self.facts.executable.as_ref());
        match (named.and_then(|named| self.debuggers_copy(named)), self.facts.depth) {
            (Some((file, Format::Cubin)), _) => subject.binary = file,
            (Some((_, Format::HostElf)), _) => return Ok(None),
            (_, Depth::Symbols) => return Err(LocateError::NeedsMoreFacts),
            _ if address.code.is_empty() => return Err(LocateError::NoInstructions),
            (_, Depth::OneInstruction) => return Err(LocateError::NeedsMoreFacts),
            _ => {
                let verified = on_disk::find(address, symbol, self.facts, &self.options)
                    .map_err(LocateError::NotOnDisk)?;
                (subject.binary, subject.query.image) = (verified.path, Some(verified.image));
                from_disk = Some(verified.label);
            }
        }

        let mut location = self.instruction(&subject, kernel, address, symbol, 0)?;
        if address.is_return {
            // Before sm_70, a scheduling word can lie between a call and its return address.
            if NoteKind::ControlWord.is_among(&location.notes) {
                location = self.instruction(&subject, kernel, address, symbol, 8)?;
            }
            location.notes.retain(|note| NoteKind::of(note) != NoteKind::InsideInstruction);
        }
        subject.query.kernel = Some(kernel.to_owned());
        subject.query.context = 0;
        Ok(Some(Located { location, from_disk, subject }))
    }

    /// Another instruction of the same function. `offset` is written as on the command line.
    pub fn at_offset(
        &mut self,
        known: Located,
        offset: &str,
        context: usize,
    ) -> Result<Located, LocateError> {
        let (mut subject, base) = (known.subject.clone(), base_of(&known.location));
        subject.query.context = context;
        let Answer { matches, mut notes, .. } =
            self.map(&subject, offset.to_owned()).map_err(LocateError::Daemon)?;
        let own = matches.into_iter().filter(|found| found.kernel == known.location.kernel);
        let Some(mut location) = own.max_by_key(|found| base_of(found) == base) else {
            return Err(LocateError::NoMatch(notes.into_iter().next()));
        };
        location.address = base.map(|base| VirtualPc(base.wrapping_add(location.offset.0)));
        location.notes.append(&mut notes);
        Ok(Located { location, ..known })
    }

    /// `line` is `FILE:LINE`.
    pub fn line(&mut self, line: &str) -> Result<LineMatches, Failure> {
        let mut all = LineMatches::default();
        for image in &self.facts.images {
            let Some((binary, Format::Cubin)) = self.debuggers_copy(image) else {
                all.lost += 1;
                continue;
            };
            let subject = Subject { binary, options: self.options.clone(), ..Subject::default() };
            let answer = self.map(&subject, line.to_owned())?;
            let located =
                |location| Located { location, from_disk: None, subject: subject.clone() };
            let loaded = answer.matches.into_iter().filter(|found| found.address.is_some());
            all.found.extend(loaded.map(located));
            all.notes.extend(answer.notes);
        }
        all.found.sort_by_key(|found| found.location.address);
        all.found.dedup_by_key(|found| found.location.address);
        Ok(all)
    }

    /// A file that gdb has read. If it has been deleted from the temporary folder, this is gdb's
    /// open descriptor for it.
    fn debuggers_copy(&self, named: &Path) -> Option<(PathBuf, Format)> {
        let still_open = || {
            let mut deleted = named.as_os_str().to_owned();
            deleted.push(" (deleted)");
            let mut open = self.debugger.open_files().into_iter();
            open.find_map(|(link, target)| (target == Path::new(&deleted)).then_some(link))
        };
        let file = if named.exists() { named.to_owned() } else { still_open()? };
        let format = Binary::open(&file).ok()?.format();
        Some((file, format))
    }

    /// The instruction `back` bytes before the address.
    fn instruction(
        &mut self,
        subject: &Subject,
        kernel: &str,
        address: &Address,
        symbol: &InfoSymbol,
        back: u64,
    ) -> Result<Location, LocateError> {
        let is_named = |found: &Location| found.kernel == kernel;
        let pc = address.inside().0.wrapping_sub(back);
        // Names can repeat in a linked image, so the address goes first.
        if subject.query.image.is_none() {
            let answer = self.map(subject, format!("{pc:#x}")).map_err(LocateError::Daemon)?;
            let is_there = |found: &Location| is_named(found) && found.address.is_some();
            if let Some(location) = answer.matches.into_iter().find(is_there) {
                return Ok(location);
            }
        }
        let mut subject = subject.clone();
        subject.query.kernel = Some(kernel.to_owned());
        let offset = symbol.offset.0.saturating_sub(back);
        let Answer { mut matches, notes, .. } =
            self.map(&subject, format!("{}+{offset}", symbol.name)).map_err(LocateError::Daemon)?;
        matches.retain(is_named);
        if matches.len() > 1 {
            return Err(LocateError::Ambiguous(subject.binary));
        }
        let mut location =
            matches.pop().ok_or_else(|| LocateError::NoMatch(notes.into_iter().next()))?;
        let step = location.image.arch.instruction_size().unwrap_or(1);
        location.address = Some(VirtualPc(pc / step * step));
        Ok(location)
    }

    /// A whole location for each row of the context.
    pub fn neighbours(&mut self, located: &Located) -> Result<Vec<Location>, Failure> {
        let Located { location: centre, subject, .. } = located;
        let mut all = Vec::new();
        for row in centre.context.iter().filter(|row| row.offset != centre.offset) {
            let mut matches = self.map(subject, row.offset.to_string())?.matches;
            matches.sort_by_key(|found| base_of(found) != base_of(centre));
            all.extend(matches.into_iter().next());
        }
        all.push(centre.clone());
        all.sort_by_key(|location| location.offset);
        Ok(all)
    }

    fn map(&mut self, subject: &Subject, pc: String) -> Result<Answer, Failure> {
        let mut answer: Answer = self.client.ask(&Request::Map { pc, subject: subject.clone() })?;
        // The name of the debugger's copy is noise, and differs on every run.
        let copy = subject.binary.file_name().and_then(|name| name.to_str());
        let Some(copy) = copy.filter(|_| subject.query.image.is_none()) else { return Ok(answer) };
        for Location { image, ptx, .. } in &mut answer.matches {
            image.name = format!("loaded.{}.cubin", image.arch);
            if let Some(ptx) =
                ptx.as_mut().filter(|ptx| ptx.file.strip_suffix(".ptx") == Some(copy))
            {
                ptx.file = format!("loaded.{}.ptx", image.arch);
            }
        }
        Ok(answer)
    }
}
