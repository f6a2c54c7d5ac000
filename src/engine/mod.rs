//! Runs a plan. It knows no CLI by name and never prints.
//!
//! Everything that has an effect or makes a choice is journaled as a *step*. A resume runs this
//! same code from the start, and takes the result of each finished step from the journal.
//!
//! A run begins in `run`. `schedule` decides which phases start, and hands each phase's action to
//! `agent`, `review` or `swarm`. Those make their calls through `calls`. At the end, `landing` puts
//! the result on a branch.

mod agent;
mod budget;
mod calls;
mod check;
mod commits;
mod context;
mod control;
mod follow_up;
mod following;
mod guard_rules;
mod halt;
mod hand_edits;
mod landing;
mod notes;
mod question;
mod reply;
mod review;
mod run;
mod schedule;
mod shared_budget;
mod swarm;
mod template_data;
mod test_comparison;
#[cfg(test)]
mod tests;
mod units;

use std::cell::RefCell;

use crate::exec::Runner;
use crate::git::{History, Repo};
use crate::language::plan::Plan;
use crate::model::SecretSources;
use crate::store::Journal;
pub use control::{Control, Stop};
pub use follow_up::choose_source;
pub use following::fixed_poll_interval;
use halt::{Abort, Halt};
pub use landing::{
    AgentsPush, UnjudgedWork, agents_commits_on, landing_target, refuse_agents_commits, via,
};
pub use reply::blocks::without_blocks;
pub use reply::verdict::severity_of;
pub use run::FailedWork;
pub use shared_budget::SharedBudget;
pub use template_data::{base_data, render_command, render_env};
pub use test_comparison::Manifest;

/// Runs one plan. It is handed its runner, its commits, its clock and its random source, so that a
/// test can replace them.
pub struct Engine<'a> {
    pub plan: &'a Plan,
    /// The run's events and state, and the clock.
    pub journal: &'a Journal,
    /// Makes the calls to agents and commands.
    pub runner: &'a dyn Runner,
    /// The commits that phases start from and make. None outside a git repository.
    pub history: Option<&'a dyn History>,
    /// The user's repository, for landing and for reviewing uncommitted files. With none, nothing
    /// is landed.
    pub repo: Option<&'a Repo>,
    /// Where the run's secrets are. The journal has the masker for them.
    pub secrets: &'a SecretSources,
    pub control: &'a Control,
    pub width: Width,
    /// Spreads out the retries of calls that failed together.
    pub random: RefCell<fastrand::Rng>,
}

impl Engine<'_> {
    /// `text`, with the run's secrets masked.
    fn mask(&self, text: &str) -> String {
        self.journal.masker().mask(text).into_owned()
    }
}

/// How many calls of each kind can run at once.
#[derive(Clone, Copy)]
pub struct Width {
    pub agents: u32,
    pub commands: u32,
}
