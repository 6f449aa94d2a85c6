//! What the two sides have in common before anything is matched.

use std::fs;

use pcmap_accuracy::build::{Build, functions_in, toolkits};
use pcmap_core::internal::align::task::{RoutinePair, Task};
use pcmap_core::internal::align::values::Values;
use pcmap_core::internal::{Function, ptx};
use pcmap_sass::Class;
use pcmap_testkit::{Toolkit, repo};

const ARITHMETIC: &str = "tests/kernels/align/arithmetic.cu";

/// How many of the functions' stores store the very value that one of the PTX's does.
fn known_stores(functions: &[Function], module: &ptx::Module) -> usize {
    let count = |function: &Function| {
        let task = Task::with_ptx(function, module, &function.name, "").unwrap();
        let RoutinePair { target, reference, .. } = &task.pairs[0];
        let values = Values::new(target, reference);
        let is_known = |&&row: &&u32| values.hits(row).operands == values.ours(row).operand_count();
        target.by_class[Class::Store as usize].iter().filter(is_known).count()
    };
    functions.iter().map(count).sum()
}

#[test]
#[ignore = "needs several CUDA toolkits"]
fn floating_point_results_survive_what_ptxas_does() {
    let archs = [["sm_75", "sm_90"], ["sm_80", "sm_120"], ["sm_86", "sm_100"]];
    for (toolkit, archs) in toolkits().iter().zip(archs) {
        for arch in archs {
            let build = Build::new(&repo(ARITHMETIC), toolkit, arch);
            assert_eq!(known_stores(&build.functions(), &build.modules()[0]), 18, "{build:?}");
        }
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn another_constant_gives_another_result() {
    let build = Build::new(&repo(ARITHMETIC), &Toolkit::newest(), "sm_80");
    let (text, constant) = (fs::read_to_string(&build.ptx()[0]).unwrap(), 1.3f64.to_bits());
    let changed = text.replace(&format!("{constant:X}"), &format!("{:X}", 1.4f64.to_bits()));
    assert_eq!(known_stores(&build.functions(), &ptx::Module::parse(&changed).unwrap()), 17);
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn a_device_function_has_its_constants_before_and_after_linking() {
    let (toolkit, flags) = (Toolkit::newest(), ["-arch=sm_80", "-rdc=true"]);
    let build = |source: &str, more: &[&str], output| {
        toolkit.build(&[source], &[&flags, more].concat(), output)
    };
    let text = build(ARITHMETIC, &["-ptx", "-DOUTLINED"], "arithmetic.ptx");
    let object = build(text.to_str().unwrap(), &["-cubin"], "object.cubin");
    let linked = build(object.to_str().unwrap(), &["-dlink", "-cubin"], "linked.cubin");
    let module = ptx::Module::parse(&fs::read_to_string(text).unwrap()).unwrap();
    for cubin in [object, linked] {
        assert_eq!(known_stores(&functions_in(&cubin), &module), 18, "{cubin:?}");
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn blocks_are_in_one_order_on_both_sides() {
    let build = Build::new(&repo("tests/kernels/align/branches.cu"), &Toolkit::newest(), "sm_90");
    let (function, module) = (&build.functions()[0], &build.modules()[0]);
    let task = Task::with_ptx(function, module, &function.name, "").unwrap();
    let pair = &task.pairs[0];
    // By the compiler's table.
    let line =
        |&row: &u32| function.ptx.as_ref().unwrap().row_at(pair.offset_of(row)).unwrap().line;
    let lines: Vec<u32> = pair.target.by_class[Class::Store as usize].iter().map(line).collect();
    let theirs = pair.reference.by_class[Class::Store as usize].iter();
    assert_eq!(lines, Vec::from_iter(theirs.map(|&column| pair.ptx_lines[column as usize].0)));
    assert!(!lines.is_sorted(), "the PTX lists them in that order too");
}
