//! Every wait and memory access of kernels that nobody here wrote, against their `.loc` lines.
//! `tests/real-code` builds them and runs this.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use pcmap_core::internal::BinaryExt;
use pcmap_testkit::agreement::{frames_of, offset_of};
use pcmap_testkit::truth::{self, Truth};
use pcmap_testkit::{Sandbox, Toolkit};
use serde_json::Value;

const COLUMNS: [&str; 9] = [
    "instructions",
    "that `.loc` leaves open",
    "wrong in the compiler's table",
    "with PTX: wrong",
    "approximate",
    "without: wrong",
    "approximate",
    "callers left out",
    "wrong and exact",
];

type Counts = [usize; COLUMNS.len()];

/// File names and lines. A line that calls into itself counts once: ptxas records no more.
fn named<P: AsRef<Path>>(chain: &[(P, u32)]) -> Vec<(PathBuf, u32)> {
    let name = |(path, line): &(P, u32)| (path.as_ref().file_name().unwrap().into(), *line);
    let mut named: Vec<_> = chain.iter().map(name).collect();
    named.dedup();
    named
}

fn judge(truth: &Truth, with_ptx: &Value, alone: &Value) -> Counts {
    let chains: Vec<_> = truth.chains.iter().map(|chain| named(chain)).collect();
    let is_wrong = |frames: &Value| !chains.contains(&named(&frames_of(frames)));
    let is_exact = |source: &Value| source["basis"] == "line_table";
    let recorded = Some(&alone["recorded"]).filter(|it| !it.is_null()).unwrap_or(&alone["frames"]);
    let own = named(&frames_of(&alone["frames"]));
    let is_cut = is_wrong(&alone["frames"]) && own.len() == 1 && own[0] == chains[0][0];
    [
        true,
        chains.len() > 1,
        is_wrong(recorded),
        is_wrong(&with_ptx["frames"]),
        !is_exact(with_ptx),
        is_wrong(&alone["frames"]) && !is_cut,
        !is_exact(alone),
        is_cut,
        is_wrong(&alone["frames"]) && !is_cut && is_exact(alone),
    ]
    .map(usize::from)
}

fn sources(sandbox: &Sandbox, arguments: &[&str]) -> BTreeMap<(String, u64), Value> {
    let run = sandbox.run(&[&["disasm", "--json", "--no-tools"], arguments].concat()).exits(0);
    let entry = |mut location: Value| {
        let kernel = location["kernel"].as_str().unwrap().to_owned();
        ((kernel, offset_of(&location)), location["source"].take())
    };
    run.documents().into_iter().map(entry).collect()
}

#[test]
fn waits_and_accesses_have_the_chains_of_their_loc_lines() {
    let folder =
        PathBuf::from(std::env::var_os("PCMAP_TEST_KERNELS").expect("run tests/real-code"));
    let mut cubins: Vec<_> = folder.read_dir().unwrap().map(|it| it.unwrap().path()).collect();
    cubins.retain(|path| path.extension().is_some_and(|end| end == "cubin"));
    cubins.sort();
    let sandbox = Sandbox::new(env!("CARGO_BIN_EXE_pcmap"));
    let mut rows: BTreeMap<(&str, String), Counts> = BTreeMap::new();
    let mut failures = 0;
    for cubin in &cubins {
        let (ptx, name) = (cubin.with_extension("ptx"), cubin.file_stem().unwrap().display());
        let alone = sources(&sandbox, &[cubin.to_str().unwrap()]);
        let with_ptx =
            sources(&sandbox, &[cubin.to_str().unwrap(), "--with", ptx.to_str().unwrap()]);
        for (kernel, truths) in truth::of(&Toolkit::newest(), cubin, &ptx) {
            for (offset, truth) in truths {
                let key = (kernel.clone(), offset);
                let counts = judge(&truth, &with_ptx[&key], &alone[&key]);
                let [_, _, _, wrong_with_ptx, _, wrong, _, cut, wrong_and_exact] = counts;
                let (kind, faults) = match truth.is_mbarrier_wait() {
                    true => ("mbarrier waits", wrong_with_ptx + wrong + cut),
                    false if truth.is_wait_or_access() => {
                        ("other waits, and accesses", wrong_with_ptx + wrong_and_exact)
                    }
                    false => ("the rest", 0),
                };
                if faults > 0 || wrong_with_ptx + wrong_and_exact > 0 {
                    let text = &truth.instruction.text;
                    println!("{name} {offset:#x} PTX {} {counts:?} {text}", truth.ptx_line);
                }
                failures += faults;
                for group in [name.to_string(), "all".to_owned()] {
                    let sums = rows.entry((kind, group)).or_default();
                    sums.iter_mut().zip(counts).for_each(|(sum, count)| *sum += count);
                }
            }
        }
    }
    println!(
        "\n| kind | kernel | {} |\n|{}",
        COLUMNS.join(" | "),
        "---|".repeat(COLUMNS.len() + 2)
    );
    for ((kind, name), counts) in &rows {
        println!("| {kind} | {name} | {} |", counts.map(|count| count.to_string()).join(" | "));
    }
    assert!(rows[&("mbarrier waits", "all".to_owned())][0] > 100);
    assert_eq!(failures, 0);
}
