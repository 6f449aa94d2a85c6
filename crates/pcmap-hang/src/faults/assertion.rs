//! What the code passes to the driver when an `assert` fails.

use pcmap_sass::values::graph::AddressNodes;
use pcmap_sass::{Register, Space};

use crate::program::LoadedPc;
use crate::values::{Object, Values, Viewpoint};

/// The registers of `__assertfail(text, file, line, ..)`.
const TEXT: u8 = 4;
const FILE: u8 = 6;
const LINE: u8 = 8;

#[derive(Clone, Debug, Default)]
pub struct Assertion {
    pub text: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

impl Assertion {
    pub fn of_call(values: &Values<'_>, launch: usize, call: &LoadedPc) -> Self {
        let graph = call.code.section.values();
        let passed = |number| graph.operand(call.offset, Register::General(number));
        let string = |number| {
            let pointer = AddressNodes { low: passed(number), high: passed(number + 1) };
            let view = Viewpoint::of_launch(launch);
            match &values.targets(call, (pointer, Space::Generic), view, 1)[..] {
                [only] => match &only.object {
                    Object::Variable(name) => call.image.variables.string(name).map(str::to_owned),
                    _ => None,
                },
                _ => None,
            }
        };
        Self { text: string(TEXT), file: string(FILE), line: graph.known(passed(LINE)) }
    }
}
