//! Saved listings, `.fatbin.c`, folders and bare PTX as the BINARY.

use std::fs;
use std::path::Path;

use pcmap_testkit::dump::Module;
use pcmap_testkit::{Sandbox, Toolkit, fixture, repo, stdout_of};
use serde_json::{Value, json};

use crate::{BASIC, Run, SPIN, TWO_ARCHS, check, hex, matches, place, run, sandbox};

/// A folder with these files.
pub fn folder(files: &[(&str, &[u8])]) -> Sandbox {
    let folder = sandbox();
    files.iter().for_each(|(name, content)| drop(folder.write(name, content)));
    folder
}

pub fn on(command: &str, binary: &Path, more: &[&str]) -> Run {
    run(&[&[command, binary.to_str().unwrap(), "--json"], more].concat(), "")
}

fn on_content(command: &str, content: &[u8], more: &[&str]) -> Run {
    on(command, &folder(&[("saved", content)]).path("saved"), more)
}

/// Each image's architecture and kind, with its functions' names and instruction counts.
fn outline(listed: &Run) -> Vec<Value> {
    assert_eq!(listed.status, 0, "{}", listed.stderr);
    let image = |image: &Value| {
        let functions = image["functions"].as_array().unwrap().iter();
        let functions = functions
            .map(|it| json!([it["name"], it["is_kernel"], it["instructions"], it["padding"]]));
        let mut functions: Vec<_> = functions.collect();
        functions.sort_by_key(Value::to_string);
        json!([image["arch"], image["kind"], functions])
    };
    listed.documents()[0]["images"].as_array().unwrap().iter().map(image).collect()
}

#[test]
fn old_layouts_give_their_offsets_and_instructions() {
    for (name, arch, count, padding, offset, text) in [
        ("tesla", "sm_10", 12, 0, "0x34", "MOV32 R2, g [0x5]"),
        ("fermi", "sm_20", 12, 0, "0x28", "@P0 EXIT"),
        ("fermi-cuda4", "sm_20", 12, 0, "0x40", "FMUL R0, R0, c [0x0] [0x24]"),
        ("maxwell", "sm_50", 15, 3, "0x68", "BAR.SYNC 0x0"),
    ] {
        let saved = fs::read_to_string(fixture(&format!("listings/{name}.sass"))).unwrap();
        let quoted: String =
            saved.lines().map(|line| format!("> {}\r\n", line.replace('\t', "\u{a0}"))).collect();
        let utf16 = pcmap_testkit::utf16(&saved, u16::to_le_bytes);
        let only_cr = saved.replace('\n', "\r");
        let later_cr = format!("\n{only_cr}");
        let texts = [&saved, &quoted, &only_cr, &later_cr].map(|text| text.as_bytes());
        for content in texts.into_iter().chain([&utf16[..]]) {
            let expected = json!([arch, "cubin", [["_Z5scalePffi", true, count, padding]]]);
            assert_eq!(outline(&on_content("list", content, &[])), [expected], "{name}");
            let answer = on_content("map", content, &[offset, "--no-tools"]).documents().remove(0);
            let [only] = matches(&answer) else { panic!("{answer}") };
            assert_eq!((&only["offset"], &only["sass"]["text"]), (&offset.into(), &text.into()));
        }
    }
    let at = |name: &str, pc| {
        place(&matches(&on("map", &fixture(name), &[pc, "--no-tools"]).documents()[0])[0])
    };
    assert_eq!(at("listings/tesla.sass", "0x3c"), "scale+0x38", "inside a long instruction");
    assert_eq!(at("listings/maxwell.sass", "0x20"), "scale+0x28", "a control word");
}

#[test]
fn a_window_is_found_in_an_old_listing() {
    let log = "0x2a5f0030: IADD32 R0, g [0x4], R0\n0x2a5f0034: MOV32 R2, g [0x5]\n0x2a5f0038: GLD.U32 R1, global14 [R0]";
    check(
        "tests/fixtures/listings/tesla.sass",
        log,
        &["1: scale+0x30", "2: scale+0x34", "3: scale+0x38"],
    );
}

