//! What cuda-gdb prints. Addresses are hex, and `+N` after a symbol is decimal.

use super::forms::{Ending, Form, Match, Reading, is_balanced, lazy_pattern};
use super::sighting::{Address, Heading, Role, Row, Sighting};
use pcmap_sass::{Instruction, bare_instruction};

/// Only a symbol's name makes a row this long, which a terminal may then wrap.
const LONG_ROW: usize = 72;

pub const FORMS: &[Form] = &[
    Form(r"triggered at PC (?<pc>0x[0-9a-f]+)(?<rest>.*)", error_pc),
    Form(
        r"\b(?<pc>0x[0-9a-f]{4,16})(?: <(?<symbol>.*?)>:|:| ) *(?:[0-9a-f]{2} +)*(?<instruction>[{@A-Z].*)",
        row,
    ),
    Form(r"(?:#(?<level>\d+) +)?\b(?<pc>0x[0-9a-f]{8,16}) in (?<rest>.*)", frame),
    Form(r"\b(?<pc>0x[0-9a-f]{6,16}) <(?<name>.+?)\+(?<offset>\d+)>", pair),
    Form(r"\b(?<pc>0x[0-9a-f]{6,16}) <(?<name>.*)", pair_at_entry),
    Form(r"(?: \+ (?<pc>\d+))? in section \.text\.(?<section>\S*)", info_symbol),
    // The tables of threads, lanes and warps.
    Form(r"\(\d+,\d+,\d+\) +\d+ +(?<pc>0x[0-9a-f]{8,16})(?: +(?<file>\S+) +(?<line>\d+))?", table),
    Form(r"\d +(?:active|divergent) +(?<pc>0x[0-9a-f]{8,16}) +\(\d", table),
    Form(r"\d +0x[0-9a-f]{8} +0x[0-9a-f]{8} +(?<pc>0x[0-9a-f]{16}) +\d+ +\(\d", |found| {
        address(found, Role::WarpRow, true)
    }),
    Form(r"Active (?<physical>Physical )?PC", |found| {
        found.heading(Heading::WarpTable { has_physical_pcs: found.get("physical").is_some() })
    }),
    Form(r"Dump of assembler code for function (?<name>.*)", |found| {
        let name = found.get("name")?.trim_end();
        match name.strip_suffix(':').filter(|name| !name.ends_with(':')) {
            Some(name) => found.heading(Heading::Function(name.to_owned())),
            None => Reading::unfinished(),
        }
    }),
    Form(r"End of assembler dump|Dump of assembler code from", |found| {
        found.heading(Heading::EndOfFunction)
    }),
    Form(r"Starting program: |Opening GPU coredump", |found| found.heading(Heading::NewRun)),
    // `print $pc`, `info registers`, and a program's own messages.
    Form(r"(?:\$\d+ = (?:\(.*\) )?|(?i:\b(?:error)?pc)[ :=]+)(?<pc>0x[0-9a-f]{9,16})\b", |found| {
        address(found, Role::Other, false)
    }),
    Form(r"(?:^|[^a-z= ]) *\b(?<pc>0x[0-9a-f]{9,16}) *$", |found| {
        address(found, Role::Other, false).filter(|_| found.get("pc") == Some(found.text.trim()))
    }),
];

fn address(found: &Match<'_>, role: Role, is_surely_gpu: bool) -> Option<Reading> {
    let (pc, line) = (found.hex("pc")?, found.file_line());
    let address = Address { pc, function: None, line, role, is_surely_gpu };
    Some(found.reading(Sighting::Address(address)))
}

fn table(found: &Match<'_>) -> Option<Reading> {
    address(found, Role::Other, true)
}

fn error_pc(found: &Match<'_>) -> Option<Reading> {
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
    Some(found.reading(Sighting::Address(address)).ending_in_name(name, is_last))
}

