//! One call on a runner: fetches its request, makes the call, and pushes its result. An earlier
//! delivery may already have done any of these steps.

use super::git_transport::{self, transport_error, with_retries};
use super::hosted_run::{HostedRun, StartMarker};
use super::protocol::{
    Answer, CallRefs, DeliveryHeader, OUTCOME_FILE, REQUEST_FILE, RemoteRequest, RemoteResult,
};
use super::{logs, to_json};
use crate::base::error::{Error, Result};
use crate::base::files::remove_all;
use crate::exec::keeper::CallDir;
use crate::exec::{Call, Cancellation, Runner};
use crate::git::Packed;
use crate::model::{CommitId, FailureKind, Outcome, RunnerId};

const MAX_REQUEST_BYTES: usize = 256 << 20;

pub struct ReceivedCall<'a> {
    pub hosted_run: &'a HostedRun,
    pub header: &'a DeliveryHeader,
    pub dir: &'a CallDir,
    pub runner: &'a RunnerId,
    pub cancellation: &'a Cancellation,
    /// Writes a line to the runner's own output.
    pub log: &'a dyn Fn(&str),
}

impl ReceivedCall<'_> {
    fn refs(&self) -> CallRefs {
        CallRefs::new(&self.header.run, self.header.call)
    }

    /// Takes the steps that remain, and returns the answer for the engine.
    pub async fn run(&self) -> Result<Answer> {
        let refs = self.refs();
        // A call that has begun here needs no fetch. If it did, the call would be offered to
        // another runner merely because the git remote is away.
        if !self.has_begun().await? {
            self.fetch_refs().await?;
        }
        let existing = self.hosted_run.repo.refs(&refs.all()).await?;
        let find = |prefix: String| existing.iter().find(|(name, _)| name.starts_with(&prefix));
        if let Some((name, result)) = find(refs.result_prefix()) {
            // Some runner finished the call, and was lost before it could say so.
            return Ok(Answer::Done(result.clone(), name.clone()));
        }
        if let Some((_, result)) = find(refs.saved_result()) {
            return Ok(self.push_result(result.clone()).await);
        }
        let Some((_, request_commit)) = find(refs.request()) else {
            return Err(Error::new("the call is not on this runner's git remote")
                .help("give it the same `temporal.git_remote` as the run has, or none"));
        };
        match self.make_call(request_commit).await? {
            Ok(result) => Ok(self.push_result(result).await),
            Err(answer) => Ok(answer),
        }
    }

    async fn has_begun(&self) -> Result<bool> {
        if StartMarker::of(self.dir).worktree_id().is_some() {
            return Ok(true);
        }
        let repo = &self.hosted_run.repo;
        Ok(repo.resolve(&self.refs().saved_result()).await?.is_some())
    }

    async fn fetch_refs(&self) -> Result<()> {
        let repo = &self.hosted_run.repo;
        let address = &self.hosted_run.git_remote;
        let pattern = self.refs().all();
        let fetch = async || {
            with_retries(async || repo.receive(address, format!("+{pattern}:{pattern}")).await)
                .await
                .map_err(|error| transport_error("fetch from", address, error))
        };
        let mut is_first = false;
        let fetch_first = async || {
            is_first = true;
            fetch().await
        };
        self.hosted_run
            .first_fetch
            .get_or_try_init(fetch_first)
            .await?;
        if !is_first {
            fetch().await?;
        }
        Ok(())
    }

    async fn push_result(&self, result: CommitId) -> Answer {
        let run = self.hosted_run;
        let ref_name = format!("{}.{}", self.refs().result_prefix(), self.header.delivery);
        run.pushed_refs.borrow_mut().push(ref_name.clone());
        let refspec = format!("+{result}:{ref_name}");
        match git_transport::push(&run.repo, &run.git_remote, refspec).await {
            Ok(()) => Answer::Done(result, ref_name),
            Err(error) => Answer::PushFailed(error.to_string()),
        }
    }

    async fn read_request(&self, commit: &CommitId) -> Result<RemoteRequest> {
        let repo = &self.hosted_run.repo;
        let json = repo.read(commit, REQUEST_FILE, MAX_REQUEST_BYTES).await?;
        serde_json::from_slice(&json.unwrap_or_default())
            .map_err(|error| Error::caused_by("cannot read the call", error))
    }

    /// Returns the commit that holds the call's result, or the answer that says why there is none.
    async fn make_call(&self, request_commit: &CommitId) -> Result<Result<CommitId, Answer>> {
        let RemoteRequest {
            mut request,
            bundle,
            holders,
        } = self.read_request(request_commit).await?;
        let local = self.hosted_run.local(&bundle).await?;
        self.hosted_run.set_holders(&local, &holders);
        self.hosted_run
            .prepare_sandbox(&local, &mut request)
            .await?;
        let call = Call {
            id: self.header.call,
            request: &request,
            cancellation: self.cancellation,
            on_placed: &|_| {},
        };
        let label = format!("{} ({})", request.phase, request.role);
        let marker = StartMarker::of(self.dir);
        let outcome = if let Some(worktree_id) = marker.worktree_id() {
            local.settle(call, Some(worktree_id)).await?
        } else if let Some(model) = request.work.model()
            && let Some(obstacle) = local.obstacle(model, None)
        {
            return Ok(Err(Answer::ModelUnavailable(obstacle)));
        } else {
            (self.log)(&format!("{label} started"));
            let on_start = |worktree_id| marker.write(worktree_id).map(|()| true);
            local.call(call, &on_start).await?
        };
        let notices = local.take_notices();
        for notice in &notices {
            (self.log)(notice);
        }
        match &outcome.failure {
            Some(failure) => (self.log)(&format!("{label} failed, {failure}")),
            None => (self.log)(&format!("{label} succeeded")),
        }
        if let Some(failure) = &outcome.failure
            && failure.kind == FailureKind::Interrupted
            && self.cancellation.reason().is_none()
        {
            marker.remove(&local);
            let _ = remove_all(&self.dir.0);
            return Ok(Err(Answer::Interrupted));
        }
        let result = self.save_result(outcome, notices).await?;
        marker.remove(&local);
        Ok(Ok(result))
    }

    /// Packs the outcome, the call's commits and its logs into one commit, and gives that a ref.
    async fn save_result(&self, mut outcome: Outcome, notices: Vec<String>) -> Result<CommitId> {
        // The worktree's id means nothing to the engine, which only hands the session back.
        outcome.worktree_id = None;
        if let Some(session) = &mut outcome.session {
            session.runner = Some(self.runner.clone().into());
        }
        let result = RemoteResult { outcome, notices };
        let mut contents = logs::pack(self.dir);
        contents.push((OUTCOME_FILE.to_owned(), Packed::File(to_json(&result))));
        let mut parents = Vec::new();
        parents.extend(&result.outcome.commit);
        parents.extend(&result.outcome.abandoned);
        let repo = &self.hosted_run.repo;
        let commit = repo.pack(contents, &parents).await?;
        repo.keep(&self.refs().saved_result(), &commit).await?;
        Ok(commit)
    }
}
