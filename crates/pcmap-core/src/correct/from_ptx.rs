//! Takes callers, and the lines of inline assembly, from the `.loc` lines of a function's own PTX.

use std::path::Path;

use foldhash::{HashMap, HashSet};
use pcmap_sass::waits;

use super::draft::Draft;
use crate::formats::ptx::{self, Module, PositionId, Statement};
use crate::function::{Doubt, Function, PtxTable, SourceTable, TableFrame};

/// The chance that a call which the `.loc` leaves open was told right.
const LIKELY_COPY: f32 = 0.8;
/// The same for an access whose `.loc` has no line, and which has that of its neighbour.
const NEIGHBOURS_LINE: f32 = 0.5;

#[derive(Debug)]
pub(crate) enum Verdict {
    Corrected(SourceTable),
    /// The statements are this code's, and the sources were edited in between. It has the PTX's lines.
    OtherLines(SourceTable),
    OtherCode,
}

/// What a PTX line holds.
#[derive(Clone, Copy)]
enum Held<'a> {
    Prologue(&'a ptx::Function),
    Statement(&'a Statement),
}

/// `name` is the function's in `module`.
pub(crate) fn with_ptx(function: &Function, module: &Module, name: &str) -> Verdict {
    let held = function.ptx.as_ref().and_then(|table| held_by_line(table, module, name));
    let Some((held, draft)) =
        held.zip(function.source.clone().map(|table| Draft::new(table, function)))
    else {
        return Verdict::OtherCode;
    };
    let mut chains = Chains { module, draft, files: HashMap::default(), known: HashMap::default() };
    let has_same_lines = chains.has_same_lines(&held);
    let mut carried = None;
    for index in 0..chains.draft.pieces.len() {
        let piece = &chains.draft.pieces[index];
        let Some((held, own)) = held.get(&piece.ptx_line).zip(piece.chain()) else { continue };
        match *held {
            Held::Statement(statement) if has_same_lines => {
                chains.correct(function, index, statement)
            }
            _ if has_same_lines => {}
            Held::Statement(Statement { position, .. })
            | Held::Prologue(ptx::Function { position, .. }) => {
                carried = position.and_then(|position| chains.of(position, own)).or(carried);
                let row = &mut chains.draft.pieces[index].row;
                *row = crate::function::SourceRow::empty(row.start);
                let rival = if let Held::Statement(it) = held { it.rival } else { None };
                if let Some(chain) = carried {
                    chains.take(index, chain, rival);
                }
            }
        }
    }
    chains.draft.correct_prologue();
    let table = SourceTable { has_loc_callers: true, ..chains.draft.finish() };
    if has_same_lines { Verdict::Corrected(table) } else { Verdict::OtherLines(table) }
}

fn function_at(module: &Module, line: u32) -> Option<&ptx::Function> {
    module.functions[..module.functions.partition_point(|it| it.line <= line)].last()
}

/// `None` unless the module has the table's statements, as far apart as the table has them.
fn held_by_line<'a>(
    table: &PtxTable,
    module: &'a Module,
    name: &str,
) -> Option<HashMap<u32, Held<'a>>> {
    let first = table.rows.first().filter(|_| table.basis.is_exact())?;
    let brace = module.function(name)?.line;
    // A banner before the text, or another kernel, moves all of it.
    let shift = if first.text.as_deref() == Some("{") { brace.wrapping_sub(first.line) } else { 0 };
    let (mut held, mut matched) = (HashMap::default(), 0);
    for row in table.rows.iter().filter(|row| row.line != 0) {
        let line = row.line.wrapping_add(shift);
        let function = function_at(module, line)?;
        let up_to =
            &function.statements[..function.statements.partition_point(|it| it.line <= line)];
        let mut on_it =
            up_to.iter().rev().take_while(|statement| statement.line == line).peekable();
        if on_it.peek().is_some() {
            let text = row.text.as_deref()?;
            on_it.any(|statement| text.contains(statement.opcode())).then_some(())?;
            matched += 1;
        }
        held.insert(row.line, up_to.last().map_or(Held::Prologue(function), Held::Statement));
    }
    // The rest are braces, and the later lines of a call.
    (2 * matched >= held.len()).then_some(held)
}

/// Turns the module's positions into chains of the draft.
struct Chains<'a> {
    module: &'a Module,
    draft: Draft,
    /// From the numbers of `.file` to the table's indexes.
    files: HashMap<u32, u32>,
    known: HashMap<PositionId, Option<u32>>,
}

