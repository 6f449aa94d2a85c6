//! The input comes through byte for byte, whatever it is and however it arrives.

use std::io::{self, BufRead, BufReader, Write};
use std::process::Stdio;
use std::sync::LazyLock;

use pcmap_core::internal::Store;
use pcmap_core::internal::limits::{LINE_LENGTH, LOOKAHEAD_BYTES, LOOKAHEAD_LINES};
use pcmap_core::{Binary, Note, Options, Query, Resolver};
use pcmap_logs::annotate::{Annotator, Finding, Layout, Sink};
use pcmap_logs::forms::MARK;
use pcmap_testkit::utf16;
use proptest::prelude::*;

use crate::{SPIN, findings, run, sandbox, summary};

const LOG: &str = "\
The exception was triggered at PC 0x7f10a0001100 (spin.cu:20)
#0  0x00007f10a00011e0 in relax(float*, float const*, int)<<<(8,1,1),(64,1,1)>>> ()
   0x7f10a00011f0 <_Z5relaxPfPKfi+496>:\tYIELD
=> 0x7f10a0001200 <_Z5relaxPfPKfi+512>:\tISETP.GE.U32.AND P1, PT, R0, R9, PT
========= Invalid __global__ read of size 4
=========     at peek(volatile unsigned int *)+0x1e0 in spin.cu:5
=========         Device Frame: relax(float *, const float *, int)+0x1e0 in spin.cu:22
";
const FOUND: [&str; 6] = [
    "1: relax+0x100",
    "2: relax+0x1e0",
    "3: relax+0x1f0",
    "4: relax+0x200",
    "6: relax+0x1e0",
    "7: relax+0x1e0",
];

#[test]
fn noise_changes_no_location() {
    let prefixed = |prefix: &str| {
        LOG.lines().map(|line| format!("{prefix}{line}\n")).collect::<String>().into()
    };
    let variants: [Vec<u8>; 15] = [
        LOG.into(),
        prefixed("2026-03-01T10:02:03.1234567Z [rank3]: "),
        prefixed("> > "),
        prefixed("\x1b[36m(Worker pid=71)\x1b[0m 3: "),
        prefixed("[1,3]<stderr>:"),
        prefixed("an unknown prefix -- "),
        LOG.replace("0x7f", "\x1b[34m0x7f").replace(" <_Z", "\x1b[m <\x1b[33m_Z").into(),
        format!("\u{feff}{}", LOG.replace('\n', "\r\n")).into(),
        LOG.replace(' ', "\u{a0}").into(),
        LOG.replace("     ", "\t").replace('<', "&lt;").into(),
        LOG.bytes()
            .flat_map(|byte| if byte == b'\n' { vec![0xff, 0xc3, byte] } else { vec![byte] })
            .collect(),
        LOG.replace('\n', "\r").into(),
        LOG.replace('\n', "\r\r\n").into(),
        utf16(&LOG.replace('\n', "\r\n"), u16::to_le_bytes),
        utf16(LOG, u16::to_be_bytes),
    ];
    for log in variants {
        assert_eq!(summary(&findings(SPIN, &log)), FOUND, "{}", String::from_utf8_lossy(&log));
    }
}

#[test]
fn a_headline_counts_without_the_sanitizers_own_prefix() {
    for headline in ["Invalid __global__ read", "Uninitialized __global__ memory read"] {
        let log = format!("start\nsan: {headline} of size 4\nsan:     at relax+0x1f0\n");
        let run = run(&["annotate", SPIN, "--no-tools"], log);
        assert!(run.text().contains("this disagrees with the report"), "{}", run.text());
    }
}

#[test]
fn utf16_comes_out_as_utf8_and_added_lines_take_the_inputs_newline() {
    let line = "=========     at relax+0x100";
    let added = "    pcmap> relax+0x100  sm_90  spin.cu:20 relax  PTX ";
    let annotated = |input: &[u8]| run(&["annotate", SPIN, "--no-tools"], input).text().to_owned();
    let text = annotated(&utf16(&format!("größe\r\n{line}\r\n"), u16::to_le_bytes));
    assert!(text.starts_with(&format!("größe\r\n{line}\r\n{added}")), "{text}");
    assert!(text.ends_with("\r\n"), "{text}");
    let marked = format!("\u{feff}{line}\n");
    assert!(annotated(marked.as_bytes()).starts_with(&format!("{marked}{added}")));

    let unterminated = run(&["annotate", SPIN, "--no-tools"], line);
    let text = unterminated.text();
    assert!(text.starts_with(&format!("{line}\n{added}")) && !text.ends_with('\n'), "{text}");
    assert_eq!(summary(&findings(SPIN, text)), ["1: relax+0x100"], "its own lines hold no PC");
}

