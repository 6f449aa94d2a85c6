//! Finds a run of opcodes anywhere in the binaries.

use std::sync::Arc;

use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::place::Symbols;
use crate::record::Row;
use pcmap_core::internal::{
    ArchExt, BinaryExt, CodeRef, ErrorExt, Function, Identity, LoadedCubin, Memo, NoteCode,
    NoteKind,
};
use pcmap_core::{Offset, Result};
use pcmap_sass::Decoded;

/// Bytes of code kept for the next search.
const KEPT_BUDGET: u64 = 256 << 20;
/// Images that are unpacked at a time, and functions that share a run of the disassembler.
const BATCH: usize = 32;

const NO_INSTRUCTION: u8 = 0;
const UNKNOWN: u8 = 1;

/// A function's code, and a byte for the guard and opcode at each step.
#[derive(Debug)]
struct Outline {
    function: Function,
    step: u64,
    opcodes: Vec<u8>,
}

fn opcode_byte(guard: Option<&str>, opcode: Option<&str>) -> u8 {
    let seed = xxh3_64_with_seed(guard.unwrap_or_default().as_bytes(), 0);
    opcode.map_or(UNKNOWN, |opcode| (xxh3_64_with_seed(opcode.as_bytes(), seed) as u8).max(2))
}

impl Outline {
    /// Without opcodes, if our decoder cannot read the function.
    fn decoded(function: Function) -> Self {
        let byte = |instruction: Decoded| {
            let guard = instruction.guard().map(|guard| guard.to_string());
            opcode_byte(guard.as_deref(), instruction.opcode())
        };
        let opcodes = function.decode_all().map(byte).collect();
        Self { function: Function { source: None, ptx: None, ..function }, step: 16, opcodes }
    }

    /// `wanted` holds each row's distance from the first, and its byte.
    fn fits(&self, start: u64, wanted: &[(u64, u8)]) -> bool {
        let mut unknown = 0;
        let agrees = wanted.iter().all(|&(distance, byte)| {
            let offset = start + distance;
            let found = self.opcodes.get((offset / self.step) as usize);
            unknown += usize::from(found == Some(&UNKNOWN));
            offset.is_multiple_of(self.step) && found.is_some_and(|&f| f == byte || f == UNKNOWN)
        });
        agrees && 2 * unknown < wanted.len()
    }
}

/// Whether the registers and target that `row` shows are those that our decoder finds.
fn operands_fit(function: &Function, offset: Offset, row: &Row) -> bool {
    let decoded = function.decode(offset);
    let Some(decoded) = decoded.filter(|it| function.has_encodings() && it.opcode().is_some())
    else {
        return true;
    };
    let is_used = |it| decoded.reads().contains(it) || decoded.writes().contains(it);
    let base = row.position.wrapping_sub(offset.0);
    let target = decoded.target().filter(|_| !function.is_relocated_at(offset));
    let target_fits = target
        .zip(row.instruction.last_integer())
        .is_none_or(|(target, shown)| shown == target.0 || shown == target.0.wrapping_add(base));
    target_fits && row.instruction.named_registers().all(is_used)
}

/// Where the opcodes of some rows are.
#[derive(Debug, Default)]
pub struct Sites {
    /// Of the first row, where all that our decoder can check agrees.
    pub likely: Vec<CodeRef>,
    /// Where only the opcodes do.
    pub similar: Vec<CodeRef>,
}

#[derive(Debug)]
pub struct Search {
    kept: Memo<Identity, Arc<Outline>>,
}

impl Default for Search {
    fn default() -> Self {
        Self { kept: Memo::new(KEPT_BUDGET) }
    }
}

