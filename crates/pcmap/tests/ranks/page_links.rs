//! The page's addresses: each choice changes the address, and each address gives one view.

use serde_json::{Value, json};

use crate::browser::Browser;
use crate::scenes::{BROADCAST, Scene, USUAL};
use crate::{Job, text};

/// What a reader has before them. A site counts only if its first row is in the window, uncovered.
const VIEW: &str = "{
    const all = selector => [...document.querySelectorAll(selector)].filter(it => it.checkVisibility());
    const isInView = it => {
        const box = it.getBoundingClientRect();
        return it.contains(document.elementFromPoint(box.x + 40, box.y + box.height / 2));
    };
    const name = it => it.title.split(':')[0];
    ({
        address: location.hash,
        group: all('section h2').map(it => it.innerText).join(),
        rank: all('#ranks [aria-current]').map(name).join(),
        warp: all('.sms [aria-current]').map(name).join(),
        open: all('.site[open] .wait').map(it => it.innerText).join(),
        is_in_view: all('.site[open] > summary, #notice').some(isInView),
        notice: all('#notice').map(it => it.firstChild.data.trim()).join(),
    })
}";
const MOST: &str = "rank[0-4,6-8,10-15], as seen in rank0";
const POLL: &str = "a poll of ready";

/// One test, since starting Chromium costs more than any of its parts.
#[test]
#[ignore = "needs chromium"]
fn in_chromium_links_clicks_and_keys_agree() {
    // rank5 is odd, and rank9 is missing. Each block has three warps.
    let job = Job::new();
    for rank in (0..16).filter(|&rank| rank != 9) {
        let scene = if rank == 5 { Scene::Waits(BROADCAST) } else { USUAL };
        job.put(&format!("dumps/rank{rank}.nvcudmp"), &scene.dump(2 + 6 * rank));
    }
    job.hang(&["dumps", "--html", "hang.html"]).exits(0);
    let mut browser = Browser::start();
    for part in [
        the_maps_work_by_keyboard_and_show_every_site,
        each_choice_has_an_address_that_gives_the_same_view,
        an_address_that_the_page_lacks_says_so_and_shows_nothing_in_its_place,
    ] {
        browser.open(&job.0.path("hang.html"));
        part(&job, &mut browser);
    }
}

fn view(address: &str, [group, rank, open, warp]: [&str; 4]) -> Value {
    json!({"address": address, "group": group, "rank": rank, "warp": warp, "open": open, "is_in_view": true, "notice": ""})
}

fn each_choice_has_an_address_that_gives_the_same_view(job: &Job, browser: &mut Browser) {
    const WARP: &str = "SM 0, warp slot 2";
    let start = browser.eval(VIEW);
    assert_eq!((text(&start["group"]), text(&start["address"])), ("rank5", ""));

    let choices = [
        ("#ranks :nth-child(13)", view("#rank12", [MOST, "rank12", POLL, ""])),
        (
            "#group-1 .site:nth-of-type(2) summary",
            view("#rank12/site-1", [MOST, "rank12", "the rest of their warp", ""]),
        ),
        (
            "#group-1 .sms a:nth-of-type(3)",
            view("#rank12/site-2/warp-0.0.2", [MOST, "rank12", "barrier 0", WARP]),
        ),
        ("#group-1 a.node", view("#rank12/site-0", [MOST, "rank12", POLL, ""])),
        ("nav a", view("#group-0", ["rank5", "", POLL, ""])),
        ("#group-0 .legend a:last-child", view("#group-0/site-2", ["rank5", "", "barrier 0", ""])),
    ];
    for (selector, expected) in &choices {
        browser.click(selector);
        assert_eq!(browser.eval(VIEW), *expected, "a click on {selector}");
    }
    let views = || choices.iter().map(|(_, view)| view);
    for expected in views().rev().skip(1).chain([&start]) {
        browser.step(-1);
        assert_eq!(browser.eval(VIEW), *expected, "Back");
    }
    browser.step(1);
    assert_eq!(browser.eval(VIEW), choices[0].1, "Forward");
    assert!(browser.visible_text().contains("warps below are those of rank0."));
    for expected in views().rev() {
        browser.enter(text(&expected["address"]));
        assert_eq!(browser.eval(VIEW), *expected, "the same tab");
    }
    for expected in [&choices[0].1, &choices[2].1, &choices[5].1] {
        browser.new_tab();
        browser.open_at(&job.0.path("hang.html"), text(&expected["address"]));
        assert_eq!(browser.eval(VIEW), *expected, "a new tab");
        browser.reload();
        assert_eq!(browser.eval(VIEW), *expected, "reload");
    }

    browser.click("#group-0 .site[open] summary");
    browser.reload();
    let closed = browser.eval(VIEW);
    assert_eq!((text(&closed["address"]), text(&closed["open"])), ("#group-0/site-none", ""));
    browser.assert_no_errors();
}

