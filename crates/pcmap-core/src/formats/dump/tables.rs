//! Parses a dump's tables from the top down: devices, SMs, blocks, warps, lanes.

use std::collections::HashMap;
use std::ops::Range;

use bytes::Buf;
use rayon::prelude::*;

use super::model::{Block, Device, Dump, Exception, Grid, Lane, Module, Sm, Warp};
use super::sections::{Batches, Extent, Index, Kind, Section, Unpacked};
use super::{Entry, salvage};
use crate::{Error, Result, VirtualPc, limits};

const GRID_PENDING: u32 = 1;
/// Bytes of a lane's entry that are read. Every driver writes more.
const LANE_FIELDS: usize = 40;
const LANE_TABLES_A_TASK: usize = 256;

/// The entries of all tables of one kind.
struct Level<T> {
    items: Vec<T>,
    rows: Rows,
}

/// Where each table's entries are in its [`Level`], by section.
struct Rows(Vec<(u32, Range<usize>)>);

impl Rows {
    fn parent_of(&self, child: &Section) -> Option<usize> {
        let table = self.0.binary_search_by_key(&child.link, |table| table.0).ok()?;
        self.0[table].1.clone().nth(child.row as usize)
    }
}

struct Reader<'a> {
    index: &'a Index,
    problems: Vec<Error>,
    has_all_threads: bool,
}

pub fn read(file: &Unpacked) -> Result<Dump> {
    let index = Index::read(file, |_| true)?;
    let mut reader = Reader {
        index: &index,
        problems: index.problems.clone(),
        has_all_threads: index.has_all_threads,
    };

    let mut devices = reader.level(Kind::Devices, None, |entry, _| device(entry, &index))?;
    if devices.items.is_empty() && reader.problems.is_empty() {
        return Err(Error::damaged("the dump has no device table"));
    }
    let modules = reader.modules(&mut devices)?;
    let grids = reader.grids(&devices.rows, &modules)?;
    let sms = reader.level(Kind::Sms, Some(&devices.rows), sm)?;
    let grid_by_id: HashMap<(usize, u64), usize> =
        grids.iter().enumerate().map(|(at, grid)| ((grid.device, grid.id), at)).collect();
    let mut blocks = reader.level(Kind::Blocks, Some(&sms.rows), |entry, sm| {
        let grid = grid_by_id.get(&(sms.items[sm].device, entry.u64(0)?)).copied();
        let index = entry.xyz(8)?;
        Some(Block { sm, grid, index, shared: Extent::default(), declared_shared_size: None })
    })?;
    reader.attach(Kind::SharedMemory, &mut blocks, |block| &mut block.shared);
    let mut warps = reader.level(Kind::Warps, Some(&blocks.rows), |entry, block| {
        let size = &mut blocks.items[block].declared_shared_size;
        *size = size.or(entry.u32(40).filter(|&size| size != 0));
        warp(entry, block)
    })?;
    reader.attach(Kind::UniformRegisters, &mut warps, |warp| &mut warp.uniform_registers);
    let mut lanes = reader.lanes(&mut warps)?;
    let stacks = reader.stacks(&mut lanes)?;

    let Reader { problems, has_all_threads, .. } = reader;
    let Index { span, headers, mut memory, .. } = index;
    memory.sort_unstable_by_key(|&(address, _)| address);
    let mut dump = Dump {
        devices: devices.items,
        modules,
        grids,
        sms: sms.items,
        blocks: blocks.items,
        warps: warps.items,
        lanes: lanes.items,
        stacks,
        has_all_threads,
        problems,
        memory,
        span,
        headers,
        faulted_lanes: Default::default(),
    };
    report_unlisted_threads(&mut dump);
    Ok(dump)
}

