//! What the gdb script pipes to us: `@name value` lines, each followed by gdb's own output.

use std::path::PathBuf;

use pcmap_core::VirtualPc;
use pcmap_core::internal::text::clean;
use pcmap_core::internal::{InfoSymbol, parse_hex};

use crate::forms::{self, Device, State};
use crate::record::Record;

#[derive(Debug, PartialEq, Eq)]
pub enum Question {
    Where,
    Backtrace,
    /// Instructions on each side.
    List(usize),
    Stop,
    /// What the user typed after `pcmap-with`.
    With(String),
    /// cuda-gdb's tables. `None` if they list no thread.
    Hang(Option<String>),
    Hooks(StopHook),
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
        "@where" => Question::Where,
        "@backtrace" => Question::Backtrace,
        "@stop" => Question::Stop,
        "@list" => Question::List(value.parse().map_err(|_| Malformed::Count)?),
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
        } else {
            facts.take(part, line);
        }
    }
    Ok((question, facts))
}

impl Facts {
    fn take(&mut self, part: &str, line: &str) {
        match (part, self.addresses.last_mut()) {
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
        assert_eq!(question, Question::List(4));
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

    #[test]
    fn anything_else_is_refused() {
        for text in ["", "hello\n", "@list -1\n", "@where\n@address zz 0\n"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
