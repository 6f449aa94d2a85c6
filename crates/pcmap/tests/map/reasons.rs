//! With no answer, pcmap says why and what to try.

use crate::{built, note, sandbox};

#[test]
fn every_way_to_match_nothing_has_its_sentence() {
    let sandbox = sandbox();
    for (binary, arguments, kind, words) in [
        ("basic.sm_90.cubin", "shalow+16", "no_such_kernel", "Nearest: shallow"),
        (
            "basic.sm_90.cubin",
            "shallow+4096",
            "past_the_end",
            "is 0x180 bytes long (24 instructions)",
        ),
        ("basic.sm_90.cubin", "0x7f3a5d2b6af0", "unanchored_address", "`info symbol $pc`"),
        ("basic.sm_90.cubin", "0x7f3a5d2b6af0 --base 0x7f3a5d2c0000", "below_base", "below"),
        ("basic.sm_90.cubin", "basic.cu:3", "no_code_for_line", "Nearest lines with code: 4"),
        ("basic.sm_90.cubin", "other.cu:3", "no_such_file", "basic.cu"),
        ("basic.sm_90.cubin", "0 --image ffff", "no_such_image", "pcmap list"),
        ("zstd.fatbin", "0 --arch sm_86", "no_such_arch", "try `--arch sm_80`"),
        ("zstd.fatbin", "0 --arch sm_75", "no_such_arch", "only for sm_80, sm_120"),
        ("ptx.fatbin", "0x10", "ptx_only", "nvcc -arch=sm_90"),
        ("lto.o", "0x10", "lto_only", "the linked program"),
        ("plain.o", "basic.cu:5", "no_line_table", "-lineinfo"),
        ("/bin/sh", "0x10", "no_cuda_code", "ldd /bin/sh"),
    ] {
        let binary = built(binary);
        let mut arguments: Vec<_> =
            [&binary, "--no-tools"].into_iter().chain(arguments.split(' ')).collect();
        sandbox.run(&arguments).exits(1).warns(words);
        arguments.push("--json");
        let answer = &sandbox.run(&arguments).exits(1).documents()[0];
        assert!(note(answer, kind).is_some_and(|text| text.contains(words)), "{answer}");
    }
}

#[test]
fn code_without_a_table_gets_its_instruction_and_the_command_for_a_line() {
    let run = sandbox().run(&[&built("plain.o"), "hidden+48", "--no-tools"]).exits(0);
    let run = run.prints("=> /*0030*/  LDG").prints("built it with CUDA 13.2");
    run.prints("--rebuild 'nvcc -arch=sm_90 basic.cu'").prints("ptxas of CUDA 13.2");
}

#[test]
fn a_cubin_without_ptx_says_why_there_is_no_ptx_line() {
    let (sandbox, mut cubin) = (sandbox(), crate::bytes_of("basic.sm_90.cubin"));
    while let Some(at) = cubin.windows(10).position(|window| window == b"debug_line") {
        cubin[at] = b'x';
    }
    sandbox.write("bare.cubin", cubin);
    sandbox
        .run(&["bare.cubin", "shallow+0", "--no-tools"])
        .exits(0)
        .prints("no PTX line")
        .prints("-keep");
}
