//! A resident block, and its named barriers.

use super::grid::Grid;
use super::mbarrier::Mbarrier;
use super::warp::{Hold, Warp};
use crate::dump::coordinates;

#[derive(Clone, Debug)]
pub struct Block {
    /// Its launch's number, from 0.
    pub grid: usize,
    /// Linear, within the grid.
    pub number: u32,
    pub index: [u32; 3],
    /// Linear, within the grid.
    pub cluster: u32,
    pub rank: u32,
    pub sm: u32,
    pub warps: Vec<Warp>,
    pub shared: Vec<u8>,
    /// What `setmaxnreg.dec` has freed, in registers for each thread of one warp.
    pub spare_registers: u32,
    /// A bit for each 32 columns of tensor memory that it holds.
    pub(super) tensor_columns: u32,
    pub(super) barriers: [Barrier; 16],
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Barrier {
    /// 32 for each warp, however many lanes it has.
    pub arrived: u32,
    /// `None` is every live warp.
    pub expected: Option<u32>,
    /// Of the threads in a `BAR.RED`: how many, and how many of them voted true.
    pub voters: u32,
    pub votes: u32,
    pub reduction: Option<&'static str>,
}

impl Block {
    pub(super) fn new(number: usize, grid: &Grid, cluster: u32, rank: u32, sm: u32) -> Self {
        let (corner, inside) =
            (coordinates(cluster, grid.clusters()), coordinates(rank, grid.cluster_dim()));
        let index = [0, 1, 2].map(|axis| corner[axis] * grid.cluster_dim()[axis] + inside[axis]);
        let ([width, height, _], threads) = (grid.launch.grid_dim, grid.block_size());
        let registers = grid.registers.next_multiple_of(8);
        let warp = |number| Warp::new(number, (threads - number * 32).min(32), registers);
        let mut shared = vec![0; grid.shared_size as usize];
        if grid.launch.code.iter().any(|it| it.opcode == "UTCATOMSWS" && it.has("2CTA")) {
            // A pair allocates tensor memory through an mbarrier and a parity in the reserved 1 KiB.
            // No code sets them up, so these values are inferred from how ptxas uses them.
            shared[0x48..0x50].copy_from_slice(&Mbarrier::new(1).word().to_le_bytes());
            shared[0x50] = u8::from(rank.is_multiple_of(2));
        }
        for (offset, bytes) in &grid.launch.shared {
            shared[*offset as usize..][..bytes.len()].copy_from_slice(bytes);
        }
        Self {
            grid: number,
            number: index[0] + width * (index[1] + height * index[2]),
            index,
            cluster,
            rank,
            sm,
            warps: (0..threads.div_ceil(32)).map(warp).collect(),
            shared,
            spare_registers: 0,
            tensor_columns: 0,
            barriers: Default::default(),
        }
    }

    pub fn mbarrier(&self, offset: u32) -> Mbarrier {
        let bytes = self.shared[offset as usize..][..8].try_into().expect("8 bytes");
        Mbarrier::from_word(u64::from_le_bytes(bytes))
    }

    pub fn edit_mbarrier(&mut self, offset: u32, edit: impl FnOnce(&mut Mbarrier)) {
        let mut mbarrier = self.mbarrier(offset);
        edit(&mut mbarrier);
        self.shared[offset as usize..][..8].copy_from_slice(&mbarrier.word().to_le_bytes());
    }

    pub(super) fn live_warps(&self) -> impl Iterator<Item = &Warp> {
        self.warps.iter().filter(|warp| warp.live != 0)
    }

    /// Counts the warps whose live lanes have all arrived, and opens the barrier if it is full.
    ///
    /// A warp that exits stops counting toward a whole block's barrier, but lowers no given count.
    pub(super) fn update_barrier(&mut self, id: usize) {
        let live = self.live_warps().count() as u32 * 32;
        let barrier = &mut self.barriers[id];
        for warp in &mut self.warps {
            if warp.arriving[id] != 0 && warp.live & !warp.arriving[id] == 0 {
                warp.arriving[id] = 0;
                barrier.arrived += 32;
            }
        }
        if barrier.arrived == 0 || barrier.arrived < barrier.expected.unwrap_or(live) {
            return;
        }
        let Barrier { voters, votes, reduction, .. } = std::mem::take(barrier);
        for warp in self.warps.iter_mut().filter(|warp| warp.arriving[id] == 0) {
            let held = warp.held_by(Hold::Barrier(id));
            if held != 0 {
                warp.reduction = match reduction {
                    Some("AND") => (votes == voters).into(),
                    Some("OR") => (votes > 0).into(),
                    _ => votes,
                };
                warp.release(held);
            }
        }
    }
}
