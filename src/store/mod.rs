//! The journal in SQLite, the state that is folded from its events, and the folders of task files.

mod caveats;
mod database;
mod diagnosis;
mod failed_units;
pub mod figures;
mod journal;
mod orders;
mod secrets;
mod state;
pub mod swarm;
pub mod task_folder;

pub use database::{RunRow, Store};
pub use diagnosis::{Diagnoser, Diagnosis, FailedBecause};
pub use failed_units::FailedUnit;
pub use journal::Journal;
pub use orders::OrderProgress;
pub use state::{CallState, FollowUpState, HandEditState, NoteState, PanelRecord, RunState, Unit};
