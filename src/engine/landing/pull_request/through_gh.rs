//! Opens a pull request on GitHub. `gh` runs as a call, so its answer outlives a crash and no second
//! pull request is opened.

use std::rc::Rc;
use std::time::Duration;

use serde::Deserialize;

use super::{Destination, Opened};
use crate::base::text::{self, shell_word};
use crate::engine::context::Context;
use crate::engine::landing::FinishedWork;
use crate::engine::{Abort, Engine, Halt};
use crate::forge::{PullRequestState, ViewedByGh};
use crate::model::{
    CallLocation, CommitId, Limits, Outcome, Program, Request, Role, StepKey, Work,
};

const LIMITS: Limits = Limits {
    total: Duration::from_secs(600),
    idle: None,
};

impl Destination {
    /// Adds `--repo`, where `gh` could guess wrong.
    fn with_repo(&self, args: &[&str]) -> Vec<String> {
        let mut args: Vec<_> = args.iter().map(|arg| (*arg).to_owned()).collect();
        if let (Some(repo), true) = (&self.remotes.base_repo, self.remotes.is_ambiguous) {
            args.extend(["--repo".to_owned(), repo.to_string()]);
        }
        args
    }

    pub(super) fn gh_command_for_the_user(&self) -> String {
        let args = self.with_repo(&[
            "--head",
            &self.branches.head(),
            "--base",
            &self.branches.into,
        ]);
        let args: Vec<_> = args.iter().map(|arg| shell_word(arg)).collect();
        format!("gh pr create --fill {}", args.join(" "))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ListedPullRequest {
    url: String,
    head_ref_oid: CommitId,
}

/// The last web address in what `gh` printed.
fn last_address(printed: &str) -> Option<String> {
    printed
        .split_whitespace()
        .rfind(|word| word.starts_with("https://") || word.starts_with("http://"))
        .map(str::to_owned)
}

fn describe_failure(outcome: &Outcome) -> String {
    let failure = outcome
        .failure
        .as_ref()
        .map(ToString::to_string)
        .unwrap_or_default();
    format!("({failure}): {}", text::tail(outcome.stderr.trim(), 2000))
}

impl Engine<'_> {
    /// None if the pull request that the run already has holds the work.
    pub(super) async fn open_through_gh(
        &self,
        work: &FinishedWork<'_>,
        destination: &Destination,
        is_proposed: bool,
    ) -> Result<Option<Opened>, Abort> {
        let mut step = StepKey::create_pull_request(work.context.step_owner(), work.branch);
        if is_proposed {
            let Some(earlier) = self.merged_without_this_work(work, destination).await? else {
                return Ok(None);
            };
            step = StepKey::create_next_pull_request(work.context.step_owner(), &earlier);
        }
        if let Some(url) = self.find_pull_request(work, destination).await? {
            return Ok(Some(Opened {
                url: Some(url),
                body: None,
            }));
        }
        let proposal = self.proposal(work).await?;
        let (head, into) = (destination.branches.head(), &destination.branches.into);
        let mut create = vec!["create", "--head", &head, "--base", into];
        create.extend(["--title", &proposal.title, "--body", &proposal.body]);
        create.extend(self.plan.land.draft.then_some("--draft"));
        let created = self
            .gh(work.context, &step, &destination.with_repo(&create))
            .await?;
        match &created.failure {
            None => Ok(Some(Opened {
                url: last_address(&created.output),
                body: self.body_sent(&step),
            })),
            Some(_) if created.stderr.contains("already exists") => Ok(Some(Opened {
                url: last_address(&created.stderr),
                body: None,
            })),
            Some(_) => Err(Abort::Fail(format!(
                "the branch is pushed, but `gh` opened no pull request {}\nTo finish by hand, run: {}",
                describe_failure(&created),
                destination.gh_command_for_the_user()
            ))),
        }
    }

    pub(super) async fn state_through_gh(
        &self,
        work: &FinishedWork<'_>,
        url: &str,
    ) -> Result<PullRequestState, Abort> {
        let step = StepKey::read_pull_request_state(work.context.step_owner(), work.commit);
        let viewed = self
            .gh(work.context, &step, &["view", url, "--json", "state"])
            .await?;
        match serde_json::from_str(&viewed.output) {
            Ok(ViewedByGh { state }) => Ok(state),
            Err(_) => Err(Abort::Fail(format!(
                "nothing was pushed: `gh` cannot tell whether {url} is open {}",
                describe_failure(&viewed)
            ))),
        }
    }

    /// Replaces a pull request's description with what `revise` makes of it.
    pub(super) async fn edit_through_gh(
        &self,
        context: &Context,
        pull_request: &str,
        revise: impl Fn(&str) -> String,
    ) -> Result<(), Abort> {
        let run = async |step: StepKey, args: &[&str]| {
            let outcome = self.gh(context, &step, args).await?;
            match outcome.failure {
                None => Ok(outcome),
                Some(_) => Err(Abort::Fail(format!(
                    "the description of the pull request {pull_request} is out of date, and `gh` could not update it {}",
                    describe_failure(&outcome)
                ))),
            }
        };
        let (owner, since) = (context.step_owner(), context.unit.started_seq);
        let view = ["view", pull_request, "--json", "body", "--jq", ".body"];
        let current = run(StepKey::read_description(owner, since), &view).await?;
        let edit = ["edit", pull_request, "--body", &revise(&current.output)];
        run(StepKey::edit_description(owner, since), &edit)
            .await
            .map(drop)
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
            .unwrap_or_default()
            .into_iter()
            .find(|merged| merged.head_ref_oid == *work.commit)
            .map(|merged| merged.url))
    }

