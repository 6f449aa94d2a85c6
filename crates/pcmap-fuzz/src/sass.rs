//! Machine code and the text of instructions.

use pcmap_sass::flow::Passed;
use pcmap_sass::values::graph::{Evaluator, Inputs, Lanes, ValueGraph};
use pcmap_sass::values::{Builtin, Thread};
use pcmap_sass::{Code, Effects, Instruction, Layout, Offset, Sm, architectures};
use pcmap_testkit::encoded;

fn listing() -> String {
    String::from_utf8(crate::read("tests/fixtures/listings/hopper.sass")).expect("a text")
}

/// A byte that picks the architecture, and then code.
pub fn code() -> Vec<Vec<u8>> {
    let hopper = architectures().position(|sm| sm == 90).expect("sm_90 is known") as u8;
    let listing = listing();
    let words = encoded::rows(&listing).flat_map(|row| row.word.to_le_bytes());
    vec![[hopper].into_iter().chain(words).collect()]
}

pub fn texts() -> Vec<Vec<u8>> {
    encoded::rows(&listing()).map(|row| row.text.into_bytes()).collect()
}

struct AnyLaunch;

impl Inputs for AnyLaunch {
    fn builtin(&self, _: Builtin) -> Lanes {
        Lanes::each(|lane| (lane != 7).then_some(lane))
    }

    fn constant(&self, _: u8, offset: u32) -> Option<u32> {
        Some(offset.wrapping_mul(0x9e37_79b9))
    }

    fn elected(&self) -> Option<u32> {
        None
    }
}

pub fn analyze(input: &[u8]) -> bool {
    /// Each is traced, which is a search of the whole code.
    const MOST_INSTRUCTIONS: usize = 256;
    let Some((&pick, bytes)) = input.split_first() else { return false };
    let sm = architectures().cycle().nth(pick.into()).expect("there are architectures");
    let bytes = &bytes[..bytes.len().min(16 * MOST_INSTRUCTIONS)];
    let (code, mut thread) = (Code::new(Sm(sm), bytes, &Layout::default()), Thread::default());
    let graph = ValueGraph::new(&code);
    let mut evaluator = Evaluator::new(&graph, AnyLaunch, None);
    for decoded in &code.instructions {
        if let Some(instruction) = decoded.instruction() {
            assert_eq!(Some(instruction.to_string()), decoded.text(), "{:#x}", decoded.word);
        }
        thread.step(decoded, &|_| Some(decoded.word as u32));
        let passed = Passed::between(&code.flow, decoded.offset, Offset(0x80)).unwrap_or_default();
        let held = graph.registers_since(&code, Offset(0x80), &passed);
        let number = |node| held.iter().find(|it| it.1 == node).map(|it| it.0.number().into());
        for node in decoded.reads().iter().take(4).map(|it| graph.operand(decoded.offset, it)) {
            let number = evaluator.in_snapshot(node, 3, &number);
            std::hint::black_box((
                number,
                evaluator.spans(node, 0xff),
                graph.bases(node, &|_| true),
            ));
        }
        evaluator.outcomes(decoded);
    }
    code.instructions.iter().any(|decoded| decoded.is_known())
}

pub fn parse(input: &[u8]) -> bool {
    let Ok(instruction) = String::from_utf8_lossy(input).parse::<Instruction>() else {
        return false;
    };
    std::hint::black_box((instruction.to_string(), Effects::of(&instruction)));
    true
}
