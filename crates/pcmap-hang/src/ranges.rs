//! Sets of numbers, written as `0-36,38-511`.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use rangemap::RangeInclusiveSet;
use serde::{Deserialize, Serialize};

const MOST_SHOWN: usize = 12;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Ranges(RangeInclusiveSet<u64>);

impl Ranges {
    pub fn of_runs(runs: impl Iterator<Item = std::ops::Range<u64>>) -> Self {
        Self(runs.filter(|run| !run.is_empty()).map(|run| run.start..=run.end - 1).collect())
    }

    pub fn len(&self) -> u64 {
        let lengths = self.0.iter().map(|range| (range.end() - range.start()).saturating_add(1));
        lengths.fold(0, u64::saturating_add)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = u64> {
        self.0.iter().cloned().flatten()
    }

    pub fn contains(&self, number: u64) -> bool {
        self.0.contains(&number)
    }

    pub fn add(&mut self, other: &Self) {
        self.0.extend(other.0.iter().cloned());
    }

    #[must_use]
    pub fn without(&self, other: &Self) -> Self {
        Self(self.0.iter().flat_map(|range| other.0.gaps(range)).collect())
    }

    #[must_use]
    pub fn shared_with(&self, other: &Self) -> Self {
        Self(self.0.intersection(&other.0).collect())
    }

    /// For a sentence: the first few ranges, padded to `width` digits.
    pub fn abridged(&self, width: usize) -> String {
        self.padded(width, MOST_SHOWN) + if self.0.len() > MOST_SHOWN { ",..." } else { "" }
    }

    fn padded(&self, width: usize, most: usize) -> String {
        let text = |range: &RangeInclusive<u64>| match (range.start(), range.end()) {
            (first, last) if first == last => format!("{first:0width$}"),
            (first, last) => format!("{first:0width$}-{last:0width$}"),
        };
        Vec::from_iter(self.0.iter().take(most).map(text)).join(",")
    }
}

impl FromIterator<u64> for Ranges {
    fn from_iter<I: IntoIterator<Item = u64>>(numbers: I) -> Self {
        Self(numbers.into_iter().map(|number| number..=number).collect())
    }
}

impl fmt::Display for Ranges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.padded(0, usize::MAX))
    }
}

impl FromStr for Ranges {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected ascending ranges, as in 0-36,38-511";
        let mut ranges = RangeInclusiveSet::<u64>::new();
        for part in text.split_terminator(',') {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let (Ok(first), Ok(last)) = (first.parse(), last.parse()) else { return Err(EXPECTED) };
            if first > last || ranges.last().is_some_and(|before| *before.end() >= first) {
                return Err(EXPECTED);
            }
            ranges.insert(first..=last);
        }
        Ok(Self(ranges))
    }
}

impl From<Ranges> for String {
    fn from(ranges: Ranges) -> Self {
        ranges.to_string()
    }
}

impl TryFrom<String> for Ranges {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_it_writes_and_does_set_arithmetic() {
        let ranges: Ranges = [7, 1, 2, 3, 3, 9, 10].into_iter().collect();
        assert_eq!((ranges.to_string(), ranges.len()), ("1-3,7,9-10".into(), 6));
        assert_eq!("1-3,7,9-10".parse(), Ok(ranges.clone()));
        assert_eq!(Ranges::from_iter(0..12).without(&ranges).abridged(2), "00,04-06,08,11");
        assert_eq!(Ranges::from_iter(0..6).without(&ranges).to_string(), "0,4-5");
        let mut union = ranges.clone();
        union.add(&"0,4-5,9".parse().unwrap());
        assert_eq!(union.to_string(), "0-5,7,9-10");
        let all: Ranges = format!("0-{}", u64::MAX).parse().unwrap();
        union.add(&all);
        assert_eq!((union.len(), union.without(&all).is_empty()), (u64::MAX, true));
        assert_eq!(all.without(&ranges).to_string(), format!("0,4-6,8,11-{}", u64::MAX));
        assert_eq!(ranges.without(&"2,9-20".parse().unwrap()).to_string(), "1,3,7");
        assert_eq!(ranges.shared_with(&"2,9-20".parse().unwrap()).to_string(), "2,9-10");
        let even: Ranges = (0..100).step_by(2).collect();
        assert_eq!(even.abridged(0), "0,2,4,6,8,10,12,14,16,18,20,22,...");
        assert!(["3-1", "2,2", "1,,2", "x"].iter().all(|text| text.parse::<Ranges>().is_err()));
    }
}
