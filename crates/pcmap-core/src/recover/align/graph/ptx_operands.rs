//! Turns one PTX statement into an [`Operation`].

use foldhash::HashMap;
use pcmap_sass::Class;
use smallvec::SmallVec;

use super::arithmetic::{Arithmetic, Term};
use super::operation::{Address, Formula, Guard, Operation, Slots, Variable};
use super::ptx_frame::{Place, REGISTER_BYTES};
use super::ptx_opcode::Opcode;
use super::real::Real;
use super::sample::{self, Word, mix};
use super::token::Token;
use crate::formats::ptx::{self, Statement};

/// The names that one body of a function uses.
#[derive(Default)]
pub struct Scope<'a> {
    pub places: HashMap<&'a str, Place>,
    /// Its first variable, and how many words it has once it is written.
    registers: HashMap<&'a str, (Variable, Option<u8>)>,
    /// The registers that point into the kernel's arguments, and where.
    argument_pointers: HashMap<&'a str, u32>,
    /// What has been stored for the next call or return.
    passed: SmallVec<[Variable; 4]>,
    /// The words of the last call's result.
    returned: Variable,
    pub next_variable: Variable,
}

const RETURNED_WORDS: u32 = REGISTER_BYTES / 4;

fn pieces(operand: &str) -> impl Iterator<Item = &str> + Clone {
    let is_mark = |c| matches!(c, '{' | '}' | '[' | ']' | '(' | ')' | ',' | '|' | '!' | '+' | ' ');
    operand.split(is_mark).filter(|piece| !piece.is_empty())
}

/// The name and the offset in `[name+8]`.
fn base_and_offset(address: &str) -> (&str, u32) {
    let mut parts = pieces(address.split(',').next().unwrap_or_default());
    (parts.next().unwrap_or_default(), parts.next().and_then(ptx::integer).unwrap_or(0) as u32)
}

impl<'a> Scope<'a> {
    pub fn describe(&mut self, statement: &'a Statement, opcode: &Opcode) -> Operation {
        let mut operation =
            Operation { class: opcode.class, form: opcode.form, ..Operation::default() };
        if let Some(name) = statement.guard() {
            let is_negated = statement.text.starts_with("@!");
            operation.guard = Some(Guard { variable: self.register(name).0, is_negated });
        }
        if matches!(opcode.class, Class::Jump | Class::Exit) && operation.guard.is_some() {
            operation.class = Class::Branch;
        }
        operation.stops = matches!(operation.class, Class::Jump | Class::Exit)
            || opcode.name() == "brx" && operation.guard.is_none();
        let operands: SmallVec<[&str; 4]> =
            statement.operands().take(opcode.significant_operands()).collect();
        match (opcode.name(), &operands[..]) {
            ("bra", _) => {}
            ("call", _) => self.add_call(&operands, &mut operation),
            ("ret", _) => operation.reads = std::mem::take(&mut self.passed),
            ("ld", [result, address]) if opcode.has("param") => {
                self.add_parameter_load(opcode, result, address, &mut operation);
                return operation;
            }
            ("st", [address, values]) if opcode.has("param") => {
                self.add_parameter_store(opcode, address, values, &mut operation);
                return operation;
            }
            _ => self.add_operands(opcode, &operands, &mut operation),
        }
        operation.tokens.extend_from_slice(&opcode.modifiers);
        operation
    }

    fn register(&mut self, name: &'a str) -> &mut (Variable, Option<u8>) {
        self.registers.entry(name).or_insert_with(|| {
            self.next_variable += 4;
            (self.next_variable - 4, None)
        })
    }

    fn write(&mut self, opcode: &Opcode, operand: &'a str, operation: &mut Operation) {
        let (data, test) = operand.split_once('|').unwrap_or((operand, ""));
        let is_test = opcode.writes_predicates();
        let words = if is_test { 1 } else { opcode.result_words(pieces(data).count()) };
        for (name, words) in
            pieces(data).map(|it| (it, words)).chain(pieces(test).map(|it| (it, 1)))
        {
            let (first, width) = self.register(name);
            *width = Some(words as u8);
            operation.writes.extend((*first..).take(words));
        }
        let predicates = if is_test { operation.writes.len() } else { pieces(test).count() };
        operation.predicates = predicates as u8;
    }

    fn read(&mut self, name: &'a str, is_negated: bool, operation: &mut Operation) -> Term {
        let (variable, width) = *self.register(name);
        // A block may stand before the one that writes the register.
        let (first, words) = (operation.reads.len() as u8, width.unwrap_or(2));
        operation.reads.extend((variable..).take(words.into()));
        Term::Read { first, words, is_negated }
    }

