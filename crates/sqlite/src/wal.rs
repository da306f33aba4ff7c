//! The committed frames of a database's WAL in the pool.
//!
//! A committed frame stays as it is until the WAL restarts, and each frame's header has a checksum
//! over the whole WAL so far. So one header, read from the file, vouches for all frames before it,
//! unless a restart has written over them. Their salt shows that when they are loaded.
//!
//! In the middle of a restore, even frames with the right salt may be of another history. A copy
//! ends by closing the file, so the frames last only until anybody but this VFS does that.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use numapool::Pool;
use numapool_sync::Mutex;

use crate::ffi::Code;
use crate::inode::{Identity, Inode};
use crate::inotify::{Inotify, Watch};
use crate::pages::Pages;
use crate::stock::StockFile;
use crate::version::WalState;
use crate::wal_frames::{frame_at, has_frames};

/// What the pool's name for a WAL adds to that of its database.
pub(crate) const NAME_SUFFIX: &str = "-wal frames";

pub(crate) fn path_of(database: &Path) -> PathBuf {
    let mut path = database.as_os_str().to_owned();
    path.push("-wal");
    path.into()
}

/// One page of the pool for each frame up to the last of `state`.
#[derive(Clone)]
pub(crate) struct WalPages {
    pub(crate) pages: Arc<Pages>,
    state: WalState,
    /// The [`Witness`]'s, from before any frame was loaded.
    epoch: u64,
}

impl WalPages {
    /// The frame whose page is exactly these bytes of the WAL, if it belongs here.
    pub(crate) fn frame(&self, now: WalState, offset: u64, len: usize) -> Option<u64> {
        let is_ours = now.salt == self.state.salt && len == self.state.page_size as usize;
        frame_at(offset, len as u64).filter(|&frame| is_ours && frame < self.state.frames.into())
    }
}

/// Tells when another file may have been copied over the WAL, or put in its place.
#[derive(Default)]
struct Witness {
    /// With the file that it is on, and the closes that it had counted at the last look.
    watch: Option<(Identity, Watch, u64)>,
    epoch: u64,
}

impl Witness {
    /// Brings the epoch up to date. `None` if this file has no watch.
    fn look(&mut self, identity: Identity, is_drained: bool) -> Option<u64> {
        let (_, watch, seen) = self.watch.as_mut().filter(|(watched, ..)| *watched == identity)?;
        let closes = watch.closes(is_drained)?;
        self.epoch += closes - std::mem::replace(seen, closes);
        Some(self.epoch)
    }

    /// `None` if the kernel refuses, or the database's WAL is now another file.
    fn start(
        &mut self,
        inotify: &'static Inotify,
        database: &Path,
        identity: Identity,
    ) -> Option<u64> {
        let inode = Inode::open(&path_of(database), identity)?;
        // The old one goes first, since the kernel gives one file's watches the same id.
        self.watch = None;
        self.watch = Some((identity, inotify.watch_closes(&inode)?, 0));
        self.epoch += 1;
        self.look(identity, true)
    }
}

/// What all connections to one database share.
pub(crate) struct WalCache {
    pages: Mutex<Option<WalPages>>,
    witness: Mutex<Witness>,
    inotify: &'static Inotify,
}

impl WalCache {
    pub(crate) fn new(inotify: &'static Inotify) -> Self {
        Self { pages: Mutex::default(), witness: Mutex::default(), inotify }
    }

    /// The frames that are committed `now`, for a caller whose lock keeps the WAL from restarting.
    pub(crate) fn pages(
        &self,
        (pool, database): (&Pool, &Path),
        (wal, identity): (StockFile, Identity),
        now: impl FnOnce() -> Option<WalState>,
    ) -> Result<Option<WalPages>, Code> {
        // In this order, what was seen is never ahead of `now` merely for being newer.
        let seen = self.pages.lock().clone();
        let is_cacheable =
            |now: &WalState| now.frames > 0 && now.page_size as usize == pool.page_size();
        let Some(now) = now().filter(is_cacheable) else { return Ok(None) };
        // While a backup is being copied in, the index may belong to another WAL than the file's.
        if !has_frames(wal, now)? {
            return Ok(None);
        }
        let is_drained = self.inotify.is_drained();
        let mut witness = self.witness.lock();
        let epoch = witness.look(identity, is_drained);
        let Some(epoch) = epoch.or_else(|| witness.start(self.inotify, database, identity)) else {
            return Ok(None);
        };
        drop(witness);
        let end = |state: WalState| (state.frames, state.checksum);
        let pages = match &seen {
            // Recovery can shorten a WAL and leave the headers of its later frames in the file.
            Some(seen)
                if (seen.epoch, seen.state.salt) == (epoch, now.salt)
                    && seen.state.frames <= now.frames
                    && (end(seen.state) == end(now) || has_frames(wal, seen.state)?) =>
            {
                Some(seen.pages.clone())
            }
            _ => {
                let name = format!("{}{NAME_SUFFIX}", database.display());
                Pages::attach(pool, name.as_ref()).map(Arc::new)
            }
        };
        let current = pages.map(|pages| WalPages { pages, state: now, epoch });
        let address = |it: &Option<WalPages>| it.as_ref().map(|it| Arc::as_ptr(&it.pages));
        let mut shared = self.pages.lock();
        // The shared state must vouch for every frame that anybody loads, so it never goes back.
        let is_newer = address(&current) != address(&seen)
            || shared.as_ref().is_some_and(|shared| shared.state.frames < now.frames);
        if is_newer && address(&shared) == address(&seen) {
            shared.clone_from(&current);
        }
        Ok(current)
    }

    /// Has a connection of ours `close` its WAL, without that being taken for the end of a copy.
    pub(crate) fn closing(&self, identity: Identity, close: impl FnOnce() -> Code) -> Code {
        let mut witness = self.witness.lock();
        let Some(before) = witness.look(identity, false) else {
            drop(witness);
            return close();
        };
        let code = close();
        if witness.look(identity, false) == Some(before + 1) {
            witness.epoch = before;
        }
        code
    }

    pub(crate) fn clear(&self) {
        let _old = self.pages.lock().take();
    }
}
