//! The lines of a debugging session that have no PC, and say what a later or earlier one is.

use pcmap_sass::Exception;

use super::form::{Form, Match, Parsed};
use super::gdb_state::Command;
use crate::record::{Event, Record, Register};

pub const FORMS: &[Form] = &[
    Form(r"(?:CUDA Exception: |exception of type CUDBG_EXCEPTION_)(?<name>.*)", |found| {
        event(found, Event::Exception(Exception::named(found.get("name")?)))
    }),
    Form(r"signal CUDA_EXCEPTION_\d+, (?<name>.*)", |found| {
        event(found, Event::Signal(Exception::named(found.get("name")?)?))
    }),
    Form(r"focus (?:set )?to CUDA kernel", |found| event(found, Event::Focus)),
    Form(r"#[1-9]\d* +(?<name>[^ ].*?)<<<", |found| {
        event(found, Event::KernelFrame(found.get("name")?.to_owned()))
    }),
    Form(r"\(cuda-gdb\)|(?:^|[ :\]>])\+[a-z]", command),
];

fn event(found: &Match<'_>, event: Event) -> Option<Parsed> {
    Some(found.parsed(Record::Event(event)))
}

fn command(found: &Match<'_>) -> Option<Parsed> {
    const LOOKING: [&str; 13] = [
        "",
        "info",
        "i",
        "x",
        "p",
        "print",
        "bt",
        "where",
        "backtrace",
        "disassemble",
        "disas",
        "list",
        "set",
    ];
    let traced = || Some((Command::Other, found.text.trim_start().strip_prefix('+')?));
    let (command, text) = Command::parse(found.text).or_else(traced)?;
    let what = match (command, text.split([' ', '/']).next()?) {
        (Command::SymbolAt(address), _) => Event::SymbolAt(address.0),
        (Command::SymbolOf(operand), _) => match Register::named(operand.trim_start_matches('$')) {
            Some(register) => Event::SymbolOf(register),
            None => Event::Look,
        },
        (_, "up" | "down" | "frame" | "f") => Event::SelectFrame,
        (_, verb) if LOOKING.contains(&verb) => Event::Look,
        _ => Event::Move,
    };
    event(found, what)
}
