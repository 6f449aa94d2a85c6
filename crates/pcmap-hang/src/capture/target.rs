//! Whether a process can be captured, and where its pipe and its dump are.

use std::fmt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use super::template::{OLDER_FILE, Template, USUAL_FILE, USUAL_PIPE};
use super::{Environment, FILE, FLAGS, ON_REQUEST, PIPE, Process};

/// A process that has the driver's pipe.
#[derive(Debug)]
pub struct Target {
    pub process: Process,
    pub pipe: PathBuf,
    /// Whether its flags have `skip_abort`.
    pub survives: bool,
    pub rank: Option<u32>,
    pub(super) files: Vec<Template>,
}

/// Why a process cannot be captured.
#[derive(Debug, PartialEq, Eq)]
pub enum Obstacle {
    Unreadable(String),
    NotStartedForIt,
    NoPipe {
        expected: PathBuf,
        has_driver: bool,
    },
    Stopped,
    /// The dump would go to a command or a FIFO.
    NotAFile(String),
    NoFolder(PathBuf),
    WouldOverwrite(PathBuf),
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unreadable(cause) => {
                write!(f, "its environment cannot be read ({cause}); run this as its user")
            }
            Self::NotStartedForIt => write!(f, "it was not started with {ON_REQUEST}=1"),
            Self::NoPipe { expected, has_driver } => {
                let why = if *has_driver {
                    "it has made no CUDA context yet, or the pipe was removed"
                } else {
                    "it has not loaded the CUDA driver; if it is a launcher, give its children"
                };
                write!(f, "there is no pipe {}: {why}", expected.display())
            }
            Self::Stopped => f.write_str(
                "it is stopped, so the driver cannot answer; continue it, or in cuda-gdb use `pcmap-hang`",
            ),
            Self::NotAFile(name) => write!(
                f,
                "its dump would go to `{name}`, where pcmap cannot see it end; write 1 MiB of zeros to its pipe yourself"
            ),
            Self::NoFolder(folder) => {
                write!(f, "its dump would go in {}, which is no folder; make it", folder.display())
            }
            Self::WouldOverwrite(path) => {
                write!(f, "its dump would overwrite {}; move that away first", path.display())
            }
        }
    }
}

fn is_fifo(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| metadata.file_type().is_fifo())
}

impl Obstacle {
    /// Whether the process has no pipe at all, as launchers and helpers don't.
    pub fn is_no_gpu_process(&self) -> bool {
        matches!(self, Self::Unreadable(_) | Self::NotStartedForIt | Self::NoPipe { .. })
    }
}

impl Target {
    /// It only reads.
    pub fn of(process: Process) -> Result<Self, Obstacle> {
        let environment = process
            .inherited_environment()
            .map_err(|cause| Obstacle::Unreadable(cause.to_string()))?;
        let pipe = find_pipe(&process, &environment)?;
        if process.is_stopped() {
            return Err(Obstacle::Stopped);
        }
        let flags = environment.text(FLAGS).unwrap_or_default();
        let survives = flags.split(',').any(|flag| flag.trim() == "skip_abort");
        let files = files(&process, &environment)?;
        Ok(Self { process, pipe, survives, rank: process.rank(), files })
    }

    /// Where the dump will go, with `%t` still in it.
    pub fn file(&self) -> PathBuf {
        self.files[0].shown()
    }
}

fn find_pipe(process: &Process, environment: &Environment) -> Result<PathBuf, Obstacle> {
    let name = environment.text(PIPE).unwrap_or_else(|| USUAL_PIPE.into());
    let template = Template::new(&name, process);
    // This also finds the pipe of a process that has changed its folder, or that set the
    // variables only once it ran. A forked child has its parent's, under another pid's name.
    let open = process.open_files().into_iter().find_map(|(link, path)| {
        (template.as_ref()?.has_name_of(&path) && is_fifo(&link)).then_some(link)
    });
    let is_enabled = environment.text(ON_REQUEST).is_some_and(|value| value != "0");
    let named = || template.as_ref()?.existing().into_iter().rfind(|path| is_fifo(path));
    match open {
        Some(link) => Ok(link),
        None if !is_enabled => Err(Obstacle::NotStartedForIt),
        None => named().ok_or_else(|| Obstacle::NoPipe {
            expected: template.as_ref().map_or_else(|| (*name).into(), Template::shown),
            has_driver: process.has_loaded_the_driver(),
        }),
    }
}

fn files(process: &Process, environment: &Environment) -> Result<Vec<Template>, Obstacle> {
    let given = environment.text(FILE);
    let names = given.as_deref().map_or_else(|| vec![USUAL_FILE, OLDER_FILE], |name| vec![name]);
    let template = |name: &str| {
        let not_a_file = || Obstacle::NotAFile(name.to_owned());
        let template = Template::new(name, process).filter(|_| !name.trim_start().starts_with('|'));
        let template = template.ok_or_else(not_a_file)?;
        match template.existing().pop().filter(|_| !template.has_time()) {
            Some(path) if path.is_file() => Err(Obstacle::WouldOverwrite(path)),
            Some(_) => Err(not_a_file()),
            None if !template.folder.is_dir() => Err(Obstacle::NoFolder(template.folder)),
            None => Ok(template),
        }
    };
    names.into_iter().map(template).collect()
}
