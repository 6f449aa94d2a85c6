//! Turns a PTX function into [`Operation`]s.

use foldhash::HashMap;
use pcmap_sass::Class;

use super::operation::{Formula, Operation, Slots, Variable};
use super::ptx_frame::{self, REGISTER_BYTES};
use super::ptx_opcode::Opcode;
use super::ptx_operands::Scope;
use super::token::Token;
use crate::formats::ptx::{self, Label, Statement};
use crate::function::Function;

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

/// `target` is what `function` became. `inlined` gives the body of a callee that ptxas has inlined,
/// which then follows its call.
pub fn lower<'a>(
    module: &'a ptx::Module,
    function: &'a ptx::Function,
    target: &Function,
    inlined: &dyn Fn(&str) -> Option<&'a ptx::Function>,
) -> Lowered<'a> {
    let entry = Operation { class: Class::Entry, ..Operation::default() };
    let lowered = Lowered { operations: vec![entry], statements: vec![(function, None)] };
    let mut lowering = Lowering { lowered, inlined, opcodes: HashMap::default() };
    let mut scope = Scope::default();
    scope.places = ptx_frame::places(module, function, target);
    lowering.append(function, scope, 0);
    lowering.lowered
}

struct Lowering<'a, 'b> {
    lowered: Lowered<'a>,
    inlined: &'b dyn Fn(&str) -> Option<&'a ptx::Function>,
    opcodes: HashMap<&'a str, Opcode<'a>>,
}

impl<'a> Lowering<'a, '_> {
    /// Returns the first variable that it has not used.
    fn append(
        &mut self,
        function: &'a ptx::Function,
        mut scope: Scope<'a>,
        depth: usize,
    ) -> Variable {
        let mut indexes = Vec::with_capacity(function.statements.len() + 1);
        for statement in &function.statements {
            indexes.push(self.lowered.operations.len());
            let opcode =
                self.opcodes.entry(statement.opcode()).or_insert_with_key(|it| Opcode::new(it));
            let mut operation = scope.describe(statement, opcode);
            let is_inlinable = operation.class == Class::Call
                && depth < INLINE_DEPTH
                && self.lowered.operations.len() < INLINED_STATEMENTS;
            let mut callee = statement.operands().take_while(|_| is_inlinable);
            let callee = callee.find(|operand| !operand.starts_with('(')).and_then(self.inlined);
            if callee.is_some() {
                operation.class = Class::Move;
            }
            self.lowered.operations.push(operation);
            self.lowered.statements.push((function, Some(statement)));
            if let Some(callee) = callee {
                let mut inner = Scope::default();
                inner.next_variable = scope.next_variable;
                scope.next_variable = self.append(callee, inner, depth + 1);
            }
        }
        indexes.push(self.lowered.operations.len());
        self.link_branches(function, &indexes, depth > 0);
        self.pass_structures_on_the_stack(indexes[0]);
        scope.next_variable
    }

    /// Of the parameters that are stored from operation `start` on, the large ones.
    fn pass_structures_on_the_stack(&mut self, start: usize) {
        let Lowered { operations, statements } = &mut self.lowered;
        let offset = |it: &Operation| match it.slots {
            Slots::Stored { offset, .. } if it.class == Class::Move => Some(offset.cast_unsigned()),
            _ => None,
        };
        // Each call has parameters of the same names.
        let is_listed = |it: &Operation| offset(it).is_some() || matches!(it.slots, Slots::Results);
        let stores: Vec<_> =
            (start..operations.len()).filter(|&at| is_listed(&operations[at])).collect();
        let name = |at: usize| statements[at].1?.operands().next()?.split(['+', ']']).next();
        for structure in stores.chunk_by(|&a, &b| name(a) == name(b)) {
            let is_large =
                structure.iter().any(|&at| offset(&operations[at]) >= Some(REGISTER_BYTES));
            for &at in structure {
                let store = &mut operations[at];
                if offset(store).is_none() {
                    continue;
                } else if is_large {
                    store
                        .tokens
                        .extend(Token::address_offset(offset(store).unwrap_or(0).cast_signed()));
                    store.writes.clear();
                    (store.class, store.formula) = (Class::StoreLocal, Formula::Opaque);
                } else {
                    store.slots = Slots::None;
                }
            }
        }
    }

    /// `indexes` holds the operation of each statement, and then the end of the body.
    fn link_branches(&mut self, function: &ptx::Function, indexes: &[usize], is_inlined: bool) {
        let mut labels: HashMap<&str, Vec<&Label>> = HashMap::default();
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
}
