//! What a PTX opcode means in the vocabulary of [`Operation`].

use pcmap_sass::Class;

use super::operation::Operation;
use super::token::Token;

/// An opcode's dotted parts.
pub struct Opcode<'a>(Vec<&'a str>);

impl<'a> Opcode<'a> {
    pub fn new(opcode: &'a str) -> Self {
        Self(opcode.split(['.', ':']).collect())
    }

    pub fn name(&self) -> &str {
        self.0[0]
    }

    pub fn has(&self, part: &str) -> bool {
        self.0[1..].contains(&part)
    }

    /// Each type that it names: whether it is a float, and its bits.
    fn types(&self) -> impl Iterator<Item = (bool, u32)> {
        self.0[1..].iter().filter_map(|part| {
            let (kind, rest) = part.split_at(part.find(|c: char| c.is_ascii_digit())?);
            let bits = rest.strip_suffix("x2").unwrap_or(rest).parse::<u8>().map_or(8, u32::from);
            let is_float = matches!(kind, "f" | "bf" | "tf" | "e");
            (is_float || matches!(kind, "b" | "s" | "u")).then_some((is_float, bits))
        })
    }

    fn is_float(&self) -> bool {
        self.types().any(|(is_float, _)| is_float)
    }

    pub fn access_size(&self) -> u32 {
        let lanes = [("v2", 2), ("v4", 4), ("v8", 8)].into_iter().find(|(name, _)| self.has(name));
        let is_packed = self.0.last().is_some_and(|part| part.ends_with("x2"));
        let bytes = self.types().last().map_or(4, |(_, bits)| bits / 8) << u32::from(is_packed);
        bytes * lanes.map_or(1, |(_, count)| count)
    }

    /// Call it once the operands are known. `offset` is that of the address, if there is one.
    pub fn add_slots(&self, offset: i32, operation: &mut Operation) {
        let class = operation.class;
        if matches!(class, Class::Matrix | Class::Texture) {
            let slots = (0..).map(Token::result_slot);
            operation.written_slots.extend(operation.writes.iter().copied().zip(slots));
        } else if class == Class::Move && self.has("b32") && operation.writes.len() == 2 {
            let halves = ["low half", "high half"].map(Token::modifier);
            operation.written_slots.extend(operation.writes.iter().copied().zip(halves));
        } else if class.is_load() || class.is_store() {
            // A store reads its address first.
            let stored = operation.reads.get(1..).unwrap_or_default();
            let values = if class.is_load() { &operation.writes } else { stored };
            let size = self.access_size() as usize / values.len().max(1);
            let slots = if class.is_load() {
                &mut operation.written_slots
            } else {
                &mut operation.read_slots
            };
            for (index, &register) in values.iter().enumerate() {
                for byte in (index * size..(index + 1) * size).step_by(4) {
                    let slot =
                        Token::memory_slot(offset.wrapping_add(byte as i32), class.is_store());
                    slots.push((register, slot));
                }
            }
        }
    }

    pub fn has_result(&self, first_operand: &str) -> bool {
        match self.name() {
            "bra" | "brx" | "nanosleep" => false,
            "bar" | "barrier" => self.has("red"),
            "call" => first_operand.starts_with('('),
            _ => true,
        }
    }

    /// How many operands to look at. A shuffle's clamp and mask are the same nearly everywhere.
    pub fn significant_operands(&self) -> usize {
        if self.name() == "shfl" { 3 } else { usize::MAX }
    }

    pub fn class(&self, is_guarded: bool) -> Class {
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
            "bar" if self.has("warp") => WarpSync,
            "bar" | "barrier" => Barrier,
            "mbarrier" => Mbarrier,
            "membar" | "fence" => Fence,
            "shfl" => Shuffle,
            "vote" | "match" | "redux" | "activemask" | "elect" => Vote,
            "wmma" if !self.has("mma") => Fragment,
            "wmma" | "mma" | "wgmma" | "tcgen05" | "ldmatrix" | "stmatrix" | "movmatrix" => Matrix,
            "tex" | "tld4" | "txq" | "suld" | "sust" => Texture,
            "nanosleep" => Sleep,
            "brx" => Branch,
            "bra" | "ret" | "exit" | "trap" if is_guarded => Branch,
            "bra" => Jump,
            "ret" | "exit" | "trap" => Exit,
            "call" => Call,
            _ => Other,
        }
    }

    pub fn add_number(&self, literal: &str, value: u64, tokens: &mut Vec<Token>) {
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

    /// In the words of [`pcmap_sass::Signature::modifiers`].
    pub fn add_modifiers(&self, operation: &mut Operation) {
        use Class::*;
        let class = operation.class;
        let mut add = |modifier: &str| operation.tokens.push(Token::modifier(modifier));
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
            "trap" => add("trap"),
            _ => {}
        }
        for &part in &self.0[1..] {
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
                (Load | Store, "volatile" | "acquire" | "release" | "relaxed") => add("strong"),
                (Atomic, "add" | "min" | "max" | "inc" | "dec" | "and" | "or" | "xor") => add(part),
                (Atomic, "cas" | "exch") => add(part),
                _ => {}
            }
        }
        let mut types = self.types();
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
        if class.is_load() || class.is_store() {
            operation.tokens.push(Token::access_size(self.access_size()));
        }
        operation.form.is_wide = self.types().any(|(_, bits)| bits == 64) || self.has("wide");
    }
}
