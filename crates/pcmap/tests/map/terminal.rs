//! Long names, long paths and wide characters, on screens of several widths.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::LazyLock;

use pcmap_testkit::{Run, Sandbox, Toolkit, fixture, repo};

use crate::{field, images, sandbox};

const TEMPLATE: &str = "backward_pass_channels_last_kernel";

static LONG_NAMES: LazyLock<PathBuf> = LazyLock::new(|| {
    let flags = ["-std=c++17", "--extended-lambda", "-arch=sm_80", "-lineinfo", "-cubin"];
    Toolkit::newest().build(&["tests/kernels/long_names.cu"], &flags, "long_names.cubin")
});

fn long_names() -> &'static str {
    LONG_NAMES.to_str().unwrap()
}

/// Every character of these tests past U+3000 is a wide one.
fn columns(line: &str) -> usize {
    line.chars().map(|character| if character >= '\u{3000}' { 2 } else { 1 }).sum()
}

/// `None` is a pipe, of which nothing tells the width.
fn run(sandbox: &Sandbox, width: Option<usize>, arguments: &[&str], stdin: &[u8]) -> Run {
    let mut command = sandbox.command(arguments);
    match width {
        Some(width) => command.env("COLUMNS", width.to_string()),
        None => command.env_remove("COLUMNS"),
    };
    Run::of(&mut command, stdin)
}

