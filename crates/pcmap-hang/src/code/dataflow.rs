//! Where a register's value comes from.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap};

use pcmap_core::Offset;
use pcmap_sass::flow::BlockId;
use pcmap_sass::{Decoded, Guard, Operand, Register, Scalar};

use super::{Listing, Operation, STEP, Space};

const STACK_POINTER: Register = Register::General(1);

/// The loop that a search stays in.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    /// Sorted.
    pub blocks: &'a [BlockId],
    pub header: BlockId,
}

/// A value that is the same on every path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    Immediate(u32),
    /// A word of a constant bank. Bank 0 holds the parameters, and bank 4 variables' addresses.
    Constant {
        bank: u8,
        offset: i32,
    },
    /// Half of a symbol's address, patched into the instruction.
    Symbol {
        name: String,
        addend: i64,
    },
}

/// The instructions that may have written a register last.
#[derive(Clone, Debug, Default)]
struct Writers {
    offsets: Vec<Offset>,
    /// One of them ran in an earlier iteration.
    is_carried: bool,
    /// A callee may have written it too, or the caller.
    is_incomplete: bool,
}

/// The instructions of a loop that some registers depend on.
#[derive(Debug, Default)]
pub struct Slice {
    /// Each with those that it depends on directly.
    pub members: BTreeMap<Offset, Vec<Offset>>,
    pub is_carried: bool,
}

impl Slice {
    /// Whether a value feeds on itself, as a counter or a chased pointer does.
    pub fn has_cycle(&self) -> bool {
        let mut users: HashMap<Offset, usize> = HashMap::new();
        self.members.values().flatten().for_each(|&source| *users.entry(source).or_default() += 1);
        let mut unused: Vec<_> = self.members.keys().filter(|at| !users.contains_key(at)).collect();
        let mut removed = 0;
        while let Some(member) = unused.pop() {
            removed += 1;
            for source in &self.members[member] {
                let count = users.entry(*source).or_default();
                *count -= 1;
                if *count == 0 {
                    unused.push(source);
                }
            }
        }
        removed < self.members.len()
    }
}

impl Listing {
    /// Searches backwards from `user`, through one loop or the whole routine.
    fn writers(&self, scope: Option<Scope<'_>>, user: &Decoded, register: Register) -> Writers {
        self.writers_before(scope, (user.offset, user.guard()), register)
    }

    /// A thread stops at an instruction whether or not its guard holds.
    fn writers_at_stop(&self, at: Offset, register: Register) -> Writers {
        self.writers_before(None, (at, None), register)
    }

