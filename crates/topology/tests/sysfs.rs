//! Captured machines, built file by file.

use std::fs;

use numapool_topology::{CpuId, DeviceMemory, Error, NodeId, ThpMode, Topology};

/// `node/` and `cpu/` stand for their folders in `sys/devices/system`. Later files win.
fn capture(files: &[(&str, &str)]) -> Result<Topology, Error> {
    let root = tempfile::tempdir().unwrap();
    for (name, contents) in files {
        let system = name.starts_with("node/") || name.starts_with("cpu/");
        let path = root.path().join(if system { "sys/devices/system" } else { "" }).join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }
    Topology::from_sysroot(root.path())
}

const SPARSE: &[(&str, &str)] = &[
    ("cpu/online", "0-2,32\n"),
    ("node/node2/cpulist", "0-3\n\0"),
    ("node/node2/distance", "10 21\r\n"),
    (
        "node/node2/meminfo",
        "\nNode 2 MemTotal: 64 kB\nNode 2 MemFree: 8 kB\nNode 2 Active(file): 1 kB\n\
         Node 2 Inactive(file): 2 kB\nNode 2 SReclaimable: 4 kB\n",
    ),
    ("node/node2/hugepages/hugepages-2048kB/nr_hugepages", "5\n"),
    ("node/node2/hugepages/hugepages-2048kB/free_hugepages", "3\n"),
    ("node/node10/cpumap", "1,00000000\n"),
    ("node/node10/distance", "22 10\n"),
    ("sys/kernel/mm/transparent_hugepage/enabled", "always [madvise] never\n"),
];

#[test]
fn a_sparse_machine_with_missing_files() {
    let machine = capture(SPARSE).unwrap();
    let [low, high] = machine.nodes() else { panic!("{machine:?}") };
    assert_eq!((low.cpus(), high.cpus()), (&[0, 1, 2].map(CpuId::new)[..], &[CpuId::new(32)][..]));
    assert_eq!((low.memory_bytes(), high.memory_bytes()), (Some(64 << 10), None));
    assert_eq!(low.free_bytes(), Some(8 << 10));
    assert_eq!(machine.distance(NodeId::new(10), NodeId::new(2)), Some(22));
    let pages = low.huge_pages_of(2 << 20).unwrap();
    assert_eq!((pages.total(), pages.free()), (5, Some(3)));
    assert_eq!(machine.thp_mode(), Some(ThpMode::Madvise));
    assert_eq!(machine.usable_nodes(), [2, 10].map(NodeId::new));
}

#[test]
fn the_cpuset_comes_from_the_status_file() {
    let status = ("proc/self/status", "Cpus_allowed:\t3\nMems_allowed_list:\t10\n");
    let machine = capture(&[SPARSE, &[status]].concat()).unwrap();
    assert_eq!(machine.allowed_cpus(), [0, 1].map(CpuId::new));
    assert_eq!(machine.usable_nodes(), [NodeId::new(10)]);
}

#[test]
fn a_containers_list_of_online_cpus_gives_way_to_what_contradicts_it() {
    let node_of_32 = |more: (&str, &str)| {
        let files = [SPARSE, &[("cpu/online", "0"), more]].concat();
        capture(&files).unwrap().node_of(CpuId::new(32)).map(NodeId::get)
    };
    assert_eq!(node_of_32(("proc/self/status", "Cpus_allowed_list: 32")), Some(10));
    assert_eq!(node_of_32(("cpu/cpu32/online", "1")), Some(10));
    // A mask may well name offline CPUs beside online ones.
    assert_eq!(node_of_32(("proc/self/status", "Cpus_allowed_list: 0-63")), None);
}

#[test]
fn surplus_huge_pages_that_exist_count_against_those_allowed() {
    let files = [
        ("sys/kernel/mm/hugepages/hugepages-2048kB/nr_overcommit_hugepages", "10"),
        ("sys/kernel/mm/hugepages/hugepages-2048kB/surplus_hugepages", "4"),
        ("sys/kernel/mm/hugepages/hugepages-2048kB/resv_hugepages", "2"),
    ];
    let machine = capture(&[SPARSE, &files].concat()).unwrap();
    assert_eq!(machine.surplus_huge_pages_left(2 << 20), Some(6));
    assert_eq!(machine.reserved_huge_pages(2 << 20), Some(2));
    assert_eq!(capture(SPARSE).unwrap().surplus_huge_pages_left(2 << 20), None);
}

