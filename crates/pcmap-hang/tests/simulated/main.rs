//! The analysis on synthetic dumps, which the testkit's simulator makes of real cubins.

mod faults;
mod lookalikes;
mod protocols;

use pcmap_core::{Binary, Location, Options, Query};
use pcmap_hang::Analyzer;
use pcmap_hang::report::Summary;
use pcmap_testkit::dump::Dump;
use pcmap_testkit::hang::stage::Stage;

fn analyzer() -> Analyzer {
    let mut options = Options::default();
    options.no_tools = true;
    Analyzer::new(options, Query::default())
}

fn analyze(analyzer: &Analyzer, dump: &Dump) -> Summary {
    let file = tempfile::NamedTempFile::new().unwrap();
    dump.write(file.path());
    analyzer.dump(&Binary::open(file.path()).unwrap(), "core").unwrap()
}

fn is_at(stage: &Stage, location: &Location, mark: &str) -> bool {
    let mut frames = location.source.iter().flat_map(|source| &source.frames);
    frames.any(|it| it.file.ends_with(".cu") && u64::from(it.line) == stage.line(mark))
}
