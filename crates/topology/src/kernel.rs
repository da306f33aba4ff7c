//! The system calls, and all of the crate's `unsafe`.
//!
//! The rule: every pointer given to the kernel is to a live local, and the length given with it
//! is at most that local's size. The kernel keeps none of them after the call.

use std::{io, ptr};

use libc::{c_int, c_ulong};
use numapool_ids::{CpuId, NodeId};

use crate::ids::{Id, MAX_CPUS, MAX_NODES};

const WORD_BITS: usize = c_ulong::BITS as usize;

/// Wider than libc's `cpu_set_t`, which ends at 1,024 CPUs.
type CpuMask = [c_ulong; MAX_CPUS / WORD_BITS];

#[inline]
pub(crate) fn current_cpu() -> Option<CpuId> {
    // SAFETY: it takes no pointer.
    u32::try_from(unsafe { libc::sched_getcpu() }).ok().map(CpuId::new)
}

pub(crate) fn current_node() -> Option<NodeId> {
    let (mut node, null) = (0u32, ptr::null_mut::<u32>());
    // SAFETY: the rule; the call skips null pointers.
    let result = unsafe { libc::syscall(libc::SYS_getcpu, null, &raw mut node, null) };
    (result == 0).then(|| NodeId::new(node))
}

pub(crate) fn base_page_size() -> Option<u64> {
    // SAFETY: it takes no pointer.
    u64::try_from(unsafe { libc::sysconf(libc::_SC_PAGESIZE) }).ok()
}

/// Thread 0 is the calling one.
pub(crate) fn affinity(thread: libc::pid_t) -> io::Result<Vec<CpuId>> {
    let mut mask: CpuMask = [0; _];
    // SAFETY: the rule; the length is the mask's own.
    check(unsafe {
        libc::sched_getaffinity(thread, size_of_val(&mask), mask.as_mut_ptr().cast())
    })?;
    Ok(members(&mask))
}

/// Every CPU must be below [`MAX_CPUS`].
pub(crate) fn set_affinity(cpus: &[CpuId]) -> io::Result<()> {
    let mask = mask_of(cpus);
    // SAFETY: the rule; the length is the mask's own.
    check(unsafe { libc::sched_setaffinity(0, size_of_val(&mask), mask.as_ptr().cast()) })
}

/// The calling thread's memory policy: its mode with the mode's flags, and its nodes.
pub(crate) fn memory_policy() -> io::Result<(c_int, Vec<NodeId>)> {
    let mut mode: c_int = 0;
    let mut mask = [0 as c_ulong; MAX_NODES / WORD_BITS];
    // SAFETY: the rule; the kernel writes `maxnode - 1` bits, rounded up to whole words.
    let result = unsafe {
        libc::syscall(
            libc::SYS_get_mempolicy,
            &raw mut mode,
            mask.as_mut_ptr(),
            MAX_NODES as c_ulong + 1,
            ptr::null::<u8>(),
            0 as c_ulong,
        )
    };
    check(result as c_int)?;
    Ok((mode, members(&mask)))
}

fn check(result: c_int) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

fn mask_of(cpus: &[CpuId]) -> CpuMask {
    let mut mask: CpuMask = [0; _];
    for cpu in cpus {
        mask[cpu.index() / WORD_BITS] |= 1 << (cpu.index() % WORD_BITS);
    }
    mask
}

fn members<T: Id>(mask: &[c_ulong]) -> Vec<T> {
    let words = mask.iter().enumerate().filter(|&(_, &word)| word != 0);
    let bits = words.flat_map(|(position, word)| {
        let set = (0..WORD_BITS).filter(move |bit| word >> bit & 1 == 1);
        set.map(move |bit| position * WORD_BITS + bit)
    });
    bits.map(T::at).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn masks_reach_the_last_cpu() {
        let cpus = [0, 63, 64, 1023, 1024, 8191].map(CpuId::new);
        let mask = mask_of(&cpus);
        assert_eq!(mask[1024 / WORD_BITS], 1);
        assert_eq!(members::<CpuId>(&mask), cpus);
    }
}
