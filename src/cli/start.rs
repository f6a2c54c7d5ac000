//! What is checked and settled before a run starts, while nothing has been spent.

use indexmap::IndexMap;

use super::preflight;
use super::prepared::Prepared;
use super::run::Options;
use super::runs::Runs;
use crate::compile::Plan;
use crate::compile::plan::Action;
use crate::engine::base_data;
use crate::error::{Error, Result};
use crate::git::{self, Repo};
use crate::harness::{Failure, FailureKind, Model};
use crate::store::{Origin, Recipe};
use crate::template::Segment;
use crate::text;
use crate::workflow::root::Isolation;

fn includes_uncommitted(prepared: &Prepared, args: &Options) -> bool {
    args.include_uncommitted || prepared.plan.workspace.include_uncommitted
}

/// Works out where the run starts, and changes nothing.
pub async fn origin(
    prepared: &Prepared,
    recipe: &Recipe,
    args: &Options,
    id: &str,
    notices: &mut Vec<String>,
) -> Result<Origin> {
    let (plan, workspace) = (&prepared.plan, &prepared.plan.workspace);
    let mut origin = Origin {
        workflow: plan.name.clone(),
        project: prepared.project.clone(),
        branch: format!("flow/{id}"),
        ..Origin::default()
    };
    let is_here = |dir: &std::path::Path| std::env::current_dir().is_ok_and(|here| here == dir);
    if recipe
        .path
        .parent()
        .is_some_and(|dir| dir != prepared.project && is_here(dir))
        && recipe.path.file_stem().is_some_and(|stem| stem == "flow")
    {
        notices.push("phases run at the root of the repository, not in this folder".to_owned());
    }
    let wanted = args
        .base
        .as_ref()
        .or(workspace.base.as_ref())
        .filter(|base| *base != "HEAD");
    let head = match &prepared.repo {
        Some(repo) if workspace.isolation == Isolation::Worktree => {
            repo.resolve("HEAD").await?.map(|head| (repo, head))
        }
        _ => None,
    };
    let Some((repo, head)) = head else {
        let why = match &prepared.repo {
            _ if workspace.isolation == Isolation::None => "`isolation` is `none`",
            Some(_) => "this repository has no commit yet",
            None => "this is not a git repository",
        };
        if let Some(base) = wanted {
            return Err(Error::usage(format!("cannot start from `{base}`: {why}"))
                .help("leave out the base"));
        }
        preflight::refuse_without_commits(prepared, recipe, why)?;
        if workspace.isolation == Isolation::Worktree {
            notices
                .push(format!("{why}, so phases work directly in this folder and make no commits (`isolation: none`)"));
        }
        return Ok(origin);
    };
    git::version().await?;
    let base = match wanted {
        Some(base) => repo.resolve(base).await?.ok_or_else(|| {
            Error::usage(format!(
                "the base `{base}` is not a commit in this repository"
            ))
            .help("name a branch, a tag or a commit; fetch it first if it is remote")
        })?,
        None => head.clone(),
    };
    if !includes_uncommitted(prepared, args) {
        notices.extend(uncommitted_notice(repo, prepared).await?);
    } else if base != head {
        return Err(Error::usage(
            "uncommitted changes are relative to HEAD, and the base is another commit",
        )
        .help("leave out one of the two"));
    }
    notices.extend(prepared.not_copied.iter().map(|path| {
        format!("`workspace.copy` names `{path}`, but the project has no such untracked file")
    }));
    (origin.base, origin.began_on) = (Some(base), repo.current_branch().await?);
    check_since(plan, repo, &base_data(plan, id, &origin), notices).await?;
    if let Some(template) = &plan.land.branch {
        let name = template
            .code
            .render_without_files(&base_data(plan, id, &origin))
            .map_err(Error::usage)?;
        if !repo.is_branch_name(&name).await? {
            return Err(Error::usage(format!(
                "`land.branch` gives `{name}`, which git does not take as a branch's name"
            ))
            .help("leave out spaces and ~^:?*["));
        }
        origin.branch = name;
    }
    preflight::check_landing(
        prepared,
        recipe,
        (id, &origin),
        includes_uncommitted(prepared, args),
        notices,
    )
    .await?;
    Ok(origin)
}

/// A `since` that names nothing would otherwise be found only after the work had been paid for.
async fn check_since(
    plan: &Plan,
    repo: &Repo,
    data: &serde_json::Value,
    notices: &mut Vec<String>,
) -> Result<()> {
    let phases = plan.graph.walk();
    let may_be_fetched = plan.workspace.setup.is_some()
        || phases
            .iter()
            .any(|(_, phase, _)| matches!(phase.action, Action::Command(_)));
    for (path, _, review, is_sure) in &plan.cast() {
        let Some(since) = review.and_then(|review| review.since.as_ref()) else {
            continue;
        };
        let is_known = since
            .uses
            .paths
            .iter()
            .all(|path| path.first() == Some(&Segment::Field("inputs".to_owned())));
        let Some(name) = since
            .code
            .render_without_files(data)
            .ok()
            .filter(|name| is_known && !name.trim().is_empty())
        else {
            continue;
        };
        if repo.resolve(name.trim()).await?.is_none() {
            let problem =
                format!("`since` of `{path}` is `{name}`, which is not a ref in this repository");
            if *is_sure && !may_be_fetched {
                return Err(Error::usage(problem)
                    .help("name a branch, a tag or a commit; fetch it first if it is remote"));
            }
            notices.push(problem);
        }
    }
    Ok(())
}

