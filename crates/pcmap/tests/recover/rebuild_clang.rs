//! Debian's clang 19, which works with CUDA 12 and not with 13.

use pcmap_testkit::Toolkit;

use crate::Project;
use crate::planted::to_paste;

fn project() -> Project {
    let toolkit = Toolkit::all().into_iter().rfind(|it| it.release.0 == 12).unwrap();
    Project::planted(toolkit, "nap.cu")
}

#[test]
#[ignore = "needs several CUDA toolkits and clang++-19"]
fn the_advice_for_clangs_code_is_clangs() {
    let project = project();
    project.write("first.cu", "__global__ void first() {}\n");
    project.sh("clang++-19 -O3 --cuda-gpu-arch=sm_90 -fPIC -shared first.cu nap.cu -o libnap.so");
    let query = project.query("libnap.so", "NANOSLEEP");
    let advice = project.advice(&query);
    assert!(advice.contains("-gline-tables-only") && !advice.contains("nvcc"), "{advice}");
    assert_eq!(to_paste(&advice), "--rebuild 'clang++-19 -O3 --cuda-gpu-arch=sm_90 nap.cu'");
    project.assert_planted(&query, to_paste(&advice));
}

#[test]
#[ignore = "needs several CUDA toolkits, clang++-19 and make"]
fn a_makefiles_clang_command_is_rebuilt_with_nothing_that_writes() {
    let project = project();
    project.write("flags.rsp", "-DNAP=4 -MD -MF nap.d -ftime-trace=trace.json");
    let recipe = "clang++-19 -O2 -Wall --offload-arch=sm_90 @flags.rsp -MJ entry.json -save-temps \
                  -save-stats -x cuda -c nap.cu -o nap.o";
    project.write("Makefile", format!("nap.o:\n\t{recipe}\n"));
    project.sh("make");
    let query = project.query("nap.o", "NANOSLEEP");
    assert!(project.advice(&query).contains("clang built it with CUDA 12.9 from nap.cu"));
    project.assert_planted(&query, "--rebuild .");
}
