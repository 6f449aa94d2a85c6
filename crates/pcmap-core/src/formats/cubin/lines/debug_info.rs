//! The inline chains of a `-G` build, which are in `.debug_info` and not in the line table.

use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use gimli::{AttributeValue, DebuggingInformationEntry, EndianSlice, LittleEndian, UnitRef};

use super::relocate::patched_section;
use crate::formats::cubin::Cubin;
use crate::limits::{self, Tally};
use crate::{Error, Result};

type Reader<'a> = EndianSlice<'a, LittleEndian>;

#[derive(Debug)]
pub(super) struct InlinedCall {
    pub addresses: Range<u64>,
    /// In the tree of entries: a callee is deeper than its caller.
    pub depth: isize,
    /// The line program whose file table `call_file` counts in.
    pub program_offset: usize,
    pub call_file: u32,
    pub call_line: u32,
    pub callee: Option<Arc<str>>,
}

/// Every inlined call, by address.
pub(super) fn read(cubin: &Cubin) -> Result<Vec<InlinedCall>> {
    let sections = gimli::DwarfSections::load(|id| match id.name() {
        // The line programs are read elsewhere, in a way that survives conda's damage.
        name if name != ".debug_line" && super::DWARF_SECTIONS.contains(&name) => {
            patched_section(cubin, name)
        }
        _ => Ok(Vec::new()),
    })?;
    let dwarf = sections.borrow(|section| Reader::new(section, LittleEndian));
    let mut calls = Vec::new();
    read_units(&dwarf, &mut calls)
        .map_err(|cause| Error::damaged(format!(".debug_info is damaged ({cause})")))?;
    calls.sort_by_key(|call| call.addresses.start);
    Ok(calls)
}

fn read_units(
    dwarf: &gimli::Dwarf<Reader<'_>>,
    calls: &mut Vec<InlinedCall>,
) -> Result<(), Box<dyn std::error::Error>> {
    let mut bytes = Tally::new("the size of its inlined calls", limits::NAMED_ENTRIES);
    // By where each starts.
    let mut names: HashMap<*const u8, Arc<str>> = HashMap::default();
    let mut headers = dwarf.units();
    while let Some(header) = headers.next()? {
        let unit = unit_without_lines(dwarf, header)?;
        let unit = unit.unit_ref(dwarf);
        let mut program_offset = 0;
        let mut entries = unit.entries();
        while let Some(entry) = entries.next_dfs()? {
            if let Some(AttributeValue::DebugLineRef(offset)) =
                entry.attr_value(gimli::DW_AT_stmt_list)
            {
                program_offset = offset.0;
            }
            if entry.tag() != gimli::DW_TAG_inlined_subroutine {
                continue;
            }
            let number = |name| match entry.attr_value(name) {
                Some(AttributeValue::FileIndex(index)) => index as u32,
                value => value.and_then(|value| value.udata_value()).unwrap_or(0) as u32,
            };
            let mut callee = None;
            if let Some(name) = callee_name(unit, entry) {
                let known = names.entry(name.as_ptr());
                bytes.add(if matches!(known, Entry::Vacant(_)) { name.len() } else { 0 })?;
                callee = Some(known.or_insert_with(|| name.to_string_lossy().into()).clone());
            }
            let mut ranges = unit.die_ranges(entry)?;
            while let Some(range) = ranges.next()? {
                bytes.add(size_of::<InlinedCall>())?;
                calls.push(InlinedCall {
                    addresses: range.begin..range.end,
                    depth: entry.depth(),
                    program_offset,
                    call_file: number(gimli::DW_AT_call_file),
                    call_line: number(gimli::DW_AT_call_line),
                    callee: callee.clone(),
                });
            }
        }
    }
    Ok(())
}

/// `Dwarf::unit` would parse the line program too, and fail with it.
fn unit_without_lines<'a>(
    dwarf: &gimli::Dwarf<Reader<'a>>,
    header: gimli::UnitHeader<Reader<'a>>,
) -> gimli::Result<gimli::Unit<Reader<'a>>> {
    Ok(gimli::Unit {
        abbreviations: dwarf.abbreviations(&header)?,
        header,
        name: None,
        comp_dir: None,
        low_pc: 0,
        str_offsets_base: gimli::DebugStrOffsetsBase(0),
        addr_base: gimli::DebugAddrBase(0),
        loclists_base: gimli::DebugLocListsBase(0),
        rnglists_base: gimli::DebugRngListsBase(0),
        line_program: None,
        dwo_id: None,
    })
}

fn callee_name<'a>(
    unit: UnitRef<'_, Reader<'a>>,
    call: &DebuggingInformationEntry<Reader<'a>>,
) -> Option<Reader<'a>> {
    let follow = |entry: &DebuggingInformationEntry<_>, link| match entry.attr_value(link)? {
        AttributeValue::UnitRef(offset) => unit.entry(offset).ok(),
        AttributeValue::DebugInfoRef(offset) => {
            unit.entry(offset.to_unit_offset(&unit.header)?).ok()
        }
        _ => None,
    };
    let origin = follow(call, gimli::DW_AT_abstract_origin)?;
    let declaration = follow(&origin, gimli::DW_AT_specification);
    let name = [gimli::DW_AT_MIPS_linkage_name, gimli::DW_AT_linkage_name, gimli::DW_AT_name]
        .into_iter()
        .find_map(|name| {
            origin.attr_value(name).or_else(|| declaration.as_ref()?.attr_value(name))
        })?;
    unit.attr_string(name).ok().filter(|name| name.len() as u64 <= limits::NAME_LENGTH)
}
