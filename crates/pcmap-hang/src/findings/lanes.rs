//! Loops that wait for nothing, and still hold a grid up.

use std::collections::BTreeSet;

use pcmap_sass::values::Source;
use pcmap_sass::{Decoded, Flow, INSTRUCTION_SIZE, Offset, Register};

use super::cause::{Cause, Doubt, Number, Operand, Reading};
use super::{Claim, Finding};
use crate::graph::{State, WaitGraph, WaitId};
use crate::report::{Certainty, Wait, volume};
use crate::snapshot::{BundleId, WARP_SIZE};
use crate::values::ThreadValues;

/// Lanes are few if their grid was launched with at least this many threads for each.
const THREADS_FOR_EACH_LANE: u64 = 8;
const MOST_READINGS: usize = 6;

pub fn self_loop(graph: &WaitGraph<'_, '_>, wait: WaitId) -> Option<Claim> {
    let is_proved =
        graph.scene.frame(graph.waits[wait].bundles[0])?.activity.endless? == Certainty::Proved;
    Some(Claim { is_proved, ..Claim::new(Cause::SelfLoop { has_exit: !is_proved }, [wait]) })
}

pub fn stuck_lanes(graph: &WaitGraph<'_, '_>, launch: usize) -> Option<Finding> {
    let (scene, snapshot) = (graph.scene, graph.scene.snapshot);
    let bundles = || graph.stall.clusters_of(launch).iter().flat_map(|it| &it.bundles).copied();
    let moving = bundles().filter(|&it| graph.wait_of[it].is_none());
    let is_looping = |bundle| {
        graph.stall.states[bundle] == State::Working && scene.site_of(bundle).wait == Wait::Loop
    };
    let lanes: Vec<BundleId> =
        moving.map(|it| is_looping(it).then_some(it)).collect::<Option<_>>()?;
    let own = &snapshot.launches[launch];
    let launched = own.total_blocks()?.saturating_mul(volume(own.block_dim?));
    (snapshot.is_complete
        && snapshot.threads(&lanes).saturating_mul(THREADS_FOR_EACH_LANE) <= launched)
        .then_some(())?;
    let sites = scene.by_site(&lanes);
    let thread = graph.values.thread(*sites.first()?.1.first()?)?;
    let test = thread.frame.pc.code.exit_test_at(thread.frame.pc.offset);
    let readings = readings(&thread, &test);

    // No comparison with a NaN comes out otherwise in a later round, though a counter might.
    let is_carried = |register| test.iter().any(|it| it.writes().contains(register));
    let has = |is_wanted: fn(f64) -> bool| {
        readings.iter().any(|it| match (it.operand, it.number) {
            (Operand::Register(own), Number::Single(x)) => is_carried(own) && is_wanted(x.into()),
            (Operand::Register(own), Number::Double(x)) => is_carried(own) && is_wanted(x),
            _ => false,
        })
    };
    let is_of_floats = test
        .iter()
        .all(|it| it.float_bits().is_some() || !it.compares() && it.effects().memory().is_none());
    let keeps_a_nan = is_of_floats && keeps_a_nan(&thread, &test);
    let is_fixed = keeps_a_nan && has(f64::is_nan);
    let is_few = lanes.iter().all(|&it| snapshot.bundles[it].threads() <= u64::from(WARP_SIZE / 2));
    // One lane often works for the others: it feeds a pipeline, or holds a lock.
    let mut waits = BTreeSet::from_iter(bundles().filter_map(|it| graph.wait_of[it])).into_iter();
    let serves = waits.any(|wait| {
        graph.waiter(wait).is_some()
            && graph.waits[wait].release.awaited.iter().any(|it| lanes.contains(it))
    });
    (keeps_a_nan && has(|it| !it.is_finite()) || is_few && !serves).then_some(())?;

    let last = test.iter().rfind(|it| it.compares()).map(|it| thread.frame.pc.at(it.offset));
    let sites = sites.into_iter().map(|site| site.0).collect();
    let certainty = if is_fixed { Certainty::Likely } else { Certainty::Possible };
    let finding = Finding::of(Cause::StuckLanes { readings, test: last }, certainty, lanes, sites);
    Some(Finding {
        doubts: (!is_fixed).then_some(Doubt::OneSnapshot).into_iter().collect(),
        ..finding
    })
}

