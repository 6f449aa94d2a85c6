//! Floors under the accuracy table, on one build of the reported half.

use pcmap_accuracy::corpus::{Build, Half};
use pcmap_accuracy::score::Tally;
use pcmap_accuracy::table::{self, ROWS};
use pcmap_core::internal::align::{self, Refusal};
use pcmap_testkit::Toolkit;

use crate::fixtures::named;

fn target() -> Build {
    Build::new(&Half::Report.source(), &Toolkit::newest(), "sm_90")
}

fn check(name: &str, least_right: f64, least_waits: f64) {
    let row = ROWS.iter().find(|row| row.name == name).unwrap();
    let outcome = row.measure(&[target()]);
    let tally @ Tally { right, waits, exact, .. } = &outcome.pcmap;
    assert!(right.total > 5000 && waits.total > 50, "{tally:?}");
    assert!(right.percent() >= least_right, "{right} of all instructions");
    assert!(waits.percent() >= least_waits, "{waits} of the waiting instructions");
    assert!(right.percent() > outcome.baseline.right.percent());
    assert_eq!(exact.hits, exact.total, "an exact answer is wrong");
    let (share, sure) = (tally.confident_share(), tally.confident_right());
    assert!(share.percent() >= 60.0 && sure.percent() >= 97.5, "{share} confident, {sure} right");
}

#[test]
#[ignore = "needs several CUDA toolkits"]
fn the_corpus_aligns_with_twins_from_other_toolkits() {
    check("toolkit", 97.5, 98.0);
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn the_corpus_aligns_with_its_ptx() {
    check("ptx", 91.0, 98.0);
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn the_corpus_gets_no_confident_line_from_another_kernel() {
    let tally = table::with_anothers(&target(), 1);
    assert!(tally.refused.percent() > 95.0, "{} refused", tally.refused);
    assert_eq!(tally.confident_right().total, 0);
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn a_large_callee_in_common_does_not_make_another_kernel_a_twin() {
    let build = Build::new(&Half::Tune.source(), &Toolkit::newest(), "sm_90");
    let (kernels, module) = (build.kernels(), build.module());
    let [ours, theirs] = ["advance_orbits", "sobel"].map(|name| named(&kernels, name));
    assert!(align::with_ptx(ours, &module, &ours.name, "kernels.ptx").is_ok());
    let outcome = align::with_ptx(ours, &module, &theirs.name, "kernels.ptx");
    assert!(matches!(outcome, Err(Refusal::TooDifferent { .. })));
}
