//! A section of machine code, with its control flow and the definitions of its registers.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::OnceLock;

use index_vec::IndexVec;

use crate::flow::{BlockId, ControlFlow, Definitions, Exit, Index, Indexed, Position, Step};
use crate::{Decoded, Flow, INSTRUCTION_SIZE, Offset, Register, Sm, decode_all};

/// What a cubin says about a section's code.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    /// Where the functions inside the section start.
    pub routines: Vec<Offset>,
    /// Each `BRX`, with its targets.
    pub indirect_branches: Vec<(Offset, Vec<Offset>)>,
    /// The instructions that the loader patches, whose immediates are not yet what will run.
    pub relocated: Vec<Offset>,
}

/// One section, its routines included. Empty before sm_70.
#[derive(Debug)]
pub struct Code {
    pub instructions: Vec<Decoded>,
    /// An instruction that is not known falls through in it: see [`Code::has_hidden_edges`].
    pub flow: ControlFlow,
    has_hidden_edges: bool,
    relocated: HashSet<Offset>,
    /// By offset: the calls that [`Code::describe_calls`] was told of.
    described: HashMap<Offset, Step<Register>>,
    /// Each is made on first use, so that a question costs only the blocks that it visits.
    blocks: IndexVec<BlockId, BlockSummary>,
}

#[derive(Debug, Default)]
struct BlockSummary {
    index: OnceLock<Box<Index<Offset, Register>>>,
    /// What the routine that starts here may do.
    routine: OnceLock<Box<Step<Register>>>,
}

impl Indexed<Offset, Register> for &Code {
    fn index_at(&self, at: Offset) -> &Index<Offset, Register> {
        let block = self.flow.block_at(at).expect("every instruction is in a block");
        self.blocks[block].index.get_or_init(|| {
            let steps = self.instructions_of(block).iter().map(|it| self.step(it));
            Box::new(Index::new(self.flow.blocks[block].range.start, steps))
        })
    }
}

impl Code {
    pub fn new(sm: Sm, bytes: &[u8], layout: &Layout) -> Self {
        let instructions: Vec<_> = decode_all(sm, bytes).collect();
        let tables: HashMap<_, _> =
            layout.indirect_branches.iter().map(|(at, to)| (*at, &to[..])).collect();
        let exits = exits(&instructions, &layout.routines, &tables);
        let hides_edges = |it: &Decoded| match it.flow() {
            Flow::IndirectBranch => !tables.contains_key(&it.offset),
            _ => it.may_hide_a_branch(),
        };
        let flow = ControlFlow::new(instructions.len(), &layout.routines, &exits);
        Self {
            has_hidden_edges: instructions.iter().any(hides_edges),
            relocated: layout.relocated.iter().copied().collect(),
            described: HashMap::new(),
            blocks: flow.blocks.iter().map(|_| BlockSummary::default()).collect(),
            flow,
            instructions,
        }
    }

    /// The instruction that holds `offset`.
    pub fn at(&self, offset: Offset) -> Option<&Decoded> {
        self.instructions.get(offset.index())
    }

    pub fn instructions_of(&self, block: BlockId) -> &[Decoded] {
        let range = &self.flow.blocks[block].range;
        &self.instructions[range.start.index()..range.end.index()]
    }

    /// Whether an unknown word, or an indirect branch with no table, may lead where no edge shows.
    pub fn has_hidden_edges(&self) -> bool {
        self.has_hidden_edges
    }

    pub fn is_relocated(&self, offset: Offset) -> bool {
        self.relocated.contains(&offset)
    }

    pub fn definitions(&self) -> Definitions<Offset, Register, &Self> {
        Definitions::new(self)
    }

    /// Says what some calls do, as only the other sections of the image can tell.
    pub fn describe_calls(&mut self, calls: impl IntoIterator<Item = (Offset, Step<Register>)>) {
        self.described.extend(calls);
        self.blocks.iter_mut().for_each(|block| block.index = OnceLock::new());
    }

