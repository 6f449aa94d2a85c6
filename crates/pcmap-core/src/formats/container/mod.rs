//! Finds the images in a file: host ELF, archive, fatbin, bare cubin, PTX, core dump, saved
//! listing or `.fatbin.c`.
//!
//! Only headers are read here. An image's bytes stay in the file until a query needs them.

mod c_source;
mod fatbin;
mod host;
mod host_units;
pub mod listing;
mod payload;
pub mod ptx_outline;
mod scan;
mod search;

use std::fmt::Write;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use host_units::{HostUnit, HostUnits};
pub use payload::{Payload, Unpacked};

use crate::formats::cubin_header::CubinHeader;
use crate::formats::dump;
use crate::io::span::Span;
use crate::io::text;
use crate::{Arch, Error, ErrorKind, Result};

/// What an image holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ImageKind {
    /// Machine code.
    Cubin,
    /// PTX text, which the driver compiles at load time.
    Ptx,
    /// Input for link-time optimization. It holds no SASS.
    LtoIr,
    /// A fatbin entry of a kind that pcmap does not know.
    Other,
}

/// Where to look, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Tier {
    /// What cuobjdump lists.
    Ordinary,
    /// Found by scanning the rest of the file.
    Hidden,
    /// The `-rdc` inputs kept in a linked file. They never run, so they are only ever listed.
    LinkInputs,
}

/// An image that has been found and not yet read.
#[derive(Clone, Debug)]
pub struct Entry {
    pub name: String,
    pub kind: ImageKind,
    /// A bare cubin's suffix may show only once it is read.
    pub arch: Arch,
    pub payload: Payload,
    /// Equal for the entries of one fatbin, which come from one translation unit.
    pub fatbin: Option<u64>,
    /// The sources that a fatbin's entry names, with spaces between them. Most name none.
    pub identifier: Option<String>,
    /// For PTX: the options that nvcc gave ptxas.
    pub ptxas_options: Option<String>,
    /// For a cubin that is only the text of a saved listing.
    pub listing: Option<Arc<listing::Outline>>,
    /// In a folder, the path of its file from there.
    pub file: Option<String>,
}

impl Entry {
    /// For messages about damage.
    pub fn place(&self) -> String {
        format!("{} at offset {:#x}", self.name, self.payload.start())
    }
}

/// The sound images of one tier, and what was wrong with the others.
#[derive(Debug, Default)]
pub struct Contents {
    pub entries: Vec<Entry>,
    pub damage: Vec<Error>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    HostElf,
    Archive,
    Fatbin,
    Cubin,
    Ptx,
    Dump,
    Listing,
    CSource,
    /// A file of CuPy's cache: a cubin or PTX, after its hash.
    Cupy,
    Folder,
    Unknown,
}

const ELF_MAGIC: &[u8] = b"\x7fELF";
const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";

impl Format {
    /// Tells a file by its content.
    pub fn of(file: &Span) -> Result<Self> {
        let head = file.clamped(0, 16 << 10).bytes()?;
        Ok(if dump::is_dump(&head) || dump::is_packed_dump(file) {
            Self::Dump
        } else if CubinHeader::parse(&head).is_some() {
            Self::Cubin
        } else if head.starts_with(ELF_MAGIC) {
            Self::HostElf
        } else if head.starts_with(&object::archive::MAGIC)
            || head.starts_with(&object::archive::THIN_MAGIC)
        {
            Self::Archive
        } else if head.starts_with(fatbin::MAGIC) {
            Self::Fatbin
        } else if cupy_hash_length(&head).is_some() {
            Self::Cupy
        } else {
            Self::of_text(&text::decode(&head))
        })
    }

    fn of_text(head: &str) -> Self {
        if listing::is_listing(head) {
            Self::Listing
        } else if c_source::is_c_source(head) {
            Self::CSource
        } else if ptx_outline::target(head.as_bytes()).is_some() {
            Self::Ptx
        } else {
            Self::Unknown
        }
    }
}

/// CuPy writes the SHA-1 in hex, and older releases the MD5.
fn cupy_hash_length(head: &[u8]) -> Option<u64> {
    let length = head.iter().take_while(|byte| byte.is_ascii_hexdigit()).count();
    let rest = &head[length..];
    let is_ptx = || rest.starts_with(b"//") && ptx_outline::target(rest).is_some();
    (matches!(length, 32 | 40) && (CubinHeader::parse(rest).is_some() || is_ptx()))
        .then_some(length as u64)
}

