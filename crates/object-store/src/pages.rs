//! Reading ranges of one version of an object, from the pool where it has them.
//!
//! A reader never waits for another's fill while it holds one of its own, so readers cannot wait
//! in a circle. Whatever goes wrong in the pool only means that a page is fetched and not kept.

use std::future::poll_fn;
use std::ops::Range;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::stream::{self, StreamExt, TryStreamExt};
use numapool::{Fill, Lookup, OwnedReadGuard, Pool};
use object_store::path::Path;
use object_store::{
    Error, Extensions, GetOptions, OBJECT_STORE_COALESCE_DEFAULT, ObjectStore, Result,
};

use crate::versions::{Version, Versions, strong_tag};

const REQUESTS_AT_ONCE: usize = 10;
/// At most these parts of the pool wait for requests, and are held by `Bytes` that users have.
const CLAIMED_PART: usize = 4;
const LENT_PART: usize = 8;
/// How long another's fill is awaited. Its reader may be a future that is not polled until ours ends.
const PATIENCE: Duration = Duration::from_secs(5);

/// A store, and how much of the pool its readers hold.
pub(crate) struct Source {
    pub(crate) store: Box<dyn ObjectStore>,
    pool: Pool,
    claimed: Share,
    lent: Share,
}

/// Counts frames: each clone stands for one.
#[derive(Clone, Default)]
struct Share(Arc<()>);

/// A page that backs a user's `Bytes`.
struct Lent {
    guard: OwnedReadGuard,
    _share: Share,
}

/// One read of one version.
#[derive(Clone, Copy)]
pub(crate) struct Read<'a> {
    pub(crate) source: &'a Source,
    pub(crate) versions: &'a Versions,
    pub(crate) path: &'a Path,
    pub(crate) version: &'a Version,
    pub(crate) extensions: &'a Extensions,
}

/// The pages of one request, and the fills that were claimed for some of them, in order.
struct Request {
    pages: Range<u64>,
    fills: Vec<(Fill, Share)>,
}

/// Bytes of the object that begin at a page, with that page's number.
type Piece = (u64, Bytes);

impl Source {
    pub(crate) fn new(pool: &Pool, store: Box<dyn ObjectStore>) -> Self {
        Self { store, pool: pool.clone(), claimed: Share::default(), lent: Share::default() }
    }

    fn take(&self, share: &Share, part: usize) -> Option<Share> {
        (Arc::strong_count(&share.0) <= self.pool.frames() / part).then(|| share.clone())
    }
}

pub(crate) fn changed(path: &Path) -> Error {
    let source = "the object changed while it was being read".into();
    Error::Precondition { path: path.to_string(), source }
}

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        &self.guard
    }
}

