//! Places code that has no load addresses of its own, by a name and a base.
//!
//! A transcript has only absolute PCs, and a dump may lack its relocated images.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use pcmap_core::internal::names::Pattern;
use pcmap_core::internal::{Filter, FunctionRef};
use pcmap_core::{Binary, Note, Offset, VirtualPc};

use super::{Image, LoadedPc, Program};
use crate::snapshot::Landmark;

/// Of every code section, from sm_70 on.
const CODE_ALIGNMENT: u64 = 128;

/// A function or callee that starts at a known address.
struct Symbol<'a> {
    name: &'a str,
    start: VirtualPc,
    device: Option<usize>,
}

impl Program<'_> {
    pub(super) fn place_by_name(&mut self) {
        let (snapshot, query) = (self.snapshot, &self.loader.query);
        let running: BTreeSet<usize> = snapshot.blocks.iter().map(|block| block.launch).collect();
        for launch in running.iter().map(|&index| &snapshot.launches[index]) {
            let name = query.kernel.as_deref().or(launch.name.as_deref());
            let device = Some(launch.device);
            match (launch.entry, query.base) {
                (Some(entry), _) if self.place(launch.device, launch.module, entry).is_some() => {}
                (Some(start), _) => self.place_unrelocated(launch.module, name, start, device),
                (None, Some(start)) if self.runs_from(launch, start) => match name {
                    Some(name) => self.place_symbol(&Symbol { name, start, device }),
                    None => {
                        self.note(Note::new("no_kernel", "`--base` needs `--kernel NAME` too."))
                    }
                },
                (None, _) => {}
            }
        }
        let mut symbols = BTreeMap::new();
        for landmark in &snapshot.landmarks {
            let start = VirtualPc(landmark.address.0.wrapping_sub(landmark.offset.0));
            symbols.entry(start).or_insert(landmark.symbol.as_str());
        }
        let device = running.first().map(|&launch| snapshot.launches[launch].device);
        for (start, name) in symbols {
            if self.place(0, None, start).is_none() {
                self.place_symbol(&Symbol { name, start, device });
            }
        }
    }

    /// Of several launches, `--base` is for the one whose PCs are nearest above it.
    fn runs_from(&self, launch: &crate::snapshot::Launch, base: VirtualPc) -> bool {
        let snapshot = self.snapshot;
        let above = snapshot.bundles.iter().filter(|bundle| bundle.pc >= Some(base));
        above.min_by_key(|bundle| bundle.pc).is_none_or(|nearest| {
            std::ptr::eq(launch, &snapshot.launches[snapshot.blocks[nearest.block].launch])
        })
    }

    /// The dump gives the kernel's start, and at best the cubin as it was built.
    fn place_unrelocated(
        &mut self,
        module: Option<usize>,
        name: Option<&str>,
        start: VirtualPc,
        device: Option<usize>,
    ) {
        let Some(image) = module.and_then(|module| self.module(module)) else {
            if let Some(name) = name {
                self.place_symbol(&Symbol { name, start, device });
            }
            return;
        };
        let pattern = name.map(Pattern::new);
        let kernels = image.functions().iter().enumerate().filter(|(_, f)| f.summary.is_kernel);
        let mut ranked: Vec<_> = kernels
            .filter_map(|(index, function)| match &pattern {
                Some(pattern) => Some((Some(pattern.rank(&function.summary.name)?), index)),
                None => Some((None, index)),
            })
            .collect();
        let best = ranked.iter().map(|&(rank, _)| rank).min();
        ranked.retain(|&(rank, _)| Some(rank) == best);
        if let [(_, only)] = ranked[..] {
            let place = self.load(image, only, start);
            self.named.extend(place);
        }
    }

    /// The first file under `--with` that has such a function, and that the transcript agrees
    /// with, is the binary that ran. The others may be its twins.
    fn place_symbol(&mut self, symbol: &Symbol<'_>) {
        let loader = self.loader;
        let mut mismatch = None;
        for binary in loader.binaries() {
            let mut fitting: Vec<LoadedPc> = Vec::new();
            for place in self.candidates(binary, symbol) {
                match self.contradiction(&place) {
                    Some(reason) => mismatch = mismatch.or(Some((binary, reason))),
                    None if fitting.iter().any(|other| is_same_function(other, &place)) => {}
                    None => fitting.push(place),
                }
            }
            match fitting.len() {
                0 => {}
                1 => return self.named.append(&mut fitting),
                _ => return self.note(ambiguity(binary, symbol.name, &fitting)),
            }
        }
        let name = pcmap_core::internal::names::demangle(symbol.name);
        self.note(match mismatch {
            Some((binary, reason)) => {
                let path = binary.path().display();
                Note::new(
                    "other_build",
                    format!("{path} is not the build that ran `{name}`: {reason}."),
                )
            }
            None if loader.binaries().is_empty() => Note::new(
                "no_binary",
                "The snapshot holds no code. Name the binary that ran, with `--with PATH`.",
            ),
            None => Note::new(
                "no_such_kernel",
                format!("Nothing under `--with` has machine code for `{name}` on this GPU."),
            ),
        });
    }

    fn candidates(&mut self, binary: &Arc<Binary>, symbol: &Symbol<'_>) -> Vec<LoadedPc> {
        let loader = self.loader;
        let filter = Filter { name: Some(symbol.name.to_owned()), ..loader.query.filter() };
        // A file with no CUDA code is no candidate.
        let Ok(selection) = binary.select(&filter, loader.resolver.cache()) else {
            return Vec::new();
        };
        // A GPU runs the newest code of its own generation that is not newer than itself.
        let gpu = symbol.device.and_then(|device| self.snapshot.devices[device].arch);
        let runs = |function: &&FunctionRef| {
            let built = function.image.arch.number();
            gpu.is_none_or(|gpu| built / 10 == gpu.number() / 10 && built <= gpu.number())
        };
        let newest = selection.functions.iter().filter(runs).map(|f| f.image.arch.number()).max();
        let mut places = Vec::new();
        for (index, function) in selection.functions.iter().enumerate() {
            if gpu.is_none() || newest == Some(function.image.arch.number()) {
                let within = function.routine().map_or(0, |routine| routine.range.start.0);
                let base = VirtualPc(symbol.start.0.wrapping_sub(within));
                let image = self.noting(Image::of(binary.clone(), selection.clone(), index));
                places.extend(image.and_then(|image| self.load(Arc::new(image), index, base)));
            }
        }
        places
    }

    /// Why the function can't be the one that the transcript shows at its base.
    fn contradiction(&self, function: &LoadedPc) -> Option<String> {
        if !function.base.0.is_multiple_of(CODE_ALIGNMENT)
            && !function.code.listing.instructions().is_empty()
        {
            return Some(format!("it would start at {}, where no function can", function.base));
        }
        self.other_instruction(function).or_else(|| self.other_line(function))
    }

    fn other_instruction(&self, function: &LoadedPc) -> Option<String> {
        self.snapshot.landmarks.iter().find_map(|Landmark { address, offset, opcode, .. }| {
            let Some(place) = function.reach(*address) else {
                let is_its_own = address.0.wrapping_sub(offset.0) == function.base.0;
                return is_its_own.then(|| format!("it ends before +{}", Offset(offset.0)));
            };
            let (seen, held) = (opcode.as_deref()?, place.code.listing.at(place.offset)?.opcode()?);
            (seen != held)
                .then(|| format!("it has {held} at +{}, and cuda-gdb shows {seen}", place.offset))
        })
    }

    /// cuda-gdb may print any frame of an inline chain.
    fn other_line(&self, function: &LoadedPc) -> Option<String> {
        let code = function.code.function();
        let table = code.source.as_ref().filter(|table| table.basis.is_exact())?;
        let end = VirtualPc(function.base.0.saturating_add(code.size()));
        self.snapshot.lines.range(function.base..end).find_map(|(&pc, (file, line))| {
            let offset = function.reach(pc)?.offset;
            let chain = table.recorded_at(offset)?;
            let mut frames = chain.iter().map(|it| (table.files[it.file as usize].name(), it.line));
            let (own_file, own_line) = frames.clone().next()?;
            frames.all(|frame| frame != (file.as_str(), *line)).then(|| {
                format!(
                    "it has {own_file}:{own_line} at +{offset}, and cuda-gdb shows {file}:{line}"
                )
            })
        })
    }
}

