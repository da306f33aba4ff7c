//! Output files that appear whole or not at all, and never in place of a user's file.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use tempfile::TempPath;

use super::scratch::Scratch;

/// A file that has no name until it is [finished](Self::finish). Make it before the long work, so
/// that a bad name is refused at once.
#[derive(Debug)]
pub(crate) struct NewFile {
    path: PathBuf,
    draft: BufWriter<File>,
    folder: Scratch,
}

const DRAFT: &str = "draft";

impl NewFile {
    pub(crate) fn create(path: &Path) -> Result<Self> {
        let is_folder =
            [&b"/"[..], b"/."].iter().any(|end| path.as_os_str().as_bytes().ends_with(end));
        ensure!(
            !is_folder && path.file_name().is_some(),
            "{path:?} names a folder, and not a file"
        );
        match path.symlink_metadata() {
            Ok(_) => return Err(taken(path)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(error).with_context(|| unwritable(path)),
        }
        let parent = path.parent().filter(|parent| *parent != "").unwrap_or(Path::new("."));
        let folder = Scratch::new_in(parent).with_context(|| unwritable(path))?;
        let draft =
            File::create_new(folder.path().join(DRAFT)).with_context(|| unwritable(path))?;
        Ok(Self { path: path.to_owned(), draft: BufWriter::new(draft), folder })
    }

    /// Writes `contents`, after anything written so far, and gives the file its name.
    pub(crate) fn finish(mut self, contents: impl AsRef<[u8]>) -> Result<()> {
        let draft = self.folder.path().join(DRAFT);
        let written = self.draft.write_all(contents.as_ref()).and_then(|()| self.draft.flush());
        let named = written
            .and_then(|()| Ok(TempPath::try_from_path(draft)?.persist_noclobber(&self.path)?));
        match named {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Err(taken(&self.path)),
            outcome => outcome.with_context(|| unwritable(&self.path)),
        }
    }
}

impl Write for NewFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.draft.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.draft.flush()
    }
}

fn taken(path: &Path) -> anyhow::Error {
    anyhow!("{path:?} exists and is left as it is; give another name, or remove it first")
}

fn unwritable(path: &Path) -> String {
    format!("cannot write {path:?}")
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_file_that_appears_meanwhile_is_kept() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out");
        let (first, second) = (NewFile::create(&path).unwrap(), NewFile::create(&path).unwrap());
        first.finish("first").unwrap();
        assert!(second.finish("second").unwrap_err().to_string().contains("exists"));
        assert!(NewFile::create(&path).is_err());
        assert_eq!(fs::read_to_string(&path).unwrap(), "first");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