    fn writers_before(
        &self,
        scope: Option<Scope<'_>>,
        (at, own_guard): (Offset, Option<Guard>),
        register: Register,
    ) -> Writers {
        let mut found = Writers::default();
        let Some(first) = self.flow.block_at(at) else { return found };
        let mut seen = vec![[false; 2]; self.flow.blocks.len()];
        let mut pending = vec![(first, at, false)];
        'paths: while let Some((block, end, is_carried)) = pending.pop() {
            let writers =
                if self.may_set(block, register) { self.instructions_of(block) } else { &[] };
            for writer in writers.iter().rev().filter(|i| i.offset < end) {
                if self.sets(writer, register) {
                    found.offsets.push(writer.offset);
                    found.is_carried |= is_carried;
                    // Under the user's own guard it runs whenever the user does.
                    if writer.guard().is_none_or(|guard| Some(guard) == own_guard) {
                        continue 'paths;
                    }
                }
                found.is_incomplete |=
                    Operation::of(writer) == Operation::Call && self.callee(writer).is_none();
            }
            let predecessors = &self.flow.blocks[block].predecessors;
            found.is_incomplete |= predecessors.is_empty();
            let is_carried = is_carried || scope.is_some_and(|scope| scope.header == block);
            for &before in predecessors {
                let is_inside =
                    scope.is_none_or(|scope| scope.blocks.binary_search(&before).is_ok());
                if is_inside
                    && !std::mem::replace(&mut seen[before.index()][usize::from(is_carried)], true)
                {
                    pending.push((before, Offset(u64::MAX), is_carried));
                }
            }
        }
        found.offsets.sort_unstable();
        found.offsets.dedup();
        found
    }

    /// Where an access leads. Unoptimized code reaches its stack through generic addresses.
    pub(super) fn space_of(&self, access: &Decoded) -> Space {
        const MOST_STEPS: usize = 24;
        let is_plain = access.effects().strength().is_some_and(|strength| !strength.is_strong());
        let base = access.effects().memory().and_then(|memory| memory.base);
        let Some(base) = base.filter(|_| is_plain && matches!(access.opcode(), Some("LD" | "ST")))
        else {
            return Space::of(access);
        };
        let mut pending = vec![(access, base)];
        for _ in 0..MOST_STEPS {
            let Some((user, register)) = pending.pop() else { break };
            if register == STACK_POINTER {
                return Space::Local;
            }
            let writers = self.writers(None, user, register).offsets;
            let writers = writers.into_iter().filter_map(|at| self.at(at));
            for writer in writers.filter(|writer| Operation::of(writer) == Operation::Logic) {
                let sources = writer.reads().iter().filter(|source| !source.is_predicate());
                pending.splice(..0, sources.map(|source| (writer, source)));
            }
        }
        Space::Global
    }

    /// Grows `slice` by all in `scope` that `registers` depend on at `user`.
    ///
    /// `inputs` gives the registers to follow further from each new member.
    pub(super) fn extend_slice(
        &self,
        slice: &mut Slice,
        scope: Scope<'_>,
        (user, registers): (&Decoded, Vec<Register>),
        inputs: impl Fn(&Decoded) -> Vec<Register>,
    ) {
        let mut pending = vec![(user, registers, false)];
        while let Some((user, registers, is_member)) = pending.pop() {
            for register in registers {
                let writers = self.writers(Some(scope), user, register);
                slice.is_carried |= writers.is_carried;
                for &at in &writers.offsets {
                    if let Entry::Vacant(member) = slice.members.entry(at) {
                        member.insert(Vec::new());
                        let writer = &self.instructions[(at.0 / STEP) as usize];
                        pending.push((writer, inputs(writer), true));
                    }
                }
                if is_member {
                    slice.members.entry(user.offset).or_default().extend(writers.offsets);
                }
            }
        }
    }

    /// What `user` reads in `register`, if a chain of moves leads to one fixed value.
    pub fn origin(&self, user: &Decoded, register: Register) -> Option<Origin> {
        const LONGEST_CHAIN: usize = 12;
        let (mut user, mut register) = (user, register);
        for _ in 0..LONGEST_CHAIN {
            let writers = self.writers(None, user, register);
            let (&[at], false) = (&writers.offsets[..], writers.is_incomplete) else { return None };
            let writer = self.at(at)?;
            let word = writer.writes().iter().position(|written| written == register)?;
            let first_input =
                writer.instruction()?.operands.iter().skip(1).find(|it| !it.is_predicate());
            let is_zero = |it: &Operand| it.register_name().is_some() && it.register().is_none();
            match writer.opcode()? {
                "LDC" | "ULDC" | "LDCU" | "MOV" | "UMOV" | "R2UR" => {}
                "IMAD" | "HFMA2" if is_zero(first_input?) && word == 0 => {}
                "CS2R" if first_input?.is_named("SRZ") => return Some(Origin::Immediate(0)),
                _ => return None,
            }
            if let Some(patch) = self.patches.get(&at) {
                return Some(Origin::Symbol { name: patch.symbol.clone(), addend: patch.addend });
            }
            let sources: Vec<Register> = writer.reads().iter().collect();
            match (&sources[..], writer.effects().constant) {
                // `-G` indexes the parameters with a register that it has just cleared.
                (&[index], Some(from)) if from.index == Some(index) => {
                    let Origin::Immediate(index) = self.shallow_origin(writer, index)? else {
                        return None;
                    };
                    let offset =
                        from.offset.wrapping_add(index as i32).wrapping_add(4 * word as i32);
                    return Some(Origin::Constant { bank: from.bank, offset });
                }
                ([], Some(from)) => {
                    let offset = from.offset + 4 * word as i32;
                    return Some(Origin::Constant { bank: from.bank, offset });
                }
                ([], None) if word == 0 => {
                    return Some(Origin::Immediate(writer.immediate().unwrap_or(0)));
                }
                (&[source], None) if word == 0 => (user, register) = (writer, source),
                _ => return None,
            }
        }
        None
    }

    /// The constant that one move has put in `register`.
    fn shallow_origin(&self, user: &Decoded, register: Register) -> Option<Origin> {
        let &[at] = &self.writers(None, user, register).offsets[..] else { return None };
        let is_constant = |mov: &&Decoded| {
            mov.opcode() == Some("MOV")
                && mov.reads().is_empty()
                && mov.effects().constant.is_none()
        };
        self.at(at).filter(is_constant).map(|mov| Origin::Immediate(mov.immediate().unwrap_or(0)))
    }

    /// Whether a thread at `at` has in `register` what `user` reads there.
    pub fn holds_operand(&self, at: Offset, user: &Decoded, register: Register) -> bool {
        let Some(here) = self.at(at) else { return false };
        let writers = |at: &Decoded| self.writers_at_stop(at.offset, register).offsets;
        // A load that overwrites its own address may have done so before the warp stopped.
        !user.writes().contains(register) && writers(here) == writers(user)
    }

    /// Whether a thread at `at` has in `register` what `writer` put there.
    pub fn holds_result(&self, at: Offset, writer: &Decoded, register: Register) -> bool {
        self.at(at).is_some_and(|here| {
            let writers = self.writers_at_stop(here.offset, register);
            writers.offsets == [writer.offset] && !writers.is_incomplete
        })
    }

    /// The origins of an atomic's operands.
    pub(super) fn data_origins(&self, atomic: &Decoded) -> [Option<Origin>; 2] {
        let data = atomic.effects().accesses.first().map_or([None; 2], |access| access.data);
        data.map(|operand| match operand? {
            Scalar::Immediate(number) => Some(Origin::Immediate(number)),
            Scalar::Register(register) => self.origin(atomic, register),
        })
    }
}

/// The registers that make up an instruction's address.
pub fn address_registers(instruction: &Decoded) -> Vec<Register> {
    instruction.effects().memory().into_iter().flat_map(|memory| memory.registers()).collect()
}
