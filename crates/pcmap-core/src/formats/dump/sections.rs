//! A dump's section headers. A full GPU has about a million, so they are read in one pass and only
//! what is needed of each is kept.

use std::ops::Range;

use object::elf::{FileHeader64, SHN_XINDEX, SHT_LOUSER, SHT_STRTAB, SectionHeader64};
use object::{LittleEndian as LE, pod};
use rayon::prelude::*;

use crate::io::span::Span;
use crate::{Error, Result, limits};

/// Variables get small allocations, so a polled one is usually in a section no larger than this.
pub const LARGE_MEMORY: u64 = 4 << 20;
pub const HEADER_SIZE: u64 = 64;
/// Small enough to stay in the processor's cache.
const READ_SIZE: u64 = 64 << 10;
const HEADERS_A_TASK: u64 = 32 << 10;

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
    17 => Predicates "predicate file",
    3 => LocalMemory "local memory section",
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

/// A part of the file. It may lie past the end of a truncated one.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extent {
    pub offset: u64,
    pub size: u64,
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

    /// Its size, less what lies past the end of a truncated file.
    pub fn size_in(&self, file: &Span) -> u64 {
        self.size.min(file.len().saturating_sub(self.offset))
    }

    pub fn extent(&self) -> Extent {
        Extent { offset: self.offset, size: self.size }
    }
}

/// The register files of consecutive lanes of one table, whose headers are evenly spaced. Every
/// lane has one and few are ever read, so only this much is kept of them.
#[derive(Clone, Copy, Debug)]
struct Run {
    link: u32,
    first_row: u32,
    first_index: u32,
    step: u32,
    count: u32,
}

impl Run {
    fn of(section: &Section) -> Self {
        let Section { link, row: first_row, index: first_index, .. } = *section;
        Self { link, first_row, first_index, step: 0, count: 1 }
    }

