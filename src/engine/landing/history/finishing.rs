//! `land.sign`, `land.signoff` and `land.hooks`, which make the run's own commits once more.

use std::collections::HashMap;

use crate::base::error::Category;
use crate::base::text;
use crate::engine::context::Context;
use crate::engine::{Abort, Engine, Halt};
use crate::git::CommitContents;
use crate::model::{
    CallLocation, CommitId, Conclusion, Program, Range, Request, Role, Segment, StepKey, UnitPath,
    Work,
};

/// Runs the hooks as `git commit` would, in a worktree at the commit's parent.
const RUN_HOOKS: &str = include_str!("run-hooks.sh");

impl Engine<'_> {
    /// The commit that takes the place of `work.to`. What `left_alone` leads to stays as it is.
    pub(in crate::engine::landing) async fn finish_commits(
        &self,
        context: &Context,
        work: &Range,
        left_alone: &[CommitId],
    ) -> Result<CommitId, Abort> {
        let land = &self.plan.land;
        if !land.runs_hooks {
            return self.remake_commits(None, work, left_alone).await;
        }
        // A unit is what lets a resume run a hook again after it has failed.
        let body = async |context: &Context| {
            let mut conclusion = Conclusion::from_error(None);
            let tip = self.remake_commits(Some(context), work, left_alone).await?;
            conclusion.result.commit = Some(tip);
            Ok(conclusion)
        };
        let path = UnitPath::default().join(Segment::Landing("hooks"));
        let heads = std::slice::from_ref(&work.to);
        let ended = self.run_unit(context.at(path), &land.fingerprint, heads, body);
        let result = ended.await?.result.clone();
        match (result.error, result.commit) {
            (None, Some(tip)) => Ok(tip),
            (error, _) => Err(Abort::Fail(error.unwrap_or_default())),
        }
    }

    /// As [`finish_commits`](Self::finish_commits), for a commit that flow made to join `tips`.
    pub(in crate::engine::landing) async fn finish_merge(
        &self,
        merge: &CommitId,
        tips: [&CommitId; 2],
    ) -> Result<CommitId, Abort> {
        let range = Range {
            from: tips[0].clone(),
            to: merge.clone(),
        };
        self.remake_commits(None, &range, &[tips[1].clone()]).await
    }

    /// The hooks run as calls of `hooks_context`, if there is one.
    async fn remake_commits(
        &self,
        hooks_context: Option<&Context>,
        work: &Range,
        left_alone: &[CommitId],
    ) -> Result<CommitId, Abort> {
        let land = &self.plan.land;
        if !land.signs && !land.signs_off && hooks_context.is_none() {
            return Ok(work.to.clone());
        }
        let repo = self.repository()?;
        let mut replacements = HashMap::<CommitId, CommitId>::new();
        for commit in repo.commits_in(work, left_alone).await? {
            let mut contents = repo.contents_of(&commit).await?;
            if land.signs_off {
                contents.message = repo.with_signoff(&contents.message).await?;
            }
            // git runs no `pre-commit` on a merge either.
            if let (Some(context), [parent]) = (hooks_context, &contents.parents[..]) {
                let message = self.run_hooks(context, parent, &commit, &contents.message);
                contents.message = message.await?;
            }
            for parent in &mut contents.parents {
                *parent = replacements.get(parent).unwrap_or(parent).clone();
            }
            let replacement = self.remake_commit(&commit, &contents).await?;
            replacements.insert(commit, replacement);
        }
        Ok(replacements.remove(&work.to).unwrap_or(work.to.clone()))
    }

    async fn remake_commit(
        &self,
        commit: &CommitId,
        contents: &CommitContents,
    ) -> Result<CommitId, Abort> {
        let signs = self.plan.land.signs;
        let remake = async || {
            let remade = self.repository()?.recommit(contents, signs).await?;
            self.keep_commit("finished", &remade).await?;
            Ok(remade)
        };
        let step = StepKey::finished_commit(commit, &contents.parents, &contents.message, signs);
        match self.run_step(step, remake).await {
            Err(Halt::Error(error)) if signs && error.category == Category::Other => {
                Err(Abort::Fail(format!(
                    "nothing was landed, since a commit cannot be signed: {error}\n\
                     To finish, unlock the key and resume the run"
                )))
            }
            remade => Ok(remade?),
        }
    }

    /// Gives the message as `commit-msg` has left it.
    async fn run_hooks(
        &self,
        context: &Context,
        parent: &CommitId,
        commit: &CommitId,
        message: &str,
    ) -> Result<String, Abort> {
        let repo = self.repository()?;
        let hooks = [
            repo.hook("pre-commit").await?,
            repo.hook("commit-msg").await?,
        ];
        if hooks == [None, None] {
            return Ok(message.to_owned());
        }
        let mut words = ["sh", "-c", RUN_HOOKS, "hooks", commit.as_str()]
            .map(str::to_owned)
            .to_vec();
        words.extend(hooks.map(|file| file.unwrap_or_default().display().to_string()));
        let work = Work::Command {
            program: Program::Argv(words),
            stdin: Some(format!("{}\n", message.trim_end())),
        };
        let limits = self.plan.workspace.timeouts.for_command();
        let request = Request {
            location: CallLocation::Clean,
            ..context.request(Role::Command, work, Some(parent), limits)
        };
        let step = StepKey::command(context.step_owner(), &request, &context.upstream);
        let outcome = self.call_once(context, &step, request).await?;
        match &outcome.failure {
            None => Ok(outcome.output.clone()),
            Some(failure) => Err(Abort::Fail(format!(
                "nothing was landed, since your git hooks refuse commit {} ({failure}):\n{}\n\
                 To finish, mend the hook and resume the run, or amend the commits and land them by hand",
                commit.short(),
                text::tail(outcome.stderr.trim(), 2000)
            ))),
        }
    }
}
