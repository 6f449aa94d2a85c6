//! NVIDIA's machine code from sm_70 on: its text, its effects, its flow and its values.
//!
//! It needs no NVIDIA tool and does no I/O. A word that its table does not wholly explain is not
//! known, and is taken to do anything.
//!
//! ```
//! use pcmap_sass::{Decoded, Instruction, Offset, Register, Sm, Strength};
//!
//! let word = 0x000ea200_0c1f5900_00000004_02007981;
//! let load = Decoded::new(Sm(90), word, Offset(0x1e0));
//! assert_eq!(load.text().unwrap(), "LDG.E.STRONG.SYS R0, desc[UR4][R2.64]");
//! assert!(load.writes().contains(Register::General(0)));
//! assert_eq!(load.effects().strength(), Some(Strength::System));
//!
//! let from_gdb: Instruction = "LDG.E.STRONG.SYS R0,desc[UR4][R2.64]".parse().unwrap();
//! assert_eq!(load.instruction(), Some(&from_gdb));
//! ```

mod action;
mod address;
mod arch;
mod code;
mod decode;
mod effects;
mod exception;
mod float;
pub mod flow;
mod idioms;
mod instruction;
mod legacy;
mod listed;
pub mod listing;
mod padding;
mod parse;
mod print;
mod register;
mod table;
mod tesla;
pub mod values;
pub mod waits;

pub use action::Action;
pub use address::{Offset, SymbolOffset, VirtualPc};
pub use arch::Sm;
pub use code::{Code, Layout};
pub use decode::{Decoded, INSTRUCTION_SIZE, SECTION_ALIGNMENT, decode, decode_all};
pub use effects::{
    Access, AccessKind, Atomic, Barrier, BarrierMode, Category, Class, Constant, Effects, Flow,
    Mbarrier, Memory, Registers, Scalar, Signature, Space, Strength, Synchronization,
};
pub use exception::Exception;
pub use idioms::{AddressUse, LaneExchange};
pub use instruction::{
    Address, AddressRegister, AddressWidth, Float, Instruction, Operand, OperandKind, Sign,
};
pub use legacy::modernize;
pub use listed::{bare_instruction, guard_and_opcode};
pub use padding::padding;
pub use parse::ParseError;
pub use register::{File, Guard, Register, RegisterName};
pub use table::architectures;
pub use tesla::tesla_starts;
