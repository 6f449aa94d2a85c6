//! The predicates and local memory of the lanes that have faulted. Their sections are found by a
//! second pass over the headers, which a dump without a fault never pays for.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use object::LittleEndian as LE;

use super::model::{Dump, Lane, LaneSections, Warp};
use super::sections::{HEADER_SIZE, Kind, for_each_header, section_at};

const PREDICATE_FILE_SIZE: u64 = 32 * 4;

/// Each part is empty if the dump lacks it.
#[derive(Clone, Debug, Default)]
pub struct LaneState {
    /// Both have a little-endian word for each register.
    pub registers: Vec<u8>,
    pub predicates: Vec<u8>,
    /// The addresses of its local memory.
    pub local_memory: Option<Range<u64>>,
}

impl Dump {
    /// By the number of each live lane of a warp that has faulted.
    pub fn lane_states(&self, warp: &Warp) -> HashMap<u32, LaneState> {
        let sections = self.faulted_lanes.get_or_init(|| self.find_lane_sections());
        let state = |lane: &Lane| {
            let row = self.row_of(lane)?;
            let predicates = sections.predicates.get(&row);
            let predicates = predicates.and_then(|&it| self.read_up_to(it, PREDICATE_FILE_SIZE));
            let state = LaneState {
                registers: self.register_file(lane).unwrap_or_default(),
                predicates: predicates.unwrap_or_default(),
                local_memory: sections.local_memory.get(&row).cloned(),
            };
            Some((lane.number, state))
        };
        self.lanes(warp).filter_map(state).collect()
    }

    fn row_of(&self, lane: &Lane) -> Option<(u32, u32)> {
        section_at(&self.headers, lane.registers?).ok().map(|it| (it.link, it.row))
    }

    fn find_lane_sections(&self) -> LaneSections {
        let faulted = self.warps.iter().filter(|warp| self.has_faulted(warp));
        let rows = faulted.filter_map(|warp| self.lanes(warp).find_map(|lane| self.row_of(lane)));
        let tables: HashSet<u32> = rows.map(|(table, _)| table).collect();
        let (mut found, all) = (LaneSections::default(), 0..self.headers.len() / HEADER_SIZE);
        let read = for_each_header(&self.headers, all, |kind, section, header| {
            let row = (section.link, section.row);
            match kind {
                Some(Kind::Predicates) if tables.contains(&section.link) => {
                    found.predicates.insert(row, section.extent());
                }
                Some(Kind::LocalMemory) if tables.contains(&section.link) => {
                    let start = header.sh_addr.get(LE);
                    found.local_memory.insert(row, start..start.saturating_add(section.size));
                }
                _ => {}
            }
        });
        read.map(|()| found).unwrap_or_default()
    }
}
