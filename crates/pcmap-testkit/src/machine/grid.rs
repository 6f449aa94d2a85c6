//! A launch as the driver sets it up: constant banks, shared size and the module's variables.

use std::collections::BTreeMap;

use object::LittleEndian as LE;
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, SectionHeader};

use super::launch::{Gpu, Launch};
use super::memory::{Global, LOCAL_SIZE};
use crate::dump::{LOCAL_WINDOW, Module, SHARED_WINDOW};

const PARAMETER_BANK_ATTRIBUTE: u8 = 0x0a;
const PARAMETER_ATTRIBUTE: u8 = 0x17;
const LARGE_PARAMETER_ATTRIBUTE: u8 = 0x45;

#[derive(Clone, Debug)]
pub struct Grid {
    pub launch: Launch,
    pub entry: u64,
    /// For each thread, at launch.
    pub registers: u32,
    pub shared_size: u32,
    pub parameters: Vec<u8>,
    /// By bank. A byte that nothing set is `None`, so that no kernel reads a made-up value.
    pub banks: BTreeMap<u8, Vec<Option<u8>>>,
    pub started_clusters: u32,
}

fn sections(image: &[u8]) -> impl Iterator<Item = (String, u64, &[u8])> {
    let table = FileHeader64::<LE>::parse(image).unwrap().sections(LE, image).unwrap();
    table.iter().map(move |section| {
        let name = String::from_utf8_lossy(table.section_name(LE, section).unwrap()).into_owned();
        (name, section.sh_size(LE), section.data(LE, image).unwrap_or_default())
    })
}

/// Maps the module's `__device__` variables where [`Module`] has placed them.
pub fn load_variables(module: &Module, global: &mut Global) {
    let (mut end, mut variables) = (module.addresses.end, Vec::new());
    variables.extend(sections(&module.relocated).filter(|it| it.0.starts_with(".nv.global")));
    for (_, size, data) in variables.into_iter().rev().filter(|it| it.1 > 0) {
        end -= size.next_multiple_of(256);
        let mut bytes = data.to_vec();
        bytes.resize(size as usize, 0);
        global.map(end, bytes);
    }
}

/// Where the parameters start in bank 0, and each one's offset and size, by ordinal.
fn parameter_layout(mut records: &[u8]) -> (Option<usize>, BTreeMap<usize, (usize, usize)>) {
    let (mut start, mut layout) = (None, BTreeMap::new());
    while let [format, attribute, low, high, rest @ ..] = records {
        let half = |at: usize| usize::from(u16::from_le_bytes([rest[at], rest[at + 1]]));
        match *attribute {
            PARAMETER_BANK_ATTRIBUTE => start = Some(half(4)),
            PARAMETER_ATTRIBUTE => _ = layout.insert(half(4), (half(6), half(10) >> 2)),
            LARGE_PARAMETER_ATTRIBUTE => _ = layout.insert(half(4), (half(6), half(8))),
            _ => {}
        }
        records = &rest[if *format == 4 { u16::from_le_bytes([*low, *high]).into() } else { 0 }..];
    }
    (start, layout)
}

impl Grid {
    pub fn new(launch: Launch, gpu: Gpu, global: &mut Global) -> Self {
        let (module, kernel) = (&launch.module, &launch.kernel);
        let (mut banks, mut info, mut static_shared) = (BTreeMap::new(), &[][..], 0);
        for (name, size, data) in sections(&module.relocated) {
            let name =
                name.strip_suffix(&format!(".{kernel}")).map_or((&*name, false), |it| (it, true));
            match name {
                (".nv.info", true) => info = data,
                (".nv.shared", true) => static_shared = size as u32,
                (name, _) => {
                    let bank = name.strip_prefix(".nv.constant").and_then(|it| it.parse().ok());
                    if let Some(bank @ 1..) = bank {
                        banks.insert(bank, data.iter().copied().map(Some).collect());
                    }
                }
            }
        }

        let (start, layout) = parameter_layout(info);
        assert_eq!(launch.arguments.len(), layout.len(), "the number of {kernel}'s arguments");
        let mut parameters = Vec::new();
        for (&(offset, size), bytes) in layout.values().zip(&launch.arguments) {
            parameters.resize(offset, 0);
            parameters.extend(bytes);
            parameters.resize(offset + size, 0);
        }

        // From sm_90, a kernel's section counts the reserved 1 KiB, if it has a section.
        let reserved = if module.arch >= 90 { 0x400 } else { 0 };
        let mut grid = Self {
            entry: module.address_of(kernel),
            registers: module.registers_of(kernel),
            shared_size: static_shared.max(reserved) + launch.dynamic_shared,
            parameters,
            banks,
            started_clusters: 0,
            launch,
        };
        let bank = grid.bank_zero(start.unwrap_or(0), gpu, global);
        grid.banks.insert(0, bank);
        grid
    }

