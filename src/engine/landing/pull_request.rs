//! `land: pr`. `gh` runs as a call, so its answer outlives a crash and no second pull request is
//! opened.

use std::rc::Rc;
use std::time::Duration;

use serde::Deserialize;

use super::pull_request_body::fit_body;
use super::{Abort, Engine, FinishedWork, Halt};
use crate::base::error::Error;
use crate::base::text::{self, shell_word};
use crate::engine::context::Context;
use crate::git::{PullRequestRemotes, Replaces};
use crate::model::{
    CallLocation, CommitId, Event, Landing, Limits, Outcome, Program, Request, Role, StepKey, Work,
};

const LIMITS: Limits = Limits {
    total: Duration::from_secs(600),
    idle: None,
};
/// GitHub's limit, less a margin.
const MAX_TITLE_CHARS: usize = 250;

/// How `gh` is told which pull request is meant.
struct Destination {
    into: String,
    /// The branch, as `OWNER:branch` if it is in a fork.
    head: String,
    /// `--repo` and its value, where `gh` could guess wrong.
    repo_flag: Vec<String>,
}

impl Destination {
    fn new(remotes: &PullRequestRemotes, into: &str, branch: &str) -> Self {
        let repo = remotes.base_repo.iter().filter(|_| remotes.is_ambiguous);
        Self {
            into: into.to_owned(),
            head: remotes
                .fork_owner
                .as_ref()
                .map_or_else(|| branch.to_owned(), |owner| format!("{owner}:{branch}")),
            repo_flag: repo
                .flat_map(|repo| ["--repo".to_owned(), repo.to_string()])
                .collect(),
        }
    }

