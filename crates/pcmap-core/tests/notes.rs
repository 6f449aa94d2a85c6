//! Notes give their advice in the words of whoever asks.

use pcmap_core::internal::{NoteCode, NoteKind, Wording, set_wording};
use pcmap_core::{Binary, Note, Options, Query, Resolver, VirtualPc};
use pcmap_testkit::{fixture, repo};

fn first_note(options: &Options, binary: &str, pc: &str, query: &Query) -> Note {
    let binary = Binary::open(fixture(binary)).unwrap();
    let answer = Resolver::new(options.clone()).map(&binary, pc, query).unwrap();
    answer.matches.first().map_or(&answer.notes, |location| &location.notes)[0].clone()
}

#[test]
fn the_api_is_advised_of_its_own_fields() {
    let (mut options, mut query) = (Options::default(), Query::default());
    options.no_tools = true;
    let note = first_note(&options, "map/plain.o", "0x10", &query);
    assert_eq!(note.kind, "no_line_table");
    assert!(note.text.contains("`Options::with`") && !note.text.contains("--"), "{note:?}");

    query.base = Some(VirtualPc(0x7f00_0000_1000));
    let note = first_note(&options, "map/plain.o", "0x7f0000000000", &query);
    assert_eq!(note.kind, "below_base");
    assert!(note.text.contains("`Query::base 0x7f0000001000`"), "{note:?}");
}

#[test]
fn a_failed_rebuild_is_worded_by_the_front_end() {
    let mut options = Options::default();
    (options.no_tools, options.rebuild) = (true, Some("nvcc spin.cu".to_owned()));
    options.working_folder = Some(repo("examples"));
    set_wording(&mut options, Wording { name: |_| "SWITCH", ..Wording::default() });
    let binary = Binary::open(fixture("map/plain.o")).unwrap();
    let answer = Resolver::new(options).map(&binary, "0x10", &Query::default()).unwrap();
    let note = answer.matches[0].notes.last().unwrap();
    assert_eq!(note.kind, Note::REBUILD_FAILED);
    assert_eq!(note.text, "SWITCH: `SWITCH` forbids running a compiler or a build tool");
}

#[test]
fn each_documented_kind_is_one_of_the_cores() {
    let page = std::fs::read_to_string(repo("docs/json.md")).unwrap();
    let section = page.split_once("## Kinds of note").unwrap().1;
    let rows = section.lines().skip_while(|line| !line.starts_with('|'));
    let rows = rows.take_while(|line| line.starts_with('|'));
    let words: Vec<_> = rows.flat_map(|row| row.split('`').skip(1).step_by(2)).collect();
    for word in &words {
        let kind: NoteKind = serde_json::from_value((*word).into()).unwrap();
        assert_eq!(kind.note("").kind, *word);
    }
    // `Other` is the last variant, so this is the number of real kinds.
    assert_eq!(words.len(), NoteKind::Other as usize);
}
