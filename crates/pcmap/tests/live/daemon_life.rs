//! How the daemon starts, whom it lets in, and when it leaves.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::UnixListener;
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use pcmap_testkit::{fixture, stdout_of};
use rustix::process::Signal;

use crate::sandbox::{
    PCMAP, Sandbox, assert_has, is_running, map_request, outcome, signal, wait_until,
};

/// Every live daemon that was started for this sandbox, whether or not it has the socket.
fn daemons(sandbox: &Sandbox) -> Vec<u32> {
    let log = sandbox.private("socket.log");
    let pids = fs::read_dir("/proc").unwrap().flatten();
    let pids = pids.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.filter(|pid| fs::read_link(format!("/proc/{pid}/fd/2")).is_ok_and(|it| it == log))
        .collect()
}

#[test]
fn twenty_clients_at_once_start_one_daemon() {
    let sandbox = Sandbox::new();
    let start = |_| sandbox.pcmap(&["serve", "--background"]).stdout(Stdio::null()).spawn();
    for client in (0..20).map(start).collect::<Vec<_>>() {
        assert!(client.unwrap().wait().unwrap().success());
    }
    assert_eq!(daemons(&sandbox), [sandbox.start()]);
    // One that lost a race would have complained there.
    assert_eq!(fs::read_to_string(sandbox.private("socket.log")).unwrap(), "");
}

#[test]
fn status_and_stop_start_nothing_and_say_what_they_found() {
    let sandbox = Sandbox::new();
    sandbox.run(&["status"]).exits(1);
    assert_has(&stdout_of(&mut sandbox.pcmap(&["stop"])), &["No daemon serves"]);
    assert_eq!(daemons(&sandbox), [0; 0]);

    let pid = sandbox.start();
    sandbox.connect().ask(&map_request(&fixture("map/basic.sm_90.cubin"), "0x10"));
    let status = stdout_of(&mut sandbox.pcmap(&["status"]));
    assert_has(&status, &[&format!("pid {pid}"), "1 request,", "basic.sm_90.cubin"]);
    sandbox.run(&["serve"]).exits(2).warns("already serves");

    assert_has(&stdout_of(&mut sandbox.pcmap(&["stop"])), &["Stopped"]);
    assert!(!sandbox.private("socket").exists());
    wait_until("it exits", || !is_running(pid));
}

#[test]
fn a_stale_socket_and_a_killed_daemon_are_replaced() {
    let sandbox = Sandbox::new();
    drop(UnixListener::bind(sandbox.private("socket")).unwrap());
    // The child of a parallel test holds the listener until it execs.
    wait_until("it is stale", || {
        std::os::unix::net::UnixStream::connect(sandbox.private("socket")).is_err()
    });
    let first = sandbox.start();
    signal(first, Signal::KILL);
    wait_until("it dies", || !is_running(first));
    assert!(sandbox.private("socket").exists());
    assert_ne!(sandbox.start(), first);
}

#[test]
fn a_closed_terminal_ends_it_as_tidily_as_a_stop() {
    let sandbox = Sandbox::new();
    // The tests themselves may run under `nohup`.
    let mut serve = sandbox.program("env");
    let mut daemon = serve.args(["--default-signal=HUP", PCMAP, "serve"]).spawn().unwrap();
    wait_until("it serves", || sandbox.run(&["status"]).code == Some(0));
    signal(daemon.id(), Signal::HUP);
    assert!(daemon.wait().unwrap().success());
    assert!(!sandbox.private("socket").exists());
}

#[test]
fn a_file_in_the_sockets_place_is_kept() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.private("socket"), "notes").unwrap();
    sandbox.run(&["serve", "--background"]).exits(2).warns("is not a socket");
    assert_eq!(fs::read_to_string(sandbox.private("socket")).unwrap(), "notes");
}

#[test]
fn it_leaves_when_idle_or_when_its_socket_is_removed() {
    let sandbox = Sandbox::new();
    outcome(sandbox.pcmap(&["serve"]).env("PCMAP_IDLE_SECONDS", "1")).exits(0);
    assert!(!sandbox.private("socket").exists());

    let pid = sandbox.start();
    fs::remove_file(sandbox.private("socket")).unwrap();
    assert_ne!(sandbox.start(), pid);
    wait_until("it exits", || !is_running(pid));
}

