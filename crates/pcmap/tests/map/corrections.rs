//! Where the compiler's table is wrong. The truth is what the sources under `tests/kernels/lines`
//! say, and never the table.

use std::path::{Path, PathBuf};

use pcmap_testkit::agreement::{chain_of, offset_of, recorded_chain_of};
use pcmap_testkit::{Sandbox, Toolkit, oracle, repo, stdout_of, truth};
use serde_json::{Value, json};

use crate::{built, chain, instructions, note, planted, sandbox};

/// A cubin and its PTX, which is in another folder.
fn build(toolkit: &Toolkit, name: &str, arch: &str) -> [PathBuf; 2] {
    let flags = |phase| ["-O3", "-std=c++17", "-lineinfo", "-arch", arch, phase];
    let source = format!("tests/kernels/lines/{name}.cu");
    let ptx = toolkit.build(&[&source], &flags("-ptx"), "out.ptx");
    [toolkit.build(&[ptx.to_str().unwrap()], &flags("-cubin"), "out.cubin"), ptx]
}

/// Every instruction, from the bare cubin and then with its PTX.
fn both_ways([cubin, ptx]: &[PathBuf; 2]) -> [Vec<Value>; 2] {
    let cubin = cubin.to_str().unwrap();
    [instructions(cubin, &[]), instructions(cubin, &["--with", ptx.to_str().unwrap()])]
}

/// The lines in the kernel's own file, innermost first.
fn lines(chain: Vec<(PathBuf, u32)>) -> Vec<u32> {
    let is_own = |path: &Path| path.extension().is_some_and(|end| end == "cu" || end == "py");
    chain.into_iter().filter(|(path, _)| is_own(path)).map(|(_, line)| line).collect()
}

fn is_exact(location: &Value) -> bool {
    location["source"]["basis"] == "line_table"
}

fn with_opcode<'a>(locations: &'a [Value], opcode: &'a str) -> impl Iterator<Item = &'a Value> {
    locations.iter().filter(move |location| location["sass"]["opcode"] == opcode)
}

#[test]
fn a_yield_has_the_line_of_its_loop_and_the_loop_is_named() {
    let spin = repo("examples/spin");
    let ask =
        |flags: &[&str]| sandbox().run(&[&[spin.to_str().unwrap(), "--no-tools"], flags].concat());
    let location = ask(&["0x1f0", "--json"]).documents()[0]["matches"][0].clone();
    assert_eq!(location["sass"]["opcode"], "YIELD");
    assert_eq!((lines(chain_of(&location)), is_exact(&location)), (vec![12, 22], true));
    assert_eq!(lines(recorded_chain_of(&location)), [22]);
    assert!(location["ptx"]["text"].as_str().unwrap().contains("bra"));
    assert_eq!(location["loop"], json!({"start": "0x1e0", "end": "0x210", "poll": "0x1e0"}));
    ask(&["0x1f0"]).prints("In a loop from +0x1e0 to +0x210, which waits: it polls at +0x1e0.");
    assert!(ask(&["0x220", "--json"]).documents()[0]["matches"][0]["loop"].is_null());
}

