//! What the daemon answers, over the raw protocol.

use std::fs;
use std::net::Shutdown;

use pcmap_testkit::{fixture, repo, stdout_of};
use serde_json::{Value, json};

use crate::sandbox::{Sandbox, assert_has, map_request, wait_until};

const CUBIN: &str = "map/basic.sm_90.cubin";

fn started() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.start();
    sandbox
}

/// The command line's documents, without the field that only it has.
fn printed(sandbox: &Sandbox, args: &[&str]) -> Vec<Value> {
    let text = stdout_of(sandbox.pcmap(args).args(["--json", "--no-tools"]));
    let document = |line| {
        let mut document: Value = serde_json::from_str(line).unwrap();
        document.as_object_mut().unwrap().remove("schema");
        document
    };
    text.lines().map(document).collect()
}

#[test]
fn map_list_and_disasm_equal_the_command_lines() {
    let sandbox = started();
    for binary in [fixture("map/zstd.fatbin"), repo("examples/spin.nvcudmp")] {
        let (path, mut connection) = (binary.to_str().unwrap(), sandbox.connect());
        let mut request = map_request(&binary, "0x20");
        request["id"] = json!(["any", 1]);
        request["query"] = json!({"context": 2, "kernel": "l"});
        let reply = connection.ask(&request);
        assert_eq!((&reply["id"], &reply["version"]), (&request["id"], &json!(1)));
        assert_eq!(reply["result"], printed(&sandbox, &[path, "0x20", "-C2", "-kl"])[0]);

        request.as_object_mut().unwrap().remove("pc");
        request["op"] = "list".into();
        assert_eq!(
            connection.ask(&request)["result"],
            printed(&sandbox, &["list", path, "-kl"])[0]
        );
        request["op"] = "disasm".into();
        let listed = printed(&sandbox, &["disasm", path, "-kl"]);
        assert_eq!(connection.ask(&request)["result"]["locations"], json!(listed));
    }
}

#[test]
fn a_changed_binary_is_never_answered_from_old_data() {
    let sandbox = started();
    let (binary, mut connection) = (sandbox.path("solver"), sandbox.connect());
    let mut ask = || connection.ask(&map_request(&binary, "deep+0x10"));
    let arch = |reply: Value| reply["result"]["matches"][0]["image"]["arch"].clone();
    // Of one size, and written at once, so that neither size nor time need tell them apart.
    let builds = ["sm_90", "sm_80"].map(|arch| {
        let mut bytes = fs::read(fixture(&format!("map/basic.{arch}.cubin"))).unwrap();
        bytes.resize(1 << 17, 0);
        (arch, bytes)
    });
    for (round, (expected, bytes)) in builds.iter().cycle().take(40).enumerate() {
        if round % 4 < 2 {
            fs::write(&binary, bytes).unwrap();
        } else {
            fs::write(sandbox.path("new"), bytes).unwrap();
            fs::rename(sandbox.path("new"), &binary).unwrap();
        }
        assert_eq!(arch(ask()), *expected, "round {round}");
        // Every third build is old enough to be kept warm.
        if round % 3 == 0 {
            std::thread::sleep(std::time::Duration::from_millis(30));
            assert_eq!(arch(ask()), *expected);
        }
    }
    fs::File::options().write(true).open(&binary).unwrap().set_len(3000).unwrap();
    assert_has(&ask().to_string(), &["truncated", "\"matches\":[]"]);
    fs::remove_file(&binary).unwrap();
    assert_eq!(ask()["error"]["kind"], "io");
}

#[test]
fn an_edited_source_is_read_again_and_relative_paths_are_the_clients() {
    let sandbox = started();
    fs::copy(repo("examples/spin"), sandbox.path("spin")).unwrap();
    let mut request = map_request("spin".as_ref(), "relax+0x1e0");
    let mut connection = sandbox.connect();
    assert_has(&connection.ask(&request).to_string(), &["bad_request", "working_folder"]);

    request["options"]["working_folder"] = json!(sandbox.path(""));
    request["options"]["source_map"] = json!([["/tmp/pcmap-map", "."]]);
    for text in ["first", "other"] {
        // Of the size that was built, or the text would not be shown.
        let size = repo("examples/spin.cu").metadata().unwrap().len() as usize;
        fs::write(sandbox.path("spin.cu"), &format!("{text}\n").repeat(size)[..size]).unwrap();
        let reply = connection.ask(&request);
        assert_eq!(reply["result"]["matches"][0]["source"]["frames"][0]["text"], text, "{reply}");
    }
}

