//! From machine code to instructions.

use std::sync::OnceLock;

use crate::effects::{Effects, Flow, Registers, may_end_block};
use crate::instruction::Instruction;
use crate::print::write_guard;
use crate::register::{File, Guard, Register, RegisterName};
use crate::table::{self, Form};
use crate::{Offset, Sm};

/// The bytes of one instruction.
pub const INSTRUCTION_SIZE: u64 = 16;
/// From sm_70 on, every code section is loaded at a multiple of this.
pub const SECTION_ALIGNMENT: u64 = 128;

/// A word of machine code at its place.
///
/// Its opcode and guard cost a look-up. Its operands and effects are worked out on first use.
#[derive(Clone, Debug)]
pub struct Decoded {
    pub sm: Sm,
    pub offset: Offset,
    pub word: u128,
    form: Option<&'static Form>,
    details: OnceLock<Box<(Option<Instruction>, Effects)>>,
}

/// The word at `offset`. `None` before sm_70, past the end, or inside an instruction.
pub fn decode(sm: Sm, code: &[u8], offset: Offset) -> Option<Decoded> {
    if sm < Sm(70) || !offset.0.is_multiple_of(INSTRUCTION_SIZE) {
        return None;
    }
    let bytes = code.get(usize::try_from(offset.0).ok()?..)?.first_chunk()?;
    Some(Decoded::new(sm, u128::from_le_bytes(*bytes), offset))
}

/// Every word in order; none before sm_70.
pub fn decode_all(sm: Sm, code: &[u8]) -> impl DoubleEndedIterator<Item = Decoded> {
    let count = code.len() as u64 / INSTRUCTION_SIZE;
    (0..count).filter_map(move |index| decode(sm, code, Offset(index * INSTRUCTION_SIZE)))
}

impl Decoded {
    pub fn new(sm: Sm, word: u128, offset: Offset) -> Self {
        let form = table::forms_like(sm.0, word).iter().find(|form| form.holds(word));
        Self { sm, offset, word, form, details: OnceLock::new() }
    }

    /// False if the table does not explain every bit. Nothing is then said about the word.
    pub fn is_known(&self) -> bool {
        self.form.is_some()
    }

