//! Each form of a PC has its value, and what only looks like one is left alone.
//!
//! In examples/spin, `relax` has a load at 0x100 and a store at 0x120 (line 20), and polls at 0x1e0
//! (`peek`, line 5, in `grid_wait`, line 12, in `relax`, line 22). In basic.cu, `caller` calls `fetch`
//! at 0x60, and `fetch` lies at 0xc0.

use crate::{BASIC, SPIN, TWO_ARCHS, check, findings, matches, run, summary};

const ANCHOR: &str = "=> 0x7f10a0001210 <_Z5relaxPfPKfi+528>:\t@!P1 BRA 0x1e0";

#[test]
fn a_line_that_names_its_function_needs_no_other() {
    let poll = "LDG.E.STRONG.SYS R0, desc[UR4][R6.64]";
    let signature = "relax(float *, const float *, int)";
    for line in [
        format!("=> 0x7f10a00011e0 <_Z5relaxPfPKfi+480>:\t{poll} "),
        format!("*=>0x7f10a00011e0 <relax(float*, float const*, int)+480>:\t{poll}"),
        "$1 = (void (*)()) 0x7f10a00011e0 <relax(float*, float const*, int)+480>".into(),
        "relax(float*, float const*, int) + 480 in section .text._Z5relaxPfPKfi of /tmp/a.o".into(),
        format!("=========     at 0x000001e0 in /src/spin.cu:5:{signature}"),
        format!("=========     at 0x1e0 in {signature}"),
        format!("=========     at {signature}+0x1e0"),
        format!("=========     at {signature}+0x1e0 in spin.cu:5"),
        "=========     at _Z5relaxPfPKfi+0x1e0".into(),
        "SANITIZER     at relax+0x1e0".into(),
        format!("=========     Device Frame:/src/spin.cu:22:{signature} [0x1e0]"),
        format!("=========     Device Frame:/src/spin.cu:12:grid_wait(int) ({signature} : 0x1e0)"),
        format!("=========         Device Frame: {signature}+0x1e0 in spin.cu:22"),
        "functionName: _Z5relaxPfPKfi, functionIndex: 9, pcOffset: 480".into(),
        ", pcOffset : 0x1e0, stallReasonCount: 1, functionName: _Z5relaxPfPKfi".into(),
        format!("[0] PC 480; Offset 480 /*0x01e0*/;  {poll} ;"),
        format!("CTX 0x55d0 - kernel_launch_id 2 - CTA 0,0,0 - warp 1 - PC 480 - {poll} ;"),
        r#"{"ctx":"0x55d0","warp":1,"pc":"0x1e0"}"#.into(),
        format!("        /*01e0*/                   {poll} ;  /* 0x0000000406007981 */"),
        format!(r"/\*01e0\*/ {poll} ;"),
        format!("/01e0/ {poll} ;"),
    ] {
        check(SPIN, &line, &["1: relax+0x1e0"]);
    }
}

#[test]
fn one_pair_anchors_the_addresses_before_and_after_it() {
    for line in [
        "The exception was triggered at PC 0x7f10a00011e0",
        "The exception was triggered at PC 0x7f10a00011e0 (spin.cu:5)",
        "The exception was triggered at PC 0x7f10a00011e0  relax(float*, float const*, int)  (spin.cu:5)",
        "0x00007f10a00011e0 in relax(float*, float const*, int)<<<(8,1,1),(64,1,1)>>> ()",
        "#0  0x00007f10a00011e0 in relax<<<(8,1,1),(64,1,1)>>> (n=4) at spin.cu:5",
        "#1  0x00007f10a00011e0 in _Z9grid_waitj inlined from spin.cu:22",
        "*  (0,0,0)   (0,0,0)     (7,0,0)     (63,0,0)   512 0x00007f10a00011e0             0",
        "   (0,0,0)   (0,0,0)     (7,0,0)     (63,0,0)   512 0x00007f10a00011e0      n/a    0",
        "   (0,0,0)   (0,0,0)     (7,0,0)     (63,0,0)   512 0x00007f10a00011e0 /src/spin.cu 5",
        "*  0        0x0000ffff           0xffff0000 0x00007f10a00011e0      0  (0,0,0)  (0,0,0)",
        "*  (0,0,0)   (0,0,0) 0x00007f10a00011e0   0  0  0  0 /my src/spin.cu 5",
        "*  0 active 0x00007f10a00011e0   (0,0,0)    None",
        "[10:02:03.000120] coredump:   - PC 0x7f10a00011e0",
        "[10:02:03.000150] coredump:   #0\t0x7f10a00011e0\t_Z5relaxPfPKfi",
        "0x00007f10a00011e0\t5\tin /src/spin.cu",
        "0x00007f10a00011e0\t5\t    return *counter;",
        "$2 = 0x7f10a00011e0",
        "errorpc        0x7f10a00011e0      139709375254992",
        "0x7f10a00011e0",
        "   0x7f10a00011e0:\tLDG.E.STRONG.SYS R0,desc[UR4][R6.64]",
    ] {
        check(SPIN, &format!("{ANCHOR}\n\n{line}\n"), &["1: relax+0x210", "3: relax+0x1e0"]);
        let far = "text\n".repeat(100);
        check(SPIN, &format!("{line}\n{far}{ANCHOR}\n"), &["1: relax+0x1e0", "102: relax+0x210"]);
    }
}

