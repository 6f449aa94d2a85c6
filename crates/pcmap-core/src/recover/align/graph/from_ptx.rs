//! Turns a PTX function into [`Operation`]s.

use std::collections::HashMap;

use pcmap_sass::Class;

use super::operation::Operation;
use super::ptx_opcode::Opcode;
use super::token::Token;
use crate::formats::ptx::{self, Label, Statement};

/// How deep, and how far in all, calls are expanded. Both bound the work on recursive PTX.
const INLINE_DEPTH: usize = 4;
const INLINED_STATEMENTS: usize = 200_000;

/// The first operation is the function's entry, which has no statement.
#[derive(Debug)]
pub struct Lowered<'a> {
    pub operations: Vec<Operation>,
    /// Each with the function that holds it.
    pub statements: Vec<(&'a ptx::Function, Option<&'a Statement>)>,
}

/// `inlined` gives the body of a callee that ptxas has inlined, which then follows its call.
pub fn lower<'a>(
    function: &'a ptx::Function,
    inlined: &dyn Fn(&str) -> Option<&'a ptx::Function>,
) -> Lowered<'a> {
    let entry = Operation { class: Class::Entry, ..Operation::default() };
    let lowered = Lowered { operations: vec![entry], statements: vec![(function, None)] };
    let mut lowering = Lowering { lowered, inlined, registers: HashMap::new() };
    lowering.append(function, 0);
    lowering.lowered
}

struct Lowering<'a, 'b> {
    lowered: Lowered<'a>,
    inlined: &'b dyn Fn(&str) -> Option<&'a ptx::Function>,
    /// By name and by the first operation of the body that names it.
    registers: HashMap<(&'a str, usize), u32>,
}

impl<'a> Lowering<'a, '_> {
    fn append(&mut self, function: &'a ptx::Function, depth: usize) {
        let body = self.lowered.operations.len();
        let parameters: HashMap<&str, u32> = (function.parameters.iter())
            .filter(|_| function.is_kernel)
            .map(|parameter| (parameter.name.as_str(), parameter.offset))
            .collect();
        let mut indexes = Vec::with_capacity(function.statements.len() + 1);
        for statement in &function.statements {
            indexes.push(self.lowered.operations.len());
            let mut operation = self.describe(statement, &parameters, body);
            let callee = statement.operands().find(|operand| !operand.starts_with('('));
            let callee = callee
                .filter(|_| operation.class == Class::Call && depth < INLINE_DEPTH)
                .filter(|_| self.lowered.operations.len() < INLINED_STATEMENTS)
                .and_then(self.inlined);
            if callee.is_some() {
                operation.class = Class::Move;
            }
            self.lowered.operations.push(operation);
            self.lowered.statements.push((function, Some(statement)));
            if let Some(callee) = callee {
                self.append(callee, depth + 1);
            }
        }
        indexes.push(self.lowered.operations.len());
        self.link_branches(function, &indexes, depth > 0);
    }

    /// `indexes` holds the operation of each statement, and then the end of the body.
    fn link_branches(&mut self, function: &ptx::Function, indexes: &[usize], is_inlined: bool) {
        let mut labels: HashMap<&str, Vec<&Label>> = HashMap::new();
        for label in &function.labels {
            labels.entry(&label.name).or_default().push(label);
        }
        // Labels are listed as their scopes close, so the innermost comes first.
        let find = |name: &str, from: usize| {
            let same_name = labels.get(name)?;
            let closed = same_name.partition_point(|label| label.scope.end <= from);
            same_name[closed..].iter().take(64).copied().find(|label| label.scope.contains(&from))
        };
        for (index, statement) in function.statements.iter().enumerate() {
            let operation = &mut self.lowered.operations[indexes[index]];
            if is_inlined && statement.opcode().starts_with("ret") {
                operation.jumps.push(indexes[indexes.len() - 1] as u32);
            }
            let is_branch = matches!(operation.class, Class::Branch | Class::Jump);
            let name = statement.operands().last().filter(|_| is_branch);
            let Some(label) = name.and_then(|name| find(name, index)) else { continue };
            let listed = label.targets.iter().take(1024).filter_map(|name| find(name, index));
            for target in listed.chain(label.targets.is_empty().then_some(label)) {
                operation.jumps.push(indexes[target.statement] as u32);
                if function.statements.get(target.statement).is_some_and(|s| s.text == "ret;") {
                    operation.tokens.push(Token::modifier("exit"));
                }
            }
        }
    }

    fn register(&mut self, name: &'a str, body: usize) -> u32 {
        let fresh = self.registers.len() as u32;
        *self.registers.entry((name, body)).or_insert(fresh)
    }

    fn describe(
        &mut self,
        statement: &'a Statement,
        parameters: &HashMap<&str, u32>,
        body: usize,
    ) -> Operation {
        let opcode = Opcode::new(statement.opcode());
        let mut operation = Operation {
            class: opcode.class(statement.guard().is_some()),
            guard: statement.guard().map(|name| self.register(name, body)),
            ..Operation::default()
        };
        operation.stops = matches!(operation.class, Class::Jump | Class::Exit)
            || opcode.name() == "brx" && operation.guard.is_none();
        let mut address_offset = 0;
        let is_copy = operation.class == Class::Move;
        // A call's arguments pass through `.param` variables, which act as registers here.
        let is_argument = opcode.has("param");
        for (index, operand) in statement.operands().enumerate().take(opcode.significant_operands())
        {
            let is_address = operand.starts_with('[');
            let is_result =
                index == 0 && opcode.has_result(operand) && (is_argument || !is_address);
            let mut words = operand
                .split(['{', '}', '[', ']', '(', ')', ',', '|', '!', '+', ' '])
                .filter(|word| !word.is_empty());
            if is_address {
                let offset = words.clone().nth(1).and_then(ptx::integer).unwrap_or(0) as u32;
                let base = words.next().unwrap_or_default();
                if let Some(start) = parameters.get(base) {
                    let words = (0..opcode.access_size()).step_by(4);
                    let at = start.wrapping_add(offset) & !3;
                    operation.tokens.extend(words.map(|n| Token::parameter(at.wrapping_add(n))));
                    operation.class = Class::Parameter;
                    continue;
                }
                if !is_argument {
                    address_offset = offset.cast_signed();
                    operation.tokens.extend(Token::address_offset(address_offset));
                }
                let registers =
                    if is_result { &mut operation.writes } else { &mut operation.reads };
                registers.push(self.register(base, body));
                continue;
            }
            for word in words {
                if is_result {
                    operation.writes.push(self.register(word, body));
                } else if let Some(value) = ptx::integer(word) {
                    opcode.add_number(word, value, &mut operation.tokens);
                } else if let Some((name, class)) = special_register(word) {
                    operation.tokens.push(Token::special_register(name));
                    operation.class = if is_copy { class } else { operation.class };
                } else if let Some(&start) = parameters.get(word) {
                    operation.tokens.push(Token::parameter(start));
                } else if !is_copy || word.starts_with('%') || self.is_known(word, body) {
                    operation.reads.push(self.register(word, body));
                }
            }
        }
        if operation.class == Class::Move && operation.reads.is_empty() {
            operation.class = Class::Literal;
        }
        opcode.add_modifiers(&mut operation);
        opcode.add_slots(address_offset, &mut operation);
        operation
    }

    /// Inline assembly declares registers with no `%`, which look like variables.
    fn is_known(&self, name: &'a str, body: usize) -> bool {
        self.registers.contains_key(&(name, body))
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
