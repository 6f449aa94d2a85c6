//! Host files: ELF objects of any machine, and archives of them.

use std::ops::Range;

use object::elf::{FileHeader32, FileHeader64};
use object::read::archive::ArchiveFile;
use object::read::elf::{FileHeader, SectionHeader};
use object::{Endianness, ReadCache};

use super::payload::Payload;
use super::{Collector, Format, Tier, fatbin, scan};
use crate::io::span::Span;
use crate::{Error, ErrorKind, Result};

pub(super) const LINKED: &[u8] = b".nv_fatbin";
pub(super) const LINK_INPUTS: &[u8] = b"__nv_relfatbin";

#[derive(Default)]
struct Sections {
    linked: Vec<Range<u64>>,
    link_inputs: Vec<Range<u64>>,
    host_code: Vec<Range<u64>>,
}

fn sections_of<Elf: FileHeader<Endian = Endianness>>(object: &Span) -> object::Result<Sections> {
    let data = &ReadCache::new(object.reader());
    let header = Elf::parse(data)?;
    let endian = header.endian()?;
    let table = header.sections(endian, data)?;
    let mut sections = Sections::default();
    for section in table.iter() {
        let Some((start, size)) = section.file_range(endian) else { continue };
        let list = match table.section_name(endian, section)? {
            LINKED => &mut sections.linked,
            LINK_INPUTS => &mut sections.link_inputs,
            b".text" => &mut sections.host_code,
            _ => continue,
        };
        list.push(start..start.saturating_add(size));
    }
    Ok(sections)
}

pub(super) fn read_object(object: &Span, tier: Tier, found: &mut Collector) {
    let is_32_bit = object.array(4).is_ok_and(|[class]| class == 1);
    let parsed = if is_32_bit {
        sections_of::<FileHeader32<Endianness>>(object)
    } else {
        sections_of::<FileHeader64<Endianness>>(object)
    };
    let sections = match parsed {
        Ok(sections) => sections,
        Err(cause) => {
            // The section table is last in the file, so it is the first thing that truncation takes.
            if tier == Tier::Ordinary {
                found.damaged(Error::damaged(format!(
                    "the ELF section table is truncated or damaged ({cause}); the file ends at offset {:#x}",
                    object.start() + object.len(),
                )));
                scan::read(object, &[], found);
            }
            return;
        }
    };
    let ranges = match (tier, sections.linked.is_empty()) {
        (Tier::Ordinary, false) => sections.linked,
        (Tier::Ordinary, true) | (Tier::LinkInputs, false) => sections.link_inputs,
        (Tier::LinkInputs, true) => return,
        (Tier::Hidden, _) => {
            let known = [sections.linked, sections.link_inputs, sections.host_code].concat();
            return scan::read(object, &known, found);
        }
    };
    for range in ranges {
        if let Err(error) = object.slice(range.start, range.end - range.start) {
            found.damaged(error.within("its fatbin section"));
        }
        fatbin::read_all(&object.clamped(range.start, range.end - range.start), found);
    }
}

pub(super) fn read_archive(file: &Span, tier: Tier, found: &mut Collector) -> Result<()> {
    let damaged =
        |cause: object::Error| Error::damaged(format!("the archive is damaged ({cause})"));
    let data = &ReadCache::new(file.reader());
    let archive = ArchiveFile::parse(data).map_err(damaged)?;
    if archive.is_thin() {
        let message =
            "a thin archive holds only the names of its objects; give an object, or their folder";
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    for member in archive.members() {
        let member = match member {
            Ok(member) => member,
            Err(cause) => {
                found.damaged(damaged(cause));
                break;
            }
        };
        let (start, size) = member.file_range();
        let content = file.clamped(start, size);
        let damage_before = found.contents.damage.len();
        match Format::of(&content)? {
            Format::HostElf => read_object(&content, tier, found),
            Format::Fatbin if tier == Tier::Ordinary => fatbin::read_all(&content, found),
            Format::Cubin if tier == Tier::Ordinary => {
                found.add_cubin(Payload::plain(content), None)
            }
            _ => {}
        }
        for error in &mut found.contents.damage[damage_before..] {
            *error = error.clone().within(String::from_utf8_lossy(member.name()));
        }
    }
    Ok(())
}
