//! `--rebuild`: it makes an exact twin, and touches nothing of the user's.

use pcmap_testkit::{Run, Toolkit};
use serde_json::json;

use crate::{Project, assert_exact, note};

#[test]
#[ignore = "needs a CUDA toolkit"]
fn no_option_that_writes_deletes_or_runs_reaches_nvcc() {
    let project = Project::newest();
    project.nvcc("-c spin.cu -arch=sm_90 -o spin.o -MD -MF spin.d");
    project.write("out/.keep", "");
    project.write("inner.rsp", "-o=spin.o --keep\n-MMD");
    project.write("outer.rsp", "--options-file inner.rsp \"-DNAME=a b\"");
    project.write("host.rsp", "-MD -MF spin.d");
    let before = project.state();
    for (flags, appended) in [
        ("ccache nvcc -c -o spin.o -MD -MT spin.o -MF spin.d -MP", ""),
        ("nvcc -keep --keep-dir out -save-temps -odir out --time times.csv -objtemp", ""),
        ("nvcc --fdevice-time-trace trace -Xcompiler -MD,-MF,host.d -Xcompiler=-Wp,-MD,more.d", ""),
        ("nvcc -Xcompiler @host.rsp -Xcompiler -Xpreprocessor,-MD,-Xpreprocessor,x.d", ""),
        ("nvcc -c --output-file=spin.o -clean", ""),
        ("nvcc -run -dryrun -M -ptx -o spin.o", ""),
        ("nvcc -c -optf outer.rsp,inner.rsp", "-o spin.o -keep -MD"),
        (
            "NVCC_PREPEND_FLAGS=-keep nvcc -forward-unknown-to-host-compiler -Wall -Wp,-MMD,x.d -x cu",
            "",
        ),
    ] {
        let line = format!("{flags} -arch=native spin.cu");
        let root = project.toolkit.root.to_str().unwrap();
        let mut command = project.command(&["spin.o", "0x210", "--cuda", root, "--rebuild", &line]);
        let run = Run::of(command.env("NVCC_APPEND_FLAGS", appended), b"").exits(0);
        run.warns("rebuilding spin.cu for sm_90").prints("exact, from").prints("spin.cu:12");
        assert_eq!(project.state(), before, "{flags}");
        assert_eq!(project.private("tmp").read_dir().unwrap().count(), 0);
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn the_name_of_the_temporary_folder_is_never_run() {
    let project = Project::newest();
    project.nvcc("-cubin spin.cu -arch=sm_90");
    let folder = project.private("a \"b\" $(touch ran) `touch ran`");
    std::fs::create_dir(&folder).unwrap();
    let (before, root) = (project.state(), project.toolkit.root.to_str().unwrap());
    let arguments = ["spin.cubin", "0x210", "--cuda", root, "--rebuild", "nvcc spin.cu"];
    let run = Run::of(project.command(&arguments).env("TMPDIR", folder), b"");
    run.exits(0).prints("exact, from").prints("spin.cu:12");
    assert_eq!(project.state(), before);
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn a_database_builds_only_the_unit_and_architecture_needed() {
    let project = Project::newest();
    let archs = "--generate-code=arch=compute_80,code=[compute_80,sm_80] --generate-code=arch=compute_90,code=[compute_90,sm_90]";
    project.nvcc(&format!("{archs} -c basic.cu -o plain.o"));
    project.nvcc("-arch=sm_90 -c basic.cu -lineinfo -o truth.o");
    let log = project.path("log");
    let real = project.toolkit.path_of("nvcc");
    let nvcc = project.script("a b/nvcc", &format!("echo \"$*\" >> {log:?}; exec {real:?} \"$@\""));
    let entry = |source| {
        let command = format!("{nvcc:?} {archs} -x cu -c ../{source} -o {source}.o");
        json!({"directory": project.path("build"), "file": source, "command": command})
    };
    let host =
        json!({"directory": "/", "file": "host.cpp", "arguments": ["g++", "-c", "host.cpp"]});
    let database = json!([host, entry("spin.cu"), entry("basic.cu"), entry("deep.cu")]);
    project.write("build/compile_commands.json", database.to_string());

    let flags = ["--arch", "sm_90", "--rebuild", "build/compile_commands.json"];
    assert_exact(&project.disasm("plain.o", &flags), &project.disasm("truth.o", &["--no-tools"]));
    let runs = std::fs::read_to_string(&log).unwrap();
    assert!(
        runs.lines().count() == 1 && runs.contains("../basic.cu") && !runs.contains("sm_80"),
        "{runs}"
    );

    project.disasm("plain.o", &flags);
    assert_eq!(std::fs::read_to_string(&log).unwrap(), runs, "the twin is cached");
    project.shift("basic.cu", "basic.cu", 3);
    project.ask(&[&["plain.o", "shallow+0"], &flags[..]].concat()).prints("basic.cu:7");
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn code_that_depends_on_the_list_of_architectures_is_built_with_all_of_them() {
    let project = Project::newest();
    let source = "constexpr int archs[] = {__CUDA_ARCH_LIST__};\n__global__ void k(int *p) {\n*p = sizeof archs; }\n";
    project.write("list.cu", source);
    let build =
        "-gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=sm_90 -c list.cu";
    project.nvcc(build);
    let run =
        project.ask(&["list.o", "0", "--arch", "sm_90", "--rebuild", &format!("nvcc {build}")]);
    run.prints("exact, from").prints("list.cu:2");
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn separate_compilation_and_link_time_optimization_rebuild_exactly() {
    for project in Toolkit::all().into_iter().map(Project::new) {
        for mode in ["-rdc=true", "-dlto"] {
            let build = format!("-arch=sm_90 {mode} linked_main.cu linked_library.cu");
            project.nvcc(&format!("{build} -o plain"));
            project.nvcc(&format!("{build} -o truth -lineinfo"));
            let rebuild = format!("nvcc {build} -o plain -lm");
            let ours = project.disasm("plain", &["--kernel", "linked", "--rebuild", &rebuild]);
            assert_exact(&ours, &project.disasm("truth", &["--kernel", "linked", "--no-tools"]));
        }
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn a_failed_rebuild_shows_the_cause_and_still_gives_the_instruction() {
    let project = Project::newest();
    project.nvcc("-cubin spin.cu -arch=sm_90");
    project.write("loop.rsp", "-optf loop.rsp");
    project.write("empty.json", "[]");
    project.write("broken.json", "[{");
    for (rebuild, cause) in [
        ("nvcc -Drelax=+ spin.cu", "error: expected an identifier"),
        ("", "it is empty"),
        ("bazel build", "neither a file, a folder nor a command of"),
        ("make all", "No rule to make target 'all'"),
        ("nvcc '-DA=$(touch ran)' spin.cu", "could run the command in -DA="),
        ("nvcc spin.cu && rm spin.cu", "no shell runs the command"),
        ("nvcc spin.o -o spin", "no CUDA source"),
        ("nvcc -optf loop.rsp spin.cu", "includes itself"),
        ("nvcc 'spin.cu", "a quote is left open"),
        ("empty.json", "has no nvcc or clang command"),
        ("spin.cu", "is source code"),
        ("broken.json", "not a compilation database"),
        ("loop.rsp", "A log shows them after"),
        (".", "has no compile_commands.json, build.ninja or Makefile"),
        ("missing.json", "No such file"),
    ] {
        project
            .ask(&["spin.cubin", "0x210", "--rebuild", rebuild])
            .exits(2)
            .warns(cause)
            .prints("BRA");
    }
    let other = project.disasm("spin.cubin", &["--rebuild", "nvcc deep.cu"]);
    assert!(other[0]["source"].is_null() && note(&other[0], "no_twin").is_some());
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn two_units_with_the_same_local_kernel_are_picked_from_only_by_evidence() {
    let project = Project::newest();
    let kernel = "static __global__ void fill(int *p) { *p = 1; }\n";
    project.write("a.cu", format!("{kernel}void a() {{ fill<<<1, 1>>>(0); }}\n"));
    project.write("b.cu", format!("\n\n{kernel}void b() {{ fill<<<1, 1>>>(0); }}\n"));
    project.nvcc("-cubin b.cu -o unnamed");
    let ask = |binary| project.ask(&[binary, "fill+0", "--rebuild", "nvcc -c a.cu b.cu"]);
    assert_eq!(ask("unnamed").stderr.matches("rebuilding").count(), 1);
    ask("unnamed").prints("none is picked").prints("a.cu:1").prints("b.cu:3");
    project.nvcc("-c b.cu");
    ask("b.o").prints("b.cu:3").prints("exact, from");
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn another_programs_copy_of_the_kernel_is_not_taken_for_it() {
    let project = Project::newest();
    let kernel = "__global__ void fill(int *p) { *p = 1; }\n";
    project.write("a.cu", kernel);
    for (copy, object) in [("b.cu", "b.o"), ("old/a.cu", "old.o")] {
        project.write(copy, format!("\n\n{kernel}"));
        project.write(
            &format!("{object}.log"),
            format!("nvcc -c a.cu -o a.o\nnvcc -c {copy} -o {object}\n"),
        );
        project.nvcc(&format!("-c {copy} -o {object}"));
    }
    project.nvcc("-c a.cu -o deployed.o");
    let ask = |log| project.ask(&["deployed.o", "fill+0", "--rebuild", log]);
    ask("b.o.log").prints("a.cu:1").prints("exact, from");
    ask("old.o.log").prints("none is picked");
    project.write("a.cu", "no program");
    assert!(!ask("b.o.log").exits(2).warns("nvcc failed").stdout.contains("b.cu"));
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn a_cached_rebuild_keeps_its_warnings() {
    let project = Project::newest();
    project.nvcc("-cubin -arch=sm_90 miscounted.cu -o plain");
    let rebuild = ["--rebuild", "nvcc -cubin -arch=sm_90 miscounted.cu"];
    let first = project.disasm("plain", &rebuild);
    assert!(first.iter().any(|it| note(it, "miscounted_line_table").is_some()));
    assert_eq!(project.disasm("plain", &rebuild), first);
}