async fn uncommitted_notice(repo: &Repo, prepared: &Prepared) -> Result<Option<String>> {
    let mut paths = repo.uncommitted().await?;
    // The workflow's own files and its tasks are read from the checkout, so it does not matter that they are uncommitted.
    let folders: Vec<_> = prepared
        .plan
        .swarms()
        .filter_map(|(_, swarm, _)| Some(repo.root.join(swarm.dir.as_ref()?)))
        .collect();
    paths.retain(|path| {
        !folders
            .iter()
            .any(|folder| repo.root.join(path).starts_with(folder))
    });
    paths.retain(|path| {
        !prepared.private.contains(path) && !prepared.own_files.contains(&repo.root.join(path))
    });
    Ok((!paths.is_empty()).then(|| {
        format!(
            "uncommitted changes are not part of this run ({}); commit them, or add --include-uncommitted",
            text::list(paths, 3)
        )
    }))
}

/// Takes the snapshot, if one is wanted, and keeps the base reachable.
pub async fn fix_base(
    prepared: &Prepared,
    args: &Options,
    id: &str,
    origin: &mut Origin,
) -> Result<()> {
    let (Some(repo), Some(base)) = (&prepared.repo, &mut origin.base) else {
        return Ok(());
    };
    if includes_uncommitted(prepared, args) {
        let tree = repo
            .snapshot(&prepared.private.iter().cloned().collect::<Vec<_>>())
            .await?;
        if !repo
            .changed(&git::Range {
                from: base.clone(),
                to: tree.clone(),
            })
            .await?
            .is_empty()
        {
            *base = repo
                .commit(&tree, &[base], "Uncommitted changes from the checkout")
                .await?;
            origin.base_is_snapshot = true;
        }
    }
    repo.keep(&git::run_ref(id, "base"), base).await
}

pub fn mention_leftovers(runs: &Runs, project: &std::path::Path, notices: &mut Vec<String>) {
    let is_of_another_project = |run: &str| {
        runs.store
            .runs_starting_with(run)
            .unwrap_or_default()
            .iter()
            .any(|row| row.project != project && row.project.exists())
    };
    let left = runs
        .home
        .list_worktrees()
        .into_iter()
        .filter(|(run, _)| !runs.is_live(run) && !is_of_another_project(run))
        .count();
    if left > 0 {
        let left = text::count(left, "leftover worktree");
        notices.push(format!(
            "{left} from earlier runs; `flow worktrees` lists them, and `flow cleanup` removes what is safe to"
        ));
    }
}

/// Refuses a run that is sure to need a model that cannot answer, and warns of one that might.
///
/// `probed` holds the models that failed a probe.
pub fn check_harnesses(
    plan: &Plan,
    probed: &[(Model, Failure)],
    notices: &mut Vec<String>,
) -> Result<()> {
    let (mut missing, auto) = (IndexMap::new(), plan.harnesses.first_installed());
    let mut find_obstacle = |model: &Model| {
        let model = auto.filter(|_| model.is_auto()).unwrap_or(model);
        let look = || match plan.harnesses.get(&model.harness) {
            Some(harness) => harness.why_missing(),
            None => Some(format!(
                "`auto` finds no agent installed (it looks for {})",
                text::list(plan.harnesses.auto.iter().map(|model| &model.harness), 10)
            )),
        };
        // One that is only cooling down can be waited for.
        let failed = probed.iter().find(|(failed, failure)| {
            failed.is_same_as(model) && failure.kind != FailureKind::Quota
        });
        missing
            .entry(model.harness.clone())
            .or_insert_with(look)
            .clone()
            .or(failed.map(|(model, failure)| format!("{model}: {failure}")))
    };
    for (path, agent, review, is_sure) in plan.local_cast() {
        // Why none of them can answer, if none can.
        let mut blocked = |chain: &[Model]| {
            chain
                .iter()
                .map(&mut find_obstacle)
                .collect::<Vec<_>>()
                .into_iter()
                .collect::<Option<Vec<_>>>()
        };
        let mut fatal = agent.and_then(|agent| blocked(&agent.chain));
        if let Some(review) = review {
            let spares = review
                .fallback
                .iter()
                .filter(|model| blocked(std::slice::from_ref(model)).is_none());
            let spares: usize = spares
                .map(|model| {
                    if model.is_auto() {
                        review.seats.len()
                    } else {
                        1
                    }
                })
                .sum();
            let empty: Vec<_> = review
                .seats
                .iter()
                .filter_map(|seat| Some((seat.required, blocked(&seat.agent.chain)?)))
                .collect();
            let is_short = review.seats.len() - empty.len() + spares < review.quorum as usize;
            if is_short || empty.iter().filter(|(required, _)| *required).count() > spares {
                fatal
                    .get_or_insert_default()
                    .extend(empty.into_iter().flat_map(|(_, why)| why));
            }
        }
        if let Some(mut whys) = fatal.filter(|_| is_sure) {
            whys.dedup();
            return Err(Error::usage(format!("`{path}` cannot run: {}", whys.join("; ")))
                .help("`flow doctor` shows what is installed; `--agent NAME=MODEL` puts another model in an agent's or a harness's place"));
        }
    }
    for (name, why) in missing {
        let harness = plan
            .harnesses
            .get(&name)
            .filter(|harness| harness.has_tools());
        let key = harness.and_then(|harness| harness.key_in_use());
        notices.extend(why.or(key.map(|key| {
            format!("{key} is set, so {name} may bill that API key and not a subscription")
        })));
    }
    Ok(())
}
