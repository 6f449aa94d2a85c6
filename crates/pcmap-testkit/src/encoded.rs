//! Listings that show each instruction's encoding, and perhaps nvdisasm's chart of registers.

use std::collections::BTreeSet;

#[derive(Clone, Debug, Default)]
pub struct EncodedRow {
    /// From the listing's last `code for sm_90` or `.target sm_90`.
    pub sm: u32,
    pub offset: u64,
    pub word: u128,
    /// With single spaces and no semicolon.
    pub text: String,
    /// The names of the registers that the chart marks as read, and as written.
    pub charted: Option<[BTreeSet<String>; 2]>,
}

/// The rows of `cuobjdump -sass`, or of `nvdisasm -hex` with or without `-plr -lrm narrow`.
pub fn rows(listing: &str) -> impl Iterator<Item = EncodedRow> {
    let half = |line: &str| u128::from_str_radix(line.split_once("/* 0x")?.1.get(..16)?, 16).ok();
    let (mut lines, mut chart, mut sm) = (listing.lines(), Chart::default(), 0);
    std::iter::from_fn(move || {
        loop {
            let line = lines.next()?.trim_start();
            let row = line.strip_prefix("/*").and_then(|rest| rest.split_once("*/"));
            let row = row.and_then(|(at, rest)| Some((u64::from_str_radix(at, 16).ok()?, rest)));
            let Some(((offset, rest), low)) = row.zip(half(line)) else {
                if line.starts_with("code for") || line.starts_with(".target") {
                    let digits = line.trim_matches(|character: char| !character.is_ascii_digit());
                    sm = digits.parse().expect("an architecture");
                }
                chart.read_heading(line);
                continue;
            };
            let second = lines.next().expect("an encoding has two lines");
            let text = rest.split_once(';').expect("an instruction ends").0;
            return Some(EncodedRow {
                sm,
                offset,
                word: half(second).expect("the upper half") << 64 | low,
                text: text.split_whitespace().collect::<Vec<_>>().join(" "),
                charted: chart.marks(second),
            });
        }
    })
}

/// A column for each register, with its number written downwards.
#[derive(Default)]
struct Chart {
    files: Vec<&'static str>,
    /// For each register file, the numbers by column.
    numbers: Vec<Vec<String>>,
    is_in_heading: bool,
}

fn panels(line: &str) -> Option<impl Iterator<Item = &str>> {
    Some(line.split_once("// |")?.1.split('|').filter(|panel| !panel.is_empty()))
}

impl Chart {
    fn read_heading(&mut self, line: &str) {
        let Some(panels) = panels(line) else { return };
        if line.contains(" GPR ") {
            let names = [("GPR", "R"), ("PRED", "P"), ("UGPR", "UR"), ("UPRED", "UP")];
            let file = |panel: &str| names.iter().find(|name| name.0 == panel.trim());
            self.files = panels.map(|panel| file(panel).expect("a register file").1).collect();
            self.numbers = vec![Vec::new(); self.files.len()];
            self.is_in_heading = true;
        } else if self.is_in_heading {
            for (numbers, panel) in self.numbers.iter_mut().zip(panels) {
                numbers.resize(panel.len(), String::new());
                numbers
                    .iter_mut()
                    .zip(panel.chars())
                    .for_each(|(number, digit)| number.push(digit));
            }
            self.is_in_heading = !line.contains('#');
        }
    }

    /// `v` marks a read, `^` a write and `x` both.
    fn marks(&self, line: &str) -> Option<[BTreeSet<String>; 2]> {
        let mut marked: [BTreeSet<String>; 2] = Default::default();
        for ((panel, file), numbers) in panels(line)?.zip(&self.files).zip(&self.numbers) {
            for (mark, number) in panel.bytes().zip(numbers) {
                for (set, own) in marked.iter_mut().zip(*b"v^") {
                    if mark == own || mark == b'x' {
                        set.insert(format!(
                            "{file}{}",
                            number.trim().parse::<u8>().expect("digits")
                        ));
                    }
                }
            }
        }
        Some(marked)
    }
}