    /// The offsets are those that nvcc's code reads for PTX's special registers.
    fn bank_zero(&self, start: usize, gpu: Gpu, global: &mut Global) -> Vec<Option<u8>> {
        let launch = &self.launch;
        let mut bank = vec![None; 0x400.max(start + self.parameters.len())];
        let mut put = |at: usize, words: &[u32]| {
            let bytes = words.iter().flat_map(|word| word.to_le_bytes());
            bank[at..].iter_mut().zip(bytes).for_each(|(slot, byte)| *slot = Some(byte));
        };
        let pair = |value: u64| [value as u32, (value >> 32) as u32];
        let [low, high] = pair(if launch.is_cooperative { global.allocate(vec![0; 8]) } else { 0 });
        // A `__grid_constant__` parameter has an address.
        let mapped = global.allocate([&vec![0; start][..], &self.parameters].concat());
        let (dims, stack) = ([launch.block_dim, launch.grid_dim].concat(), LOCAL_SIZE as u32);
        let is_cluster = u32::from(launch.cluster_dim[0] > 0);
        let cluster = self.cluster_dim();
        // Rounded up, so that multiplying and truncating divides.
        let inverse = cluster.map(|side| (1.0 / side as f32).to_bits() + u32::from(side > 1));
        let clusters = self.clusters();
        if launch.module.arch >= 100 {
            put(0x16c, &[0x400]);
            put(0x254, &[high, low]);
            put(0x2a0, &[&cluster[..], &[launch.dynamic_shared], &inverse].concat());
            put(0x2c0, &[&clusters[..], &[self.cluster_size(), gpu.sms]].concat());
            put(0x2f8, &pair(LOCAL_WINDOW));
            put(0x348, &pair(mapped + start as u64));
            put(0x358, &[0, 0]);
            put(
                0x360,
                &[&launch.block_dim[..], &[is_cluster], &launch.grid_dim, &[stack]].concat(),
            );
        } else {
            put(0, &dims);
            put(0x18, &[pair(SHARED_WINDOW), pair(LOCAL_WINDOW)].concat());
            put(0x28, &[stack, launch.dynamic_shared]);
            put(0x10c, &[gpu.sms]);
            if launch.module.arch >= 90 {
                put(0x44, &[high, low]);
                put(0x114, &[0x400]);
                put(0x140, &[&[is_cluster], &cluster[..], &inverse, &clusters].concat());
                put(0x188, &[self.cluster_size()]);
                put(0x198, &pair(mapped + start as u64));
                put(0x208, &[0, 0]);
            } else {
                put(0x40, &pair(mapped));
                put(0x8c, &[high, low]);
                put(0x114, &[0, 0, 0]);
            }
        }
        launch.driver_constants.iter().for_each(|&(at, word)| put(at, &[word]));
        bank[start..].iter_mut().zip(&self.parameters).for_each(|(slot, byte)| *slot = Some(*byte));
        bank
    }

    pub fn cluster_dim(&self) -> [u32; 3] {
        self.launch.cluster_dim.map(|side| side.max(1))
    }

    pub fn cluster_size(&self) -> u32 {
        self.cluster_dim().iter().product()
    }

    /// How many there are along each axis.
    pub fn clusters(&self) -> [u32; 3] {
        [0, 1, 2].map(|axis| self.launch.grid_dim[axis] / self.cluster_dim()[axis])
    }

    pub fn block_size(&self) -> u32 {
        self.launch.block_dim.iter().product()
    }

    pub fn has_started_all(&self) -> bool {
        self.started_clusters == self.clusters().iter().product::<u32>()
    }
}
