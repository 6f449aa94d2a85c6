//! Where a reference's nodes came from in the source.

use foldhash::HashMap;

use super::graph::from_ptx;
use crate::Basis;
use crate::formats::ptx;
use crate::function::{SourceFile, SourceTable, TableFrame};

/// Where a reference node came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    /// What the rounds choose among. In PTX each statement has its own, and in a twin each chain.
    pub key: u32,
    pub chain: u32,
    /// The node has no line of its own, so this is that of the node before it.
    pub is_inherited: bool,
}

/// Numbers chains as they are met.
#[derive(Debug)]
pub struct Origins {
    pub table: SourceTable,
    /// From the numbers of PTX's `.file` to indexes.
    ptx_files: HashMap<u32, u32>,
}

impl Origins {
    pub fn new(basis: Basis) -> Self {
        Self { table: SourceTable::new(basis), ptx_files: HashMap::default() }
    }

    pub fn add(&mut self, chain: Vec<TableFrame>) -> Option<Origin> {
        let number = self.table.chains.len() as u32;
        self.table.chains.push(Some(chain).filter(|chain| !chain.is_empty())?);
        Some(Origin { key: number, chain: number, is_inherited: false })
    }

    pub fn of_statements(
        &mut self,
        module: &ptx::Module,
        lowered: &from_ptx::Lowered,
    ) -> Vec<Option<Origin>> {
        let mut known = HashMap::default();
        let mut last: Option<Origin> = None;
        let origin_of = |&(function, statement): &(&ptx::Function, Option<&ptx::Statement>)| {
            last = match statement.map_or(function.position, |statement| statement.position) {
                Some(position) => *known.entry((position, function.line)).or_insert_with(|| {
                    let chain = self.ptx_chain(module, position, &function.name)?;
                    self.add(chain)
                }),
                None => last.map(|origin| Origin { is_inherited: true, ..origin }),
            };
            last
        };
        lowered.statements.iter().map(origin_of).collect()
    }

    /// `None` if it names a file that the PTX does not list.
    fn ptx_chain(
        &mut self,
        module: &ptx::Module,
        position: ptx::PositionId,
        outermost: &str,
    ) -> Option<Vec<TableFrame>> {
        let mut chain: Vec<TableFrame> = module.chain(position).collect();
        for frame in &mut chain {
            let file: &SourceFile = module.files.get(&frame.file)?;
            frame.file = *self.ptx_files.entry(frame.file).or_insert_with(|| {
                self.table.files.push(file.clone());
                self.table.files.len() as u32 - 1
            });
        }
        chain.last_mut()?.function = Some(outermost.into());
        Some(chain)
    }
}
