//! What the kernel says about this process.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::time::Duration;
use std::{io, ptr, thread};

pub(crate) const BASE_PAGE: usize = 4096;
pub(crate) const HUGE_PAGE: usize = 2 << 20;

/// A mapping, from `smaps` and `numa_maps`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Mapping {
    pub(crate) addresses: Range<usize>,
    /// As in `bind:1`.
    pub(crate) policy: String,
    pub(crate) page_size: usize,
    pub(crate) bytes_on: BTreeMap<u32, usize>,
    pub(crate) transparent_bytes: usize,
    /// Unlike `bytes_on`, it counts the pages that are being moved.
    anonymous_bytes: usize,
    /// As in ` rd wr lo`.
    pub(crate) flags: String,
}

impl Mapping {
    /// The node of each of its pages, by `move_pages`.
    pub(crate) fn page_nodes(&self) -> Vec<u32> {
        nodes_at(self.addresses.clone().step_by(self.page_size))
    }
}

/// Pauses before another look, for ten seconds in all. The kernel does not tell the node of a page
/// while compaction moves it. Looking touches nothing, so a page that is lost stays lost.
fn pauses() -> impl Iterator<Item = ()> {
    (0..1000).map(|_| thread::sleep(Duration::from_millis(10)))
}

pub(crate) fn mappings() -> Vec<Mapping> {
    let is_moving = |it: &Mapping| it.bytes_on.values().sum::<usize>() < it.anonymous_bytes;
    let (mut found, mut pauses) = (mappings_now(), pauses());
    while found.iter().any(is_moving) && pauses.next().is_some() {
        found = mappings_now();
    }
    found
}

fn mappings_now() -> Vec<Mapping> {
    let address = |text| usize::from_str_radix(text, 16).unwrap();
    let bytes = |kib: &str| kib.trim_end_matches("kB").trim().parse::<usize>().unwrap() << 10;
    let mut found = BTreeMap::new();
    for line in fs::read_to_string("/proc/self/smaps").unwrap().lines() {
        if let Some(kib) = line.strip_prefix("AnonHugePages:") {
            let last: &mut Mapping = found.last_entry().unwrap().into_mut();
            last.transparent_bytes = bytes(kib);
        } else if let Some(kib) = line.strip_prefix("Anonymous:") {
            found.last_entry().unwrap().get_mut().anonymous_bytes = bytes(kib);
        } else if let Some(flags) = line.strip_prefix("VmFlags:") {
            found.last_entry().unwrap().get_mut().flags = flags.to_owned();
        } else if !line.as_bytes()[0].is_ascii_uppercase() {
            let (start, end) = line.split(' ').next().unwrap().split_once('-').unwrap();
            let addresses = address(start)..address(end);
            found.insert(addresses.start, Mapping { addresses, ..Mapping::default() });
        }
    }
    for line in fs::read_to_string("/proc/self/numa_maps").unwrap().lines() {
        let mut words = line.split(' ');
        let start = usize::from_str_radix(words.next().unwrap(), 16).unwrap();
        let Some(mapping) = found.get_mut(&start) else { continue };
        mapping.policy = words.next().unwrap().to_owned();
        // The page size comes last.
        for (key, value) in words.rev().filter_map(|word| word.split_once('=')) {
            if key == "kernelpagesize_kB" {
                mapping.page_size = value.parse::<usize>().unwrap() << 10;
            } else if let Some(node) = key.strip_prefix('N') {
                let bytes = value.parse::<usize>().unwrap() * mapping.page_size;
                mapping.bytes_on.insert(node.parse().unwrap(), bytes);
            }
        }
    }
    found.into_values().collect()
}

/// The mappings whose policy starts with `prefix`.
pub(crate) fn mappings_under(prefix: &str) -> Vec<Mapping> {
    mappings().into_iter().filter(|mapping| mapping.policy.starts_with(prefix)).collect()
}

/// The node of the page at each address, by `move_pages`. Every page must be present.
pub(crate) fn nodes_at(addresses: impl IntoIterator<Item = usize>) -> Vec<u32> {
    let (pages, mut pauses) = (Vec::from_iter(addresses), pauses());
    let node = |(mut status, page): (i32, &usize)| {
        // Pages move in batches, so one pause usually serves for many: ask again first.
        while status == -libc::ENOENT {
            status = page_statuses(&[*page])[0];
            if status == -libc::ENOENT && pauses.next().is_none() {
                break;
            }
        }
        status.try_into().unwrap_or_else(|_| panic!("page status {status}"))
    };
    page_statuses(&pages).into_iter().zip(&pages).map(node).collect()
}

fn page_statuses(pages: &[usize]) -> Vec<i32> {
    let mut status = vec![-1i32; pages.len()];
    let (count, stay, out) = (pages.len(), ptr::null::<i32>(), status.as_mut_ptr());
    // SAFETY: both lists have `count` items, and without targets nothing moves.
    let result =
        unsafe { libc::syscall(libc::SYS_move_pages, 0, count, pages.as_ptr(), stay, out, 0) };
    assert_eq!(result, 0, "move_pages: {}", io::Error::last_os_error());
    status
}

