//! Puts a run's result on its branch, and then lands it as `land` says.

mod account;
mod merge;
mod pull_request;

use serde_json::Value;

use super::action::conclude;
use super::check::{Checked, Trial};
use super::context::Context;
use super::{Abort, Engine, Halt};
use crate::compile::Plan;
use crate::digest::Digest;
use crate::error::Cause;
use crate::git::CommitId;
use crate::runner::Venue;
use crate::store::{Ending, Origin, Recipe, UnitPath};
use crate::workflow::land::Via;

/// A mocked run makes up its work, which goes no further than a branch unless the command line says so.
pub fn via(plan: &Plan, recipe: &Recipe) -> Via {
    recipe.land.unwrap_or(if recipe.mock.is_some() {
        Via::Branch
    } else {
        plan.land.via
    })
}

/// The branch to merge into, or to open a pull request against.
pub fn landing_target(plan: &Plan, origin: &Origin, data: &Value) -> Result<String, String> {
    let named = plan
        .land
        .into
        .as_ref()
        .map(|into| into.code.render_without_files(data))
        .transpose()?;
    let named = named
        .map(|name| name.trim().to_owned())
        .filter(|name| !name.is_empty());
    named
        .or(origin.began_on.clone())
        .ok_or_else(|| "HEAD is detached, and `land.into` names no branch".to_owned())
}

/// The work of a run that has succeeded, on its branch.
struct Cargo<'a> {
    context: &'a Context,
    /// What the phases came to, before any squash.
    result: &'a CommitId,
    commit: &'a CommitId,
    branch: &'a str,
}

impl Engine<'_> {
    /// Sets the ending's branch and commit, and its reason if they cannot land. `context` sees every phase.
    pub(super) async fn land(&self, context: &Context, ending: &mut Ending) -> Result<(), Halt> {
        let (Some(repo), Some(result)) = (self.repo, ending.commit.clone()) else {
            return Ok(());
        };
        let (origin, via) = {
            let state = self.journal.state();
            (state.origin.clone(), via(self.plan, &state.recipe))
        };
        let (land, mut commit) = (&self.plan.land, result.clone());
        if let (true, None, Some(base)) = (land.squash, &ending.reason, &origin.base) {
            match self.squash(context, &result, base).await {
                Ok(squashed) => commit = squashed,
                Err(Abort::Fail(why)) => (ending.reason, ending.is_unlanded) = (Some(why), true),
                Err(Abort::Halt(halt)) => return Err(halt),
            }
        }
        let (name, ours) = self.journal.state().branch.clone().unzip();
        let branch = match repo
            .put_branch(&name.unwrap_or(origin.branch), &commit, ours.as_ref())
            .await
        {
            Ok(branch) => branch,
            Err(error) if error.cause == Cause::DiskFull => return Err(error.into()),
            Err(error) => {
                ending.reason = Some(format!(
                    "cannot make the branch ({error}); make one with `git branch NAME {commit}`"
                ));
                return Ok(());
            }
        };
        if ending.reason.is_none() && (via != Via::Branch || land.check.is_some()) {
            let body = async |context: &Context| {
                let cargo = Cargo {
                    context,
                    result: &result,
                    commit: &commit,
                    branch: &branch,
                };
                match via {
                    Via::Branch => self.check_before_landing(&cargo, &commit).await?,
                    Via::Merge => self.land_by_merge(&cargo).await?,
                    Via::Pr => self.land_by_pull_request(&cargo).await?,
                }
                Ok(conclude(None))
            };
            let context = Context {
                upstream: Digest::default(),
                ..context.at(UnitPath::default().part("land", via))
            };
            ending.reason = self
                .unit(
                    context,
                    &land.fingerprint,
                    std::slice::from_ref(&commit),
                    body,
                )
                .await?
                .result
                .error
                .clone();
            ending.is_unlanded = ending.reason.is_some();
        }
        (ending.branch, ending.commit) = (Some(branch), Some(commit));
        Ok(())
    }

    async fn squash(
        &self,
        context: &Context,
        result: &CommitId,
        base: &CommitId,
    ) -> Result<CommitId, Abort> {
        let message = self.landing_account(context, result).await?.message();
        let squash = async || {
            let commit = self
                .isolated()?
                .commit(&result.tree(), &[base], &message)
                .await?;
            self.keep("squash", &commit).await.map(|_| commit)
        };
        let step = crate::store::StepKey::new(
            &UnitPath::default(),
            0,
            "squash",
            &(result, &self.plan.land.fingerprint),
        );
        Ok(self.step(step, squash).await?)
    }

    async fn check_before_landing(
        &self,
        cargo: &Cargo<'_>,
        commit: &CommitId,
    ) -> Result<(), Abort> {
        let trial = Trial {
            venue: Venue::Fresh,
            ..Trial::of(commit, self.plan.workspace.timeouts)
        };
        match self
            .run_check(cargo.context, self.plan.land.check.as_deref(), trial)
            .await?
        {
            Checked::Passed => Ok(()),
            Checked::Red(red, _) => Err(Abort::Fail(format!(
                "nothing was landed, since `land.check` fails on commit {}: {}",
                commit.short(),
                red.describe()
            ))),
            Checked::NotRun(error) => {
                Err(Abort::Fail(format!("nothing was landed, since {error}")))
            }
        }
    }

    fn target(&self) -> Result<String, Abort> {
        let origin = self.journal.state().origin.clone();
        landing_target(self.plan, &origin, &self.base_data()).map_err(Abort::Fail)
    }
}
