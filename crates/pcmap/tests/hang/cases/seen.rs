//! Runs `pcmap hang` on a case's dumps, and asks questions of the summary.

use std::collections::BTreeMap;

use pcmap_testkit::Toolkit;
use pcmap_testkit::dump::{Dump, cuda_gdb, threads_by_pc};
use pcmap_testkit::hang::cases::Case;
use pcmap_testkit::hang::stage::Stage;
use serde_json::Value;

use crate::{analyse, digest, hex, list, sandbox};

pub struct Seen<'a> {
    pub snapshot: Value,
    pub stage: &'a Stage,
    pub has_global_memory: bool,
}

/// Calls `check` for each architecture, with and without global memory.
pub fn each(case: &str, check: impl Fn(&Seen)) {
    for (arch, state) in Case::named(case).states() {
        let small = state.dump.clone().without_global_memory();
        let listed = threads_in_cuda_gdb(&small, arch);
        for (dump, has_global_memory) in [(&state.dump, true), (&small, false)] {
            let seen = Seen { snapshot: analyse(dump), stage: &state.stage, has_global_memory };
            // Shown only if the test fails, and the last is the one that did.
            println!(
                "{case} {arch}, global memory {has_global_memory}:\n{}",
                digest(&seen.snapshot)
            );
            assert_eq!(seen.threads_by_pc(), listed);
            check(&seen);
        }
    }
}

fn threads_in_cuda_gdb(dump: &Dump, arch: &str) -> BTreeMap<u64, u64> {
    let toolkit = Toolkit::all().into_iter().rfind(|toolkit| toolkit.supports(arch)).unwrap();
    let sandbox = sandbox();
    dump.write(&sandbox.path("core"));
    threads_by_pc(&cuda_gdb(&toolkit, &sandbox.path("core"), &["info cuda threads kernel any"]))
}

