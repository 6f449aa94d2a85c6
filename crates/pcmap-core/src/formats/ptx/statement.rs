//! One PTX instruction, taken apart on demand.

use super::PositionId;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Statement {
    /// The line that it starts on, from 1.
    pub line: u32,
    /// On one line, with single spaces and no comments, as in `@%p2 bra $L__BB0_2;`.
    pub text: String,
    /// `None` without `.loc`, or under one whose line is 0.
    pub position: Option<PositionId>,
    /// The same line under other callers, if the `.loc` may mean those.
    pub rival: Option<PositionId>,
    /// How many lines later ptxas takes it to be, for a `.loc` inside inline assembly.
    pub drift: u32,
}

impl Statement {
    /// The guard's predicate, the opcode and the operands.
    fn parts(&self) -> (Option<&str>, &str, &str) {
        fn first_word(text: &str) -> (&str, &str) {
            let (word, rest) = text.split_at(text.find([' ', '{', '[', '(']).unwrap_or(text.len()));
            (word, rest.trim_start())
        }
        let text = self.text.trim_end_matches(';');
        let guarded = text.strip_prefix('@').map(|rest| rest.trim_start_matches([' ', '!']));
        let (guard, rest) = guarded.map(first_word).unzip();
        let (opcode, operands) = first_word(rest.unwrap_or(text));
        (guard, opcode, operands)
    }

    /// The `%p2` of `@%p2` or `@!%p2`.
    pub fn guard(&self) -> Option<&str> {
        self.parts().0
    }

    /// With its modifiers, as in `ld.global.u32`.
    pub fn opcode(&self) -> &str {
        self.parts().1
    }

    /// A vector, address or argument list is one operand, brackets included.
    pub fn operands(&self) -> impl Iterator<Item = &str> {
        let mut depth = 0u32;
        let is_separator = move |c| {
            match c {
                '{' | '[' | '(' => depth += 1,
                '}' | ']' | ')' => depth = depth.saturating_sub(1),
                _ => {}
            }
            c == ',' && depth == 0
        };
        self.parts().2.split(is_separator).map(str::trim).filter(|operand| !operand.is_empty())
    }
}

/// The bits of a literal: `-12`, `0x1fU`, or a float in the forms `0f3F800000` and `0d…`.
pub fn integer(literal: &str) -> Option<u64> {
    let digits = literal.strip_prefix('-').unwrap_or(literal).trim_end_matches('U');
    let value = match digits.as_bytes() {
        [b'0', b'x' | b'X' | b'f' | b'F' | b'd' | b'D', ..] => {
            u64::from_str_radix(&digits[2..], 16)
        }
        [b'0', b'b' | b'B', ..] => u64::from_str_radix(&digits[2..], 2),
        [b'0', ..] => u64::from_str_radix(digits, 8),
        _ => digits.parse(),
    };
    value.ok().map(|value| if literal.starts_with('-') { value.wrapping_neg() } else { value })
}
