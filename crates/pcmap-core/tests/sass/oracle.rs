//! Compares the decoder with a listing that has encodings, and perhaps nvdisasm's life ranges.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Debug};
use std::sync::LazyLock;

use pcmap_core::sass::{self, BarrierMode, Instruction, Register, Strength, Value};
use pcmap_core::{Arch, Offset};
use regex::Regex;

macro_rules! regex {
    ($pattern:literal) => {{
        static REGEX: LazyLock<Regex> = LazyLock::new(|| Regex::new($pattern).unwrap());
        &*REGEX
    }};
}

#[derive(Debug, Default)]
pub struct Agreement {
    /// For each property, how often it agreed and how often it was compared.
    pub counts: BTreeMap<&'static str, (u64, u64)>,
    /// For each property and opcode that disagreed, how often, and examples.
    pub faults: BTreeMap<(&'static str, String), (u64, Vec<String>)>,
}

struct Row<'a> {
    instruction: Instruction,
    arch: Arch,
    guard: Option<&'a str>,
    /// With its modifiers.
    mnemonic: &'a str,
    operands: &'a str,
}

impl Row<'_> {
    fn opcode(&self) -> &str {
        self.mnemonic.split('.').next().unwrap()
    }

    fn has(&self, modifier: &str) -> bool {
        self.mnemonic.split('.').any(|part| part == modifier)
    }
}

impl Agreement {
    pub fn add_listing(&mut self, arch: Arch, listing: &str) {
        let word = |line: &str| {
            let digits = line.split_once("/* 0x")?.1.get(..16)?;
            u128::from_str_radix(digits, 16).ok()
        };
        let (mut code, mut chart) = (Vec::new(), Chart::default());
        let mut lines = listing.lines();
        while let Some(line) = lines.next() {
            let row = line.trim_start().strip_prefix("/*").and_then(|rest| rest.split_once("*/"));
            let row = row.filter(|(offset, _)| !offset.starts_with(' '));
            let Some(((offset, rest), low)) = row.zip(word(line)) else {
                chart.read_heading(line);
                continue;
            };
            let second = lines.next().unwrap();
            let offset = usize::from_str_radix(offset, 16).unwrap();
            code.resize(offset, 0);
            code.extend((word(second).unwrap() << 64 | low).to_le_bytes());
            let text = rest.split_once(';').unwrap().0.trim();
            let guard = text.split(' ').next().filter(|first| first.starts_with('@'));
            let text = text[guard.map_or(0, str::len)..].trim_start();
            let (mnemonic, operands) = text.split_once(' ').unwrap_or((text, ""));
            let instruction = sass::decode(arch, &code, Offset(offset as u64)).unwrap();
            let row = Row { instruction, arch, guard, mnemonic, operands };
            self.compare_text(&row);
            if let Some(marks) = chart.marks(second) {
                self.compare_life(&row, &marks);
            }
        }
    }

    fn check<T: PartialEq + Debug>(&mut self, what: &'static str, row: &Row, ours: T, theirs: T) {
        let counts = self.counts.entry(what).or_default();
        counts.1 += 1;
        if ours == theirs {
            counts.0 += 1;
            return;
        }
        let (count, examples) = self.faults.entry((what, row.opcode().to_owned())).or_default();
        *count += 1;
        if count.is_power_of_two() && count.ilog2() % 4 == 0 {
            let Row { arch, mnemonic, operands, instruction: Instruction { word, .. }, .. } = row;
            examples
                .push(format!("{arch} {word:032x} {mnemonic} {operands}: {ours:?} != {theirs:?}"));
        }
    }

    /// Counts only instructions where either side sees the thing.
    fn check_some<T: PartialEq + Debug>(
        &mut self,
        what: &'static str,
        row: &Row,
        ours: Option<T>,
        theirs: Option<T>,
    ) {
        if ours.is_some() || theirs.is_some() {
            self.check(what, row, ours, theirs);
        }
    }

    fn compare_text(&mut self, row: &Row) {
        let ours = row.instruction;
        self.check("opcode", row, ours.opcode(), Some(row.opcode()));
        self.check_some("guard", row, ours.guard().map(|g| g.to_string()).as_deref(), row.guard);
        if !row.operands.contains('`') {
            let is_relative = matches!(row.opcode(), "BRA" | "BSSY")
                || row.mnemonic.starts_with("CALL.REL") && !row.operands.contains('R');
            let target = row.operands.rsplit(' ').next().filter(|_| is_relative).and_then(number);
            let target = target.and_then(|target| u64::try_from(target).ok());
            self.check_some("target", row, ours.target(), target.map(Offset));
        }
        let named = registers_in(row.operands);
        let decoded = ours.reads().iter().chain(ours.writes().iter()).map(|r| r.to_string());
        let decoded: BTreeSet<_> = decoded.collect();
        let missed: Vec<_> = named.iter().filter(|name| !decoded.contains(**name)).collect();
        self.check("registers named", row, missed, Vec::new());
        self.compare_immediate(row);
        self.compare_addresses(row);
        self.compare_waits(row);
    }

