//! Ctrl-C, and the other signals that ask a program to end.
//!
//! A thread waits for them, removes the scratch files and ends the process by the same signal. So
//! no command has to poll, and one that is stuck in a read stops as promptly as any other.

use std::thread;

use anyhow::{Context, Result};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use crate::output::{self, scratch};

pub(crate) fn watch() -> Result<()> {
    // A write past `ulimit -f` then fails like any other, instead of ending the process.
    signal_hook::flag::register(SIGXFSZ, Default::default()).context("cannot handle signals")?;
    // Under `nohup` a hang-up stays ignored.
    let hang_up = (!is_ignored(SIGHUP)).then_some(SIGHUP);
    let mut signals = Signals::new([SIGINT, SIGTERM].into_iter().chain(hang_up))
        .context("cannot listen for Ctrl-C")?;
    let wait = move || {
        if let Some(signal) = signals.forever().next() {
            output::note("\ninterrupted");
            let _no_more_scratch = scratch::remove_all();
            let _ = emulate_default_handler(signal);
        }
    };
    thread::Builder::new().name("signals".into()).spawn(wait).context("cannot start a thread")?;
    Ok(())
}

fn is_ignored(signal: i32) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let mask = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    mask.is_some_and(|mask| mask >> (signal - 1) & 1 == 1)
}
