//! Gathers the records of cuda-gdb's output that a snapshot needs.

use std::path::PathBuf;

use pcmap_core::VirtualPc;
use pcmap_core::internal::{InfoSymbol, SymbolicAddress};
use pcmap_logs::forms::{self, Command, Ending, State};
use pcmap_logs::place::Clue;
use pcmap_logs::record::{FileLine, Heading, Pair, Record, Role, Shown, Thread, ThreadRow};

use super::{Exception, ListedWarp, Transcript};
use crate::snapshot::Device;

/// What earlier lines say of the next ones.
#[derive(Debug, Default)]
pub struct Context {
    command: Command,
    /// The transcript shows its commands.
    has_echo: bool,
    focus: Option<Thread>,
    kernel: u32,
    device: u32,
    sm: Option<u32>,
    function: Option<String>,
    table: Option<TableKind>,
    /// The next row of threads starts its kernel's table anew.
    is_new_table: bool,
    /// The next focus is the exception's thread. Only a dump names that thread before the exception.
    follows_exception: bool,
    /// The line above gave the last clue and its instruction.
    follows_instruction: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum TableKind {
    Threads,
    Warps,
}

impl Transcript {
    pub fn read_line(&mut self, mut line: &str) {
        // Half of a wrapped instruction would look like another build's.
        if std::mem::take(&mut self.context.follows_instruction)
            && Ending::InInstruction.may_go_on_in(line)
            && let Some(clue) = self.clues.last_mut()
        {
            clue.instruction = None;
        }
        if let Some((command, rest)) = Command::parse(line) {
            (self.context.command, line) = (command, rest);
            // The answers above were taken for `$pc`'s, but it seems that their questions are missing.
            if rest.starts_with("info ") && !std::mem::replace(&mut self.context.has_echo, true) {
                self.symbols_of_focus.clear();
            }
            (self.context.table, self.context.follows_exception) = (None, false);
        }
        if let Some(state) = State::parse(line) {
            self.add_state(state);
        } else if let Some(record) = forms::gdb_record(line) {
            self.add_record(record);
        }
    }

    pub fn has_table(&self) -> bool {
        self.is_idle || !self.threads.is_empty() || !self.warps.rows.is_empty()
    }

    /// The thread that cuda-gdb last said it was looking at.
    pub fn thread_in_focus(&self) -> Option<Thread> {
        self.context.focus
    }

    fn add_state(&mut self, state: State) {
        let context = &mut self.context;
        match state {
            State::Device(forms::Device { id, name, arch, sms, warps_per_sm, .. }) => {
                let device = Device { id, name: Some(name), arch: Some(arch), sms, warps_per_sm };
                self.devices.insert(id, device);
            }
            State::Kernel(number, kernel) => drop(self.kernels.insert(number, kernel)),
            State::KernelFrame { name, grid_dim, block_dim } => {
                context.follows_exception = false;
                let number = context.focus.map_or(context.kernel, |focus| focus.kernel);
                let kernel = self.kernels.entry(number).or_default();
                kernel.name.get_or_insert(name);
                (kernel.grid_dim, kernel.block_dim) = (grid_dim, block_dim);
            }
            State::Focus { thread, grid, device } => {
                (context.focus, context.kernel) = (Some(thread), thread.kernel);
                let kernel = self.kernels.entry(thread.kernel).or_default();
                (kernel.grid, kernel.device) = (grid, device);
                if std::mem::take(&mut context.follows_exception)
                    && let Some(exception) = &mut self.exception
                {
                    exception.thread = Some(thread);
                }
            }
            State::ThreadTable => self.start_table(TableKind::Threads),
            State::KernelHeading(kernel) => (context.kernel, context.is_new_table) = (kernel, true),
            State::SmHeading { device, sm } => (context.device, context.sm) = (device, sm),
            State::NoThreads => self.is_idle = true,
            State::Gap => self.mark_partial(),
            State::Exception(name) => self.exception().name = Some(name),
            State::Trap => self.exception().is_stop = true,
            State::ImageFile(file) => self.add_image_file(Some(file)),
        }
    }

