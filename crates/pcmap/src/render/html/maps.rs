//! The maps of ranks and of warps, as attributes that the page's script draws. A rank costs a byte.

use maud::{Markup, html};
use pcmap_hang::ranks::{Group, Report, labels};
use pcmap_hang::report::{Kind, Summary};
use serde::Serialize;

use super::sites;

/// Bytes of labels that follow no pattern. Past this, a cell tells only its group.
const NAMES_BUDGET: usize = 32 << 10;
/// Cells for ranks that have no snapshot.
const MOST_MISSING: usize = 20_000;
const MOST_DEVICES: usize = 16;

/// Odd groups are warm, and the others cool or green.
pub fn colours(groups: &[&Group]) -> Vec<String> {
    let (mut odd, mut usual) = (0.., 0..);
    let colour = |group: &&Group| match group.is_odd {
        true => format!("odd warm{}", odd.next().unwrap_or(0) % 4),
        false => {
            let index = usual.next().unwrap_or(0);
            format!("{}{}", ["cool", "green"][index % 2], index / 2 % 4)
        }
    };
    groups.iter().map(colour).collect()
}

/// Labels whose numbers count up: prefix, first number, count, digits and suffix.
#[derive(Serialize)]
struct Run<'a>(&'a str, Option<u64>, u64, usize, &'a str);

fn runs<'a>(names: &[&'a str]) -> Vec<Run<'a>> {
    let mut runs: Vec<Run<'a>> = Vec::new();
    for (name, numbered) in names.iter().zip(labels::numbered(names)) {
        match (numbered, runs.last_mut()) {
            (Some(it), Some(Run(prefix, Some(first), count, digits, suffix)))
                if (*prefix, *suffix) == (it.prefix, it.suffix)
                    && format!("{:0width$}", *first + *count, width = *digits) == it.digits =>
            {
                *count += 1;
            }
            (Some(it), _) => runs.push(Run(it.prefix, Some(it.number), 1, it.padding(), it.suffix)),
            (None, _) => runs.push(Run(name, None, 1, 0, "")),
        }
    }
    runs
}

/// Each cell is its group's place in `groups` as a base-36 digit, `+` for another, `.` if missing.
pub fn ranks(report: &Report, groups: &[&Group]) -> Markup {
    let mut cells: Vec<(&str, char)> =
        report.snapshots.iter().map(|it| (&*it.label, '+')).collect();
    for (group, digit) in groups.iter().zip((0..36).filter_map(|it| char::from_digit(it, 36))) {
        group.members.iter().for_each(|&member| cells[member].1 = digit);
    }
    let missing = report.findings.iter().filter(|finding| finding.kind == Kind::MissingRank);
    cells.extend(missing.flat_map(|it| &it.labels).take(MOST_MISSING).map(|it| (&**it, '.')));
    cells.sort_by_cached_key(|(label, _)| labels::order(label));
    let (names, marks): (Vec<&str>, String) = cells.into_iter().unzip();
    let names = serde_json::to_string(&runs(&names)).ok().filter(|it| it.len() <= NAMES_BUDGET);
    html! {
        div #ranks role="img" aria-label="One cell for each rank, coloured by its group"
            data-cells=(marks) data-names=[names] {}
        @if marks.contains('.') { p.note { "A hollow cell is a rank that has no snapshot." } }
    }
}

pub fn warps(summary: &Summary) -> Markup {
    let devices =
        summary.devices.iter().filter(|it| !it.sms.is_empty() && !summary.sites.is_empty());
    html! {
        @for device in devices.take(MOST_DEVICES) {
            h3 { "Warps of device " (device.id) @if let Some(name) = &device.name { ", " (name) } }
            div.sms role="img" aria-label="One tile for each SM, and in it one cell for each warp, coloured by its site"
                data-colours=(sites::colours(summary).collect::<Vec<_>>().join(" "))
                data-sms=[serde_json::to_string(&device.sms).ok()] {}
        }
    }
}
