//! The page's drawing of the graph of waits, read back from where Chromium puts its lines.

use std::path::Path;

use pcmap_testkit::repo;
use serde_json::{Value, json};

use crate::browser::Browser;
use crate::{Job, edits, list, text};

/// Each arrow as "from > to", by the boxes that its two ends touch. A site goes by its number.
const ARROWS: &str = "{
    const nodes = [...document.querySelectorAll('.node')];
    const touched = (x, y) => {
        const node = nodes.find(it => {
            const box = it.getBoundingClientRect();
            return x > box.left - 3 && x < box.right && y > box.top && y < box.bottom + 3;
        });
        return node && (node.querySelector('.badge')?.innerText ?? 'cause');
    };
    const arrows = [];
    let upper;
    for (const edge of document.querySelectorAll('.edge')) {
        const box = edge.getBoundingClientRect(), is = name => edge.classList.contains(name);
        if (is('branch')) upper = { node: touched(box.left, box.top) };
        if (is('head')) upper = { node: touched(box.right, box.top), isTip: is('in-head') };
        if (!is('foot')) continue;
        const ends = [upper.node, touched(box.right, box.bottom)];
        arrows.push((upper.isTip ? ends.reverse() : ends).join(is('indirect') ? ' ... ' : ' > '));
    }
    arrows.sort()
}";

fn open(browser: &mut Browser, job: &Job, snapshot: &Path) {
    let page = job.0.path("hang.html");
    job.hang(&[snapshot.to_str().unwrap(), "--html", page.to_str().unwrap()]).exits(0);
    browser.open(&page);
}

fn arrows(browser: &mut Browser, job: &Job, summary: &Value) -> Value {
    job.write_ranks("one.json", [summary.clone()]);
    browser.resize(1280);
    open(browser, job, &job.0.path("one.json"));
    let wide = browser.eval(ARROWS);
    browser.resize(400);
    assert_eq!(browser.eval(ARROWS), wide);
    wide
}

#[test]
#[ignore = "needs chromium"]
fn in_chromium_arrows_lead_from_the_cause_to_its_victims() {
    let (job, mut browser) = (Job::new(), Browser::start());
    // Thread 0 of each block polls for blocks that can't start, and the others are behind it.
    open(&mut browser, &job, &repo("examples/spin.nvcudmp"));
    assert_eq!(browser.eval(ARROWS), json!(["0 > 1", "0 > 2", "cause > 0"]));
    let nodes = browser.each(".node", "it.innerText.replace(/\\s+/g, ' ')");
    assert_eq!(nodes[0], "Likely cause: blocks that have no room to start");
    for part in [
        "4 threads in warp 0 of 4 blocks",
        "holds 4, needs at least 4096",
        "from spin.cu:22 grid_wait(gridDim.x);",
        "waits for spin.cu:11",
    ] {
        assert!(text(&nodes[1]).contains(part), "{nodes}");
    }

    let mut cycle = edits::cycle(&job);
    let held_by = |site: usize| json!([{"location": cycle["sites"][1]["location"], "threads": "waiting", "site": site}]);
    let [by_0, by_1, by_2] = [0, 1, 2].map(held_by);
    cycle["sites"][1]["released_by"] = by_2;
    assert_eq!(arrows(&mut browser, &job, &cycle), json!(["0 > 2", "2 > 0", "2 > 1"]));

    // A wait that only its own threads could end is a cycle. A barrier's own threads are not.
    (cycle["sites"][0]["released_by"], cycle["sites"][1]["released_by"]) = (by_0, by_1);
    assert_eq!(arrows(&mut browser, &job, &cycle), json!(["0 > 0", "0 > 2"]));

    // An older summary has no releasers, and only its roles tell who is behind whom.
    let older = edits::polling(&job);
    assert_eq!(arrows(&mut browser, &job, &older), json!(["0 ... 1", "0 ... 2", "cause > 0"]));
    browser.assert_no_errors();
}

#[test]
#[ignore = "needs chromium"]
fn in_chromium_a_fault_has_its_address_and_lanes_and_does_not_look_like_a_guess() {
    const LOOK: &str = "[getComputedStyle(it).borderStyle, getComputedStyle(it).borderColor]";
    let (job, mut browser) = (Job::new(), Browser::start());
    // Threads 32 to 40 store, 128 bytes apart, but for the last: its cell is 98,765.
    open(&mut browser, &job, &repo("examples/scatter.nvcudmp"));
    assert_eq!(browser.eval("document.title"), "GPU fault: scatter");
    let access = browser.each(".graph .access", "it.innerText");
    assert_eq!(
        access[0],
        "8-byte global store at 0x7f3a72c0e680, 0xc0e680 past the pointer at +16 in argument 0, by \
         thread (40,0,0) of block (0,0,0)"
    );
    let distance = |lane: u64| match lane {
        0..8 => format!("{lane}+{:#x}", (32 + lane) * 128),
        8 => format!("8+{:#x}", 98_765 * 128),
        _ => lane.to_string(),
    };
    let lanes = browser.each(".lanes li", "it.textContent");
    assert_eq!(lanes, json!(Vec::from_iter((0..32).map(distance))));
    assert_eq!(browser.each(".at-fault", "it.title"), json!(["thread (40,0,0): 0x7f3a72c0e680"]));
    let fault = browser.each(".finding", LOOK)[0].take();

    // With no lane named, none is marked.
    let scatter = repo("examples/scatter.nvcudmp");
    let mut unsure = job.report(&[scatter.to_str().unwrap()])["snapshots"][0].take();
    for field in ["address", "thread", "block", "argument"] {
        unsure["sites"][0]["access"][field] = Value::Null;
    }
    arrows(&mut browser, &job, &unsure);
    assert!(list(&browser.each(".at-fault", "0")).is_empty());
    assert!(browser.visible_text().contains("from the lowest address, 0x7f3a72001000."));

    arrows(&mut browser, &job, &edits::cycle(&job));
    let guess = browser.each(".finding", LOOK)[0].take();
    assert_eq!([&fault[0], &guess[0]], ["solid", "dashed"]);
    assert_ne!(fault[1], guess[1]);
}
