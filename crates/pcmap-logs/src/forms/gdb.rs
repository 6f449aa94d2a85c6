//! The lines in which cuda-gdb prints a PC, and their headings. Addresses are hex.

use pcmap_core::VirtualPc;
use pcmap_core::internal::names::is_balanced;
use pcmap_core::internal::{InfoSymbol, SymbolicAddress};
use pcmap_sass::INSTRUCTION_SIZE;

use super::form::{Ending, Form, Match, Parsed, lazy_pattern};
use crate::record::{
    Address, FileLine, Heading, Pair, Record, Register, Role, Row, Shown, Thread, ThreadRow,
    WarpRow,
};

/// Only a symbol's name makes a row this long, which a terminal may then wrap.
const LONG_ROW: usize = 72;

pub const FORMS: &[Form] = &[
    // `info cuda threads`, and the same under `set cuda coalescing off`. Code without lines has `n/a 0`.
    // By hand, a row may have lost its `To BlockIdx`, or gained a remark or Markdown's bars.
    // These come first, since a file's name may look like another form: `0x7f10a0001260 <stdin>`.
    Form(
        r"(?:(?<focus>\*)?[ |]*(?<block>XYZ)[ |]+(?<thread>XYZ)[ |]+(?:(?<to_block>XYZ)[ |]+)?)?(?<to_thread>XYZ)[ |]+(?<count>\d+)[ |]+(?<pc>0x[0-9a-f]{8,16})(?:[ |]+(?<file>[^ |].*?)[ |]+(?<line>\d+)(?:\W*| +(?:<-|#|//).*)$)?",
        |found| address(found, Role::Threads(thread_row(found)), true),
    ),
    Form(
        r"(?<focus>\*)? *(?<block>XYZ) +(?<thread>XYZ) +(?<pc>0x[0-9a-f]{8,16})(?: +\d+){4}(?: +(?<file>\S.*?) +(?<line>\d+)\W*$)?",
        |found| address(found, Role::Threads(thread_row(found)), true),
    ),
    Form(r"triggered at PC (?<pc>0x[0-9a-f]+)(?<rest>.*)", error_pc),
    Form(r"\b(?<pc>0x[0-9a-f]{4,16})[: ] *(?:[0-9a-f]{2} +)*(?<instruction>[{@A-Z].*)", bare_row),
    Form(r"(?:#(?<level>\d+) +)?\b(?<pc>0x[0-9a-f]{8,16}) in (?<rest>.*)", frame),
    Form(r"\b(?<pc>0x[0-9a-f]{4,16}) +(?<rest><.*)", symbolic),
    Form(r"(?<rest><[^<>]*\+(?<pc>\d+)>:.*)", row_without_address),
    Form(r" in section \.text\.", info_symbol),
    // `info cuda lanes`.
    Form(r"\d +(?:active|divergent) +(?<pc>0x[0-9a-f]{8,16}) +\(\d", |found| {
        address(found, Role::Other, true)
    }),
    // `info cuda warps`. An old cuda-gdb names no thread.
    Form(
        r"(?<focus>\*)? *(?<slot>\d+) +(?<active>0x[0-9a-f]+) +(?<diverged>0x[0-9a-f]+) +(?<pc>0x[0-9a-f]{8,16}) +(?<kernel>\d+) +(?:(?<block>XYZ) +(?<thread>XYZ)|\(\d)",
        |found| address(found, Role::Warp(warp_row(found)), true),
    ),
    Form(r"Wp +Active Lanes Mask|Active (?:Physical )?PC", |found| {
        found.heading(Heading::WarpTable { has_physical_pcs: found.text.contains("Physical PC") })
    }),
    Form(r"Dump of assembler code for function (?<name>.*)", |found| {
        let name = found.get("name")?.trim_end();
        match name.strip_suffix(':').filter(|name| !name.ends_with(':')) {
            Some(name) => found.heading(Heading::Function(name.to_owned())),
            None => Parsed::unfinished(),
        }
    }),
    Form(r"End of assembler dump|Dump of assembler code from", |found| {
        found.heading(Heading::EndOfFunction)
    }),
    Form(r"Starting program: |Opening GPU coredump", |found| found.heading(Heading::NewRun)),
    // A stop in the same function: the line's number, and its text or else its file.
    Form(r"\b(?<pc>0x[0-9a-f]{16}) (?<line>\d+) (?:in (?<file>\S+) *$)?", |found| {
        address(found, Role::Frame(0), false).filter(|_| found.before().trim().is_empty())
    }),
    // `print $pc`, `info registers`, and a program's own messages.
    Form(
        r"(?:\$\d+ = (?:\(.*\) )?|(?<label>(?i:\b(?:error)?pc))[ :=]+)(?<pc>0x[0-9a-f]{9,16})\b",
        |found| {
            let label = found.get("label");
            let register =
                label.and_then(Register::named).filter(|_| found.before().trim().is_empty());
            // A host's PC is seldom aligned as a GPU's is.
            let is_gpus = label.is_some() && found.hex("pc")?.is_multiple_of(INSTRUCTION_SIZE);
            address(found, register.map_or(Role::Other, Role::Register), is_gpus)
        },
    ),
    Form(r"(?:^|[^a-z= ]) *\b(?<pc>0x[0-9a-f]{9,16}) *$", |found| {
        address(found, Role::Other, false).filter(|_| found.get("pc") == Some(found.text.trim()))
    }),
];

