//! What a wait is for: addresses, variables, values, barriers and sums.

use pcmap_testkit::Toolkit;
use pcmap_testkit::dump::{Dump, Grid};
use pcmap_testkit::hang::stage::{Stage, WAITS};
use serde_json::{Value, json};

use crate::{analyse, digest, findings, hex};

const FLAG: u64 = 0x7f10_0000_0040;

fn stages() -> Vec<Stage> {
    let toolkit = Toolkit::newest();
    let archs = ["sm_80", "sm_90a", "sm_120"].into_iter().filter(|arch| toolkit.supports(arch));
    archs.map(|arch| Stage::build(&toolkit, WAITS, arch, "-lineinfo")).collect()
}

fn hopper() -> Stage {
    Stage::build(&Toolkit::newest(), WAITS, "sm_90a", "-lineinfo")
}

fn awaits(dump: &Dump) -> Value {
    analyse(dump)["sites"][0]["awaits"].clone()
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn a_polled_word_has_its_variable_address_and_value() {
    for stage in stages() {
        let module = &stage.module;
        // The code names the variable, whatever the registers hold.
        let k = stage.kernel("relax").unwrap();
        let spin = k.spin("grid_wait", "LDG");
        let grid = k.grid(9, 1).resident(1, |_, _| Some(k.spinning(&spin, 0)));
        let found = awaits(
            &Dump::of(module.clone(), grid)
                .with_memory(module.address_of("arrived"), &[3, 1, 0, 0, 9]),
        );
        assert_eq!(
            (&found["symbol"], hex(&found["address"]), hex(&found["value"])),
            (&json!("arrived"), module.address_of("arrived"), 0x103)
        );

        // A pointer is in the registers, and so is what it last read.
        let k = stage.kernel("acquire_poll").unwrap();
        let (load, spin) = (k.find("acquire_poll", "LDG"), k.spin("acquire_poll", "LDG"));
        let (result, pointer) =
            (k.register(load, "R", 0).unwrap(), k.register(load, "R", 1).unwrap());
        let grid = |first: u64| {
            let thread = |block| {
                k.at(*spin.end())
                    .with_register_pair(pointer, first + 4 * u64::from(block))
                    .with_register(result, 7)
            };
            k.grid(2, 32).resident(2, |block, _| Some(thread(block)))
        };
        let found = awaits(&Dump::of(module.clone(), grid(FLAG)));
        assert_eq!((hex(&found["address"]), hex(&found["last_read"])), (FLAG, 7), "{}", stage.name);
        assert_eq!(
            (&found["address_varies"], &found["value"], &found["symbol"]),
            (&json!(true), &Value::Null, &Value::Null)
        );
        assert_eq!(
            awaits(&Dump::of(module.clone(), grid(module.address_of("mutex"))))["symbol"],
            "mutex"
        );

        // A pointer that is a parameter is in the dump's parameters.
        let k = stage.kernel("atomic_poll").unwrap();
        let grid =
            k.grid(1, 1).resident(1, |_, _| Some(k.spinning(&k.spin("atomic_poll", "ATOMG"), 0)));
        let found = awaits(&Dump::of(
            module.clone(),
            Grid { parameters: FLAG.to_le_bytes().into(), ..grid },
        ));
        assert_eq!(hex(&found["address"]), FLAG, "{}", stage.name);
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn an_mbarrier_has_its_address_parity_and_word() {
    let stage = hopper();
    let k = stage.kernel("pipeline").unwrap();
    let wait = k.find("mbarrier_wait", "SYNCS");
    let (address, parity) = (k.register(wait, "R", 0).unwrap(), k.register(wait, "R", 1).unwrap());
    // The top byte of a shared address is the block's rank in its cluster.
    let thread = k.at(wait).with_register(address, 0x0100_0400).with_register(parity, 1 << 31);
    let shared = [vec![0; 0x400], 0x1122_3344_5566_7788u64.to_le_bytes().into()].concat();
    let grid = k
        .grid(1, 64)
        .resident(1, |_, number| (number >= 32).then(|| thread.clone()))
        .with_shared(&shared);
    let snapshot = analyse(&Dump::of(stage.module.clone(), grid));
    let found = &snapshot["sites"][0]["awaits"];
    assert_eq!(
        (&found["space"], hex(&found["address"]), &found["parity"]),
        (&json!("shared"), 0x400, &json!(1))
    );
    assert_eq!(hex(&found["value"]), 0x1122_3344_5566_7788);
    assert!(
        digest(&snapshot).contains("Warp 0 of block (0,0,0) has exited"),
        "{}",
        digest(&snapshot)
    );
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn a_barrier_in_a_register_has_its_number_and_count() {
    for stage in stages() {
        let k = stage.kernel("variable_barrier").unwrap();
        let barrier = k.find("variable_barrier", "BAR");
        let with_count = |count: u32| {
            let thread =
                k.at(barrier).with_register(k.register(barrier, "R", 0).unwrap(), count << 16 | 3);
            analyse(&Dump::of(
                stage.module.clone(),
                k.grid(1, 64).resident(1, |_, _| Some(thread.clone())),
            ))
        };
        let found = &with_count(96)["sites"][0]["awaits"];
        assert_eq!((&found["barrier"], &found["count"]), (&json!(3), &json!(96)), "{}", stage.name);
        assert_eq!(findings(&with_count(96)), ["barrier_count proved"]);
        assert_eq!(findings(&with_count(64)), ["no_hang_evident likely"]);
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn a_debug_build_computes_a_barriers_number_from_constants() {
    let stage = Stage::build(&Toolkit::newest(), WAITS, "sm_90a", "-G");
    let k = stage.kernel("split_warp").unwrap();
    let barrier = k.find("split_warp_barrier", "BAR");
    // The answer comes from the code, as it must for a transcript, and not from this register.
    let thread = k.at(barrier).with_register(k.register(barrier, "R", 0).unwrap(), 96 << 16 | 3);
    let grid = k.grid(1, 64).resident(1, |_, _| Some(thread.clone()));
    let found = awaits(&Dump::of(stage.module.clone(), grid));
    assert_eq!((&found["barrier"], &found["count"]), (&json!(0), &Value::Null));
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn the_register_budget_shows_its_sum() {
    let stage = hopper();
    let k = stage.kernel("greedy").unwrap();
    assert_eq!(stage.module.registers_of("greedy"), 168);
    let spin = k.spin("greedy", "USETMAXREG");
    let grid = k.grid(1, 384).resident(1, |_, thread| {
        Some(if thread < 128 { k.held("greedy_barrier", "BAR") } else { k.spinning(&spin, 0) })
    });
    let snapshot = analyse(&Dump::of(stage.module.clone(), grid));
    assert_eq!(findings(&snapshot), ["register_budget proved"]);
    assert_eq!(snapshot["sites"][0]["awaits"]["registers"], 240);
    for sum in ["256 x 240 asked for + 128 x 40 held = 66560", "384 x 168 = 64512"] {
        assert!(digest(&snapshot).contains(sum), "{}", digest(&snapshot));
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn a_build_without_lines_gets_the_suspects_line_from_its_twin() {
    let (twin, sandbox) = (hopper(), crate::sandbox());
    let plain = Toolkit::newest().build(&[WAITS], &["-cubin", "-arch=sm_90a"], "hang.cubin");
    let module = pcmap_testkit::dump::Module::load(
        &std::fs::read(plain).unwrap(),
        pcmap_testkit::hang::stage::BASE,
    );
    let poll = module.address_of("flag_poll")
        + twin.kernel("flag_poll").unwrap().spin("flag_poll", "LDG").end();
    let grid = Grid::new(&module, "flag_poll", [1; 3], [1; 3])
        .resident(1, |_, _| Some(pcmap_testkit::dump::Thread::at(poll)));
    Dump::of(module, grid).write(&sandbox.path("core"));
    sandbox
        .run(&["hang", "core", "--no-tools"])
        .exits(0)
        .prints("a poll of `ready`")
        .prints("-lineinfo");
    let run = sandbox.run(&[
        "hang",
        "core",
        "--json",
        "--no-tools",
        "--with",
        twin.cubin.to_str().unwrap(),
    ]);
    let location = &crate::snapshot_of(&run.exits(0))["sites"][0]["location"];
    assert_eq!(location["source"]["basis"], "identical_twin");
    assert_eq!(crate::lines(location), [twin.line("flag_poll")]);
}
