//! Each kind of clue places a PC, and its near miss does not.
//!
//! In examples/spin, `relax` is 0x380 bytes long, loads at 0x100, stores at 0x120 (line 20), polls at
//! 0x1e0 (`peek`, line 5) and exits at 0x290. In basic.cu, `caller` calls `fetch` at 0x60.

use crate::reports::{FOLD, MERGE, RING};
use crate::{BASIC, SPIN, check, findings, matches, run, sandbox, summary};

const ERROR: &str = "The exception was triggered at PC 0x7f10a00011e0";
const SYMBOL: &str = "relax(float*, float const*, int) + 480 in section .text._Z5relaxPfPKfi";
const FOCUS: &str =
    "[Switching focus to CUDA kernel 0, grid 3, block (0,0,0), thread (0,0,0), device 0]";

fn row(pc: &str, place: &str) -> String {
    format!("(0,0,0) (0,0,0) (0,0,0) (31,0,0) 32 0x00007f10a000{pc} {place}\n")
}

#[test]
fn info_symbol_anchors_the_register_that_it_was_asked_about() {
    let both = ["1: relax+0x1e0", "13: relax+0x1e0"];
    let far = "text\n".repeat(10);
    for command in ["+info symbol $errorpc", "(cuda-gdb) info symbol 0x7f10a00011e0"] {
        check(SPIN, &format!("{ERROR}\n{far}{command}\n{SYMBOL}"), &both);
    }
    let stop =
        format!("{FOCUS}\n0x00007f10a00011e0 in ?? ()\n(cuda-gdb) info symbol $pc\n{SYMBOL}");
    check(SPIN, &stop, &["2: relax+0x1e0", "4: relax+0x1e0"]);
    let before =
        format!("+info symbol $errorpc\n{SYMBOL}\n{far}errorpc 0x7f10a00011e0 139709375254992");
    check(SPIN, &before, &["2: relax+0x1e0", "13: relax+0x1e0"]);

    let unknown = ["1: (unanchored_address)", "14: relax+0x1e0"];
    for between in [
        "\n+info symbol $pc",
        "+cuda thread 32\n+info symbol $errorpc",
        "+info symbol $errorpc\n+bt",
    ] {
        check(SPIN, &format!("{ERROR}\n{far}{between}\n{SYMBOL}"), &unknown);
    }
    let misaligned = SYMBOL.replace("480", "496");
    let log = format!("{ERROR}\n+info symbol $errorpc\n{misaligned}");
    check(SPIN, &log, &["1: (unanchored_address)", "3: relax+0x1f0"]);
}

#[test]
fn a_register_with_a_symbol_anchors_and_a_strange_one_is_reported() {
    let log = |name| format!("{ERROR}\npc      0x7f10a0001210  <{name}+528>");
    check(SPIN, &log("rel..."), &["1: relax+0x1e0", "2: relax+0x210"]);
    check(SPIN, &log("rel"), &["1: (unanchored_address)", "2: (no_such_kernel)"]);
}

#[test]
fn a_line_and_the_alignment_place_an_address_with_no_name() {
    check(SPIN, &row("1060", "/src/spin.cu 5"), &["1: relax+0x1e0 (base_unknown)"]);
    for (pc, place) in [("1070", "spin.cu 5"), ("1060", "spin.cu 6"), ("1060", "other.cu 5")] {
        check(SPIN, &row(pc, place), &["1: (unanchored_address)"]);
    }
}

#[test]
fn the_distance_to_a_placed_address_places_another() {
    let poll = row("11e0", "spin.cu 5");
    let placed = "1: relax+0x1e0 (base_unknown)";
    check(
        SPIN,
        &(poll.clone() + &row("1100", "n/a 0")),
        &[placed, "2: relax+0x100 (base_unknown)"],
    );
    check(SPIN, &(poll + &row("0ff0", "n/a 0")), &[placed, "2: (unanchored_address)"]);

    let frames = |other| {
        let frame = |pc| format!("0x00007f10a000{pc} in relax<<<(1,1,1),(32,1,1)>>> ()\n");
        matches(&findings(SPIN, frame("1000") + &frame(other))[0]).len()
    };
    // The second is too far away to be in the same copy of the kernel.
    assert_eq!((frames("1290"), frames("9290")), (1, 6));
}