#[test]
fn a_listings_lines_end_at_each_routine() {
    let listing = r#"
.text.k:
	//## File "/src/k.cu", line 7
	//## File ".nv_debug_ptx_txt", line 30
        /*0000*/ EXIT ;
$k$__internal_accurate_pow:
	//## File ".nv_debug_ptx_txt", line 50
        /*0010*/ RET.REL.NODEC R2 `(k) ;
$k$callee:
	//## File "/src/k.cu", line 2
	//## File ".nv_debug_ptx_txt", line 10
        /*0020*/ RET.REL.NODEC R2 `(k) ;
$__internal_0_$__cuda_sm3x_div_rn_noftz_f32_slowpath:
        /*0030*/ RET.REL.NODEC R2 `(k) ;
"#;
    let pcs = ["0x0", "0x10", "0x20", "0x30", "--no-tools"];
    let answers = on_content("map", listing.as_bytes(), &pcs).documents();
    let lines = answers.iter().map(|answer| &matches(answer)[0]);
    let lines: Vec<_> = lines.map(|it| (crate::line_of(it), it["ptx"]["line"].as_u64())).collect();
    assert_eq!(lines, [(Some(7), Some(30)), (None, Some(50)), (Some(2), Some(10)), (None, None)]);
}

#[test]
fn an_excerpt_answers_for_its_rows_only() {
    let excerpt = b"/*01e0*/ LDG.E R0, [R6.64] ;\n/*01f0*/ YIELD ;\n...\n/*0290*/ EXIT ;\n";
    let answers =
        on_content("map", excerpt, &["0x1f0", "0x200", "unnamed+0x10", "--no-tools"]).documents();
    let only = &matches(&answers[0])[0];
    assert_eq!(
        (&only["sass"]["opcode"], &only["notes"][0]["kind"]),
        (&"YIELD".into(), &"arch_unknown".into())
    );
    for answer in &answers[1..] {
        assert_eq!((matches(answer).len(), &answer["notes"][0]["kind"]), (0, &"not_listed".into()));
    }
}

#[test]
fn a_broken_listing_is_refused_with_its_cause() {
    for (content, cause) in [
        ("/*0010*/ YIELD ;\n/*0000*/ EXIT ;\n", "the row at 0x0 follows the one at 0x10"),
        ("/*0000*/ YIELD ;\n/*fffffffffffffff0*/ EXIT ;\n", "past pcmap's limit"),
    ] {
        let outcome = on_content("map", content.as_bytes(), &["0x0"]);
        assert!(outcome.status == 2 && outcome.stderr.contains(cause), "{}", outcome.stderr);
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn real_listings_say_what_their_binaries_say() {
    for toolkit in Toolkit::all() {
        let arch = if toolkit.release < (12, 8) { "-arch=sm_52" } else { "-arch=sm_90a" };
        let cubin = toolkit.build(
            &["tests/kernels/map/basic.cu"],
            &["-cubin", "-lineinfo", arch],
            "b.cubin",
        );
        let cuda = ["--cuda", toolkit.root.to_str().unwrap()];
        let key = |row: &Value| (row["kernel"].to_string(), hex(&row["offset"]));
        let rows = |run: Run| {
            let mut rows = run.documents();
            rows.sort_by_key(key);
            rows
        };
        let truth = rows(on("disasm", &cubin, &cuda));
        for (tool, flags) in [
            ("cuobjdump", &["-sass"][..]),
            ("nvdisasm", &[]),
            ("nvdisasm", &["-c", "-hex", "-gi"]),
            ("nvdisasm", &["-gp"]),
        ] {
            let saved = stdout_of(toolkit.command(tool).args(flags).arg(&cubin));
            assert_eq!(
                outline(&on_content("list", saved.as_bytes(), &[])),
                outline(&on("list", &cubin, &[]))
            );
            let listed = rows(on_content("disasm", saved.as_bytes(), &["--no-tools"]));
            assert_eq!(listed.len(), truth.len());
            for (ours, theirs) in listed.iter().zip(&truth) {
                let agree = |pointer: &str| {
                    assert_eq!(
                        ours.pointer(pointer),
                        theirs.pointer(pointer),
                        "{tool} {flags:?}: {ours}"
                    )
                };
                ["/kernel", "/offset", "/sass/opcode", "/sass/guard"].into_iter().for_each(agree);
                if tool == "cuobjdump" || ours["sass"]["opcode"] == "CALL" {
                    agree("/sass/text");
                }
                if tool == "nvdisasm" {
                    agree("/function");
                }
                let is_padding =
                    ["NOP", "BRA"].iter().any(|opcode| ours["sass"]["opcode"] == *opcode);
                if flags.contains(&"-gi") && !is_padding {
                    agree("/source/frames/0/line");
                    // Only the cubin shows where ptxas kept the file of the row before.
                    if ours["source"]["basis"] != "inferred" {
                        agree("/source/frames/0/file");
                    }
                }
                if flags.contains(&"-gp") && !is_padding && !theirs["source"].is_null() {
                    agree("/ptx/line");
                }
            }
        }
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn a_listing_has_exact_twins_its_own_ptx_and_load_addresses() {
    let toolkit = Toolkit::newest();
    let source = ["examples/spin.cu"];
    let program = toolkit.build(&source, &["-fatbin", "-lineinfo", "-arch=sm_90"], "spin.fatbin");
    let saved = |flags: &[&str]| stdout_of(toolkit.command("cuobjdump").args(flags).arg(&program));
    let ask = |run: Run| matches(&run.documents()[0])[0].clone();
    let truth = ask(on("map", &program, &["0x1e0", "--no-tools"]));
    let cuda = toolkit.root.to_str().unwrap();
    for (flags, more) in [
        (&["-sass"][..], ["--with", program.to_str().unwrap()]),
        (&["-sass", "-ptx"], ["--cuda", cuda]),
    ] {
        let found = ask(on_content("map", saved(flags).as_bytes(), &["0x1e0", more[0], more[1]]));
        assert_eq!(found["source"]["basis"], "identical_twin", "{found}");
        assert_eq!(found["source"]["frames"], truth["source"]["frames"]);
        assert_eq!(found["ptx"]["line"], truth["ptx"]["line"]);
    }

    let cubin = toolkit.build(&source, &["-cubin", "-arch=sm_90"], "spin.cubin");
    let module = Module::load(&fs::read(cubin).unwrap(), 0x7f3a_5d2b_0000);
    let relocated = folder(&[("image", &module.relocated)]);
    let saved = stdout_of(toolkit.command("nvdisasm").arg(relocated.path("image")));
    let pc = format!("{:#x}", module.address_of("_Z5relaxPfPKfi") + 0x1e0);
    assert_eq!(place(&ask(on_content("map", saved.as_bytes(), &[&pc]))), "relax+0x1e0");
}

fn words(bytes: &[u8]) -> impl Iterator<Item = String> {
    let word =
        |chunk: &[u8]| chunk.iter().rev().fold(0_u64, |word, &byte| word << 8 | u64::from(byte));
    bytes.chunks(8).map(move |chunk| format!("{:#018x}", word(chunk)))
}

/// As nvcc wrote it around 2010, and wrapped as a forum does.
fn old_array(name: &str, bytes: &[u8]) -> String {
    let words = words(bytes).map(|word| word + "ull").collect::<Vec<_>>().join(",");
    let lines: Vec<_> = words.as_bytes().chunks(77).map(String::from_utf8_lossy).collect();
    format!(
        "static const unsigned long long __deviceText_${name}$[] = {{\n{}\n}};\n",
        lines.join("\n")
    )
}

/// A cubin of today's, with the header of the old ABI and another architecture.
fn old_cubin(number: u8) -> Vec<u8> {
    let mut cubin = fs::read(fixture("map/basic.sm_52.cubin")).unwrap();
    (cubin[8], cubin[48]) = (3, number);
    cubin
}

#[test]
fn an_old_fatbin_c_lists_its_true_instruction_counts() {
    let ptx = fs::read(fixture("listings/scale.ptx")).unwrap();
    // Tesla's lowest bit marks an instruction of 8 bytes: here 4 long ones and 24 short ones.
    let mut tesla = old_cubin(13);
    let hidden = [
        0x001f_c800_fe20_07f6_u64,
        0x4c98_0780_0087_0001,
        0x4c98_0780_0507_0002,
        0x4c98_0780_0517_0003,
        0x001f_bc20_fe20_07b2,
    ];
    let hidden: Vec<u8> = hidden.into_iter().flat_map(u64::to_le_bytes).collect();
    let start = tesla.windows(hidden.len()).position(|code| code == hidden).unwrap();
    tesla[start..][..0x80].fill(0);
    tesla[start..][..0x20].fill(1);
    let arrays =
        [("compute_10", ptx), ("sm_13", tesla), ("sm_20", old_cubin(20)), ("sm_35", old_cubin(35))];
    let mut source: String = arrays.iter().map(|(name, bytes)| old_array(name, bytes)).collect();
    source +=
        "static __cudaFatCudaBinary __fatDeviceText = {0x1ee55a01,0x00000004,(char*)\"x\"};\n";

    // `hidden` has 0x80 bytes: 16 words, of which Kepler spends 2 on scheduling.
    let counts = outline(&on_content("list", source.as_bytes(), &["--kernel", "hidden"]));
    let counts: Vec<_> = counts.iter().map(|image| json!([image[0], image[2][0][2]])).collect();
    assert_eq!(counts, [json!(["sm_13", 28]), json!(["sm_20", 16]), json!(["sm_35", 14])]);
    assert_eq!(outline(&on_content("list", source.as_bytes(), &[]))[0][1], "ptx");

    let broken = on_content(
        "list",
        old_array("sm_20", &old_cubin(20)).replacen(",0x0", ",0xg", 1).as_bytes(),
        &[],
    );
    assert!(broken.status == 2 && broken.stderr.contains("is not a number"), "{}", broken.stderr);
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn a_keep_folder_and_its_fatbin_c_hold_the_objects_code_once() {
    for toolkit in Toolkit::all() {
        let object = toolkit.build(
            &["examples/spin.cu"],
            &["-keep", "-c", "-lineinfo", "-arch=sm_80"],
            "spin.o",
        );
        let (kept, expected) = (object.parent().unwrap(), outline(&on("list", &object, &[])));
        assert_eq!(outline(&on("list", &kept.join("spin.fatbin.c"), &[])), expected);
        let count = pcmap_testkit::oracle::sass(&toolkit, &object)[0].instructions.len();
        assert!(expected.iter().any(|image| image[2][0][2] == count), "{expected:?}");
        let answer = on("map", kept, &["0x100", "--no-tools"]).documents().remove(0);
        let truth = on("map", &object, &["0x100", "--no-tools"]).documents().remove(0);
        assert_eq!(
            (matches(&answer).len(), &matches(&answer)[0]["source"]),
            (1, &matches(&truth)[0]["source"])
        );
    }
}

#[test]
fn a_folder_is_searched_past_copies_noise_and_damage() {
    let read = |path| fs::read(repo(path)).unwrap();
    let (spin, basic) = (read(SPIN), read(BASIC));
    let package = folder(&[
        ("lib/_C.so", &spin),
        ("lib/copy.so", &spin),
        ("cache/1f/kernel.cubin", &basic),
        ("cache/2e/cut.cubin", &basic[..2000]),
        ("cache/1f/kernel.sass", b"Function : _Z6callerPi\n/*0000*/ EXIT ;\n"),
        ("cache/1f/kernel.ptx", &read("tests/fixtures/listings/scale.ptx")),
        ("__init__.py", b"import os\n"),
        ("empty", b""),
    ]);
    let outcome = on("map", &package.path(""), &["relax+0x1e0", "caller+0x0", "--no-tools"]);
    let images: Vec<Vec<_>> = (outcome.documents().iter())
        .map(|answer| matches(answer).iter().map(|it| it["image"]["name"].to_string()).collect())
        .collect();
    assert_eq!(images, [["\"lib/_C.so:spin.sm_90.cubin\""], ["\"cache/1f/kernel.cubin\""]]);
    assert!(outcome.stderr.contains("cache/2e/cut.cubin"), "{}", outcome.stderr);
    let empty = on("list", &folder(&[]).path(""), &[]);
    assert!(
        empty.status == 2 && empty.stderr.contains("the folder has no files"),
        "{}",
        empty.stderr
    );
}

#[test]
fn a_folder_may_have_more_files_than_can_be_open_and_may_change() {
    let cubin = fs::read(fixture("dump/pull.sm_90.cubin")).unwrap();
    let names: Vec<_> = (0..200).map(|index| format!("{index}/k.cubin")).collect();
    let cache = folder(&names.iter().map(|name| (name.as_str(), &*cubin)).collect::<Vec<_>>());
    let ask = |pc: &str| {
        let mut shell = cache.program("sh");
        shell.args([
            "-c",
            "ulimit -n 64 && exec \"$@\"",
            "sh",
            env!("CARGO_BIN_EXE_pcmap"),
            "--no-tools",
        ]);
        shell.arg(cache.path("")).arg(pc).env("RAYON_NUM_THREADS", "4");
        shell.output().unwrap().status.code()
    };
    assert_eq!((ask("pull+0x10"), ask("caller+0x10")), (Some(0), Some(1)));
    fs::copy(repo(TWO_ARCHS), cache.path("7/k.cubin")).unwrap();
    assert_eq!(ask("caller+0x10"), Some(0), "the cached answer no longer holds");
}

#[test]
fn bare_ptx_is_listed() {
    let expected = json!(["sm_10", "ptx", [["_Z5scalePffi", true, null, null]]]);
    assert_eq!(outline(&on("list", &fixture("listings/scale.ptx"), &[])), [expected]);
}

#[test]
fn ptx_gives_the_same_lines_however_it_was_saved() {
    let ptx = fs::read_to_string(fixture("listings/scale.ptx")).unwrap();
    let located = |content: &[u8]| {
        let saved = folder(&[("scale.ptx", content)]);
        let path = saved.path("scale.ptx");
        let flags = ["0x38", "--no-tools", "--with", path.to_str().unwrap()];
        let answer = on("map", &fixture("listings/fermi.sass"), &flags).documents().remove(0);
        (crate::line_of(&matches(&answer)[0]), matches(&answer)[0]["ptx"]["line"].as_u64())
    };
    let expected = located(ptx.as_bytes());
    assert!(expected.0 == Some(5) && expected.1.is_some(), "{expected:?}");
    for text in [ptx.replace('\n', "\r"), ptx.replace('\n', "\r\n"), format!("\u{feff}{ptx}")] {
        assert_eq!(located(text.as_bytes()), expected);
    }
    assert_eq!(located(&pcmap_testkit::utf16(&ptx, u16::to_le_bytes)), expected);
}
