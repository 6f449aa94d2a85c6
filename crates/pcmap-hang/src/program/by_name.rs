//! Places code that has no load addresses of its own, by the clues that a snapshot has.
//!
//! A transcript has only absolute PCs, and a dump may lack its relocated images.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use pcmap_core::internal::names::{Pattern, plain_name};
use pcmap_core::internal::{BinaryExt, Format, ResolverExt, instruction_at};
use pcmap_core::{Arch, Offset, Result, VirtualPc};
use pcmap_logs::place::{Clue, Failure, Launch, Load, Problem, Symbols};

use super::{Image, LoadedPc, Program};
use crate::notes::{Ambiguity, Candidate, Remark};

/// Files that a note names for being unreadable.
const MOST_UNREADABLE: usize = 3;
/// Places that a note lists for one PC.
const MOST_LISTED: usize = 5;
/// PCs with no anchor that are tried. Each that is placed settles all others in its function.
const MOST_TRIED: usize = 64;

impl Program<'_> {
    pub(super) fn place_by_name(&mut self) {
        let (snapshot, resolver, query) =
            (self.snapshot, &self.loader.resolver, &self.loader.query);
        let symbols = Symbols::new(resolver, resolver.store(), query.clone());
        let threads = self.clues_of_threads();
        let mut clues = [&snapshot.clues[..], &threads].concat();
        let running: BTreeSet<usize> = snapshot.blocks.iter().map(|block| block.launch).collect();
        let mut launches = running.iter().map(|&index| &snapshot.launches[index]);
        for launch in launches.clone() {
            let name = query.kernel.as_deref().or(launch.name.as_deref());
            let start = match (launch.entry, query.base) {
                (Some(entry), _) if self.place(launch.device, launch.module, entry).is_some() => {
                    continue;
                }
                (Some(entry), _) => entry,
                (None, Some(base)) if self.runs_from(launch, base) => base,
                (None, _) => continue,
            };
            match (launch.module.and_then(|module| self.module(module)), name) {
                (Some(image), _) => self.place_unrelocated(image, name, start),
                (None, Some(name)) => {
                    let function = Some(name.to_owned());
                    let anchor = Clue { pc: start.0, function, offset: Some(0), ..Clue::default() };
                    clues.push(anchor.clone());
                    let problem = Problem::new(&symbols, clues.clone(), self.gpu(launch.device));
                    self.place_anchor(&symbols, &problem, &anchor);
                }
                (None, None) if launch.entry.is_none() => self.note(Remark::BaseWithoutKernel),
                (None, None) => {}
            }
        }
        let problem =
            Problem::new(&symbols, clues, launches.next().and_then(|it| self.gpu(it.device)));
        let mut anchors = BTreeMap::new();
        for clue in snapshot.clues.iter().filter(|clue| clue.is_anchor()) {
            anchors.entry(clue.start()).or_insert(clue);
        }
        for anchor in anchors.into_values() {
            if self.place(0, None, VirtualPc(anchor.pc)).is_none() {
                self.place_anchor(&symbols, &problem, anchor);
            }
        }
        // Lines alone might fit some other function, where the one that ran is missing.
        if !self.notes.iter().any(Remark::explains_missing_code) {
            self.place_unanchored(&symbols, &problem, &threads);
        }
    }

    fn gpu(&self, device: usize) -> Option<Arch> {
        self.snapshot.devices[device].arch
    }

    /// One for each PC in a transcript's tables.
    fn clues_of_threads(&self) -> Vec<Clue> {
        let snapshot = self.snapshot;
        let bundles = snapshot.bundles.iter().filter(|_| snapshot.dump.is_none());
        let pcs = bundles.filter_map(|it| Some((it.pc?, snapshot.blocks[it.block].launch)));
        let clue = |(pc, launch): (VirtualPc, usize)| {
            let kernel = self.loader.query.kernel.clone().filter(|_| snapshot.launches.len() == 1);
            let kernel = kernel.or_else(|| snapshot.launches[launch].name.clone());
            let launch = kernel.map(|function| Launch { function, pc: None });
            Clue { pc: pc.0, line: snapshot.lines.get(&pc).cloned(), launch, ..Clue::default() }
        };
        pcs.collect::<BTreeSet<_>>().into_iter().map(clue).collect()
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
    fn place_unrelocated(&mut self, image: Arc<Image>, name: Option<&str>, start: VirtualPc) {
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
    fn place_anchor(&mut self, symbols: &Symbols<'_>, problem: &Problem<'_>, anchor: &Clue) {
        let name = anchor.function.clone().unwrap_or_default();
        let note = match problem.place(anchor) {
            Ok(mut loads) => {
                let file = loads[0].start.file.clone();
                loads.retain(|load| Arc::ptr_eq(&load.start.file, &file));
                let loads = distinct(symbols, loads);
                if loads.len() == 1 {
                    return self.add_load(&loads[0]);
                }
                if self.are_alike(symbols, &loads) {
                    self.note(Remark::AlikeKernels {
                        name,
                        count: loads.len(),
                        taken: loads[0].name().into(),
                    });
                    return self.add_load(&loads[0]);
                }
                return self.note(ambiguity(&file.label, name, &loads));
            }
            Err(Failure::Conflict(load, conflict)) => {
                Remark::OtherBuild { file: load.start.file.label.clone(), name, conflict }
            }
            Err(_) if symbols.store.binaries().all(|(_, it)| it.format() == Format::Unknown) => {
                Remark::NoBinary
            }
            Err(_) => Remark::NoSuchKernel(name),
        };
        self.note(note);
        for error in symbols.take_unreadable().into_iter().take(MOST_UNREADABLE) {
            self.note(Remark::UnreadableBinary(error));
        }
    }

    /// Whether they are instances of one template with the same operation and lines at every
    /// thread's PC, so that the sites are the same whichever ran.
    fn are_alike(&self, symbols: &Symbols<'_>, loads: &[Load]) -> bool {
        let pcs: BTreeSet<_> =
            self.snapshot.bundles.iter().filter_map(|bundle| bundle.pc).collect();
        let outline = |load: &Load| {
            let function = symbols.with_lines(&load.start)?;
            let table = function.source.as_ref().filter(|table| table.basis.is_exact());
            let site = |pc: &VirtualPc| {
                let offset = load.at(pc.0)?.offset;
                let chain = table.and_then(|table| Some((table, table.chain_at(offset)?)));
                let lines = chain.map(|(table, chain)| {
                    let files = chain.iter().map(|it| table.files[it.file as usize].path.clone());
                    Vec::from_iter(files.zip(chain.iter().map(|frame| frame.line)))
                });
                Some((instruction_at(&function, offset)?.opcode().to_owned(), lines))
            };
            let sites: Option<Vec<_>> =
                pcs.iter().filter(|pc| load.holds(pc.0)).map(site).collect();
            Some((load.base, function.arch(), plain_name(load.name()), sites?))
        };
        let names: HashSet<_> = loads.iter().map(Load::name).collect();
        let first = outline(&loads[0]);
        names.len() == loads.len() && first.is_some() && loads.iter().all(|it| outline(it) == first)
    }

    /// A PC is placed only if the clues leave it one load.
    fn place_unanchored(&mut self, symbols: &Symbols<'_>, problem: &Problem<'_>, threads: &[Clue]) {
        let (mut tried, mut failure) = (0, None);
        for clue in threads {
            let pc = VirtualPc(clue.pc);
            if tried == MOST_TRIED || self.place(0, None, pc).is_some() {
                continue;
            }
            tried += 1;
            let note = match problem.place(clue).map(|loads| distinct(symbols, loads)) {
                Ok(loads) if loads.len() == 1 => {
                    let (name, base) = (loads[0].name().to_owned(), VirtualPc(loads[0].base));
                    self.note(Remark::BaseInferred { name, base });
                    self.add_load(&loads[0]);
                    continue;
                }
                Ok(loads) => {
                    let listed = loads.iter().filter_map(|load| candidate(symbols, load, pc));
                    Remark::SeveralPlaces {
                        pc,
                        count: loads.len(),
                        listed: listed.take(MOST_LISTED).collect(),
                    }
                }
                Err(Failure::NoCandidate(_)) => continue,
                Err(_) => Remark::NoPlaceFits(pc),
            };
            failure.get_or_insert((pc, note));
        }
        if let Some((_, note)) = failure.filter(|&(pc, _)| self.place(0, None, pc).is_none()) {
            self.note(note);
        }
    }

    fn add_load(&mut self, Load { start, base }: &Load) {
        let load = || -> Result<LoadedPc> {
            let image = Image::of(start.file.binary()?, start.selection.clone(), start.index)?;
            let code = self.loader.code(&image, start.index)?;
            Ok(LoadedPc { code, image: Arc::new(image), base: VirtualPc(*base), offset: Offset(0) })
        };
        let place = self.ok_or_note(load());
        self.named.extend(place);
    }
}

/// Without the loads that put the same code at the same address as an earlier one.
fn distinct(symbols: &Symbols<'_>, mut loads: Vec<Load>) -> Vec<Load> {
    let mut kept: BTreeMap<(u64, String), Vec<Load>> = BTreeMap::new();
    loads.retain(|load| {
        let is_same = |other: &Load| {
            let both = symbols.code(&load.start).zip(symbols.code(&other.start));
            both.is_some_and(|(own, other)| own.code == other.code)
        };
        let earlier = kept.entry((load.base, load.name().to_owned())).or_default();
        let is_new = !earlier.iter().any(is_same);
        earlier.extend(is_new.then(|| load.clone()));
        is_new
    });
    loads
}

fn candidate(symbols: &Symbols<'_>, load: &Load, pc: VirtualPc) -> Option<Candidate> {
    let offset = load.at(pc.0)?.offset;
    let instruction = symbols.code(&load.start).and_then(|it| instruction_at(&it, offset));
    let instruction = instruction.map(|it| it.to_string());
    Some(Candidate { name: load.name().to_owned(), offset, instruction })
}

fn ambiguity(file: &str, name: String, loads: &[Load]) -> Remark {
    let archs: BTreeSet<_> =
        loads.iter().map(|it| it.start.function().image.arch.to_string()).collect();
    let names: BTreeSet<&str> = loads.iter().map(Load::name).collect();
    let differ_in = match (names.len(), archs.len()) {
        (2.., _) => Ambiguity::Name,
        (_, 2..) => Ambiguity::Arch(archs),
        _ => Ambiguity::Image,
    };
    Remark::AmbiguousKernel { file: file.into(), name, count: loads.len(), differ_in }
}