fn an_address_that_the_page_lacks_says_so_and_shows_nothing_in_its_place(
    job: &Job,
    browser: &mut Browser,
) {
    let lacking = [
        ("#rank99", ["", "", "", ""], "This page has no rank or group “rank99”."),
        ("#group-2/site-0", ["", "", "", ""], "This page has no rank or group “group-2”."),
        ("#%zz", ["", "", "", ""], "This page has no rank or group “%zz”."),
        ("#rank9", ["", "rank9", "", ""], "rank9 has no snapshot."),
        ("#rank3/site-3", [MOST, "rank3", "", ""], "The page has no site 3 for this group."),
        ("#rank3/site-0/warp-0.7.0", [MOST, "rank3", POLL, ""], "This group has no warp 0.7.0."),
    ];
    let lacking = lacking.map(|(address, shown, notice)| {
        let mut expected = view(address, shown);
        expected["notice"] = notice.into();
        expected
    });
    for expected in &lacking {
        browser.enter(text(&expected["address"]));
        assert_eq!(browser.eval(VIEW), *expected);
    }
    browser.assert_no_errors();
    browser.new_tab();
    browser.open_at(&job.0.path("hang.html"), "#rank99");
    assert_eq!(browser.eval(VIEW), lacking[0]);
    browser.click("#notice a");
    assert_eq!(browser.eval(VIEW)["group"], "rank5");

    // Labels that an address must escape, that read as another address, or that two ranks have.
    let [usual, odd] = ["rank0", "rank5"]
        .map(|rank| job.report(&[&format!("dumps/{rank}.nvcudmp")])["snapshots"][0].take());
    let labels = ["a/site-1", "group-0", "n 7#é%41", "r08", "r09", "r10", "twice", "twice"];
    let labelled = labels.iter().enumerate().map(|(index, label)| {
        let mut summary = if index == 7 { odd.clone() } else { usual.clone() };
        summary["label"] = (*label).into();
        summary
    });
    let report = json!({"schema": 1, "snapshots": Vec::from_iter(labelled)});
    job.0.write("labels.json", report.to_string());
    job.hang(&["labels.json", "--html", "labels.html"]).exits(0);
    browser.open(&job.0.path("labels.html"));
    let addresses = browser.each("#ranks a", "it.hash");
    for (index, label) in labels.iter().enumerate() {
        browser.enter(text(&addresses[index]));
        let marked = browser.each("#ranks a", "it.hasAttribute('aria-current')");
        assert_eq!(marked, json!(Vec::from_iter((0..8).map(|it| it == index))), "{label}");
        assert_eq!(browser.eval(VIEW)["rank"], *label);
    }
}

fn the_maps_work_by_keyboard_and_show_every_site(_: &Job, browser: &mut Browser) {
    const FOCUS: &str = "document.activeElement.title.split(':')[0]";
    // The button, the finding's link, and then the map at its odd rank.
    ["Tab", "Tab", "Tab"].into_iter().for_each(|key| browser.press(key));
    assert_eq!(browser.eval(FOCUS), "rank5");
    ["End", "ArrowLeft", "ArrowLeft", "ArrowRight"].into_iter().for_each(|key| browser.press(key));
    assert!(browser.visible_text().contains("rank14: all_reduce: a poll of ready"));
    browser.press("Enter");
    assert_eq!(browser.eval(VIEW), view("#rank14", [MOST, "rank14", POLL, ""]));
    browser.resize(400);
    browser.press("Tab");
    assert_eq!(browser.eval("document.activeElement.hash"), "#group-0", "the map is one stop");
    browser.resize(1280);

    browser.eval("document.querySelector('#group-1 .legend a:last-child').focus()");
    ["Tab", "ArrowRight", "Enter"].into_iter().for_each(|key| browser.press(key));
    let expected = [MOST, "rank14", "barrier 0", "SM 0, warp slot 1"];
    assert_eq!(browser.eval(VIEW), view("#rank14/site-2/warp-0.0.1", expected));

    // Thread 0 polls, and the other lanes of its warp are a site of their own.
    let colours = browser.each("#group-1 .site .badge", "getComputedStyle(it).backgroundColor");
    let cells = browser.each("#group-1 .sms a", "getComputedStyle(it).background");
    let has = |cell: usize| [0, 1, 2].map(|site| text(&cells[cell]).contains(text(&colours[site])));
    assert_eq!([has(0), has(1)], [[true, true, false], [false, false, true]]);
    browser.assert_no_errors();
}
