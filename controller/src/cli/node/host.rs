//! The node's files, as a container sees them under its mount of the node's root.

use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};

use anyhow::Context;

/// As in Linux.
const MOST_LINKS: u32 = 40;

pub(super) struct Host {
    pub root: PathBuf,
}

impl Host {
    pub fn at(root: &Path) -> Self {
        Self { root: root.to_owned() }
    }

    /// Where a path of the node is, or None if nothing is there.
    ///
    /// A link such as /var/run -> /run must stay within the node's root. `openat2` could do this, but needs Linux 5.6.
    pub fn find(&self, path: &Path) -> io::Result<Option<PathBuf>> {
        // Without the mount, every file would seem to be absent.
        if self.root.read_dir().is_ok_and(|mut entries| entries.next().is_none()) || !self.root.is_dir() {
            return Err(io::Error::other(format!("the node's root is not mounted at {}", self.root.display())));
        }
        let (mut found, mut rest, mut links) = (self.root.clone(), path.to_owned(), 0);
        loop {
            let mut parts = rest.components();
            let Some(part) = parts.next() else { return Ok(Some(found)) };
            let mut after = parts.as_path().to_owned();
            match part {
                Component::RootDir => found = self.root.clone(),
                Component::ParentDir if found != self.root => drop(found.pop()),
                Component::Normal(name) => match found.join(name).symlink_metadata() {
                    Ok(entry) if entry.is_symlink() && links == MOST_LINKS => {
                        return Err(rustix::io::Errno::LOOP.into());
                    }
                    Ok(entry) if entry.is_symlink() => {
                        (after, links) = (found.join(name).read_link()?.join(after), links + 1)
                    }
                    Ok(_) => found.push(name),
                    Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
                    Err(error) => return Err(error),
                },
                _ => {}
            }
            rest = after;
        }
    }

    /// None if there is no such file.
    pub fn read(&self, path: &str) -> anyhow::Result<Option<String>> {
        let read = || self.find(Path::new(path))?.map(std::fs::read).transpose();
        let bytes = read().with_context(|| format!("cannot read the node's {path}"))?;
        Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }
}
