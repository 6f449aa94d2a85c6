//! Talks to the daemon, and starts it on demand. It needs no runtime.

use std::fs::TryLockError;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;

use crate::protocol::{Failure, Reply, Request, Status, request_line};
use crate::socket::{Socket, failed};

/// For what takes the daemon no work: starting, `status` and `stop`.
const TIME_LIMIT: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(2);

#[derive(Debug)]
pub struct Client {
    socket: Socket,
    /// The `pcmap` to start as the daemon.
    program: PathBuf,
    in_gdb: bool,
    connection: Option<Connection>,
}

#[derive(Debug)]
struct Connection(BufReader<UnixStream>);

impl Connection {
    fn exchange<T: DeserializeOwned>(&mut self, line: &[u8]) -> io::Result<Result<T, Failure>> {
        self.0.get_mut().write_all(line)?;
        let mut reply = Vec::new();
        self.0.read_until(b'\n', &mut reply)?;
        if !reply.ends_with(b"\n") {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let Reply { result, error } = serde_json::from_slice(&reply).map_err(io::Error::other)?;
        error.map(Err).or(result.map(Ok)).ok_or_else(|| io::Error::other("the reply is empty"))
    }
}

impl Client {
    /// Connects to nothing until it is asked.
    pub fn new(socket: Socket, program: PathBuf) -> Self {
        Self { socket, program, in_gdb: false, connection: None }
    }

    pub fn from_environment() -> Result<Self, Failure> {
        let program = std::env::current_exe().map_err(Failure::unavailable)?;
        Ok(Self::new(Socket::from_environment()?, program))
    }

    /// Asks for notes whose advice suits a debugger's user.
    pub fn in_gdb(self) -> Self {
        Self { in_gdb: true, ..self }
    }

    pub fn socket(&self) -> &Socket {
        &self.socket
    }

    /// Starts the daemon if need be, and asks again if it leaves before it answers.
    pub fn ask<T: DeserializeOwned>(&mut self, request: &Request) -> Result<T, Failure> {
        let line = request_line(request, self.in_gdb)?;
        let mut last = String::new();
        for _ in 0..3 {
            let mut connection = match self.connection.take() {
                Some(connection) => connection,
                None => Connection(BufReader::new(self.connect_or_start(&[])?)),
            };
            match connection.exchange(&line) {
                Ok(Err(failure)) if failure.kind == Failure::SUPERSEDED => last = failure.message,
                Ok(outcome) => {
                    self.connection = Some(connection);
                    return outcome;
                }
                Err(cause) => last = cause.to_string(),
            }
        }
        let log = self.socket.companion_path("log");
        Err(Failure::unavailable(format!(
            "the daemon gave no answer ({last}); see {}",
            log.display()
        )))
    }

    /// Starts a daemon with these flags of `pcmap serve`, unless one runs.
    pub fn start_with(&self, flags: &[String]) -> Result<(), Failure> {
        self.connect_or_start(flags).map(drop)
    }

    /// `None` if no daemon runs. It starts none.
    pub fn status(&self) -> Result<Option<Status>, Failure> {
        Ok(self.ask_if_running(&Request::Status)?.map(|(status, _)| status))
    }

    /// Returns the daemon's last status once it has gone.
    pub fn stop(&self) -> Result<Option<Status>, Failure> {
        Ok(self.ask_if_running(&Request::Stop)?.map(|(status, mut connection)| {
            let _ = connection.0.read_to_end(&mut Vec::new());
            status
        }))
    }

    fn ask_if_running(&self, request: &Request) -> Result<Option<(Status, Connection)>, Failure> {
        use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof, WouldBlock};
        let Some(stream) = self.socket.connect()? else { return Ok(None) };
        let failed = |cause| failed(&self.socket.path, &cause);
        stream.set_read_timeout(Some(TIME_LIMIT)).map_err(failed)?;
        let mut connection = Connection(BufReader::new(stream));
        match connection.exchange(&request_line(request, self.in_gdb)?) {
            Ok(status) => Ok(Some((status?, connection))),
            Err(cause) => match cause.kind() {
                BrokenPipe | ConnectionReset | UnexpectedEof => Ok(None),
                WouldBlock => Err(failed(io::Error::other("the daemon does not answer"))),
                _ => Err(failed(cause)),
            },
        }
    }

    fn connect_or_start(&self, flags: &[String]) -> Result<UnixStream, Failure> {
        if let Some(stream) = self.socket.connect()? {
            return Ok(stream);
        }
        // Of many clients, the one that gets this lock starts the daemon.
        let lock = self.socket.companion("start")?;
        self.wait_for_daemon(|| match lock.try_lock() {
            Ok(()) => self.start(flags).map(Some),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(failed(&self.socket.path, &cause)),
        })
    }

    fn start(&self, flags: &[String]) -> Result<UnixStream, Failure> {
        if let Some(stream) = self.socket.connect()? {
            return Ok(stream);
        }
        let log = self.socket.companion("log")?;
        let _ = log.set_len(0);
        let mut command = Command::new(&self.program);
        command.args(["serve", "--detached"]).args(flags).env("PCMAP_SOCKET", &self.socket.path);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log);
        let mut daemon = command.spawn().map_err(|cause| failed(&self.program, &cause))?;
        let stream = self.wait_for_daemon(|| {
            let Ok(Some(status)) = daemon.try_wait() else { return Ok(None) };
            // It also exits if one that was started by hand got there first.
            self.socket.connect()?.map(Some).ok_or_else(|| {
                let said = std::fs::read_to_string(self.socket.companion_path("log"));
                let said = said.unwrap_or_default();
                let said = said.trim().trim_start_matches("pcmap: ");
                Failure::unavailable(format!("the daemon did not start ({status}): {said}"))
            })
        });
        // A client that outlives the daemon must not leave a zombie.
        std::thread::spawn(move || daemon.wait());
        stream
    }

    fn wait_for_daemon(
        &self,
        mut meanwhile: impl FnMut() -> Result<Option<UnixStream>, Failure>,
    ) -> Result<UnixStream, Failure> {
        let deadline = Instant::now() + TIME_LIMIT;
        while Instant::now() < deadline {
            if let Some(stream) = meanwhile()? {
                return Ok(stream);
            }
            std::thread::sleep(POLL);
            if let Some(stream) = self.socket.connect()? {
                return Ok(stream);
            }
        }
        Err(failed(&self.socket.path, &io::Error::other("no daemon started in time")))
    }
}
