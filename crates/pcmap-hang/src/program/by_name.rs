//! Places code that has no load addresses of its own, by a name and a base.
//!
//! A transcript has only absolute PCs, and a dump may lack its relocated images.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use pcmap_core::internal::names::Pattern;
use pcmap_core::internal::{
    ArchExt, BinaryExt, CodeRef, Comparison, Filter, Format, Function, ResolverExt, instruction_at,
};
use pcmap_core::{Offset, Result, VirtualPc};
use pcmap_sass::SECTION_ALIGNMENT;

use super::{Image, LoadedPc, Loader, Program, offset_in};
use crate::notes::{Ambiguity, Mismatch, Remark};
use crate::snapshot::Landmark;

/// Files that a note names for being unreadable.
const MOST_UNREADABLE: usize = 3;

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
                    None => self.note(Remark::BaseWithoutKernel),
                },
                (None, _) => {}
            }
        }
        let mut symbols = BTreeMap::new();
        for landmark in &snapshot.landmarks {
            symbols.entry(landmark.start()).or_insert(landmark.symbol.name.as_str());
        }
        let device = running.first().map(|&launch| snapshot.launches[launch].device);
        for (start, name) in symbols {
            if self.place(0, None, start).is_none() {
                self.place_symbol(&Symbol { name, start, device });
            }
        }
    }

    /// Of several launches, the query's base is for the one whose PCs are nearest above it.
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

    /// The first of the user's files that has such a function, and that the transcript agrees
    /// with, is the binary that ran. The others may be its twins.
    fn place_symbol(&mut self, symbol: &Symbol<'_>) {
        let Loader { resolver, query, .. } = self.loader;
        let filter = Filter { name: Some(symbol.name.to_owned()), ..Filter::from(query) };
        let (mut mismatch, mut unreadable) = (None, Vec::new());
        for found in resolver.store().find(&filter, resolver.cache()) {
            let Ok(starts) = found.map_err(|error| unreadable.push(error)) else { continue };
            let file = starts[0].file.clone();
            let mut fitting: Vec<LoadedPc> = Vec::new();
            for start in self.runnable(starts, symbol.device) {
                let base = VirtualPc(symbol.start.0.wrapping_sub(start.offset.0));
                let checked = self.load_checked(&start, base);
                match self.ok_or_note(checked) {
                    Some(Ok(place)) if !fitting.iter().any(|it| is_same_function(it, &place)) => {
                        fitting.push(place);
                    }
                    Some(Err(reason)) => mismatch = mismatch.or(Some((file.clone(), reason))),
                    _ => {}
                }
            }
            match fitting.len() {
                0 => {}
                1 => return self.named.append(&mut fitting),
                _ => return self.note(ambiguity(&file.label, symbol.name, &fitting)),
            }
        }
        let name = symbol.name.to_owned();
        self.note(match mismatch {
            Some((file, mismatch)) => {
                Remark::OtherBuild { file: file.label.clone(), name, mismatch }
            }
            None if resolver.store().binaries().all(|(_, it)| it.format() == Format::Unknown) => {
                Remark::NoBinary
            }
            None => Remark::NoSuchKernel(name),
        });
        for error in unreadable.into_iter().take(MOST_UNREADABLE) {
            self.note(Remark::UnreadableBinary(error));
        }
    }

    /// A GPU runs the newest code of its own generation that is not newer than itself.
    fn runnable(&self, mut starts: Vec<CodeRef>, device: Option<usize>) -> Vec<CodeRef> {
        if let Some(gpu) = device.and_then(|device| self.snapshot.devices[device].arch) {
            let built = |start: &CodeRef| start.function().image.arch;
            let running = starts.iter().map(built).filter(|arch| arch.runs_on(gpu));
            let newest = running.map(|arch| arch.number()).max();
            starts.retain(|start| Some(built(start).number()) == newest);
        }
        starts
    }

    /// The function at `base`, or why it can't be the one that the transcript shows there.
    fn load_checked(&self, start: &CodeRef, base: VirtualPc) -> Result<Result<LoadedPc, Mismatch>> {
        // Instructions first: loading recovers lines, and a JIT cache has many kernels of one name.
        let resolver = &self.loader.resolver;
        let function = resolver.store().function(start, resolver.cache())?;
        if let Some(reason) = self.other_instructions(&function, base) {
            return Ok(Err(reason));
        }
        let image = Image::of(start.file.binary()?, start.selection.clone(), start.index)?;
        let code = self.loader.code(&image, start.index)?;
        let place = LoadedPc { code, image: Arc::new(image), base, offset: Offset(0) };
        Ok(self.other_line(&place).map_or(Ok(place), Err))
    }

    fn other_instructions(&self, function: &Function, base: VirtualPc) -> Option<Mismatch> {
        if !base.0.is_multiple_of(SECTION_ALIGNMENT) && function.decode(Offset(0)).is_some() {
            return Some(Mismatch::MisalignedBase(base));
        }
        let mut shown = Vec::new();
        for landmark @ Landmark { address, symbol, instruction } in &self.snapshot.landmarks {
            match offset_in(function, base, *address) {
                Some(at) => shown.extend(instruction.as_ref().map(|instruction| (at, instruction))),
                None if landmark.start() == base => {
                    return Some(Mismatch::EndsBefore(Offset(symbol.offset.0)));
                }
                None => {}
            }
        }
        let comparison = Comparison::of(function, Some(base.0), shown.iter().copied(), |_| None);
        let (at, seen) = shown[comparison.worst().filter(|_| comparison.is_other_build())?];
        let held = instruction_at(function, at)?;
        let is_same_opcode = held.opcode() == seen.opcode();
        let [held, shown] = [&held, seen].map(|it| match is_same_opcode {
            true => format!("`{it}`"),
            false => it.opcode().to_owned(),
        });
        Some(Mismatch::Differs { at, held, shown })
    }

    /// cuda-gdb may print any frame of an inline chain.
    fn other_line(&self, function: &LoadedPc) -> Option<Mismatch> {
        let code = function.code.function();
        let table = code.source.as_ref().filter(|table| table.basis.is_exact())?;
        let end = VirtualPc(function.base.0.saturating_add(code.size()));
        self.snapshot.lines.range(function.base..end).find_map(|(&pc, (file, line))| {
            let offset = function.at_address(pc)?.offset;
            let chain = table.recorded_at(offset)?;
            let mut frames = chain.iter().map(|it| (table.files[it.file as usize].name(), it.line));
            let (own_file, own_line) = frames.clone().next()?;
            frames.all(|frame| frame != (file.as_str(), *line)).then(|| {
                let (held, shown) = (format!("{own_file}:{own_line}"), format!("{file}:{line}"));
                Mismatch::Differs { at: offset, held, shown }
            })
        })
    }
}

fn is_same_function(a: &LoadedPc, b: &LoadedPc) -> bool {
    let (base, a, b) = (a.base == b.base, a.code.function(), b.code.function());
    base && a.name == b.name && a.code == b.code
}

fn ambiguity(file: &str, name: &str, fitting: &[LoadedPc]) -> Remark {
    let functions = || fitting.iter().map(|place| place.code.function());
    let archs: BTreeSet<String> = functions().map(|function| function.arch().to_string()).collect();
    let names: BTreeSet<&str> = functions().map(|function| function.name.as_str()).collect();
    let differ_in = match (names.len(), archs.len()) {
        (2.., _) => Ambiguity::Name,
        (_, 2..) => Ambiguity::Arch(archs),
        _ => Ambiguity::Image,
    };
    Remark::AmbiguousKernel {
        file: file.into(),
        name: name.into(),
        count: fitting.len(),
        differ_in,
    }
}
