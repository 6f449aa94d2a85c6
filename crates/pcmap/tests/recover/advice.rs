//! The advice for code without lines fits the compiler that made it, and works as pasted.

use pcmap_testkit::{Toolkit, repo};

use crate::Project;
use crate::planted::{NAP, planted_line, to_paste};

#[test]
#[ignore = "needs a CUDA toolkit"]
fn the_command_names_the_source_and_the_recorded_flags() {
    let project = Project::planted(Toolkit::newest(), "src/it's my nap.cu");
    project.write("Makefile", "manual.pdf:\n\tlatex manual\n");
    project.sh("mkdir bin && nvcc -arch=sm_80 -Xptxas -O1 -c src/*.cu -o bin/plain.o");
    let query = project.query("bin/plain.o", "NANOSLEEP");
    let advice = project.advice(&query);
    assert!(
        advice.contains("nvcc built it with CUDA") && advice.contains("from src/it's"),
        "{advice}"
    );
    project.assert_planted(&query, to_paste(&advice));

    project.sh("strip bin/plain.o");
    let advice = project.advice(&query);
    assert!(advice.contains("if nvcc built it") && advice.contains("FILE.cu"), "{advice}");
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn a_device_linked_function_is_traced_to_its_own_source() {
    let project = Project::planted(Toolkit::all().remove(0), "nap.cu");
    let main = "#include <assert.h>\n__global__ void check(int n) { assert(n); }\nint main() {}\n";
    project.write("deep/main.cu", main);
    project.sh("nvcc -arch=sm_90 -rdc=true deep/main.cu nap.cu -o app");
    let query = project.query("app", "NANOSLEEP");
    let advice = project.advice(&query);
    assert_eq!(to_paste(&advice), "--rebuild 'nvcc -arch=sm_90 -dc nap.cu'");
    project.assert_planted(&query, to_paste(&advice));

    project.sh("nvcc -arch=sm_90 -cubin deep/main.cu -o bare");
    let advice = project.advice("pcmap bare check+0 --json");
    assert_eq!(to_paste(&advice), "--rebuild 'nvcc -arch=sm_90 deep/main.cu'");
}

fn fetched(name: &str) -> String {
    format!("\"{}/{name}\"", std::env::var("PCMAP_TEST_CACHE").expect("tests/run sets it"))
}

#[test]
#[ignore = "needs a CUDA toolkit and NVRTC"]
fn nvrtc_is_told_which_option_to_take() {
    let project = Project::planted(Toolkit::newest(), "nap.cu");
    let script = repo("tests/kernels/rebuild/with_nvrtc.py");
    let compile = |rest: &str| {
        let line = format!("python3 {script:?} {} nap.cu {rest} -arch=sm_90", fetched("nvrtc"));
        project.sh(&line)
    };
    compile("plain");
    let query = project.query("plain", "NANOSLEEP");
    let advice = project.advice(&query);
    assert!(advice.contains("NVRTC") && !advice.contains("--rebuild"), "{advice}");
    let option = advice.split([' ', '\n']).find(|word| word.starts_with('-')).unwrap();
    compile(&format!("twin {option}"));
    project.assert_gives(&format!("{query} --with twin"), "nap.cu", planted_line(NAP));
}

#[test]
#[ignore = "needs a CUDA toolkit and Triton"]
fn triton_is_told_which_variable_to_unset() {
    const SCRIPT: &str = "tests/kernels/rebuild/with_triton.py";
    let project = Project::planted(Toolkit::newest(), "nap.cu");
    let compile = |before: &str, folder: &str| {
        let variables =
            format!("PYTHONPATH={} TRITON_CACHE_DIR={folder}/cache", fetched("kernels"));
        // Triton was fetched for the Python on the developer's own PATH.
        let path = std::env::var("PATH").unwrap();
        project.sh(&format!(
            "export TRITON_DISABLE_LINE_INFO=1 PATH={path:?}\n{before}\nmkdir {folder}\n\
             {variables} python3 -B {:?} {folder}",
            repo(SCRIPT)
        ))
    };
    compile("", "off");
    let query = project.query("off/90.cubin", "STG");
    let advice = project.advice(&query);
    assert!(advice.contains("Triton compiled it") && !advice.contains("nvcc"), "{advice}");

    // The ptxas for sm_80 records nothing, so only the files beside a cubin can tell.
    let older = project.advice("pcmap off/80.cubin 0 --json");
    assert!(older.contains("if nvcc built it") && older.contains("TRITON_DISABLE"), "{older}");
    assert_eq!(project.advice("pcmap off/cache 0 --arch sm_80 --json"), advice);

    compile(to_paste(&advice), "on");
    let command = format!("{query} --with on/cache");
    project.assert_gives(&command, "with_triton.py", planted_line(SCRIPT));
}

#[test]
fn a_command_in_a_note_has_its_path_quoted() {
    let sandbox = pcmap_testkit::Sandbox::new(env!("CARGO_BIN_EXE_pcmap"));
    sandbox.copy(&pcmap_testkit::fixture("map/plain.o"), "my app.o");
    let run = sandbox.run(&["my app.o", "absent+0", "--json"]);
    run.prints("`pcmap list 'my app.o'`");
}
