//! A folder of task files: `queue.dir`.

mod edn;
mod file;
mod folder;
mod scan;

pub use file::read as read_file;
pub use folder::{Folder, Tray};
pub use scan::{Scanner, id_is_taken};
