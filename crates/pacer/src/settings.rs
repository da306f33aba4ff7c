//! A background writer's settings.

use std::time::Duration;

const MAX_DELAY: Duration = Duration::from_secs(3600);
const MAX_MULTIPLIER: f64 = 100.0;
const IDLE_DELAYS: u32 = 50;

/// How often a background writer runs, how far ahead it cleans and how much it may write.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    delay: Duration,
    multiplier: f64,
    writes_per_second: u64,
}

/// A setting that is out of range.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum SettingsError {
    /// The delay is zero or too long.
    #[error("the writer's delay must be above zero and at most {MAX_DELAY:?}, not {0:?}")]
    Delay(Duration),
    /// The multiplier is negative, too large or not a number.
    #[error("the writer's multiplier must be from 0 to {MAX_MULTIPLIER}, not {0}")]
    Multiplier(f64),
    /// The write limit is zero.
    #[error("the writer's limit must be at least one page a second")]
    NoWrites,
}

impl Default for Settings {
    /// A delay of 200 ms, a multiplier of 2, and 250,000 writes a second: 2 GB/s of 8 KiB pages.
    fn default() -> Self {
        Self { delay: Duration::from_millis(200), multiplier: 2.0, writes_per_second: 250_000 }
    }
}

impl Settings {
    /// Checks and combines the three settings.
    pub fn new(
        delay: Duration,
        multiplier: f64,
        writes_per_second: u64,
    ) -> Result<Self, SettingsError> {
        if delay.is_zero() || delay > MAX_DELAY {
            Err(SettingsError::Delay(delay))
        } else if !(0.0..=MAX_MULTIPLIER).contains(&multiplier) {
            Err(SettingsError::Multiplier(multiplier))
        } else if writes_per_second == 0 {
            Err(SettingsError::NoWrites)
        } else {
            Ok(Self { delay, multiplier, writes_per_second })
        }
    }

    /// The sleep between rounds, unless the writer is woken early.
    pub fn delay(&self) -> Duration {
        self.delay
    }

    /// The sleep when every partition [is idle](crate::Pacer::is_idle): 50 delays.
    pub fn idle_delay(&self) -> Duration {
        self.delay * IDLE_DELAYS
    }

    /// How many delays' worth of allocations the writer keeps ready.
    pub fn multiplier(&self) -> f64 {
        self.multiplier
    }

    /// The most pages that one writer writes in a second, over all its partitions.
    pub fn writes_per_second(&self) -> u64 {
        self.writes_per_second
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_out_of_range_are_refused() {
        let second = Duration::from_secs(1);
        for delay in [Duration::ZERO, Duration::MAX] {
            assert_eq!(Settings::new(delay, 2.0, 1), Err(SettingsError::Delay(delay)));
        }
        for multiplier in [-1.0, 101.0, f64::NAN, f64::INFINITY] {
            assert!(matches!(
                Settings::new(second, multiplier, 1),
                Err(SettingsError::Multiplier(_))
            ));
        }
        assert_eq!(Settings::new(second, 2.0, 0), Err(SettingsError::NoWrites));
        assert!(Settings::new(MAX_DELAY, 0.0, u64::MAX).is_ok());
    }
}
