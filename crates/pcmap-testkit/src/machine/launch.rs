//! What a test asks for: a GPU, and the launches on it.

use std::sync::Arc;

use super::instruction::Instruction;
use crate::dump::Module;
use crate::oracle::SassFunction;

/// An SM also runs out of warps, registers and shared memory, as its architecture does.
#[derive(Clone, Copy, Debug)]
pub struct Gpu {
    pub sms: u32,
    pub blocks_per_sm: u32,
}

impl Gpu {
    pub fn with_sms(sms: u32) -> Self {
        Self { sms, blocks_per_sm: 32 }
    }
}

/// A TMA load, whose size only its opaque descriptor holds.
#[derive(Clone, Copy, Debug)]
pub struct TensorCopy {
    /// The instruction's.
    pub offset: u64,
    /// The descriptor's address.
    pub descriptor: u64,
    /// An offset in shared memory.
    pub destination: u32,
    pub is_multicast: bool,
}

#[derive(Clone, Debug)]
pub struct Launch {
    pub grid_dim: [u32; 3],
    pub block_dim: [u32; 3],
    /// All 0 outside a cluster launch.
    pub cluster_dim: [u32; 3],
    pub arguments: Vec<Vec<u8>>,
    pub dynamic_shared: u32,
    /// Offsets and contents that each block finds in its shared memory. The rest is 0.
    pub shared: Vec<(u32, Vec<u8>)>,
    /// Gives it the workspace that `grid.sync()` needs.
    pub is_cooperative: bool,
    /// The bytes that a TMA load brings to each of its destinations.
    pub tensor_bytes: Option<fn(TensorCopy) -> u32>,
    /// Offsets and words of constant bank 0 that the simulator does not fill itself.
    pub driver_constants: Vec<(usize, u32)>,
    pub(super) module: Module,
    pub(super) kernel: String,
    pub(super) code: Arc<[Instruction]>,
}

impl Launch {
    pub fn new(module: &Module, kernel: &SassFunction, blocks: u32, threads: u32) -> Self {
        assert!(module.arch >= 70, "the simulator starts at sm_70");
        Self {
            grid_dim: [blocks, 1, 1],
            block_dim: [threads, 1, 1],
            cluster_dim: [0; 3],
            arguments: Vec::new(),
            dynamic_shared: 0,
            shared: Vec::new(),
            is_cooperative: false,
            tensor_bytes: None,
            driver_constants: Vec::new(),
            module: module.clone(),
            kernel: kernel.name.clone(),
            code: kernel.instructions.iter().map(Instruction::parse).collect(),
        }
    }

    /// Adds arguments of up to 8 bytes. Each is cut to the size that the cubin gives it.
    #[must_use]
    pub fn with_arguments(mut self, values: &[u64]) -> Self {
        self.arguments.extend(values.iter().map(|value| value.to_le_bytes().to_vec()));
        self
    }

    #[must_use]
    pub fn with_structure(mut self, bytes: &[u8]) -> Self {
        self.arguments.push(bytes.to_vec());
        self
    }

    #[must_use]
    pub fn with_cluster(mut self, blocks: u32) -> Self {
        self.cluster_dim = [blocks, 1, 1];
        self
    }

    #[must_use]
    pub fn with_dynamic_shared(mut self, bytes: u32) -> Self {
        self.dynamic_shared = bytes;
        self
    }

    #[must_use]
    pub fn with_shared_word(mut self, offset: u32, word: u64) -> Self {
        self.shared.push((offset, word.to_le_bytes().to_vec()));
        self
    }

    #[must_use]
    pub fn with_tensor_bytes(mut self, bytes: fn(TensorCopy) -> u32) -> Self {
        self.tensor_bytes = Some(bytes);
        self
    }

    #[must_use]
    pub fn cooperative(mut self) -> Self {
        self.is_cooperative = true;
        self
    }
}
