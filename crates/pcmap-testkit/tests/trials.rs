//! Checks the hang trial's own states, without pcmap.

use std::collections::{BTreeMap, BTreeSet};

use pcmap_testkit::Toolkit;
use pcmap_testkit::dump::{cuda_gdb, threads_by_pc};
use pcmap_testkit::hang::trials;

#[test]
fn each_set_has_twenty_trials_with_names_of_their_own() {
    let mut names = BTreeSet::new();
    for (number, trials) in trials::sets() {
        assert_eq!(trials.len(), 20, "set {number}");
        trials.iter().for_each(|trial| assert!(names.insert(trial.name), "{}", trial.name));
    }
}

#[test]
fn a_truth_with_two_first_kinds_says_why() {
    for trial in trials::sets().flat_map(|(_, trials)| trials) {
        let kinds = 1 + usize::from(trial.truth.overlap.is_some());
        assert_eq!(trial.truth.first.len(), kinds, "{}", trial.name);
    }
}

#[test]
fn cuda_gdb_finds_every_thread_of_each_dump() {
    let (folder, toolkit) = (tempfile::tempdir().unwrap(), Toolkit::newest());
    let path = folder.path().join("core.nvcudmp");
    for trial in trials::chosen().into_iter().flat_map(|(_, trials)| trials) {
        for dump in [trial.hang().0, trial.look_alike()] {
            let mut written = BTreeMap::new();
            let blocks = dump.devices[0].grids.iter().flat_map(|grid| &grid.blocks);
            for thread in blocks.flat_map(|block| &block.threads).flatten() {
                *written.entry(thread.pc).or_default() += 1;
            }
            dump.write(&path);
            let output = cuda_gdb(&toolkit, &path, &["info cuda threads kernel any"]);
            assert_eq!(threads_by_pc(&output), written, "{}\n{output}", trial.name);
        }
    }
}
