//! Every instruction of real builds, against cuobjdump and nvdisasm.

use std::path::Path;

use pcmap_testkit::agreement::Compared;
use pcmap_testkit::{Toolkit, oracle, stdout_of};

use crate::{chain, first_load, images, instructions, planted};

const ARCHS: [&str; 5] = ["sm_75", "sm_80", "sm_90", "sm_100", "sm_120"];

/// Builds a cubin with every toolkit for every architecture, and compares all of each.
fn check(sources: &[&str], flags: &[&str], also: impl Fn(&str)) {
    let sources: Vec<_> = sources.iter().map(|name| format!("tests/kernels/map/{name}")).collect();
    let sources: Vec<_> = sources.iter().map(String::as_str).collect();
    let mut compared = Compared::default();
    for toolkit in Toolkit::all() {
        for arch in ARCHS.into_iter().filter(|arch| toolkit.supports(arch)) {
            println!("{} {arch}", toolkit.name());
            let all_flags = [flags, &["-cubin", "-arch", arch]].concat();
            let cubin = toolkit.build(&sources, &all_flags, "out.cubin");
            compare(&toolkit, &cubin, !flags.contains(&"-G"), &mut compared);
            also(cubin.to_str().unwrap());
        }
    }
    assert!(compared.source_lines > 0 && compared.ptx_lines > 0);
    assert_eq!(compared.whole_chains > 0, !flags.contains(&"-G"));
    // Not `println!`, which the test harness would hide.
    let report = format!("{sources:?} {flags:?}: {compared:?}\n");
    std::io::Write::write_all(&mut std::io::stderr(), report.as_bytes()).unwrap();
}

fn compare(toolkit: &Toolkit, cubin: &Path, has_chains: bool, compared: &mut Compared) {
    let ours = instructions(cubin.to_str().unwrap(), &[]);
    compared.sass(&ours, &oracle::sass(toolkit, cubin));
    compared.source(&ours, &oracle::annotations(toolkit, cubin, "-gi"), has_chains);
    compared.ptx(&ours, &oracle::annotations(toolkit, cubin, "-gp"));
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn templates_inlining_and_callees_agree_with_nvdisasm() {
    check(&["basic.cu"], &["-lineinfo"], |_| {});
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn a_chain_of_twenty_frames_agrees_with_nvdisasm() {
    check(&["deep.cu"], &["-lineinfo"], |cubin| {
        let deepest = instructions(cubin, &[]).iter().map(chain).max_by_key(Vec::len).unwrap();
        assert_eq!(deepest, (5..=24).map(|line| format!("deep.cu:{line}")).collect::<Vec<_>>());
    });
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn toolkit_headers_agree_with_nvdisasm() {
    check(&["headers.cu"], &["-lineinfo"], |cubin| {
        let locations = instructions(cubin, &["--kernel", "block_sums"]);
        let shuffle = locations.iter().find(|it| it["sass"]["opcode"] == "SHFL").unwrap();
        let user_frame = shuffle["source"]["user_frame"].as_u64().unwrap() as usize;
        assert!(user_frame > 2);
        assert_eq!(chain(shuffle)[user_frame], planted("scan"));

        let locations = instructions(cubin, &["--kernel", "tile_norm"]);
        let is_libdevice =
            |it: &&serde_json::Value| it["function"].to_string().contains("trig_reduction");
        let routine = locations.iter().find(is_libdevice).unwrap();
        assert!(crate::note(routine, "compiler_routine").unwrap().contains("(headers.cu:25)"));
    });
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn a_device_link_of_two_files_agrees_with_nvdisasm() {
    check(&["linked_main.cu", "linked_library.cu"], &["-lineinfo", "-rdc=true", "-dlink"], |_| {});
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn debug_builds_agree_with_nvdisasm_and_with_planted_chains() {
    check(&["basic.cu"], &["-G"], |cubin| {
        let locations = instructions(cubin, &["--kernel", "shallow"]);
        assert_eq!(chain(first_load(&locations)), ["level0", "level1", "shallow"].map(planted));
    });
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn host_files_list_the_images_that_cuobjdump_lists() {
    let sources = ["tests/kernels/map/linked_main.cu", "tests/kernels/map/linked_library.cu"];
    let archs = ["-gencode=arch=compute_80,code=sm_80", "-gencode=arch=compute_90a,code=sm_90a"];
    let kinds: [(&[&str], &[&str], &str); 4] = [
        (&["tests/kernels/map/basic.cu"], &["-Xlinker=-s"], "stripped"),
        (&["tests/kernels/map/basic.cu"], &["-shared", "-Xcompiler=-fPIC", "-lineinfo"], "lib.so"),
        (&sources, &["-lib", "-rdc=true"], "lib.a"),
        (&sources, &["-rdc=true", "-Xfatbin=-compress-all"], "linked"),
    ];
    for toolkit in Toolkit::all() {
        for (sources, flags, name) in kinds {
            let file = toolkit.build(sources, &[flags, &archs].concat(), name);
            let printed = stdout_of(toolkit.command("cuobjdump").arg("-lelf").arg(&file));
            let expected: Vec<_> =
                printed.lines().filter_map(|line| line.split_once(": ")).map(|it| it.1).collect();
            let mut ours = images(file.to_str().unwrap(), &[]);
            ours.retain(|image| image["kind"] == "cubin");
            assert_eq!(ours.len(), expected.len());
            for (image, expected) in ours.iter().zip(expected) {
                // 12.4's linker records the `a` only in the fatbin's header, which cuobjdump ignores.
                let lacks_suffix =
                    toolkit.release < (12, 9) && image["name"] == expected.replace("_90.", "_90a.");
                assert!(image["name"] == expected || lacks_suffix, "{image} is not {expected}");
            }
        }
    }
}
