//! Reads an instruction as cuobjdump, nvdisasm or any cuda-gdb prints it.

use std::str::FromStr;

use crate::instruction::{
    Address, AddressRegister, AddressWidth, Float, Instruction, Operand, OperandKind, Sign,
};
use crate::register::{File, Guard, RegisterName};

/// The text is not a whole instruction of sm_70 or later.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected {expected} at byte {position} of the instruction")]
pub struct ParseError {
    pub expected: &'static str,
    pub position: usize,
}

/// No instruction has half as many. Reading one can take a pass over all the text after it.
const MOST_OPERANDS: usize = 32;

type Result<T> = std::result::Result<T, ParseError>;

/// What a listing prints after the instruction is ignored: its semicolon, comments and hints.
impl FromStr for Instruction {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self> {
        Parser { text, position: 0, is_lenient: false }.instruction()
    }
}

/// See [`Instruction::from_listing`].
pub(crate) fn parse_leniently(text: &str) -> Option<Instruction> {
    Parser { text, position: 0, is_lenient: true }.instruction().ok()
}

struct Parser<'a> {
    text: &'a str,
    position: usize,
    /// Only a bad guard or opcode is an error.
    is_lenient: bool,
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

impl<'a> Parser<'a> {
    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.position..]
    }

    fn error(&self, expected: &'static str) -> ParseError {
        ParseError { expected, position: self.position }
    }

    fn eat(&mut self, text: &str) -> bool {
        let is_next = self.rest().starts_with(text.as_bytes());
        self.position += if is_next { text.len() } else { 0 };
        is_next
    }

    fn expect(&mut self, text: &'static str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { Err(self.error(text)) }
    }

    /// `is_part` must take all the bytes of a character, or none.
    fn take(&mut self, is_part: impl Fn(u8) -> bool) -> &'a str {
        let start = self.position;
        self.position += self.rest().iter().take_while(|&&byte| is_part(byte)).count();
        &self.text[start..self.position]
    }

    fn skip_spaces(&mut self) {
        self.take(|byte| byte.is_ascii_whitespace());
    }

    fn is_at_end(&self) -> bool {
        matches!(
            self.rest(),
            [] | [b';' | b'&' | b'?', ..] | [b'/', b'*' | b'/', ..] | [b'(', b'*', ..]
        )
    }

    fn instruction(mut self) -> Result<Instruction> {
        self.skip_spaces();
        let guard = if self.eat("@") { self.guard()? } else { None };
        self.skip_spaces();
        // cuda-gdb 13 moves the `PR` of `P2R R1, PR, RZ, 0x4` to the front.
        let moved = ["PR ", "UPR "].into_iter().find(|name| self.eat(name));
        let mnemonic = self.mnemonic()?;
        let mut operands = Vec::with_capacity(8);
        self.skip_spaces();
        while !self.is_at_end() {
            match operands.len() {
                MOST_OPERANDS if self.is_lenient => break,
                MOST_OPERANDS => return Err(self.error("no more operands")),
                _ => {}
            }
            operands.push(if self.is_lenient { self.any_operand() } else { self.operand()? });
            self.skip_spaces();
            if self.eat(",") {
                self.skip_spaces();
                if self.is_at_end() && !self.is_lenient {
                    return Err(self.error("an operand"));
                }
            } else if self.eat("<") {
                // cuda-gdb names the symbol that a target lies in.
                break;
            }
        }
        if let Some(name) = moved {
            let is_read = mnemonic.starts_with("P2R") || mnemonic.starts_with("UP2UR");
            let index = usize::from(is_read).min(operands.len());
            operands.insert(index, OperandKind::Name(name.trim_end().into()).into());
        }
        // It also puts a copy's source first, if that has a descriptor.
        if let [Operand { kind: OperandKind::Memory { descriptor: Some(_), .. }, .. }, _, ..] =
            &operands[..]
            && mnemonic.starts_with("LDGSTS")
        {
            operands.swap(0, 1);
        }
        Ok(Instruction { guard, mnemonic: mnemonic.into(), operands })
    }

    fn guard(&mut self) -> Result<Option<Guard>> {
        let is_negated = self.eat("!");
        let predicate = register_name(self.take(is_word)).filter(|it| it.file().is_predicate());
        Ok(Guard::new(predicate.ok_or_else(|| self.error("a predicate"))?, is_negated))
    }

    fn mnemonic(&mut self) -> Result<&'a str> {
        let start = self.position;
        let opcode = self.take(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'));
        if self.eat(".") {
            self.take(|byte| is_word(byte) || byte == b'.');
        }
        let is_whole = self.is_at_end() || self.rest()[0].is_ascii_whitespace();
        // nvdisasm calls an opcode that has no public name `__HIR0X1E0` or the like.
        let is_name =
            matches!(opcode.as_bytes(), [b'A'..=b'Z', _, ..]) || opcode.starts_with("__HIR");
        if !is_name || !is_whole {
            return Err(ParseError { expected: "an opcode", position: start });
        }
        Ok(&self.text[start..self.position])
    }

    /// What is no operand is kept as it is written, up to the next comma.
    fn any_operand(&mut self) -> Operand {
        let start = self.position;
        self.operand().unwrap_or_else(|_| {
            self.position = start;
            let text = self.take(|byte| byte != b',').replace(' ', "").into();
            let is_symbol = self.text[start..self.position].contains(['`', '(']);
            if is_symbol { OperandKind::Symbol(text) } else { OperandKind::Name(text) }.into()
        })
    }

    fn operand(&mut self) -> Result<Operand> {
        if let Some(float) = self.float() {
            let mut operand = OperandKind::Float(float).into();
            self.skip_spaces();
            self.suffix(&mut operand);
            return Ok(operand);
        }
        let sign = match self.rest().first() {
            Some(b'-') => Sign::Negated,
            Some(b'~' | b'!') => Sign::Inverted,
            _ => Sign::Plain,
        };
        self.position += usize::from(sign != Sign::Plain);
        let is_absolute = self.eat("|");
        let mut operand = Operand { sign, is_absolute, ..self.kind()?.into() };
        self.suffix(&mut operand);
        if is_absolute {
            self.expect("|")?;
            self.suffix(&mut operand);
        }
        Ok(operand)
    }

    fn float(&mut self) -> Option<Float> {
        if !matches!(self.rest(), [b'0'..=b'9' | b'+' | b'-', ..]) || self.rest().starts_with(b"0x")
        {
            return None;
        }
        let start = self.position;
        let text = self.take(|byte| is_word(byte) || b".+-".contains(&byte));
        let suffix = text.as_bytes().windows(2).position(|it| matches!(it, [b'.', b'A'..=b'Z']));
        let text = &text[..suffix.unwrap_or(text.len())];
        let float = Float::parse(text).filter(|_| !self.rest().starts_with(b"@"));
        self.position = start + float.map_or(0, |_| text.len());
        float
    }

    fn suffix(&mut self, operand: &mut Operand) {
        while self.eat(".") {
            match self.take(is_word) {
                "reuse" => operand.is_reused = true,
                word => operand.suffix.extend([".", word]),
            }
        }
    }

    fn kind(&mut self) -> Result<OperandKind> {
        let start = self.position;
        let word = self.take(is_word);
        if let Some(name) = register_name(word) {
            return Ok(OperandKind::Register(name));
        }
        Ok(match (word.as_bytes(), self.rest()) {
            ([b'0', b'x', ..], _) => OperandKind::Integer(self.hex(word)?),
            ([], [b'[', ..]) => OperandKind::Memory { descriptor: None, address: self.address()? },
            ([b'a'..=b'z', ..], [b'[', ..] | [b' ', b'[', ..]) => self.indexed(word)?,
            // `` `(.L_x_3) ``, and `32@lo(variable)`.
            ([], [b'`', ..]) | (_, [b'@', ..]) => {
                self.take(|byte| byte != b'(');
                self.enclosed(b'(', b')')?;
                OperandKind::Symbol(self.text[start..self.position].into())
            }
            ([], [b'{', ..]) => {
                self.enclosed(b'{', b'}')?;
                OperandKind::Name(self.text[start..self.position].into())
            }
            ([], _) => return Err(self.error("an operand")),
            ([b'S', b'R', ..], _) => {
                self.take(|byte| is_word(byte) || byte == b'.');
                OperandKind::SpecialRegister(self.text[start..self.position].into())
            }
            _ => match word.strip_prefix('B').and_then(|digits| digits.parse().ok()) {
                Some(number) => OperandKind::ConvergenceBarrier(number),
                None => OperandKind::Name(word.into()),
            },
        })
    }

    fn enclosed(&mut self, open: u8, close: u8) -> Result<()> {
        let mut depth = 0;
        let end = self.rest().iter().position(|&byte| {
            depth += i64::from(byte == open) - i64::from(byte == close);
            depth == 0
        });
        self.position += 1 + end.ok_or_else(|| self.error("a closing bracket"))?;
        Ok(())
    }

    fn indexed(&mut self, name: &str) -> Result<OperandKind> {
        // CUDA 4 prints `c [0x0] [0x8]`.
        self.skip_spaces();
        let first = self.address()?;
        let register = first.uniform.filter(|_| first.base.is_none() && first.offset == 0);
        let register = register.map(|register| register.name);
        if name == "desc" && register.is_some() && self.rest().starts_with(b"[") {
            return Ok(OperandKind::Memory { descriptor: register, address: self.address()? });
        }
        if name != "c" && name != "cx" {
            return Ok(OperandKind::Indexed { name: name.into(), address: first });
        }
        self.skip_spaces();
        let address = self.address()?;
        let is_number = first.base.is_none() && first.uniform.is_none();
        match (register, u8::try_from(first.offset)) {
            (Some(bank), _) if name == "cx" => Ok(OperandKind::BoundConstant { bank, address }),
            (_, Ok(bank)) if name == "c" && is_number => {
                Ok(OperandKind::Constant { bank, address })
            }
            _ => Err(self.error("a constant bank")),
        }
    }

    fn address(&mut self) -> Result<Address> {
        self.expect("[")?;
        let mut address = Address::default();
        loop {
            let is_negative = self.eat("-");
            let word = self.take(is_word);
            let Some(name) = register_name(word).filter(|_| !is_negative) else {
                let magnitude = self.hex(word)?.cast_signed();
                address.offset = if is_negative { magnitude.wrapping_neg() } else { magnitude };
                break;
            };
            let register = Some(self.address_register(name)?);
            match name.file() {
                File::General if address == Address::default() => address.base = register,
                File::Uniform if address.uniform.is_none() => address.uniform = register,
                _ => return Err(self.error("an address")),
            }
            if !self.eat("+") {
                break;
            }
        }
        self.expect("]")?;
        Ok(address)
    }

    fn address_register(&mut self, name: RegisterName) -> Result<AddressRegister> {
        let mut register = AddressRegister { name, width: None, scale: 1 };
        while self.eat(".") {
            match self.take(is_word) {
                "64" => register.width = Some(AddressWidth::Pair),
                "U32" => register.width = Some(AddressWidth::Unsigned32),
                "X4" => register.scale = 4,
                "X8" => register.scale = 8,
                "X16" => register.scale = 16,
                _ => return Err(self.error("a width or a scale")),
            }
        }
        Ok(register)
    }

    fn hex(&self, word: &str) -> Result<u64> {
        let value = word.strip_prefix("0x").and_then(|digits| u64::from_str_radix(digits, 16).ok());
        value.ok_or_else(|| self.error("a hex number"))
    }
}

