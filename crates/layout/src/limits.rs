//! What a layout may be asked for.

/// The smallest page, in bytes.
pub const MIN_PAGE_SIZE: usize = 512;
/// The largest page, in bytes.
pub const MAX_PAGE_SIZE: usize = 2 << 20;
/// The fewest frames in a pool.
pub const MIN_FRAMES: u64 = 16;
/// The most frames in a pool.
pub const MAX_FRAMES: u64 = 1 << 30;
/// The most partitions in a pool.
pub const MAX_PARTITIONS: usize = 4096;
/// The most nodes in a pool.
pub const MAX_NODES: usize = 1024;
