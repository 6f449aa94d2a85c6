//! Machine code and the text of instructions.

use pcmap_sass::values::{Snapshot, Thread, Tracer};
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

pub fn analyze(input: &[u8]) -> bool {
    /// Each is traced, which is a search of the whole code.
    const MOST_INSTRUCTIONS: usize = 256;
    let Some((&pick, bytes)) = input.split_first() else { return false };
    let sm = architectures().cycle().nth(pick.into()).expect("there are architectures");
    let bytes = &bytes[..bytes.len().min(16 * MOST_INSTRUCTIONS)];
    let (code, mut thread) = (Code::new(Sm(sm), bytes, &Layout::default()), Thread::default());
    for decoded in &code.instructions {
        if let Some(instruction) = decoded.instruction() {
            assert_eq!(Some(instruction.to_string()), decoded.text(), "{:#x}", decoded.word);
        }
        thread.step(decoded, &|_| Some(decoded.word as u32));
        let snapshot = Snapshot { at: Offset(0x80), register: &|it| Some(it.number().into()) };
        let mut tracer = Tracer::with_snapshot(&code, decoded.offset, snapshot);
        decoded.reads().iter().take(4).for_each(|register| drop(tracer.register(register)));
        decoded.effects().memory().iter().for_each(|memory| drop(tracer.address(memory)));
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
