//! Headless Chromium, driven through the DevTools protocol on a pair of pipes.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

/// Only so that a broken browser fails the test and does not hang it.
const PATIENCE: Duration = Duration::from_secs(300);
const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
    --disable-background-networking --disable-component-update --remote-debugging-pipe";

/// For [`Browser::each`]: the rows that an element's text takes.
pub const ROWS: &str = "(range => (range.selectNodeContents(it),
    new Set([...range.getClientRects()].map(box => box.y)).size))(new Range())";

pub struct Browser {
    child: Child,
    messages: Receiver<Value>,
    session: Option<Value>,
    last_id: u64,
    events: Vec<Value>,
    _profile: TempDir,
}

impl Browser {
    pub fn start() -> Self {
        let profile = tempfile::tempdir().unwrap();
        let mut command = Command::new("sh");
        // Chromium reads commands from descriptor 3 and answers on 4.
        command.args(["-c", r#"exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null"#, "sh"]);
        command.args(FLAGS.split(' ')).arg(format!("--user-data-dir={}", profile.path().display()));
        // It does not start as root with its sandbox on.
        command.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().unwrap();
        let (output, (sender, messages)) = (child.stdout.take().unwrap(), channel());
        std::thread::spawn(move || {
            let mut texts = BufReader::new(output).split(0).map_while(Result::ok);
            texts.try_for_each(|text| sender.send(serde_json::from_slice(&text).unwrap()))
        });
        let mut browser =
            Self { child, messages, session: None, last_id: 0, events: vec![], _profile: profile };
        browser.new_tab();
        browser
    }

    /// Later calls go to the new tab, whose window is 1280 by 800.
    pub fn new_tab(&mut self) {
        self.session = None;
        let target = self.call("Target.createTarget", json!({"url": "about:blank"}));
        let attach = json!({"targetId": target["targetId"], "flatten": true});
        self.session = Some(self.call("Target.attachToTarget", attach)["sessionId"].take());
        for domain in ["Page", "Runtime", "Network", "Log"] {
            self.call(&format!("{domain}.enable"), json!({}));
        }
        self.call("Emulation.setFocusEmulationEnabled", json!({"enabled": true}));
        self.resize(1280);
    }

    pub fn resize(&mut self, width: u32) {
        let size = json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", size);
    }

    fn receive(&mut self) -> Value {
        self.messages.recv_timeout(PATIENCE).expect("chromium is installed, and answers")
    }

    pub fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.last_id += 1;
        let mut request = json!({"id": self.last_id, "method": method, "params": parameters});
        if let Some(session) = &self.session {
            request["sessionId"] = session.clone();
        }
        self.child
            .stdin
            .as_ref()
            .unwrap()
            .write_all(format!("{request}\0").as_bytes())
            .expect("chromium runs");
        loop {
            let mut message = self.receive();
            if message["id"] == self.last_id {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            }
            self.events.push(message);
        }
    }

    pub fn open(&mut self, file: &Path) {
        self.open_at(file, "");
    }

    /// With a fragment such as `#rank3`. Within the tab's own file, that is [`Self::enter`].
    pub fn open_at(&mut self, file: &Path, fragment: &str) {
        self.events.clear();
        self.call("Page.navigate", json!({"url": format!("file://{}{fragment}", file.display())}));
        while self.eval("location.protocol + document.readyState") != "file:complete" {
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    pub fn reload(&mut self) {
        self.events.clear();
        self.call("Page.reload", json!({}));
        while self.events("Page.loadEventFired").is_empty() {
            let event = self.receive();
            self.events.push(event);
        }
    }

    /// As if the address bar's fragment were changed.
    pub fn enter(&mut self, fragment: &str) {
        let url = self.eval(&format!("new URL({}, location).href", json!(fragment)));
        self.change_fragment("Page.navigate", json!({"url": url}));
    }

    /// Back for -1, and Forward for 1.
    pub fn step(&mut self, by: isize) {
        let history = self.call("Page.getNavigationHistory", json!({}));
        let now = usize::try_from(history["currentIndex"].as_u64().unwrap()).unwrap();
        let entry = &history["entries"][now.checked_add_signed(by).unwrap()];
        self.change_fragment("Page.navigateToHistoryEntry", json!({"entryId": entry["id"]}));
    }

    fn change_fragment(&mut self, method: &str, parameters: Value) {
        self.eval(
            "window.changed = new Promise(done => addEventListener('hashchange', () => done())); 0",
        );
        self.call(method, parameters);
        self.eval("changed");
    }

    /// The value of some JavaScript, or of its promise.
    pub fn eval(&mut self, expression: &str) -> Value {
        let parameters =
            json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        let mut outcome = self.call("Runtime.evaluate", parameters);
        assert!(outcome["exceptionDetails"].is_null(), "{expression}: {outcome}");
        outcome["result"]["value"].take()
    }

    /// What a reader sees: hidden and folded parts are left out.
    pub fn visible_text(&mut self) -> String {
        self.eval("document.body.innerText").as_str().unwrap().to_owned()
    }

    /// With the mouse, in the middle of the first element that `selector` finds.
    pub fn click(&mut self, selector: &str) {
        let middle = self.eval(&format!(
            "{{ const it = document.querySelector({}); it.scrollIntoView({{block: 'center'}});
                const box = it.getBoundingClientRect(); [box.x + box.width / 2, box.y + box.height / 2] }}",
            json!(selector)
        ));
        for kind in ["mousePressed", "mouseReleased"] {
            let event = json!({"type": kind, "x": middle[0], "y": middle[1], "button": "left", "clickCount": 1});
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    /// A key by its name, such as `Tab` or `ArrowDown`.
    pub fn press(&mut self, key: &str) {
        let (code, text) = match key {
            "Tab" => (9, ""),
            "Enter" => (13, "\r"),
            _ => (0, ""),
        };
        for kind in ["keyDown", "keyUp"] {
            let event =
                json!({"type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text});
            self.call("Input.dispatchKeyEvent", event);
        }
    }

    /// Of each element that `selector` finds, `property`: JavaScript in terms of `it`.
    pub fn each(&mut self, selector: &str, property: &str) -> Value {
        let selector = json!(selector);
        self.eval(&format!("[...document.querySelectorAll({selector})].map(it => ({property}))"))
    }

    /// Clicks a button, and gives what that puts on the clipboard.
    pub fn copy_with(&mut self, button: &str) -> String {
        let permissions = json!({"permissions": ["clipboardReadWrite", "clipboardSanitizedWrite"]});
        self.call("Browser.grantPermissions", permissions);
        self.eval("navigator.clipboard.writeText('')");
        self.click(button);
        let copied = "(async () => { for (let text; ; ) if (text = await navigator.clipboard.readText()) return text })()";
        self.eval(copied).as_str().unwrap().to_owned()
    }

    pub fn assert_no_errors(&self) {
        for trouble in ["Runtime.exceptionThrown", "Log.entryAdded"] {
            assert_eq!(self.events(trouble), [] as [&Value; 0]);
        }
    }

    /// The parameters of each such event since the page was opened.
    pub fn events(&self, method: &str) -> Vec<&Value> {
        self.events.iter().filter(|it| it["method"] == method).map(|it| &it["params"]).collect()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Chromium shuts down, with its helpers, when its pipe is closed.
        drop(self.child.stdin.take());
        while self.messages.recv_timeout(Duration::from_secs(20)).is_ok() {}
        self.child.kill().ok();
        self.child.wait().ok();
    }
}