    fn add_record(&mut self, record: Record) {
        match record {
            Record::Address(address) => match address.role {
                Role::Threads(Some(row)) => self.add_threads(row, address.line),
                Role::Warp(Some(warp)) => {
                    let Context { device, sm, .. } = self.context;
                    self.mark(warp.is_focus, warp.pc);
                    self.context.table = Some(TableKind::Warps);
                    self.warps.rows.push(ListedWarp { device, sm, warp });
                }
                Role::Threads(None) | Role::Warp(None) => self.mark_partial(),
                Role::ErrorPc => {
                    self.exception().error_pc = Some(VirtualPc(address.pc));
                    self.clues.push(Clue::from(&address));
                }
                Role::Frame(_) if address.is_surely_gpu => self.clues.push(Clue::from(&address)),
                Role::Frame(_) | Role::Register(_) | Role::Other => {}
            },
            Record::Row(row) if row.is_address => self.add_clue(Clue::from(&row)),
            Record::Pair(Pair { address, symbol, shown }) if shown != Shown::InText => {
                self.add_clue(Clue::symbolic(address, symbol));
            }
            Record::InfoSymbol(symbol) => self.add_symbol(symbol),
            Record::Heading(Heading::Function(name)) => self.context.function = Some(name),
            Record::Heading(Heading::EndOfFunction) => self.context.function = None,
            Record::Heading(Heading::WarpTable { .. }) => {
                self.start_table(TableKind::Warps);
                self.warps.start_anew(self.context.command == Command::Filtered);
            }
            _ => {}
        }
    }

    fn start_table(&mut self, kind: TableKind) {
        (self.context.is_new_table, self.context.follows_exception) = (true, false);
        self.context.table = Some(kind);
    }

    /// Once a focus is announced, a row's mark is about that thread and not the first.
    fn mark(&mut self, is_focus: bool, pc: VirtualPc) {
        if is_focus && self.context.focus.is_none() {
            self.marked_pc = Some(pc);
        }
    }

    fn mark_partial(&mut self) {
        match (self.context.table, self.threads.get_mut(&self.context.kernel)) {
            (Some(TableKind::Threads), Some(threads)) => threads.is_partial = true,
            (Some(TableKind::Warps), _) => self.warps.is_partial = true,
            _ => {}
        }
    }

    fn add_threads(&mut self, row: ThreadRow, line: Option<FileLine>) {
        if let Some(at) = line {
            self.lines.entry(row.pc).or_insert(at);
        }
        let is_partial = self.context.command == Command::Filtered;
        self.mark(row.is_focus, row.pc);
        self.context.table = Some(TableKind::Threads);
        let table = self.threads.entry(self.context.kernel).or_default();
        // A filtered table does not replace a whole one.
        if is_partial && !table.is_partial && !table.rows.is_empty() {
            return;
        }
        if std::mem::take(&mut self.context.is_new_table) {
            table.start_anew(is_partial);
        }
        table.rows.push(row);
    }

    /// An offset with no name is in the function of the last heading.
    fn add_clue(&mut self, mut clue: Clue) {
        if clue.function.is_none() && clue.offset.is_some() {
            clue.function.clone_from(&self.context.function);
        }
        self.context.follows_instruction = clue.instruction.is_some();
        self.clues.push(clue);
    }

    fn add_symbol(&mut self, answer: InfoSymbol) {
        // The section has a kernel's mangled name, and a callee has no section of its own.
        let is_callee = answer.name.starts_with('$') || answer.name.contains(" [clone ");
        let name = answer.kernel().filter(|_| !is_callee).unwrap_or(&answer.name).to_owned();
        let symbol = SymbolicAddress { name, offset: answer.offset };
        self.add_image_file(answer.file);
        let has_error_pc = self.exception.as_ref().is_some_and(|it| it.error_pc.is_some());
        match std::mem::take(&mut self.context.command) {
            Command::SymbolAt(address) => self.add_clue(Clue::symbolic(address.0, symbol)),
            Command::SymbolOf(expression) if expression == "$errorpc" => {
                // Each warp has its own.
                let focus = self.context.focus;
                if let Some(exception) = self.exception.as_mut().filter(|it| it.thread == focus) {
                    exception.symbol = Some(symbol);
                }
            }
            Command::SymbolOf(expression) if expression != "$pc" => {}
            // Its question was trimmed away, or may have been about the error PC.
            Command::Other | Command::Filtered if self.context.has_echo || has_error_pc => {}
            _ => self.symbols_of_focus.push((self.context.focus, symbol)),
        }
    }

    fn add_image_file(&mut self, file: Option<PathBuf>) {
        self.image_files.extend(file.filter(|file| !self.image_files.contains(file)));
    }

    fn exception(&mut self) -> &mut Exception {
        self.context.follows_exception = true;
        self.exception
            .get_or_insert(Exception { thread: self.context.focus, ..Exception::default() })
    }
}
