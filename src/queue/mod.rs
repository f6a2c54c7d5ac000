//! A folder of task files: `queue.dir`.

mod edn;
mod file;
mod folder;

pub use file::read as read_file;
pub use folder::{Folder, Stamp, Tray};
