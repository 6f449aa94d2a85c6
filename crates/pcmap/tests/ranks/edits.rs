//! Summaries of synthetic dumps, with fields set by hand for states that `ring.cu` does not have.

use serde_json::{Value, json};

use crate::Job;
use crate::scenes::{self, RECEIVE};

pub fn hex(value: u64) -> Value {
    format!("{value:#x}").into()
}

/// Four blocks poll, with the rest of their warps at site 1 and their other warps at site 2. It has
/// none of the fields that tell what the poll needs, or who would end it.
pub fn polling(job: &Job) -> Value {
    let module = scenes::load(&scenes::cubin("sm_90"), 0);
    let grid = RECEIVE.grid(&module, [4, 4, 64], 0);
    job.put("base.nvcudmp", &RECEIVE.dump(module, grid, 6));
    let mut summary = job.report(&["base.nvcudmp"])["snapshots"][0].take();
    for site in summary["sites"].as_array_mut().unwrap() {
        (site["released_by"], site["awaits_by_block"]) = (Value::Null, json!([]));
    }
    let awaits = &mut summary["sites"][0]["awaits"];
    (awaits["needs"], awaits["last_read"]) = (Value::Null, Value::Null);
    summary
}

pub fn needs(test: &str, value: u64) -> Value {
    json!({"test": test, "value": hex(value)})
}

pub fn needing(summary: &Value, test: &str, value: u64, seen: u64) -> Value {
    with_awaits(summary, json!({"needs": needs(test, value), "value": hex(seen)}))
}

/// Sets some of the first site's `awaits`.
pub fn with_awaits(summary: &Value, fields: Value) -> Value {
    let mut summary = summary.clone();
    let awaits = summary["sites"][0]["awaits"].as_object_mut().unwrap();
    awaits.extend(fields.as_object().unwrap().clone());
    summary
}

/// Each entry is some blocks, and the value that they need. They have seen one less.
pub fn by_block(summary: &Value, steps: &[(&str, u64)]) -> Value {
    let entry = |&(blocks, step): &(&str, u64)| json!({"blocks": blocks, "address": summary["sites"][0]["awaits"]["address"], "needs": needs("ge", step), "value": hex(step - 1)});
    let mut changed = needing(summary, "ge", steps[0].1, steps[0].1 - 1);
    changed["sites"][0]["awaits_by_block"] = steps.iter().map(entry).collect();
    changed
}

/// Two mbarrier waits, each of whose arrivals lies beyond the other.
pub fn cycle(job: &Job) -> Value {
    let mut summary = polling(job);
    for (own, other) in [(0, 2), (2, 0)] {
        let location = summary["sites"][1]["location"].clone();
        let site = &mut summary["sites"][own];
        (site["wait"], site["role"]) = (json!("mbarrier"), json!("suspect"));
        site["awaits"] = json!({
            "space": "shared", "address": hex(0x410 + 16 * own as u64), "parity": 1,
            "stage": {"index": 2, "of": 4}, "mbarrier": mbarrier(1, 0),
        });
        site["released_by"] = json!([{"location": location, "threads": "waiting", "site": other}]);
    }
    blaming(&summary, "wait_cycle", &[0, 2])
}

pub fn mbarrier(pending: u32, pending_bytes: i32) -> Value {
    json!({"phase": 1, "expected": 9, "pending": pending, "pending_bytes": pending_bytes})
}

/// With one `possible` finding.
pub fn blaming(summary: &Value, kind: &str, sites: &[usize]) -> Value {
    let mut summary = summary.clone();
    summary["findings"] = json!([{
        "kind": kind, "certainty": "possible", "text": format!("It is `{kind}`."), "evidence": [],
        "fix": "Take a second snapshot.", "labels": [], "sites": sites,
    }]);
    summary
}

impl Job {
    /// Labelled by their places, from `rank0`. A `null` is a rank that is missing.
    pub fn write_ranks(&self, name: &str, summaries: impl IntoIterator<Item = Value>) {
        let present = summaries.into_iter().enumerate().filter(|(_, summary)| !summary.is_null());
        let labelled = present.map(|(rank, mut summary)| {
            summary["label"] = format!("rank{rank}").into();
            summary
        });
        self.0.write(name, json!({"schema": 1, "snapshots": Vec::from_iter(labelled)}).to_string());
    }
}
