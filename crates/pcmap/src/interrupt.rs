//! Ctrl-C takes NVIDIA's tools and our temporary folders with it.

use procfs_core::FromRead;
use procfs_core::process::Stat;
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

/// Whether we were started with it ignored, as under `nohup`. A handler would undo that.
pub fn is_ignored(signal: i32) -> bool {
    Stat::from_file("/proc/self/stat").is_ok_and(|stat| stat.sigignore >> (signal - 1) & 1 == 1)
}
