//! Kernels run by our evaluator, against the same C++ run on the host.

use std::collections::{BTreeMap, HashMap};
use std::process::Command;

use pcmap_sass::flow::Passed;
use pcmap_sass::values::graph::{BaseKind, Evaluator, Inputs, Lanes, Node, ValueGraph};
use pcmap_sass::values::{Builtin, Next, Source, Thread, Value};
use pcmap_sass::{AccessKind, Code, Offset, Scalar, Space};
use pcmap_testkit::{repo, stdout_of};

use crate::{build, kernels, listing, targets};

pub const SOURCE: &str = "tests/kernels/sass/arithmetic.cu";

/// Adding the lane's distance to either carries into the upper half.
const OUT: u64 = 0x7f3a_ffff_fff0;
const IN: u64 = 0x7f12_ffff_ffe0;
const LANE: u32 = 5;

fn inputs() -> Vec<[u64; 3]> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut half = || match random.bool() {
        true => random.u32(..),
        false => {
            [0, 1, 31, 32, 0x7fff_ffff, 0x8000_0000, u32::MAX - 1, u32::MAX][random.usize(..8)]
        }
    };
    let mut number = || u64::from(half()) << 32 | u64::from(half());
    let mut inputs: Vec<_> = (0..60).map(|_| [number(), number(), number()]).collect();
    inputs.extend([
        [0; 3],
        [u64::MAX; 3],
        [7, 7, 1 << 32 | 7],
        [0xffff_fffe, 1 << 63, 0xffff_ffff],
    ]);
    inputs
}

/// For each function, its result on each input.
fn truth(inputs: &[[u64; 3]]) -> HashMap<String, Vec<u64>> {
    let folder = tempfile::tempdir().unwrap();
    let [program, questions] = ["host", "inputs"].map(|name| folder.path().join(name));
    stdout_of(
        Command::new("g++")
            .args(["-w", "-fwrapv", "-x", "c++", "-o"])
            .arg(&program)
            .arg(repo(SOURCE)),
    );
    let lines: Vec<_> = inputs.iter().map(|[a, b, c]| format!("{a} {b} {c}\n")).collect();
    std::fs::write(&questions, lines.concat()).unwrap();
    let printed = stdout_of(Command::new(program).stdin(std::fs::File::open(questions).unwrap()));
    let mut results: HashMap<String, Vec<u64>> = HashMap::new();
    for (name, result) in printed.lines().filter_map(|line| line.split_once(' ')) {
        results.entry(name.to_owned()).or_default().push(result.parse().unwrap());
    }
    results
}

/// One thread's way through a kernel.
struct Run {
    input: [u64; 3],
    /// Each instruction that it came to, with its registers before it.
    steps: Vec<(Offset, Thread)>,
    /// By load, the address that it read.
    loads: HashMap<Offset, u64>,
    /// The step, the address and the value.
    store: Option<(usize, Option<u64>, Option<u64>)>,
}

impl Run {
    fn number_of(&self, source: &Source) -> Option<u32> {
        let word = |numbers: &[u64], byte: u64| {
            Some((numbers.get(byte as usize / 8)? >> (8 * (byte % 8))) as u32)
        };
        match source {
            Source::Argument { offset } => {
                word(&[&[OUT, IN], &self.input[..]].concat(), (*offset).into())
            }
            Source::SpecialRegister(name) => (name == "SR_TID.X").then_some(LANE),
            Source::Load { at, word: index } => {
                let byte = self.loads.get(at)?.checked_sub(IN + 24 * u64::from(LANE))?;
                word(&self.input, byte + 4 * u64::from(*index))
            }
            _ => None,
        }
    }

    fn of(code: &Code, input: [u64; 3]) -> Self {
        let mut run = Self { input, steps: Vec::new(), loads: HashMap::new(), store: None };
        let (mut thread, mut next) = (Thread::default(), Next::At(Offset(0)));
        while let Next::At(at) = next {
            assert!(run.steps.len() < 1000, "it does not end");
            let instruction = code.at(at).unwrap();
            let accesses =
                instruction.effects().accesses.iter().filter(|it| it.space == Space::Global);
            for access in accesses.filter(|_| thread.takes(instruction) == Value::Known(1)) {
                let address = thread.address(&access.address.unwrap()).known();
                match (access.kind, access.data[0]) {
                    (AccessKind::Store, Some(Scalar::Register(low))) => {
                        let [low, high] =
                            [low, low.plus(1).unwrap()].map(|it| thread.get(it).known());
                        let value =
                            low.zip(high).map(|(low, high)| u64::from(high) << 32 | u64::from(low));
                        run.store = Some((run.steps.len(), address, value));
                    }
                    _ => run.loads.extend(address.map(|address| (at, address))),
                }
            }
            run.steps.push((at, thread.clone()));
            // The kernels' narrow loads are of a number's low bytes, which the code then extends.
            let extend = |word: u32| match instruction.instruction().unwrap() {
                load if load.opcode() != "LDG" => word,
                load if load.has("U8") => word & 0xff,
                load if load.has("S8") => word as i8 as u32,
                load if load.has("U16") => word & 0xffff,
                load if load.has("S16") => word as i16 as u32,
                _ => word,
            };
            next = thread.step(instruction, &|source| run.number_of(source).map(extend));
        }
        run
    }

    /// The first instruction that made an unknown out of what was known.
    fn first_unknown(&self, code: &Code) -> Option<String> {
        self.steps.windows(2).find_map(|steps| {
            let instruction = code.at(steps[0].0)?;
            let is_lost =
                instruction.writes().iter().any(|it| *steps[1].1.get(it) == Value::Unknown);
            (is_lost && steps[0].1.takes(instruction) != Value::Known(0))
                .then(|| instruction.text())?
        })
    }
}

