//! An mbarrier's word, the arrays that a kernel's mbarriers form, and the counts that they get.

use pcmap_sass::values::graph::{NodeId, Span};
use pcmap_sass::{Mbarrier, Scalar, Sm, Space, Synchronization};

use crate::code::{Signal, SignalKind, stored_operand};
use crate::program::LoadedPc;
use crate::report::{MbarrierState, Stage};
use crate::values::{Values, Viewpoint};

const COUNT_MASK: u64 = (1 << 20) - 1;
const WORD_SIZE: u32 = 8;

/// What a dump's shared memory says of an mbarrier.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Word {
    Believed(MbarrierState),
    /// It is sound, and its phase would end the wait. The live one may be another, in a cache.
    PhaseIsOver,
    Unknown,
}

fn negated_count(field: u64) -> u32 {
    (field.wrapping_neg() & COUNT_MASK) as u32
}

impl Word {
    pub fn read(sm: Sm, word: Option<u64>, parity: Option<u32>) -> Self {
        match (word.and_then(|word| Self::decode(sm, word)), parity) {
            (Some(state), Some(parity)) if state.phase != parity => Self::PhaseIsOver,
            (Some(state), Some(_)) => Self::Believed(state),
            _ => Self::Unknown,
        }
    }

    /// `None` for what is no sound mbarrier.
    pub fn decode(sm: Sm, word: u64) -> Option<MbarrierState> {
        let phase = (word >> 63) as u32;
        let state = if sm < Sm(90) {
            let pending = (word >> 32).wrapping_neg() as u32 & u32::MAX >> 1;
            let expected = (1u32 << 30).checked_sub(word as u32)?;
            MbarrierState { phase, expected, pending, pending_bytes: 0 }
        } else {
            (word & (1 << 42 | 1) == 0).then_some(())?;
            let bytes = (word << 22).cast_signed() >> 43;
            let (expected, pending) = (negated_count(word >> 1), negated_count(word >> 43));
            MbarrierState { phase, expected, pending, pending_bytes: -bytes as i32 }
        };
        let is_over = state.pending == 0 && state.pending_bytes == 0;
        let is_count = (1..=COUNT_MASK).contains(&state.expected.into());
        (is_count && state.pending <= state.expected && !is_over).then_some(state)
    }

    pub fn state(self) -> Option<MbarrierState> {
        match self {
            Self::Believed(state) => Some(state),
            _ => None,
        }
    }
}

#[derive(Debug)]
pub struct Init {
    pub place: LoadedPc,
    span: Span,
    pub count: Option<u32>,
}

/// The mbarriers of one launch.
#[derive(Debug, Default)]
pub struct Mbarriers {
    inits: Vec<Init>,
    /// The addresses of the waits that pick one of several.
    arrays: Vec<Span>,
}

impl Mbarriers {
    pub fn of(values: &Values<'_>, launch: usize) -> Self {
        let (mut all, view) = (Self::default(), Viewpoint::of_launch(launch));
        for function in values.scene.calls.functions_of(launch) {
            let (section, graph) = (&function.code.section, function.code.section.values());
            let stores =
                function.code.signals().all.iter().filter(|it| it.kind == SignalKind::Store);
            all.inits.extend(
                stores.filter_map(|store| plain_init(values, function, store, view)).flatten(),
            );
            for instruction in &section.instructions {
                let Some(Synchronization::Mbarrier { address: Some(memory), action }) =
                    instruction.synchronization()
                else {
                    continue;
                };
                let place = function.at(instruction.offset);
                let address = (graph.address(place.offset, memory), Space::Shared);
                let span = || values.targets(&place, address, view, 1)[0].span;
                match action {
                    Mbarrier::Wait { .. } => {
                        all.arrays.extend(
                            Some(span()).filter(|it| it.stride >= WORD_SIZE && it.first > 0),
                        );
                    }
                    Mbarrier::Init { word } => {
                        let low =
                            word.map_or(NodeId::UNKNOWN, |it| graph.operand(place.offset, it));
                        let low = values.evaluate(&place, view, |it| it.lanes(low).get(0));
                        let count = low.map(|low| negated_count((low >> 1).into()));
                        all.inits.push(Init { span: span(), place, count });
                    }
                    _ => {}
                }
            }
        }
        all.arrays.sort_unstable();
        all.arrays.dedup();
        all
    }

    /// Whether another array begins after the start of `span`, and not after `address`.
    pub fn is_past_end(&self, span: Span, address: u32) -> bool {
        let is_between = |other: &Span| span.first < other.first && other.first <= address;
        self.arrays.iter().any(|other| is_between(other) && span.touches(1, other.first))
    }

