//! Real cuda-gdb is the judge of the dump writer.

use pcmap_testkit::Toolkit;
use pcmap_testkit::dump::{Device, Dump, Grid, Module, Thread, cuda_gdb, threads_by_pc};

#[test]
#[ignore = "needs a CUDA toolkit"]
fn cuda_gdb_sees_what_was_written() {
    for toolkit in Toolkit::all() {
        let arch = match toolkit.release {
            (12, ..8) => "-arch=sm_80",
            (12, _) => "-arch=sm_90a",
            _ => "-arch=sm_120",
        };
        let flags = ["-cubin", "-lineinfo", arch];
        let cubin = toolkit.build(&["tests/kernels/dump/pull.cu"], &flags, "pull.cubin");
        let cubin = std::fs::read(cubin).unwrap();
        let module = Module::load(&cubin, 0x7f3a_5d2b_0000);
        let (entry, callee) = (module.address_of("pull"), module.address_of("$pull$_Z5fetchPKi"));
        let thread = |block, thread| match (block, thread) {
            (0, 0) => Some(
                Thread::at(callee + 0x20)
                    .returning_to(entry + 0x50)
                    .with_register(4, 0xbeef)
                    .with_uniform_register(6, 0xf00d)
                    .faulted(14, callee + 0x10),
            ),
            (_, 60..) => None,
            _ => Some(Thread::at(entry + 0x10)),
        };
        let grid = Grid::new(&module, "pull", [9, 1, 1], [16, 4, 1]).resident(3, thread);
        let device = Device::new(vec![module], vec![grid.with_shared(&77u32.to_le_bytes())]);
        let idle = Device::new(vec![Module::load(&cubin, 0x7f4b_0000_0000)], Vec::new());
        let mut dump = Dump::of_devices(vec![device, idle]).with_memory(0x7000, &[42, 0, 0, 0]);
        dump.sparse_memory.push((1 << 40, 1 << 20));
        dump.headers_first = arch == "-arch=sm_90a";
        let file = tempfile::NamedTempFile::new().unwrap();
        dump.write(file.path());

        let commands = [
            "bt",
            "info cuda threads kernel any",
            "p/x $R4",
            "p/x $UR6",
            "p *(@global int*)0x7000",
            "p *(@shared int*)0",
            "p/x $errorpc",
        ];
        let output = cuda_gdb(&toolkit, file.path(), &commands);
        let expected = [(entry + 0x10, 179), (callee + 0x20, 1)];
        assert_eq!(threads_by_pc(&output), expected.into(), "{output}");
        let error_pc = format!("= {:#x}", callee + 0x10);
        for part in ["pull.cu:9", "#1 ", "= 0xbeef", "= 0xf00d", "= 42", "= 77", &error_pc] {
            assert!(output.contains(part), "no {part} in {output}");
        }
    }
}