#[test]
fn an_instruction_places_a_row_that_has_only_an_offset() {
    let poll = "LDG.E.STRONG.SYS R0,desc[UR4][R6.64]";
    for start in ["=> 0x00007f10a00011e0 ", "   "] {
        check(SPIN, &format!("{start}<+480>:\t{poll}"), &["1: relax+0x1e0"]);
        check(SPIN, &format!("{start}<+496>:\t{poll}"), &["1: (window_not_found)"]);
    }
    check(SPIN, &format!("<relax+480>: {poll}"), &["1: relax+0x1e0"]);
    check(BASIC, "<+16>: LDG.E.STRONG.SYS R2,desc[UR6][R2.64]", &["1: caller+0xd0"]);
    check(SPIN, "<+480>: LDG", &["1: relax+0x1e0"]);
    check(SPIN, "<+480>: LDG.E.64", &["1: (window_not_found)"]);
    check(SPIN, "<+480>: mov %rsp,%rbp", &[]);

    let frame = |shown| {
        format!("0x00007f10a0001060 in relax<<<(1,1,1),(32,1,1)>>> ()\n=> 0x7f10a0001060:\t{shown}")
    };
    check(SPIN, &frame(poll), &["1: relax+0x1e0 (base_unknown)", "2: relax+0x1e0 (base_unknown)"]);
    assert!(matches(&findings(SPIN, frame("FFMA R0, R1, R2, R3"))[0]).len() > 1);
}

#[test]
fn an_exception_leaves_the_instructions_that_can_raise_it() {
    let count = |before: &str, after: &str| {
        let log = format!(
            "text\n{before}\nThe exception was triggered at PC 0x7f10a0001010  attn_merge_kernel\n{after}"
        );
        let found = findings(MERGE, log);
        (matches(&found[0]).len(), summary(&found)[0].contains("report_disagrees"))
    };
    assert_eq!(count("CUDA Exception: Warp Misaligned Address", ""), (5, false));
    assert_eq!(
        count("", "Thread 1 received signal CUDA_EXCEPTION_14, Warp Illegal Address."),
        (5, false)
    );
    assert_eq!(count("CUDA Exception: Warp Illegal Instruction", ""), (31, false));
    // The kernel has no shared or local memory.
    assert_eq!(count("CUDA Exception: Warp Out-of-range Address", ""), (31, true));
}

#[test]
fn an_inlined_name_finds_the_kernels_that_hold_it() {
    let frame =
        |name| format!("{FOCUS}\n0x00007f10a0001060 in {name} (counter=0x7f00) at /src/spin.cu:5");
    check(SPIN, &frame("peek"), &["2: relax+0x1e0 (base_unknown)"]);
    check(SPIN, &frame("poke"), &["2: (no_such_kernel)"]);
    let report =
        |offset| format!("=========     at peek(volatile unsigned int *)+{offset} in spin.cu:5");
    check(SPIN, &report("0x1e0"), &["1: relax+0x1e0"]);
    check(SPIN, &report("0x100"), &["1: (inlined_function)"]);
    check("tests/fixtures/map/plain.o", &report("0x1e0"), &["1: (inlined_function)"]);
    check(SPIN, "=========     at 0x1e0 in peek", &["1: relax+0x1e0 (unchecked_offset)"]);
    // Both instances of the kernel have it at this offset.
    let found = findings(FOLD, "=========     at Gather+0x60 in fold.cu:8");
    assert!(matches(&found[0]).len() == 2 && summary(&found)[0].ends_with("(ambiguous_kernel)"));
}

#[test]
fn an_outer_frame_names_the_kernel() {
    let kernels = |outer: &str| {
        let found =
            findings(FOLD, format!("#0  0x00007f10a0001060 in Gather () at fold.cu:8\n{outer}"));
        let is_float = |it: &serde_json::Value| it["kernel"].as_str().unwrap().contains("KernelIf");
        Vec::from_iter(matches(&found[0]).iter().map(is_float))
    };
    assert_eq!(
        kernels("#1  FoldKernel<float, ...><<<(1,1,1),(32,1,1)>>> () at fold.cu:18"),
        [true]
    );
    assert_eq!(
        kernels("#1  FoldKernel<double, ...><<<(1,1,1),(32,1,1)>>> () at fold.cu:18"),
        [false]
    );
    assert_eq!(kernels("").len(), 2);

    let stack = "#0  0x00007f10a00010d0 in ?? ()\n#1  0x00007f10a0001070 in caller(int*)<<<(4,1,1),(40,1,1)>>> ()";
    check(
        BASIC,
        stack,
        &["1: caller+0xd0 (base_unknown)", "2: caller+0x60 (base_unknown) (return_address)"],
    );
}

#[test]
fn a_frame_in_a_device_function_needs_no_kernel_below_it() {
    let frame = |pc| format!("#0  0x00007f10a000{pc} in fetch(int*) ()");
    check(BASIC, &frame("10d0"), &["1: caller+0xd0 (base_unknown)"]);
    check(BASIC, &frame("10d4"), &[]);
}