impl Reader<'_> {
    /// Gives `visit` the entries of each sound table of a kind, with its parent's index.
    fn each_table(
        &mut self,
        kind: Kind,
        parents: Option<&Rows>,
        mut visit: impl FnMut(&Section, usize, &mut dyn Iterator<Item = Entry>) -> Option<()>,
    ) -> Result<()> {
        let mut batches = Batches::new(&self.index.span);
        self.each_section(kind, parents, |section, parent, next| {
            let bytes = batches.read(section, next)?;
            let mut entries = bytes.chunks_exact(section.entry_size as usize).map(Entry);
            Ok(visit(section, parent, &mut entries).is_some())
        })
    }

    /// The same with nothing read. `visit` also gets the tables that follow, and says whether this
    /// one is usable.
    fn each_section(
        &mut self,
        kind: Kind,
        parents: Option<&Rows>,
        mut visit: impl FnMut(&Section, usize, &[Section]) -> Result<bool>,
    ) -> Result<()> {
        let sections = self.index.of(kind);
        // Sound tables don't overlap, so together they are no larger than the file.
        let mut room = self.index.span.len();
        let mut sizes = limits::Tally::new("the size of the dump's tables", limits::DUMP_TABLES);
        let mut rows = limits::Tally::new("the number of rows in the dump", limits::DUMP_ROWS);
        let mut unusable = 0;
        for (at, section) in sections.iter().enumerate() {
            let Some(parent) = parents.map_or(Some(0), |rows| rows.parent_of(section)) else {
                // The loss of its parent is already reported.
                unusable += usize::from(self.problems.is_empty());
                continue;
            };
            let size = section.size_in(&self.index.span);
            if section.entry_size < 8 || size > room {
                unusable += 1;
                continue;
            }
            let mut count = || {
                sizes.add(size as usize)?;
                rows.add((size / u64::from(section.entry_size)) as usize)
            };
            if let Err(error) = count() {
                self.has_all_threads &= !kind.lists_threads();
                self.problems.push(error.within(format_args!("its {}s", kind.noun())));
                break;
            }
            room -= size;
            unusable += usize::from(!visit(section, parent, &sections[at + 1..])?);
        }
        if unusable > 0 {
            self.has_all_threads &= !kind.lists_threads();
            self.problems.push(Error::damaged(format!(
                "the dump is damaged: {unusable} of its {} {}s have a wrong size or no parent",
                sections.len(),
                kind.noun()
            )));
        }
        Ok(())
    }

    fn level<T>(
        &mut self,
        kind: Kind,
        parents: Option<&Rows>,
        mut parse: impl FnMut(Entry, usize) -> Option<T>,
    ) -> Result<Level<T>> {
        let mut level = Level { items: Vec::new(), rows: Rows(Vec::new()) };
        self.each_table(kind, parents, |section, parent, entries| {
            let first = level.items.len();
            for entry in entries {
                level.items.push(parse(entry, parent)?);
            }
            level.rows.0.push((section.index, first..level.items.len()));
            Some(())
        })?;
        Ok(level)
    }

    /// Notes where each parent's section of raw bytes is, without reading it.
    fn attach<T>(&self, kind: Kind, parents: &mut Level<T>, field: fn(&mut T) -> &mut Extent) {
        for section in self.index.of(kind) {
            if let Some(parent) = parents.rows.parent_of(section) {
                *field(&mut parents.items[parent]) = section.extent();
            }
        }
    }

    fn modules(&mut self, devices: &mut Level<Device>) -> Result<Vec<Module>> {
        let contexts = self.level(Kind::Contexts, Some(&devices.rows), |entry, device| {
            devices.items[device].shared_windows.extend(entry.u64(8).filter(|&start| start != 0));
            devices.items[device].local_windows.extend(entry.u64(16).filter(|&start| start != 0));
            Some(device)
        })?;
        let Level { items: mut modules, rows } =
            self.level(Kind::Modules, Some(&contexts.rows), |entry, context| {
                let device = Some(contexts.items[context]);
                Some(Module { device, handle: entry.u64(0)?, image: None, is_relocated: false })
            })?;
        let orphan = |image, is_relocated| Module { device: None, handle: 0, image, is_relocated };
        for ((link, row), (image, is_relocated)) in self.index.images() {
            let place = Section { offset: 0, size: 0, index: 0, link, row, entry_size: 0 };
            match rows.parent_of(&place) {
                Some(at) => {
                    modules[at] = Module { image: Some(image), is_relocated, ..modules[at] }
                }
                None => modules.push(orphan(Some(image), is_relocated)),
            }
        }
        if !self.index.has_all_headers && modules.iter().all(|module| module.image.is_none()) {
            for image in salvage::images(&self.index.span)? {
                let is_relocated = salvage::is_relocated(&image);
                modules.push(orphan(Some(image), is_relocated));
            }
        }
        Ok(modules)
    }

    fn grids(&mut self, devices: &Rows, modules: &[Module]) -> Result<Vec<Grid>> {
        let module_by_handle: HashMap<(Option<usize>, u64), usize> = modules
            .iter()
            .enumerate()
            .map(|(at, module)| ((module.device, module.handle), at))
            .collect();
        let mut grids = self.level(Kind::Grids, Some(devices), |entry, device| {
            Some(Grid {
                device,
                id: entry.u64(0)?,
                entry: VirtualPc(entry.u64(24)?),
                module: module_by_handle.get(&(Some(device), entry.u64(32)?)).copied(),
                is_pending: entry.u32(64)? == GRID_PENDING,
                registers: entry.u32(68)?,
                grid_dim: entry.xyz(72)?,
                block_dim: entry.xyz(84)?,
                cluster_dim: entry.xyz(104).filter(|size| !size.contains(&0)),
                parameters: Extent::default(),
                constant_banks: Vec::new(),
            })
        })?;
        self.attach(Kind::Parameters, &mut grids, |grid| &mut grid.parameters);
        let banks = self.level(Kind::ConstantBanks, Some(&grids.rows), |entry, grid| {
            Some((grid, (entry.u32(12)?, entry.u64(0)?, entry.u32(8)?)))
        })?;
        for (grid, bank) in banks.items {
            grids.items[grid].constant_banks.push(bank);
        }
        Ok(grids.items)
    }

    /// Lanes are most of a dump. Each table is given its place first, so that all can be read at once.
    fn lanes(&mut self, warps: &mut Level<Warp>) -> Result<Level<Lane>> {
        let index = self.index;
        let (mut tables, mut rows, mut total) = (Vec::new(), Vec::new(), 0);
        self.each_section(Kind::Lanes, Some(&warps.rows), |table, warp, _| {
            let count = (table.size_in(&index.span) / u64::from(table.entry_size)) as usize;
            let is_usable = count == 0 || table.entry_size as usize >= LANE_FIELDS;
            if is_usable {
                let lanes = &mut warps.items[warp].lanes;
                if count > 0 {
                    *lanes = if lanes.end == total { lanes.start } else { total }..total + count;
                }
                tables.push(*table);
                rows.push((table.index, total..total + count));
                total += count;
            }
            Ok(is_usable)
        })?;

        let mut items: Vec<Lane> = rayon::iter::repeat_n(lane(&[0; LANE_FIELDS]), total).collect();
        let mut rest = &mut items[..];
        let parts = rows.chunks(LANE_TABLES_A_TASK).map(|rows| {
            let count = rows.iter().map(|(_, lanes)| lanes.len()).sum();
            rest.split_off_mut(..count).expect("the counts add up to the total")
        });
        let tasks: Vec<_> = tables.chunks(LANE_TABLES_A_TASK).zip(parts).collect();
        tasks.into_par_iter().try_for_each(|(tables, lanes)| read_lanes(index, tables, lanes))?;
        Ok(Level { items, rows: Rows(rows) })
    }

    fn stacks(&mut self, lanes: &mut Level<Lane>) -> Result<Vec<Vec<VirtualPc>>> {
        let mut stacks = vec![Vec::new()];
        let mut numbers: HashMap<Vec<VirtualPc>, u32> = HashMap::from([(Vec::new(), 0)]);
        let (mut frames, mut stack, mut latest) = (Vec::new(), Vec::new(), 0);
        self.each_table(Kind::Backtrace, Some(&lanes.rows), |_, lane, entries| {
            let lane = &mut lanes.items[lane];
            frames.clear();
            for entry in entries.take(limits::INLINE_DEPTH as usize) {
                frames.push((entry.u32(16)?, VirtualPc(entry.u64(8)?)));
            }
            frames.sort_by_key(|&(level, _)| level);
            stack.clear();
            stack.extend(frames.iter().take(lane.call_depth as usize).map(|&(_, address)| address));
            // Neighbouring lanes nearly always share a stack, which saves the hash.
            if stacks[latest as usize] != stack {
                latest = *numbers.entry(stack.clone()).or_insert_with(|| {
                    stacks.push(stack.clone());
                    stacks.len() as u32 - 1
                });
            }
            lane.stack = latest;
            Some(())
        })?;
        Ok(stacks)
    }
}

