//! The end of a line program's header: directories, files, and NVIDIA's base for inline names.
//!
//! gimli skips that base, and reads an empty file table where conda has shortened a directory and
//! padded it with NULs.

use gimli::{EndianSlice, LittleEndian, Reader as _};

use crate::function::SourceFile;
use crate::limits;

#[derive(Debug, Default)]
pub(super) struct FileTable {
    /// File 1 comes first.
    pub files: Vec<SourceFile>,
    /// Where this program's names start in `.debug_str`.
    pub name_base: Option<u32>,
    pub was_repaired: bool,
}

/// Reads the bytes between the opcode lengths and the end of the header.
///
/// Any run of NULs may be the one that ends the directories. The true one is the first after which
/// whole file entries fill the header exactly.
pub(super) fn parse(tables: &[u8]) -> Option<FileTable> {
    const MOST_PADDED_DIRECTORIES: usize = 256;
    let mut directories = Vec::new();
    let mut runs = 0;
    let mut rest = tables;
    if rest.first() == Some(&0) {
        return files(&rest[1..], &[]);
    }
    while runs < MOST_PADDED_DIRECTORIES {
        let (directory, after) = rest.split_at(memchr::memchr(0, rest)?);
        directories.push(directory);
        let nuls = after.iter().take_while(|&&byte| byte == 0).count();
        rest = &after[nuls..];
        if nuls == 1 {
            continue;
        }
        // With no files at all, the run also holds their terminator and part of the base.
        let table = files(rest, &directories).map(|table| (table, nuls > 2));
        if let Some((table, was_padded)) =
            table.or_else(|| Some((files(&after[2..], &directories)?, false)))
        {
            return Some(FileTable { was_repaired: was_padded || runs > 0, ..table });
        }
        runs += 1;
    }
    None
}

fn files(entries: &[u8], directories: &[&[u8]]) -> Option<FileTable> {
    let mut reader = EndianSlice::new(entries, LittleEndian);
    let mut files = Vec::new();
    // Every entry gets a copy of its directory's name.
    let mut room = limits::NAME_LENGTH as usize + 256 * entries.len();
    loop {
        let name = reader.read_null_terminated_slice().ok()?.to_string_lossy();
        if name.is_empty() {
            break;
        }
        let directory = match reader.read_uleb128().ok()?.checked_sub(1) {
            Some(index) => {
                Some(*directories.get(index as usize)?).filter(|_| !name.starts_with('/'))
            }
            None => None,
        };
        let length = directory.map_or(0, <[u8]>::len) + name.len();
        room = room.checked_sub(length).filter(|_| length as u64 <= limits::NAME_LENGTH)?;
        let path = match directory {
            Some(directory) => {
                format!("{}/{name}", String::from_utf8_lossy(directory).trim_end_matches('/'))
            }
            None => name.into_owned(),
        };
        let (modified, size) = (reader.read_uleb128().ok()?, reader.read_uleb128().ok()?);
        files.push(SourceFile { path, size, modified });
    }
    let name_base = match reader.len() {
        0 => None,
        4 => reader.read_u32().ok(),
        _ => return None,
    };
    Some(FileTable { files, name_base, was_repaired: false })
}
