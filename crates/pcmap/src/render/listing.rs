//! `pcmap list` as text.

use std::collections::{HashMap, HashSet};

use anstyle::Style;
use pcmap_core::internal::columns::columns;
use pcmap_core::internal::{ImageKind, ListedImage, Listing};
use rayon::prelude::*;

use super::prose::heading;
use super::{Screen, Table, plural};

/// The columns of a row before its name, without those of its size and its address.
const FOR_COUNT_AND_KIND: usize = "  instructions  kernel  ".len();
const FOR_PADDING: usize = "of them padding  ".len();
/// With fewer for long names, the padding and the size give way.
const SHORTEST_NAME: usize = 56;

/// What all images' tables share.
struct Layout<'a> {
    /// Each name that is too long, as it is shown.
    short_names: HashMap<&'a str, String>,
    has_sizes: bool,
}

impl<'a> Layout<'a> {
    fn of(listing: &'a Listing, screen: Screen) -> Self {
        let functions = || listing.images.iter().flat_map(|image| &image.functions);
        let for_hex = |most: Option<u64>| most.map_or(0, |it| format!("{it:#5x}  ").len());
        let for_addresses = for_hex(functions().filter_map(|it| Some(it.address?.0)).max());
        let for_sizes = FOR_PADDING + for_hex(functions().filter_map(|it| it.size).max());
        let longest = functions().map(|it| columns(&it.demangled)).max().unwrap_or(0);
        let screen = screen.after(FOR_COUNT_AND_KIND + for_addresses);
        let has_sizes = screen.after(for_sizes).room() >= longest.min(SHORTEST_NAME);
        let screen = screen.after(if has_sizes { for_sizes } else { 0 });
        let names = functions().map(|it| &*it.demangled).take_while(|_| longest > screen.room());
        let names = Vec::from_iter(HashSet::<&str>::from_iter(names));
        let short = names.iter().copied().zip(screen.names(&names));
        Self { short_names: short.filter(|(whole, short)| whole != short).collect(), has_sizes }
    }
}

pub fn listing(listing: &Listing, screen: Screen) -> String {
    let layout = Layout::of(listing, screen);
    let mut blocks: Vec<String> =
        listing.images.par_iter().map(|listed| image(listed, &layout, screen)).collect();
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

fn image(image: &ListedImage, layout: &Layout<'_>, screen: Screen) -> String {
    let found = match image.found.as_str() {
        "hidden" => "(outside the ordinary sections)",
        "link_input" => "(an input of the device link; it never runs)",
        _ => "",
    };
    let (arch, id) = (image.arch.to_string(), format!("id {}", image.id));
    let others = [&*arch, &id, contents(image), found].map(|text| (Style::new(), text));
    let heading = heading("", &[&[(screen.strong, &*image.name)], &others[..]].concat(), screen);

    let mut table = Table::with_right_aligned(&[0, 1, 2]);
    let is_cubin = image.kind == ImageKind::Cubin;
    if is_cubin && !image.functions.is_empty() {
        let address = if image.functions.iter().any(|function| function.address.is_some()) {
            "address"
        } else {
            ""
        };
        let sized = |heading| if layout.has_sizes { heading } else { "" };
        table.row(
            screen.faint,
            ["instructions", sized("of them padding"), sized("bytes"), address, "kind", "function"],
        );
    }
    let number = |value: Option<u64>| {
        value.map_or_else(|| if is_cubin { "?" } else { "" }.to_owned(), |value| value.to_string())
    };
    for function in &image.functions {
        let padding = number(function.padding);
        let size = function.size.map(|size| format!("{size:#x}")).unwrap_or_default();
        let address = function.address.map(|address| address.to_string()).unwrap_or_default();
        let kind = if function.is_kernel { "kernel" } else { "device" };
        table.row(
            Style::new(),
            [
                &*number(function.instructions),
                if layout.has_sizes { &padding } else { "" },
                if layout.has_sizes { &size } else { "" },
                &address,
                kind,
                layout.short_names.get(&*function.demangled).unwrap_or(&function.demangled),
            ],
        );
    }
    heading + &table.render("  ", screen)
}
