//! cuda-gdb's lines as records. `pcmap`'s tests take every tool's forms through to a location.

use pcmap_core::internal::ArchExt;
use pcmap_core::{Arch, VirtualPc};

use super::*;
use crate::record::{Address, FileLine, Role, Shown, Thread, ThreadRow, WarpRow};

const PC: VirtualPc = VirtualPc(0x7f3a_5d2b_01e0);

fn address(line: &str) -> Address {
    match gdb_record(line) {
        Some(Record::Address(address)) => address,
        other => panic!("{line}: {other:?}"),
    }
}

#[test]
fn a_row_of_threads_has_its_run_and_its_line() {
    let first = ([1, 0, 0], [2, 0, 0]);
    let run = ThreadRow { first, last: ([3, 0, 0], [4, 0, 0]), count: 5, pc: PC, is_focus: true };
    let single = ThreadRow { last: first, count: 1, is_focus: false, ..run };
    for (start, row) in [
        ("*  (1,0,0) (2, 0, 0) (3,0,0) (4,0,0)   5 0x00007f3a5d2b01e0", Some(run)),
        ("   (1,0,0) (2,0,0) 0x00007f3a5d2b01e0   0  1  0  2", Some(single)),
        ("(4,0,0)   5 0x00007f3a5d2b01e0", None),
        ("(1,0,0) (2,0,0) (3,0,0) (4294967296,0,0)   5 0x00007f3a5d2b01e0", None),
    ] {
        let found = address(&format!("{start} /run 2 b/spin.cu    12 "));
        let line = FileLine { file: "/run 2 b/spin.cu".into(), line: 12 };
        assert_eq!((found.pc, found.role, found.line), (PC.0, Role::Threads(row), Some(line)));
        assert_eq!(address(&format!("{start}  n/a  0 ")).line, None);
    }
}

#[test]
fn a_file_name_does_not_turn_a_row_of_threads_into_another_form() {
    let starts = [
        "(1,0,0) (2,0,0) (3,0,0) (4,0,0) 5 0x00007f3a5d2b01e0",
        "(1,0,0) (2,0,0) 0x00007f3a5d2b01e0 0 1 0 2",
    ];
    for start in starts {
        for file in ["<stdin>", "<ipython-input-3-9b1c>", "in (1).cu", "MOV R1.cu"] {
            let found = address(&format!("{start} {file} 12"));
            assert!(matches!(found.role, Role::Threads(Some(_))), "{file}");
            assert_eq!(found.line, Some(FileLine { file: file.into(), line: 12 }));
        }
    }
}

#[test]
fn a_row_of_warps_has_its_lanes_unless_it_names_no_thread() {
    let start = "*  3  0x00000001  0xfffffffe 0x00007f3a5d2b01e0  1  (2,0,0)";
    let first_active = Thread { kernel: 1, block: [2, 0, 0], thread: [32, 0, 0] };
    let row = WarpRow { slot: 3, active: 1, diverged: !1, pc: PC, first_active, is_focus: true };
    assert_eq!(address(&format!("{start}  (32,0,0) ")).role, Role::Warp(Some(row)));
    assert_eq!(address(start).role, Role::Warp(None));
}

#[test]
fn a_pair_says_how_it_was_shown() {
    for (before, after, shown) in [
        ("$1 = (void (*)()) ", "", Shown::AsRegister),
        ("errorpc  0x7f3a5d2b01e0  ", "", Shown::AsRegister),
        ("$1 = (int *) ", "", Shown::AsValue),
        ("=> ", ": Cannot access memory", Shown::InRow),
        ("   ", ": mov %rsp,%rbp", Shown::InOtherRow),
        ("   ", ": ", Shown::InOtherRow),
        ("Breakpoint 1 at ", ", line 5", Shown::InText),
    ] {
        let line = format!("{before}{PC} <f<int>(int)+480>{after}");
        let Some(Record::Pair(pair)) = gdb_record(&line) else { panic!("{line}") };
        let found = (pair.address, &*pair.symbol.name, pair.symbol.offset.0, pair.shown);
        assert_eq!(found, (PC.0, "f<int>(int)", 480, shown));
    }
}

#[test]
fn a_rows_symbol_is_not_its_branch_targets() {
    for (symbol, expected) in [(" <f+480>", Some(("f".to_owned(), 480))), ("", None)] {
        let line = format!("=> {PC}{symbol}: @!P1 BRA 0x7f3a5d2b0100 <f+256>");
        let Some(Record::Row(row)) = gdb_record(&line) else { panic!("{line}") };
        let symbol = row.symbol.map(|symbol| (symbol.name, symbol.offset.0));
        assert_eq!((row.position, row.instruction.opcode(), symbol), (PC.0, "BRA", expected));
    }
}

#[test]
fn state_is_typed_and_an_absurd_number_is_a_gap() {
    let (name, arch) = ("NVIDIA H100".to_owned(), Arch::new(90, None));
    let device =
        Device { id: 1, name, arch, sms: Some(132), warps_per_sm: Some(64), is_focus: true };
    for (line, state) in [
        ("*   1  01:00.0 NVIDIA H100  GH100  sm_90a 132  64  32  255  0x3 ", State::Device(device)),
        ("CUDA Exception: Warp Illegal Address", State::Exception("illegal address".into())),
        ("Kernel 2", State::KernelHeading(2)),
        ("Kernel 4294967296", State::Gap),
    ] {
        assert_eq!(State::parse(line), Some(state));
    }
}

#[test]
fn a_command_says_what_its_output_is_about() {
    for (line, command) in [
        ("(cuda-gdb) (cuda-gdb) info symbol 0x7f3a5d2b01e0", Command::SymbolAt(PC)),
        ("+info symbol $errorpc", Command::SymbolOf("$errorpc".into())),
        ("(cuda-gdb) info cuda threads block (0,0,0)", Command::Filtered),
        ("(cuda-gdb) info cuda warps sm any", Command::Other),
    ] {
        assert_eq!(Command::parse(line).map(|(command, _)| command), Some(command));
    }
    assert_eq!(Command::parse("Kernel 0"), None);
}
