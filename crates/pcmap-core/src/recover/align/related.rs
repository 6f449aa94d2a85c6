//! Which classes of instruction can stand for one another.

use pcmap_sass::Class;

/// The other classes that one build may have where another has this one.
pub fn related_classes(class: Class) -> &'static [Class] {
    use Class::*;
    match class {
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

/// Whether ptxas may emit a `part` while it expands a PTX `statement`.
pub fn expands_to(statement: Class, part: Class) -> bool {
    use Class::*;
    let is_integer = (Add as u8..=BitCount as u8).contains(&(part as u8));
    let is_float = (FloatAdd as u8..=Convert as u8).contains(&(part as u8));
    let is_control = matches!(part, Branch | Jump | Call);
    match statement {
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
