//! Makes one call: takes a slot and a worktree, runs a keeper, commits. It knows no graph.

mod admission;
mod call;
mod custody;
mod limiter;
mod local;
mod mock;
mod pool;
mod process;
mod read;
#[cfg(feature = "temporal")]
pub mod remote;
mod setup;

use futures_util::future::LocalBoxFuture;

use crate::error::Result;
use crate::git::CommitId;
use crate::harness::{Failure, Model};
pub use call::{
    CallId, Cancellation, Keep, Outcome, Program, Request, Role, Session, Site, Venue, Work,
};
pub use limiter::Caps;
pub use local::{Local, LocalSettings};
pub use mock::{Mock, Mockable, Rule as MockRule, Script as MockScript, UNMOCKED, check_paths};
pub use setup::Setup;

/// What the engine needs of whatever makes its calls.
///
/// An `Err` means that flow itself cannot go on, as when the disk is full; the call is left open, to be settled later.
pub trait Runner {
    /// Learns what it needs to before the first call.
    fn open(&self) -> LocalBoxFuture<'_, ()> {
        Box::pin(async {})
    }

    /// Why a model cannot be called now, on this machine or by a queue's runners, if it cannot.
    fn obstacle(&self, model: &Model, queue: Option<&str>) -> Option<Failure>;

    /// Waits for room, and runs the request if `on_start` then agrees.
    fn call<'a>(
        &'a self,
        call: Call<'a>,
        on_start: &'a dyn Fn(Option<Site>) -> Result<bool>,
    ) -> LocalBoxFuture<'a, Result<Outcome>>;

    /// Finishes a call that an earlier engine started. Its slot and worktree are claimed before this returns.
    fn settle<'a>(
        &'a self,
        call: Call<'a>,
        site: Option<Site>,
    ) -> LocalBoxFuture<'a, Result<Outcome>>;

    /// Keeps the worktree in which a conversation can go on from other calls, until `holder` is released.
    fn hold(&self, session: &Session, holder: &str);

    /// Frees the worktrees that were kept for `holder`.
    fn release(&self, holder: &str);

    /// A file as a call that starts from `commit`, near `site`, would find it.
    fn read_file<'a>(
        &'a self,
        path: &'a str,
        commit: Option<&'a CommitId>,
        site: Option<Site>,
    ) -> LocalBoxFuture<'a, Result<String, String>>;

    /// Removes the worktrees, once what they hold is safe.
    fn clean_up(&self) -> LocalBoxFuture<'_, Result<()>>;

    /// Tidies what it has put on other machines. `is_settled` says that no call is open.
    fn close(&self, _is_settled: bool) -> LocalBoxFuture<'_, ()> {
        Box::pin(async {})
    }

    /// What the user should be told, since the last time that this was asked.
    fn take_notices(&self) -> Vec<String>;
}

#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub id: CallId,
    pub request: &'a Request,
    pub cancellation: &'a Cancellation,
    /// Is told the name of each runner that takes it.
    #[cfg_attr(not(feature = "temporal"), expect(dead_code))]
    pub on_placed: &'a dyn Fn(&str),
}
