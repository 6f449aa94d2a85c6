//! Counts how the decoder's text compares with a disassembler's.

use std::collections::BTreeMap;
use std::fmt;

use pcmap_sass::{Category, Decoded, Effects, Offset, Sm};
use pcmap_testkit::encoded::EncodedRow;

#[derive(Debug, Default)]
pub struct Tally {
    pub same: u64,
    /// Of those, the ones whose opcode has no effects described.
    pub undescribed: u64,
    /// By mnemonic: how many, and an example.
    pub unknown: BTreeMap<String, (u64, String)>,
    pub wrong: BTreeMap<String, (u64, String)>,
}

impl Tally {
    pub fn add(&mut self, row: &EncodedRow) {
        let decoded = Decoded::new(Sm(row.sm), row.word, Offset(row.offset));
        let (text, ours) = (decoded.text(), decoded.to_instruction());
        let faults = match &ours {
            None if text.is_none() => &mut self.unknown,
            Some(ours) if text.as_ref() == Some(&row.text) && ours.to_string() == row.text => {
                self.same += 1;
                self.undescribed += u64::from(Effects::of(ours).category == Category::Unknown);
                return;
            }
            _ => &mut self.wrong,
        };
        let mnemonic = row.text.split(' ').find(|word| !word.starts_with('@')).unwrap();
        let example = || (0, format!("{:032x} {}, not {text:?}", row.word, row.text));
        faults.entry(mnemonic.to_owned()).or_insert_with(example).0 += 1;
    }

    pub fn total(&self) -> u64 {
        self.same + self.unknown.values().chain(self.wrong.values()).map(|it| it.0).sum::<u64>()
    }

    pub fn share(&self) -> f64 {
        self.same as f64 / self.total() as f64
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [unknown, wrong] =
            [&self.unknown, &self.wrong].map(|faults| faults.values().map(|it| it.0).sum::<u64>());
        let (total, percent, undescribed) = (self.total(), 100.0 * self.share(), self.undescribed);
        writeln!(
            f,
            "{total} instructions, {percent:.4}% the same, {unknown} not known, {wrong} wrong; {undescribed} without effects"
        )?;
        for (what, faults) in [("wrong", &self.wrong), ("not known", &self.unknown)] {
            for (count, example) in faults.values().take(12) {
                writeln!(f, "  {count} {what} like {example}")?;
            }
        }
        Ok(())
    }
}
