//! Builds a [`ValueGraph`], block by block, with each block after those that lead to it.

use foldhash::{HashMap, HashSet};
use index_vec::{IndexVec, index_vec};
use smallvec::SmallVec;

use super::spans::WITH_RANK;
use super::{AddressNodes, Entry, Node, NodeId, RegisterFile, Uses, ValueGraph, Variation};
use crate::flow::{BlockId, ControlFlow, LoopId, Position};
use crate::values::{Builtin, Operator, Source, Test, Value, WideValue, semantics};
use crate::{
    Category, Code, Constant, Decoded, Flow, LaneExchange, Offset, Register, Sm, Space,
    Synchronization,
};

/// A longer chain of operations is opaque, so that walking one needs little stack.
const DEEPEST: u8 = 160;
/// From sm_90, a shared address has the block's rank in its cluster above this many bits.
const RANK_SHIFT: u32 = 24;

struct Builder<'a> {
    code: &'a Code,
    graph: ValueGraph,
    /// The registers as the paths so far have left them, for blocks that are yet to be read.
    incoming: IndexVec<BlockId, Vec<RegisterFile>>,
    /// The joins of the blocks that a later one leads back to.
    loop_joins: HashMap<BlockId, Vec<(Register, NodeId)>>,
}

impl ValueGraph {
    pub fn new(code: &Code) -> Self {
        let blocks = &code.flow.blocks;
        let mut graph = Self {
            sm: code.instructions.first().map_or(Sm(70), |first| first.sm),
            entries: IndexVec::new(),
            ids: HashMap::default(),
            at_start: index_vec![None; blocks.len()],
            uses: vec![Uses::default(); code.instructions.len()],
            mentions: Vec::new(),
            addresses: HashMap::default(),
        };
        let node = Node::Opaque { at: Offset(0) };
        graph.entries.push(Entry { node, variation: Variation::ANY, is_open: true, depth: 0 });
        // No value can be trusted where control may come from anywhere.
        if code.has_hidden_edges() {
            return graph;
        }
        let incoming = index_vec![Vec::new(); blocks.len()];
        let mut builder = Builder { code, graph, incoming, loop_joins: HashMap::default() };
        let order = forward_order(&code.flow);
        let mut carried = carried_registers(code, &order);
        for block in order {
            builder.read_block(block, carried.remove(&block));
        }
        builder.graph
    }

    fn add(&mut self, node: Node) -> NodeId {
        if let Some(&id) = self.ids.get(&node) {
            return id;
        }
        let operands = node.operands();
        let entries = || operands.iter().map(|&operand| &self.entries[operand]);
        let inherited = entries().fold(Variation::default(), |all, it| all.or(it.variation));
        let open: SmallVec<[bool; 3]> = entries().map(|operand| operand.is_open).collect();
        let (variation, is_open) = match (&node, &open[..]) {
            (Node::Source(source), _) => self.variation_of(source),
            (Node::Opaque { .. }, _) | (Node::Join { .. }, []) => (Variation::ANY, true),
            (Node::Elected { .. }, _) => (Variation { by_block: false, ..Variation::ANY }, false),
            (Node::Join { .. }, _) => (Variation::ANY, open.contains(&true)),
            (Node::Apply(Operator::Select, _), &[test, a, b]) => {
                (inherited, a && b || test && (a || b))
            }
            _ => (inherited, open.contains(&true)),
        };
        let depth = entries().map(|operand| operand.depth.saturating_add(1)).max().unwrap_or(0);
        let id = self.entries.push(Entry { node: node.clone(), variation, is_open, depth });
        if !matches!(node, Node::Opaque { .. }) {
            self.ids.insert(node, id);
        }
        id
    }

    fn variation_of(&self, source: &Source) -> (Variation, bool) {
        let none = Variation::default();
        match (source, source.builtin(self.sm)) {
            (_, Some(Builtin::BlockIndex(_) | Builtin::ClusterRank)) => {
                (Variation { by_block: true, ..none }, false)
            }
            (_, Some(Builtin::ThreadIndex(_) | Builtin::Lane)) => {
                (Variation { by_thread: true, ..none }, false)
            }
            (Source::Load { .. } | Source::Clock { .. } | Source::Entry(_), _) => {
                (Variation::ANY, true)
            }
            _ => (none, false),
        }
    }