#[test]
fn host_frames_data_addresses_and_other_numbers_stay_untouched() {
    let lines = [
        "=========     Host Frame: relax [0x1e0] in spin",
        "=========     Host Frame:./spin (relax + 0x1e0) [0x2d1a]",
        "=========     Host Frame:relax(float*, float const*, int)+0x1e0 at spin.cu:22",
        "=========     Address 0x7f10a00011e0 is out of bounds",
        "=========     Access at 0x7f10a00011e0 is out of bounds",
        "=========     and is 1 bytes after the nearest allocation at 0x7f10a00011e0 of size 4",
        "========= Potential WAW hazard detected at __shared__ 0x1e0 in block (0, 0, 0) :",
        "=========     Barrier is located at shared address 0x1e0",
        "frame #1: relax() + 0x1e0 (0x7f10a00011e0 in libtorch.so)",
        "#3  0x00007f10a00011e0 in ?? () from /usr/lib/libcuda.so.1",
        "#4  0x000055555555b2a0 in relax(float*, float const*, int) ()",
        "#5  0x000055555555b2e0 in main () at spin.cu:30",
        "#6  0x000055555555b2e0 in relax(float*, float const*, int) [clone .cold] ()",
        "#0  relax<<<(4096,1,1),(64,1,1)>>> () at /src/spin.cu:5 in _Z9grid_waitj inlined from spin.cu:10",
        "Mar  1 10:02:03 node systemd-coredump: #0  0x00007f10a00011e0 _Z5relaxPfPKfi (spin + 0x1e0)",
        "NVRM: Xid (PCI:0000:01:00): 13, Graphics Exception: ESR 0x504730=0xe 0x504734=0x1e0",
        "NVRM: Xid (PCI:0000:01:00): 31, MMU Fault: ENGINE GRAPHICS faulted @ 0x7f10_a00011e0",
        "NVRM: Xid (PCI:0000:01:00): 120, GSP task exception: load access fault @ pc:0x1e0",
        "=> 0x55555555b280 <_Z5relaxPfPKfi+128>:\tmov    %rsp,%rbp",
        "$3 = {void (float *, const float *, int)} 0x55555555b2a0 <relax(float*, float const*, int)>",
        "$4 = (unsigned int *) 0x7f10a0008000 <arrived>",
        "$5 = 0x7f10a0009000",
        "main + 16 in section .text of /src/spin",
        "<function relax at 0x7f10a00011e0> in 0x1e0 steps, 480 of them",
        "==71==    at 0x1e0: relax (spin.cu:5)",
        "        /*01e0*/ \t.byte\t0xff, 0xff",
        "0x01e0: ERROR in /usr/lib/2024/ FILE",
        "[Switching focus to CUDA kernel 0, grid 3, block (0,0,0), thread (0,0,0), device 0, sm 0]",
    ];
    for line in lines {
        check(SPIN, &format!("{ANCHOR}\n\n{line}\n"), &["1: relax+0x210"]);
    }
    let log = lines.join("\n");
    let outcome = run(&["annotate", SPIN], &log);
    assert_eq!((outcome.text(), outcome.status), (&*log, 0));
    assert_eq!(outcome.stderr, "pcmap: 0 PCs found: 0 resolved, 0 not resolved\n");
}

