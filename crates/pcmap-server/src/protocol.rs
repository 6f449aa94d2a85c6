//! One JSON request a line, and one reply a line. `docs/protocol.md` is the reference.

use std::fmt::Display;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::LazyLock;

use pcmap_core::{Location, Note, Options, Query};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

pub const VERSION: u64 = 1;
/// In bytes.
pub const LONGEST_REQUEST: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub enum Request {
    Map {
        pc: String,
        #[serde(flatten)]
        subject: Subject,
    },
    List(Subject),
    Disasm(Subject),
    Status,
    Stop,
}

impl Request {
    pub(crate) fn subject_mut(&mut self) -> Option<&mut Subject> {
        match self {
            Self::Map { subject, .. } | Self::List(subject) | Self::Disasm(subject) => {
                Some(subject)
            }
            Self::Status | Self::Stop => None,
        }
    }
}

/// The binary that a request is about, and how to read it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Subject {
    pub binary: PathBuf,
    #[serde(default)]
    pub query: Query,
    #[serde(default)]
    pub options: Options,
}

/// The result of `disasm`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Disassembly {
    pub locations: Vec<Location>,
    pub notes: Vec<Note>,
}

/// The result of `status`, and of `stop`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    pub pid: u32,
    pub build: Build,
    pub uptime_seconds: u64,
    pub idle_limit_seconds: u64,
    /// Of `map`, `list` and `disasm`.
    pub requests: u64,
    pub memory: u64,
    pub memory_budget: u64,
    /// Most recently used first.
    pub binaries: Vec<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Build {
    pub release: String,
    /// The program's modification time, which tells two builds of one release apart.
    #[serde(default)]
    pub modified: i64,
}

impl Build {
    pub fn ours() -> &'static Self {
        static OURS: LazyLock<Build> = LazyLock::new(|| Build {
            release: env!("CARGO_PKG_VERSION").to_owned(),
            modified: std::fs::metadata("/proc/self/exe").map_or(0, |file| file.mtime()),
        });
        &OURS
    }

    pub fn is_newer_than(&self, other: &Self) -> bool {
        let order = |build: &Self| {
            let numbers = build.release.split(['.', '-', '+']).take(3);
            (numbers.map(|part| part.parse().unwrap_or(0)).collect::<Vec<u64>>(), build.modified)
        };
        order(self) > order(other)
    }
}

/// A request's `client`, which only pcmap itself sends.
#[derive(Debug, Serialize, Deserialize)]
pub struct Sender {
    #[serde(flatten)]
    pub build: Build,
    /// Whether notes should advise gdb commands in place of flags.
    #[serde(default)]
    pub in_gdb: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    /// Text, so that a newer daemon can add kinds.
    pub kind: String,
    pub message: String,
}

impl Failure {
    pub const BAD_REQUEST: &str = "bad_request";
    pub const UNSUPPORTED_VERSION: &str = "unsupported_version";
    pub const FORBIDDEN: &str = "forbidden";
    /// The daemon is leaving, so that the client can start its own.
    pub const SUPERSEDED: &str = "superseded";
    pub const INTERNAL: &str = "internal";
    /// Made by the client: no daemon could be reached.
    pub const UNAVAILABLE: &str = "unavailable";

    pub fn new(kind: &str, message: impl Display) -> Self {
        Self { kind: kind.to_owned(), message: message.to_string() }
    }

    pub(crate) fn bad_request(message: impl Display) -> Self {
        Self::new(Self::BAD_REQUEST, message)
    }

    pub(crate) fn unavailable(message: impl Display) -> Self {
        Self::new(Self::UNAVAILABLE, message)
    }
}

impl From<pcmap_core::Error> for Failure {
    fn from(error: pcmap_core::Error) -> Self {
        Self::new(json!(error.kind()).as_str().unwrap_or(Self::INTERNAL), error)
    }
}

/// A request as it came. Its id and sender count even if the rest can't be understood.
#[derive(Debug)]
pub struct Received {
    pub id: Value,
    pub client: Option<Sender>,
    pub request: Result<Request, Failure>,
}

impl Received {
    pub fn parse(line: &[u8]) -> Self {
        match serde_json::from_slice::<Map<String, Value>>(line) {
            Ok(mut fields) => Self {
                id: fields.remove("id").unwrap_or_default(),
                client: fields.remove("client").and_then(|sender| Sender::deserialize(sender).ok()),
                request: parse_request(Value::Object(fields)),
            },
            Err(cause) => {
                let failure = format!("a request is one JSON object on one line: {cause}");
                Self { id: Value::Null, client: None, request: Err(Failure::bad_request(failure)) }
            }
        }
    }
}

fn parse_request(fields: Value) -> Result<Request, Failure> {
    static KNOWN: LazyLock<Value> = LazyLock::new(|| {
        let mut known = json!(Request::Map { pc: String::new(), subject: Subject::default() });
        known["version"] = VERSION.into();
        known
    });
    match &fields["version"] {
        version if *version == VERSION => {}
        Value::Null => return Err(Failure::bad_request(format!("add \"version\": {VERSION}"))),
        version => {
            let message = format!("this daemon speaks version {VERSION}, not {version}");
            return Err(Failure::new(Failure::UNSUPPORTED_VERSION, message));
        }
    }
    // Ignoring a misspelt `arch` would answer another question than the one that was asked.
    for part in ["", "/query", "/options"] {
        let (Some(Value::Object(given)), Some(known)) = (fields.pointer(part), KNOWN.pointer(part))
        else {
            continue;
        };
        if let Some(unknown) = given.keys().find(|key| known.get(key).is_none()) {
            return Err(Failure::bad_request(format!("there is no field `{part}/{unknown}`")));
        }
    }
    Request::deserialize(fields).map_err(Failure::bad_request)
}

/// The line that a client sends. It fails on a path that is not UTF-8.
pub(crate) fn request_line(request: &Request, in_gdb: bool) -> Result<Vec<u8>, Failure> {
    #[derive(Serialize)]
    struct Sent<'a> {
        version: u64,
        client: Sender,
        #[serde(flatten)]
        request: &'a Request,
    }
    let client = Sender { build: Build::ours().clone(), in_gdb };
    let sent = Sent { version: VERSION, client, request };
    let mut line = serde_json::to_vec(&sent).map_err(Failure::unavailable)?;
    line.push(b'\n');
    Ok(line)
}

/// A result as JSON text, or why there is none.
pub type Outcome = Result<String, Failure>;

pub(crate) fn encode(result: &impl Serialize) -> Outcome {
    serde_json::to_string(result).map_err(|cause| Failure::new(Failure::INTERNAL, cause))
}

pub(crate) fn reply_line(id: &Value, outcome: &Outcome) -> String {
    let head = format!("\"version\":{VERSION},\"id\":{id}");
    match outcome {
        Ok(result) => format!("{{{head},\"result\":{result}}}\n"),
        Err(failure) => format!("{{{head},\"error\":{}}}\n", json!(failure)),
    }
}

#[derive(Debug, Deserialize)]
pub(crate) struct Reply<T> {
    pub result: Option<T>,
    pub error: Option<Failure>,
}