impl Read<'_> {
    /// The bytes of `range`, which is within the object. It fails with [`Error::Precondition`] or
    /// [`Error::NotFound`] if some must be fetched, and the store no longer has this version.
    pub(crate) async fn range(self, range: Range<u64>) -> Result<Bytes> {
        match self.cached(&range) {
            Some(bytes) => Ok(bytes),
            None => {
                let pieces = Box::pin(self.gather(self.pages_of(&range).collect())).await?;
                Ok(self.assemble(&pieces, &range))
            }
        }
    }

    /// As [`range`](Self::range), with the misses of all of `ranges` fetched together.
    pub(crate) async fn ranges(self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let cached = Vec::from_iter(ranges.iter().map(|range| (range, self.cached(range))));
        let missed = cached.iter().filter(|(_, bytes)| bytes.is_none());
        let mut pages = Vec::from_iter(missed.flat_map(|(range, _)| self.pages_of(range)));
        pages.sort_unstable();
        pages.dedup();
        let pieces = self.gather(pages).await?;
        let whole =
            |(range, bytes): (_, Option<_>)| bytes.unwrap_or_else(|| self.assemble(&pieces, range));
        Ok(cached.into_iter().map(whole).collect())
    }

    /// The bytes of `range`, if the pool has all its pages.
    fn cached(self, range: &Range<u64>) -> Option<Bytes> {
        let pages = self.pages_of(range);
        if pages.is_empty() {
            return Some(Bytes::new());
        }
        let first = self.resident(pages.start)?;
        let within = self.overlap(pages.start, first.len(), range);
        if pages.end - pages.start == 1
            && let Some(_share) = self.source.take(&self.source.lent, LENT_PART)
        {
            return Some(Bytes::from_owner(Lent { guard: first, _share }).slice(within));
        }
        let mut bytes = Vec::with_capacity((range.end - range.start) as usize);
        bytes.extend_from_slice(&first[within]);
        for page in pages.skip(1) {
            let guard = self.resident(page)?;
            bytes.extend_from_slice(&guard[self.overlap(page, guard.len(), range)]);
        }
        Some(bytes.into())
    }

    /// Pieces that cover `wanted` and do not overlap. Both are in order.
    async fn gather(self, wanted: Vec<u64>) -> Result<Vec<Piece>> {
        let (mut pages, mut pieces, mut may_wait) = (wanted.clone(), Vec::new(), true);
        while !pages.is_empty() {
            // 1. Copy what the pool has, and fetch what nobody else is fetching.
            let (requests, awaited) = self.plan(&pages, &wanted, may_wait, &mut pieces);
            let fetches = stream::iter(requests).map(|request| self.fetch(request));
            let fetched: Vec<_> = fetches.buffer_unordered(REQUESTS_AT_ONCE).try_collect().await?;
            for (piece, unclaimed) in fetched {
                self.keep(&piece, unclaimed).await;
                pieces.push(piece);
            }

            // 2. Wait for the others. If one of them gives up, the next round takes its pages over.
            pages = awaited;
            let mut found = 0;
            for &page in &pages {
                let lookup = self.lookup(page).await;
                may_wait = lookup.is_some();
                let Some(Lookup::Found(guard)) = lookup else { break };
                pieces.push((page, Bytes::copy_from_slice(&guard)));
                found += 1;
            }
            pages.drain(..found);
        }
        pieces.sort_unstable_by_key(|&(page, _)| page);
        Ok(pieces)
    }

    /// Gives the requests to make, and the pages that others are filling. No request takes in other
    /// pages of `wanted` than these `pages`, since earlier rounds have pieces for those.
    fn plan(
        self,
        pages: &[u64],
        wanted: &[u64],
        may_wait: bool,
        pieces: &mut Vec<Piece>,
    ) -> (Vec<Request>, Vec<u64>) {
        let (mut requests, mut awaited) = (Vec::<Request>::new(), Vec::new());
        let Version { file, first_page, .. } = self.version;
        let has_frame = |page| file.node_of(first_page + page).is_some();
        for &page in pages {
            let share = self.source.take(&self.source.claimed, CLAIMED_PART);
            let found = match share {
                Some(_) => file.try_lookup(first_page + page),
                None => file.try_read(first_page + page).map(|guard| guard.map(Lookup::Found)),
            };
            let fill = match found {
                Ok(Some(Lookup::Found(guard))) => {
                    pieces.push((page, Bytes::copy_from_slice(&guard)));
                    continue;
                }
                Ok(None) if may_wait && has_frame(page) => {
                    awaited.push(page);
                    continue;
                }
                Ok(Some(Lookup::Missing(fill))) => share.map(|share| (fill, share)),
                Ok(None) | Err(_) => None,
            };
            // A request costs more than a short gap, unless that would be fetched a second time.
            let reaches = |last: &&mut Request| {
                (page - last.pages.end) * self.page_len() <= OBJECT_STORE_COALESCE_DEFAULT
                    && (last.pages.end..page)
                        .all(|gap| !has_frame(gap) && wanted.binary_search(&gap).is_err())
            };
            match requests.last_mut().filter(reaches) {
                Some(last) => {
                    last.pages.end = page + 1;
                    last.fills.extend(fill);
                }
                None => {
                    requests.push(Request { pages: page..page + 1, fills: Vec::from_iter(fill) })
                }
            }
        }
        (requests, awaited)
    }

    /// Makes a request and finishes its fills. Also gives the pages that had none.
    async fn fetch(self, Request { pages, fills }: Request) -> Result<(Piece, Vec<u64>)> {
        let Version { meta, first_page, .. } = self.version;
        let range = pages.start * self.page_len()..meta.size.min(pages.end * self.page_len());
        let options = GetOptions::new()
            .with_range(Some(range.clone()))
            .with_if_match(strong_tag(meta))
            .with_extensions(self.extensions.clone());
        let response = self.source.store.get_opts(self.path, options).await?;
        // Not every store heeds the condition.
        if !self.version.is(&response.meta) {
            return Err(changed(self.path));
        }
        let (given, bytes) = (response.range.clone(), response.bytes().await?);
        if self.versions.is_in_doubt(self.path, self.version) {
            return Err(changed(self.path));
        }
        if given != range || bytes.len() as u64 != range.end - range.start {
            let source = format!(
                "asked for {range:?} of {}, and got {} bytes as {given:?}",
                self.path,
                bytes.len()
            );
            return Err(Error::Generic { store: "CachedStore", source: source.into() });
        }
        let (piece, mut fills) = ((pages.start, bytes), fills.into_iter().peekable());
        let lacks_fill = |&page: &u64| {
            let claimed = fills.next_if(|(fill, _)| fill.page() == first_page + page);
            claimed.map(|(fill, _share)| self.fill(fill, &piece)).is_none()
        };
        let unclaimed = pages.filter(lacks_fill).collect();
        Ok((piece, unclaimed))
    }

    /// Puts `pages` of a piece in the pool, waiting for frames.
    async fn keep(self, piece: &Piece, pages: Vec<u64>) {
        let Version { file, first_page, .. } = self.version;
        for page in pages.into_iter().filter(|page| file.node_of(first_page + page).is_none()) {
            match self.lookup(page).await {
                Some(Lookup::Missing(fill)) => self.fill(fill, piece),
                Some(Lookup::Found(_)) => {}
                None => return,
            }
        }
    }

    fn fill(self, mut fill: Fill, (first, bytes): &Piece) {
        let start = (fill.page() - self.version.first_page - first) as usize * fill.len();
        let bytes = &bytes[start..bytes.len().min(start + fill.len())];
        fill[..bytes.len()].copy_from_slice(bytes);
        drop(fill.finish());
    }

    fn assemble(self, pieces: &[Piece], range: &Range<u64>) -> Bytes {
        let pages = self.pages_of(range);
        let first = pieces.partition_point(|&(page, _)| page <= pages.start) - 1;
        let pieces = &pieces[first..pieces.partition_point(|&(page, _)| page < pages.end)];
        let part = |(page, bytes): &Piece| bytes.slice(self.overlap(*page, bytes.len(), range));
        match pieces {
            [only] => part(only),
            _ => Vec::from_iter(pieces.iter().map(part)).concat().into(),
        }
    }

    /// Where `range` lies among the `len` bytes from `page` on.
    fn overlap(self, page: u64, len: usize, range: &Range<u64>) -> Range<usize> {
        let within = |at: u64| at.saturating_sub(page * self.page_len()).min(len as u64) as usize;
        within(range.start)..within(range.end)
    }

    fn pages_of(self, range: &Range<u64>) -> Range<u64> {
        range.start / self.page_len()..range.end.div_ceil(self.page_len())
    }

    fn resident(self, page: u64) -> Option<OwnedReadGuard> {
        self.version.file.try_read(self.version.first_page + page).ok()?
    }

    /// `None` if it fails or takes too long. The pool's clock wakes a task that waits for a fill.
    async fn lookup(self, page: u64) -> Option<Lookup> {
        let mut lookup = pin!(self.version.file.lookup_async(self.version.first_page + page));
        let start = Instant::now();
        poll_fn(|context| match lookup.as_mut().poll(context) {
            Poll::Pending if start.elapsed() >= PATIENCE => Poll::Ready(None),
            polled => polled.map(Result::ok),
        })
        .await
    }

    fn page_len(self) -> u64 {
        self.version.file.page_len() as u64
    }
}
