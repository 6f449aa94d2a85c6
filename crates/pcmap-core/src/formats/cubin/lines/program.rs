//! Runs the DWARF line programs of one section, with NVIDIA's opcodes for inlining.

use std::ops::Range;

use gimli::{
    DebugLine, DebugLineOffset, EndianSlice, LineInstruction, LineRow, LittleEndian, Reader as _,
};

use super::files::{self, FileTable};
use super::row::Row;
use super::{call_sites, recursion};
use crate::{Error, Result};

const INLINED_CALL: u8 = 0x90;
const SET_FUNCTION_NAME: u8 = 0x91;

#[derive(Debug)]
pub(super) struct Sequence {
    /// An index into [`Programs::headers`].
    pub program: usize,
    pub addresses: Range<u64>,
    pub rows: Vec<Row>,
    /// Whether ptxas's numbers for call sites had to be repaired.
    pub was_miscounted: bool,
}

#[derive(Debug, Default)]
pub(super) struct Programs {
    /// Each program's offset in the section, and its files.
    pub headers: Vec<(usize, FileTable)>,
    /// By address.
    pub sequences: Vec<Sequence>,
    /// What stopped the reading. The sequences before it are whole.
    pub damage: Option<Error>,
}

type Program<'a> = gimli::IncompleteLineProgram<EndianSlice<'a, LittleEndian>>;

pub(super) fn header_at(
    section: &[u8],
    at: usize,
) -> Result<(Program<'_>, FileTable), Box<dyn std::error::Error>> {
    let program =
        DebugLine::new(section, LittleEndian).program(DebugLineOffset(at), 8, None, None)?;
    let whole = EndianSlice::new(section, LittleEndian);
    let lengths = program.header().standard_opcode_lengths();
    let body = program.header().raw_program_buf();
    let tables = &section[lengths.offset_from(whole) + lengths.len()..body.offset_from(whole)];
    Ok((program, files::parse(tables).ok_or("its file table cannot be read")?))
}

impl Programs {
    pub fn read(section: Result<Vec<u8>>, name: &str) -> Self {
        let mut programs = Self::default();
        let outcome = section.and_then(|section| {
            let mut at = 0;
            // The linker may pad between programs.
            while section[at..].iter().any(|&byte| byte != 0) {
                at = programs.read_program(&section, at).map_err(|cause| {
                    Error::damaged(format!("{name} is damaged in the program at {at:#x} ({cause})"))
                })?;
            }
            Ok(())
        });
        programs.damage = outcome.err();
        programs.sequences.sort_by_key(|sequence| sequence.addresses.start);
        programs
    }

    pub fn sequences_in(&self, addresses: &Range<u64>) -> &[Sequence] {
        let index_of =
            |address| self.sequences.partition_point(|sequence| sequence.addresses.start < address);
        &self.sequences[index_of(addresses.start)..index_of(addresses.end)]
    }

    /// Returns where the next program starts.
    fn read_program(
        &mut self,
        section: &[u8],
        at: usize,
    ) -> Result<usize, Box<dyn std::error::Error>> {
        if section[at..].starts_with(&[0; 4]) {
            return Ok(at + section[at..].iter().take_while(|&&byte| byte == 0).count() / 4 * 4);
        }
        let (mut program, table) = header_at(section, at)?;
        let header = program.header().clone();
        self.headers.push((at, table));

        let narrow = |value: u64| u32::try_from(value).map_err(|_| "a number is out of range");
        let mut instructions = header.instructions();
        let mut state = LineRow::new(&header);
        let (mut rows, mut start) = (Vec::new(), None);
        let (mut call_site, mut name, mut is_name_stated) = (0, 0, false);
        while let Some(instruction) = instructions.next_instruction(&header)? {
            if let LineInstruction::UnknownExtended(gimli::DwLne(opcode), mut operands) =
                instruction
            {
                if opcode == INLINED_CALL {
                    call_site = narrow(operands.read_uleb128()?)?;
                }
                if opcode == INLINED_CALL || opcode == SET_FUNCTION_NAME {
                    (name, is_name_stated) = (narrow(operands.read_uleb128()?)?, true);
                }
                continue;
            }
            if !state.execute(instruction, &mut program)? {
                continue;
            }
            let first = *start.get_or_insert(state.address());
            if state.end_sequence() {
                let (program, mut rows) = (self.headers.len() - 1, std::mem::take(&mut rows));
                let was_miscounted = call_sites::renumber(&mut rows);
                recursion::restore(&mut rows);
                self.sequences.push(Sequence {
                    program,
                    addresses: first..state.address(),
                    rows,
                    was_miscounted,
                });
                (start, call_site, name) = (None, 0, 0);
            } else {
                rows.push(Row {
                    offset: narrow(state.address().wrapping_sub(first))?,
                    file: narrow(state.file_index())?,
                    line: narrow(state.line().map_or(0, u64::from))?,
                    call_site,
                    true_site: 0,
                    name,
                    is_name_stated,
                });
            }
            is_name_stated = false;
            state.reset(&header);
        }
        let body = header.raw_program_buf();
        Ok(body.offset_from(EndianSlice::new(section, LittleEndian)) + body.len())
    }
}
