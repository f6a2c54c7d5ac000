//! The engine's use of the git remote: pushes a call's request, and fetches its result.

use std::time::Duration;

use super::git_transport::{self, MAX_REFS_PER_PUSH, transport_error, with_retries};
use super::protocol::{CallRefs, OUTCOME_FILE, REQUEST_FILE, RemoteRequest, RemoteResult};
use super::sender::Remote;
use super::{logs, to_json, unreachable};
use crate::base::error::{Error, Result};
use crate::exec::Call;
use crate::git::{self, Packed, Repo};
use crate::model::{CommitId, Outcome, Request, Work};

/// The limit on an outcome's JSON, in which the largest output may take six times its size.
const MAX_OUTCOME_BYTES: usize = 128 << 20;
/// How long the git remote may still take, once a call or the run is ending.
pub const GIT_TIMEOUT_WHEN_ENDING: Duration = Duration::from_secs(20);

/// Runs an operation on the git remote, so that a remote that hangs cannot hold up a cancellation.
pub async fn with_timeout_once_cancelled<T>(
    call: Call<'_>,
    operation: impl Future<Output = Result<T>>,
) -> Result<T> {
    let timeout = async {
        call.cancellation.cancelled().await;
        tokio::time::sleep(GIT_TIMEOUT_WHEN_ENDING).await;
    };
    tokio::select! {
        result = operation => result,
        () = timeout => Err(unreachable("the git remote does not answer")),
    }
}

impl Remote {
    /// Pushes a commit that holds a call's request and all that a runner needs to make the call.
    pub(super) async fn push_request(&self, call: Call<'_>) -> Result<()> {
        let (repo, base) = self.repo_and_base()?;
        let address = self.git_address().await?;
        let commit = self.pack_request(repo, base, call.request).await?;
        let refs = CallRefs::new(self.run_id(), call.id);
        let refspec = format!("+{commit}:{}", refs.request());
        // Any obsolete ref that this push fails to delete is removed at the end of the run.
        let mut obsolete = self.obsolete_refs.take();
        obsolete.truncate(MAX_REFS_PER_PUSH);
        if !obsolete.is_empty() {
            let mut refspecs: Vec<_> = obsolete.iter().map(|name| format!(":{name}")).collect();
            refspecs.push(refspec.clone());
            if repo.send(&address, &refspecs).await.is_ok() {
                return Ok(());
            }
        }
        git_transport::push(repo, &address, refspec).await
    }

    async fn pack_request(
        &self,
        repo: &Repo,
        base: &CommitId,
        request: &Request,
    ) -> Result<CommitId> {
        let bundle = self.bundle(repo).await?;
        self.holders.borrow_mut().extend(request.holder.clone());
        let remote_request = RemoteRequest {
            request: request.clone(),
            bundle: bundle.clone(),
            holders: self.holders.borrow().iter().cloned().collect(),
        };
        let json = Packed::File(to_json(&remote_request));
        let mut contents = vec![(REQUEST_FILE.to_owned(), json)];
        for (name, tree) in bundle.trees() {
            contents.push((name, Packed::Tree(tree)));
        }
        let parents = commits_needed_by(request, base);
        repo.pack(contents, &Vec::from_iter(&parents)).await
    }

    /// Fetches a call's result if there is one, for a runner that is gone but may have finished.
    pub(super) async fn fetch_result_if_pushed(&self, call: Call<'_>) -> Result<Option<Outcome>> {
        let address = self.git_address().await?;
        let (repo, _) = self.repo_and_base()?;
        let refs = CallRefs::new(self.run_id(), call.id);
        let pattern = format!("{}.*", refs.result_prefix());
        let mut results = with_timeout_once_cancelled(call, repo.refs_at(&address, pattern))
            .await
            .map_err(|error| transport_error("fetch from", &address, error))?;
        let Some((ref_name, result)) = results.pop() else {
            return Ok(None);
        };
        self.fetch_result(call, &result, &ref_name).await.map(Some)
    }

    /// Fetches the result that a runner has pushed, and keeps its commits and its logs.
    pub(super) async fn fetch_result(
        &self,
        call: Call<'_>,
        result: &CommitId,
        ref_name: &str,
    ) -> Result<Outcome> {
        let (repo, _) = self.repo_and_base()?;
        let address = self.git_address().await?;
        let refs = CallRefs::new(self.run_id(), call.id);
        // The name comes from the runner, and is used as a refspec.
        let suffix = ref_name.strip_prefix(&refs.prefix);
        if suffix.is_none_or(|suffix| suffix.contains([':', '*'])) {
            return Err(damaged_result(call));
        }
        let fetch = with_retries(async || repo.receive(&address, ref_name.to_owned()).await);
        with_timeout_once_cancelled(call, fetch)
            .await
            .map_err(|error| transport_error("fetch from", &address, error))?;
        let Some(result) = repo.resolve(result.as_str()).await? else {
            return Err(damaged_result(call));
        };
        let json = repo.read(&result, OUTCOME_FILE, MAX_OUTCOME_BYTES).await?;
        let RemoteResult { outcome, notices } =
            serde_json::from_slice(&json.unwrap_or_default()).map_err(|_| damaged_result(call))?;
        self.keep_commits(repo, call, &result, &outcome).await?;
        logs::unpack(repo, &result, &self.local.call_dir(call)).await?;
        for notice in notices {
            self.local
                .queue_notice(format!("the runner of call {} says: {notice}", call.id));
        }
        let mut obsolete = self.obsolete_refs.borrow_mut();
        obsolete.extend([refs.request(), ref_name.to_owned()]);
        Ok(outcome)
    }

    /// Checks that the commits which an outcome names came with it, and gives each a local ref.
    async fn keep_commits(
        &self,
        repo: &Repo,
        call: Call<'_>,
        result: &CommitId,
        outcome: &Outcome,
    ) -> Result<()> {
        let call_ref = self.local.call_ref(call);
        if let Some(commit) = &outcome.commit
            && outcome.commit != call.request.start
        {
            let first_parent = repo.resolve(&format!("{result}^")).await?;
            if first_parent != outcome.commit {
                return Err(damaged_result(call));
            }
            repo.keep(&call_ref, commit).await?;
        }
        if let Some(abandoned) = &outcome.abandoned {
            let Some(abandoned) = repo.resolve(abandoned.as_str()).await? else {
                return Err(damaged_result(call));
            };
            repo.keep(&git::abandoned_ref(&call_ref), &abandoned)
                .await?;
        }
        Ok(())
    }
}

/// The commits that a runner must have in order to make a call. `base` is the run's base.
fn commits_needed_by(request: &Request, base: &CommitId) -> Vec<CommitId> {
    let mut commits = Vec::new();
    commits.extend(request.start.clone());
    if let Some(review_base) = &request.review_base {
        commits.push(review_base.assume_commit());
    }
    commits.extend(request.own_work_since.clone());
    if request.lists_leftovers {
        commits.push(base.clone());
    }
    if let Work::Agent { attached_diff, .. } = &request.work
        && let Some(range) = attached_diff
    {
        commits.push(range.from.assume_commit());
        commits.push(range.to.assume_commit());
    }
    commits
}

fn damaged_result(call: Call<'_>) -> Error {
    let id = call.id;
    unreachable(format!(
        "the result of call {id} is not one that flow can read"
    ))
}
