//! What a `tracing` subscriber hears. It has a process to itself, because `tracing` remembers for
//! all threads whether anybody listens to an event.
#![cfg(feature = "tracing")]

#[allow(dead_code)]
#[path = "pool/support.rs"]
mod support;

use std::fmt::Debug;
use std::sync::mpsc::{Sender, channel};

use numapool::HugePages;
use support::{Call, numbered, small, stamp};
use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

struct Listener(Sender<String>);

impl Subscriber for Listener {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target() == "numapool"
    }

    fn event(&self, event: &Event<'_>) {
        event.record(&mut |_: &Field, message: &dyn Debug| {
            self.0.send(format!("{} {message:?}", event.metadata().level())).unwrap();
        });
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[test]
fn fallbacks_checkpoints_and_errors_are_events() {
    let (sender, events) = channel();
    tracing::subscriber::set_global_default(Listener(sender)).unwrap();
    let heard = || events.try_iter().collect::<Vec<_>>();

    // Few kernels know huge pages of 16 GiB, and no machine that runs tests keeps one free.
    let pool = small(16).huge_pages(HugePages::Explicit(16 << 30)).build().unwrap();
    let notices = &pool.placement().notices;
    assert!(!notices.is_empty());
    assert_eq!(heard(), Vec::from_iter(notices.iter().map(|notice| format!("WARN {notice}"))));

    let (file, spy) = numbered(&pool, 2);
    (0..2).for_each(|page| stamp(&mut file.write(page).unwrap(), 9));
    pool.checkpoint().unwrap();
    assert_eq!(
        heard(),
        ["DEBUG checkpoint of 2 pages begins", "INFO checkpoint of 2 pages is durable"]
    );

    stamp(&mut file.write(1).unwrap(), 10);
    spy.fail(|call| matches!(call, Call::Write(..)));
    let error = file.checkpoint().unwrap_err();
    assert_eq!(heard().pop(), Some(format!("ERROR checkpoint failed: {error}")));

    // The same write fails again, and now there is no caller to tell.
    drop((file, pool));
    assert!(heard().contains(&format!("ERROR {error}")));
}
