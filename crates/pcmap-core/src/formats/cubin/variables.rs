//! A cubin's `__device__` variables and string literals.

use std::collections::HashMap;
use std::ffi::CStr;
use std::ops::Range;

use super::Cubin;
use crate::address::LOWEST_ADDRESS;

pub(super) const ADDRESS_BANK: &str = ".nv.constant4";

#[derive(Clone, Debug, Default)]
pub struct Variables {
    /// Name, address and size of those that the driver has placed.
    placed: Vec<(String, u64, u64)>,
    /// Code finds a variable through constant bank 4: the offset there, the name and an addend.
    slots: Vec<(u64, String, i64)>,
    /// The names and texts of string literals.
    strings: Vec<(String, String)>,
}

impl Variables {
    /// The mangled name of the variable that holds `address`, and how far into it that is.
    pub fn at(&self, address: u64) -> Option<(&str, u64)> {
        self.placed.iter().find_map(|(name, start, size)| {
            Some((name.as_str(), address.checked_sub(*start).filter(|within| within < size)?))
        })
    }

    pub fn address_of(&self, name: &str) -> Option<u64> {
        self.range_of(name).map(|range| range.start)
    }

    pub fn range_of(&self, name: &str) -> Option<Range<u64>> {
        let &(_, start, size) = self.placed.iter().find(|variable| variable.0 == name)?;
        Some(start..start.saturating_add(size))
    }

    /// The text of a string literal, such as an `assert`'s.
    pub fn string(&self, name: &str) -> Option<&str> {
        self.strings.iter().find(|string| string.0 == name).map(|string| string.1.as_str())
    }

    pub fn strings(&self) -> impl Iterator<Item = &str> {
        self.strings.iter().map(|string| string.1.as_str())
    }

    /// The variable whose address is at `c[0x4][offset]`, and what is added to it.
    pub fn in_slot(&self, offset: u64) -> Option<(&str, i64)> {
        self.slots.iter().find(|slot| slot.0 == offset).map(|slot| (slot.1.as_str(), slot.2))
    }
}

impl Cubin {
    pub(super) fn variables(&self) -> Variables {
        let placed = self.symbols.iter().filter_map(|symbol| {
            let section = &self.sections[symbol.section?];
            let address = section.address.checked_add(symbol.offset)?;
            (section.name.starts_with(".nv.global") && symbol.size > 0 && address >= LOWEST_ADDRESS)
                .then(|| (symbol.name.clone(), address, symbol.size))
        });
        let bank = self.section_by_name.get(ADDRESS_BANK);
        let slots = bank.into_iter().flat_map(|&bank| self.relocations(bank)).map(|slot| {
            (slot.offset, self.symbols[slot.symbol].name.clone(), slot.addend.unwrap_or(0))
        });
        // A relocated image may have addresses in its symbols, and none in their section.
        let mut starts = HashMap::new();
        for (section, offset) in self.symbols.iter().filter_map(|it| Some((it.section?, it.offset)))
        {
            let start = starts.entry(section).or_insert(offset);
            *start = offset.min(*start);
        }
        let strings =
            self.symbols.iter().filter(|it| it.name.contains("$str")).filter_map(|symbol| {
                let within = symbol.offset - starts[&symbol.section?];
                let bytes = self.section_data(symbol.section?).ok()?.get(within as usize..)?;
                let text = CStr::from_bytes_until_nul(bytes.get(..symbol.size as usize)?).ok()?;
                Some((symbol.name.clone(), text.to_string_lossy().into_owned()))
            });
        Variables { placed: placed.collect(), slots: slots.collect(), strings: strings.collect() }
    }
}
