//! A synthetic core dump answers as the cubin in it does.

use std::io::Write;

use pcmap_core::internal::{BinaryExt, ImageKind, ResolverExt, Tier, WholeFunctions};
use pcmap_core::{Binary, Location, Options, Query, Resolver, VirtualPc};
use pcmap_testkit::dump::{Device, Dump, Grid, Module, Thread};
use pcmap_testkit::{fixture, repo};

const CUBINS: [&str; 2] = ["map/basic.sm_80.cubin", "map/basic.sm_90.cubin"];

fn resolver() -> Resolver {
    let mut options = Options::default();
    options.no_tools = true;
    Resolver::new(options)
}

fn open(bytes: &[u8]) -> Binary {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    Binary::open(file.path()).unwrap()
}

fn dump_of(cubin: &str, base: u64) -> (Module, Vec<u8>) {
    let module = Module::load(&std::fs::read(fixture(cubin)).unwrap(), base);
    let dump = Dump::of_devices(vec![Device::new(vec![module.clone()], Vec::new())]);
    (module, dump.bytes())
}

fn every_instruction(binary: &Binary) -> Vec<Location> {
    let mut all = Vec::new();
    let collect = |more| {
        all.extend(more);
        Ok::<(), pcmap_core::Error>(())
    };
    let functions = WholeFunctions { resolver: &resolver(), binary, query: &Query::default() };
    assert_eq!(functions.locate(collect).unwrap(), []);
    all
}

#[test]
fn every_address_has_the_cubins_answer_and_image_id_wherever_it_is_loaded() {
    for (cubin, base) in CUBINS.into_iter().flat_map(|it| [(it, 0x7f3a_5d2b_0000), (it, 1 << 33)]) {
        let (module, bytes) = dump_of(cubin, base);
        let (dump, resolver) = (open(&bytes), resolver());
        let built = every_instruction(&Binary::open(fixture(cubin)).unwrap());
        assert_eq!(every_instruction(&dump).len(), built.len());
        assert!(built.iter().filter(|location| location.source.is_some()).count() > 100);
        for expected in built {
            let address = VirtualPc(module.address_of(&expected.kernel) + expected.offset.0);
            let answer = resolver.map(&dump, &address.to_string(), &Query::default()).unwrap();
            let [found] = &answer.matches[..] else { panic!("{answer:?}") };
            assert_eq!((found.address, &found.image.id), (Some(address), &expected.image.id));
            assert_eq!((&found.function, found.offset), (&expected.function, expected.offset));
            assert_eq!((&found.source, &found.sass), (&expected.source, &expected.sass));
            let ptx_line = |location: &Location| location.ptx.as_ref().map(|ptx| ptx.line);
            assert_eq!(ptx_line(found), ptx_line(&expected));
        }
    }
}

#[test]
fn a_compressed_dump_reads_as_the_plain_one() {
    let (_, plain) = dump_of(CUBINS[1], 0x7f3a_5d2b_0000);
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(&plain).unwrap();
    let zstd = zstd::encode_all(&plain[..], 1).unwrap();
    let as_pzstd_writes_it = [&b"\x50\x2a\x4d\x18\x04\0\0\0size"[..], &zstd].concat();
    let functions = |bytes: &[u8]| {
        let listing = resolver().list(&open(bytes), &Query::default()).unwrap();
        let all = listing.images.into_iter().flat_map(|image| image.functions);
        all.map(|function| (function.name, function.address.unwrap())).collect::<Vec<_>>()
    };
    assert!(functions(&plain).len() > 5);
    for packed in [gzip.finish().unwrap(), zstd, as_pzstd_writes_it] {
        assert_eq!(functions(&packed), functions(&plain));
    }
}

#[test]
fn an_address_outside_the_code_says_where_the_code_is() {
    let (_, bytes) = dump_of(CUBINS[1], 0x7f3a_5d2b_0000);
    let answer = resolver().map(&open(&bytes), "0x7f0000000000", &Query::default()).unwrap();
    assert_eq!((answer.total, answer.notes[0].kind.as_str()), (0, "address_not_loaded"));
    assert!(answer.notes[0].text.contains("0x7f3a5d2b0000"), "{answer:?}");
}

/// With `PCMAP_REWRITE_EXAMPLES` set, this writes the file anew.
#[test]
fn the_example_dump_holds_the_example_programs_code_and_waits_in_its_grid_barrier() {
    const KERNEL: &str = "_Z5relaxPfPKfi";
    let program = Binary::open(repo("examples/spin")).unwrap();
    let entries = &program.contents(Tier::Ordinary).unwrap().entries;
    let cubin = entries.iter().rfind(|entry| entry.kind == ImageKind::Cubin).unwrap();
    let module = Module::load(&cubin.payload.bytes().unwrap(), 0x7f3a_5d2b_0000);
    let code = every_instruction(&program);
    let last = |opcode: &str, line: u32| {
        let found = code.iter().rfind(|it| {
            it.sass.opcode.as_deref() == Some(opcode)
                && it.source.as_ref().is_some_and(|source| source.frames[0].line == line)
        });
        module.address_of(KERNEL) + found.unwrap().offset.0
    };
    let (poll, reconverge, barrier) = (last("LDG", 5), last("WARPSYNC", 15), last("BAR", 15));
    let (arrived, resident) = (module.address_of("arrived"), 4);
    let thread = |_, thread| {
        Some(match thread {
            0 => Thread::at(poll).with_register_pair(6, arrived).with_register(9, 4096),
            1..32 => Thread::at(reconverge),
            _ => Thread::at(barrier),
        })
    };
    let grid = Grid::new(&module, KERNEL, [4096, 1, 1], [64, 1, 1]).resident(resident, thread);
    let mut dump = Dump::of(module, grid).with_memory(arrived, &resident.to_le_bytes());
    // A GPU so small that these blocks fill it.
    dump.devices[0].warps_per_sm = 4;
    let bytes = dump.bytes();
    let path = repo("examples/spin.nvcudmp");
    if std::env::var_os("PCMAP_REWRITE_EXAMPLES").is_some() {
        std::fs::write(&path, &bytes).unwrap();
    }
    assert!(std::fs::read(path).unwrap() == bytes, "set PCMAP_REWRITE_EXAMPLES to update it");
}