/// A line of the case's own source by its mark, or any line by a part of its text.
#[derive(Clone, Copy, Debug)]
pub enum Line {
    Mark(&'static str),
    Text(&'static str),
}

impl Seen<'_> {
    pub fn sites(&self) -> &[Value] {
        list(&self.snapshot, "sites")
    }

    pub fn findings(&self) -> &[Value] {
        list(&self.snapshot, "findings")
    }

    fn threads_by_pc(&self) -> BTreeMap<u64, u64> {
        let mut counts = BTreeMap::new();
        for site in self.sites() {
            for (pc, threads) in list(site, "pcs").iter().zip(list(site, "threads_by_pc")) {
                *counts.entry(hex(pc)).or_default() += threads.as_u64().unwrap();
            }
        }
        counts
    }

    /// Whether the line is anywhere in the location's inline chain.
    pub fn is_at(&self, location: &Value, line: Line) -> bool {
        let mut frames = location["source"]["frames"].as_array().into_iter().flatten();
        frames.any(|frame| match line {
            Line::Mark(mark) => {
                frame["file"].as_str().unwrap().ends_with(".cu")
                    && frame["line"] == self.stage.line(mark)
            }
            Line::Text(part) => frame["text"].as_str().is_some_and(|text| text.contains(part)),
        })
    }

    /// The one site of this kind at the line.
    #[track_caller]
    pub fn site(&self, wait: &str, line: Line) -> &Value {
        let is_wanted = |site: &&Value| site["wait"] == wait && self.is_at(&site["location"], line);
        let found: Vec<&Value> = self.sites().iter().filter(is_wanted).collect();
        assert_eq!(found.len(), 1, "sites of {wait} at {line:?}");
        found[0]
    }

    /// The first finding has this kind, and blames these sites, which are suspects.
    #[track_caller]
    pub fn blames(&self, kind: &str, sites: &[&Value]) {
        let first = &self.findings()[0];
        assert_eq!(first["kind"], kind);
        let blamed = Vec::from_iter(list(first, "sites").iter().map(|index| self.site_at(index)));
        for site in sites {
            assert!(blamed.contains(site), "it does not blame {}", site["location"]["offset"]);
            assert_eq!(site["role"], "suspect");
        }
    }

    #[track_caller]
    pub fn is_at_least_likely(&self) {
        assert_ne!(self.findings()[0]["certainty"], "possible");
    }

    #[track_caller]
    pub fn has_none_of(&self, kinds: &[&str]) {
        for finding in self.findings() {
            assert!(!kinds.iter().any(|kind| finding["kind"] == *kind), "{finding}");
        }
    }

    pub fn causes(&self) -> Vec<&Value> {
        let is_cause = |it: &&Value| it["kind"] != "no_hang_evident" && it["kind"] != "no_verdict";
        self.findings().iter().filter(is_cause).collect()
    }

    fn site_at(&self, index: &Value) -> &Value {
        &self.sites()[index.as_u64().unwrap() as usize]
    }

    /// The `threads` of each instruction at the line that could end the site's wait, and where
    /// those wait.
    #[track_caller]
    pub fn releasers(&self, site: &Value, line: Line) -> Vec<(String, Option<&Value>)> {
        let all = list(site, "released_by").iter().filter(|it| self.is_at(&it["location"], line));
        let found = Vec::from_iter(all.map(|it| {
            let held_at = it["site"].is_u64().then(|| self.site_at(&it["site"]));
            (it["threads"].as_str().unwrap().to_owned(), held_at)
        }));
        assert!(!found.is_empty(), "nothing at {line:?} releases it");
        found
    }

    /// Some instruction at the line would end the wait, and its threads are one of these.
    #[track_caller]
    pub fn is_released(&self, site: &Value, line: Line, threads: &[&str]) {
        let found = Vec::from_iter(self.releasers(site, line).into_iter().map(|it| it.0));
        assert!(found.iter().any(|it| threads.contains(&it.as_str())), "{line:?} is {found:?}");
    }

    /// The line would end the wait, but its threads are held at `other`.
    #[track_caller]
    pub fn waits_for(&self, site: &Value, line: Line, other: &Value) {
        let is_held = self.releasers(site, line).contains(&("waiting".to_owned(), Some(other)));
        assert!(is_held, "{line:?} is not held at {}", other["location"]["offset"]);
    }

    #[track_caller]
    pub fn has_no_running_releaser(&self, site: &Value) {
        assert!(list(site, "released_by").iter().all(|it| it["threads"] != "running"));
    }

    /// All that the findings say, in lower case.
    pub fn prose(&self) -> String {
        let words = |it: &Value| format!("{} {} {}\n", it["text"], it["evidence"], it["fix"]);
        self.findings().iter().map(words).collect::<String>().to_lowercase()
    }

    #[track_caller]
    pub fn says(&self, words: &[&str], never: &[&str]) {
        let prose = self.prose();
        words.iter().for_each(|word| assert!(prose.contains(word), "it never says `{word}`"));
        never.iter().for_each(|word| assert!(!prose.contains(word), "it says `{word}`"));
    }
}

/// Those of `values` that would end a poll. `gt 5` and `ge 6` are the same need.
#[track_caller]
pub fn accepted(awaits: &Value, values: &[u64]) -> Vec<u64> {
    let needs = &awaits["needs"];
    assert!(needs.is_object(), "no need is given in {awaits}");
    let passes = |value: &u64| {
        let order = value.cmp(&hex(&needs["value"]));
        match needs["test"].as_str().unwrap() {
            "eq" => order.is_eq(),
            "ne" => order.is_ne(),
            "lt" => order.is_lt(),
            "le" => order.is_le(),
            "gt" => order.is_gt(),
            _ => order.is_ge(),
        }
    };
    values.iter().copied().filter(passes).collect()
}

/// The entry of `awaits_by_block` for a block.
#[track_caller]
pub fn awaits_of_block(site: &Value, block: u64) -> &Value {
    let holds = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        (first.parse().unwrap()..=last.parse().unwrap()).contains(&block)
    };
    let mut entries = list(site, "awaits_by_block").iter();
    let found = entries.find(|it| it["blocks"].as_str().unwrap().split(',').any(holds));
    found.unwrap_or_else(|| panic!("nothing is said of block {block}"))
}