/// A run's arguments, and where they start.
struct Launch<'a>(Option<&'a Run>, u32);

impl Inputs for Launch<'_> {
    fn builtin(&self, builtin: Builtin) -> Lanes {
        Lanes::each(|lane| self.0.and(Some(lane)).filter(|_| builtin == Builtin::ThreadIndex(0)))
    }

    fn constant(&self, _: u8, offset: u32) -> Option<u32> {
        self.0?.number_of(&Source::Argument { offset: offset.checked_sub(self.1)? })
    }

    fn elected(&self) -> Option<u32> {
        None
    }
}

/// Each kernel's label, its function's name and its code.
fn all_kernels() -> impl Iterator<Item = (String, String, Code)> {
    targets().into_iter().flat_map(|(toolkit, arch)| {
        let listing = listing(&toolkit, &build(&toolkit, SOURCE, arch, &[]));
        kernels(&listing, arch).into_iter().map(move |(name, code)| {
            (format!("{arch} {name}"), name.rsplit_once('_').unwrap().0.to_owned(), code)
        })
    })
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn running_forwards_gives_what_the_host_computes() {
    let inputs = inputs();
    let (truth, mut faults, mut count) = (truth(&inputs), BTreeMap::new(), 0);
    for (label, function, code) in all_kernels() {
        for (&input, &expected) in inputs.iter().zip(&truth[&function]) {
            let run = Run::of(&code, input);
            let stored = run.store.map(|(_, address, value)| (address, value));
            if stored != Some((Some(OUT + 8 * u64::from(LANE)), Some(expected))) {
                let last = run.steps.last().and_then(|(at, _)| code.at(*at)).unwrap();
                let lost =
                    run.first_unknown(&code).unwrap_or(format!("it ends at {:032x}", last.word));
                faults.insert(
                    label.clone(),
                    format!("{input:x?}: {stored:x?}, not {expected:x}; {lost:?}"),
                );
            }
            count += 1;
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
    assert_eq!(count, targets().len() * truth.len() * 2 * inputs.len());
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn tracing_backwards_gives_it_too_and_a_snapshot_never_misleads() {
    let inputs = &inputs()[..2];
    let (truth, mut from_snapshots) = (truth(inputs), 0);
    for (label, function, code) in all_kernels() {
        for (&input, &expected) in inputs.iter().zip(&truth[&function]) {
            let run = Run::of(&code, input);
            let store = code.at(run.steps[run.store.unwrap().0].0).unwrap();
            let access = store.effects().accesses[0];
            let Some(Scalar::Register(low)) = access.data[0] else { panic!("{label}") };
            let graph = ValueGraph::new(&code);
            let address = graph.address(store.offset, access.address.unwrap());
            let base = graph.bases(address.high, &|_| true).only().map(|base| base.kind);
            let offset = store.sm.first_argument();
            assert_eq!(base, Some(BaseKind::Constant { bank: 0, offset }), "{label}");
            let mut evaluator = Evaluator::new(&graph, Launch(Some(&run), offset), None);
            let halves = [address.low, address.high].map(|half| evaluator.lanes(half).get(LANE));
            let place = OUT + 8 * u64::from(LANE);
            assert_eq!(halves, [Some(place as u32), Some((place >> 32) as u32)], "{label}");
            let loaded = |node| match graph.node(node) {
                Node::Source(source) => run.number_of(source),
                _ => None,
            };
            let is_narrow =
                |at: &Offset| code.at(*at).unwrap().effects().accesses[0].size < Some(4);
            for (register, half) in [(low, expected), (low.plus(1).unwrap(), expected >> 32)] {
                let traced =
                    evaluator.in_snapshot(graph.operand(store.offset, register), LANE, &loaded);
                // A loop has no formula, and some formulas are too long to keep.
                let may_be_unknown = function.starts_with("flow") || function == "packed_flags";
                let is_right = traced == Some(half as u32) || traced.is_none() && may_be_unknown;
                assert!(
                    is_right || run.loads.keys().any(is_narrow),
                    "{label}: {traced:x?}, not {half:x}"
                );
            }
            from_snapshots += check_snapshots(&label, &code, &graph, &run);
        }
    }
    assert!(from_snapshots > 10_000, "{from_snapshots}");
}

/// Stops the thread at some steps, and asks what earlier instructions read. Counts the answers.
fn check_snapshots(label: &str, code: &Code, graph: &ValueGraph, run: &Run) -> usize {
    let mut answers = 0;
    for (stop, (at, thread)) in run.steps.iter().enumerate().step_by(5) {
        let last_runs: HashMap<_, _> =
            run.steps[..=stop].iter().map(|(at, before)| (*at, before)).collect();
        for (user, before) in last_runs {
            let instruction = code.at(user).unwrap();
            let Some(passed) = Passed::between(&code.flow, user, *at) else { continue };
            let registers = graph.registers_since(code, *at, &passed);
            let held = |node| {
                registers.iter().filter(|it| it.1 == node).find_map(|it| thread.get(it.0).known())
            };
            let mut evaluator = Evaluator::new(graph, Launch(None, 0), None);
            for read in
                instruction.reads().iter().filter(|_| before.takes(instruction) == Value::Known(1))
            {
                if let Some((traced, truth)) = evaluator
                    .in_snapshot(graph.operand(user, read), LANE, &held)
                    .zip(before.get(read).known())
                {
                    assert_eq!(traced, truth, "{label}: {read} at {user}, seen from {at}");
                    answers += 1;
                }
            }
        }
    }
    answers
}
