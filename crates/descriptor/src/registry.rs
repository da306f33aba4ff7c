//! A list that only grows, and that is read without writing to any shared line.

use std::marker::PhantomData;
use std::ptr;

use numapool_sync::atomic::{AtomicPtr, Ordering::SeqCst};

struct Node<T> {
    value: T,
    next: *mut Node<T>,
}

/// The rule: a node is never changed once it is in the list, nor freed before the list is.
pub(crate) struct Registry<T> {
    head: AtomicPtr<Node<T>>,
    /// Values come from any thread and are shown to any, as with an `Arc`.
    _shares: PhantomData<std::sync::Arc<T>>,
}

impl<T> Default for Registry<T> {
    fn default() -> Self {
        Self { head: AtomicPtr::new(ptr::null_mut()), _shares: PhantomData }
    }
}

impl<T> Registry<T> {
    /// `SeqCst` here and in `iter`, as a new group of readers is part of rule 4.
    pub(crate) fn push(&self, value: T) {
        let node = Box::into_raw(Box::new(Node { value, next: ptr::null_mut() }));
        let link = |head| {
            // SAFETY: the node is not in the list yet, so it is ours alone.
            unsafe { (*node).next = head };
            Some(node)
        };
        let _always = self.head.fetch_update(SeqCst, SeqCst, link);
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        // SAFETY: the rule of the list.
        let follow = |node: *mut Node<T>| unsafe { node.as_ref() };
        std::iter::successors(follow(self.head.load(SeqCst)), move |node| follow(node.next))
            .map(|node| &node.value)
    }
}

impl<T> Drop for Registry<T> {
    fn drop(&mut self) {
        let mut next = self.head.swap(ptr::null_mut(), SeqCst);
        while !next.is_null() {
            // SAFETY: `push` made it from a box, and nobody else has the list any more.
            next = unsafe { Box::from_raw(next) }.next;
        }
    }
}
