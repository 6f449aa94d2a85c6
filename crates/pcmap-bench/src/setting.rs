//! What a topic measures with: the release binary, a toolkit and a folder of its own.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use pcmap_testkit::Toolkit;
use tempfile::TempDir;

#[derive(Debug)]
pub struct Setting {
    /// The `pcmap` that was built beside this program.
    pub program: PathBuf,
    pub toolkit: Toolkit,
    scratch: TempDir,
}

impl Setting {
    pub fn new() -> Result<Self> {
        let program = std::env::current_exe()?.with_file_name("pcmap");
        program.metadata().context("pcmap is not built: run this through tests/bench")?;
        Ok(Self { program, toolkit: Toolkit::newest(), scratch: tempfile::tempdir()? })
    }

    /// A path in a folder that is removed after the topic.
    pub fn scratch(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    /// pcmap, with the topic's own cache and socket, and the toolkit as its `CUDA_HOME`.
    pub fn pcmap(&self) -> Command {
        let mut command = Command::new(&self.program);
        command
            .env("PCMAP_CACHE_DIR", self.scratch("cache"))
            .env("PCMAP_SOCKET", self.scratch("socket"))
            .env("HOME", self.scratch("home"))
            .env("CUDA_HOME", &self.toolkit.root)
            .env_remove("PCMAP_PATH");
        command
    }
}