    fn apply(&mut self, operator: Operator, operands: SmallVec<[NodeId; 3]>) -> NodeId {
        let known = |index: usize| self.known(*operands.get(index)?);
        let numbers: Option<SmallVec<[u32; 3]>> = (0..operands.len()).map(known).collect();
        // As a number, an address in the block of rank 0 would pass for one in the thread's own.
        let maps = operator == Operator::Permute && known(2) == Some(WITH_RANK);
        if let Some(number) = numbers.filter(|_| !maps).and_then(|it| operator.evaluate(&it)) {
            return self.add(Node::Known(number));
        }
        match (operator, self.node(operands[0])) {
            (Operator::Select, &Node::Known(test)) => operands[if test != 0 { 1 } else { 2 }],
            (Operator::Select, _) if operands[1] == operands[2] => operands[1],
            (Operator::Select, _) if operands[0] != NodeId::UNKNOWN => {
                self.add(Node::Apply(operator, operands))
            }
            _ if operands.contains(&NodeId::UNKNOWN) => NodeId::UNKNOWN,
            (Operator::ShiftLeft, Node::Source(source))
                if known(1) == Some(RANK_SHIFT)
                    && source.builtin(self.sm) == Some(Builtin::ClusterRank) =>
            {
                self.add(Node::Known(0))
            }
            (
                Operator::Compare { test: Test::Equal, .. },
                &Node::Apply(Operator::Compare { test, is_signed }, ref compared),
            ) if known(1) == Some(0) => {
                let opposite = Operator::Compare { test: test.negated(), is_signed };
                self.add(Node::Apply(opposite, compared.clone()))
            }
            _ => self.add(Node::Apply(operator, operands)),
        }
    }

    /// `value` has each register that the instruction at `at` reads as a [`Source::Entry`].
    fn convert(&mut self, at: Offset, value: &Value) -> NodeId {
        match value {
            Value::Known(number) => self.add(Node::Known(*number)),
            Value::Source(Source::Entry(register)) => self.operand(at, *register),
            Value::Source(source) => self.add(Node::Source(source.clone())),
            Value::Expression(expression) => {
                let operands = expression.operands.iter().map(|it| self.convert(at, it)).collect();
                self.apply(expression.operator, operands)
            }
            Value::Unknown => NodeId::UNKNOWN,
        }
    }

    fn placeholder(&self, at: Offset, register: Register) -> Value {
        let known = self.known(self.operand(at, register));
        known.map_or(Value::Source(Source::Entry(register)), Value::Known)
    }

    /// A node with a name of its own, which a snapshot's register can give a number.
    fn named(&mut self, node: NodeId, at: Offset) -> NodeId {
        match node == NodeId::UNKNOWN || self.entries[node].depth > DEEPEST {
            true => self.add(Node::Opaque { at }),
            false => node,
        }
    }
}

