//! Scores PTX lines. The truth counts them in PTX with `.loc` lines, and pcmap in PTX without.

use std::collections::HashMap;
use std::fs;

use pcmap_core::Location;
use pcmap_testkit::stdout_of;

use crate::build::Build;
use crate::score::Answer;

/// From the lines of the plain build's embedded PTX to those of the `-lineinfo` PTX.
pub fn renumbering(build: &Build) -> HashMap<u32, u32> {
    let folder = tempfile::tempdir().expect("there is a temporary folder");
    let mut cuobjdump = build.toolkit.command("cuobjdump");
    stdout_of(cuobjdump.current_dir(&folder).args(["-xptx", "all"]).arg(build.plain()));
    let embedded = fs::read_dir(&folder).expect("it was just made").flatten().next();
    let [plain, marked] = [embedded.expect("the build holds PTX").path(), build.ptx().remove(0)]
        .map(|path| fs::read_to_string(path).expect("PTX is text"));
    let pairs = code_lines(&plain).zip(code_lines(&marked));
    pairs
        .map(|((ours, text), (theirs, same))| {
            assert_eq!(text, same, "-lineinfo changed line {ours} of the PTX");
            (ours, theirs)
        })
        .collect()
}

/// The lines that `-lineinfo` leaves alone, without comments or white space.
fn code_lines(text: &str) -> impl Iterator<Item = (u32, String)> {
    (1..).zip(text.lines()).filter_map(|(number, line)| {
        let words: Vec<&str> = line.split("//").next()?.split_whitespace().collect();
        (!matches!(*words.first()?, ".loc" | ".file")).then(|| (number, words.concat()))
    })
}

pub fn answer(location: &Location, renumbering: &HashMap<u32, u32>) -> Answer {
    let Some(ptx) = &location.ptx else { return Answer::default() };
    let line = renumbering.get(&ptx.line).copied().unwrap_or(0);
    Answer { is_exact: ptx.basis.is_exact(), ..Answer::of_chain([("", line)]) }
}
