//! Takes the place of `runners.rs` in a build without the feature `temporal`. Each operation says
//! how to get that feature.

use super::Project;
use super::doctor::RunnerCheck;
use crate::base::error::{Error, Result};
use crate::exec::{Local, Runner};
use crate::git::Repo;
use crate::language::compile::{NEEDS_FEATURE, UserSettings};
use crate::language::plan::Plan;
use crate::language::workflow::config::Temporal;
use crate::machine::Home;
use crate::model::{CallId, CancelReason};

fn needs_feature(what: &str) -> Error {
    let message = format!("{what} needs Temporal, and this build of flow is without it");
    Error::usage(message).help(NEEDS_FEATURE)
}

/// This has no values, since no connection can be made.
pub(super) enum Connection {}

impl Connection {
    pub(super) fn from_config(_: &Home) -> Result<Self> {
        Err(needs_feature("`runs_on`"))
    }

    pub(super) fn into_runner(self, _: Local, _: &Plan, _: &[&str]) -> Box<dyn Runner> {
        match self {}
    }
}

pub(super) async fn cancel_calls(_: &Home, _: &str, _: &[CallId], _: CancelReason) -> Result<()> {
    Err(needs_feature("ending a call on a runner"))
}

pub(super) async fn forget_run(_: &Home, _: &Repo, _: &str) -> Result<()> {
    Err(needs_feature("clearing up after runners"))
}

pub(super) async fn run_checks(
    _: &Home,
    _: Result<&Project>,
    config: Option<&Temporal>,
    queues: Vec<String>,
) -> Vec<RunnerCheck> {
    if config.is_none() && queues.is_empty() {
        return Vec::new();
    }
    let error = needs_feature("`runs_on`");
    vec![RunnerCheck::new("temporal", Err(error))]
}

/// This has no values, since this build cannot be a runner.
pub enum QueueServer {}

impl QueueServer {
    pub fn check_is_built_in() -> Result<()> {
        Err(needs_feature("`flow runner`"))
    }

    pub async fn new(
        _: &Home,
        _: &UserSettings,
        _: &str,
        _: Option<String>,
        _: Option<usize>,
        _: bool,
        _: fn(&str),
    ) -> Result<Self> {
        Err(needs_feature("`flow runner`"))
    }

    pub async fn serve(self, _: impl Future<Output = ()>) -> Result<()> {
        match self {}
    }
}
