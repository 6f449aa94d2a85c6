//! The special registers and constants that describe a launch, and a thread's place in it.

use super::Source;
use crate::Sm;

/// An axis is 0 for x, up to 2 for z.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Builtin {
    ThreadIndex(usize),
    BlockIndex(usize),
    BlockSize(usize),
    GridSize(usize),
    Lane,
    /// The block's rank in its cluster.
    ClusterRank,
    /// The upper half of a generic pointer to shared memory.
    SharedWindow,
    /// The same for local memory.
    LocalWindow,
    /// The lower half of either, which is added to an address in that space.
    WindowStart,
}

/// Where constant bank 0 holds what the driver gives every kernel, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaunchConstants {
    /// The block's size.
    pub shape: u32,
    pub grid_size: u32,
    pub stack: Option<u32>,
    /// The descriptor of global accesses.
    pub descriptor: Option<u32>,
    pub arguments: u32,
    shared_window: Option<u32>,
    local_window: Option<u32>,
}

impl Sm {
    pub fn launch_constants(self) -> LaunchConstants {
        let (shape, stack, descriptor, arguments, shared_window, local_window) = match self.0 {
            ..20 => (0x2, None, None, 0x10, None, None),
            20..30 => (0x8, None, None, 0x20, None, None),
            30..50 => (0x28, Some(0x44), None, 0x140, None, None),
            50..70 => (0x8, Some(0x20), None, 0x140, None, None),
            70..90 => (0, Some(0x28), Some(0x118), 0x160, Some(0x18), Some(0x20)),
            90..100 => (0, Some(0x28), Some(0x208), 0x210, Some(0x18), Some(0x20)),
            100.. => (0x360, Some(0x37c), Some(0x358), 0x380, None, Some(0x2f8)),
        };
        let grid_size = shape + if self.0 < 100 { 0xc } else { 0x10 };
        LaunchConstants {
            shape,
            grid_size,
            stack,
            descriptor,
            arguments,
            shared_window,
            local_window,
        }
    }

    /// The bytes that come before a kernel's own shared variables.
    pub fn reserved_shared_memory(self) -> u32 {
        if self >= Self(90) { 0x400 } else { 0 }
    }

    /// Where a kernel's arguments start in constant bank 0. Before sm_90, those of more than 4 KiB
    /// start later, as the cubin says.
    pub fn first_argument(self) -> u32 {
        self.launch_constants().arguments
    }
}

impl Source {
    pub fn builtin(&self, sm: Sm) -> Option<Builtin> {
        match self {
            Self::SpecialRegister(name) => special_register(name),
            &Self::Constant { bank: 0, offset } => constant(sm.launch_constants(), offset),
            _ => None,
        }
    }
}

fn special_register(name: &str) -> Option<Builtin> {
    let axis = |start| ["X", "Y", "Z"].iter().position(|it| name.strip_prefix(start) == Some(it));
    match name {
        "SR_LANEID" => Some(Builtin::Lane),
        "SR_CgaCtaId" => Some(Builtin::ClusterRank),
        "SR_SWINHI" => Some(Builtin::SharedWindow),
        "SR_SWINLO" | "SR_LWINLO" => Some(Builtin::WindowStart),
        "SR_LWINHI" => Some(Builtin::LocalWindow),
        _ => axis("SR_TID.")
            .map(Builtin::ThreadIndex)
            .or_else(|| axis("SR_CTAID.").map(Builtin::BlockIndex)),
    }
}

fn constant(layout: LaunchConstants, offset: u32) -> Option<Builtin> {
    let word_from = |start: Option<u32>| {
        let distance = offset.checked_sub(start?).filter(|distance| distance % 4 == 0)?;
        Some(distance as usize / 4)
    };
    let starts =
        [Some(layout.shape), Some(layout.grid_size), layout.shared_window, layout.local_window];
    match starts.map(word_from) {
        [Some(axis @ 0..3), ..] => Some(Builtin::BlockSize(axis)),
        [_, Some(axis @ 0..3), ..] => Some(Builtin::GridSize(axis)),
        [.., Some(0), _] | [.., Some(0)] => Some(Builtin::WindowStart),
        [.., Some(1), _] => Some(Builtin::SharedWindow),
        [.., Some(1)] => Some(Builtin::LocalWindow),
        _ => None,
    }
}