    fn with_repo<'a>(&'a self, args: &[&'a str]) -> Vec<&'a str> {
        args.iter()
            .copied()
            .chain(self.repo_flag.iter().map(String::as_str))
            .collect()
    }

    fn command_for_the_user(&self) -> String {
        let args = self.with_repo(&["--head", &self.head, "--base", &self.into]);
        format!(
            "gh pr create --fill {}",
            args.into_iter()
                .map(shell_word)
                .collect::<Vec<_>>()
                .join(" ")
        )
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ListedPullRequest {
    url: String,
    head_ref_oid: CommitId,
}

/// What `gh pr view --json state` prints.
#[derive(Deserialize)]
#[serde(tag = "state", rename_all = "UPPERCASE")]
pub enum PullRequestState {
    Open,
    Merged,
    Closed,
}

/// The last web address in what `gh` printed.
fn last_address(printed: &str) -> Option<String> {
    printed
        .split_whitespace()
        .rfind(|word| word.starts_with("https://") || word.starts_with("http://"))
        .map(str::to_owned)
}

pub(super) fn describe_failure(outcome: &Outcome) -> String {
    let failure = outcome
        .failure
        .as_ref()
        .map(ToString::to_string)
        .unwrap_or_default();
    format!("({failure}): {}", text::tail(outcome.stderr.trim(), 2000))
}

impl Engine<'_> {
    pub(super) async fn land_by_pull_request(&self, work: &FinishedWork<'_>) -> Result<(), Abort> {
        let repo = self.repository()?;
        let into = self.target()?;
        let description = self.landing_description(work.context, work.result).await?;
        self.check_before_landing(work, work.commit).await?;
        let no_remote =
            || Abort::Fail("cannot open a pull request: there is no remote to push to".to_owned());
        let remotes = repo
            .pull_request_remotes(&into)
            .await?
            .ok_or_else(no_remote)?;
        let destination = Destination::new(&remotes, &into, work.branch);
        let published = repo
            .resolve(&format!("refs/remotes/{}/{into}", remotes.base))
            .await?;
        self.refuse_to_publish_dropped_commits(work, &into, published.as_ref())
            .await?;
        self.refuse_closed_pull_request(work).await?;
        self.push_branch(work, &remotes.push, &destination).await?;
        let is_proposed = self.journal.state().proposed_branch.as_deref() == Some(work.branch);
        let superseded = if is_proposed {
            self.merged_without_this_work(work, &remotes.base, &destination)
                .await?
        } else {
            None
        };
        if is_proposed && superseded.is_none() {
            return Ok(());
        }
        let onto = match published {
            Some(tip) => repo.merge_base(&tip, work.commit).await?,
            None => None,
        };
        if let Some(url) = self.find_pull_request(work, &destination).await? {
            return Ok(self.record(Event::Landed {
                landing: Landing::Proposed {
                    url: Some(url),
                    body: None,
                    onto,
                },
            })?);
        }
        let title = text::headline(&description.title, MAX_TITLE_CHARS);
        let body = fit_body(&description.body);
        let mut create = vec![
            "create",
            "--head",
            &destination.head,
            "--base",
            &into,
            "--title",
            &title,
            "--body",
            &body,
        ];
        create.extend(self.plan.land.draft.then_some("--draft"));
        let step = match &superseded {
            Some(earlier) => StepKey::create_next_pull_request(work.context.step_owner(), earlier),
            None => StepKey::create_pull_request(work.context.step_owner(), work.branch),
        };
        let created = self
            .gh(work.context, &step, &destination.with_repo(&create))
            .await?;
        let landing = match &created.failure {
            None => Landing::Proposed {
                url: last_address(&created.output),
                body: self.body_sent(&step),
                onto,
            },
            Some(_) if created.stderr.contains("already exists") => Landing::Proposed {
                url: last_address(&created.stderr),
                body: None,
                onto,
            },
            Some(_) => {
                return Err(Abort::Fail(format!(
                    "the branch is pushed, but `gh` opened no pull request {}\nTo finish by hand, run: {}",
                    describe_failure(&created),
                    destination.command_for_the_user()
                )));
            }
        };
        Ok(self.record(Event::Landed { landing })?)
    }

    /// Fails if pushing would publish a commit that the user has dropped from `into`. `published`
    /// is the remote's tip of `into`. Whatever that holds, or flow has pushed, is public already.
    async fn refuse_to_publish_dropped_commits(
        &self,
        work: &FinishedWork<'_>,
        into: &str,
        published: Option<&CommitId>,
    ) -> Result<(), Abort> {
        let repo = self.repository()?;
        let has_pushed = self.journal.state().pushed.is_some();
        let (Some(tip), Some(published), false) =
            (repo.branch_tip(into).await?, published, has_pushed)
        else {
            return Ok(());
        };
        match self.dropped_commit(into, &tip).await? {
            Some(dropped) if !repo.contains(published, &dropped).await? => {
                Err(Abort::Fail(format!(
                    "nothing was pushed: {into} no longer has commit {dropped}, which the run was built on, and a pull \
                 request would publish that\nTo keep only the run's work before you open one by hand, run: \
                 git rebase --onto {} {dropped} {}",
                    shell_word(into),
                    shell_word(work.branch),
                    dropped = dropped.short()
                )))
            }
            _ => Ok(()),
        }
    }

    /// Fails a follow-up whose pull request was closed while it was made.
    async fn refuse_closed_pull_request(&self, work: &FinishedWork<'_>) -> Result<(), Abort> {
        let landing = self.journal.state().landing.clone();
        let (Some(Landing::Proposed { url, .. }), Some(_)) = (landing, self.latest_follow_up())
        else {
            return Ok(());
        };
        // `gh` takes a branch's name in place of an address.
        let url = url.unwrap_or_else(|| work.branch.to_owned());
        let step = StepKey::read_pull_request_state(work.context.step_owner(), work.commit);
        let viewed = self
            .gh(work.context, &step, &["view", &url, "--json", "state"])
            .await?;
        let why = match serde_json::from_str(&viewed.output) {
            Ok(PullRequestState::Open | PullRequestState::Merged) => return Ok(()),
            Ok(PullRequestState::Closed) => format!("{url} has been closed; reopen it first"),
            Err(_) => format!(
                "`gh` cannot tell whether {url} is open {}",
                describe_failure(&viewed)
            ),
        };
        Err(Abort::Fail(format!("nothing was pushed: {why}")))
    }

    async fn push_branch(
        &self,
        work: &FinishedWork<'_>,
        remote: &str,
        destination: &Destination,
    ) -> Result<(), Abort> {
        let repo = self.repository()?;
        let branch = work.branch;
        let pushed = self
            .journal
            .state()
            .pushed
            .clone()
            .filter(|(name, _)| name == branch)
            .map(|(_, commit)| commit);
        if pushed.as_ref() == Some(work.commit) {
            return Ok(());
        }
        self.control.ensure_not_stopping()?;
        let outcome = match self.latest_follow_up() {
            Some(_) => {
                repo.push(remote, branch, work.commit, Replaces::Nothing)
                    .await
            }
            None => {
                self.push_over_own_commits(work, remote, pushed.as_ref())
                    .await
            }
        };
        if let Err(error) = outcome {
            self.control.ensure_not_stopping()?;
            let push = format!("git push {} {}", shell_word(remote), shell_word(branch));
            let create = destination.command_for_the_user();
            return Err(Abort::Fail(format!(
                "cannot push to {remote}: {error}\nTo finish by hand, run: {push} && {create}"
            )));
        }
        self.journal.count_effect();
        Ok(self.record(Event::Pushed {
            branch: branch.to_owned(),
            commit: work.commit.clone(),
        })?)
    }

    /// Pushes the work in place of whatever flow pushed before. `pushed` is the latest on record.
    async fn push_over_own_commits(
        &self,
        work: &FinishedWork<'_>,
        remote: &str,
        pushed: Option<&CommitId>,
    ) -> Result<(), Error> {
        let repo = self.repository()?;
        let push = |tip| repo.push(remote, work.branch, work.commit, Replaces::Tip(tip));
        let mut outcome = push(pushed).await;
        // An engine that died may have pushed an earlier result without recording that.
        let unpushed = self.journal.state().unpushed_commits(work.commit);
        for earlier in &unpushed {
            if outcome.is_err() && self.control.ensure_not_stopping().is_ok() {
                outcome = push(Some(earlier)).await.or(outcome);
            }
        }
        outcome
    }

    /// The address of a pull request that already exists for this work. A `gh` that failed or was
    /// cut short may have opened one all the same, and so may the user.
    ///
    /// Only a pull request for this same commit counts, since earlier runs and other people's forks
    /// may use the branch's name.
    async fn find_pull_request(
        &self,
        work: &FinishedWork<'_>,
        destination: &Destination,
    ) -> Result<Option<String>, Halt> {
        let has_gh_failed = self.journal.state().calls.values().any(|call| {
            call.request.location == CallLocation::Project
                && call.started_at.is_some()
                && call.failure_kind().is_some()
        });
        if !has_gh_failed {
            return Ok(None);
        }
        let url_of_ours = format!(r#".[] | select(.headRefOid == "{}") | .url"#, work.commit);
        let open = self
            .list_pull_requests(work, destination, "open", &["--jq", &url_of_ours])
            .await?;
        if let Some(url) = last_address(&open.output) {
            return Ok(Some(url));
        }
        let merged = self.merged_pull_requests(work, destination).await?;
        Ok(merged
            .into_iter()
            .find(|merged| merged.head_ref_oid == *work.commit)
            .map(|merged| merged.url))
    }

    /// The address of the run's pull request, if that was merged before a resume changed the work.
    async fn merged_without_this_work(
        &self,
        work: &FinishedWork<'_>,
        remote: &str,
        destination: &Destination,
    ) -> Result<Option<String>, Halt> {
        // Nothing can have merged into a branch that is still where the run began.
        let base = self.journal.state().origin.base.clone();
        if self
            .repository()?
            .remote_tip(remote, &destination.into)
            .await
            .is_ok_and(|tip| tip == base)
        {
            return Ok(None);
        }
        let url = self.journal.state().pr_url().map(str::to_owned);
        let merged = self.merged_pull_requests(work, destination).await?;
        let ours = merged
            .into_iter()
            .find(|merged| Some(&merged.url) == url.as_ref());
        Ok(ours
            .filter(|ours| ours.head_ref_oid != *work.commit)
            .map(|ours| ours.url))
    }

    /// The merged pull requests of the branch, each with its commit. flow compares those itself,
    /// since an old one that was mistaken for this run's would leave the work with none.
    async fn merged_pull_requests(
        &self,
        work: &FinishedWork<'_>,
        destination: &Destination,
    ) -> Result<Vec<ListedPullRequest>, Halt> {
        let merged = self
            .list_pull_requests(work, destination, "merged", &[])
            .await?;
        Ok(serde_json::from_str(&merged.output).unwrap_or_default())
    }

    async fn list_pull_requests(
        &self,
        work: &FinishedWork<'_>,
        destination: &Destination,
        state: &str,
        flags: &[&str],
    ) -> Result<Rc<Outcome>, Halt> {
        // `gh pr list` does not take `OWNER:branch`.
        let list = [
            "list",
            "--head",
            work.branch,
            "--base",
            &destination.into,
            "--json",
            "url,headRefOid",
            "--state",
            state,
        ];
        let owner = work.context.step_owner();
        let step = StepKey::find_pull_requests(owner, state, work.branch, work.commit);
        self.gh(
            work.context,
            &step,
            &destination.with_repo(&[&list[..], flags].concat()),
        )
        .await
    }

    /// The `--body` of the step's last call. An earlier engine may have made it from other results.
    fn body_sent(&self, step: &StepKey) -> Option<String> {
        let state = self.journal.state();
        let call = state.calls.get(state.calls_by_step.get(step)?.last()?)?;
        let Work::Command {
            program: Program::Argv(words),
            ..
        } = &call.request.work
        else {
            return None;
        };
        words
            .windows(2)
            .rfind(|pair| pair[0] == "--body")
            .map(|pair| pair[1].clone())
    }

    /// Runs `gh pr` with these arguments, in the user's checkout.
    pub(super) async fn gh(
        &self,
        context: &Context,
        step: &StepKey,
        args: &[&str],
    ) -> Result<Rc<Outcome>, Halt> {
        let words = ["gh", "pr"]
            .iter()
            .chain(args)
            .map(|word| (*word).to_owned())
            .collect();
        let work = Work::Command {
            program: Program::Argv(words),
            stdin: None,
        };
        let request = Request {
            location: CallLocation::Project,
            ..context.request(Role::Command, work, None, LIMITS)
        };
        self.call_once(context, step, request).await
    }
}