    /// The mnemonic without modifiers.
    pub fn opcode(&self) -> Option<&'static str> {
        Some(self.form?.opcode)
    }

    /// `None` if it always runs, or is not known.
    pub fn guard(&self) -> Option<Guard> {
        let predicate = self.register_at(self.form?.guard?, 12, 3)?;
        Guard::new(predicate, self.word >> 15 & 1 == 1)
    }

    pub fn instruction(&self) -> Option<&Instruction> {
        self.details().0.as_ref()
    }

    /// As [`Decoded::instruction`], but it is not kept and its effects are not worked out.
    pub fn to_instruction(&self) -> Option<Instruction> {
        self.text()?.parse().ok()
    }

    /// As cuobjdump prints it, and as [`Instruction`] does.
    pub fn text(&self) -> Option<String> {
        let mut text = String::with_capacity(64);
        self.write_text(&mut text).then_some(text)
    }

    /// Appends its text. False, with nothing added, if it has none.
    pub fn write_text(&self, out: &mut String) -> bool {
        let (Some(form), before) = (self.form, out.len()) else { return false };
        if let Some(guard) = self.guard() {
            write_guard(out, guard).expect("a string takes any text");
            out.push(' ');
        }
        let start = out.len();
        if form.write(out, self.sm.0, self.word, self.offset).is_none() {
            out.truncate(before);
            return false;
        }
        if form.opcode == "IMAD"
            && let Some(alias) = multiply_alias(&out[start..])
        {
            out.insert_str(start + form.opcode.len(), alias);
        }
        true
    }

    pub fn effects(&self) -> &Effects {
        &self.details().1
    }

    pub fn reads(&self) -> Registers {
        self.effects().reads
    }

    pub fn writes(&self) -> Registers {
        self.effects().writes
    }

    /// As in its effects, which most opcodes don't need for this.
    pub fn flow(&self) -> Flow {
        if self.form.is_none_or(|it| it.may_end_block) { self.effects().flow } else { Flow::Next }
    }

    pub fn target(&self) -> Option<Offset> {
        let may_have_one = self.form.is_some_and(|it| it.may_end_block || it.opcode == "BSSY");
        may_have_one.then(|| self.effects().target)?
    }

    /// The bits of a 32-bit immediate operand, a NaN's payload included. For a double they are the
    /// upper half, and for two halves both.
    pub fn immediate(&self) -> Option<u32> {
        let is_operand = self.form?.has_immediate && self.flow() == Flow::Next;
        is_operand.then_some((self.word >> 32) as u32)
    }

    /// Whether it may lead to a place that it does not tell. An unknown word is taken not to, if
    /// all known ones that start with the same bits go on to the next instruction.
    pub(crate) fn may_hide_a_branch(&self) -> bool {
        let may_branch = || table::opcodes_like(self.word).map(may_end_block).max();
        self.flow() == Flow::Unknown && may_branch().unwrap_or(true)
    }

    fn details(&self) -> &(Option<Instruction>, Effects) {
        self.details.get_or_init(|| {
            let instruction = self.to_instruction();
            let mut effects = instruction.as_ref().map_or_else(Effects::unknown, Effects::of);
            if let Some(descriptor) = self.hidden_descriptor() {
                effects.reads.push(descriptor, 2);
            }
            Box::new((instruction, effects))
        })
    }

    /// From sm_80 to sm_89 a global access reads a descriptor that its text may leave out.
    fn hidden_descriptor(&self) -> Option<Register> {
        let form = self.form.filter(|_| (Sm(80)..Sm(90)).contains(&self.sm))?;
        let low = match form.opcode {
            "LD" | "LDG" => 32,
            "ST" | "STG" | "ATOM" | "ATOMG" | "RED" | "LDGSTS" => 64,
            _ => return None,
        };
        let is_hidden = self.word >> 91 & 1 == 1 && form.hides(0x3f << low);
        self.register_at(File::Uniform, low, 6).filter(|_| is_hidden)?.register()
    }

    fn register_at(&self, file: File, low: u32, width: u32) -> Option<RegisterName> {
        table::register_name(self.sm.0, file, (self.word >> low & ((1 << width) - 1)) as i128)
    }
}

/// The same word at the same place.
impl PartialEq for Decoded {
    fn eq(&self, other: &Self) -> bool {
        (self.sm, self.offset, self.word) == (other.sm, other.offset, other.word)
    }
}

/// What an `IMAD` that only moves, adds or shifts is called. No bit says so, only its operands.
fn multiply_alias(text: &str) -> Option<&'static str> {
    let operands = text.strip_prefix("IMAD ").or_else(|| text.strip_prefix("IMAD.U32 "))?;
    let mut inputs = operands.split(',').skip(1).map(|input| &input[1..]);
    let inputs = [inputs.next()?, inputs.next()?, inputs.next()?];
    let names = inputs.map(|input| input.trim_start_matches('-'));
    let [a_is_zero, b_is_zero, c_is_zero] = names.map(|name| name.starts_with("RZ"));
    let factor =
        inputs[1].strip_prefix("0x").and_then(|digits| u32::from_str_radix(digits, 16).ok());
    match factor {
        _ if names.iter().any(|name| name.contains("UR")) => None,
        _ if a_is_zero || b_is_zero => Some(".MOV"),
        Some(0) => Some(".MOV"),
        Some(1) => Some(if c_is_zero { ".MOV" } else { ".IADD" }),
        Some(0x10000) => None,
        Some(factor) if c_is_zero && factor.is_power_of_two() => Some(".SHL"),
        _ => None,
    }
}
