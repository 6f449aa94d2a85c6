//! What a SASS instruction reads from a constant bank: arguments, the launch's shape, and numbers.

use pcmap_sass::values::LaunchConstants;
use pcmap_sass::{Class, Constant, Sm};

use super::operation::{Formula, Operation};
use super::sample::{self, Word};
use super::token::Token;
use crate::function::Function;

const POOL_BANK: u8 = 2;

pub struct Banks<'a> {
    sm: Sm,
    /// Where the first argument is in bank 0.
    first_argument: u32,
    pool: &'a [u8],
}

impl<'a> Banks<'a> {
    pub fn new(function: &'a Function) -> Self {
        let sm = Sm::from(function.arch());
        let first = function.arguments.as_ref().and_then(|it| Some(it.each.first()?.start));
        Self { sm, first_argument: first.unwrap_or(sm.first_argument()), pool: &function.pool }
    }

    /// How far into their memory the kernel's arguments start.
    pub fn skew(&self) -> u32 {
        self.first_argument.wrapping_sub(self.sm.first_argument())
    }

    pub fn add(&self, constant: Constant, operation: &mut Operation) {
        match constant.bank {
            0 => self.add_argument(constant, operation),
            _ => self.add_constant(constant, operation),
        }
    }

    /// One that is not in the pool is known by its place alone.
    fn add_constant(&self, Constant { bank, offset, index }: Constant, operation: &mut Operation) {
        let is_pooled = bank == POOL_BANK && index.is_none();
        let pooled = self.pool.get(offset as usize..).filter(|_| is_pooled);
        let words = pooled.and_then(|it| it.as_chunks().0.get(..words_read(operation).min(2)));
        let Some(words) = words else {
            let place = Token::modifier(&format!("c{bank}:{offset}"));
            operation.tokens.push(place);
            operation.banked = [Word::constant(place.bits()); 2];
            return;
        };
        for (word, number) in
            operation.banked.iter_mut().zip(words.iter().copied().map(u32::from_le_bytes))
        {
            *word = Word::constant(number);
            operation.tokens.extend((number != 0).then(|| Token::number(number)));
        }
        if operation.class == Class::Literal {
            operation.formula = Formula::Fixed(operation.banked);
        }
    }

    fn add_argument(&self, Constant { offset, index, .. }: Constant, operation: &mut Operation) {
        let words = words_read(operation) as u32;
        let launch = self.sm.launch_constants();
        let is_load = operation.class == Class::Literal;
        if is_load {
            operation.class = match Some(offset.cast_unsigned()) {
                at if at == launch.stack => Class::Entry,
                at if at == launch.descriptor => Class::Descriptor,
                _ => Class::Parameter,
            };
        }
        if operation.class == Class::Descriptor {
            operation.formula = Formula::Fixed(Default::default());
        }
        let Ok(offset) = u32::try_from(offset) else { return };
        if !is_load && index.is_none() {
            for (word, offset) in
                operation.banked.iter_mut().zip((offset..).step_by(4)).take(words as usize)
            {
                *word = match offset.checked_sub(self.first_argument) {
                    Some(offset) => sample::argument(offset, 4),
                    None => shape_at(self.sm, launch, offset)
                        .and_then(sample::special_register)
                        .unwrap_or_default(),
                };
            }
        }
        for offset in (0..words).map(|word| offset + 4 * word) {
            let parameter =
                offset.checked_sub(self.first_argument).map(|at| Token::parameter(at & !3));
            let shape = || shape_at(self.sm, launch, offset).map(Token::special_register);
            operation.tokens.extend(parameter.or_else(shape));
        }
    }
}

/// Before linking, each has a symbol that ends with its range, as in `f.const_opt.8.16`.
pub fn pooled_constant(symbol: &str) -> Option<Constant> {
    let (start, _) = symbol.rsplit_once(".const_opt.")?.1.split_once('.')?;
    Some(Constant { bank: POOL_BANK, offset: start.parse().ok()?, index: None })
}

/// Of a constant bank.
fn words_read(operation: &Operation) -> usize {
    match operation.class {
        Class::Literal => operation.writes.len(),
        _ => 1 + usize::from(operation.tokens.contains(&Token::modifier("f64"))),
    }
}

/// The PTX name of the part of a launch's shape that is at `offset` in constant bank 0.
fn shape_at(sm: Sm, launch: LaunchConstants, offset: u32) -> Option<&'static str> {
    const TESLA: [&str; 7] =
        ["ntid.x", "ntid.y", "ntid.z", "nctaid.x", "nctaid.y", "ctaid.x", "ctaid.y"];
    let name = |names: &[&'static str], start: u32, size: u32| {
        names.get((offset.checked_sub(start)? / size) as usize).copied()
    };
    if sm < Sm(20) {
        return name(&TESLA, launch.shape, 2);
    }
    name(&TESLA[..3], launch.shape, 4)
        .or_else(|| name(&["nctaid.x", "nctaid.y", "nctaid.z"], launch.grid_size, 4))
}
