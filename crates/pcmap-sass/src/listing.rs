//! What a cubin's tables would say of a function, told from the text of a saved listing.

use serde::{Deserialize, Serialize};

use crate::{Instruction, Offset, Sm};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ListedRow {
    pub offset: Offset,
    pub text: String,
}

/// How many of the last rows are a branch to itself and the NOPs after it.
pub fn padding(rows: &[ListedRow]) -> usize {
    let nops = rows.iter().rev().take_while(|row| row.text == "NOP").count();
    let is_self_branch = |row: &ListedRow| {
        // The first of a bundle is addressed by its control word.
        [0, 8].iter().any(|back| row.text == format!("BRA {:#x}", row.offset.0.wrapping_sub(*back)))
    };
    nops + usize::from(rows[..rows.len() - nops].last().is_some_and(is_self_branch))
}

/// Where the first callee starts. cuobjdump prints callees under their kernel, with no name.
pub fn first_callee(rows: &[ListedRow]) -> Option<Offset> {
    let calls = rows.iter().filter(|row| row.text.contains("CAL"));
    let targets = calls.filter_map(|row| {
        let call = Instruction::from_listing(&row.text)?;
        let is_relative = call.opcode() == "CAL" || call.opcode() == "CALL" && call.has("REL");
        call.last_integer().map(Offset).filter(|target| is_relative && *target > row.offset)
    });
    // ptxas also leaves long loops by a call, and then the kernel goes on to its `EXIT`.
    let last_exit = rows.iter().rfind(|row| row.text.contains("EXIT")).map(|row| row.offset);
    targets.filter(|target| Some(*target) > last_exit).min()
}

/// cuobjdump does not say which functions are kernels. Tesla's end in `RET`, and call nothing.
pub fn may_be_kernel(sm: Sm, rows: &[ListedRow]) -> bool {
    let has = |opcode: &str| {
        let mut rows = rows.iter().filter(|row| row.text.contains(opcode));
        rows.any(|row| Instruction::from_listing(&row.text).is_some_and(|it| it.opcode() == opcode))
    };
    sm < Sm(20) || has("EXIT") || !has("RET")
}
