//! Tasks that wait on a word.
#![cfg(not(loom))]

use std::sync::{Arc, Mutex};
use std::task::{Wake, Waker};

use numapool_sync::Parking;
use numapool_sync::atomic::AtomicU64;

struct OnWake<F>(F);

impl<F: Fn() + Send + Sync> Wake for OnWake<F> {
    fn wake(self: Arc<Self>) {
        self.0();
    }
}

fn waker(action: impl Fn() + Send + Sync + 'static) -> Waker {
    Arc::new(OnWake(action)).into()
}

#[test]
fn tasks_are_woken_once_and_oldest_first_unless_they_left() {
    let (parking, words) = (Parking::new(), [7, 7].map(AtomicU64::new));
    let woken = Arc::new(Mutex::new(Vec::new()));
    let watch = |word: usize, expected, task: u8| {
        let woken = woken.clone();
        parking.watch(&words[word], expected, &waker(move || woken.lock().unwrap().push(task)))
    };
    assert!(watch(0, 6, 9).is_none());
    let [first, left, second, third] = [1, 2, 3, 4].map(|task| watch(0, 7, task).unwrap());
    let elsewhere = watch(1, 7, 5).unwrap();
    drop(left);
    parking.wake_tasks(&words[0], 2);
    assert!(first.was_woken() && second.was_woken() && !third.was_woken());
    parking.wake_all(&words[0]);
    assert_eq!(*woken.lock().unwrap(), [1, 3, 4]);
    assert!(!elsewhere.was_woken());
    drop(elsewhere);
    assert_eq!(Arc::strong_count(&woken), 1, "a waker was kept");
}

#[test]
fn a_waker_may_panic_or_come_back_to_the_word() {
    static WORD: AtomicU64 = AtomicU64::new(0);
    let (parking, (sender, woken)) = (Parking::new(), std::sync::mpsc::channel());
    let _first = parking.watch(&WORD, 0, &waker(|| std::panic::resume_unwind(Box::new(()))));
    let again = move || sender.send(Parking::new().watch(&WORD, 0, Waker::noop())).unwrap();
    let _second = parking.watch(&WORD, 0, &waker(again));
    parking.wake_all(&WORD);
    assert!(!woken.try_recv().unwrap().unwrap().was_woken());
}
