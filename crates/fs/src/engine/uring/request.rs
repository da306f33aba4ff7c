//! A transfer whose buffers are lent to the kernel.

use std::os::fd::AsRawFd;

use io_uring::{opcode, squeue, types};
use numapool_store::{Buffers, Operation, Transfer};

use crate::engine::crew::contain;

/// The user data of the bell's read. Any other is a request's address.
pub(super) const BELL: u64 = 0;

/// The most buffers that one vectored read takes.
const IOV_MAX: usize = 1024;

/// A transfer together with the operation that borrows from it. Dropping one leaks the transfer.
pub(super) struct Request {
    transfer: *mut dyn Transfer,
    /// Not really `'static`: see rule 1.
    operation: Operation<'static>,
    descriptor: types::Fd,
    bytes: u32,
}

// SAFETY: the pointer is an owned `Box<dyn Transfer>`, which is `Send`, and so are the other fields.
unsafe impl Send for Request {}

impl Request {
    /// Gives the transfer back if one entry of a ring cannot do it.
    pub(super) fn new(transfer: Box<dyn Transfer>) -> Result<Box<Self>, Box<dyn Transfer>> {
        let transfer = Box::into_raw(transfer);
        let request = contain(|| {
            // SAFETY: the pointer comes from a box. The borrow ends with this closure or with the request (rule 1).
            let operation = unsafe { &mut *transfer }.operation();
            let descriptor = types::Fd(operation.store.descriptor()?.as_raw_fd());
            let bytes = u32::try_from(operation.bytes()).ok().filter(|&bytes| bytes > 0)?;
            // The kernel would take an offset of −1 for the file's position.
            i64::try_from(operation.offset).ok()?;
            match &operation.buffers {
                Buffers::Read(buffers) if buffers.len() <= IOV_MAX => {}
                Buffers::Write(_) => {}
                _ => return None,
            }
            Some(Box::new(Self { transfer, operation, descriptor, bytes }))
        });
        // SAFETY: no request was made, so the borrow has ended and the pointer has no other owner.
        request.flatten().ok_or_else(|| unsafe { Box::from_raw(transfer) })
    }

    /// An entry that is valid until this request is next used.
    pub(super) fn entry(&mut self) -> squeue::Entry {
        let (descriptor, offset) = (self.descriptor, self.operation.offset);
        match &mut self.operation.buffers {
            Buffers::Write(buffer) => {
                opcode::Write::new(descriptor, buffer.as_ptr(), self.bytes).offset(offset).build()
            }
            Buffers::Read(buffers) => match buffers.as_mut_slice() {
                [buffer] => opcode::Read::new(descriptor, buffer.as_mut_ptr(), self.bytes)
                    .offset(offset)
                    .build(),
                // `IoSliceMut` is guaranteed to be laid out as an `iovec`.
                list => opcode::Readv::new(descriptor, list.as_ptr().cast(), list.len() as u32)
                    .offset(offset)
                    .build(),
            },
            _ => unreachable!("`new` takes only reads and writes"),
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes as usize
    }

    pub(super) fn into_transfer(self: Box<Self>) -> Box<dyn Transfer> {
        let transfer = self.transfer;
        drop(self);
        // SAFETY: the borrow ended with the request (rule 1), and owning that shows that the kernel is done (rule 2).
        unsafe { Box::from_raw(transfer) }
    }
}
