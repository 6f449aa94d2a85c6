//! Compares each test's runs with an earlier build's, if `PCMAP_TEST_BASELINE` names its program.
//!
//! Runs that differ are written to `target/baseline`, and `target/baseline/runs` counts all.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::{Run, repo};

/// These act on other processes or on the cache, so they can't be run twice.
const NOT_REPEATABLE: [&str; 5] = ["cache", "capture", "daemon", "doctor", "run"];

pub fn command_like(command: &Command) -> Option<Command> {
    let baseline = std::env::var_os("PCMAP_TEST_BASELINE")?;
    let is_ours = Path::new(command.get_program()).ends_with("debug/pcmap");
    let first = command.get_args().next().and_then(OsStr::to_str)?;
    if !is_ours || NOT_REPEATABLE.contains(&first) {
        return None;
    }
    let mut earlier = Command::new(baseline);
    earlier.args(command.get_args()).current_dir(command.get_current_dir()?);
    for (name, value) in command.get_envs() {
        match value {
            Some(cache) if name == "PCMAP_CACHE_DIR" => {
                earlier.env(name, Path::new(cache).with_extension("baseline"))
            }
            Some(value) => earlier.env(name, value),
            None => earlier.env_remove(name),
        };
    }
    Some(earlier)
}

pub fn record(command: &Command, before: &Run, after: &Run) {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    let folder = repo("target/baseline");
    fs::create_dir_all(&folder).expect("it is writable");
    let test = std::thread::current().name().unwrap_or_default().replace("::", "-");
    let name = format!("{test}.{}", COUNT.fetch_add(1, Ordering::Relaxed));
    let runs = File::options().create(true).append(true).open(folder.join("runs"));
    let line = format!("{} {name}\n", if before == after { "same" } else { "differs" });
    runs.and_then(|mut runs| runs.write_all(line.as_bytes())).expect("it is writable");
    for (side, Run { code, stdout, stderr }) in [("before", before), ("after", after)] {
        if before != after {
            let text = format!("{command:?}\n{code:?}\n{stdout}\n{stderr}");
            fs::write(folder.join(format!("{name}.{side}")), text).expect("it is writable");
        }
    }
}
