//! The parts that single instructions play in the code that ptxas emits.

use crate::effects::{Roles, category_of};
use crate::{
    Access, AccessKind, Barrier, Category, Decoded, Flow, Guard, Mbarrier, OperandKind, Register,
    RegisterName, Scalar, Sign, Sm, Space, Synchronization,
};

/// `BAR.RED` leaves its result for `B2R` in a place with no name. No real register has this one.
const BARRIER_RESULT: Register = Register::UniformPredicate(7);

/// How an instruction gets its result from the other lanes of the warp.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LaneExchange {
    /// `value`, as the lane with that number has it.
    Shuffle { value: Register, lane: Scalar },
    /// Whether `test` holds in all the active lanes, or else in any.
    Vote { test: Guard, needs_all: bool },
    /// True for one active lane.
    Elect,
}

/// Which of the addresses that a warp's lanes give an access uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AddressUse {
    /// A load of matrices takes a row from each of its first lanes.
    pub lanes: u32,
    /// Where this is false, `cp.async` fills with zeros and reads nothing.
    pub condition: Option<Guard>,
    /// A copy of fewer bytes than it fills has their count in the lowest bits.
    pub bits: u64,
}

impl Decoded {
    pub fn address_use(&self, access: &Access) -> AddressUse {
        let all = AddressUse { lanes: u32::MAX, condition: None, bits: u64::MAX };
        let Some(roles) = self.instruction().and_then(Roles::of) else { return all };
        match roles.opcode {
            "LDSM" | "STSM" if roles.has("4") => all,
            "LDSM" | "STSM" if roles.has("2") => AddressUse { lanes: 0xffff, ..all },
            "LDSM" | "STSM" => AddressUse { lanes: 0xff, ..all },
            "LDGSTS" if access.space == Space::Global => {
                let test = roles.inputs.get(2);
                let unused = access.size.filter(|_| roles.has("ZFILL")).map_or(0, |size| size - 1);
                AddressUse {
                    condition: test
                        .and_then(|it| Guard::new(it.register_name()?, it.sign != Sign::Plain)),
                    bits: !u64::from(unused),
                    ..all
                }
            }
            _ => all,
        }
    }

    /// With the register that gets the result. `None` for the forms that are not described.
    pub fn lane_exchange(&self) -> Option<(Register, LaneExchange)> {
        const WHOLE_WARP: u64 = 0x1f;
        let roles = Roles::of(self.instruction()?)?;
        let (result, exchange) = match (roles.opcode, roles.inputs) {
            ("SHFL", [value, lane, width])
                if roles.has("IDX") && width.integer()? == WHOLE_WARP =>
            {
                let (value, lane) = (value.register()?, Scalar::of(lane)?);
                (roles.results.last(), LaneExchange::Shuffle { value, lane })
            }
            ("VOTE", [test]) if roles.has_any(&["ALL", "ANY"]) => {
                let test = Guard::new(test.register_name()?, test.sign != Sign::Plain)?;
                (roles.results.last(), LaneExchange::Vote { test, needs_all: roles.has("ALL") })
            }
            // A block votes through a barrier, whose result another instruction fetches.
            ("BAR", [.., test]) if roles.has("RED") && roles.has_any(&["AND", "OR"]) => {
                let test = Guard::new(test.register_name()?, test.sign != Sign::Plain)?;
                return Some((
                    BARRIER_RESULT,
                    LaneExchange::Vote { test, needs_all: roles.has("AND") },
                ));
            }
            ("B2R", _) if roles.has("RESULT") && roles.results.last()?.is_predicate() => {
                let test = Guard::new(RegisterName::Numbered(BARRIER_RESULT), false)?;
                (roles.results.last(), LaneExchange::Vote { test, needs_all: true })
            }
            ("ELECT", _) => (roles.results.first(), LaneExchange::Elect),
            _ => return None,
        };
        Some((result?.register()?, exchange))
    }

    /// A load that is not marked as seeing other threads' stores.
    pub fn is_plain_load(&self) -> bool {
        let is_plain = |it: &Access| !it.strength.is_some_and(crate::Strength::is_strong);
        self.scalar_access().is_some_and(|it| it.kind == AccessKind::Load && is_plain(it))
    }

    /// Whether a copy or an arrival goes to the same place in several blocks of the cluster.
    pub fn is_multicast(&self) -> bool {
        self.instruction().is_some_and(|it| it.has("MULTICAST") || it.has("BROADCAST"))
    }

    /// Whether it runs once for a warp, and not once for each lane.
    pub fn is_uniform(&self) -> bool {
        self.opcode().is_some_and(|opcode| opcode.starts_with('U'))
    }

    /// The format of the numbers that it compares or computes, if they are floating point.
    pub fn float_bits(&self) -> Option<u32> {
        match self
            .opcode()
            .filter(|_| self.effects().category == Category::Float)?
            .trim_start_matches('U')
        {
            "DADD" | "DMUL" | "DFMA" | "DSETP" => Some(64),
            "FADD" | "FMUL" | "FFMA" | "FSETP" | "FMNMX" => Some(32),
            _ => None,
        }
    }

