//! What a task needs in place of blocking: threads that block for it, their answers, and a clock.

mod answer;
mod helpers;

pub(crate) use answer::{Answer, Reply, question};
pub(crate) use helpers::Helpers;
