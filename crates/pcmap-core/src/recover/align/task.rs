//! Pairs the target's routines with the reference's, and makes a graph of each side.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use pcmap_sass::listing;

use super::graph::{Graph, from_ptx, from_sass};
use super::origins::{Origin, Origins};
use crate::formats::ptx;
use crate::function::{Function, SourceTable, is_compiler_made};
use crate::io::threads;
use crate::names::{build_independent, callee_of};
use crate::notes::Refusal;
use crate::{Basis, Offset};

/// A line's number, or 0 for none, and its text.
pub type PtxLine<'a> = (u32, Option<&'a str>);

/// One routine and its counterpart. Neither graph is empty.
#[derive(Debug)]
pub struct RoutinePair<'a> {
    pub range: Range<Offset>,
    /// Where each of the target's nodes is.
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
    /// The two are kernels whose arguments differ in number or kind.
    pub has_other_arguments: bool,
}

impl RoutinePair<'_> {
    pub fn offset_of(&self, row: u32) -> Offset {
        self.offsets[row as usize]
    }

    /// The target's nodes by offset, without a device function's entry.
    pub fn rows_in_order(&self) -> &[u32] {
        match &self.target.by_place[..] {
            [entry, rest @ ..]
                if rest.first().is_some_and(|&it| self.offset_of(it) == self.offset_of(*entry)) =>
            {
                rest
            }
            all => all,
        }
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
            let ((target, offsets), (reference, their_offsets)) = threads::both(
                is_large(&range),
                || graph_of(target, &range),
                || graph_of(twin, their_range),
            );
            let their_offsets = their_offsets.into_iter();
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
                range,
                offsets,
                target,
                reference,
                origins: their_offsets.clone().map(origin_at).collect(),
                ptx_lines: their_offsets.map(ptx_line_at).collect(),
            });
        }
        let task = Self::new(pairs, origins, twin.ptx.as_ref().map(|table| table.file.as_str()))?;
        let sizes = target.argument_sizes().zip(twin.argument_sizes());
        Ok(Self {
            has_other_arguments: sizes.is_some_and(|(ours, theirs)| differ(ours, theirs)),
            ..task
        })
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
            let lower = || {
                let lowered = from_ptx::lower(module, theirs, target, &inlined);
                let origins = origins.of_statements(module, &lowered);
                (Graph::new(lowered.operations), lowered.statements, origins)
            };
            let ((reference, statements, origins), (target, offsets)) =
                threads::both(is_large(range), lower, || graph_of(target, range));
            let line_of =
                |&(function, statement): &(&ptx::Function, Option<&'a ptx::Statement>)| {
                    statement
                        .map_or((function.line, None), |own| (own.line, Some(own.text.as_str())))
                };
            pairs.push(RoutinePair {
                range: range.clone(),
                offsets,
                target,
                origins: (0..)
                    .zip(in_order_of(&reference, &origins))
                    .map(|(key, it)| Some(Origin { key, ..it? }))
                    .collect(),
                ptx_lines: in_order_of(&reference, &statements).iter().map(line_of).collect(),
                reference,
            });
        }
        let theirs = main.parameters.iter().map(|parameter| parameter.size);
        let has_other_arguments = target.argument_sizes().is_some_and(|ours| differ(ours, theirs));
        Ok(Self { has_other_arguments, ..Self::new(pairs, origins, Some(file))? })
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
        Ok(Self { pairs, table: origins.table, ptx_file, has_other_arguments: false })
    }
}

/// By the sizes of arguments. A structure's can change with the toolkit.
fn differ(ours: impl Iterator<Item = u32>, theirs: impl Iterator<Item = u32>) -> bool {
    let kind = |size: u32| size.min(16);
    ours.map(kind).ne(theirs.map(kind))
}

fn is_large(range: &Range<Offset>) -> bool {
    (range.end.0 - range.start.0) / pcmap_sass::INSTRUCTION_SIZE >= Graph::NODES_FOR_A_THREAD.into()
}

/// `items` are in the order of the code.
fn in_order_of<T: Copy>(graph: &Graph, items: &[T]) -> Vec<T> {
    graph.places.iter().map(|&place| items[place as usize]).collect()
}

/// With the offset of each node.
fn graph_of(function: &Function, range: &Range<Offset>) -> (Graph, Vec<Offset>) {
    let from_sass::Lowered { operations, offsets } = from_sass::lower(function, range);
    let graph = Graph::new(operations);
    let offsets = in_order_of(&graph, &offsets);
    (graph, offsets)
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
