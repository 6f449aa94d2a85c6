//! Pairs the target's routines with the reference's, and makes a graph of each side.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use pcmap_sass::listing;

use super::graph::{Graph, from_ptx, from_sass};
use super::origins::{Origin, Origins};
use crate::formats::ptx;
use crate::function::{Function, SourceTable, is_compiler_made};
use crate::names::{build_independent, callee_of};
use crate::notes::Refusal;
use crate::{Basis, Offset};

/// A line's number, or 0 for none, and its text.
pub type PtxLine<'a> = (u32, Option<&'a str>);

/// One routine and its counterpart. Neither graph is empty.
#[derive(Debug)]
pub struct RoutinePair<'a> {
    /// Where each of the target's nodes is, and then where they end.
    offsets: Vec<Offset>,
    pub target: Graph,
    pub reference: Graph,
    /// For each reference node.
    pub origins: Vec<Option<Origin>>,
    pub ptx_lines: Vec<PtxLine<'a>>,
}

#[derive(Debug)]
pub struct Task<'a> {
    /// By start.
    pub pairs: Vec<RoutinePair<'a>>,
    /// The files and chains that origins refer to. It has no rows.
    pub table: SourceTable,
    pub ptx_file: Option<&'a str>,
}

impl RoutinePair<'_> {
    pub fn offset_of(&self, row: u32) -> Offset {
        self.offsets[row as usize]
    }
}

impl<'a> Task<'a> {
    pub fn is_ptx(&self) -> bool {
        self.table.basis == Basis::AlignedPtx
    }

    pub fn with_sass(target: &Function, twin: &'a Function) -> Result<Self, Refusal> {
        let theirs: HashMap<_, _> = bodies(twin)?.into_iter().collect();
        if twin.source.is_none() && twin.ptx.is_none() {
            return Err(Refusal::NoLines);
        }
        let mut origins = Origins::new(Basis::AlignedSass);
        if let Some(source) = &twin.source {
            origins.table.origin.clone_from(&source.origin);
            origins.table.written = source.written;
            origins.table.files.clone_from(&source.files);
        }
        let mut by_chain = HashMap::new();
        let mut pairs = Vec::new();
        for (callee, range) in bodies(target)? {
            let Some(their_range) = theirs.get(&callee) else { continue };
            let (target, offsets) = graph_of(target, &range);
            let (reference, their_offsets) = graph_of(twin, their_range);
            let their_offsets = their_offsets.into_iter().take(reference.nodes.len());
            let origin_at = |offset| {
                let source = twin.source.as_ref()?;
                let chain = source.candidates_at(offset).first()?.chain;
                let frames = source.chains.get(chain as usize)?;
                *by_chain.entry(chain).or_insert_with(|| origins.add(frames.clone()))
            };
            let ptx_line_at = |offset| {
                let row = twin.ptx.as_ref().and_then(|table| table.row_at(offset));
                row.map_or((0, None), |row| (row.line, row.text.as_deref()))
            };
            pairs.push(RoutinePair {
                offsets,
                target,
                reference,
                origins: their_offsets.clone().map(origin_at).collect(),
                ptx_lines: their_offsets.map(ptx_line_at).collect(),
            });
        }
        Self::new(pairs, origins, twin.ptx.as_ref().map(|table| table.file.as_str()))
    }

