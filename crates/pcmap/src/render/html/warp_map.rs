//! The map of each device's warps, as attributes that the script draws.

use maud::{Markup, html};
use pcmap_hang::ranges::Ranges;
use pcmap_hang::report::{Site, Summary};

use super::markup::{MOST_SITES, left_out};

const MOST_DEVICES: usize = 16;

pub fn maps(summary: &Summary) -> Markup {
    let devices = summary.devices.iter().filter(|it| !it.sms.is_empty());
    let devices = Vec::from_iter(devices.filter(|_| !summary.sites.is_empty()));
    let sharers = serde_json::to_string(&sharers(summary)).ok();
    html! {
        @for device in devices.iter().take(MOST_DEVICES) {
            figure.map {
                h3 { "Warps of device " (device.id) @if let Some(name) = &device.name { ", " (name) } }
                div.legend {}
                div.sms role="group" aria-label="Warps" data-device=(device.id) data-sharers=[&sharers]
                    data-sms=[serde_json::to_string(&device.sms).ok()] {}
                figcaption {
                    output {}
                    "One tile for each SM that has warps, and in it one cell for each warp, in its site's colour. "
                    "A striped warp has lanes at several sites. Click one, or use the arrow keys and Enter."
                }
            }
        }
        (left_out(devices.len(), MOST_DEVICES, "device"))
    }
}

/// For each site, the later ones that have lanes in every one of its warps. A summary marks a warp
/// with its first site alone, which would hide the lanes that wait for the rest of their warp.
fn sharers(summary: &Summary) -> Vec<Vec<usize>> {
    let sites = &summary.sites[..summary.sites.len().min(MOST_SITES)];
    let later = |first: usize| {
        Vec::from_iter((first + 1..sites.len()).filter(|&it| covers(&sites[it], &sites[first])))
    };
    (0..sites.len()).map(later).collect()
}

fn covers(outer: &Site, inner: &Site) -> bool {
    let is_covered = |blocks: &Ranges, warps: &Ranges| {
        let wider = outer.members.iter().filter(|it| warps.without(&it.warps).is_empty());
        wider.fold(blocks.clone(), |rest, it| rest.without(&it.blocks)).is_empty()
    };
    outer.grid == inner.grid
        && !inner.members.is_empty()
        && inner.members.iter().all(|it| is_covered(&it.blocks, &it.warps))
}
