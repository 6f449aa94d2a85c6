//! Synthetic GPU core dumps around real cubins. Real cuda-gdb opens them with no GPU.
//!
//! ```no_run
//! use pcmap_testkit::dump::{Dump, Grid, Module, Thread};
//!
//! let module = Module::load(&std::fs::read("spin.cubin").unwrap(), 0x7f3a_5d2b_0000);
//! let entry = module.address_of("_Z5relaxPfi");
//! let grid = Grid::new(&module, "_Z5relaxPfi", [4096, 1, 1], [64, 1, 1])
//!     .resident(2, |_block, thread| Some(Thread::at(entry + if thread == 0 { 0xf0 } else { 0x130 })));
//! Dump::of(module, grid).write("core.nvcudmp".as_ref());
//! ```

mod gdb;
mod module;
mod sections;
mod tables;

use std::path::Path;

pub use gdb::{cuda_gdb, cuda_gdb_command, threads_by_pc};
pub use module::{Module, section_of};

/// Generic addresses of shared memory start here. A cluster's blocks are 16 MiB apart.
pub const SHARED_WINDOW: u64 = 0x7ff0_0000_0000;
pub const LOCAL_WINDOW: u64 = 0x7ff1_0000_0000;

/// The driver whose table entries to write. Only `R590` opens in every cuda-gdb.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Driver {
    R346,
    R525,
    R575,
    #[default]
    R590,
    /// Every entry has 16 more bytes, as a later driver might write.
    Future,
}

#[derive(Clone, Debug, Default)]
pub struct Dump {
    pub devices: Vec<Device>,
    pub driver: Driver,
    /// Global memory, as addresses and contents.
    pub memory: Vec<(u64, Vec<u8>)>,
    /// Global memory of zeros, as addresses and sizes. It takes no room on disk.
    pub sparse_memory: Vec<(u64, u64)>,
    /// Puts the section headers before the data, and not after it.
    pub headers_first: bool,
    /// Adds each module's cubin as it was built.
    pub plain_images: bool,
}

#[derive(Clone, Debug)]
pub struct Device {
    /// cuda-gdb aborts if two modules overlap, even on different devices.
    pub modules: Vec<Module>,
    pub grids: Vec<Grid>,
    /// The 90 of `sm_90`.
    pub arch: u32,
    pub sms: u32,
    pub warps_per_sm: u32,
    /// Faults that only an SM records, since their warp has exited: SM, exception, error PC.
    pub sm_faults: Vec<(u32, u32, u64)>,
}

#[derive(Clone, Debug)]
pub struct Grid {
    pub entry: u64,
    pub grid_dim: [u32; 3],
    pub block_dim: [u32; 3],
    /// All 0 outside a cluster launch.
    pub cluster_dim: [u32; 3],
    /// For each thread, at launch.
    pub registers: u32,
    pub parameters: Vec<u8>,
    /// Those that name no SM are dealt to the SMs in turn.
    pub blocks: Vec<Block>,
}

#[derive(Clone, Debug, Default)]
pub struct Block {
    pub index: [u32; 3],
    /// In linear order. `None` has exited.
    pub threads: Vec<Option<Thread>>,
    pub shared: Vec<u8>,
    pub sm: Option<u32>,
}

/// In a warp, the lanes at one PC are active: that of the first lane that is stopped, or else
/// marked active, or else live. The others have diverged.
#[derive(Clone, Debug, Default)]
pub struct Thread {
    pub pc: u64,
    /// Return addresses, innermost first.
    pub returns: Vec<u64>,
    /// Numbers and values. The rest are 0.
    pub registers: Vec<(u8, u32)>,
    /// The warp takes these from its first live lane.
    pub uniform_registers: Vec<(u8, u32)>,
    /// Bit n is Pn.
    pub predicates: u8,
    /// The warp takes these from its first live lane.
    pub uniform_predicates: u8,
    /// From address 0.
    pub local_memory: Vec<u8>,
    /// The exception's number and the error PC.
    pub fault: Option<(u32, u64)>,
    /// At a trap or a breakpoint, which has neither.
    pub is_stopped: bool,
    pub is_active: bool,
}

impl Dump {
    /// One device that runs one grid.
    pub fn of(module: Module, grid: Grid) -> Self {
        Self::of_devices(vec![Device::new(vec![module], vec![grid])])
    }

    pub fn of_devices(devices: Vec<Device>) -> Self {
        Self { devices, ..Self::default() }
    }

