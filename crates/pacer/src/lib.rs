#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod allowance;
mod checkpoint;
mod pacer;
mod settings;

pub use allowance::{Allowance, Findings};
pub use checkpoint::checkpoint_pause;
pub use pacer::{Observation, Pacer, Plan};
pub use settings::{Settings, SettingsError};
