//! Checkpoints, and the recovery that starts from the last one that finished.

use std::collections::HashSet;
use std::sync::Arc;

use numapool::PageFile;

use crate::Result;
use crate::change::Change;
use crate::log::Log;
use crate::tree::{ROOT, Tree};

impl Tree {
    /// Shortens the next recovery. Others go on using the tree, and `pause` is called between steps.
    pub(crate) fn checkpoint(&self, mut pause: impl FnMut() -> Result<()>) -> Result<()> {
        // First the position, then the pages: whatever was logged by now is in a page that the
        // checkpoint will find dirty, or that has been written and will be synced.
        let redo = self.log.end();
        let mut pages = self.file.begin_checkpoint()?;
        while pages.progress().done < pages.progress().total {
            pages.step(8)?;
            pause()?;
        }
        pages.finish()?;
        Ok(self.log.set_redo(redo)?)
    }

    /// Opens a tree, new or old, by redoing the `records` that opening its log gave.
    ///
    /// It logs nothing and leaves the redo position alone, so after a crash it just runs again.
    pub(crate) fn recover(file: PageFile, log: Arc<Log>, records: &[Vec<u8>]) -> Result<Self> {
        grow_to_hold(&file, ROOT)?;
        let mut restored = HashSet::new();
        for mut record in records.iter().map(Vec::as_slice) {
            while !record.is_empty() {
                let (page, change) = Change::decode(&mut record, file.page_len())?;
                if let Change::Image(_) = change {
                    grow_to_hold(&file, page)?;
                    // What the disk has may be torn, so it is not read.
                    change.apply(&mut file.overwrite(page)?);
                    restored.insert(page);
                } else if restored.contains(&page) {
                    change.apply(&mut file.write(page)?);
                }
                // Any other change had its guard before the checkpoint began, which so wrote it.
            }
        }
        Ok(Self { file, log, images: true })
    }
}

/// A file's growth is not durable before a checkpoint.
fn grow_to_hold(file: &PageFile, page: u64) -> Result<()> {
    file.extend((page + 1).saturating_sub(file.pages()))?;
    Ok(())
}