/// Fills `rest`, which has room for just the entries of these tables.
fn read_lanes(index: &Index, tables: &[Section], mut rest: &mut [Lane]) -> Result<()> {
    let mut batches = Batches::new(&index.span);
    for (at, table) in tables.iter().enumerate() {
        let entries =
            batches.read(table, &tables[at + 1..])?.chunks_exact(table.entry_size as usize);
        let lanes = rest.split_off_mut(..entries.len()).expect("its entries were counted");
        for (slot, entry) in lanes.iter_mut().zip(entries) {
            *slot = lane(entry.first_chunk().expect("its entries' size was checked"));
        }
        for (row, section) in index.register_files_of(table) {
            if let Some(lane) = lanes.get_mut(row as usize) {
                lane.registers = Some(section);
            }
        }
    }
    Ok(())
}

fn report_unlisted_threads(dump: &mut Dump) {
    let unlisted =
        |warp: &Warp| (warp.valid.count_ones() as usize).saturating_sub(dump.lanes(warp).count());
    let count: usize = dump.warps.iter().map(unlisted).sum();
    if count > 0 {
        dump.has_all_threads = false;
        dump.problems.push(Error::damaged(format!("the dump has no PC for {count} live threads")));
    }
}

fn device(entry: Entry, index: &Index) -> Option<Device> {
    let name = index.strings.as_ref().zip(entry.u64(0)).and_then(|(strings, at)| {
        let bytes = strings.clamped(at, 128).bytes().ok()?;
        Some(String::from_utf8_lossy(&bytes[..memchr::memchr(0, &bytes)?]).into_owned())
    });
    Some(Device {
        id: entry.u32(24)?,
        name: name.filter(|name| !name.is_empty()),
        arch: entry.u32(56)?.saturating_mul(10).saturating_add(entry.u32(60)?),
        sms: entry.u32(36)?,
        warps_per_sm: entry.u32(40)?,
        shared_windows: Vec::new(),
        local_windows: Vec::new(),
    })
}

