//! What the gdb script pipes to us: `@name value` lines, each followed by gdb's own output.

use std::path::PathBuf;

use pcmap_core::VirtualPc;
use pcmap_core::internal::text::clean;
use pcmap_core::internal::{InfoSymbol, parse_hex};

use crate::forms::{self, Device, State, lazy_pattern};
use crate::record::{Record, Thread, Triple};

#[derive(Debug, PartialEq, Eq)]
pub enum Question {
    /// What the user typed after a command. The script's next question may be about it.
    Typed(TypedAfter, String),
    Where,
    /// The typed offset, in the kernel of the address.
    Offset,
    /// The typed source line.
    Line,
    Backtrace,
    /// Instructions on each side, unless they are the usual number.
    List(Option<usize>),
    ListTyped,
    Arguments,
    /// At the typed source line.
    Break,
    /// [`Self::Where`], with a new command for rebuilding.
    Rebuilt,
    Stop,
    /// What the user typed after `pcmap-with`.
    With(String),
    /// The report on the dump that the debugger has open.
    Dump,
    /// cuda-gdb's tables. `None` if they list no thread.
    Hang(Option<String>),
    Hooks(StopHook),
    /// One digit of the numbers that the last answer left for the script.
    Digit(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TypedAfter {
    Pcmap,
    List,
    Break,
    Rebuild,
}

/// gdb's `hook-stop`, of which there can be only one.
#[derive(Debug, PartialEq, Eq)]
pub enum StopHook {
    Undefined,
    CallsPcmap,
    Foreign,
}

/// What is wrong with the script's output.
#[derive(Debug, PartialEq, Eq)]
pub enum Malformed {
    /// It may be another release's script.
    UnknownQuestion,
    Count,
    Address,
}

#[derive(Debug, Default)]
pub struct Facts {
    pub executable: Option<PathBuf>,
    pub source_map: Vec<(PathBuf, PathBuf)>,
    pub addresses: Vec<Address>,
    pub depth: Depth,
    pub libraries: Vec<PathBuf>,
    /// The 90 of `sm_90`, for the device in focus.
    pub arch: Option<u32>,
    /// Whether the debugger has a GPU core dump open, and no live process.
    pub is_dump: bool,
    /// The debugger's copies of the loaded modules.
    pub images: Vec<PathBuf>,
    pub focus: Option<Focus>,
    /// That of the warp in focus.
    pub fault: Option<Fault>,
    /// The exception that stopped the process, in whichever warp.
    pub signal: Option<String>,
    /// Whether SIGTRAP stopped it.
    pub is_trap: bool,
    /// The launch's parameter memory, if it was asked for. Empty if it can't be read.
    pub parameters: Option<Vec<u8>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Focus {
    pub thread: Thread,
    pub grid: Option<u64>,
    pub device: u32,
}

#[derive(Debug, Default)]
pub struct Fault {
    /// The error PC.
    pub address: Address,
    /// In lower case, as in "illegal address".
    pub exception: Option<String>,
    /// The first thread that has the exception, or else the warp's first active one.
    pub thread: Option<Triple>,
}

/// How much the script has told. Each step is slower.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Depth {
    #[default]
    Symbols,
    OneInstruction,
    /// Also the libraries and the device.
    WholeFunctions,
}

#[derive(Debug, Default)]
pub struct Address {
    pub pc: VirtualPc,
    pub is_return: bool,
    /// Of [`Self::inside`].
    pub symbol: Option<InfoSymbol>,
    /// The debugger's instructions, as many as the [`Depth`] says.
    pub code: Vec<(VirtualPc, String)>,
    /// gdb's frame for a function that is inlined into the next frame's.
    pub is_inlined: bool,
}

impl Address {
    /// A byte of the instruction that is meant. For a return address, that is the call.
    pub fn inside(&self) -> VirtualPc {
        VirtualPc(self.pc.0.wrapping_sub(self.is_return.into()))
    }
}

pub fn parse(text: &str) -> Result<(Question, Facts), Malformed> {
    let (first, rest) = text.split_once('\n').unwrap_or((text, ""));
    let (name, value) = first.split_once(' ').unwrap_or((first, ""));
    let (rest, transcript) = rest.split_once("\n@transcript\n").unwrap_or((rest, ""));
    let question = match name {
        "@hang" => Question::Hang(transcript.contains("BlockIdx").then(|| transcript.to_owned())),
        "@dump" => Question::Dump,
        "@where" => Question::Where,
        "@offset" => Question::Offset,
        "@line" => Question::Line,
        "@backtrace" => Question::Backtrace,
        "@arguments" => Question::Arguments,
        "@break" => Question::Break,
        "@rebuilt" => Question::Rebuilt,
        "@stop" => Question::Stop,
        "@list" if value.is_empty() => Question::List(None),
        "@list" => Question::List(Some(value.parse().map_err(|_| Malformed::Count)?)),
        "@list-typed" => Question::ListTyped,
        "@digit" => Question::Digit(rest.trim().parse().map_err(|_| Malformed::UnknownQuestion)?),
        "@typed" => return Ok((typed(value)?, Facts::default())),
        "@with" => return Ok((Question::With(value.trim().to_owned()), Facts::default())),
        "@hooks" => return Ok((Question::Hooks(stop_hook(rest)), Facts::default())),
        _ => return Err(Malformed::UnknownQuestion),
    };
    let (mut facts, mut part) = (Facts::default(), "");
    for line in rest.lines() {
        if let Some(value) = line.strip_prefix("@address ") {
            let (pc, returns) = value.split_once(' ').unwrap_or((value, "0"));
            let pc = VirtualPc(parse_hex(pc).ok_or(Malformed::Address)?);
            facts.addresses.push(Address { pc, is_return: returns == "1", ..Address::default() });
            part = "@address";
        } else if let Some(depth) = line.strip_prefix("@depth ") {
            facts.depth = match depth {
                "0" => Depth::Symbols,
                "1" => Depth::OneInstruction,
                _ => Depth::WholeFunctions,
            };
        } else if line.starts_with('@') {
            part = line;
            match part {
                "@fault" => facts.fault = Some(Fault::default()),
                "@parameters" => facts.parameters = Some(Vec::new()),
                _ => {}
            }
        } else {
            facts.take(part, line);
        }
    }
    // The error PC is the last address.
    if let Some(fault) = &mut facts.fault {
        fault.address = facts.addresses.pop().ok_or(Malformed::Address)?;
    }
    Ok((question, facts))
}

fn typed(text: &str) -> Result<Question, Malformed> {
    let (command, words) = text.split_once(' ').unwrap_or((text, ""));
    let command = match command {
        "pcmap" => TypedAfter::Pcmap,
        "list" => TypedAfter::List,
        "break" => TypedAfter::Break,
        "rebuild" => TypedAfter::Rebuild,
        _ => return Err(Malformed::UnknownQuestion),
    };
    Ok(Question::Typed(command, words.trim().to_owned()))
}

impl Fault {
    /// A row of `info cuda lanes`.
    fn take_lane(&mut self, line: &str) -> Option<()> {
        let row = lazy_pattern!(r" (active|divergent) +\S+ +\((\d+),(\d+),(\d+)\)(.*)");
        let found = row.captures(line.as_bytes()).filter(|_| self.exception.is_none())?;
        let [state, x, y, z, name] = found.extract().1.map(|it| str::from_utf8(it).unwrap_or(""));
        let name = Some(name.trim()).filter(|name| !matches!(*name, "" | "None"));
        if name.is_some() || state == "active" && self.thread.is_none() {
            self.thread = Some([x.parse().ok()?, y.parse().ok()?, z.parse().ok()?]);
            self.exception = name.map(forms::exception_name);
        }
        Some(())
    }
}

impl Facts {
    /// The lines with which cuda-gdb announced the fault. Its tables don't show one.
    pub fn announcement(&self) -> String {
        let own = self.fault.as_ref().and_then(|fault| fault.exception.as_ref());
        let name = own.or(self.signal.as_ref());
        let mut text = name.map(|name| format!("CUDA Exception: {name}\n")).unwrap_or_default();
        let Some(fault) = &self.fault else { return text };
        if self.is_trap && name.is_none() {
            text += "It stopped with signal SIGTRAP, Trace/breakpoint trap.\n";
        }
        text += &format!("The exception was triggered at PC {}\n", fault.address.pc);
        if let Some((Focus { thread, grid, device }, [x, y, z])) = self.focus.zip(fault.thread) {
            let (kernel, grid, [bx, by, bz]) = (thread.kernel, grid.unwrap_or(0), thread.block);
            text += &format!(
                "[Switching focus to CUDA kernel {kernel}, grid {grid}, block ({bx},{by},{bz}), \
                 thread ({x},{y},{z}), device {device}]\n"
            );
        }
        text
    }

    fn take(&mut self, part: &str, line: &str) {
        match (part, self.addresses.last_mut()) {
            ("@program", _) if line.contains("CUDA core dump file:") => self.is_dump = true,
            ("@program", _) if self.executable.is_none() => self.executable = executable(line),
            ("@libraries", _) => {
                self.libraries.extend(line.find(" /").map(|at| line[at + 1..].into()))
            }
            ("@substitutions", _) => self.source_map.extend(substitution(line)),
            ("@devices", _) => {
                if let Some(State::Device(Device { arch, is_focus: true, .. })) = State::parse(line)
                {
                    self.arch = Some(arch.number());
                }
            }
            ("@images", _) => {
                if let Some(State::ImageFile(file)) = State::parse(line) {
                    self.images.push(file);
                }
            }
            ("@focus", _) => {
                let announced = State::parse(&format!("focus to CUDA {line}"));
                if let Some(State::Focus { thread, grid, device }) = announced {
                    self.focus = Some(Focus { thread, grid, device });
                }
            }
            ("@signal", _) => match State::parse(line) {
                Some(State::Exception(name)) => self.signal = Some(name),
                Some(State::Trap) => self.is_trap = true,
                _ => {}
            },
            ("@fault", _) => _ = self.fault.as_mut().and_then(|fault| fault.take_lane(line)),
            ("@parameters", _) => {
                self.parameters.get_or_insert_default().extend(u8::from_str_radix(line, 16).ok());
            }
            ("@address", Some(address)) if address.symbol.is_none() => {
                address.symbol = InfoSymbol::parse(line);
            }
            ("@code", Some(address)) => address.code.extend(instruction(line)),
            ("@frame", Some(address)) => {
                address.is_inlined |= line.trim_start().starts_with("inlined into frame");
            }
            _ => {}
        }
    }
}

/// `Symbols from "/bin/solver".`
fn executable(line: &str) -> Option<PathBuf> {
    Some(line.strip_prefix("Symbols from \"")?.strip_suffix("\".")?.into())
}

/// ``  `/build' -> `/src'.``
fn substitution(line: &str) -> Option<(PathBuf, PathBuf)> {
    let (old, new) = line.trim().strip_prefix('`')?.strip_suffix("'.")?.split_once("' -> `")?;
    Some((old.into(), new.into()))
}

/// A row with no instruction, such as a control word's, gets no text. gdb's errors are no rows.
fn instruction(line: &str) -> Option<(VirtualPc, String)> {
    let is_error = line.contains(":\tCannot ") || line.contains(":\tException ");
    match forms::gdb_record(&clean(line)).filter(|_| !is_error)? {
        Record::Row(row) => Some((VirtualPc(row.position), row.text)),
        Record::Pair(pair) => Some((VirtualPc(pair.address), String::new())),
        _ => None,
    }
}

/// `commands` is the output of `show user`.
fn stop_hook(commands: &str) -> StopHook {
    let Some((_, after)) = commands.split_once("User command \"hook-stop\":\n") else {
        return StopHook::Undefined;
    };
    let mut body = after.lines().take_while(|line| !line.starts_with("User command \""));
    if body.any(|line| line.trim() == "pcmap-on-stop") {
        StopHook::CallsPcmap
    } else {
        StopHook::Foreign
    }
}

#[cfg(test)]
mod tests {
    use pcmap_core::SymbolOffset;

    use super::*;

    #[test]
    fn paths_and_names_arrive_whole() {
        let text = "@list 4\n@program\nSymbols from \"/my work/a of b\".\n\
            @substitutions\nList of all source path substitution rules:\n  `/b c' -> `src'.\n\
            @address 7f00000000f0 1\n\
            $_Z1kv$_Z1fv + 47 in section .text._Z1kv of /t mp/x of y in section z/elf.o\n\
            @code\n=> 0x00007f00000000e0 <+32>:\tCALL.REL 0x10 \n@frame\n inlined into frame 1\n";
        let (question, facts) = parse(text).unwrap();
        assert_eq!(question, Question::List(Some(4)));
        assert_eq!(facts.executable, Some("/my work/a of b".into()));
        assert_eq!(facts.source_map, [("/b c".into(), "src".into())]);
        let [address] = &facts.addresses[..] else { panic!("{facts:?}") };
        let symbol = InfoSymbol {
            name: "$_Z1kv$_Z1fv".to_owned(),
            offset: SymbolOffset(47),
            section: ".text._Z1kv".to_owned(),
            file: Some("/t mp/x of y in section z/elf.o".into()),
        };
        assert_eq!(address.symbol, Some(symbol));
        assert_eq!((address.inside(), address.is_inlined), (VirtualPc(0x7f00_0000_00ef), true));
        assert_eq!(address.code, [(VirtualPc(0x7f00_0000_00e0), "CALL.REL 0x10".to_owned())]);
    }

    fn announcement(facts: &str) -> String {
        let focus = "@hang\n@focus\nkernel 2, grid 7, block (3,0,0), thread (32,0,0), device 1\n";
        parse(&format!("{focus}{facts}")).unwrap().1.announcement()
    }

    #[test]
    fn a_fault_is_the_thread_that_has_it_and_not_the_one_in_focus() {
        let text = announcement(
            "@fault\n*  0 divergent 0x00007f0000000010  (32,0,0)   None  \n   \
             1 active 0x00007f0000000060  (33,0,0)   None  \n   \
             2 active 0x00007f0000000060  (34,0,0) Lane Illegal Address \n\
             @address 7f0000000040 0\n",
        );
        let expected = "CUDA Exception: illegal address\n\
            The exception was triggered at PC 0x7f0000000040\n\
            [Switching focus to CUDA kernel 2, grid 7, block (3,0,0), thread (34,0,0), device 1]\n";
        assert_eq!(text, expected);
    }

    #[test]
    fn another_warps_fault_is_told_without_a_thread() {
        let stopped = |how| announcement(&format!("@signal\nIt stopped with signal {how}.\n"));
        assert_eq!(stopped("SIGTRAP, Trace/breakpoint trap"), "");
        assert_eq!(
            stopped("CUDA_EXCEPTION_6, Warp Misaligned Address"),
            "CUDA Exception: misaligned address\n"
        );
    }

    #[test]
    fn an_error_pc_with_no_exception_may_be_a_trap() {
        let signal = "It stopped with signal SIGTRAP, Trace/breakpoint trap.\n";
        let text = announcement(&format!("@fault\n@address 7f0000000040 0\n@signal\n{signal}"));
        assert!(text.starts_with(signal), "{text}");
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["", "hello\n", "@list -1\n", "@where\n@address zz 0\n"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
