//! Constant bank 2, where ptxas pools the doubles that fit in no instruction before sm_90.

use foldhash::{HashMap, HashSet};

use super::Cubin;

pub(super) const POOL_PREFIX: &str = ".nv.constant2.";
/// Pairs of words, in lists that each start with 0 and a negative number.
pub(super) const CALL_GRAPH: &str = ".nv.callgraph";
/// A caller's symbol and its callee's.
const CALLS: i32 = -1;
/// The symbol of a function whose address is taken, and a number for its prototype.
const ADDRESSES: i32 = -2;
/// A caller's symbol and a prototype.
const INDIRECT_CALLS: i32 = -3;
const BANK_SIZE: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Callee {
    Symbol(i32),
    Prototype(i32),
}

/// For each device function's section, that of the pool which has its constants.
pub(super) type Pools = HashMap<usize, usize>;

impl Cubin {
    /// Empty if the function has none, or if it is damaged.
    pub(super) fn pool(&self, section: usize, name: &str) -> &[u8] {
        let shared = || self.pools.get_or_init(|| self.linked_pools()).get(&section).copied();
        let pool = self.own_pool(name).or_else(shared).and_then(|it| self.section_data(it).ok());
        pool.filter(|it| it.len() <= BANK_SIZE).unwrap_or_default()
    }

    fn own_pool(&self, name: &str) -> Option<usize> {
        self.section_by_name.get(&format!("{POOL_PREFIX}{name}")).copied()
    }

    /// The linker moves a device function's constants to the pool of each kernel that may call it.
    fn linked_pools(&self) -> Pools {
        let (mut callees, mut list) = (HashMap::<_, Vec<_>>::default(), 0);
        let words = self.optional_section(CALL_GRAPH).as_chunks().0;
        for pair in words.as_chunks::<2>().0 {
            use Callee::*;
            let (from, to) = match (list, pair.map(i32::from_le_bytes)) {
                (_, [0, next]) => {
                    list = next;
                    continue;
                }
                (CALLS, [caller, callee]) => (Symbol(caller), Symbol(callee)),
                (ADDRESSES, [callee, prototype]) => (Prototype(prototype), Symbol(callee)),
                (INDIRECT_CALLS, [caller, prototype]) => (Symbol(caller), Prototype(prototype)),
                _ => continue,
            };
            callees.entry(from).or_default().push(to);
        }
        let (mut pools, mut seen) = (Pools::default(), HashSet::default());
        let callers = (0..).zip(&self.symbols).filter(|(index, symbol)| {
            symbol.is_kernel && callees.contains_key(&Callee::Symbol(*index))
        });
        for (kernel, pool) in callers.filter_map(|(at, it)| Some((at, self.own_pool(&it.name)?))) {
            let mut pending = vec![Callee::Symbol(kernel)];
            while let Some(next) = pending.pop() {
                if let Callee::Symbol(index) = next {
                    let section = self.symbols.get(index as usize).and_then(|it| it.section);
                    pools.extend(section.map(|section| (section, pool)));
                }
                pending.extend(
                    callees.get(&next).into_iter().flatten().filter(|it| seen.insert(**it)),
                );
            }
        }
        pools
    }
}
