//! The PCs that wait for later lines, and what each new line does for them.

use std::collections::{BTreeMap, HashMap};

use super::address::{self, PendingAddress};
use super::finding::Finding;
use super::origin::{Origin, Seen};
use super::process::{CurrentFunction, Process};
use super::report::PendingReport;
use super::search::Search;
use super::session::Anchor;
use super::window::WindowMatcher;
use crate::place::{Clue, Launch, Symbols};
use crate::record::{Address, Event, Heading, Record, Report, Role, Row};
use crate::remark::Remark;
use pcmap_core::internal::limits::{LOG_PROCESSES, LOOKAHEAD_LINES, WINDOW_ROWS};

/// The most lines between two rows of a window, or between a report's headline and its PC.
const LONGEST_GAP: u64 = 64;
/// The most bytes from one row of a window to the next: a control word or an unread row may lie between.
const WIDEST_STEP: u64 = 32;

#[derive(Debug)]
enum Kind {
    Address(PendingAddress),
    Report(PendingReport),
    Window { rows: Vec<Seen<Row>>, within: Option<CurrentFunction> },
}

#[derive(Debug)]
struct Pending {
    process: String,
    origin: Origin,
    kind: Kind,
    /// The next lines of its process may still belong to it, as rows or as frames.
    is_open: bool,
}

impl Pending {
    /// The last line that may bear on it.
    fn deadline(&self) -> u64 {
        match &self.kind {
            Kind::Window { rows, .. } if self.is_open => {
                rows.last().map_or(0, |row| row.origin.line) + LONGEST_GAP
            }
            _ => self.origin.line + LOOKAHEAD_LINES,
        }
    }
}

#[derive(Debug)]
pub struct Queue<'a> {
    pub symbols: Symbols<'a>,
    search: Search,
    processes: HashMap<String, Process>,
    /// In the order of the input.
    waiting: Vec<Pending>,
    /// By the byte that each goes after.
    pub answered: BTreeMap<u64, Finding>,
}

impl<'a> Queue<'a> {
    pub fn new(symbols: Symbols<'a>) -> Self {
        let (search, processes, waiting, answered) = Default::default();
        Self { symbols, search, processes, waiting, answered }
    }

    /// The byte of the input from which output must wait.
    pub fn waits_at(&self) -> Option<u64> {
        self.waiting.first().map(|pending| pending.origin.end)
    }

    /// Answers, with what is known by now, all that cannot wait until `line`.
    pub fn expire(&mut self, line: u64) {
        // In order of deadline, so that skipping many lines at once changes nothing.
        while let Some(due) =
            self.waiting.iter().map(Pending::deadline).min().filter(|&due| due < line)
        {
            self.answer_due_before(due + 1);
        }
    }

    pub fn answer_all(&mut self) {
        self.answer_due_before(u64::MAX);
    }

    fn answer_due_before(&mut self, line: u64) {
        // Windows first, since they anchor the rest.
        while let Some(due) = self
            .waiting
            .iter()
            .find(|it| it.is_open && matches!(it.kind, Kind::Window { .. }) && it.deadline() < line)
        {
            self.close(&due.process.clone());
        }
        self.answer(|pending| (pending.deadline() < line).then_some(false));
    }

    pub fn add(&mut self, name: String, Seen { what, origin }: Seen<Record>) {
        self.expire(origin.line);
        if self.processes.len() as u64 >= LOG_PROCESSES && !self.processes.contains_key(&name) {
            self.answer_all();
            self.processes.clear();
        }
        let kind = match what {
            Record::Row(row) => return self.add_row(name, Seen { what: row, origin }),
            Record::Heading(heading) => return self.add_heading(&name, heading, origin.line),
            Record::Address(address) => self.of_address(&name, address, origin.line),
            Record::Event(event) => return self.add_event(&name, &event, origin.line),
            Record::UnknownForm => {
                self.answered.insert(origin.end, Finding::unresolved(&origin, Remark::UnknownForm));
                return;
            }
            Record::Report(report) => match self.of_report(&name, report, origin.line) {
                Some(kind) => kind,
                None => return,
            },
            Record::Pair(pair) => {
                self.close(&name);
                let process = self.processes.entry(name.clone()).or_default();
                let found = address::pair(&self.symbols, process, &origin, &pair);
                self.answered.extend(found.map(|finding| (origin.end, finding)));
                return self.retry(&name);
            }
            Record::InfoSymbol(it) => {
                return self.add_offset(name, &origin, (Some(&it.name), it.offset.0, it.kernel()));
            }
            Record::Offset { symbol, offset } => {
                return self.add_offset(name, &origin, (symbol.as_deref(), offset, None));
            }
        };
        let (end, is_report) = (origin.end, matches!(kind, Kind::Report(_)));
        self.waiting.push(Pending { process: name.clone(), origin, kind, is_open: true });
        // A new frame can settle the report's lines above it, but no address.
        self.answer(|it| {
            let is_affected = is_report && it.process == name && matches!(it.kind, Kind::Report(_));
            (it.origin.end == end || is_affected).then_some(true)
        });
    }

