//! What a rank may be doing. The offsets are those that `cuobjdump -sass` prints for the fixtures.

use pcmap_testkit::dump::{Device, Dump, Grid, Module, Thread};
use pcmap_testkit::fixture;

/// A loop that thread 0 polls in, while the rest of its block waits behind it.
#[derive(Clone, Copy)]
pub struct Poll {
    kernel: &'static str,
    flag: &'static str,
    /// The load. Three more instructions of the loop follow it.
    load: u64,
    warp_sync: u64,
    barrier: u64,
}

const fn poll(
    kernel: &'static str,
    flag: &'static str,
    [load, warp_sync, barrier]: [u64; 3],
) -> Poll {
    Poll { kernel, flag, load, warp_sync, barrier }
}

/// ring.cu:15.
pub const RECEIVE: Poll = poll("all_reduce", "ready", [0x1c0, 0x200, 0x210]);
pub const RECEIVE_SM_80: Poll = poll("all_reduce", "ready", [0x1a0, 0x1e0, 0x1f0]);
/// ring.cu:11.
pub const SEND: Poll = poll("all_reduce", "drained", [0x70, 0xb0, 0xf0]);
pub const BROADCAST: Poll = poll("broadcast", "ready", [0x90, 0xd0, 0xe0]);
/// `all_reduce`'s store, ring.cu:13.
const STORE: u64 = 0x140;
/// `settle`'s loop, ring.cu:28.
pub const CONVERGE: u64 = 0xa0;
const ILLEGAL_ADDRESS: u32 = 14;
const BUFFERS: [u64; 2] = [0x7e00_4000_0000, 0x7e00_4020_0000];
/// What the polls wait for.
const STEP: u32 = 48;

#[derive(Clone, Copy)]
pub enum Scene {
    Waits(Poll),
    Faulted,
    /// In `all_reduce`, before its second wait.
    Working,
    /// In `broadcast`, past its wait.
    Broadcasting,
    Settling,
    Idle,
}

pub const USUAL: Scene = Scene::Waits(RECEIVE);

pub fn cubin(arch: &str) -> Vec<u8> {
    std::fs::read(fixture(&format!("ranks/ring.{arch}.cubin"))).unwrap()
}

/// Each rank has its own address.
pub fn load(cubin: &[u8], rank: u32) -> Module {
    Module::load(cubin, 0x7f00_0000_0000 + u64::from(rank) * 0x1234_0000)
}

impl Poll {
    /// The first `resident` of `blocks` blocks. `step` moves the pollers within their loop.
    pub fn grid(self, module: &Module, [resident, blocks, threads]: [u32; 3], step: u32) -> Grid {
        let entry = module.address_of(self.kernel);
        let mut grid = Grid::new(module, self.kernel, [blocks, 1, 1], [threads, 1, 1]);
        grid.parameters =
            [&BUFFERS.map(u64::to_le_bytes).concat()[..], &STEP.to_le_bytes()].concat();
        grid.resident(resident, |block, thread| {
            let offset = match thread {
                0 => self.load + u64::from((block + step) % 4) * 16,
                1..32 => self.warp_sync,
                _ => self.barrier,
            };
            Some(Thread::at(entry + offset))
        })
    }

    pub fn dump(self, module: Module, grid: Grid, value: u32) -> Dump {
        let flag = module.address_of(self.flag);
        Dump::of(module, grid).with_memory(flag, &value.to_le_bytes())
    }
}

impl Scene {
    /// Ranks differ in load address, PCs within a loop, and numbers of blocks and threads.
    pub fn dump(self, rank: u32) -> Dump {
        let module = load(&cubin("sm_90"), rank);
        let (blocks, threads) = (1 + rank % 2, 32 * (1 + rank % 3));
        let all_at = |kernel, offset| {
            let pc = module.address_of(kernel) + offset;
            Grid::new(&module, kernel, [blocks, 1, 1], [threads, 1, 1])
                .resident(blocks, |_, _| Some(Thread::at(pc)))
        };
        let grid = match self {
            Self::Waits(poll) => {
                let grid = poll.grid(&module, [blocks, blocks, threads], rank);
                return poll.dump(module, grid, 41);
            }
            Self::Faulted => {
                let mut grid = all_at("all_reduce", STORE + 16);
                let thread = Thread::at(grid.entry + STORE + 16);
                grid.blocks[0].threads[5] =
                    Some(thread.faulted(ILLEGAL_ADDRESS, grid.entry + STORE));
                grid
            }
            Self::Working => all_at("all_reduce", STORE),
            Self::Broadcasting => all_at("broadcast", BROADCAST.barrier + 48),
            Self::Settling => all_at("settle", CONVERGE),
            Self::Idle => return Dump::of_devices(vec![Device::new(vec![module], Vec::new())]),
        };
        Dump::of(module, grid)
    }
}