#[test]
fn a_bad_request_gets_an_error_and_harms_nobody() {
    let sandbox = started();
    let good = map_request(&fixture(CUBIN), "deep+0x10");
    let mut half_sent = sandbox.connect();
    half_sent.send(br#"{"version":1,"op":"sta"#);
    let mut gone = sandbox.connect();
    gone.send(format!("{good}\n").as_bytes());
    drop(gone);

    let with = |field: &str, value: Value| {
        let mut request = good.clone();
        request[field] = value;
        request.to_string().into_bytes()
    };
    let mut connection = sandbox.connect();
    for (line, kind, part) in [
        (b"hello".to_vec(), "bad_request", "one JSON object"),
        (b"\xff\x00".to_vec(), "bad_request", "one JSON object"),
        (vec![b'['; 100_000], "bad_request", "one JSON object"),
        (vec![b'x'; 3 << 20], "bad_request", "at most 1048576 bytes"),
        (b"{}".to_vec(), "bad_request", "version"),
        (with("version", json!(2)), "unsupported_version", "speaks version 1"),
        (with("op", json!("dance")), "bad_request", "dance"),
        (with("query", json!({"ach": "sm_80"})), "bad_request", "/query/ach"),
        (with("pc", json!(16)), "bad_request", "string"),
        (with("pc", json!("deep")), "invalid_query", "not a PC"),
        (with("binary", json!("/dev/zero")), "unsupported", "not a regular file"),
    ] {
        connection.send(&[&line[..], b"\n"].concat());
        let error = connection.reply()["error"].clone();
        assert_eq!(error["kind"], kind, "{error}");
        assert_has(error["message"].as_str().unwrap(), &[part]);
        assert_eq!(connection.ask(&good)["result"]["total"], 1);
    }
    let _ = half_sent.0.get_ref().shutdown(Shutdown::Write);
    assert_eq!(half_sent.reply()["error"]["kind"], "bad_request");
}

#[test]
fn a_slow_request_holds_up_no_other() {
    let sandbox = started();
    let (began, hold) = (sandbox.path("began"), sandbox.path("hold"));
    fs::write(&hold, "").unwrap();
    let (began_at, held_by) = (began.display(), hold.display());
    let stall = format!("touch {began_at}; while [ -e {held_by} ]; do sleep 0.05; done; exit 1");
    sandbox.script("cuda/nvdisasm", &stall);
    let warm = map_request(&fixture(CUBIN), "deep+0x10");
    // Only nvdisasm can read this one.
    let mut slow_request = map_request(&fixture("map/basic.sm_52.cubin"), "deep+0x10");
    slow_request["options"] = json!({"cuda": [sandbox.path("cuda")], "tool_timeout": 600});
    // More of them than the machine has cores.
    let mut slow: Vec<_> = (0..8).map(|_| sandbox.connect()).collect();
    slow.iter_mut().for_each(|it| it.send(format!("{slow_request}\n").as_bytes()));
    wait_until("the tool starts", || began.exists());

    assert_eq!(sandbox.connect().ask(&warm)["result"]["total"], 1);
    fs::remove_file(&hold).unwrap();
    slow.iter_mut().for_each(|it| assert_has(&it.reply().to_string(), &["no_operand_text"]));
}

#[test]
fn sixty_four_clients_get_right_answers_in_level_memory() {
    let sandbox = Sandbox::new();
    let pid = sandbox.start();
    let mut cases = Vec::new();
    for binary in [fixture(CUBIN), fixture("map/basic.sm_80.cubin")] {
        for location in printed(&sandbox, &["disasm", binary.to_str().unwrap()]) {
            let [kernel, offset] = ["kernel", "offset"].map(|it| location[it].as_str().unwrap());
            let request = format!("{}\n", map_request(&binary, &format!("{kernel}+{offset}")));
            cases.push((request, json!([location])));
        }
    }
    let mut connections: Vec<_> = (0..64).map(|_| sandbox.connect()).collect();
    let mut resident_kib_after = |queries: std::ops::Range<usize>| {
        std::thread::scope(|scope| {
            for (client, connection) in connections.iter_mut().enumerate() {
                let (queries, cases) = (queries.clone(), &cases);
                scope.spawn(move || {
                    for query in queries {
                        let (request, expected) = &cases[(client * 131 + query * 7) % cases.len()];
                        connection.send(request.as_bytes());
                        assert_eq!(connection.reply()["result"]["matches"], *expected);
                    }
                });
            }
        });
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        let line = status.lines().find(|line| line.starts_with("RssAnon:")).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap()
    };
    let (early, late) = (resident_kib_after(0..250), resident_kib_after(250..1000));
    println!("{early} KiB after 16,000 queries, and {late} KiB after 64,000");
    // Threads and their heaps account for a few MiB. A leak of 200 bytes a query breaks the bound.
    assert!(late < early + 8192, "{early} KiB grew to {late} KiB");
    assert_eq!(sandbox.json(&["status"])["daemon"]["requests"], 64_000);
}
