//! The text that the kernel writes about memory.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use numapool_ids::NodeId;

use crate::Error;

/// Reads a file in which paths, and so any bytes, may appear.
pub(crate) fn read(path: impl AsRef<Path>) -> Result<String, Error> {
    let bytes = fs::read(&path).map_err(Error::reading(path.as_ref()))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// The number after the word `key` in a `meminfo`, `smaps` or `memory.stat`, in bytes.
pub(crate) fn field(text: &str, key: &str) -> Option<u64> {
    text.lines().find_map(|line| {
        let mut words = line.split_ascii_whitespace().skip_while(|&word| word != key).skip(1);
        let number: u64 = words.next()?.parse().ok()?;
        Some(number.saturating_mul(if words.next() == Some("kB") { 1024 } else { 1 }))
    })
}

/// The sum of those of `keys` that are there.
pub(crate) fn sum(text: &str, keys: &[&str]) -> u64 {
    keys.iter().filter_map(|key| field(text, key)).fold(0, u64::saturating_add)
}

/// The bytes on each node of each mapping in a `numa_maps`, by start address.
pub(crate) fn numa_maps(text: &str) -> BTreeMap<usize, Vec<(NodeId, u64)>> {
    let parse = |line: &str| {
        let start = usize::from_str_radix(line.split(' ').next()?, 16).ok()?;
        // The kernel escapes spaces and `=` in file names.
        let pairs = || line.split(' ').filter_map(|word| word.split_once('='));
        let kib: u64 = pairs().find(|&(key, _)| key == "kernelpagesize_kB")?.1.parse().ok()?;
        let nodes = pairs().filter_map(|(key, pages)| {
            let node = NodeId::new(key.strip_prefix('N')?.parse().ok()?);
            Some((node, pages.parse::<u64>().ok()? * kib * 1024))
        });
        Some((start, nodes.collect()))
    };
    text.lines().filter_map(parse).collect()
}

/// What `smaps` says of one mapping, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Usage {
    pub(crate) resident: u64,
    pub(crate) huge: u64,
}

/// Each mapping in an `smaps`, by start address.
pub(crate) fn smaps(text: &str) -> BTreeMap<usize, Usage> {
    let mut mappings = BTreeMap::<_, Usage>::new();
    let mut start = 0;
    for line in text.lines() {
        let key = line.split(' ').next().unwrap_or_default();
        let (resident, huge) = match key {
            "Rss:" => (1, 0),
            "AnonHugePages:" | "ShmemPmdMapped:" | "FilePmdMapped:" => (0, 1),
            // `Rss` leaves these out.
            "Shared_Hugetlb:" | "Private_Hugetlb:" => (1, 1),
            _ => {
                let address = key.split_once('-').map(|(from, _)| usize::from_str_radix(from, 16));
                start = address.and_then(Result::ok).unwrap_or(start);
                continue;
            }
        };
        let (usage, bytes) = (mappings.entry(start).or_default(), sum(line, &[key]));
        usage.resident += resident * bytes;
        usage.huge += huge * bytes;
    }
    mappings
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_mapping_counts_in_its_own_page_size() {
        let maps = numa_maps(
            "1000 default file=/a\\040N7\\0759 mapped=2 N0=2 kernelpagesize_kB=64\n\
             2000 prefer (many):0-1\n\
             200000 bind=static:255 huge anon=3 N1=1 N255=2 kernelpagesize_kB=2048\n",
        );
        let node = NodeId::new;
        assert_eq!(maps.len(), 2);
        assert_eq!(maps[&0x1000], [(node(0), 128 << 10)]);
        assert_eq!(maps[&0x200000], [(node(1), 2 << 20), (node(255), 4 << 20)]);
    }

    #[test]
    fn huge_pages_of_both_kinds_are_resident() {
        let maps = smaps(
            "1000-9000 rw-p 0 00:00 0  /x Rss: 9 kB\nRss:  3072 kB\nAnonHugePages: 2048 kB\n\
             a000-b000 rw-p 0 00:00 0\nRss: 0 kB\nPrivate_Hugetlb: 4096 kB\nVmFlags: rd ht\n",
        );
        assert_eq!(maps[&0x1000], Usage { resident: 3 << 20, huge: 2 << 20 });
        assert_eq!(maps[&0xa000], Usage { resident: 4 << 20, huge: 4 << 20 });
    }
}
