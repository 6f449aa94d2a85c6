//! Floors under the accuracy table, on a few builds that the fit never saw.

use pcmap_accuracy::build::{Build, Source};
use pcmap_accuracy::corpus::{Part, Unit, entries_of};
use pcmap_accuracy::score::Tally;
use pcmap_accuracy::table::{ALIGNED, anothers};
use pcmap_core::internal::align::{self, Refusal};
use pcmap_testkit::{Toolkit, repo};

use crate::fixtures::named;

fn own_kernels() -> Build {
    Build::new(&Part::Report.own_kernels(), &Toolkit::newest(), "sm_90")
}

fn check(
    name: &str,
    target: Build,
    [least_right, least_waits, least_confident, least_sure]: [f64; 4],
) {
    let row = ALIGNED.iter().find(|row| row.name == name).unwrap();
    let unit =
        Unit { library: String::new(), name: String::new(), builds: vec![target], edit: None };
    let tally = row.measure(&[unit]);
    let Tally { right, waits, exact, refused, .. } = tally;
    assert!(right.total > 1500 && waits.total > 50, "{right:?} {waits:?}");
    assert!(right.percent() >= least_right, "{right} of all instructions");
    assert!(waits.percent() >= least_waits, "{waits} of the waits and accesses");
    assert_eq!((refused.hits, exact.total), (0, 0));
    let (share, sure) = (tally.confident_share(), tally.confident_right());
    assert!(
        share.percent() >= least_confident && sure.percent() >= least_sure,
        "{share} confident, {sure} right"
    );
}

#[test]
#[ignore = "needs several CUDA toolkits"]
fn small_kernels_align_with_twins_from_other_toolkits() {
    check("toolkit", own_kernels(), [98.5, 99.0, 70.0, 98.0]);
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn small_kernels_align_with_their_ptx() {
    check("ptx", own_kernels(), [95.0, 98.0, 65.0, 99.0]);
}

#[test]
#[ignore = "needs a CUDA toolkit and CUTLASS"]
fn a_warp_specialized_gemm_aligns_with_its_ptx() {
    let (toolkit, ptx) = pcmap_testkit::cutlass_gemm_ptx();
    let source = Source::Ptx(vec![ptx]);
    check(
        "ptx",
        Build { toolkit, arch: "sm_90a".to_owned(), source, flags: Vec::new() },
        // ptxas gives a descriptor's constant half, and a group's last product, the line of a neighbour.
        [90.0, 98.0, 70.0, 97.0],
    );
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn a_separately_compiled_program_aligns_with_its_ptx() {
    let (toolkit, files) =
        (Toolkit::newest(), entries_of(&repo("tests/kernels/corpus/report/transport")));
    let compile = |(name, path): &(String, std::path::PathBuf)| {
        let flags = ["-arch=sm_90", "-rdc=true", "-ptx", "-lineinfo"];
        Some(toolkit.build(
            &[path.to_str()?],
            &flags,
            &format!("{}.ptx", name.strip_suffix(".cu")?),
        ))
    };
    let source = Source::Ptx(files.iter().filter_map(compile).collect());
    check(
        "ptx",
        Build { toolkit, arch: "sm_90".to_owned(), source, flags: Vec::new() },
        [93.0, 88.0, 40.0, 98.0],
    );
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn another_kernel_gives_no_confident_line() {
    let tally = anothers::in_one_file(&own_kernels(), 1);
    assert!(tally.refused.percent() > 85.0, "{} refused", tally.refused);
    assert_eq!(tally.confident_right().total, 0);
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn libdevice_code_in_common_gives_no_confident_line() {
    let source = repo("tests/kernels/corpus/check/formulas.cu");
    for arch in ["sm_80", "sm_90"] {
        let builds = vec![Build::new(&source, &Toolkit::newest(), arch)];
        let unit = Unit { library: String::new(), name: String::new(), builds, edit: None };
        let [others, _] = anothers::in_library(&[unit]);
        assert_eq!((others.refused.total, others.confident_right().total), (48, 0));
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn a_large_callee_in_common_does_not_make_another_kernel_a_twin() {
    let build = Build::new(&Part::Tune.own_kernels(), &Toolkit::newest(), "sm_90");
    let (kernels, module) = (build.functions(), &build.modules()[0]);
    let [ours, theirs] = ["advance_orbits", "sobel"].map(|name| named(&kernels, name));
    assert!(align::with_ptx(ours, module, &ours.name, "kernels.ptx").is_ok());
    let outcome = align::with_ptx(ours, module, &theirs.name, "kernels.ptx");
    assert!(matches!(outcome, Err(Refusal::TooDifferent { .. })));
}
