//! Address spaces, loads, stores and atomics. Every access takes effect at once.

use std::collections::BTreeMap;

use super::instruction::Address;
use super::step::Step;
use super::warp::lanes_of;
use crate::dump::{LOCAL_WINDOW, SHARED_WINDOW};

/// Each thread's, with the stack at its top.
pub const LOCAL_SIZE: usize = 0x1000;
const HEAP: u64 = 0x7f3a_7200_0000;
/// A shared address has its block's rank above this.
pub const RANK_SHIFT: u32 = 24;

#[derive(Clone, Debug, Default)]
pub struct Global {
    pub buffers: BTreeMap<u64, Vec<u8>>,
    used: u64,
}

impl Global {
    pub fn map(&mut self, address: u64, bytes: Vec<u8>) {
        self.buffers.entry(address).or_insert(bytes);
    }

    /// Leaves a gap after each buffer, so that an overrun is caught.
    pub fn allocate(&mut self, bytes: Vec<u8>) -> u64 {
        let address = HEAP + self.used;
        self.used += (bytes.len() as u64 + 1).next_multiple_of(0x1000);
        self.map(address, bytes);
        address
    }

    pub fn bytes(&self, address: u64, size: usize) -> Option<&[u8]> {
        let (start, buffer) = self.buffers.range(..=address).next_back()?;
        buffer.get((address - start) as usize..)?.get(..size)
    }

