//! Reaches the git remote, and reports failures without giving away the remote's password.

use std::time::Duration;

use super::unreachable;
use crate::base::error::{Category, Error, Result};
use crate::git::Repo;

/// The pause before each retry.
const BACKOFFS: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(2)];
pub const MAX_REFS_PER_PUSH: usize = 500;

/// A git address without the user name and password that an HTTP one may hold.
pub fn without_credentials(address: &str) -> String {
    match reqwest::Url::parse(address) {
        Ok(mut url) if url.scheme().starts_with("http") => {
            let _ = url.set_username("");
            let _ = url.set_password(None);
            url.into()
        }
        _ => address.to_owned(),
    }
}

/// Pushes one refspec, with retries.
pub async fn push(repo: &Repo, address: &str, refspec: String) -> Result<()> {
    let refspecs = [refspec];
    with_retries(async || repo.send(address, &refspecs).await)
        .await
        .map_err(|error| transport_error("push to", address, error))
}

/// Runs an operation again after a failure, since the failure may be temporary.
pub async fn with_retries(operation: impl AsyncFn() -> Result<()>) -> Result<()> {
    for backoff in BACKOFFS {
        if operation().await.is_ok() {
            return Ok(());
        }
        tokio::time::sleep(backoff).await;
    }
    operation().await
}

/// Removes from the git remote each ref of the run's calls whose name `should_remove` accepts.
pub async fn remove_refs(
    repo: &Repo,
    address: &str,
    run: &str,
    should_remove: impl Fn(&str) -> bool,
) -> Result<()> {
    let pattern = format!("refs/flow/{run}/call.*");
    let failed = |error| transport_error(&format!("remove {pattern} from"), address, error);
    let refs = repo.refs_at(address, pattern.clone()).await;
    let mut deletions = Vec::new();
    for (name, _) in refs.map_err(failed)? {
        if should_remove(&name) {
            deletions.push(format!(":{name}"));
        }
    }
    for batch in deletions.chunks(MAX_REFS_PER_PUSH) {
        repo.send(address, batch).await.map_err(failed)?;
    }
    Ok(())
}

/// Rewords git's error for the user. `action` is what could not be done, such as "push to".
pub fn transport_error(action: &str, address: &str, error: Error) -> Error {
    if error.category == Category::DiskFull {
        return error;
    }
    let shown = without_credentials(address);
    let reason = error.message.replace(address, &shown);
    if reason.contains("shallow update") {
        let reason = "it lacks the history that this shallow clone lacks too";
        return unreachable(format!("cannot {action} {shown}: {reason}"))
            .help("run `git fetch --unshallow`, or use the remote that it was cloned from");
    }
    unreachable(format!("cannot {action} {shown}: {reason}"))
        .help("`temporal.git_remote` must take refs below refs/flow/ without asking for anything")
}
