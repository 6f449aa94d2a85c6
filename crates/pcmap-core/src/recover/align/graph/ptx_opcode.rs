//! What a PTX opcode means in the vocabulary of [`Operation`].

use pcmap_sass::Class;
use pcmap_sass::values::{Operator, Test};
use smallvec::SmallVec;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::operation::Form;
use super::token::Token;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type {
    pub is_float: bool,
    pub is_signed: bool,
    /// Of one element, where two are packed.
    pub bits: u32,
}

impl Type {
    pub const PREDICATE: Self = Self { is_float: false, is_signed: false, bits: 1 };

    fn of(part: &str) -> Option<Self> {
        let (kind, rest) = part.split_at(part.find(|c: char| c.is_ascii_digit())?);
        let bits = rest.strip_suffix("x2").unwrap_or(rest).parse::<u8>().map_or(8, u32::from);
        let is_float = matches!(kind, "f" | "bf" | "tf" | "e");
        let is_type = is_float || matches!(kind, "b" | "s" | "u");
        is_type.then_some(Self { is_float, is_signed: kind == "s", bits })
    }
}

/// An opcode's dotted parts, and what follows from them alone.
pub struct Opcode<'a> {
    parts: Vec<&'a str>,
    /// Each that it names.
    pub types: Vec<Type>,
    /// A guard makes a branch of a jump.
    pub class: Class,
    pub form: Form,
    /// In the words of [`pcmap_sass::Signature::modifiers`].
    pub modifiers: SmallVec<[Token; 4]>,
}

impl<'a> Opcode<'a> {
    pub fn new(text: &'a str) -> Self {
        let parts: Vec<_> = text.split(['.', ':']).collect();
        let types = parts[1..].iter().copied().filter_map(Type::of).collect();
        let (class, form, modifiers) = Default::default();
        let mut opcode = Self { parts, types, class, form, modifiers };
        opcode.class = opcode.classify();
        opcode.modifiers = opcode.modifier_tokens();
        opcode.form = Form {
            family: opcode.family(),
            variant: xxh3_64(text.as_bytes()) as u32,
            is_wide: opcode.types.iter().any(|it| it.bits == 64) || opcode.has("wide"),
            ..Form::default()
        };
        opcode
    }

    pub fn name(&self) -> &str {
        self.parts[0]
    }

    pub fn has(&self, part: &str) -> bool {
        self.parts[1..].contains(&part)
    }

    /// Some names stand for a whole unit, and the next part says what it does.
    fn family(&self) -> u32 {
        let is_unit = matches!(self.name(), "wgmma" | "tcgen05" | "mbarrier" | "barrier" | "wmma");
        let count = if self.name() == "cp" { 3 } else { 1 + usize::from(is_unit) };
        let parts = self.parts.iter().take(count);
        parts.fold(0, |seed, part| xxh3_64_with_seed(part.as_bytes(), seed)) as u32
    }

    pub fn is_float(&self) -> bool {
        self.types.iter().any(|it| it.is_float)
    }

    pub fn widens_bfloat(&self) -> bool {
        self.parts.ends_with(&["f32", "bf16"])
    }

    pub fn is_packed(&self) -> bool {
        self.parts.last().is_some_and(|part| part.ends_with("x2"))
    }

    /// Whether SASS does it with no instruction, or with one that the run takes to change nothing.
    /// Halves are not worked out, so their signs don't count.
    pub fn passes_on(&self) -> bool {
        match self.name() {
            "mov" | "cvta" => true,
            "neg" | "abs" => self.is_float() && self.types.iter().any(|it| it.bits < 32),
            "cvt" => matches!(&self.parts[1..], ["sat" | "ftz", .., "f32", "f32"]),
            _ => false,
        }
    }

    /// The bytes that each register of a load or a store holds.
    pub fn element_size(&self) -> u32 {
        let size = self.types.last().map_or(4, |it| it.bits / 8) << u32::from(self.is_packed());
        if self.name().ends_with("matrix") { 4 } else { size }
    }

    pub fn access_size(&self) -> u32 {
        let lanes = [("v2", 2), ("v4", 4), ("v8", 8)].into_iter().find(|(name, _)| self.has(name));
        // Each lane names a row of a matrix.
        let lanes = if self.name().ends_with("matrix") { 4 } else { lanes.map_or(1, |it| it.1) };
        self.element_size() * lanes
    }

