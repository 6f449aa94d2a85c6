//! The 64 bits of an mbarrier.

/// From sm_90. The word holds each count negated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mbarrier {
    /// The current phase's parity.
    pub phase: u32,
    pub expected: u32,
    pub pending: u32,
    /// Negative if more have come than were expected so far.
    pub pending_bytes: i32,
}

const COUNT: u64 = (1 << 20) - 1;
const BYTES: u64 = (1 << 21) - 1;

impl Mbarrier {
    pub fn new(count: u32) -> Self {
        Self { phase: 0, expected: count, pending: count, pending_bytes: 0 }
    }

    pub fn from_word(word: u64) -> Self {
        let count = |shift: u32| ((word >> shift).wrapping_neg() & COUNT) as u32;
        Self {
            phase: (word >> 63) as u32,
            expected: count(1),
            pending: count(43),
            pending_bytes: -(((word << 22) as i64 >> 43) as i32),
        }
    }

    pub fn word(self) -> u64 {
        let count = |value: u32| u64::from(value).wrapping_neg() & COUNT;
        let bytes = -i64::from(self.pending_bytes) as u64 & BYTES;
        u64::from(self.phase) << 63
            | count(self.pending) << 43
            | bytes << 21
            | count(self.expected) << 1
    }

    /// Counts arrivals and expects more bytes, or fewer once they have come. `None` if more arrive
    /// than are pending.
    pub fn after(self, arrivals: u32, bytes: i32) -> Option<Self> {
        let (pending, pending_bytes) =
            (self.pending.checked_sub(arrivals)?, self.pending_bytes + bytes);
        Some(match (pending, pending_bytes) {
            (0, 0) => Self { phase: self.phase ^ 1, ..Self::new(self.expected) },
            _ => Self { pending, pending_bytes, ..self },
        })
    }
}

/// sm_80's upper word counts up, and carries into the phase.
pub fn arrive_on_sm_80(word: u64) -> u64 {
    const PENDING: u64 = (1 << 31) - 1;
    let (word, expected) = (word.wrapping_add(1 << 32), (word.wrapping_neg()) & ((1 << 30) - 1));
    if word >> 32 & PENDING == 0 { word | ((1 << 31) - expected) << 32 } else { word }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_are_those_measured_on_hardware() {
        let (one, three) = (Mbarrier::new(1), Mbarrier::new(3));
        for (mbarrier, word) in [
            (one, 0x7fff_f800_001f_fffe),
            (one.after(1, 0).unwrap(), 0xffff_f800_001f_fffe),
            (three, 0x7fff_e800_001f_fffa),
            (three.after(1, 0).unwrap(), 0x7fff_f000_001f_fffa),
            (three.after(0, 64).unwrap(), 0x7fff_ebff_f81f_fffa),
        ] {
            assert_eq!((mbarrier.word(), Mbarrier::from_word(word)), (word, mbarrier));
        }
    }

    #[test]
    fn a_phase_needs_its_bytes_as_well_as_its_arrivals() {
        let early = Mbarrier::new(1).after(0, -16).unwrap();
        assert_eq!(Mbarrier::from_word(early.word()).pending_bytes, -16);
        let short = early.after(1, 64).unwrap();
        assert_eq!((short.phase, short.after(1, 0)), (0, None));
        assert_eq!(short.after(0, -48).unwrap(), Mbarrier { phase: 1, ..Mbarrier::new(1) });
    }

    #[test]
    fn sm_80_starts_a_phase_after_the_last_arrival() {
        let fresh = 0x7fff_fffe_3fff_fffe;
        assert_eq!(arrive_on_sm_80(arrive_on_sm_80(fresh)), fresh | 1 << 63);
    }
}
