//! Decoding, printing and parsing, against each tool's spelling.

use std::collections::{BTreeMap, HashSet};

use pcmap_sass::{Decoded, Instruction, Offset, OperandKind, Sm};
use pcmap_testkit::dump::{Dump, Grid, Module, Thread, cuda_gdb};
use pcmap_testkit::encoded::{self, EncodedRow};
use pcmap_testkit::{Toolkit, oracle, stdout_of};

use crate::tally::Tally;
use crate::{build, listing, targets};

const CORPUS: &str = "tests/kernels/corpus/report/kernels.cu";
const EFFECTS: &str = "tests/kernels/sass/effects.cu";

/// The builds of the corpus that other tests make too.
pub fn corpus() -> impl Iterator<Item = (Toolkit, std::path::PathBuf)> {
    Toolkit::all().into_iter().map(|toolkit| {
        let arch = match toolkit.release {
            (12, ..8) => "sm_80",
            (12, _) => "sm_90a",
            _ => "sm_120",
        };
        let cubin = build(&toolkit, CORPUS, arch, &[]);
        (toolkit, cubin)
    })
}

pub fn effects_kernels() -> impl Iterator<Item = (Toolkit, std::path::PathBuf)> {
    targets().into_iter().map(|(toolkit, arch)| {
        let cubin = build(&toolkit, EFFECTS, arch, &[]);
        (toolkit, cubin)
    })
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn our_kernels_print_as_cuobjdumps() {
    let mut tally = Tally::default();
    for (toolkit, cubin) in corpus().chain(effects_kernels()) {
        encoded::rows(&listing(&toolkit, &cubin)).for_each(|row| tally.add(&row));
    }
    assert!(tally.wrong.is_empty() && tally.share() > 0.999 && tally.same > 10_000, "{tally}");
    assert_eq!(tally.undescribed, 0);
}

/// What nvdisasm prints for each word that it does not refuse.
pub fn disassemble(toolkit: &Toolkit, arch: &str, mut words: Vec<u128>) -> Vec<EncodedRow> {
    let file = tempfile::NamedTempFile::new().unwrap();
    loop {
        std::fs::write(&file, words.iter().flat_map(|it| it.to_le_bytes()).collect::<Vec<_>>())
            .unwrap();
        let mut nvdisasm = toolkit.command("nvdisasm");
        nvdisasm.args(["-b", &arch.replace("sm_", "SM"), "-hex", "--no-dataflow"]).arg(file.path());
        let output = nvdisasm.output().unwrap();
        if output.status.success() {
            return encoded::rows(&String::from_utf8_lossy(&output.stdout)).collect();
        }
        let complaints = String::from_utf8_lossy(&output.stderr);
        let addresses = complaints.lines().filter_map(|line| line.split_once("address 0x"));
        let refused: HashSet<_> =
            addresses.map(|(_, at)| usize::from_str_radix(&at[..8], 16).unwrap() / 16).collect();
        assert!(!refused.is_empty(), "{complaints}");
        words = (0..words.len()).filter(|it| !refused.contains(it)).map(|it| words[it]).collect();
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn a_word_with_bits_flipped_is_right_or_not_known() {
    let count = std::env::var("PCMAP_TEST_FLIPS").map_or(10_000, |count| count.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(count as u64);
    let toolkit = Toolkit::newest();
    let mut report = String::new();
    for arch in
        ["sm_80", "sm_90a", "sm_100a", "sm_120a"].into_iter().filter(|it| toolkit.supports(it))
    {
        let sources = [EFFECTS, crate::values::SOURCE];
        let listings =
            sources.map(|it| listing(&toolkit, &build(&toolkit, it, arch, &[]))).concat();
        let rows: Vec<_> = encoded::rows(&listings).collect();
        let (sm, mut seen) = (rows[0].sm, HashSet::new());
        let kinds = rows.iter().map(|row| row.word).filter(|word| seen.insert(word & 0xfff));
        let seeds: Vec<_> = kinds.collect();
        let flipped = std::iter::repeat_with(|| {
            let seed = seeds[random.usize(..seeds.len())];
            (0..random.u8(1..10)).fold(seed, |word, _| word ^ 1 << random.u8(..128))
        });
        let known = flipped.filter(|&word| Decoded::new(Sm(sm), word, Offset(0)).is_known());
        let mut tally = Tally::default();
        for row in disassemble(&toolkit, arch, known.take(count).collect()) {
            tally.add(&EncodedRow { sm, ..row });
        }
        println!("{arch}, of {count} known words: {tally}");
        // We don't check the scheduling bits, so nvdisasm refuses some words that we know.
        if !tally.wrong.is_empty() || tally.same < count as u64 * 9 / 10 {
            report += &format!("{arch}: {tally}");
        }
    }
    assert!(report.is_empty(), "{report}");
}

/// The same but for what `is_free`, and for the hints that not every tool shows.
fn agree(shown: &str, truth: &str, is_free: impl Fn(&OperandKind, &OperandKind) -> bool) -> bool {
    let [Ok(mut ours), Ok(theirs)] = [shown, truth].map(str::parse::<Instruction>) else {
        return false;
    };
    for (operand, other) in ours.operands.iter_mut().zip(&theirs.operands) {
        operand.is_reused = other.is_reused;
        if is_free(&operand.kind, &other.kind) {
            operand.kind = other.kind.clone();
        }
    }
    ours == theirs
}

/// cuda-gdb starts nvdisasm for each function, so it gets only those that add the most opcodes.
fn most_varied(mut functions: Vec<oracle::SassFunction>) -> Vec<oracle::SassFunction> {
    let count = std::env::var("PCMAP_TEST_SPELLINGS").map_or(4, |count| count.parse().unwrap());
    let (mut seen, mut chosen) = (HashSet::new(), Vec::new());
    for _ in 0..count.min(functions.len()) {
        let new = |function: &oracle::SassFunction| {
            let opcodes = function.instructions.iter().map(|it| it.opcode().to_owned());
            opcodes.filter(|it| !seen.contains(it)).collect::<HashSet<_>>()
        };
        functions.sort_by_cached_key(|function| new(function).len());
        let opcodes = new(functions.last().unwrap());
        if !opcodes.is_empty() {
            seen.extend(opcodes);
            chosen.extend(functions.pop());
        }
    }
    chosen
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn nvdisasms_and_cuda_gdbs_spellings_parse_to_the_same_instructions() {
    let mut faults = BTreeMap::new();
    for (toolkit, cubin) in corpus().chain(effects_kernels()) {
        let functions = oracle::sass(&toolkit, &cubin);
        let labelled =
            stdout_of(toolkit.command("nvdisasm").args(["-c", "-hex", "-ndf"]).arg(&cubin));
        let truths = || functions.iter().flat_map(|function| &function.instructions);
        assert_eq!(encoded::rows(&labelled).count(), truths().count());
        for (shown, truth) in encoded::rows(&labelled).zip(truths()) {
            if !agree(&shown.text, &truth.text, |it, _| matches!(it, OperandKind::Symbol(_))) {
                faults.insert(truth.opcode().to_owned(), (shown.text, truth.text.clone()));
            }
        }

        let functions = most_varied(functions);
        let module = Module::load(&std::fs::read(&cubin).unwrap(), 0x7f3a_5d2b_0000);
        let start = |function: &oracle::SassFunction| module.address_of(&function.name);
        let grid = Grid::new(&module, &functions[0].name, [1, 1, 1], [1, 1, 1]);
        let grid = grid.resident(1, |_, _| Some(Thread::at(start(&functions[0]))));
        let dump = tempfile::NamedTempFile::new().unwrap();
        Dump::of(module.clone(), grid).write(dump.path());
        let commands =
            functions.iter().map(|it| format!("x/{}i {:#x}", it.instructions.len(), start(it)));
        let commands: Vec<_> = commands.collect();
        let printed = cuda_gdb(
            &toolkit,
            dump.path(),
            &commands.iter().map(String::as_str).collect::<Vec<_>>(),
        );
        let mut rows = printed.lines().filter_map(|line| Some(line.split_once(">:\t")?.1));
        for function in &functions {
            let is_moved = |shown: &OperandKind, truth: &OperandKind| matches!((shown, truth), (OperandKind::Integer(a), OperandKind::Integer(b)) if *a == b + start(function));
            for truth in &function.instructions {
                let shown = rows.next().unwrap();
                if !agree(shown, &truth.text, is_moved) {
                    faults
                        .insert(truth.opcode().to_owned(), (shown.to_owned(), truth.text.clone()));
                }
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}
