//! Other builds under `--with` and `PCMAP_PATH`.

use pcmap_testkit::{Run, Sandbox, Toolkit, fixture};

use crate::{Project, assert_approximate, assert_exact, note};

#[test]
fn a_twin_is_found_in_a_tree_by_flag_and_by_variable() {
    let sandbox = Sandbox::new(env!("CARGO_BIN_EXE_pcmap"));
    sandbox.copy(&fixture("map/plain.o"), "plain.o");
    for name in
        ["basic.sm_80.cubin", "basic.sm_90.cubin", "debug.fatbin", "lto.o", "plain.o", "build"]
    {
        sandbox.copy(&fixture("map").join(name), &format!("tree/sub/{name}"));
    }
    sandbox.write("tree/cut.o", &std::fs::read(fixture("map/plain.o")).unwrap()[..9000]);
    std::os::unix::fs::symlink("..", sandbox.path("tree/sub/loop")).unwrap();
    let disasm = |binary| ["disasm", binary, "--json", "--no-tools"];
    let truth = sandbox.run(&disasm("tree/sub/basic.sm_90.cubin")).documents();

    let by_flag = sandbox.run(&[&disasm("plain.o")[..], &["--with", "tree"]].concat()).documents();
    assert_exact(&by_flag, &truth);
    assert_eq!(by_flag[0]["source"]["origin"], "tree/sub/basic.sm_90.cubin");
    assert_eq!(by_flag[0]["ptx"]["file"], "tree/sub/basic.sm_90.cubin:basic.sm_90.ptx");
    let mut command = sandbox.command(&disasm("plain.o"));
    assert_exact(&Run::of(command.env("PCMAP_PATH", "gone::tree"), b"").documents(), &truth);
}

