//! The numbers that threads compute: from the launch and their place in it where those tell, and
//! else from their registers.

mod registers;
mod targets;

use std::cell::{Cell, RefCell};

use foldhash::HashMap;
use pcmap_core::VirtualPc;
use pcmap_sass::values::Builtin;
use pcmap_sass::values::graph::{Base, Evaluator, Inputs, Lanes};

pub use self::registers::{ThreadValues, word_in};
pub use self::targets::{LOWEST_POINTER, Object, SHARED_ADDRESS_MASK, Target};
use crate::program::LoadedPc;
use crate::scene::Scene;
use crate::snapshot::{BundleId, Snapshot, WARP_SIZE, coordinates};

/// Evaluators that are kept. Most are for one block, and are not asked again.
const MOST_EVALUATORS: usize = 512;
/// The steps that the analysis may take for each instruction and each bundle, and in any case.
/// Questions beyond that get "can't be told", so that time grows with the input and no faster.
const STEPS_FOR_EACH: u64 = 200;
const FREE_STEPS: u64 = 4_000_000;

/// What is taken as known of some threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Viewpoint {
    pub launch: usize,
    pub warp: Option<u32>,
    pub block: Option<[u32; 3]>,
    /// In the cluster.
    pub rank: Option<u32>,
    pub has_arguments: bool,
    /// The lane to take for the one that `elect.sync` chooses.
    pub elected: Option<u32>,
}

impl Viewpoint {
    /// Any thread of a launch.
    pub fn of_launch(launch: usize) -> Self {
        Self { launch, warp: None, block: None, rank: None, has_arguments: true, elected: None }
    }

    pub fn of_warp(snapshot: &Snapshot, launch: usize, block: [u32; 3], warp: u32) -> Self {
        let rank = snapshot.rank_in_cluster(launch, block);
        Self { warp: Some(warp), block: Some(block), rank, ..Self::of_launch(launch) }
    }

    pub fn of_bundle(snapshot: &Snapshot, bundle: BundleId) -> Self {
        let bundle = &snapshot.bundles[bundle];
        let block = &snapshot.blocks[bundle.block];
        Self::of_warp(snapshot, block.launch, block.index, bundle.warp)
    }

    /// The same warp of any block of that rank.
    #[must_use]
    pub fn in_any_block(self) -> Self {
        Self { block: None, ..self }
    }

    /// What its place in the block alone decides.
    #[must_use]
    pub fn by_role(self) -> Self {
        Self { block: None, has_arguments: false, ..self }
    }
}

/// A viewpoint, as the code of one function reads it.
#[derive(Debug)]
pub struct Given<'a> {
    scene: &'a Scene<'a>,
    function: &'a LoadedPc,
    view: Viewpoint,
}

