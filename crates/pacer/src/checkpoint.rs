//! Spreading a checkpoint's writes over a time.

use std::time::Duration;

/// How long a checkpoint should pause when it has done `done` of `total` pages, `elapsed` after its start,
/// in order to finish its writes `target` after its start.
///
/// It is zero when the checkpoint is on or behind its schedule, and when nothing is left to do.
///
/// ```
/// use std::time::Duration;
///
/// let seconds = Duration::from_secs;
/// assert_eq!(numapool_pacer::checkpoint_pause(250, 1_000, seconds(5), seconds(60)), seconds(10));
/// assert_eq!(numapool_pacer::checkpoint_pause(250, 1_000, seconds(20), seconds(60)), seconds(0));
/// ```
pub fn checkpoint_pause(done: u64, total: u64, elapsed: Duration, target: Duration) -> Duration {
    if done >= total {
        return Duration::ZERO;
    }
    // target × done ÷ total, in two terms that cannot overflow.
    let (target, done, total) = (target.as_nanos(), u128::from(done), u128::from(total));
    let due = target / total * done + target % total * done / total;
    Duration::from_nanos_u128(due).saturating_sub(elapsed)
}
