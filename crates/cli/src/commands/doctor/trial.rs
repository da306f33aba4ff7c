//! Building the pool once, and what that showed.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::Result;
use numapool::placement::{Audit, Binding, Plan, Report, Size};
use numapool::store::MemoryStore;
use numapool::topology::Topology;
use numapool::{Builder, ErrorKind, Placement, Pool};
use numapool_segment::Headroom;

use super::check::{Check, Status};
use crate::output::grouped;

pub(super) struct Trial {
    /// `None` if the machine's description alone rules the pool out.
    pub(super) plan: Option<Plan>,
    pub(super) built: numapool::Result<Built>,
    /// The room under the cgroup's limits, before the pool was built.
    pub(super) memory_room: Option<Headroom>,
    pub(super) hugetlb_room: Option<Headroom>,
}

pub(super) struct Built {
    pub(super) time: Duration,
    pub(super) hit_ns: f64,
    pub(super) report: Report,
    pub(super) audit: numapool::Result<Audit>,
}

impl Trial {
    /// It is an error only if the settings are wrong on any machine. The pool is gone afterwards.
    /// It is not built at all if a seccomp filter would kill for that.
    pub(super) fn run(builder: &Builder, machine: &Topology, is_killed: bool) -> Result<Self> {
        let plan = match builder.plan(machine) {
            Err(error) if is_wrong_anywhere(&error) => return Err(error.into()),
            plan => plan.ok(),
        };
        let huge_page_size = plan.as_ref().and_then(Plan::huge_page_size);
        let hugetlb_room = huge_page_size.and_then(|size| Headroom::hugetlb_cgroup(size as usize));
        let memory_room = Headroom::cgroup();
        let killed = "a seccomp filter kills the process that builds it: see system-calls";
        let built = match is_killed {
            true => Err(numapool::Error::new(ErrorKind::Config, killed)),
            false => build(builder),
        };
        Ok(Self { plan, built, memory_room, hugetlb_room })
    }

    pub(super) fn report(&self) -> Option<&Report> {
        self.built.as_ref().ok().map(|built| &built.report)
    }

    pub(super) fn pool_check(&self) -> Check {
        let Built { time, hit_ns, report, .. } = match &self.built {
            Ok(built) => built,
            Err(error) => return Check::new("pool", Status::Fail, error.to_string()),
        };
        let (frames, page_size) = (report.frames as u64, report.page_size as u64);
        let mut detail = format!(
            "{} in {} frames, built in {time:.0?}; a hit takes {hit_ns:.0} ns",
            Size(frames * page_size),
            grouped(frames),
        );
        report.notices.iter().for_each(|notice| detail += &format!("; {notice}"));
        let status = if report.notices.is_empty() { Status::Ok } else { Status::Warn };
        Check::new("pool", status, detail)
    }

    pub(super) fn placement_check(&self) -> Option<Check> {
        let Built { report, audit, .. } = self.built.as_ref().ok()?;
        let check = |status, detail: String| Some(Check::new("placement", status, detail));
        let audit = match audit {
            Ok(audit) => audit,
            Err(error) => return check(Status::Warn, error.to_string()),
        };
        if report.placement == Placement::FirstTouch {
            return check(Status::Ok, "frames will land where they are first used".into());
        }
        let astray = audit.regions.iter().map(|r| r.bytes.saturating_sub(r.placed_bytes()));
        let is_held =
            |binding| matches!(binding, Binding::Bound | Binding::Interleaved | Binding::OnlyNode);
        match Size(astray.sum()) {
            Size(0) if report.regions.iter().all(|region| is_held(region.binding)) => {
                check(Status::Ok, "the kernel has every byte on its node".into())
            }
            Size(0) => check(Status::Warn, "every byte is on its node, but may be moved".into()),
            astray => check(
                if report.placement == Placement::Strict { Status::Fail } else { Status::Warn },
                format!("{astray} is not on its node: free memory there, or use a smaller pool"),
            ),
        }
    }
}

fn is_wrong_anywhere(error: &numapool::Error) -> bool {
    let cause = error.cause().and_then(|cause| cause.downcast_ref::<numapool_placement::Error>());
    error.kind() == ErrorKind::Config
        && cause.is_none_or(|cause| cause.kind() != numapool_placement::ErrorKind::Node)
}

fn build(builder: &Builder) -> numapool::Result<Built> {
    let start = Instant::now();
    let pool = builder.build()?;
    let (time, audit) = (start.elapsed(), pool.audit());
    Ok(Built { time, audit, hit_ns: time_hits(&pool)?, report: pool.placement().clone() })
}

/// The time of a read of one of a few cached pages, at best.
fn time_hits(pool: &Pool) -> numapool::Result<f64> {
    const READS: u64 = 2000;
    // Even a partition that may not search the others has room for them.
    let pages = (pool.frames() / pool.placement().partitions).clamp(1, 16) as u64;
    let file = pool.attach("doctor", MemoryStore::with_size(pages * pool.page_size() as u64))?;
    let mut best = Duration::MAX;
    for _ in 0..5 {
        let start = Instant::now();
        for page in (0..pages).cycle().take(READS as usize) {
            black_box(file.read(page)?[0]);
        }
        best = best.min(start.elapsed());
    }
    Ok(best.as_nanos() as f64 / READS as f64)
}
