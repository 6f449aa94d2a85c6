//! Saved cuda-gdb output, as a snapshot.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::mem::discriminant;

use pcmap_core::internal::text::{Line, LineReader, utf8_reader};
use pcmap_core::internal::{ErrorExt, limits};
use pcmap_core::{Error, ErrorKind, Result, VirtualPc};
use pcmap_logs::forms::Kernel;
use pcmap_logs::place::Clue;
use pcmap_logs::record::Thread;

use super::thread_rows::Warps;
use super::transcript::{Exception, ListedWarp, Transcript};
use super::{Block, Bundle, BundleRange, Device, Fault, FaultKind, Launch, Snapshot};
use crate::notes::{Gap, Remark};

const FIRST_SWEEP: usize = 1 << 16;

/// In a log, anything may pass for a process's prefix, so those with nothing to show are swept out.
#[derive(Default)]
struct Processes {
    by_prefix: BTreeMap<String, Transcript>,
    left_by_last_sweep: usize,
}

impl Processes {
    fn read_line(&mut self, line: Line) {
        self.by_prefix.entry(line.process).or_default().read_line(&line.text);
        // Waiting for twice as many keeps a very large job's time linear.
        if self.by_prefix.len() > FIRST_SWEEP.max(2 * self.left_by_last_sweep) {
            self.by_prefix
                .retain(|_, transcript| transcript.has_table() || !transcript.kernels.is_empty());
            self.left_by_last_sweep = self.by_prefix.len();
        }
    }
}

