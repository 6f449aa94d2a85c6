//! Files made to exhaust memory or time, under a cap on both: a refusal that names its limit, or an
//! answer. The caps measure nothing. They turn a runaway into a failure.

use std::fs::File;
use std::process::Command;

use object::write::{Object, Relocation, Symbol, SymbolSection};
use pcmap_testkit::{Run, Sandbox, Toolkit, repo};

use crate::{built, bytes_of, sandbox};

const CAPS: &str = "ulimit -d 600000; ulimit -t 120; export RAYON_NUM_THREADS=2";
const HEADING: &str = "code for sm_90\nFunction : k\n";

/// `command`, in a shell that has run `setup`.
pub fn after_shell(setup: &str, command: &Command) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("{setup}; exec \"$@\""), "sh"]).arg(command.get_program());
    shell.args(command.get_args()).current_dir(command.get_current_dir().unwrap());
    for (name, value) in command.get_envs() {
        shell.env(name, value.unwrap_or_default());
    }
    shell
}

fn capped(sandbox: &Sandbox, arguments: &[&str], stdin: &str) -> Run {
    let command = sandbox.command(&[arguments, &["--no-tools"]].concat());
    Run::of(&mut after_shell(CAPS, &command), stdin.as_bytes())
}

fn map(content: impl AsRef<[u8]>) -> Run {
    let sandbox = sandbox();
    sandbox.write("file", content);
    // A file that was only just written is not cached, and that path must be tried too.
    std::thread::sleep(std::time::Duration::from_millis(30));
    capped(&sandbox, &["file", "0"], "")
}

fn fatbin(entries: &[u8]) -> Vec<u8> {
    [&bytes_of("zstd.fatbin")[..8], &(entries.len() as u64).to_le_bytes(), entries].concat()
}

/// A zstd entry that claims to unpack to `size` bytes.
fn entry(stored: &[u8], size: u64) -> Vec<u8> {
    let length = stored.len() as u64;
    let words = [64 << 32 | 0x0101_0002, length, length, 90 << 32, 0, 0x8000, 0, size];
    [words.map(u64::to_le_bytes).as_flattened(), stored].concat()
}

#[test]
fn an_image_that_unpacks_to_gigabytes() {
    let stored = [zstd::encode_all(&[1; 1 << 20][..], 1).unwrap(), vec![0; 1 << 20]].concat();
    map(fatbin(&entry(&stored, 3 << 30))).exits(2).warns("past pcmap's limit of 2147483648");
    map(fatbin(&entry(&stored, 1 << 30))).exits(2).warns("not enough memory for 1073741824");
}

#[test]
fn over_a_million_images() {
    map(fatbin(&entry(&[], 0).repeat(1_000_001))).exits(2).warns("the number of images is 1000001");
}

#[test]
fn relocations_that_all_name_one_long_symbol() {
    let cubin = |name_length: usize, relocations: u64| {
        let (format, order) = (object::BinaryFormat::Elf, object::Endianness::Little);
        let mut elf = Object::new(format, object::Architecture::X86_64, order);
        let code = elf.add_section(Vec::new(), ".text.k".into(), object::SectionKind::Text);
        elf.append_section_data(code, &[0; 64], 16);
        let symbol = elf.add_symbol(Symbol {
            name: vec![b'x'; name_length],
            value: 0,
            size: 0,
            kind: object::SymbolKind::Data,
            scope: object::SymbolScope::Dynamic,
            weak: false,
            section: SymbolSection::Undefined,
            flags: object::SymbolFlags::None,
        });
        let (kind, encoding) =
            (object::RelocationKind::Absolute, object::RelocationEncoding::Generic);
        let flags = object::RelocationFlags::Generic { kind, encoding, size: 64 };
        for _ in 0..relocations {
            elf.add_relocation(code, Relocation { offset: 0, symbol, addend: 0, flags }).unwrap();
        }
        let mut bytes = elf.write().unwrap();
        (bytes[18], bytes[48]) = (190, 90);
        bytes
    };
    map(cubin(60_000, 10)).exits(0).prints("k+0x0");
    map(cubin(60_000, 50_000)).exits(2).warns("the size of its relocations is");
    map(cubin(70_000, 1)).exits(2).warns("the length of a name is 70000");
}

