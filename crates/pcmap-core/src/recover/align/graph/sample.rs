//! One made-up launch, which both sides are run with: a thread's place in it, and all its memory.

use pcmap_sass::Sm;
use pcmap_sass::values::{Builtin, Source};

/// A register's value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Word {
    pub number: u32,
    /// One bit, chosen by a hash, for each input that it depends on. A constant has none.
    pub inputs: u32,
}

/// The stack pointer. Local variables start at it, in PTX and in SASS.
pub const STACK: u32 = 0x00ff_f000;
/// The address of the first argument.
pub const ARGUMENTS: u32 = 0x00ee_0000;

const THREAD: [u32; 3] = [91, 3, 2];
const BLOCK_SIZE: [u32; 3] = [160, 5, 3];
const BLOCK: [u32; 3] = [0x1235, 0x97, 0x2b];
const GRID_SIZE: [u32; 3] = [0x2f67, 0x10d, 0x3d];
const LANE: u32 = THREAD[0] % 32;

/// A hash that is the same in every release.
pub fn mix(mut bits: u32) -> u32 {
    bits = (bits ^ bits >> 16).wrapping_mul(0x21f0_aaad);
    bits = (bits ^ bits >> 15).wrapping_mul(0x735a_2d97);
    bits ^ bits >> 15
}

impl Word {
    const ARBITRARY: u32 = 1 << 31;
    /// A predicate that is not worked out. Waits then succeed, and this thread is the one elected.
    pub const SOME_PREDICATE: Self = Self { number: 1, inputs: Self::ARBITRARY };

    /// Whether it rests on such a predicate, which the other side may have inverted.
    pub fn is_arbitrary(self) -> bool {
        self.inputs & Self::ARBITRARY != 0
    }

    pub fn constant(number: u32) -> Self {
        Self { number, inputs: 0 }
    }

    fn input(number: u32, kind: u32) -> Self {
        Self { number, inputs: 2 << (mix(kind) % 30) }
    }

    /// A value from memory, or from an instruction that is not worked out.
    pub fn derived(number: u32, inputs: u32) -> Self {
        Self { number, inputs: inputs | 1 }
    }
}

/// Up to four bytes. None has its top bit set, so it does not matter how a load extends them.
pub fn memory(address: u32, size: u32) -> u32 {
    let byte = |index: u32| (mix(address.wrapping_add(index) ^ 0x5bd1_e995) & 0x7f) << (8 * index);
    (0..size.min(4)).map(byte).sum()
}

pub fn argument(offset: u32, size: u32) -> Word {
    // Both halves of a pointer are one input, since PTX does not tell them apart.
    Word::input(memory(ARGUMENTS.wrapping_add(offset), size), offset / 8)
}

/// By its PTX name.
pub fn special_register(name: &str) -> Option<Word> {
    let (name, axis) = name.split_once('.').unwrap_or((name, "x"));
    let axis = ["x", "y", "z"].iter().position(|it| *it == axis)?;
    let lanes = |mask: u32| Some(Word { number: mask, ..builtin(Builtin::Lane) });
    Some(builtin(match name {
        "tid" => Builtin::ThreadIndex(axis),
        "ctaid" => Builtin::BlockIndex(axis),
        "ntid" => Builtin::BlockSize(axis),
        "nctaid" => Builtin::GridSize(axis),
        "laneid" => Builtin::Lane,
        "cluster_ctarank" => Builtin::ClusterRank,
        "lanemask_eq" => return lanes(1 << LANE),
        "lanemask_lt" => return lanes((1 << LANE) - 1),
        "lanemask_le" => return lanes((2 << LANE) - 1),
        "lanemask_gt" => return lanes(!((2 << LANE) - 1)),
        "lanemask_ge" => return lanes(!((1 << LANE) - 1)),
        _ => return None,
    }))
}

fn builtin(builtin: Builtin) -> Word {
    let number = match builtin {
        Builtin::ThreadIndex(axis) => THREAD[axis],
        Builtin::BlockIndex(axis) => BLOCK[axis],
        Builtin::BlockSize(axis) => BLOCK_SIZE[axis],
        Builtin::GridSize(axis) => GRID_SIZE[axis],
        Builtin::Lane => LANE,
        // With these at 0, an address is the same in every form.
        Builtin::ClusterRank
        | Builtin::SharedWindow
        | Builtin::LocalWindow
        | Builtin::WindowStart => return Word::constant(0),
    };
    Word::input(number, !number)
}

/// What SASS reads from outside its registers. The first argument is `skew` bytes into their memory.
pub fn source(source: &Source, sm: Sm, skew: u32) -> Option<Word> {
    match *source {
        Source::Argument { offset } => Some(argument(offset.wrapping_sub(skew), 4)),
        // The addresses of global variables, which are all 0 here.
        Source::Constant { bank: 4, .. } => Some(Word::constant(0)),
        _ => source.builtin(sm).map(builtin),
    }
}
