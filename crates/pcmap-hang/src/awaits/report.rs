//! A wait on memory, in a summary's terms.

use pcmap_core::Offset;
use pcmap_core::internal::names::demangle;

use super::{Mbarriers, Waiter, Word};
use crate::program::LoadedPc;
use crate::report::{ArgumentOffset, Awaits, MemorySpace};
use crate::values::Object;

impl Waiter {
    /// `kernel` is that of its launch, and `mbarrier` is given for a wait on one.
    pub fn report(
        &self,
        kernel: Option<&LoadedPc>,
        mbarrier: Option<(&Mbarriers, Word)>,
    ) -> Awaits {
        let awaited = &self.awaited;
        let variable = match &awaited.target.object {
            Object::Variable(name) => Some((&**name, awaited.offset.map_or(0, u32::cast_signed))),
            Object::Shared => None,
            // An argument may point at one.
            _ => kernel.zip(awaited.address).and_then(|(kernel, address)| {
                let (name, within) = kernel.image.variables.at(address)?;
                Some((name, within.try_into().ok()?))
            }),
        };
        let symbol = variable.map(|(name, within)| match within {
            0 => demangle(name),
            _ => format!("{}{within:+}", demangle(name)),
        });
        let argument = || {
            let Object::Argument { offset: pointer, .. } = awaited.target.object else {
                return None;
            };
            let (index, member) = kernel?.code.function().argument_at(pointer)?;
            let offset =
                awaited.offset.filter(|it| it.cast_signed() >= 0).map(|it| Offset(it.into()));
            Some(ArgumentOffset { index, offset, member: member.map(|it| Offset(it.into())) })
        };
        let placed = mbarrier.zip(awaited.offset).map(|((all, _), address)| (all, address));
        Awaits {
            space: Some(if awaited.block.is_some() {
                MemorySpace::Shared
            } else {
                MemorySpace::Global
            }),
            address: awaited.address.map(Offset),
            symbol,
            value: self.value.map(Offset),
            last_read: self.last_read.map(Offset),
            parity: self.parity,
            needs: self.needs(),
            argument: argument(),
            count: placed.and_then(|(all, address)| all.init(address)?.count),
            stage: placed.and_then(|(all, address)| all.stage(awaited.target.span, address)),
            mbarrier: mbarrier.and_then(|(_, word)| word.state()),
            ..Awaits::default()
        }
    }
}
