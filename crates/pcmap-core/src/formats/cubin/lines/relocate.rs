//! Gives every code section an address of its own, and patches debug sections to use it.
//!
//! In the file every function is at 0, and only a relocation says which one a row is about.

use std::ops::Range;

use crate::Result;
use crate::formats::cubin::Cubin;

const R_CUDA_32: u32 = 1;
const R_CUDA_64: u32 = 2;
/// Far from any address that a driver hands out.
const MADE_UP_ADDRESSES: u64 = 1 << 62;

/// The addresses that a code section has in the patched tables. None is near 0, so the rows that
/// nvlink leaves behind for removed functions, which have no relocation, belong to no section.
pub(super) fn addresses_of(cubin: &Cubin, section: usize) -> Range<u64> {
    let start = cubin
        .load_address(section)
        .map_or(MADE_UP_ADDRESSES | (section as u64) << 32, |address| address.0);
    let range = &cubin.sections[section].range;
    start..start.saturating_add(range.end - range.start)
}

/// A copy of a section with its relocations applied. Empty if there is no such section.
pub(super) fn patched_section(cubin: &Cubin, name: &str) -> Result<Vec<u8>> {
    let Some(&index) = cubin.section_by_name.get(name) else { return Ok(Vec::new()) };
    let mut data = cubin.section_data(index)?.to_vec();
    for relocation in cubin.relocations(index) {
        let width = match relocation.kind {
            R_CUDA_32 => 4,
            R_CUDA_64 => 8,
            _ => continue,
        };
        let symbol = &cubin.symbols[relocation.symbol];
        let field =
            data.get_mut(relocation.offset as usize..).and_then(|rest| rest.get_mut(..width));
        let (Some(field), Some(section)) = (field, symbol.section) else { continue };
        let mut stored = [0; 8];
        stored[..width].copy_from_slice(field);
        let stored = u64::from_le_bytes(stored);

        let is_code = cubin.sections[section].name.starts_with(crate::formats::cubin::TEXT_PREFIX);
        let base = if is_code { addresses_of(cubin, section).start } else { 0 };
        let value = match relocation.addend {
            // The bytes under a RELA entry are leftovers, and are sometimes wrong.
            Some(addend) => base.wrapping_add(symbol.offset).wrapping_add_signed(addend),
            // The driver has already applied it.
            None if is_code && cubin.load_address(section).is_some() && stored >= base => stored,
            None => base.wrapping_add(symbol.offset).wrapping_add(stored),
        };
        field.copy_from_slice(&value.to_le_bytes()[..width]);
    }
    Ok(data)
}
