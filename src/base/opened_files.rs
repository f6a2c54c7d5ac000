//! Learns which files any process opens, and which folders it lists, while some work goes on. Only Linux can tell.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub const IS_SUPPORTED: bool = cfg!(target_os = "linux");

/// What processes have read. The paths are relative to the watched root.
#[derive(Debug, Default, PartialEq)]
pub struct OpenedFiles {
    pub files: BTreeSet<PathBuf>,
    pub listed_folders: BTreeSet<PathBuf>,
}

/// Awaits `work`, and tells what was read directly in `folders`, which are relative to
/// `root`. That is None if the system could not watch all of them, or lost some events.
#[cfg(target_os = "linux")]
pub async fn during<T>(
    work: impl Future<Output = T>,
    root: &Path,
    folders: BTreeSet<&Path>,
) -> (T, Option<OpenedFiles>) {
    let Ok(mut watcher) = linux::Watcher::start(root, folders) else {
        return (work.await, None);
    };
    let mut work = std::pin::pin!(work);
    loop {
        // The system queues only so many events, so they are read while the work goes on.
        let ended = tokio::time::timeout(linux::READ_INTERVAL, &mut work).await;
        watcher.read_events();
        if let Ok(result) = ended {
            return (result, watcher.opened);
        }
    }
}

#[cfg(not(target_os = "linux"))]
pub async fn during<T>(
    work: impl Future<Output = T>,
    _root: &Path,
    _folders: BTreeSet<&Path>,
) -> (T, Option<OpenedFiles>) {
    (work.await, None)
}

#[cfg(target_os = "linux")]
mod linux {
    use std::collections::{BTreeSet, HashMap};
    use std::mem::MaybeUninit;
    use std::os::fd::OwnedFd;
    use std::path::Path;
    use std::time::Duration;

    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
    use rustix::io::Errno;

    use super::OpenedFiles;

    pub const READ_INTERVAL: Duration = Duration::from_millis(20);

    pub struct Watcher<'a> {
        inotify: OwnedFd,
        folders_by_watch: HashMap<i32, &'a Path>,
        /// None once an event has been lost.
        pub opened: Option<OpenedFiles>,
    }

    impl<'a> Watcher<'a> {
        pub fn start(root: &Path, folders: BTreeSet<&'a Path>) -> Result<Self, Errno> {
            let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
            let mut folders_by_watch = HashMap::new();
            for folder in folders {
                let events = WatchFlags::OPEN | WatchFlags::ACCESS;
                let watch = inotify::add_watch(&inotify, root.join(folder), events)?;
                folders_by_watch.insert(watch, folder);
            }
            Ok(Self {
                inotify,
                folders_by_watch,
                opened: Some(OpenedFiles::default()),
            })
        }

        pub fn read_events(&mut self) {
            let mut buffer = [MaybeUninit::uninit(); 16 << 10];
            let mut events = inotify::Reader::new(&self.inotify, &mut buffer);
            while let Some(opened) = &mut self.opened {
                match events.next() {
                    Err(Errno::AGAIN) => return,
                    Ok(event) if !event.events().contains(ReadFlags::QUEUE_OVERFLOW) => {
                        if let Some(folder) = self.folders_by_watch.get(&event.wd()) {
                            add_event(opened, folder, &event);
                        }
                    }
                    _ => self.opened = None,
                }
            }
        }
    }

    /// An event that names no file is about `folder` itself.
    fn add_event(opened: &mut OpenedFiles, folder: &Path, event: &inotify::Event) {
        match event.file_name() {
            Some(name) if !event.events().contains(ReadFlags::ISDIR) => {
                opened.files.insert(folder.join(&*name.to_string_lossy()));
            }
            None if event.events().contains(ReadFlags::ACCESS) => {
                opened.listed_folders.insert(folder.to_owned());
            }
            _ => {}
        }
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::fs;

    use super::*;

    #[tokio::test]
    async fn it_tells_the_files_that_were_opened_and_the_folders_that_were_listed() {
        let root = tempfile::tempdir().unwrap();
        let root = root.path();
        fs::create_dir(root.join("src")).unwrap();
        for name in ["top", "src/read", "src/unread"] {
            fs::write(root.join(name), "").unwrap();
        }
        let work = async {
            fs::read(root.join("top")).unwrap();
            fs::read(root.join("src/read")).unwrap();
            fs::metadata(root.join("src/unread")).unwrap();
            fs::read_dir(root.join("src")).unwrap().count();
        };
        let ((), opened) = during(work, root, ["", "src"].map(Path::new).into()).await;
        let expected = OpenedFiles {
            files: ["src/read".into(), "top".into()].into(),
            listed_folders: ["src".into()].into(),
        };
        assert_eq!(opened, Some(expected));
    }

    #[tokio::test]
    async fn there_is_no_list_if_a_folder_cannot_be_watched() {
        let root = tempfile::tempdir().unwrap();
        let folders = [Path::new("missing")].into();
        assert_eq!(during(async { 7 }, root.path(), folders).await, (7, None));
    }
}
