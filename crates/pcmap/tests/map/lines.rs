//! Line tables and their traps, on committed builds.

use pcmap_testkit::agreement::offset_of;
use serde_json::Value;

use crate::{built, bytes_of, chain, field, first_load, instructions, note, planted, sandbox};

fn functions(location: &Value) -> Vec<&str> {
    field(location["source"]["frames"].as_array().unwrap(), "function")
}

#[test]
fn every_kind_of_build_has_the_planted_chain() {
    for (name, arch) in [
        ("basic.sm_80.cubin", "sm_80"),
        ("basic.sm_90.cubin", "sm_90"),
        ("lz4.fatbin", "sm_75"),
        ("lz4.fatbin", "sm_90a"),
        ("lz4.fatbin", "sm_100f"),
        ("zstd.fatbin", "sm_120"),
        ("debug.fatbin", "sm_90"),
    ] {
        let locations = instructions(&built(name), &["--kernel", "shallow", "--arch", arch]);
        let load = first_load(&locations);
        assert_eq!(chain(load), ["level0", "level1", "shallow"].map(planted), "{name} {arch}");
        assert_eq!(functions(load), ["level0(int volatile*)", "level1(int*)", "shallow(int*)"]);
        assert_eq!(load["image"]["arch"], arch);
        assert!(load["ptx"]["text"].as_str().unwrap().starts_with("ld.volatile"));
    }
}

#[test]
fn maxwell_has_offsets_and_lines_but_no_opcodes() {
    let locations = instructions(&built("basic.sm_52.cubin"), &["--kernel", "hidden"]);
    assert_eq!(field(&locations[..4], "offset"), ["0x8", "0x10", "0x18", "0x28"]);
    assert_eq!(chain(&locations[3]), ["level0", "hidden"].map(planted));
    assert!(locations[3]["sass"]["opcode"].is_null());
    assert!(note(&locations[3], "unknown_opcode").is_some());
}

#[test]
fn an_offset_after_a_callees_name_counts_from_the_callee() {
    let cubin = built("basic.sm_90.cubin");
    let locations = instructions(&cubin, &["--kernel", "caller"]);
    let start = locations.iter().position(|it| it["function"] != it["kernel"]).unwrap();
    let answer = sandbox().run(&[&cubin, "fetch+16", "--json", "--no-tools"]).documents();
    assert_eq!(answer[0]["matches"], Value::from(vec![locations[start + 1].clone()]));
    assert_eq!(chain(first_load(&locations[start..])), ["level0", "fetch"].map(planted));
}

#[test]
fn a_compiler_routine_has_no_line_and_names_its_call_site() {
    let locations = instructions(&built("basic.sm_90.cubin"), &["--kernel", "divide"]);
    let call = locations.iter().find(|it| it["sass"]["opcode"] == "CALL").unwrap();
    let start = locations.iter().position(|it| it["offset"] == call["sass"]["target"]).unwrap();
    for location in &locations[start..start + 50] {
        assert!(location["source"].is_null() && location["ptx"].is_null());
        let site = format!("called from +{:#x} ({})", offset_of(call), planted("divide"));
        assert!(note(location, "compiler_routine").unwrap().contains(&site));
    }
}

#[test]
fn a_name_that_ptxas_carried_over_from_another_function_is_dropped() {
    let mut dropped = 0;
    for location in instructions(&built("basic.sm_90.cubin"), &["--kernel", "one_line"]) {
        let names = ["first_of_two", "second_of_two", "pause"];
        for (position, name) in chain(&location).iter().zip(functions(&location)) {
            if let Some(truth) = names.iter().find(|name| planted(name) == *position) {
                assert!(name == "null" || name.starts_with(truth), "{name} at {position}");
                dropped += usize::from(name == "null");
            }
        }
    }
    assert!(dropped > 0, "the fixture no longer has the trap");
}

#[test]
fn a_link_keeps_each_objects_lines_and_no_other_objects_names() {
    let locations = instructions(&built("linked"), &["--kernel", "from_library"]);
    let load = first_load(&locations);
    assert_eq!(chain(load), ["library_helper", "from_library"].map(planted));
    assert_eq!(functions(load), ["null", "from_library(int*)"]);
    let locations = instructions(&built("linked"), &["--kernel", "linked"]);
    assert_eq!(chain(first_load(&locations)), ["level0", "level1", "linked_inline"].map(planted));
    sandbox().run(&[&built("linked"), "never_called+0", "--no-tools"]).exits(1);
}

#[test]
fn a_table_that_conda_padded_keeps_its_lines() {
    let mut cubin = bytes_of("basic.sm_90.cubin");
    let folder = b"/tmp/pcmap-map\0";
    let at = cubin.windows(folder.len()).position(|window| window == folder).unwrap();
    cubin[at..at + folder.len()].copy_from_slice(b"/opt/env\0\0\0\0\0\0\0");
    let sandbox = sandbox();
    let damaged = sandbox.write("installed.cubin", cubin);
    let ours = instructions(damaged.to_str().unwrap(), &[]);
    let sound = instructions(&built("basic.sm_90.cubin"), &[]);
    assert!(ours.iter().map(chain).eq(sound.iter().map(chain)));
    assert_eq!(ours[0]["source"]["frames"][0]["file"], "/opt/env/basic.cu");
    assert_eq!(ours[0]["image"]["id"], sound[0]["image"]["id"]);
    assert!(note(&ours[0], "repaired_line_table").is_some());
}

#[test]
fn the_reverse_question_gives_every_instruction_under_the_line() {
    let (cubin, line) = (built("basic.sm_90.cubin"), planted("level1"));
    let mut expected = instructions(&cubin, &[]);
    expected.retain(|location| chain(location).contains(&line));
    assert_eq!(expected.len(), 3);
    let answer = sandbox().run(&[&cubin, &line, "--json", "--no-tools"]).documents();
    assert_eq!(answer[0]["matches"], Value::from(expected));
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn callers_are_right_in_tables_that_ptxas_miscounted() {
    let mut repaired = 0;
    for toolkit in pcmap_testkit::Toolkit::all() {
        let flags = ["-cubin", "-lineinfo", "-arch=sm_90"];
        let cubin = toolkit.build(&["tests/kernels/map/miscounted.cu"], &flags, "out.cubin");
        let locations = instructions(cubin.to_str().unwrap(), &["--kernel", "late"]);
        let load = first_load(&locations);
        assert_eq!(chain(load), ["level0", "level1", "late"].map(planted));
        repaired += usize::from(note(load, "miscounted_line_table").is_some());
    }
    assert!(repaired > 0, "no toolkit has the trap any more");
}
