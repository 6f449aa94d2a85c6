//! Folders that only their owner can enter. The driver picks the modes of its pipes and dumps, so
//! a folder is all that can protect them.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FileType, Mode, mknodat};

use crate::template::host_name;

const PRIVATE: u32 = 0o700;

/// The folders of one job. Dropping this removes the pipes, and the dumps' folder if it is empty.
#[derive(Debug)]
pub struct JobFolders {
    pub dumps: PathBuf,
    pipes: Option<PathBuf>,
}

impl JobFolders {
    pub fn new(parent: &Path) -> io::Result<Self> {
        Ok(Self { dumps: for_dumps(Some(parent))?, pipes: for_pipes().ok() })
    }

    /// The name to give the driver.
    pub(crate) fn pipe(&self) -> PathBuf {
        self.pipes.as_ref().unwrap_or(&self.dumps).join("pipe.%p")
    }
}

impl Drop for JobFolders {
    fn drop(&mut self) {
        let _ = self.pipes.as_ref().map(fs::remove_dir_all);
        let _ = fs::remove_dir(&self.dumps);
    }
}

/// Makes the folder and its parents.
pub(crate) fn make(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(PRIVATE).create(path)
}

/// Makes a new folder under `parent`, or by default here.
pub fn for_dumps(parent: Option<&Path>) -> io::Result<PathBuf> {
    let within = |parent: &Path| make_within(parent, &format!("pcmap-dumps.{}.", host_name()));
    match parent.filter(|&parent| parent != Path::new(".")) {
        Some(parent) => make(parent).and_then(|()| within(parent)),
        // A job may well run in a folder that it cannot write.
        None => within(".".as_ref()).or_else(|_| temporary(within)),
    }
}

/// Makes a new folder on a local file system.
pub fn for_pipes() -> io::Result<PathBuf> {
    temporary(|parent| make_within(parent, "pcmap-pipes."))
}

/// Some network file systems cannot hold a FIFO.
pub fn supports_pipes(folder: &Path) -> bool {
    let probe = folder.join("probe");
    mknodat(CWD, &probe, FileType::Fifo, Mode::RUSR, 0).is_ok() && fs::remove_file(probe).is_ok()
}

/// `TMPDIR` may name a folder of another machine.
fn temporary(make: impl Fn(&Path) -> io::Result<PathBuf>) -> io::Result<PathBuf> {
    make(&std::env::temp_dir()).or_else(|cause| {
        ["/tmp", "/dev/shm"].iter().find_map(|parent| make(parent.as_ref()).ok()).ok_or(cause)
    })
}

fn make_within(parent: &Path, prefix: &str) -> io::Result<PathBuf> {
    let parent = std::path::absolute(parent)?;
    if parent.to_str().is_none_or(|text| text.contains('%')) {
        return Err(io::Error::other("the driver's paths must be UTF-8, and it would expand a %"));
    }
    let mut folder = tempfile::Builder::new();
    Ok(folder
        .prefix(prefix)
        .permissions(Permissions::from_mode(PRIVATE))
        .tempdir_in(parent)?
        .keep())
}