impl Builder<'_> {
    fn read_block(&mut self, block: BlockId, carried: Option<Vec<Register>>) {
        let code = self.code;
        let mut file = self.join(block);
        if let Some(carried) = carried {
            let at = code.flow.blocks[block].range.start;
            let join = |register: Register| {
                let id = self.graph.add(Node::Join { at, register, inputs: Vec::new() });
                self.feed(id, std::mem::replace(&mut file[register.index()], id));
                (register, id)
            };
            let joins = carried.into_iter().map(join).collect();
            self.loop_joins.insert(block, joins);
        }
        self.graph.at_start[block] = Some(file.clone());
        for instruction in code.instructions_of(block) {
            if let Some(callee) = code.flow.blocks[block].callee
                && instruction.flow() == Flow::Call
            {
                self.pass_on(callee, &file);
            }
            self.read_instruction(instruction, &mut file);
        }
        code.flow.blocks[block].successors.iter().for_each(|&next| self.pass_on(next, &file));
    }

    fn feed(&mut self, join: NodeId, input: NodeId) {
        if let Node::Join { inputs, .. } = &mut self.graph.entries[join].node {
            inputs.push(input);
        }
    }

    fn pass_on(&mut self, to: BlockId, file: &RegisterFile) {
        match self.loop_joins.remove(&to) {
            Some(joins) => {
                joins.iter().for_each(|&(register, id)| self.feed(id, file[register.index()]));
                self.loop_joins.insert(to, joins);
            }
            None => self.incoming[to].push(file.clone()),
        }
    }

    fn join(&mut self, block: BlockId) -> RegisterFile {
        let at = self.code.flow.blocks[block].range.start;
        let mut others = std::mem::take(&mut self.incoming[block]);
        let Some(mut file) = others.pop() else {
            let mut file = Box::new([NodeId::UNKNOWN; Register::COUNT]);
            for register in Register::ARGUMENTS.map(Register::General) {
                file[register.index()] = self.graph.add(match at {
                    Offset(0) => Node::Source(Source::Entry(register)),
                    _ => Node::Opaque { at },
                });
            }
            return file;
        };
        for register in Register::all().filter(|_| !others.is_empty()) {
            let slot = &mut file[register.index()];
            if others.iter().any(|other| other[register.index()] != *slot) {
                let mut inputs = Vec::from_iter(others.iter().map(|it| it[register.index()]));
                inputs.push(*slot);
                inputs.sort_unstable();
                inputs.dedup();
                let id = self.graph.add(Node::Join { at, register, inputs });
                *slot = self.graph.named(id, at);
            }
        }
        file
    }

    fn read_instruction(&mut self, instruction: &Decoded, file: &mut RegisterFile) {
        let (at, effects) = (instruction.offset, instruction.effects());
        let guard = instruction.guard();
        let guard = guard.and_then(|it| Some((file[it.register()?.index()], it.is_negated)));
        let first = self.graph.mentions.len();
        let passed =
            Register::ARGUMENTS.map(Register::General).filter(|_| effects.flow == Flow::Call);
        for register in effects.tested().chain(effects.reads.iter()).chain(passed) {
            let node = file[register.index()];
            // What was written under the reader's own guard was written.
            let node = match (self.graph.node(node), guard) {
                (Node::Apply(Operator::Select, arms), Some((test, is_negated)))
                    if arms[0] == test && test != NodeId::UNKNOWN =>
                {
                    arms[1 + usize::from(is_negated)]
                }
                _ => node,
            };
            self.graph.mentions.push((register, node));
        }
        let last = self.graph.mentions.len();
        self.graph.uses[at.index()].reads = first..last;
        self.read_addresses(instruction);

        for (register, node) in self.results(instruction) {
            let old = file[register.index()];
            let node = match guard {
                None => node,
                _ if semantics::other_lanes_may_write(instruction, register) => {
                    self.graph.add(Node::Opaque { at })
                }
                Some(_) if node == NodeId::UNKNOWN => node,
                Some((test, is_negated)) => {
                    let arms = if is_negated { [test, old, node] } else { [test, node, old] };
                    let chosen = self.graph.apply(Operator::Select, arms.into());
                    self.graph.named(chosen, at)
                }
            };
            file[register.index()] = node;
            self.graph.mentions.push((register, node));
        }
        self.graph.uses[at.index()].writes = last..self.graph.mentions.len();
    }

    fn read_addresses(&mut self, instruction: &Decoded) {
        let (at, effects, graph) = (instruction.offset, instruction.effects(), &mut self.graph);
        let accesses = effects.accesses.iter().filter(|access| access.space != Space::Constant);
        let mbarrier = match effects.synchronization {
            Some(Synchronization::Mbarrier { address, .. }) => address,
            _ => None,
        };
        let all = accesses.filter_map(|access| access.address).chain(mbarrier);
        for memory in all.filter(|_| !self.code.is_relocated(at)) {
            let address = WideValue::of_address(&memory, |it| graph.placeholder(at, it));
            let [low, high] = [address.low, address.high].map(|half| graph.convert(at, &half));
            graph.addresses.insert((at, memory), AddressNodes { low, high });
        }
    }

    /// What each register that it writes gets when it takes effect.
    fn results(&mut self, instruction: &Decoded) -> SmallVec<[(Register, NodeId); 4]> {
        let (at, effects, graph) = (instruction.offset, instruction.effects(), &mut self.graph);
        if effects.flow == Flow::Call || effects.writes.is_partial() || effects.never_runs() {
            let is_result =
                |register| Register::RESULTS.map(Register::General).any(|it| it == register);
            let result = |register| match is_result(register) {
                true => (register, graph.add(Node::Opaque { at })),
                false => (register, NodeId::UNKNOWN),
            };
            return overwritten(self.code, instruction).into_iter().map(result).collect();
        }
        let described: SmallVec<[(Register, NodeId); 4]> = match effects.category {
            _ if self.code.is_relocated(at) => {
                let moved = semantics::relocated(instruction).into_iter();
                moved.map(|(register, value)| (register, graph.convert(at, &value))).collect()
            }
            Category::Lanes => exchanged(graph, instruction).into_iter().collect(),
            Category::Matrix | Category::Texture | Category::Control => SmallVec::new(),
            Category::Float if instruction.is_math() => SmallVec::new(),
            _ => indexed(graph, instruction).unwrap_or_else(|| {
                let values =
                    semantics::results(instruction, &mut |register| match instruction.opcode() {
                        Some("PRMT" | "UPRMT") => Value::Source(Source::Entry(register)),
                        _ => graph.placeholder(at, register),
                    });
                values.iter().map(|(it, value)| (*it, graph.convert(at, value))).collect()
            }),
        };
        let result = |register| {
            let found = described.iter().find(|result| result.0 == register);
            let node = found.map_or(NodeId::UNKNOWN, |result| result.1);
            // A load gives all that read the same global word the same number.
            if let (Node::Source(Source::Load { .. }), Some(memory)) =
                (graph.node(node), effects.memory())
                && matches!(effects.accesses[0].space, Space::Global | Space::Generic)
                && instruction.is_plain_load()
            {
                let address = graph.variation(graph.address(at, memory).low);
                graph.entries[node].variation = Variation { by_time: true, ..address };
            }
            (register, graph.named(node, at))
        };
        effects.writes.iter().map(result).collect()
    }
}

