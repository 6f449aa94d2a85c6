//! The aligner on the committed builds of `tests/kernels/map/basic.cu`. It never reads the
//! target's own table, which is therefore the truth.

use std::sync::LazyLock;

use pcmap_accuracy::build::functions_in;
use pcmap_accuracy::score::{self, Answer, Tally, Truth};
use pcmap_core::internal::align::{self, Aligned, Refusal};
use pcmap_core::internal::{BinaryExt, Function, ImageKind, Tier, is_compiler_made, names, ptx};
use pcmap_core::{Basis, Binary};
use pcmap_testkit::fixture;
use proptest::prelude::*;

/// By CUDA 13.2 for sm_90.
static TARGETS: LazyLock<Vec<Function>> = LazyLock::new(|| build("basic.sm_90.cubin"));
/// By CUDA 12.4 for sm_80.
static TWINS: LazyLock<Vec<Function>> = LazyLock::new(|| build("basic.sm_80.cubin"));
static PTX: LazyLock<String> = LazyLock::new(|| {
    let binary = Binary::open(fixture("map/ptx.fatbin")).unwrap();
    let entries = &binary.contents(Tier::Ordinary).unwrap().entries;
    let entry = entries.iter().find(|entry| entry.kind == ImageKind::Ptx).unwrap();
    String::from_utf8_lossy(&entry.payload.bytes().unwrap()).into_owned()
});

fn build(name: &str) -> Vec<Function> {
    functions_in(&fixture("map").join(name))
}

pub fn named<'a>(kernels: &'a [Function], name: &str) -> &'a Function {
    kernels.iter().find(|kernel| names::plain_name(&kernel.name) == name).unwrap()
}

fn with_twin(ours: &str, theirs: &str) -> Result<Aligned, Refusal> {
    align::with_sass(named(&TARGETS, ours), named(&TWINS, theirs))
}

fn with_ptx(ours: &str, theirs: &str) -> Result<Aligned, Refusal> {
    let module = ptx::Module::parse(&PTX).unwrap();
    align::with_ptx(named(&TARGETS, ours), &module, &named(&TARGETS, theirs).name, "basic.ptx")
}

type Aligner = fn(&str, &str) -> Result<Aligned, Refusal>;
const ALIGNERS: [(Aligner, Basis); 2] =
    [(with_twin, Basis::AlignedSass), (with_ptx, Basis::AlignedPtx)];

#[test]
fn lines_are_right_and_marked_approximate() {
    for (aligner, basis) in ALIGNERS {
        let mut tally = Tally::default();
        for name in ["shallow", "deep", "caller", "divide", "one_line", "branchy"] {
            let (kernel, table) = (named(&TARGETS, name), aligner(name, name).unwrap().source);
            let table = table.unwrap();
            assert_eq!(table.basis, basis);
            for row in &table.rows {
                let sum: f32 = row.candidates.iter().map(|one| one.confidence).sum();
                assert!(sum <= 1.001 && row.candidates.iter().all(|one| one.confidence < 1.0));
            }
            // A table records a line that calls into itself only once.
            let once = |mut answer: Answer| {
                answer.chain.dedup();
                answer
            };
            let truth = |offset| {
                Some(Truth(Truth::in_table(kernel, offset)?.0.into_iter().map(once).collect()))
            };
            tally
                .add_function(kernel, truth, |offset| once(Answer::in_table(Some(&table), offset)));
        }
        assert!(tally.right.percent() > 85.0, "{basis:?}: {}", tally.right);
        assert!(tally.waits.total > 0 && tally.waits.hits == tally.waits.total, "{tally:?}");
    }
}

#[test]
fn a_callee_that_stays_a_call_gets_its_own_lines() {
    let kernel = named(&TARGETS, "caller");
    let inside = score::scored_offsets(kernel).pop().unwrap();
    assert!(kernel.symbol_at(inside).contains("fetch"));
    for (aligner, _) in ALIGNERS {
        let table = aligner("caller", "caller").unwrap().source;
        let answer = Answer::in_table(table.as_ref(), inside);
        assert_eq!(answer.lines.first(), score::table_line(kernel, inside).as_ref());
    }
}

