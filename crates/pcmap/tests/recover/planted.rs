//! A user's tree with a planted line, used through a shell as its user would.

use std::process::Command;

use pcmap_testkit::{Run, Sandbox, Toolkit, repo, stdout_of};

use crate::{Project, note};

pub const NAP: &str = "tests/kernels/rebuild/nap.cu";

/// The number of the line that is marked as planted.
pub fn planted_line(source: &str) -> usize {
    let text = std::fs::read_to_string(repo(source)).unwrap();
    1 + text.lines().position(|line| line.ends_with(" planted")).unwrap()
}

impl Project {
    /// With only the kernel `nap`, in `source`.
    pub fn planted(toolkit: Toolkit, source: &str) -> Self {
        let sandbox = Sandbox::new(env!("CARGO_BIN_EXE_pcmap"));
        sandbox.copy(&repo(NAP), source);
        Self { sandbox, toolkit }
    }

    /// With pcmap and the toolkit on its PATH.
    pub fn shell(&self, line: &str) -> Command {
        let mut shell = self.program("bash");
        let bin = self.toolkit.root.join("bin");
        shell.arg("-ec").arg(format!("PATH={bin:?}:$PATH\n{line}"));
        // clang looks for headers only in `include`, and wants one of cuRAND's that it never uses.
        std::fs::write(self.private("curand_mtgp32_kernel.h"), "").unwrap();
        let headers = self.toolkit.root.join("targets").read_dir().unwrap().flatten();
        let headers = headers.map(|target| target.path().join("include")).chain([self.private("")]);
        shell.env("CPATH", std::env::join_paths(headers).unwrap());
        shell
    }

    /// Returns what it printed.
    #[track_caller]
    pub fn sh(&self, line: &str) -> String {
        stdout_of(&mut self.shell(line))
    }

    /// The command that asks about the instruction with this opcode, which cuobjdump finds.
    #[track_caller]
    pub fn query(&self, binary: &str, opcode: &str) -> String {
        let listing = self.sh(&format!("cuobjdump -sass {binary}"));
        let row = listing.lines().find(|row| row.contains(&format!(" {opcode}"))).unwrap();
        format!("pcmap {binary} nap+0x{} --json", &row.trim_start()[2..6])
    }

    /// The note of an answer that has no line.
    #[track_caller]
    pub fn advice(&self, query: &str) -> String {
        let answer = &Run::of(&mut self.shell(query), b"").exits(0).documents()[0];
        note(&answer["matches"][0], "no_line_table").unwrap_or_else(|| panic!("{answer}")).into()
    }

    /// The command must give this line exactly, and leave the tree as it is.
    #[track_caller]
    pub fn assert_gives(&self, command: &str, file: &str, line: usize) {
        let before = self.state();
        let run = Run::of(&mut self.shell(command), b"");
        assert!(self.state() == before, "{command} changed the tree");
        let source = &run.clone().exits(0).documents()[0]["matches"][0]["source"];
        let frame = &source["frames"][0];
        let is_of_file = frame["file"].as_str().is_some_and(|path| path.ends_with(file));
        assert!(is_of_file && frame["line"] == line, "{command}: {run:?}");
        assert_eq!(source["basis"], "identical_twin", "{command}");
    }

    #[track_caller]
    pub fn assert_planted(&self, query: &str, flags: &str) {
        self.assert_gives(&format!("{query} {flags}"), "nap.cu", planted_line(NAP));
    }
}

/// The line of some advice that is to be pasted.
#[track_caller]
pub fn to_paste(advice: &str) -> &str {
    advice.lines().find_map(|line| line.strip_prefix("  ")).unwrap_or_else(|| panic!("{advice}"))
}
