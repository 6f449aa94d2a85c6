//! What needs a daemon with a fault planted in it. The `pcmap` crate tests the real process.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

use proptest::prelude::*;
use serde_json::{Value, json};

use crate::client::Client;
use crate::daemon::{Daemon, Limits};
use crate::protocol::{Build, Failure, Received, Request, Subject, reply_line, request_line};
use crate::shared::Shared;
use crate::socket::{Socket, choose_folder};
use crate::warm::Warm;

/// It leaves when the folder, and so its socket, is removed.
fn daemon(alter: impl FnOnce(&mut Shared)) -> (tempfile::TempDir, Socket) {
    let folder = tempfile::tempdir().unwrap();
    let socket = Socket::at(&folder.path().join("socket")).unwrap();
    let mut daemon = Daemon::bind(socket.clone(), Limits::new(60, 64)).unwrap().unwrap();
    alter(&mut daemon.shared);
    std::thread::spawn(move || daemon.serve(false));
    (folder, socket)
}

fn client(socket: &Socket) -> Client {
    Client::new(socket.clone(), "/nonexistent/pcmap".into())
}

fn map(fixture: &str, pc: &str) -> Request {
    let mut subject = Subject { binary: pcmap_testkit::fixture(fixture), ..Subject::default() };
    subject.options.no_tools = true;
    Request::Map { pc: pc.to_owned(), subject }
}

fn all_replies(socket: &Socket, sent: &[u8]) -> Vec<Value> {
    let mut stream = UnixStream::connect(&socket.path).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
    // A daemon that refuses us may have closed its end already.
    let _ = stream.write_all(sent);
    let lines = BufReader::new(stream).lines().map_while(Result::ok);
    lines.map(|line| serde_json::from_str(&line).unwrap()).collect()
}

#[test]
fn each_client_gets_advice_in_its_own_words() {
    let (_folder, socket) = daemon(|shared| {
        shared.wording.advice = |_| "Use a flag".to_owned();
        shared.gdb_wording.advice = |_| "Type a command".to_owned();
    });
    let advice = |mut client: Client| {
        let answer: Value = client.ask(&map("map/plain.o", "0x10")).unwrap();
        answer["matches"][0]["notes"][0]["text"].clone()
    };
    assert_eq!(advice(client(&socket)), "This code has no line table. Use a flag.");
    assert_eq!(advice(client(&socket).in_gdb()), "This code has no line table. Type a command.");
    assert_eq!(advice(client(&socket)), "This code has no line table. Use a flag.");
}

#[test]
fn a_panic_ends_one_request() {
    let (_folder, socket) = daemon(|shared| {
        shared.answer = |warm, request| match request {
            Request::Map { pc, .. } if pc == "0x20" => panic!("planted"),
            _ => warm.answer(request),
        };
    });
    let mut client = client(&socket);
    let failure = client.ask::<Value>(&map("map/basic.sm_90.cubin", "0x20")).unwrap_err();
    assert_eq!(failure.kind, Failure::INTERNAL);
    assert!(failure.message.contains("planted"), "{failure}");
    let answer: Value = client.ask(&map("map/basic.sm_90.cubin", "0x10")).unwrap();
    assert_eq!(answer["matches"][0]["offset"], "0x10");
}

#[test]
fn the_daemon_refuses_another_user() {
    let (_folder, socket) = daemon(|shared| shared.socket.owner += 1);
    let replies = all_replies(&socket, &request_line(&Request::Stop, false).unwrap());
    assert_eq!(replies.len(), 1);
    assert_eq!(replies[0]["error"]["kind"], Failure::FORBIDDEN);
    assert!(socket.path.exists(), "it obeyed the request");
}

#[test]
fn the_client_tells_another_users_daemon_nothing() {
    let (_folder, socket) = daemon(|_| {});
    let foreign = Socket { owner: socket.owner + 1, ..socket.clone() };
    let failure = client(&foreign).ask::<Value>(&map("map/basic.sm_90.cubin", "0")).unwrap_err();
    assert!(failure.message.contains("served by another user"), "{failure}");
    assert_eq!(client(&socket).status().unwrap().unwrap().requests, 0);
}

#[test]
fn a_stalled_request_gets_an_error() {
    let (_folder, socket) = daemon(|shared| shared.limits.half_sent = Duration::from_millis(50));
    let replies = all_replies(&socket, br#"{"version":1,"op":"sta"#);
    assert!(replies[0]["error"]["message"].as_str().unwrap().contains("not finished"));
}

#[test]
fn the_least_recently_used_binary_goes_when_the_budget_is_spent() {
    let fixtures = ["map/basic.sm_90.cubin", "map/basic.sm_80.cubin", "map/basic.sm_52.cubin"];
    let kept_under = |budget| {
        let warm = Warm::new(budget);
        for index in [0, 1, 0, 2] {
            warm.answer(&map(fixtures[index], "0x10")).unwrap();
        }
        (warm.binaries(), warm.memory())
    };
    let paths = |order: &[usize]| -> Vec<_> {
        order.iter().map(|&index| pcmap_testkit::fixture(fixtures[index])).collect()
    };
    let (all, needed) = kept_under(u64::MAX);
    assert_eq!(all, paths(&[2, 0, 1]));
    assert_eq!(kept_under(needed - 1).0, paths(&[2, 0]));
    assert_eq!(kept_under(0).0, paths(&[2]));
}

#[test]
fn the_folder_is_the_first_in_which_a_socket_fits() {
    let parent = |runtime: Option<&str>, temporary: Option<&str>| {
        let folder = choose_folder(runtime.map(PathBuf::from), temporary.map(PathBuf::from));
        folder.parent().unwrap().display().to_string()
    };
    assert_eq!(parent(Some("/run/user/7"), Some("/scratch")), "/run/user/7");
    assert_eq!(parent(Some("relative"), Some("/scratch")), "/scratch");
    assert_eq!(parent(None, Some(&"/deep".repeat(20))), "/tmp");
    assert_eq!(parent(None, None), "/tmp");
}

#[test]
fn builds_are_ordered_by_release_and_then_by_time() {
    let build = |release: &str, modified| Build { release: release.to_owned(), modified };
    assert!(build("0.10.0", 1).is_newer_than(&build("0.9.3", 2)));
    assert!(build("0.1.0", 2).is_newer_than(&build("0.1.0", 1)));
    assert!(!build("0.1.0", 1).is_newer_than(&build("0.1.0", 1)));
    assert!(!build("junk", 9).is_newer_than(&build("0.1.0", 1)));
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2000))]

    #[test]
    fn a_damaged_request_gets_one_line_of_json(
        edits in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 0..3),
        cut in prop::option::of(any::<prop::sample::Index>()),
    ) {
        let request = map("map/basic.sm_90.cubin", "0x10");
        let mut line = request_line(&request, false).unwrap();
        prop_assert_eq!(Received::parse(&line).request, Ok(request));
        for (at, byte) in edits {
            *at.get_mut(&mut line) = byte;
        }
        line.truncate(cut.map_or(usize::MAX, |cut| cut.index(line.len())));
        let Received { id, request, .. } = Received::parse(&line);
        let reply = reply_line(&id, &request.map(|request| json!(request).to_string()));
        prop_assert_eq!(reply.matches('\n').count(), 1);
        let reply: Value = serde_json::from_str(&reply).unwrap();
        prop_assert!(reply["result"]["op"].is_string() != reply["error"]["message"].is_string());
    }
}
