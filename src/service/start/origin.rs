//! Chooses a new run's origin: the commit that it starts from, and the branch that it will make.

use serde_json::Value;

use super::landing_checks::{self, PlannedLanding};
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::engine::{base_data, via};
use crate::git::{self, Repo};
use crate::language::plan::{Action, AgentUse, Plan};
use crate::language::workflow::root::Isolation;
use crate::model::{CommitId, Origin, Range, RunSpec, Via};
use crate::service::compiled_run::CompiledRun;
use crate::template::Segment;

const HELP_FOR_UNKNOWN_REF: &str =
    "name a branch, a tag or a commit; fetch it first if it is remote";

/// What a run starts from. It overrides the workflow's `workspace`, and the default is HEAD.
#[derive(Clone, Debug, Default)]
pub struct BaseChoice {
    /// A branch, a tag or a commit.
    pub name: Option<String>,
    /// Whether to start from a snapshot of the checkout, with its uncommitted changes.
    pub includes_uncommitted: bool,
}

impl BaseChoice {
    pub(super) fn name_in<'a>(&'a self, plan: &'a Plan) -> Option<&'a str> {
        self.name.as_deref().or(plan.workspace.base.as_deref())
    }

    fn includes_uncommitted_in(&self, plan: &Plan) -> bool {
        self.includes_uncommitted || plan.workspace.include_uncommitted
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Run,
    /// A dry run contacts no git remote and no forge.
    DryRun,
    /// `flow doctor --project`, which contacts neither and records no run.
    ProjectTrial,
}

/// A run that is about to start.
pub struct NewRun<'a> {
    pub id: &'a str,
    pub compiled: &'a CompiledRun,
    pub spec: &'a RunSpec,
    pub base: &'a BaseChoice,
    pub purpose: Purpose,
}

impl NewRun<'_> {
    /// Works out where the run starts, and checks that it can land. This changes nothing.
    pub async fn choose_origin(&self, notices: &mut Vec<String>) -> Result<Origin> {
        let plan = &self.compiled.plan;
        let mut origin = Origin {
            workflow: plan.name.clone(),
            project: self.compiled.project.clone(),
            branch: format!("flow/{}", self.id),
            ..Origin::default()
        };
        if plan.workspace.isolation == Isolation::None {
            self.check_needs_no_commits("`isolation` is `none`")?;
            return Ok(origin);
        }
        let Some(repo) = &self.compiled.repo else {
            notices.push(self.give_up_isolation("this is not a git repository")?);
            return Ok(origin);
        };
        let Some(head) = repo.resolve("HEAD").await? else {
            notices.push(self.give_up_isolation("this repository has no commit yet")?);
            return Ok(origin);
        };
        git::version().await?;
        let base = self.choose_base(repo, head, notices).await?;
        for entry in &self.compiled.unmatched_copy_entries {
            notices.push(format!(
                "`workspace.copy` names `{entry}`, but the project has no such untracked file"
            ));
        }
        origin.base = Some(base.clone());
        origin.began_on = repo.current_branch().await?;

        let data = base_data(plan, self.id, &origin);
        check_review_refs(plan, repo, &data, notices).await?;
        if let Some(branch) = chosen_branch_name(plan, self.spec, repo, &data).await? {
            origin.branch = branch;
        }
        landing_checks::check_signing(self, repo, notices).await?;
        if let Some(target) = landing_checks::check_target(self, repo, &origin, notices).await? {
            let landing = PlannedLanding {
                repo,
                base: &base,
                target: &target,
                includes_uncommitted: self.base.includes_uncommitted_in(plan),
            };
            match via(plan, self.spec) {
                Via::Merge => landing.check_merge(notices).await?,
                Via::Pr => landing.check_pull_request(self, notices).await?,
                Via::Branch => {}
            }
            origin.fork_point = landing.fork_point().await?;
        }
        Ok(origin)
    }

    /// The base that was asked for, unless it is the default.
    fn base_other_than_head(&self) -> Option<&str> {
        let name = self.base.name_in(&self.compiled.plan);
        name.filter(|name| *name != "HEAD")
    }

    async fn choose_base(
        &self,
        repo: &Repo,
        head: CommitId,
        notices: &mut Vec<String>,
    ) -> Result<CommitId> {
        let base = match self.base_other_than_head() {
            None => head.clone(),
            Some(name) => repo.resolve(name).await?.ok_or_else(|| {
                let message = format!("the base `{name}` is not a commit in this repository");
                Error::usage(message).help(HELP_FOR_UNKNOWN_REF)
            })?,
        };
        let is_trial = self.purpose == Purpose::ProjectTrial;
        if is_trial || !self.base.includes_uncommitted_in(&self.compiled.plan) {
            // `flow review` judges commits, and has no flag for anything else.
            if self.spec.settings_from.is_none() {
                notices.extend(uncommitted_changes_notice(repo, self).await?);
            }
        } else if base != head {
            let message =
                "uncommitted changes are relative to HEAD, and the base is another commit";
            return Err(Error::usage(message).help("leave out one of the two"));
        }
        Ok(base)
    }

    /// For a workflow that wants worktrees where none can be made. Gives the notice that tells the
    /// user so.
    fn give_up_isolation(&self, why: &str) -> Result<String> {
        self.check_needs_no_commits(why)?;
        Ok(format!(
            "{why}, so phases work directly in this folder and make no commits (`isolation: none`)"
        ))
    }

    /// Refuses what cannot work without isolation. `why` says why the run has none.
    fn check_needs_no_commits(&self, why: &str) -> Result<()> {
        if let Some(base) = self.base_other_than_head() {
            return Err(Error::usage(format!("cannot start from `{base}`: {why}"))
                .help("leave out the base"));
        }
        match self.first_use_of_commits() {
            None => Ok(()),
            Some(what) => Err(Error::usage(format!("{what} needs commits, and {why}"))
                .help("run it in a git repository that has a commit, with `isolation: worktree`")),
        }
    }

    /// Names a part of the workflow that needs commits, if there is one.
    fn first_use_of_commits(&self) -> Option<String> {
        let plan = &self.compiled.plan;
        if let Some(entry) = plan.swarms().next() {
            return Some(format!("the swarm `{}`", entry.path));
        }
        let via = via(plan, self.spec);
        if via != Via::Branch {
            return Some(format!("`land: {via}`"));
        }
        if self.compiled.mock.is_none()
            && let Some(path) = plan.queues().keys().next()
        {
            return Some(format!("`runs_on` of `{path}`"));
        }
        for entry in plan.graph.all_phases() {
            let phase = entry.phase;
            if entry.is_sure_to_run && phase.start_from.is_some() && phase.each.is_none() {
                return Some(format!("`start_from` of `{}`", entry.path));
            }
        }
        None
    }
}

