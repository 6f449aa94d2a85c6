//! Every row of the table, against the rest of the crate. nvdisasm judges them in `tests/`.

use super::form::Form;
use super::*;
use crate::{Category, Decoded, Instruction, Offset, Sm};

/// Each row's form, with the first architecture that it holds for.
fn all_forms() -> impl Iterator<Item = (u32, Form)> {
    (0..KEYS as u128).flat_map(|key| {
        rows_like(key).map(move |(listed, row)| {
            assert!(
                listed.split([',', '-']).all(|sm| architectures().any(|it| it.to_string() == sm))
            );
            (
                architectures().find(|&sm| form::lists(listed, sm)).unwrap(),
                Form::parse(key, row).unwrap(),
            )
        })
    })
}

#[test]
fn the_files_are_sorted_and_every_row_is_found() {
    let rows = |text: &'static str| text.lines().filter(|line| !line.starts_with('#'));
    assert!(rows(FORMS).map(|row| &row[..3]).is_sorted() && rows(LISTS).is_sorted());
    assert_eq!(all_forms().count(), rows(FORMS).count());
    assert!(architectures().any(|sm| sm == 107) && is_opcode("SYNCS") && !is_opcode("ERROR"));
}

#[test]
fn what_a_row_spells_is_parsed_and_printed_unchanged() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut faults = Vec::new();
    for (sm, form) in all_forms() {
        let words = std::iter::repeat_with(|| form.value | random.u128(..) & !form.fixed);
        for word in words.take(4096).filter(|&word| form.holds(word)).take(12) {
            let Some(spelled) = Decoded::new(Sm(sm), word, Offset(0x100)).text() else { continue };
            let printed = spelled.parse().map(|it: Instruction| it.to_string());
            if printed.as_ref() != Ok(&spelled) {
                faults.push(format!("{spelled} became {printed:?}"));
                break;
            }
        }
    }
    assert!(faults.is_empty(), "{} rows:\n{}", faults.len(), faults.join("\n"));
}

#[test]
fn a_word_with_a_bit_that_no_row_explains_is_not_known_and_may_do_anything() {
    let exit = 0x000fea00_03800000_00000000_0000794d;
    assert_eq!(Decoded::new(Sm(90), exit, Offset(0)).text().unwrap(), "EXIT");
    for (sm, word) in [(90, exit | 1 << 40), (90, exit | 1 << 127), (91, exit), (130, exit)] {
        let decoded = Decoded::new(Sm(sm), word, Offset(0));
        assert_eq!((decoded.opcode(), decoded.text()), (None, None), "{word:#x}");
        assert_eq!(decoded.effects().category, Category::Unknown);
        assert!(decoded.reads().is_partial() && decoded.writes().is_partial());
    }
}