    /// False if this later section does not continue it.
    fn extend(&mut self, section: &Section) -> bool {
        let step = section.index - (self.first_index + (self.count - 1) * self.step);
        let continues = section.link == self.link
            && section.row.checked_sub(self.first_row) == Some(self.count)
            && (self.count == 1 || step == self.step);
        if continues {
            (self.step, self.count) = (step, self.count + 1);
        }
        continues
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
    pub headers: Span,
    /// Each in the order of its headers. Empty sections are left out, and so are register files.
    by_kind: [Vec<Section>; Kind::ALL.len()],
    /// By table, and then in the order of their headers.
    register_files: Vec<Run>,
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

pub fn section_at(headers: &Span, index: u32) -> Result<Section> {
    Ok(Section::new(index, &header_at(headers, u64::from(index) * HEADER_SIZE)?))
}

/// Where the section with this index is.
pub fn extent_of(headers: &Span, index: u32) -> Result<Extent> {
    Ok(section_at(headers, index)?.extent())
}

/// Visits a range of the headers, each with its kind unless it is empty or of no known kind.
pub fn for_each_header(
    headers: &Span,
    indexes: Range<u64>,
    mut visit: impl FnMut(Option<Kind>, Section, &SectionHeader64<LE>),
) -> Result<()> {
    let mut buffer = vec![0; READ_SIZE as usize];
    for first in indexes.clone().step_by((READ_SIZE / HEADER_SIZE) as usize) {
        let chunk = &mut buffer[..READ_SIZE.min((indexes.end - first) * HEADER_SIZE) as usize];
        headers.read_into(first * HEADER_SIZE, chunk)?;
        let chunk = pod::slice_from_all_bytes(chunk).expect("it holds whole headers");
        for (index, header) in (first as u32..).zip(chunk) {
            let section = Section::new(index, header);
            let kind = Kind::from_type(header.sh_type.get(LE).0).filter(|_| section.size > 0);
            visit(kind, section, header);
        }
    }
    Ok(())
}

/// What a range of the headers adds to the [`Index`].
#[derive(Default)]
struct Part {
    by_kind: [Vec<Section>; Kind::ALL.len()],
    register_files: Vec<Run>,
    memory: Vec<(u64, Extent)>,
    string_tables: Vec<Section>,
    /// By kind: how many sections end past the end of the file.
    cut: [u64; Kind::ALL.len()],
}

impl Part {
    fn read(
        file: &Unpacked,
        headers: &Span,
        indexes: Range<u64>,
        is_wanted: &impl Fn(Kind) -> bool,
    ) -> Result<Self> {
        let mut part = Self::default();
        for_each_header(headers, indexes, |kind, section, header| {
            let Some(kind) = kind else {
                if header.sh_type.get(LE) == SHT_STRTAB {
                    part.string_tables.push(section);
                }
                return;
            };
            if section.offset.saturating_add(section.size) > file.span.len() {
                part.cut[kind as usize] += 1;
            }
            match kind {
                _ if !is_wanted(kind) => {}
                // Every lane has them, and only those of a faulted warp are ever read.
                Kind::Predicates | Kind::LocalMemory => {}
                Kind::Registers => part.add_register_file(&section),
                Kind::Memory if file.leaves_out(section.size) => {}
                Kind::Memory => part.memory.push((header.sh_addr.get(LE), section.extent())),
                _ => part.by_kind[kind as usize].push(section),
            }
        })?;
        Ok(part)
    }

    fn add_register_file(&mut self, section: &Section) {
        if !self.register_files.last_mut().is_some_and(|run| run.extend(section)) {
            self.register_files.push(Run::of(section));
        }
    }

    fn followed_by(mut self, next: Self) -> Self {
        self.by_kind.iter_mut().zip(next.by_kind).for_each(|(all, more)| all.extend(more));
        self.register_files.extend(next.register_files);
        self.memory.extend(next.memory);
        self.string_tables.extend(next.string_tables);
        self.cut.iter_mut().zip(next.cut).for_each(|(all, more)| *all += more);
        self
    }
}

impl Index {
    pub fn read(file: &Unpacked, is_wanted: impl Fn(Kind) -> bool + Sync) -> Result<Self> {
        let span = &file.span;
        let directory = Directory::read(span)?;
        let headers = span.clamped(directory.offset, directory.count.unwrap_or(0) * HEADER_SIZE);
        let present = headers.len() / HEADER_SIZE;
        let read_part = |task: u64| {
            let indexes = task * HEADERS_A_TASK..present.min((task + 1) * HEADERS_A_TASK);
            Part::read(file, &headers, indexes, &is_wanted)
        };
        let tasks = (0..present.div_ceil(HEADERS_A_TASK)).into_par_iter();
        let parts: Vec<Part> = tasks.map(read_part).collect::<Result<_>>()?;
        let Part { by_kind, mut register_files, memory, string_tables, cut } =
            parts.into_iter().fold(Part::default(), Part::followed_by);
        register_files.sort_by_key(|run| run.link);
        // The last, and that of the sections' names only if there is no other.
        let strings = string_tables.iter().max_by_key(|table| table.index != directory.names);
        let mut index = Self {
            span: span.clone(),
            headers,
            by_kind,
            register_files,
            memory,
            strings: strings.map(|table| span.clamped(table.offset, table.size)),
            has_all_headers: present > 0 && Some(present) == directory.count,
            has_all_threads: true,
            problems: file.problem.iter().cloned().collect(),
        };
        index.report_losses(directory, present, &cut);
        Ok(index)
    }

    /// The row and section index of each register file that belongs to this table of lanes.
    pub fn register_files_of(&self, table: &Section) -> impl Iterator<Item = (u32, u32)> {
        let first = self.register_files.partition_point(|run| run.link < table.index);
        let runs = self.register_files[first..].iter().take_while(|run| run.link == table.index);
        runs.flat_map(|run| {
            (0..run.count).map(|at| (run.first_row + at, run.first_index + at * run.step))
        })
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
    const WORTHWHILE_GAP: u64 = 2 << 10;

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
