//! Reaching the git remote, and saying what went wrong without giving away its password.

use std::time::Duration;

use super::unreachable;
use crate::error::{Cause, Error, Result};

const BACKOFFS: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(2)];

/// Without the name and password that an HTTP address may hold.
pub fn public(address: &str) -> String {
    let Some(mut url) = reqwest::Url::parse(address)
        .ok()
        .filter(|url| url.scheme().starts_with("http"))
    else {
        return address.to_owned();
    };
    let _ = (url.set_username(""), url.set_password(None));
    url.into()
}

/// Tries again after a failure that may pass.
pub async fn persistently(reach: impl AsyncFn() -> Result<()>) -> Result<()> {
    for backoff in BACKOFFS {
        match reach().await {
            Err(_) => tokio::time::sleep(backoff).await,
            done => return done,
        }
    }
    reach().await
}

pub fn unusable(verb: &str, address: &str, error: Error) -> Error {
    let (shown, why) = (
        public(address),
        error.message.replace(address, &public(address)),
    );
    match error.cause {
        Cause::DiskFull => error,
        _ if why.contains("shallow update") => unreachable(format!(
            "cannot {verb} {shown}: it lacks the history that this shallow clone lacks too"
        ))
        .help("run `git fetch --unshallow`, or use the remote that it was cloned from"),
        _ => unreachable(format!("cannot {verb} {shown}: {why}")).help(
            "`temporal.git_remote` must take refs below refs/flow/ without asking for anything",
        ),
    }
}