fn register_name(word: &str) -> Option<RegisterName> {
    let (file, rest) = match word.as_bytes() {
        [b'R', ..] => (File::General, &word[1..]),
        [b'P', ..] => (File::Predicate, &word[1..]),
        [b'U', b'R', ..] => (File::Uniform, &word[2..]),
        [b'U', b'P', ..] => (File::UniformPredicate, &word[2..]),
        _ => return None,
    };
    match rest.parse() {
        Ok(number) => file.register(number).map(RegisterName::Numbered),
        Err(_) => (word == file.constant_name()).then_some(RegisterName::Constant(file)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_tools_spelling_is_printed_as_cuobjdumps() {
        let cases = [
            ("STG.E desc[UR4][R2.64],R5", "STG.E desc[UR4][R2.64], R5"),
            (
                "  @!P1   IMAD R2, R7.reuse, -0x4, R2 ; /* 0x04 */",
                "@!P1 IMAD R2, R7.reuse, -0x4, R2",
            ),
            ("@PT NOP;", "NOP"),
            ("RET.REL.NODEC R4,0x7f0000001000", "RET.REL.NODEC R4 0x7f0000001000"),
            ("BRA 0x7f00000011e0 <k<int>+480>", "BRA 0x7f00000011e0"),
            ("BRX R2 -0x100 (*\"BRANCH_TARGETS .L_x_1\"*);", "BRX R2 -0x100"),
            ("LDG.E R18[R18.64+-0x4]", "LDG.E R18, [R18.64+-0x4]"),
            ("LDGSTS.E [R8][R2.64]", "LDGSTS.E [R8], [R2.64]"),
            ("PR P2R R27,RZ,0x4", "P2R R27, PR, RZ, 0x4"),
            ("PR R2P R27,0x4", "R2P PR, R27, 0x4"),
            ("FSEL R0,-|R1|.reuse,+INF,!P0", "FSEL R0, -|R1|.reuse, +INF , !P0"),
            ("MOV R4, 32@lo((k + .L_x_0@srel))", "MOV R4, 32@lo((k + .L_x_0@srel))"),
            ("@P0 BRA `(.L_x_3) ;", "@P0 BRA `(.L_x_3)"),
        ];
        for (shown, printed) in cases {
            assert_eq!(shown.parse::<Instruction>().unwrap().to_string(), printed);
        }
    }

    #[test]
    fn an_endless_list_of_operands_is_not_read_to_its_end() {
        for operand in ["R0,", "{,", "`,", "1-"] {
            let text = format!("EXIT {}R0", operand.repeat(1 << 19));
            assert!(text.parse::<Instruction>().is_err());
            assert_eq!(parse_leniently(&text).unwrap().operands.len(), MOST_OPERANDS);
        }
    }

    #[test]
    fn other_text_and_cut_text_are_refused() {
        let texts =
            ["mov %rsp,%rbp", "Cannot access", "", "@P0", "@R0 NOP", "MOV R0,", "MOV R0, é"];
        for text in
            texts.into_iter().chain(["LDC R1, c[0x0][0x", "LDS R1, [R2+R3]", "FADD R0, |R1"])
        {
            assert!(text.parse::<Instruction>().is_err(), "{text}");
        }
    }
}
