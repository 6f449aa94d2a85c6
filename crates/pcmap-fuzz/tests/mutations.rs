//! Every kind of input, truncated and mutated from a fixed seed: an answer or an error, never a panic.

use std::panic::catch_unwind;
use std::sync::mpsc;
use std::time::Duration;

use fastrand::Rng;
use pcmap_fuzz::{TARGETS, Target};
use pcmap_testkit::repo;

const CASES: u64 = 400;
/// No measure of speed: it only turns a hang into a failure that names its input.
const HANG: Duration = Duration::from_secs(120);

fn mutated(seed: &[u8], random: &mut Rng) -> Vec<u8> {
    const NUMBERS: [&[u8]; 5] =
        [b"0", b"-1", b"4294967296", b"0xffffffffffffffff", b"99999999999999999999"];
    let mut bytes = seed.to_vec();
    for _ in 0..random.usize(1..=6) {
        if bytes.is_empty() {
            break;
        }
        // Headers and tables lie at the two ends of a binary.
        let near = random.usize(..bytes.len().min(2048));
        let at =
            [near, bytes.len() - 1 - near, random.usize(..bytes.len())][random.usize(..4).min(2)];
        let end = (at + (1 << random.usize(..8))).min(bytes.len());
        match random.usize(..12) {
            0 => bytes.truncate(at),
            1 => drop(bytes.drain(at..end)),
            2 => drop(bytes.splice(at..at, bytes[at..end].to_vec())),
            3 => {
                drop(bytes.splice(at..=at, NUMBERS[random.usize(..NUMBERS.len())].iter().copied()))
            }
            4 | 5 => {
                bytes[at & !3..end.min((at & !3) + 8)].fill([0, 0x7f, 0xff][random.usize(..3)])
            }
            6 => random.fill(&mut bytes[at..end]),
            7 | 8 => bytes[at] = random.u8(..),
            _ => bytes[at] ^= 1 << random.u8(..8),
        }
    }
    bytes
}

fn survives(target: Target, input: Vec<u8>) -> bool {
    let (sender, outcome) = mpsc::channel();
    let copy = input.clone();
    std::thread::spawn(move || sender.send(catch_unwind(|| (target.run)(&copy))));
    let Ok(Ok(answered)) = outcome.recv_timeout(HANG) else {
        let kept = repo("target").join(format!("{}.failure", target.name));
        std::fs::write(&kept, input).unwrap();
        panic!("{} panicked or hung on {}", target.name, kept.display());
    };
    answered
}

fn check(name: &str) {
    let target = Target::named(name).unwrap();
    let seeds = (target.seeds)();
    for (index, seed) in seeds.iter().enumerate() {
        assert!(
            survives(target, seed.clone()),
            "seed {index} gives no answer, so it tests nothing"
        );
    }
    let case =
        |number: u64| mutated(&seeds[number as usize % seeds.len()], &mut Rng::with_seed(number));
    let answered = (0..CASES).filter(|&number| survives(target, case(number))).count();
    println!("{name}: {answered} of {CASES} mutants still gave an answer");
}

macro_rules! mutation_tests {
    ($($name:ident)*) => {
        const _: () = assert!([$(stringify!($name)),*].len() == TARGETS.len());
        $(#[test] fn $name() { check(stringify!($name)) })*
    };
}

mutation_tests!(fatbin lines listing dump sass instruction ptx log transcript summary protocol);
