//! What one thread's registers tell. A register counts only as the value that the code shows it
//! to hold at that thread's PC.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use foldhash::HashMap;
use pcmap_core::VirtualPc;
use pcmap_sass::values::graph::{AddressNodes, Node, NodeId};
use pcmap_sass::{Decoded, Register};

use super::{Values, Viewpoint};
use crate::frames::StackFrame;
use crate::snapshot::BundleId;

/// By a thread's PC and its wait's: the register that holds each node.
pub(super) type Holdings = RefCell<HashMap<[VirtualPc; 2], Rc<HashMap<NodeId, Register>>>>;

/// The values of a bundle's first thread, around the instruction that it waits at.
pub struct ThreadValues<'v, 'a> {
    pub values: &'v Values<'a>,
    pub bundle: BundleId,
    pub frame: &'a StackFrame,
    pub instruction: &'a Decoded,
    pub view: Viewpoint,
    pub lane: u32,
    holdings: OnceCell<Rc<HashMap<NodeId, Register>>>,
    general: OnceCell<Vec<u8>>,
    uniform: OnceCell<Vec<u8>>,
}

impl<'a> Values<'a> {
    pub fn thread(&self, bundle: BundleId) -> Option<ThreadValues<'_, 'a>> {
        let (snapshot, frame) = (self.scene.snapshot, self.scene.frame(bundle)?);
        let (holdings, general, uniform) = Default::default();
        Some(ThreadValues {
            values: self,
            bundle,
            frame,
            instruction: frame.instruction()?,
            view: Viewpoint::of_bundle(snapshot, bundle),
            lane: snapshot.bundles[bundle].lanes.trailing_zeros(),
            holdings,
            general,
            uniform,
        })
    }
}

/// `file` is a dump's, of the register's kind.
pub fn word_in(file: &[u8], register: Register) -> Option<u32> {
    file.as_chunks().0.get(usize::from(register.number())).copied().map(u32::from_le_bytes)
}

impl ThreadValues<'_, '_> {
    /// What a register has in it, whatever that stands for.
    pub fn raw(&self, register: Register) -> Option<u32> {
        let snapshot = self.values.scene.snapshot;
        let dump = snapshot.dump.as_ref().filter(|_| !self.frame.is_in_callee)?;
        let warp = &dump.warps[snapshot.bundles[self.bundle].dumped_warp?];
        let file = match register {
            Register::General(_) => self.general.get_or_init(|| {
                let lane = dump.lanes(warp).find(|lane| lane.number == self.lane);
                lane.and_then(|lane| dump.register_file(lane)).unwrap_or_default()
            }),
            // The other side of a diverged warp may have used it since.
            Register::Uniform(_) if warp.active >> self.lane & 1 == 1 => {
                self.uniform.get_or_init(|| dump.uniform_register_file(warp).unwrap_or_default())
            }
            _ => return None,
        };
        word_in(file, register)
    }

    /// The nodes that its registers hold.
    pub fn holdings(&self) -> &HashMap<NodeId, Register> {
        self.holdings.get_or_init(|| {
            let key = [self.frame.pc.address(), self.frame.anchor().address()];
            let mut known = self.values.holdings.borrow_mut();
            known.entry(key).or_insert_with(|| self.find_holdings().into()).clone()
        })
    }

    fn find_holdings(&self) -> HashMap<NodeId, Register> {
        let (section, user) = (&self.frame.pc.code.section, self.instruction);
        let graph = section.values();
        let [here, there] =
            [self.frame.pc.offset, user.offset].map(|at| graph.registers_at(section, at));
        self.values.spend(here.len());
        // Of two that hold the same, the general register is the surer, and the wait's own the surest.
        let all = here.iter().rev().map(|&(register, node)| (node, register));
        let operands = there.iter().filter(|it| user.reads().contains(it.0) && here.contains(it));
        let operands =
            operands.map(|&(register, _)| (graph.operand(user.offset, register), register));
        all.chain(operands).filter(|(_, register)| !register.is_predicate()).collect()
    }

    pub fn held(&self, node: NodeId) -> Option<u32> {
        self.values.scene.snapshot.dump.as_ref()?;
        self.raw(*self.holdings().get(&node)?)
    }

    /// The node's number when this thread last computed it, or when it next will.
    pub fn number(&self, node: NodeId) -> Option<u32> {
        let graph = self.frame.pc.code.section.values();
        if let Node::Known(number) = *graph.node(node) {
            return Some(number);
        }
        let view =
            if graph.variation(node).by_block { self.view } else { self.view.in_any_block() };
        self.values.evaluate(&self.frame.pc, view, |evaluator| {
            evaluator.in_snapshot(node, self.lane, &|node| self.held(node))
        })
    }

    pub fn address(&self, AddressNodes { low, high }: AddressNodes) -> Option<u64> {
        Some(u64::from(self.number(high)?) << 32 | u64::from(self.number(low)?))
    }

    /// Whether the guard of the instruction that waits lets it run.
    pub fn passes_guard(&self) -> Option<bool> {
        let Some(guard) = self.instruction.guard() else { return Some(true) };
        Some((self.operand(guard.register()?)? != 0) != guard.is_negated)
    }

    /// What the instruction that waits reads in a register.
    pub fn operand(&self, register: Register) -> Option<u32> {
        self.number(self.frame.pc.code.section.values().operand(self.instruction.offset, register))
    }
}