    pub fn compares(&self) -> bool {
        self.is_any_of(&["ISETP", "UISETP", "FSETP", "UFSETP", "DSETP"])
    }

    /// What a comparison of floating-point numbers gives for a NaN, unless another predicate has a say.
    pub fn result_for_nan(&self) -> Option<bool> {
        let roles = Roles::of(self.instruction()?)?;
        let is_alone = roles.has("AND") && self.reads().iter().all(|it| !it.is_predicate());
        (self.compares() && self.float_bits().is_some() && is_alone)
            .then(|| roles.has_any(&["EQU", "NEU", "LTU", "LEU", "GTU", "GEU", "NAN"]))
    }

    /// Whether it can write memory or signal a wait. Most opcodes need no operands to tell.
    pub fn may_signal(&self) -> bool {
        let category = self.opcode().and_then(category_of);
        category.is_none_or(|it| matches!(it, Category::Memory | Category::Synchronization))
    }

    fn is_any_of(&self, opcodes: &[&str]) -> bool {
        self.opcode().is_some_and(|opcode| opcodes.contains(&opcode))
    }

    /// What its results come from: its reads, and what a barrier has reduced.
    pub fn operands(&self) -> impl Iterator<Item = Register> + use<> {
        self.reads().iter().chain(self.is_any_of(&["B2R"]).then_some(BARRIER_RESULT))
    }

    /// What it gives a new value: its writes, and a barrier's reduction. `MOV R4, R4`, which
    /// fills `-G` code, has none.
    pub fn results(&self) -> impl Iterator<Item = Register> + use<> {
        let (reads, is_move) = (self.reads(), self.is_move());
        let mode = self.effects().barrier().map(|barrier| barrier.mode);
        let changed = self.writes().iter().filter(move |&it| !(is_move && reads.contains(it)));
        changed.chain((mode == Some(crate::BarrierMode::Reduce)).then_some(BARRIER_RESULT))
    }

    /// A plain `MOV`, and none of the instructions that ptxas uses in its place.
    pub fn is_move(&self) -> bool {
        self.is_any_of(&["MOV"])
    }

    pub fn is_shuffle(&self) -> bool {
        self.is_any_of(&["SHFL"])
    }

    pub fn compares_integers(&self) -> bool {
        self.is_any_of(&["ISETP"])
    }

    /// It closes the code that `WARPSYNC.COLLECTIVE` has the lanes run together, and does not wait.
    pub fn ends_collective(&self) -> bool {
        self.is_any_of(&["ENDCOLLECTIVE"])
    }

    /// As in its effects, which arithmetic does not need for this.
    pub fn synchronization(&self) -> Option<Synchronization> {
        let category = category_of(self.opcode()?)?;
        let may_have_one = matches!(category, Category::Synchronization | Category::Memory);
        may_have_one.then(|| self.effects().synchronization)?
    }

    /// The parity of the phase that an mbarrier wait is for. `read` gives a register's value.
    pub fn awaited_parity(&self, read: impl Fn(Register) -> Option<u32>) -> Option<u32> {
        match self.synchronization()? {
            Synchronization::Mbarrier { action: Mbarrier::Wait { parity, .. }, .. } => {
                Some(parity.value(read)? >> 31)
            }
            _ => None,
        }
    }

    pub fn is_trap(&self) -> bool {
        self.is_any_of(&["BPT"]) && self.flow() == Flow::Exit
    }

    /// `multimem.ld_reduce`, which reads the same word on several GPUs.
    pub fn is_multicast_load(&self) -> bool {
        self.is_any_of(&["LDGMC"])
    }

    /// Whether it reads a special register that changes by itself: a clock, or the state of a
    /// convergence barrier.
    pub fn reads_changing_state(&self) -> bool {
        let is_clock = |kind: &OperandKind| {
            matches!(kind, OperandKind::SpecialRegister(name)
                if name.starts_with("SR_CLOCK") || name.starts_with("SR_GLOBALTIMER"))
        };
        let mut operands = self.instruction().into_iter().flat_map(|it| &it.operands);
        self.is_any_of(&["BMOV", "RPCMOV"]) || operands.any(|operand| is_clock(&operand.kind))
    }

    /// Whether it runs on the floating-point units and may well be part of integer code: a step
    /// of a division, or `HFMA2 R0, -RZ, RZ, 0, 1`, which moves a constant on an idle pipe.
    fn may_serve_integers(&self) -> bool {
        self.is_any_of(&["I2F", "MUFU", "F2I"])
            || self.is_any_of(&["HFMA2"]) && self.reads().is_empty()
    }

    /// Arithmetic that serves no counter, address or flag: most floating point, a dot product, a sum
    /// of differences, a packing of small numbers or a carry-less product.
    pub fn is_math(&self) -> bool {
        self.effects().category == Category::Float && !self.may_serve_integers()
            || self.is_any_of(&["IDP", "VABSDIFF", "VABSDIFF4", "I2I", "I2IP", "CLMAD"])
    }

