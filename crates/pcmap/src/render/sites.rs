//! A snapshot's sites as a table, and their source.

use std::collections::HashSet;

use anstyle::Style;
use pcmap_core::Location;
use pcmap_core::internal::SassExt;
use pcmap_core::internal::names::{instance_name, plain_name, shorten_one};
use pcmap_hang::ranges::Ranges;
use pcmap_hang::ranks::awaited_state;
use pcmap_hang::report::{BlockAwaits, Role, Site, Summary, Wait};
use pcmap_sass::Instruction;

use super::chain::{Chain, Step};
use super::frames::{self, Row, source_text};
use super::location::ptx_number;
use super::prose::wrapped;
use super::table::{span, widest};
use super::{Screen, Table, paint, plural};

/// Rows of the table, so that the answer fits on a screen. JSON holds them all.
pub const MOST_SITES: usize = 16;
/// Lines for the blocks that wait on different things. All sites share them, and each has two.
const MOST_TARGETS: usize = 6;
/// Of a kernel or a function beside a site.
const LONGEST_NAME: usize = 40;
const LONGEST_WARPS: usize = 24;
/// Of the lines under a site's row.
const INDENT: &str = "           ";

/// The frames of a location, or else its instruction and its function. A call says little but
/// where it is.
fn steps_of<'a>(location: &'a Location, kernel: Option<&str>) -> Vec<Step<'a>> {
    if let Some(source) = location.source.as_ref().filter(|source| !source.frames.is_empty()) {
        return Step::all_of(source);
    }
    let name = |symbol| shorten_one(&plain_name(symbol), LONGEST_NAME);
    // By the opcode, since an older summary may have no text.
    let opcode = location.sass.opcode.as_deref();
    if opcode.and_then(Instruction::from_listing).is_some_and(|it| it.is_call()) {
        return vec![Step::of_words(format!("{}+{}", name(&location.kernel), location.offset))];
    }
    let function = if Some(location.function.as_str()) == kernel {
        String::new()
    } else {
        format!(" in {}", name(&location.function))
    };
    let ptx = location.ptx.as_ref().map(|ptx| format!(", PTX {}", ptx_number(ptx)));
    let words = format!("{}{function}{}", location.sass.shown(), ptx.unwrap_or_default());
    vec![Step::of_words(words)]
}

/// Every step from a site's instruction to its kernel.
struct Path<'a> {
    steps: Vec<Step<'a>>,
    lead: usize,
}

fn locations(site: &Site) -> impl Iterator<Item = &Location> + Clone {
    site.location.iter().chain(&site.callers)
}

/// The index of the location to lead with. A library's function says little, unless there is no other.
fn leading(site: &Site) -> usize {
    let is_own = |at: &Location| at.source.as_ref().is_none_or(|it| it.user_frame.is_some());
    locations(site).position(is_own).unwrap_or(0)
}

impl<'a> Path<'a> {
    fn of(site: &'a Site, summary: &Summary) -> Self {
        let kernel = site.grid.and_then(|grid| summary.grids.get(grid)?.kernel.as_deref());
        let (mut steps, mut lead) = (Vec::new(), 0);
        if site.location.is_none() {
            steps.push(Step::of_words(unplaced(site)));
        }
        let leading = site.location.as_ref().map(|_| leading(site));
        for (index, location) in locations(site).enumerate() {
            let own = steps_of(location, kernel);
            let first = location.source.as_ref().map_or(0, |it| it.lead()).min(own.len() - 1);
            if Some(index) == leading {
                lead = steps.len() + first;
            }
            // The wrappers around a call are of no interest.
            let is_caller = leading.is_none_or(|leading| index > leading);
            steps.extend(own.into_iter().skip(if is_caller { first } else { 0 }));
        }
        Self { steps, lead }
    }

    /// The nearest step that tells this from another path with the same lead: a caller, or else,
    /// if `looks_inside`, a callee.
    fn parts_from(&self, other: &Self, looks_inside: bool) -> Option<usize> {
        self.steps[self.lead].is_at(&other.steps[other.lead]).then_some(())?;
        let differs = |own: usize, others: Option<usize>| {
            others.and_then(|at| other.steps.get(at)).is_none_or(|it| !it.is_at(&self.steps[own]))
        };
        let others = |own: usize| (own + other.lead).checked_sub(self.lead);
        let outwards = self.lead + 1..self.steps.len();
        let inwards = (0..self.lead).rev().filter(|_| looks_inside);
        outwards.chain(inwards).find(|&own| differs(own, others(own)))
    }
}