    /// A call counts as doing all that its callee may. One that leaves the section is opaque,
    /// unless it has been described.
    pub fn step(&self, instruction: &Decoded) -> Step<Register> {
        match (self.described.get(&instruction.offset), self.callee(instruction)) {
            (Some(described), _) => described.clone(),
            (None, Some(entry)) => {
                Step::clone(self.blocks[entry].routine.get_or_init(|| self.routine(entry).into()))
            }
            (None, None) => self.own_step(instruction),
        }
    }

    fn callee(&self, call: &Decoded) -> Option<BlockId> {
        (call.flow() == Flow::Call).then_some(())?;
        self.flow.blocks[self.flow.block_at(call.offset)?].callee
    }

    fn own_step(&self, instruction: &Decoded) -> Step<Register> {
        let effects = instruction.effects();
        let leaves = effects.flow == Flow::Call
            && (self.is_relocated(instruction.offset)
                || effects.target.and_then(|target| self.at(target)).is_none());
        Step {
            reads: instruction.operands().chain(effects.tested()).collect(),
            writes: instruction.results().filter(|_| !effects.never_runs()).collect(),
            is_conditional: effects.is_conditional(),
            is_opaque: leaves || effects.writes.is_partial(),
        }
    }

    /// All that a routine and its callees may do, as one step.
    fn routine(&self, entry: BlockId) -> Step<Register> {
        /// Past this many blocks it is taken to do anything, so that many callers stay cheap.
        const MOST_BLOCKS: usize = 1024;
        let (mut reads, mut writes, mut is_opaque) = (BTreeSet::new(), BTreeSet::new(), false);
        let (mut seen, mut pending) = (HashSet::from([entry]), vec![entry]);
        while let Some(block) = pending.pop().filter(|_| !is_opaque) {
            for step in self.instructions_of(block).iter().map(|it| self.own_step(it)) {
                reads.extend(step.reads);
                writes.extend(step.writes);
                is_opaque |= step.is_opaque;
            }
            let block = &self.flow.blocks[block];
            pending.extend(
                block.successors.iter().chain(&block.callee).filter(|&&it| seen.insert(it)),
            );
            is_opaque |= seen.len() > MOST_BLOCKS;
        }
        let (reads, writes) = (reads.into_iter().collect(), writes.into_iter().collect());
        Step { reads, writes, is_conditional: true, is_opaque }
    }
}

fn exits(
    instructions: &[Decoded],
    routines: &[Offset],
    tables: &HashMap<Offset, &[Offset]>,
) -> Vec<Exit<Offset>> {
    let routines: HashSet<_> = routines.iter().collect();
    let return_addresses = OnceLock::new();
    // ptxas also leaves long loops by `CALL.REL.NOINC`, with no return address set up.
    let is_true_call = |target: Offset, after: Offset| {
        target == Offset(0)
            || routines.contains(&target)
            || return_addresses.get_or_init(|| moved_numbers(instructions)).contains(&after.0)
    };
    let ends_block = |it: &&Decoded| {
        !matches!(it.flow(), Flow::Next | Flow::Unknown) && !it.effects().never_runs()
    };
    let exit_of = |instruction: &Decoded| {
        let after = Offset(instruction.offset.0 + INSTRUCTION_SIZE);
        let mut exit = Exit { at: instruction.offset, targets: Vec::new(), callee: None };
        if instruction.effects().is_conditional() {
            exit.targets.push(after);
        }
        match (instruction.flow(), instruction.target()) {
            (Flow::Call, target) if target.is_none_or(|target| is_true_call(target, after)) => {
                exit.targets.push(after);
                exit.callee = target;
            }
            (Flow::Branch | Flow::Call, target) => exit.targets.extend(target),
            (Flow::IndirectBranch, _) => {
                exit.targets.extend(tables.get(&instruction.offset).copied().unwrap_or_default());
            }
            (Flow::Next | Flow::Unknown | Flow::Return | Flow::Exit, _) => {}
        }
        exit
    };
    instructions.iter().filter(ends_block).map(exit_of).collect()
}

fn moved_numbers(instructions: &[Decoded]) -> HashSet<u64> {
    let moves =
        instructions.iter().filter(|it| matches!(it.opcode(), Some("MOV" | "IMAD" | "UMOV")));
    let moves = moves.filter_map(Decoded::to_instruction);
    moves.filter_map(|it| it.operands.iter().find_map(|operand| operand.integer())).collect()
}
