//! Keeps the manual true. `PCMAP_REWRITE_DOCS=1` brings their samples up to date.
//!
//! Each `$` line of a `console` block is run from the repository's root, and must print the lines
//! under it. A line `...` stands for any lines.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use pcmap_testkit::{Run, Sandbox, Toolkit, repo};

const PCMAP: &str = env!("CARGO_BIN_EXE_pcmap");

fn pages() -> Vec<(PathBuf, String)> {
    let docs = repo("docs").read_dir().unwrap().flatten().map(|entry| entry.path());
    let pages = docs.filter(|path| path.extension().is_some_and(|end| end == "md"));
    let read = |path| (PathBuf::clone(&path), fs::read_to_string(path).unwrap());
    pages.chain([repo("README.md"), repo("CHANGELOG.md")]).map(read).collect()
}

/// Both streams, as a terminal shows them. It sees the repository, and writes beside it.
fn output_of(line: &str, sandbox: &Sandbox) -> String {
    let folder = PathBuf::from(PCMAP).with_file_name("");
    let mut shell = Command::new("bash");
    shell.args(["-c", &format!("exec 2>&1; {line}")]).current_dir(sandbox.path("")).env_clear();
    shell.env("PATH", format!("{}:/usr/bin:/bin", folder.display()));
    shell.env("CUDA_HOME", Toolkit::newest().root).env("PCMAP_CACHE_DIR", sandbox.private("cache"));
    shell.env("TMPDIR", sandbox.private("tmp"));
    Run::of(shell.env("PCMAP_SOCKET", sandbox.private("socket")), b"").stdout
}

fn fits(sample: &[&str], output: &[&str]) -> bool {
    match sample.split_first() {
        None => output.is_empty(),
        Some((&"...", rest)) => (0..=output.len()).any(|skipped| fits(rest, &output[skipped..])),
        Some((line, rest)) => output.first() == Some(line) && fits(rest, &output[1..]),
    }
}

/// The page with each sample that no longer fits replaced, and how many commands it has.
fn refreshed(page: &str) -> (String, usize) {
    let sandbox = Sandbox::new(PCMAP);
    for folder in ["examples", "tests"] {
        std::os::unix::fs::symlink(repo(folder), sandbox.path(folder)).unwrap();
    }
    let (mut fresh, mut commands, mut is_in_block) = (String::new(), 0, false);
    let mut lines = page.lines().peekable();
    while let Some(line) = lines.next() {
        fresh += &format!("{line}\n");
        is_in_block = if line.starts_with("```") { line == "```console" } else { is_in_block };
        let Some(command) = line.strip_prefix("$ ").filter(|_| is_in_block) else { continue };
        let is_output = |line: &&str| !line.starts_with("$ ") && !line.starts_with("```");
        let sample: Vec<_> = std::iter::from_fn(|| lines.next_if(is_output)).collect();
        let output = output_of(command, &sandbox);
        let output: Vec<_> = output.lines().map(str::trim_end).collect();
        let shown = if fits(&sample, &output) { sample } else { output };
        fresh.extend(shown.iter().map(|line| format!("{line}\n")));
        commands += 1;
    }
    (fresh, commands)
}

#[test]
#[ignore = "needs several CUDA toolkits"]
fn every_sample_in_the_manual_is_real_output() {
    let mut total = 0;
    for (path, page) in pages() {
        let (fresh, commands) = refreshed(&page);
        total += commands;
        if std::env::var_os("PCMAP_REWRITE_DOCS").is_some() {
            fs::write(&path, fresh).unwrap();
        } else {
            assert!(fresh == page, "{} should read:\n{fresh}", path.display());
        }
    }
    assert!(total > 0);
}

#[test]
fn every_link_leads_somewhere() {
    for (path, page) in pages() {
        let links = page.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://") && !link.contains(' ')) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let text = fs::read(&target).unwrap_or_else(|_| panic!("{link} in {}", path.display()));
            let is_heading = |line: &str| {
                let words = line.trim_start_matches(['#', ' ']).to_lowercase();
                line.starts_with('#')
                    && words.replace(['`', ',', ':', '\''], "").replace(' ', "-") == heading
            };
            let has_heading = String::from_utf8_lossy(&text).lines().any(is_heading);
            assert!(heading.is_empty() || has_heading, "{link} in {}", path.display());
        }
    }
}

/// The variants of each enum under `path` that implements `NoteCode`. Most are private to their
/// crates, so they are read from the source.
fn kinds_of_note(path: &Path) -> Vec<String> {
    if let Ok(folder) = path.read_dir() {
        return folder.flatten().flat_map(|entry| kinds_of_note(&entry.path())).collect();
    }
    let source = String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned();
    let names = source.lines().filter_map(|line| line.strip_prefix("impl NoteCode for "));
    let bodies = names.map(|name| {
        let start = format!("enum {} {{", name.trim_end_matches([' ', '{', '}']));
        source.split_once(&start).unwrap().1.split_once("\n}").unwrap().0
    });
    let variants = bodies.flat_map(str::lines).filter_map(|line| line.trim().strip_suffix(','));
    variants.filter(|name| *name != "Other" && !name.starts_with("//")).map(Into::into).collect()
}

#[test]
fn every_kind_of_note_is_listed() {
    let crates = repo("crates").read_dir().unwrap().flatten();
    let made: BTreeSet<_> =
        crates.flat_map(|entry| kinds_of_note(&entry.path().join("src"))).collect();

    let page = fs::read_to_string(repo("docs/json.md")).unwrap();
    let rows = page.split_once("## Kinds of note").unwrap().1.lines();
    let cells = rows.filter_map(|row| row.split('|').nth(2));
    let words = cells.flat_map(|cell| cell.split('`').skip(1).step_by(2));
    let variant = |word: &str| -> String {
        word.split('_').map(|part| part[..1].to_uppercase() + &part[1..]).collect()
    };
    let listed: BTreeSet<_> = words.map(variant).collect();

    let differing: Vec<_> = made.symmetric_difference(&listed).collect();
    assert!(differing.is_empty(), "only in the code, or only in docs/json.md: {differing:?}");
}

#[test]
fn every_commands_help_has_examples() {
    let sandbox = Sandbox::new(PCMAP);
    let help = sandbox.run(&["--help"]).exits(0).prints("Examples:").stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let listed = listed.take_while(|line| !line.is_empty()).filter(|line| !line.starts_with("   "));
    let commands: Vec<_> = listed.filter_map(|line| line.split_whitespace().next()).collect();
    assert!(commands.contains(&"hang"));
    for command in commands.into_iter().filter(|command| *command != "help") {
        sandbox.run(&[command, "--help"]).exits(0).prints("Examples:\n");
    }
}
