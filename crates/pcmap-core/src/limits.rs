//! Bounds on untrusted input, each well above what real files need. `docs/limits.md` lists them.

use crate::{Error, ErrorKind, Result};

/// Bytes in one unpacked image. The largest seen is 160 MB.
pub const IMAGE_SIZE: u64 = 2 << 30;
/// Images in one file. cuBLASLt has about 5,000.
pub const IMAGES: u64 = 1_000_000;
/// Frames in one inline chain.
pub const INLINE_DEPTH: u64 = 1024;
/// Frames in all of one function's inline chains.
pub const FUNCTION_FRAMES: u64 = 1 << 23;
/// Bytes in an image's relocations, or in its inlined calls, with the names that they refer to.
pub const NAMED_ENTRIES: u64 = 512 << 20;
/// Bytes in a symbol's or file's name.
pub const NAME_LENGTH: u64 = 64 << 10;
/// Bytes in a line of text input.
pub const LINE_LENGTH: u64 = 1 << 20;
/// Bytes in a source file whose text is shown.
pub const SOURCE_FILE_SIZE: u64 = 32 << 20;
/// Files under one folder that is searched.
pub const FOLDER_FILES: u64 = 1_000_000;
/// Bytes in a `compile_commands.json`, a build log or an options file.
pub const COMMANDS_SIZE: u64 = 512 << 20;
/// Sections in a core dump. A full H100 needs about a million.
pub const DUMP_SECTIONS: u64 = 1 << 25;
/// Entries of one kind in a core dump, such as lanes. A full H100 has 270,336.
pub const DUMP_ROWS: u64 = 1 << 23;
/// Bytes in all of a core dump's tables of one kind.
pub const DUMP_TABLES: u64 = 1 << 30;
/// Bytes that a compressed core dump unpacks to, zeros included. Eight of the largest GPUs hold 2.3 TB.
pub const DUMP_LENGTH: u64 = 4 << 40;
/// Bytes that a compressed core dump may take on disk when unpacked.
pub const UNPACKED_DUMP: u64 = 32 << 30;
/// Bytes in one file of summaries. 10,000 ranks take under 100 MB.
pub const SUMMARY_SIZE: u64 = 2 << 30;
/// Ranks in a job, for `--expect` and for gaps in the labels.
pub const RANKS: u64 = 1_000_000;
/// Bytes that one gdb command pipes to pcmap.
pub const GDB_FACTS: u64 = 256 << 20;
/// Bytes of code in one function of a saved listing, whose offsets are only numbers in a text.
pub const LISTED_FUNCTION: u64 = 64 << 20;
/// Lines after a PC that `annotate` reads for its kernel's name or load address.
pub const LOOKAHEAD_LINES: u64 = 512;
/// Bytes of a log that `annotate` holds back meanwhile.
pub const LOOKAHEAD_BYTES: u64 = 4 << 20;
/// Instruction rows that `annotate` judges as one window. A longer run is several windows.
pub const WINDOW_ROWS: u64 = 256;
/// Processes of one log whose load addresses `annotate` remembers.
pub const LOG_PROCESSES: u64 = 16 << 10;

/// Refuses `value` if it is past `limit`.
pub fn check(what: &str, value: u64, limit: u64) -> Result<()> {
    if value > limit {
        let message = format!("{what} is {value}, past pcmap's limit of {limit}");
        return Err(Error::new(ErrorKind::Limit, message));
    }
    Ok(())
}

/// Refuses a symbol's or file's name of this many bytes if it is past [`NAME_LENGTH`].
pub fn check_name(length: usize) -> Result<()> {
    check("the length of a name", length as u64, NAME_LENGTH)
}

/// A total that many small steps add to. Entries of a table can all point at one long name, so a
/// limit on each is not enough.
#[derive(Debug)]
pub struct Tally {
    what: &'static str,
    total: u64,
    limit: u64,
}

impl Tally {
    pub fn new(what: &'static str, limit: u64) -> Self {
        Self { what, total: 0, limit }
    }

    pub fn add(&mut self, amount: usize) -> Result<()> {
        self.total = self.total.saturating_add(amount as u64);
        check(self.what, self.total, self.limit)
    }
}
