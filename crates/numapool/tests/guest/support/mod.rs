//! What the tests share. Every way to start a pool or a program, or to change the kernel, passes
//! through [`require_guest`].

mod ballast;
pub(crate) mod child;
#[macro_use]
pub(crate) mod handover;
pub(crate) mod kernel;
#[macro_use]
mod machine;
mod placed;
pub(crate) mod program;
pub(crate) mod settings;
pub(crate) mod workload;

pub(crate) use ballast::Ballast;
pub(crate) use machine::Machine;
pub(crate) use placed::{Pages, Survey};

pub(crate) const MIB: u64 = 1 << 20;

fn require_guest() {
    let in_guest = std::env::var_os("NUMAPOOL_GUEST").is_some_and(|value| value == "1");
    assert!(in_guest, "these tests change kernel settings: run them with `cargo xtask guest`");
}

/// The message of a pool that must not be built, which must hold all of `parts`.
#[track_caller]
pub(crate) fn refusal(builder: &numapool::Builder, parts: &[&str]) -> String {
    let message = builder.build().expect_err("the pool must be refused").to_string();
    assert_mentions(&message, parts);
    message
}

/// Checks that the pool fell back once, with a notice that holds all of `parts`.
#[track_caller]
pub(crate) fn assert_one_notice(pool: &numapool::Pool, parts: &[&str]) {
    let [notice] = &pool.placement().notices[..] else { panic!("{}", pool.placement()) };
    assert_mentions(&notice.message, parts);
}

#[track_caller]
pub(crate) fn assert_mentions(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "{part:?} is not in: {text}"));
}
