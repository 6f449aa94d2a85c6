//! A dump's section headers. A full GPU has about a million, so they are read in one pass and only
//! what is needed of each is kept.

use super::Entry;
use super::model::Extent;
use super::unpack::Unpacked;
use crate::io::span::Span;
use crate::{Error, Result, limits};

const SHT_STRTAB: u32 = 3;
const SHT_LOUSER: u32 = 0x8000_0000;
const SHN_XINDEX: u16 = 0xffff;
pub const HEADER_SIZE: u64 = 64;
/// Small enough to stay in the processor's cache.
const READ_SIZE: u64 = 256 << 10;

macro_rules! kinds {
    ($($number:pat => $kind:ident $noun:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Kind { $($kind),* }

        impl Kind {
            const ALL: &[Self] = &[$(Self::$kind),*];

            fn from_type(section_type: u32) -> Option<Self> {
                match section_type.wrapping_sub(SHT_LOUSER) {
                    $($number => Some(Self::$kind),)*
                    _ => None,
                }
            }

            pub fn noun(self) -> &'static str {
                match self { $(Self::$kind => $noun),* }
            }
        }
    };
}

kinds! {
    9 => Devices "device table",
    10 => Contexts "context table",
    16 => Modules "module table",
    7 => RelocatedImage "relocated image",
    6 => PlainImage "plain image",
    12 => Grids "grid table",
    11 => Sms "SM table",
    13 => Blocks "block table",
    14 => Warps "warp table",
    15 => Lanes "lane table",
    8 => Backtrace "call stack",
    5 => Registers "register file",
    19 => UniformRegisters "uniform register file",
    18 => Parameters "parameter section",
    21 => ConstantBanks "constant bank table",
    4 => SharedMemory "shared memory section",
    1 | 2 => Memory "global memory section",
}

