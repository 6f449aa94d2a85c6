//! The launch's arguments, in JSON, in the heading and on the page.

use std::fs;

use pcmap_testkit::Toolkit;
use pcmap_testkit::dump::{Dump, Grid, Module, Thread};
use serde_json::{Value, json};

use crate::{analyse, sandbox};

const POINTER: u64 = 0x7f3a_7200_0000;
const TYPED: &str = "_Z5typed4MeshPKddifbys4Mode";

fn module(arch: &str) -> Module {
    let flags = ["-cubin", &format!("-arch={arch}")];
    let built = Toolkit::newest().build(&["tests/kernels/hang/arguments.cu"], &flags, "a.cubin");
    Module::load(&fs::read(built).unwrap(), 0x7f3a_5d2b_0000)
}

/// Lays the arguments out as C does. The padding is not zero, so that it shows if it is read.
fn launch(module: &Module, kernel: &str, arguments: &[&[u8]]) -> Dump {
    let mut parameters = Vec::new();
    for bytes in arguments {
        parameters.resize(parameters.len().next_multiple_of(bytes.len().min(8)), 0xee);
        parameters.extend(*bytes);
    }
    let grid = Grid::new(module, kernel, [4, 1, 1], [32, 1, 1])
        .resident(1, |_, _| Some(Thread::at(module.address_of(kernel))));
    Dump::of(module.clone(), Grid { parameters, ..grid })
}

fn typed(module: &Module, pointer: u64) -> Dump {
    let arguments: [&[u8]; 9] = [
        &[pointer, 7, 1].map(u64::to_le_bytes).concat(),
        &pointer.to_le_bytes(),
        &0.01f64.to_le_bytes(),
        &1000i32.to_le_bytes(),
        &1e-20f32.to_le_bytes(),
        &[1],
        &u64::MAX.to_le_bytes(),
        &(-3i16).to_le_bytes(),
        &0i32.to_le_bytes(),
    ];
    launch(module, TYPED, &arguments)
}

/// From the dump's summary, and checked to be on its page too.
fn heading(dump: &Dump) -> String {
    let sandbox = sandbox();
    dump.write(&sandbox.path("core"));
    let summary = sandbox.run(&["hang", "core", "--json", "--no-tools"]).documents().remove(0);
    fs::write(sandbox.path("summary"), summary.to_string()).unwrap();
    let text = sandbox.run(&["hang", "summary", "--html", "page"]).exits(0).stdout;
    let heading = text.split_once(">>>").unwrap().1.split("   ").next().unwrap().to_owned();
    let page = fs::read_to_string(sandbox.path("page")).unwrap();
    assert!(page.contains(&format!("&gt;&gt;&gt;{heading}")), "{heading}");
    heading
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn arguments_are_typed_by_the_mangled_name() {
    for arch in ["sm_80", "sm_90", "sm_120"] {
        let dump = typed(&module(arch), POINTER);
        assert_eq!(
            heading(&dump),
            "({…}, 0x7f3a72000000, 0.01, 1000, 1e-20, true, 18446744073709551615, -3, 0x0)"
        );
        let arguments = &analyse(&dump)["grids"][0]["arguments"];
        let mesh = "0x1000000000000000700007f3a72000000";
        assert_eq!(arguments[0], json!({"size": 24, "value": mesh, "type": "Mesh"}));
        assert_eq!(arguments[3], json!({"size": 4, "value": "0x3e8", "type": "int"}));
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn what_the_name_or_the_dump_does_not_tell_is_not_guessed() {
    let (module, pointer) = (module("sm_90"), &POINTER.to_le_bytes()[..]);
    let cases: [(&str, &[&[u8]], &str); 6] = [
        ("unmangled", &[pointer, &1f32.to_le_bytes()], "(0x7f3a72000000, 0x3f800000)"),
        ("unmangled", &[pointer], "(0x7f3a72000000, ?)"),
        ("unmangled", &[], ""),
        ("_Z6valuesIJdiEEvDpT_", &[&2.5f64.to_le_bytes(), &[0xff; 4]], "(2.5, -1)"),
        ("_Z8pointersIJdiEEvDpPT_", &[pointer, pointer], "(0x7f3a72000000, 0x7f3a72000000)"),
        ("_Z4nonev", &[], "()"),
    ];
    for (kernel, arguments, expected) in cases {
        assert_eq!(heading(&launch(&module, kernel, arguments)), expected, "{kernel}");
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn a_large_argument_stays_out_of_the_summary() {
    let arguments = [&[0x5a; 4000][..], &POINTER.to_le_bytes()];
    let dump = launch(&module("sm_90"), "_Z5large5TableIiLi1000EEPi", &arguments);
    let expected = json!([
        {"size": 4000, "value": Value::Null, "type": "Table"},
        {"size": 8, "value": "0x7f3a72000000", "type": "int*"},
    ]);
    assert_eq!(analyse(&dump)["grids"][0]["arguments"], expected);
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn ranks_with_other_pointers_are_alike() {
    let (module, sandbox) = (module("sm_90"), sandbox());
    let ranks = ["rank0", "rank1", "rank2", "rank3"];
    for (rank, pointer) in ranks.iter().zip([POINTER, POINTER, POINTER, POINTER << 1]) {
        typed(&module, pointer).write(&sandbox.path(rank));
    }
    let run = sandbox.run(&[&["hang", "--json", "--no-tools"][..], &ranks].concat());
    let report = &run.documents()[0];
    assert_eq!(report["groups"][0]["labels"], json!(ranks));
    assert_eq!(report["snapshots"][3]["grids"][0]["arguments"][1]["value"], "0xfe74e4000000");
}
