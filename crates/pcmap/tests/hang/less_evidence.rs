//! Code that is harder to follow, or not understood, gets less said of it and nothing else.

use pcmap_testkit::Toolkit;
use pcmap_testkit::dump::{Device, Dump, Module};
use pcmap_testkit::hang::stage::{BASE, Stage, WAITS, loop_around};
use serde_json::json;

use crate::{analyse, digest, findings, hex, list, sandbox};

const PROTOCOLS: &str = "tests/kernels/hang/cases/protocols.cu";
const PASCAL: &str = "tests/kernels/hang/cases/pascal.cu";
const COUNTS: u64 = 0x7f10_0000_0000;

fn stage(toolkit: &Toolkit, source: &'static str, flags: &[&str]) -> Stage {
    let flags = [&["-O3", "-std=c++17", "-w", "-cubin"], flags].concat();
    Stage::of_cubin(toolkit, source, toolkit.build(&[source], &flags, "hang.cubin"))
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn a_barrier_in_a_separately_compiled_function_is_followed_to_its_argument() {
    let flags = ["-lineinfo", "-arch=sm_90a", "-rdc=true", "-dlink"];
    let stage = stage(&Toolkit::newest(), PROTOCOLS, &flags);
    let [kernel, meet] = ["too_manyILb1E", "_Z4meet"].map(|name| stage.kernel_like(name));
    let swap = meet.function.instructions.iter().rfind(|it| it.text.contains(".CAS")).unwrap();
    let spin = loop_around(meet.function, swap.offset).unwrap();
    let back = kernel.entry() + kernel.next(0, "CALL") + 16;
    let mut grid = kernel.grid(9, 1024).resident(4, |block, thread| {
        let thread = match thread {
            0 => meet.spinning(&spin, block),
            1..32 => meet.syncing(*spin.end()),
            _ => meet.held_at(meet.next(*spin.end(), "BAR")),
        };
        Some(thread.returning_to(back))
    });
    grid.parameters = [COUNTS, COUNTS + 0x1000].map(u64::to_le_bytes).concat();
    let snapshot = analyse(&Dump::of(stage.module.clone(), grid));
    assert_eq!(findings(&snapshot), ["grid_not_resident likely"], "{}", digest(&snapshot));
    let poll = &snapshot["sites"][0];
    assert_eq!(poll["awaits"]["argument"], json!({"index": 0, "offset": "0x8"}));
    assert_eq!(hex(&poll["awaits"]["address"]), COUNTS + 8);
    let [releaser] = list(poll, "released_by") else { panic!("{}", poll["released_by"]) };
    assert_eq!(releaser["threads"], "not_started");
    assert_eq!(hex(&releaser["location"]["offset"]), meet.next(0, "ATOMG|ATOM|RED|REDG"));
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn a_build_with_no_lines_gets_the_same_graph_with_instructions() {
    let (lined, toolkit) =
        (Stage::build(&Toolkit::newest(), WAITS, "sm_90a", "-lineinfo"), Toolkit::newest());
    let plain = toolkit.build(&[WAITS], &["-cubin", "-arch=sm_90a"], "hang.cubin");
    let k = lined.kernel("relax").unwrap();
    let spin = k.spin("grid_wait", "LDG");
    let grid = k.grid(100, 1).resident(2, |block, _| Some(k.spinning(&spin, block)));
    let module = Module::load(&std::fs::read(plain).unwrap(), BASE);
    assert_eq!(module.address_of("relax"), k.entry());
    let snapshot = analyse(&Dump::of(module, grid));
    assert_eq!(findings(&snapshot), ["grid_not_resident likely"]);
    let add = k.function.at(k.next(0, "REDG|RED")).unwrap();
    let named = format!("relax+{:#x} (`{}`)", add.offset, add.text);
    assert!(
        snapshot["findings"][0]["evidence"].to_string().contains(&named),
        "{}",
        digest(&snapshot)
    );
}

#[test]
fn an_unknown_instruction_in_a_loop_gives_no_verdict() {
    let stage = Stage::committed(WAITS, "sm_100a");
    let k = stage.kernel("chase").unwrap();
    let load = k.find("chase", "LDG");
    let grid =
        k.grid(9, 32).resident(1, |_, _| Some(k.at(*loop_around(k.function, load).unwrap().end())));
    let known = analyse(&Dump::of(stage.module.clone(), grid.clone()));
    assert_eq!(findings(&known), ["no_hang_evident possible"]);

    let mut cubin = std::fs::read(&stage.cubin).unwrap();
    let code = pcmap_testkit::dump::section_of(&cubin, ".text.chase");
    // No load has this bit.
    cubin[code.start + load as usize + 12] ^= 0x10;
    let snapshot = analyse(&Dump::of(Module::load(&cubin, BASE), grid));
    assert_eq!(findings(&snapshot), ["no_verdict possible"], "{}", digest(&snapshot));
    assert_eq!(snapshot["sites"][0]["wait"], "unknown");
}

#[test]
#[ignore = "needs several CUDA toolkits"]
fn before_sm_70_waits_are_unknown_and_have_the_librarys_lines() {
    let toolkit = Toolkit::all().remove(0);
    let stage = stage(&toolkit, PASCAL, &["-lineinfo", "-arch=sm_60"]);
    let k = stage.kernel_like("rounds");
    let barriers = Vec::from_iter(k.function.instructions.iter().filter(|it| it.opcode() == "BAR"));
    let grid = k
        .grid(128, 128)
        .resident(112, |block, _| Some(k.at(barriers[1 + block as usize % 2].offset)));
    let mut device = Device::new(vec![stage.module.clone()], vec![grid]);
    device.sms = 56;
    let (sandbox, dump) = (sandbox(), Dump::of_devices(vec![device]));
    let snapshot = analyse(&dump);
    assert_eq!(findings(&snapshot), ["no_verdict possible"]);
    assert!(list(&snapshot, "sites").iter().all(|site| site["wait"] == "unknown"));

    dump.write(&sandbox.path("core"));
    let mut command = sandbox.command(&["hang", "core"]);
    let text = pcmap_testkit::stdout_of(command.env("CUDA_HOME", &toolkit.root));
    let rows = Vec::from_iter(
        text.lines().filter(|row| row.contains("unknown") && row.contains("pascal.cu:5")),
    );
    assert_eq!(rows.iter().filter(|row| row.contains("grid_barrier.cuh:")).count(), 2, "{text}");
    assert!(!text.contains("nothing") && !text.contains("nvdisasm"), "{text}");
}
