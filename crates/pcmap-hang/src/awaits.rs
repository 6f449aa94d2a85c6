//! Names what a wait is for, from the instruction, the registers and the memory in a dump.
//!
//! A register is read only where the code shows that it still holds the operand.

use pcmap_core::Offset;
use pcmap_core::internal::names::demangle;
use pcmap_core::internal::{Dump, Lane, Warp};
use pcmap_sass::values::{Value, WideValue};
use pcmap_sass::{Decoded, Memory, Register, Synchronization};

use crate::code::{Operation, Origin, access_size};
use crate::frames::StackFrame;
use crate::report::{Awaits, MemorySpace, Wait};
use crate::snapshot::{BundleId, Snapshot};

/// Above these bits, a shared address holds the block's rank in its cluster.
const SHARED_ADDRESS_MASK: u64 = (1 << 24) - 1;
/// The generic addresses that lead to shared memory, for all the blocks of a cluster.
const SHARED_WINDOW_SIZE: u64 = 1 << 24;
/// Bundles whose registers are read for one site. Each read is a system call.
const SAMPLES: usize = 16;

/// The operands of a `BAR`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BarrierUse {
    pub id: u32,
    /// `None` for the whole block.
    pub count: Option<u32>,
}

/// The operands of the instruction that waits, as one thread at or near it has them.
pub struct Operands<'a> {
    snapshot: &'a Snapshot,
    launch: usize,
    frame: &'a StackFrame,
    instruction: &'a Decoded,
    dumped: Option<(&'a Dump, &'a Warp, &'a Lane)>,
}

/// What some bundles at one wait are waiting for, from a sample of them.
pub fn of_bundles<'a>(
    wait: Wait,
    bundles: &[BundleId],
    operands_of: impl Fn(BundleId) -> Option<Operands<'a>>,
) -> Option<Awaits> {
    let step = bundles.len().div_ceil(SAMPLES).max(1);
    let sampled = bundles.iter().step_by(step).chain(bundles.last());
    let mut samples = sampled.filter_map(|&bundle| operands_of(bundle));
    let awaits = match wait {
        Wait::Barrier => {
            let first = samples.next()?.barrier()?;
            samples.all(|other| other.barrier() == Some(first)).then_some(())?;
            Awaits { barrier: Some(first.id), count: first.count, ..Awaits::default() }
        }
        Wait::RegisterPool => {
            Awaits { registers: samples.next()?.registers(), ..Awaits::default() }
        }
        Wait::Poll | Wait::Lock | Wait::Mbarrier => {
            let seen: Vec<Awaits> = samples.map(|operands| operands.memory()).collect();
            let best = seen.iter().find(|seen| seen.address.is_some()).or(seen.first())?;
            let same = |other: &&Awaits| other.address == best.address;
            Awaits {
                address_varies: seen.iter().any(|other| other.address.is_some() && !same(&other)),
                last_read: seen.iter().filter(same).find_map(|other| other.last_read),
                ..best.clone()
            }
        }
        _ => return None,
    };
    Some(awaits).filter(|awaits| *awaits != Awaits::default())
}

impl<'a> Operands<'a> {
    pub fn new(snapshot: &'a Snapshot, bundle: BundleId, frame: &'a StackFrame) -> Option<Self> {
        let lanes = &snapshot.bundles[bundle];
        let dumped = snapshot.dump.as_ref().and_then(|dump| {
            let warp = &dump.warps[lanes.dumped_warp?];
            let lane = dump.lanes(warp).find(|lane| lane.number == lanes.lanes.trailing_zeros())?;
            Some((dump, warp, lane))
        });
        let launch = snapshot.blocks[lanes.block].launch;
        Some(Self { snapshot, launch, frame, instruction: frame.instruction()?, dumped })
    }

    fn held(&self, register: Register) -> Option<u32> {
        let (dump, warp, lane) = self.dumped.filter(|_| !self.frame.is_in_callee)?;
        match register {
            Register::General(number) => dump.register(lane, number),
            // The other side of a diverged warp may have used it since.
            Register::Uniform(_) if warp.active >> lane.number & 1 == 0 => None,
            Register::Uniform(number) => dump.uniform_register(warp, number),
            _ => None,
        }
    }

    /// What the instruction reads in `register`.
    fn operand(&self, register: Register) -> Option<u32> {
        let StackFrame { pc: place, .. } = self.frame;
        let from_registers = || {
            let is_intact =
                place.code.section.holds_operand(place.offset, self.instruction, register);
            is_intact.then(|| self.held(register))?
        };
        self.fixed(&place.code.section.origin(self.instruction, register)).or_else(from_registers)
    }

    fn fixed(&self, origin: &Option<Origin>) -> Option<u32> {
        match *origin.as_ref()? {
            Origin::Immediate(value) => Some(value),
            Origin::Constant { bank, offset } => {
                let dump = self.dumped?.0;
                let grid = dump.grids.get(self.launch)?;
                let first = self.instruction.sm.first_argument();
                let parameter = offset.checked_sub(first).filter(|_| bank == 0);
                let bytes = dump.constant(grid, bank.into(), offset.into());
                bytes.or_else(|| dump.parameter(grid, parameter?.into())).map(u32::from_le_bytes)
            }
            Origin::Symbol { .. } => None,
        }
    }