/// The name that `--branch` or `land.branch` gives to the run's branch, if either does.
async fn chosen_branch_name(
    plan: &Plan,
    spec: &RunSpec,
    repo: &Repo,
    data: &Value,
) -> Result<Option<String>> {
    let (source, name) = match (&spec.land_flags.branch, &plan.land.branch) {
        (Some(name), _) => ("--branch", name.clone()),
        (None, Some(template)) => {
            let name = template.code.render_without_files(data);
            ("land.branch", name.map_err(Error::usage)?)
        }
        (None, None) => return Ok(None),
    };
    if !repo.is_branch_name(&name).await? {
        let message =
            format!("`{source}` gives `{name}`, which git does not take as a branch's name");
        return Err(Error::usage(message).help("leave out spaces and ~^:?*["));
    }
    Ok(Some(name))
}

/// Checks each review's `since`. One that names no ref would otherwise be found only after the work
/// was paid for.
async fn check_review_refs(
    plan: &Plan,
    repo: &Repo,
    data: &Value,
    notices: &mut Vec<String>,
) -> Result<()> {
    let phases = plan.graph.all_phases();
    let has_commands = phases
        .iter()
        .any(|entry| matches!(entry.phase.action, Action::Command(_)));
    let run_may_fetch_refs = has_commands || plan.workspace.setup.is_some();
    let inputs = Segment::Field("inputs".to_owned());
    for AgentUse {
        path,
        review,
        is_sure_to_run,
        ..
    } in plan.agent_uses()
    {
        let Some(since) = review.and_then(|review| review.since.as_ref()) else {
            continue;
        };
        // Only the inputs have their values before the run starts.
        let mut references = since.uses.paths.iter();
        if !references.all(|reference| reference.first() == Some(&inputs)) {
            continue;
        }
        let Ok(name) = since.code.render_without_files(data) else {
            continue;
        };
        if name.trim().is_empty() || repo.resolve(name.trim()).await?.is_some() {
            continue;
        }
        let problem =
            format!("`since` of `{path}` is `{name}`, which is not a ref in this repository");
        if is_sure_to_run && !run_may_fetch_refs {
            return Err(Error::usage(problem).help(HELP_FOR_UNKNOWN_REF));
        }
        notices.push(problem);
    }
    Ok(())
}

/// Names the uncommitted changes that the run will not see.
async fn uncommitted_changes_notice(repo: &Repo, run: &NewRun<'_>) -> Result<Option<String>> {
    let compiled = run.compiled;
    let swarms = compiled.plan.swarms();
    let task_folders: Vec<_> = swarms
        .filter_map(|entry| Some(repo.root.join(entry.swarm.dir.as_ref()?)))
        .collect();
    let is_read_from_checkout = |path: &String| {
        let absolute = repo.root.join(path);
        compiled.copied_files.contains(path)
            || compiled.workflow_files.contains(&absolute)
            || task_folders.iter().any(|dir| absolute.starts_with(dir))
    };
    let mut paths = repo.uncommitted().await?;
    paths.retain(|path| !is_read_from_checkout(path));
    if paths.is_empty() {
        return Ok(None);
    }
    let paths = text::list(paths, 3);
    Ok(Some(match run.purpose {
        Purpose::ProjectTrial => {
            format!("uncommitted changes are not tried ({paths}); commit them first")
        }
        Purpose::Run | Purpose::DryRun => format!(
            "uncommitted changes are not part of this run ({paths}); \
             commit them, or add --include-uncommitted"
        ),
    }))
}

/// Commits the checkout's uncommitted changes as the base, if the run wants them.
///
/// It then points a ref at the base, so that git never deletes that commit.
pub async fn store_base(
    compiled: &CompiledRun,
    choice: &BaseChoice,
    run_id: &str,
    origin: &mut Origin,
) -> Result<()> {
    let (Some(repo), Some(base)) = (&compiled.repo, &mut origin.base) else {
        return Ok(());
    };
    if choice.includes_uncommitted_in(&compiled.plan) {
        let left_out = Vec::from_iter(compiled.copied_files.clone());
        let tree = repo.snapshot(&left_out).await?;
        if !repo.changed(&Range::between(base, &tree)).await?.is_empty() {
            let message = "Uncommitted changes from the checkout";
            *base = repo.commit(&tree, &[base], message).await?;
            origin.base_is_snapshot = true;
        }
    }
    repo.keep(&git::run_ref(run_id, "base"), base).await
}
