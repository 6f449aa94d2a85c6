//! The tokens of a listed instruction, spelled as `from_sass` spells those of a decoded one.

use super::from_listing::Spelled;
use super::operation::{Class, Operation, Token, logic_of};

/// A modifier as it is printed, and its token.
#[rustfmt::skip]
const MODIFIERS: [(&str, &str); 43] = [
    // A test and its negation are one, since ptxas inverts branches.
    ("LT", "lt"), ("GE", "lt"), ("LTU", "lt"), ("GEU", "lt"),
    ("LE", "le"), ("GT", "le"), ("LEU", "le"), ("GTU", "le"),
    ("EQ", "eq"), ("NE", "eq"), ("EQU", "eq"), ("NEU", "eq"),
    ("L", "left"), ("SHL", "left"), ("R", "right"), ("SHR", "right"), ("WIDE", "wide"),
    ("COS", "cos"), ("SIN", "sin"), ("EX2", "ex2"), ("LG2", "lg2"), ("RCP", "rcp"),
    ("RSQ", "rsqrt"), ("SQRT", "sqrt"), ("TANH", "tanh"),
    ("IDX", "idx"), ("UP", "up"), ("DOWN", "down"), ("BFLY", "bfly"), ("ARV", "arrive"),
    ("POPC", "popc"), ("FLO", "clz"), ("BREV", "brev"),
    ("I2F", "from integer"), ("I2FP", "from integer"), ("F2I", "to integer"), ("F2FP", "f16"),
    ("EXIT", "exit"), ("RET", "exit"), ("BPT", "trap"), ("TRYWAIT", "wait"), ("ARRIVE", "arrive"),
    ("CAS", "cas"),
];
/// These mean something else after a comparison, where they combine predicates.
const OPERATIONS: [&str; 9] = ["ADD", "MIN", "MAX", "INC", "DEC", "AND", "OR", "XOR", "EXCH"];

pub(super) fn integer(operand: &str) -> Option<i64> {
    let (sign, digits) = operand.strip_prefix('-').map_or((1, operand), |digits| (-1, digits));
    Some(i64::from_str_radix(digits.strip_prefix("0x")?, 16).ok()?.wrapping_mul(sign))
}

pub(super) fn access_size(printed: &Spelled) -> u32 {
    let size = |modifier| match modifier {
        "U8" | "S8" => Some(1),
        "U16" | "S16" => Some(2),
        "64" | "S64" | "U64" if !printed.opcode().ends_with("SHF") => Some(8),
        "128" | "S128" => Some(16),
        _ => None,
    };
    printed.mnemonic.split('.').find_map(size).unwrap_or(4)
}

/// What Tesla has at this byte of shared memory.
pub(super) fn tesla_input(byte: i32) -> Option<Token> {
    const SHAPE: [&str; 7] =
        ["ntid.x", "ntid.y", "ntid.z", "nctaid.x", "nctaid.y", "ctaid.x", "ctaid.y"];
    match u32::try_from(byte).ok()? {
        byte @ 16.. => Some(Token::parameter(byte - 16)),
        byte => Some(Token::special_register(SHAPE.get((byte as usize / 2).checked_sub(1)?)?)),
    }
}

pub(super) fn add(name: &str, printed: &Spelled, inputs: &[&str], operation: &mut Operation) {
    let class = operation.class;
    operation.tokens.extend(number(name, class, inputs));
    let mut add = |modifier: &str| operation.tokens.push(Token::modifier(modifier));
    // Tesla prints a comparison as its last operand.
    for word in printed.mnemonic.split('.').chain(inputs.last().copied()) {
        match MODIFIERS.iter().find(|(printed, _)| *printed == word) {
            Some((_, token)) if class != Class::Filler && class != Class::Resize => add(token),
            None if matches!(class, Class::Atomic | Class::Logic) && OPERATIONS.contains(&word) => {
                add(&word.to_lowercase());
            }
            _ => {}
        }
    }
    match name {
        "LOP3" => {
            let table = inputs.iter().rev().find_map(|input| integer(input));
            table.and_then(|table| logic_of(table.try_into().ok()?)).into_iter().for_each(&mut add);
        }
        "BAR" if !printed.has("ARV") => add(if printed.has("RED") { "red" } else { "sync" }),
        _ if class == Class::MinMax => {
            add(if inputs.last() == Some(&"PT") { "min" } else { "max" })
        }
        _ if matches!(class, Class::Other | Class::Matrix | Class::Fence) => add(name),
        _ if class.is_float_arithmetic() && name.starts_with('D') => add("f64"),
        _ if class.is_float_arithmetic() && name.starts_with('H') => add("f16"),
        _ => {}
    }
    if class.is_load() || class.is_store() {
        if ["STRONG", "CV", "WT"].iter().any(|modifier| printed.has(modifier)) {
            add("strong");
        }
        operation.tokens.push(Token::access_size(access_size(printed)));
    }
    if let Some(register) = inputs.iter().find_map(|input| input.strip_prefix("SR_")) {
        // Fermi writes `SR_Tid_X`.
        let name = register.to_lowercase().replace('_', ".");
        let name = if name.starts_with("clock") || name.starts_with("globaltimer") {
            name.trim_end_matches("lo")
        } else {
            &name
        };
        operation.tokens.push(Token::special_register(name));
    }
}

fn number(name: &str, class: Class, inputs: &[&str]) -> Option<Token> {
    let bits = |input: &&str| {
        let float = || {
            input.parse::<f64>().ok().map(|value| match name.bytes().next() {
                Some(b'D') => (value.to_bits() >> 32) as u32,
                _ => (value as f32).to_bits(),
            })
        };
        integer(input).map(|value| value as u32).or_else(float)
    };
    // A lookup table is no operand.
    let table = usize::from(name.ends_with("LOP3"));
    let mut numbers: Vec<u32> = inputs.iter().filter_map(bits).collect();
    numbers.truncate(numbers.len().saturating_sub(table));
    let has_constant = inputs.iter().any(|input| input.contains('['));
    match (class, numbers.first()) {
        (
            Class::Branch
            | Class::Jump
            | Class::Exit
            | Class::Call
            | Class::Diverge
            | Class::Filler
            | Class::Resize,
            _,
        ) => None,
        (Class::PredicateLogic, _) => None,
        _ if name == "LEA" => numbers.last().map(|&count| Token::shift(count)),
        (Class::Shift, Some(&count)) if name != "IMAD" => Some(Token::shift(count)),
        (Class::Add, Some(1)) if name == "IMAD" => None,
        (_, Some(&bits)) => Some(Token::number(bits)),
        (Class::Literal, None) if !has_constant => Some(Token::number(0)),
        (Class::Compare | Class::FloatCompare | Class::Select, None) => {
            inputs.contains(&"RZ").then(|| Token::number(0))
        }
        _ => None,
    }
}
