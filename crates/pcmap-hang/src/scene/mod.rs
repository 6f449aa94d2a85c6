//! A snapshot's threads, each at its site.

mod doing;

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};

use pcmap_core::internal::TableFrame;
use pcmap_core::internal::names::plain_name;
use pcmap_core::{Location, Note, Offset, VirtualPc};

pub use doing::{Doing, trap_near};

use self::doing::{Frames, Position, is_in_compiler_routine, reporting};
use crate::awaits;
use crate::program::{LoadedPc, Loader, Program};
use crate::report::{Awaits, Wait};
use crate::snapshot::{Block, Bundle, Launch, Snapshot};

#[derive(Debug)]
pub struct Scene<'a> {
    pub snapshot: &'a Snapshot,
    loader: &'a Loader,
    /// For each launch, its kernel's first instruction.
    pub kernels: Vec<Option<LoadedPc>>,
    pub sites: Vec<Site>,
    /// For each bundle.
    pub stances: Vec<Stance>,
    pub notes: Vec<Note>,
}

/// What one bundle is doing.
#[derive(Clone, Debug)]
pub struct Stance {
    pub site: usize,
    /// `None` where the code is not at hand.
    pub doing: Option<Doing>,
}

#[derive(Debug)]
pub struct Site {
    pub wait: Wait,
    pub launch: Option<usize>,
    /// The instruction that waits.
    pub anchor: Option<LoadedPc>,
    pub callers: Vec<LoadedPc>,
    /// An index into the snapshot's faults.
    pub fault: Option<usize>,
    /// Ascending.
    pub bundles: Vec<usize>,
    pub awaits: Option<Awaits>,
    location: OnceCell<Option<Location>>,
}

/// What makes two bundles' sites the same.
#[derive(PartialEq, Eq, Hash)]
struct SiteKey {
    launch: usize,
    wait: Wait,
    fault: Option<usize>,
    spot: Spot,
    callers: Vec<VirtualPc>,
}

#[derive(PartialEq, Eq, Hash)]
enum Spot {
    Address(Option<VirtualPc>),
    /// Unrolling copies one wait to many instructions: a function's base, and an inline chain.
    Line(VirtualPc, Vec<TableFrame>),
}

impl<'a> Scene<'a> {
    pub fn new(snapshot: &'a Snapshot, program: &mut Program<'a>) -> Self {
        let position =
            |bundle: &Bundle| (snapshot.blocks[bundle.block].launch, bundle.pc, bundle.stack);
        let mut frames: HashMap<Position, Frames> = HashMap::new();
        for bundle in &snapshot.bundles {
            let position = position(bundle);
            frames.entry(position).or_insert_with(|| Frames::at(snapshot, program, position));
        }
        let unharmed = snapshot.bundles.iter().filter(|bundle| bundle.fault.is_none());
        let positions: HashSet<Position> = unharmed.map(position).collect();
        let reporting =
            reporting(positions.iter().filter_map(|position| frames[position].own.as_ref()));

        let (sites, stances, kernels, notes) = Default::default();
        let mut scene = Self { snapshot, loader: program.loader, kernels, sites, stances, notes };
        let mut numbers: HashMap<SiteKey, usize> = HashMap::new();
        let mut known: HashMap<(Position, bool, Option<usize>), Stance> = HashMap::new();
        for warp in snapshot.bundles.chunk_by(|a, b| (a.block, a.warp) == (b.block, b.warp)) {
            for bundle in warp {
                let (position, is_split) = (position(bundle), warp.len() > 1);
                let stance = known.entry((position, is_split, bundle.fault)).or_insert_with(|| {
                    let frames = &frames[&position];
                    let doing = frames.doing(reporting, is_split);
                    let (key, site) = site_of(snapshot, program, bundle, frames, doing.as_ref());
                    let site = *numbers.entry(key).or_insert_with(|| {
                        scene.sites.push(site);
                        scene.sites.len() - 1
                    });
                    Stance { site, doing }
                });
                scene.sites[stance.site].bundles.push(scene.stances.len());
                scene.stances.push(stance.clone());
            }
        }
        scene.add_faults_without_threads(program);
        scene.find_kernels(program, &frames);
        for index in 0..scene.sites.len() {
            scene.sites[index].awaits = awaits::of_site(&scene, &scene.sites[index]);
        }
        scene.notes = [&snapshot.notes[..], &program.notes].concat();
        scene.explain_missing_code();
        scene
    }

    fn add_faults_without_threads(&mut self, program: &mut Program<'_>) {
        let mut has_site = vec![false; self.snapshot.faults.len()];
        self.sites.iter().filter_map(|site| site.fault).for_each(|fault| has_site[fault] = true);
        for (index, fault) in self.snapshot.faults.iter().enumerate() {
            if !has_site[index] {
                let anchor = fault.error_pc.and_then(|pc| program.place(fault.device, None, pc));
                let runs_it = |launch: &Launch| {
                    launch.device == fault.device
                        && anchor.as_ref().is_some_and(|anchor| launch.entry == Some(anchor.base))
                };
                let launch = self.snapshot.launches.iter().position(runs_it);
                self.sites.push(Site::new(Wait::Fault, launch, anchor, Vec::new(), Some(index)));
            }
        }
    }

    /// A transcript has no entry address, but a kernel is what a launch's outermost frames are in.
    fn find_kernels(&mut self, program: &mut Program<'_>, frames: &HashMap<Position, Frames>) {
        let mut outermost: HashMap<usize, &LoadedPc> = HashMap::new();
        for (&(launch, ..), frames) in frames {
            if let Some(frame) = frames
                .calls
                .last()
                .or(frames.own.as_ref())
                .filter(|frame| frame.code.function().is_kernel)
            {
                outermost.insert(launch, frame);
            }
        }
        for (index, launch) in self.snapshot.launches.iter().enumerate() {
            let entry = launch.entry.and_then(|pc| program.place(launch.device, launch.module, pc));
            self.kernels.push(entry.or_else(|| Some(outermost.get(&index)?.at(Offset(0)))));
        }
    }