    fn add_offset(&mut self, name: String, origin: &Origin, pc: (Option<&str>, u64, Option<&str>)) {
        self.close(&name);
        let process = self.processes.entry(name.clone()).or_default();
        let places = address::offset(&self.symbols, process, pc);
        let finding = match &places {
            Ok(places) => Finding::at(&self.symbols, origin, places, Vec::new()),
            Err(reason) => Finding::unresolved(origin, reason.clone()),
        };
        self.answered.insert(origin.end, finding);
        let anchor = process.session.add_symbol(places.unwrap_or_default(), origin.line);
        self.add_anchor(&name, anchor);
    }

    fn add_anchor(&mut self, name: &str, anchor: Option<Anchor>) {
        if let Some((address, places)) = anchor.filter(|(_, places)| !places.is_empty()) {
            let process = self.processes.entry(name.to_owned()).or_default();
            process.anchor(address, &address::loadable_at(address, places));
            self.retry(name);
        }
    }

    fn add_event(&mut self, name: &str, event: &Event, line: u64) {
        self.processes.entry(name.to_owned()).or_default().session.add_event(event, line);
        self.update_open_addresses(name, |earlier| match (event, earlier.role) {
            (Event::Signal(exception), Role::ErrorPc) => {
                earlier.clue.exception = Some(*exception);
                true
            }
            (Event::KernelFrame(kernel), Role::Frame(_) | Role::ErrorPc) => {
                earlier.clue.launch.get_or_insert(Launch { function: kernel.clone(), pc: None });
                earlier.is_surely_gpu = true;
                false
            }
            (Event::Focus, role) => role == Role::ErrorPc,
            (Event::Move | Event::Exception(_), _) => false,
            _ => true,
        });
    }

    /// `update` returns whether later lines may still belong to the address.
    fn update_open_addresses(&mut self, name: &str, update: impl Fn(&mut PendingAddress) -> bool) {
        let process = self.processes.entry(name.to_owned()).or_default();
        for pending in self.waiting.iter_mut().filter(|it| it.is_open && it.process == name) {
            let Kind::Address(address) = &mut pending.kind else { continue };
            pending.is_open = update(address);
            if address.is_surely_gpu {
                process.add_clue(&address.clue);
            }
        }
    }

    fn open_in(&mut self, name: &str) -> impl Iterator<Item = &mut Pending> {
        self.waiting.iter_mut().filter(move |pending| pending.is_open && pending.process == name)
    }

    fn of_address(&mut self, name: &str, mut address: Address, line: u64) -> Kind {
        let is_in_backtrace = |it: &mut Pending| matches!(it.kind, Kind::Address(_));
        if !self.open_in(name).all(is_in_backtrace) {
            self.close(name);
        }
        let session = &mut self.processes.entry(name.to_owned()).or_default().session;
        let (mut clue, role) = (Clue::from(&address), address.role);
        address.is_surely_gpu |= session.take_stop() && role == Role::Frame(0);
        match role {
            Role::Frame(level) => clue.depth = session.depth_of(level, clue.pc),
            Role::ErrorPc => clue.exception = session.take_exception(line),
            _ => {}
        }
        let anchor = session.add_address(&address, line);
        let Address { function, is_surely_gpu, .. } = address;
        let symbol = function.filter(|name| is_surely_gpu && self.symbols.named(name).is_ok());
        let launch = symbol.map(|function| Launch { function, pc: Some(clue.pc) });
        self.update_open_addresses(name, |earlier| {
            let is_caller = match (earlier.role, role) {
                (Role::ErrorPc, Role::Frame(_)) => true,
                (Role::Frame(inner), Role::Frame(outer)) => inner < outer,
                _ => false,
            };
            if is_caller {
                // A frame that a GPU frame called is on the GPU too.
                earlier.is_surely_gpu |= is_surely_gpu;
                earlier.clue.launch = launch.clone().or(earlier.clue.launch.take());
            }
            is_caller && (launch.is_none() || earlier.role != Role::ErrorPc)
        });
        self.add_anchor(name, anchor);
        Kind::Address(PendingAddress { clue, role, is_surely_gpu })
    }

