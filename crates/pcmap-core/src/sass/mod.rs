//! `pcmap-sass` applied to our functions, and the little that we know of older code.

mod padding;
mod printed;
mod tesla;
mod waits;

pub use padding::padding;
use pcmap_sass::{Code, Decoded, Layout, Offset, Sm, decode, decode_all};
pub use printed::{Printed, bare_instruction};
pub use tesla::tesla_starts;
pub use waits::{FirstTry, Waits, is_access};

use crate::function::Function;

impl From<crate::Arch> for Sm {
    fn from(arch: crate::Arch) -> Self {
        Self(arch.number())
    }
}

impl Function {
    /// `None` before sm_70, past the end, or inside an instruction.
    pub fn decode(&self, offset: Offset) -> Option<Decoded> {
        decode(self.arch().into(), &self.code, offset)
    }

    /// Every instruction in order; none before sm_70.
    pub fn decode_all(&self) -> impl DoubleEndedIterator<Item = Decoded> {
        decode_all(self.arch().into(), &self.code)
    }

    /// Every instruction, with the control flow between them.
    pub fn analyze(&self) -> Code {
        let layout = Layout {
            routines: self.routines.iter().map(|routine| routine.range.start).collect(),
            indirect_branches: self.indirect_branches.clone(),
            relocated: self.relocations.iter().map(|patch| patch.offset).collect(),
        };
        Code::new(self.arch().into(), &self.code, &layout)
    }
}
