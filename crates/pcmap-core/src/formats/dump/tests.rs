use std::io::Write;

use pcmap_testkit::dump::{self as synthetic, Driver, Thread};
use proptest::prelude::*;

use super::*;
use crate::VirtualPc;

const BASE: u64 = 0x7f3a_5d2b_0000;

fn module(base: u64) -> synthetic::Module {
    let cubin = std::fs::read(pcmap_testkit::fixture("dump/pull.sm_90.cubin")).unwrap();
    synthetic::Module::load(&cubin, base)
}

/// Two devices. The second has two modules, and a grid from each.
fn sample() -> synthetic::Dump {
    let modules = [0, 1, 2].map(|number| module(BASE + (number << 20)));
    let grids = modules.each_ref().map(|module| {
        let entry = module.address_of("pull");
        let grid = synthetic::Grid::new(module, "pull", [2, 2, 1], [20, 2, 1]);
        let grid = grid.resident(3, |block, thread| match thread {
            0 => None,
            1 => Some(
                Thread::at(entry + 0xd0)
                    .returning_to(entry + 0x50)
                    .returning_to(entry + 0x30)
                    .with_register(4, block),
            ),
            _ => Some(Thread::at(entry + 0x10)),
        });
        grid.with_shared(&[1, 2, 3, 4])
    });
    let devices = [0..1, 1..3]
        .map(|part| synthetic::Device::new(modules[part.clone()].to_vec(), grids[part].to_vec()));
    let dump = synthetic::Dump::of_devices(devices.to_vec()).with_memory(0x7000, &[5, 6]);
    synthetic::Dump { plain_images: true, ..dump }
}

fn read(bytes: Vec<u8>) -> Result<Dump> {
    Dump::read(&Span::of_bytes(bytes))
}