    /// How many words each register of its result has, if it writes `count` of them.
    pub fn result_words(&self, count: usize) -> usize {
        let bits = self.types.first().map_or(32, |it| it.bits as usize);
        match self.name() {
            "popc" | "clz" | "bfind" | "match" => 1,
            "mul" | "mad" if self.has("wide") => (2 * bits).div_ceil(32),
            "mov" => (bits / count.max(1)).div_ceil(32),
            _ => bits.div_ceil(32),
        }
        .clamp(1, 4)
    }

    pub fn writes_predicates(&self) -> bool {
        matches!(self.name(), "setp" | "testp" | "isspacep")
            || ["pred", "try_wait", "test_wait"].iter().any(|part| self.has(part))
    }

    pub fn test(&self) -> Option<Test> {
        Some(match self.parts.get(1)?.trim_end_matches('u') {
            "eq" => Test::Equal,
            "ne" => Test::NotEqual,
            "lt" | "lo" => Test::Less,
            "le" | "ls" => Test::LessOrEqual,
            "gt" | "hi" => Test::Greater,
            "ge" | "hs" => Test::GreaterOrEqual,
            _ => return None,
        })
    }

    /// How a comparison is joined with another predicate.
    pub fn combination(&self) -> Option<Operator> {
        let all = [("and", Operator::And), ("or", Operator::Or), ("xor", Operator::Xor)];
        all.into_iter().find(|(name, _)| self.has(name)).map(|(_, operator)| operator)
    }

    pub fn has_result(&self, first_operand: &str) -> bool {
        match self.name() {
            "bra" | "brx" | "nanosleep" => false,
            "bar" | "barrier" => self.has("red"),
            "call" => first_operand.starts_with('('),
            _ => !self.has("dealloc") && !first_operand.starts_with(|c: char| c.is_ascii_digit()),
        }
    }

    /// How many operands to look at. A shuffle's clamp and mask are the same nearly everywhere.
    pub fn significant_operands(&self) -> usize {
        if self.name() == "shfl" { 3 } else { usize::MAX }
    }

    fn classify(&self) -> Class {
        use Class::*;
        let by_type = |integer, float| if self.is_float() { float } else { integer };
        let by_space = |global, shared, local| match () {
            () if self.has("param") => Move,
            () if self.has("const") => LoadConstant,
            () if self.has("shared") => shared,
            () if self.has("local") => local,
            () => global,
        };
        match self.name() {
            "mov" | "cvta" => Move,
            "cvt" => by_type(Resize, Convert),
            "add" | "sub" | "addc" | "subc" => by_type(Add, FloatAdd),
            "mul" => by_type(Multiply, FloatMultiply),
            "mad" | "fma" | "madc" | "mul24" | "mad24" | "dp4a" | "dp2a" => {
                by_type(Multiply, FloatFma)
            }
            "div" | "rem" => by_type(Divide, FloatDivide),
            "rcp" | "sqrt" if !self.has("approx") => FloatDivide,
            "rcp" | "sqrt" | "rsqrt" | "sin" | "cos" | "lg2" | "ex2" | "tanh" => Transcendental,
            "shl" | "shr" | "shf" => Shift,
            "and" | "or" | "xor" | "not" if self.has("pred") => PredicateLogic,
            "and" | "or" | "xor" | "not" | "lop3" | "cnot" | "copysign" => Logic,
            "setp" | "set" | "testp" => by_type(Compare, FloatCompare),
            "selp" | "slct" => Select,
            "min" | "max" => MinMax,
            "abs" | "neg" | "sad" => Sign,
            "prmt" | "bfe" | "bfi" | "bmsk" | "szext" => BitField,
            "popc" | "clz" | "bfind" | "brev" => BitCount,
            "ld" | "ldu" => by_space(Load, LoadShared, LoadLocal),
            "st" => by_space(Store, StoreShared, StoreLocal),
            "atom" | "red" => Atomic,
            "cp" => AsyncCopy,
            "prefetch" if self.has("tensormap") => AsyncCopy,
            "mapa" => BitField,
            "bar" if self.has("warp") => WarpSync,
            "bar" | "barrier" => Barrier,
            "mbarrier" => Mbarrier,
            "membar" | "fence" => Fence,
            "shfl" => Shuffle,
            "vote" | "match" | "redux" | "activemask" | "elect" => Vote,
            "tcgen05" if self.has("fence") => Fence,
            "wmma" if !self.has("mma") => Fragment,
            "wmma" | "mma" | "wgmma" | "tcgen05" | "movmatrix" => Matrix,
            "ldmatrix" => LoadShared,
            "stmatrix" => StoreShared,
            "tex" | "tld4" | "txq" | "suld" | "sust" => Texture,
            "nanosleep" => Sleep,
            "brx" => Branch,
            "bra" => Jump,
            "ret" | "exit" | "trap" => Exit,
            "call" => Call,
            _ => Other,
        }
    }