    pub fn barrier(&self) -> Option<BarrierUse> {
        let barrier = self.instruction.effects().barrier()?;
        let (id, count) = barrier.id_and_count(|register| self.operand(register))?;
        Some(BarrierUse { id, count })
    }

    /// The lanes that a `WARPSYNC` waits for.
    pub fn lane_mask(&self) -> Option<u32> {
        match self.instruction.synchronization()? {
            Synchronization::WarpSync { lanes } => lanes?.value(|register| self.operand(register)),
            _ => None,
        }
    }

    /// What a `setmaxnreg` asks for.
    pub fn registers(&self) -> Option<u32> {
        match self.instruction.synchronization()? {
            Synchronization::RaiseRegisters(count) => count?.value(|_| None),
            _ => None,
        }
    }

    /// The variable whose address the code puts in the base register, and the offset into it.
    fn variable(&self, memory: &Memory) -> Option<(String, i64)> {
        let base = memory.base.xor(memory.uniform)?;
        let (name, addend) = match self.frame.pc.code.section.origin(self.instruction, base)? {
            Origin::Symbol { name, addend } => (name, addend),
            Origin::Constant { bank: 4, offset } => {
                let (name, addend) = self.frame.pc.image.variables.in_slot(offset.into())?;
                (name.to_owned(), addend)
            }
            _ => return None,
        };
        Some((name, addend.checked_add(memory.offset.into())?))
    }

    fn address(&self, memory: &Memory) -> Option<u64> {
        let read = |register| self.operand(register).map_or(Value::Unknown, Value::Known);
        WideValue::of_address(memory, read).known()
    }

    /// Where the instruction reads, and the variable there with the offset into it.
    fn target(&self) -> (MemorySpace, Option<u64>, Option<(String, i64)>) {
        let is_shared = self.frame.activity.is_shared;
        let space = if is_shared { MemorySpace::Shared } else { MemorySpace::Global };
        let Some(memory) = self.instruction.effects().memory() else { return (space, None, None) };
        let address = self.address(&memory);
        let in_window = |address: u64| {
            let (dump, launch) = (self.dumped?.0, &self.snapshot.launches[self.launch]);
            let windows = dump.devices[launch.device].shared_windows.iter();
            windows
                .filter_map(|&start| address.checked_sub(start))
                .find(|&at| at < SHARED_WINDOW_SIZE)
        };
        if is_shared {
            return (space, address.map(|address| address & SHARED_ADDRESS_MASK), None);
        }
        if let Some(shared) = address.and_then(in_window) {
            return (MemorySpace::Shared, Some(shared), None);
        }
        let variables = &self.frame.pc.image.variables;
        // A pointer that is null, or nearly, would have faulted: the register is not to be trusted.
        let address = address.filter(|&address| address > 0xfff);
        match self.variable(&memory) {
            Some((name, within)) => {
                let placed = variables.address_of(&name).map(|at| at.wrapping_add_signed(within));
                (space, placed.or(address), Some((name, within)))
            }
            None => {
                let found = address.and_then(|address| variables.at(address));
                (space, address, found.map(|(name, within)| (name.to_owned(), within as i64)))
            }
        }
    }

    pub fn memory(&self) -> Awaits {
        let (space, address, variable) = self.target();
        let is_mbarrier = self.frame.activity.wait == Wait::Mbarrier;
        // Before sm_90 the wait reads only the upper half of the barrier's word.
        let address = address.map(|address| if is_mbarrier { address & !7 } else { address });
        let size = if is_mbarrier { 8 } else { access_size(self.instruction) };
        let symbol = variable.map(|(name, within)| match within {
            0 => demangle(&name),
            _ => format!("{}{within:+}", demangle(&name)),
        });
        Awaits {
            space: Some(space),
            address: address.map(Offset),
            symbol,
            value: address.and_then(|address| self.read(space, address, size)).map(Offset),
            last_read: self.last_read().filter(|_| !is_mbarrier).map(Offset),
            parity: self.instruction.awaited_parity(|register| self.operand(register)),
            ..Awaits::default()
        }
    }

    fn read(&self, space: MemorySpace, address: u64, size: u64) -> Option<u64> {
        let (dump, warp, _) = self.dumped?;
        let byte = |index: u64| match space {
            MemorySpace::Global => dump.global::<1>(address.checked_add(index)?),
            MemorySpace::Shared => dump.shared(&dump.blocks[warp.block], address + index),
        };
        (0..size.min(8))
            .rev()
            .try_fold(0, |value, index| Some(value << 8 | u64::from(byte(index)?[0])))
    }

    /// All that is known of the value in a dump without global memory, which is the usual kind.
    fn last_read(&self) -> Option<u64> {
        let results =
            self.instruction.writes().iter().filter(|r| matches!(r, Register::General(_)));
        let results: Vec<Register> = results.take(2).collect();
        let StackFrame { pc: place, .. } = self.frame;
        let is_kept = |&register: &Register| {
            place.code.section.holds_result(place.offset, self.instruction, register)
        };
        let is_read = Operation::of(self.instruction).reads_memory();
        (is_read && !results.is_empty() && results.iter().all(is_kept)).then_some(())?;
        results.iter().rev().try_fold(0, |value, &r| Some(value << 32 | u64::from(self.held(r)?)))
    }
}