fn unplaced(site: &Site) -> String {
    match (&site.pcs[..], &site.listed_line) {
        _ if !site.callers.is_empty() => "code that is not at hand".into(),
        _ if site.wait == Wait::Fault => "not known".into(),
        ([], _) => "diverged lanes, whose PCs are not listed".into(),
        ([pc], Some(line)) => format!("{pc}  {line}, as cuda-gdb lists it"),
        ([pc], None) => pc.to_string(),
        (pcs, _) => format!("{} other PCs", pcs.len()),
    }
}

/// From the site's lead frame outwards, with the frames that tell it from the other sites.
fn chain<'a>(site: &'a Site, summary: &Summary) -> Chain<'a> {
    let mut path = Path::of(site, summary);
    let others = summary.sites.iter().take(MOST_SITES);
    let parting =
        |other: &Site| path.parts_from(&Path::of(other, summary), other.wait == site.wait);
    let mut needed = Vec::from_iter(others.filter_map(parting).chain([path.lead]));
    // What is called says more than the instruction does.
    needed.extend(path.lead.checked_sub(1).filter(|_| site.wait == Wait::Unknown));
    needed.iter().for_each(|&at| path.steps[at].is_needed = true);
    Chain::new(path.steps.split_off(needed.into_iter().min().unwrap_or(0)))
}

fn offset(site: &Site) -> String {
    site.location.as_ref().map(|location| format!("+{}", location.offset)).unwrap_or_default()
}

/// The offset and the rest of where a site is.
pub fn place(site: &Site, summary: &Summary) -> [String; 2] {
    [offset(site), chain(site, summary).fitted(Screen::default())]
}

/// `warps 4-11`, of whichever blocks. Where the summary has no numbers, `13 warps`.
pub fn warps(site: &Site) -> String {
    let mut numbers = Ranges::default();
    site.members.iter().for_each(|members| numbers.add(&members.warps));
    match (numbers.len(), numbers.abridged(0)) {
        (1, number) => format!("warp {number}"),
        (2.., numbers) if numbers.len() <= LONGEST_WARPS => format!("warps {numbers}"),
        _ => plural(site.warps, "warp"),
    }
}

pub fn waiting_on(site: &Site) -> String {
    let is_unplaced = site.wait == Wait::None && site.location.is_none() && site.pcs.len() <= 1;
    if is_unplaced { "?".to_owned() } else { site.waiting_on() }
}

/// Each site's kernel, or nothing if they all have the same launch.
fn kernels(summary: &Summary, shown: &[Site], screen: Screen) -> Vec<String> {
    let has_several = summary.sites.iter().any(|site| site.grid != summary.sites[0].grid);
    let has_several_devices = summary.grids.iter().any(|it| it.device != summary.grids[0].device);
    let grid = |site: &Site| summary.grids.get(site.grid?).filter(|_| has_several);
    let name = |site| Some(grid(site)?.kernel.as_deref().map_or("a kernel".into(), instance_name));
    let names = Vec::from_iter(shown.iter().map(|site| name(site).unwrap_or_default()));
    let names = screen.at_most(LONGEST_NAME.min(screen.width / 3)).names(&names);
    let with_device = |(site, name)| match grid(site).filter(|_| has_several_devices) {
        Some(grid) => format!("{}: {name}", grid.device),
        None => name,
    };
    shown.iter().zip(names).map(with_device).collect()
}

