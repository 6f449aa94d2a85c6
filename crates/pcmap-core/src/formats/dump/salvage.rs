//! Finds the cubins in a dump that has lost its section headers.

use memchr::memmem::Finder;
use object::elf::{FileHeader64, SHF_EXECINSTR, SectionHeader64};
use object::read::elf::FileHeader;
use object::{LittleEndian as LE, ReadCache};

use crate::formats::cubin_header::CubinHeader;
use crate::io::span::Span;
use crate::{Result, limits};

const MAGIC: &[u8] = b"\x7fELF\x02\x01\x01";
const SCAN_SIZE: u64 = 1 << 20;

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
    let header = CubinHeader::parse(&rest.array::<64>(0).ok()?)?;
    rest.slice(0, header.file_size(&rest)?).ok().filter(|_| header.section_table.start >= 64)
}

/// Whether the loader has given any of its code an address.
pub fn is_relocated(image: &Span) -> bool {
    let is_loaded_code = |section: &SectionHeader64<LE>| {
        section.sh_flags.get(LE).contains(SHF_EXECINSTR) && section.sh_addr.get(LE) != 0
    };
    let data = &ReadCache::new(image.reader());
    let sections = FileHeader64::<LE>::parse(data).and_then(|elf| elf.section_headers(LE, data));
    sections.is_ok_and(|sections| sections.iter().any(is_loaded_code))
}
