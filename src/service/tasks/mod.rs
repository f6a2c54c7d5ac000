//! Reads and changes a queue of tasks: that of a run's swarm, a task folder, or both.

mod change;
mod find;
mod queue;

pub use change::NextStepForTask;
pub use find::QueueChoice;
pub(super) use queue::update_from_folder;
pub use queue::{LoadedQueue, TaskQueue};
