//! The tree and its log on one simulated disk, through a pool far smaller than the tree.

mod client;
mod rig;

use std::thread;

use fastrand::Rng;
use numapool::store::{Call, Fault, MemoryStore};
use numapool::{BoxError, Error, ErrorKind, Store};

use self::client::{Client, check};
use self::rig::{Flaw, Rig};
use crate::log::Log;
use crate::tree::Tree;
use crate::{Result, key};

/// What the power cuts struck.
#[derive(Debug, Default)]
struct Coverage {
    cuts: u64,
    in_checkpoint: u64,
    in_recovery: u64,
    /// The file had grown for a split that the log then lost.
    in_split: u64,
    torn_pages: usize,
    most_pages: u64,
}

/// One thread's work and checkpoints, interleaved by seed, until something fails.
fn work(tree: &Tree, client: &mut Client, rng: &mut Rng, in_checkpoint: &mut bool) -> Result<()> {
    loop {
        (0..rng.u8(..40)).try_for_each(|_| client.step(tree))?;
        *in_checkpoint = true;
        tree.checkpoint(|| (0..rng.u8(..4)).try_for_each(|_| client.step(tree)))?;
        *in_checkpoint = false;
    }
}

fn survive(seed: u64, flaw: Option<Flaw>, seen: &mut Coverage) -> Result<()> {
    let (mut rng, rig) = (Rng::with_seed(seed), Rig::new(seed, flaw));
    let (mut tree, mut clients) = (rig.open()?, [Client::new(seed, 0, 1)]);
    // Half of the trees start empty, so that cuts strike while the root is pushed down.
    (0..seed % 2 * 1500).try_for_each(|_| clients[0].step(&tree))?;
    for _ in 0..25 {
        let (before, mut in_checkpoint) = (rig.disk.power_cuts(), false);
        let pages_before = tree.file.pages();
        rig.cut_within(250, &mut rng);
        let error = work(&tree, &mut clients[0], &mut rng, &mut in_checkpoint).unwrap_err();
        assert!(rig.disk.power_cuts() > before, "seed {seed}: {error}");
        let pages = tree.file.pages();
        seen.cuts += 1;
        seen.in_checkpoint += u64::from(in_checkpoint);
        seen.torn_pages += rig.torn_pages();
        seen.most_pages = seen.most_pages.max(pages);
        drop(tree);

        while rng.u8(..3) == 0 {
            rig.cut_within(30, &mut rng);
            let recovered = rig.open();
            seen.in_recovery += u64::from(recovered.is_err());
            rig.disk.cut_power();
        }
        tree = rig.open()?;
        let last_used = check(&tree, &mut clients)?;
        seen.in_split += u64::from(pages > pages_before && last_used + 1 < pages);
    }
    Ok(())
}

#[test]
fn every_committed_key_survives_a_thousand_power_cuts() {
    let mut seen = Coverage::default();
    for seed in 0..40 {
        survive(seed, None, &mut seen).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
    }
    println!("{seen:?}");
    assert_eq!(seen.cuts, 1000);
    assert!(seen.in_checkpoint.min(seen.in_recovery).min(seen.in_split) >= 20, "{seen:?}");
    assert!(seen.torn_pages >= 100 && seen.most_pages >= 10 * rig::FRAMES, "{seen:?}");
}

fn failures(flaw: Flaw) -> impl Iterator<Item = BoxError> {
    (0..40).filter_map(move |seed| survive(seed, Some(flaw), &mut Coverage::default()).err())
}

#[test]
fn without_full_page_images_torn_pages_stay_torn() {
    let mut kinds = failures(Flaw::NoImages).filter_map(|error| error.downcast::<Error>().ok());
    assert!(kinds.any(|error| error.kind() == ErrorKind::Corrupt));
}

#[test]
fn without_the_log_callback_recovery_goes_wrong() {
    assert!(failures(Flaw::NoLogCallback).next().is_some());
}