fn address(found: &Match<'_>, role: Role, is_surely_gpu: bool) -> Option<Parsed> {
    // A row with no file has a line of 0, and then perhaps a remark that ends in a number.
    let has_file = |line: &FileLine| !line.file.starts_with("0 ") && !line.file.starts_with("n/a ");
    let (pc, line) = (found.hex("pc")?, found.file_line().filter(has_file));
    let address = Address { pc, function: None, line, role, is_surely_gpu };
    Some(found.parsed(Record::Address(address)))
}

fn thread_row(found: &Match<'_>) -> Option<ThreadRow> {
    let first = (found.triple("block")?, found.triple("thread")?);
    let (last, count) = match found.get("count") {
        Some(count) if found.get("to_block").is_some() => {
            ((found.triple("to_block")?, found.triple("to_thread")?), count.parse().ok()?)
        }
        // The end of a torn row has three triples too, but they do not add up.
        Some(count) => {
            let (last, count) = (found.triple("to_thread")?, count.parse().ok()?);
            let is_run = u64::from(last[0].checked_sub(first.1[0])?) + 1 == count;
            is_run.then_some(((first.0, last), count))?
        }
        None => (first, 1),
    };
    let (pc, is_focus) = (VirtualPc(found.hex("pc")?), found.get("focus").is_some());
    Some(ThreadRow { first, last, count, pc, is_focus })
}

fn warp_row(found: &Match<'_>) -> Option<WarpRow> {
    let (block, thread) = (found.triple("block")?, found.triple("thread")?);
    Some(WarpRow {
        slot: found.decimal("slot")?,
        active: found.hex("active")?.try_into().ok()?,
        diverged: found.hex("diverged")?.try_into().ok()?,
        pc: VirtualPc(found.hex("pc")?),
        first_active: Thread { kernel: found.decimal("kernel")?, block, thread },
        is_focus: found.get("focus").is_some(),
    })
}

fn error_pc(found: &Match<'_>) -> Option<Parsed> {
    let rest = found.get("rest")?;
    let place = Match::of(lazy_pattern!(r" \((?<file>[^()]+?):(?<line>\d+)[^()]*\) *$"), rest);
    let name = place.as_ref().map_or(rest, Match::before).trim();
    let address = Address {
        pc: found.hex("pc")?,
        function: Some(name.to_owned()).filter(|name| name.len() > 1),
        line: place.as_ref().and_then(Match::file_line),
        role: Role::ErrorPc,
        is_surely_gpu: true,
    };
    let is_last = place.is_none() && address.function.is_some();
    Some(found.parsed(Record::Address(address)).ending_in_name(name, is_last))
}

/// A row of `x/i` at an address that has no symbol.
fn bare_row(found: &Match<'_>) -> Option<Parsed> {
    let is_first = found.before().trim_end_matches(['*', '=', '>', ' ']).is_empty();
    let has_colon = found.text.contains(&format!("{}:", found.get("pc")?));
    // Without gdb's padding, a number this short is an offset.
    let is_address = found.get("pc")?.len() > 7;
    let row = Row::parse(found.hex("pc")?, is_address, found.get("instruction")?)?;
    let is_row = row.instruction.is_surely_sass() && (is_first || has_colon);
    is_row.then(|| found.parsed(Record::Row(row)))
}

