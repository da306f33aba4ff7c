//! The VFS under the system's SQLite, its shell and Python.

/// Tests that each run in a process of their own, since a process has one pool.
macro_rules! isolated {
    ($($(#[$doc:meta])* fn $name:ident() $body:block)*) => {$(
        $(#[$doc])*
        #[test]
        fn $name() {
            crate::support::isolate(concat!(module_path!(), "::", stringify!($name)), || $body);
        }
    )*};
}

mod checkpoints;
mod coherence;
mod contract;
mod differential;
mod extension;
mod faults;
mod kernel;
mod kills;
mod ledger;
mod residency;
mod resizing;
mod restores;
mod support;
mod threads;
mod wal;