    fn explain_missing_code(&mut self) {
        let bundles = self.snapshot.bundles.iter().zip(&self.stances);
        let mut lost =
            bundles.filter(|(_, stance)| stance.doing.is_none()).filter_map(|(b, _)| b.pc);
        let explains = |note: &Note| {
            ["no_binary", "other_build", "ambiguous_kernel", "no_such_kernel"]
                .contains(&note.kind.as_str())
        };
        let Some(pc) = lost.next() else {
            // Then they are about host code, or about something else that the user looked at.
            return self.notes.retain(|note| !explains(note));
        };
        if self.notes.iter().any(explains) {
            return;
        }
        let text = if self.snapshot.dump.is_some() {
            format!(
                "The dump has no loaded image for {pc}. Name the kernel with `--kernel NAME`, and the binary that ran with `--with PATH`."
            )
        } else {
            format!(
                "Nothing in the transcript says what function {pc} is in. Add `x/i {pc}` to the cuda-gdb session (`x/i $pc` does for the kernel in focus), or pass `--kernel NAME --base ADDR`."
            )
        };
        self.notes.push(Note::new("unplaced_pc", text));
    }

    pub fn block_of(&self, bundle: usize) -> &'a Block {
        &self.snapshot.blocks[self.snapshot.bundles[bundle].block]
    }

    pub fn launch_of(&self, bundle: usize) -> &'a Launch {
        &self.snapshot.launches[self.block_of(bundle).launch]
    }

    pub fn site_of(&self, bundle: usize) -> &Site {
        &self.sites[self.stances[bundle].site]
    }

    pub fn doing(&self, bundle: usize) -> Option<&Doing> {
        self.stances[bundle].doing.as_ref()
    }

    pub fn location<'s>(&self, site: &'s Site) -> Option<&'s Location> {
        site.location.get_or_init(|| Some(self.locate(site.anchor.as_ref()?))).as_ref()
    }

    pub fn locate(&self, place: &LoadedPc) -> Location {
        place.locate(self.loader)
    }

    /// Mangled if the code is at hand, and else as the transcript has it.
    pub fn kernel_name(&self, launch: usize) -> Option<&str> {
        let placed =
            self.kernels[launch].as_ref().map(|kernel| kernel.code.function().name.as_str());
        placed.or(self.snapshot.launches[launch].name.as_deref())
    }

    /// For a sentence: "`relax`", or "the kernel".
    pub fn kernel_phrase(&self, launch: usize) -> String {
        self.kernel_name(launch)
            .map_or("the kernel".into(), |name| format!("`{}`", plain_name(name)))
    }
}

impl Site {
    fn new(
        wait: Wait,
        launch: Option<usize>,
        anchor: Option<LoadedPc>,
        callers: Vec<LoadedPc>,
        fault: Option<usize>,
    ) -> Self {
        let (bundles, awaits, location) = Default::default();
        Self { wait, launch, anchor, callers, fault, bundles, awaits, location }
    }
}

fn site_of(
    snapshot: &Snapshot,
    program: &mut Program<'_>,
    bundle: &Bundle,
    frames: &Frames,
    doing: Option<&Doing>,
) -> (SiteKey, Site) {
    let launch = snapshot.blocks[bundle.block].launch;
    let mut wait = doing.map_or(Wait::None, |doing| doing.activity.wait);
    let mut anchor = doing.map(Doing::anchor);
    let mut callers = doing.map_or(&frames.calls, |doing| &doing.callers).clone();
    let mut address = bundle.pc;
    if let Some(fault) = bundle.fault.map(|fault| &snapshot.faults[fault]) {
        let module = snapshot.launches[launch].module;
        // The threads' own PC may be far past the fault, so it never stands in for the error PC.
        anchor = fault.error_pc.and_then(|pc| program.place(fault.device, module, pc));
        if fault.is_stop {
            anchor = anchor.map(|place| trap_near(&place).unwrap_or(place));
        }
        let symbol = |place: &LoadedPc| {
            (place.base, place.code.function().symbol_at(place.offset).to_owned())
        };
        // The stack is that of where they stopped, which may be another function by now.
        let is_same_function =
            anchor.is_none() || anchor.as_ref().map(symbol) == frames.own.as_ref().map(symbol);
        callers = if is_same_function { frames.calls.clone() } else { Vec::new() };
        (wait, address) = (Wait::Fault, fault.error_pc);
    } else if anchor.as_ref().is_some_and(is_in_compiler_routine) && !callers.is_empty() {
        // It has no line of its own, and the call is what the user wrote.
        anchor = Some(callers.remove(0));
    }
    let line = anchor.as_ref().filter(|_| matches!(wait, Wait::Poll | Wait::Lock | Wait::Mbarrier));
    let line = line.and_then(|anchor| {
        let table =
            anchor.code.function().source.as_ref().filter(|table| table.basis.is_exact())?;
        Some(Spot::Line(anchor.base, table.chain_at(anchor.offset)?.to_vec()))
    });
    let key = SiteKey {
        launch,
        wait,
        fault: bundle.fault,
        spot: line.unwrap_or(Spot::Address(anchor.as_ref().map(LoadedPc::address).or(address))),
        callers: callers.iter().map(LoadedPc::address).collect(),
    };
    (key, Site::new(wait, Some(launch), anchor, callers, bundle.fault))
}
