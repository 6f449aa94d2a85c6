//! A decoder for SASS from sm_70 on, so that answers and analyses need no toolkit.
//!
//! It names what it knows and says `None` to the rest. Operand text is the disassembler's job.

mod addresses;
mod control_flow;
mod fields;
mod instruction;
mod loops;
mod operands;
mod padding;
mod printed;
mod register;
mod table;
mod tensor;
mod tesla;
mod waits;
mod widths;

pub use addresses::{Constant, Memory};
pub use control_flow::{Block, ControlFlow};
pub use fields::{Barrier, BarrierMode, Strength, Value};
pub use instruction::{Flow, Instruction, decode, decode_all};
pub use loops::Loop;
pub use padding::padding;
pub use printed::{Printed, bare_instruction};
pub use register::{Guard, Register, Registers};
pub use tesla::tesla_starts;
pub use waits::{FirstTry, Waits, is_access};
