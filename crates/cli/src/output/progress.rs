//! Progress on standard error, if that is a terminal. It leaves no trace once it is dropped.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::plain;

/// A bar for work of `total` steps.
pub(crate) fn progress(doing: &str, total: u64) -> ProgressBar {
    styled(ProgressBar::new(total), "{msg} [{bar:30}] {percent}%, {eta} left", doing)
}

/// A sign of life for work of unknown length.
pub(crate) fn spinner(doing: &str) -> ProgressBar {
    let spinner = styled(ProgressBar::new_spinner(), "{msg} {spinner} {elapsed}", doing);
    if !spinner.is_hidden() {
        spinner.enable_steady_tick(Duration::from_millis(200));
    }
    spinner
}

fn styled(bar: ProgressBar, template: &str, doing: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the template is well formed");
    let style = style.progress_chars("=> ").tick_chars(r"-\|/ ");
    bar.with_style(style).with_message(plain(doing)).with_finish(ProgressFinish::AndClear)
}
