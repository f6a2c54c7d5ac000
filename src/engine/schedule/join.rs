//! Merges the work of parallel phases, and has `workspace.resolver` resolve their conflicts.

use std::rc::Rc;

use crate::base::digest::Digest;
use crate::base::text;
use crate::engine::agent::job::{Job, JobSpec, ReplyOutcome};
use crate::engine::agent::rounds;
use crate::engine::context::Context;
use crate::engine::{Abort, Engine, Halt};
use crate::language::plan::AgentAction;
use crate::model::{
    CommitId, Conclusion, Join, KeepChanges, Role, Rounds, Segment, StepKey, UnitPath, digests,
};
use crate::prompts;
use crate::store::{CallState, Unit};

const ADVICE_WITHOUT_RESOLVER: &str =
    "Order the phases with `needs` or `sequential`, or name a `workspace.resolver`";

/// The merge of several commits.
pub struct Joined {
    /// The merge of all that would merge.
    pub commit: CommitId,
    /// Why the rest would not, and what to do about that.
    pub conflict: Option<String>,
}

/// The phase that made a commit.
struct CommitAuthor {
    phase: String,
    /// What the phase's agent was asked. None if the phase has no agent.
    prompt: Option<String>,
}

impl Engine<'_> {
    /// Merges `heads` into one commit. None if there are none, as in a run without isolation.
    pub(in crate::engine) async fn join(
        &self,
        context: &Context,
        heads: &[CommitId],
    ) -> Result<Option<Joined>, Halt> {
        let (Some(history), Some((first, others))) = (self.history, heads.split_first()) else {
            return Ok(None);
        };
        if others.is_empty() {
            return Ok(Some(Joined {
                commit: first.clone(),
                conflict: None,
            }));
        }
        let merge = async || {
            let message = "Merge the work of parallel phases";
            let join = history.join(first, others, message).await?;
            self.keep_commit("join", &join.commit).await?;
            Ok(join)
        };
        let mut join = self.run_step(StepKey::join(heads), merge).await?;
        let mut advice = ADVICE_WITHOUT_RESOLVER.to_owned();
        if let Some(resolver) = &self.plan.workspace.resolver
            && let Some(error) = Box::pin(self.resolve_all(context, resolver, &mut join)).await?
        {
            advice = format!("The resolver failed: {error}");
        }
        let mut conflict = None;
        if !join.conflicts.is_empty() {
            let conflicts = join.conflicts.iter();
            let conflicts = conflicts.map(|(commit, files)| self.describe_conflict(commit, files));
            conflict = Some(format!("{}. {advice}", text::list(conflicts, 5)));
        }
        Ok(Some(Joined {
            commit: join.commit,
            conflict,
        }))
    }

    /// The commit that a phase starts from, if its needs have passed on `heads`.
    pub(super) async fn start_of(
        &self,
        context: &Context,
        heads: &[CommitId],
    ) -> Result<Option<CommitId>, Abort> {
        let Some(joined) = self.join(context, heads).await? else {
            return Ok(None);
        };
        match joined.conflict {
            None => Ok(Some(joined.commit)),
            Some(conflict) => Err(Abort::Fail(format!(
                "the work of its needs cannot be joined: {conflict}"
            ))),
        }
    }

    /// The error for a run whose `result` still has conflict markers that one of its commands made.
    /// A command may leave a conflict, but only for a later phase to resolve.
    pub(in crate::engine) async fn markers_left_by_commands(
        &self,
        result: &CommitId,
    ) -> Result<Option<String>, Halt> {
        for call in self.calls_that_left_conflicts() {
            let (Some(start), Some(outcome)) = (&call.request.start, &call.outcome) else {
                continue;
            };
            // Lines that only look like markers are told apart by being in the starting commit too.
            let history = self.history()?;
            let files = history
                .files_with_more_markers(&outcome.conflicted, &[start], result)
                .await?;
            if !files.is_empty() {
                let phase = call.path.public();
                let files = text::list(files, 10);
                return Ok(Some(format!(
                    "the command of `{phase}` left conflict markers in {files}, \
                     and no later phase removed them"
                )));
            }
        }
        Ok(None)
    }

    fn calls_that_left_conflicts(&self) -> Vec<CallState> {
        let left_conflict = |call: &&CallState| {
            let outcome = call.outcome.as_ref();
            outcome.is_some_and(|outcome| !outcome.conflicted.is_empty())
        };
        let state = self.journal.state();
        state
            .calls
            .values()
            .filter(left_conflict)
            .cloned()
            .collect()
    }

    fn author_of(&self, commit: &CommitId) -> Option<CommitAuthor> {
        for (path, unit) in &self.journal.state().units {
            let Some(ended) = &unit.ended else { continue };
            let result = &ended.result;
            if result.commit.as_ref() != Some(commit) || result.start.as_ref() == Some(commit) {
                continue;
            }
            let conversation = ended.conversation.as_ref();
            let first = conversation.and_then(|conversation| conversation.exchanges.first());
            return Some(CommitAuthor {
                phase: path.public(),
                prompt: first.map(|first| text::abridge(first.prompt.trim(), 4000).into_owned()),
            });
        }
        None
    }

    fn describe_conflict(&self, commit: &CommitId, files: &[String]) -> String {
        let files = text::list(files, 10);
        let conflict = format!(
            "commit {}, conflicts with the others in {files}",
            commit.short()
        );
        match self.author_of(commit) {
            Some(author) => format!("`{}`, {conflict}", author.phase),
            None => conflict,
        }
    }

    /// Tells a resolver where a commit came from.
    fn describe_origin(&self, commit: &CommitId) -> Option<String> {
        let author = self.author_of(commit)?;
        let origin = format!(
            "Commit {} is from the phase `{}`",
            commit.short(),
            author.phase
        );
        Some(match author.prompt {
            Some(prompt) => {
                format!("{origin}, which was asked:\n\n<request>\n{prompt}\n</request>")
            }
            None => format!("{origin}."),
        })
    }

    /// Has the resolver merge in each commit that `join` left out. It stops at the first that the
    /// resolver fails on, and gives that error.
    async fn resolve_all(
        &self,
        context: &Context,
        resolver: &AgentAction,
        join: &mut Join,
    ) -> Result<Option<String>, Halt> {
        while let Some((left_out, _)) = join.conflicts.first() {
            let heads = [join.commit.clone(), left_out.clone()];
            let resolved = self
                .resolve_once(context.retries_failure, resolver, &heads)
                .await?;
            match &resolved.result.commit {
                Some(commit) if !resolved.has_failed() => join.commit = commit.clone(),
                _ => return Ok(Some(resolved.error_in_one_line())),
            }
            join.conflicts.remove(0);
        }
        Ok(None)
    }

    /// Merges two commits in a unit of its own, so that all phases that need them merged share one
    /// resolution, or one failure.
    async fn resolve_once(
        &self,
        retries_failure: bool,
        resolver: &AgentAction,
        heads: &[CommitId; 2],
    ) -> Result<Rc<Conclusion>, Halt> {
        let _only_resolver = self.control.resolver_lock.lock().await;
        let digest = digests::of_conflicting_commits(heads);
        let path = UnitPath::default().join(Segment::Join(text::head(digest.as_str(), 8)));
        // A resume retries a failed resolution once, however many phases ask for it.
        let engine_seq = self.journal.state().engine_seq;
        let is_older = |unit: &Unit| unit.started_seq < engine_seq;
        let is_from_earlier_engine = self.journal.state().units.get(&path).is_some_and(is_older);
        let context = Context::root(retries_failure && is_from_earlier_engine).at(path);
        let body = async |context: &Context| self.run_resolver(context, resolver, heads).await;
        self.run_unit(context, &Digest::default(), heads, body)
            .await
    }

    async fn run_resolver(
        &self,
        context: &Context,
        resolver: &AgentAction,
        heads: &[CommitId; 2],
    ) -> Result<Conclusion, Abort> {
        let context = &self.with_workflow_settings(context.clone()).await?;
        let (merged, conflict) = self
            .merge_with_markers(context, &heads[0], &heads[1])
            .await?;
        let Some(conflict) = conflict else {
            let mut conclusion = Conclusion::from_error(None);
            conclusion.result.commit = Some(merged);
            return Ok(conclusion);
        };
        let origins = heads.iter().filter_map(|head| self.describe_origin(head));
        let prompt = prompts::resolve(&conflict, &Vec::from_iter(origins));
        let rounds = Rounds {
            conflict: Some(conflict),
            ..rounds::begin(context, resolver, &prompt, Some(&merged))
        };
        let spec = JobSpec {
            role: Role::Resolver,
            action: resolver,
            timeouts: self.plan.workspace.timeouts,
            // The task goes into the keys of the resolver's turns. It is empty, since the two
            // commits are all that the task depends on.
            task: String::new(),
            start: Some(&merged),
            keep: KeepChanges::Commit { message: None },
            read_reply: &|_, _| Ok(ReplyOutcome::Done(None)),
            may_do_nothing: false,
        };
        let mut job = Job::new(self, context, spec, rounds);
        let failure = job.run().await?;
        let mut conclusion = Conclusion::from_error(failure.map(|failure| failure.error));
        conclusion.result.commit = job.rounds.head.or(Some(merged.clone()));
        Ok(conclusion)
    }
}