#[test]
fn rows_take_their_function_from_the_heading() {
    let load = "LDG.E.STRONG.SYS R2, desc[UR6][R2.64]";
    let gdb = "Dump of assembler code for function $_Z6callerPi$_Z5fetchPi:";
    check(BASIC, &format!("{gdb}\n   0x00007f10a00010d0 <+16>:\t{load}"), &["2: caller+0xd0"]);
    for heading in ["\t\tFunction : _Z6callerPi", ".text._Z6callerPi:"] {
        let log =
            format!("{heading}\n  /*0000*/ LDC R1, c[0x0][0x28] ;\n   /* 0x000fe20000000800 */");
        check(BASIC, &log, &["2: caller+0x0"]);
    }
    let relocated = format!(".text._Z6callerPi:\n  /*7f10a00010d0*/ {load} ;");
    check(BASIC, &relocated, &["2: caller+0xd0"]);
    let profile = format!(
        "\"Kernel Name\",\"caller(int *)\",\n\"Address\",\"Source\",\"Samples\"\n\
         \"0x7f10a0001000\",\"      LDC R1, c[0x0][0x28]\",\"0\"\n\"0x7f10a00010d0\",\"      {load}\",\"38\""
    );
    check(BASIC, &profile, &["3: caller+0x0", "4: caller+0xd0"]);
}

#[test]
fn a_callee_counts_from_itself_and_an_outer_frame_is_its_call() {
    let log = "\
#0  0x00007f10a00010d0 in fetch(int*) [clone caller(int*)] ()
#1  0x00007f10a0001070 in caller(int*)<<<(4,1,1),(40,1,1)>>> ()
fetch(int*) [clone caller(int*)] + 16 in section .text._Z6callerPi of /tmp/a.o
   0x7f10a00010c0 <$_Z6callerPi$_Z5fetchPi>:\tULDC.64 UR6,c[0x0][0x208]";
    let expected =
        ["1: caller+0xd0", "2: caller+0x60 (return_address)", "3: caller+0xd0", "4: caller+0xc0"];
    check(BASIC, log, &expected);
}

#[test]
fn the_drivers_lines_give_the_offset_only_modulo_128() {
    let log = "coredump:   - PC 0x7f10a0001120\ncoredump: Stack trace:\n\
               coredump:   #0\t0x7f10a0001290\t_Z5relaxPfPKfi\n";
    let all = "3: relax+0x190 relax+0x210 relax+0x290 (base_unknown)";
    // The error PC is 0x170 before the frame's, and both are in the kernel.
    check(SPIN, log, &["1: relax+0x20 relax+0xa0 relax+0x120 (base_unknown)", all]);
    // The line that cuda-gdb names leaves one.
    let frame = "#0  0x00007f10a0001060 in relax<<<(8,1,1),(64,1,1)>>> () at /src/spin.cu:5";
    check(SPIN, frame, &["1: relax+0x1e0 (base_unknown)"]);
}

#[test]
fn a_dump_or_a_base_anchors_everything() {
    let log = "coredump:   - PC 0x7f3a5d2b01e0\n";
    check("examples/spin.nvcudmp", log, &["1: relax+0x1e0"]);
    check(SPIN, log, &["1: (unanchored_address)"]);
    let based = run(&["annotate", SPIN, "--json", "--no-tools", "--base", "0x7f3a5d2b0000"], log);
    assert_eq!(summary(&based.documents()), ["1: relax+0x1e0"]);
}

