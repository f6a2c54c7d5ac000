//! The task folder, which a swarm names in `queue.dir`: a file for each task, in a subfolder for
//! its status.

mod edn;
mod file;
mod folder;
mod list;
mod scan;

pub use file::read_one as read_file;
pub use folder::{Folder, StatusFolder};
pub use scan::{Scanner, id_is_taken};
