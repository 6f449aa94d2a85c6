//! Runs the `pcmap` program in a folder of its own, cut off from the user's settings.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::SystemTime;

use serde_json::Value;
use tempfile::TempDir;
use walkdir::WalkDir;

/// With `HOME` and `TMPDIR`, these lead to the developer's own JIT caches.
const JIT_CACHE_VARIABLES: [&str; 7] = [
    "TRITON_CACHE_DIR",
    "TRITON_HOME",
    "TORCHINDUCTOR_CACHE_DIR",
    "TORCH_EXTENSIONS_DIR",
    "XDG_CACHE_HOME",
    "FLASHINFER_WORKSPACE_BASE",
    "CUPY_CACHE_DIR",
];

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
        for folder in ["work", "tmp", "home"] {
            fs::create_dir(root.path().join(folder)).expect("it is writable");
        }
        Self { program: program.into(), root }
    }

    /// A path in the working folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join("work").join(name)
    }

    /// A path beside the working folder: `cache`, `socket`, `tmp` and `home` are pcmap's.
    pub fn private(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    /// What is in the working folder, sorted.
    pub fn names(&self) -> Vec<String> {
        let entries = self.path("").read_dir().expect("it is readable").flatten();
        let mut names: Vec<_> = entries.map(|it| it.file_name().display().to_string()).collect();
        names.sort();
        names
    }

    /// Every path under the working folder and the home, with its time and content.
    pub fn state(&self) -> BTreeMap<PathBuf, (SystemTime, Vec<u8>)> {
        let entries = ["work", "home"].into_iter().flat_map(|it| WalkDir::new(self.private(it)));
        let read = |entry: walkdir::DirEntry| {
            let time =
                entry.metadata().ok().and_then(|it| it.modified().ok()).expect("it is there");
            let content = entry.file_type().is_file().then(|| fs::read(entry.path()));
            (
                entry.into_path(),
                (time, content.transpose().expect("it is readable").unwrap_or_default()),
            )
        };
        entries.map(|entry| read(entry.expect("it is readable"))).collect()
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
        let text = self.private("script");
        fs::write(&text, format!("#!/bin/sh\n{body}\n")).expect("it is writable");
        self.install(&text, name)
    }

    /// Copied by another process: a file that this one has had open for writing may be busy in
    /// the child of a parallel test.
    pub fn install(&self, program: &Path, name: &str) -> PathBuf {
        crate::stdout_of(Command::new("install").arg("-D").arg(program).arg(self.path(name)));
        self.path(name)
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.confined(self.program.as_ref());
        command.args(arguments);
        command
    }

    /// Any program, with no input, and only the system's tools and our pcmap on its PATH.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.confined(program.as_ref());
        let folder = self.program.parent().expect("it is in a folder").display();
        command.env("PATH", format!("{folder}:/usr/bin:/bin")).stdin(Stdio::null());
        command
    }

    fn confined(&self, program: &OsStr) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.path("")).env_remove("PCMAP_PATH");
        command.env("PCMAP_CACHE_DIR", self.private("cache")).env("TMPDIR", self.private("tmp"));
        command.env("PCMAP_SOCKET", self.private("socket")).env("HOME", self.private("home"));
        for name in JIT_CACHE_VARIABLES {
            command.env_remove(name);
        }
        // Or else where a sentence wraps would depend on the length of this folder's path.
        command.env("COLUMNS", "1000");
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Run {
        Run::of(&mut self.command(arguments), b"")
    }
}

impl From<Output> for Run {
    fn from(Output { status, stdout, stderr }: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { code: status.code(), stdout: text(&stdout), stderr: text(&stderr) }
    }
}

impl Run {
    pub fn of(command: &mut Command, stdin: &[u8]) -> Self {
        let before = crate::baseline::command_like(command).map(|mut it| Self::of(&mut it, stdin));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap_or_else(|cause| panic!("{command:?}: {cause}"));
        let mut pipe = child.stdin.take().expect("it is piped");
        let output = std::thread::scope(|scope| {
            // The program may end without reading.
            scope.spawn(move || pipe.write_all(stdin));
            child.wait_with_output().expect("it was started")
        });
        let run = output.into();
        before.inspect(|before| crate::baseline::record(command, before, &run));
        run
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
