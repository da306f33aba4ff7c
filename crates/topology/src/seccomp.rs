//! Whether a system call may be fatal.

use crate::text::{self, Text};

/// How many seccomp filters the calling thread is under. Before Linux 5.9, several count as one.
///
/// A filter may kill for a call instead of refusing it, and nothing tells beforehand. So a library
/// should make a call that it can do without only under filters that have let it pass before.
pub fn seccomp_filters() -> u64 {
    let Ok(Some(status)) = Text::open("/proc/thread-self/status".into()) else { return 0 };
    let field = |key| status.field(key, text::number).ok().flatten();
    field("Seccomp_filters").or_else(|| Some(field("Seccomp")?.min(1))).unwrap_or(0)
}
