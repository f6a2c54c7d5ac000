//! File operations that never follow a link.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

/// Removes a file, a link or a folder, if it is there.
pub fn remove_all(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Err(_) => Ok(()),
        Ok(found) if !found.is_dir() => fs::remove_file(path),
        Ok(_) => fs::remove_dir_all(path).or_else(|_| {
            // Some tools, such as Go, make their cache folders read-only.
            visit(path, &mut |path, found| {
                if found.is_dir() {
                    let _ = fs::set_permissions(path, fs::Permissions::from_mode(0o700));
                }
            });
            fs::remove_dir_all(path)
        }),
    }
}

pub fn disk_usage(path: &Path) -> u64 {
    let mut bytes = 0;
    visit(path, &mut |_, found| bytes += found.blocks() * 512);
    bytes
}

fn visit(path: &Path, each: &mut impl FnMut(&Path, &fs::Metadata)) {
    let Ok(found) = path.symlink_metadata() else {
        return;
    };
    each(path, &found);
    if found.is_dir() {
        path.read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .for_each(|entry| visit(&entry.path(), each));
    }
}

/// Writes a file so that a reader finds all of it or none. A `durable` one also survives a power cut.
pub fn replace_file(path: &Path, contents: &[u8], durable: bool) -> io::Result<()> {
    let partial = path.with_extension(format!("{}.partial", std::process::id()));
    let mut file = File::create(&partial)?;
    file.write_all(contents)?;
    if durable {
        file.sync_data()?;
    }
    fs::rename(&partial, path)?;
    match path.parent() {
        Some(dir) if durable => File::open(dir)?.sync_all(),
        _ => Ok(()),
    }
}

/// Writes a new file, and its folder. Says false, and changes nothing, if there is one already.
pub fn create_file(path: &Path, contents: &[u8]) -> io::Result<bool> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    match File::create_new(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        file => file?.write_all(contents).map(|()| true),
    }
}