#[test]
fn what_is_no_twin_is_refused_with_the_reason() {
    let sandbox = Sandbox::new(env!("CARGO_BIN_EXE_pcmap"));
    let plain = fixture("map/plain.o");
    sandbox.write("notes.txt", "not a build");
    for (with, reason) in [
        (fixture("map/linked"), "No function `one_line(int*)` is in"),
        (plain.clone(), "it was built without -lineinfo"),
        (fixture("map/debug.fatbin"), "-G build"),
        (sandbox.path("notes.txt"), "notes.txt: no CUDA code"),
    ] {
        let flags = ["--no-tools", "--with", with.to_str().unwrap()];
        let run = sandbox.run(&[&[plain.to_str().unwrap(), "one_line+64"], &flags[..]].concat());
        assert!(!run.exits(0).prints(reason).stdout.contains("basic.cu:"));
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn names_that_change_between_builds_still_find_their_twin() {
    let source = "#include <cub/util_type.cuh>\n\
        namespace { __global__ void anonymous(int *p) { p[0] = p[1] * 3; } }\n\
        static __global__ void local(int *p) { p[2] += 5; }\n\
        template <class T> __global__ void tagged(int *p, T) { p[4] ^= 7; }\n\
        static void go() { anonymous<<<1, 1>>>(0); local<<<1, 1>>>(0); tagged<<<1, 1>>>(0, cub::NullType()); }\n\
        static int started = (go(), 0);\n";
    let project = Project::newest();
    project.write("names.cu", source);
    project.write("moved/names.cu", source);
    project.nvcc("-dc names.cu -gencode=arch=compute_80,code=sm_80 -arch=sm_90 -o plain.o");
    project.nvcc("-dc moved/names.cu -arch=sm_90 -lineinfo -o twin.o");
    let ours = project.disasm("plain.o", &["--no-tools", "--arch", "sm_90", "--with", "twin.o"]);
    let truth = project.disasm("twin.o", &["--no-tools"]);
    assert_exact(&ours, &truth);
    assert!(ours.iter().zip(&truth).all(|(ours, truth)| ours["kernel"] != truth["kernel"]));
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn equal_code_under_another_name_or_from_another_file_is_no_twin() {
    let project = Project::newest();
    let source = |name| {
        format!(
            "__global__ void {name}(int *p) {{ *p = 1; }}\nnamespace {{ __global__ void k(int *p) {{ *p = 2; }} }}\nvoid go() {{ k<<<1, 1>>>(0); }}\n"
        )
    };
    project.write("a.cu", source("first"));
    project.write("b.cu", "\n\n".to_owned() + &source("second"));
    project.nvcc("-cubin a.cu");
    project.nvcc("-cubin b.cu -lineinfo");
    for location in project.disasm("a.cubin", &["--no-tools", "--with", "b.cubin"]) {
        assert!(location["source"].is_null() && note(&location, "no_twin").is_some(), "{location}");
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn twins_that_disagree_are_reported_and_not_picked_from() {
    let project = Project::newest();
    project.shift("spin.cu", "edited/spin.cu", 2);
    project.shift("spin.cu", "copied/spin.cu", 0);
    project.nvcc("-cubin -arch=sm_90 spin.cu -o plain");
    for folder in [".", "edited", "copied"] {
        project.nvcc(&format!("-cubin -arch=sm_90 -lineinfo {folder}/spin.cu -o {folder}/twin"));
    }
    let ask = |other| project.run(&["plain", "0", "--no-tools", "--with", "twin", "--with", other]);
    ask("copied").prints("exact, from").prints("spin.cu:18");
    let run = ask("edited").prints("spin.cu:18 in twin").prints("spin.cu:20 in edited/twin");
    assert!(!run.stdout.contains("exact"));
    let reverse = ["plain", "spin.cu:12", "--no-tools", "--with", "twin", "--with", "edited"];
    project.run(&reverse).exits(1).warns("none is picked");
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn a_linked_image_matches_its_unlinked_twins() {
    for project in Toolkit::all().into_iter().map(Project::new) {
        for arch in ["sm_80", "sm_90"] {
            let sources = format!("-arch={arch} -rdc=true linked_main.cu linked_library.cu");
            project.nvcc(&format!("{sources} -dlink -cubin -o plain"));
            project.nvcc(&format!("{sources} -dlink -cubin -lineinfo -o truth"));
            project.write("objects/.keep", "");
            project.nvcc(&format!("{sources} -c -lineinfo -odir objects"));
            let ours = project.disasm("plain", &["--no-tools", "--with", "objects"]);
            assert_exact(&ours, &project.disasm("truth", &["--no-tools"]));
        }
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn a_twin_whose_code_differs_gives_lines_that_read_as_approximate() {
    let project = Project::newest();
    project.nvcc("-cubin -arch=sm_90 spin.cu -o plain");
    project.nvcc("-cubin -arch=sm_90 spin.cu -lineinfo -o truth");
    project.nvcc("-cubin -arch=sm_90 spin.cu -lineinfo -Xptxas -O1 -o flags");
    project.nvcc("-cubin -arch=sm_80 spin.cu -lineinfo -o older");
    let truth = project.disasm("truth", &["--no-tools"]);
    for twin in ["flags", "older"] {
        let flags = ["--no-tools", "--with", twin];
        assert_approximate(&project.disasm("plain", &flags), &truth, "aligned_sass");
        let run = project.run(&[&["plain", "0x210"], &flags[..]].concat());
        run.prints("~spin.cu:12").prints("approximate").prints("% confidence");
    }
    let best = project.disasm("plain", &["--no-tools", "--with", "flags", "--with", "truth"]);
    assert_exact(&best, &truth);
}

#[test]
fn equal_bytes_from_another_release_are_not_called_exact() {
    let sandbox = Sandbox::new(env!("CARGO_BIN_EXE_pcmap"));
    let mut twin = std::fs::read(fixture("map/basic.sm_90.cubin")).unwrap();
    let at = twin.windows(12).position(|window| window == b"release 13.2").unwrap();
    twin[at + 11] = b'1';
    sandbox.write("twin", twin);
    sandbox.copy(&fixture("map/plain.o"), "plain.o");
    sandbox
        .run(&["plain.o", "one_line+64", "--no-tools", "--with", "twin"])
        .prints("approximate, by");
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn equal_bytes_that_are_patched_with_other_variables_are_not_exact() {
    let project = Project::newest();
    for (name, first, second) in [("plain", "ready", "done"), ("twin", "done", "ready")] {
        let body = format!("while (!{first});\nwhile (!{second});\n");
        project.write(
            "k.cu",
            format!("__device__ volatile int ready, done;\n__global__ void k() {{\n{body}}}\n"),
        );
        let lines = if name == "twin" { " -lineinfo" } else { "" };
        project.nvcc(&format!("-dc -arch=sm_90 k.cu -o {name}.o{lines}"));
    }
    let ours = project.disasm("plain.o", &["--no-tools", "--with", "twin.o"]);
    assert!(ours.iter().all(|location| location["source"]["basis"] != "identical_twin"));
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn a_short_kernel_of_the_same_name_that_computes_something_else_is_never_confident() {
    let project = Project::newest();
    for (name, value, flags) in
        [("plain", "a[i] + b[i]", ""), ("twin", "b[i] > 0 ? a[i] : 0", " -lineinfo")]
    {
        let body = format!(
            "int i = blockIdx.x * blockDim.x + threadIdx.x;\nif (i < n)\nc[i] = {value};\n"
        );
        project.write(
            "k.cu",
            format!("__global__ void k(float *a, float *b, float *c, int n) {{\n{body}}}\n"),
        );
        project.nvcc(&format!("-cubin -arch=sm_90 k.cu -o {name}{flags}"));
    }
    let ours = project.disasm("plain", &["--no-tools", "--with", "twin"]);
    assert!(ours.iter().all(|location| location["source"]["confidence"].as_f64() < Some(0.9)));
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn builds_that_differ_only_in_the_sources_name_are_not_taken_for_copies() {
    let project = Project::newest();
    project.shift("spin.cu", "other.cu", 0);
    project.nvcc("-cubin -arch=sm_90 spin.cu -o plain");
    project.write("both/.keep", "");
    for name in ["spin", "other"] {
        project.nvcc(&format!("-cubin -arch=sm_90 -lineinfo {name}.cu -o both/{name}"));
    }
    project.run(&["both", "0", "--no-tools"]).prints("spin.cu:18").prints("other.cu:18");
    project.run(&["plain", "0", "--no-tools", "--with", "both"]).prints("none is picked");
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn nearer_builds_without_lines_do_not_crowd_out_one_with_them() {
    let project = Project::newest();
    project.nvcc("-cubin -arch=sm_90 spin.cu -o plain");
    project.write("others/.keep", "");
    for arch in ["sm_86", "sm_87", "sm_88", "sm_89", "sm_75 -lineinfo"] {
        project.nvcc(&format!("-cubin -arch={arch} spin.cu -o others/{}", &arch[..5]));
    }
    project.run(&["plain", "0", "--no-tools", "--with", "others"]).prints("spin.cu:18");
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn a_listings_twin_comes_with_a_warning_about_the_release() {
    let project = Project::newest();
    project.nvcc("-cubin -arch=sm_90 spin.cu -o plain");
    project.nvcc("-cubin -arch=sm_90 -lineinfo spin.cu -o twin");
    let mut cuobjdump = project.toolkit.command("cuobjdump");
    project.write(
        "saved",
        pcmap_testkit::stdout_of(cuobjdump.arg("-sass").arg(project.path("plain"))),
    );
    for (binary, is_warned) in [("saved", true), ("plain", false)] {
        let first = &project.disasm(binary, &["--no-tools", "--with", "twin"])[0];
        assert_eq!(first["source"]["basis"], "identical_twin");
        assert_eq!(note(first, "twin_of_unknown_release").is_some(), is_warned);
    }
}
