//! `pcmap hang` on many ranks: synthetic dumps around the cubins of `tests/kernels/ranks/ring.cu`.

mod behind;
mod browser;
mod edits;
mod examples;
mod files;
mod memory;
mod nccl;
mod odd;
mod page;
mod page_graph;
mod page_layout;
mod page_links;
mod scenes;
mod since;
mod since_graph;
mod summaries;

use pcmap_testkit::dump::Dump;
use pcmap_testkit::{Run, Sandbox, repo};
use serde_json::Value;

use crate::scenes::Scene;

const SOURCE_MAP: &str = "--source-map=/tmp/pcmap-ranks=src";

/// A folder of dumps, with the kernels' source at hand.
struct Job(Sandbox);

impl Job {
    fn new() -> Self {
        let sandbox = Sandbox::new(env!("CARGO_BIN_EXE_pcmap"));
        sandbox.copy(&repo("tests/kernels/ranks/ring.cu"), "src/ring.cu");
        Self(sandbox)
    }

    /// `dumps/rankN.nvcudmp`, for each of `ranks`.
    fn of(ranks: impl IntoIterator<Item = u32>, scene: impl Fn(u32) -> Scene) -> Self {
        let job = Self::new();
        ranks.into_iter().for_each(|rank| job.plant(rank, scene(rank)));
        job
    }

    fn plant(&self, rank: u32, scene: Scene) {
        self.put(&format!("dumps/rank{rank}.nvcudmp"), &scene.dump(rank));
    }

    fn put(&self, name: &str, dump: &Dump) {
        self.0.write(name, dump.bytes());
    }

    fn hang(&self, arguments: &[&str]) -> Run {
        let flags = ["hang", "--no-tools", SOURCE_MAP];
        self.0.run(&[&flags, arguments].concat())
    }

    fn report(&self, arguments: &[&str]) -> Value {
        self.hang(&[arguments, &["--json"]].concat()).exits(0).documents().remove(0)
    }

    /// Writes the summary of some snapshots to `name`.
    fn summarise(&self, arguments: &[&str], name: &str) {
        self.0.write(name, self.hang(&[arguments, &["--json"]].concat()).exits(0).stdout);
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("not a list: {value}"))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("not text: {value}"))
}

/// Each finding across ranks, as "kind certainty label,label".
fn blamed(report: &Value) -> Vec<String> {
    let is_across = |finding: &&Value| text(&finding["kind"]).ends_with("_rank");
    let line = |finding: &Value| {
        let labels: Vec<&str> = list(&finding["labels"]).iter().map(text).collect();
        format!("{} {} {}", text(&finding["kind"]), text(&finding["certainty"]), labels.join(","))
    };
    list(&report["findings"]).iter().filter(is_across).map(line).collect()
}

fn group_sizes(report: &Value) -> Vec<usize> {
    list(&report["groups"]).iter().map(|group| list(&group["labels"]).len()).collect()
}
