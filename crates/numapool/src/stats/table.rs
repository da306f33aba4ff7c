//! A snapshot as text.

use std::fmt::{self, Display, Formatter};

use numapool_placement::Size;

use super::{Counters, PartitionStats, Stats};

/// Beyond so many partitions, a row of weights shows only those that are not zero.
const FULL_ROW: usize = 8;

impl Display for Counters {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self {
            hits,
            misses,
            read_ahead,
            latch_waits,
            log_waits,
            errors,
            syncs,
            write_calls,
            ..
        } = self;
        let Self {
            local_allocations: local, remote_allocations: remote, ring_reuses: reused, ..
        } = self;
        let Self {
            foreground_writes: foreground,
            writer_writes: writer,
            checkpoint_writes: checkpoint,
            ..
        } = self;
        let ratio = self.hit_ratio() * 100.0;
        writeln!(
            f,
            "requests  {hits} hits ({ratio:.2}%), {misses} misses, {read_ahead} of them read ahead"
        )?;
        writeln!(f, "frames    {local} local, {remote} remote, {reused} reused by rings")?;
        let (near, Self { moves, demotions, .. }) = (percent(self.local_hit_ratio()), self);
        writeln!(f, "locality  {near} of hits local; {moves} pages moved, {demotions} demoted")?;
        write!(f, "writes    {foreground} foreground, {writer} writer, {checkpoint} checkpoint")?;
        writeln!(f, ", in {write_calls} calls; {syncs} syncs")?;
        write!(f, "trouble   {latch_waits} latch waits, {log_waits} log waits, {errors} errors")
    }
}

impl Display for Stats {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { frames, page_size, balance, replacement, io_engine, counters, .. } = self;
        writeln!(
            f,
            "pool      {frames} frames of {page_size} bytes; {balance}, {replacement}, I/O by {io_engine}"
        )?;
        write!(f, "{counters}")?;
        for (index, it) in self.estimates.iter().enumerate() {
            let lead = if index == 0 { "\nestimate  would miss" } else { "," };
            write!(f, "{lead} {:.1}% at {}", it.miss_ratio * 100.0, Size(it.frames * page_size))?;
        }

        let heads = [
            "partition",
            "node",
            "frames",
            "hand",
            "passes",
            "requested",
            "served",
            "empty",
            "dirty",
            "pinned",
            "by usage",
            "weights %",
        ];
        table(
            f,
            heads,
            self.partitions.iter().map(|part| {
                let range = format!("{}-{}", part.first_frame, part.first_frame + part.frames - 1);
                let (dirty, pinned): (u64, u64) =
                    (part.dirty.iter().sum(), part.pinned.iter().sum());
                cells([
                    &part.id,
                    &part.node,
                    &range,
                    &part.hand,
                    &part.passes,
                    &part.requested,
                    &part.served,
                    &part.empty,
                    &dirty,
                    &pinned,
                    &spaced(&part.loaded),
                    &weights(part),
                ])
            }),
        )?;

        let heads = [
            "node",
            "hits",
            "local hits",
            "misses",
            "local",
            "remote",
            "moved",
            "demoted",
            "workers",
            "MiB",
            "placed",
            "huge",
        ];
        table(
            f,
            heads,
            self.nodes.iter().map(|node| {
                let part = |bytes: Option<u64>| {
                    bytes
                        .map_or("?".into(), |bytes| format!("{}%", bytes * 100 / node.bytes.max(1)))
                };
                cells([
                    &node.id,
                    &node.hits,
                    &percent(node.local_hit_ratio()),
                    &node.misses,
                    &node.local_allocations,
                    &node.remote_allocations,
                    &node.moves,
                    &node.demotions,
                    &node.workers,
                    &node.bytes.div_ceil(1 << 20),
                    &part(node.placed_bytes),
                    &part(node.huge_bytes),
                ])
            }),
        )?;

        // Quoting keeps a name's control characters off the terminal.
        table(
            f,
            ["pages", "resident", "by node", "file"],
            self.files.iter().map(|file| {
                cells([
                    &file.pages,
                    &file.resident,
                    &spaced(&file.resident_by_node),
                    &format!("{:?}", file.name),
                ])
            }),
        )
    }
}

fn cells<const N: usize>(values: [&dyn Display; N]) -> [String; N] {
    values.map(|value| value.to_string())
}

fn percent(ratio: Option<f64>) -> String {
    ratio.map_or("?".into(), |ratio| format!("{:.1}%", ratio * 100.0))
}

fn spaced(values: impl IntoIterator<Item = impl Display>) -> String {
    values.into_iter().map(|value| value.to_string()).collect::<Vec<_>>().join(" ")
}

fn weights(partition: &PartitionStats) -> String {
    let weights = partition.weights.iter();
    if weights.len() <= FULL_ROW {
        return spaced(weights.map(|weight| format!("{weight:.0}")));
    }
    spaced(
        weights
            .enumerate()
            .filter(|(_, weight)| **weight >= 0.5)
            .map(|(id, weight)| format!("{id}:{weight:.0}")),
    )
}

/// A blank line and then the rows, aligned right but for the last column. Nothing if there are none.
fn table<const N: usize>(
    f: &mut Formatter<'_>,
    heads: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> fmt::Result {
    let rows: Vec<_> = std::iter::once(heads.map(String::from)).chain(rows).collect();
    if rows.len() == 1 {
        return Ok(());
    }
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0));
    writeln!(f)?;
    for row in &rows {
        writeln!(f)?;
        row.iter()
            .zip(widths)
            .take(N - 1)
            .try_for_each(|(cell, width)| write!(f, "{cell:>width$}  "))?;
        f.write_str(&row[N - 1])?;
    }
    Ok(())
}