#[test]
fn one_of_a_thing_is_singular() {
    let error = capture(&[SPARSE, &[("node/node2/distance", "10")]].concat()).unwrap_err();
    assert!(error.to_string().ends_with("has 1 distance for 2 nodes"), "{error}");
}

#[test]
fn a_kernel_without_numa_is_one_node() {
    let files =
        [("cpu/present", "0-1"), ("cpu/cpu1/online", "0"), ("proc/meminfo", "MemTotal: 4 kB")];
    let machine = capture(&files).unwrap();
    assert_eq!(machine.cpus(), [CpuId::new(0)]);
    assert_eq!(machine.nodes()[0].memory_bytes(), Some(4096));
    assert!(capture(&[]).unwrap_err().to_string().contains("not a captured machine"));
}

#[test]
fn lists_and_masks_name_the_same_cpus() {
    for seed in 0..20 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let words: Vec<_> = (0..rng.u32(1..=256)).map(|_| rng.u32(1..)).collect();
        let set = |cpu: &usize| words[cpu / 32] >> (cpu % 32) & 1 == 1;
        let cpus: Vec<_> = (0..words.len() * 32).filter(set).map(CpuId::from_index).collect();
        let mask: Vec<_> = words.iter().rev().map(|word| format!("{word:08x}")).collect();
        let runs = cpus.chunk_by(|a, b| a.get() + 1 == b.get());
        let list: Vec<_> = runs.map(|run| format!("{}-{}", run[0], run[run.len() - 1])).collect();
        for (file, parts) in [("node/node0/cpumap", mask), ("node/node0/cpulist", list)] {
            assert_eq!(capture(&[(file, &parts.join(","))]).unwrap().cpus(), cpus, "seed {seed}");
        }
    }
}

#[test]
fn errors_name_the_file_and_line() {
    for (file, contents, line) in [
        ("node/node2/cpulist", "3-1", 1),
        ("node/node2/cpulist", "0-4294967295", 1),
        ("node/node10/cpumap", "\nxyz", 2),
        ("node/node2/distance", "10", 1),
        ("node/node2/meminfo", "\n\nNode 2 MemTotal: -1 kB", 3),
        ("node/node2/meminfo", "nonsense", 1),
    ] {
        let error = capture(&[SPARSE, &[(file, contents)]].concat()).unwrap_err();
        assert!(error.path().unwrap().ends_with(file) && error.line() == Some(line), "{error}");
    }
}

#[test]
fn memory_without_cpus_is_told_apart_where_the_kernel_says() {
    use DeviceMemory::{Gpu, Slow, Unknown};
    let folders: Vec<_> = (1..=5).map(|id| format!("node/node{id}/cpulist")).collect();
    let mut files: Vec<_> = folders.iter().map(|name| (name.as_str(), "\n")).collect();
    files.push(("node/node0/cpulist", "0\n"));
    let kinds = |files: &[(&str, &str)]| -> Vec<_> {
        capture(files).unwrap().nodes().iter().map(|node| node.device_memory()).collect()
    };
    assert_eq!(kinds(&files), [[None].as_slice(), &[Some(Unknown); 5]].concat());
    files.extend([
        ("sys/devices/virtual/memory_tiering/memory_tier2/nodelist", "5\n"),
        ("sys/devices/virtual/memory_tiering/memory_tier4/nodelist", "0,3-4\n"),
        ("sys/devices/virtual/memory_tiering/memory_tier22/nodelist", "1-2\n"),
        ("proc/driver/nvidia/gpus/0009:01:00.0/numa_status", "Node: 2\nStatus: online\n"),
        ("proc/driver/nvidia/gpus/0019:01:00.0/numa_status", "Node: -1\nStatus: disabled\n"),
        ("sys/bus/dax/devices/dax0.0/target_node", "3\n"),
        ("sys/bus/dax/devices/dax1.0/target_node", "5\n"),
        ("sys/bus/dax/devices/dax2.0/target_node", "-1\n"),
    ]);
    assert_eq!(kinds(&files)[1..], [Slow, Gpu, Slow, Unknown, Unknown].map(Some));
}
