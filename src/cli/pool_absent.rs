//! Stands in for `pool.rs` in a build without the feature `temporal`, and says how to get it.

use std::convert::Infallible;

use super::prepared::Prepared;
use crate::compile::{NEEDS_FEATURE, Plan};
use crate::error::{Error, Result};
use crate::git::Repo;
use crate::keeper::Cancel;
use crate::machine::Home;
use crate::runner::{CallId, Local, Runner};
use crate::workflow::config::Temporal;

fn absent(what: &str) -> Error {
    Error::usage(format!(
        "{what} needs Temporal, and this build of flow is without it"
    ))
    .help(NEEDS_FEATURE)
}

pub fn settings(_: &Home, prepared: &Prepared, in_flight: &[&str]) -> Result<Option<Infallible>> {
    if prepared.mock.is_some() || (prepared.plan.queues().is_empty() && in_flight.is_empty()) {
        Ok(None)
    } else {
        Err(absent("`runs_on`"))
    }
}

pub fn runner(local: Local, _: Option<Infallible>, _: &Plan, _: &[&str]) -> Box<dyn Runner> {
    Box::new(local)
}

pub async fn cancel(_: &Home, _: &str, _: &[CallId], _: Cancel) -> Result<()> {
    Err(absent("ending a call on a runner"))
}

pub async fn forget(_: &Home, _: &Repo, _: &str) -> Result<()> {
    Err(absent("clearing up after runners"))
}

pub async fn examine(
    _: &Home,
    config: Option<&Temporal>,
    queues: Vec<String>,
) -> Vec<(String, Result<String>)> {
    Vec::from_iter(
        (config.is_some() || !queues.is_empty())
            .then(|| ("temporal".to_owned(), Err(absent("`runs_on`")))),
    )
}

pub async fn serve(_: super::runner::Args) -> Result<()> {
    Err(absent("`flow runner`"))
}
