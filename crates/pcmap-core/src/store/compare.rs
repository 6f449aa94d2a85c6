//! Whether code is of one build: two functions, or a function and the instructions that a tool showed.

use std::collections::HashMap;

use pcmap_sass::Instruction;

use crate::Offset;
use crate::function::{CodeRelocation, Function};
use crate::names::twin_key;

/// How well code agrees with the instructions that a tool showed, worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    /// An opcode or a guard differs.
    Different,
    OperandsDiffer,
    /// Nothing here can read that code.
    Unchecked,
    /// Most instructions agree, and the rest can't be read.
    Partly,
    Exact,
}

/// The fit of each instruction that a tool showed.
#[derive(Clone, Debug)]
pub struct Comparison(pub Vec<Fit>);

impl Comparison {
    /// `base` is where the function was loaded, since some tools print targets as addresses.
    /// `disassemble` gives the text of an instruction that our decoder does not know.
    pub fn of<'a>(
        function: &Function,
        base: Option<u64>,
        shown: impl IntoIterator<Item = (Offset, &'a Instruction)>,
        disassemble: impl Fn(Offset) -> Option<String>,
    ) -> Self {
        let fit = |(offset, shown): (Offset, &Instruction)| {
            let actual = held_instruction(function, offset, &disassemble);
            // By hand, a row may have been cut down to its opcode.
            let is_bare = shown.operands.is_empty() && shown.modifiers().next().is_none();
            match actual.map(|actual| fit(function, base, offset, shown, &actual)) {
                Some(Fit::OperandsDiffer) if is_bare => Fit::Exact,
                fit => fit.unwrap_or(Fit::Unchecked),
            }
        };
        Self(shown.into_iter().map(fit).collect())
    }

    /// That of the worst instruction, but [`Fit::Partly`] if most agree and the rest are unchecked.
    pub fn fit(&self) -> Fit {
        match self.0.iter().copied().min().unwrap_or(Fit::Unchecked) {
            Fit::Unchecked if 2 * self.agreeing() > self.0.len() => Fit::Partly,
            worst => worst,
        }
    }

    pub fn agreeing(&self) -> usize {
        self.0.iter().filter(|&&fit| fit == Fit::Exact).count()
    }

    /// The index of the first instruction that fits worst.
    pub fn worst(&self) -> Option<usize> {
        (0..self.0.len()).min_by_key(|&index| self.0[index])
    }

    /// If only a few instructions differ, and only in operands, a newer tool may just spell them
    /// differently. If more than a quarter do, the registers are those of another build.
    pub fn is_other_build(&self) -> bool {
        match self.fit() {
            Fit::Different => true,
            Fit::OperandsDiffer => 4 * self.agreeing() < 3 * self.0.len(),
            Fit::Unchecked | Fit::Partly | Fit::Exact => false,
        }
    }
}

/// Whether `shown` is the instruction at `offset`, with all its operands. That is for what a debugger
/// gives us directly: a [`Comparison`] allows for a paste, which may be cut short.
pub fn is_exactly_at(
    function: &Function,
    base: u64,
    (offset, shown): (Offset, &Instruction),
    disassemble: impl Fn(Offset) -> Option<String>,
) -> bool {
    held_instruction(function, offset, disassemble).is_some_and(|actual| {
        shown.operands.len() == actual.operands.len()
            && fit(function, Some(base), offset, shown, &actual) == Fit::Exact
    })
}

fn fit(
    function: &Function,
    base: Option<u64>,
    offset: Offset,
    shown: &Instruction,
    actual: &Instruction,
) -> Fit {
    let is_patched =
        || function.is_relocated_at(offset) && shown.is_same_but_for_relocation(actual);
    if shown.agrees_with(actual, base) || is_patched() {
        Fit::Exact
    } else if (shown.guard, shown.opcode()) == (actual.guard, actual.opcode()) {
        Fit::OperandsDiffer
    } else {
        Fit::Different
    }
}

fn held_instruction(
    function: &Function,
    offset: Offset,
    disassemble: impl Fn(Offset) -> Option<String>,
) -> Option<Instruction> {
    instruction_at(function, offset).or_else(|| Instruction::from_listing(&disassemble(offset)?))
}

/// From the listing that the function came from, or else from our decoder.
pub fn instruction_at(function: &Function, offset: Offset) -> Option<Instruction> {
    match function.listed_at(offset) {
        Some(text) => Instruction::from_listing(text),
        None => function.decode(offset)?.to_instruction(),
    }
}

/// Equal bytes, but for the operands that a linker or loader patches in either.
pub fn is_same_code(ours: &Function, theirs: &Function) -> bool {
    if ours.code.is_empty()
        || ours.size() != theirs.size()
        || ours.arch().number() != theirs.arch().number()
    {
        return false;
    }
    let Some(width) = ours.arch().instruction_size() else { return ours.code == theirs.code };
    if has_other_targets(ours, theirs) {
        return false;
    }
    let is_patched = |at| ours.is_relocated_at(at) || theirs.is_relocated_at(at);
    let pairs = ours.code.chunks(width as usize).zip(theirs.code.chunks(width as usize));
    (0..).zip(pairs).all(|(index, (our_word, their_word))| {
        let at = Offset(index * width);
        our_word == their_word || is_patched(at) && is_same_operation(ours, theirs, at)
    })
}

