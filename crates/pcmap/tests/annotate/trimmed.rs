//! Whatever lines are removed from a real transcript, each PC's true place stays a candidate.

use std::collections::BTreeMap;
use std::path::Path;

use fastrand::Rng;
use pcmap_testkit::dump::{Dump, Grid, Module, Thread, cuda_gdb};
use pcmap_testkit::{Toolkit, fixture, oracle, repo};
use serde_json::Value;

use crate::{SPIN, findings, hex, matches, run};

const BASE: u64 = 0x7f3a_5d2b_0000;
const CUTS: usize = 40;
const ILLEGAL_ADDRESS: u32 = 14;

/// Each section's name, by its address.
type Sections = BTreeMap<u64, String>;

#[derive(Debug, Default)]
struct Tally {
    /// With no anchor, and one place or several.
    inferred: usize,
    listed: usize,
    anchored: usize,
    unplaced: usize,
    sites: usize,
}

/// Some of the lines. An answer of `info symbol` does not say what was asked, so one that ends up
/// under another question is a true transcript of something else. Such cuts are drawn again.
fn cut<'a>(lines: &[&'a str], random: &mut Rng) -> Vec<&'a str> {
    let share = random.f32();
    let kept = Vec::from_iter((0..lines.len()).filter(|_| random.f32() < share));
    let is_forged = |(at, &answer): (usize, &usize)| {
        let asked = kept[..at].iter().rfind(|&&line| lines[line].contains("info symbol"));
        lines[answer].contains(" in section ") && asked.is_some_and(|asked| asked + 1 != answer)
    };
    if kept.iter().enumerate().any(is_forged) {
        return cut(lines, random);
    }
    kept.into_iter().map(|line| lines[line]).collect()
}

/// `hang` takes an answer for that of `info symbol $pc` in a log that shows no commands, and the
/// thread in focus for the same until a switch is announced. A cut can forge either.
fn misleads_hang(cut: &str, transcript: &str) -> bool {
    let lacks = |text| transcript.contains(text) && !cut.contains(text);
    cut.contains(" in section ") && (lacks("info ") || lacks("[Switching focus"))
}

fn is_true(location: &Value, sections: &Sections) -> bool {
    let address = hex(&location["address"]);
    let (start, name) = sections.range(..=address).next_back().unwrap();
    location["kernel"] == **name && hex(&location["offset"]) == address - start
}

fn try_cuts(
    binary: &Path,
    transcript: &str,
    sections: &Sections,
    random: &mut Rng,
    tally: &mut Tally,
) {
    let (binary, lines) = (binary.to_str().unwrap(), Vec::from_iter(transcript.lines()));
    let cuts = Vec::from_iter((0..CUTS).map(|_| cut(&lines, random)));
    let ranks = cuts.iter().enumerate();
    let log =
        ranks.flat_map(|(rank, cut)| cut.iter().map(move |line| format!("[rank{rank}]: {line}\n")));
    let log = Vec::from_iter(log);
    let cut_of = |line: &str| {
        let rank = line.split_inclusive(':').next().unwrap();
        String::from_iter(log.iter().filter(|other| other.starts_with(rank)).cloned())
    };
    for finding in findings(binary, log.concat()) {
        let line = &log[finding["input_line"].as_u64().unwrap() as usize - 1];
        let (places, notes) = (matches(&finding), finding["notes"].to_string());
        let is_right = match places {
            [] => notes.contains("Nothing says where") || notes.contains("short_window"),
            _ if places[0]["address"].is_null() => continue,
            _ => places.iter().any(|it| is_true(it, sections)) && !notes.contains("disagrees"),
        };
        assert!(
            is_right,
            "{line}{:?}\n{}",
            crate::summary(std::slice::from_ref(&finding)),
            cut_of(line)
        );
        *match places.len() {
            0 => &mut tally.unplaced,
            _ if !notes.contains("base_unknown") => &mut tally.anchored,
            1 => &mut tally.inferred,
            _ => &mut tally.listed,
        } += 1;
    }
    let report = run(&["hang", "-", "--json", "--no-tools", "--with", binary], log.concat());
    for snapshot in report.documents()[0]["snapshots"].as_array().unwrap() {
        let rank = snapshot["label"].as_str().unwrap().trim_start_matches("stdin").to_owned() + ":";
        if misleads_hang(&cut_of(&rank), transcript) {
            continue;
        }
        assert!(
            !snapshot["notes"].to_string().contains("other_build"),
            "{}\n{}",
            snapshot["notes"],
            cut_of(&rank)
        );
        let locations = snapshot["sites"].as_array().unwrap().iter().map(|site| &site["location"]);
        for location in locations.filter(|location| !location.is_null()) {
            assert!(is_true(location, sections), "{location}\n{}", cut_of(&rank));
            tally.sites += 1;
        }
    }
}