fn thread_count(dump: &Dump) -> usize {
    dump.warps.iter().map(|warp| dump.lanes(warp).count()).sum()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn reads_the_entries_of_every_driver() {
    for driver in [Driver::R346, Driver::R525, Driver::R575, Driver::R590, Driver::Future] {
        let dump = read(synthetic::Dump { driver, ..sample() }.bytes()).unwrap();
        assert!(dump.has_all_threads && dump.problems.is_empty(), "{:?}", dump.problems);
        assert_eq!(
            (dump.devices[1].name.as_deref(), dump.devices[1].arch),
            (Some("Synthetic GPU"), 90)
        );
        assert_eq!((dump.blocks.len(), thread_count(&dump)), (9, 9 * 39));

        let grid = &dump.grids[2];
        assert_eq!((grid.device, grid.module, grid.block_dim), (1, Some(2), [20, 2, 1]));
        let block =
            dump.blocks.iter().position(|b| b.grid == Some(2) && b.index == [0, 1, 0]).unwrap();
        let warp = dump.warps.iter().find(|warp| warp.block == block).unwrap();
        let lane = dump.lanes(warp).next().unwrap();
        assert_eq!((lane.pc.0, lane.thread, warp.active), (grid.entry.0 + 0xd0, [1, 0, 0], 2));
        assert_eq!(
            dump.stacks[lane.stack as usize],
            [0x50, 0x30].map(|at| VirtualPc(grid.entry.0 + at))
        );
        let registers = dump.register_file(lane).unwrap();
        assert_eq!((registers[16..20].as_ref(), registers.get(800)), (&[2, 0, 0, 0][..], None));
        assert_eq!(dump.shared(&dump.blocks[block], 2), Some([3, 4]));
        assert_eq!((dump.global(0x7001), dump.global::<2>(0x7001)), (Some([6]), None));
        assert_eq!(dump.blocks[block].shared_size(), Some(4));
        assert_eq!(dump.uniform_register_file(warp).is_some(), driver >= Driver::R525);
        assert!(dump.memory_ranges().any(|range| range == (0x7000..0x7002)));
    }
}

#[test]
fn reads_more_sections_than_the_elf_header_can_count() {
    let module = module(BASE);
    let grid = synthetic::Grid::new(&module, "pull", [24, 1, 1], [1024, 1, 1]);
    let bytes =
        synthetic::Dump::of(module, grid.resident(24, |_, _| Some(Thread::at(BASE)))).bytes();
    assert_eq!(bytes[60..62], [0, 0]);
    assert_eq!(thread_count(&read(bytes).unwrap()), 24 * 1024);
}

#[test]
fn finds_each_lanes_registers_in_any_order_of_sections() {
    const REGISTERS: [u8; 4] = 0x8000_0005u32.to_le_bytes();
    let module = module(BASE);
    let grid = synthetic::Grid::new(&module, "pull", [12, 1, 1], [1024, 1, 1]);
    let thread = |block, thread| Some(Thread::at(BASE).with_register(4, block << 10 | thread));
    let mut bytes = synthetic::Dump::of(module, grid.resident(12, thread)).bytes();
    let table = u64::from_le_bytes(bytes[40..48].try_into().unwrap()) as usize;
    let headers = (table..bytes.len()).step_by(64);
    let files: Vec<_> = headers.filter(|&at| bytes[at + 4..at + 8] == REGISTERS).collect();
    // As written, with some out of place, and with all.
    for step in [files.len(), 7, 1] {
        for (from, &one) in files.iter().enumerate().step_by(step) {
            let other = files[from * 31 % files.len()];
            (0..64).for_each(|byte| bytes.swap(one + byte, other + byte));
        }
        let dump = read(bytes.clone()).unwrap();
        assert_eq!(thread_count(&dump), files.len());
        for warp in &dump.warps {
            let block = dump.blocks[warp.block].index[0];
            for lane in dump.lanes(warp) {
                let fifth = &dump.register_file(lane).unwrap()[16..20];
                assert_eq!(fifth, (block << 10 | lane.thread[0]).to_le_bytes());
            }
        }
    }
}

#[test]
fn gives_each_relocated_image_however_the_dump_is_packed() {
    let (dump, bytes) = (sample(), sample().bytes());
    let expected: Vec<&[u8]> =
        dump.devices.iter().flat_map(|d| &d.modules).map(|module| &*module.relocated).collect();
    assert!(is_dump(&bytes[..64]) && !is_dump(expected[0]));
    let without_headers =
        bytes[..u64::from_le_bytes(bytes[40..48].try_into().unwrap()) as usize].to_vec();
    let packed = [gzip(&bytes), zstd::encode_all(&bytes[..], 1).unwrap()];
    assert!(packed.iter().all(|file| is_packed_dump(&Span::of_bytes(file.clone()))));
    assert!(!is_packed_dump(&Span::of_bytes(gzip(expected[0]))));
    for (file, losses) in
        packed.into_iter().chain([bytes]).map(|f| (f, 0)).chain([(without_headers, 1)])
    {
        let (found, problems) = images(&Span::of_bytes(file)).unwrap();
        let found: Vec<_> = found.iter().map(|image| image.bytes().unwrap()).collect();
        assert!(found == expected);
        assert_eq!(problems.len(), losses);
    }
}

#[test]
fn a_truncated_dump_gives_what_survives_and_names_the_rest() {
    for headers_first in [false, true] {
        let bytes = synthetic::Dump { headers_first, ..sample() }.bytes();
        let packed = gzip(&bytes);
        for cut in [&bytes[..bytes.len() * 9 / 10], &packed[..packed.len() * 19 / 20]] {
            let dump = read(cut.to_vec()).unwrap();
            assert!((1..9 * 39).contains(&thread_count(&dump)) && !dump.has_all_threads);
            let lost = if headers_first { "lane tables" } else { "section headers" };
            assert!(
                dump.problems.iter().any(|p| p.to_string().contains(lost)),
                "{:?}",
                dump.problems
            );
        }
    }
}

proptest! {
    #[test]
    fn damage_never_panics(
        headers_first: bool,
        keep in prop_oneof![Just(1.0), 0.0..1.0],
        edits in prop::collection::vec((prop_oneof![0..64usize, 0..1usize << 20], any::<u8>()), 0..200),
    ) {
        static FILES: std::sync::LazyLock<[Vec<u8>; 2]> = std::sync::LazyLock::new(|| {
            [false, true].map(|headers_first| synthetic::Dump { headers_first, ..sample() }.bytes())
        });
        let mut bytes = FILES[usize::from(headers_first)].clone();
        // Only the first edit may hit the ELF header, or few cases would get past it.
        for (number, (at, value)) in edits.into_iter().enumerate() {
            let at = if number == 0 { at } else { at.max(64) } % bytes.len();
            bytes[at] = value;
        }
        bytes.truncate((bytes.len() as f64 * keep) as usize);
        let span = Span::of_bytes(bytes);
        prop_assert!(images(&span).map_or(0, |found| found.0.len()) < 100);
        if let Ok(dump) = Dump::read(&span) {
            prop_assert!(thread_count(&dump) <= span.len() as usize / 40);
        }
    }
}
