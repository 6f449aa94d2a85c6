//! Twins that have the right code, and the lines of older sources or of another file.

use pcmap_testkit::stdout_of;

use crate::Project;

const REBUILD: [&str; 2] = ["--rebuild", "nvcc -arch=sm_90 spin.cu"];

/// `old.*` are of the source before three lines were added. `plain` has the same code.
fn edited() -> Project {
    let project = Project::newest();
    project.nvcc("-arch=sm_90 -lineinfo spin.cu -ptx -o old.ptx");
    project.nvcc("-arch=sm_90 -lineinfo old.ptx -cubin -o old.cubin");
    project.nvcc("-gencode=arch=compute_90,code=compute_90 -lineinfo spin.cu -c -o old.o");
    let mut nvdisasm = project.toolkit.command("nvdisasm");
    project.write(
        "old.sass",
        stdout_of(nvdisasm.args(["-gi", "-hex"]).arg(project.path("old.cubin"))),
    );
    project.shift("spin.cu", "spin.cu", 3);
    project.nvcc("-arch=sm_90 spin.cu -cubin -o plain");
    project
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn what_was_built_from_todays_sources_wins_and_the_loser_is_named() {
    let project = edited();
    let ask = |flags: &[&str]| project.ask(&[&["plain", "0x210"], flags].concat()).exits(0);
    project.nvcc("-arch=sm_90 -lineinfo spin.cu -ptx -o new.ptx");
    for old in ["old.ptx", "old.cubin", "old.o", "old.sass"] {
        let alone = ask(&["--with", old]).prints("spin.cu:12  ").prints("note: ");
        assert!(!alone.stdout.contains("unsigned blocks) {"), "{}", alone.stdout);
        for flags in [REBUILD, ["--with", "new.ptx"]] {
            let run = ask(&[&["--with", old], &flags[..]].concat());
            let run = run.prints("spin.cu:15  grid_wait  while (peek").prints("exact, from");
            run.prints(&format!("note: {old}")).prints("has the same code at other lines");
        }
    }
    // The twin says which statement an instruction is from, so it takes no ptxas.
    ask(&["--with", "old.cubin", "--with", "new.ptx", "--no-tools"])
        .prints("spin.cu:15  ")
        .prints("exact, from the identical code of old.cubin, with the lines of new.ptx");

    // A copy is newer than the sources, and no fresher for it.
    project.copy(&project.path("old.ptx"), "copied.ptx");
    let copied = ask(&["--with", "copied.ptx"]).prints("note: ");
    assert!(!copied.stdout.contains("grid_wait  __device__"), "{}", copied.stdout);
    ask(&[&["--with", "copied.ptx"], &REBUILD[..]].concat()).prints("spin.cu:15  ");

    // A table of its own is what the binary was built from.
    let own = project.ask(&["old.cubin", "0x210", "--with", "new.ptx"]);
    own.prints("spin.cu:12  ").prints("new.ptx has this code at other lines");
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn an_identical_static_kernel_of_another_file_is_no_twin() {
    let project = Project::newest();
    let kernel = "static __global__ void fill(int *p) { *p = 1; }\n";
    project.write("a.cu", format!("{kernel}void a() {{ fill<<<1, 1>>>(0); }}\n"));
    project.write("b.cu", format!("\n\n{kernel}int main() {{ fill<<<1, 1>>>(0); }}\n"));
    project.nvcc("-c -lineinfo a.cu -o other.o");
    project.nvcc("-c -lineinfo b.cu -o own.o");
    project.nvcc("-ptx -lineinfo a.cu -o other.ptx");
    project.nvcc("-c b.cu");
    project.nvcc("b.o -o program");
    project.nvcc("-cubin b.cu -o unnamed");
    for binary in ["b.o", "program"] {
        let ask = |flags: &[&str]| project.ask(&[&[binary, "fill+0"], flags].concat()).exits(0);
        for other in ["other.o", "other.ptx"] {
            let run = ask(&["--with", other]).prints("its static kernel is that of a.cu");
            assert!(!run.stdout.contains("a.cu:1"), "{}", run.stdout);
        }
        ask(&["--with", "other.o", "--with", "own.o"]).prints("  b.cu:3").prints("exact, from");
    }
    let ask = |flags: &[&str]| {
        project.ask(&[&["unnamed", "fill+0", "--with", "other.o"], flags].concat())
    };
    ask(&[]).prints("~a.cu:1").prints("nothing shows that it is from the same file");
    ask(&["--rebuild", "nvcc -c b.cu"]).prints("  b.cu:3").prints("exact, from");
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn one_moved_line_among_many_makes_a_twin_stale() {
    let project = Project::newest();
    let stores: String = (1..100).map(|at| format!("p[{at}] = {at};\n")).collect();
    let source =
        |gap| format!("__global__ void k(volatile int *p) {{\n{stores}{gap}p[0] = 7; }}\n");
    project.write("k.cu", source(""));
    project.nvcc("-cubin -lineinfo k.cu -o old.cubin");
    project.write("k.cu", source("// one\n// two\n"));
    project.nvcc("-ptx -lineinfo k.cu -o new.ptx");
    project.nvcc("-cubin k.cu -o plain");
    let run = project.ask(&["disasm", "plain", "--with", "old.cubin", "--with", "new.ptx"]);
    let run = run.exits(0).prints("k.cu:103");
    assert!(!run.stdout.contains("k.cu:101"), "{}", run.stdout);
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn a_static_kernel_is_told_from_that_of_a_cpp_file_and_of_another_folder() {
    let project = Project::newest();
    let kernel =
        "static __global__ void fill(int *p) { *p = 1; }\nvoid go() { fill<<<1, 1>>>(0); }\n";
    project.write("a.cpp", kernel);
    project.write("old/b.cpp", kernel);
    project.write("b.cpp", format!("\n\n{kernel}"));
    project.nvcc("-x cu -c -lineinfo a.cpp -o other.o");
    project.nvcc("-x cu -c -lineinfo old/b.cpp -o namesake.o");
    project.nvcc("-x cu -c b.cpp");
    let ask = |flags: &[&str]| project.ask(&[&["b.o", "fill+0"], flags].concat()).exits(0);
    ask(&["--with", "other.o"]).prints("its static kernel is that of a.cpp");
    ask(&["--with", "namesake.o", "--rebuild", "nvcc -x cu -c b.cpp"]).prints("b.cpp:3");
}
