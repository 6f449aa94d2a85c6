//! Finds instructions by the source's marks and NVIDIA's listings, with none of pcmap's code.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use crate::dump::{Grid, Module, Thread};
use crate::machine::Launch;
use crate::oracle::{self, Annotations, SassFunction, SassInstruction};
use crate::{Toolkit, fixture, repo};

pub const BASE: u64 = 0x7f3a_5d2b_0000;
pub const WAITS: &str = "tests/kernels/hang/waits.cu";
pub const LIBRARY: &str = "tests/kernels/hang/library.cu";
pub const LOOKALIKES: &str = "tests/kernels/hang/lookalikes.cu";

/// One build of one source file.
#[derive(Debug)]
pub struct Stage {
    pub name: String,
    /// The 90 of `sm_90a`.
    pub arch: u32,
    pub cubin: PathBuf,
    pub module: Module,
    pub functions: Vec<SassFunction>,
    source: &'static str,
    annotations: Annotations,
}

/// One function of a stage.
#[derive(Clone, Copy, Debug)]
pub struct Kernel<'a> {
    pub stage: &'a Stage,
    pub function: &'a SassFunction,
    /// Blocked warps report the instruction after the one that holds them.
    pub reports_next: bool,
}

impl Stage {
    /// `flag` is `-lineinfo` or `-G`.
    pub fn build(toolkit: &Toolkit, source: &'static str, arch: &str, flag: &str) -> Self {
        let cubin =
            toolkit.build(&[source], &["-cubin", flag, &format!("-arch={arch}")], "hang.cubin");
        let name = format!("CUDA {} {arch} {flag}", toolkit.name());
        Self { name, ..Self::of_cubin(toolkit, source, cubin) }
    }

    /// A build that was made in some other way.
    pub fn of_cubin(toolkit: &Toolkit, source: &'static str, cubin: PathBuf) -> Self {
        let module = Module::load(&std::fs::read(&cubin).unwrap(), BASE);
        Self {
            name: format!("{source} sm_{}", module.arch),
            arch: module.arch,
            functions: oracle::sass(toolkit, &cubin),
            annotations: oracle::annotations(toolkit, &cubin, "-gi"),
            cubin,
            module,
            source,
        }
    }

    /// A build in `tests/fixtures/hang`, with what NVIDIA's tools printed for it.
    pub fn committed(source: &'static str, arch: &str) -> Self {
        let name = format!("{}.{arch}", repo(source).file_stem().unwrap().display());
        let file = |extension| fixture(&format!("hang/{name}.{extension}"));
        let packed = std::fs::File::open(file("listings.zst")).unwrap();
        let listings = String::from_utf8(zstd::decode_all(packed).unwrap()).unwrap();
        let (of_cuobjdump, of_nvdisasm) = listings.split_once("== nvdisasm ==").unwrap();
        let cubin = file("cubin");
        let module = Module::load(&std::fs::read(&cubin).unwrap(), BASE);
        Self {
            arch: module.arch,
            functions: oracle::parse_sass(of_cuobjdump),
            annotations: oracle::parse_annotations(of_nvdisasm),
            name,
            cubin,
            module,
            source,
        }
    }

    /// The line that ends in `// @mark`, or in Python `# @mark`.
    pub fn line(&self, mark: &str) -> u64 {
        let text = std::fs::read_to_string(repo(self.source)).unwrap();
        let index = text.lines().position(|line| line.ends_with(&format!(" @{mark}")));
        index.unwrap_or_else(|| panic!("no line is marked {mark}")) as u64 + 1
    }

    pub fn kernel(&self, name: &str) -> Option<Kernel<'_>> {
        let function = self.functions.iter().find(|function| function.name == name)?;
        Some(Kernel { stage: self, function, reports_next: false })
    }

    /// The kernel with this name, or else the only one whose mangled name holds it.
    pub fn kernel_like(&self, part: &str) -> Kernel<'_> {
        let mut alike = self.functions.iter().filter(|function| function.name.contains(part));
        let only = alike.next().filter(|_| alike.next().is_none());
        let found = self.kernel(part).or_else(|| self.kernel(&only?.name));
        found.unwrap_or_else(|| panic!("{}: not just one kernel is like {part}", self.name))
    }

    /// For the simulator. `kernel` is as for [`Self::kernel_like`].
    pub fn launch(&self, kernel: &str, blocks: u32, threads: u32) -> Launch {
        Launch::new(&self.module, self.kernel_like(kernel).function, blocks, threads)
    }
}

