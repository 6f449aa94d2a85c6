//! The decoder against the listings that `tests/sass` draws from code that the table has not seen.

#[path = "oracles/tally.rs"]
mod tally;

use std::collections::BTreeMap;
use std::fs::read_to_string;

use pcmap_testkit::encoded;

use self::tally::Tally;

#[test]
fn nearly_all_instructions_print_as_cuobjdumps_and_none_otherwise() {
    let drawn = std::env::var("PCMAP_TEST_LISTINGS").expect("run this through tests/sass");
    let mut tallies: BTreeMap<u32, Tally> = BTreeMap::new();
    for path in read_to_string(drawn).unwrap().lines() {
        for row in encoded::rows(&read_to_string(path).unwrap()) {
            tallies.entry(row.sm).or_default().add(&row);
        }
    }
    tallies.iter().for_each(|(sm, tally)| print!("sm_{sm}: {tally}"));
    for (sm, tally) in &tallies {
        assert!(tally.wrong.is_empty() && tally.share() >= 0.999, "sm_{sm}");
    }
    for sm in [80, 90, 100, 120] {
        assert!(tallies[&sm].total() >= 1_000_000, "too few instructions of sm_{sm}");
    }
}
