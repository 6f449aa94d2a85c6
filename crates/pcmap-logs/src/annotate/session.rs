//! What a debugger's `$pc` and `$errorpc` hold, since `info symbol` prints no address.

use pcmap_core::internal::CodeRef;
use pcmap_core::internal::limits::LOOKAHEAD_LINES;
use pcmap_sass::Exception;

use crate::place::Depth;
use crate::record::{Address, Event, Register, Role};

/// The most lines from a command to its answer, or from an exception to its PC. Other processes'
/// lines may lie between.
const LONGEST_ANSWER: u64 = 4;
const LONGEST_ANNOUNCEMENT: u64 = 64;

/// What has been seen of a register, in either order.
#[derive(Debug, Default)]
struct Value {
    address: Option<u64>,
    places: Vec<CodeRef>,
    line: u64,
}

#[derive(Debug, Default)]
pub struct Session {
    registers: [Value; 2],
    /// The last command, if it was `info symbol`, and its line.
    question: Option<(Event, u64)>,
    exception: Option<(Exception, u64)>,
    /// The last frame's level and address.
    frame: Option<(u32, u64)>,
    /// `$pc` may be that of an outer frame.
    has_selected_frame: bool,
    /// The next frame is where a GPU thread stopped.
    has_stopped: bool,
    /// The next focus is the thread that raised the exception.
    follows_error_pc: bool,
}

/// An address, and the instruction that is there in each image.
pub type Anchor = (u64, Vec<CodeRef>);

impl Session {
    pub fn add_event(&mut self, event: &Event, line: u64) {
        self.question = None;
        match event {
            Event::Exception(kind) => self.exception = kind.map(|kind| (kind, line)),
            Event::Focus if self.follows_error_pc => {
                self.registers[Register::Pc as usize] = Value::default();
                (self.follows_error_pc, self.has_stopped) = (false, true);
            }
            Event::Focus => *self = Self { has_stopped: true, ..Self::default() },
            Event::Move => {
                *self = Self { has_selected_frame: self.has_selected_frame, ..Self::default() };
            }
            Event::SelectFrame => {
                self.registers[Register::Pc as usize] = Value::default();
                self.has_selected_frame = true;
            }
            Event::SymbolAt(_) | Event::SymbolOf(_) => self.question = Some((event.clone(), line)),
            Event::Look | Event::Signal(_) | Event::KernelFrame(_) => {}
        }
    }

    /// The exception that was announced for an error PC on this line.
    pub fn take_exception(&mut self, line: u64) -> Option<Exception> {
        let (exception, announced) = self.exception.take()?;
        (line <= announced + LONGEST_ANNOUNCEMENT).then_some(exception)
    }

    /// Whether a frame on this line must be a GPU thread's.
    pub fn take_stop(&mut self) -> bool {
        std::mem::take(&mut self.has_stopped)
    }

    /// What a frame's address is, by the frame above it.
    pub fn depth_of(&mut self, level: u32, pc: u64) -> Depth {
        match self.frame.replace((level, pc)) {
            _ if level == 0 => Depth::Innermost,
            Some((0, inner)) if inner == pc => {
                self.frame = Some((0, pc));
                Depth::Innermost
            }
            Some((inner, other)) if inner + 1 == level && other != pc => Depth::Return,
            _ => Depth::Outer,
        }
    }

    pub fn add_address(&mut self, address: &Address, line: u64) -> Option<Anchor> {
        (self.question, self.follows_error_pc) = (None, address.role == Role::ErrorPc);
        self.has_stopped |= self.follows_error_pc;
        let register = match address.role {
            _ if !address.is_surely_gpu => return None,
            Role::ErrorPc => Register::ErrorPc,
            Role::Register(register) => register,
            Role::Frame(0) if !self.has_selected_frame => Register::Pc,
            Role::Threads(Some(row)) if row.is_focus && !self.has_selected_frame => Register::Pc,
            _ => return None,
        };
        let value = self.value(register, line);
        if value.address.replace(address.pc).is_some() {
            value.places.clear();
        }
        Some((address.pc, std::mem::take(&mut value.places)))
    }

    /// Takes the answer of `info symbol`.
    pub fn add_symbol(&mut self, places: Vec<CodeRef>, line: u64) -> Option<Anchor> {
        match self.question.take().filter(|(_, asked)| line <= asked + LONGEST_ANSWER)?.0 {
            Event::SymbolAt(address) => Some((address, places)),
            Event::SymbolOf(register) => {
                let value = self.value(register, line);
                value.places.clone_from(&places);
                Some((value.address?, places))
            }
            _ => None,
        }
    }

    /// Lines further back than the look-ahead were skipped, and may have changed it.
    fn value(&mut self, register: Register, line: u64) -> &mut Value {
        let value = &mut self.registers[register as usize];
        if line > value.line + LOOKAHEAD_LINES {
            *value = Value::default();
        }
        value.line = line;
        value
    }
}