/// One snapshot for each process that has a table, with that process's prefix.
pub fn of_transcript(input: impl Read) -> Result<Vec<(String, Snapshot)>> {
    let mut processes = Processes::default();
    for line in LineReader::new(utf8_reader(input)) {
        let line = line.map_err(|cause| Error::io("reading it", &cause))?;
        limits::check("the number of lines", line.number, limits::DUMP_ROWS)?;
        if line.is_cut && processes.by_prefix.is_empty() {
            break;
        }
        processes.read_line(line);
    }
    let mut by_process = processes.by_prefix;
    by_process.retain(|_, transcript| transcript.has_table());
    if by_process.is_empty() {
        let message = "it is neither a GPU core dump nor cuda-gdb output with a table of threads, nor a summary.\n\
            In cuda-gdb, save the output of `info cuda kernels`, `info cuda threads kernel any` and `x/i $pc`.";
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    let mut room = limits::DUMP_ROWS;
    let snapshots =
        by_process.into_iter().map(|(process, text)| Ok((process, snapshot(text, &mut room)?)));
    snapshots.collect()
}

/// gdb's log leaves the commands out, so a filter may show only in what is missing.
fn lacks_known_threads(kernel: &Kernel, focus: Option<Thread>, warps: &Warps) -> bool {
    let blocks: BTreeSet<_> = warps.by_position.keys().map(|(block, _)| block).collect();
    kernel.sms.is_some_and(|sms| blocks.len() < sms as usize)
        || focus.is_some_and(|thread| pc_in(warps, thread).is_none())
}

fn pc_in(warps: &Warps, thread: Thread) -> Option<VirtualPc> {
    let (block, warp, lane) = warps.position(thread.block, thread.thread);
    warps.by_position.get(&(block, warp))?.pc_of(lane)
}

fn snapshot(mut transcript: Transcript, room: &mut u64) -> Result<Snapshot> {
    let mut snapshot = Snapshot { is_complete: true, ..Snapshot::default() };
    let mut warp_rows: BTreeMap<u32, Vec<&ListedWarp>> = BTreeMap::new();
    for row in &transcript.warps.rows {
        warp_rows.entry(row.warp.first_active.kernel).or_default().push(row);
        transcript.kernels.entry(row.warp.first_active.kernel).or_default().device = row.device;
    }
    for &number in transcript.threads.keys() {
        transcript.kernels.entry(number).or_default();
    }
    let mut listed: BTreeMap<u32, Warps> = BTreeMap::new();
    for (&number, kernel) in &transcript.kernels {
        let threads = transcript.threads.get(&number);
        let rows = warp_rows.get(&number).map_or(&[][..], Vec::as_slice);
        let warps = Warps::of(kernel, threads.map_or(&[], |table| &table.rows), rows, room)?;
        if warps.by_position.is_empty() && !kernel.is_pending {
            snapshot.notes.extend((!transcript.is_idle).then_some(Remark::UnlistedKernel(number)));
            continue;
        }
        let focus = transcript.thread_in_focus().filter(|thread| thread.kernel == number);
        let gap = match threads {
            _ if !warps.is_consistent => Some(Gap::InconsistentRows),
            Some(table) => (table.is_partial || lacks_known_threads(kernel, focus, &warps))
                .then_some(Gap::PartialThreads),
            None if rows.is_empty() => None,
            None => (transcript.warps.is_partial || !shows_all_sms(kernel, rows))
                .then_some(Gap::PartialWarps),
        };
        if let Some(gap) = gap {
            snapshot.is_complete = false;
            snapshot.note(Remark::PartialTranscript(gap));
        }
        if threads.map_or(transcript.warps.is_repeat, |table| table.is_repeat) {
            snapshot.note(Remark::RepeatedListing);
        }
        if kernel.grid_dim.is_none() {
            snapshot.note(Remark::NoLaunch);
        }
        listed.insert(number, warps);
    }

    let pc_of = |thread: Thread| pc_in(listed.get(&thread.kernel)?, thread);
    snapshot.clues = std::mem::take(&mut transcript.clues);
    for answers in transcript.symbols_of_focus.chunk_by(|a, b| a.0 == b.0) {
        // Different answers under one focus are about other addresses, and none can be trusted.
        let (focus, symbol) = answers[0].clone();
        let address = focus
            .map_or(transcript.marked_pc, pc_of)
            .filter(|_| answers.iter().all(|a| *a == answers[0]));
        snapshot.clues.extend(address.map(|address| Clue::symbolic(address.0, symbol)));
    }
    if let Some(Exception { error_pc: Some(pc), symbol, name, .. }) = &transcript.exception {
        let named = symbol.clone().map(|symbol| Clue::symbolic(pc.0, symbol)).unwrap_or_default();
        let exception = name.as_deref().and_then(pcmap_sass::Exception::named);
        snapshot.clues.push(Clue { pc: pc.0, exception, ..named });
    }
    snapshot.lines = std::mem::take(&mut transcript.lines);
    snapshot.image_files = std::mem::take(&mut transcript.image_files);
    snapshot.devices = std::mem::take(&mut transcript.devices).into_values().collect();

    let faulted = transcript.exception.as_ref().and_then(|exception| exception.thread);
    for (&number, warps) in &listed {
        let faulted = faulted.filter(|thread| thread.kernel == number);
        snapshot.add_launch(&transcript.kernels[&number], warps, faulted);
    }
    if let Some(exception) = transcript.exception {
        let kernel = faulted.and_then(|thread| transcript.kernels.get(&thread.kernel));
        let device = snapshot.device(kernel.map_or(0, |kernel| kernel.device));
        if exception.is_stop && exception.name.is_none() {
            let stopped = snapshot.bundles.iter().find(|bundle| bundle.fault.is_some());
            let fault = stopped.map(|bundle| Fault::stop(device, exception.error_pc.or(bundle.pc)));
            snapshot.faults.extend(fault);
        } else {
            let (error_pc, name) = (exception.error_pc, exception.name);
            let kind = name.as_deref().map_or(FaultKind::Other, kind_of_exception);
            let exception = name.unwrap_or_else(|| "unknown exception".into());
            snapshot.faults.push(Fault { device, exception, error_pc, sm: None, kind });
        }
    }
    if snapshot.bundles.iter().any(|bundle| bundle.pc.is_none()) {
        snapshot.note(Remark::HiddenLanes);
    }
    Ok(snapshot)
}

/// By cuda-gdb's name for it, such as "Warp Assert" or "Warp Misaligned Address", in lower case.
fn kind_of_exception(name: &str) -> FaultKind {
    let kind = |word| match word {
        "assert" => Some(FaultKind::Assertion),
        "instruction" => Some(FaultKind::BadInstruction),
        "misaligned" => Some(FaultKind::Misaligned),
        "address" => Some(FaultKind::BadAddress),
        _ => None,
    };
    name.split(' ').find_map(kind).unwrap_or(FaultKind::Other)
}

/// Without `sm any`, cuda-gdb lists only the SM in focus.
fn shows_all_sms(kernel: &Kernel, rows: &[&ListedWarp]) -> bool {
    let sms = rows.iter().map(|row| row.sm).collect::<BTreeSet<_>>().len();
    kernel.sms.map_or(sms > 1, |all| sms >= all as usize)
}

impl Snapshot {
    /// One of each kind.
    fn note(&mut self, remark: Remark) {
        if self.notes.iter().all(|other| discriminant(other) != discriminant(&remark)) {
            self.notes.push(remark);
        }
    }

    /// Its index, once it has been added if need be.
    fn device(&mut self, id: u32) -> usize {
        self.devices.iter().position(|device| device.id == id).unwrap_or_else(|| {
            self.devices.push(Device { id, ..Device::default() });
            self.devices.len() - 1
        })
    }

    fn add_launch(&mut self, kernel: &Kernel, warps: &Warps, faulted: Option<Thread>) {
        let (launch, device) = (self.launches.len(), self.device(kernel.device));
        let Kernel { grid: id, name, grid_dim, block_dim, sms, .. } = kernel.clone();
        self.launches.push(Launch {
            device,
            id,
            name,
            grid_dim,
            block_dim,
            sms,
            ..Launch::default()
        });
        let faulted = faulted.map(|thread| warps.position(thread.block, thread.thread));
        for (&(number, position), warp) in
            warps.by_position.iter().filter(|(_, warp)| !warp.lanes.is_empty())
        {
            let first = self.bundles.next_idx();
            if self.blocks.last().is_none_or(|last| (last.launch, last.number) != (launch, number))
            {
                let index = warps.block_index(number);
                self.blocks.push(Block {
                    launch,
                    index,
                    number,
                    sm: warp.sm,
                    bundles: BundleRange { start: first, end: first },
                });
            }
            let block = self.blocks.len() - 1;
            for &(pc, lanes) in &warp.lanes {
                // cuda-gdb names one thread. The lanes beside it ran the same instruction.
                let has_faulted = faulted
                    .is_some_and(|at| (at.0, at.1) == (number, position) && lanes >> at.2 & 1 == 1);
                let fault = has_faulted.then_some(0);
                self.bundles.push(Bundle {
                    block,
                    warp: position,
                    slot: warp.slot,
                    lanes,
                    pc,
                    fault,
                    ..Bundle::default()
                });
            }
            self.bundles.raw[first.index()..].sort_by_key(Bundle::first_thread);
            self.blocks[block].bundles.end = self.bundles.next_idx();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sweeps_keep_every_table_and_grow_rarer() {
        let (mut processes, mut sweeps) = (Processes::default(), 0);
        for rank in 0..2 * FIRST_SWEEP {
            for text in [format!("[rank{rank}]: No CUDA threads."), format!("[job{rank}]: noise")] {
                let before = processes.by_prefix.len();
                processes.read_line(Line::new(1, &text));
                sweeps += usize::from(processes.by_prefix.len() <= before);
            }
            assert!(sweeps < 8, "by rank {rank}");
        }
        let tables = processes.by_prefix.values().filter(|transcript| transcript.has_table());
        assert_eq!((tables.count(), sweeps > 0), (2 * FIRST_SWEEP, true));
    }
}
