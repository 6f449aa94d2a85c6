//! Saved `cuobjdump -sass` and `nvdisasm` listings, in every layout from Tesla's on.
//!
//! One pass here finds where each image's text is. [`functions`] reads an image when it is needed.

mod functions;
mod line;

use std::sync::Arc;

pub use functions::functions;

use self::line::Kind;
use super::{Collector, Entry, ImageKind, Payload};
use crate::io::span::Span;
use crate::io::text::{Line, LineReader};
use crate::{Arch, Error, Result};

/// What is known of a listed image without reading its rows.
#[derive(Debug)]
pub struct Outline {
    /// Its functions and callees.
    pub names: Vec<String>,
    /// If not, the layout gave only the first architecture of a generation.
    names_its_arch: bool,
}

/// The name of rows with no heading above them.
const UNNAMED: &str = "unnamed";

pub(super) fn is_listing(head: &str) -> bool {
    let has_cue = ["Fatbin", "code for", ".elftype", "*/"].iter().any(|cue| head.contains(cue));
    let is_distinctive = |raw| line::is_distinctive(&Line::new(1, raw).text);
    has_cue && !head.contains('\0') && head.lines().any(is_distinctive)
}

/// The image whose text is being scanned.
#[derive(Default)]
struct Image {
    start: u64,
    arch: Option<Arch>,
    names: Vec<String>,
    /// The first few rows' positions.
    positions: Vec<u64>,
    /// For PTX, its text without the banner, so that its lines count as in the compiler's file.
    ptx: Option<String>,
}

pub(super) fn read(file: &Span, found: &mut Collector) -> Result<()> {
    let mut lines = LineReader::new(file.reader());
    let (mut image, mut is_in_banner, mut at) = (Image::default(), false, 0);
    while let Some(line) =
        lines.next().transpose().map_err(|cause| Error::io("reading it", &cause))?
    {
        let kind = Kind::of(&line.text);
        is_in_banner &= matches!(kind, Kind::BannerField | Kind::Arch(_));
        let starts_image = match kind {
            Kind::Banner(_) => true,
            Kind::End => image.ptx.is_some() && line.text.starts_with("member "),
            Kind::CodeFor(_) => image.ptx.is_some() || !image.names.is_empty(),
            // nvdisasm's `.target` comes first, and follows the rows of the listing before it.
            Kind::Arch(arch) if image.ptx.is_none() && !image.positions.is_empty() => {
                image.arch.is_some_and(|own| own.number() != arch.number())
            }
            Kind::ElfType => !image.names.is_empty(),
            _ => false,
        };
        if starts_image {
            let arch = image.arch.filter(|_| kind == Kind::ElfType);
            add(
                std::mem::replace(&mut image, Image { start: at, arch, ..Image::default() }),
                file,
                at,
                found,
            );
        }
        match (kind, &mut image.ptx) {
            (Kind::Banner(what), ptx) => {
                (*ptx, is_in_banner) = ((what == "ptx").then(String::new), true)
            }
            (Kind::Arch(arch), Some(_)) if is_in_banner => image.arch = Some(arch),
            (_, Some(_)) if is_in_banner => {}
            (_, Some(text)) => *text += &(line.text.clone() + "\n"),
            (Kind::CodeFor(arch) | Kind::Arch(arch), _) => {
                image.arch = image.arch.filter(|own| own.suffix().is_some()).or(Some(arch));
            }
            (Kind::Function(name), _) => image.names.push(name.to_owned()),
            (Kind::Label(name), _) if name.starts_with('$') => image.names.push(name.to_owned()),
            (Kind::Row { position, rest }, _)
                if image.positions.len() < 16 && line::instruction_in(rest).is_some() =>
            {
                image.names.extend(image.names.is_empty().then(|| UNNAMED.to_owned()));
                image.positions.push(position);
            }
            _ => {}
        }
        at = lines.position();
    }
    add(image, file, at, found);
    Ok(())
}

fn add(image: Image, file: &Span, end: u64, found: &mut Collector) {
    let Image { start, arch: named, mut names, positions, ptx } = image;
    let (kind, payload, listing) = match ptx {
        Some(text) if text.contains(".version") => (ImageKind::Ptx, Span::of_bytes(text), None),
        None if !positions.is_empty() => {
            names.dedup();
            let outline = Outline { names, names_its_arch: named.is_some() };
            (ImageKind::Cubin, file.clamped(start, end - start), Some(Arc::new(outline)))
        }
        _ => return,
    };
    let arch = named.unwrap_or_else(|| generation_of(&positions));
    let name = found.next_name(kind, arch, "");
    // Which PTX belongs to which cubin is not printed. Each is searched by name.
    let (payload, fatbin) = (Payload::plain(payload), Some(0));
    found.contents.entries.push(Entry {
        name,
        kind,
        arch,
        payload,
        fatbin,
        identifier: None,
        ptxas_options: None,
        listing,
        file: None,
    });
}

/// The first architecture whose instructions lie as these do.
fn generation_of(positions: &[u64]) -> Arch {
    let fits = |arch: &Arch| {
        let mut positions = positions.iter().map(|&position| crate::Offset(position));
        let step = arch.instruction_size().unwrap_or(4);
        positions.all(|position| position.0.is_multiple_of(step) && !arch.is_control_word(position))
    };
    [70, 50, 30, 20]
        .map(|number| Arch::new(number, None))
        .into_iter()
        .find(fits)
        .unwrap_or(Arch::new(10, None))
}