#[test]
fn anchors_hold_for_one_process_and_one_run() {
    let log = "\
[rank0]: => 0x7f10a0001290 <_Z5relaxPfPKfi+656>:\tEXIT
[rank1]: => 0x7f10a0001390 <_Z5relaxPfPKfi+656>:\tEXIT
[rank0]: The exception was triggered at PC 0x7f10a0001200
[rank1]: The exception was triggered at PC 0x7f10a0001200
[rank2]: The exception was triggered at PC 0x7f10a0001200
[rank0]: Starting program: /src/spin
[rank0]: The exception was triggered at PC 0x7f10a0001200";
    let unknown = ["5: (unanchored_address)", "7: (unanchored_address)"];
    let known = ["1: relax+0x290", "2: relax+0x290", "3: relax+0x200", "4: relax+0x100"];
    check(SPIN, log, &[&known[..], &unknown].concat());
}

#[test]
fn hosts_and_workers_do_not_share_anchors() {
    let error = "The exception was triggered at PC 0x7f10a00011e0";
    for (own, other) in [
        ("node1: ", "node2: "),
        ("gpu-a100-01.cluster: [rank0]: ", "gpu-a100-02.cluster: [rank0]: "),
        ("10.0.0.1: ", "10.0.0.2: "),
        ("(VllmWorker rank=0 pid=30) ", "(VllmWorker rank=1 pid=31) "),
    ] {
        let log = format!("{own}{ANCHOR}\n{other}{error}\n{own}{error}\n");
        check(SPIN, &log, &["1: relax+0x210", "2: (unanchored_address)", "3: relax+0x1e0"]);
    }
    for text in ["coredump: x", "warning: x", "spin2.cu:12: x", "0x7f10a0001260: x", "BB0_1: x"] {
        assert_eq!(pcmap_core::internal::text::Line::new(1, text).text, text);
    }
}

#[test]
fn a_line_that_cuda_gdb_printed_is_checked_against_the_inline_chain() {
    for (line, note) in [(5, ""), (12, ""), (22, ""), (20, " (report_disagrees)")] {
        for text in [
            format!("The exception was triggered at PC 0x7f10a00011e0 (spin.cu:{line})"),
            format!("#0  0x00007f10a00011e0 in relax<<<(8,1,1),(64,1,1)>>> () at spin.cu:{line}"),
            format!("*  (0,0,0) (0,0,0) (7,0,0) (63,0,0) 512 0x00007f10a00011e0 spin.cu {line}"),
        ] {
            let log = format!("{ANCHOR}\n{text}\n");
            check(SPIN, &log, &["1: relax+0x210", &format!("2: relax+0x1e0{note}")]);
        }
    }
    let frame = "#1  0x00007f10a0001070 in caller(int*)<<<(4,1,1),(40,1,1)>>> () at basic.cu";
    let log = |line: u64| format!("0x7f10a0001000 <_Z6callerPi>\n{frame}:{line}\n");
    let stale = findings(BASIC, log(999));
    assert_eq!(summary(&stale)[1], "2: caller+0x60 (return_address) (report_disagrees)");
    let call = crate::line_of(&matches(&stale[1])[0]).unwrap();
    check(BASIC, &log(call), &["1: caller+0x0", "2: caller+0x60 (return_address)"]);

    let session = std::fs::read(pcmap_testkit::fixture("dump/spin.transcript")).unwrap();
    let real = summary(&findings(SPIN, session));
    assert!(real.len() > 20 && real.iter().all(|it| !it.contains('(')), "{real:?}");
}

#[test]
fn an_old_warp_tables_physical_pc_is_not_taken_for_an_offset() {
    let log = "  Wp Active Lanes Mask Divergent Lanes Mask Active Physical PC Kernel BlockIdx\n\
               *  0        0xffffffff           0x00000000 0x00000000000001e0      0  (0,0,0)";
    check(SPIN, log, &["2: (physical_pc)"]);
}

