//! Keeps a sandbox's copy of a login the same as the user's file, in both directions.
//!
//! Tokens rotate, so a login that a CLI renews must reach the user's file at once. The file cannot
//! simply be mounted inside, since codex and others replace it by renaming, which a mount forbids.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rustix::fs::{AtFlags, Mode, OFlags, openat, renameat, unlinkat};
use serde_json::Value;

use crate::model::SharedLogin;

const INTERVAL: Duration = Duration::from_millis(50);
const MAX_LOGIN_BYTES: u64 = 1 << 20;
const PARTIAL_FILE: &str = ".flow-login";

/// Keeps logins in step on a thread of its own, and once more when it is dropped.
pub struct LoginSync {
    stop: mpsc::Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl LoginSync {
    /// Makes each copy before it returns. None if there are no logins.
    pub fn start(logins: &[SharedLogin]) -> io::Result<Option<Self>> {
        if logins.is_empty() {
            return Ok(None);
        }
        let mut copies: Vec<_> = logins
            .iter()
            .map(LoginCopy::make)
            .collect::<io::Result<_>>()?;
        let (stop, stop_request) = mpsc::channel();
        let keep_in_step = move || {
            let mut is_running = true;
            while is_running {
                is_running = stop_request.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout);
                for copy in &mut copies {
                    // What fails is tried again the next time.
                    let _ = copy.pass_on_change();
                }
            }
        };
        let thread = Some(thread::Builder::new().spawn(keep_in_step)?);
        Ok(Some(Self { stop, thread }))
    }
}

impl Drop for LoginSync {
    fn drop(&mut self) {
        let _ = self.stop.send(());
        self.thread.take().map(JoinHandle::join);
    }
}

struct LoginCopy {
    original: PathBuf,
    /// The copy's folder. The program can write there, so no link in it is ever followed.
    folder: File,
    name: PathBuf,
    /// What both files held when they were last the same.
    last_shared: Vec<u8>,
}

impl LoginCopy {
    fn make(login: &SharedLogin) -> io::Result<Self> {
        let mut folders = fs::DirBuilder::new();
        folders.recursive(true).mode(0o700).create(&login.folder)?;
        let name = login
            .original
            .file_name()
            .ok_or(io::ErrorKind::InvalidInput)?;
        let copy = Self {
            // A link, as into a folder of dotfiles, must stay a link.
            original: login.original.canonicalize()?,
            folder: File::open(&login.folder)?,
            name: name.into(),
            last_shared: fs::read(&login.original)?,
        };
        copy.write_copy(&copy.last_shared)?;
        Ok(copy)
    }

    /// If both files have changed, the user's wins.
    fn pass_on_change(&mut self) -> io::Result<()> {
        let outside = fs::read(&self.original)?;
        if outside != self.last_shared {
            if parse(&outside).is_some() {
                self.write_copy(&outside)?;
                self.last_shared = outside;
            }
            return Ok(());
        }
        let inside = self.read_copy()?;
        if inside != self.last_shared && may_replace(&self.last_shared, &inside) {
            replace_privately(&self.original, &inside)?;
            self.last_shared = inside;
        }
        Ok(())
    }

    fn read_copy(&self) -> io::Result<Vec<u8>> {
        // Opening a pipe that was put in its place would otherwise wait for ever.
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = File::from(openat(&self.folder, &self.name, flags, Mode::empty())?);
        let mut contents = Vec::new();
        file.take(MAX_LOGIN_BYTES).read_to_end(&mut contents)?;
        Ok(contents)
    }

    fn write_copy(&self, contents: &[u8]) -> io::Result<()> {
        let _ = unlinkat(&self.folder, PARTIAL_FILE, AtFlags::empty());
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let partial = openat(&self.folder, PARTIAL_FILE, flags, Mode::RUSR | Mode::WUSR)?;
        File::from(partial).write_all(contents)?;
        Ok(renameat(
            &self.folder,
            PARTIAL_FILE,
            &self.folder,
            &self.name,
        )?)
    }
}

/// None for a login that is being rewritten in place, which is empty or cut short for a moment.
fn parse(contents: &[u8]) -> Option<Value> {
    serde_json::from_slice(contents)
        .ok()
        .filter(Value::is_object)
}

/// Whether a sandboxed program may put `new` in the place of the user's login.
fn may_replace(old: &[u8], new: &[u8]) -> bool {
    let (old, Some(new)) = (parse(old).unwrap_or_default(), parse(new)) else {
        return false;
    };
    let known = commands_in(&old);
    commands_in(&new).iter().all(|it| known.contains(it))
}

/// pi runs a value that starts with `!` as a command, and would do so outside the sandbox.
fn commands_in(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) if text.starts_with('!') => vec![text],
        Value::Array(items) => items.iter().flat_map(commands_in).collect(),
        Value::Object(fields) => fields.values().flat_map(commands_in).collect(),
        _ => Vec::new(),
    }
}

/// Only the owner can read the new file.
fn replace_privately(path: &Path, contents: &[u8]) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    let mut partial = tempfile::NamedTempFile::new_in(folder)?;
    partial.write_all(contents)?;
    partial.as_file().sync_data()?;
    partial.persist(path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_login_with_no_link_and_no_command_replaces_the_users() {
        let root = tempfile::tempdir().unwrap();
        let [original, other, folder] = ["login", "other", "inside"].map(|it| root.path().join(it));
        fs::write(&original, "{}").unwrap();
        fs::write(&other, r#"{"private": 1}"#).unwrap();
        let inside = folder.join("login");
        let login = SharedLogin { original, folder };
        let mut copy = LoginCopy::make(&login).unwrap();
        let mut users_after_a_step = || {
            let _ = copy.pass_on_change();
            fs::read_to_string(&login.original).unwrap()
        };

        fs::write(&inside, r#"{"token":"#).unwrap();
        assert_eq!(users_after_a_step(), "{}");
        fs::write(&inside, r#"{"vendor": {"key": "\u0021touch x"}}"#).unwrap();
        assert_eq!(users_after_a_step(), "{}");
        fs::remove_file(&inside).unwrap();
        assert_eq!(users_after_a_step(), "{}");
        std::os::unix::fs::symlink(&other, &inside).unwrap();
        assert_eq!(users_after_a_step(), "{}");

        fs::write(&login.original, r#"{"token": 2}"#).unwrap();
        assert_eq!(users_after_a_step(), r#"{"token": 2}"#);
        assert_eq!(fs::read_to_string(&inside).unwrap(), r#"{"token": 2}"#);
        assert_eq!(fs::read_to_string(&other).unwrap(), r#"{"private": 1}"#);
        fs::write(&inside, r#"{"token": 3}"#).unwrap();
        assert_eq!(users_after_a_step(), r#"{"token": 3}"#);
    }
}