#[test]
fn output_comes_while_the_input_is_still_open() {
    for is_utf16 in [false, true] {
        let sandbox = sandbox();
        let mut command = sandbox.command(&["annotate", SPIN, "--no-tools"]);
        command.current_dir(pcmap_testkit::repo("")).stderr(Stdio::null());
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (mut stdin, stdout) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
        let mut lines = BufReader::new(stdout).lines().map(Result::unwrap);
        // The second waits for more rows, and is answered when none come.
        let log = ["=========     at relax+0x1f0", "0x7f10a00011f0 <_Z5relaxPfPKfi+496>:\tYIELD"];
        for (index, line) in log.into_iter().enumerate() {
            let text = format!("{line}\n");
            // Only the first line has the byte-order mark.
            let wide = &utf16(&text, u16::to_le_bytes)[2 * index..];
            stdin.write_all(if is_utf16 { wide } else { text.as_bytes() }).unwrap();
            assert_eq!(lines.next().unwrap(), line);
            assert!(lines.next().unwrap().contains("pcmap> relax+0x1f0"));
        }
        drop(stdin);
        assert!(child.wait().unwrap().success());
    }
}

/// Writes each finding as one marked line, as the command does.
#[derive(Default)]
struct Recorder {
    output: Vec<u8>,
    added: Vec<std::ops::Range<usize>>,
}

impl Sink for Recorder {
    fn input(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.output.write_all(bytes)
    }

    fn finding(&mut self, finding: &Finding, layout: Layout) -> io::Result<()> {
        let start = self.output.len();
        let line = format!("{MARK}{} {}", finding.input_line, finding.total);
        self.output.extend(layout.with_newline(&line).bytes());
        self.added.push(start..self.output.len());
        Ok(())
    }

    fn damage(&mut self, note: &Note) -> io::Result<()> {
        panic!("{note:?}")
    }
}

fn annotator() -> Annotator<'static> {
    static STORE: LazyLock<Store> =
        LazyLock::new(|| Store::of_binaries([Binary::open(pcmap_testkit::repo(SPIN)).unwrap()]));
    static RESOLVER: LazyLock<Resolver> = LazyLock::new(|| {
        let mut options = Options::default();
        options.no_tools = true;
        Resolver::new(options)
    });
    Annotator::new(&RESOLVER, &STORE, Query::default())
}

fn recorded(input: &[u8], block: usize, is_impatient: bool) -> Recorder {
    let (mut annotator, mut recorder) = (annotator(), Recorder::default());
    for block in input.chunks(block) {
        annotator.feed(block, &mut recorder).unwrap();
        if is_impatient {
            annotator.settle(&mut recorder).unwrap();
        }
    }
    annotator.finish(&mut recorder).unwrap();
    recorder
}

#[test]
fn neither_an_endless_line_nor_a_waiting_pc_holds_output_back_for_long() {
    let (mut annotator, mut recorder) = (annotator(), Recorder::default());
    annotator.feed(b"coredump:   - PC 0x7f10a0001100\n", &mut recorder).unwrap();
    let bar = "#".repeat(LINE_LENGTH as usize + 1);
    for _ in 0..=LOOKAHEAD_BYTES / LINE_LENGTH {
        annotator.feed(bar.as_bytes(), &mut recorder).unwrap();
    }
    assert!(recorder.added.len() == 1 && recorder.output.len() as u64 > LOOKAHEAD_BYTES);
    annotator.feed(b"=========     at relax+0x100\n", &mut recorder).unwrap();
    assert!(recorder.output.ends_with(b"pcmap> 2 1\n"));
}

/// What is added to `log`, which must not depend on where the blocks of input end.
fn added_however_cut(log: &str) -> Vec<String> {
    let added = |block| {
        let Recorder { output, added } = recorded(log.as_bytes(), block, false);
        added.into_iter().map(|at| String::from_utf8_lossy(&output[at]).into()).collect::<Vec<_>>()
    };
    let whole = added(usize::MAX);
    for block in [1, 7, 64] {
        assert_eq!(added(block), whole, "in blocks of {block}");
    }
    whole
}

