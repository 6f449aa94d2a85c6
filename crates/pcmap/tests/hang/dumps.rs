//! Dumps of every shape, around `examples/spin`. These need no toolkit.

use std::io::Write;

use pcmap_testkit::dump::{Device, Driver, Dump, Grid, Module, Thread};
use pcmap_testkit::hang::stage::BASE;
use pcmap_testkit::repo;
use serde_json::{Value, json};

use crate::{analyse, digest, findings, hex, lines, list, sandbox, snapshot_of};

pub const KERNEL: &str = "_Z5relaxPfPKfi";
/// From `cuobjdump -sass examples/spin`: the load on line 5, then the syncs on line 15.
pub const POLL: u64 = 0x1e0;
const WARP_SYNC: u64 = 0x220;
const BARRIER: u64 = 0x230;

/// The cubin in `examples/spin` is the ELF file with NVIDIA's machine number there.
fn module(base: u64) -> Module {
    let program = std::fs::read(repo("examples/spin")).unwrap();
    let is_cubin = |&at: &usize| program[at..].starts_with(b"\x7fELF") && program[at + 18] == 190;
    let start = (0..program.len() - 64).rfind(is_cubin).unwrap();
    Module::load(&Vec::from(&program[start..]), base)
}

fn stuck(module: &Module, blocks: u32, resident: u32) -> Grid {
    let entry = module.address_of(KERNEL);
    Grid::new(module, KERNEL, [blocks, 1, 1], [64, 1, 1]).resident(resident, |_, thread| {
        Some(Thread::at(
            entry + [POLL, WARP_SYNC, BARRIER][usize::from(thread > 0) + usize::from(thread > 31)],
        ))
    })
}

fn oversubscribed() -> Dump {
    Dump::of(module(BASE), stuck(&module(BASE), 4096, 4))
}

pub fn rows(snapshot: &Value) -> Value {
    let row = |site: &Value| {
        json!([site["wait"], site["role"], site["threads"], site["location"]["offset"]])
    };
    list(snapshot, "sites").iter().map(row).collect()
}

pub fn expected_rows() -> Value {
    json!([
        ["poll", "suspect", 4, "0x1e0"],
        ["warp_sync", "victim", 124, "0x220"],
        ["barrier", "victim", 128, "0x230"]
    ])
}

#[test]
fn the_example_is_explained_on_one_screen() {
    let run = sandbox()
        .run(&["hang", repo("examples/spin.nvcudmp").to_str().unwrap(), "--no-tools"])
        .exits(0);
    let run =
        run.prints("relax<<<4096, 64>>>   4 of 4096 blocks resident").prints("Likely cause: ");
    let run =
        run.prints("a poll of `arrived`").prints("spin.cu:5 peek < :12 grid_wait < :22 relax");
    assert!(run.stdout.lines().count() <= 24, "{}", run.stdout);
}

#[test]
fn every_drivers_entries_and_both_compressions_give_one_answer() {
    let drivers = [Driver::R346, Driver::R525, Driver::R575, Driver::R590, Driver::Future];
    for driver in drivers {
        assert_eq!(
            rows(&analyse(&Dump { driver, ..oversubscribed() })),
            expected_rows(),
            "{driver:?}"
        );
    }
    let (sandbox, bytes) = (sandbox(), oversubscribed().bytes());
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(&bytes).unwrap();
    for packed in [gzip.finish().unwrap(), zstd::encode_all(&bytes[..], 1).unwrap()] {
        sandbox.write("packed", packed);
        let run = sandbox.run(&["hang", "packed", "--json", "--no-tools"]).exits(0);
        assert_eq!(rows(&snapshot_of(&run)), expected_rows());
    }
}

#[test]
fn the_signature_ignores_addresses_and_counts_but_not_the_kind_of_wait() {
    let (here, there) = (module(BASE), module(0x7e00_0000_0000));
    let signature = |dump: Dump| analyse(&dump)["signature"].clone();
    let grid = stuck(&there, 77, 9);
    assert_eq!(signature(Dump::of(there, grid)), signature(oversubscribed()));
    let running =
        Grid::new(&here, KERNEL, [9, 1, 1], [1; 3]).resident(1, |_, _| Some(Thread::at(BASE)));
    assert_ne!(signature(Dump::of(here, running)), signature(oversubscribed()));
}

#[test]
fn a_barrier_lacks_blocks_only_if_some_are_absent() {
    let module = module(BASE);
    let of = |grid| findings(&analyse(&Dump::of(module.clone(), grid)));
    assert_eq!(of(stuck(&module, 4, 4)), ["no_hang_evident possible"]);
    let mut first_has_finished = stuck(&module, 4, 4);
    first_has_finished.blocks.remove(0);
    assert_eq!(of(first_has_finished), ["exited_without_arriving possible"]);
}

