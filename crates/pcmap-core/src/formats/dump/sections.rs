//! A dump's section headers. A full GPU has about a million, so they are read in one pass and only
//! what is needed of each is kept.

use object::elf::{FileHeader64, SHN_XINDEX, SHT_LOUSER, SHT_STRTAB, SectionHeader64};
use object::{LittleEndian as LE, pod};

use super::model::Extent;
use crate::io::span::Span;
use crate::{Error, Result, limits};

/// Variables get small allocations, so a polled one is usually in a section no larger than this.
pub const LARGE_MEMORY: u64 = 4 << 20;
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
    fn new(index: u32, header: &SectionHeader64<LE>) -> Self {
        Self {
            offset: header.sh_offset.get(LE),
            size: header.sh_size.get(LE),
            index,
            link: header.sh_link.get(LE),
            row: header.sh_info.get(LE),
            entry_size: header.sh_entsize.get(LE).try_into().unwrap_or(0),
        }
    }

    pub fn extent(&self) -> Extent {
        Extent { offset: self.offset, size: self.size }
    }
}

/// An uncompressed dump.
#[derive(Debug)]
pub struct Unpacked {
    pub span: Span,
    /// Why the compressed stream ended early.
    pub problem: Option<Error>,
    pub lacks_large_memory: bool,
}

impl Unpacked {
    /// Whether a section of global memory with this size was skipped.
    fn leaves_out(&self, size: u64) -> bool {
        self.lacks_large_memory && size > LARGE_MEMORY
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
        let header: FileHeader64<LE> =
            header_at(span, 0).map_err(|error| error.within("the dump's ELF header"))?;
        let size = header.e_shentsize.get(LE);
        if u64::from(size) != HEADER_SIZE {
            let message = format!("the dump's section headers have size {size}, not 64");
            return Err(Error::damaged(message));
        }
        // A writer that was killed may not have filled in the offset.
        let offset = Some(header.e_shoff.get(LE)).filter(|&at| at != 0).unwrap_or(u64::MAX);
        let first = header_at::<SectionHeader64<LE>>(span, offset).ok();
        let count = match header.e_shnum.get(LE) {
            0 => first.map(|first| first.sh_size.get(LE)),
            count => Some(count.into()),
        };
        limits::check("the dump's number of sections", count.unwrap_or(0), limits::DUMP_SECTIONS)?;
        let names = match header.e_shstrndx.get(LE) {
            SHN_XINDEX => first.map_or(0, |first| first.sh_link.get(LE)),
            index => index.0.into(),
        };
        Ok(Self { offset, count, names })
    }
}

fn header_at<Header: pod::Pod>(span: &Span, offset: u64) -> Result<Header> {
    let bytes = span.array::<64>(offset)?;
    Ok(*pod::from_bytes(&bytes).expect("both kinds of header have 64 bytes").0)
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
            let chunk = pod::slice_from_all_bytes(chunk).expect("it holds whole headers");
            for (number, header) in numbers.zip(chunk) {
                let section = Section::new(number, header);
                let section_type = header.sh_type.get(LE);
                let Some(kind) = Kind::from_type(section_type.0).filter(|_| section.size > 0)
                else {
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
                    Kind::Memory => index.memory.push((header.sh_addr.get(LE), section.extent())),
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

/// Reads many small sections with few system calls, by reading ahead over those that follow closely.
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