    pub fn bytes_mut(&mut self, address: u64, size: usize) -> Option<&mut [u8]> {
        let (start, buffer) = self.buffers.range_mut(..=address).next_back()?;
        buffer.get_mut((address - start) as usize..)?.get_mut(..size)
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Place {
    Global(u64),
    /// The block's index in the machine, unless it has exited, and an offset.
    Shared(Option<usize>, u32),
    /// A lane of the running warp, and an offset.
    Local(usize, u32),
}

impl Step<'_> {
    pub fn memory_access(&mut self) -> bool {
        let i = self.instruction;
        let access = match i.opcode.as_str() {
            "LD" | "LDG" | "LDS" | "LDL" => Self::load_register,
            "ST" | "STG" | "STS" | "STL" => Self::store_register,
            "ATOM" | "ATOMG" | "ATOMS" | "RED" | "REDG" => Self::atomic,
            "LDGSTS" => Self::copy_to_shared,
            _ => return false,
        };
        for lane in lanes_of(self.lanes & !self.refused_lanes()) {
            let address = i.address(0);
            let short = self.thread(lane).short_address(address);
            let place = match i.opcode.as_str() {
                "LDS" | "STS" | "ATOMS" | "LDGSTS" => self.own_shared(short),
                "LDL" | "STL" => Place::Local(lane, short),
                _ => self.generic(lane, address),
            };
            access(self, lane, place);
        }
        true
    }

    pub fn own_shared(&self, address: u32) -> Place {
        Place::Shared(Some(self.block), address % (1 << RANK_SHIFT))
    }

    pub fn cluster_shared(&self, address: u32) -> Place {
        let own = &self.machine.blocks[self.block];
        let peer = self.machine.find_block(own.grid, own.cluster, address >> RANK_SHIFT);
        Place::Shared(peer, address % (1 << RANK_SHIFT))
    }

    fn generic(&mut self, lane: usize, address: Address) -> Place {
        let address = self.thread(lane).long_address(address);
        match address >> 32 << 32 {
            SHARED_WINDOW => self.cluster_shared(address as u32),
            LOCAL_WINDOW => Place::Local(lane, address as u32),
            _ => Place::Global(address),
        }
    }

    pub fn bytes(&mut self, place: Place, size: usize) -> &mut [u8] {
        let i = self.instruction;
        let bytes = match place {
            Place::Global(address) => self.machine.global.bytes_mut(address, size),
            Place::Shared(None, _) => i.fail("the block of this address has exited"),
            Place::Shared(Some(block), offset) => {
                self.machine.blocks[block].shared.get_mut(offset as usize..offset as usize + size)
            }
            Place::Local(lane, offset) => {
                let local = &mut self.warp().lanes[lane].local;
                local.resize(LOCAL_SIZE, 0);
                local.get_mut(offset as usize..offset as usize + size)
            }
        };
        bytes.unwrap_or_else(|| i.fail(&format!("{place:x?} is out of bounds")))
    }

    pub fn load(&mut self, place: Place, size: usize) -> u128 {
        let mut value = [0; 16];
        value[..size].copy_from_slice(self.bytes(place, size));
        u128::from_le_bytes(value)
    }

    pub fn store(&mut self, place: Place, size: usize, value: u128) {
        let (bytes, new) = (self.bytes(place, size), &value.to_le_bytes()[..size]);
        let is_change = bytes != new && !matches!(place, Place::Local(..));
        bytes.copy_from_slice(new);
        if is_change {
            self.machine.note_progress();
        }
    }

    fn load_register(&mut self, lane: usize, place: Place) {
        let i = self.instruction;
        let value = self.load(place, i.width());
        self.thread(lane).set_loaded(&i.data[0], value);
    }

    fn store_register(&mut self, lane: usize, place: Place) {
        let i = self.instruction;
        let value = self.thread(lane).stored(&i.data[1]);
        self.store(place, i.width(), value);
    }

    /// `cp.async`. A false predicate fills with zeros.
    fn copy_to_shared(&mut self, lane: usize, place: Place) {
        let i = self.instruction;
        let reads = i.flags_in.iter().all(|flag| self.thread(lane).flag(flag));
        let source = self.generic(lane, i.address(1));
        let value = if reads { self.load(source, i.width()) } else { 0 };
        self.store(place, i.width(), value);
    }

    fn atomic(&mut self, lane: usize, place: Place) {
        let (i, size) = (self.instruction, self.instruction.width());
        let has_result = i.opcode.starts_with("ATOM");
        let old = self.load(place, size);
        let t = self.thread(lane);
        let operand = |nth: usize| t.stored(&i.data[nth + 1 + usize::from(has_result)]);
        let key = |value: u128| match i.which(&["S32", "S64"]) {
            Some("S32") => i128::from(value as i32),
            Some(_) => i128::from(value as i64),
            None => value as i128,
        };
        let operations = [
            "ADD", "MIN", "MAX", "INC", "DEC", "AND", "OR", "XOR", "EXCH", "CAS", "CAST", "ARRIVE",
        ];
        let mut result = old;
        let new = match i.which(&operations).unwrap_or_else(|| i.unknown()) {
            "INC" if i.has("POPC") => old + 1,
            "ARRIVE" if !i.has("POPC") => super::mbarrier::arrive_on_sm_80(old as u64).into(),
            "ADD" if i.has("F32") => {
                (f32::from_bits(old as u32) + f32::from_bits(operand(0) as u32)).to_bits().into()
            }
            "ADD" if i.has("F64") => {
                (f64::from_bits(old as u64) + f64::from_bits(operand(0) as u64)).to_bits().into()
            }
            _ if i.modifiers.iter().any(|it| it.contains("F16") || it.contains("F32")) => {
                i.unknown()
            }
            "ADD" => old + operand(0),
            "MIN" => std::cmp::min_by_key(old, operand(0), |it| key(*it)),
            "MAX" => std::cmp::max_by_key(old, operand(0), |it| key(*it)),
            "INC" if old >= operand(0) => 0,
            "INC" => old + 1,
            "DEC" if old == 0 || old > operand(0) => operand(0),
            "DEC" => old - 1,
            "AND" => old & operand(0),
            "OR" => old | operand(0),
            "XOR" => old ^ operand(0),
            "EXCH" => operand(0),
            "CAS" if old == operand(0) => operand(1),
            "CAS" => old,
            // Gives whether it stored, and not the old value.
            "CAST" if i.data.len() == 4 => {
                result = (old == operand(0)).into();
                if result == 1 { operand(1) } else { old }
            }
            _ => i.unknown(),
        };
        self.store(place, size, new);
        if has_result {
            self.thread(lane).set_loaded(&i.data[0], result);
        }
    }
}
