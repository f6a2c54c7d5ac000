//! Puts a run's result on its branch, and then lands it as `land` says.

mod added_commits;
mod agents_push;
mod description;
mod history;
mod merge;
mod pull_request;

use serde_json::Value;

use super::check::{CheckOutcome, CheckRequest};
use super::context::Context;
use super::{Abort, Engine, Halt};
use crate::base::digest::Digest;
use crate::base::error::Category;
use crate::language::plan::Plan;
use crate::model::{
    CallLocation, Caveat, CaveatKind, CommitId, Conclusion, Ending, Event, FollowUp, Origin, Range,
    Role, RunSpec, Segment, UnitPath, Via,
};
use crate::store::{CallState, RunState};

pub use added_commits::{agents_commits_on, refuse_agents_commits};
pub use agents_push::{AgentsPush, UnjudgedWork};
pub(super) use pull_request::Destination;

/// How a run lands. A mocked run makes up its work, so that goes no further than a branch unless
/// the command line says so.
pub fn via(plan: &Plan, run_spec: &RunSpec) -> Via {
    run_spec.land.unwrap_or(if run_spec.mock.is_some() {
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
struct FinishedWork<'a> {
    context: &'a Context,
    /// What the phases came to, with the commits of all their rounds.
    result: &'a CommitId,
    /// The commit on the run's branch. It is `result`, unless its history was rewritten.
    commit: &'a CommitId,
    branch: &'a str,
}

impl Engine<'_> {
    /// Sets the ending's branch and commit, and its reason if the work cannot land. `context` can
    /// name every phase.
    pub(super) async fn land(&self, context: &Context, ending: &mut Ending) -> Result<(), Halt> {
        let (Some(result), Some(_)) = (ending.commit.clone(), self.repo) else {
            return Ok(());
        };
        let follow_up = self.latest_follow_up();
        let base = match &follow_up {
            Some(follow_up) => follow_up.start.clone(),
            None => self.journal.state().origin.base.clone(),
        };
        let mut commit = result.clone();
        if ending.reason.is_none()
            && let Some(from) = base.filter(|base| *base != result)
        {
            let to = result.clone();
            let work = Range { from, to };
            match self.rewrite_history(context, &work, &mut commit).await {
                Ok(()) => {}
                Err(Abort::Fail(why)) => {
                    ending.reason = Some(why);
                    ending.is_unlanded = true;
                }
                Err(Abort::Halt(halt)) => return Err(halt),
            }
        }
        let placed = match &follow_up {
            // The branch may be public, so a commit that a resume would replace must stay off it.
            Some(_) if ending.reason.is_some() => return Ok(()),
            Some(follow_up) => self.add_to_branch(context, follow_up, &commit).await,
            None => (self.put_on_branch(&commit).await).map(|branch| (branch, commit.clone())),
        };
        let (branch, tip) = match placed {
            Ok(placed) => placed,
            Err(Abort::Fail(why)) => {
                ending.is_unlanded = follow_up.is_some();
                ending.reason = Some(why);
                return Ok(());
            }
            Err(Abort::Halt(halt)) => return Err(halt),
        };
        // The branch had newer commits, so the result is its merge with them.
        let result = if tip == commit { result } else { tip.clone() };
        if ending.reason.is_none() {
            let work = FinishedWork {
                context,
                result: &result,
                commit: &tip,
                branch: &branch,
            };
            ending
                .caveats
                .extend(self.unchecked_join(context, &result).await?);
            self.land_from_branch(&work, ending).await?;
        }
        ending.branch = Some(branch);
        ending.commit = Some(tip);
        Ok(())
    }

    fn latest_follow_up(&self) -> Option<FollowUp> {
        Some(self.journal.state().follow_ups.last()?.follow_up.clone())
    }

    /// The caveat for a result that flow merged from parts which were checked, if no check runs on
    /// the whole.
    async fn unchecked_join(
        &self,
        context: &Context,
        result: &CommitId,
    ) -> Result<Option<Caveat>, Halt> {
        if !has_checked_only_parts(&self.journal.state(), result) {
            return Ok(None);
        }
        let second_parent = self.repository()?.resolve(&format!("{result}^2")).await?;
        if second_parent.is_none() {
            return Ok(None);
        }
        let unmoved = context.clone().with_variable("moved", false.into());
        if let Ok(Some(_)) = self
            .check_program(&unmoved, self.plan.land.check.as_deref(), Some(result))
            .await
        {
            return Ok(None);
        }
        let text = format!(
            "the result, commit {}, joins work that was only checked in parts; `land.check` checks the whole",
            result.short()
        );
        Ok(Some(Caveat::new(CaveatKind::UncheckedMerge, text)))
    }

    /// Points the run's branch at `commit`, and gives the branch's name.
    pub(super) async fn put_on_branch(&self, commit: &CommitId) -> Result<String, Abort> {
        let name = match &self.journal.state().branch {
            Some((name, _)) => name.clone(),
            None => self.journal.state().origin.branch.clone(),
        };
        let ours = self.journal.state().possible_branch_tips();
        if !ours.contains(commit) {
            self.record(Event::BranchPrepared {
                commit: commit.clone(),
            })?;
        }
        let branch = match self.repository()?.put_branch(&name, commit, &ours).await {
            Ok(branch) => branch,
            Err(error) if error.category == Category::DiskFull => return Err(error.into()),
            Err(error) => {
                let why = format!(
                    "cannot make the branch ({error}); make one with `git branch NAME {commit}`"
                );
                return Err(Abort::Fail(why));
            }
        };
        self.journal.count_effect();
        if self.journal.state().branch != Some((branch.clone(), commit.clone())) {
            self.record(Event::BranchMade {
                branch: branch.clone(),
                commit: commit.clone(),
            })?;
        }
        Ok(branch)
    }

    async fn land_from_branch(
        &self,
        work: &FinishedWork<'_>,
        ending: &mut Ending,
    ) -> Result<(), Halt> {
        let land = &self.plan.land;
        let via = via(self.plan, &self.journal.state().run_spec);
        if via == Via::Branch {
            let context = check_context(work, work.commit);
            if let Ok(None) = self
                .check_program(&context, land.check.as_deref(), Some(work.commit))
                .await
            {
                return Ok(());
            }
        }
        let body = async |context: &Context| {
            let work = FinishedWork { context, ..*work };
            match via {
                Via::Branch => self.check_before_landing(&work, work.commit).await?,
                Via::Merge => self.land_by_merge(&work).await?,
                Via::Pr => self.land_by_pull_request(&work).await?,
            }
            Ok(Conclusion::from_error(None))
        };
        let context = landing_context(work, &via.to_string());
        let landed = self
            .run_unit(
                context,
                &land.fingerprint,
                std::slice::from_ref(work.commit),
                body,
            )
            .await?;
        ending.reason.clone_from(&landed.result.error);
        ending.caveats.extend(
            self.flaky_caveat(|call| matches!(call.path.last_segment(), Segment::Landing(_))),
        );
        // This is outside the unit, so it also happens if an earlier engine finished the landing.
        match via {
            Via::Merge if !landed.has_failed() => {
                ending.caveats.extend(self.unchecked_merge(work).await?)
            }
            Via::Pr if !landed.has_failed() => {
                ending.reason = self.update_description(work).await?
            }
            _ => {}
        }
        ending.is_unlanded = ending.reason.is_some();
        Ok(())
    }

    async fn check_before_landing(
        &self,
        work: &FinishedWork<'_>,
        commit: &CommitId,
    ) -> Result<(), Abort> {
        let request = CheckRequest {
            location: CallLocation::Fresh,
            ..CheckRequest::of(commit, self.plan.workspace.timeouts)
        };
        let context = check_context(work, commit);
        let check = self.plan.land.check.as_deref();
        match self.run_check(&context, check, request).await?.outcome {
            CheckOutcome::Passed => Ok(()),
            CheckOutcome::Failed(failed, _) => Err(Abort::Fail(format!(
                "nothing was landed, since `land.check` fails on commit {}: {}",
                commit.short(),
                failed.describe()
            ))),
            CheckOutcome::NotRun(error) => {
                Err(Abort::Fail(format!("nothing was landed, since {error}")))
            }
        }
    }

    /// A commit of `into` that the run was built on, and that the user has since dropped. Landing
    /// would bring it back.
    async fn dropped_commit(&self, into: &str, tip: &CommitId) -> Result<Option<CommitId>, Halt> {
        let repo = self.repository()?;
        let origin = self.journal.state().origin.clone();
        let shared = match (origin.fork_point, origin.base) {
            (Some(recorded), _) if recorded.branch == into => Some(recorded.commit),
            (_, Some(base)) => repo.fork_point(into, &base).await?,
            (_, None) => None,
        };
        let Some(shared) = shared else {
            return Ok(None);
        };
        Ok((!repo.contains(tip, &shared).await?).then_some(shared))
    }

    fn target(&self) -> Result<String, Abort> {
        let origin = self.journal.state().origin.clone();
        landing_target(self.plan, &origin, &self.base_data()).map_err(Abort::Fail)
    }
}

/// Whether some check has passed, but no check or command has passed on `result` itself.
fn has_checked_only_parts(state: &RunState, result: &CommitId) -> bool {
    let passed = || state.calls.values().filter(|call| call.has_succeeded());
    let has_run_on_result = |call: &CallState| {
        let commit = call.outcome.as_ref().and_then(|it| it.commit.as_ref());
        commit == Some(result) && matches!(call.request.role, Role::Check | Role::Command)
    };
    passed().any(|call| call.request.role == Role::Check) && !passed().any(has_run_on_result)
}

/// The context in which `land.check` runs on `commit`.
fn check_context(work: &FinishedWork<'_>, commit: &CommitId) -> Context {
    work.context
        .clone()
        .with_variable("moved", (commit != work.commit).into())
}

/// The context of the unit `land[name]`, which depends on its commit and on no phase.
fn landing_context(work: &FinishedWork<'_>, name: &str) -> Context {
    Context {
        upstream: Digest::default(),
        ..work
            .context
            .at(UnitPath::default().join(Segment::Landing(name)))
    }
}