    /// Before sm_90 an mbarrier wait is a plain load and then this: its top bit against a parity.
    pub fn compares_phase(&self) -> bool {
        const MASKED_XOR: u64 = 0x48;
        let table = || self.instruction()?.operands.iter().nth_back(1)?.integer();
        (Sm(80)..Sm(90)).contains(&self.sm)
            && self.is_any_of(&["LOP3"])
            && self.immediate() == Some(1 << 31)
            && table() == Some(MASKED_XOR)
    }

    /// The access of a load, a store or an atomic that moves one thread's own data at once. That
    /// leaves out copies, matrices and reductions.
    pub fn scalar_access(&self) -> Option<&Access> {
        let is_scalar = self.effects().category == Category::Memory
            && !self.is_any_of(&["LDSM", "STSM", "RED", "REDG"]);
        let access = self.effects().accesses.first().filter(|_| is_scalar)?;
        (!access.is_asynchronous && access.kind != AccessKind::CacheControl).then_some(access)
    }
}

impl Scalar {
    pub fn value(self, read: impl Fn(Register) -> Option<u32>) -> Option<u32> {
        match self {
            Self::Immediate(number) => Some(number),
            Self::Register(register) => read(register),
        }
    }
}

impl Barrier {
    /// Its number, and the threads that it expects unless that is the whole block.
    pub fn id_and_count(
        self,
        read: impl Fn(Register) -> Option<u32>,
    ) -> Option<(u32, Option<u32>)> {
        let id = self.id.value(&read)?;
        let count = match self.threads {
            None => 0,
            Some(both @ Scalar::Register(_)) if both == self.id => id >> 16,
            Some(threads) => threads.value(read)?,
        };
        Some((id & 0xf, Some(count & 0xfff).filter(|&count| count != 0)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    type Test = fn(&Decoded) -> bool;

    /// Words as cuobjdump lists them for the kernels in `tests/kernels/hang`.
    const WORDS: [(u32, u128, &str); 12] = [
        (90, 0x003fde00_00000f00_00000004_00047202, "MOV R4, R4"),
        (90, 0x000fec00_04014800_00000000_00007b1d, "BAR.RED"),
        (90, 0x000e2400_00004000_00000000_00ff731c, "B2R"),
        (90, 0x004e2400_000e0000_00001f00_07077589, "SHFL"),
        (90, 0x003fde00_00300000_00000004_0000795c, "BPT.TRAP"),
        (90, 0x000fe200_00015000_00000000_00027805, "CS2R R2, SR_CLOCKLO"),
        (90, 0x000fe200_000001ff_00000001_ff077435, "HFMA2"),
        (90, 0x00321e00_00209000_00000005_00087306, "I2F"),
        (80, 0x001fe400_07804802_80000000_03ff7812, "LOP3"),
        (90, 0x001ea400_0c1f5900_00000004_04007981, "LDG"),
        (90, 0x000fe200_0c1ee1c4_000000ff_02ff79a8, "ATOMG.E.EXCH"),
        (90, 0x0011e200_0c10e184_00000009_0400798e, "REDG"),
    ];

    #[test]
    fn one_register_may_hold_a_barriers_number_and_count() {
        let both = Scalar::Register(Register::General(0));
        let barrier = Barrier { mode: crate::BarrierMode::Sync, id: both, threads: Some(both) };
        assert_eq!(barrier.id_and_count(|_| Some(96 << 16 | 3)), Some((3, Some(96))));
        assert_eq!(barrier.id_and_count(|_| None), None);
    }

    #[test]
    fn each_idiom_holds_for_its_own_instructions() {
        let cases: [(Test, &[&str]); 11] = [
            (|it| it.synchronization().is_some(), &["BAR.RED"]),
            (Decoded::is_move, &["MOV R4, R4"]),
            (|it| it.results().count() < it.writes().iter().count(), &["MOV R4, R4"]),
            (|it| it.results().any(|result| result == BARRIER_RESULT), &["BAR.RED"]),
            (|it| it.operands().any(|operand| operand == BARRIER_RESULT), &["B2R"]),
            (Decoded::is_shuffle, &["SHFL"]),
            (Decoded::is_trap, &["BPT.TRAP"]),
            (Decoded::reads_changing_state, &["CS2R R2, SR_CLOCKLO"]),
            (Decoded::may_serve_integers, &["HFMA2", "I2F"]),
            (Decoded::compares_phase, &["LOP3"]),
            (|it| it.scalar_access().is_some(), &["LDG", "ATOMG.E.EXCH"]),
        ];
        for (sm, word, start) in WORDS {
            let decoded = Decoded::new(Sm(sm), word, crate::Offset(0));
            assert!(decoded.text().unwrap().starts_with(start), "{start}");
            for (index, (holds, expected)) in cases.iter().enumerate() {
                assert_eq!(holds(&decoded), expected.contains(&start), "{start}, case {index}");
            }
        }
    }
}
