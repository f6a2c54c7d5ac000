//! Learns which files any process opens while some work goes on. Only Linux can tell.

use std::collections::BTreeSet;
use std::path::Path;

pub const IS_SUPPORTED: bool = cfg!(target_os = "linux");

/// The paths of the files that were opened, relative to the watched root.
pub type OpenedFiles = BTreeSet<String>;

/// Awaits `work`, and lists the files that were opened directly in `folders`, which are relative to
/// `root`. The list is None if the system could not watch all of them, or lost some events.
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
                let watch = inotify::add_watch(&inotify, root.join(folder), WatchFlags::OPEN)?;
                folders_by_watch.insert(watch, folder);
            }
            Ok(Self {
                inotify,
                folders_by_watch,
                opened: Some(OpenedFiles::new()),
            })
        }

        pub fn read_events(&mut self) {
            let mut buffer = [MaybeUninit::uninit(); 16 << 10];
            let mut events = inotify::Reader::new(&self.inotify, &mut buffer);
            while let Some(opened) = &mut self.opened {
                match events.next() {
                    Err(Errno::AGAIN) => return,
                    Ok(event) if !event.events().contains(ReadFlags::QUEUE_OVERFLOW) => {
                        let folder = self.folders_by_watch.get(&event.wd());
                        if let (Some(folder), Some(name)) = (folder, event.file_name()) {
                            let path = folder.join(&*name.to_string_lossy());
                            opened.insert(path.to_string_lossy().into_owned());
                        }
                    }
                    _ => self.opened = None,
                }
            }
        }
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::fs;

    use super::*;

    #[tokio::test]
    async fn only_the_files_that_were_opened_are_listed() {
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
        };
        let ((), opened) = during(work, root, ["", "src"].map(Path::new).into()).await;
        assert_eq!(Vec::from_iter(opened.unwrap()), ["src/read", "top"]);
    }

    #[tokio::test]
    async fn there_is_no_list_if_a_folder_cannot_be_watched() {
        let root = tempfile::tempdir().unwrap();
        let folders = [Path::new("missing")].into();
        assert_eq!(during(async { 7 }, root.path(), folders).await, (7, None));
    }
}