impl Kind {
    pub fn lists_threads(self) -> bool {
        use Kind::{Blocks, Devices, Grids, Lanes, Sms, Warps};
        matches!(self, Devices | Grids | Sms | Blocks | Warps | Lanes)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Section {
    pub offset: u64,
    pub size: u64,
    pub index: u32,
    /// The parent table's section.
    pub link: u32,
    /// The parent's row in that table.
    pub row: u32,
    pub entry_size: u32,
}

impl Section {
    pub fn extent(&self) -> Extent {
        Extent { offset: self.offset, size: self.size }
    }
}

#[derive(Debug)]
pub struct Index {
    pub span: Span,
    /// Each in the order of its headers. Empty sections are left out.
    by_kind: Vec<Vec<Section>>,
    pub memory: Vec<(u64, Extent)>,
    pub strings: Option<Span>,
    pub has_all_headers: bool,
    pub has_all_threads: bool,
    pub problems: Vec<Error>,
}

/// Where the section headers are.
#[derive(Clone, Copy, Debug)]
pub struct Directory {
    pub offset: u64,
    /// `None` if section 0 holds it and is missing.
    pub count: Option<u64>,
    names: u32,
}

impl Directory {
    pub fn read(span: &Span) -> Result<Self> {
        let header = span.array::<64>(0).map_err(|error| error.within("the dump's ELF header"))?;
        let header = Entry(&header);
        let field = |at| header.u16(at).unwrap_or(0);
        if u64::from(field(58)) != HEADER_SIZE {
            let size = field(58);
            return Err(Error::damaged(format!(
                "the dump's section headers have size {size}, not 64"
            )));
        }
        // A writer that was killed may not have filled in the offset.
        let offset = header.u64(40).filter(|&offset| offset != 0).unwrap_or(u64::MAX);
        let first = span.array::<64>(offset).ok();
        let count = match field(60) {
            0 => first.and_then(|first| Entry(&first).u64(32)),
            count => Some(count.into()),
        };
        limits::check("the dump's number of sections", count.unwrap_or(0), limits::DUMP_SECTIONS)?;
        let names = match field(62) {
            SHN_XINDEX => first.and_then(|first| Entry(&first).u32(40)).unwrap_or(0),
            index => index.into(),
        };
        Ok(Self { offset, count, names })
    }
}

impl Index {
    pub fn read(file: &Unpacked, is_wanted: impl Fn(Kind) -> bool) -> Result<Self> {
        let span = &file.span;
        let directory = Directory::read(span)?;
        let headers = span.clamped(directory.offset, directory.count.unwrap_or(0) * HEADER_SIZE);
        let present = headers.len() / HEADER_SIZE;
        let mut index = Self {
            span: span.clone(),
            by_kind: vec![Vec::new(); Kind::ALL.len()],
            memory: Vec::new(),
            strings: None,
            has_all_headers: present > 0 && Some(present) == directory.count,
            has_all_threads: true,
            problems: file.problem.iter().cloned().collect(),
        };
        let mut cut = vec![0u64; Kind::ALL.len()];
        let mut buffer = vec![0; READ_SIZE.min(present * HEADER_SIZE) as usize];
        for start in (0..present * HEADER_SIZE).step_by(READ_SIZE as usize) {
            let chunk = &mut buffer[..READ_SIZE.min(present * HEADER_SIZE - start) as usize];
            headers.read_into(start, chunk)?;
            let numbers = (start / HEADER_SIZE) as u32..;
            for (number, header) in numbers.zip(chunk.as_chunks::<64>().0) {
                let (section_type, address, section) = parse(number, header);
                let Some(kind) = Kind::from_type(section_type).filter(|_| section.size > 0) else {
                    let is_names = number == directory.names;
                    if section_type == SHT_STRTAB && (!is_names || index.strings.is_none()) {
                        index.strings = Some(span.clamped(section.offset, section.size));
                    }
                    continue;
                };
                if section.offset.saturating_add(section.size) > span.len() {
                    cut[kind as usize] += 1;
                }
                match kind {
                    _ if !is_wanted(kind) => {}
                    Kind::Memory if file.leaves_out(section.size) => {}
                    Kind::Memory => index.memory.push((address, section.extent())),
                    _ => index.by_kind[kind as usize].push(section),
                }
            }
        }
        index.report_losses(directory, present, &cut);
        Ok(index)
    }

    pub fn of(&self, kind: Kind) -> &[Section] {
        &self.by_kind[kind as usize]
    }

    fn report_losses(&mut self, directory: Directory, present: u64, cut: &[u64]) {
        let mut losses = Vec::new();
        match directory.count {
            _ if self.has_all_headers => {}
            Some(count) if present > 0 => {
                losses.push(format!("{} of its {count} section headers", count - present));
            }
            _ => losses.push("its section headers, without which only images can be found".into()),
        }
        self.has_all_threads = self.has_all_headers;
        for (kind, &count) in Kind::ALL.iter().zip(cut).filter(|&(_, &count)| count > 0) {
            self.has_all_threads &= !kind.lists_threads();
            losses.push(format!("{count} {}{}", kind.noun(), if count == 1 { "" } else { "s" }));
        }
        if !losses.is_empty() {
            let (size, losses) = (self.span.len(), losses.join(", "));
            let message = format!("the dump is truncated at {size} bytes, and lacks {losses}");
            self.problems.push(Error::damaged(message));
        }
    }
}

/// A header's type, address and the rest.
#[inline]
fn parse(index: u32, header: &[u8; 64]) -> (u32, u64, Section) {
    let word = |at| Entry(header).u32(at).unwrap_or(0);
    let long = |at| Entry(header).u64(at).unwrap_or(0);
    let entry_size = u32::try_from(long(56)).unwrap_or(0);
    let (offset, size, link, row) = (long(24), long(32), word(40), word(44));
    (word(4), long(16), Section { offset, size, index, link, row, entry_size })
}

/// Reads many small sections with few system calls, by taking their close successors along.
pub struct Batches<'a> {
    span: &'a Span,
    start: u64,
    buffer: Vec<u8>,
}

impl<'a> Batches<'a> {
    /// Copying this much costs about as much as one more system call.
    const WORTHWHILE_GAP: u64 = 4 << 10;

    pub fn new(span: &'a Span) -> Self {
        Self { span, start: 0, buffer: Vec::new() }
    }

    /// What survives of `section`, whose size the caller has checked. `next` will be read next.
    pub fn read(&mut self, section: &Section, next: &[Section]) -> Result<&[u8]> {
        let end_of = |section: &Section| section.offset.saturating_add(section.size);
        let (start, end) =
            (section.offset.min(self.span.len()), end_of(section).min(self.span.len()));
        if start < self.start || end > self.start + self.buffer.len() as u64 {
            let mut reach = end;
            for other in next {
                let is_close = (reach..=reach + Self::WORTHWHILE_GAP).contains(&other.offset);
                if !is_close || end_of(other) - start > READ_SIZE {
                    break;
                }
                reach = end_of(other);
            }
            self.start = start;
            self.buffer.resize((reach.min(self.span.len()) - start) as usize, 0);
            self.span.read_into(start, &mut self.buffer)?;
        }
        Ok(&self.buffer[(start - self.start) as usize..(end - self.start) as usize])
    }
}
