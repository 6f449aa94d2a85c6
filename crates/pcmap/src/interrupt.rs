//! Ctrl-C takes NVIDIA's tools and our temporary folders with it.

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

/// For commands that have no use of their own for these signals.
pub fn clean_up_on_signals() {
    let handled = [SIGINT, SIGTERM, SIGHUP].into_iter().filter(|&signal| !is_ignored(signal));
    let Ok(mut signals) = Signals::new(handled) else { return };
    std::thread::spawn(move || {
        if let Some(signal) = signals.forever().next() {
            pcmap_core::internal::cleanup::before_exit();
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    });
}

/// As under `nohup`, whose choice a handler would undo.
pub fn is_ignored(signal: i32) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status
        .lines()
        .find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_some_and(|mask| mask >> (signal - 1) & 1 == 1)
}