fn sm(entry: Entry, device: usize) -> Option<Sm> {
    let has_error_pc = entry.u32(12).is_some_and(|is_valid| is_valid != 0);
    Some(Sm {
        device,
        id: entry.u32(0)?,
        exception: entry.u32(8).and_then(Exception::from_code),
        error_pc: entry.u64(16).filter(|_| has_error_pc).map(VirtualPc),
    })
}

fn warp(entry: Entry, block: usize) -> Option<Warp> {
    Some(Warp {
        block,
        id: entry.u32(8)?,
        valid: entry.u32(12)?,
        active: entry.u32(16)?,
        is_stopped: entry.u32(20)? != 0,
        error_pc: (entry.u32(24)? != 0).then_some(VirtualPc(entry.u64(0)?)),
        registers: entry.u32(32).filter(|&count| count != 0),
        lanes: 0..0,
        uniform_registers: Extent::default(),
    })
}

fn lane(fields: &[u8; LANE_FIELDS]) -> Lane {
    let word = |at: usize| (&fields[at..]).get_u32_le();
    Lane {
        pc: VirtualPc((&fields[..]).get_u64_le()),
        number: word(16),
        thread: [word(20), word(24), word(28)],
        exception: Exception::from_code(word(32)),
        stack: 0,
        call_depth: word(36),
        registers: None,
    }
}