    pub fn add_number(&self, literal: &str, value: u64, tokens: &mut SmallVec<[Token; 4]>) {
        let (low, high) = (value as u32, (value >> 32) as u32);
        if matches!(self.name(), "shl" | "shr" | "shf") {
            tokens.push(Token::shift(low));
        } else if literal.starts_with("0d") {
            tokens.push(Token::number(high));
            tokens.extend((low != 0).then(|| Token::number(low)));
        } else {
            tokens.push(Token::number(low));
            tokens.extend((high != 0 && high != u32::MAX).then(|| Token::number(high)));
        }
    }

    fn modifier_tokens(&self) -> SmallVec<[Token; 4]> {
        use Class::*;
        let (class, mut tokens) = (self.class, SmallVec::new());
        let mut add = |modifier: &str| tokens.push(Token::modifier(modifier));
        match self.name() {
            "shl" => add("left"),
            "shr" => add("right"),
            "ret" | "exit" => add("exit"),
            "bfind" => add("clz"),
            "div" | "rem" => add("rcp"),
            "sqrt" if class == FloatDivide => add("rsqrt"),
            name if matches!(class, Logic | MinMax | BitCount | Transcendental | FloatDivide) => {
                add(name);
            }
            name @ ("trap" | "mma" | "elect" | "prefetch" | "setmaxnreg") => add(name),
            "ldmatrix" | "stmatrix" => add("matrix"),
            _ => {}
        }
        for &part in &self.parts[1..] {
            match (class, part) {
                (Compare | FloatCompare, _) => match part.strip_suffix('u').unwrap_or(part) {
                    "eq" | "ne" => add("eq"),
                    "lt" | "ge" | "lo" | "hs" => add("lt"),
                    "le" | "gt" | "ls" | "hi" => add("le"),
                    _ => {}
                },
                (Shift, "l") => add("left"),
                (Shift, "r") => add("right"),
                (Multiply, "wide" | "hi") | (Shuffle, "idx" | "up" | "down" | "bfly") => add(part),
                (Barrier | Mbarrier, "sync" | "arrive" | "red" | "init" | "wait") => add(part),
                (_, "try_wait" | "test_wait" | "wait_group" | "wait_all") => add("wait"),
                (_, "commit_group" | "commit") => add("commit"),
                (Matrix, "mma" | "mma_async") => add("mma"),
                (Matrix, "fence" | "ld" | "st") | (AsyncCopy, "tensor" | "prefetch" | "arrive") => {
                    add(part);
                }
                (Load | Store, "volatile" | "acquire" | "release" | "relaxed") => add("strong"),
                (Atomic, "add" | "min" | "max" | "inc" | "dec" | "and" | "or" | "xor") => add(part),
                (Atomic, "cas" | "exch") => add(part),
                _ => {}
            }
        }
        let mut types = self.types.iter().map(|it| (it.is_float, it.bits));
        match (class, types.next(), types.next()) {
            (Convert, Some((true, _)), Some((false, _))) => add("from integer"),
            (Convert, Some((false, _)), Some((true, _))) => add("to integer"),
            (Convert, Some((true, 16)), Some((true, _))) => add("f16"),
            (Convert, Some((true, _)), Some((true, 16))) => add("from half"),
            (FloatAdd | FloatMultiply | FloatFma | FloatCompare | FloatDivide, Some(kind), _) => {
                match kind {
                    (_, 64) => add("f64"),
                    (_, 16) => add("f16"),
                    _ => {}
                }
            }
            _ => {}
        }
        tokens.extend(self.widens_bfloat().then(|| Token::shift(16)));
        if class.is_load() || class.is_store() {
            tokens.push(Token::access_size(self.access_size()));
        }
        tokens
    }
}