    fn compare_immediate(&mut self, row: &Row) {
        let mut operands = row.operands.split(", ").map(str::trim);
        if let Some(bits) = row.instruction.wide_immediate() {
            self.check("immediate", row, Some(bits.cast_signed()), operands.find_map(number));
        } else if let Some(bits) = row.instruction.immediate() {
            let as_float = f64::from(f32::from_bits(bits));
            let as_double = f64::from_bits(u64::from(bits) << 32);
            let is_shown =
                operands.any(|operand| match (number(operand), operand.parse::<f64>()) {
                    (Some(integer), _) => integer as u32 == bits,
                    (_, Ok(float)) => {
                        float == as_float || float == as_double || float as f32 == as_float as f32
                    }
                    _ => operand.ends_with("NAN") && (as_float.is_nan() || as_double.is_nan()),
                });
            // Pairs of halves and relocated symbols are printed in other ways.
            if !row.opcode().starts_with('H') && !row.operands.contains('(') {
                self.check("immediate", row, is_shown, true);
            }
        } else if matches!(
            row.opcode(),
            "MOV" | "UMOV" | "IADD3" | "IMAD" | "ISETP" | "SEL" | "VIADD"
        ) {
            self.check_some("immediate", row, None, operands.find_map(number));
        }
    }

    fn compare_addresses(&mut self, row: &Row) {
        let name = |register: Option<Register>| register.map(|register| register.to_string());
        let found = regex!(r"\bc\[(0x\w+)\] ?\[([^\]]*)\]").captures(row.operands);
        let theirs = found.map(|found| {
            let index = registers_in(&found[2]).first().map(|name| name.to_string());
            (number(&found[1]).unwrap(), index, offset_in(&found[2]))
        });
        let ours = row.instruction.constant();
        let ours = ours.map(|ours| (i64::from(ours.bank), name(ours.index), ours.offset));
        self.check_some("constant", row, ours, theirs);

        let found = regex!(r"(?:^| |desc\[UR\w+\])\[([^\]]*)\]").captures_iter(row.operands).last();
        // Bulk copies and tensor instructions take several addresses, with no offsets.
        let is_bulk =
            ["UTMA", "UBLK", "UTC", "UGET"].iter().any(|start| row.opcode().starts_with(start));
        let theirs = found.filter(|_| !is_bulk && !row.operands.contains("c[0x")).map(|found| {
            let named = registers_in(&found[1]);
            let of = |start| {
                named.iter().find(|name| name.starts_with(start)).map(|name| name.to_string())
            };
            let scale =
                regex!(r"\.X(\d+)").captures(&found[1]).map_or(1, |x| x[1].parse().unwrap());
            (of("R"), scale, of("UR"), offset_in(&found[1]))
        });
        let ours = row.instruction.memory();
        let ours = ours.map(|ours| (name(ours.base), ours.scale, name(ours.uniform), ours.offset));
        self.check_some("address", row, ours, theirs);

        if let Some(size) = row.instruction.access_size() {
            let sizes = [
                (1, &["U8", "S8"][..]),
                (2, &["U16", "S16"]),
                (8, &["64", "S64", "F64", "F16x4", "BF16x4", "F32x2", "E5M2x8", "E4M3x8"]),
                (16, &["128", "F16x8", "BF16x8", "F32x4", "E5M2x16", "E4M3x16"]),
                (32, &["256"]),
            ];
            let shown = sizes.iter().find(|(_, names)| names.iter().any(|name| row.has(name)));
            self.check("access size", row, size, shown.map_or(4, |(size, _)| *size));
        }
    }

