//! What an instruction is for, in terms that suit both SASS and PTX.

/// The aligner's weights are indexed by this order, so a change to it needs new ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Class {
    /// Sets up the stack pointer; in PTX, stands for the function's opening brace.
    Entry,
    /// Loads the descriptor that every global access names.
    Descriptor,
    Move,
    Literal,
    /// Loads a kernel's argument or the launch's shape.
    Parameter,
    SpecialRegister,
    /// Changes an integer's width.
    Resize,
    Add,
    Multiply,
    Shift,
    Logic,
    Compare,
    PredicateLogic,
    Select,
    MinMax,
    /// `abs` and `neg`, which SASS mostly folds into an operand.
    Sign,
    BitField,
    BitCount,
    Divide,
    FloatAdd,
    FloatMultiply,
    FloatFma,
    FloatCompare,
    FloatDivide,
    Transcendental,
    Convert,
    Load,
    LoadShared,
    LoadLocal,
    LoadConstant,
    Store,
    StoreShared,
    StoreLocal,
    Atomic,
    AsyncCopy,
    Barrier,
    Mbarrier,
    Fence,
    WarpSync,
    Shuffle,
    Vote,
    Matrix,
    /// PTX's `wmma.load` and `wmma.store`, which work out each thread's address.
    Fragment,
    Texture,
    Sleep,
    Branch,
    Jump,
    Exit,
    Call,
    /// `BSSY`.
    Diverge,
    /// `BSYNC`.
    Converge,
    /// `NOP`, `YIELD` and the like.
    Filler,
    #[default]
    Other,
}

impl Class {
    pub const COUNT: usize = Self::Other as usize + 1;

    /// Whether ptxas adds and removes these freely, so that two builds differ in their number.
    pub fn is_glue(self) -> bool {
        use Class::*;
        self.is_copy() || matches!(self, Entry | Descriptor | Jump | Diverge | Converge | Filler)
    }

    /// Whether it only passes a value on.
    pub fn is_copy(self) -> bool {
        matches!(self, Self::Move | Self::Literal | Self::Parameter | Self::Resize)
    }

    /// Whether nearly every build of a source has these, and in much the same order.
    pub fn is_landmark(self) -> bool {
        (Self::Transcendental as u8..=Self::Sleep as u8).contains(&(self as u8))
    }

    pub fn is_load(self) -> bool {
        matches!(self, Self::Load | Self::LoadShared | Self::LoadLocal | Self::LoadConstant)
    }

    pub fn is_store(self) -> bool {
        matches!(self, Self::Store | Self::StoreShared | Self::StoreLocal)
    }

    pub fn is_float_arithmetic(self) -> bool {
        matches!(self, Self::FloatAdd | Self::FloatMultiply | Self::FloatFma | Self::FloatCompare)
    }
}
