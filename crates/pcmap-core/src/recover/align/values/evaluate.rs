//! The results of one operation.

use std::cell::Cell;

use pcmap_sass::Register;
use pcmap_sass::values::numbers_written;

use crate::recover::align::graph::real::{Residue, SIGN};
use crate::recover::align::graph::sample::{self, Word, mix};
use crate::recover::align::graph::{Formula, Operation};

pub fn address_of(operation: &Operation, reads: &[Word]) -> Option<Word> {
    let address = operation.address?;
    let mut sum = Word::constant(address.offset);
    for (index, factor) in address.terms.into_iter().filter(|term| term.1 != 0) {
        let term = reads.get(usize::from(index))?;
        sum.number = sum.number.wrapping_add(term.number.wrapping_mul(factor.into()));
        sum.inputs |= term.inputs;
    }
    Some(sum)
}

pub fn load(address: Word, size: u32, results: &mut [Word]) {
    for (index, result) in (0..).zip(results) {
        let number = sample::memory(address.number.wrapping_add(size * index), size);
        *result = Word::derived(number, address.inputs);
    }
}

/// Returns whether the results are the true ones, and no stand-ins. One that is not described is a
/// hash of `data`: the reads that are neither constants nor predicates.
pub fn evaluate(
    operation: &Operation,
    reads: &[Word],
    data: &[Word],
    address: Option<Word>,
    results: &mut [Word],
) -> bool {
    let inputs = reads.iter().fold(0, |all, word| all | word.inputs);
    match &operation.formula {
        Formula::Opaque => {}
        Formula::Copy => {
            results.fill(Word::default());
            results.iter_mut().zip(reads).for_each(|(result, word)| *result = *word);
            return true;
        }
        Formula::Fixed(words) => {
            results.iter_mut().zip(words).for_each(|(result, word)| *result = *word);
            return true;
        }
        &Formula::Arguments { offset, size } => {
            for (index, result) in (0..).zip(results) {
                *result = sample::argument(offset.wrapping_add(size * index), size);
            }
            return true;
        }
        &Formula::Load { size } => {
            load(address.unwrap_or_default(), size, results);
            return true;
        }
        Formula::Real(real) => return real.evaluate(reads, results),
        Formula::Ptx(arithmetic) => {
            let read = |index| reads.get(index).map_or(0, |word: &Word| word.number);
            let numbers = &mut [0; 4][..results.len().min(4)];
            arithmetic.evaluate(read, numbers);
            results
                .iter_mut()
                .zip(numbers)
                .for_each(|(it, &mut number)| *it = Word { number, inputs });
            return true;
        }
        Formula::Sass(instruction, skew) => {
            let place = |list: &[u32], register: Register| {
                list.iter().position(|&it| it as usize == register.index())
            };
            let read =
                |register| place(&operation.reads, register).map_or(0, |at| reads[at].number);
            let inputs = Cell::new(inputs);
            let number_of = |source: &_| {
                let word = sample::source(source, instruction.sm, *skew)?;
                inputs.set(inputs.get() | word.inputs);
                Some(word.number)
            };
            let mut is_whole = true;
            for (register, number) in numbers_written(instruction, read, &number_of) {
                is_whole &= number.is_some() || register.is_predicate();
                if let Some(at) = place(&operation.writes, register) {
                    results[at] = Word { number: number.unwrap_or(1), inputs: inputs.get() };
                }
            }
            if is_whole {
                return true;
            }
        }
    }
    // A sum of magnitudes, since ptxas swaps operands and moves signs into them.
    let magnitudes = data.iter().map(|it| mix(it.number & !SIGN));
    let sum = magnitudes.fold(operation.class as u32, u32::wrapping_add);
    for (index, result) in (0..).zip(&mut *results) {
        *result = Word::derived(Residue::of(mix(sum ^ mix(index))).word(0), 0);
    }
    results[operation.data_words()..].fill(Word::SOME_PREDICATE);
    false
}