    fn compare_waits(&mut self, row: &Row) {
        if matches!(row.opcode(), "LD" | "ST" | "LDG" | "STG" | "ATOM" | "ATOMG" | "RED" | "REDG") {
            let theirs = match () {
                () if row.has("CONSTANT") => Strength::Constant,
                () if row.has("MMIO") => Strength::System,
                () if !row.has("STRONG") => Strength::Plain,
                () if row.has("SYS") => Strength::System,
                () if row.has("GPU") => Strength::Gpu,
                () => Strength::Sm,
            };
            self.check("strength", row, row.instruction.strength(), Some(theirs));
        }
        let show = |value| match value {
            Value::Immediate(number) => format!("{number:#x}"),
            Value::Register(register) => register.to_string(),
        };
        let ours = row.instruction.barrier();
        let ours = ours.map(|ours| (ours.mode, Some(show(ours.id)), ours.threads.map(show)));
        let theirs = (row.opcode() == "BAR").then(|| {
            let modes = [
                ("ARV", BarrierMode::Arrive),
                ("RED", BarrierMode::Reduce),
                ("SCAN", BarrierMode::Scan),
            ];
            let mode = modes
                .iter()
                .find(|(name, _)| row.has(name))
                .map_or(BarrierMode::Sync, |mode| mode.1);
            let mut values =
                row.operands.split(", ").filter(|operand| !operand.contains('P')).map(String::from);
            (mode, values.next(), values.next().filter(|count| count != "0x0"))
        });
        self.check_some("barrier", row, ours, theirs);
        let is_convergence = matches!(row.opcode(), "BSSY" | "BSYNC" | "BREAK");
        let theirs = regex!(r"\bB(\d+)").captures(row.operands).filter(|_| is_convergence);
        let theirs = theirs.map(|found| found[1].parse().unwrap());
        self.check_some("barrier", row, row.instruction.convergence_barrier(), theirs);
    }

    /// `^` marks a write, `v` a read and `x` both.
    fn compare_life(&mut self, row: &Row, marks: &[(String, u8)]) {
        // nvdisasm charges these with all that the other side of the call touches.
        if matches!(row.opcode(), "CALL" | "RET") {
            return;
        }
        // It also leaves out the predicates that a mask selects, and marks a load's predicate
        // operand as written.
        let (hides_reads, hides_writes) = match row.opcode() {
            "P2R" | "UP2UR" => (true, false),
            "R2P" | "UR2UP" | "LDG" | "LDGSTS" => (false, true),
            _ => (false, false),
        };
        let marked = |mark| {
            let marked = marks.iter().filter(move |(_, seen)| *seen == mark || *seen == b'x');
            marked.map(|(name, _)| name.clone())
        };
        let set =
            |names: &mut dyn Iterator<Item = String>, hides_predicates: bool| -> BTreeSet<_> {
                // From sm_100 on UR63 is an ordinary register, which the chart still takes for URZ.
                names
                    .filter(|name| name != "UR63" && !(hides_predicates && name.contains('P')))
                    .collect()
            };
        let ours = row.instruction;
        let reads = ours.reads().iter().chain(ours.guard().and_then(|guard| guard.register()));
        let reads = set(&mut reads.map(|register| register.to_string()), hides_reads);
        self.check("reads", row, reads, set(&mut marked(b'v'), hides_reads));
        let writes =
            set(&mut ours.writes().iter().map(|register| register.to_string()), hides_writes);
        self.check("writes", row, writes, set(&mut marked(b'^'), hides_writes));
    }
}

impl fmt::Display for Agreement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for ((what, opcode), (count, examples)) in &self.faults {
            writeln!(f, "{what} of {opcode}: {count} differ\n    {}", examples.join("\n    "))?;
        }
        for (what, (agreed, compared)) in &self.counts {
            writeln!(f, "{what}: {agreed} of {compared} agree")?;
        }
        Ok(())
    }
}

/// The chart that `nvdisasm -plr -lrm narrow` draws: a column for each register, with its number
/// written downwards.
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
            let file = |panel: &str| names.iter().find(|name| name.0 == panel.trim()).unwrap().1;
            self.files = panels.map(file).collect();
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

    fn marks(&self, line: &str) -> Option<Vec<(String, u8)>> {
        let mut marks = Vec::new();
        for ((panel, file), numbers) in panels(line)?.zip(&self.files).zip(&self.numbers) {
            for (mark, number) in
                panel.bytes().zip(numbers).filter(|(mark, _)| b"^vx".contains(mark))
            {
                marks.push((format!("{file}{}", number.trim().parse::<u8>().unwrap()), mark));
            }
        }
        Some(marks)
    }
}

fn registers_in(text: &str) -> Vec<&str> {
    regex!(r"(?-u:\b)U?[RP][0-9]+(?-u:\b)").find_iter(text).map(|found| found.as_str()).collect()
}

fn number(text: &str) -> Option<i64> {
    let (sign, digits) = text.strip_prefix('-').map_or((1, text), |digits| (-1, digits));
    Some(sign * u64::from_str_radix(digits.strip_prefix("0x")?, 16).ok()?.cast_signed())
}

fn offset_in(address: &str) -> i32 {
    address.split('+').find_map(number).unwrap_or(0) as i32
}
