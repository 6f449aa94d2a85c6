//! Labels such as `rank37`: their order, their numbers, and sets of them as `rank[0-36,38-511]`.

use std::collections::BTreeMap;

use crate::ranges::Ranges;

/// Parts of a set that a sentence names.
const MOST_PARTS: usize = 4;
/// As long as a file's name can be. A longer label has no number: its padding would overflow a
/// format's width, and every missing rank would get a copy of it.
const LONGEST_NUMBERED: usize = 255;

/// A label around its number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Numbered<'a> {
    pub prefix: &'a str,
    pub digits: &'a str,
    pub suffix: &'a str,
    pub number: u64,
    /// Whether the word "rank" stands before the number.
    pub is_rank: bool,
}

fn is_digit(character: char) -> bool {
    character.is_ascii_digit()
}

/// Sorts `rank9` before `rank10`, and different labels apart.
pub fn order(label: &str) -> impl Ord + use<> {
    let mut key = Vec::with_capacity(label.len() + 8);
    for run in label.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
        let mut run = run;
        if run[0].is_ascii_digit() {
            run = &run[run.iter().take_while(|&&digit| digit == b'0').count()..];
            key.extend([b'0', run.len().min(255) as u8]);
        }
        key.extend(run);
    }
    (key, label.to_owned())
}

/// Each label's number: the one after "rank", or else the last in which the labels differ.
pub fn numbered<'a>(labels: &[&'a str]) -> Vec<Option<Numbered<'a>>> {
    let is_short = |label: &&str| label.len() <= LONGEST_NUMBERED;
    let shared = shared_ending(&Vec::from_iter(labels.iter().copied().filter(is_short)));
    let split = |label: &'a str| {
        let lower = label.to_ascii_lowercase();
        let after_rank = lower.match_indices("rank").find_map(|(at, word)| {
            let rest = label[at + word.len()..].trim_start_matches(['-', '_', '=', '.']);
            rest.starts_with(is_digit).then(|| label.len() - rest.len())
        });
        let start = after_rank.or_else(|| {
            let last = label[..label.len() - shared].rfind(is_digit)?;
            Some(label[..last].trim_end_matches(is_digit).len())
        })?;
        let (prefix, rest) = label.split_at(start);
        let suffix = rest.trim_start_matches(is_digit);
        let digits = &rest[..rest.len() - suffix.len()];
        let number = digits.parse::<u32>().ok()?.into();
        Some(Numbered { prefix, digits, suffix, number, is_rank: after_rank.is_some() })
    };
    labels.iter().map(|&label| Some(label).filter(is_short).and_then(split)).collect()
}

/// The bytes that all the labels end in, less any digits at their start.
fn shared_ending(labels: &[&str]) -> usize {
    let [first, others @ ..] = labels else { return 0 };
    let mut ending = if others.iter().all(|other| other == first) { "" } else { *first };
    for other in others {
        while !other.ends_with(ending) {
            ending = &ending[ending.chars().next().map_or(0, char::len_utf8)..];
        }
    }
    ending.trim_start_matches(is_digit).len()
}

impl Numbered<'_> {
    /// The digits that it is padded to, or 0.
    pub fn padding(&self) -> usize {
        if self.digits.len() > 1 && self.digits.starts_with('0') { self.digits.len() } else { 0 }
    }
}

/// For people. A long or irregular set is cut short.
pub fn abridged(labels: &[String]) -> String {
    let labels: Vec<&str> = labels.iter().map(String::as_str).collect();
    let numbered = numbered(&labels);
    let width = numbered.iter().flatten().map(Numbered::padding).max().unwrap_or(0);
    // For each prefix and suffix, where its first label stands, and its numbers.
    let mut parts: BTreeMap<_, (usize, Vec<u64>)> = BTreeMap::new();
    for (index, (label, numbered)) in labels.iter().zip(numbered).enumerate() {
        let fits = |it: &Numbered<'_>| format!("{:0width$}", it.number) == it.digits;
        let (key, number) = match numbered.filter(fits) {
            Some(it) => ((it.prefix, Some(it.suffix)), it.number),
            None => ((*label, None), 0),
        };
        parts.entry(key).or_insert((index, Vec::new())).1.push(number);
    }
    let mut parts = Vec::from_iter(parts);
    parts.sort_by_key(|(_, (first, _))| *first);
    let rest = parts.split_off(parts.len().min(MOST_PARTS));
    let mut words = Vec::new();
    for ((prefix, suffix), (first, numbers)) in parts {
        let numbers = Ranges::from_iter(numbers);
        words.push(match suffix.filter(|_| numbers.len() > 1) {
            Some(suffix) => format!("{prefix}[{}]{suffix}", numbers.abridged(width)),
            None => labels[first].to_owned(),
        });
    }
    match rest.iter().map(|(_, (_, numbers))| numbers.len()).sum() {
        0 => words.join(", "),
        more @ 1usize.. => format!("{} and {more} more", words.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writes_sets_as_ranges() {
        for (labels, expected) in [
            ("rank0 rank1 rank2 rank4", "rank[0-2,4]"),
            ("rank37", "rank37"),
            ("r008 r009 r010 r100 r7", "r[008-010,100], r7"),
            ("core.1.sm90 core.11.sm90 core.21.sm90", "core.[1,11,21].sm90"),
            ("n1-rank0.a2 n1-rank1.a2 n2-rank2.a2", "n1-rank[0-1].a2, n2-rank2.a2"),
            ("a b c d e f", "a, b, c, d and 2 more"),
            ("é1é è2é 99999999999999999999é", "é1é, è2é, 99999999999999999999é"),
        ] {
            let labels: Vec<String> = labels.split(' ').map(str::to_owned).collect();
            assert_eq!(abridged(&labels), expected);
        }
    }

    #[test]
    fn sorts_by_number() {
        let mut labels = ["rank10", "rank9", "rank09", "node2-rank1", "node10-rank0", "rank"];
        labels.sort_by_key(|label| order(label));
        assert_eq!(labels, ["node2-rank1", "node10-rank0", "rank", "rank09", "rank9", "rank10"]);
    }
}
