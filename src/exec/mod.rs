//! Makes one call. It knows nothing of the graph of phases.
//!
//! On this machine, [`Local`] takes a call through these files in turn:
//!
//! 1. `admission` waits for a slot under the run's caps and the machine's.
//! 2. `checkout` takes a worktree from the `worktree_pool`, and makes it hold the starting commit.
//!    `warm` may lend it one that an earlier run has left.
//! 3. `setup` runs `workspace.setup` there, if it is due.
//! 4. `program` applies the `reviewer_guard`, builds a `launch`, gives that its `sandbox`, and has a
//!    `keeper` run it.
//! 5. `outcome` turns the keeper's report into the call's outcome, and `saving` commits its work.
//!
//! `remote` sends a call to another machine, where a `Local` does the same.

mod admission;
mod cancellation;
mod checkout;
mod cool_down;
mod copied_files;
pub mod keeper;
mod launch;
mod leftovers;
mod limiter;
mod local;
mod mock;
mod outcome;
mod program;
mod read_file;
#[cfg(feature = "temporal")]
pub mod remote;
mod rescue;
mod reviewer_guard;
pub mod sandbox;
mod saving;
mod secrets;
mod setup;
mod warm;
mod worktree_pool;

use futures_util::future::LocalBoxFuture;

use crate::base::error::Result;
use crate::model::{CallId, CommitId, Failure, Model, Outcome, Request, Session, WorktreeId};
pub use cancellation::Cancellation;
pub use copied_files::BackgroundCopy;
pub use launch::SearchPaths;
pub use limiter::Caps;
pub use local::{Local, LocalSettings};
pub use mock::{Mock, Mockable, Rule as MockRule, Script as MockScript, UNMOCKED, check_paths};
pub use secrets::Secrets;
pub use setup::Setup;
pub use warm::{IdleWorktree, KeepWarm};

/// Is called just before a call starts, with its worktree if it has one on this machine. It records
/// the start and gives true, or gives false if the call must not start after all.
type OnStart<'a> = &'a dyn Fn(Option<WorktreeId>) -> Result<bool>;

/// What the engine needs of whatever makes its calls.
///
/// A call that fails gives an `Outcome` with a failure. An `Err` means that flow itself cannot go
/// on, as when the disk is full; the call is then left open, to be settled by a later engine.
pub trait Runner {
    /// Gets ready for the first call, as by asking which harnesses each queue's runners have.
    fn open(&self) -> LocalBoxFuture<'_, ()> {
        Box::pin(async {})
    }

    /// Why a model cannot be called now, on this machine or else by the runners of `queue`. None if
    /// nothing is known to be in the way.
    fn obstacle(&self, model: &Model, queue: Option<&str>) -> Option<Failure>;

    /// Whether a mock would answer this request in its program's place.
    fn is_mocked(&self, _request: &Request) -> bool {
        false
    }

    /// Waits for a slot, and makes the call if `on_start` then agrees.
    fn call<'a>(
        &'a self,
        call: Call<'a>,
        on_start: OnStart<'a>,
    ) -> LocalBoxFuture<'a, Result<Outcome>>;

    /// Finishes a call that an earlier engine started. Its slot and its worktree are claimed before
    /// the future is returned, so that no new call can take them.
    fn settle<'a>(
        &'a self,
        call: Call<'a>,
        worktree_id: Option<WorktreeId>,
    ) -> LocalBoxFuture<'a, Result<Outcome>>;

    /// Reserves a conversation's worktree for calls that name `holder`, since the conversation can
    /// go on only there.
    fn hold(&self, session: &Session, holder: &str);

    /// Frees the worktrees that were reserved for `holder`.
    fn release(&self, holder: &str);

    /// Reads a file of the project as a call that starts from `commit` would find it. An ignored
    /// file is in no commit, so it is looked for in the worktree `worktree_id`.
    fn read_file<'a>(
        &'a self,
        path: &'a str,
        commit: Option<&'a CommitId>,
        worktree_id: Option<WorktreeId>,
    ) -> LocalBoxFuture<'a, Result<String, String>>;

    /// Removes the run's worktrees, once any work in them is saved.
    fn clean_up(&self) -> LocalBoxFuture<'_, Result<()>>;

    /// Removes what the run has put on the git remote. `is_settled` says that no call is still
    /// open.
    fn close(&self, _is_settled: bool) -> LocalBoxFuture<'_, ()> {
        Box::pin(async {})
    }

    /// Takes the messages for the user that have gathered since this was last called.
    fn take_notices(&self) -> Vec<String>;
}

/// One call, as the engine hands it to a [`Runner`].
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub id: CallId,
    pub request: &'a Request,
    pub cancellation: &'a Cancellation,
    /// Is called with the name of each remote runner that takes the call.
    #[cfg_attr(not(feature = "temporal"), expect(dead_code))]
    pub on_placed: &'a dyn Fn(&str),
}