#[test]
fn saved_transcripts_keep_the_true_place() {
    let (mut random, mut tally) = (Rng::with_seed(19), Tally::default());
    let sections = Sections::from([(BASE, "_Z5relaxPfPKfi".into())]);
    for release in ["12.4", "12.9", "13.2"] {
        let text = std::fs::read_to_string(fixture(&format!("hang/spin.{release}.txt"))).unwrap();
        // With the rows of `disassemble`, nearly every cut would have an anchor.
        let text =
            String::from_iter(text.split_inclusive('\n').filter(|line| !line.contains(" <+")));
        try_cuts(&repo(SPIN), &text, &sections, &mut random, &mut tally);
    }
    assert!(tally.inferred > 50 && tally.anchored > 50 && tally.sites > 50, "{tally:?}");
}

/// A fault at a random access of a random function, with the other warps at random instructions.
fn random_transcript(
    toolkit: &Toolkit,
    cubin: &Path,
    kernel: &str,
    random: &mut Rng,
) -> (String, Sections) {
    let module = Module::load(&std::fs::read(cubin).unwrap(), BASE + 0x80 * random.u64(..8));
    let functions = oracle::sass(toolkit, cubin);
    let sections =
        functions.iter().map(|it| (module.address_of(&it.name), it.name.clone())).collect();
    let kernel = functions.iter().find(|it| it.name.contains(kernel)).unwrap();
    let run = functions.iter().filter(|it| it.name == kernel.name || it.name.contains("ringStep"));
    let code = run.flat_map(|function| {
        let start = module.address_of(&function.name);
        let is_end = |it: &&oracle::SassInstruction| it.text == format!("BRA {:#x}", it.offset);
        let code = function.instructions.iter().take_while(move |it| !is_end(it));
        code.map(move |it| (start + it.offset, it.opcode()))
    });
    let code = Vec::from_iter(code);
    let accesses = code.iter().filter(|(_, opcode)| ["LDG", "STG", "LD"].contains(opcode));
    let error_pc = random.choice(Vec::from_iter(accesses)).unwrap().0;
    let pcs: [u64; 4] = std::array::from_fn(|_| random.choice(&code).unwrap().0);
    let grid = Grid::new(&module, &kernel.name, [1, 1, 1], [128, 1, 1]).resident(1, |_, thread| {
        let at = Thread::at(pcs[thread as usize / 32]);
        Some(if thread < 32 { at.faulted(ILLEGAL_ADDRESS, error_pc) } else { at })
    });
    let dump = tempfile::NamedTempFile::new().unwrap();
    Dump::of(module, grid).write(dump.path());
    let mut commands =
        vec!["set trace-commands on", "info cuda kernels", "info cuda threads", "bt"];
    let anchors = [
        "info symbol $errorpc",
        "info symbol $pc",
        "info registers pc errorpc",
        "x/2i $pc",
        "disassemble $pc,+32",
        "p $pc",
    ];
    commands.extend(random.choose_multiple(anchors, 2));
    commands.extend(["cuda thread 64", "bt", "info cuda warps"]);
    (cuda_gdb(toolkit, dump.path(), &commands), sections)
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn fresh_transcripts_keep_the_true_place() {
    let seed = std::env::var("PCMAP_TEST_SEED").map_or(19, |seed| seed.parse().unwrap());
    let (mut random, mut tally) = (Rng::with_seed(seed), Tally::default());
    for toolkit in Toolkit::all() {
        for (cubin, arch, kernel) in [
            ("logs/merge.cubin", "sm_90a", "attn_merge"),
            ("logs/fold.cubin", "sm_80", "FoldKernelIf"),
            ("logs/ring.cubin", "sm_70", "ringKernel"),
            ("logs/select.cubin", "sm_103a", "Lj1024Ed"),
            ("map/basic.sm_90.cubin", "sm_90", "caller"),
            ("map/basic.sm_90.cubin", "sm_90", "one_line"),
            ("map/basic.sm_90.cubin", "sm_90", "divide"),
        ] {
            // An older toolkit can't read a newer one's cubins.
            if toolkit.supports(arch) && toolkit.release >= (12, 9) {
                let (text, sections) =
                    random_transcript(&toolkit, &fixture(cubin), kernel, &mut random);
                try_cuts(&fixture(cubin), &text, &sections, &mut random, &mut tally);
            }
        }
    }
    println!("{tally:?}");
    assert!(tally.inferred > 50 && tally.listed > 50 && tally.sites > 50, "{tally:?}");
}