#[test]
fn a_line_of_the_same_number_in_another_file_is_told_apart() {
    let locations = instructions(&built("basic.sm_90.cubin"), &["--kernel", "shallow"]);
    let address = with_opcode(&locations, "IMAD").next().unwrap();
    assert_eq!(chain(address), [planted("shallow")]);
    assert_eq!(recorded_chain_of(address).len(), 3, "the fixture no longer has the trap");
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn each_try_of_a_wait_and_its_loop_have_that_waits_callers() {
    let mut corrected = 0;
    for toolkit in Toolkit::all() {
        let built = build(&toolkit, "two_waits", "sm_90a");
        let truths = truth::of(&toolkit, &built[0], &built[1]).into_values().next().unwrap();
        for locations in both_ways(&built) {
            for wait in with_opcode(&locations, "SYNCS") {
                let expected =
                    Vec::from_iter(truths[&offset_of(wait)].chains[0].iter().map(|it| it.1));
                assert!(expected == [2, 6] || expected == [2, 9]);
                assert_eq!(
                    (lines(chain_of(wait)), is_exact(wait)),
                    (expected.clone(), true),
                    "{wait}"
                );
                corrected += usize::from(lines(recorded_chain_of(wait)) != expected);
                let polled = locations.iter().filter(|it| it["loop"]["poll"] == wait["offset"]);
                polled.for_each(|it| assert_eq!(lines(chain_of(it)), expected, "{it}"));
            }
            assert!(with_opcode(&locations, "YIELD").all(|it| it["loop"]["poll"].is_string()));
        }
    }
    assert!(corrected >= 3, "no toolkit has the trap any more");
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn waits_in_a_row_are_told_apart_in_a_kernel_and_in_what_it_calls() {
    for toolkit in Toolkit::all() {
        let built = build(&toolkit, "in_a_row", "sm_90");
        let listed = oracle::sass(&toolkit, &built[0]);
        for locations in both_ways(&built) {
            let mut seen = std::collections::BTreeSet::new();
            for wait in with_opcode(&locations, "SYNCS") {
                let function = listed.iter().find(|it| wait["kernel"] == *it.name).unwrap();
                let line = line_in_address(&function.at(offset_of(wait)).unwrap().text).unwrap();
                assert_eq!(lines(chain_of(wait)), [2, line], "{} {wait}", toolkit.name());
                seen.insert(line);
            }
            assert_eq!(Vec::from_iter(seen), [8, 9, 14, 15, 19, 21, 22]);
        }
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn neighbouring_copies_of_a_helper_keep_their_own_callers() {
    let cases = [("neighbours", &[&[1, 3][..], &[1, 4]][..]), ("conversions", &[&[4], &[5], &[6]])];
    for toolkit in Toolkit::all() {
        for (name, expected) in cases {
            for locations in both_ways(&build(&toolkit, name, "sm_90")) {
                let mut loads: Vec<_> = with_opcode(&locations, "LDG").collect();
                loads.sort_by_key(|load| load["ptx"]["line"].as_u64());
                let ours: Vec<_> = loads.iter().map(|load| lines(chain_of(load))).collect();
                assert_eq!(ours, expected, "{name} {}", toolkit.name());
                assert!(loads.iter().all(|load| is_exact(load)));
            }
        }
    }
}

/// The line that the source has put into an instruction's address. The compiler may have moved
/// most of it into a register.
fn line_in_address(text: &str) -> Option<u32> {
    let (_, offset) = text.rsplit_once("+0x")?;
    Some(u32::from_str_radix(offset.split(']').next()?, 16).ok()? >> 8)
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn an_unrolled_loop_comes_back_to_the_right_call() {
    let (mut checked, mut wrong_in_table) = (0, 0);
    for toolkit in Toolkit::all() {
        for arch in ["sm_90", "sm_100"].into_iter().filter(|arch| toolkit.supports(arch)) {
            let built = build(&toolkit, "unrolled", arch);
            let listed = oracle::sass(&toolkit, &built[0]);
            let [alone, with_ptx] = both_ways(&built);
            for (alone, with_ptx) in alone.iter().zip(&with_ptx) {
                let function = listed.iter().find(|it| alone["kernel"] == *it.name).unwrap();
                let instruction = function.at(offset_of(alone)).unwrap();
                let is_wait = instruction.opcode() == "SYNCS";
                let is_planted = is_wait || ["LDG", "STG"].contains(&instruction.opcode());
                let Some(line) =
                    line_in_address(&instruction.text).filter(|&it| is_planted && it > 32)
                else {
                    continue;
                };
                assert!(lines(chain_of(with_ptx)).contains(&line), "{line}: {with_ptx}");
                let is_right = lines(chain_of(alone)).contains(&line);
                assert!(is_right || !is_wait && !is_exact(alone), "{line}: {alone}");
                wrong_in_table += usize::from(!lines(recorded_chain_of(alone)).contains(&line));
                checked += 1;
            }
            for locations in [alone, with_ptx] {
                let nested = with_opcode(&locations, "LDG").find(|it| it["kernel"] == "nested");
                assert_eq!(lines(chain_of(nested.unwrap())), [91, 30, 90, 30, 89]);
            }
        }
    }
    assert!(checked > 300 && wrong_in_table > 100, "{wrong_in_table} of {checked}");
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn the_ptx_is_taken_from_the_binary_or_from_a_rebuild() {
    let (toolkit, sandbox) = (Toolkit::newest(), sandbox());
    let source = repo("tests/kernels/lines/unrolled.cu");
    let built = build(&toolkit, "unrolled", "sm_90");
    let answers = |locations: &[Value]| -> Vec<_> {
        locations.iter().map(|it| (lines(chain_of(it)), is_exact(it))).collect()
    };
    let [alone, with_ptx] = both_ways(&built).map(|locations| answers(&locations));
    assert_ne!(alone, with_ptx);

    let flags = ["-O3", "-std=c++17", "-lineinfo", "-arch=sm_90", "-c"];
    let object = toolkit.build(&["tests/kernels/lines/unrolled.cu"], &flags, "out.o");
    assert_eq!(answers(&instructions(object.to_str().unwrap(), &[])), with_ptx);

    let command =
        format!("nvcc -O3 -std=c++17 -gencode=arch=compute_90,code=sm_90 {}", source.display());
    let (cubin, root) = (built[0].to_str().unwrap(), toolkit.root.to_str().unwrap());
    let rebuilt = sandbox.run(&["disasm", cubin, "--json", "--cuda", root, "--rebuild", &command]);
    assert_eq!(answers(&rebuilt.exits(0).documents()), with_ptx);

    let [_, foreign] = build(&toolkit, "unrolled", "sm_100");
    assert_eq!(answers(&instructions(cubin, &["--with", foreign.to_str().unwrap()])), alone);
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn a_listing_gives_no_callers_as_exact_that_may_be_left_over() {
    let (toolkit, sandbox) = (Toolkit::newest(), sandbox());
    let [cubin, ptx] = build(&toolkit, "two_waits", "sm_90a");
    let listing = stdout_of(toolkit.command("nvdisasm").args(["-gi", "-hex"]).arg(&cubin));
    let locations = instructions(sandbox.write("saved", listing).to_str().unwrap(), &[]);
    let truths = truth::of(&toolkit, &cubin, &ptx).into_values().next().unwrap();
    assert!(with_opcode(&locations, "SYNCS").any(|it| !is_exact(it)));
    for wait in with_opcode(&locations, "SYNCS") {
        let right: Vec<u32> = truths[&offset_of(wait)].chains[0].iter().map(|it| it.1).collect();
        let is_cut = note(wait, "callers_unknown").is_some() && lines(chain_of(wait)) == right[..1];
        assert!(is_cut || lines(chain_of(wait)) == right, "{wait}");
    }
}

#[test]
#[ignore = "needs a CUDA toolkit and CUTLASS"]
fn a_cutlass_consumers_retry_loop_is_not_given_to_the_producer() {
    let (toolkit, ptx) = pcmap_testkit::cutlass_gemm_ptx();
    let flags = ["-arch=sm_90a", "-lineinfo", "-cubin"];
    let cubin = toolkit.build(&[ptx.to_str().unwrap()], &flags, "gemm.cubin");
    let truths = truth::of(&toolkit, &cubin, &ptx).into_values().next().unwrap();
    for locations in both_ways(&[cubin.clone(), ptx]) {
        let waits = truths.values().filter(|truth| truth.is_mbarrier_wait());
        assert!(waits.clone().count() >= 40);
        for truth in waits {
            let location = &locations[truth.instruction.offset as usize / 16];
            let ours: Vec<u32> = chain_of(location).into_iter().map(|(_, line)| line).collect();
            let is_ours =
                |chain: &truth::Chain| chain.iter().map(|it| it.1).eq(ours.iter().copied());
            assert!(truth.chains.iter().any(is_ours) && is_exact(location), "{location}");
        }
    }
    if toolkit.release == (12, 9) {
        let run = sandbox().run(&[cubin.to_str().unwrap(), "0x68f0", "--no-tools"]);
        let run = run.prints("pipeline.consumer_wait(smem_pipe_read, barrier_token);");
        assert!(!run.prints("exact, from").stdout.contains("producer_tail"));
    }
}

fn run_triton(sandbox: &Sandbox, script: &str, arguments: &[&str]) {
    let script = sandbox.copy(&repo("tests/kernels/real").join(script), script);
    let mut python = std::process::Command::new("python3");
    python.arg("-B").arg(script).args(arguments).current_dir(sandbox.path(""));
    python.env("PYTHONPATH", pcmap_testkit::kernel_compilers());
    stdout_of(python.env("TRITON_CACHE_DIR", sandbox.path("cache")));
}

#[test]
#[ignore = "needs a CUDA toolkit and Triton"]
fn no_line_that_has_drifted_is_exact_in_a_bare_triton_cubin() {
    let (sandbox, mut drifted) = (sandbox(), 0);
    let names = [
        "triton-attention-sm_100a",
        "triton-matmul-sm_90a",
        "triton-norm-sm_90a",
        "gluon-roles-sm_90a",
    ];
    run_triton(&sandbox, "triton_kernels.py", &[&["tune", "."], &names[..]].concat());
    for name in names {
        let [cubin, ptx] = ["cubin", "ptx"].map(|end| sandbox.path(name).with_extension(end));
        let locations = instructions(cubin.to_str().unwrap(), &[]);
        for (offset, truth) in truth::of(&Toolkit::newest(), &cubin, &ptx).into_values().flatten() {
            let location = &locations[offset as usize / 16];
            let has = |ours: Vec<u32>| {
                truth.chains.iter().any(|it| it.iter().map(|it| it.1).eq(ours.clone()))
            };
            let may_err = !is_exact(location) || note(location, "callers_unknown").is_some();
            assert!(
                has(lines(chain_of(location))) || may_err && !truth.is_mbarrier_wait(),
                "{location}"
            );
            drifted += usize::from(!has(lines(recorded_chain_of(location))));
        }
    }
    assert!(drifted > 100);

    // Only the second of two sums has products in it, and its call site is printed for a barrier.
    let script = std::fs::read_to_string(sandbox.path("triton_kernels.py")).unwrap();
    let squares = script.lines().position(|line| line.contains("centred * centred")).unwrap() + 1;
    let built = ["cubin", "ptx"].map(|end| sandbox.path("triton-norm-sm_90a").with_extension(end));
    for locations in both_ways(&built) {
        let sums = with_opcode(&locations, "FFMA").map(|it| lines(chain_of(it)));
        let callers = Vec::from_iter(sums.filter(|it| it.len() == 3).map(|it| it[2] as usize));
        assert!(!callers.is_empty() && callers.iter().all(|&it| it == squares), "{callers:?}");
    }
}

#[test]
#[ignore = "needs Triton"]
fn inline_assembly_from_gluon_has_the_line_of_its_python_statement() {
    let sandbox = sandbox();
    run_triton(&sandbox, "pipeline.py", &["bare.cubin"]);
    for (binary, has_ptx) in [("bare.cubin", false), ("cache", true)] {
        let locations = instructions(sandbox.path(binary).to_str().unwrap(), &[]);
        let is_wait =
            |it: &&Value| it["ptx"]["text"].as_str().is_some_and(|it| it.contains("try_wait"));
        let waits = with_opcode(&locations, "SYNCS").filter(is_wait);
        let mut found: Vec<_> = waits.chain(with_opcode(&locations, "LDG")).collect();
        found.sort_by_key(|location| lines(chain_of(location)));
        let ours: Vec<_> = found.iter().map(|it| (lines(chain_of(it))[0], is_exact(it))).collect();
        assert_eq!(ours, [12, 12, 13, 20, 20].map(|line| (line, has_ptx)));
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn counting_in_shared_memory_has_an_opcode() {
    let (toolkit, sandbox) = (Toolkit::newest(), sandbox());
    let kernel = "__global__ void count(int *o) { __shared__ int bins[64]; atomicAdd(&bins[o[threadIdx.x]], 1); __syncthreads(); *o = bins[0]; }";
    let source = sandbox.write("count.cu", kernel);
    for arch in ["sm_80", "sm_120"] {
        let cubin = sandbox.path(arch);
        stdout_of(
            toolkit.command("nvcc").args(["-cubin", "-arch", arch, "-o"]).args([&cubin, &source]),
        );
        let listed = oracle::sass(&toolkit, &cubin).remove(0).instructions;
        let at = listed.iter().position(|it| it.text.starts_with("ATOMS.POPC.INC")).unwrap();
        assert_eq!(instructions(cubin.to_str().unwrap(), &[])[at]["sass"]["opcode"], "ATOMS");
    }
}