#[test]
fn it_gives_way_to_a_newer_client_and_serves_an_older_one() {
    let sandbox = Sandbox::new();
    let old = sandbox.start();
    let newer = sandbox.install(PCMAP.as_ref(), "newer");
    stdout_of(sandbox.program("touch").args(["-d", "+1 hour"]).arg(&newer));
    let cubin = fixture("map/basic.sm_90.cubin");
    let facts = format!(
        "@where\n@address 10 0\n_Z4deepPi + 16 in section .text._Z4deepPi of {}\n",
        cubin.display()
    );
    fs::write(sandbox.path("facts"), facts).unwrap();
    let daemon_after = |program| {
        let mut client = sandbox.program(program);
        client.args(["from-gdb", &std::process::id().to_string()]);
        let answer = stdout_of(client.stdin(fs::File::open(sandbox.path("facts")).unwrap()));
        assert_has(&answer, &["deep(int*)+0x10"]);
        sandbox.start()
    };
    let new = daemon_after(newer);
    assert_ne!(new, old);
    wait_until("the old one exits", || !is_running(old));
    assert_eq!(daemon_after(PCMAP.into()), new);
}

#[test]
fn it_holds_nothing_of_its_starters() {
    let sandbox = Sandbox::new();
    // This returns only once every copy of the pipes is closed.
    stdout_of(sandbox.program("sh").args(["-c", "pcmap serve --background 7>&1 8>held"]));
    let pid = sandbox.start();
    let open = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
    let open: Vec<_> = open.filter_map(|link| fs::read_link(link.path()).ok()).collect();
    assert!(
        open.contains(&sandbox.private("socket.lock")) && !open.contains(&sandbox.path("held"))
    );
    assert_eq!(fs::read_link(format!("/proc/{pid}/cwd")).unwrap().to_str(), Some("/"));
    // In a session of its own with no terminal, so that no Ctrl-C reaches it.
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let fields: Vec<_> = stat.rsplit_once(") ").unwrap().1.split(' ').collect();
    assert_eq!(fields[2..5], [&pid.to_string(), &pid.to_string(), "0"]);
}

#[test]
fn the_default_socket_is_in_a_private_folder_outside_home() {
    let sandbox = Sandbox::new();
    let pcmap = |args: &[&str]| {
        let mut pcmap = sandbox.pcmap(args);
        pcmap.env_remove("PCMAP_SOCKET").env_remove("XDG_RUNTIME_DIR");
        outcome(pcmap.env("TMPDIR", sandbox.path("")).env("HOME", sandbox.path("home")))
    };
    let folder = sandbox.path(&format!("pcmap-{}", rustix::process::geteuid().as_raw()));
    let socket = pcmap(&["serve", "--background"]).exits(0).stdout;
    let socket_mode = fs::metadata(socket.trim()).unwrap().mode();
    pcmap(&["stop"]).prints("Stopped");
    assert!(socket.starts_with(folder.to_str().unwrap()), "{socket}");
    assert_eq!((folder.metadata().unwrap().mode() & 0o777, socket_mode & 0o777), (0o700, 0o600));

    fs::set_permissions(&folder, Permissions::from_mode(0o755)).unwrap();
    pcmap(&["serve", "--background"]).warns("not a folder of yours with mode 700");
}

#[test]
#[ignore = "needs root and socat"]
fn a_real_second_user_is_refused_at_both_ends() {
    const NOBODY: u32 = 65534;
    let sandbox = Sandbox::new();
    let pid = sandbox.start();
    let program = sandbox.install(PCMAP.as_ref(), "pcmap");
    // With the modes out of the way, only the check of the peer is left.
    for folder in [sandbox.private(""), sandbox.path("")] {
        fs::set_permissions(folder, Permissions::from_mode(0o755)).unwrap();
    }
    fs::set_permissions(sandbox.private("socket"), Permissions::from_mode(0o666)).unwrap();

    let mut socat = sandbox.program("socat");
    socat.args(["-u", "UNIX-CONNECT:../socket", "-"]).uid(NOBODY);
    outcome(&mut socat).prints("\"forbidden\"").prints("not 65534");
    let stop = outcome(sandbox.program(program).arg("stop").uid(NOBODY));
    stop.exits(2).warns("served by another user (uid 0)");
    assert_eq!(sandbox.start(), pid);
}
