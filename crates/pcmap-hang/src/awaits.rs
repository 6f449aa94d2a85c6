//! Names what a wait is for, from the instruction, the registers and the memory in a dump.
//!
//! A register is read only where the code shows that it still holds the operand.

use pcmap_core::Offset;
use pcmap_core::internal::names::demangle;
use pcmap_core::internal::{Dump, Lane, Warp};
use pcmap_sass::{Decoded, Memory, Register, Scalar};

use crate::code::{Operation, Origin};
use crate::report::{Awaits, MemorySpace, Wait};
use crate::scene::{Doing, Scene, Site};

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

/// One thread, at or near the instruction that waits.
pub struct Witness<'a> {
    scene: &'a Scene<'a>,
    bundle: usize,
    doing: &'a Doing,
    instruction: &'a Decoded,
    dumped: Option<(&'a Dump, &'a Warp, &'a Lane)>,
}

pub fn of_site(scene: &Scene<'_>, site: &Site) -> Option<Awaits> {
    let step = site.bundles.len().div_ceil(SAMPLES).max(1);
    let sampled = site.bundles.iter().step_by(step).chain(site.bundles.last());
    let mut witnesses = sampled.filter_map(|&bundle| Witness::new(scene, bundle));
    let awaits = match site.wait {
        Wait::Fault => {
            let exception = Some(scene.snapshot.faults[site.fault?].exception.clone());
            Awaits { exception, ..Awaits::default() }
        }
        Wait::Barrier => {
            let first = witnesses.next()?.barrier()?;
            witnesses.all(|other| other.barrier() == Some(first)).then_some(())?;
            Awaits { barrier: Some(first.id), count: first.count, ..Awaits::default() }
        }
        Wait::RegisterPool => {
            Awaits { registers: witnesses.next()?.registers(), ..Awaits::default() }
        }
        Wait::Poll | Wait::Lock | Wait::Mbarrier => {
            let seen: Vec<Awaits> = witnesses.map(|witness| witness.memory()).collect();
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

impl<'a> Witness<'a> {
    pub fn new(scene: &'a Scene<'a>, bundle: usize) -> Option<Self> {
        let doing = scene.doing(bundle)?;
        let instruction = doing.place.code.listing.at(doing.activity.anchor)?;
        let lanes = &scene.snapshot.bundles[bundle];
        let dumped = scene.snapshot.dump.as_ref().and_then(|dump| {
            let warp = &dump.warps[lanes.dumped_warp?];
            let lane = dump.lanes(warp).find(|lane| lane.number == lanes.lanes.trailing_zeros())?;
            Some((dump, warp, lane))
        });
        Some(Self { scene, bundle, doing, instruction, dumped })
    }

    fn held(&self, register: Register) -> Option<u32> {
        let (dump, warp, lane) = self.dumped.filter(|_| !self.doing.is_in_callee)?;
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
        let Doing { place, .. } = self.doing;
        let from_registers = || {
            let is_intact =
                place.code.listing.holds_operand(place.offset, self.instruction, register);
            is_intact.then(|| self.held(register))?
        };
        self.fixed(&place.code.listing.origin(self.instruction, register)).or_else(from_registers)
    }

    fn fixed(&self, origin: &Option<Origin>) -> Option<u32> {
        match *origin.as_ref()? {
            Origin::Immediate(value) => Some(value),
            Origin::Constant { bank, offset } => {
                let dump = self.dumped?.0;
                let grid = dump.grids.get(self.scene.block_of(self.bundle).launch)?;
                let offset = u64::try_from(offset).ok()?;
                let first = first_parameter(self.doing.place.code.function().arch().number());
                let parameter = offset.checked_sub(first).filter(|_| bank == 0);
                let bytes = dump.constant(grid, bank.into(), offset);
                bytes.or_else(|| dump.parameter(grid, parameter?)).map(u32::from_le_bytes)
            }
            Origin::Symbol { .. } => None,
        }
    }

    pub fn barrier(&self) -> Option<BarrierUse> {
        let barrier = self.instruction.effects().barrier()?;
        let value = |value| match value {
            Scalar::Immediate(number) => Some(number),
            Scalar::Register(register) => self.operand(register),
        };
        let count = match barrier.threads {
            None => 0,
            // One register holds both.
            Some(both @ Scalar::Register(_)) if both == barrier.id => value(both)? >> 16,
            Some(threads) => value(threads)?,
        };
        let count = Some(count & 0xfff).filter(|&count| count != 0);
        Some(BarrierUse { id: value(barrier.id)? & 0xf, count })
    }

    /// The lanes that a `WARPSYNC` waits for.
    pub fn lane_mask(&self) -> Option<u32> {
        let register = self.instruction.reads().iter().find(|register| !register.is_predicate());
        register.map_or(Some(self.instruction.immediate().unwrap_or(u32::MAX)), |r| self.operand(r))
    }

    /// What a `setmaxnreg` asks for.
    pub fn registers(&self) -> Option<u32> {
        match Operation::of(self.instruction) {
            Operation::RaiseRegisters(count) => count,
            _ => None,
        }
    }

    /// The variable whose address the code puts in the base register, and the offset into it.
    fn variable(&self, memory: &Memory) -> Option<(String, i64)> {
        let base = memory.base.xor(memory.uniform)?;
        let (name, addend) = match self.doing.place.code.listing.origin(self.instruction, base)? {
            Origin::Symbol { name, addend } => (name, addend),
            Origin::Constant { bank: 4, offset } => {
                let (name, addend) =
                    self.doing.place.image.variables.in_slot(offset.try_into().ok()?)?;
                (name.to_owned(), addend)
            }
            _ => return None,
        };
        Some((name, addend.checked_add(memory.offset.into())?))
    }

    fn address(&self, memory: &Memory) -> Option<u64> {
        let part = |low: Option<Register>, is_wide: bool| {
            let Some(low) = low else { return Some(0) };
            let high = if is_wide { self.operand(low.plus(1)?)? } else { 0 };
            Some(u64::from(high) << 32 | u64::from(self.operand(low)?))
        };
        let base = part(memory.base, memory.base_is_wide)?.wrapping_mul(memory.scale.into());
        let sum = base.wrapping_add(part(memory.uniform, memory.uniform_is_wide)?);
        Some(sum.wrapping_add_signed(memory.offset.into()))
    }

    /// Where the instruction reads, and the variable there with the offset into it.
    fn target(&self) -> (MemorySpace, Option<u64>, Option<(String, i64)>) {
        let is_shared = self.doing.activity.is_shared;
        let space = if is_shared { MemorySpace::Shared } else { MemorySpace::Global };
        let Some(memory) = self.instruction.effects().memory() else { return (space, None, None) };
        let address = self.address(&memory);
        let in_window = |address: u64| {
            let (dump, launch) = (self.dumped?.0, self.scene.launch_of(self.bundle));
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
        let variables = &self.doing.place.image.variables;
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
        let is_mbarrier = self.doing.activity.wait == Wait::Mbarrier;
        // Before sm_90 the wait reads only the upper half of the barrier's word.
        let address = address.map(|address| if is_mbarrier { address & !7 } else { address });
        let size = if is_mbarrier { 8 } else { crate::code::access_size(self.instruction) };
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
            parity: self.parity(),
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

    /// Global memory is best left out of a dump, and then this is all that is known of the value.
    fn last_read(&self) -> Option<u64> {
        let results =
            self.instruction.writes().iter().filter(|r| matches!(r, Register::General(_)));
        let results: Vec<Register> = results.take(2).collect();
        let Doing { place, .. } = self.doing;
        let is_kept = |&register: &Register| {
            place.code.listing.holds_result(place.offset, self.instruction, register)
        };
        let is_read = Operation::of(self.instruction).reads_memory();
        (is_read && !results.is_empty() && results.iter().all(is_kept)).then_some(())?;
        results.iter().rev().try_fold(0, |value, &r| Some(value << 32 | u64::from(self.held(r)?)))
    }

    fn parity(&self) -> Option<u32> {
        let memory = self.instruction.effects().memory()?;
        (Operation::of(self.instruction) == Operation::MbarrierWait).then_some(())?;
        let mut operands =
            self.instruction.reads().iter().filter(|r| matches!(r, Register::General(_)));
        match operands.find(|&register| Some(register) != memory.base) {
            Some(register) => Some(self.operand(register)? >> 31),
            None => Some(0),
        }
    }
}

/// Where a kernel's parameters start in constant bank 0.
fn first_parameter(arch: u32) -> u64 {
    match arch {
        ..90 => 0x160,
        90..100 => 0x210,
        _ => 0x380,
    }
}
