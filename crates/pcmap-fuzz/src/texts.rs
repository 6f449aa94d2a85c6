//! Targets whose input is text.

use std::io;
use std::sync::LazyLock;

use pcmap_core::internal::{ImageKind, Store};
use pcmap_core::{Binary, Note, Query, Resolver};
use pcmap_hang::Analyzer;
use pcmap_hang::ranks::{self, Packer, Summaries};
use pcmap_logs::annotate::{Annotator, Finding, Layout, Sink};
use pcmap_testkit::repo;

use crate::binaries::{MemoryFile, images};
use crate::{options, read};

fn open(path: &str) -> Binary {
    Binary::open(repo(path)).expect("it is committed")
}

pub fn ptx() -> Vec<Vec<u8>> {
    images("tests/fixtures/map/ptx.fatbin", ImageKind::Ptx)
}

/// Lines for a plain build, from this PTX.
pub fn align(input: &[u8]) -> bool {
    static PLAIN: LazyLock<Binary> = LazyLock::new(|| open("tests/fixtures/map/plain.o"));
    let (file, mut options) = (MemoryFile::new(input), options());
    options.with.push(file.path());
    let resolver = Resolver::new(options);
    let answers =
        ["one_line+64", "caller+32"].map(|pc| resolver.map(&PLAIN, pc, &Query::default()));
    answers.iter().flatten().any(|answer| answer.matches[0].source.is_some())
}

pub fn logs() -> Vec<Vec<u8>> {
    let mut seeds = vec![read("examples/sanitizer.log"), read("examples/window.txt")];
    seeds.push(String::from_utf8_lossy(&seeds[1]).replace('\n', "\r").into());
    seeds.extend(transcripts());
    seeds
}

#[derive(Default)]
struct Passed {
    input: Vec<u8>,
    has_answer: bool,
}

impl Sink for Passed {
    fn input(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.input.extend_from_slice(bytes);
        Ok(())
    }

    fn finding(&mut self, finding: &Finding, _: Layout) -> io::Result<()> {
        self.has_answer |= !finding.matches.is_empty();
        Ok(())
    }

    fn damage(&mut self, _: &Note) -> io::Result<()> {
        Ok(())
    }
}

pub fn annotate(input: &[u8]) -> bool {
    static SPIN: LazyLock<(Store, Resolver)> =
        LazyLock::new(|| (Store::of_binaries([open("examples/spin")]), Resolver::new(options())));
    let (mut annotator, mut passed) =
        (Annotator::new(&SPIN.1, &SPIN.0, Query::default()), Passed::default());
    for block in input.chunks(701) {
        annotator.feed(block, &mut passed).expect("the sink never fails");
    }
    annotator.finish(&mut passed).expect("the sink never fails");
    assert!(passed.input == input, "the input must pass through whole");
    passed.has_answer
}

pub fn transcripts() -> Vec<Vec<u8>> {
    vec![read("tests/fixtures/dump/spin.transcript")]
}

pub fn analyze(input: &[u8]) -> bool {
    static ANALYZER: LazyLock<Analyzer> = LazyLock::new(|| {
        let mut options = options();
        options.with.push(repo("examples/spin"));
        Analyzer::new(options, Query::default())
    });
    ANALYZER.transcript(input, "transcript").is_ok()
}

pub fn summaries() -> Vec<Vec<u8>> {
    let (analyzer, dump) =
        (Analyzer::new(options(), Query::default()), open("examples/spin.nvcudmp"));
    let report = |labels: &[&str]| {
        let summaries =
            labels.iter().map(|label| analyzer.dump(&dump, label).expect("it is sound"));
        let summaries = Summaries::of(&Vec::from_iter(summaries), &Packer::default());
        let (report, mut json) =
            (summaries.expect("they are few").report(&Default::default()), Vec::new());
        report.write_json(&mut json).expect("it is in memory");
        json
    };
    vec![report(&["rank0"]), report(&["rank0", "rank1", "rank3"])]
}

pub fn merge(input: &[u8]) -> bool {
    let Ok(Some(mut summaries)) = ranks::read_summaries(input) else { return false };
    if let [earlier, later, ..] = &mut summaries.snapshots[..] {
        let mut compared = later.summary();
        ranks::compare_with_earlier(&mut compared, &earlier.summary());
        *later = Packer::default().pack(&compared).expect("it is one");
    }
    !summaries.report(&Default::default()).groups.is_empty()
}

pub fn requests() -> Vec<Vec<u8>> {
    let requests = [
        r#"{"version":1,"id":[7],"op":"map","binary":"a","pc":"<relax(float*, float const*, int)+496>","query":{"arch":"sm_90","context":2,"limit":3}}"#,
        r#"{"version":1,"op":"map","binary":"a","pc":"0x7f00000011f0","query":{"kernel":"void relax<(int)1>","base":"0x7f0000001000"}}"#,
        r#"{"version":1,"op":"map","binary":"a","pc":"spin.cu:12","options":{"with":["b"],"source_map":[["c","d"]]}}"#,
        r#"{"version":1,"op":"list","binary":"a","query":{"deep":true,"image":"1"},"client":{"release":"0.1.0"}}"#,
        r#"{"version":1,"op":"disasm","binary":"a","query":{"kernel":"_Z5relaxPfPKfi"}}"#,
    ];
    requests.map(Vec::from).into()
}

/// Answers it about the example, so that no input names a file to read or a command to run.
pub fn serve(input: &[u8]) -> bool {
    use pcmap_server::protocol::{Received, Request};
    use pcmap_server::warm::Warm;
    static WARM: LazyLock<Warm> = LazyLock::new(|| Warm::new(64 << 20));
    let Ok(mut request) = Received::parse(input).request else { return false };
    let (Request::Map { subject, .. } | Request::List(subject) | Request::Disasm(subject)) =
        &mut request
    else {
        return false;
    };
    (subject.binary, subject.options) = (repo("examples/spin"), options());
    WARM.answer(&request).is_ok()
}