#[test]
fn a_fault_leads_on_any_device_even_if_its_warp_has_exited() {
    let (first, second) = (module(BASE), module(0x7e00_0000_0000));
    // cuobjdump has the store of line 20 there.
    let store = second.address_of(KERNEL) + 0x120;
    let faulted =
        Device { sm_faults: vec![(1, 14, store)], ..Device::new(vec![second], Vec::new()) };
    let grid = stuck(&first, 4096, 4);
    let snapshot = analyse(&Dump::of_devices(vec![Device::new(vec![first], vec![grid]), faulted]));
    assert_eq!(findings(&snapshot), ["fault proved", "grid_not_resident likely"]);
    let site = &snapshot["sites"][0];
    assert_eq!(
        (&site["wait"], &site["threads"], hex(&site["location"]["address"])),
        (&json!("fault"), &json!(0), store)
    );
    assert_eq!(lines(&site["location"]), [20]);
    assert!(digest(&snapshot).contains("4-byte store, in a warp of SM 1 that has since exited"));
}

#[test]
fn an_idle_gpu_points_to_the_host() {
    let snapshot = analyse(&Dump::of_devices(vec![Device::new(vec![module(BASE)], Vec::new())]));
    assert_eq!(findings(&snapshot), ["no_hang_evident likely"]);
    assert!(digest(&snapshot).contains("No kernel is running"));
}

#[test]
fn a_dump_without_load_addresses_is_placed_by_its_grid() {
    let mut module = module(BASE);
    let grid = stuck(&module, 4096, 4);
    module.relocated = module.plain.clone();
    assert_eq!(rows(&analyse(&Dump::of(module, grid))), expected_rows());
}

#[test]
fn a_truncated_dump_gives_what_survives_and_no_cause_that_rests_on_the_rest() {
    let (sandbox, bytes) = (sandbox(), Dump { headers_first: true, ..oversubscribed() }.bytes());
    let mut counts = Vec::new();
    for kept in (1..20).map(|part| bytes.len() * part / 20) {
        sandbox.write("core", &bytes[..kept]);
        let run = sandbox.run(&["hang", "core", "--json", "--no-tools"]);
        assert!(matches!(run.code, Some(0 | 1)), "{kept}: {}", run.stderr);
        let snapshot = snapshot_of(&run);
        assert!(snapshot["notes"].to_string().contains("truncated"), "{kept}");
        let threads: u64 =
            list(&snapshot, "sites").iter().map(|site| site["threads"].as_u64().unwrap()).sum();
        if threads < 256 {
            assert_eq!(snapshot["is_complete"], false, "{kept}");
            assert!(findings(&snapshot).iter().all(|found| found.ends_with(" possible")), "{kept}");
            assert!(!findings(&snapshot).concat().contains("grid_not_resident"), "{kept}");
        }
        counts.push(threads);
    }
    assert!(
        counts.is_sorted() && counts.iter().any(|count| (1..256).contains(count)),
        "{counts:?}"
    );
}

#[test]
fn no_damaged_byte_makes_it_panic() {
    let (sandbox, bytes) = (sandbox(), Dump::of(module(BASE), stuck(&module(BASE), 9, 1)).bytes());
    for seed in 1..=60usize {
        let mut damaged = bytes.clone();
        for step in 1..=seed * 4 {
            let hash = (seed * 1000 + step).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 20;
            damaged[64 + hash % (bytes.len() - 64)] = [0, 0xff, 0x80, 7][step % 4];
        }
        sandbox.write("core", damaged);
        let run = sandbox.run(&["hang", "core", "--no-tools", "--no-cache"]);
        assert!(matches!(run.code, Some(0..=2)), "seed {seed}: {}", run.stderr);
    }
}

#[test]
fn lanes_of_one_warp_at_two_barriers_do_not_meet_though_whole_warps_do() {
    const FIRST_BARRIER: u64 = 0x180;
    let module = module(BASE);
    let parted_at = |first: u32| {
        let thread =
            |thread| Thread::at(BASE + if thread < first { FIRST_BARRIER } else { BARRIER });
        let grid = Grid::new(&module, KERNEL, [1; 3], [64, 1, 1])
            .resident(1, |_, index| Some(thread(index)));
        findings(&analyse(&Dump::of(module.clone(), grid)))
    };
    assert_eq!(parted_at(16), ["divergent_barrier likely"]);
    assert_eq!(parted_at(32), ["no_hang_evident likely"]);
}

#[test]
fn a_fault_in_the_drivers_code_is_shown_under_its_call() {
    let (module, elsewhere) = (module(BASE), 0x7000_0000_0100);
    let thread = Thread::at(elsewhere).returning_to(BASE + 0x130).faulted(12, elsewhere);
    let grid = Grid::new(&module, KERNEL, [1; 3], [1; 3]).resident(1, |_, _| Some(thread.clone()));
    let snapshot = analyse(&Dump::of(module, grid));
    assert!(digest(&snapshot).contains("Failed assertion at spin.cu:20"));
}
