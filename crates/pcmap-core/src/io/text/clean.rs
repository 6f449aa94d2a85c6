//! Undoes what terminals, launchers and web pages add to a line.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// Without colour, escapes or control characters, and with plain spaces. Prefixes stay.
pub fn clean(raw: &str) -> Cow<'_, str> {
    static NOISE: LazyLock<Regex> = LazyLock::new(|| {
        // syslog and CI viewers spell the escape byte out.
        let pattern = r"(?x)
            (?: \x1b | \#033 | \\x1b | \\033 | \\u001b | \^\[ | \u{241b} ) \[ [0-9;:?]* [@-~]
            | \x1b \] [^\x07\x1b]* (?: \x07 | \x1b\\ ) | \x1b \( B
            | &(?: lt | gt | amp | quot | nbsp | \#39 | \#x27 ); | \#011 | \#015 | \\[*_<>\[\]\#]
            | [\x00-\x1f\x7f-\u{a0}\u{2000}-\u{200d}\u{202f}\u{2060}\u{3000}\u{feff}\u{fffd}]";
        Regex::new(pattern).expect("the pattern is valid")
    });
    let raw = raw.trim_end_matches(['\r', '\n']);
    let is_plain = |byte: u8| matches!(byte, b' '..=b'~') && !b"#\\^&".contains(&byte);
    if raw.bytes().all(is_plain) {
        return raw.into();
    }
    let plain = |found: &Captures<'_>| match &found[0] {
        "&lt;" => '<'.into(),
        "&gt;" => '>'.into(),
        "&amp;" => '&'.into(),
        "&quot;" => '"'.into(),
        "&#39;" | "&#x27;" => '\''.into(),
        // A byte that is not UTF-8 is most often Latin-1's no-break space.
        "&nbsp;" | "#011" | "\u{fffd}" => ' '.into(),
        space if space.chars().all(char::is_whitespace) => ' '.into(),
        escaped if escaped.len() == 2 && escaped.starts_with('\\') => escaped[1..].to_owned(),
        _ => String::new(),
    };
    NOISE.replace_all(raw, plain)
}

/// A cleaned line, split from its prefixes. Listings and lists of PCs are pasted with them, as logs are.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Line {
    /// From 1.
    pub number: u64,
    /// The prefixes that tell processes apart, such as `[rank3]`. Empty if there are none.
    pub process: String,
    /// What the program printed.
    pub text: String,
    /// It was longer than [`crate::limits::LINE_LENGTH`], and `text` is only its start.
    pub is_cut: bool,
}

static PREFIX: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x-u) ^\x20* (?:
        # Times, bare or in brackets, and log levels.
        (?: (?: \d{2,4}[-/]\d\d(?:[-/]\d{2,4})?[T\x20] | [A-Z][a-z]{2}\x20+\d\d?\x20 | [IWEF]\d{4}\x20 )?
            \d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?:? \x20 )
        | \[ [\x20-\x5c^-~]*? \d:\d\d:\d\d [\x20-\x5c^-~]* \] :? \x20?
        | \[ \x20* \d+\.\d+ s? \] \x20?
        | \[? (?: TRACE | DEBUG | INFO | WARN | WARNING | ERROR ) \]? :? \x20
        # Kubernetes' stream, and whether the line is full or partial.
        | std(?:out|err) \x20 [FP] (?: \x20 | $ )
        # Markdown's quotes.
        | > \x20?
        # Open MPI, torchrun and others, Ray and vLLM, srun, syslog, Docker Compose.
        | (?P<tag> \[ [\w.,/:@=\x20-]{1,80} \] ) (?: <std(?:out|err)> )? :? \x20?
        | (?P<ray> \( [\w.,:=\x20-]* pid=\d+ [\w.,:=\x20-]* \) ) \x20?
        | (?P<task> \d{1,6} ) : \x20
        | (?P<service> (?: [\w.-]+ \x20 )? [\w.-]+ \[ \d+ \] ) : \x20
        | (?P<container> [a-zA-Z][\w.-]* ) \x20+ \| \x20
        # pdsh and DeepSpeed. Only a digit tells a host's name from a word such as `warning`.
        | (?P<host> [a-zA-Z][a-zA-Z.-]* \d [a-zA-Z\d.-]* | \d{1,3} (?: \.\d{1,3} ){3} ) : \x20
    )";
    Regex::new(pattern).expect("the pattern is valid")
});

