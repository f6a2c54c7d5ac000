//! The journal, its events, and the state folded from them.

mod conclusion;
mod database;
mod event;
mod journal;
mod path;
mod state;
pub mod swarm;

pub use conclusion::{
    Answer, Carry, Conclusion, Conversation, Exchange, Finding, Next, PanelVerdict, PhaseResult,
    PhaseStatus, ReviewResult, Rounds, SeatResult, Verdict,
};
pub use database::{Order, RunRow, Store};
pub use event::{
    Ending, Event, Landing, Origin, Outline, Question, Recipe, Record, RunStatus, StepKey,
};
pub use journal::Journal;
pub use path::UnitPath;
pub use state::{CallState, Hearing, RunState};
