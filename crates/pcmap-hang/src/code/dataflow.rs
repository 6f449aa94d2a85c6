//! Where a register's value comes from.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap, HashSet};

use pcmap_core::Offset;
use pcmap_core::sass::{Instruction, Register};

use super::{Code, Operation, STEP};

const ZERO_REGISTER: u64 = 255;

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

impl Code {
    /// Searches backwards from `user`, through the sorted `blocks` or the whole routine.
    fn writers(&self, blocks: Option<&[usize]>, user: &Instruction, register: Register) -> Writers {
        let mut found = Writers::default();
        let Some(first) = self.flow.block_at(user.offset) else { return found };
        let mut seen = HashSet::new();
        let mut pending = vec![(first, user.offset, false)];
        'paths: while let Some((block, end, is_carried)) = pending.pop() {
            for writer in self.instructions_of(block).iter().rev().filter(|i| i.offset < end) {
                found.is_incomplete |= Operation::of(writer) == Operation::Call;
                if writer.writes().contains(register) {
                    found.offsets.push(writer.offset);
                    found.is_carried |= is_carried;
                    // Under the user's own guard it runs whenever the user does.
                    if writer.guard().is_none_or(|guard| Some(guard) == user.guard()) {
                        continue 'paths;
                    }
                }
            }
            let here = &self.flow.blocks[block];
            found.is_incomplete |= here.predecessors.is_empty();
            let latches = here.innermost_loop.map(|index| &self.flow.loops[index]);
            let latches = latches.filter(|l| l.header == block).map_or(&[][..], |l| &l.latches);
            for &before in &here.predecessors {
                let is_carried = is_carried || latches.contains(&before);
                let is_inside = blocks.is_none_or(|blocks| blocks.binary_search(&before).is_ok());
                if is_inside && seen.insert((before, is_carried)) {
                    pending.push((before, Offset(u64::MAX), is_carried));
                }
            }
        }
        found.offsets.sort_unstable();
        found.offsets.dedup();
        found
    }

    /// Grows `slice` by all in `blocks` that `registers` depend on at `user`.
    ///
    /// `inputs` gives the registers to follow further from each new member.
    pub(super) fn extend_slice(
        &self,
        slice: &mut Slice,
        blocks: &[usize],
        (user, registers): (&Instruction, Vec<Register>),
        inputs: impl Fn(&Instruction) -> Vec<Register>,
    ) {
        let mut pending = vec![(user, registers, false)];
        while let Some((user, registers, is_member)) = pending.pop() {
            for register in registers {
                let writers = self.writers(Some(blocks), user, register);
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
    pub fn origin(&self, user: &Instruction, register: Register) -> Option<Origin> {
        const LONGEST_CHAIN: usize = 8;
        let (mut user, mut register) = (user, register);
        for _ in 0..LONGEST_CHAIN {
            let writers = self.writers(None, user, register);
            let (&[at], false) = (&writers.offsets[..], writers.is_incomplete) else { return None };
            let writer = self.at(at)?;
            let word = writer.writes().iter().position(|written| written == register)?;
            match writer.opcode()? {
                "LDC" | "ULDC" | "LDCU" | "MOV" | "UMOV" | "R2UR" => {}
                "IMAD" | "HFMA2" if writer.bits(24, 8) == ZERO_REGISTER && word == 0 => {}
                "CS2R" if writer.bits(72, 8) == ZERO_REGISTER => return Some(Origin::Immediate(0)),
                _ => return None,
            }
            if let Some(patch) = self.function().relocations.iter().find(|r| r.offset == at) {
                return Some(Origin::Symbol { name: patch.symbol.clone(), addend: patch.addend });
            }
            let sources: Vec<Register> = writer.reads().iter().collect();
            match (&sources[..], writer.constant()) {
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

    /// Whether a thread at `at` has in `register` what `user` reads there.
    pub fn holds_operand(&self, at: Offset, user: &Instruction, register: Register) -> bool {
        let Some(here) = self.at(at) else { return false };
        let writers = |at| self.writers(None, &unguarded(at), register).offsets;
        // A load that overwrites its own address may have done so before the warp stopped.
        !user.writes().contains(register) && writers(here) == writers(user)
    }

    /// Whether a thread at `at` has in `register` what `writer` put there.
    pub fn holds_result(&self, at: Offset, writer: &Instruction, register: Register) -> bool {
        self.at(at).is_some_and(|here| {
            let writers = self.writers(None, &unguarded(here), register);
            writers.offsets == [writer.offset] && !writers.is_incomplete
        })
    }

    /// The origin of the general register whose number is at `bit` of `user`.
    pub(super) fn operand_origin(&self, user: &Instruction, bit: u8) -> Option<Origin> {
        match user.bits(bit, 8) {
            ZERO_REGISTER => Some(Origin::Immediate(0)),
            number => self.origin(user, Register::General(number as u8)),
        }
    }
}

/// The registers that make up an instruction's address.
pub fn address_registers(instruction: &Instruction) -> Vec<Register> {
    let Some(memory) = instruction.memory() else { return Vec::new() };
    let parts = [(memory.base, memory.base_is_wide), (memory.uniform, memory.uniform_is_wide)];
    let halves = |(low, is_wide): (Option<Register>, bool)| {
        [low, low.filter(|_| is_wide).and_then(|low| low.plus(1))]
    };
    parts.into_iter().flat_map(halves).flatten().collect()
}

/// A thread stops at an instruction whether or not its guard holds.
fn unguarded(instruction: &Instruction) -> Instruction {
    let mut copy = *instruction;
    copy.word = copy.word & !0xf000 | 0x7000;
    copy
}
