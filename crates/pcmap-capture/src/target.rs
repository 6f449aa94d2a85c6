//! Whether a process can be captured, and where its pipe and its dump are.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use pcmap_core::Error;

use crate::driver::{FILE, NoPipe, ON_REQUEST, PIPE, Risk};
use crate::pipe::Pipe;
use crate::template::{DEFAULT_FILES, DEFAULT_PIPES, Template};
use crate::{Environment, Process};

/// A process that has the driver's pipe.
#[derive(Debug)]
pub struct Target {
    pub process: Process,
    /// The worst first.
    pub risks: Vec<Risk>,
    pub(crate) pipe: Pipe,
    pub(crate) files: Vec<Template>,
}

/// Why a process cannot be captured.
#[derive(Debug)]
pub enum Obstacle {
    Unreadable(String),
    DumpsNotEnabled,
    NoPipe {
        expected: PathBuf,
        why: NoPipe,
    },
    Stopped,
    /// The dump would go to a command or a FIFO.
    NotAFile(String),
    NoFolder(PathBuf),
    WouldOverwrite(PathBuf),
}

/// Why a capture gave no dump.
#[derive(Debug)]
pub enum Failure {
    Obstacle(Obstacle),
    Harmful(Vec<Risk>),
    /// Several of the processes would write one file.
    SharedFile {
        path: PathBuf,
        writers: usize,
    },
    Error(Error),
}

impl Obstacle {
    /// Whether the process has no pipe at all, as launchers and helpers don't.
    pub(crate) fn is_no_gpu_process(&self) -> bool {
        matches!(self, Self::Unreadable(_) | Self::DumpsNotEnabled | Self::NoPipe { .. })
    }
}

impl Target {
    /// Inspects the process, and does not disturb it.
    pub fn of(process: Process) -> Result<Self, Obstacle> {
        let environment = process
            .inherited_environment()
            .map_err(|cause| Obstacle::Unreadable(cause.to_string()))?;
        let pipe = find_pipe(&process, &environment)?;
        if process.is_stopped() {
            return Err(Obstacle::Stopped);
        }
        let files = files(&process, &environment)?;
        Ok(Self { process, risks: Risk::all(&process, &environment), pipe, files })
    }

    /// Those that have the driver's pipe. Parents must come first: children inherit a pipe whose
    /// name has no `%p`.
    pub(crate) fn among(
        processes: impl IntoIterator<Item = Process>,
    ) -> Vec<(Process, Result<Self, Failure>)> {
        let mut pipes = HashSet::new();
        let all = processes.into_iter().map(|process| (process, Self::of(process)));
        all.filter(|(_, target)| match target {
            Ok(target) => pipes.insert(target.pipe.identity),
            Err(obstacle) => !obstacle.is_no_gpu_process(),
        })
        .map(|(process, target)| (process, target.map_err(Failure::Obstacle)))
        .collect()
    }

    /// Every GPU process on this machine that has these variables with these values.
    pub fn matching(variables: &[(String, String)]) -> Vec<(Process, Result<Self, Failure>)> {
        let matches = |process: &Process| {
            process.inherited_environment().is_ok_and(|environment| {
                variables.iter().all(|(name, value)| environment.get(name) == Some(value.as_ref()))
            })
        };
        Self::among(Process::all().into_iter().map(|(process, _)| process).filter(matches))
    }

    /// Fails if a dump has a risk that is not accepted.
    pub fn unless_harmful(mut self, is_accepted: impl Fn(&Risk) -> bool) -> Result<Self, Failure> {
        self.risks.retain(|risk| !is_accepted(risk));
        if self.risks.is_empty() { Ok(self) } else { Err(Failure::Harmful(self.risks)) }
    }

    /// Where the dump will go, with `%t` still in it.
    pub fn file(&self) -> PathBuf {
        self.files[0].shown()
    }
}

/// The variable's value, or else the defaults.
fn names(environment: &Environment, variable: &str, defaults: [&str; 2]) -> Vec<String> {
    environment.text(variable).map_or_else(|| defaults.map(Into::into).into(), |it| vec![it.into()])
}

fn find_pipe(process: &Process, environment: &Environment) -> Result<Pipe, Obstacle> {
    let names = names(environment, PIPE, DEFAULT_PIPES);
    let templates: Vec<_> = names.iter().filter_map(|name| Template::new(name, process)).collect();
    let is_its_name = |path: &Path| templates.iter().any(|template| template.has_name_of(path));
    // This also finds the pipe of a process that has changed its folder, or that set the
    // variables only once it ran. A forked child has its parent's, under another pid's name.
    let open = process.open_files().into_iter().filter(|(_, path)| is_its_name(path));
    let mut open = open.filter_map(|(link, _)| Pipe::at(&link));
    let named = || templates.iter().flat_map(Template::existing).rev().find_map(|it| Pipe::at(&it));
    match open.find(|pipe| is_its_name(&pipe.path)) {
        Some(pipe) => Ok(pipe),
        None if !environment.is_on(ON_REQUEST) => Err(Obstacle::DumpsNotEnabled),
        None => named().ok_or_else(|| Obstacle::NoPipe {
            expected: templates.first().map_or_else(|| names[0].clone().into(), Template::shown),
            why: NoPipe::of(process, environment),
        }),
    }
}

fn files(process: &Process, environment: &Environment) -> Result<Vec<Template>, Obstacle> {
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
    names(environment, FILE, DEFAULT_FILES).iter().map(|name| template(name)).collect()
}