#[test]
fn threads_and_checkpoints_together_survive_power_cuts() {
    const THREADS: u64 = 4;
    let (mut rng, rig) = (Rng::with_seed(1), Rig::new(1, None).with_threads());
    let mut clients: Vec<_> = (0..THREADS).map(|id| Client::new(id, id, THREADS)).collect();
    let mut tree = rig.open().unwrap();
    for cuts in 0..40 {
        let until_the_cut = |step: &mut dyn FnMut() -> Result<()>| {
            let error = std::iter::repeat_with(step).find_map(Result::err).unwrap();
            assert!(rig.disk.power_cuts() > cuts, "{error}");
        };
        thread::scope(|scope| {
            let (first, others) = clients.split_first_mut().unwrap();
            // The cut is set by progress and not by time. It comes even if this thread panics.
            let _cut = rig.cut_on_unwind();
            for client in others {
                scope.spawn(|| until_the_cut(&mut || client.step(&tree)));
            }
            scope.spawn(|| until_the_cut(&mut || tree.checkpoint(|| Ok(()))));
            (0..30).try_for_each(|_| first.step(&tree)).unwrap();
            rig.cut_within(100, &mut rng);
            until_the_cut(&mut || first.step(&tree));
        });
        drop(tree);
        tree = rig.open().unwrap();
        check(&tree, &mut clients).unwrap();
    }
}

#[test]
fn a_change_between_the_redo_position_and_the_checkpoint_needs_no_image() {
    let mut torn = 0;
    for seed in 0..40 {
        let rig = Rig::new(seed, None);
        let tree = rig.open().unwrap();
        (1..12).try_for_each(|number| tree.insert(&key(number), 0)).unwrap();
        let redo = tree.log.end();
        tree.insert(&key(1), 1).unwrap();
        tree.file.checkpoint().unwrap();
        tree.log.set_redo(redo).unwrap();
        // The record before this one's image has a torn page to apply to.
        tree.insert(&key(0), 2).unwrap();
        tree.file.flush().unwrap();
        rig.disk.cut_power();
        torn += rig.torn_pages();
        let tree = rig.open().unwrap();
        assert_eq!([0, 1].map(|number| tree.get(&key(number)).unwrap()), [Some(2), Some(1)]);
    }
    assert!(torn > 0);
}

#[test]
fn no_commit_succeeds_after_the_log_has_failed() {
    let rig = Rig::new(0, None);
    let tree = rig.open().unwrap();
    rig.disk.inject(Fault::next(Call::Sync).on("log"));
    for number in 0..2 {
        tree.insert(&key(number), 0).unwrap();
        assert!(tree.commit().is_err());
    }
    assert_eq!(tree.file.checkpoint().unwrap_err().kind(), ErrorKind::Log);
}

#[test]
fn a_record_beyond_a_torn_one_never_comes_back() {
    let store = MemoryStore::new();
    let (log, _) = Log::open(store.clone()).unwrap();
    let [_, torn, last] = [b"kept", b"torn", b"gone"].map(|record| log.append(record));
    log.flush(last).unwrap();
    store.write_at(b"?", torn - 1).unwrap();

    let (log, records) = Log::open(store.clone()).unwrap();
    assert_eq!(records, [b"kept"]);
    log.flush(log.append(b"next")).unwrap();
    assert_eq!(Log::open(store).unwrap().1, [b"kept", b"next"]);
}

#[test]
fn a_small_pool_makes_the_log_no_longer() {
    // The length of the log, and the pages of the tree.
    let fill = |frames: u64| {
        let (log, records) = Log::open(MemoryStore::new()).unwrap();
        let pool = numapool::Pool::builder().size(frames * 1024).page_size(1024).build().unwrap();
        let file = pool.attach("tree", MemoryStore::new()).unwrap();
        let (tree, mut rng) =
            (Tree::recover(file, log.into(), &records).unwrap(), Rng::with_seed(1));
        for _ in 0..4 {
            (0..5000).for_each(|value| tree.insert(&key(rng.u64(..)), value).unwrap());
            tree.checkpoint(|| Ok(())).unwrap();
        }
        (tree.log.end(), tree.file.pages())
    };
    let (whole, pages) = fill(4096);
    assert!((256..4096).contains(&pages), "{pages} pages");
    assert_eq!(fill(pages / 8).0, whole);
}
