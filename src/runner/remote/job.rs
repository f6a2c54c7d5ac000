//! One call on a runner: fetches its order, makes it, and pushes its result. Any step may have been done before.

use super::carriage::{persistently, unusable};
use super::logs;
use super::tenant::{Begun, Tenant};
use super::wire::{Answer, ORDER_FILE, OUTCOME_FILE, Order, Returns, Ticket, refs_of};
use crate::error::{Error, Result};
use crate::git::{CommitId, Packed};
use crate::harness::FailureKind;
use crate::keeper::CallDir;
use crate::machine::remove_all;
use crate::runner::call::RunnerId;
use crate::runner::{Call, Cancellation, Runner};

const MOST_ORDER_BYTES: usize = 256 << 20;

pub struct Job<'a> {
    pub tenant: &'a Tenant,
    pub ticket: &'a Ticket,
    pub dir: &'a CallDir,
    pub runner: &'a RunnerId,
    pub cancellation: &'a Cancellation,
    /// Is given what the runner's own output should say.
    pub say: &'a dyn Fn(&str),
}

impl Job<'_> {
    fn refs(&self) -> String {
        refs_of(&self.ticket.run, self.ticket.call)
    }

    pub async fn run(&self) -> Result<Answer> {
        let (repo, address, refs) = (&self.tenant.repo, &self.tenant.git_remote, self.refs());
        let fetch = async || {
            let fetched =
                persistently(async || repo.receive(address, format!("+{refs}*:{refs}*")).await)
                    .await;
            fetched.map_err(|error| unusable("fetch from", address, error))
        };
        // No other runner should be offered a call that this one has begun, just because the remote is away.
        let mut is_fetched = Begun::of(self.dir).site().is_some()
            || repo.resolve(&format!("{refs}unsent")).await?.is_some();
        if !is_fetched {
            self.tenant
                .has_fetched
                .get_or_try_init(async || fetch().await.map(|()| is_fetched = true))
                .await?;
        }
        if !is_fetched {
            fetch().await?;
        }
        let found = repo.refs(&format!("{refs}*")).await?;
        let find = |kind: &str| {
            found
                .iter()
                .find(|(name, _)| name.starts_with(&format!("{refs}{kind}")))
                .cloned()
        };
        let result = match (find("result"), find("unsent"), find("order")) {
            // Some runner finished it, and was lost before it could say so.
            (Some((name, result)), ..) => return Ok(Answer::Done(result, name)),
            (_, Some((_, result)), _) => result,
            (_, _, Some((_, order))) => match self.make(&order).await? {
                Ok(result) => result,
                Err(answer) => return Ok(answer),
            },
            _ => {
                return Err(Error::new("the call is not on this runner's git remote")
                    .help("give it the same `temporal.git_remote` as the run has, or none"));
            }
        };
        let name = format!("{refs}result.{}", self.ticket.delivery);
        self.tenant.pushed.borrow_mut().push(name.clone());
        Ok(
            match persistently(async || repo.send(address, &[format!("+{result}:{name}")]).await)
                .await
            {
                Ok(()) => Answer::Done(result, name),
                Err(error) => Answer::Unsent(unusable("push to", address, error).to_string()),
            },
        )
    }

    /// The packed result, or why there is none.
    async fn make(&self, order: &CommitId) -> Result<Result<CommitId, Answer>> {
        let repo = &self.tenant.repo;
        let json = repo
            .read(order, ORDER_FILE, MOST_ORDER_BYTES)
            .await?
            .unwrap_or_default();
        let Order {
            request,
            kit,
            holders,
        } = serde_json::from_slice(&json)
            .map_err(|error| Error::new(format!("cannot read the call: {error}")))?;
        let local = self.tenant.local(&kit).await?;
        self.tenant.keep_only(&local, &holders);
        let call = Call {
            id: self.ticket.call,
            request: &request,
            cancellation: self.cancellation,
            on_placed: &|_| {},
        };
        let (dir, what) = (self.dir, format!("{} ({})", request.phase, request.role));
        let begun = Begun::of(dir);
        let mut outcome = match (
            begun.site(),
            request
                .work
                .model()
                .and_then(|model| local.obstacle(model, None)),
        ) {
            (Some(site), _) => local.settle(call, Some(site)).await?,
            (None, Some(obstacle)) => return Ok(Err(Answer::Unable(obstacle))),
            (None, None) => {
                (self.say)(&format!("{what} started"));
                local
                    .call(call, &|site| begun.mark(site).map(|()| true))
                    .await?
            }
        };
        let notices = local.take_notices();
        notices.iter().for_each(|notice| (self.say)(notice));
        (self.say)(
            &outcome
                .failure
                .as_ref()
                .map_or(format!("{what} succeeded"), |why| {
                    format!("{what} failed, {why}")
                }),
        );
        let is_interrupted = outcome
            .failure
            .as_ref()
            .is_some_and(|failure| failure.kind == FailureKind::Interrupted);
        if is_interrupted
            && futures_util::FutureExt::now_or_never(self.cancellation.cancelled()).is_none()
        {
            begun.clear(&local);
            let _ = remove_all(&dir.0);
            return Ok(Err(Answer::Lost));
        }
        // The worktree's number means nothing to the engine, which only hands the session back.
        outcome.site = None;
        outcome
            .session
            .iter_mut()
            .for_each(|session| session.runner = Some(self.runner.clone().into()));
        let mut contents = logs::pack(dir);
        let returns = Returns { outcome, notices };
        contents.push((
            OUTCOME_FILE.to_owned(),
            Packed::File(serde_json::to_vec(&returns).unwrap_or_default()),
        ));
        let result = repo
            .pack(contents, &Vec::from_iter(&returns.outcome.commit))
            .await?;
        repo.keep(&format!("{}unsent", self.refs()), &result)
            .await?;
        begun.clear(&local);
        Ok(Ok(result))
    }
}
