//! The branches and guards that the sample thread must disobey to run a node.

use crate::recover::align::graph::Input;

#[derive(Clone, Copy, Debug, Default)]
pub struct Detour {
    count: u32,
    /// One bit, chosen by a hash, for each of their tests.
    tests: u64,
}

impl Detour {
    const BARRED: u32 = 1 << 20;

    pub fn past(self, test: u32, is_followed: bool) -> Self {
        match is_followed {
            true => self,
            false => Self { count: self.count + 1, tests: self.tests | 1 << (test >> 1 & 63) },
        }
    }

    /// Into code that the other side lacks, so that its results must not be used.
    pub fn barred(self) -> Self {
        Self { count: self.count | Self::BARRED, ..self }
    }

    pub fn is_barred(self) -> bool {
        self.count >= Self::BARRED
    }

    pub fn shorter(self, other: Self) -> Self {
        if other.count < self.count { other } else { self }
    }

    /// Of the writers before `at`, the latest that runs on the way there. That choice is the same
    /// whether the code branches, is guarded or selects.
    pub fn reaching<'a>(
        self,
        writers: impl Iterator<Item = &'a Input>,
        at: u32,
        detours: &[Self],
    ) -> Option<Input> {
        let aside = |input: &&Input| {
            let Self { count, tests } = detours[input.writer as usize];
            (
                count.saturating_sub(self.count).max((tests & !self.tests).count_ones()),
                !input.writer,
            )
        };
        writers.filter(|input| input.writer < at).min_by_key(aside).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_off_the_path_sees_only_the_writers_on_its_own_way() {
        let off = |test| Detour::default().past(test, false);
        let detours = [Detour::default(), off(10), Detour::default().barred()];
        let writers = [0, 1, 2].map(|writer| Input { writer, word: 0, read: 0 });
        let seen = |reader: Detour| reader.reaching(writers.iter(), 3, &detours).unwrap().writer;
        assert_eq!(
            [Detour::default(), off(10), off(20), off(20).past(10, false)].map(seen),
            [0, 1, 0, 1]
        );
    }
}
