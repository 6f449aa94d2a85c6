//! One client's requests, answered in order. Nothing that it sends can harm another client.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use pcmap_core::internal::{locked, set_wording};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::time::timeout;

use crate::protocol::{
    Build, Failure, LONGEST_REQUEST, Outcome, Received, Request, Subject, encode, reply_line,
};
use crate::shared::Shared;

type Stream = BufReader<UnixStream>;

/// An error means only that the client has gone.
pub(crate) async fn serve(stream: UnixStream, shared: Arc<Shared>) -> io::Result<()> {
    let uid = stream.peer_cred()?.uid();
    let stream = &mut BufReader::new(stream);
    if uid != shared.socket.owner {
        let message = format!("this daemon serves uid {}, not {uid}", shared.socket.owner);
        return refuse(stream, Failure::new(Failure::FORBIDDEN, message)).await;
    }
    // A client may be silent between requests for as long as it likes.
    while !stream.fill_buf().await?.is_empty() {
        let Ok(line) = timeout(shared.limits.half_sent, read_line(stream)).await else {
            let message = "the request was not finished; end it with a newline";
            return refuse(stream, Failure::bad_request(message)).await;
        };
        let line = line?;
        if is_cut_short(&line) {
            let message = format!("a request has at most {LONGEST_REQUEST} bytes");
            refuse(stream, Failure::bad_request(message)).await?;
            if timeout(shared.limits.half_sent, skip_line(stream)).await.is_err() {
                break;
            }
        } else if !line.trim_ascii().is_empty() {
            let _busy = shared.busy.read().await;
            let received = Received::parse(&line);
            let id = received.id.clone();
            let reply = reply_line(&id, &answer(received, &shared).await);
            // A client that never reads must not keep the daemon for ever.
            let limit = shared.limits.half_sent * 6;
            timeout(limit, stream.write_all(reply.as_bytes())).await??;
        }
    }
    Ok(())
}

async fn read_line(stream: &mut Stream) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    stream.take(LONGEST_REQUEST as u64 + 1).read_until(b'\n', &mut line).await?;
    Ok(line)
}

fn is_cut_short(line: &[u8]) -> bool {
    line.len() > LONGEST_REQUEST && !line.ends_with(b"\n")
}

async fn skip_line(stream: &mut Stream) -> io::Result<()> {
    while is_cut_short(&read_line(stream).await?) {}
    Ok(())
}

async fn refuse(stream: &mut Stream, failure: Failure) -> io::Result<()> {
    stream.write_all(reply_line(&Value::Null, &Err(failure)).as_bytes()).await
}

async fn answer(Received { client, request, .. }: Received, shared: &Arc<Shared>) -> Outcome {
    // Before the reply, so that the client finds the path free.
    let leave = || {
        shared.release_socket();
        shared.leave.notify_one();
    };
    match (request, client) {
        (Ok(Request::Status), _) => encode(&shared.status()),
        (Ok(Request::Stop), _) => {
            leave();
            encode(&shared.status())
        }
        (_, Some(client)) if client.build.is_newer_than(Build::ours()) => {
            leave();
            let message = format!("pcmap {} gives way to a newer build", Build::ours().release);
            Err(Failure::new(Failure::SUPERSEDED, message))
        }
        (request, client) => {
            let (mut request, worker) = (request?, shared.clone());
            let in_gdb = client.is_some_and(|client| client.in_gdb);
            if let Some(Subject { options, .. }) = request.subject_mut() {
                set_wording(options, if in_gdb { shared.gdb_wording } else { shared.wording });
            }
            shared.requests.fetch_add(1, Ordering::Relaxed);
            let work = tokio::task::spawn_blocking(move || (worker.answer)(&worker.warm, &request));
            let outcome = work.await.unwrap_or_else(|panic| {
                Err(Failure::new(Failure::INTERNAL, format!("a bug in pcmap: {panic}")))
            });
            *locked(&shared.last_active) = Instant::now();
            outcome
        }
    }
}
