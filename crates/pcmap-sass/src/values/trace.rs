//! Traces an operand back through the instructions that computed it.

use std::collections::HashMap;

use super::operator::{not, select};
use super::{Source, Value, WideValue, semantics};
use crate::flow::Reaching;
use crate::{Code, Decoded, Flow, Memory, Offset, Register};

/// How many instructions in a row, and how many in all, one question may pass through.
const DEEPEST: usize = 64;
const MOST_STEPS: usize = 2048;

/// Where a thread stands, and the registers that it has there.
#[derive(Clone, Copy)]
pub struct Snapshot<'a> {
    /// The instruction that it runs next.
    pub at: Offset,
    pub register: &'a dyn Fn(Register) -> Option<u32>,
}

impl std::fmt::Debug for Snapshot<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Snapshot").field("at", &self.at).finish_non_exhaustive()
    }
}

/// Answers what one instruction reads when it takes effect.
///
/// A value that differs from path to path, or from round to round of a loop, is unknown unless a
/// snapshot still holds it.
#[derive(Debug)]
pub struct Tracer<'a> {
    code: &'a Code,
    user: Offset,
    snapshot: Option<Snapshot<'a>>,
    /// By writer, and by whether the snapshot could be used.
    results: HashMap<(Offset, bool), Vec<(Register, Value)>>,
    depth: usize,
    steps: usize,
}

impl<'a> Tracer<'a> {
    pub fn new(code: &'a Code, user: Offset) -> Self {
        Self { code, user, snapshot: None, results: HashMap::new(), depth: 0, steps: 0 }
    }

    /// For the last time that this thread ran `user`, or for now if it stands there.
    ///
    /// A register is taken from the snapshot only if nothing since can have changed it.
    pub fn with_snapshot(code: &'a Code, user: Offset, snapshot: Snapshot<'a>) -> Self {
        Self { snapshot: Some(snapshot), ..Self::new(code, user) }
    }

    pub fn register(&mut self, register: Register) -> Value {
        self.steps = 0;
        let user = self.code.at(self.user).filter(|user| user.offset == self.user);
        user.map_or(Value::Unknown, |user| self.read(Some(user), user.offset, register))
    }

    /// Of one of the instruction's accesses. Unknown if the loader patches its offset.
    pub fn address(&mut self, memory: &Memory) -> WideValue {
        if self.code.is_relocated(self.user) {
            return WideValue { low: Value::Unknown, high: Value::Unknown };
        }
        WideValue::of_address(memory, |register| self.register(register))
    }

    /// The register just before `at`. `reader` is the instruction there, if it takes effect.
    fn read(&mut self, reader: Option<&Decoded>, at: Offset, register: Register) -> Value {
        if let Some(number) = self.held(reader, at, register) {
            return Value::Known(number);
        }
        self.steps += 1;
        if self.depth >= DEEPEST || self.steps > MOST_STEPS || self.code.has_hidden_edges() {
            return Value::Unknown;
        }
        self.depth += 1;
        let Reaching { writers, is_from_entry } =
            self.code.definitions().nearest(&self.code.flow, at, register);
        let value = match (&writers[..], is_from_entry) {
            ([], true) if self.code.flow.is_reachable(at) => Value::Source(Source::Entry(register)),
            (&[writer], false) => self.left_by(writer, reader, register),
            (_, false) => self.merged(&writers, register),
            (_, true) => Value::Unknown,
        };
        self.depth -= 1;
        value
    }

    /// Each sole writer runs before its reader on every path. So what ran last before the reader
    /// also ran last before the user, and two searches cover the whole way to the snapshot.
    fn held(&self, reader: Option<&Decoded>, at: Offset, register: Register) -> Option<u32> {
        let snapshot = self.snapshot?;
        // We may split a carry over two predicates otherwise than the hardware, so never mix them.
        let is_carry = register.is_predicate()
            && reader.and_then(Decoded::instruction).is_some_and(|it| it.has("X"));
        let is_unchanged = |from, to| {
            from == to
                || !self.code.has_hidden_edges()
                    && self.code.definitions().is_unchanged(&self.code.flow, register, from, to)
        };
        let number = (snapshot.register)(register).filter(|_| !is_carry)?;
        (is_unchanged(at, self.user) && is_unchanged(self.user, snapshot.at)).then_some(number)
    }

    /// What all the writers leave, if that is the same at any time and in any order.
    fn merged(&mut self, writers: &[Offset], register: Register) -> Value {
        let snapshot = self.snapshot.take();
        let is_timeless = |value: &Value| {
            let varies = |it: &Source| matches!(it, Source::Load { .. } | Source::Clock { .. });
            value.is_complete() && !value.sources().any(varies)
        };
        let mut values = writers.iter().map(|&writer| self.left_by(writer, None, register));
        let first = values.next().filter(is_timeless);
        let common = first.filter(|first| values.all(|other| other == *first));
        self.snapshot = snapshot;
        common.unwrap_or(Value::Unknown)
    }

    /// The register just after `at`, which may write it.
    fn left_by(&mut self, at: Offset, reader: Option<&Decoded>, register: Register) -> Value {
        let code = self.code;
        let Some(writer) = code.at(at).filter(|writer| writer.flow() == Flow::Next) else {
            return Value::Unknown;
        };
        let written = self.result(writer, register);
        let Some(guard) = writer.guard() else { return written };
        let Some(predicate) = guard.register() else { return Value::Unknown };
        // Under the reader's own guard it runs whenever the reader does.
        let runs_with = |reader: &Decoded| {
            reader.guard() == Some(guard)
                && code.definitions().is_unchanged(&code.flow, predicate, at, reader.offset)
        };
        if reader.is_some_and(runs_with) {
            return written;
        }
        // These matter when the writer does not take effect, so its guard must not be assumed.
        let test = self.read(None, at, predicate);
        let test = if guard.is_negated { not(test) } else { test };
        let is_lost = test == Value::Known(1) || semantics::other_lanes_may_write(writer, register);
        let old = if is_lost { Value::Unknown } else { self.read(None, at, register) };
        select(test, written, old)
    }

    fn result(&mut self, writer: &Decoded, register: Register) -> Value {
        let key = (writer.offset, self.snapshot.is_some());
        if !self.results.contains_key(&key) {
            // A value that feeds on itself finds this, and is unknown.
            self.results.insert(key, Vec::new());
            let results = match self.code.is_relocated(writer.offset) {
                true => relocated(writer),
                false => {
                    semantics::results(writer, &mut |it| self.read(Some(writer), writer.offset, it))
                }
            };
            self.results.insert(key, results);
        }
        let found = self.results[&key].iter().find(|(written, _)| *written == register);
        found.map_or(Value::Unknown, |(_, value)| value.clone())
    }
}

fn relocated(writer: &Decoded) -> Vec<(Register, Value)> {
    let is_move =
        matches!(writer.opcode(), Some("MOV" | "UMOV")) && writer.writes().iter().count() == 1;
    let patched = Value::Source(Source::Relocation { at: writer.offset });
    writer.writes().iter().filter(|_| is_move).map(|register| (register, patched.clone())).collect()
}
