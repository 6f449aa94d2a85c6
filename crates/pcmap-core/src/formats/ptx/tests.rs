use proptest::prelude::*;

use super::*;

const SAMPLE: &str = r#"// A comment; with .entry in it
.version 8.4
.target sm_90a, debug
.address_size 64
.extern .func (.param .b32 result) vprintf (.param .b64 format, .param .b64 arguments);
.global .b8 table[3] = {1, 2, 3};
.func (.param .b32 result) helper() { ret; }
.visible .entry spin(
  .param .u8 flag, .param .u64 .ptr .global .align 1 cell,
  .param .align 16 .b8 shape[20], .param .f32 scale
) .maxntid 128, 1, 1
{
  .reg .b32 %r<4>;
  .loc 1 10 0
  ld.param.u64 	%rd1, [cell]; /* two
  lines */
  .loc 1 12 3
  .loc 2 5 1, function_name $L__info_string0+2, inlined_at 1 12 3
  { WAIT: mbarrier.try_wait.shared::cta.b64 p, [%r1], %rd2; @!p bra WAIT; }
  .loc 1 0 3
  call.uni (result), // why
  helper, (a, b);
table: .branchtargets END, END;
END:
  ld.v2.u32 {%r1, %r2}, [%rd1+-8];
}
.file 1 "/src/a b.cu", 1700000000, 321
.file 2 "/src/wait.cuh"
.section .debug_str {
$L__info_string0:
.b8 95,95,112,111
.b8 108,108,0
}
"#;

#[test]
fn reads_the_functions_that_have_bodies() {
    let module = Module::parse(SAMPLE).unwrap();
    let names: Vec<_> = module.functions.iter().map(|f| (f.name.as_str(), f.is_kernel)).collect();
    assert_eq!(names, [("helper", false), ("spin", true)]);
    let file = SourceFile { path: "/src/a b.cu".into(), size: 321, modified: 1_700_000_000 };
    assert_eq!(module.files[&1], file);
    assert!(module.functions[0].parameters.is_empty());
    let offsets: Vec<_> = module.functions[1].parameters.iter().map(|p| p.offset).collect();
    assert_eq!(offsets, [0, 8, 16, 36]);
}

#[test]
fn statements_keep_their_lines_and_lose_their_comments() {
    let module = Module::parse(SAMPLE).unwrap();
    let spin = module.function("spin").unwrap();
    let lines: Vec<_> = spin.statements.iter().map(|s| (s.line, s.text.as_str())).collect();
    assert_eq!(
        lines,
        [
            (15, "ld.param.u64 %rd1, [cell];"),
            (19, "mbarrier.try_wait.shared::cta.b64 p, [%r1], %rd2;"),
            (19, "@!p bra WAIT;"),
            (21, "call.uni (result), helper, (a, b);"),
            (25, "ld.v2.u32 {%r1, %r2}, [%rd1+-8];"),
        ]
    );
    assert_eq!((spin.statements[2].guard(), spin.statements[2].opcode()), (Some("p"), "bra"));
    assert_eq!(spin.statements[4].operands().collect::<Vec<_>>(), ["{%r1, %r2}", "[%rd1+-8]"]);
    let labels: Vec<_> = spin
        .labels
        .iter()
        .map(|l| (&*l.name, l.statement, l.scope.clone(), l.targets.len()))
        .collect();
    assert_eq!(labels, [("WAIT", 1, 1..3, 0), ("table", 4, 0..5, 2), ("END", 4, 0..5, 0)]);
}

#[test]
fn chains_follow_inlined_at_and_line_zero_is_no_line() {
    let module = Module::parse(SAMPLE).unwrap();
    let statements = &module.functions[1].statements;
    let chain: Vec<_> = module.chain(statements[1].position.unwrap()).collect();
    let frame =
        |file, line, name: Option<&str>| TableFrame { file, line, function: name.map(Arc::from) };
    assert_eq!(chain, [frame(2, 5, Some("poll")), frame(1, 12, None)]);
    assert_eq!(statements[3].position, None);
    assert!(Module::parse(".version 8.0 .entry k() { ret; }").unwrap().positions.is_empty());
}

#[test]
fn errors_name_the_line_and_the_cause() {
    let error = |text: &str| Module::parse(text).unwrap_err().to_string();
    assert_eq!(error("int main() {}"), "not PTX: it must start with `.version`");
    assert_eq!(
        error(".version 8.0\n.entry k() {\nret"),
        "PTX line 3: the text ends inside a function"
    );
    assert!(error(".version 8.0\n.entry k() {\n.loc 1 x").contains("`.loc` needs"));
    let recursive = ".loc 1 1 1, inlined_at 1 1 1\n".repeat(2000);
    assert!(error(&format!(".version 8.0 .entry k() {{ {recursive} }}")).contains("limit"));
}

#[test]
fn literals() {
    let values = ["12", "-1", "0x1fU", "0f3F800000", "010", "0", "%r1"].map(integer);
    assert_eq!(
        values,
        [Some(12), Some(u64::MAX), Some(31), Some(0x3f80_0000), Some(8), Some(0), None]
    );
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2000))]

    #[test]
    fn damage_never_panics_or_leaks_control_characters(
        edits in prop::collection::vec((0..SAMPLE.len(), any::<u8>()), 0..6),
        length in 0..2 * SAMPLE.len(),
    ) {
        let mut bytes = SAMPLE.as_bytes().to_vec();
        for (at, byte) in edits {
            bytes[at] = byte;
        }
        bytes.truncate(length);
        let module = Module::parse(&String::from_utf8_lossy(&bytes)).unwrap_or_default();
        for statement in module.functions.iter().flat_map(|function| &function.statements) {
            prop_assert!(!statement.text.contains(char::is_control));
            prop_assert!(statement.operands().all(|operand| !operand.is_empty()));
            prop_assert!(statement.position.is_none_or(|at| module.chain(at).count() > 0));
        }
    }
}
