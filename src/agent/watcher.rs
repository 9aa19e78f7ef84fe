//! Noticing that the content under some paths has changed, for the sidecar.
//!
//! It polls. A few `stat` calls cost next to nothing, and unlike inotify they cannot lose track of
//! a swapped link or a replaced directory, overflow a queue, or run out of the node's watches.

use std::{
    collections::BTreeMap,
    fs::{self, File, Metadata},
    io::{self, Read},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::Duration,
};

use sha2::{Digest, Sha256};
use tokio::time::{Instant, sleep};
use walkdir::WalkDir;

const POLL: Duration = Duration::from_millis(200);
/// Each is checked five times a second. More than this is no config directory.
const MAX_FILES: usize = 10_000;
/// Files that never stop changing are acted on after this many debounce periods.
const MAX_DEBOUNCES: u32 = 10;

type Versions = BTreeMap<PathBuf, [i64; 4]>;
/// The digest of each file.
pub type Content = BTreeMap<PathBuf, [u8; 32]>;

/// Polls some paths, and remembers what they last held.
pub struct FileWatcher {
    roots: Vec<PathBuf>,
    debounce: Duration,
    versions: Versions,
    content: Content,
}

impl FileWatcher {
    /// Fails if a path cannot be read now. Later on, such a failure is taken for a swap under way.
    pub fn new(roots: Vec<PathBuf>, debounce: Duration) -> io::Result<Self> {
        let versions = versions(&roots)?;
        Ok(Self { content: content(&versions)?, roots, debounce, versions })
    }

    pub fn content(&self) -> &Content {
        &self.content
    }

    /// Returns once the content differs from what it was, and has stopped changing.
    pub async fn changed(&mut self) {
        self.changed_within(Duration::MAX).await;
    }

    /// Gives up after `timeout`, but never while the files are in the middle of changing.
    pub async fn changed_within(&mut self, timeout: Duration) -> bool {
        let (start, mut has_warned) = (Instant::now(), false);
        while start.elapsed() < timeout {
            sleep(POLL).await;
            match self.poll().await {
                Ok(true) => return true,
                Ok(false) => has_warned = false,
                Err(error) if !std::mem::replace(&mut has_warned, true) => {
                    tracing::warn!("cannot read the watched files, and will keep trying: {error}");
                }
                Err(_) => {}
            }
        }
        false
    }

    async fn poll(&mut self) -> io::Result<bool> {
        let mut seen = versions(&self.roots)?;
        if seen == self.versions {
            return Ok(false);
        }
        let (first, mut last) = (Instant::now(), Instant::now());
        while last.elapsed() < self.debounce && first.elapsed() / MAX_DEBOUNCES < self.debounce {
            sleep(POLL.min(self.debounce)).await;
            let now = versions(&self.roots)?;
            if now != seen {
                seen = now;
                last = Instant::now();
            }
        }
        let content = content(&seen)?;
        let differs = content != self.content;
        self.versions = seen;
        self.content = content;
        Ok(differs)
    }
}

fn versions(roots: &[PathBuf]) -> io::Result<Versions> {
    let mut found = Versions::new();
    for root in roots {
        // The kubelet's `..data` and its dated directories are reached through the visible links.
        let is_visible = |entry: &walkdir::DirEntry| {
            entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b"..")
        };
        for entry in WalkDir::new(root).follow_links(true).into_iter().filter_entry(is_visible) {
            match entry {
                Ok(entry) => {
                    let file = fs::metadata(entry.path()).ok().filter(Metadata::is_file);
                    found.extend(file.map(|file| (entry.into_path(), version(&file))));
                }
                // A dangling link, a loop of links, or a file deleted just now: none has content.
                Err(error) if error.depth() > 0 && error.io_error().is_none_or(is_absent) => {}
                Err(error) => {
                    let kind = error.io_error().map_or(io::ErrorKind::Other, io::Error::kind);
                    return Err(about(error.path().unwrap_or(root), &kind.into()));
                }
            }
            if found.len() > MAX_FILES {
                let why = format!("more than {MAX_FILES} files; name the config's own directory");
                return Err(about(root, &io::Error::other(why)));
            }
        }
    }
    Ok(found)
}

fn is_absent(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::NotFound
}

fn content(versions: &Versions) -> io::Result<Content> {
    let entry =
        |path: &PathBuf| Ok((path.clone(), digest(path).map_err(|error| about(path, &error))?));
    versions.keys().map(entry).collect()
}

fn digest(path: &Path) -> io::Result<[u8; 32]> {
    let (mut file, mut hash, mut buffer) = (File::open(path)?, Sha256::new(), [0; 16 * 1024]);
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hash.finalize().into()),
            read => hash.update(&buffer[..read]),
        }
    }
}

fn about(path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

/// Differs after any write to, or replacement of, a file.
fn version(metadata: &Metadata) -> [i64; 4] {
    [
        metadata.ino().cast_signed(),
        metadata.size().cast_signed(),
        metadata.ctime(),
        metadata.ctime_nsec(),
    ]
}

#[cfg(test)]
mod tests {
    use restamp_testkit::{Scratch, block_on, publish};

    use super::*;

    #[test]
    fn a_swap_to_the_same_content_is_no_change() {
        let volume = Scratch::new();
        publish(volume.path(), &[("level", "info")]);
        let mut watcher = FileWatcher::new(vec![volume.path().to_owned()], Duration::ZERO).unwrap();
        let mut changes_with = |level| {
            publish(volume.path(), &[("level", level)]);
            block_on(watcher.changed_within(Duration::from_millis(100)))
        };
        assert_eq!(["info", "warn", "warn"].map(&mut changes_with), [false, true, false]);
    }
}
