//! What to tell a user whose code got no lines, or only approximate ones.

use super::ptxas_options;
use crate::binary::FunctionRef;
use crate::function::SourceTable;
use crate::{Note, names};

pub(super) const CONFLICT: &str = "overruled_twin";

/// A reference that gave nothing. `reason` is a clause about it.
pub(super) fn refused(origin: &str, reason: impl std::fmt::Display) -> Note {
    Note::new("twin_refused", format!("{origin} gives no lines: {reason}."))
}

pub(super) fn no_namesake(wanted: &FunctionRef, place: &str) -> Note {
    let mut name = names::demangle(&wanted.summary.name);
    if let Some(unit) = names::unit_of(&wanted.summary.name) {
        name += &format!(" of {}", unit.replace("_cu", ".cu"));
    }
    let text = format!(
        "No function {name} is in {place}. Lines are never taken from a kernel of another name."
    );
    Note::new("no_twin", text)
}

fn toolkit(wanted: &FunctionRef) -> String {
    let release = wanted.recipe.release;
    release.map_or("its toolkit".to_owned(), |(major, minor)| format!("CUDA {major}.{minor}"))
}

/// The command that would get exact lines, with as much filled in as the binary records.
pub(super) fn no_line_table(wanted: &FunctionRef) -> Note {
    let recorded = wanted.recipe.ptxas_options.as_deref().unwrap_or_default();
    let options = ptxas_options::repeatable(recorded).into_iter().map(|option| {
        if option == "--compile-only" { " -dc".to_owned() } else { format!(" -Xptxas {option}") }
    });
    let source = names::unit_of(&wanted.summary.name).and_then(|unit| unit.strip_suffix("_cu"));
    let nvcc = format!(
        "nvcc -arch={}{} YOUR_FLAGS {}.cu",
        wanted.image.arch,
        options.collect::<String>(),
        source.unwrap_or("FILE")
    );
    let text = format!(
        "This code has no line table. For exact lines, add the command that built it with {}:\n  \
         --rebuild '{nvcc}'   or   --rebuild compile_commands.json\n\
         or build it again with -lineinfo, which leaves the code as it is, and add --with THAT_BUILD.",
        toolkit(wanted)
    );
    Note::new("no_line_table", text)
}

pub(super) fn no_matching_ptxas(wanted: &FunctionRef, no_tools: bool) -> Note {
    let how = if no_tools { ", but for `--no-tools`" } else { "; `--cuda DIR` names a toolkit" };
    let text = format!(
        "Its PTX is at hand, so the ptxas of {} would give the exact PTX line{how}.",
        toolkit(wanted)
    );
    Note::new("no_matching_ptxas", text)
}

pub(super) fn reassembly_failed(file: &str, reason: impl std::fmt::Display) -> Note {
    Note::new("reassembly_failed", format!("Assembling {file} gave no exact lines: {reason}"))
}

pub(super) fn approximate(wanted: &FunctionRef) -> Note {
    let text = format!(
        "For exact lines, give --with a -lineinfo build by {} with the same flags and sources, or use --rebuild.",
        toolkit(wanted)
    );
    Note::new("approximate", text)
}

pub(super) fn no_ptx() -> Note {
    let text = "The binary holds no PTX for this code, so there is no PTX line; `--with` takes the PTX that `nvcc -keep` leaves.";
    Note::new("no_ptx", text)
}

pub(super) fn other_path(origin: &str) -> Note {
    let text = format!(
        "{origin} was built from a file of the same name in another folder. The lines hold if that is a copy of the same source."
    );
    Note::new("twin_of_other_path", text)
}

pub(super) fn unknown_release(origin: &str) -> Note {
    let text = format!(
        "The code equals that of {origin}, but one of them does not record its CUDA release. Another release can give the same bytes other lines."
    );
    Note::new("twin_of_unknown_release", text)
}

pub(super) fn unplaced_static(origin: &str) -> Note {
    let text = format!(
        "This kernel is static, and nothing shows that it is from the same file as the one in {origin}. Give pcmap the object or program in place of its cubin, or use --rebuild."
    );
    Note::new("twin_of_unknown_file", text)
}

pub(super) fn overruled(loser: &SourceTable, winner: &SourceTable) -> Note {
    let [loser, winner] = [loser, winner].map(|table| table.origin.as_deref().unwrap_or_default());
    let text = format!(
        "{loser} has the same code at other lines. These are from {winner}, which fits today's sources better."
    );
    Note::new(CONFLICT, text)
}

pub(super) fn other_lines(file: &str) -> Note {
    let text = format!(
        "{file} has this code at other lines, so it is of other sources, and its callers are not used."
    );
    Note::new(CONFLICT, text)
}
