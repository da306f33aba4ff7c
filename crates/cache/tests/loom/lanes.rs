//! Write-back on I/O threads, and giving up on a file whose transfers are in flight.

use std::sync::Arc;

use numapool_cache::{ErrorKind, NodeRank};
use numapool_store::{Engine, Job, Transfer, perform};

use crate::rig::{Rig, model, spawn, unless};

struct ThreadForEachJob;

impl Engine for ThreadForEachJob {
    fn submit(&self, _: NodeRank, transfer: Box<dyn Transfer>) {
        perform(transfer);
    }

    fn spawn(&self, _: NodeRank, job: Job) {
        spawn(job);
    }
}

fn with_io_threads(frames: u32) -> Rig {
    Rig::with(frames, |settings| settings.engine(Arc::new(ThreadForEachJob)))
}

#[test]
fn a_checkpoint_covers_what_its_lanes_wrote_and_what_they_found_busy() {
    model(2, || {
        let rig = with_io_threads(2);
        rig.change(0).and_then(|()| rig.change(2)).unwrap();
        let writer = rig.spawn(|rig| rig.change(2));
        let synced = rig.checkpointed();
        assert!(synced[0] == 11 && synced[2] >= 31, "{synced:?}");
        writer.join().unwrap().unwrap();
    });
}

#[test]
fn a_checkpoint_covers_a_victim_that_an_io_thread_writes_for_another_file() {
    model(1, || {
        let rig = with_io_threads(1);
        let (other, twin) = (rig.open_another(&[1]), rig.twin());
        rig.change(0).unwrap();
        let reader = spawn(move || {
            unless(ErrorKind::PoolFull, other.read(&twin.worker, 0)).map(|page| page[0])
        });
        rig.file.begin_checkpoint().unwrap().finish(&rig.worker).unwrap();
        assert_eq!(rig.disk.synced()[0], 11);
        assert!(reader.join().unwrap().is_none_or(|byte| byte == 1));
    });
}

#[test]
fn a_file_that_is_abandoned_during_a_write_keeps_no_frame() {
    model(3, || {
        let rig = Rig::with(1, |settings| settings.suspect_every_transfer());
        rig.change(0).unwrap();
        let flusher = rig.spawn(|rig| drop(rig.flush()));
        // Loom cannot see whether a write is in flight, but it tries each order of these calls.
        drop(rig.disk.contents());
        rig.file.abandon(&rig.worker).unwrap();
        flusher.join().unwrap();
        assert_eq!(rig.change(0).unwrap_err().kind(), ErrorKind::Closed);
        rig.has_all_frames();
    });
}

#[test]
fn a_resize_that_outlasts_the_abandonment_does_not_open_the_file_again() {
    model(3, || {
        let rig = Rig::with(1, |settings| settings.suspect_every_transfer());
        let grower = rig.spawn(|rig| drop(rig.file.extend(1)));
        rig.file.abandon(&rig.worker).unwrap();
        grower.join().unwrap();
        assert_eq!(rig.file.overwrite(&rig.worker, 0).unwrap_err().kind(), ErrorKind::Closed);
    });
}
