//! One vocabulary for SASS and PTX instructions, so that one matcher serves both.

use pcmap_sass::Class;

use super::token::Token;

/// How an instruction is spelled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Form {
    /// SASS: see [`pcmap_sass::Signature::variant`].
    pub variant: u32,
    /// SASS: it runs on the uniform datapath.
    pub is_uniform: bool,
    /// SASS: a `NOP` that waits for a slow unit. It has the line of the instruction before it.
    pub is_stall: bool,
    /// PTX: it works on 64 bits, so it often becomes two instructions.
    pub is_wide: bool,
}

/// An instruction in the terms that SASS and PTX share. Registers are small dense numbers.
#[derive(Clone, Debug, Default)]
pub struct Operation {
    pub class: Class,
    pub form: Form,
    pub tokens: Vec<Token>,
    pub reads: Vec<u32>,
    pub guard: Option<u32>,
    pub writes: Vec<u32>,
    /// The indexes of the operations that it may branch to.
    pub jumps: Vec<u32>,
    /// Whether control never reaches the next operation from it.
    pub stops: bool,
    /// The registers of a vector result, each with the token that it gives to its readers.
    pub written_slots: Vec<(u32, Token)>,
    /// The registers that it stores, each with the token that it gives to what computed them.
    pub read_slots: Vec<(u32, Token)>,
}

impl Operation {
    pub fn slots_written(&self, register: u32) -> impl Iterator<Item = Token> {
        slots_of(&self.written_slots, register)
    }

    pub fn slots_read(&self, register: u32) -> impl Iterator<Item = Token> {
        slots_of(&self.read_slots, register)
    }
}

fn slots_of(slots: &[(u32, Token)], register: u32) -> impl Iterator<Item = Token> {
    // No instruction has more registers, but damaged PTX may.
    slots.iter().take(256).filter(move |slot| slot.0 == register).map(|slot| slot.1)
}
