//! Registers against nvdisasm's chart of them, and all else against what the PTX says.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use pcmap_sass::values::Source;
use pcmap_sass::values::graph::{Node, NodeId, ValueGraph};
use pcmap_sass::{
    AccessKind, Atomic, BarrierMode, Category, Code, Decoded, Flow, Mbarrier, Offset, Register,
    Scalar, Sm, Space, Strength, Synchronization,
};
use pcmap_testkit::{Toolkit, encoded, stdout_of};

use crate::text::{corpus, disassemble, effects_kernels};
use crate::{build, kernels, listing, targets};

/// By mnemonic, and by whether it is of reads or of writes.
type Faults = BTreeMap<(String, usize), String>;

/// Gives how many instructions it compared.
fn compare_with_chart(toolkit: &Toolkit, cubin: &Path, faults: &mut Faults) -> usize {
    let mut compared = 0;
    let flags = ["-c", "-hex", "-plr", "-lrm", "narrow"];
    let chart = stdout_of(toolkit.command("nvdisasm").args(flags).arg(cubin));
    let sm = Sm(encoded::rows(&listing(toolkit, cubin)).next().unwrap().sm);
    for row in encoded::rows(&chart) {
        let ours = Decoded::new(sm, row.word, Offset(row.offset));
        // nvdisasm charges these with all that the other side of the call touches.
        let is_plain = !matches!(ours.flow(), Flow::Call | Flow::Return | Flow::Unknown);
        let Some(charted) = row.charted.filter(|_| is_plain) else { continue };
        // It leaves out the predicates that a mask selects, and marks a load's predicate
        // operand as written.
        let hides_predicates = match ours.opcode().unwrap() {
            "P2R" | "UP2UR" => [true, false],
            "R2P" | "UR2UP" | "LDG" | "LDGSTS" => [false, true],
            _ => [false, false],
        };
        let guards = [ours.guard().and_then(|guard| guard.register()), None];
        for (side, registers) in [ours.reads(), ours.writes()].into_iter().enumerate() {
            // From sm_100 on UR63 is an ordinary register, which the chart still takes for URZ.
            let is_shown =
                |name: &String| name != "UR63" && !(hides_predicates[side] && name.contains('P'));
            let names = registers.iter().chain(guards[side]).map(|it| it.to_string());
            let ours: BTreeSet<_> = names.filter(is_shown).collect();
            let theirs: BTreeSet<_> =
                charted[side].iter().filter(|it| is_shown(it)).cloned().collect();
            if if registers.is_partial() { !ours.is_subset(&theirs) } else { ours != theirs } {
                let mnemonic = row.text.split(' ').find(|it| !it.starts_with('@')).unwrap();
                let differing: Vec<_> = ours.symmetric_difference(&theirs).collect();
                let fault = format!("{sm:?} {}: {differing:?} of {theirs:?}", row.text);
                faults.insert((mnemonic.to_owned(), side), fault);
            }
        }
        compared += 1;
    }
    compared
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn reads_and_writes_are_those_that_nvdisasm_charts() {
    // More cubins to try, such as those of `tests/real-code`.
    let more = std::env::var("PCMAP_TEST_CHARTED").unwrap_or_default();
    let more = more.split_whitespace().map(|cubin| (Toolkit::newest(), cubin.into()));
    let (mut faults, mut compared) = (Faults::new(), 0);
    for (toolkit, cubin) in corpus().chain(effects_kernels()).chain(more) {
        compared += compare_with_chart(&toolkit, &cubin, &mut faults);
    }
    assert!(faults.is_empty(), "{}", faults.into_values().collect::<Vec<_>>().join("\n"));
    assert!(compared > 10_000, "{compared}");
}

/// A few known words near each row of the table, whose registers are aligned and leave room above.
///
/// Loads, matrices and textures are left out: at random, their modifiers contradict each other.
fn words_of_each_form(sm: Sm) -> Vec<u128> {
    const ALWAYS: u128 = 7 << 12;
    const NO_SCOREBOARDS: u128 = 0xfe2 << 104;
    let decode = |word| Decoded::new(sm, word, Offset(0));
    let is_usable = |word: &u128| {
        let decoded = decode(*word);
        let mut operands = decoded.reads().operands().chain(decoded.writes().operands());
        !matches!(
            decoded.effects().category,
            Category::Memory | Category::Matrix | Category::Texture
        ) && decoded.flow() == Flow::Next
            && decoded.target().is_none()
            && operands.all(|(first, _)| first.is_predicate() || first.number() < 48)
    };
    let mut random = fastrand::Rng::with_seed(1);
    let mut words = BTreeSet::new();
    for row in include_str!("../../src/table/forms.txt").lines().filter(|it| !it.starts_with('#')) {
        let [key, fixed] =
            [0, 2].map(|it| u128::from_str_radix(row.split(' ').nth(it).unwrap(), 16));
        let mut word = key.unwrap() | fixed.unwrap() << 12 | ALWAYS | NO_SCOREBOARDS;
        for _ in 0..if is_usable(&word) { 3 } else { 0 } {
            for bit in (16..105).filter(|bit| *bit >= 72 || bit % 8 >= 3).filter(|_| random.bool())
            {
                word = Some(word ^ 1 << bit).filter(is_usable).unwrap_or(word);
            }
            // The chart never marks an operand that starts at UR0.
            let registers = [decode(word).reads(), decode(word).writes()];
            words.extend(
                Some(word)
                    .filter(|_| !registers.iter().any(|it| it.contains(Register::Uniform(0)))),
            );
        }
    }
    words.into_iter().collect()
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn so_are_those_of_forms_that_our_kernels_lack() {
    const FILLER: [u8; 2] = 0x7801u16.to_le_bytes();
    let (toolkit, mut faults) = (Toolkit::newest(), Faults::new());
    let archs = [("sm_90a", 90), ("sm_103a", 103), ("sm_120a", 120)];
    for (arch, sm) in archs.into_iter().filter(|(arch, _)| toolkit.supports(arch)) {
        let filler = build(&toolkit, "tests/kernels/sass/filler.cu", arch, &[]);
        let mut bytes = std::fs::read(filler).unwrap();
        let slots = bytes.chunks_exact_mut(16).filter(|slot| slot.starts_with(&FILLER));
        for (slot, row) in slots.zip(disassemble(&toolkit, arch, words_of_each_form(Sm(sm)))) {
            slot.copy_from_slice(&row.word.to_le_bytes());
        }
        let cubin = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&cubin, bytes).unwrap();
        assert!(compare_with_chart(&toolkit, cubin.path(), &mut faults) > 1000);
    }
    assert!(faults.is_empty(), "{}", faults.into_values().collect::<Vec<_>>().join("\n"));
}

/// An instruction's effects in the words of the kernels' names. Operands are traced, and given as
/// the kernel's parameter that they come from.
fn describe(code: &Code, instruction: &Decoded) -> Vec<String> {
    let (graph, at) = (ValueGraph::new(code), instruction.offset);
    let name = |node: NodeId| {
        let names = [(0x10, "global"), (0x18, "first"), (0x1c, "second"), (0x20, "number")];
        let parts = graph.slice(&[node], 4096, |it| graph.node(it).operands()).unwrap();
        let has = |offset| {
            parts.iter().any(|&it| *graph.node(it) == Node::Source(Source::Argument { offset }))
        };
        let found = Vec::from_iter(names.iter().filter(|it| has(it.0)).map(|it| it.1)).join("&");
        graph.known(node).map_or(found, |number| number.to_string())
    };
    let number = |scalar: Scalar| match scalar {
        Scalar::Immediate(number) => number.to_string(),
        Scalar::Register(register) => name(graph.operand(at, register)),
    };
    let place =
        |memory: Option<_>| memory.map_or("?".to_owned(), |it| name(graph.address(at, it).low));
    let effects = instruction.effects();
    let mut words = Vec::new();
    for access in &effects.accesses {
        let strength = access.strength.map_or(String::new(), |it: Strength| format!(" {it:?}"));
        let (kind, space): (AccessKind, Space) = (access.kind, access.space);
        let size = access.size.map_or("?".to_owned(), |size| size.to_string());
        words.push(format!("{kind:?} {space:?} {size}{strength} at {}", place(access.address)));
        if let (AccessKind::Atomic(Atomic::CompareAndSwap), [Some(old), Some(new)]) =
            (kind, access.data)
        {
            words.push(format!("swaps {} for {}", number(old), number(new)));
        }
    }
    words.extend(effects.synchronization.map(|it| match it {
        Synchronization::Barrier(barrier) => {
            let (mode, threads): (BarrierMode, _) = (barrier.mode, barrier.threads.map(number));
            format!(
                "Barrier {mode:?} {} of {}",
                number(barrier.id),
                threads.as_deref().unwrap_or("all")
            )
        }
        Synchronization::Mbarrier { address, action } => {
            let action = match action {
                Mbarrier::Init { word } => {
                    format!("Init {}", number(Scalar::Register(word.unwrap())))
                }
                Mbarrier::Update { arrivals, expected_bytes, completed_bytes, drops } => {
                    let counts = [arrivals, expected_bytes, completed_bytes].map(number).join("/");
                    format!("Update {counts}{}", if drops { " drops" } else { "" })
                }
                Mbarrier::Wait { parity, is_try } => format!("Wait {is_try} {}", number(parity)),
                other => format!("{other:?}"),
            };
            format!("{} on {}", action.trim_end(), place(address))
        }
        Synchronization::RaiseRegisters(count) => {
            format!("Raise {}", count.map_or("?".to_owned(), number))
        }
        Synchronization::LowerRegisters(count) => {
            format!("Lower {}", count.map_or("?".to_owned(), number))
        }
        Synchronization::Sleep { nanoseconds } => {
            format!("Sleep {}", nanoseconds.map_or("?".to_owned(), number))
        }
        other => format!("{other:?}"),
    }));
    words
}

/// For each kernel of `effects.cu`, what one of its instructions must do, by the PTX ISA.
#[rustfmt::skip]
const EXPECTED: [(&str, &[&str]); 68] = [
    ("load_global_1_plain", &["Load Global 1 Plain at global"]),
    ("load_global_2_constant", &["Load Global 2 Constant at global"]),
    ("load_global_4_system", &["Load Global 4 System at global"]),
    ("load_global_8_gpu", &["Load Global 8 Gpu at global"]),
    ("load_generic_4_sm", &["Load Generic 4 Sm at global"]),
    ("load_shared_8", &["Load Shared 8 at first"]),
    ("store_global_8_system", &["Store Global 8 System at global"]),
    ("store_generic_2_plain", &["Store Generic 2 Plain at global"]),
    ("store_shared_16", &["Store Shared 16 at first"]),
    ("atomic_global_4_add", &["Atomic(Add) Global 4 Gpu at global"]),
    ("atomic_global_8_cas", &["Atomic(CompareAndSwap) Global 8 Gpu at global", "swaps  for 7"]),
    ("atomic_global_4_inc", &["Atomic(Increment) Global 4 Gpu at global"]),
    ("atomic_global_8_max", &["Atomic(Max) Global 8 Gpu at global"]),
    ("atomic_generic_4_exch", &["Atomic(Exchange) Generic 4 Gpu at global"]),
    ("atomic_generic_4_cas", &["Atomic(CompareAndSwap) Generic 4 Gpu at global", "swaps second for number"]),
    ("atomic_shared_4_cas", &["Atomic(CompareAndSwap) Shared 4 at first", "swaps second for number"]),
    ("atomic_shared_8_exch", &["Atomic(Exchange) Shared 8 at first"]),
    ("atomic_shared_4_dec", &["Atomic(Decrement) Shared 4 at first"]),
    ("atomic_shared_4_count", &["Atomic(Count) Shared 4 at first"]),
    ("atomic_global_8_or", &["Atomic(Or) Global 8 Gpu at global"]),
    ("atomic_global_8_add", &["Atomic(Add) Global 8 Gpu at global"]),
    ("atomic_global_16_exch", &["Atomic(Exchange) Global 16 Gpu at global"]),
    ("load_global_4_multicast", &["Load Global 4 System at global"]),
    ("load_global_8_multicast", &["Load Global 8 System at global"]),
    ("barrier_sync", &["Barrier Sync 3 of 96"]),
    ("barrier_sync_registers", &["Barrier Sync second&number of second&number"]),
    ("barrier_arrive", &["Barrier Arrive 2 of number"]),
    ("barrier_reduce", &["Barrier Reduce 1 of all"]),
    ("sleep", &["Sleep number"]),
    ("fence", &["Fence"]),
    ("surface_store", &["Store Texture ? at ?"]),
    ("copy_16", &["Load Global 16 at global", "Store Shared 16 at first"]),
    ("copy_4", &["Load Global 4 at global", "Store Shared 4 at first"]),
    ("copies_wait", &["WaitGroup"]),
    ("mbarrier_on_copies", &["ArriveLater on first"]),
    ("mbarrier_init", &["Init number on first"]),
    ("mbarrier_arrive_one", &["Update 1/0/0 on first"]),
    ("mbarrier_arrive_count", &["Update number/0/0 on first"]),
    ("mbarrier_arrive_one_remote", &["Update 1/0/0 on first"]),
    ("mbarrier_arrive_count_drop", &["Update number/0/0 drops on first"]),
    ("mbarrier_arrive_one_expect", &["Update 1/number/0 on first"]),
    ("mbarrier_expect", &["Update 0/number/0 on first"]),
    ("mbarrier_complete", &["Update 0/0/number on first"]),
    ("mbarrier_test", &["Load Shared 8 at first", "Wait false number on first"]),
    ("mbarrier_try", &["Wait true on first"]),
    ("mbarrier_invalidate", &["Invalidate on first"]),
    ("mbarrier_on_tensor_core", &["ArriveLater on first"]),
    ("completes_bulk", &["Load Global ? at global", "Store Shared ? at first", "CompleteLater on second"]),
    ("completes_bulk_multicast", &["Store Shared ? at first", "CompleteLater on second"]),
    ("completes_bulk_shared", &["Load Shared ? at number", "CompleteLater on second"]),
    ("completes_tensor", &["Store Shared ? at first", "CompleteLater on second"]),
    ("completes_tensor_hinted", &["Store Shared ? at first", "CompleteLater on second"]),
    ("completes_store", &["Store Shared 8 at first", "CompleteLater on second"]),
    ("completes_reduction", &["Atomic(Add) Shared 4 at first", "CompleteLater on second"]),
    ("completes_launch_cancel", &["Store Shared 16 at first", "CompleteLater on second"]),
    ("bulk_store", &["Load Shared ? at first", "Store Global ? at global"]),
    ("bulk_reduce", &["Load Shared ? at first", "Atomic(Add) Global ? at global"]),
    ("bulk_tensor_store", &["Load Shared ? at first", "Store Global ? at ?"]),
    ("bulk_zero", &["Store Shared ? at first"]),
    ("store_global_later", &["Store Global 4 Gpu at global"]),
    ("atomic_global_later", &["Atomic(Add) Global 8 Gpu at global"]),
    ("cluster_arrive", &["ClusterArrive"]),
    ("cluster_wait", &["ClusterWait"]),
    ("dependency_wait", &["DependencyWait"]),
    ("dependency_release", &["DependencyRelease"]),
    ("registers_raise", &["Raise 232"]),
    ("registers_lower", &["Lower 24"]),
    ("tensor_memory_allocate", &["AllocateTensorMemory"]),
];

#[test]
#[ignore = "needs several CUDA toolkits"]
fn each_ptx_instruction_has_the_effects_that_its_manual_gives() {
    let (mut faults, mut seen) = (Vec::new(), BTreeSet::new());
    for (toolkit, arch) in targets() {
        let cubin = build(&toolkit, "tests/kernels/sass/effects.cu", arch, &[]);
        for (name, code) in kernels(&listing(&toolkit, &cubin), arch) {
            let Some((_, expected)) = EXPECTED.iter().find(|(kernel, _)| *kernel == name) else {
                continue;
            };
            let found: Vec<_> = code.instructions.iter().map(|it| describe(&code, it)).collect();
            // Before sm_90 one `RED` serves global and generic addresses.
            let has_one_reduction = code.instructions.iter().any(|it| it.opcode() == Some("RED"));
            let space = if has_one_reduction { "Generic" } else { "Global" };
            let expected: Vec<_> = expected.iter().map(|it| it.replace("Global", space)).collect();
            let fits = |words: &Vec<String>| expected.iter().all(|word| words.contains(word));
            let is_lacking = match (name.as_str(), arch) {
                // No instruction counts lanes there, or multicasts.
                ("atomic_shared_4_count", "sm_70" | "sm_75") => true,
                ("completes_bulk_multicast" | "completes_tensor_hinted", "sm_120a") => true,
                // Its operand is in a constant bank, which is no `Scalar`.
                ("sleep", "sm_70" | "sm_75" | "sm_80") => true,
                _ => false,
            };
            if !found.iter().any(fits) && !is_lacking {
                faults.push(format!("{arch} {name}: {:?}", found.concat()));
            }
            seen.insert(name);
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert_eq!(seen.len(), EXPECTED.len());
}
