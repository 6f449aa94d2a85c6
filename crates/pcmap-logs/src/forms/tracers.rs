//! What the driver, profilers, tracers and disassemblers print.

use pcmap_core::internal::LOWEST_ADDRESS;

use super::form::{Form, Match, Parsed, lazy_pattern};
use crate::record::{Address, Heading, Record, Role, Row};

pub const FORMS: &[Form] = &[
    Form(r"coredump: +- PC (?<pc>0x[0-9a-f]+)", |found| driver(found, Role::ErrorPc)),
    Form(r"coredump: +#(?<level>\d{1,6}) +(?<pc>0x[0-9a-f]+)(?: +(?<name>\S+))?", |found| {
        driver(found, Role::Frame(found.number("level")? as u32))
    }),
    // NVBit and CUTracer.
    Form(
        r"\bPC (?<pc>0x[0-9a-f]+|\d+)(?:; Offset \d+ /\*\w+\*/;| -) +(?<instruction>.*)",
        |found| row(found, found.number("pc")?, found.get("instruction")?),
    ),
    Form(r#""pc": ?"(?<pc>0x[0-9a-f]+)""#, json_record),
    // CUPTI.
    Form(r"pcOffset ?: ?(?<pc>0x[0-9a-f]+|\d+)\b", sampled),
    Form(r"functionName ?: ?[^ ,]*$", |_| Parsed::unfinished()),
    // Nsight Compute.
    Form(r#"(?<pc>0x[0-9a-f]{9,16})"?, ?"(?<instruction>[^"]*)""#, |found| {
        row(found, found.hex("pc")?, found.get("instruction")?)
    }),
    Form(r#""Kernel Name", ?"(?<name>[^"]*)(?<end>")?"#, |found| match found.get("end") {
        Some(_) => found.heading(Heading::ProfiledKernel(found.get("name")?.to_owned())),
        None => Parsed::unfinished(),
    }),
    // cuobjdump and nvdisasm. Markdown may have eaten the stars.
    Form(r"(?:^|[^\w/])/\*?(?<pc>[0-9a-f]{4,16})\*?/ +(?<instruction>[/{@A-Z].*)", |found| {
        let mut parsed = row(found, found.hex("pc")?, found.get("instruction")?)?;
        parsed.query = format!("/*{}*/", parsed.query);
        Some(parsed)
    }),
    Form(r"(?:^| )Function : (?<name>\S+) *$", |found| {
        let name = found.get("name")?;
        Some(found.heading(Heading::Function(name.to_owned()))?.ending_in_name(name, true))
    }),
    Form(r"(?:^| )\.text\.(?<name>[^ :,]+): *$", |found| {
        found.heading(Heading::Function(found.get("name")?.to_owned()))
    }),
    Form(r" \.{10,} *$", |found| found.heading(Heading::EndOfFunction)),
];

fn driver(found: &Match<'_>, role: Role) -> Option<Parsed> {
    let name = found.get("name");
    let function = name.map(str::to_owned);
    let address = Address { pc: found.hex("pc")?, function, line: None, role, is_surely_gpu: true };
    let parsed = found.parsed(Record::Address(address));
    Some(parsed.ending_in_name(name.unwrap_or_default(), found.ends_with("name")))
}

fn row(found: &Match<'_>, position: u64, instruction: &str) -> Option<Parsed> {
    let row = Row::parse(position, position >= LOWEST_ADDRESS, instruction)?;
    row.instruction.is_surely_sass().then(|| found.parsed(Record::Row(row)))
}

fn offset(found: &Match<'_>, offset: u64, name: Option<&str>) -> Parsed {
    let symbol = name.map(str::to_owned);
    let parsed = found.parsed(Record::Offset { symbol, offset });
    match name {
        Some(name) => parsed.counted_from(name),
        None => parsed,
    }
}

fn json_record(found: &Match<'_>) -> Option<Parsed> {
    let pc = found.hex("pc")?;
    let value = |pattern| Match::of(pattern, found.text)?.get("value");
    let name = value(lazy_pattern!(r#""(?:kernel|mangled)_name": ?"(?<value>[^"]+)""#));
    let sass = value(lazy_pattern!(r#""sass": ?"(?<value>[^"]+)""#)).filter(|_| name.is_none());
    let as_row = sass.and_then(|sass| row(found, pc, sass));
    as_row.or_else(|| (pc < LOWEST_ADDRESS).then(|| offset(found, pc, name)))
}

fn sampled(found: &Match<'_>) -> Option<Parsed> {
    let pattern = lazy_pattern!(r"functionName ?: ?(?<name>.+?)(?:, \w+ ?:|,? *$)");
    let named = Match::of(pattern, found.text);
    let name = named.as_ref().and_then(|named| named.get("name"));
    let is_last = named.as_ref().is_some_and(|named| named.ends_with("name"));
    Some(offset(found, found.number("pc")?, name).ending_in_name(name.unwrap_or_default(), is_last))
}
