//! The access that faulted, and the address of each lane of its warp.

use maud::{Markup, html};
use pcmap_hang::report::{Access, AccessKind, LaneAddress, MemorySpace, Site, Summary};

const WARP_SIZE: u64 = 32;

pub fn access(access: &Access, site: &Site, summary: &Summary) -> Markup {
    let kind = match access.kind {
        AccessKind::Load => "load",
        AccessKind::Store => "store",
        AccessKind::Atomic => "atomic",
    };
    let space = match access.space {
        MemorySpace::Global => "global",
        MemorySpace::Shared => "shared",
        MemorySpace::Local => "local",
        MemorySpace::Generic => "generic",
        MemorySpace::Constant => "constant",
        MemorySpace::Tensor => "tensor",
        MemorySpace::Texture => "texture",
    };
    let block_dim = site.grid.and_then(|grid| summary.grids.get(grid)?.block_dim);
    html! {
        p.access {
            @if let Some(size) = access.size { (size) "-byte " }
            (space) " " (kind)
            @if let Some(address) = access.address { " at " code.suspect { (address) } }
            @if let Some(argument) = access.argument {
                @if argument.offset.is_some() { ", " } @else { ", by way of " } (argument)
            }
            @if let Some(thread) = access.thread { ", by thread " (triple(thread)) }
            @if let Some(block) = access.block { " of block " (triple(block)) }
        }
        @if let Some(block_dim) = block_dim { (lanes(access, block_dim)) }
    }
}

fn triple([x, y, z]: [u32; 3]) -> String {
    format!("({x},{y},{z})")
}

fn lanes(access: &Access, [width, height, _]: [u32; 3]) -> Markup {
    let addresses = || access.lanes.iter().map(|lane| lane.address.0);
    let Some((lowest, highest)) = addresses().min().zip(addresses().max()) else { return html! {} };
    let distance = access.argument.and_then(|argument| argument.offset);
    let pointer = access.address.zip(distance).and_then(|(at, by)| at.0.checked_sub(by.0));
    let pointer = pointer.filter(|&pointer| pointer <= lowest);
    let base = pointer.unwrap_or(lowest);
    let number = |lane: &LaneAddress| {
        let [x, y, z] = lane.thread.map(u128::from);
        (x + u128::from(width) * (y + u128::from(height) * z)) % u128::from(WARP_SIZE)
    };
    let length = |address: u64| 100.0 * (address - base) as f64 / (highest - base).max(1) as f64;
    html! {
        ol.lanes {
            @for index in 0..WARP_SIZE {
                @match access.lanes.iter().find(|lane| number(lane) == u128::from(index)) {
                    Some(lane) => li.at-fault[access.thread == Some(lane.thread)]
                        title={ "thread " (triple(lane.thread)) ": " (lane.address) }
                        style=(format!("--far:{:.0}%", length(lane.address.0))) {
                        small { (index) } (format!("+{:#x}", lane.address.0 - base))
                    },
                    None => li.absent { small { (index) } },
                }
            }
        }
        p.faint {
            "The warp's lanes, each with its distance from "
            @if pointer.is_some() { "that pointer, " } @else { "the lowest address, " }
            code { (format!("{base:#x}")) } "."
            @if access.lanes.len() < WARP_SIZE as usize {
                " An empty one is not known to have run the access."
            }
            @if access.thread.is_none() { " Which lane is at fault can't be told." }
        }
    }
}
