//! How many arrivals a round of the code brings to an mbarrier.

use pcmap_sass::{Mbarrier, Space, Synchronization};

use super::aliases::{Alias, alias};
use super::parties::{Party, Releaser};
use super::reach::Walker;
use super::{WaitGraph, WaitId};
use crate::code::{Signal, SignalKind};

impl WaitGraph<'_, '_> {
    /// The arrivals of one round, if they fall short of the count and have all been made.
    ///
    /// A thread is taken to arrive once in a round, by any one of its instructions. The barrier's
    /// word must agree with the sum, so a wrong guess gives no answer.
    pub fn short_round(&self, wait: WaitId) -> Option<u32> {
        let (node, waiter) = (&self.waits[wait], self.waiter(wait)?);
        let state =
            node.word.state().filter(|state| (1..state.expected).contains(&state.pending))?;
        let arrivals =
            || node.release.releasers.iter().filter(|it| it.kind != SignalKind::CompleteBytes);
        let mut sum = 0u32;
        let mut parties = self.parties_of_cluster(self.launch_of(wait), waiter.awaited.block?);
        parties.retain(|_| self.values.spend(node.release.releasers.len()));
        for party in &parties {
            let each = arrivals().map(|releaser| self.arrivals(wait, party, releaser));
            sum = sum.saturating_add(each.collect::<Option<Vec<_>>>()?.into_iter().max()?);
        }
        (sum == state.expected - state.pending).then_some(sum)
    }

    /// What some threads add to the awaited mbarrier each time that they run an instruction.
    fn arrivals(&self, wait: WaitId, party: &Party, releaser: &Releaser) -> Option<u32> {
        let (place, awaited) = (&releaser.place, &self.waiter(wait)?.awaited);
        let (instruction, graph) =
            (place.code.section.at(place.offset)?, place.code.section.values());
        let Synchronization::Mbarrier { address: Some(memory), action } =
            instruction.synchronization()?
        else {
            return None;
        };
        let (mut view, lanes) = self.view_of(party);
        let rank = self.scene.snapshot.rank_in_cluster(view.launch, awaited.block?);
        (view, view.elected) = (view.by_role(), Some(0));
        let address = graph.address(place.offset, memory);
        let mut lanes =
            self.reach.runs(Walker::from_entry(view, u32::MAX), place, None).lanes & lanes;
        if !instruction.is_multicast() {
            lanes &= self.values.lanes_to_rank(place, address.low, view, rank);
        }
        // An instruction of the uniform datapath runs once for its warp.
        lanes &= if instruction.is_uniform() { 1 } else { u32::MAX };
        let signal = Signal {
            at: place.offset,
            kind: releaser.kind,
            address: Some(memory),
            space: Space::Shared,
            size: 8,
        };
        let targets = self.values.targets(place, (address, Space::Shared), view, lanes);
        let touches = |it: &&_| {
            alias(awaited, &signal, it, self.mbarriers.get(&view.launch)) >= Alias::SameArray
        };
        let lanes = targets.iter().filter(touches).fold(0, |all, it| all | it.lanes);
        let each = match action {
            Mbarrier::Update { arrivals, .. } if lanes != 0 => arrivals.value(|register| {
                let node = graph.operand(place.offset, register);
                self.values.evaluate(place, view, |it| it.lanes(node)).get(lanes.trailing_zeros())
            })?,
            _ => 1,
        };
        each.checked_mul(lanes.count_ones())
    }
}
