//! The input comes through byte for byte, whatever it is and however it arrives.

use std::io::{self, BufRead, BufReader, Write};
use std::process::Stdio;
use std::sync::LazyLock;

use pcmap_core::internal::Encoding;
use pcmap_core::internal::limits::{LINE_LENGTH, LOOKAHEAD_BYTES, LOOKAHEAD_LINES};
use pcmap_core::{Binary, Note, Options, Query, Resolver};
use pcmap_logs::annotate::{Annotator, Finding, Layout, MARK, Sink};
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
    let variants: [Vec<u8>; 13] = [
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
        Encoding::Utf16Le.encode(&format!("\u{feff}{}", LOG.replace('\n', "\r\n"))),
        Encoding::Utf16Be.encode(&format!("\u{feff}{LOG}")),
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
fn a_log_with_only_cr_line_ends_says_why_it_is_not_read() {
    let warns =
        |log: String| run(&["annotate", SPIN, "--no-tools"], log).stderr.contains("CR alone");
    assert!(warns(LOG.replace('\n', "\r")));
    assert!(!warns(format!("10%\r20%\n{LOG}")), "a progress bar");
}

#[test]
fn added_lines_take_the_inputs_encoding_and_newline() {
    let line = "=========     at relax+0x100";
    let added = "    pcmap> relax+0x100  sm_90  spin.cu:20 relax  PTX ";
    let utf16 = run(
        &["annotate", SPIN, "--no-tools"],
        Encoding::Utf16Le.encode(&format!("\u{feff}{line}\r\n")),
    );
    let text = Encoding::Utf16Le.decode(&utf16.stdout);
    assert!(
        text.starts_with(&format!("\u{feff}{line}\r\n{added}")) && text.ends_with("\r\n"),
        "{text}"
    );

    let unterminated = run(&["annotate", SPIN, "--no-tools"], line);
    let text = unterminated.text();
    assert!(text.starts_with(&format!("{line}\n{added}")) && !text.ends_with('\n'), "{text}");
    assert_eq!(summary(&findings(SPIN, text)), ["1: relax+0x100"], "its own lines hold no PC");
}

#[test]
fn output_comes_while_the_input_is_still_open() {
    let sandbox = sandbox();
    let mut command = sandbox.command(&["annotate", SPIN, "--no-tools"]);
    command.current_dir(pcmap_testkit::repo(""));
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let (mut stdin, stdout) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
    let mut lines = BufReader::new(stdout).lines().map(Result::unwrap);
    // The second waits for more rows, and is answered when none come.
    for line in ["=========     at relax+0x1f0", "0x7f10a00011f0 <_Z5relaxPfPKfi+496>:\tYIELD"] {
        writeln!(stdin, "{line}").unwrap();
        assert_eq!(lines.next().unwrap(), line);
        assert!(lines.next().unwrap().contains("pcmap> relax+0x1f0"));
    }
    drop(stdin);
    assert!(child.wait().unwrap().success());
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
        self.output
            .extend(layout.encode(&format!("{MARK}{} {}", finding.input_line, finding.total)));
        self.added.push(start..self.output.len());
        Ok(())
    }

    fn damage(&mut self, note: &Note) -> io::Result<()> {
        assert_eq!(note.kind, "cr_line_ends");
        Ok(())
    }
}

fn annotator() -> Annotator<'static> {
    static BINARY: LazyLock<[Binary; 1]> =
        LazyLock::new(|| [Binary::open(pcmap_testkit::repo(SPIN)).unwrap()]);
    static RESOLVER: LazyLock<Resolver> = LazyLock::new(|| {
        let mut options = Options::default();
        options.no_tools = true;
        Resolver::new(options)
    });
    Annotator::new(&RESOLVER, &*BINARY, Query::default())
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
    let bar = "#".repeat(LINE_LENGTH as usize) + "\r";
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

/// Any bytes, mixed with whole and broken lines that hold PCs, in any of the encodings.
fn logs() -> impl Strategy<Value = Vec<u8>> {
    let lines: Vec<&str> = LOG.split_inclusive('\n').collect();
    let whole = prop::sample::select(lines).prop_map(|line| line.as_bytes().to_vec());
    let broken = (0..LOG.len(), 0..120_usize)
        .prop_map(|(at, length)| LOG.bytes().skip(at).take(length).collect());
    let filler = prop_oneof![0..6_usize, 0..LOOKAHEAD_LINES as usize];
    let filler = (prop::sample::select(&["\r\n", "text\n"]), filler)
        .prop_map(|(line, count)| line.repeat(count).into_bytes());
    let piece = prop_oneof![3 => whole, 2 => broken, 2 => any::<Vec<u8>>(), 2 => filler];
    let encodings = [Encoding::Utf8, Encoding::Utf8, Encoding::Utf16Le, Encoding::Utf16Be];
    (
        prop::collection::vec(piece, 0..24),
        prop::sample::select(encodings.to_vec()),
        any::<Option<u8>>(),
    )
        .prop_map(|(pieces, encoding, stray)| {
            let mut bytes = pieces.concat();
            if encoding != Encoding::Utf8 {
                bytes = encoding.encode(&format!("\u{feff}{}", String::from_utf8_lossy(&bytes)));
            }
            bytes.into_iter().chain(stray).collect()
        })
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
        let lines = output.split_inclusive(|&byte| byte == b'\n');
        let kept: Vec<_> = lines.filter(|line| !line.starts_with(b"    pcmap> ")).collect();
        prop_assert!(output.len() > input.len());
        prop_assert_eq!(kept.concat(), input);
    }
}
