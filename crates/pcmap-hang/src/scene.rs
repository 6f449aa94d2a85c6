//! A snapshot's threads, each at its site.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use index_vec::{IndexVec, define_index_type};
use pcmap_core::internal::TableFrame;
use pcmap_core::{Location, Offset, VirtualPc};
use pcmap_sass::Sm;

use crate::frames::{
    Backtrace, BacktraceKey, StackFrame, blocked_pcs, is_in_compiler_routine, trap_near,
};
use crate::notes::Remark;
use crate::program::{CallGraph, LoadedPc, Loader, Program};
use crate::report::Wait;
use crate::snapshot::{Block, Bundle, BundleId, Fault, FaultKind, Launch, Snapshot};

define_index_type! {
    /// An index into [`Scene::sites`]. A summary numbers its sites anew.
    pub struct SiteId = usize;
}

#[derive(Debug)]
pub struct Scene<'a> {
    pub snapshot: &'a Snapshot,
    loader: &'a Loader,
    /// For each launch, its kernel's first instruction.
    pub kernels: Vec<Option<LoadedPc>>,
    pub calls: CallGraph,
    pub sites: IndexVec<SiteId, Site>,
    /// Each bundle's site, and its frame where the code is at hand. Thousands share a frame.
    placed: IndexVec<BundleId, (SiteId, Option<Rc<StackFrame>>)>,
    pub notes: Vec<Remark>,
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
    pub bundles: Vec<BundleId>,
    location: OnceCell<Option<Location>>,
}

/// What makes two bundles' sites the same.
#[derive(PartialEq, Eq, Hash)]
struct SiteKey {
    launch: usize,
    wait: Wait,
    fault: Option<usize>,
    anchor: AnchorKey,
    callers: Vec<VirtualPc>,
}

#[derive(PartialEq, Eq, Hash)]
enum AnchorKey {
    Address(Option<VirtualPc>),
    /// Unrolling copies one wait to many instructions: a function's base, and an inline chain.
    Line(VirtualPc, Vec<TableFrame>),
}

impl<'a> Scene<'a> {
    pub fn new(snapshot: &'a Snapshot, program: &mut Program<'a>) -> Self {
        let key_of =
            |bundle: &Bundle| (snapshot.blocks[bundle.block].launch, bundle.pc, bundle.stack);
        let mut backtraces: HashMap<BacktraceKey, Backtrace> = HashMap::new();
        for key in snapshot.bundles.iter().map(key_of) {
            backtraces.entry(key).or_insert_with(|| Backtrace::at(snapshot, program, key));
        }
        let sound = snapshot.bundles.iter().filter(|bundle| bundle.fault.is_none());
        let sound: HashSet<BacktraceKey> = sound.map(key_of).collect();
        let blocked_pcs = blocked_pcs(sound.iter().filter_map(|key| backtraces[key].own.as_ref()));

        let (sites, placed, kernels, calls, notes) = Default::default();
        let mut scene =
            Self { snapshot, loader: program.loader, kernels, calls, sites, placed, notes };
        let mut ids: HashMap<SiteKey, SiteId> = HashMap::new();
        let mut known = HashMap::new();
        for warp in snapshot.bundles.raw.chunk_by(|a, b| (a.block, a.warp) == (b.block, b.warp)) {
            for bundle in warp {
                let (key, is_split) = (key_of(bundle), warp.len() > 1);
                let placed = known.entry((key, is_split, bundle.fault)).or_insert_with(|| {
                    let backtrace = &backtraces[&key];
                    let fault = bundle.fault.map(|fault| &snapshot.faults[fault]);
                    let timed_out = fault.and_then(|fault| backtrace.timed_out(fault.kind));
                    let fault = fault.filter(|_| timed_out.is_none());
                    let frame = timed_out.or_else(|| backtrace.frame(&blocked_pcs, is_split));
                    let (key, site) =
                        site_of(snapshot, program, (bundle, fault), backtrace, frame.as_ref());
                    (*ids.entry(key).or_insert_with(|| scene.sites.push(site)), frame.map(Rc::new))
                });
                scene.sites[placed.0].bundles.push(scene.placed.push(placed.clone()));
            }
        }
        scene.add_faults_without_threads(program);
        scene.find_kernels(program, &backtraces);
        scene.find_functions(program, &backtraces);
        scene.notes = [&snapshot.notes[..], &program.notes].concat();
        scene.explain_missing_code();
        scene
    }

    fn find_functions(
        &mut self,
        program: &mut Program<'_>,
        backtraces: &HashMap<BacktraceKey, Backtrace>,
    ) {
        for (launch, kernel) in self.kernels.iter().enumerate() {
            self.calls.add_stack(launch, kernel.iter());
        }
        for (&(launch, ..), backtrace) in BTreeMap::from_iter(backtraces) {
            self.calls.add_stack(launch, backtrace.own.iter().chain(&backtrace.calls));
        }
        for site in &self.sites {
            site.launch.into_iter().for_each(|it| self.calls.add_stack(it, site.anchor.iter()));
        }
        // Only a wait needs the code that no thread is in.
        let waits = |site: &Site| !matches!(site.wait, Wait::None | Wait::Loop | Wait::WarpSync);
        if self.sites.iter().any(waits) {
            (0..self.kernels.len()).for_each(|launch| self.calls.follow_calls(launch, program));
        }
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
    fn find_kernels(
        &mut self,
        program: &mut Program<'_>,
        backtraces: &HashMap<BacktraceKey, Backtrace>,
    ) {
        let mut outermost: HashMap<usize, &LoadedPc> = HashMap::new();
        for (&(launch, ..), backtrace) in backtraces {
            if let Some(frame) = backtrace
                .calls
                .last()
                .or(backtrace.own.as_ref())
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
        let bundles = self.snapshot.bundles.iter().zip(&self.placed);
        let mut lost = bundles.filter(|(_, (_, frame))| frame.is_none()).filter_map(|(b, _)| b.pc);
        match lost.next() {
            // Every thread is placed, so such notes are about other code that the user looked at.
            None => self.notes.retain(|note| !note.explains_missing_code()),
            Some(_) if self.notes.iter().any(Remark::explains_missing_code) => {}
            Some(pc) => {
                self.notes.push(Remark::UnplacedPc { pc, is_dump: self.snapshot.dump.is_some() })
            }
        }
    }

    pub fn block_of(&self, bundle: BundleId) -> &'a Block {
        &self.snapshot.blocks[self.snapshot.bundles[bundle].block]
    }

    pub fn launch_of(&self, bundle: BundleId) -> &'a Launch {
        &self.snapshot.launches[self.block_of(bundle).launch]
    }

