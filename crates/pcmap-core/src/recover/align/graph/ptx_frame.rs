//! Where ptxas puts a PTX function's parameters and shared variables.

use foldhash::{HashMap, HashSet};
use pcmap_sass::{Register, Sm};

use crate::formats::ptx;
use crate::function::Function;

/// A call passes this many bytes in registers. A larger structure goes on the stack.
pub const REGISTER_BYTES: u32 = 4 * (Register::ARGUMENTS.end - Register::ARGUMENTS.start) as u32;

#[derive(Clone, Copy, Debug)]
pub enum Place {
    /// This far into a kernel's arguments, or into the registers that a call passes.
    Argument(u32),
    StackArgument,
    Shared(u32),
}

/// By name. `target` is what `function` became.
pub fn places<'a>(
    module: &'a ptx::Module,
    function: &'a ptx::Function,
    target: &Function,
) -> HashMap<&'a str, Place> {
    let mut places: HashMap<_, _> = shared_variables(module, function, target).collect();
    let names = function.parameters.iter().map(|parameter| parameter.name.as_str());
    if function.is_kernel {
        places.extend(names.zip(kernel_arguments(function, target)));
    } else {
        places.extend(names.zip(call_arguments(function)));
    }
    places
}

/// Alignment counts from the constant bank's start, so the cubin knows the offsets best.
fn kernel_arguments(kernel: &ptx::Function, target: &Function) -> impl Iterator<Item = Place> {
    let recorded = target.arguments.as_ref().map_or(&[][..], |arguments| &arguments.each);
    let fits = target
        .argument_sizes()
        .is_some_and(|sizes| sizes.eq(kernel.parameters.iter().map(|it| it.size)));
    kernel.parameters.iter().enumerate().map(move |(index, parameter)| {
        let from_first = || recorded[index].start.wrapping_sub(recorded[0].start);
        Place::Argument(if fits { from_first() } else { parameter.offset })
    })
}

fn call_arguments(function: &ptx::Function) -> impl Iterator<Item = Place> {
    // A large result is written through a pointer, which comes first.
    let mut end = if function.result_size > REGISTER_BYTES { 8u32 } else { 0 };
    function.parameters.iter().map(move |parameter| {
        let start = end.next_multiple_of(if parameter.size % 8 == 0 { 8 } else { 4 });
        if start.saturating_add(parameter.size) > REGISTER_BYTES {
            return Place::StackArgument;
        }
        end = start + parameter.size;
        Place::Argument(start)
    })
}

/// Those that it names lie in the order of their declarations, and a launch's own memory after them.
fn shared_variables<'a>(
    module: &'a ptx::Module,
    function: &ptx::Function,
    target: &Function,
) -> impl Iterator<Item = (&'a str, Place)> {
    let named = function.statements.iter().filter(|_| !module.shared_variables.is_empty());
    let named = named.filter(|it| it.text.starts_with("mov") || it.text.contains("shared"));
    let named: HashSet<_> =
        named.flat_map(|it| it.text.split([' ', ',', ';', '[', ']', '+'])).collect();
    let mut used: Vec<_> =
        module.shared_variables.iter().filter(|it| named.contains(&*it.name)).collect();
    used.sort_by_key(|variable| variable.size == 0);
    let mut end = Sm::from(target.arch()).reserved_shared_memory();
    used.into_iter().map(move |variable| {
        let start = end.checked_next_multiple_of(variable.alignment).unwrap_or(end);
        end = start.saturating_add(variable.size);
        (variable.name.as_str(), Place::Shared(start))
    })
}