/// How many of `addresses` are on each node.
pub(crate) fn tally(addresses: impl IntoIterator<Item = usize>) -> BTreeMap<u32, usize> {
    let mut counts = BTreeMap::new();
    nodes_at(addresses).into_iter().for_each(|node| *counts.entry(node).or_default() += 1);
    counts
}

/// The 64-bit words at `addresses`, copied by the kernel, since the pool's threads may be writing.
pub(crate) fn words_at(addresses: Range<usize>) -> Vec<u64> {
    let mut bytes = vec![0; addresses.len()];
    let memory = File::open("/proc/self/mem").unwrap();
    memory.read_exact_at(&mut bytes, addresses.start as u64).unwrap();
    bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word)).collect()
}

/// The node that this thread is running on.
pub(crate) fn current_node() -> u32 {
    let mut node = u32::MAX;
    // SAFETY: `node` is valid for a write, and the other two may be null.
    let result = unsafe { libc::syscall(libc::SYS_getcpu, 0usize, &raw mut node, 0usize) };
    assert_eq!(result, 0, "getcpu: {}", io::Error::last_os_error());
    node
}

/// Moves this thread to the one CPU of `node`, behind the pool's back.
pub(crate) fn move_thread_to(node: u32) {
    set_affinity(0, &[node_file(node, "cpulist").trim().parse().unwrap()]);
    assert_eq!(current_node(), node);
}

/// Thread 0 is the calling one.
pub(crate) fn set_affinity(thread: libc::pid_t, cpus: &[usize]) {
    let mut mask = [0u64; 16];
    cpus.iter().for_each(|cpu| mask[cpu / 64] |= 1 << (cpu % 64));
    // SAFETY: the size is that of the mask.
    let result =
        unsafe { libc::sched_setaffinity(thread, size_of_val(&mask), mask.as_ptr().cast()) };
    assert_eq!(result, 0, "sched_setaffinity: {}", io::Error::last_os_error());
}

/// The calling thread's memory, and the page cache that it fills, then come from `node` alone.
pub(crate) fn bind_thread_memory_to(node: u32) {
    let mask = 1u64 << node;
    // SAFETY: the mask has the 64 bits that are read.
    let result = unsafe { libc::syscall(libc::SYS_set_mempolicy, libc::MPOL_BIND, &mask, 65usize) };
    assert_eq!(result, 0, "set_mempolicy: {}", io::Error::last_os_error());
}

/// The id, the name and the `status` file of each thread.
pub(crate) fn threads() -> Vec<(libc::pid_t, String, String)> {
    let read = |task: fs::DirEntry| {
        let status = fs::read_to_string(task.path().join("status")).ok()?;
        Some((task.file_name().to_str()?.parse().ok()?, field(&status, "Name:"), status))
    };
    fs::read_dir("/proc/self/task").unwrap().flatten().filter_map(read).collect()
}

/// The name and the CPUs of each of the pools' threads, once all other threads are asleep.
pub(crate) fn settled_pool_threads() -> Vec<(String, String)> {
    loop {
        let all = threads();
        if all.iter().filter(|(.., status)| !field(status, "State:").starts_with('S')).count() == 1
        {
            let own = all.into_iter().filter(|(_, name, _)| name.starts_with("numapool-"));
            return own
                .map(|(_, name, status)| (name, field(&status, "Cpus_allowed_list:")))
                .collect();
        }
        thread::yield_now();
    }
}

/// The CPUs that this thread may run on, as in `0-1`.
pub(crate) fn own_cpus() -> String {
    field(&fs::read_to_string("/proc/thread-self/status").unwrap(), "Cpus_allowed_list:")
}

fn field(status: &str, key: &str) -> String {
    status.lines().find_map(|line| line.strip_prefix(key)).unwrap().trim().to_owned()
}

/// A new anonymous mapping, which is never unmapped.
pub(crate) fn map(len: usize, flags: libc::c_int) -> *mut libc::c_void {
    let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, flags | libc::MAP_ANONYMOUS);
    // SAFETY: the kernel picks unused addresses.
    let start = unsafe { libc::mmap(ptr::null_mut(), len, access, flags, -1, 0) };
    assert_ne!(start, libc::MAP_FAILED);
    start
}

pub(crate) fn free_bytes(node: u32) -> u64 {
    let meminfo = node_file(node, "meminfo");
    let mut words = meminfo.split_whitespace().skip_while(|&word| word != "MemFree:");
    words.nth(1).unwrap().parse::<u64>().unwrap() << 10
}

pub(crate) fn free_huge_pages(node: u32) -> u64 {
    node_file(node, "hugepages/hugepages-2048kB/free_hugepages").trim().parse().unwrap()
}

fn node_file(node: u32, name: &str) -> String {
    fs::read_to_string(format!("/sys/devices/system/node/node{node}/{name}")).unwrap()
}