    pub fn with_ptx(
        target: &Function,
        module: &'a ptx::Module,
        name: &str,
        file: &'a str,
    ) -> Result<Self, Refusal> {
        let ours = bodies(target)?;
        let main = module.function(name).ok_or_else(|| Refusal::NotInPtx(name.to_owned()))?;
        let callees = module.functions.iter().filter(|function| !function.is_kernel);
        let callees: HashMap<&str, _> = callees.map(|callee| (&*callee.name, callee)).collect();
        let by_stable_name: HashMap<_, _> = (module.functions.iter())
            .filter(|function| ours.len() > 1 && !function.is_kernel)
            .map(|callee| (build_independent(&callee.name), callee))
            .collect();
        // A callee that the target neither holds nor is linked to was inlined by ptxas.
        let linked: HashSet<_> = target.relocations.iter().map(|entry| &entry.symbol).collect();
        let mut called: HashSet<_> =
            linked.into_iter().map(|name| build_independent(name)).collect();
        called.extend(ours.iter().filter_map(|(callee, _)| callee.clone()));
        let inlined = |name: &str| {
            callees.get(name).copied().filter(|_| !called.contains(&build_independent(name)))
        };

        let mut origins = Origins::new(Basis::AlignedPtx);
        origins.table.origin = Some(file.to_owned());
        let mut pairs = Vec::new();
        for (callee, range) in &ours {
            let theirs =
                callee.as_ref().map_or(Some(main), |name| by_stable_name.get(name).copied());
            let Some(theirs) = theirs else { continue };
            let lowered = from_ptx::lower(theirs, &inlined);
            let line_of =
                |&(function, statement): &(&ptx::Function, Option<&'a ptx::Statement>)| {
                    statement
                        .map_or((function.line, None), |own| (own.line, Some(own.text.as_str())))
                };
            let (target, offsets) = graph_of(target, range);
            pairs.push(RoutinePair {
                offsets,
                target,
                reference: Graph::new(&lowered.operations),
                origins: origins.of_statements(module, &lowered),
                ptx_lines: lowered.statements.iter().map(line_of).collect(),
            });
        }
        Self::new(pairs, origins, Some(file))
    }

    fn new(
        mut pairs: Vec<RoutinePair<'a>>,
        origins: Origins,
        ptx_file: Option<&'a str>,
    ) -> Result<Self, Refusal> {
        pairs.retain(|pair| !pair.target.nodes.is_empty() && !pair.reference.nodes.is_empty());
        if pairs.is_empty() {
            return Err(Refusal::NothingToAlign);
        }
        Ok(Self { pairs, table: origins.table, ptx_file })
    }
}

/// With the offset of each node, and then the end of `range`.
fn graph_of(function: &Function, range: &Range<Offset>) -> (Graph, Vec<Offset>) {
    let from_sass::Lowered { operations, mut offsets } = from_sass::lower(function, range);
    offsets.push(range.end);
    (Graph::new(&operations), offsets)
}

/// A callee's name as every build spells it, or `None` for the function itself; and its code.
type Body = (Option<String>, Range<Offset>);

/// The code that has a source: no padding, and no routine that the compiler made up.
fn bodies(function: &Function) -> Result<Vec<Body>, Refusal> {
    let arch = function.arch();
    if arch.instruction_size() != Some(pcmap_sass::INSTRUCTION_SIZE) && function.listed.is_none() {
        return Err(Refusal::OldArchitecture(arch));
    }
    let padding =
        pcmap_sass::padding(arch, &function.code).unwrap_or(0) * pcmap_sass::INSTRUCTION_SIZE;
    let end = Offset(function.size().saturating_sub(padding));
    let rows = function.listed.as_ref().map_or(&[][..], |listed| &listed.rows);
    let end = rows.get(rows.len() - listing::padding(rows)).map_or(end, |row| row.offset);
    let first = function.routines.first().map(|routine| routine.range.start);
    let first = first.or_else(|| listing::first_callee(rows)).unwrap_or(end);
    let routines = function.routines.iter().map(|routine| {
        (&routine.name, Some(build_independent(callee_of(&routine.name))), routine.range.clone())
    });
    let (mut bodies, mut covered) = (Vec::new(), Offset(0));
    for (symbol, callee, range) in
        [(&function.name, None, Offset(0)..first)].into_iter().chain(routines)
    {
        let range = range.start.max(covered)..range.end.min(end);
        covered = covered.max(range.end);
        if !range.is_empty() && !is_compiler_made(symbol) {
            bodies.push((callee, range));
        }
    }
    Ok(bodies)
}