/// The log's own lines and commands to paste are left whole.
fn assert_fits(sandbox: &Sandbox, arguments: &[&str], log: &str) {
    for width in [Some(60), Some(80), Some(120), None] {
        let run = run(sandbox, width, arguments, log.as_bytes());
        let printed = run.stdout + &run.stderr;
        let is_own = |line: &&str| !log.lines().any(|logged| logged == *line);
        let is_command = |line: &str| line.trim_start().starts_with("`pcmap ");
        let mut own = printed.lines().filter(is_own).filter(|line| !is_command(line)).peekable();
        assert!(own.peek().is_some(), "{arguments:?}");
        for line in own {
            assert!(
                columns(line) <= width.unwrap_or(160),
                "{arguments:?} at {width:?}:\n{printed}"
            );
        }
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn no_line_is_wider_than_the_screen() {
    let sandbox = sandbox();
    let file = format!("包/{}kernels.cubin", "a_folder_with_a_long_name/".repeat(7));
    sandbox.copy(&LONG_NAMES, &file);
    let functions = images(long_names(), &[])[0]["functions"].as_array().unwrap().clone();
    let names = field(&functions, "name");
    let longest = names.iter().max_by_key(|name| name.len()).unwrap();
    let pc = format!("<{longest}+16>");
    let log = format!("=> 0x7f3a5d2b0010 {pc}:\tNOP\n========= at {TEMPLATE}+0x10\n");
    for binary in [long_names(), "包"] {
        for arguments in [
            &["list", binary][..],
            &["disasm", binary],
            &[binary, "0x10", &pc, "long_names.cu:14", &format!("{longest}X+0")],
            &[binary, &format!("{longest}+0x100000")],
        ] {
            assert_fits(&sandbox, arguments, "");
        }
        assert_fits(&sandbox, &["annotate", binary], &log);
    }
}

#[test]
fn reports_and_errors_keep_to_the_screen_too() {
    let sandbox = sandbox();
    let path = |name: &str| repo("examples").join(name).display().to_string();
    let missing = "no_such_folder/".repeat(20);
    for arguments in [
        &["hang", &path("spin.nvcudmp")][..],
        &["hang", &path("scatter.nvcudmp")],
        &["hang", &path("ring"), "--expect", "12", "--since", &path("ring-earlier.json")],
        &["hang", fixture("ranks/version-1.json").to_str().unwrap()],
        &["list", &missing],
        &["cache"],
        &["status"],
    ] {
        assert_fits(&sandbox, arguments, "");
    }
    let log = std::fs::read_to_string(path("sanitizer.log")).unwrap();
    assert_fits(&sandbox, &["annotate", &path("spin")], &log);
    let annotated = run(&sandbox, Some(40), &["annotate", &path("spin")], log.as_bytes()).stdout;
    assert!(annotated.lines().filter(|line| !line.contains("pcmap> ")).eq(log.lines()));
}

#[test]
#[ignore = "needs a CUDA toolkit and script"]
fn a_terminal_gives_its_own_width() {
    let sandbox = sandbox();
    // util-linux's `script` runs a command on a terminal.
    let line = format!("stty rows 24 cols 70; pcmap list --color never '{}'", long_names());
    let shown = Run::of(sandbox.program("script").args(["-qec", &line, "/dev/null"]), b"").exits(0);
    let piped = run(&sandbox, Some(70), &["list", long_names()], b"");
    assert_eq!(shown.stdout.replace("\r\n", "\n"), piped.stdout);
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn short_names_differ_and_can_be_given_back() {
    let sandbox = sandbox();
    let functions = images(long_names(), &[])[0]["functions"].as_array().unwrap().clone();
    for width in [80, 160] {
        let listing = run(&sandbox, Some(width), &["list", long_names()], b"").stdout;
        let rows = listing.lines().filter_map(|line| Some(line.split_once(" kernel  ")?.1));
        let shown = Vec::from_iter(rows);
        assert_eq!(HashSet::<&&str>::from_iter(&shown).len(), functions.len(), "{listing}");
        for lambda in ["#1}", "#2}"] {
            assert_eq!(shown.iter().filter(|name| name.contains(lambda)).count(), 1, "{listing}");
        }
        for (short, function) in shown.iter().zip(&functions) {
            let found = images(long_names(), &["--kernel", short]);
            assert!(found[0]["functions"].as_array().unwrap().contains(function), "{short}");
        }
    }
    let whole = run(&sandbox, Some(80), &["list", long_names(), "--full-names"], b"").stdout;
    let matches = run(&sandbox, Some(80), &[long_names(), "0x10", "--full-names"], b"").stdout;
    for name in field(&functions, "demangled") {
        assert!(whole.contains(name) && matches.contains(name), "{name}");
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn the_applications_kernels_come_before_a_librarys() {
    let sandbox = sandbox();
    sandbox.copy(&LONG_NAMES, "tree/a.cubin");
    sandbox.copy(&repo("examples/spin"), "tree/b");
    let is_librarys = |name: &&str| name.starts_with("_ZN3cub");
    let listed = images(sandbox.path("tree").to_str().unwrap(), &[]);
    assert!(field(listed[0]["functions"].as_array().unwrap(), "name").iter().any(is_librarys));
    let answer = sandbox.run(&["tree", "0x10", "--json"]).exits(0).documents();
    let kernels = field(answer[0]["matches"].as_array().unwrap(), "kernel");
    // The template's 16 instances, and the kernel of the second file.
    let (own, others) = kernels.split_at(17);
    assert!(!own.iter().any(is_librarys) && others.len() >= 2 && others.iter().all(is_librarys));
}

#[test]
fn an_answer_from_a_folder_names_the_file() {
    let sandbox = sandbox();
    sandbox.copy(&fixture("map/basic.sm_90.cubin"), "venv/a/libcublas.so.13");
    sandbox.copy(&repo("examples/spin"), "venv/b:c/_solver.so");
    let file_of = |binary: &str, pc: &str| {
        let answer = sandbox.run(&[binary, pc, "--json"]).exits(0).documents();
        answer[0]["matches"][0]["image"]["file"].as_str().unwrap().to_owned()
    };
    assert_eq!(file_of("venv", "relax+0"), "venv/b:c/_solver.so");
    // The cache knows the folder by now, under another path.
    assert_eq!(file_of("./venv", "relax+0"), "./venv/b:c/_solver.so");
    assert_eq!(file_of("venv/a/libcublas.so.13", "0"), "venv/a/libcublas.so.13");
    assert_eq!(file_of("venv", "0"), "venv/b:c/_solver.so", "a library's file comes last");
    sandbox.run(&["venv", "relax+0"]).prints("\n  in venv/b:c/_solver.so\n");
    sandbox
        .run(&["venv", "0"])
        .prints("in venv/b:c/_solver.so")
        .prints("in venv/a/libcublas.so.13");
    let log = std::fs::read(repo("examples/sanitizer.log")).unwrap();
    run(&sandbox, None, &["annotate", "venv"], &log).prints("in venv/b:c/_solver.so");
    let transcript = std::fs::read(fixture("hang/spin.13.2.txt")).unwrap();
    run(&sandbox, None, &["hang", "-", "--with", "venv"], &transcript)
        .prints("in venv/b:c/_solver.so");
    assert!(!sandbox.run(&["venv/b:c/_solver.so", "0"]).exits(0).stdout.contains("_solver.so\n"));
}