#[test]
fn an_added_line_ends_as_the_line_above_it_does() {
    let (waits, at_once) = ("coredump:   - PC 0x7f10a0001100", "=========     at relax+0x100");
    let log = format!("{waits}\r\n{at_once}\n{waits}\n{at_once}\r\nthe end\n");
    let added = added_however_cut(&log);
    assert_eq!(added, ["pcmap> 1 0\r\n", "pcmap> 2 1\n", "pcmap> 3 0\n", "pcmap> 4 1\r\n"]);

    let log = format!("10%\r20%\r\r{at_once}\r{at_once}\r\r\n{at_once}\r");
    assert_eq!(added_however_cut(&log), ["pcmap> 4 1\r", "pcmap> 5 1\r\n", "pcmap> 6 1\r"]);

    let unterminated = added_however_cut(&format!("first\nsecond\r\n{at_once}"));
    assert_eq!(unterminated, ["\r\npcmap> 3 1"]);
}

#[test]
fn a_line_is_read_or_passed_over_wherever_a_block_ends() {
    for space in [" ", "\t", "\u{a0}", "&nbsp;", "\x1b[m "] {
        let added = added_however_cut(&format!("start\nPC{space}496 - YIELD ;\n"));
        assert_eq!(added.len(), 1, "{space:?}");
    }
    added_however_cut("start\nP\x1b[mC 496 - YIELD ;\n");
}

#[test]
fn a_wait_ends_at_the_same_line_wherever_a_block_ends() {
    let row = "   0x7f10a00011f0 <_Z5relaxPfPKfi+496>:\tYIELD\n";
    let after = |gap: u64| {
        let (before, after) = ("text\n".repeat(gap as usize), "text\n".repeat(100));
        added_however_cut(&format!("coredump:   - PC 0x7f10a0001100\n{before}{row}{after}"))
    };
    assert_eq!(after(LOOKAHEAD_LINES - 100)[0], "pcmap> 1 1\n");
    assert_eq!(after(LOOKAHEAD_LINES - 20).len(), 2);
    assert_eq!(after(LOOKAHEAD_LINES + 20)[0], "pcmap> 1 0\n");
}

/// Any bytes, mixed with whole and broken lines that hold PCs.
fn logs() -> impl Strategy<Value = Vec<u8>> {
    let lines: Vec<&str> = LOG.split_inclusive('\n').collect();
    let whole = prop::sample::select(lines).prop_map(|line| line.as_bytes().to_vec());
    let broken = (0..LOG.len(), 0..120_usize)
        .prop_map(|(at, length)| LOG.bytes().skip(at).take(length).collect());
    let filler = prop_oneof![0..6_usize, 0..LOOKAHEAD_LINES as usize];
    let filler = (prop::sample::select(&["\r\n", "\r", "text\n"]), filler)
        .prop_map(|(line, count)| line.repeat(count).into_bytes());
    let piece = prop_oneof![3 => whole, 2 => broken, 2 => any::<Vec<u8>>(), 2 => filler];
    prop::collection::vec(piece, 0..24).prop_map(|pieces| pieces.concat())
}

proptest! {
    #[test]
    fn removing_the_added_lines_gives_back_any_input(input in logs(), block in 1..200_usize, is_impatient: bool) {
        let Recorder { mut output, added } = recorded(&input, block, is_impatient);
        if !is_impatient {
            prop_assert_eq!(&output, &recorded(&input, usize::MAX, false).output);
        }
        for range in added.into_iter().rev() {
            output.drain(range);
        }
        prop_assert_eq!(output, input);
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(24))]

    #[test]
    fn dropping_marked_lines_from_the_commands_output_gives_back_its_input(log in logs()) {
        let input = [b"start\n", &log[..], b"\n", LOG.as_bytes()].concat();
        let output = run(&["annotate", SPIN, "--no-tools"], &input).stdout;
        let added = regex::bytes::Regex::new("    pcmap> [^\r\n]*(?:\r\n|\r|\n)").unwrap();
        prop_assert!(output.len() > input.len());
        prop_assert_eq!(added.replace_all(&output, b""), input);
    }

    #[test]
    fn utf16_gives_what_its_utf8_gives(log in logs(), is_big_endian: bool) {
        let text = format!("start\n{}", String::from_utf8_lossy(&log));
        let wide = utf16(&text, if is_big_endian { u16::to_be_bytes } else { u16::to_le_bytes });
        let output = |input: &[u8]| run(&["annotate", SPIN, "--no-tools"], input).stdout;
        prop_assert_eq!(output(&wide), output(text.as_bytes()));
    }
}
