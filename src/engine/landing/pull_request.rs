//! `land: pr`. `gh` runs as a call, so its answer outlives a crash and no second pull request is opened.

use std::rc::Rc;
use std::time::Duration;

use super::{Abort, Cargo, Engine, Halt};
use crate::compile::plan::Limits;
use crate::runner::{Outcome, Program, Request, Role, Venue, Work};
use crate::store::{Event, Landing};
use crate::text::{self, shell_word};

const LIMITS: Limits = Limits {
    total: Duration::from_secs(600),
    idle: None,
};
/// GitHub's limits, less a margin.
const MAX_TITLE_CHARS: usize = 250;
const MAX_BODY_BYTES: usize = 60_000;

fn last_address(printed: &str) -> Option<String> {
    printed
        .split_whitespace()
        .rfind(|word| word.starts_with("https://") || word.starts_with("http://"))
        .map(str::to_owned)
}

impl Engine<'_> {
    pub(super) async fn land_by_pull_request(&self, cargo: &Cargo<'_>) -> Result<(), Abort> {
        let (repo, into, branch) = (self.isolated()?, self.target()?, cargo.branch);
        let account = self.landing_account(cargo.context, cargo.result).await?;
        self.check_before_landing(cargo, cargo.commit).await?;
        let by_hand = format!(
            "gh pr create --fill --head {} --base {}",
            shell_word(branch),
            shell_word(&into)
        );
        let remote = repo.remote_for(&into).await?;
        let remote = remote.ok_or_else(|| {
            Abort::Fail("cannot open a pull request: there is no remote to push to".to_owned())
        })?;

        let pushed = self
            .journal
            .state()
            .pushed
            .clone()
            .filter(|(name, _)| name == branch)
            .map(|(_, commit)| commit);
        if pushed.as_ref() != Some(cargo.commit) {
            self.control.may_go_on()?;
            repo.push(&remote, branch, cargo.commit, pushed.as_ref()).await.map_err(|error| {
                let push = format!("git push {} {}", shell_word(&remote), shell_word(branch));
                Abort::Fail(format!("cannot push to {remote}: {error}\nTo finish by hand, run: {push} && {by_hand}"))
            })?;
            self.record(Event::Pushed {
                branch: branch.to_owned(),
                commit: cargo.commit.clone(),
            })?;
        }
        if pushed.is_some()
            && matches!(self.journal.state().landing, Some(Landing::Proposed { .. }))
        {
            return Ok(());
        }
        let refuse = |outcome: &Outcome| {
            let failure = outcome
                .failure
                .as_ref()
                .map(ToString::to_string)
                .unwrap_or_default();
            Abort::Fail(format!(
                "the branch is pushed, but `gh` opened no pull request ({failure}): {}\nTo finish by hand, run: {by_hand}",
                text::tail(outcome.stderr.trim(), 2000)
            ))
        };
        // A `gh` that failed or was cut short may have opened one all the same, and so may the user.
        let is_doubtful = self.journal.state().calls.values().any(|call| {
            call.request.venue == Venue::Project
                && call.started_at.is_some()
                && call.failure_kind().is_some()
        });
        let mut url = None;
        if is_doubtful {
            let find = [
                "list", "--head", branch, "--state", "all", "--json", "url", "--jq", ".[0].url",
            ];
            url = last_address(&self.gh(cargo, "find", &find).await?.output);
        }
        if url.is_none() {
            let (title, body) = (
                text::headline(&account.title, MAX_TITLE_CHARS),
                text::printable(&account.body),
            );
            let body = text::abridge(&body, MAX_BODY_BYTES);
            let mut create = vec![
                "create", "--head", branch, "--base", &into, "--title", &title, "--body", &body,
            ];
            create.extend(self.plan.land.draft.then_some("--draft"));
            let created = self.gh(cargo, "create", &create).await?;
            url = match &created.failure {
                None => last_address(&created.output),
                Some(_) if created.stderr.contains("already exists") => {
                    last_address(&created.stderr)
                }
                Some(_) => return Err(refuse(&created)),
            };
        }
        Ok(self.record(Event::Landed {
            landing: Landing::Proposed { url },
        })?)
    }

    /// The step's key leaves the arguments out: whatever their wording, it is the same pull request.
    async fn gh(&self, cargo: &Cargo<'_>, name: &str, args: &[&str]) -> Result<Rc<Outcome>, Halt> {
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
            venue: Venue::Project,
            ..cargo.context.request(Role::Command, work, None, LIMITS)
        };
        self.call_as(
            cargo.context,
            &cargo.context.step(name, &cargo.branch),
            request,
        )
        .await
    }
}