fn is_same_function(a: &LoadedPc, b: &LoadedPc) -> bool {
    let (base, a, b) = (a.base == b.base, a.code.function(), b.code.function());
    base && a.name == b.name && a.code == b.code
}

fn ambiguity(binary: &Binary, name: &str, fitting: &[LoadedPc]) -> Note {
    let functions = || fitting.iter().map(|place| place.code.function());
    let archs: BTreeSet<String> = functions().map(|function| function.arch().to_string()).collect();
    let names: BTreeSet<&str> = functions().map(|function| function.name.as_str()).collect();
    let remedy = if names.len() > 1 {
        "Add `x/i $pc` to the cuda-gdb session, or give its full name to `--kernel`.".to_owned()
    } else if archs.len() > 1 {
        let archs = Vec::from_iter(archs).join(", ");
        format!(
            "Add `info cuda devices` to the cuda-gdb session, or choose with `--arch`: {archs}."
        )
    } else {
        "Choose with `--image ID`, as `pcmap list` shows it.".to_owned()
    };
    let (path, count) = (binary.path().display(), fitting.len());
    let name = pcmap_core::internal::names::demangle(name);
    Note::new(
        "ambiguous_kernel",
        format!("{path} has {count} functions that may be `{name}`. {remedy}"),
    )
}
