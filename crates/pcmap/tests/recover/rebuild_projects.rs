//! `--rebuild` from a build tool, a build folder or a log. Each run must leave the tree untouched.

use pcmap_testkit::{Sandbox, Toolkit, fixture, utf16};

use crate::Project;
use crate::planted::to_paste;

/// Under `make -n -B` alone, this remakes itself and its `.d` file, runs the `+` line, and really
/// builds in the subfolder.
const TOP: &str = "\
MAKEFLAGS += --no-print-directory
STAMP := $(shell touch Makefile; mkdir -p out)
all: other.o
app:
\t+date > built-at
\tmkdir -p out && cd 'my lib' && MAKEFLAGS= $(MAKE) NAP=$(NAP)
\tcp 'my lib/nap.o' app
other.o: other.cu
\tnvcc -c $<
Makefile: Makefile.in
\techo '# remade' >> $@
%.d: %.cu
\techo 'other.o: other.cu' > $@
include other.d
";
const BELOW: &str = "\
FLAGS = $(shell echo -arch=sm_90) -DNAP=$(or $(NAP),7)
nap.o: nap.cu
\t@echo compiling && time -p nvcc $(FLAGS) -DWHO=\\\"`whoami | tee ran`\\\" \\
\t    -MD -c *.cu -o $@ 2> errors
SHELL = /bin/bash
";

#[test]
#[ignore = "needs a CUDA toolkit and make"]
fn a_makefile_gives_its_commands_and_runs_none() {
    let project = Project::planted(Toolkit::newest(), "my lib/nap.cu");
    for (name, text) in
        [("Makefile.in", ""), ("other.cu", ""), ("Makefile", TOP), ("my lib/Makefile", BELOW)]
    {
        project.write(name, text);
    }
    project.sh("make app");
    let query = project.query("app", "NANOSLEEP");
    let advice = project.advice(&query);
    assert_eq!(to_paste(&advice), "--rebuild 'make app'");
    project.assert_planted(&query, to_paste(&advice));

    // Now the tree is both out of date and not built, and its default is no longer the binary's.
    project.sh("rm -r other.d out my\\ lib/nap.[od] && touch Makefile.in");
    project.write("my lib/Makefile", BELOW.replace('7', "8"));
    project.assert_planted(&query, "--rebuild 'cd . && make -j $(nproc) app NAP=7'");
}

#[test]
#[ignore = "needs make and Landlock"]
fn a_makefile_cannot_write_while_it_is_read() {
    let sandbox = Sandbox::new(env!("CARGO_BIN_EXE_pcmap"));
    let makefile = "A := $(shell echo a > new; echo b > kept; /bin/rm kept; echo read)\n\
                    $(warning it was $(A))\nall:\n\techo c >> kept; $(MAKE) -v\n";
    sandbox.write("Makefile", makefile);
    sandbox.write("kept", "text");
    let (before, binary) = (sandbox.state(), fixture("map/plain.o"));
    let run = sandbox.run(&[binary.to_str().unwrap(), "hidden+48", "--rebuild", "make"]);
    run.exits(2).warns("make lists no nvcc or clang command").warns("it was read");
    assert_eq!(sandbox.state(), before);
}

/// Builds `build/lib/libnap.a`, and saves the log.
fn built_by_cmake(generator: &str) -> (Project, String) {
    let project = Project::planted(Toolkit::newest(), "lib/nap.cu");
    project.write("my headers/period.h", "#define NAP PERIOD\n");
    let top = "cmake_minimum_required(VERSION 3.18)\nproject(nap CUDA)\nadd_subdirectory(lib)\n";
    project.write("CMakeLists.txt", top);
    let library = r#"add_library(nap STATIC nap.cu)
        target_include_directories(nap PRIVATE "../my headers")
        target_compile_definitions(nap PRIVATE PERIOD=5 "NAME=\"a b\"")
        target_compile_options(nap PRIVATE --pre-include=period.h)"#;
    project.write("lib/CMakeLists.txt", library);
    // CMake's own trial build would double the time.
    let options = "-DCMAKE_CUDA_ARCHITECTURES=90 -DCMAKE_CUDA_COMPILER_FORCED=ON";
    let configure = format!("cmake -G '{generator}' -B build {options}");
    project.sh(&format!("({configure} && cmake --build build -v) > build.log"));
    // Any real run of the build tool would now start CMake again.
    project.sh("touch CMakeLists.txt");
    let query = project.query("build/lib/libnap.a", "NANOSLEEP");
    (project, query)
}

#[test]
#[ignore = "needs a CUDA toolkit, cmake and ninja"]
fn cmake_with_ninja() {
    let (project, query) = built_by_cmake("Ninja");
    let advice = project.advice(&query);
    assert!(advice.contains("nvcc built it") && advice.contains("nap.cu"), "{advice}");
    assert_eq!(to_paste(&advice), "--rebuild build/build.ninja");
    project.assert_planted(&query, to_paste(&advice));
    project.sh("rm build/.ninja_* build/lib/CMakeFiles/nap.dir/*.o");
    project.assert_planted(&query, "--rebuild 'ninja -j 4 -C build -v nap'");

    // The log of a CI job, whose tree lay elsewhere.
    let log = std::fs::read_to_string(project.path("build.log")).unwrap();
    let log = log.replace(project.path("").to_str().unwrap(), "/home/runner/work/");
    let stamp = |line| format!("2026-03-01T10:02:03.1234567Z \x1b[36m{line}\x1b[0m\r\n");
    project.write("ci.txt", utf16(&log.lines().map(stamp).collect::<String>(), u16::to_le_bytes));
    project.assert_planted(&query, "--rebuild ci.txt --source-map /home/runner/work=.");
}

#[test]
#[ignore = "needs a CUDA toolkit, cmake and make"]
fn cmake_with_makefiles() {
    let (project, query) = built_by_cmake("Unix Makefiles");
    project.assert_planted(&query, "--rebuild build.log");
    project.sh("mv build/lib/libnap.a . && rm build/lib/CMakeFiles/nap.dir/*.o*");
    let query = query.replace("build/lib/", "");
    project.assert_planted(&query, "--rebuild 'cmake --build build --target nap -j 4'");
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn of_a_log_only_the_cuda_compiler_is_run() {
    let project = Project::planted(Toolkit::newest(), "src/nap.cu");
    let script = "touch ran\nFLAGS='-arch=sm_90 -DNAP=3'\ncd src\n\
                  LC_ALL=C env nvcc $FLAGS --keep \\\n  -cubin nap.cu -o ../nap.cubin && touch ../ran\n";
    project.write("build.sh", script);
    project.sh("bash -x build.sh 2> traced.log && rm ran");
    let query = project.query("nap.cubin", "NANOSLEEP");
    project.assert_planted(&query, "--rebuild traced.log");
}