impl Inputs for Given<'_> {
    fn builtin(&self, builtin: Builtin) -> Lanes {
        let (launch, view) = (&self.scene.snapshot.launches[self.view.launch], self.view);
        Lanes::Same(match (builtin, view.warp) {
            (Builtin::ThreadIndex(axis), _) if launch.block_dim.is_some_and(|it| it[axis] == 1) => {
                Some(0)
            }
            (Builtin::ThreadIndex(axis), Some(warp)) => {
                // A table of threads shows their places, even where the launch's sizes are missing.
                let size = launch.block_dim.unwrap_or([u32::MAX, 1, 1]);
                let thread = |lane| u64::from(warp) * u64::from(WARP_SIZE) + u64::from(lane);
                return Lanes::each(|lane| Some(coordinates(thread(lane), size)[axis]));
            }
            (Builtin::Lane, Some(_)) => return Lanes::each(Some),
            (Builtin::BlockIndex(axis), _) if launch.grid_dim.is_some_and(|it| it[axis] == 1) => {
                Some(0)
            }
            (Builtin::BlockIndex(axis), _) => view.block.map(|index| index[axis]),
            (Builtin::BlockSize(axis), _) => launch.block_dim.map(|size| size[axis]),
            (Builtin::GridSize(axis), _) => launch.grid_dim.map(|size| size[axis]),
            (Builtin::ClusterRank, _) => view.rank,
            // It is taken off again wherever a generic pointer is followed into its space.
            (Builtin::WindowStart, _) => Some(0),
            _ => None,
        })
    }

    fn constant(&self, bank: u8, offset: u32) -> Option<u32> {
        let (snapshot, launch) = (self.scene.snapshot, self.view.launch);
        let variables = &self.function.image.variables;
        match (bank, offset.checked_sub(self.scene.first_argument(launch, self.function))) {
            (0, Some(_)) if !self.view.has_arguments => return None,
            (0, Some(within)) => {
                // A driver writes zeros for what it can't read.
                let all = Some(&snapshot.launches[launch].arguments);
                let all = all.filter(|all| all.iter().any(|&byte| byte != 0));
                let bytes = all.and_then(|all| all.get(within as usize..));
                if let Some(&word) = bytes.and_then(<[u8]>::first_chunk) {
                    return Some(u32::from_le_bytes(word));
                }
            }
            (4, _) => {
                if let Some((name, addend)) = variables.in_slot((offset & !7).into()) {
                    let address = variables.address_of(name)?.wrapping_add_signed(addend);
                    return Some((address >> (8 * (offset & 4))) as u32);
                }
            }
            _ => {}
        }
        let dump = snapshot.dump.as_ref()?;
        dump.constant(dump.grids.get(launch)?, bank.into(), offset.into()).map(u32::from_le_bytes)
    }

    fn elected(&self) -> Option<u32> {
        self.view.elected
    }
}

pub type WarpEvaluator<'a> = Evaluator<'a, Given<'a>>;
/// By function, viewpoint and the pointer that addresses count from.
type Evaluators<'a> = HashMap<(VirtualPc, Viewpoint, Option<Base>), WarpEvaluator<'a>>;

pub struct Values<'a> {
    pub scene: &'a Scene<'a>,
    evaluators: RefCell<Evaluators<'a>>,
    holdings: registers::Holdings,
    pointers: targets::Pointers,
    steps_left: Cell<u64>,
}

impl<'a> Values<'a> {
    pub fn new(scene: &'a Scene<'a>) -> Self {
        let functions = (0..scene.kernels.len()).flat_map(|it| scene.calls.functions_of(it));
        let instructions: usize = functions.map(|it| it.code.section.instructions.len()).sum();
        let size = (instructions + scene.snapshot.bundles.len()) as u64;
        let (evaluators, holdings, pointers) = Default::default();
        let steps_left = Cell::new(FREE_STEPS + STEPS_FOR_EACH * size);
        Self { scene, evaluators, holdings, pointers, steps_left }
    }

    /// False once the analysis has taken all its steps.
    pub fn spend(&self, steps: usize) -> bool {
        self.steps_left.set(self.steps_left.get().saturating_sub(steps as u64));
        self.steps_left.get() > 0
    }

    pub fn given(&self, place: &LoadedPc, view: Viewpoint) -> Given<'a> {
        Given { scene: self.scene, function: self.scene.calls.function(place.base), view }
    }

    /// Asks about the function that holds `place`.
    pub fn evaluate<R>(
        &self,
        place: &LoadedPc,
        view: Viewpoint,
        ask: impl FnOnce(&mut WarpEvaluator<'a>) -> R,
    ) -> R {
        self.evaluate_from(place, view, None, ask)
    }

    fn evaluate_from<R>(
        &self,
        place: &LoadedPc,
        view: Viewpoint,
        origin: Option<Base>,
        ask: impl FnOnce(&mut WarpEvaluator<'a>) -> R,
    ) -> R {
        let mut evaluators = self.evaluators.borrow_mut();
        if evaluators.len() >= MOST_EVALUATORS {
            evaluators.retain(|(_, view, _), _| view.block.is_none());
            if evaluators.len() >= MOST_EVALUATORS / 2 {
                evaluators.clear();
            }
        }
        let evaluator = evaluators.entry((place.base, view, origin)).or_insert_with(|| {
            let given = self.given(place, view);
            Evaluator::new(given.function.code.section.values(), given, origin)
        });
        let before = evaluator.work();
        let answer = ask(evaluator);
        self.spend(1 + evaluator.work() - before);
        answer
    }
}
