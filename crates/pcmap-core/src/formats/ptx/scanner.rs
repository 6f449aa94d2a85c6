//! Splits PTX into pieces, and keeps count of lines.

use memchr::{memchr, memchr_iter, memmem};

pub(super) struct Scanner<'a> {
    text: &'a str,
    at: usize,
    pub line: u32,
    /// The latest line that was empty or only a comment.
    pub last_blank: u32,
    /// Whether it is between the comments that LLVM puts around an `asm`.
    pub is_in_asm: bool,
    /// The line of the latest byte that was neither.
    last_filled: u32,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0, line: 1, last_blank: 0, is_in_asm: false, last_filled: 0 }
    }

    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    /// `count` must end at an ASCII byte or at the end of the text.
    fn take(&mut self, count: usize) -> &'a str {
        let taken = &self.text[self.at..self.at + count];
        self.at += count;
        taken
    }

    fn take_lines(&mut self, count: usize) -> &'a str {
        let taken = self.take(count);
        self.line = self.line.saturating_add(memchr_iter(b'\n', taken.as_bytes()).count() as u32);
        taken
    }

    /// The next byte that is neither white space nor comment.
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match self.rest() {
                [b'\n', ..] => {
                    if self.last_filled != self.line {
                        self.last_blank = self.line;
                    }
                    self.line = self.line.saturating_add(1);
                    self.at += 1;
                }
                [0..=b' ', ..] => self.at += 1,
                [b'/', b'/', ..] => match self.rest_of_line().trim_end() {
                    "// begin inline asm" => self.is_in_asm = true,
                    "// end inline asm" => self.is_in_asm = false,
                    _ => {}
                },
                [b'/', b'*', inside @ ..] => {
                    self.take_lines(
                        memmem::find(inside, b"*/").map_or(inside.len(), |n| n + 2) + 2,
                    );
                }
                rest => {
                    self.last_filled = self.line;
                    return rest.first().copied();
                }
            }
        }
    }

    pub fn eat(&mut self, punctuation: u8) -> bool {
        let is_next = self.peek() == Some(punctuation);
        self.at += usize::from(is_next);
        is_next
    }

    fn rest_of_line(&mut self) -> &'a str {
        self.take(memchr(b'\n', self.rest()).unwrap_or(self.rest().len()))
    }

    /// A name, number or dotted opcode; else a quoted string; else one mark. Empty at the end.
    pub fn token(&mut self) -> &'a str {
        let Some(first) = self.peek() else { return "" };
        let rest = self.rest();
        let in_word = |byte: &u8| {
            byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'%' | b'.' | 0x80..)
        };
        if first == b'"' {
            return self.take_lines(memchr(b'"', &rest[1..]).map_or(rest.len(), |n| n + 2));
        }
        self.take(rest.iter().take_while(|byte| in_word(byte)).count().max(1))
    }

    /// `label` or `label+12`.
    pub fn label_with_offset(&mut self) -> &'a str {
        let length = self.token().len();
        let (start, mut end) = (self.at - length, self.at);
        if self.eat(b'+') {
            self.token();
            end = self.at;
        }
        &self.text[start..end]
    }

    /// Takes the colon that ends a label, but not the `::` of `shared::cta`.
    pub fn eat_label_colon(&mut self) -> bool {
        let rest = self.rest();
        let spaces = rest.iter().take_while(|&&byte| byte == b' ' || byte == b'\t').count();
        rest[spaces..].starts_with(b":") && !rest[spaces..].starts_with(b"::") && self.eat(b':')
    }

    /// `start` and all up to the next `;`, on one line. `None` if the text ends first.
    pub fn finish_statement(&mut self, start: &str) -> Option<String> {
        let mut text = String::with_capacity(start.len() + 32);
        text.push_str(start);
        loop {
            let before = self.at;
            if self.eat(b';') {
                text.push(';');
                return Some(text);
            }
            self.peek()?;
            if self.at != before {
                text.push(' ');
            }
            let is_plain = |&&byte: &&u8| byte > b' ' && byte != b';' && byte != b'/';
            let piece = self.take(self.rest().iter().take_while(is_plain).count().max(1));
            if piece.bytes().all(|byte| byte < 0x7f) {
                text.push_str(piece);
            } else {
                text.extend(piece.chars().filter(|c| !c.is_control()));
            }
        }
    }

    /// Skips past the next `;` in one stride, since an initializer can be megabytes long.
    pub fn skip_initializer(&mut self) {
        self.take_lines(memchr(b';', self.rest()).map_or(self.rest().len(), |n| n + 1));
    }

    /// The text up to the next `}`, which is taken too. `None` if there is none.
    pub fn section_body(&mut self) -> Option<&'a str> {
        let body = self.take_lines(memchr(b'}', self.rest())?);
        self.at += 1;
        Some(body)
    }
}