/// Whether an operand that both leave to be patched names different variables or functions.
fn has_other_targets(ours: &Function, theirs: &Function) -> bool {
    // The compiler's own symbols, such as those of strings, are numbered anew by each link.
    let is_users = |patch: &&CodeRelocation| {
        !patch.symbol.is_empty()
            && !["$", ".", "__unnamed"].iter().any(|it| patch.symbol.starts_with(it))
    };
    let place = |patch: &CodeRelocation| (patch.offset, patch.kind);
    let named: HashMap<_, _> = ours
        .relocations
        .iter()
        .filter(is_users)
        .map(|patch| (place(patch), &patch.symbol))
        .collect();
    theirs.relocations.iter().filter(is_users).any(|patch| {
        named.get(&place(patch)).is_some_and(|symbol| twin_key(symbol) != twin_key(&patch.symbol))
    })
}

/// Two words that the decoder does not know are taken to differ only in what is patched.
fn is_same_operation(ours: &Function, theirs: &Function, offset: Offset) -> bool {
    match [ours, theirs].map(|function| function.decode(offset)?.to_instruction()) {
        [Some(ours), Some(theirs)] => ours.is_same_but_for_relocation(&theirs),
        [ours, theirs] => ours == theirs,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Binary;
    use crate::binary::Filter;
    use crate::io::cache::Cache;

    const BASE: u64 = 0x7f3a_5d2b_0000;
    const POLL: u64 = 0x1e0;

    fn relax() -> Function {
        let binary = Binary::open(pcmap_testkit::repo("examples/spin")).unwrap();
        let selection = binary.select(&Filter::default(), &Cache::default()).unwrap();
        binary.function(&selection.functions[0], &Cache::default()).unwrap()
    }

    fn compare(function: &Function, rows: &[(u64, &str)]) -> Comparison {
        let read =
            |&(at, text): &(u64, &str)| (Offset(at), Instruction::from_listing(text).unwrap());
        let rows: Vec<_> = rows.iter().map(read).collect();
        Comparison::of(function, Some(BASE), rows.iter().map(|(at, row)| (*at, row)), |_| None)
    }

    #[test]
    fn a_window_is_judged_by_its_worst_instructions() {
        // The first is as cuda-gdb 12.9 prints it.
        let same = (POLL, "LDG.E.STRONG.SYS R0,desc[UR4][R6.64]");
        let respelled = (POLL, "LDG.E.STRONG.SYS R0, [R6.64]");
        let registers = (POLL, "LDG.E.STRONG.SYS R2,desc[UR4][R6.64]");
        let guarded = (POLL, "@P0 LDG.E.STRONG.SYS R0,desc[UR4][R6.64]");
        let unreadable = (1 << 20, "NOP");
        let cases = [
            (vec![same, respelled], Fit::Exact, false),
            (vec![same, same, unreadable], Fit::Partly, false),
            (vec![same, unreadable], Fit::Unchecked, false),
            (vec![same, same, same, registers], Fit::OperandsDiffer, false),
            (vec![same, same, registers], Fit::OperandsDiffer, true),
            (vec![same, same, same, guarded], Fit::Different, true),
        ];
        let function = relax();
        for (rows, fit, is_other) in cases {
            let comparison = compare(&function, &rows);
            assert_eq!(
                (comparison.fit(), comparison.is_other_build()),
                (fit, is_other),
                "{rows:?}"
            );
        }
    }

    #[test]
    fn only_a_paste_may_have_another_number_of_operands() {
        let function = relax();
        let is_exact = |text| {
            let shown = Instruction::from_listing(text).unwrap();
            is_exactly_at(&function, BASE, (Offset(POLL), &shown), |_| None)
        };
        assert!(is_exact("LDG.E.STRONG.SYS R0,desc[UR4][R6.64]"));
        for text in ["LDG.E.STRONG.SYS R0", "LDG.E.STRONG.SYS R0,desc[UR4][R6.64],P1"] {
            assert_eq!(
                (compare(&function, &[(POLL, text)]).fit(), is_exact(text)),
                (Fit::Exact, false)
            );
        }
    }

    #[test]
    fn a_relocation_excuses_operands_and_not_an_opcode() {
        let mut function = relax();
        let patch =
            CodeRelocation { offset: Offset(POLL), kind: 0, symbol: "flag".into(), addend: 0 };
        function.relocations = vec![patch];
        let comparison = compare(&function, &[(POLL, "LDG.E R0, [R6.64+0x40]"), (POLL, "NOP")]);
        assert_eq!(comparison.0, [Fit::Exact, Fit::Different]);
    }
}
