//! What can go wrong.

use numapool_arena::OutOfRoom;
use numapool_balancer::GeometryError;
use numapool_ids::{PartitionId, counted};

/// Why an allocator could not be built or changed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The partitions and distances describe no machine.
    #[error(transparent)]
    Geometry(#[from] GeometryError),
    /// An arena was too small.
    #[error(transparent)]
    OutOfRoom(#[from] OutOfRoom),
    /// Weights were given for a partition that does not exist.
    #[error("there is no partition {0}")]
    NoSuchPartition(PartitionId),
    /// A row of weights has the wrong length.
    #[error(
        "{} for {}: give one for each",
        counted(given, "weight"),
        counted(partitions, "partition")
    )]
    #[non_exhaustive]
    WeightCount {
        /// The row's length.
        given: usize,
        /// The length it needs.
        partitions: usize,
    },
    /// A row of weights sends pages nowhere.
    #[error("all weights are zero: give at least one partition a share")]
    ZeroWeights,
}