/// The registers that an instruction may leave with other values.
fn overwritten(code: &Code, instruction: &Decoded) -> Vec<Register> {
    let effects = instruction.effects();
    let stays = || effects.target.is_some() && !code.is_relocated(instruction.offset);
    match effects.flow {
        _ if effects.never_runs() => Vec::new(),
        _ if effects.writes.is_partial() => Register::all().collect(),
        Flow::Call if stays() => match code.step(instruction) {
            step if step.is_opaque => Register::all().collect(),
            step => step
                .writes
                .into_iter()
                .filter(|it| it.file().register(it.number()).is_some())
                .collect(),
        },
        Flow::Call => Register::all().filter(|register| register.is_caller_saved()).collect(),
        _ => instruction.results().filter(|&it| effects.writes.contains(it)).collect(),
    }
}

fn exchanged(graph: &mut ValueGraph, instruction: &Decoded) -> Option<(Register, NodeId)> {
    let at = instruction.offset;
    let (result, exchange) = instruction.lane_exchange()?;
    let node = match exchange {
        LaneExchange::Elect => Node::Elected { at },
        LaneExchange::Shuffle { value, lane } => {
            let lane = match lane {
                crate::Scalar::Immediate(number) => graph.add(Node::Known(number)),
                crate::Scalar::Register(register) => graph.operand(at, register),
            };
            Node::Shuffle { value: graph.operand(at, value), lane }
        }
        LaneExchange::Vote { test, needs_all } => {
            let mut node = graph.operand(at, test.register()?);
            if test.is_negated {
                let equals = Operator::Compare { test: Test::Equal, is_signed: false };
                let zero = graph.add(Node::Known(0));
                node = graph.apply(equals, [node, zero][..].into());
            }
            Node::Vote { test: node, needs_all }
        }
    };
    // Another run of it may meet other lanes, so an unknown operand must not make it look the same.
    (!node.operands().contains(&NodeId::UNKNOWN)).then(|| (result, graph.add(node)))
}

