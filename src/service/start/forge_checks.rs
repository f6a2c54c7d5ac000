//! Checks, before a run, that the forge will let it do all that its `land` asks.

use crate::base::error::{Error, Result};
use crate::base::text;
use crate::forge::{self, Forge, ForgeError};
use crate::git::PullRequestRemotes;
use crate::language::plan::{Land, Plan};

/// A forge that cannot be reached is only a notice, since it may be back when the work is done.
pub async fn check_forge(
    plan: &Plan,
    remotes: &PullRequestRemotes,
    notices: &mut Vec<String>,
) -> Result<()> {
    let forge = forge::connect(&plan.forges, remotes.base_repo.as_ref())?;
    match find_obstacle(&*forge, &plan.land, remotes).await {
        Ok(obstacle) => obstacle.map_or(Ok(()), Err),
        Err(error @ ForgeError::Unavailable { .. }) => {
            notices.push(format!(
                "{error}; the pull request will fail unless that changes"
            ));
            Ok(())
        }
        Err(error) => Err(Error::from(error).help("check your token, and what it may do")),
    }
}

async fn find_obstacle(
    forge: &dyn Forge,
    land: &Land,
    remotes: &PullRequestRemotes,
) -> forge::Result<Option<Error>> {
    if !forge.can_push().await?
        && let Some(what) = what_needs_write_access(land, remotes)
    {
        let message = format!("{what} needs write access to the repository, which you lack");
        let help = "push to a fork with `git config remote.pushDefault`, and leave out such keys";
        return Ok(Some(Error::usage(message).help(help)));
    }
    if !land.labels.is_empty() {
        let known = forge.label_names().await?;
        if let Some(label) = land.labels.iter().find(|label| !known.contains(label)) {
            return Ok(Some(unknown("label", label, &known)));
        }
    }
    // A team cannot be looked up without rights in its organisation.
    let users: Vec<_> = land
        .reviewers
        .iter()
        .filter(|it| !it.contains('/'))
        .collect();
    if users.is_empty() {
        return Ok(None);
    }
    let mut known = forge.possible_reviewers().await?;
    // The token of a GitHub App has no login. Nobody may review their own pull request.
    let own_login = forge.own_login().await.unwrap_or_default();
    known.retain(|login| *login != own_login);
    let is_known = |user: &str| known.iter().any(|it| it.eq_ignore_ascii_case(user));
    let stranger = users.into_iter().find(|user| !is_known(user));
    Ok(stranger.map(|user| unknown("possible reviewer", user, &known)))
}

fn what_needs_write_access(land: &Land, remotes: &PullRequestRemotes) -> Option<&'static str> {
    let needs = [
        ("pushing the branch", remotes.fork_owner.is_none()),
        (
            "`land.follow.merge`",
            land.follow.as_ref().is_some_and(|it| it.merges),
        ),
        ("`land.labels`", !land.labels.is_empty()),
        ("`land.reviewers`", !land.reviewers.is_empty()),
    ];
    let first = needs.into_iter().find(|(_, is_asked)| *is_asked);
    first.map(|(what, _)| what)
}

fn unknown(kind: &str, name: &str, known: &[String]) -> Error {
    Error::usage(format!("the repository has no {kind} `{name}`"))
        .help(text::suggest(name, known.iter().map(String::as_str)))
}