/// Whether each way out of the loop is a comparison that a NaN fails.
fn keeps_a_nan(thread: &ThreadValues<'_, '_>, test: &[&Decoded]) -> bool {
    let (section, here) = (&thread.frame.pc.code.section, thread.frame.pc.offset);
    let Some(own) = section.flow.loops_at(here).next() else { return false };
    let is_inside = |at| section.flow.loops_at(at).any(|it| it == own);
    let stays = |branch: &Decoded| {
        let &[condition] = &branch.effects().conditions[..] else { return None };
        let mut writers = test
            .iter()
            .filter(|it| condition.register().is_some_and(|own| it.writes().contains(own)));
        let is_taken = writers.next()?.result_for_nan()? != condition.is_negated;
        let next = Offset(branch.offset.0 + INSTRUCTION_SIZE);
        writers.next().is_none().then_some(is_inside(if is_taken {
            branch.target()?
        } else {
            next
        }))
    };
    let lasts = section.flow.blocks_in(own).into_iter();
    let lasts = lasts.filter_map(|block| section.instructions_of(block).last());
    lasts
        .filter(|it| it.flow() != Flow::Next && it.effects().is_conditional())
        .all(|it| stays(it) == Some(true))
}

/// What the comparisons of a loop's exit `test` read, and what the loop carries into them.
fn readings(thread: &ThreadValues<'_, '_>, test: &[&Decoded]) -> Vec<Reading> {
    let graph = thread.frame.pc.code.section.values();
    let mut readings: Vec<Reading> = Vec::new();
    let mut add = |operand, user: &Decoded, width: u8, word: &dyn Fn(u8) -> Option<u32>| {
        let wide = || Some(u64::from(word(1)?) << 32 | u64::from(word(0)?));
        let number = match (user.float_bits(), width) {
            (Some(64), _) => wide().map(f64::from_bits).map(Number::Double),
            (Some(_), _) => word(0).map(f32::from_bits).map(Number::Single),
            (None, 2) => wide().map(|it| Number::Integer(it.cast_signed())),
            (None, _) => word(0).map(|it| Number::Integer(it.cast_signed().into())),
        };
        let is_new = readings.iter().all(|it| it.operand != operand);
        readings.extend(number.filter(|_| is_new).map(|number| Reading { operand, number }));
    };
    let numbers =
        |user: &Decoded| Vec::from_iter(user.reads().operands().filter(|it| !it.0.is_predicate()));
    for &comparison in test.iter().filter(|it| it.compares()) {
        for (first, width) in numbers(comparison) {
            add(Operand::Register(first), comparison, width, &|word| {
                thread.number(graph.operand(comparison.offset, first.plus(word)?))
            });
        }
        if let Some(constant) = comparison.effects().constant.filter(|it| it.index.is_none()) {
            add(Operand::Constant(constant), comparison, 1, &|word| {
                let source = Source::Constant {
                    bank: constant.bank,
                    offset: constant.offset.cast_unsigned() + 4 * u32::from(word),
                };
                thread
                    .values
                    .evaluate(&thread.frame.pc, thread.view, |it| it.source(&source))
                    .get(0)
            });
        }
    }
    let is_carried = |user: &Decoded, register: Register| {
        let mut writers = test.iter().filter(|it| it.writes().contains(register));
        writers.clone().next().is_some() && writers.all(|writer| writer.offset >= user.offset)
    };
    for &user in test.iter().filter(|it| it.effects().memory().is_none()) {
        for (first, width) in numbers(user).into_iter().filter(|it| is_carried(user, it.0)) {
            add(Operand::Register(first), user, width, &|word| thread.raw(first.plus(word)?));
        }
    }
    readings.truncate(MOST_READINGS);
    readings
}
