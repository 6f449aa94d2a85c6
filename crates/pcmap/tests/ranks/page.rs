//! `--html`.

use pcmap_testkit::dump::{Dump, Grid, Thread};
use pcmap_testkit::{Run, fixture};
use serde_json::{Value, json};

use crate::browser::{Browser, ROWS};
use crate::scenes::{self, BROADCAST, SEND, Scene, USUAL};
use crate::{Job, edits, text};

const PLAIN_NAME: &str = "renamed_by_the_tests_into_markup____";
const MARKUP_NAME: &str = "\"'></p><script>window.ran=1</script>";

/// The last kernel of ring.cu under a name that is markup. So is its source line.
fn markup(rank: u32) -> Dump {
    let mut cubin = scenes::cubin("sm_90");
    for at in 0..cubin.len() {
        if cubin[at..].starts_with(PLAIN_NAME.as_bytes()) {
            cubin[at..][..PLAIN_NAME.len()].copy_from_slice(MARKUP_NAME.as_bytes());
        }
    }
    let module = scenes::load(&cubin, rank);
    let poll = module.address_of(MARKUP_NAME) + 0x40;
    let grid = Grid::new(&module, MARKUP_NAME, [1, 1, 1], [32, 1, 1]);
    Dump::of(module, grid.resident(1, |_, _| Some(Thread::at(poll))))
}