/// Lists one tier of a file. `path` only names the images.
pub fn read(file: &Span, format: Format, path: &Path, tier: Tier) -> Result<Contents> {
    let mut found = Collector::new(path, tier);
    match (format, tier) {
        (Format::HostElf, _) => host::read_object(file, tier, &mut found),
        (Format::Archive, _) => host::read_archive(file, tier, &mut found)?,
        (_, Tier::Hidden | Tier::LinkInputs) => {}
        (Format::Fatbin, _) => fatbin::read_all(file, &mut found),
        (Format::Cubin, _) => found.add_cubin(Payload::plain(file.clone()), Some(file_name(path))),
        (Format::Ptx, _) => found.add_ptx_file(&text::plain_file(file)?, file_name(path))?,
        (Format::Listing, _) => listing::read(&text::plain_file(file)?, &mut found)?,
        (Format::CSource, _) => c_source::read(file, &mut found)?,
        (Format::Cupy, _) => {
            let length = cupy_hash_length(&file.clamped(0, 16 << 10).bytes()?);
            let image = file.clamped(length.ok_or_else(|| unknown_format(file))?, u64::MAX);
            return read(&image, Format::of(&image)?, path, tier);
        }
        (Format::Dump, _) => {
            let (images, damage) = dump::images(file)?;
            found.contents.damage = damage;
            for image in images {
                found.add_cubin(Payload::plain(image), None);
            }
        }
        (Format::Unknown | Format::Folder, _) => {
            scan::read(file, &[], &mut found);
            if found.contents.entries.is_empty() {
                return Err(unknown_format(file));
            }
        }
    }
    crate::limits::check(
        "the number of images",
        found.contents.entries.len() as u64,
        crate::limits::IMAGES,
    )?;
    Ok(found.contents)
}

fn unknown_format(file: &Span) -> Error {
    let head = file.clamped(0, 256).bytes().map(|head| text::decode(&head).into_owned());
    if head.is_ok_and(|head| head.trim_start().starts_with("architecture {sm_")) {
        let message = "it is a text cubin, as nvcc wrote before CUDA 3.0, and those are not read; give a SASS listing of it";
        return Error::new(ErrorKind::Unsupported, message);
    }
    let what = match file.clamped(0, 4).bytes().as_deref() {
        Ok([]) => "it is empty",
        Ok([b'#', b'!', ..]) => "it is a script; give the program or library that it starts",
        Ok([b'P', b'K', ..]) => "it is a zip file or wheel; unpack it first",
        _ => {
            "it is not an executable, library, object, fatbin, cubin, PTX file, SASS listing or GPU core dump"
        }
    };
    Error::new(ErrorKind::Unsupported, format!("no CUDA code: {what}"))
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

/// Gathers entries, and names them as cuobjdump does.
struct Collector {
    contents: Contents,
    stem: String,
    /// Each kind is numbered by itself, from 1.
    counts: [u32; 4],
}

impl Collector {
    fn new(path: &Path, tier: Tier) -> Self {
        let stem = match tier {
            Tier::Ordinary => stem(path),
            Tier::Hidden => format!("{}.hidden", stem(path)),
            Tier::LinkInputs => format!("{}.input", stem(path)),
        };
        Self { contents: Contents::default(), stem, counts: [0; 4] }
    }

    /// `sources` holds the space-separated paths that a fatbin entry records, if any.
    fn next_name(&mut self, kind: ImageKind, arch: Arch, sources: &str) -> String {
        self.counts[kind as usize] += 1;
        let shown = Arch::new(arch.number(), arch.suffix().filter(|&suffix| suffix == 'a'));
        let extension = match kind {
            ImageKind::Cubin => "cubin",
            ImageKind::Ptx => "ptx",
            ImageKind::LtoIr => "ltoir",
            ImageKind::Other => "bin",
        };
        // A library has thousands, so the name is made in one piece.
        let mut name = String::with_capacity(self.stem.len() + 24);
        let _ = if sources.trim().is_empty() {
            write!(name, "{}.{}.{shown}.{extension}", self.stem, self.counts[kind as usize])
        } else {
            let stems: Vec<_> =
                sources.split_whitespace().map(|path| stem(path.as_ref())).collect();
            write!(name, "{}.{shown}.{extension}", stems.join("-"))
        };
        name
    }

    fn add_cubin(&mut self, payload: Payload, name: Option<String>) {
        let Some(header) = payload.prefix(64).ok().and_then(|head| CubinHeader::parse(&head))
        else {
            let place = payload.start();
            return self
                .damaged(Error::damaged(format!("the image at offset {place:#x} is not a cubin")));
        };
        let (kind, arch) = (ImageKind::Cubin, header.arch);
        let name = name.unwrap_or_else(|| self.next_name(kind, arch, ""));
        self.add_bare(name, kind, arch, payload);
    }

    fn add_ptx_file(&mut self, file: &Span, name: String) -> Result<()> {
        let arch = ptx_outline::target(&file.clamped(0, 16 << 10).bytes()?)
            .ok_or_else(|| Error::damaged("the PTX has no .target"))?;
        self.add_ptx(file.clone(), name, arch);
        Ok(())
    }

    fn add_ptx(&mut self, text: Span, name: String, arch: Arch) {
        self.add_bare(name, ImageKind::Ptx, arch, Payload::plain(text));
    }

    /// An image that is in no fatbin.
    fn add_bare(&mut self, name: String, kind: ImageKind, arch: Arch, payload: Payload) {
        let entry = Entry {
            name,
            kind,
            arch,
            payload,
            fatbin: None,
            identifier: None,
            ptxas_options: None,
            listing: None,
            file: None,
        };
        self.contents.entries.push(entry);
    }

    fn damaged(&mut self, error: Error) {
        // A file of noise would otherwise give a complaint for every few bytes.
        const MOST_REPORTED: usize = 100;
        if self.contents.damage.len() < MOST_REPORTED {
            self.contents.damage.push(error);
        }
    }
}