    /// `None` unless one instruction, or several that agree, can have initialized it.
    pub fn init(&self, address: u32) -> Option<&Init> {
        let touches =
            |it: &&Init| it.span.touches(1, address) && !self.is_past_end(it.span, address);
        let is_exact = self.inits.iter().any(|it| it.span.single() == Some(address));
        let mut inits =
            self.inits.iter().filter(touches).filter(|it| !is_exact || it.span.stride == 0);
        let first = inits.next()?;
        inits.all(|other| other.count == first.count).then_some(first)
    }

    /// `own` has the addresses of the wait itself, which unrolling may have left with just one.
    pub fn stage(&self, own: Span, address: u32) -> Option<Stage> {
        let holds = |span: &&Span| span.stride >= WORD_SIZE && span.touches(1, address);
        let bounded =
            self.arrays.iter().filter(|span| span.last.is_some() || span.first == address);
        let span = [&own].into_iter().chain(bounded).find(holds).filter(|span| span.first > 0)?;
        let count = |index: u32| Some(self.init(span.first + index * span.stride)?.count);
        let is_member = |&index: &u32| {
            let address = span.first + index * span.stride;
            !self.is_past_end(*span, address)
                && self.inits.iter().any(|it| it.span.single() == Some(address))
                && count(index) == count(0)
        };
        let initialized = || (0..64).take_while(is_member).count() as u32;
        let index = (address - span.first) / span.stride;
        let of = span.last.map_or_else(initialized, |last| (last - span.first) / span.stride + 1);
        Some(Stage { index, of: Some(of).filter(|&of| of > index) })
    }
}

/// Before sm_90 a fresh word is stored like any other, and two may share a store.
fn plain_init(
    values: &Values<'_>,
    function: &LoadedPc,
    store: &Signal,
    view: Viewpoint,
) -> Option<Vec<Init>> {
    let (place, graph) = (function.at(store.at), function.code.section.values());
    let instruction = function
        .code
        .section
        .at(store.at)
        .filter(|it| it.sm < Sm(90) && store.space == Space::Shared)?;
    let (Scalar::Register(first), memory) = (stored_operand(instruction)?, store.address?) else {
        return None;
    };
    let init = |index: u8| {
        let node = graph.operand(store.at, first.plus(2 * index)?);
        let high = graph.operand(store.at, first.plus(2 * index + 1)?);
        let [low, high] =
            [node, high].map(|half| values.evaluate(&place, view, |it| it.lanes(half).get(0)));
        let state = Word::decode(instruction.sm, u64::from(high?) << 32 | u64::from(low?))?;
        let span =
            values.targets(&place, (graph.address(store.at, memory), Space::Shared), view, 1)[0]
                .span;
        let span = span.plus(Span::only(u32::from(index) * WORD_SIZE));
        (state.pending == state.expected).then(|| Init {
            place: place.clone(),
            span,
            count: Some(state.expected),
        })
    };
    Some((0..(store.size / WORD_SIZE) as u8).filter_map(init).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn state(phase: u32, expected: u32, pending: u32, pending_bytes: i32) -> Word {
        Word::Believed(MbarrierState { phase, expected, pending, pending_bytes })
    }

    /// The sound words are those that ptxas's initialisation and published measurements give.
    #[test]
    fn a_word_is_believed_only_if_it_is_sound_and_blocks_the_wait() {
        for (sm, word, parity, expected) in [
            (90, 0x7fff_f800_001f_fffe, Some(0), state(0, 1, 1, 0)),
            (90, 0xffff_f800_001f_fffe, Some(1), state(1, 1, 1, 0)),
            (100, 0x7fff_f000_001f_fffa, Some(0), state(0, 3, 2, 0)),
            (120, 0x7fff_ebff_f81f_fffa, Some(0), state(0, 3, 3, 64)),
            (80, 0x7fff_fffe_3fff_fffd, Some(0), state(0, 3, 2, 0)),
            (80, 0x7fff_fffe_3fff_fffd, None, Word::Unknown),
            (90, 0x7fff_f800_001f_fffe, Some(1), Word::PhaseIsOver),
            (90, 0x7fff_f800_001f_fffe, None, Word::Unknown),
            (90, 0x7fff_fc00_001f_fffe, Some(0), Word::Unknown),
            (90, 0x7fff_e800_001f_fffe, Some(0), Word::Unknown),
            (90, 0x7fff_f800_001f_ffff, Some(0), Word::Unknown),
            (90, 0, Some(0), Word::Unknown),
            (80, 0, Some(0), Word::Unknown),
        ] {
            assert_eq!(Word::read(Sm(sm), Some(word), parity), expected, "{word:#x}");
        }
    }
}