#[test]
fn a_sanitizers_unconfirmed_offsets_are_checked() {
    let report = |access: &str, offset: &str| {
        format!(
            "========= Invalid __global__ {access} of size 4\n\
             =========     at peek(volatile unsigned int *)+{offset} in spin.cu:5\n\
             =========     by thread (0,0,0) in block (0,0,0)\n\
             =========         Device Frame: grid_wait(unsigned int)+0x1e0 in spin.cu:12\n\
             =========         Device Frame: relax(float *, const float *, int)+0x10 in spin.cu:22\n"
        )
    };
    let frames = ["4: relax+0x1e0", "5: (unconfirmed_offset)"];
    check(SPIN, &report("read", "0x1e0"), &["2: relax+0x1e0", frames[0], frames[1]]);
    check(SPIN, &report("read", "0x100"), &["2: (unconfirmed_offset)", frames[0], frames[1]]);
    check(
        SPIN,
        &report("write", "0x1e0"),
        &["2: relax+0x1e0 (report_disagrees)", frames[0], frames[1]],
    );

    // A callee's offset may count from it or from its section: only the load fits.
    for offset in ["0x10", "0xd0"] {
        let log = format!(
            "========= Invalid __global__ read of size 4\n=========     at fetch(int *)+{offset}\n\
             =========         Device Frame: caller(int *)+0x70\n"
        );
        check(BASIC, &log, &["2: caller+0xd0", "3: caller+0x60 (return_address)"]);
    }
}

#[test]
fn races_and_barriers_name_the_kind_of_instruction() {
    let barrier =
        "========= Barrier error detected. Divergent thread(s) in block\n=========     at relax+";
    check(SPIN, &format!("{barrier}0x180"), &["2: relax+0x180"]);
    check(SPIN, &format!("{barrier}0x110"), &["2: relax+0x110 (report_disagrees)"]);
    // `relax` uses no shared memory, so these are found and doubted.
    let races = "\
========= Error: Race reported between Write access at relax(float *, const float *, int)+0x120
=========     and Read access at relax(float *, const float *, int)+0x100 in spin.cu:20 [4 hazards]
=========     Write Thread (3, 0, 0) at 0x00000120 in /src/spin.cu:20:_Z5relaxPfPKfi
=========     and Read access at 0x00000100 in relax(float*, float const*, int) [8 hazards]";
    let expected = [(1, 120), (2, 100), (3, 120), (4, 100)]
        .map(|(line, offset)| format!("{line}: relax+0x{offset} (report_disagrees)"));
    assert_eq!(summary(&findings(SPIN, races)), expected);
}

#[test]
fn names_match_in_each_spelling_but_never_by_a_mere_part() {
    let float = "_Z5scaleIfLi4ELb1EEvPT_PKS0_";
    for name in [
        "void scale<float, (int)4, (bool)1>(T1 *, const T1 *)",
        "void scale<float, int=4, bool=1>(float*, float const *)",
        "void scale&lt;float, 4, true&gt;(float*, float const*)",
        "void scale<float, ...",
        "_Z5scaleIfLi4",
    ] {
        let found = findings(BASIC, format!("=========     at {name}+0x10\n"));
        let kernels: Vec<_> = matches(&found[0]).iter().map(|it| &it["kernel"]).collect();
        assert_eq!(kernels, [float], "{name}");
    }
    check(BASIC, "=========     at <unnamed>::hidden(int *)+0x10", &["1: hidden+0x10"]);
    let built_elsewhere = "_ZN40_GLOBAL__N__11111111_8_basic_cu_222222226hiddenEPi";
    check(BASIC, &format!("=========     at {built_elsewhere}+0x10"), &["1: hidden+0x10"]);
    for other in ["call(int *)", "void scale<double, 4, true>(T1 *, const T1 *)"] {
        check(BASIC, &format!("=========     at {other}+0x10"), &["1: (no_such_kernel)"]);
    }
    check(BASIC, "=========     at caller(int *)+0x14", &["1: (inside_instruction)"]);
    check(BASIC, "=========     at caller(int *)+0x4000", &["1: (past_the_end)"]);
}

