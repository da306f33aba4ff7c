//! Long work that leaves the CPUs to others when they are all busy.

use std::time::Duration;
use std::{fs, thread};

/// Slows the calling thread down while it competes for a CPU, and costs it nothing otherwise.
///
/// The scheduler gives a thread an even share beside another. Between the steps of its work, this
/// sleeps for twice as long as it was kept waiting, which leaves the other three quarters.
#[derive(Debug)]
pub struct Courtesy {
    last: Option<Times>,
}

/// How long a thread has run, and how long it has waited to.
type Times = (Duration, Duration);

impl Courtesy {
    /// Call this as the work begins.
    pub fn begin() -> Self {
        Self { last: times() }
    }

    /// Call this between steps. It never sleeps for more than twice the time that the step ran.
    pub fn give_way(&mut self) {
        if let Some(pause) = self.last.zip(times()).map(|(before, now)| pause_after(before, now)) {
            thread::sleep(pause);
            self.last = times();
        }
    }
}

fn pause_after(before: Times, now: Times) -> Duration {
    2 * now.0.saturating_sub(before.0).min(now.1.saturating_sub(before.1))
}

/// `None` if the kernel keeps no such statistics.
fn times() -> Option<Times> {
    parse(&fs::read_to_string("/proc/thread-self/schedstat").ok()?)
}

fn parse(schedstat: &str) -> Option<Times> {
    let mut fields = schedstat.split(' ').map(|field| field.parse().ok().map(Duration::from_nanos));
    fields.next()?.zip(fields.next()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pause_follows_the_wait_up_to_the_time_that_was_run() {
        let pause =
            |now| pause_after(parse("1000 500 7\n").unwrap(), parse(now).unwrap()).as_nanos();
        assert_eq!(["2000 500 7\n", "2000 800 8\n", "2000 90000 9\n"].map(pause), [0, 600, 2000]);
    }
}
