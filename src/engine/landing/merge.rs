//! `land: merge`. The commit is made and checked out of sight, so the user's branch only ever fast-forwards.

use super::{Abort, Cargo, Engine};
use crate::error::Cause;
use crate::git::{CommitId, Range};
use crate::store::{Event, Landing};
use crate::text::{self, shell_word};

/// How many times the branch may move on while the commit that would land on it is checked.
const MAX_RACES: usize = 5;

impl Engine<'_> {
    pub(super) async fn land_by_merge(&self, cargo: &Cargo<'_>) -> Result<(), Abort> {
        let (repo, into) = (self.isolated()?, self.target()?);
        let refuse = async |why: String, first: &str| {
            let merge = format!("git merge {}", shell_word(cargo.branch));
            let by_hand = match repo.checkout_of(&into).await.ok().flatten() {
                Some(checkout) if checkout == repo.root => merge,
                Some(checkout) => {
                    format!("cd {} && {merge}", shell_word(&checkout.to_string_lossy()))
                }
                None => format!("git switch {} && {merge}", shell_word(&into)),
            };
            Abort::Fail(format!(
                "cannot merge into {into}, which is unchanged: {why}\nTo finish by hand, {first}run: {by_hand}"
            ))
        };
        for _ in 0..MAX_RACES {
            let Some(tip) = repo.branch_tip(&into).await? else {
                return Err(Abort::Fail(format!(
                    "cannot merge into {into}: there is no longer such a branch"
                )));
            };
            let commit = match self.commit_to_land(cargo, &tip).await? {
                Ok(commit) => commit,
                Err(files) => {
                    return Err(refuse(
                        format!(
                            "it has moved on, and conflicts in {}",
                            text::list(files, 10)
                        ),
                        "",
                    )
                    .await);
                }
            };
            if !repo.contains(&tip, &commit).await? {
                self.check_before_landing(cargo, &commit).await?;
                self.control.may_go_on()?;
                let kept = self.keep("land", &commit).await?;
                self.record(Event::LandingPrepared {
                    result: cargo.result.clone(),
                    commit: commit.clone(),
                })?;
                if repo.branch_tip(&into).await? != Some(tip.clone()) {
                    continue;
                }
                match repo.fast_forward(&into, &kept).await {
                    Ok(()) => {}
                    Err(error) if error.cause == Cause::DiskFull => return Err(error.into()),
                    Err(_) if repo.branch_tip(&into).await? != Some(tip) => continue,
                    Err(error) => return Err(refuse(error.to_string(), "clear the way and ").await),
                }
            }
            return Ok(self.record(Event::Landed {
                landing: Landing::Merged { into, commit },
            })?);
        }
        Err(refuse("it keeps moving".to_owned(), "").await)
    }

    /// One that `tip` already holds, if the work has landed. The error is the files in conflict.
    async fn commit_to_land(
        &self,
        cargo: &Cargo<'_>,
        tip: &CommitId,
    ) -> Result<Result<CommitId, Vec<String>>, Abort> {
        let repo = self.isolated()?;
        let prepared = self.journal.state().prepared_landings.clone();
        let prepared = prepared
            .into_iter()
            .filter(|(result, _)| result == cargo.result)
            .map(|(_, commit)| commit);
        for commit in prepared.chain([cargo.commit.clone()]) {
            if repo.contains(tip, &commit).await? {
                return Ok(Ok(commit));
            }
        }
        if repo.contains(cargo.commit, tip).await? {
            return Ok(Ok(cargo.commit.clone()));
        }
        let account = self.landing_account(cargo.context, cargo.result).await?;
        let merge = async || {
            let merge = repo.merge_trees(tip, cargo.commit).await?;
            if let Some(conflict) = merge.conflict {
                return Ok(Err(conflict.files));
            }
            let commit = match self.plan.land.squash {
                true if repo
                    .changed(&Range {
                        from: tip.clone(),
                        to: merge.tree.clone(),
                    })
                    .await?
                    .is_empty() =>
                {
                    tip.clone()
                }
                true => repo.commit(&merge.tree, &[tip], &account.message()).await?,
                false => {
                    repo.commit(&merge.tree, &[tip, cargo.commit], &account.message())
                        .await?
                }
            };
            self.keep("land", &commit).await.map(|_| Ok(commit))
        };
        Ok(self
            .step(cargo.context.step("merge", &(tip, cargo.commit)), merge)
            .await?)
    }
}
