//! `pcmap hang` on one snapshot. Every dump here is synthetic, around real nvcc output.

mod arguments;
mod awaits;
mod cases;
mod dumps;
mod healthy;
mod idioms;
mod less_evidence;
mod lookalikes;
mod pastes;
mod record;
mod screens;
mod stuck;
mod transcripts;
mod traps;

use pcmap_testkit::dump::Dump;
use pcmap_testkit::{Run, Sandbox};
use serde_json::Value;

fn sandbox() -> Sandbox {
    Sandbox::new(env!("CARGO_BIN_EXE_pcmap"))
}

/// The one snapshot of a `--json` run.
fn snapshot_of(run: &Run) -> Value {
    run.documents()[0]["snapshots"][0].clone()
}

fn analyse(dump: &Dump) -> Value {
    let sandbox = sandbox();
    dump.write(&sandbox.path("core"));
    snapshot_of(&sandbox.run(&["hang", "core", "--json", "--no-tools"]).exits(0))
}

fn list<'a>(parent: &'a Value, field: &str) -> &'a [Value] {
    parent[field].as_array().unwrap_or_else(|| panic!("no {field} in {parent}"))
}

/// Each finding as `kind certainty`.
fn findings(snapshot: &Value) -> Vec<String> {
    let word = |finding: &Value, field: &str| finding[field].as_str().unwrap().to_owned();
    list(snapshot, "findings")
        .iter()
        .map(|found| word(found, "kind") + " " + &word(found, "certainty"))
        .collect()
}

fn hex(value: &Value) -> u64 {
    u64::from_str_radix(value.as_str().unwrap().trim_start_matches("0x"), 16).unwrap()
}

/// The lines of a location's inline chain, innermost first.
fn lines(location: &Value) -> Vec<u64> {
    let frames = location["source"]["frames"].as_array().into_iter().flatten();
    frames.map(|frame| frame["line"].as_u64().unwrap()).collect()
}

/// For a failure's message.
fn digest(snapshot: &Value) -> String {
    let site = |site: &Value| {
        let (location, pcs) = (&site["location"], &site["pcs"]);
        format!(
            "{} {} {} {:?} {pcs}\n",
            site["wait"],
            site["role"],
            location["offset"],
            lines(location)
        )
    };
    list(snapshot, "sites").iter().map(site).chain([snapshot["findings"].to_string()]).collect()
}