fn frame(found: &Match<'_>) -> Option<Parsed> {
    let rest = found.get("rest")?;
    if lazy_pattern!(r"\) from \S+ *$").is_match(rest.as_bytes()) {
        return Some(Parsed::default());
    }
    let is_arguments =
        |&at: &usize| is_balanced(&rest[..at]) && !rest[at..].starts_with(" (anonymous namespace)");
    let arguments = || rest.match_indices(" (").map(|(at, _)| at).take(64).find(is_arguments);
    let end = rest.find("<<<").or_else(arguments);
    let name = rest[..end.unwrap_or(rest.len())].trim();
    let name = name.split(" inlined from ").next()?;
    let place = Match::of(lazy_pattern!(r"\) +at (?<file>.+?):(?<line>\d+)"), rest);
    let address = Address {
        pc: found.hex("pc")?,
        function: Some(name.to_owned()).filter(|name| name != "??"),
        line: place.as_ref().and_then(Match::file_line),
        role: Role::Frame(found.number("level").map_or(0, |level| level.min(1 << 20) as u32)),
        // gcc's clones are named like `[clone .cold]`.
        is_surely_gpu: lazy_pattern!(r"<<<|\[clone [^.]| inlined from ").is_match(rest.as_bytes()),
    };
    let mut parsed = found.parsed(Record::Address(address));
    if end.is_none() {
        parsed.ending = Ending::InName;
    }
    Some(parsed)
}

/// `0x7f10a0001260 <blur+608>`, in a row of `x/i` or `disassemble` or anywhere else.
fn symbolic(found: &Match<'_>) -> Option<Parsed> {
    let (address, is_short) = (found.hex("pc")?, found.get("pc")?.len() < 8);
    let Some((symbol, rest)) = SymbolicAddress::in_brackets(found.get("rest")?) else {
        return Parsed::unfinished().filter(|_| !is_short);
    };
    let row = Match::of(lazy_pattern!(r"^: *(?:[0-9a-f]{2} +)*(?<text>[{@A-Z].*)"), rest);
    if let Some(mut row) = row.and_then(|row| Row::parse(address, true, row.get("text")?)) {
        row.symbol = Some(symbol);
        let ending =
            if found.text.len() >= LONG_ROW { Ending::InInstruction } else { Ending::Whole };
        return Some(Parsed { ending, ..found.parsed(Record::Row(row)) });
    }
    let has_no_opcode = lazy_pattern!(r"^: *(?:@\S* *)?[A-Z]?$").is_match(rest.as_bytes());
    let shown = if has_no_opcode || lazy_pattern!(r"^: +(?:[a-z]|-?\d)").is_match(rest.as_bytes()) {
        Shown::InOtherRow
    } else if rest.starts_with(':') {
        Shown::InRow
    } else if lazy_pattern!(r"^ *(?:error)?pc +0x|^\$\d+ = \(void \(\*\)\(\)\) 0x")
        .is_match(found.text.as_bytes())
    {
        Shown::AsRegister
    } else if rest.trim().is_empty() && lazy_pattern!(r"^\$\d+ = ").is_match(found.text.as_bytes())
    {
        Shown::AsValue
    } else {
        Shown::InText
    };
    let ending = if has_no_opcode { Ending::InInstruction } else { Ending::Whole };
    (!is_short)
        .then(|| Parsed { ending, ..found.parsed(Record::Pair(Pair { address, symbol, shown })) })
}

/// `<+512>: WARPSYNC`, whose address was trimmed away.
fn row_without_address(found: &Match<'_>) -> Option<Parsed> {
    let (symbol, rest) = SymbolicAddress::in_brackets(found.get("rest")?)?;
    let row = Row::parse(symbol.offset.0, false, rest.strip_prefix(':')?.trim_start())?;
    let query = format!("<{}+{}>", symbol.name, symbol.offset.0);
    let row =
        Some(Row { symbol: Some(symbol), ..row }).filter(|it| it.instruction.is_surely_sass());
    Some(Parsed { query, ..found.parsed(Record::Row(row?)) })
}

fn info_symbol(found: &Match<'_>) -> Option<Parsed> {
    let symbol = InfoSymbol::parse(found.text.rsplit("(cuda-gdb)").next()?.trim())?;
    symbol.kernel()?;
    let query = format!("{}+{}", symbol.name, symbol.offset.0);
    Some(Parsed { query, ..found.parsed(Record::InfoSymbol(symbol)) })
}
