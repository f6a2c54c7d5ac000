//! Removes, measures and writes files and folders. None of the walks here follows a link.

use std::fs::{self, File, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

/// The unit in which the system counts a file's blocks, whatever the file system's block size.
const BYTES_PER_BLOCK: u64 = 512;

/// Removes a file, a link or a folder, if it is there.
pub fn remove_all(path: &Path) -> io::Result<()> {
    let Ok(metadata) = path.symlink_metadata() else {
        return Ok(());
    };
    if !metadata.is_dir() {
        return fs::remove_file(path);
    }
    if fs::remove_dir_all(path).is_ok() {
        return Ok(());
    }
    // Some tools, such as Go, make their cache folders read-only.
    make_accessible(path);
    fs::remove_dir_all(path)
}

/// Lets the owner change every folder and read every file at or below `path`. Errors are ignored.
pub fn make_accessible(path: &Path) {
    walk(path, &mut |path, metadata| {
        let bits = if metadata.is_dir() { 0o700 } else { 0o400 };
        grant(path, metadata, bits);
    });
}

/// Adds permission bits to a file or a folder that lacks them. Errors are ignored.
pub fn grant(path: &Path, metadata: &Metadata, bits: u32) {
    let has_bits = metadata.mode() & bits == bits;
    if !has_bits && !metadata.is_symlink() {
        let _ = fs::set_permissions(path, fs::Permissions::from_mode(metadata.mode() | bits));
    }
}

/// A number that changes when anything at or below `path` is added, removed or written.
pub fn change_stamp(path: &Path) -> u64 {
    let mut stamp = 0_u64;
    walk(path, &mut |path, metadata| {
        let mut hasher = DefaultHasher::new();
        path.hash(&mut hasher);
        metadata.ino().hash(&mut hasher);
        metadata.size().hash(&mut hasher);
        metadata.mode().hash(&mut hasher);
        metadata.mtime().hash(&mut hasher);
        metadata.mtime_nsec().hash(&mut hasher);
        // A sum does not depend on the order in which a folder is read.
        stamp = stamp.wrapping_add(hasher.finish());
    });
    stamp
}

/// When a file last changed. Unlike the time of modification, no program can set this one.
pub fn change_time(metadata: &Metadata) -> (i64, i64) {
    (metadata.ctime(), metadata.ctime_nsec())
}

/// The latest [`change_time`] of anything at or below `path`.
///
/// A file with several hard links counts by its time of modification, since a new link elsewhere
/// moves its change time.
pub fn latest_change_time(path: &Path) -> (i64, i64) {
    let mut latest = (0, 0);
    walk(path, &mut |_, metadata| {
        let time = match metadata.is_file() && metadata.nlink() > 1 {
            true => (metadata.mtime(), metadata.mtime_nsec()),
            false => change_time(metadata),
        };
        latest = latest.max(time);
    });
    latest
}

/// The bytes of disk that everything at or below `path` takes up.
pub fn disk_usage(path: &Path) -> u64 {
    let mut blocks = 0;
    walk(path, &mut |_, metadata| blocks += metadata.blocks());
    blocks * BYTES_PER_BLOCK
}

/// Calls `visit` for `path` and everything below it, skipping whatever cannot be read.
///
/// A folder is visited before it is opened, so that `visit` can make it readable. The walkdir crate
/// opens it first.
fn walk(path: &Path, visit: &mut impl FnMut(&Path, &Metadata)) {
    if let Ok(metadata) = path.symlink_metadata() {
        walk_from(path, &metadata, visit);
    }
}

fn walk_from(path: &Path, metadata: &Metadata, visit: &mut impl FnMut(&Path, &Metadata)) {
    visit(path, metadata);
    if metadata.is_dir()
        && let Ok(entries) = path.read_dir()
    {
        for entry in entries.flatten() {
            // The entry is looked up in its open folder, which is quicker than by its whole path.
            if let Ok(metadata) = entry.metadata() {
                walk_from(&entry.path(), &metadata, visit);
            }
        }
    }
}

/// Writes a file atomically, so that a reader finds either the old contents or all of the new ones.
/// A `durable` write also survives a power cut.
pub fn replace_file(path: &Path, contents: &[u8], durable: bool) -> io::Result<()> {
    let partial = path.with_extension(format!("{}.partial", std::process::id()));
    let mut file = File::create(&partial)?;
    file.write_all(contents)?;
    if durable {
        file.sync_data()?;
    }
    fs::rename(&partial, path)?;
    if durable && let Some(dir) = path.parent() {
        File::open(dir)?.sync_all()?;
    }
    Ok(())
}

/// Creates a file and its folder. Returns false, and changes nothing, if the file exists already.
pub fn create_file(path: &Path, contents: &[u8]) -> io::Result<bool> {
    if let Some(dir) = path.parent() {
        fs::create_dir_all(dir)?;
    }
    let mut file = match File::create_new(path) {
        Ok(file) => file,
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => return Ok(false),
        Err(error) => return Err(error),
    };
    file.write_all(contents)?;
    Ok(true)
}
