//! Where the socket is, and who may use it.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;

use crate::protocol::Failure;

/// What fits in a socket's address.
const LONGEST_PATH: usize = 107;

/// The place of one daemon. Nothing need be listening there.
#[derive(Clone, Debug)]
pub struct Socket {
    pub path: PathBuf,
    /// The only user that either end talks to.
    pub(crate) owner: u32,
}

impl Socket {
    /// `PCMAP_SOCKET`, or else a name in the private folder.
    pub fn from_environment() -> Result<Self, Failure> {
        match variable("PCMAP_SOCKET") {
            Some(path) => Self::at(&path),
            None => Self::at(&private_folder()?.join(socket_name())),
        }
    }

    pub fn at(path: &Path) -> Result<Self, Failure> {
        let path = std::path::absolute(path).map_err(|cause| failed(path, &cause))?;
        if path.as_os_str().len() > LONGEST_PATH {
            return Err(Failure::unavailable(format!(
                "{}: a socket's path has at most {LONGEST_PATH} bytes; set PCMAP_SOCKET to a shorter one",
                path.display()
            )));
        }
        Ok(Self { path, owner: our_uid() })
    }

    /// `None` if nobody listens.
    pub(crate) fn connect(&self) -> Result<Option<UnixStream>, Failure> {
        use io::ErrorKind::{ConnectionRefused, NotFound};
        let stream = match UnixStream::connect(&self.path) {
            Ok(stream) => stream,
            Err(cause) if matches!(cause.kind(), NotFound | ConnectionRefused) => return Ok(None),
            Err(cause) => return Err(failed(&self.path, &cause)),
        };
        let peer = rustix::net::sockopt::socket_peercred(&stream);
        match peer.map_err(|cause| failed(&self.path, &cause.into()))?.uid.as_raw() {
            uid if uid == self.owner => Ok(Some(stream)),
            uid => Err(Failure::unavailable(format!(
                "{} is served by another user (uid {uid}), so it was told nothing; set PCMAP_SOCKET to another path",
                self.path.display()
            ))),
        }
    }

    /// Opens a lock or log beside the socket, and makes the folder if need be.
    pub fn companion(&self, extension: &str) -> Result<File, Failure> {
        let path = self.companion_path(extension);
        let open = || {
            if let Some(folder) = path.parent() {
                fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            }
            let mut options = OpenOptions::new();
            options.read(true).append(true).create(true).mode(0o600);
            // PCMAP_SOCKET may be in a folder where others can plant links.
            let file = options.custom_flags(OFlags::NOFOLLOW.bits().cast_signed()).open(&path)?;
            let metadata = file.metadata()?;
            if metadata.is_file() && metadata.uid() == our_uid() {
                Ok(file)
            } else {
                Err(io::Error::other("it is not a plain file of yours"))
            }
        };
        open().map_err(|cause| failed(&path, &cause))
    }

    pub fn companion_path(&self, extension: &str) -> PathBuf {
        let mut path = self.path.clone().into_os_string();
        path.push(format!(".{extension}"));
        path.into()
    }
}

/// A folder that only this user can enter. It is never in the home folder, which hosts may share.
fn private_folder() -> Result<PathBuf, Failure> {
    // `su` and batch jobs inherit a runtime folder that is another user's, or gone.
    let is_ours = |folder: &PathBuf| folder.metadata().is_ok_and(|it| it.uid() == our_uid());
    let runtime = variable("XDG_RUNTIME_DIR").filter(is_ours);
    let folder = choose_folder(runtime, variable("TMPDIR").filter(|folder| folder.is_dir()));
    match fs::DirBuilder::new().mode(0o700).create(&folder) {
        Err(cause) if cause.kind() != io::ErrorKind::AlreadyExists => {
            return Err(failed(&folder, &cause));
        }
        _ => {}
    }
    let metadata = folder.symlink_metadata().map_err(|cause| failed(&folder, &cause))?;
    if metadata.is_dir() && metadata.uid() == our_uid() && metadata.mode() & 0o077 == 0 {
        return Ok(folder);
    }
    Err(Failure::unavailable(format!(
        "{} is not a folder of yours with mode 700; remove it, or set XDG_RUNTIME_DIR",
        folder.display()
    )))
}

pub(crate) fn choose_folder(runtime: Option<PathBuf>, temporary: Option<PathBuf>) -> PathBuf {
    let name = format!("pcmap-{}", our_uid());
    let fits = |folder: &PathBuf| {
        folder.is_absolute() && folder.join(socket_name()).as_os_str().len() <= LONGEST_PATH
    };
    let mut folders = runtime.into_iter().chain(temporary).map(|parent| parent.join(&name));
    folders.find(fits).unwrap_or_else(|| Path::new("/tmp").join(&name))
}

/// Clusters put even `TMPDIR` on a shared file system.
fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().replace('/', "_")
}

fn socket_name() -> String {
    format!("{}.sock", host_name())
}

fn our_uid() -> u32 {
    rustix::process::geteuid().as_raw()
}

fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

pub(crate) fn failed(path: &Path, cause: &io::Error) -> Failure {
    Failure::unavailable(format!("{}: {cause}", path.display()))
}