fn row(found: &Match<'_>) -> Option<Reading> {
    let text = bare_instruction(found.get("instruction")?);
    let instruction = Instruction::from_listing(&text)?;
    let symbol = found.get("symbol").map(|symbol| {
        let counted = symbol.rsplit_once('+').and_then(|(name, n)| Some((name, n.parse().ok()?)));
        let (name, offset) = counted.unwrap_or((symbol, 0));
        (name.to_owned(), offset)
    });
    let is_first = found.before().trim_end_matches(['*', '=', '>', ' ']).is_empty();
    let has_colon = found.text.contains(&format!("{}:", found.get("pc")?));
    if symbol.is_none() && !(instruction.is_surely_sass() && (is_first || has_colon)) {
        return None;
    }
    let position = found.hex("pc")?;
    // Without gdb's padding, a number this short is an offset.
    let is_address = symbol.is_some() || found.get("pc")?.len() > 7;
    let may_go_on = symbol.is_some() && found.text.len() >= LONG_ROW;
    let row = Row { position, is_address, symbol, instruction, text };
    let reading = found.reading(Sighting::Row(row));
    Some(if may_go_on { Reading { ending: Ending::InInstruction, ..reading } } else { reading })
}

fn frame(found: &Match<'_>) -> Option<Reading> {
    let rest = found.get("rest")?;
    if lazy_pattern!(r"\) from \S+ *$").is_match(rest.as_bytes()) {
        return Some(Reading::default());
    }
    let is_arguments =
        |&at: &usize| is_balanced(&rest[..at]) && !rest[at..].starts_with(" (anonymous namespace)");
    let arguments = || rest.match_indices(" (").map(|(at, _)| at).take(64).find(is_arguments);
    let end = rest.find("<<<").or_else(arguments);
    let name = rest[..end.unwrap_or(rest.len())].trim();
    let place = Match::of(lazy_pattern!(r"\) +at (?<file>.+?):(?<line>\d+)"), rest);
    let address = Address {
        pc: found.hex("pc")?,
        function: Some(name.to_owned()).filter(|name| name != "??"),
        line: place.as_ref().and_then(Match::file_line),
        role: Role::Frame(found.number("level").map_or(0, |level| level.min(1 << 20) as u32)),
        // gcc's clones are named like `[clone .cold]`.
        is_surely_gpu: lazy_pattern!(r"<<<|\[clone [^.]| inlined from ").is_match(rest.as_bytes()),
    };
    let mut reading = found.reading(Sighting::Address(address));
    if end.is_none() {
        reading.ending = Ending::InName;
    }
    Some(reading)
}

fn pair(found: &Match<'_>) -> Option<Reading> {
    pair_of(found, found.get("name")?, found.number("offset")?)
}

fn pair_at_entry(found: &Match<'_>) -> Option<Reading> {
    let rest = found.get("name")?;
    let ends = rest.match_indices('>').map(|(at, _)| &rest[..at]);
    match ends.take(256).find(|name| is_balanced(name)) {
        Some(name) => pair_of(found, name, 0),
        None => Reading::unfinished(),
    }
}

fn pair_of(found: &Match<'_>, name: &str, offset: u64) -> Option<Reading> {
    // A row that was cut before its opcode, or the empty row of a control word.
    if lazy_pattern!(r">: *(?:@\S* *)?[A-Z]?$").is_match(found.text.as_bytes()) {
        return Some(Reading { ending: Ending::InInstruction, ..Reading::default() });
    }
    // A row of host code, or of data.
    let is_row = lazy_pattern!(r">: +(?:[a-z]|-?\d)").is_match(found.text.as_bytes());
    let pair = Sighting::Pair { address: found.hex("pc")?, symbol: name.to_owned(), offset };
    Some(if is_row { Reading::default() } else { found.reading(pair) })
}

fn info_symbol(found: &Match<'_>) -> Option<Reading> {
    let name = found.before().rsplit("(cuda-gdb)").next()?.trim();
    let section = found.get("section")?;
    // gcc sorts host code into sections like these.
    if ["unlikely", "startup", "hot", "exit"].contains(&section) {
        return None;
    }
    let sighting = Sighting::Offset {
        symbol: Some(name.to_owned()),
        offset: found.number("pc").unwrap_or(0),
        section: Some(section.to_owned()),
    };
    Some(found.reading(sighting).counted_from(name))
}
