//! The sentences for "no answer": each gives the cause and the next thing to try.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::path::Path;

use crate::binary::{Filter, FunctionRef, Selection};
use crate::formats::container::{Entry, Format, ImageKind, Tier, ptx_outline};
use crate::io::cache::Cache;
use crate::names::{self, Pattern};
use crate::{Arch, Binary, Note, Offset, Result, VirtualPc};

fn joined(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// Why no function passed the filter.
pub(super) fn nothing_selected(binary: &Binary, filter: &Filter, cache: &Cache) -> Result<Note> {
    let path = binary.path().display();
    let (ordinary, hidden) = (binary.contents(Tier::Ordinary)?, binary.contents(Tier::Hidden)?);
    let of_kind = |kind| {
        ordinary.entries.iter().chain(&hidden.entries).filter(move |entry| entry.kind == kind)
    };
    let archs_of = |kind| of_kind(kind).map(|entry| entry.arch).collect::<BTreeSet<Arch>>();
    let (sass, ptx) = (archs_of(ImageKind::Cubin), archs_of(ImageKind::Ptx));

    let mut names = Vec::new();
    for tier in [Tier::Ordinary, Tier::Hidden] {
        names.push(binary.names(tier, None, cache)?);
    }
    let names = || {
        names
            .iter()
            .flat_map(|index| index.iter())
            .flat_map(|(id, names)| names.iter().flatten().map(move |name| (*id, name.as_str())))
    };
    if names().next().is_none() {
        return Ok(no_sass(
            binary,
            &ptx,
            !archs_of(ImageKind::LtoIr).is_empty(),
            !ordinary.damage.is_empty(),
        ));
    }
    let from_ptx =
        "The driver compiles PTX at load time, so only a core dump or cuda-gdb has that SASS";
    let pattern = filter.name.as_deref().map(Pattern::new);
    let is_named = |name: &str| pattern.as_ref().is_none_or(|pattern| pattern.rank(name).is_some());
    let named_in: BTreeSet<Arch> = names()
        .filter(|(_, name)| is_named(name))
        .filter_map(|(id, _)| Some(binary.entry(id).ok()?.arch))
        .collect();
    if let (Some(name), true) = (&filter.name, named_in.is_empty()) {
        let has_it = |entry: &Entry| {
            entry.payload.bytes().is_ok_and(|text| {
                ptx_outline::functions(&text).iter().any(|(name, _)| is_named(name))
            })
        };
        if let Some(entry) = of_kind(ImageKind::Ptx).find(|entry| has_it(entry)) {
            return Ok(Note::new(
                "ptx_only",
                format!("{path} has `{name}` only as PTX, in {}. {from_ptx}.", entry.name),
            ));
        }
        let nearest = joined(names::nearest(name, names().map(|(_, name)| name), 3));
        let text = format!(
            "No function in {path} is named `{name}`. Nearest: {nearest}. `pcmap list {path}` shows them all."
        );
        return Ok(Note::new("no_such_kernel", text));
    }
    if let Some(arch) = filter.arch.filter(|arch| !named_in.iter().any(|has| arch.admits(*has))) {
        let (what, has) = match &filter.name {
            Some(name) => (format!("`{name}` in {path}"), &named_in),
            None => (path.to_string(), &sass),
        };
        let runs_there = has
            .iter()
            .rfind(|has| has.number() / 10 == arch.number() / 10 && has.number() <= arch.number());
        let next = match (runs_there, ptx.iter().any(|ptx| ptx.number() <= arch.number())) {
            (Some(older), _) => {
                format!("A GPU of {arch} can run the {older} code: try `--arch {older}`")
            }
            (None, true) => from_ptx.to_owned(),
            (None, false) => "Give one of those to `--arch`".to_owned(),
        };
        return Ok(Note::new(
            "no_such_arch",
            format!("{what} has no SASS for {arch}, only for {}. {next}.", joined(has)),
        ));
    }
    Ok(match &filter.image {
        Some(id) => Note::new(
            "no_such_image",
            format!(
                "No cubin with the id {id} has a matching function. `pcmap list --deep {path}` shows the ids."
            ),
        ),
        None => Note::new(
            "no_such_kernel",
            format!(
                "No function that can be read matches. `pcmap list {path}` shows what there is."
            ),
        ),
    })
}

fn no_sass(binary: &Binary, ptx: &BTreeSet<Arch>, has_lto: bool, is_damaged: bool) -> Note {
    let path = binary.path().display();
    if let Some(arch) = ptx.last() {
        let text = format!(
            "{path} has only PTX ({}), which the driver compiles at load time, so its PCs are not in this file. \
             Give pcmap a GPU core dump, ask from cuda-gdb, or build SASS with `nvcc -arch={arch}`.",
            joined(ptx)
        );
        Note::new("ptx_only", text)
    } else if has_lto {
        Note::new(
            "lto_only",
            format!(
                "{path} has only LTO IR, and no SASS exists until it is linked. Give pcmap the linked program or library."
            ),
        )
    } else if is_damaged {
        Note::new(
            "no_cuda_code",
            format!("No CUDA code survives in {path}. Copy or build it again."),
        )
    } else if binary.format() == Format::Dump {
        Note::new(
            "no_cuda_code",
            format!(
                "The dump {path} holds no code images. Give pcmap the program that ran, with `kernel+offset`."
            ),
        )
    } else {
        Note::new(
            "no_cuda_code",
            format!(
                "{path} has no CUDA kernels. They may be in a library that it loads: `ldd {path}` lists those."
            ),
        )
    }
}

/// Such as "blur on sm_90, which is 0x200 bytes long (32 instructions)".
pub(super) fn length_of(symbol: &str, arch: Arch, size: u64) -> String {
    let count = arch
        .instruction_count(size)
        .map(|count| format!(" ({count} instructions)"))
        .unwrap_or_default();
    format!("{} on {arch}, which is {size:#x} bytes long{count}", names::plain_name(symbol))
}

pub(super) fn no_instructions(function: &FunctionRef) -> Note {
    let FunctionRef { image, summary, .. } = function;
    let length = length_of(&summary.name, image.arch, summary.size);
    let text = format!(
        "pcmap cannot tell the instructions of {length}. Save a listing with that toolkit's `cuobjdump -sass`, and give pcmap that."
    );
    Note::new("unknown_opcode", text)
}

pub(super) fn not_listed(offset: Offset) -> Note {
    let text = format!(
        "No whole instruction is at {offset}: the listing is an excerpt, or the code is cut short."
    );
    Note::new("not_listed", text)
}

pub(super) fn past_the_end(functions: &[FunctionRef], offset: Offset) -> Option<Note> {
    let longest = functions.iter().max_by_key(|function| function.summary.size)?;
    if let Some(routine) = longest.routine() {
        let (callee, kernel) =
            (names::plain_name(&routine.name), names::plain_name(&longest.summary.name));
        let (start, end) = (routine.range.start, routine.range.end);
        let text = format!(
            "{callee} lies at {start} to {end} of {kernel}. To count from {callee} itself, write `{callee}+{offset}`."
        );
        return Some(Note::new("past_the_end", text));
    }
    if offset.0 < longest.summary.size && longest.summary.starts.is_some() {
        return Some(not_listed(offset));
    }
    let which = if functions.len() > 1 { "every matching function. The longest is " } else { "" };
    let length = length_of(&longest.summary.name, longest.image.arch, longest.summary.size);
    Some(Note::new("past_the_end", format!("{offset} is past the end of {which}{length}.")))
}

pub(super) fn unplaced_address(address: VirtualPc, selection: &Selection) -> Note {
    let loaded = selection.load_addresses();
    if let (Some((first, _)), Some((last, index))) = (loaded.first(), loaded.last()) {
        let end = last.0.saturating_add(selection.functions[*index].summary.size);
        let text = format!(
            "{address} is in no matching function; those lie between {first} and {end:#x}. \
             It may be a host or data address, or come from another run."
        );
        return Note::new("address_not_loaded", text);
    }
    let text = format!(
        "{address} is a virtual PC, and this file does not say where its code was loaded. \
         In cuda-gdb, `info symbol $pc` prints `kernel + N`: give that as `kernel+N`. \
         Or give the kernel's load address with `--base ADDR`."
    );
    Note::new("unanchored_address", text)
}

pub(super) fn no_code_for_line(
    file: &Path,
    line: u32,
    lines: &BTreeSet<u32>,
    files: &BTreeSet<String>,
) -> Note {
    let name = file.file_name().filter(|name| files.iter().any(|it| Path::new(it).ends_with(name)));
    let file = file.display();
    if files.is_empty() && lines.is_empty() {
        let text = "No matching function has source lines. Build with `-lineinfo`, or give such a build to `--with`.";
        return Note::new("no_line_table", text);
    }
    if lines.is_empty() {
        let hint =
            name.map(|name| format!(" If it has moved, ask for `{}:{line}`.", name.display()));
        return Note::new(
            "no_such_file",
            format!(
                "No code comes from {file}. The line tables name {}.{}",
                joined(files.iter().take(8)),
                hint.unwrap_or_default()
            ),
        );
    }
    let nearest = lines.range(..line).next_back().into_iter().chain(lines.range(line..).next());
    let text = format!(
        "No instruction comes from {file}:{line}; the optimizer may have merged or removed it. Nearest lines with code: {}.",
        joined(nearest)
    );
    Note::new("no_code_for_line", text)
}
