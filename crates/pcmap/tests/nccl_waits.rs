//! The waits in NCCL's real kernels, on synthetic dumps around its cubin. `tests/libraries` runs this.
//!
//! The truth comes from cuobjdump's text. Each of NCCL's waits counts its rounds, and looks at the
//! abort flag at every 10,000th: so the tightest loop around that comparison is a wait.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use pcmap_testkit::dump::{Device, Dump, Grid, Module, Thread};
use pcmap_testkit::oracle::{self, SassFunction, SassInstruction};
use pcmap_testkit::{Library, Sandbox, Toolkit, stdout_of};
use serde_json::{Value, json};

const KERNEL: &str = "_Z21ncclDevKernel_Generic24ncclDevKernelArgsStorageILm4096EE";
const FUNCTIONS: [&str; 4] = [
    "_Z41ncclDevFunc_AllReduce_Sum_f32_RING_SIMPLEv",
    "_Z37ncclDevFunc_AllReduce_Sum_f32_RING_LLv",
    "_Z40ncclDevFunc_AllReduce_Sum_f32_RING_LL128v",
    "_Z20ncclDevFunc_SendRecvv",
];

fn counts_rounds(instruction: &SassInstruction) -> bool {
    instruction.opcode() == "ISETP" && instruction.text.contains(", 0x270f,")
}

fn waits(function: &SassFunction) -> Vec<RangeInclusive<u64>> {
    let target = |branch: &SassInstruction| {
        let (_, digits) = branch.text.rsplit_once("0x").filter(|_| branch.opcode() == "BRA")?;
        u64::from_str_radix(digits, 16).ok()
    };
    let loops =
        || function.instructions.iter().filter_map(|last| Some(target(last)?..=last.offset));

    let around = |found: &SassInstruction| {
        loops()
            .filter(|range| range.contains(&found.offset))
            .min_by_key(|range| range.end() - range.start())
    };
    function.instructions.iter().filter(|found| counts_rounds(found)).filter_map(around).collect()
}

fn hex(value: &Value) -> u64 {
    u64::from_str_radix(&value.as_str().unwrap()[2..], 16).unwrap()
}

/// The module with the collectives is by far the largest.
fn load(sandbox: &Sandbox, arch: &str) -> (Module, Vec<SassFunction>) {
    let cuobjdump = || Toolkit::newest().command("cuobjdump");
    stdout_of(
        cuobjdump().current_dir(sandbox.path("")).args(["-xelf", arch]).arg(Library::Nccl.path()),
    );
    let files = std::fs::read_dir(sandbox.path("")).unwrap().map(|entry| entry.unwrap().path());
    let cubin = files.max_by_key(|path| path.metadata().unwrap().len()).unwrap();
    let names = [&[KERNEL], &FUNCTIONS[..]].concat().join(",");
    let listing = stdout_of(cuobjdump().args(["-sass", "-fun", &names]).arg(&cubin));
    (Module::load(&std::fs::read(cubin).unwrap(), 0x7f3a_0000_0000), oracle::parse_sass(&listing))
}

fn analyse(sandbox: &Sandbox, module: &Module, grids: Vec<Grid>) -> Value {
    let mut device = Device::new(vec![module.clone()], grids);
    device.sms = device.grids.iter().map(|grid| grid.blocks.len() as u32).sum();
    Dump::of_devices(vec![device]).write(&sandbox.path("core"));
    sandbox.run(&["hang", "core", "--json", "--no-tools"]).exits(0).documents()[0]["snapshots"][0]
        .clone()
}

