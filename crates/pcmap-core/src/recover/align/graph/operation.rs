//! One vocabulary for SASS and PTX instructions, so that one matcher serves both.

use xxhash_rust::xxh3::xxh3_64;

/// What an instruction is for, whichever opcode does it. The weights are indexed by this order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Class {
    /// Sets up the stack pointer; in PTX, stands for the function's opening brace.
    Entry,
    /// Loads the descriptor that every global access names.
    Descriptor,
    Move,
    Literal,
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

    /// Whether ptxas adds and removes these freely, so that their number says nothing.
    pub fn is_glue(self) -> bool {
        use Class::*;
        self.is_copy() || matches!(self, Entry | Descriptor | Jump | Diverge | Converge | Filler)
    }

    /// Whether it only hands on a value, so that dataflow looks through it.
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

    /// The other classes that one build may have where another has this one.
    pub fn relatives(self) -> &'static [Self] {
        use Class::*;
        match self {
            Move => &[Literal, Parameter, Resize, Sign, Select],
            Literal => &[Move, Parameter],
            Parameter => &[Move, SpecialRegister],
            Descriptor => &[Entry],
            SpecialRegister => &[Literal, Vote],
            Resize => &[Move, Shift, BitField, Logic],
            Add => &[Multiply, Shift, Sign, Logic],
            Multiply => &[Add, Shift],
            Shift => &[Multiply, Add, Resize, BitField],
            Logic => &[BitField, Resize, Compare, Sign, PredicateLogic],
            Compare => &[PredicateLogic, MinMax, Logic],
            PredicateLogic => &[Compare, FloatCompare, Literal],
            Select => &[MinMax, Move, Sign],
            MinMax => &[Select, Add],
            BitField => &[Resize, Logic, Shift, Move],
            FloatAdd => &[FloatFma, Sign, Convert],
            FloatMultiply => &[FloatFma, Transcendental],
            FloatFma => &[FloatAdd, FloatMultiply],
            FloatCompare => &[PredicateLogic, MinMax],
            Transcendental => &[FloatDivide],
            Load => &[LoadShared, LoadLocal, Fragment],
            LoadShared => &[Load, Fragment],
            LoadConstant => &[Parameter, Branch],
            Store => &[StoreShared, StoreLocal, Fragment],
            StoreShared => &[Store, Fragment, Mbarrier],
            Matrix => &[Fragment],
            Atomic => &[Mbarrier],
            Fence => &[Load, Store, Atomic, Mbarrier, Barrier],
            WarpSync => &[Shuffle, Vote, Barrier],
            Branch => &[Jump, Exit],
            Jump => &[Branch, Exit],
            Exit => &[Jump, Branch],
            Diverge => &[Branch],
            Filler => &[WarpSync],
            _ => &[],
        }
    }

    /// Whether ptxas may emit a `part` while it expands a PTX statement of this class.
    pub fn expands_to(self, part: Self) -> bool {
        use Class::*;
        let is_integer = (Add as u8..=BitCount as u8).contains(&(part as u8));
        let is_float = (FloatAdd as u8..=Convert as u8).contains(&(part as u8));
        let is_control = matches!(part, Branch | Jump | Call);
        match self {
            Divide | FloatDivide | Other => is_integer || is_float || is_control,
            Transcendental | Convert => is_integer || is_float || part == Call,
            Atomic | Mbarrier => {
                let is_warp_wide = matches!(part, Vote | Shuffle | SpecialRegister | WarpSync);
                let is_retry = matches!(part, Load | LoadShared | FloatAdd | Store | StoreShared);
                is_integer || is_control || is_warp_wide || is_retry
            }
            Fragment => is_integer || part == SpecialRegister || part.is_load() || part.is_store(),
            Matrix | AsyncCopy | Texture => is_integer || part == SpecialRegister,
            Shuffle | Vote | Barrier | WarpSync => is_integer || is_control || part == Vote,
            BitField | BitCount | MinMax | Sign => is_integer,
            Branch => matches!(part, Add | Shift | Compare | PredicateLogic | MinMax),
            // The address of a variable, or of the stack.
            Literal => matches!(part, Add | Shift | BitField),
            _ => false,
        }
    }
}

/// A detail that tells instructions of one class apart. Never a register's number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Token(u32);

#[derive(Clone, Copy, Debug)]
pub enum TokenKind {
    Number,
    /// A kernel parameter or a special register.
    Input,
    AddressOffset,
    Modifier,
    /// Which part of a vector it reads, or is stored as.
    Slot,
}

impl Token {
    pub const KINDS: usize = TokenKind::Slot as usize + 1;
    const HASH_BITS: u32 = 29;

