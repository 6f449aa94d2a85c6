//! What the libraries keep out of their source: the program's flags, and hidden public items.

use pcmap_testkit::repo;
use regex::Regex;
use walkdir::WalkDir;

/// The lines of these crates that match, but for comments and tests, each after its file.
fn lines_matching(crates: &[&str], pattern: &str) -> Vec<String> {
    let pattern = Regex::new(pattern).unwrap();
    let mut found = Vec::new();
    for file in crates.iter().flat_map(|name| WalkDir::new(repo(&format!("crates/{name}/src")))) {
        let path = file.unwrap().into_path();
        if path.extension().is_none_or(|it| it != "rs") || path.ends_with("tests.rs") {
            continue;
        }
        let text = std::fs::read_to_string(&path).unwrap();
        let shipped = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let code = shipped.lines().map(str::trim).filter(|line| !line.starts_with("//"));
        let name = path.strip_prefix(repo("crates")).unwrap().display();
        found.extend(code.filter(|it| pattern.is_match(it)).map(|it| format!("{name}: {it}")));
    }
    found
}

#[test]
fn no_library_names_a_flag() {
    // The options of NVIDIA's tools appear as bare words, so a flag in advice is told by its quotes.
    let advice = r"`--[a-z]|--(with|rebuild|kernel|since|source-map|no-tools)\b|pcmap-with";
    let libraries =
        ["pcmap-sass", "pcmap-core", "pcmap-logs", "pcmap-hang", "pcmap-capture", "pcmap-server"];
    assert_eq!(lines_matching(&libraries, advice), [""; 0]);
    assert_ne!(lines_matching(&["pcmap"], advice), [""; 0]);
}

#[test]
fn the_core_hides_only_its_internal_module() {
    let hidden = lines_matching(&["pcmap-core"], r"doc\(hidden\)");
    assert_eq!(hidden, ["pcmap-core/src/lib.rs: #[doc(hidden)]"]);
}
