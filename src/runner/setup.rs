//! What a worktree needs beyond its commit: `workspace.copy` and `workspace.setup`.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use globset::{Glob, GlobSet};

use super::Call;
use super::call::{Program, Request, Role, Venue, Work};
use super::local::Local;
use crate::compile::plan::Limits;
use crate::digest::Digest;
use crate::error::{OnPath, Result};
use crate::git::{CommitId, Repo, Worktree};
use crate::harness::{Failure, FailureKind};
use crate::text;
use crate::workflow::agent::Access;

const MANIFESTS: &str = "**/{package.json,package-lock.json,npm-shrinkwrap.json,yarn.lock,pnpm-lock.yaml,bun.lock,bun.lockb,\
    Cargo.toml,Cargo.lock,go.mod,go.sum,pyproject.toml,poetry.lock,uv.lock,Pipfile,Pipfile.lock,requirements*.txt,setup.py,\
    Gemfile,Gemfile.lock,composer.json,composer.lock,pom.xml,build.gradle,build.gradle.kts,mix.exs,mix.lock,deps.edn}";

#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Setup {
    pub program: Program,
    pub env: Vec<(String, String)>,
    pub limits: Limits,
    watch: Vec<String>,
}

impl Setup {
    pub fn new(
        program: Program,
        watch: Option<&[String]>,
        env: Vec<(String, String)>,
        limits: Limits,
    ) -> Self {
        let watch = watch.map_or_else(
            || vec![MANIFESTS.to_owned()],
            |watch| {
                let paths = watch
                    .iter()
                    .map(|path| path.trim_start_matches("./").trim_end_matches('/'));
                paths
                    .flat_map(|path| [path.to_owned(), format!("{path}/**")])
                    .collect()
            },
        );
        Self {
            program,
            env,
            limits,
            watch,
        }
    }

    /// Differs between two commits when setup must run again to go from one to the other.
    pub async fn fingerprint(&self, repo: &Repo, commit: &CommitId) -> Result<Digest> {
        // Validation has refused bad globs.
        let watch = GlobSet::new(self.watch.iter().filter_map(|glob| Glob::new(glob).ok()))
            .unwrap_or_default();
        let mut files = repo.files(commit).await?;
        files.retain(|(path, _)| watch.is_match(path));
        Ok(Digest::of(&(&self.program, files)))
    }
}

impl Local {
    pub(super) async fn set_up(
        &self,
        call: Call<'_>,
        worktree: Option<&Worktree<'_>>,
    ) -> Result<Option<Failure>> {
        let only_reads = matches!(
            call.request.work,
            Work::Agent {
                access: Access::Read,
                ..
            }
        );
        let Some(setup) = self
            .settings
            .setup
            .as_ref()
            .filter(|_| !only_reads && call.request.venue != Venue::Project)
        else {
            return Ok(None);
        };
        let (Some(worktree), Some(repo), Some(start)) =
            (worktree, &self.settings.repo, &call.request.start)
        else {
            let mut is_done = self.project_is_set_up.lock().await;
            let failure = if *is_done {
                None
            } else {
                self.run_setup(call, setup, &self.settings.project).await?
            };
            *is_done = failure.is_none();
            return Ok(failure);
        };
        let (record, wanted) = (
            worktree.admin.join("flow-setup"),
            setup.fingerprint(repo, start).await?,
        );
        if std::fs::read_to_string(&record).is_ok_and(|done| done == wanted.as_str()) {
            return Ok(None);
        }
        let _ = std::fs::remove_file(&record);
        let failure = self.run_setup(call, setup, &worktree.path).await?;
        if failure.is_none() {
            std::fs::write(&record, wanted.as_str()).on("write", &record)?;
            if !self.has_warned_of_setup.get() && worktree.is_dirty().await.unwrap_or(false) {
                self.has_warned_of_setup.set(true);
                let notice = "`workspace.setup` changed files that git does not ignore, so they count as a phase's work";
                self.notices.borrow_mut().push(notice.to_owned());
            }
        }
        Ok(failure)
    }

    async fn run_setup(
        &self,
        call: Call<'_>,
        setup: &Setup,
        cwd: &Path,
    ) -> Result<Option<Failure>> {
        let work = Work::Command {
            program: setup.program.clone(),
            stdin: None,
        };
        let request = Request {
            role: Role::Setup,
            work,
            env: setup.env.clone(),
            limits: setup.limits,
            ..call.request.clone()
        };
        let dir = self.dir(call).setup();
        dir.create()?;
        let report = self
            .supervise(
                Call {
                    request: &request,
                    ..call
                },
                &dir,
                cwd,
                "",
                None,
            )
            .await?;
        Ok(report.failure.map(|failure| match failure.kind {
            FailureKind::Interrupted | FailureKind::Killed | FailureKind::Cancelled => failure,
            _ => {
                let message = format!(
                    "`workspace.setup` failed: {failure}\n{}",
                    text::tail(&report.output, 2000)
                );
                Failure::new(FailureKind::WorkspaceSetup, message.trim_end())
            }
        }))
    }
}

/// Copies the files that the worktree does not have yet.
pub fn copy_in(files: &BTreeSet<String>, project: &Path, worktree: &Path) -> Result<()> {
    for file in files {
        let (from, to) = (project.join(file), worktree.join(file));
        // A link that an agent put in a folder's place must not lead a secret out of the worktree.
        let is_behind_link = || {
            to.ancestors()
                .skip(1)
                .take_while(|dir| *dir != worktree)
                .any(Path::is_symlink)
        };
        if to.symlink_metadata().is_ok() || is_behind_link() {
            continue;
        }
        to.parent()
            .map_or(Ok(()), fs::create_dir_all)
            .on("make the folder of", &to)?;
        let stays_inside = |target: &Path| {
            target.is_relative()
                && from
                    .canonicalize()
                    .is_ok_and(|real| real.starts_with(project))
        };
        match fs::read_link(&from) {
            Ok(target) if !from.is_file() || (file.contains('/') && stays_inside(&target)) => {
                std::os::unix::fs::symlink(target, &to).on("copy", &from)?;
            }
            _ if from.is_file() => drop(fs::copy(&from, &to).on("copy", &from)?),
            _ => {}
        }
    }
    Ok(())
}