    /// The address of the run's pull request, if that was merged before a resume changed the work.
    async fn merged_without_this_work(
        &self,
        work: &FinishedWork<'_>,
        destination: &Destination,
    ) -> Result<Option<String>, Abort> {
        // Nothing can have merged into a branch that is still where the run began.
        let base = self.journal.state().origin.base.clone();
        if self
            .repository()?
            .remote_tip(&destination.remotes.base, &destination.branches.into)
            .await
            .is_ok_and(|tip| tip == base)
        {
            return Ok(None);
        }
        let url = self.journal.state().pr_url().map(str::to_owned);
        let merged = self.merged_pull_requests(work, destination).await?.map_err(|why| {
            Abort::Fail(format!(
                "the branch is pushed, but `gh` cannot tell whether its pull request was merged before that {why}\n\
                 To finish, resume the run"
            ))
        })?;
        let ours = merged
            .into_iter()
            .find(|merged| Some(&merged.url) == url.as_ref());
        Ok(ours
            .filter(|ours| ours.head_ref_oid != *work.commit)
            .map(|ours| ours.url))
    }

    /// The merged pull requests of the branch, each with its commit. flow compares those itself,
    /// since an old one that was mistaken for this run's would leave the work with none. The inner
    /// error says how `gh` failed.
    async fn merged_pull_requests(
        &self,
        work: &FinishedWork<'_>,
        destination: &Destination,
    ) -> Result<Result<Vec<ListedPullRequest>, String>, Halt> {
        let merged = self
            .list_pull_requests(work, destination, "merged", &[])
            .await?;
        Ok(match merged.failure {
            None => Ok(serde_json::from_str(&merged.output).unwrap_or_default()),
            Some(_) => Err(describe_failure(&merged)),
        })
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
            &destination.branches.into,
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
    async fn gh(
        &self,
        context: &Context,
        step: &StepKey,
        args: &[impl AsRef<str>],
    ) -> Result<Rc<Outcome>, Halt> {
        let words = ["gh", "pr"]
            .into_iter()
            .chain(args.iter().map(AsRef::as_ref))
            .map(str::to_owned)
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
