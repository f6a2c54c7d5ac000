//! Brings commits together, and has `workspace.resolver` settle their conflicts.

use super::action::conclude;
use super::context::Context;
use super::rounds::{self, Job};
use super::{Abort, Engine, Halt};
use crate::compile::plan::AgentAction;
use crate::digest::Digest;
use crate::error::Error;
use crate::git::{self, CommitId, Conflict, Join, Repo};
use crate::runner::Role;
use crate::store::{Conclusion, Rounds, StepKey, UnitPath};
use crate::{prompts, text};

/// As much of some commits as would merge.
pub struct Joined {
    pub commit: CommitId,
    /// Why the rest would not.
    pub conflict: Option<String>,
}

impl Engine<'_> {
    /// None without isolation.
    pub(super) async fn join(
        &self,
        context: &Context,
        heads: &[CommitId],
    ) -> Result<Option<Joined>, Halt> {
        let (Some(repo), Some((first, others))) = (self.repo, heads.split_first()) else {
            return Ok(None);
        };
        if others.is_empty() {
            return Ok(Some(Joined {
                commit: first.clone(),
                conflict: None,
            }));
        }
        let merge = async || {
            let join = repo
                .join(first, others, "Merge the work of parallel phases")
                .await?;
            self.keep("join", &join.commit).await.map(|_| join)
        };
        let mut join: Join = self
            .step(StepKey::new(&UnitPath::default(), 0, "join", &heads), merge)
            .await?;
        let mut advice =
            "Order the phases with `needs` or `sequential`, or name a `workspace.resolver`"
                .to_owned();
        while let (Some(resolver), Some((other, _))) =
            (&self.plan.workspace.resolver, join.conflicts.first())
        {
            let resolved = Box::pin(self.resolve(
                context.retry,
                resolver,
                [join.commit.clone(), other.clone()],
            ))
            .await?;
            let Some(commit) = resolved
                .result
                .commit
                .clone()
                .filter(|_| !resolved.has_failed())
            else {
                advice = format!("The resolver failed: {}", super::graph::why(&resolved));
                break;
            };
            join.commit = commit;
            join.conflicts.remove(0);
        }
        let conflicts = join
            .conflicts
            .iter()
            .map(|(commit, files)| self.describe_conflict(commit, files));
        let conflict =
            (!join.conflicts.is_empty()).then(|| format!("{}. {advice}", text::list(conflicts, 5)));
        Ok(Some(Joined {
            commit: join.commit,
            conflict,
        }))
    }

    /// The one commit that `heads` come to.
    pub(super) async fn start_of(
        &self,
        context: &Context,
        heads: &[CommitId],
    ) -> Result<Option<CommitId>, Abort> {
        match self.join(context, heads).await? {
            Some(Joined {
                conflict: Some(conflict),
                ..
            }) => Err(Abort::Fail(format!(
                "the work of its needs cannot be joined: {conflict}"
            ))),
            joined => Ok(joined.map(|joined| joined.commit)),
        }
    }

    /// The phase that made a commit, and what it was asked if it was an agent's.
    fn author_of(&self, commit: &CommitId) -> Option<(String, Option<String>)> {
        let state = self.journal.state();
        let ended = state
            .units
            .iter()
            .filter_map(|(path, unit)| Some((path, unit.ended.as_deref()?)));
        let mut authors = ended.filter(|(_, ended)| {
            ended.result.commit.as_ref() == Some(commit)
                && ended.result.start.as_ref() != Some(commit)
        });
        let (path, ended) = authors.next()?;
        let task = ended
            .conversation
            .as_ref()
            .and_then(|conversation| conversation.exchanges.first());
        Some((
            path.public(),
            task.map(|first| text::abridge(first.prompt.trim(), 4000).into_owned()),
        ))
    }

    fn describe_conflict(&self, commit: &CommitId, files: &[String]) -> String {
        let author = self
            .author_of(commit)
            .map(|(path, _)| format!("`{path}`, "))
            .unwrap_or_default();
        format!(
            "{author}commit {}, conflicts with the others in {}",
            commit.short(),
            text::list(files, 10)
        )
    }

    fn describe_origin(&self, commit: &CommitId) -> Option<String> {
        let (path, task) = self.author_of(commit)?;
        let task = task
            .map(|task| format!(", which was asked:\n\n<request>\n{task}\n</request>"))
            .unwrap_or(".".to_owned());
        Some(format!(
            "Commit {} is from the phase `{path}`{task}",
            commit.short()
        ))
    }

    /// It is a unit of its own, so that all who need these two commits joined share one resolution, or one failure.
    async fn resolve(
        &self,
        retry: bool,
        resolver: &AgentAction,
        heads: [CommitId; 2],
    ) -> Result<std::rc::Rc<Conclusion>, Halt> {
        let _alone = self.control.resolving.lock().await;
        let path = UnitPath::default().part("join", text::head(Digest::of(&heads).as_str(), 8));
        let is_from_before = {
            let state = self.journal.state();
            state
                .units
                .get(&path)
                .is_some_and(|unit| unit.started_seq < state.engine_seq)
        };
        let body = async |context: &Context| {
            let context = &self.with_workflow_env(context.clone())?;
            let (mut commit, conflict) = self
                .merge_with_markers(context, &heads[0], &heads[1])
                .await?;
            let mut error = None;
            if let Some(conflict) = conflict {
                let origins: Vec<_> = heads
                    .iter()
                    .filter_map(|head| self.describe_origin(head))
                    .collect();
                let (task, start) = (prompts::resolve(&conflict, &origins), commit.clone());
                let rounds = Rounds {
                    conflict: Some(conflict),
                    ..rounds::begin(context, resolver, &task, Some(&start))
                };
                let timeouts = self.plan.workspace.timeouts;
                // The commits say all that there is to say of the task, whatever the prompt's wording.
                let mut job = Job::new(
                    self,
                    context,
                    Role::Resolver,
                    resolver,
                    timeouts,
                    String::new(),
                    Some(&start),
                    rounds,
                );
                error = job.run().await?.map(|shortfall| shortfall.error);
                commit = job.rounds.head.unwrap_or(commit);
            }
            let mut conclusion = conclude(error);
            conclusion.result.commit = Some(commit);
            Ok(conclusion)
        };
        self.unit(
            Context::root(retry && is_from_before).at(path),
            &Digest::default(),
            &heads,
            body,
        )
        .await
    }

    /// A merge commit, whose files hold markers if there is a conflict.
    pub(super) async fn merge_with_markers(
        &self,
        context: &Context,
        ours: &CommitId,
        theirs: &CommitId,
    ) -> Result<(CommitId, Option<Conflict>), Halt> {
        let merge = async || {
            let repo = self.isolated()?;
            let merge = repo.merge_trees(ours, theirs).await?;
            let state = if merge.conflict.is_some() {
                ", with its conflicts unresolved"
            } else {
                ""
            };
            let commit = repo
                .commit(
                    &merge.tree,
                    &[ours, theirs],
                    &format!("Merge newer work{state}"),
                )
                .await?;
            self.keep("merge", &commit)
                .await
                .map(|_| (commit, merge.conflict))
        };
        self.step(context.step("merge", &(ours, theirs)), merge)
            .await
    }

    /// The files of `resolved` as one merge commit, so that no commit with markers stays in the history.
    pub(super) async fn seal_merge(
        &self,
        context: &Context,
        conflict: &Conflict,
        resolved: &CommitId,
    ) -> Result<CommitId, Halt> {
        let seal = async || {
            let message = format!(
                "Merge, resolving conflicts in {}",
                text::list(&conflict.files, 3)
            );
            let commit = self
                .isolated()?
                .commit(
                    &resolved.tree(),
                    &[&conflict.ours, &conflict.theirs],
                    &message,
                )
                .await?;
            self.keep("merge", &commit).await.map(|_| commit)
        };
        self.step(context.step("seal", resolved), seal).await
    }

    /// For what only a run with commits can come to.
    pub(super) fn isolated(&self) -> Result<&Repo, Error> {
        self.repo
            .ok_or_else(|| Error::new("the project is no longer a git repository"))
    }

    /// Keeps a commit of the engine's own reachable, and gives the ref.
    pub(super) async fn keep(&self, kind: &str, commit: &CommitId) -> Result<String, Error> {
        let name = git::run_ref(
            &self.journal.state().id,
            &format!("{kind}-{}", commit.short()),
        );
        self.isolated()?.keep(&name, commit).await.map(|()| name)
    }
}