    pub fn site_id(&self, bundle: BundleId) -> SiteId {
        self.placed[bundle].0
    }

    pub fn site_of(&self, bundle: BundleId) -> &Site {
        &self.sites[self.site_id(bundle)]
    }

    pub fn frame(&self, bundle: BundleId) -> Option<&StackFrame> {
        self.placed[bundle].1.as_deref()
    }

    /// Where a launch's arguments start in the constant bank that `function` reads.
    pub fn first_argument(&self, launch: usize, function: &LoadedPc) -> u32 {
        let kernel = self.kernels[launch].as_ref().unwrap_or(function).code.function();
        kernel.arguments.as_ref().map_or(Sm::from(kernel.arch()).first_argument(), |it| it.start)
    }

    /// For each thread, in the steps in which registers are given out.
    pub fn registers_at_launch(&self, launch: usize) -> Option<u32> {
        let built = || self.kernels[launch].as_ref()?.code.function().registers;
        Some(self.snapshot.launches[launch].registers.or_else(built)?.min(256).next_multiple_of(8))
    }

    /// The site with the most threads comes first.
    pub fn by_site(&self, bundles: &[BundleId]) -> Vec<(SiteId, Vec<BundleId>)> {
        let mut sites: BTreeMap<SiteId, Vec<BundleId>> = BTreeMap::new();
        for &bundle in bundles {
            sites.entry(self.site_id(bundle)).or_default().push(bundle);
        }
        let mut sites = Vec::from_iter(sites);
        sites.sort_by_cached_key(|(_, bundles)| Reverse(self.snapshot.threads(bundles)));
        sites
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
}

impl Site {
    fn new(
        wait: Wait,
        launch: Option<usize>,
        anchor: Option<LoadedPc>,
        callers: Vec<LoadedPc>,
        fault: Option<usize>,
    ) -> Self {
        let (bundles, location) = Default::default();
        Self { wait, launch, anchor, callers, fault, bundles, location }
    }
}

/// `fault` is the bundle's, unless that ends a wait which timed out.
fn site_of(
    snapshot: &Snapshot,
    program: &mut Program<'_>,
    (bundle, fault): (&Bundle, Option<&Fault>),
    backtrace: &Backtrace,
    frame: Option<&StackFrame>,
) -> (SiteKey, Site) {
    let launch = snapshot.blocks[bundle.block].launch;
    let mut wait = frame.map_or(Wait::None, |frame| frame.activity.wait);
    let mut anchor = frame.map(StackFrame::anchor);
    let mut callers = frame.map_or(&backtrace.calls, |frame| &frame.callers).clone();
    let mut address = bundle.pc;
    if let Some(fault) = fault {
        let module = snapshot.launches[launch].module;
        // The threads' own PC may be far past the fault, so it never stands in for the error PC.
        anchor = fault.error_pc.and_then(|pc| program.place(fault.device, module, pc));
        if fault.kind == FaultKind::Stop {
            anchor = anchor.map(|place| trap_near(&place).unwrap_or(place));
        }
        let symbol = |place: &LoadedPc| {
            (place.base, place.code.function().symbol_at(place.offset).to_owned())
        };
        // The stack is that of where they stopped, which may be another function by now.
        let is_same_function =
            anchor.is_none() || anchor.as_ref().map(symbol) == backtrace.own.as_ref().map(symbol);
        callers = if is_same_function { backtrace.calls.clone() } else { Vec::new() };
        // An `assert` fails in the driver's code, and the call is what the user wrote.
        if fault.kind == FaultKind::Assertion && anchor.is_none() && !callers.is_empty() {
            anchor = Some(callers.remove(0));
        }
        (wait, address) = (Wait::Fault, fault.error_pc);
    } else if anchor.as_ref().is_some_and(is_in_compiler_routine) && !callers.is_empty() {
        // It has no line of its own, and the call is what the user wrote.
        anchor = Some(callers.remove(0));
    }
    let line = anchor.as_ref().filter(|_| matches!(wait, Wait::Poll | Wait::Lock | Wait::Mbarrier));
    let line = line.and_then(|anchor| {
        let table =
            anchor.code.function().source.as_ref().filter(|table| table.basis.is_exact())?;
        Some(AnchorKey::Line(anchor.base, table.chain_at(anchor.offset)?.to_vec()))
    });
    let key = SiteKey {
        launch,
        wait,
        fault: bundle.fault,
        anchor: line
            .unwrap_or(AnchorKey::Address(anchor.as_ref().map(LoadedPc::address).or(address))),
        callers: callers.iter().map(LoadedPc::address).collect(),
    };
    (key, Site::new(wait, Some(launch), anchor, callers, bundle.fault))
}
