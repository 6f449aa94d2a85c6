//! Goes through every instruction of the functions that pass a query.

use std::sync::{Arc, mpsc};

use rayon::prelude::*;

use super::{Disassembly, Effort, Fetched, Found, Prepared, Resolver, reasons};
use crate::binary::FunctionRef;
use crate::io::cache::Cache;
use crate::io::threads::joined;
use crate::notes::{NoteCode, NoteKind, Remark, Told};
use crate::{Binary, Error, Location, Note, Offset, Query, Result};

/// Functions that are read together, and share one run of the disassembler.
const BATCH: usize = 16;

#[derive(Debug)]
pub struct WholeFunctions<'a> {
    pub resolver: &'a Resolver,
    pub binary: &'a Binary,
    pub query: &'a Query,
}

/// A function that is ready to be listed.
struct Ready<'a> {
    wanted: &'a FunctionRef,
    prepared: Arc<Prepared>,
    text: Option<Fetched>,
}

impl Ready<'_> {
    /// All of them, or those of the callee that the query names.
    fn offsets(&self) -> Vec<Offset> {
        let routine = self.wanted.routine();
        let is_wanted = |offset: &Offset| routine.is_none_or(|it| it.range.contains(offset));
        self.prepared.function.offsets().filter(is_wanted).collect()
    }
}

/// It is the whole query's failure, and so among the notes that are returned.
fn is_failed_rebuild(note: &Note) -> bool {
    NoteKind::of(note) == NoteKind::RebuildFailed
}

impl WholeFunctions<'_> {
    /// Gives `visit` a location for each instruction, one function at a time. Returns the notes on
    /// what it could not give.
    pub fn locate<E: From<Error>>(
        &self,
        mut visit: impl FnMut(Vec<Location>) -> Result<(), E>,
    ) -> Result<Vec<Note>, E> {
        self.for_each_batch(self.resolver.select(self.binary, self.query)?, |batch| {
            batch.iter().try_for_each(|ready| {
                let locate = |offset| ready.prepared.location(offset, 0, ready.text.as_ref());
                visit(ready.offsets().into_iter().map(locate).collect())
            })
        })
    }

    /// The same for a listing. `render` runs on several functions at once, and `visit` in order.
    /// An obstacle that several functions meet is noted under the first.
    pub fn render<E: From<Error>>(
        &self,
        render: impl Fn(&Disassembly) -> String + Sync,
        mut visit: impl FnMut(String) -> Result<(), E>,
    ) -> Result<Vec<Note>, E> {
        let found = self.resolver.select(self.binary, self.query)?;
        let list = |(it, repeats): (&Ready, Vec<&Note>)| {
            let mut function = it.prepared.disassembly(&it.offsets(), it.text.as_ref());
            for location in &mut function.locations {
                location.notes.retain(|note| !repeats.contains(&note) && !is_failed_rebuild(note));
            }
            render(&function)
        };
        // On a thread of its own, so that the pool has work while `visit` writes.
        std::thread::scope(|scope| {
            let (sender, batches) = mpsc::sync_channel::<Vec<String>>(0);
            let renderer = scope.spawn(move || {
                let mut told = Told::default();
                self.for_each_batch(found, |batch| {
                    let notes = batch.iter().map(|it| &it.prepared.notes);
                    let repeats =
                        notes.map(|all| all.iter().filter(|it| told.repeats(it)).collect());
                    let repeats: Vec<_> = repeats.collect();
                    sender.send(batch.par_iter().zip(repeats).map(list).collect())
                })
            });
            batches.into_iter().flatten().try_for_each(&mut visit)?;
            Ok(joined(renderer).expect("every batch was received"))
        })
    }

    /// The next batch is prepared while `visit` has this one.
    fn for_each_batch<E>(
        &self,
        Found { selection, mut notes, .. }: Found,
        mut visit: impl FnMut(&[Ready]) -> Result<(), E>,
    ) -> Result<Vec<Note>, E> {
        let effort = match Effort::for_functions(selection.functions.len()) {
            Effort::Survey => Effort::Once,
            effort => effort,
        };
        std::thread::scope(|scope| {
            let (sender, batches) = mpsc::sync_channel(0);
            let mut wanted = selection.functions.chunks(BATCH);
            let notes = &mut notes;
            scope
                .spawn(move || wanted.all(|it| sender.send(self.ready(it, effort, notes)).is_ok()));
            batches.into_iter().try_for_each(|batch| visit(&batch))
        })?;
        Ok(notes)
    }

    fn ready<'a>(
        &self,
        batch: &'a [FunctionRef],
        effort: Effort,
        notes: &mut Vec<Note>,
    ) -> Vec<Ready<'a>> {
        let (mut readable, mut starts) = (Vec::new(), Vec::new());
        for (wanted, prepared) in batch.iter().zip(self.prepare(batch, effort)) {
            match prepared {
                Ok(prepared) if prepared.function.offsets().next().is_some() => {
                    let failures = prepared.notes.iter().filter(|it| is_failed_rebuild(it));
                    notes.extend(
                        failures.filter(|it| !notes.contains(it)).cloned().collect::<Vec<_>>(),
                    );
                    readable.push(wanted);
                    starts.push((prepared, Offset(0)));
                }
                Ok(_) => {
                    let unknown = Remark::UnknownInstructions(reasons::extent(wanted));
                    notes.push(self.resolver.note(unknown));
                }
                Err(error) => notes.push(NoteKind::Damaged.note(error)),
            }
        }
        let texts = self.resolver.tool_text.around(&starts, usize::MAX);
        let all = readable.into_iter().zip(starts).zip(texts);
        all.map(|((wanted, (prepared, _)), text)| Ready { wanted, prepared, text }).collect()
    }

    /// Recovery waits on tools and locks, so only the reading of functions runs on the pool.
    fn prepare(&self, batch: &[FunctionRef], effort: Effort) -> Vec<Result<Arc<Prepared>>> {
        let Self { resolver, binary, .. } = self;
        if effort != Effort::Once {
            return batch.iter().map(|it| resolver.prepare_with(binary, it, effort)).collect();
        }
        let read = |wanted| binary.function(wanted, &Cache::default());
        let mut functions = Vec::new();
        for image in batch.chunk_by(|a, b| a.entry == b.entry) {
            // The first two load the image, which the others would each do again.
            let (first, rest) = image.split_at(image.len().min(2));
            functions.extend(first.iter().map(read));
            functions.par_extend(rest.par_iter().map(read));
        }
        let recover = |(wanted, function): (_, Result<_>)| {
            Ok(resolver.recover(binary, wanted, function?, effort))
        };
        batch.iter().zip(functions).map(recover).collect()
    }
}