#[test]
fn nccls_waits_are_polls_and_its_copies_are_not() {
    for arch in ["sm_90", "sm_100"] {
        let sandbox = Sandbox::new(env!("CARGO_BIN_EXE_pcmap"));
        let (module, listed) = load(&sandbox, arch);
        let named = |name: &str| listed.iter().find(|function| function.name == name).unwrap();
        let call =
            named(KERNEL).instructions.iter().find(|found| found.opcode() == "CALL").unwrap();
        let at = |name: &str, offset: u64| {
            Thread::at(module.address_of(name) + offset)
                .returning_to(module.address_of(KERNEL) + call.offset + 16)
        };
        let launch = |blocks, threads| Grid {
            registers: 8,
            ..Grid::new(&module, KERNEL, [blocks, 1, 1], [threads, 1, 1])
        };

        // A thread at every instruction of each function.
        let everywhere = FUNCTIONS.map(|name| {
            let count = named(name).instructions.len() as u32;
            let thread = |index: u32| (index < count).then(|| at(name, u64::from(index) * 16));
            launch(count.div_ceil(1024), 1024)
                .resident(count.div_ceil(1024), |block, index| thread(block * 1024 + index))
        });
        let snapshot = analyse(&sandbox, &module, everywhere.into());
        for (grid, name) in FUNCTIONS.into_iter().enumerate() {
            let (function, base) = (named(name), module.address_of(name));
            let sites =
                || snapshot["sites"].as_array().unwrap().iter().filter(|site| site["grid"] == grid);
            let pcs = |site: &Value| {
                Vec::from_iter(site["pcs"].as_array().unwrap().iter().map(|pc| hex(pc) - base))
            };
            let polls = Vec::from_iter(sites().filter(|site| site["wait"] == "poll"));
            let waits = waits(function);
            for wait in &waits {
                let site = polls.iter().find(|site| pcs(site).contains(wait.end()));
                let site = site.unwrap_or_else(|| panic!("{arch} {name}: no poll at {wait:x?}"));
                // The abort flag is the one 32-bit word that a wait reads.
                let load = &function.at(hex(&site["location"]["offset"])).unwrap().text;
                assert!(
                    load.contains(".64.STRONG") || load.contains(".128.STRONG"),
                    "{name}: {load}"
                );
                // Past the count lies the path of a thread that gives up, which is not waiting.
                let mut round = wait
                    .clone()
                    .step_by(16)
                    .take_while(|&pc| !counts_rounds(function.at(pc).unwrap()));
                assert!(round.all(|pc| pcs(site).contains(&pc)), "{name}: {wait:x?}");
                assert!(site["location"]["source"].is_null());
            }
            assert_eq!(polls.len(), waits.len(), "{arch} {name}");
            let barriers = function.instructions.iter().filter(|found| found.opcode() == "BAR");
            let held =
                Vec::from_iter(sites().filter(|site| site["wait"] == "barrier").flat_map(pcs));
            // A lane that stands at one may still be in the warp sync before it.
            let is_held = |at: u64| held.contains(&at) || held.contains(&(at + 16));
            let missed = Vec::from_iter(barriers.clone().filter(|it| !is_held(it.offset)));
            assert!(missed.is_empty(), "{arch} {name}: {missed:x?}");
            println!("{arch} {name}: {} waits, {} barriers", waits.len(), barriers.count());
            assert!(!waits.is_empty());
        }

        // An all-reduce whose peer never sends.
        let (name, function) = (FUNCTIONS[0], named(FUNCTIONS[0]));
        let is_for_peer = |wait: &RangeInclusive<u64>| {
            wait.clone().step_by(16).any(|pc| function.at(pc).unwrap().opcode() == "LDG")
        };
        let wait = waits(function).into_iter().find(is_for_peer).unwrap();
        let next = |opcode| {
            function
                .instructions
                .iter()
                .find(|found| found.offset > *wait.end() && found.opcode() == opcode)
                .unwrap()
                .offset
        };
        let stuck = launch(2, 128).resident(2, |_, thread| {
            Some(at(
                name,
                match thread {
                    0 => *wait.end(),
                    1..32 => next("BSYNC"),
                    _ => next("BAR"),
                },
            ))
        });
        let snapshot = analyse(&sandbox, &module, vec![stuck]);
        assert_eq!(snapshot["findings"][0]["kind"], "waiting_on_peer");
        let roles = Vec::from_iter(
            snapshot["sites"]
                .as_array()
                .unwrap()
                .iter()
                .map(|site| format!("{} {}", site["wait"], site["role"])),
        );
        assert_eq!(
            roles.join(", ").replace('"', ""),
            "poll suspect, warp_sync victim, barrier victim"
        );
        print!("{}", sandbox.run(&["hang", "core", "--no-tools"]).stdout);
    }
}