#[test]
fn a_line_wrapped_inside_its_name_or_number_is_read_whole() {
    let name = "void scale<float, (int)4, (bool)1>(T1 *, const T1 *)";
    let mangled = "_Z5scaleIfLi4ELb1EEvPT_PKS0_";
    let row = "FFMA R0,R11,R8,R0";
    let anchor = format!("0x7f10a0001000 <{mangled}>");
    for (line, from) in [
        (format!("=========     at {name}+0x110"), 18),
        (format!("[rank3]: =========     at 0x110 in {name}"), 36),
        ("#0  0x00007f10a0001110 in scale<float, 4, true><<<(1,1,1),(32,1,1)>>> ()".to_owned(), 27),
        (format!("coredump:   #0\t0x7f10a0001110\t{mangled}"), 31),
        (format!("$1 = (void (*)()) 0x7f10a0001110 <{mangled}+272>"), 34),
        (
            format!(
                "   0x7f10a0001110 <void scale<float, 4, true>(float*, float const*)+272>:\t{row}"
            ),
            20,
        ),
    ] {
        // One process for each cut, so that one run judges them all.
        let cuts = from..line.len();
        let wrapped = cuts.clone().map(|cut| {
            format!("Starting program: x\n{anchor}\n{}\n{}\n", &line[..cut], &line[cut..])
        });
        let found = findings(BASIC, wrapped.collect::<String>());
        assert_eq!(found.len(), 2 * cuts.len(), "{line}: {:?}", summary(&found));
        for (pair, cut) in found.chunks(2).zip(cuts) {
            let places: Vec<_> =
                matches(&pair[1]).iter().map(|it| (&it["kernel"], &it["offset"])).collect();
            assert_eq!(
                places,
                [(&mangled.into(), &"0x110".into())],
                "{}|{}",
                &line[..cut],
                &line[cut..]
            );
        }
    }
}

#[test]
fn images_that_agree_are_said_once_and_an_instruction_chooses_among_them() {
    let added = |log: &str| {
        let outcome = run(&["annotate", TWO_ARCHS, "--no-tools"], log);
        let lines = outcome.text().lines().filter_map(|line| line.split_once("pcmap> "));
        lines.map(|(_, added)| added.split("  PTX").next().unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(
        added("=========     at caller+0x0"),
        ["caller+0x0  sm_80 sm_120  basic.cu:24 caller"]
    );
    let differing = added("=========     at branchy+0xb0");
    assert!(differing[0].starts_with("branchy+0xb0  sm_80  "), "{differing:?}");
    assert!(differing[1].starts_with("branchy+0xb0  sm_120  "), "{differing:?}");
    // The choice holds for the later lines of the process.
    let chosen =
        added("0x7f10a0001000 <_Z6callerPi>:\tLDC R1,c[0x0][0x37c]\n=========     at branchy+0xb0");
    assert_eq!(chosen[1..], differing[1..]);
}

#[test]
fn an_instruction_that_is_not_there_gets_a_warning_and_no_line() {
    let log = "=> 0x7f10a00011e0 <_Z5relaxPfPKfi+480>:\tFFMA R0, R1, R2, R3\n=========     at relax+0x100\n";
    check(SPIN, log, &["1: (different_code)", "2: (different_code)"]);
    let outcome = run(&["annotate", SPIN, "--no-tools"], log);
    let expected = "\
pcmap: The binary's relax is not the one that ran: at +0x1e0 the text has `FFMA R0, R1, R2, R3`, and its sm_90 code has `LDG.E.STRONG.SYS R0, desc[UR4][R6.64]`.
pcmap: 2 PCs found: 0 resolved, 2 not resolved
  2: the binary is not the one that ran\n";
    assert_eq!((&*outcome.stderr, outcome.status), (expected, 1));
}

#[test]
fn each_kernel_is_found_in_its_own_binary() {
    let log = "=========     at relax+0x1e0\n=========     at caller+0x60\n";
    let outcome = run(&["annotate", SPIN, BASIC, BASIC, "--json", "--no-tools"], log);
    assert_eq!(summary(&outcome.documents()), ["1: relax+0x1e0", "2: caller+0x60"]);
    let wrong = run(&["annotate", "rustfmt.toml"], log);
    assert!(
        wrong.status == 2 && wrong.stderr.contains("rustfmt.toml: no CUDA code"),
        "{}",
        wrong.stderr
    );
}

#[test]
fn a_listing_takes_its_lines_from_the_files_beside_it() {
    let [listing, ptx] =
        ["fermi.sass", "scale.ptx"].map(|name| format!("tests/fixtures/listings/{name}"));
    let outcome = run(&["annotate", &listing, &ptx, "--no-tools"], "=========     at scale+0x38");
    assert!(outcome.text().contains("scale+0x38  sm_20  ~scale.cu:5"), "{}", outcome.text());
}