impl Chains<'_> {
    /// Whether the table's lines are those of the `.loc`s. It may have them in the wrong places.
    fn has_same_lines(&self, held: &HashMap<u32, Held<'_>>) -> bool {
        let mut ours = HashSet::default();
        let (mut agreed, mut differed) = (0, 0);
        for piece in &self.draft.pieces {
            let Some((Held::Statement(statement), own)) =
                held.get(&piece.ptx_line).zip(piece.chain())
            else {
                continue;
            };
            if statement.position.is_none() {
                continue;
            }
            ours.insert(piece.row.recorded.unwrap_or(own));
            *(if self.agrees(piece, statement) { &mut agreed } else { &mut differed }) += 1;
        }
        // A caller that was left over may be that of a statement with no code.
        let functions = held.values().filter_map(|held| match held {
            Held::Prologue(function) => Some(function.line),
            Held::Statement(statement) => Some(function_at(self.module, statement.line)?.line),
        });
        let functions = functions.collect::<HashSet<_>>();
        let theirs: HashSet<_> = (self.module.functions.iter())
            .filter(|function| functions.contains(&function.line))
            .flat_map(|function| &function.statements)
            .flat_map(|statement| statement.position.into_iter().chain(statement.rival))
            .collect();
        let name = |frame: &TableFrame| Some(self.module.files.get(&frame.file)?.name());
        let theirs: HashSet<_> = (theirs.into_iter().flat_map(|it| self.module.chain(it)))
            .map(|frame| (name(&frame), frame.line))
            .collect();
        let table = &self.draft.table;
        let callers = ours.into_iter().flat_map(|chain| &self.draft.chain(chain)[1..]);
        let callers: HashSet<_> =
            callers.map(|it| (Some(table.files[it.file as usize].name()), it.line)).collect();
        // With `-G`, the `.loc` lines name no callers.
        let has_callers = held.values().any(|held| {
            matches!(held, Held::Statement(Statement { position: Some(it), .. }) if self.module.chain(*it).nth(1).is_some())
        });
        agreed > 0 && differed == 0 && (!has_callers || callers.is_subset(&theirs))
    }

    /// ptxas compares only line numbers, so it may have kept the file of the row before.
    fn agrees(&self, piece: &super::draft::Piece, statement: &Statement) -> bool {
        let line = statement.position.and_then(|it| self.module.chain(it).next()).map(|it| it.line);
        let mut ours = piece.row.candidates.iter().map(|it| it.chain).chain(piece.row.recorded);
        line.is_some_and(|line| {
            let lines = line..=line.saturating_add(statement.drift);
            ours.any(|chain| lines.contains(&self.draft.chain(chain)[0].line))
        })
    }

    fn correct(&mut self, function: &Function, index: usize, statement: &Statement) {
        let piece = &self.draft.pieces[index];
        let Some(own) = piece.chain() else { return };
        let Some(position) = statement.position else {
            let recorded = piece.row.recorded.unwrap_or(own);
            let is_access =
                function.decode(piece.row.start).is_some_and(|it| waits::is_access(&it));
            self.draft.set_exact(index, recorded);
            if is_access {
                self.draft.set_inferred(index, recorded, None, NEIGHBOURS_LINE);
            }
            return;
        };
        let (agrees, doubt) = (self.agrees(piece, statement), piece.row.doubt);
        let whole = piece.row.recorded.filter(|_| doubt == Some(Doubt::Callers)).unwrap_or(own);
        let Some(mut chain) = self.of(position, whole).filter(|_| agrees) else { return };
        // With `-G` the callers are in `.debug_info`, and not in the `.loc`.
        if let ([innermost], [ours, callers @ ..]) =
            (self.draft.chain(chain), self.draft.chain(own))
            && innermost.file == ours.file
            && (!callers.is_empty() || doubt == Some(Doubt::Callers))
        {
            if ours.line == innermost.line {
                return;
            }
            let frames = [TableFrame { line: innermost.line, ..ours.clone() }];
            chain = self.draft.add([&frames, callers].concat());
        }
        self.take(index, chain, statement.rival);
    }

    fn take(&mut self, index: usize, chain: u32, rival: Option<PositionId>) {
        self.draft.set_exact(index, chain);
        if let Some(rival) = rival {
            let rival = self.of(rival, chain);
            self.draft.set_inferred(index, chain, rival, LIKELY_COPY);
        }
    }

    /// The outermost frame is named as in the chain `like`.
    fn of(&mut self, position: PositionId, like: u32) -> Option<u32> {
        if let Some(&known) = self.known.get(&position) {
            return known;
        }
        let symbol = self.draft.chain(like).last()?.function.clone();
        let frames = self.module.chain(position).map(|frame| {
            // Triton names every frame after the kernel.
            let function = frame.function.filter(|name| Some(name) != symbol.as_ref());
            Some(TableFrame { file: self.file(frame.file)?, line: frame.line, function })
        });
        let chain = frames.collect::<Option<Vec<_>>>().map(|mut frames| {
            frames.iter_mut().rev().take(1).for_each(|frame| frame.function.clone_from(&symbol));
            self.draft.add(frames)
        });
        self.known.insert(position, chain);
        chain
    }

    /// The PTX may have been made in another folder, so the longest common end of the path counts.
    fn file(&mut self, number: u32) -> Option<u32> {
        let theirs = self.module.files.get(&number)?;
        let files = &mut self.draft.table.files;
        Some(*self.files.entry(number).or_insert_with(|| {
            let common = |path: &str| {
                let ends = Path::new(path).iter().rev().zip(Path::new(&theirs.path).iter().rev());
                ends.take_while(|(ours, theirs)| ours == theirs).count()
            };
            let best = files.iter().map(|file| common(&file.path)).zip(0..).max();
            let rivals = self.module.files.values().filter(|other| other.path != theirs.path);
            let needed = rivals.map(|other| common(&other.path)).max().unwrap_or(0);
            best.filter(|(length, _)| *length > needed).map(|(_, index)| index).unwrap_or_else(
                || {
                    files.push(theirs.clone());
                    files.len() as u32 - 1
                },
            )
        }))
    }
}