pub fn table(summary: &Summary, screen: Screen) -> String {
    let (shown, rest) = summary.sites.split_at(summary.sites.len().min(MOST_SITES));
    if shown.is_empty() {
        return String::new();
    }
    let cells = |cell: fn(&Site) -> String| Vec::from_iter(shown.iter().map(cell));
    let (threads, warps) = (cells(|site| site.threads.to_string()), cells(warps));
    let (waits, offsets) = (cells(waiting_on), cells(offset));
    let kernels = kernels(summary, shown, screen);
    let chains = Vec::from_iter(shown.iter().map(|site| chain(site, summary)));
    let kernel_heading = if widest(&kernels) > 0 { "kernel" } else { "" };
    let headed = |heading: &str, cells: &[String]| span([heading]).max(span(cells));
    let for_place = headed(kernel_heading, &kernels) + span(&offsets);
    let for_who = headed("threads", &threads) + headed("in", &warps) + headed("waiting on", &waits);
    let beside = screen.after(INDENT.len() + for_who + for_place);
    let is_beside = chains.iter().all(|chain| chain.width() <= beside.room());
    let chain_screen = if is_beside { beside } else { screen.after(INDENT.len() + for_place) };
    let with_targets = shown.iter().filter(|site| !site.awaits_by_block.is_empty()).count();
    // On a narrow screen each may take two lines.
    let shares = with_targets.max(1) * if screen.room() < 100 { 2 } else { 1 };
    let most_targets = (MOST_TARGETS / shares).max(2);

    let mut table = Table::with_right_aligned(&[1]);
    let place_headings = if is_beside { [kernel_heading, "where"] } else { [""; 2] };
    table.row(screen.faint, ["", "threads", "in", "waiting on"].into_iter().chain(place_headings));
    for (index, site) in shown.iter().enumerate() {
        let (style, role) = match site.role {
            Role::Suspect => (screen.strong, "suspect"),
            Role::Victim => (Style::new(), "victim"),
            Role::Running => (Style::new(), ""),
        };
        let (kernel, width) = (&*kernels[index], widest(&offsets));
        let place = format!("{:width$}  {}", offsets[index], chains[index].fitted(chain_screen));
        let who = [role, &threads[index], &warps[index], &waits[index]];
        if is_beside {
            table.row(style, who.into_iter().chain([kernel, place.trim_start()]));
        } else {
            table.row(style, who);
            let place = format!("{kernel}  {}", place.trim_start());
            table.aside(format!("{INDENT}{}", paint(style, place.trim_start())));
        }
        for line in targets(site, most_targets, screen) {
            table.aside(wrapped(INDENT, &line, screen.faint, screen).trim_end().to_owned());
        }
    }
    let mut text = table.render("  ", screen);
    if !rest.is_empty() {
        let threads = rest.iter().fold(0u64, |sum, site| sum.saturating_add(site.threads));
        let (threads, sites) = (plural(threads, "thread"), plural(rest.len(), "more site"));
        let sentence = format!("and {threads} at {sites}, which {} lists", screen.json);
        text += &wrapped("  ", &sentence, Style::new(), screen);
    }
    text
}

/// What each of a site's blocks waits for, where that differs.
fn targets(site: &Site, most: usize, screen: Screen) -> Vec<String> {
    let line = |block: &BlockAwaits| {
        let parts = [block.address.map(|address| address.to_string()), Some(awaited_state(block))];
        let parts = Vec::from_iter(parts.into_iter().flatten().filter(|part| !part.is_empty()));
        let noun = if block.blocks.len() == 1 { "block" } else { "blocks" };
        format!("{noun} {}: {}", block.blocks.abridged(0), parts.join(", "))
    };
    let all = &site.awaits_by_block;
    // The line that counts the rest is one of them.
    let shown = if all.len() > most { &all[..most - 1] } else { all };
    let rest = shown.iter().fold(site.blocks, |rest, it| rest.saturating_sub(it.blocks.len()));
    let rest = (rest > 0 && !shown.is_empty())
        .then(|| format!("and {}; {} lists more", plural(rest, "other block"), screen.json));
    shown.iter().map(line).chain(rest).collect()
}

/// The first site's frames, which are the place to start reading, and then the others' lines.
pub fn source(summary: &Summary, screen: Screen) -> String {
    let shown = summary.sites.iter().take(MOST_SITES);
    let first = shown.clone().find_map(|site| {
        Some((site, locations(site).skip(leading(site)).find_map(|it| it.source.as_ref())?))
    });
    let Some((site, first)) = first else { return String::new() };
    let needed = |site| {
        let steps = chain(site, summary).steps.into_iter().filter(|step| step.is_needed);
        let style = Style::new();
        steps.filter_map(move |it| {
            Some(Row { frame: it.frame?, basis: it.basis, style, is_lead: true })
        })
    };
    let mut own = frames::rows_of(first, first.lead(), screen);
    if first.user_frame.is_none() {
        // The table has the rest of a library's chain.
        own.retain(|row| row.is_lead || needed(site).any(|it| it.frame == row.frame));
    }
    let mut seen = HashSet::<_>::from_iter(own.iter().map(|it| (&it.frame.file, it.frame.line)));
    let others = shown.flat_map(needed);
    let others = Vec::from_iter(others.filter(|Row { frame, .. }| {
        !source_text(frame).is_empty() && seen.insert((&frame.file, frame.line))
    }));
    let text = frames::rows(&own, 0, screen) + &frames::basis_block(first, screen);
    if others.is_empty() { text } else { format!("{text}\n{}", frames::rows(&others, 0, screen)) }
}