#[test]
fn a_routine_that_the_compiler_made_up_gets_no_line() {
    let kernel = named(&TARGETS, "divide");
    let made_up: Vec<_> =
        kernel.offsets().filter(|&offset| is_compiler_made(kernel.symbol_at(offset))).collect();
    assert!(!made_up.is_empty());
    for (aligner, _) in ALIGNERS {
        let Aligned { source, ptx, .. } = aligner("divide", "divide").unwrap();
        let (source, ptx) = (source.unwrap(), ptx.unwrap());
        assert!(
            made_up.iter().all(|&at| source.chain_at(at).is_none() && ptx.row_at(at).is_none())
        );
    }
}

#[test]
fn an_atomic_gets_its_ptx_statement() {
    let kernel = named(&TARGETS, "branchy");
    let is_atomic = |opcode: &str| opcode.starts_with("RED") || opcode.starts_with("ATOM");
    let atomic = kernel.decode_all().find(|it| it.opcode().is_some_and(is_atomic)).unwrap().offset;
    let table = with_ptx("branchy", "branchy").unwrap().ptx.unwrap();
    let row = table.row_at(atomic).unwrap();
    assert!(row.text.as_ref().unwrap().starts_with("atom.global.add"), "{row:?}");
    assert!(PTX.lines().nth(row.line as usize - 1).unwrap().contains("atom.global.add"));
}

#[test]
fn another_kernel_is_refused_with_the_reason() {
    for (aligner, _) in ALIGNERS {
        for (ours, theirs) in [("one_line", "branchy"), ("branchy", "divide"), ("divide", "deep")] {
            let refusal = aligner(ours, theirs).unwrap_err();
            assert!(refusal.to_string().contains("another kernel"), "{ours}: {refusal}");
        }
    }
}

#[test]
fn references_that_cannot_serve_are_refused() {
    let kernel = named(&TARGETS, "branchy");
    let refusal = |build_name| align::with_sass(kernel, named(&build(build_name), "branchy"));
    assert_eq!(refusal("plain.o"), Err(Refusal::NoLines));
    assert!(matches!(refusal("basic.sm_52.cubin"), Err(Refusal::OldArchitecture(_))));
    let module = ptx::Module::parse(&PTX).unwrap();
    let absent = align::with_ptx(kernel, &module, "absent", "basic.ptx");
    assert_eq!(absent, Err(Refusal::NotInPtx("absent".to_owned())));
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn damaged_code_gives_ordered_rows_or_a_refusal(
        damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..200),
    ) {
        let mut kernel = named(&TARGETS, "divide").clone();
        damage.iter().for_each(|(at, byte)| *at.get_mut(&mut kernel.code) = *byte);
        if let Ok(Aligned { source, .. }) = align::with_sass(&kernel, named(&TWINS, "divide")) {
            prop_assert!(source.unwrap().rows.is_sorted_by(|a, b| a.start < b.start));
        }
    }

    #[test]
    fn scrambled_ptx_gives_ordered_rows_or_a_refusal(
        swaps in prop::collection::vec(any::<[prop::sample::Index; 2]>(), 1..100),
    ) {
        let kernel = named(&TARGETS, "branchy");
        let mut module = ptx::Module::parse(&PTX).unwrap();
        let function = module.functions.iter_mut().find(|one| one.name == kernel.name).unwrap();
        // One statement's first half, and another's second.
        for [one, other] in swaps {
            let tail = other.get(&function.statements).text.clone();
            let text = &mut one.get_mut(&mut function.statements).text;
            *text = format!("{}{}", &text[..text.len() / 2], &tail[tail.len() / 2..]);
        }
        if let Ok(Aligned { ptx, .. }) = align::with_ptx(kernel, &module, &kernel.name, "x.ptx") {
            prop_assert!(ptx.unwrap().rows.is_sorted_by(|a, b| a.start < b.start));
        }
    }
}
