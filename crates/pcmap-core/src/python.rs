//! Which function each line of a Python file is in. Triton's line tables name only the kernel.

#[derive(Debug, Default)]
pub(crate) struct Definitions {
    names: Vec<String>,
    /// For each line from the first, an index into `names`.
    by_line: Vec<Option<usize>>,
}

/// What is still open at the end of a line, so that the next one's indentation means nothing.
#[derive(Default)]
struct Open {
    brackets: usize,
    quotes: Option<&'static str>,
    has_backslash: bool,
}

impl Open {
    fn is_anything(&self) -> bool {
        self.brackets > 0 || self.quotes.is_some() || self.has_backslash
    }

    fn read(&mut self, line: &str) {
        self.has_backslash = false;
        let mut rest = line.as_bytes();
        while let Some(&byte) = rest.first() {
            let mut all_quotes = ["\"\"\"", "'''", "\"", "'"].into_iter();
            let is_next = |quotes: &&str| rest.starts_with(quotes.as_bytes());
            let mut length = 1;
            match (self.quotes, byte) {
                (_, b'\\') => (length, self.has_backslash) = (2, rest.len() == 1),
                (Some(_), _) => length = self.quotes.take_if(|it| is_next(it)).map_or(1, str::len),
                (None, b'#') => break,
                (None, b'(' | b'[' | b'{') => self.brackets += 1,
                (None, b')' | b']' | b'}') => self.brackets = self.brackets.saturating_sub(1),
                (None, _) => {
                    self.quotes = all_quotes.find(is_next);
                    length = self.quotes.map_or(1, str::len);
                }
            }
            rest = rest.get(length..).unwrap_or_default();
        }
        self.quotes.take_if(|quotes| quotes.len() == 1 && !self.has_backslash);
    }
}

impl Definitions {
    pub fn of(text: &str) -> Self {
        let (mut found, mut open) = (Self::default(), Open::default());
        // Each `def` around this line, with its indentation.
        let mut around: Vec<(usize, usize)> = Vec::new();
        for line in text.lines() {
            let code = line.trim_start();
            if !open.is_anything() && !code.is_empty() && !code.starts_with('#') {
                let indentation = line.len() - code.len();
                around.retain(|&(_, outer)| outer < indentation);
                if let Some(rest) = code.strip_prefix("def ") {
                    let name = rest.split(['(', '[']).next().unwrap_or(rest);
                    around.push((found.names.len(), indentation));
                    found.names.push(name.trim().to_owned());
                }
            }
            open.read(line);
            found.by_line.push(around.last().map(|&(name, _)| name));
        }
        found
    }

    /// The innermost function around a line, which counts from 1.
    pub fn around(&self, line: u32) -> Option<&str> {
        Some(&self.names[(*self.by_line.get((line as usize).checked_sub(1)?)?)?])
    }

    pub fn has(&self, name: &str) -> bool {
        self.names.iter().any(|defined| defined == name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_comments_and_continued_lines_end_no_function() {
        let lines = [
            ("@jit", None),
            ("def outer(", Some("outer")),
            ("    x,  # (", Some("outer")),
            ("):", Some("outer")),
            ("    '''It's (", Some("outer")),
            ("def quoted(): '''", Some("outer")),
            ("# a comment", Some("outer")),
            ("    def inner(y): return '\\'('", Some("inner")),
            ("    x = 1 + \\", Some("outer")),
            ("2", Some("outer")),
            ("class Tile:", None),
            ("\tdef load[T](self):", Some("load")),
            ("\t\tpass", Some("load")),
            ("launch()", None),
        ];
        let found = Definitions::of(&lines.map(|(text, _)| text).join("\n"));
        for ((text, expected), number) in lines.into_iter().zip(1..) {
            assert_eq!(found.around(number), expected, "{text}");
        }
        assert_eq!((found.around(0), found.around(99)), (None, None));
    }
}
