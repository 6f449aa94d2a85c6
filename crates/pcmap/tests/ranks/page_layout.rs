//! How the page lies in a narrow window and a wide one, and with thousands of ranks.

use pcmap_testkit::dump::{Dump, Grid, Thread};
use pcmap_testkit::{Toolkit, oracle};
use serde_json::{Value, json};

use crate::browser::{Browser, ROWS};
use crate::scenes::{self, BROADCAST, Scene, USUAL};
use crate::{Job, list, text};

const SIDEWAYS: &str =
    "document.documentElement.scrollWidth - document.documentElement.clientWidth";
/// The text of what is cut off, or lies beyond the window.
const CUT: &str = "[...document.querySelectorAll('td, .node p, .finding p, nav span')]
    .filter(it => it.scrollWidth > it.clientWidth + 1 || it.getBoundingClientRect().right > innerWidth)
    .map(it => it.innerText)";

#[test]
#[ignore = "needs a CUDA toolkit and chromium"]
fn in_chromium_a_wait_in_a_library_reads_at_400_px_and_is_whole_at_any_width() {
    const LINE: &str = "barrier.arrive_and_wait(); // the wait that the page blames";
    let (job, toolkit) = (Job::new(), Toolkit::newest());
    let flags = ["-cubin", "-lineinfo", "-arch=sm_90"];
    let cubin =
        toolkit.build(&["tests/kernels/ranks/library_wait.cu"], &flags, "library_wait.cubin");
    let kernel = oracle::sass(&toolkit, &cubin).remove(0);
    assert!(kernel.name.len() > 200, "{}", kernel.name);
    let wait =
        kernel.instructions.iter().find(|it| it.opcode() == "SYNCS" && it.text.contains("TRYWAIT"));
    let module = scenes::load(&std::fs::read(cubin).unwrap(), 0);
    let pc = module.address_of(&kernel.name) + wait.unwrap().offset;
    let grid = Grid::new(&module, &kernel.name, [1, 1, 1], [64, 1, 1]);
    let label = "a_label_with_no_place_to_break_".repeat(4);
    job.put(&label, &Dump::of(module, grid.resident(1, |_, _| Some(Thread::at(pc)))));
    job.hang(&[&label, "--html", "hang.html"]).exits(0);

    let mut browser = Browser::start();
    browser.open(&job.0.path("hang.html"));
    browser.click("#text summary");
    assert!(!list(&browser.each(".chain .library", "0")).is_empty());
    for (width, most_rows) in [(400, 2), (800, 1), (1280, 2)] {
        browser.resize(width);
        assert_eq!((browser.eval(SIDEWAYS), browser.eval(CUT)), (json!(0), json!([])), "{width}");
        let blamed = ".chain .lead td:last-child, .here td.source:not(.at)";
        assert_eq!(browser.each(blamed, "it.innerText"), json!([LINE, LINE]));
        for rows in list(&browser.each(blamed, ROWS)) {
            assert!((1..=most_rows).contains(&rows.as_u64().unwrap()), "{rows} rows at {width}");
        }
    }
}

#[test]
#[ignore = "needs chromium"]
fn in_chromium_odd_and_missing_ranks_stand_out_among_4096_and_each_has_a_link() {
    let job = Job::of(0..2, |rank| [USUAL, Scene::Waits(BROADCAST)][rank as usize]);
    let mut report = job.report(&["dumps"]);
    let texts = [0, 1].map(|rank| {
        let summary = &mut report["snapshots"][rank];
        // So that they need not take long to read.
        summary["sites"].as_array_mut().unwrap().truncate(1);
        summary["sites"][0]["location"]["context"] = json!([]);
        summary["devices"] = json!([]);
        summary["label"] = "LABEL".into();
        summary.to_string()
    });
    // With process ids, the labels follow no pattern.
    let label =
        |rank: usize| format!("node{}-rank{rank}.{}", rank / 8, 10_000 + rank * 7919 % 80_000);
    let one = |rank| texts[usize::from(rank == 2222)].replace("LABEL", &label(rank));
    let all = Vec::from_iter((0..4096).filter(|&rank| rank != 300).map(one));
    job.0.write("all.json", format!(r#"{{"schema":1,"snapshots":[{}]}}"#, all.join(",")));
    job.hang(&["all.json", "--html", "hang.html"]).exits(0);
    let size = job.0.path("hang.html").metadata().unwrap().len();
    assert!(size < 144 << 10, "{size} bytes");

    let mut browser = Browser::start();
    browser.open_at(&job.0.path("hang.html"), &format!("#{}", label(4000)));
    let name = "it.title.split(':')[0]";
    assert_eq!(browser.each("#ranks [aria-current]", name), json!([label(4000)]));
    assert_eq!(browser.each("#ranks .odd", name), json!([label(2222)]));
    assert_eq!(browser.each("#ranks .missing:nth-child(301)", name), json!(["rank300"]));
    for width in [400, 1280] {
        browser.resize(width);
        assert_eq!((browser.eval(SIDEWAYS), browser.eval(CUT)), (json!(0), json!([])), "{width}");
        let mark = |browser: &mut Browser, class: &str| -> Value {
            let style = "(({width, rotate, backgroundImage}) => [parseFloat(width) >= 12, rotate, backgroundImage])";
            let property = format!("{style}(getComputedStyle(it, '::before'))");
            browser.each(&format!("#ranks .{class}"), &property)[0].take()
        };
        assert_eq!(mark(&mut browser, "odd"), json!([true, "45deg", "none"]));
        let missing = mark(&mut browser, "missing");
        assert_eq!((&missing[0], text(&missing[1])), (&json!(true), "none"));
        assert!(text(&missing[2]).contains("gradient"), "{missing}");
    }
    browser.eval("document.querySelector('#ranks a').focus()");
    browser.press("ArrowDown");
    assert_eq!(browser.each("#ranks :focus", name), json!([label(128)]));
    browser.assert_no_errors();
}
