//! What the words after a command ask for. gdb can't look at text, so the script has it done here.

use anyhow::{bail, ensure};
use pcmap_core::internal::Pc;

use super::reply::{Next, Reply};

const HELP: &str = "\
pcmap [EXPR]           where the fault, the selected frame or an address is
pcmap OFFSET           the same for cuobjdump's offset in the kernel in focus
pcmap FILE:LINE        the loaded instructions that come from a source line
pcmap-bt               every frame, with its inline chain
pcmap-list [EXPR] [N]  N instructions on each side, with their PTX and source
pcmap-args             the launch's arguments
pcmap-break FILE:LINE  set breakpoints on a source line of the loaded code
pcmap-hang             who is stuck where, or what has faulted, and why
pcmap-with PATH        take source lines from a -lineinfo build, folder or PTX
pcmap-rebuild COMMAND  make that build now, with the command that built the code
pcmap-auto on|off      print the location at each stop

`help pcmap-list` and the like say more.
";

/// Words that mean another command, with or without leading dashes.
const MEANT: [(&[&str], &str); 8] = [
    (&["bt", "backtrace", "where"], "pcmap-bt"),
    (&["list", "disasm"], "pcmap-list"),
    (&["args", "arguments"], "pcmap-args"),
    (&["break"], "pcmap-break FILE:LINE"),
    (&["hang"], "pcmap-hang"),
    (&["with"], "pcmap-with PATH"),
    (&["rebuild"], "pcmap-rebuild COMMAND"),
    (&["auto"], "pcmap-auto on"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Place {
    Offset,
    Line,
    Expression,
}

/// Without the quotes, if they enclose all of it.
pub fn unquoted(words: &str) -> String {
    match shlex::split(words).as_deref() {
        Some([only]) if words.starts_with(['"', '\'']) => only.clone(),
        _ => words.to_owned(),
    }
}

fn place(words: &str) -> Place {
    match unquoted(words).parse() {
        // `abc` is hex on the command line, and a variable here.
        Ok(Pc::Offset(_)) if words.starts_with(|it: char| it.is_ascii_digit() || it == '/') => {
            Place::Offset
        }
        Ok(Pc::Line { .. }) => Place::Line,
        _ => Place::Expression,
    }
}

pub fn after_pcmap(words: &str) -> anyhow::Result<Reply> {
    let first = words.split([' ', '=']).next().unwrap_or_default();
    if matches!(first, "help" | "--help" | "-h") {
        return Ok(HELP.to_owned().into());
    }
    if let Some((_, command)) =
        MEANT.iter().find(|it| it.0.contains(&first.trim_start_matches('-')))
    {
        bail!("in the debugger, that is `{command}`; `pcmap help` lists the commands.");
    }
    // gdb would take it for a decrement, and change the variable.
    ensure!(!first.starts_with("--"), "it takes no flags here; `pcmap help` lists the commands.");
    let next = match place(words) {
        Place::Offset => Next::SendFocus,
        Place::Line => Next::SendImages,
        Place::Expression => Next::Evaluate,
    };
    Ok(next.into())
}

pub fn after_break(words: &str) -> anyhow::Result<Next> {
    ensure!(
        place(words) == Place::Line,
        "write `pcmap-break FILE:LINE`, as in `pcmap-break solver.cu:15`; gdb's own `break` takes \
         a kernel or an address."
    );
    Ok(Next::SendImages)
}

/// The words after `pcmap-list`.
#[derive(Debug, PartialEq, Eq)]
pub struct List<'a> {
    /// Empty for the selected frame.
    address: &'a str,
    pub count: Option<usize>,
}

impl<'a> List<'a> {
    pub fn parse(words: &'a str) -> anyhow::Result<Self> {
        let (before, last) = words.rsplit_once(' ').unwrap_or(("", words));
        let ends_operand = |it: char| it.is_alphanumeric() || "_)]'".contains(it);
        // In `$pc - 80` and `$pc -80`, the number is part of the expression.
        let is_count = last.parse::<i64>().is_ok()
            && (before.is_empty()
                || !last.starts_with(['-', '+'])
                    && (before.ends_with(ends_operand) || before.ends_with("*/")));
        let list = match last.parse() {
            _ if !is_count => Self { address: words, count: None },
            Ok(count) => Self { address: before, count: Some(count) },
            Err(_) => bail!("the N of `pcmap-list N` is a count of instructions"),
        };
        ensure!(
            place(list.address) != Place::Line,
            "`pcmap-list` takes an address; `pcmap FILE:LINE` shows those of a line."
        );
        Ok(list)
    }

    pub fn offset(&self) -> Option<&'a str> {
        (place(self.address) == Place::Offset).then_some(self.address)
    }

    pub fn next(&self) -> Next {
        match self.count {
            _ if self.address.is_empty() || self.offset().is_some() => Next::SendFocus,
            Some(_) => Next::EvaluateAllButLast,
            None => Next::Evaluate,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_offsets_and_lines_are_kept_from_gdb() {
        let cases = [
            (Place::Offset, &["0x160", "/*0160*/", "160"][..]),
            (Place::Line, &["a.cu:8", "\"my file.cu:8\"", "src/a.cu:8:3"]),
            (Place::Expression, &["$pc+16", "abc", "0x7f3a5d2b0000", "0x10 + $base", "ns::f"]),
        ];
        for (expected, all) in cases {
            all.iter().for_each(|words| assert_eq!(place(words), expected, "{words}"));
        }
    }

    #[test]
    fn a_count_is_told_from_the_end_of_an_expression() {
        let cases = [
            ("4", "", Some(4)),
            ("0x160", "0x160", None),
            ("0x160 4", "0x160", Some(4)),
            ("$pc - 80", "$pc - 80", None),
            ("$pc -80", "$pc -80", None),
            ("$pc - 80 4", "$pc - 80", Some(4)),
        ];
        for (words, address, count) in cases {
            assert_eq!(List::parse(words).unwrap(), List { address, count });
        }
    }
}