    fn of_report(&mut self, name: &str, mut report: Report, line: u64) -> Option<Kind> {
        let is_in_report = |it: &mut Pending| matches!(it.kind, Kind::Report(_));
        if !report.is_caller || !self.open_in(name).all(is_in_report) {
            self.close(name);
        }
        for pending in self.open_in(name) {
            if let Kind::Report(inner) = &mut pending.kind {
                inner.add_caller(&report.function);
            }
        }
        let headline = self.processes.entry(name.to_owned()).or_default().access.take();
        if let Some((access, _)) =
            headline.filter(|(_, at)| !report.is_caller && line <= at + LONGEST_GAP)
        {
            report.access.get_or_insert(access);
            report.is_surely_gpu = true;
        }
        report.offset?;
        Some(Kind::Report(PendingReport { report, callers: Vec::new() }))
    }

    fn add_row(&mut self, name: String, row: Seen<Row>) {
        let Row { position, is_address, .. } = row.what;
        let within = &mut self.processes.entry(name.clone()).or_default().within;
        // The heading no longer holds once offsets start again, or a row names its own symbol.
        within.take_if(|within| {
            position < within.last_position
                || row.what.symbol.as_ref().is_some_and(|symbol| !symbol.name.is_empty())
        });
        let heading = within.clone();
        if let Some(within) = within {
            (within.is_at_entry, within.last_position) = (false, position);
        }
        let open = self.open_in(&name).find_map(|pending| match &mut pending.kind {
            Kind::Window { rows, .. } => Some(rows),
            _ => None,
        });
        let goes_on = |rows: &&mut Vec<Seen<Row>>| {
            let last = &rows[rows.len() - 1].what;
            (rows.len() as u64) < WINDOW_ROWS
                && last.is_address == is_address
                && position
                    .checked_sub(last.position)
                    .is_some_and(|step| (1..=WIDEST_STEP).contains(&step))
        };
        if let Some(rows) = open.filter(goes_on) {
            return rows.push(row);
        }
        self.close(&name);
        let (origin, kind) =
            (row.origin.clone(), Kind::Window { rows: vec![row], within: heading });
        self.waiting.push(Pending { process: name, origin, kind, is_open: true });
    }

    fn add_heading(&mut self, name: &str, heading: Heading, line: u64) {
        self.close(name);
        if heading == Heading::NewRun {
            self.answer(|pending| (pending.process == name).then_some(false));
        }
        let process = self.processes.entry(name.to_owned()).or_default();
        let within =
            |name, is_at_entry| Some(CurrentFunction { name, is_at_entry, last_position: 0 });
        match heading {
            Heading::Function(name) => process.within = within(name, false),
            Heading::ProfiledKernel(name) => process.within = within(name, true),
            Heading::EndOfFunction => process.within = None,
            Heading::Access(access) => process.access = Some((access, line)),
            Heading::WarpTable { has_physical_pcs } => process.has_physical_pcs = has_physical_pcs,
            Heading::NewRun => *process = Process::default(),
        }
    }

    /// Ends the window, backtrace or report that a process was printing.
    fn close(&mut self, name: &str) {
        let mut ends_window_or_report = false;
        for pending in self.open_in(name) {
            pending.is_open = false;
            ends_window_or_report |= !matches!(pending.kind, Kind::Address(_));
        }
        if ends_window_or_report {
            self.answer(|it| {
                (it.process == name && matches!(it.kind, Kind::Window { .. })).then_some(true)
            });
            self.retry(name);
        }
    }

    /// Tries a process's PCs again. Its reports have ended, so they wait no longer.
    fn retry(&mut self, name: &str) {
        self.answer(|it| (it.process == name).then_some(!matches!(it.kind, Kind::Report(_))));
    }

    /// Tries to answer each PC for which `can_wait` is `Some`. With `Some(false)` it leaves the queue anyway.
    fn answer(&mut self, can_wait: impl Fn(&Pending) -> Option<bool>) {
        let Self { symbols, search, processes, waiting, answered } = self;
        waiting.retain(|pending| {
            let Some(can_wait) = can_wait(pending) else { return true };
            let process = processes.entry(pending.process.clone()).or_default();
            let origin = &pending.origin;
            let findings = match &pending.kind {
                Kind::Address(it) => {
                    it.answer(symbols, process, origin, can_wait).map(|it| vec![it])
                }
                Kind::Report(it) => {
                    it.answer(symbols, process, origin, can_wait).map(|it| vec![it])
                }
                Kind::Window { rows, within } => {
                    WindowMatcher { symbols, search, process, within: within.as_ref(), can_wait }
                        .window(rows)
                }
            };
            let goes_on_waiting = findings.is_none() && can_wait;
            answered.extend(findings.into_iter().flatten().map(|finding| (finding.end, finding)));
            goes_on_waiting
        });
    }
}
