//! Every type that is stored: the journal's events, calls and their outcomes, the keys of steps,
//! and the records in the state folder and in git folders.
//!
//! A change here is a change to the stored format, so read docs/architecture.md first. Nothing here
//! does I/O.

mod budget;
mod call;
mod caveat;
mod commit;
mod conclusion;
mod cool_down;
pub mod digests;
pub mod eval;
mod event;
mod failure;
mod follow_up;
mod following;
mod git_folder;
mod guard;
mod hand_edit;
mod host_rule;
pub mod keeper;
mod land;
pub mod lock_file;
mod model_name;
mod note;
mod order;
mod panel_terms;
mod question;
mod run_summary;
mod sandbox;
mod secrets;
mod settings;
mod step_key;
pub mod swarm;
pub mod task;
mod unit_path;
mod usage;

pub use budget::{Budget, REACHED_BUDGET, Spent, describe_dollars, unpriced_harness_warning};
#[cfg(feature = "temporal")]
pub use call::RunnerId;
pub use call::{
    CallId, CallLocation, KeepChanges, Outcome, Program, Request, Role, Session, WarmName, Work,
    WorktreeId, WorktreeKind,
};
pub use caveat::{Caveat, CaveatKind};
pub use commit::{CommitId, CommitOrTree, Conflict, ForkPoint, Join, Range, TreeId, Treeish};
pub use conclusion::{
    Conclusion, Conversation, Exchange, Finding, FindingState, GAVE_UP, NextStep, PanelVerdict,
    PhaseResult, PhaseStatus, ResumePoint, ReviewResult, Rounds, SeatAnswer, SeatResult, Verdict,
    numbers_of_latest_findings,
};
pub use cool_down::CoolDown;
pub use event::{Ending, Event, Landing, Origin, PhaseOutline, Record, RunSpec, RunStatus};
pub use failure::{CancelReason, ErrorKind, ErrorPattern, Failure, FailureKind};
pub use follow_up::{FollowUp, Restart, RestartCause};
pub use following::*;
pub use git_folder::{Capture, CaptureRecord, LandingRecord};
pub use guard::{Breach, BrokenRule, TestComparison, TestVersion};
pub use hand_edit::{HandEdit, OpenedWork};
pub use host_rule::{Destination, HostPreset, HostRule};
pub use land::{HistoryStyle, LandFlags};
pub use model_name::{AUTO, Model};
pub use note::{Delivery, Note, NoteId, Recipient};
pub use order::{Order, OrderId, OrderReply};
pub use panel_terms::{PanelTerms, SeatTerms};
pub use question::{Answer, DefaultAnswer, NoteUse, Question};
pub use run_summary::RunSummary;
pub use sandbox::{PathRule, PhaseSandbox, SandboxPolicy, SandboxSettings, SharedLogin};
pub use secrets::{CommittedSecret, SecretSources};
pub use settings::{Access, AnswerForm, Format, Limits, Severity, Transport, Via};
pub use step_key::{
    AgentIdentity, CheckName, Gate, PanelInputs, ReviewRangeInputs, StartingFiles, StepKey,
    StepOwner, TurnInputs, TurnName,
};
pub use unit_path::{Segment, UnitPath};
pub use usage::{Cost, Usage};
