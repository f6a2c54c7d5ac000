//! Refuses a run that is sure to fail, while nothing has been spent.

use super::prepared::Prepared;
use crate::engine::{base_data, landing_target, via};
use crate::error::{Error, Result};
use crate::harness::Model;
use crate::store::{Origin, Recipe};
use crate::workflow::land::Via;
use crate::workflow::paths::suggest_file;

/// `why` says why the run has no isolation.
pub fn refuse_without_commits(prepared: &Prepared, recipe: &Recipe, why: &str) -> Result<()> {
    let swarm = prepared
        .plan
        .swarms()
        .next()
        .map(|(path, ..)| format!("the swarm `{path}`"));
    let landing = Some(via(&prepared.plan, recipe))
        .filter(|via| *via != Via::Branch)
        .map(|via| format!("`land: {via}`"));
    let sent = prepared
        .plan
        .queues()
        .keys()
        .next()
        .filter(|_| prepared.mock.is_none())
        .map(|path| format!("`runs_on` of `{path}`"));
    let mut phases = prepared.plan.graph.walk().into_iter();
    let restart = phases
        .find(|(_, phase, is_sure)| *is_sure && phase.start_from.is_some() && phase.each.is_none())
        .map(|(path, ..)| format!("`start_from` of `{path}`"));
    match swarm.or(landing).or(sent).or(restart) {
        Some(what) => Err(Error::usage(format!("{what} needs commits, and {why}"))
            .help("run it in a git repository that has a commit, with `isolation: worktree`")),
        None => Ok(()),
    }
}

/// A resumed run would keep such a binding, and fail on it. Its other models may have done their work already.
pub fn check_bindings(prepared: &Prepared, bindings: &[(String, String)]) -> Result<()> {
    let plan = &prepared.plan;
    if bindings.is_empty() || prepared.mock.is_some() || !plan.queues().is_empty() {
        return Ok(());
    }
    let why_missing = |model: &str| {
        let harness = plan.harnesses.get(&model.parse::<Model>().ok()?.harness)?;
        let is_an_agent = plan.named_agents.iter().any(|agent| agent == model.trim());
        if is_an_agent {
            None
        } else {
            harness.why_missing()
        }
    };
    for (name, chain) in bindings {
        if let Some(whys) = chain
            .split(',')
            .map(why_missing)
            .collect::<Option<Vec<_>>>()
        {
            return Err(Error::usage(format!(
                "`--agent {name}={chain}` cannot work: {}",
                whys.join("; ")
            ))
            .help("`flow doctor` shows what is installed"));
        }
    }
    Ok(())
}

/// A slip in `queue.dir` would otherwise make an empty folder, and a run that succeeds at nothing.
pub fn check_folders(prepared: &Prepared, notices: &mut Vec<String>) -> Result<()> {
    for (path, swarm, is_sure) in prepared.plan.swarms() {
        let Some(dir) = &swarm.dir else { continue };
        let is_fed = swarm.planner.is_some()
            || swarm.tasks.is_some()
            || !swarm.wait.is_zero()
            || swarm.kinds().any(|kind| kind.can_plan);
        let folder = prepared.project.join(dir);
        if is_sure && !is_fed && !folder.join("pending").is_dir() {
            let help = match folder.is_dir() {
                true => "put the task files in it".to_owned(),
                false => format!("`flow tasks add TEXT` makes it; {}", suggest_file(&folder)),
            };
            let message = format!(
                "`{path}` has no tasks: there is no folder {}",
                dir.join("pending").display()
            );
            return Err(Error::usage(message).help(help));
        }
        notices.extend(
            (!folder.is_dir())
                .then(|| format!("there is no folder {} yet, so it is made", dir.display())),
        );
    }
    Ok(())
}

pub async fn check_landing(
    prepared: &Prepared,
    recipe: &Recipe,
    (id, origin): (&str, &Origin),
    includes_uncommitted: bool,
    notices: &mut Vec<String>,
) -> Result<()> {
    let (plan, via) = (&prepared.plan, via(&prepared.plan, recipe));
    if recipe.land.is_none() && via != plan.land.via {
        notices.push(format!(
            "a mocked run ends on its branch; add `--land {}` to land it too",
            plan.land.via
        ));
    }
    let Some(repo) = prepared.repo.as_ref().filter(|_| via != Via::Branch) else {
        return Ok(());
    };
    let refuse = |why: String, help: &str| {
        Err(Error::usage(format!("`land: {via}` cannot work: {why}")).help(help))
    };
    let into = match landing_target(plan, origin, &base_data(plan, id, origin)) {
        Ok(into) => into,
        Err(why) => {
            return refuse(
                why,
                "switch to a branch, set `land.into`, or add `--land branch`",
            );
        }
    };
    if !repo.is_branch_name(&into).await?
        || (via == Via::Merge && repo.branch_tip(&into).await?.is_none())
    {
        return refuse(
            format!("there is no branch `{into}`"),
            "make it, or change `land.into`",
        );
    }
    let remote = if via == Via::Pr {
        repo.remote_for(&into).await?
    } else {
        None
    };
    if let (Some(remote), Some(base)) = (&remote, &origin.base)
        && let Some(pushed) = repo
            .resolve(&format!("refs/remotes/{remote}/{into}"))
            .await?
        && (includes_uncommitted || !repo.contains(&pushed, base).await?)
    {
        notices.push(format!(
            "the run starts from work that {remote}/{into} lacks, so the pull request will publish that too"
        ));
    }
    match via {
        _ if into == origin.branch => refuse(
            format!("`land.branch` is `{into}`, the branch to land on"),
            "name another",
        ),
        Via::Merge if includes_uncommitted => refuse(
            "uncommitted changes would be merged over themselves".to_owned(),
            "commit them first, or add `--land branch`",
        ),
        Via::Pr if remote.is_none() => refuse(
            "there is no remote to push to".to_owned(),
            "add one called origin, or add `--land branch`",
        ),
        Via::Pr if which::which("gh").is_err() => refuse(
            "`gh` is not installed".to_owned(),
            "install it from https://cli.github.com, or add `--land branch`",
        ),
        _ => Ok(()),
    }
}