    fn new(kind: TokenKind, bytes: &[u8]) -> Self {
        Self((kind as u32) << Self::HASH_BITS | xxh3_64(bytes) as u32 >> (32 - Self::HASH_BITS))
    }

    /// Without its sign, as integer or float, since ptxas moves negation into operands.
    pub fn number(bits: u32) -> Self {
        let magnitude = if bits >= 0xff90_0000 { bits.wrapping_neg() } else { bits & 0x7fff_ffff };
        Self::new(TokenKind::Number, &magnitude.to_le_bytes())
    }

    /// A shift counts as the multiplication that it can stand for.
    pub fn shift(count: u32) -> Self {
        Self::number(1 << (count % 32))
    }

    pub fn parameter(offset: u32) -> Self {
        Self::new(TokenKind::Input, &offset.to_le_bytes())
    }

    /// By its PTX name, such as `tid.x`.
    pub fn special_register(name: &str) -> Self {
        Self::new(TokenKind::Input, name.as_bytes())
    }

    /// The low bits count apart, because ptxas adds a shared variable's own address.
    pub fn address_offset(offset: i32) -> [Self; 2] {
        let kind = TokenKind::AddressOffset;
        [Self::new(kind, &offset.to_le_bytes()), Self::new(kind, &[offset as u8 & 0x7f])]
    }

    pub fn modifier(name: &str) -> Self {
        Self::new(TokenKind::Modifier, name.as_bytes())
    }

    pub fn access_size(bytes: u32) -> Self {
        Self::new(TokenKind::Modifier, &bytes.to_le_bytes())
    }

    pub fn kind(self) -> usize {
        (self.0 >> Self::HASH_BITS) as usize
    }

    /// Whether a correct match would have it, however the two were compiled.
    pub fn is_number_or_input(self) -> bool {
        self.kind() <= TokenKind::Input as usize
    }

    /// The word at this address offset. Only its place within 16 bytes counts: that survives when
    /// ptxas joins accesses into a vector, or adds a base to the offset.
    pub fn memory_slot(offset: i32, is_stored: bool) -> Self {
        Self::new(TokenKind::Slot, &[offset as u8 & 0xc, is_stored.into()])
    }

    /// One register of a tensor core's or a texture's result.
    pub fn result_slot(index: usize) -> Self {
        Self::new(TokenKind::Slot, &[index as u8])
    }

    pub fn bits(self) -> u32 {
        self.0
    }
}

/// How an instruction is spelled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Form {
    /// SASS: equal for one opcode with the same modifiers, on either datapath.
    pub encoding: u32,
    /// SASS: it runs on the uniform datapath.
    pub is_uniform: bool,
    /// SASS: it only passes time, and has the line of the instruction before it.
    pub is_stall: bool,
    /// PTX: it works on 64 bits, so it often becomes two instructions.
    pub is_wide: bool,
}

/// An instruction as the matcher sees it. Registers are small dense numbers.
#[derive(Clone, Debug, Default)]
pub struct Operation {
    pub class: Class,
    pub form: Form,
    pub tokens: Vec<Token>,
    pub reads: Vec<u32>,
    pub guard: Option<u32>,
    pub writes: Vec<u32>,
    /// The indexes of the operations that it may branch to.
    pub jumps: Vec<u32>,
    /// Whether control never reaches the next operation from it.
    pub stops: bool,
    /// The registers of a vector result, each with the token that it gives to its readers.
    pub written_slots: Vec<(u32, Token)>,
    /// The registers that it stores, each with the token that it gives to what computed them.
    pub read_slots: Vec<(u32, Token)>,
}

impl Operation {
    pub fn slots_written(&self, register: u32) -> impl Iterator<Item = Token> {
        slots_of(&self.written_slots, register)
    }

    pub fn slots_read(&self, register: u32) -> impl Iterator<Item = Token> {
        slots_of(&self.read_slots, register)
    }
}

fn slots_of(slots: &[(u32, Token)], register: u32) -> impl Iterator<Item = Token> {
    // No instruction has more registers, but damaged PTX may.
    slots.iter().take(256).filter(move |slot| slot.0 == register).map(|slot| slot.1)
}

/// The PTX operation that a `LOP3` with this lookup table does.
pub fn logic_of(table: u8) -> Option<&'static str> {
    match table {
        0xc0 | 0x30 | 0x0c => Some("and"),
        0xfc | 0xfe => Some("or"),
        0x3c | 0x96 => Some("xor"),
        0x33 | 0x0f => Some("not"),
        _ => None,
    }
}
