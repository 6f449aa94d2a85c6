//! Sets of numbers, written as `0-36,38-511`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

const MOST_SHOWN: usize = 12;

/// Inclusive ranges, ascending, with gaps between them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Ranges(Vec<(u64, u64)>);

impl Ranges {
    pub fn len(&self) -> u64 {
        self.0
            .iter()
            .fold(0, |sum, (first, last)| sum.saturating_add(last - first).saturating_add(1))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = u64> {
        self.0.iter().flat_map(|&(first, last)| first..=last)
    }

    #[must_use]
    pub fn union(&self, other: &Self) -> Self {
        self.gaps_below(u64::MAX).without(other).gaps_below(u64::MAX)
    }

    fn intersection(&self, other: &Self) -> Self {
        let overlaps = self.0.iter().flat_map(|&(first, last)| {
            let rest = &other.0[other.0.partition_point(|range| range.1 < first)..];
            let touching = rest.iter().take_while(move |range| range.0 <= last);
            touching.map(move |range| (range.0.max(first), range.1.min(last)))
        });
        Self(overlaps.collect())
    }

    #[must_use]
    pub fn without(&self, other: &Self) -> Self {
        self.intersection(&other.gaps_below(u64::MAX))
    }

    /// For a sentence: the first few ranges, padded to `width` digits.
    pub fn abridged(&self, width: usize) -> String {
        match self.0.get(MOST_SHOWN..) {
            Some([_, ..]) => Self(self.0[..MOST_SHOWN].to_vec()).padded(width) + ",...",
            _ => self.padded(width),
        }
    }

    /// The numbers below `end` that are not in it.
    pub fn gaps_below(&self, end: u64) -> Self {
        let starts = [0].into_iter().chain(self.0.iter().map(|range| range.1.saturating_add(1)));
        let ends = self.0.iter().map(|range| range.0.min(end)).chain([end]);
        Self(
            starts
                .zip(ends)
                .filter(|(start, end)| start < end)
                .map(|(start, end)| (start, end - 1))
                .collect(),
        )
    }

    /// With each number padded to `width` digits.
    fn padded(&self, width: usize) -> String {
        let text = |&(first, last): &(u64, u64)| {
            if first == last {
                format!("{first:0width$}")
            } else {
                format!("{first:0width$}-{last:0width$}")
            }
        };
        self.0.iter().map(text).collect::<Vec<_>>().join(",")
    }
}

impl FromIterator<u64> for Ranges {
    fn from_iter<I: IntoIterator<Item = u64>>(numbers: I) -> Self {
        let mut numbers: Vec<u64> = numbers.into_iter().collect();
        numbers.sort_unstable();
        let runs = numbers.chunk_by(|a, b| b - a <= 1);
        Self(runs.map(|run| (run[0], run[run.len() - 1])).collect())
    }
}

impl fmt::Display for Ranges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.padded(0))
    }
}

impl FromStr for Ranges {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected ascending ranges, as in 0-36,38-511";
        let mut ranges: Vec<(u64, u64)> = Vec::new();
        for part in text.split_terminator(',') {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let (Ok(first), Ok(last)) = (first.parse(), last.parse()) else { return Err(EXPECTED) };
            if first > last || ranges.last().is_some_and(|before| before.1 >= first) {
                return Err(EXPECTED);
            }
            ranges.push((first, last));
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
        assert_eq!(ranges.gaps_below(12).padded(2), "00,04-06,08,11");
        assert_eq!(ranges.gaps_below(6).to_string(), "0,4-5");
        assert_eq!(ranges.union(&"0,4-5,9".parse().unwrap()).to_string(), "0-5,7,9-10");
        assert_eq!(ranges.without(&"2,9-20".parse().unwrap()).to_string(), "1,3,7");
        let even: Ranges = (0..100).step_by(2).collect();
        assert_eq!(even.abridged(0), "0,2,4,6,8,10,12,14,16,18,20,22,...");
        assert!(["3-1", "2,2", "1,,2", "x"].iter().all(|text| text.parse::<Ranges>().is_err()));
    }
}