impl Line {
    pub fn new(number: u64, raw: &str) -> Self {
        Self::of_cleaned(number, &clean(raw))
    }

    pub fn of_cleaned(number: u64, cleaned: &str) -> Self {
        let (mut process, mut rest) = (String::new(), cleaned);
        let mut groups = PREFIX.capture_locations();
        while !is_output(rest)
            && let Some(prefix) = PREFIX.captures_read(&mut groups, rest)
        {
            if let Some((start, end)) = (1..groups.len()).find_map(|group| groups.get(group)) {
                process += &rest[start..end];
                process.push(' ');
            }
            rest = &rest[prefix.end()..];
        }
        process.pop();
        Self { number, process, text: rest.to_owned(), is_cut: false }
    }
}

/// CUTracer's `[0] PC 560` starts like a prefix, and so does the `[...]` of a paste.
fn is_output(text: &str) -> bool {
    let text = text.trim_start();
    let after_index = text.strip_prefix('[').map(|rest| rest.trim_start_matches(char::is_numeric));
    let inside = text.trim_end().strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    after_index.is_some_and(|rest| rest.starts_with("] PC "))
        || inside.is_some_and(|inside| !inside.contains(']'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn noise_is_removed() {
        let cases = [
            ("\x1b[34m0x10\x1b[m <\x1b[33mf\x1b[m+16>:\tEXIT\r\n", "0x10 <f+16>: EXIT"),
            ("#033[1;31mat#033[0m#011f", "at f"),
            ("\u{feff}a\u{a0}b\u{200b}c\x07", "a bc"),
            ("f&lt;int&gt;(int&amp;)", "f<int>(int&)"),
            (r"/\*0008\*/ \_\_global\_\_", "/*0008*/ __global__"),
            (r"C:\src\größe.cu #1", r"C:\src\größe.cu #1"),
        ];
        for (raw, expected) in cases {
            assert_eq!(clean(raw), expected);
        }
    }

    #[test]
    fn prefixes_stack_and_name_the_process() {
        let cases = [
            ("2026-03-01T10:02:03.1234567Z [rank3]: text", "[rank3]"),
            ("> > [10:02:03.000120] text", ""),
            ("[2026-03-01 10:02:03,120] [INFO] [rank3]:text", "[rank3]"),
            ("\x1b[36m(Worker pid=71, ip=10.0.0.2)\x1b[0m text", "(Worker pid=71, ip=10.0.0.2)"),
            ("(VllmWorker-3 pid=71) ERROR 03-01 10:02:03 text", "(VllmWorker-3 pid=71)"),
            (" 3: [rank3]: text", "3 [rank3]"),
            ("[1,3]<stderr>:text", "[1,3]"),
            ("[1,3]<stdout>:text", "[1,3]"),
            ("Mar  1 10:02:03 node7 train[412]: text", "node7 train[412]"),
            ("[ 1234.567890] text", ""),
            ("worker-1  | text", "worker-1"),
            ("2026-03-02T13:00:00.123456789Z stderr F [rank3]: text", "[rank3]"),
            ("[pod/train-0/main] 2026-03-02T13:00:00Z stdout F text", "[pod/train-0/main]"),
        ];
        for (raw, process) in cases {
            let line = Line::new(1, raw);
            assert_eq!((&*line.process, &*line.text), (process, "text"), "{raw}");
        }
    }

    #[test]
    fn output_is_not_taken_for_a_prefix() {
        for text in [
            "[0] PC 560; Offset 560",
            "240:",
            "[...]",
            "0x7f10a0001260: EXIT",
            "=> 0x10 <f>: EXIT",
            "*  0 active 0x00007f10a0001260   (0,0,0)    None",
            "(cuda-gdb) bt",
            "[Switching focus to CUDA kernel 0, grid 3, block (0,0,0), thread (0,0,0)]",
        ] {
            assert_eq!(Line::new(1, text).text, text);
        }
    }
}
