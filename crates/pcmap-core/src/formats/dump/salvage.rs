//! Finds the cubins in a dump that has lost its section headers.

use memchr::memmem::Finder;

use super::Entry;
use crate::formats::cubin_header::CubinHeader;
use crate::io::span::Span;
use crate::{Result, limits};

const MAGIC: &[u8] = b"\x7fELF\x02\x01\x01";
const SCAN_SIZE: u64 = 1 << 20;
const SHF_EXECINSTR: u64 = 4;

/// Every whole cubin. Where some are relocated, only those: the others are their plain copies.
pub fn images(dump: &Span) -> Result<Vec<Span>> {
    let finder = Finder::new(MAGIC);
    let mut images: Vec<Span> = Vec::new();
    let mut searched_to = 1;
    let mut buffer = Vec::new();
    for start in (0..dump.len()).step_by(SCAN_SIZE as usize) {
        let window = dump.clamped(start, SCAN_SIZE + MAGIC.len() as u64 - 1);
        buffer.resize(window.len() as usize, 0);
        window.read_into(0, &mut buffer)?;
        for at in finder.find_iter(&buffer).map(|at| start + at as u64) {
            if let Some(image) = (at >= searched_to).then(|| cubin_at(dump, at)).flatten() {
                searched_to = at + image.len();
                images.push(image);
            }
        }
        limits::check("the number of images", images.len() as u64, limits::IMAGES)?;
    }
    if images.iter().any(is_relocated) {
        images.retain(is_relocated);
    }
    Ok(images)
}

fn cubin_at(dump: &Span, at: u64) -> Option<Span> {
    let rest = dump.clamped(at, u64::MAX);
    let size = CubinHeader::parse(&rest.array::<64>(0).ok()?)?.file_size(&rest)?;
    rest.slice(0, size).ok().filter(|image| section_headers(image).is_some())
}

fn section_headers(image: &Span) -> Option<Span> {
    let header = image.array::<64>(0).ok()?;
    let offset = Entry(&header).u64(40)?;
    let count = match Entry(&header).u16(60)? {
        0 => u64::from_le_bytes(image.array(offset.checked_add(32)?).ok()?),
        count => count.into(),
    };
    image.slice(offset, count.checked_mul(64)?).ok().filter(|_| offset >= 64)
}

pub fn is_relocated(image: &Span) -> bool {
    let is_loaded_code = |header: &[u8]| {
        let field = |at| Entry(header).u64(at).unwrap_or(0);
        field(8) & SHF_EXECINSTR != 0 && field(16) != 0
    };
    let headers = section_headers(image).and_then(|headers| headers.bytes().ok());
    headers.is_some_and(|headers| headers.chunks_exact(64).any(is_loaded_code))
}
