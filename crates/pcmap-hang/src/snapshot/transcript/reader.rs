//! Picks what a snapshot needs out of cuda-gdb's output, line by line.

use std::path::PathBuf;
use std::sync::LazyLock;

use pcmap_core::internal::parse_hex;
use pcmap_core::{Arch, SymbolOffset, VirtualPc};
use regex::{Captures, Regex};

use super::{Exception, Kernel, Thread, ThreadRow, Transcript, Triple, WarpRow};
use crate::snapshot::{Device, Landmark};

/// What earlier lines say of the next ones.
#[derive(Debug, Default)]
pub struct Context {
    command: String,
    focus: Option<Thread>,
    kernel: u32,
    device: u32,
    sm: Option<u32>,
    function: Option<String>,
    table: Option<TableKind>,
    /// The next row of threads starts its kernel's table anew.
    is_new_table: bool,
    /// A dump names the thread before its exception, and a live session after it.
    follows_exception: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum TableKind {
    Threads,
    Warps,
}

type Reader = fn(&mut Transcript, &Captures<'_>) -> Option<()>;

/// The most frequent lines come first. In a pattern, `XYZ` is a triple and `HEX` a number.
static READERS: LazyLock<Vec<(Regex, Reader)>> = LazyLock::new(|| {
    let readers: [(&str, Reader); 21] = [
        (r"(\*)? *(XYZ) +(XYZ) +(XYZ) +(XYZ) +(\d+) +(HEX)(.*)", Transcript::thread_run),
        (r"(\*)? *(\d+) +(HEX) +(HEX) +(HEX) +(\d+) +(XYZ) +(XYZ)", Transcript::warp),
        (r"(\*)? *(XYZ) +(XYZ) +(HEX) +\d+ +\d+ +\d+ +\d+(.*)", Transcript::thread),
        (r"^Kernel (\d+) *$", Transcript::kernel_heading),
        (r"^Device (\d+) SM (\d+) *$", Transcript::sm_heading),
        (r"BlockIdx +ThreadIdx .*PC|Wp +Active Lanes Mask", Transcript::table_heading),
        (r"^(?:\(cuda-gdb\) *)+(.*)|^\+(info .*)", Transcript::command),
        (r"^(?:Quit|\.\.\.|\[\.\.\.\]|\.\.\..*\.\.\.) *$|--Quit|paging--q *$", Transcript::cut),
        (r"^No CUDA (?:threads|kernels|[Ww]arps)\.", Transcript::idle),
        (
            r"^[* ]*(\d+) +(?:-|\d+) +(\d+) +(\d+) +([A-Za-z]+) +0x([0-9a-f]+) +(XYZ) +(XYZ) +(.*)",
            Transcript::kernel,
        ),
        (
            r"^[* ]*(\d+) +(?:[0-9a-f]+:[0-9a-f:.]+ +)?(.*?) +\S+ +sm_(\d+)[af]? +(\d+) +(\d+) +32 ",
            Transcript::device,
        ),
        (
            r"focus (?:set )?to CUDA kernel (\d+), grid (\d+), .*?block (XYZ), thread (XYZ), device (\d+)",
            Transcript::focus,
        ),
        (r"^(?:#\d+ +)?(?:HEX in )?(.+?)<<<(XYZ),(XYZ)>>>", Transcript::kernel_frame),
        (r"^Dump of assembler code for function (.+):", Transcript::listing_heading),
        (
            r"^[*=> ]*(HEX) <(.*?)(?:\+(\d+))?>: +(?:@!?U?P\w+ +)?([A-Z][A-Z0-9_]*\b)?",
            Transcript::instruction,
        ),
        (r"^\$\d+ = .*?(HEX) <(.+?)(?:\+(\d+))?> *$", Transcript::instruction),
        (r"^(.+?)(?: \+ (\d+))? in section \.text\.(\S+)(?: of (.+?))? *$", Transcript::symbol),
        (
            r"^CUDA Exception: *(.+?) *$|signal CUDA_EXCEPTION_\d+, (.+?)\.? *$",
            Transcript::exception_name,
        ),
        (r"signal SIGTRAP, ", Transcript::trap),
        (r"exception was triggered at PC (HEX)", Transcript::error_pc),
        (r"^\d+ +HEX +(.*/cuda-dbg/.*?) *$", Transcript::image_file),
    ];
    let compile = |(pattern, reader): (&str, Reader)| {
        let pattern = pattern.replace("XYZ", r"\(\d+, ?\d+, ?\d+\)").replace("HEX", "0x[0-9a-f]+");
        (Regex::new(&pattern.replace(r"\d", "[0-9]")).expect("the pattern is valid"), reader)
    };
    readers.into_iter().map(compile).collect()
});

fn triple(text: &str) -> Option<Triple> {
    let mut parts = text.trim_matches(['(', ')']).split(',').map(|part| part.trim().parse().ok());
    Some([parts.next()??, parts.next()??, parts.next()??])
}

fn address(text: &str) -> Option<VirtualPc> {
    parse_hex(text).map(VirtualPc)
}

/// `relax(out=0x7f00, n=4)` without its arguments, which no symbol has.
fn without_arguments(invocation: &str) -> String {
    let invocation = invocation.trim();
    let mut depth = 0;
    let opens = |&(_, character): &(usize, char)| {
        depth += i64::from(character == ')') - i64::from(character == '(');
        depth == 0
    };
    let start = invocation.char_indices().rev().find(opens).filter(|found| found.1 == '(');
    invocation[..start.map_or(invocation.len(), |(at, _)| at)].to_owned()
}

impl Transcript {
    pub fn read_line(&mut self, line: &str) {
        let mut matches =
            READERS.iter().filter_map(|(pattern, read)| Some((pattern.captures(line)?, read)));
        // A number too large to be cuda-gdb's spoils its row.
        if let Some((found, read)) = matches.next()
            && read(self, &found).is_none()
        {
            self.mark_partial();
        }
    }

    pub fn has_table(&self) -> bool {
        self.is_idle || !self.threads.is_empty() || !self.warps.rows.is_empty()
    }

    /// The thread that cuda-gdb last said it was looking at.
    pub fn thread_in_focus(&self) -> Option<Thread> {
        self.context.focus
    }

    fn mark_partial(&mut self) {
        let is_partial = match self.context.table {
            Some(TableKind::Threads) => {
                self.threads.get_mut(&self.context.kernel).map(|table| &mut table.is_partial)
            }
            Some(TableKind::Warps) => Some(&mut self.warps.is_partial),
            None => None,
        };
        is_partial.into_iter().for_each(|is_partial| *is_partial = true);
    }

    /// Whether the command, if it was echoed, picks out only some blocks or threads.
    fn is_filtered(&self) -> bool {
        let words = Vec::from_iter(self.context.command.split_whitespace());
        let narrows = |pair: &[&str]| {
            ["block", "thread", "sm", "warp", "lane", "breakpoint"].contains(&pair[0])
                && !["any", "all"].contains(&pair[1])
        };
        words.get(3..).is_some_and(|filters| filters.windows(2).any(narrows))
    }

    fn command(&mut self, found: &Captures<'_>) -> Option<()> {
        self.context.command = found.get(1).or(found.get(2))?.as_str().trim().to_owned();
        (self.context.table, self.context.follows_exception) = (None, false);
        // Piped commands are not echoed, so their output starts on the prompt's line.
        found.get(1).inspect(|rest| self.read_line(rest.as_str()));
        Some(())
    }

    fn cut(&mut self, _: &Captures<'_>) -> Option<()> {
        self.mark_partial();
        Some(())
    }

    fn idle(&mut self, _: &Captures<'_>) -> Option<()> {
        self.is_idle = true;
        Some(())
    }

    fn table_heading(&mut self, found: &Captures<'_>) -> Option<()> {
        (self.context.is_new_table, self.context.follows_exception) = (true, false);
        self.context.table = Some(TableKind::Threads);
        if found[0].starts_with("Wp") {
            self.context.table = Some(TableKind::Warps);
            self.warps.start_anew(self.is_filtered());
        }
        Some(())
    }

    fn kernel_heading(&mut self, found: &Captures<'_>) -> Option<()> {
        (self.context.kernel, self.context.is_new_table) = (found[1].parse().ok()?, true);
        Some(())
    }

    fn sm_heading(&mut self, found: &Captures<'_>) -> Option<()> {
        (self.context.device, self.context.sm) = (found[1].parse().ok()?, found[2].parse().ok());
        Some(())
    }

    fn thread_run(&mut self, found: &Captures<'_>) -> Option<()> {
        let (first, last) =
            ((triple(&found[2])?, triple(&found[3])?), (triple(&found[4])?, triple(&found[5])?));
        let row = ThreadRow { first, last, count: found[6].parse().ok()?, pc: address(&found[7])? };
        self.add_line(row.pc, &found[8]);
        self.add_threads(row, found.get(1).is_some());
        Some(())
    }

    /// A row under `set cuda coalescing off`.
    fn thread(&mut self, found: &Captures<'_>) -> Option<()> {
        let only = (triple(&found[2])?, triple(&found[3])?);
        let row = ThreadRow { first: only, last: only, count: 1, pc: address(&found[4])? };
        self.add_line(row.pc, &found[5]);
        self.add_threads(row, found.get(1).is_some());
        Some(())
    }

    /// `columns` are Filename and Line, which read `n/a 0` in code without lines.
    fn add_line(&mut self, pc: VirtualPc, columns: &str) {
        if let Some((path, line)) = columns.trim().rsplit_once(' ')
            && let Ok(line @ 1..) = line.parse::<u32>()
        {
            let name = path.trim_end().rsplit(['/', '\\']).next().unwrap_or(path);
            self.lines.entry(pc).or_insert_with(|| (name.to_owned(), line));
        }
    }

    fn add_threads(&mut self, row: ThreadRow, is_focus: bool) {
        let (kernel, is_partial) = (self.context.kernel, self.is_filtered());
        self.marked_pc = is_focus.then_some(row.pc).or(self.marked_pc);
        self.context.table = Some(TableKind::Threads);
        let table = self.threads.entry(kernel).or_default();
        // A look at a few threads does not replace a whole table.
        if is_partial && !table.is_partial && !table.rows.is_empty() {
            return;
        }
        if std::mem::take(&mut self.context.is_new_table) {
            table.start_anew(is_partial);
        }
        table.rows.push(row);
    }

    fn warp(&mut self, found: &Captures<'_>) -> Option<()> {
        let mask = |text| parse_hex(text)?.try_into().ok();
        let (kernel, block, thread) =
            (found[6].parse().ok()?, triple(&found[7])?, triple(&found[8])?);
        let row = WarpRow {
            device: self.context.device,
            sm: self.context.sm,
            slot: found[2].parse().ok()?,
            active: mask(&found[3])?,
            diverged: mask(&found[4])?,
            pc: address(&found[5])?,
            first_active: Thread { kernel, block, thread },
        };
        self.marked_pc = self.marked_pc.or(found.get(1).map(|_| row.pc));
        self.context.table = Some(TableKind::Warps);
        self.warps.rows.push(row);
        Some(())
    }

    fn kernel(&mut self, found: &Captures<'_>) -> Option<()> {
        let digits = found[5].chars().filter_map(|digit| digit.to_digit(16));
        let kernel = Kernel {
            device: found[2].parse().ok()?,
            grid: found[3].parse().ok(),
            is_pending: &found[4] != "Active",
            sms: Some(digits.map(u32::count_ones).sum()),
            grid_dim: triple(&found[6]),
            block_dim: triple(&found[7]),
            name: Some(without_arguments(&found[8]))
                .filter(|name| !name.is_empty() && name != "??"),
        };
        self.kernels.insert(found[1].parse().ok()?, kernel);
        Some(())
    }

    fn device(&mut self, found: &Captures<'_>) -> Option<()> {
        let device = Device {
            id: found[1].parse().ok()?,
            name: Some(found[2].to_owned()),
            arch: Some(Arch::new(found[3].parse().ok()?, None)),
            sms: found[4].parse().ok(),
            warps_per_sm: found[5].parse().ok(),
        };
        self.devices.insert(device.id, device);
        Some(())
    }

    fn focus(&mut self, found: &Captures<'_>) -> Option<()> {
        let focus = Thread {
            kernel: found[1].parse().ok()?,
            block: triple(&found[3])?,
            thread: triple(&found[4])?,
        };
        (self.context.focus, self.context.kernel) = (Some(focus), focus.kernel);
        let kernel = self.kernels.entry(focus.kernel).or_default();
        (kernel.grid, kernel.device) = (found[2].parse().ok(), found[5].parse().ok()?);
        if let Some(exception) = self.exception.as_mut().filter(|_| self.context.follows_exception)
        {
            exception.thread = Some(focus);
        }
        self.context.follows_exception = false;
        Some(())
    }

    fn kernel_frame(&mut self, found: &Captures<'_>) -> Option<()> {
        self.context.follows_exception = false;
        let kernel = self
            .kernels
            .entry(self.context.focus.map_or(self.context.kernel, |focus| focus.kernel))
            .or_default();
        kernel.name.get_or_insert_with(|| without_arguments(&found[1]));
        (kernel.grid_dim, kernel.block_dim) = (triple(&found[2]), triple(&found[3]));
        Some(())
    }

    fn listing_heading(&mut self, found: &Captures<'_>) -> Option<()> {
        self.context.function = Some(found[1].to_owned());
        Some(())
    }

    fn instruction(&mut self, found: &Captures<'_>) -> Option<()> {
        let symbol = Some(found[2].to_owned()).filter(|symbol| !symbol.is_empty());
        let Some(symbol) = symbol.or_else(|| self.context.function.clone()) else {
            return Some(());
        };
        self.landmarks.push(Landmark {
            address: address(&found[1])?,
            symbol,
            offset: SymbolOffset(
                found.get(3).map_or(Some(0), |digits| digits.as_str().parse().ok())?,
            ),
            opcode: found.get(4).map(|opcode| opcode.as_str().to_owned()),
        });
        Some(())
    }

    fn symbol(&mut self, found: &Captures<'_>) -> Option<()> {
        let file = found.get(4).map(|file| PathBuf::from(file.as_str()));
        self.image_files.extend(file.filter(|file| !self.image_files.contains(file)));
        let offset =
            SymbolOffset(found.get(2).map_or(Some(0), |digits| digits.as_str().parse().ok())?);
        let is_callee = found[1].starts_with('$') || found[1].contains(" [clone ");
        let symbol = found[if is_callee { 1 } else { 3 }].to_owned();
        let command = std::mem::take(&mut self.context.command);
        let argument = command.rsplit_once("info symbol").map(|(_, argument)| argument.trim());
        match argument.map(|argument| (argument, argument.strip_prefix("0x").and_then(address))) {
            Some((_, Some(address))) => {
                self.landmarks.push(Landmark { address, symbol, offset, opcode: None })
            }
            None | Some(("$pc", _)) => {
                self.symbols_of_focus.push((self.context.focus, symbol, offset))
            }
            Some(_) => {}
        }
        Some(())
    }

    /// A row of `maintenance info bfds`.
    fn image_file(&mut self, found: &Captures<'_>) -> Option<()> {
        let file = Some(PathBuf::from(&found[1]));
        self.image_files.extend(file.filter(|file| !self.image_files.contains(file)));
        Some(())
    }

    fn exception(&mut self) -> &mut Exception {
        self.context.follows_exception = true;
        self.exception
            .get_or_insert(Exception { thread: self.context.focus, ..Exception::default() })
    }

    fn exception_name(&mut self, found: &Captures<'_>) -> Option<()> {
        let name = found.get(1).or(found.get(2))?.as_str().to_lowercase();
        let scope = ["warp ", "lane ", "device "].iter().find_map(|scope| name.strip_prefix(scope));
        self.exception().name = Some(scope.unwrap_or(&name).to_owned());
        Some(())
    }

    /// The host gets SIGTRAP too, so it counts only once a GPU thread is named for it.
    fn trap(&mut self, _: &Captures<'_>) -> Option<()> {
        self.exception().is_stop = true;
        Some(())
    }

    fn error_pc(&mut self, found: &Captures<'_>) -> Option<()> {
        self.exception().error_pc = address(&found[1]);
        Some(())
    }
}