#[test]
#[ignore = "needs chromium"]
fn in_chromium_a_click_shows_a_sites_source_and_markup_in_names_stays_text() {
    const SHOWN: &str = "section:not([hidden])";
    let job = Job::of(
        [0, 1, 2, 3, 4, 5, 7, 8],
        |rank| if rank == 5 { Scene::Waits(SEND) } else { USUAL },
    );
    job.put("dumps/rank6.nvcudmp", &markup(6));
    job.put("dumps/<img src=x onerror=window.ran=1>.nvcudmp", &USUAL.dump(1));
    job.hang(&["dumps", "--expect", "10", "--html", "hang.html"])
        .exits(0)
        .prints("Likely cause: rank6");
    let mut browser = Browser::start();
    browser.open(&job.0.path("hang.html"));

    let text = browser.visible_text();
    assert!(text.contains(&format!("{MARKUP_NAME}+0x40")), "{text}");
    assert!(
        text.contains(r#"// </script></pre><img src=x onerror="window.ran=1"> &amp;"#),
        "{text}"
    );
    assert!(text.contains("<img src=x onerror=window.ran=1>"), "{text}");
    let markup = browser.eval("[window.ran ?? 0, document.scripts.length, document.images.length]");
    assert_eq!(markup, json!([0, 1, 0]));

    let titles = browser.eval("[...document.querySelectorAll('#ranks a')].map(it => it.title)");
    assert_eq!(titles[4], "rank3: all_reduce: a poll of ready at ring.cu:6 from ring.cu:15");
    assert_eq!(titles[6], "rank5: all_reduce: a poll of drained at ring.cu:6 from ring.cu:11");
    browser.click("#ranks a:nth-child(7)");
    let text = browser.visible_text();
    assert!(
        text.contains("await(&drained, step);") && !text.contains("await(&ready, step);"),
        "{text}"
    );

    browser.click(&format!("{SHOWN} .site:last-child summary"));
    let site = format!("document.querySelector('{SHOWN} .site:last-child .here')");
    let row = browser.eval(&format!("{site}.checkVisibility() && {site}.innerText"));
    assert_eq!(
        row,
        "ring.cu:12\t__syncthreads();\t48\tbar.sync 0;\t00f0\tBAR.SYNC.DEFER_BLOCKING 0x0"
    );
    browser.click(&format!("{SHOWN} .site:last-child summary"));
    assert_eq!(browser.eval(&format!("{site}.checkVisibility()")), false);
    // The block's second warp is at that barrier.
    browser.click(&format!("{SHOWN} .sms a:nth-of-type(2)"));
    assert_eq!(browser.eval(&format!("{site}.checkVisibility()")), true);

    let colours = ["light", "dark"].map(|scheme| {
        let features = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        browser.call("Emulation.setEmulatedMedia", features);
        browser.eval("getComputedStyle(document.body).backgroundColor")
    });
    assert_eq!(colours, ["rgb(255, 255, 255)", "rgb(18, 21, 26)"]);
    assert_eq!(browser.events("Network.requestWillBeSent").len(), 1, "only the page itself");

    // An address is a stranger's text too.
    browser.enter("#<img src=y onerror=window.ran=1>");
    assert!(browser.visible_text().contains("no rank or group “<img src=y onerror=window.ran=1>”"));
    assert_eq!(browser.eval("[window.ran ?? 0, document.images.length]"), json!([0, 0]));
    browser.assert_no_errors();
}

#[test]
#[ignore = "needs chromium"]
fn in_chromium_buttons_copy_the_report_and_the_command_for_a_missing_line() {
    let job = Job::new();
    let module = scenes::load(&std::fs::read(fixture("dump/pull.sm_90.cubin")).unwrap(), 0);
    let pc = module.address_of("pull") + 0x40;
    let grid = Grid::new(&module, "pull", [1, 1, 1], [32, 1, 1]);
    job.put("core", &Dump::of(module, grid.resident(1, |_, _| Some(Thread::at(pc)))));
    // The page has the text that a pipe gets.
    let mut command = job.0.command(&["hang", "--no-tools", "core", "--html", "hang.html"]);
    let printed = Run::of(command.env_remove("COLUMNS"), b"").exits(0).stdout;
    let mut browser = Browser::start();
    browser.open(&job.0.path("hang.html"));

    assert_eq!(browser.copy_with("header button"), printed);

    let command = browser.copy_with(".site .command button");
    assert!(command.contains("--rebuild") && command.contains("nvcc"), "{command}");
    assert!(printed.contains(&command) && !command.contains("  "), "{command}");
    let after_chain = browser.each(".site .chain", "it.innerText + it.nextSibling.innerText");
    let after_chain = text(&after_chain[0]);
    assert!(after_chain.contains("no line") && after_chain.contains(&command), "{after_chain}");
    browser.assert_no_errors();
}

#[test]
fn what_the_page_leaves_out_is_counted() {
    let job = Job::new();
    let mut summary = edits::polling(&job);
    let times = |value: &Value, count| Value::from(vec![value.clone(); count]);
    summary["findings"] = times(&summary["findings"][0], 19);
    summary["devices"] = times(&summary["devices"][0], 18);
    summary["sites"][0]["callers"] = times(&summary["sites"][1]["location"], 9);
    let more_sites = vec![summary["sites"][2].clone(); 37];
    summary["sites"].as_array_mut().unwrap().extend(more_sites);
    let error = |rank| json!({"label": format!("rank{rank}"), "error": "it is cut short"});
    let errors = Vec::from_iter((1..=25).map(error));
    let report = json!({"schema": 1, "snapshots": [summary], "unreadable": errors});
    job.0.write("all.json", report.to_string());
    job.hang(&["all.json", "--html", "hang.html"]).exits(0);
    let page = std::fs::read_to_string(job.0.path("hang.html")).unwrap();
    for rest in
        ["5 more errors", "3 more findings", "2 more devices", "4 more sites", "1 more caller"]
    {
        assert!(page.contains(&format!("And {rest}, which --json lists.")), "no {rest} in {page}");
    }
}

#[test]
fn the_page_stays_small_at_10000_ranks() {
    let job = Job::of(0..3, |rank| [USUAL, Scene::Waits(BROADCAST), Scene::Idle][rank as usize]);
    let mut report = job.report(&["dumps"]);
    let texts = [0, 1, 2].map(|rank| {
        let summary = &mut report["snapshots"][rank];
        summary["label"] = "LABEL".into();
        // Only a group's first member is shown, and these need not take long to read.
        let whole = summary.to_string();
        summary["sites"].as_array_mut().unwrap().truncate(1);
        if let Some(context) = summary.pointer_mut("/sites/0/location/context") {
            *context = json!([]);
        }
        [summary.to_string(), whole]
    });
    // Groups that alternate, as tensor-parallel ones do, make the longest ranges.
    let one = |rank: usize| {
        let text = &texts[if rank == 7777 { 2 } else { rank % 2 }][usize::from(rank < 2)];
        text.replace("LABEL", &format!("rank{rank}"))
    };
    let all: Vec<String> = (0..10_000).map(one).collect();
    job.0.write("all.json", format!(r#"{{"schema":1,"snapshots":[{}]}}"#, all.join(",")));
    let run =
        job.hang(&["all.json", "--html", "hang.html"]).exits(0).prints("cause: rank7777 has no");
    assert!(run.stdout.lines().count() < 80, "{}", run.stdout);
    let size = job.0.path("hang.html").metadata().unwrap().len();
    assert!(size < 72 << 10, "{size} bytes");
}

#[test]
fn the_page_replaces_only_a_page_and_its_failure_does_not_cost_the_report() {
    let job = Job::of(0..2, |_| USUAL);
    let run = job.hang(&["--html", "dumps/rank0.nvcudmp", "dumps/rank1.nvcudmp"]);
    run.exits(2).warns("would overwrite dumps/rank0.nvcudmp");
    assert!(std::fs::read(job.0.path("dumps/rank0.nvcudmp")).unwrap() == USUAL.dump(0).bytes());
    for _ in 0..2 {
        job.hang(&["dumps", "--html", "dumps/hang.html"]).exits(0).prints("2 snapshots");
    }
    job.hang(&["dumps", "--html", "no/hang.html"])
        .exits(2)
        .warns("no/hang.html")
        .prints("2 snapshots");
}

/// A cycle whose blocks are at different stages, and one of whose releasers has markup in its line.
fn write_cycle_page(job: &Job, kind: &str) -> String {
    let mut summary = edits::blaming(&edits::cycle(job), kind, &[0, 2]);
    let mut gone = summary["sites"][0]["released_by"][0].clone();
    (gone["threads"], gone["site"]) = (json!("exited"), Value::Null);
    gone["location"]["source"]["frames"][0]["text"] = json!(MARKUP_NAME);
    let entry = |blocks, index: u64| json!({"blocks": blocks, "address": edits::hex(0x400 + 8 * index), "stage": {"index": index, "of": 4}, "mbarrier": edits::mbarrier(1, 512)});
    let site = &mut summary["sites"][0];
    site["awaits_by_block"] = json!([entry("0-2", 2), entry("3", 0)]);
    site["initialized_at"] = site["location"].clone();
    site["released_by"].as_array_mut().unwrap().push(gone);
    summary["sites"][1]["awaits"] = json!({"value": "0x6", "needs": edits::needs("ge", 8)});
    summary["sites"][1]["released_by"] = json!([]);
    job.write_ranks("one.json", [summary]);
    job.hang(&["one.json", "--html", "hang.html"]).exits(0);
    std::fs::read_to_string(job.0.path("hang.html")).unwrap()
}

#[test]
fn a_site_shows_what_it_awaits_and_links_to_where_its_releasers_wait() {
    let job = Job::new();
    for kind in ["wait_cycle", "exited_without_arriving", "stuck_lanes"] {
        let page = write_cycle_page(&job, kind);
        for part in [
            &format!(">Possible cause:</b> It is <code>{kind}</code>."),
            "<td>3</td><td>0x400</td><td>stage 0 of 4, 8 of 9 arrivals, 512 bytes pending</td>",
            "Awaited: holds 6, needs at least 8.",
            "Its count was given at <code class=\"at\">ring.cu:6",
            r##"<a href="#group-0/site-2">lies beyond the wait on an mbarrier at ring.cu:16</a>"##,
            r#"id="group-0/site-2""#,
            r#"&lt;/script&gt;</code> <span class="faint">(+0x200)</span>, which no live thread can"#,
            "No code in the snapshot can end this wait.",
        ] {
            assert!(page.contains(part), "no {part} in {page}");
        }
        assert_eq!(page.matches("<script").count(), 1);
    }
}

#[test]
#[ignore = "needs chromium"]
fn in_chromium_a_releasers_link_opens_its_site() {
    let job = Job::new();
    write_cycle_page(&job, "wait_cycle");
    let mut browser = Browser::start();
    browser.open(&job.0.path("hang.html"));
    let is_open = "document.getElementById('group-0/site-2').open";
    assert_eq!(browser.eval(is_open), false);
    browser.click(".site .releasers a");
    assert_eq!(browser.eval(&format!("[{is_open}, window.ran ?? 0]")), json!([true, 0]));

    // In a narrow window, the words wrap and the addresses don't.
    browser.step(-1);
    browser.resize(400);
    assert_eq!(browser.each(".targets :is(th, td:nth-child(2))", ROWS), json!([1, 1, 1, 1, 1]));
}
