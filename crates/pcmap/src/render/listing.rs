//! `pcmap list` as text.

use anstyle::Style;
use pcmap_core::internal::{ImageKind, ListedImage, Listing};
use rayon::prelude::*;

use super::{Palette, Table, paint, plural};

pub fn listing(listing: &Listing, palette: Palette) -> String {
    let mut blocks: Vec<String> =
        listing.images.par_iter().map(|listed| image(listed, palette)).collect();
    let cubins = listing.images.iter().filter(|image| image.kind == ImageKind::Cubin);
    let kernels =
        cubins.clone().flat_map(|image| &image.functions).filter(|function| function.is_kernel);
    if blocks.len() > 1 {
        let (images, cubins) = (plural(blocks.len(), "image"), plural(cubins.count(), "cubin"));
        blocks.push(format!("{images}: {} in {cubins}\n", plural(kernels.count(), "kernel")));
    }
    blocks.join("\n")
}

fn contents(image: &ListedImage) -> &'static str {
    let has = |table: &str| image.line_tables.iter().any(|present| present == table);
    match image.kind {
        ImageKind::Cubin if image.functions.is_empty() => "no functions",
        ImageKind::Cubin if has("source") && has("debug_info") => {
            "source and PTX lines, debug build (-G)"
        }
        ImageKind::Cubin if has("source") && has("ptx") => "source and PTX lines",
        ImageKind::Cubin if has("source") => "source lines",
        ImageKind::Cubin if has("ptx") => "PTX lines only",
        ImageKind::Cubin => "no line table",
        ImageKind::Ptx if has("source") => "PTX with .loc lines, no SASS",
        ImageKind::Ptx => "PTX without .loc lines, no SASS",
        ImageKind::LtoIr => "LTO IR, no SASS",
        _ => "an entry of unknown kind, no SASS",
    }
}

fn image(image: &ListedImage, palette: Palette) -> String {
    let found = match image.found.as_str() {
        "hidden" => "   (outside the ordinary sections)",
        "link_input" => "   (an input of the device link; it never runs)",
        _ => "",
    };
    let name = paint(palette.strong, &image.name);
    let heading =
        format!("{name}   {}   id {}   {}{found}\n", image.arch, image.id, contents(image));

    let mut table = Table::with_right_aligned(&[0, 1, 2]);
    let is_cubin = image.kind == ImageKind::Cubin;
    if is_cubin && !image.functions.is_empty() {
        let address = if image.functions.iter().any(|function| function.address.is_some()) {
            "address"
        } else {
            ""
        };
        table.row(
            palette.faint,
            ["instructions", "of them padding", "bytes", address, "kind", "function"],
        );
    }
    let number = |value: Option<u64>| {
        value.map_or_else(|| if is_cubin { "?" } else { "" }.to_owned(), |value| value.to_string())
    };
    for function in &image.functions {
        let size = function.size.map(|size| format!("{size:#x}")).unwrap_or_default();
        let address = function.address.map(|address| address.to_string()).unwrap_or_default();
        let kind = if function.is_kernel { "kernel" } else { "device" };
        table.row(
            Style::new(),
            [
                &*number(function.instructions),
                &number(function.padding),
                &size,
                &address,
                kind,
                &function.demangled,
            ],
        );
    }
    heading + &table.render("  ")
}
