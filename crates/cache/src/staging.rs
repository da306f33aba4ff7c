//! A buffer for copies of pages, aligned as direct I/O needs.

const ALIGNMENT: usize = 4096;

/// The longest merged write, unless a page is longer.
const RUN_BYTES: usize = 256 << 10;

#[derive(Default)]
pub(crate) struct Staging {
    room: Vec<u8>,
    start: usize,
}

impl Staging {
    pub(crate) fn clear(&mut self) {
        self.room.truncate(self.start);
    }

    pub(crate) fn is_full(&self) -> bool {
        self.bytes().len() >= RUN_BYTES
    }

    /// It grows from one page straight to a whole run: steps between would litter the heap.
    pub(crate) fn push(&mut self, page: &[u8]) {
        if self.room.capacity() - self.room.len() < page.len() {
            let held = self.bytes().len();
            let wanted = if held == 0 { page.len() } else { RUN_BYTES.max(held + page.len()) };
            let mut room = Vec::with_capacity(wanted + ALIGNMENT);
            let start = Vec::<u8>::as_ptr(&room).addr().wrapping_neg() % ALIGNMENT;
            room.resize(start, 0);
            room.extend_from_slice(self.bytes());
            *self = Self { room, start };
        }
        self.room.extend_from_slice(page);
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.room[self.start..]
    }

    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.room[self.start..]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_stays_aligned_and_whole_as_it_grows() {
        let mut staging = Staging::default();
        for page in 0..100 {
            staging.push(&[page; 512]);
            assert_eq!(staging.bytes().as_ptr().addr() % ALIGNMENT, 0);
        }
        assert!(staging.bytes().chunks(512).map(|page| page[511]).eq(0..100));
        staging.clear();
        assert!(staging.bytes().is_empty());
    }

    #[test]
    fn a_full_run_takes_no_more_room_than_it_needs() {
        let mut staging = Staging::default();
        while !staging.is_full() {
            staging.push(&[1; 8192]);
        }
        assert_eq!(staging.room.capacity(), RUN_BYTES + ALIGNMENT);
    }
}
