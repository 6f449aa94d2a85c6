//! The ELF file around a dump's tables.

use std::collections::HashMap;
use std::io::{self, Seek, SeekFrom, Write};

const SHT_STRTAB: u32 = 3;
const SHT_LOUSER: u32 = 0x8000_0000;
const SHN_LORESERVE: usize = 0xff00;
const SHSTRTAB: usize = 1;
const STRTAB: usize = 2;

/// A section's type, less `SHT_LOUSER`, and its name.
#[derive(Clone, Copy, Debug)]
pub struct Kind(pub u32, pub &'static str);

/// A table's section and a row in it.
pub type Parent = (u32, usize);

#[derive(Clone, Copy, Debug, Default)]
struct Header {
    name: u32,
    kind: u32,
    address: u64,
    /// From the start of the sparse part if `is_sparse`, else of the data.
    offset: u64,
    is_sparse: bool,
    size: u64,
    parent: Parent,
    entry_size: u64,
}

#[derive(Debug)]
pub struct Sections {
    headers: Vec<Header>,
    data: Vec<u8>,
    sparse_size: u64,
    names: Vec<u8>,
    name_offsets: HashMap<&'static str, u32>,
    strings: Vec<u8>,
}

impl Sections {
    pub fn new() -> Self {
        Self {
            headers: vec![Header::default(); 3],
            data: Vec::new(),
            sparse_size: 0,
            names: b"\0.shstrtab\0.strtab\0".to_vec(),
            name_offsets: HashMap::new(),
            strings: vec![0],
        }
    }

    pub fn string(&mut self, text: &str) -> u64 {
        let offset = self.strings.len() as u64;
        self.strings.extend(text.bytes().chain([0]));
        offset
    }

    /// Cuts or pads each row to `entry_size`.
    pub fn table(&mut self, kind: Kind, parent: Parent, entry_size: usize, rows: &[Row]) -> u32 {
        let mut bytes = Vec::with_capacity(rows.len() * entry_size);
        for row in rows {
            bytes.extend(row.0.iter().copied().chain(std::iter::repeat(0)).take(entry_size));
        }
        let index = self.blob(kind, parent, 0, &bytes);
        self.headers[index as usize].entry_size = entry_size as u64;
        index
    }

    pub fn words(&mut self, kind: Kind, parent: Parent, words: &[u32]) {
        self.blob(kind, parent, 0, &Row::default().words(words).0);
    }

    pub fn blob(&mut self, kind: Kind, parent: Parent, address: u64, bytes: &[u8]) -> u32 {
        let offset = self.append(bytes);
        let size = bytes.len() as u64;
        self.push(kind, Header { address, offset, size, parent, ..Header::default() })
    }

    pub fn sparse(&mut self, kind: Kind, address: u64, size: u64) {
        let offset = self.sparse_size;
        self.sparse_size += size.next_multiple_of(8);
        self.push(kind, Header { address, offset, size, is_sparse: true, ..Header::default() });
    }

    fn append(&mut self, bytes: &[u8]) -> u64 {
        let offset = self.data.len() as u64;
        self.data.extend(bytes);
        self.data.resize(self.data.len().next_multiple_of(8), 0);
        offset
    }

    fn push(&mut self, Kind(kind, name): Kind, header: Header) -> u32 {
        let name = *self.name_offsets.entry(name).or_insert_with(|| {
            let offset = self.names.len() as u32;
            self.names.extend(name.bytes().chain([0]));
            offset
        });
        self.headers.push(Header { name, kind: SHT_LOUSER + kind, ..header });
        self.headers.len() as u32 - 1
    }

    pub fn write(mut self, mut out: impl Write + Seek, headers_first: bool) -> io::Result<()> {
        for (index, name, text) in
            [(SHSTRTAB, 1, self.names.clone()), (STRTAB, 11, self.strings.clone())]
        {
            let (offset, size) = (self.append(&text), text.len() as u64);
            self.headers[index] =
                Header { name, kind: SHT_STRTAB, offset, size, ..Header::default() };
        }
        let count = self.headers.len();
        let is_extended = count >= SHN_LORESERVE;
        self.headers[0].size = if is_extended { count as u64 } else { 0 };

        let sparse_at = 64 + if headers_first { count as u64 * 64 } else { 0 };
        let data_at = sparse_at + self.sparse_size;
        let headers_at = if headers_first { 64 } else { data_at + self.data.len() as u64 };

        let short_count = if is_extended { 0 } else { count as u16 };
        let elf = Row(b"\x7fELF\x02\x01\x01\x33\x07\0\0\0\0\0\0\0".to_vec())
            .halves(&[4, 190])
            .words(&[1])
            .longs(&[0, 0, headers_at])
            .words(&[0])
            .halves(&[64, 0, 0, 64, short_count, SHSTRTAB as u16]);
        out.write_all(&elf.0)?;
        out.seek(SeekFrom::Start(data_at))?;
        out.write_all(&self.data)?;

        let mut table = Row(Vec::with_capacity(count * 64));
        for header in &self.headers {
            let start = if header.is_sparse { sparse_at } else { data_at };
            let offset = if header.kind == 0 { 0 } else { start + header.offset };
            table = table
                .words(&[header.name, header.kind])
                .longs(&[0, header.address, offset, header.size])
                .words(&[header.parent.0, header.parent.1 as u32])
                .longs(&[0, header.entry_size]);
        }
        out.seek(SeekFrom::Start(headers_at))?;
        out.write_all(&table.0)
    }
}

/// Little-endian fields, in order.
#[derive(Clone, Debug, Default)]
pub struct Row(Vec<u8>);

impl Row {
    fn halves(mut self, values: &[u16]) -> Self {
        values.iter().for_each(|value| self.0.extend_from_slice(&value.to_le_bytes()));
        self
    }

    pub fn words(mut self, values: &[u32]) -> Self {
        values.iter().for_each(|value| self.0.extend_from_slice(&value.to_le_bytes()));
        self
    }

    pub fn longs(mut self, values: &[u64]) -> Self {
        values.iter().for_each(|value| self.0.extend_from_slice(&value.to_le_bytes()));
        self
    }
}