    /// Inline assembly declares registers with no `%`, which look like symbols.
    fn is_register(&self, name: &str) -> bool {
        name.starts_with('%') || self.registers.contains_key(name)
    }

    fn add_operands(&mut self, opcode: &Opcode, operands: &[&'a str], operation: &mut Operation) {
        let result = operands.first().filter(|it| !it.starts_with('[') && opcode.has_result(it));
        let (mut terms, mut offset, mut first_stored) = (SmallVec::new(), 0, 0);
        // It adds to its accumulators, which it names once.
        let skipped = usize::from(result.is_some() && !opcode.has("mma_async"));
        for &operand in &operands[skipped..] {
            if operand.starts_with('[') {
                offset = self.add_address(operand, operation);
                first_stored = operation.reads.len() as u8;
                continue;
            }
            for piece in pieces(operand) {
                terms.push(self.term(opcode, piece, operand.starts_with('!'), operation));
            }
        }
        if let Some(result) = result {
            self.write(opcode, result, operation);
            self.follow_pointer(opcode, result, &operands[1..], operation);
        }
        if operation.class == Class::Move && operation.reads.is_empty() {
            operation.class = Class::Literal;
        }
        let size = opcode.element_size().min(4);
        let splits = result.is_some_and(|it| it.starts_with('{'));
        let is_copy = opcode.passes_on()
            && terms.iter().all(|term| matches!(term, Term::Read { is_negated: false, .. }))
            && (terms.len() == 1 && !splits
                || opcode.form.is_wide && operation.writes.len() == 2 && terms.len() <= 2);
        operation.slots = match operation.class {
            Class::Matrix | Class::Texture => Slots::Results,
            Class::Move if splits && !is_copy => Slots::Halves,
            class if class.is_load() => Slots::Loaded { offset, size: size as u8 },
            class if class.is_store() => {
                Slots::Stored { offset, size: size as u8, first: first_stored }
            }
            _ => Slots::None,
        };
        if matches!(operation.formula, Formula::Opaque) {
            operation.formula = match operation.class {
                Class::LoadConstant | Class::SpecialRegister => Formula::Opaque,
                class if class.is_load() => Formula::Load { size },
                _ if is_copy => Formula::Copy,
                _ => match Real::of_ptx(opcode, &terms) {
                    Some(real) => Formula::Real(real.into()),
                    None => Arithmetic::new(opcode, terms, splits)
                        .map_or(Formula::Opaque, |it| Formula::Ptx(it.into())),
                },
            };
        }
    }

    fn term(
        &mut self,
        opcode: &Opcode,
        piece: &'a str,
        is_negated: bool,
        operation: &mut Operation,
    ) -> Term {
        if let Some(value) = ptx::integer(piece) {
            opcode.add_number(piece, value, &mut operation.tokens);
            return Term::Number(value);
        }
        if let Some((name, class)) = special_register(piece).filter(|_| opcode.class == Class::Move)
        {
            operation.tokens.push(Token::special_register(name));
            operation.class = class;
            operation.form.variant =
                mix(operation.form.family ^ Token::special_register(name).bits());
            if let Some(word) = sample::special_register(name) {
                operation.formula = Formula::Fixed([word, Word::default()]);
            }
            return Term::Number(0);
        }
        if self.is_register(piece) || opcode.class != Class::Move {
            return self.read(piece, is_negated, operation);
        }
        let address = self.address_of(piece, operation);
        // ptxas has code of its own for the address of each kind of symbol.
        let is_shared = matches!(self.places.get(piece), Some(Place::Shared(_)));
        operation.form.family = mix(operation.form.family ^ u32::from(is_shared));
        operation.form.variant = operation.form.family;
        operation.formula = Formula::Fixed([Word::constant(address), Word::default()]);
        Term::Number(address.into())
    }

    /// A symbol's, in the sample launch.
    fn address_of(&self, symbol: &str, operation: &mut Operation) -> u32 {
        match self.places.get(symbol) {
            Some(&Place::Shared(address)) => address,
            Some(&Place::Argument(offset)) => sample::ARGUMENTS.wrapping_add(offset),
            _ if symbol.starts_with("__local_depot") => sample::STACK,
            _ => {
                operation.tokens.push(Token::symbol(symbol));
                0
            }
        }
    }

    /// Returns its offset.
    fn add_address(&mut self, operand: &'a str, operation: &mut Operation) -> i32 {
        let (base, offset) = base_and_offset(operand);
        let mut address = Address { offset, ..Address::default() };
        if self.is_register(base) {
            address.terms[0] = (operation.reads.len() as u8, 1);
            self.read(base, false, operation);
        } else {
            let start =
                ptx::integer(base).map_or_else(|| self.address_of(base, operation), |it| it as u32);
            address.offset = offset.wrapping_add(start);
        }
        // A tensor's coordinates.
        for piece in operand.split_once(',').into_iter().flat_map(|(_, rest)| pieces(rest)) {
            self.read(piece, false, operation);
        }
        if operation.address.is_none() {
            operation.address = Some(address);
            operation.tokens.extend(Token::address_offset(offset.cast_signed()));
        }
        offset.cast_signed()
    }

    /// A large argument is read through a register that holds its address, which SASS has no need of.
    fn follow_pointer(
        &mut self,
        opcode: &Opcode,
        result: &'a str,
        inputs: &[&str],
        operation: &mut Operation,
    ) {
        let offset = match (opcode.name(), inputs) {
            ("mov", [from]) => self.argument_offset(from),
            ("add", [from, step]) if !self.argument_pointers.is_empty() => self
                .argument_offset(from)
                .zip(ptx::integer(step))
                .map(|(at, step)| at.wrapping_add(step as u32)),
            _ => return,
        };
        if let Some(offset) = offset {
            self.argument_pointers.insert(result, offset);
            operation.class = Class::Move;
        }
    }

    fn argument_offset(&self, name: &str) -> Option<u32> {
        match self.places.get(name) {
            Some(&Place::Argument(offset)) => Some(offset),
            _ => self.argument_pointers.get(name).copied(),
        }
    }

    fn add_parameter_load(
        &mut self,
        opcode: &Opcode,
        result: &'a str,
        address: &'a str,
        operation: &mut Operation,
    ) {
        let ((base, offset), size) = (base_and_offset(address), opcode.element_size().min(4));
        self.write(opcode, result, operation);
        let offsets =
            (0..operation.writes.len() as u32).map(|word| offset.wrapping_add(word * size));
        if let Some(start) = self.argument_offset(base) {
            operation.class = Class::Parameter;
            operation
                .tokens
                .extend(offsets.map(|at| Token::parameter(start.wrapping_add(at) & !3)));
            operation.formula = Formula::Arguments { offset: start.wrapping_add(offset), size };
        } else if self.is_register(base) {
            operation.class = Class::LoadConstant;
            self.read(base, false, operation);
        } else if self.places.contains_key(base) || offset >= 4 * RETURNED_WORDS {
            operation.class = Class::LoadLocal;
            operation.tokens.push(Token::access_size(opcode.access_size()));
            operation.slots = Slots::Loaded { offset: offset.cast_signed(), size: size as u8 };
        } else {
            operation
                .reads
                .extend(offsets.map(|at| self.returned + (at / 4).min(RETURNED_WORDS - 1)));
            operation.formula = Formula::Copy;
        }
    }

    fn add_parameter_store(
        &mut self,
        opcode: &Opcode,
        address: &'a str,
        values: &'a str,
        operation: &mut Operation,
    ) {
        for piece in pieces(values) {
            self.term(opcode, piece, false, operation);
        }
        let words = operation.reads.len().max(1) as Variable;
        operation.writes.extend(self.next_variable..self.next_variable + words);
        self.next_variable += words;
        self.passed.extend_from_slice(&operation.writes);
        operation.formula = Formula::Copy;
        // It is one only if the structure turns out to be large.
        let offset = base_and_offset(address).1.cast_signed();
        operation.slots =
            Slots::Stored { offset, size: opcode.element_size().min(4) as u8, first: 0 };
    }

    fn add_call(&mut self, operands: &[&'a str], operation: &mut Operation) {
        match operands.iter().find(|operand| !operand.starts_with('(')) {
            Some(pointer) if self.is_register(pointer) => {
                self.read(pointer, false, operation);
            }
            name => operation.tokens.extend(name.map(|name| Token::symbol(name))),
        }
        operation.reads.extend(self.passed.drain(..));
        self.returned = self.next_variable;
        self.next_variable += RETURNED_WORDS;
        operation.writes.extend(self.returned..self.next_variable);
        operation.slots = Slots::Results;
    }
}

/// The launch's shape is read from constant memory, as parameters are.
fn special_register(word: &str) -> Option<(&str, Class)> {
    const READ: [&str; 8] =
        ["tid.", "ctaid.", "lane", "warpid", "smid", "cluster", "nclusterid", "gridid"];
    match word.strip_prefix('%')? {
        name if name.starts_with("ntid.") || name.starts_with("nctaid.") => {
            Some((name, Class::Parameter))
        }
        name if name.starts_with("clock") => Some(("clock", Class::SpecialRegister)),
        name if name.starts_with("globaltimer") => Some(("globaltimer", Class::SpecialRegister)),
        name if READ.iter().any(|start| name.starts_with(start)) => {
            Some((name, Class::SpecialRegister))
        }
        _ => None,
    }
}