/// The words that a load from a computed place in a constant bank gives.
fn indexed(graph: &mut ValueGraph, load: &Decoded) -> Option<SmallVec<[(Register, NodeId); 4]>> {
    let Constant { bank, offset, index } = load.effects().constant?;
    let index = graph.operand(load.offset, index?);
    let is_whole_words = load.effects().accesses.first()?.size? >= 4;
    (is_whole_words && index != NodeId::UNKNOWN && graph.known(index).is_none()).then_some(())?;
    let word = |(register, offset)| (register, graph.add(Node::Indexed { bank, offset, index }));
    Some(load.writes().iter().zip((offset..).step_by(4)).map(word).collect())
}

fn next_blocks(flow: &ControlFlow, block: BlockId) -> impl Iterator<Item = BlockId> {
    flow.blocks[block].successors.iter().chain(&flow.blocks[block].callee).copied()
}

/// Reverse postorder, with a routine after its callers.
fn forward_order(flow: &ControlFlow) -> Vec<BlockId> {
    let (mut is_seen, mut order) = (index_vec![false; flow.blocks.len()], Vec::new());
    for entry in flow.blocks.indices().filter(|&block| flow.blocks[block].is_entry) {
        let mut path = Vec::new();
        let mut next = Some(entry);
        loop {
            if let Some(block) = next.filter(|&block| !is_seen[block]) {
                is_seen[block] = true;
                path.push((block, next_blocks(flow, block)));
            }
            let Some((block, rest)) = path.last_mut() else { break };
            next = rest.next();
            if next.is_none() {
                order.push(*block);
                path.pop();
            }
        }
    }
    order.reverse();
    order
}

/// For each block that a later one leads back to, the registers that may come back changed.
fn carried_registers(code: &Code, order: &[BlockId]) -> HashMap<BlockId, Vec<Register>> {
    let flow = &code.flow;
    let mut written: IndexVec<LoopId, HashSet<Register>> =
        index_vec![HashSet::default(); flow.loops.len()];
    for (index, cycle) in flow.loops.iter_enumerated() {
        let own = cycle.own_blocks.iter().flat_map(|&block| code.instructions_of(block));
        let mut all: HashSet<Register> = own.flat_map(|it| overwritten(code, it)).collect();
        all.extend(cycle.children.iter().flat_map(|&child| &written[child]));
        written[index] = all;
    }
    let loops_of = |block: BlockId| flow.loops_at(flow.blocks[block].range.start);
    let mut position = index_vec![0; flow.blocks.len()];
    order.iter().enumerate().for_each(|(index, &block)| position[block] = index);
    // Where a loop can be entered at its side, or is a recursion, any register may differ.
    let (mut headers, mut irregular) = (HashSet::default(), HashSet::default());
    for &from in order {
        for to in next_blocks(flow, from) {
            let is_left_of = |index: &LoopId| !loops_of(from).any(|around| around == *index);
            let entered = loops_of(to).take_while(is_left_of).map(|it| flow.loops[it].header);
            irregular.extend(entered.filter(|&header| header != to));
            if position[to] <= position[from] {
                headers.insert(to);
                let own = loops_of(to).next().filter(|&it| flow.loops[it].header == to);
                irregular.extend(own.is_none_or(|it| is_left_of(&it)).then_some(to));
            }
        }
    }
    let carried = |header: BlockId| {
        let own = flow.blocks[header].innermost_loop.filter(|_| !irregular.contains(&header));
        let is_carried = |register: &Register| own.is_none_or(|it| written[it].contains(register));
        (header, Register::all().filter(is_carried).collect())
    };
    headers.into_iter().map(carried).collect()
}