/// Two blocks whose first threads are in a function's `nth` wait for a peer.
fn rank_in(
    sandbox: &Sandbox,
    (module, listed): &(Module, Vec<SassFunction>),
    name: &str,
    nth: usize,
) -> Value {
    let named = |name: &str| listed.iter().find(|function| function.name == name).unwrap();
    let function = named(name);
    let is_for_peer = |wait: &RangeInclusive<u64>| {
        wait.clone().step_by(16).any(|pc| function.at(pc).unwrap().opcode() == "LDG")
    };
    let wait = waits(function).into_iter().filter(is_for_peer).nth(nth).unwrap();
    let call = named(KERNEL).instructions.iter().find(|found| found.opcode() == "CALL").unwrap();
    let thread = Thread::at(module.address_of(name) + wait.end())
        .returning_to(module.address_of(KERNEL) + call.offset + 16);
    let grid = Grid { registers: 8, ..Grid::new(module, KERNEL, [2, 1, 1], [32, 1, 1]) };
    analyse(
        sandbox,
        module,
        vec![grid.resident(2, |_, index| (index == 0).then(|| thread.clone()))],
    )
}

fn merged<'a>(sandbox: &Sandbox, ranks: impl Iterator<Item = (usize, &'a Value)>) -> Value {
    let labelled = ranks.map(|(rank, summary)| {
        let mut summary = summary.clone();
        summary["label"] = format!("rank{rank}").into();
        summary
    });
    sandbox
        .write("all.json", json!({"schema": 1, "snapshots": Vec::from_iter(labelled)}).to_string());
    sandbox.run(&["hang", "all.json", "--json"]).exits(0).documents().remove(0)
}

#[test]
fn a_missing_rank_comes_first_and_every_collective_has_words() {
    let sandbox = Sandbox::new(env!("CARGO_BIN_EXE_pcmap"));
    let code = load(&sandbox, "sm_90");
    let [usual, elsewhere] = [0, 1].map(|nth| rank_in(&sandbox, &code, FUNCTIONS[0], nth));
    assert_ne!(
        usual["sites"][0]["location"]["offset"],
        elsewhere["sites"][0]["location"]["offset"]
    );
    let present = (0..8).filter(|&rank| rank != 5);
    let report =
        merged(&sandbox, present.map(|rank| (rank, if rank == 4 { &elsewhere } else { &usual })));
    let (first, findings) = (&report["findings"][0], report["findings"].as_array().unwrap());
    assert_eq!(
        [&first["kind"], &first["certainty"], &first["labels"][0]],
        ["missing_rank", "likely", "rank5"]
    );
    assert!(findings.iter().all(|finding| finding["kind"] != "odd_rank"), "{findings:?}");
    assert_eq!(
        report["groups"][0]["text"],
        "NCCL all-reduce (sum, float32, ring, Simple protocol): a poll"
    );

    let mut symbols = Toolkit::newest().command("cuobjdump");
    let symbols = stdout_of(symbols.args(["-symbols", "-arch", "sm_90"]).arg(Library::Nccl.path()));
    let is_collective = regex::Regex::new(r"^_Z\d+nccl(DevFunc|DevKernel|SymkDevKernel)_").unwrap();
    let names = symbols.split_whitespace().filter(|it| is_collective.is_match(it) && *it != KERNEL);
    let renamed = Vec::from_iter(BTreeSet::from_iter(names).into_iter().map(|name| {
        let mut summary = usual.clone();
        summary["sites"][0]["location"]["kernel"] = name.into();
        summary
    }));
    assert!(renamed.len() > 500, "{}", renamed.len());
    for group in merged(&sandbox, renamed.iter().enumerate())["groups"].as_array().unwrap() {
        let text = group["text"].as_str().unwrap();
        let details = text.matches(',').count() + usize::from(text.contains('('));
        let has_type = ["float", "integers"].iter().any(|word| text.contains(word));
        assert!(text.starts_with("NCCL ") && text.contains("reduce") == has_type, "{text}");
        assert!(!text.contains("protocol") || details == if has_type { 4 } else { 2 }, "{text}");
    }
}
