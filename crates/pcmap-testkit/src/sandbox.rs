//! Runs the `pcmap` program in a folder of its own, cut off from the user's settings.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

#[derive(Debug)]
pub struct Sandbox {
    program: PathBuf,
    root: TempDir,
}

/// A finished run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    /// `program` is `env!("CARGO_BIN_EXE_pcmap")`.
    pub fn new(program: &str) -> Self {
        let root = tempfile::tempdir().expect("a temporary folder");
        for folder in ["work", "tmp"] {
            fs::create_dir(root.path().join(folder)).expect("it is writable");
        }
        Self { program: program.into(), root }
    }

    /// A path in the working folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join("work").join(name)
    }

    /// A path beside the working folder: `cache`, `socket` and `tmp` are pcmap's.
    pub fn private(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().expect("it is in a folder")).expect("it is writable");
        fs::write(&path, content).expect("it is writable");
        path
    }

    pub fn copy(&self, from: &Path, name: &str) -> PathBuf {
        self.write(name, fs::read(from).expect("it is readable"))
    }

    /// Writes a shell script that stands in for a tool.
    pub fn script(&self, name: &str, body: &str) -> PathBuf {
        // Copied by another process: a file that this one has had open for writing may be busy in
        // the child of a parallel test.
        let (text, path) = (self.private("script"), self.path(name));
        fs::write(&text, format!("#!/bin/sh\n{body}\n")).expect("it is writable");
        crate::stdout_of(Command::new("install").arg("-D").arg(text).arg(&path));
        path
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        command.args(arguments).current_dir(self.path("")).env_remove("PCMAP_PATH");
        command.env("PCMAP_CACHE_DIR", self.private("cache")).env("TMPDIR", self.private("tmp"));
        command.env("PCMAP_SOCKET", self.private("socket"));
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Run {
        Run::of(&mut self.command(arguments), b"")
    }
}

impl Run {
    pub fn of(command: &mut Command, stdin: &[u8]) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap_or_else(|cause| panic!("{command:?}: {cause}"));
        let mut pipe = child.stdin.take().expect("it is piped");
        let output = std::thread::scope(|scope| {
            // The program may end without reading.
            scope.spawn(move || pipe.write_all(stdin));
            child.wait_with_output().expect("it was started")
        });
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "no `{text}` in\n{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn warns(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no `{text}` in\n{}", self.stderr);
        self
    }

    /// Each line of stdout, as JSON.
    pub fn documents(&self) -> Vec<Value> {
        let parse =
            |line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"));
        self.stdout.lines().map(parse).collect()
    }
}