pub fn branch_target(instruction: &SassInstruction) -> Option<u64> {
    let (_, digits) =
        instruction.text.rsplit_once("0x").filter(|_| instruction.opcode() == "BRA")?;
    u64::from_str_radix(digits, 16).ok()
}

/// The shortest stretch from a backward branch to its target that holds `offset`.
pub fn loop_around(function: &SassFunction, offset: u64) -> Option<RangeInclusive<u64>> {
    let loops =
        function.instructions.iter().filter_map(|last| Some(branch_target(last)?..=last.offset));
    loops.filter(|range| range.contains(&offset)).min_by_key(|range| range.end() - range.start())
}

impl Kernel<'_> {
    pub fn entry(&self) -> u64 {
        self.stage.module.address_of(&self.function.name)
    }

    pub fn grid(&self, blocks: u32, threads: u32) -> Grid {
        Grid::new(&self.stage.module, &self.function.name, [blocks, 1, 1], [threads, 1, 1])
    }

    /// The instructions that come from a marked line and have one of the `|`-separated opcodes.
    pub fn all(&self, mark: &str, opcodes: &str) -> Vec<u64> {
        let (line, file) = (self.stage.line(mark), self.stage.source.rsplit('/').next().unwrap());
        let is_wanted = |instruction: &&SassInstruction| {
            let frames = &self.stage.annotations[&self.function.name][&instruction.offset].frames;
            opcodes.split('|').any(|opcode| opcode == "*" || opcode == instruction.opcode())
                && frames
                    .iter()
                    .any(|(path, number)| path.ends_with(file) && u64::from(*number) == line)
        };
        self.function.instructions.iter().filter(is_wanted).map(|found| found.offset).collect()
    }

    pub fn find(&self, mark: &str, opcodes: &str) -> u64 {
        let found = self.all(mark, opcodes).first().copied();
        found.unwrap_or_else(|| panic!("{}: no {opcodes} at {mark}", self.stage.name))
    }

    /// The first such instruction from `offset` on.
    pub fn next(&self, offset: u64, opcodes: &str) -> u64 {
        let mut rest = self.function.instructions.iter().filter(|found| found.offset >= offset);
        let found = rest.find(|found| opcodes.split('|').any(|opcode| opcode == found.opcode()));
        found
            .unwrap_or_else(|| panic!("{}: no {opcodes} after {offset:#x}", self.stage.name))
            .offset
    }

    /// The tightest loop around such an instruction.
    pub fn spin(&self, mark: &str, opcodes: &str) -> RangeInclusive<u64> {
        let loops =
            self.all(mark, opcodes).into_iter().filter_map(|at| loop_around(self.function, at));
        let found = loops.min_by_key(|range| range.end() - range.start());
        found.unwrap_or_else(|| panic!("{}: no loop with {opcodes} at {mark}", self.stage.name))
    }

    pub fn at(&self, offset: u64) -> Thread {
        Thread::at(self.entry() + offset)
    }

    /// Somewhere in the loop: `turn` picks the instruction.
    pub fn spinning(&self, spin: &RangeInclusive<u64>, turn: u32) -> Thread {
        let length = (spin.end() - spin.start()) / 16 + 1;
        self.at(spin.start() + u64::from(turn) % length * 16)
    }

    pub fn held_at(&self, offset: u64) -> Thread {
        self.at(offset + if self.reports_next { 16 } else { 0 })
    }

    pub fn held(&self, mark: &str, opcodes: &str) -> Thread {
        self.held_at(self.find(mark, opcodes))
    }

    /// At the first warp sync from `offset` on. sm_80 makes that a call when the warp is split.
    pub fn syncing(&self, offset: u64) -> Thread {
        let sync = self.next(offset, "BSYNC|WARPSYNC|CALL");
        let text = &self.function.at(sync).unwrap().text;
        match text.strip_prefix("CALL.REL.NOINC 0x") {
            Some(routine) => {
                let inside = self.next(u64::from_str_radix(routine, 16).unwrap(), "WARPSYNC");
                self.held_at(inside).returning_to(self.entry() + sync + 16)
            }
            None => self.held_at(sync),
        }
    }

    /// The number of the `nth` register that cuobjdump prints for an instruction, of a kind such as
    /// `R` or `UR`.
    pub fn register(&self, offset: u64, kind: &str, nth: usize) -> Option<u8> {
        let words =
            self.function.at(offset).unwrap().text.split(|c: char| !c.is_ascii_alphanumeric());
        words.filter_map(|word| word.strip_prefix(kind)?.parse().ok()).nth(nth)
    }
}
