//! Parses cuobjdump's text of an instruction.

use crate::oracle::SassInstruction;

/// The number of `RZ` and `URZ`.
pub const ZERO: u8 = 255;
/// The number of `PT` and `UPT`.
pub const TRUE: u8 = 7;

#[derive(Clone, Debug)]
pub struct Instruction {
    pub offset: u64,
    pub text: String,
    pub guard: Option<Operand>,
    pub opcode: String,
    pub modifiers: Vec<String>,
    pub operands: Vec<Operand>,
    /// The operands that are no predicates.
    pub data: Vec<Operand>,
    /// The predicates before the second of `data`, which arithmetic writes.
    pub flags_out: Vec<Operand>,
    /// The other predicates, which it reads.
    pub flags_in: Vec<Operand>,
}

#[derive(Clone, Debug)]
pub struct Operand {
    pub kind: Kind,
    pub is_negated: bool,
    /// By `~` or `!`.
    pub is_inverted: bool,
    pub is_absolute: bool,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Register(u8),
    Uniform(u8),
    Predicate(u8),
    UniformPredicate(u8),
    Convergence(usize),
    Integer(i64),
    Float(f64),
    Constant(u8, Address),
    Memory(Address),
    /// A special register, a descriptor or a scoreboard.
    Name(String),
}

#[derive(Clone, Copy, Debug)]
pub struct Address {
    pub register: u8,
    /// Marked `.U32`, beside a 64-bit uniform base.
    pub is_narrow: bool,
    pub scale: u32,
    pub uniform: u8,
    pub offset: i64,
}

impl Instruction {
    pub fn parse(listed: &SassInstruction) -> Self {
        let mut words = listed.text.split([' ', ',']).filter(|word| !word.is_empty()).peekable();
        let guard = words.next_if(|word| word.starts_with('@')).map(|word| operand(&word[1..]));
        let mut names = words.next().unwrap_or_default().split('.').map(str::to_owned);
        let operands: Vec<Operand> = words.map(operand).collect();
        let (mut data, mut flags_out, mut flags_in) = (Vec::new(), Vec::new(), Vec::new());
        for operand in operands.iter().cloned() {
            match operand.kind {
                Kind::Predicate(_) | Kind::UniformPredicate(_) if data.len() < 2 => {
                    flags_out.push(operand);
                }
                Kind::Predicate(_) | Kind::UniformPredicate(_) => flags_in.push(operand),
                _ => data.push(operand),
            }
        }
        Self {
            offset: listed.offset,
            text: listed.text.clone(),
            guard,
            opcode: names.next().unwrap_or_default(),
            modifiers: names.collect(),
            operands,
            data,
            flags_out,
            flags_in,
        }
    }

    pub fn has(&self, modifier: &str) -> bool {
        self.modifiers.iter().any(|own| own == modifier)
    }

    /// The first of its modifiers that is one of these.
    pub fn which(&self, choices: &[&'static str]) -> Option<&'static str> {
        self.modifiers.iter().find_map(|own| choices.iter().copied().find(|it| it == own))
    }

    /// How many bytes a load or store moves.
    pub fn width(&self) -> usize {
        match self.which(&["U8", "S8", "U16", "S16", "64", "U64", "S64", "F64", "128", "256"]) {
            None => 4,
            Some("U8" | "S8") => 1,
            Some("U16" | "S16") => 2,
            Some("128") => 16,
            Some("256") => self.unknown(),
            Some(_) => 8,
        }
    }

    /// The `nth` operand in brackets.
    pub fn address(&self, nth: usize) -> Address {
        let mut all = self.data.iter().filter_map(|operand| match operand.kind {
            Kind::Memory(address) => Some(address),
            _ => None,
        });
        all.nth(nth).unwrap_or_else(|| self.unknown())
    }

    /// Where a branch leads.
    pub fn target(&self) -> u64 {
        match self.operands.last().map(|operand| &operand.kind) {
            Some(&Kind::Integer(offset)) => offset as u64,
            _ => self.unknown(),
        }
    }

    pub fn unknown(&self) -> ! {
        self.fail("the simulator does not know this instruction")
    }

    pub fn fail(&self, reason: &str) -> ! {
        panic!("{reason}: `{}` at {:#x}", self.text, self.offset)
    }
}

impl Operand {
    /// Whether it is `PT` or `UPT`.
    pub fn is_true(&self) -> bool {
        matches!(self.kind, Kind::Predicate(TRUE) | Kind::UniformPredicate(TRUE))
    }
}

fn operand(text: &str) -> Operand {
    let plain = |kind| Operand { kind, is_negated: false, is_inverted: false, is_absolute: false };
    if let Some(value) = integer(text) {
        return plain(Kind::Integer(value));
    }
    if let Ok(value) = text.replace("QNAN", "NAN").parse() {
        return plain(Kind::Float(value));
    }
    let bare = text.replace('|', "");
    Operand {
        kind: kind(bare.trim_start_matches(['-', '~', '!'])),
        is_negated: text.starts_with('-'),
        is_inverted: text.starts_with(['~', '!']),
        is_absolute: text.contains('|'),
    }
}

fn kind(text: &str) -> Kind {
    let groups: Vec<&str> = text.split('[').skip(1).filter_map(|it| it.split(']').next()).collect();
    let name = text.split(['.', '[']).next().unwrap_or_default();
    let known = match (name, &groups[..]) {
        ("c", [bank, inside]) => {
            integer(bank).zip(address(inside)).map(|(bank, at)| Kind::Constant(bank as u8, at))
        }
        ("", [inside]) | ("desc", [_, inside]) => address(inside).map(Kind::Memory),
        (_, []) => None
            .or(number(name, "R").map(Kind::Register))
            .or(number(name, "UR").map(Kind::Uniform))
            .or(number(name, "P").map(Kind::Predicate))
            .or(number(name, "UP").map(Kind::UniformPredicate))
            .or(number(name, "B").map(|it| Kind::Convergence(it.into()))),
        _ => None,
    };
    known.unwrap_or_else(|| Kind::Name(text.to_owned()))
}

fn address(text: &str) -> Option<Address> {
    let mut sum = Address { register: ZERO, is_narrow: false, scale: 1, uniform: ZERO, offset: 0 };
    for term in text.split('+') {
        let (name, suffix) = term.split_once('.').unwrap_or((term, ""));
        if let Some(register) = number(name, "R") {
            sum.register = register;
            sum.is_narrow = suffix == "U32";
            sum.scale = suffix.strip_prefix('X').map_or(Some(1), |it| it.parse().ok())?;
        } else if let Some(uniform) = number(name, "UR") {
            sum.uniform = uniform;
        } else {
            sum.offset = integer(term)?;
        }
    }
    Some(sum)
}

fn number(name: &str, prefix: &str) -> Option<u8> {
    match name.strip_prefix(prefix)? {
        "Z" => Some(ZERO),
        "T" => Some(TRUE),
        digits => digits.parse().ok(),
    }
}

fn integer(text: &str) -> Option<i64> {
    let magnitude =
        u64::from_str_radix(text.trim_start_matches('-').strip_prefix("0x")?, 16).ok()?;
    Some(if text.starts_with('-') { (magnitude as i64).wrapping_neg() } else { magnitude as i64 })
}
