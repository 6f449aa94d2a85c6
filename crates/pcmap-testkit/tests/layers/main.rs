//! No two modules of a shipped crate use each other, and the core's layers stay in order.
//!
//! A module counts with all that is below it. So a parent and its child may use each other, and the
//! rule holds between siblings, at every depth.

mod modules;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use modules::{Crate, Use};

/// The core's modules, lowest layer first. Each uses only its own layer and those before it.
const CORE_LAYERS: &[&[&str]] = &[
    &[
        "address", "arch", "columns", "error", "headers", "limits", "memo", "names", "progress",
        "python",
    ],
    &["io"],
    &["function", "location", "notes", "options"],
    &["formats"],
    &["correct"],
    &["binary"],
    &["store"],
    &["sources"],
    &["recover"],
    &["resolve"],
    &["internal"],
];

/// Each violation, and the paths that make it.
type Violations = BTreeMap<String, Vec<String>>;

fn evidence(one: &Use) -> String {
    format!("{} has {}", one.user.join("::"), one.path)
}

fn cycles(uses: &[Use]) -> Violations {
    let mut between_siblings: BTreeMap<_, Vec<String>> = BTreeMap::new();
    for one in uses {
        if let Some(depth) = one.user.iter().zip(&one.definer).position(|(a, b)| a != b) {
            let [user, definer] = [&one.user, &one.definer].map(|path| path[..=depth].join("::"));
            between_siblings.entry((user, definer)).or_default().push(evidence(one));
        }
    }
    let mut cycles = Violations::new();
    for ((a, b), forth) in between_siblings.iter().filter(|((a, b), _)| a < b) {
        if let Some(back) = between_siblings.get(&(b.clone(), a.clone())) {
            // The direction with fewer uses is mostly the one to remove.
            let fewer = if forth.len() <= back.len() { forth } else { back };
            cycles.insert(format!("{a} and {b} use each other"), fewer.clone());
        }
    }
    cycles
}

fn upward_uses(uses: &[Use], layers: &[&[&str]]) -> Violations {
    let layer = |module: &str| layers.iter().position(|layer| layer.contains(&module));
    let mut violations = Violations::new();
    for one in uses {
        let (Some(user), Some(definer)) = (one.user.first(), one.definer.first()) else { continue };
        let violation = match (layer(user), layer(definer)) {
            (None, _) => format!("{user} is in no layer"),
            (_, None) => format!("{definer} is in no layer"),
            (Some(low), Some(high)) if low < high => format!("{user} uses the higher {definer}"),
            _ => continue,
        };
        violations.entry(violation).or_default().push(evidence(one));
    }
    violations
}

#[test]
fn the_shipped_crates_have_no_cycles_and_the_cores_layers_hold() {
    // Cargo runs a test in the folder of its crate.
    let crates = Path::new("..");
    let (mut found, mut checked) = (Violations::new(), BTreeSet::new());
    for folder in fs::read_dir(crates).unwrap().map(|entry| entry.unwrap().path()) {
        let manifest = fs::read_to_string(folder.join("Cargo.toml"));
        if !manifest.is_ok_and(|manifest| !manifest.contains("publish = false")) {
            continue;
        }
        let name = folder.file_name().unwrap().display().to_string();
        let roots = ["src/lib.rs", "src/main.rs"].map(|root| folder.join(root));
        for root in roots.iter().filter(|root| root.exists()) {
            let uses = Crate::read(root).uses();
            let mut violations = cycles(&uses);
            if name == "pcmap-core" {
                violations.extend(upward_uses(&uses, CORE_LAYERS));
            }
            found.extend(violations.into_iter().map(|(what, by)| (format!("{name}: {what}"), by)));
            checked.insert(name.clone());
        }
    }
    assert!(checked.contains("pcmap") && checked.contains("pcmap-core"), "{checked:?}");

    assert!(found.is_empty(), "{found:#?}");
}

/// The uses in a crate of this one file.
fn uses_in(source: &str) -> Vec<Use> {
    let root = tempfile::NamedTempFile::new().unwrap();
    fs::write(&root, source).unwrap();
    Crate::read(root.path()).uses()
}

#[test]
fn a_cycle_is_found_however_its_path_is_written() {
    let with = |b: &str| {
        let source = format!(
            "pub use a::A as Renamed;
             mod door {{ pub use crate::a::inner::*; }}
             mod a {{ use crate::b::B; pub use inner::A; pub mod inner {{ pub struct A; }} }}
             mod b {{ pub struct B; {b} }}"
        );
        Vec::from_iter(cycles(&uses_in(&source)).into_keys())
    };
    for b in [
        "use crate::a::A;",
        "use super::{a::{self as other}};",
        "use crate::a::inner::*;",
        "use crate::Renamed;",
        "use crate::door::A;",
        "fn f() -> Vec<crate::Renamed> {}",
        "fn f() { use crate::Renamed; }",
        "fn f() { vec![S { field: crate::Renamed::new() }] }",
        "use crate as root; impl root::Renamed {}",
        "mod deep { use super::super::Renamed; }",
    ] {
        assert_eq!(with(b), ["a and b use each other"], "{b}");
    }
    for b in [
        "",
        "#[cfg(test)] mod tests { use crate::a::A; }",
        "#[cfg(test)] use crate::a::A;",
        "/// See [`crate::a::A`].\nfn f() {}",
        "use other_crate::a; fn f(_: a::A) {}",
        "mod child { use super::B; } use child::*;",
    ] {
        assert_eq!(with(b), [""; 0], "{b}");
    }
}

#[test]
fn a_cycle_is_named_at_the_depth_where_it_lies() {
    let uses = uses_in("mod p { mod a { use super::b::B; } mod b { use crate::p::a::A; } }");
    assert_eq!(Vec::from_iter(cycles(&uses).into_keys()), ["p::a and p::b use each other"]);
}

#[test]
fn a_use_of_a_higher_layer_is_found_even_with_no_cycle() {
    let uses = uses_in(
        "pub use high::H;
         mod low { use crate::H; }
         mod high { pub struct H; use crate::new::N; }
         mod new { pub struct N; }",
    );
    let found = |layers| Vec::from_iter(upward_uses(&uses, layers).into_keys());
    assert_eq!(found(&[&["low"], &["high"]]), ["low uses the higher high", "new is in no layer"]);
    assert_eq!(found(&[&["new", "high"], &["low"]]), [""; 0]);
}