    #[must_use]
    pub fn with_memory(mut self, address: u64, bytes: &[u8]) -> Self {
        self.memory.push((address, bytes.to_vec()));
        self
    }

    /// As with `skip_global_memory`.
    #[must_use]
    pub fn without_global_memory(self) -> Self {
        Self { memory: Vec::new(), sparse_memory: Vec::new(), ..self }
    }

    pub fn write(&self, path: &Path) {
        let file = std::fs::File::create(path).expect("the dump's folder is writable");
        tables::lay_out(self).write(file, self.headers_first).expect("the dump can be written");
    }

    pub fn bytes(&self) -> Vec<u8> {
        let mut bytes = std::io::Cursor::new(Vec::new());
        tables::lay_out(self).write(&mut bytes, self.headers_first).expect("memory is writable");
        bytes.into_inner()
    }
}

impl Device {
    /// Has the first module's architecture, and 2 SMs or as many as the blocks need.
    pub fn new(modules: Vec<Module>, grids: Vec<Grid>) -> Self {
        let arch = modules.first().map_or(90, |module| module.arch);
        let warps_per_sm = warps_per_sm(arch);
        let blocks: usize = grids.iter().map(|grid| grid.blocks.len()).sum();
        let widest = grids.iter().map(|grid| grid.block_size().div_ceil(32)).max().unwrap_or(1);
        let sms = (blocks as u32).div_ceil((warps_per_sm / widest).min(32)).max(2);
        Self { modules, grids, arch, sms, warps_per_sm, sm_faults: Vec::new() }
    }
}

impl Grid {
    /// A launch of the kernel with this mangled name. No block is resident yet.
    pub fn new(module: &Module, kernel: &str, grid_dim: [u32; 3], block_dim: [u32; 3]) -> Self {
        Self {
            entry: module.address_of(kernel),
            grid_dim,
            block_dim,
            cluster_dim: [0; 3],
            registers: module.registers_of(kernel),
            parameters: Vec::new(),
            blocks: Vec::new(),
        }
    }

    /// Makes the first `count` blocks resident. `thread` gets linear block and thread numbers.
    #[must_use]
    pub fn resident(mut self, count: u32, thread: impl Fn(u32, u32) -> Option<Thread>) -> Self {
        let block = |number| Block {
            index: coordinates(number, self.grid_dim),
            threads: (0..self.block_size()).map(|index| thread(number, index)).collect(),
            ..Block::default()
        };
        self.blocks = (0..count).map(block).collect();
        self
    }

    /// Gives every resident block this shared memory.
    #[must_use]
    pub fn with_shared(mut self, bytes: &[u8]) -> Self {
        self.blocks.iter_mut().for_each(|block| block.shared = bytes.to_vec());
        self
    }

    pub fn block_size(&self) -> u32 {
        self.block_dim.iter().product()
    }
}

impl Thread {
    pub fn at(pc: u64) -> Self {
        Self { pc, ..Self::default() }
    }

    /// Adds the next outer frame, by its return address.
    #[must_use]
    pub fn returning_to(mut self, address: u64) -> Self {
        self.returns.push(address);
        self
    }

    #[must_use]
    pub fn with_register(mut self, number: u8, value: u32) -> Self {
        self.registers.push((number, value));
        self
    }

    /// Puts a 64-bit value in `number` and the register after it.
    #[must_use]
    pub fn with_register_pair(self, number: u8, value: u64) -> Self {
        self.with_register(number, value as u32).with_register(number + 1, (value >> 32) as u32)
    }

    #[must_use]
    pub fn with_uniform_register(mut self, number: u8, value: u32) -> Self {
        self.uniform_registers.push((number, value));
        self
    }

    /// 14 is an illegal address.
    #[must_use]
    pub fn faulted(mut self, exception: u32, error_pc: u64) -> Self {
        self.fault = Some((exception, error_pc));
        self
    }

    /// As by `__trap()`, or by a debugger's breakpoint.
    #[must_use]
    pub fn stopped(mut self) -> Self {
        self.is_stopped = true;
        self
    }
}

pub(crate) fn warps_per_sm(arch: u32) -> u32 {
    if matches!(arch, 70 | 80 | 90 | 100) { 64 } else { 48 }
}

pub(crate) fn coordinates(linear: u32, [x, y, _]: [u32; 3]) -> [u32; 3] {
    [linear % x, linear / x % y, linear / x / y]
}
