//! Summaries merge, through their JSON, in any order and grouping.

use std::sync::LazyLock;

use pcmap_core::Offset;
use pcmap_hang::ranks::{Packer, Rank, Summaries, read_summaries};
use pcmap_hang::report::{Comparison, Needs, Summary, Unreadable};
use proptest::prelude::*;
use proptest::sample::Index;

/// Ranks that wait, fault, idle and work, each at its own address.
static KINDS: LazyLock<Vec<Summary>> = LazyLock::new(|| {
    let file = std::fs::read(pcmap_testkit::fixture("ranks/version-1.json")).unwrap();
    read_summaries(&file).unwrap().unwrap().snapshots.iter().map(Rank::summary).collect()
});

fn written(summaries: Summaries) -> String {
    let mut json = Vec::new();
    summaries.report(&Default::default()).write_json(&mut json).unwrap();
    String::from_utf8(json).unwrap()
}

fn merged(parts: impl IntoIterator<Item = Summaries>) -> Summaries {
    let mut all = Summaries::default();
    parts.into_iter().for_each(|part| all.add(part));
    all
}

/// One rank's share. Labels have gaps and collide, and some ranks lack their lines or their file.
fn part() -> impl Strategy<Value = Summaries> {
    let label = prop_oneof![9 => "rank(1?[0-9])", 1 => "(rank0|node|)[0-9]"];
    let kind = prop_oneof![3 => Just(0), 2 => 0..KINDS.len()];
    let (rarely, expected) = (|| prop::bool::weighted(0.15), prop::option::weighted(0.1, 1..30u64));
    (label, kind, rarely(), rarely(), rarely(), expected).prop_map(
        |(label, kind, lacks_lines, is_behind, is_unreadable, expected)| {
            if is_unreadable {
                let unreadable = vec![Unreadable { label, error: format!("error {kind}") }];
                return Summaries { unreadable, expected, ..Summaries::default() };
            }
            let mut summary = KINDS[kind].clone();
            summary.relabel(&label);
            let needs =
                Needs { test: Comparison::Ge, value: Offset(if is_behind { 42 } else { 43 }) };
            summary
                .sites
                .iter_mut()
                .flat_map(|site| &mut site.awaits)
                .for_each(|it| it.needs = Some(needs));
            let locations = summary.sites.iter_mut().flat_map(|site| &mut site.location);
            locations.filter(|_| lacks_lines).for_each(|location| location.source = None);
            Summaries { expected, ..Summaries::of(&[summary], &Packer::default()).unwrap() }
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(96))]

    /// Each step takes any parts, and puts back what is read from their report.
    #[test]
    fn any_order_and_grouping_of_merges_gives_the_same_report(
        (parts, mut shuffled) in prop::collection::vec(part(), 1..14)
            .prop_flat_map(|parts| (Just(parts.clone()), Just(parts).prop_shuffle())),
        steps in prop::collection::vec(prop::collection::vec(any::<(Index, bool)>(), 1..5), 0..6),
    ) {
        for picks in steps {
            let mut taken = Vec::new();
            for (pick, is_also_kept) in picks {
                let at = pick.index(shuffled.len());
                let is_kept = is_also_kept && at % 4 == 0 || shuffled.len() == 1;
                taken.push(if is_kept { shuffled[at].clone() } else { shuffled.remove(at) });
            }
            shuffled.push(read_summaries(written(merged(taken)).as_bytes()).unwrap().unwrap());
        }
        prop_assert_eq!(written(merged(shuffled)), written(merged(parts)));
    }
}