#[test]
fn an_error_pc_may_be_in_a_callee_that_has_returned() {
    let log = "CUDA Exception: Warp Illegal Address\nThe exception was triggered at PC 0x7f10a0009280\n\
               #0  0x00007f10a0001440 in ringKernel_AllSum_LL(Link*, float*, int)<<<(1,1,1),(32,1,1)>>> ()";
    assert_eq!(summary(&findings(RING, log))[0], "2: ringStep+0x100 ringStep+0x280 (base_unknown)");
}

#[test]
fn among_thousands_of_functions_only_the_frames_own_is_tried() {
    let rows = "/*0000*/ NOP ;\n/*0010*/ RET.ABS.NODEC R20 0x0 ;\n..........\n";
    let callees = (0..4100).map(|index| format!("Function : f{index}\n{rows}"));
    let sandbox = sandbox();
    let listing = sandbox.write("saved", format!("code for sm_90\n{}", String::from_iter(callees)));
    let log = "coredump:   - PC 0x7f10a0001000\ncoredump:   #0\t0x7f10a0001010\tf7";
    check(
        listing.to_str().unwrap(),
        log,
        &["1: f7+0x0 (base_unknown) (too_many_functions)", "2: f7+0x10 (base_unknown)"],
    );
}

#[test]
fn names_match_in_old_spellings_and_as_clones() {
    let entry = |tag| {
        format!(
            "kit::device_entry<lin::kernel::ScanKernelSpecialized<std::tuple<lin::kernel::Choice<lin::kernel::Tag=1, cu::C<bool=1>>, lin::kernel::Choice<Tag={tag}, cu::C<bool=0>>>>>"
        )
    };
    for (binary, name, expected) in [
        (
            MERGE,
            "void attn_merge_kernel<float, int=512>(float const *, int const *, float*)",
            "attn_merge_kernel+0x10",
        ),
        (
            MERGE,
            "void attn_merge_kernel<float, int=2048>(float const *, int const *, float*)",
            "(no_such_kernel)",
        ),
        (MERGE, &entry(2), "kit::device_entry+0x10"),
        (MERGE, &entry(0), "(no_such_kernel)"),
        (RING, "ringStep(Link *, float *, unsigned int)", "ringStep+0x10"),
        (RING, "ringStep(Link*, float*, unsigned int) [clone .2]", "ringStep+0x10"),
        (RING, "_Z8ringStepP4LinkPfj$77", "ringStep+0x10"),
        (RING, "_Z8ringStepP4LinkPfi$5", "(no_such_kernel)"),
    ] {
        check(binary, &format!("=========     at 0x10 in {name}"), &[&format!("1: {expected}")]);
    }
}

#[test]
fn an_excerpt_is_not_called_another_build() {
    let sandbox = sandbox();
    let listing =
        sandbox.write("saved", "code for sm_90\nFunction : k\n/*01e0*/ YIELD ;\n/*01f0*/ EXIT ;\n");
    let listing = listing.to_str().unwrap();
    let rows =
        "0x7f10a00011d0 <k+464>: NOP\n0x7f10a00011e0 <k+480>: YIELD\n=========     at k+0x400";
    check(listing, rows, &["1: (not_listed)", "2: k+0x1e0", "3: (not_listed)"]);
    check(listing, "0x7f10a00011e0 <k+480>: EXIT", &["1: (different_code)"]);
}

#[test]
fn what_looks_like_a_pc_is_never_passed_over() {
    for line in [
        "=========     at 0x390",
        "=========     >(const T1 *)+0x390",
        "=========     at void relax<\n=========     by thread (0,0,0)\n=========     at 0x390",
        "errorpc        0x7f10a00011e0      139709375254992",
        "$1 = (void (*)()) 0x7f10a00011e0 <other+480>",
        "at void relax<\n  ...\n>(const T1 *)+0x390",
        "kernel failed, pc = 0x7f10a00011e0",
    ] {
        let outcome = run(&["annotate", SPIN], line);
        assert!(outcome.status == 1 && outcome.stderr.contains("1 not resolved"), "{line}");
    }
    check(
        SPIN,
        "relax+0x1e0\nmain+0x1e0\nrelax(float*, float const*, int)+0x20",
        &["1: relax+0x1e0"],
    );
    check(SPIN, "=========     at relax(...)\n=========       +0x1e0", &["2: relax+0x1e0"]);
    check(SPIN, "SEGV on unknown address (pc 0x55555555b2a7 bp 0x7ffc0000)", &[]);
}