impl Search {
    /// `sections` must be in the order of their images. Rows with offsets are tried only there.
    pub fn find(&self, symbols: &Symbols<'_>, sections: &[CodeRef], rows: &[&Row]) -> Sites {
        let first = rows[0].position;
        let wanted = rows.iter().map(|Row { position, instruction, .. }| {
            let guard = instruction.guard.map(|guard| guard.to_string());
            (position - first, opcode_byte(guard.as_deref(), Some(instruction.opcode())))
        });
        let wanted: Vec<_> = wanted.collect();
        // Three rows show the width of an instruction, which spares disassembling older code.
        let is_wide = wanted.iter().all(|(distance, _)| distance.is_multiple_of(16));
        let has_that_width = |place: &&CodeRef| {
            rows.len() < 3
                || is_wide == (place.function().image.arch.instruction_size() == Some(16))
        };
        let sections: Vec<&CodeRef> = sections.iter().filter(has_that_width).collect();
        let images: Vec<_> = sections.chunk_by(|a, b| a.is_in_image_of(b)).collect();

        let mut sites = Sites::default();
        for (place, outline) in images.chunks(BATCH).flat_map(|batch| self.outlines(symbols, batch))
        {
            // gdb's offsets may count from a callee.
            let is_fixed = !rows[0].is_address && rows[0].symbol.is_none();
            let anywhere = (!is_fixed).then(|| outline.function.offsets().map(|at| at.0));
            let starts = anywhere.into_iter().flatten().chain(is_fixed.then_some(first));
            for start in starts.filter(|&start| outline.fits(start, &wanted)) {
                let is_likely = rows.iter().all(|row| {
                    operands_fit(&outline.function, Offset(start + (row.position - first)), row)
                });
                if is_likely { &mut sites.likely } else { &mut sites.similar }
                    .extend(place.at(start));
            }
        }
        sites
    }

    fn outlines<'a>(
        &self,
        symbols: &Symbols<'_>,
        images: &[&[&'a CodeRef]],
    ) -> Vec<(&'a CodeRef, Arc<Outline>)> {
        let key = |place: &CodeRef| place.function().identity();
        let (mut outlines, mut missing) = (Vec::new(), Vec::new());
        for &image in images {
            let known = image.iter().map(|&place| Some((place, self.kept.get(&key(place))?)));
            match known.collect::<Option<Vec<_>>>() {
                Some(known) => outlines.extend(known),
                None => missing.push(image),
            }
        }
        let mut fresh = Vec::new();
        for outcome in missing.par_iter().map(|image| read(image)).collect::<Vec<_>>() {
            match outcome {
                Ok(read) => fresh.extend(read),
                Err(error) => symbols.note_damage([NoteKind::Damaged.note(error)]),
            }
        }
        fresh.chunks_mut(BATCH).for_each(|batch| fill_from_text(symbols, batch));
        for (place, outline) in fresh {
            let outline = Arc::new(outline);
            let weight = outline.function.size() + 1024;
            // Each search reads them all in order, so eviction would drop each before its next use.
            if self.kept.weight() + weight <= KEPT_BUDGET {
                self.kept.insert(key(place), outline.clone(), weight);
            }
            outlines.push((place, outline));
        }
        outlines
    }
}

/// The given sections of one image.
fn read<'a>(image: &[&'a CodeRef]) -> Result<Vec<(&'a CodeRef, Outline)>> {
    let binary = image[0].file.binary()?;
    let entry = binary.entry(image[0].function().entry)?;
    let cubin = LoadedCubin::read(entry, &|_| true).map_err(|error| error.within(entry.place()))?;
    let outline = |&place: &&'a CodeRef| {
        Some((place, Outline::decoded(cubin.uncorrected(&place.function().summary)?)))
    };
    Ok(image.iter().filter_map(outline).collect())
}

/// Takes the opcodes that our decoder could not give from a listing or a disassembler.
fn fill_from_text(symbols: &Symbols<'_>, batch: &mut [(&CodeRef, Outline)]) {
    let mut lacking: Vec<_> = batch.iter_mut().filter(|(_, it)| it.opcodes.is_empty()).collect();
    let places = lacking.iter().flat_map(|(place, outline)| {
        outline.function.offsets().filter_map(|offset| place.at(offset.0))
    });
    let mut located = symbols.located(places.collect()).into_iter().peekable();
    for (section, outline) in &mut lacking {
        let identity = section.function().identity();
        outline.step = 4;
        outline.opcodes = vec![NO_INSTRUCTION; outline.function.size().div_ceil(4) as usize];
        while let Some((_, row)) =
            located.next_if(|(place, _)| place.function().identity() == identity)
        {
            let byte = opcode_byte(row.sass.guard.as_deref(), row.sass.opcode.as_deref());
            outline.opcodes[row.offset.0 as usize / 4] = byte;
        }
    }
}
