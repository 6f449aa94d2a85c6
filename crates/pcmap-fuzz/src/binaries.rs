//! Targets whose input is opened as a `BINARY`.

use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::path::PathBuf;

use pcmap_core::internal::{BinaryExt, ImageKind, ResolverExt, Tier};
use pcmap_core::{Binary, Query, Resolver};
use pcmap_hang::Analyzer;
use pcmap_testkit::repo;

use crate::{options, read};

/// Bytes that have a path, and touch no disk.
#[derive(Debug)]
pub struct MemoryFile(File);

impl MemoryFile {
    pub fn new(content: &[u8]) -> Self {
        let made = rustix::fs::memfd_create("input", rustix::fs::MemfdFlags::CLOEXEC);
        let mut file = File::from(made.expect("Linux has memory files"));
        file.write_all(content).expect("there is memory");
        Self(file)
    }

    pub fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }
}

fn fixtures(names: &str) -> Vec<Vec<u8>> {
    names.split(' ').map(|name| read(format!("tests/fixtures/{name}"))).collect()
}

/// The unpacked images of one kind in a file of the repository.
pub fn images(path: &str, kind: ImageKind) -> Vec<Vec<u8>> {
    let binary = Binary::open(repo(path)).expect("it is committed");
    let entries = &binary.contents(Tier::Ordinary).expect("it is sound").entries;
    let wanted = entries.iter().filter(|entry| entry.kind == kind);
    wanted.map(|entry| entry.payload.bytes().expect("it is sound").to_vec()).collect()
}

pub fn containers() -> Vec<Vec<u8>> {
    let mut seeds = fixtures("map/lz4.fatbin map/zstd.fatbin map/relocatable.o map/linked");
    let header = format!("!<arch>\n{:<48}{:<10}`\n", "member.o/", seeds[2].len());
    seeds.push([header.as_bytes(), &seeds[2]].concat());
    let cubin = read("tests/fixtures/dump/pull.sm_90.cubin");
    seeds.push([b"data", &*zstd::encode_all(&*cubin, 1).expect("it packs"), &cubin].concat());
    seeds
}

pub fn cubins() -> Vec<Vec<u8>> {
    let mut seeds = fixtures("dump/pull.sm_90.cubin map/basic.sm_52.cubin map/basic.sm_80.cubin");
    for packed in ["tests/fixtures/map/debug.fatbin", "tests/fixtures/map/linked"] {
        seeds.extend(images(packed, ImageKind::Cubin));
    }
    seeds
}

pub fn listings() -> Vec<Vec<u8>> {
    let mut seeds = fixtures(
        "listings/tesla.sass listings/fermi.sass listings/fermi-cuda4.sass listings/maxwell.sass",
    );
    let fatbin = read("tests/fixtures/map/zstd.fatbin");
    let quad = |word: &[u8; 8]| format!("\".quad {:#018x}\\n\"\n", u64::from_le_bytes(*word));
    let quads: String = fatbin.as_chunks().0.iter().map(quad).collect();
    seeds.push(format!("asm(\n\".section .nv_fatbin, \\\"a\\\"\\n\"\n{quads});\n").into());
    seeds.extend(fixtures("listings/hopper.sass listings/hopper.nvdisasm"));
    seeds
}

pub fn dumps() -> Vec<Vec<u8>> {
    let dump = read("examples/spin.nvcudmp");
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(&dump).expect("it packs");
    vec![gzip.finish().expect("it packs"), zstd::encode_all(&*dump, 1).expect("it packs"), dump]
}

/// Lists it, and asks each kind of question.
pub fn ask(input: &[u8]) -> bool {
    let file = MemoryFile::new(input);
    let Ok(binary) = Binary::open(file.path()) else { return false };
    let resolver = Resolver::new(options());
    let mut query = Query::default();
    (query.deep, query.context, query.limit) = (true, 2, Some(4));
    let _ = resolver.list(&binary, &query);
    let pcs = ["0x48", "shallow+16", "basic.cu:5", "0x7f3a5d2b01e0"];
    let answers = pcs.map(|pc| resolver.map(&binary, pc, &query));
    answers.iter().flatten().any(|answer| !answer.matches.is_empty())
}

pub fn analyze(input: &[u8]) -> bool {
    let file = MemoryFile::new(input);
    let analyzer = Analyzer::new(options(), Query::default());
    Binary::open(file.path()).and_then(|dump| analyzer.dump(&dump, "dump")).is_ok()
}