#[test]
fn listings_with_long_names_deep_chains_and_far_offsets() {
    let row = "/*0000*/ EXIT ;\n";
    let named = |length| format!("code for sm_90\nFunction : {}\n", "k".repeat(length));
    map(named(70_000) + row).exits(2).warns("the length of a name is 70000");
    let inlined =
        |line: u32| format!("//## File \"a\", line {line} inlined at \"a\", line {}\n", line + 1);
    let deep: String = (1..2000).map(inlined).collect();
    map(format!("{HEADING}{deep}{row}")).exits(2).warns("an inline chain's depth is 1025");
    map(format!("{HEADING}/*ffffff0*/ EXIT ;\n")).exits(2).warns("the last offset in k is");
    let rows = (0..20_000).map(|index| format!("{}/*{:04x}*/ EXIT ;\n", inlined(1), 16 * index));
    map(named(60_000) + &rows.collect::<String>()).exits(0).prints("a:1");
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn thousands_of_rows_that_are_each_inlined_a_thousand_deep() {
    let loc = |line: u32, caller: u32| {
        format!(".loc 1 {line} 0, function_name $f, inlined_at 1 {caller} 0\n")
    };
    let calls: String = (1..1000).map(|line| loc(line + 1, line)).collect();
    let rows: String = (1001..10_000).map(|line| loc(line, 1000) + "pmevent 1;\n").collect();
    let ptx = format!(
        ".version 8.0\n.target sm_90\n.address_size 64\n.entry k() {{\n.loc 1 1 0\n{calls}{rows}\
         ret;\n}}\n.file 1 \"a.cu\"\n.section .debug_str {{\n$f:\n.b8 102, 0\n}}\n"
    );
    let sandbox = sandbox();
    let source = sandbox.write("deep.ptx", ptx);
    let cubin = source.with_extension("cubin");
    let mut ptxas = Toolkit::newest().command("ptxas");
    Run::of(ptxas.args(["-lineinfo", "-arch=sm_90", "-o"]).arg(&cubin).arg(&source), b"").exits(0);
    let run = capped(&sandbox, &["deep.cubin", "0x100"], "");
    run.prints("PTX 1036").prints("frames in its chains is").prints("limit of 8388608");
}

#[test]
fn a_dump_that_claims_billions_of_sections() {
    let mut dump = std::fs::read(repo("examples/spin.nvcudmp")).unwrap();
    let table = u64::from_le_bytes(dump[40..48].try_into().unwrap()) as usize;
    dump[60..62].fill(0);
    dump[table + 32..][..8].copy_from_slice(&(1u64 << 40).to_le_bytes());
    map(dump).exits(2).warns("number of sections is 1099511627776");
}

#[test]
fn huge_files_beside_the_binary_are_not_read() {
    let (sandbox, cubin) = (sandbox(), built("basic.sm_90.cubin"));
    let huge = |name, start: &str| {
        let file = File::options().write(true).open(sandbox.write(name, start)).unwrap();
        file.set_len(3 << 30).unwrap();
    };
    huge("basic.cu", "");
    let question = [&cubin, "shallow+0", "--source-map", "/tmp/pcmap-map=."];
    capped(&sandbox, &question, "").exits(0).prints("basic.cu:4");
    huge("summary.json", r#"{"schema":1,"format":1,"#);
    capped(&sandbox, &["hang", "summary.json"], "").exits(2).warns("past pcmap's limit");
}

#[test]
fn an_endless_pc_loses_no_later_one() {
    let stdin = "1".repeat(8 << 20) + "\nshallow+0\n";
    let run = capped(&sandbox(), &[&built("basic.sm_90.cubin")], &stdin);
    run.exits(2).warns("the length of a PC is").prints("basic.cu:4");
}

#[test]
fn logs_made_to_take_quadratic_time() {
    let (sandbox, spin) = (sandbox(), repo("examples/spin").display().to_string());
    let frame = |index| format!("=========     Device Frame: f{index}()+0x10 in a.cu:3\n");
    let logs = [
        format!("/*0000*/ MOV R0, R1{} ;\n", ".reuse <".repeat(100_000)),
        format!("=========     at k<{}>(int)+0x10\n", "a ".repeat(30_000)),
        format!("=========     at k<{}>(int)+0x10\n", "a ".repeat(400_000)),
        format!("=========     at k<{}>(int)+0x10\n", "a::".repeat(20_000)),
        (0..1000).map(frame).collect(),
    ];
    for log in logs {
        let run = capped(&sandbox, &["annotate", &spin], &(log + "========= at relax+0x1f0\n"));
        assert!(run.code.is_some_and(|code| code <= 2), "{:?}", run.code);
        run.prints("spin.cu:12");
    }
}
