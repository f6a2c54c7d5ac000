//! Runs `workspace.setup` before a call, in a worktree where it has not run or is out of date.

use std::fs;
use std::path::Path;

use globset::{Glob, GlobSet};
use serde::{Deserialize, Serialize};

use super::Call;
use super::keeper::CallDir;
use super::local::Local;
use super::program::ProgramOptions;
use crate::base::digest::Digest;
use crate::base::error::{OnPath, Result};
use crate::base::text;
use crate::git::{Repo, Worktree};
use crate::machine::{trash, warm};
use crate::model::{
    Access, CallLocation, CommitId, Failure, FailureKind, Limits, Program, Request, Role, Work,
};

/// The files that are watched unless the workflow names others: package managers' manifests and
/// lock files.
const DEFAULT_WATCH_GLOB: &str = "**/{\
    package.json,package-lock.json,npm-shrinkwrap.json,yarn.lock,pnpm-lock.yaml,bun.lock,bun.lockb,\
    Cargo.toml,Cargo.lock,go.mod,go.sum,\
    pyproject.toml,poetry.lock,uv.lock,Pipfile,Pipfile.lock,requirements*.txt,setup.py,\
    Gemfile,Gemfile.lock,composer.json,composer.lock,pom.xml,build.gradle,build.gradle.kts,\
    mix.exs,mix.lock,deps.edn}";

/// The file in a worktree's git folder that holds the digest of the setup that last succeeded.
const FINGERPRINT_FILE: &str = "flow-setup";
/// How much of the end of a failed setup's output goes into the failure.
const FAILURE_OUTPUT_LENGTH: usize = 2000;

/// A workflow's `workspace.setup`, with its templates rendered. It is also sent to runners.
#[derive(Clone, Serialize, Deserialize)]
pub struct Setup {
    program: Program,
    env: Vec<(String, String)>,
    limits: Limits,
    /// Globs of the files after whose change setup must run again.
    watch: Vec<String>,
}

impl Setup {
    /// `watch` is the workflow's list of files and folders, if it has one.
    pub fn new(
        program: Program,
        watch: Option<&[String]>,
        env: Vec<(String, String)>,
        limits: Limits,
    ) -> Self {
        let watch = match watch {
            Some(paths) => paths.iter().flat_map(|path| globs_for(path)).collect(),
            None => vec![DEFAULT_WATCH_GLOB.to_owned()],
        };
        Self {
            program,
            env,
            limits,
            watch,
        }
    }

    pub(super) fn command_digest(&self) -> Digest {
        Digest::of(&(&self.program, &self.env))
    }

    /// A digest of the command and of the watched files in `commit`. Setup runs again if it
    /// changes.
    async fn digest(&self, repo: &Repo, commit: &CommitId) -> Result<Digest> {
        // Validation has refused bad globs.
        let globs = self.watch.iter().filter_map(|glob| Glob::new(glob).ok());
        let watched = GlobSet::new(globs).unwrap_or_default();
        let mut files = repo.files(commit).await?;
        files.retain(|(path, _)| watched.is_match(path));
        Ok(Digest::of(&(&self.program, files)))
    }
}

/// The globs that match a watched path, whether it is a file or a folder.
fn globs_for(path: &str) -> [String; 2] {
    let path = path.trim_start_matches("./").trim_end_matches('/');
    [path.to_owned(), format!("{path}/**")]
}

/// Whether the last setup in a worktree succeeded.
pub(super) fn has_succeeded_in(worktree: &Worktree<'_>) -> bool {
    worktree.admin.join(FINGERPRINT_FILE).exists()
}

fn needs_setup(request: &Request) -> bool {
    let only_reads = match request.work {
        Work::Agent { access, .. } => access == Access::Read,
        Work::Command { .. } => false,
    };
    !only_reads && request.location != CallLocation::Project
}

impl Local {
    /// Runs setup for a call if that is due, and gives its failure if it fails. Its keeper gets the
    /// folder `dir`.
    pub(super) async fn set_up(
        &self,
        call: Call<'_>,
        worktree: Option<&Worktree<'_>>,
        dir: CallDir,
    ) -> Result<Option<Failure>> {
        let Some(setup) = &self.settings.setup else {
            return Ok(None);
        };
        if !needs_setup(call.request) {
            return Ok(None);
        }
        if let Some(worktree) = worktree
            && let Some(repo) = &self.settings.repo
            && let Some(start) = &call.request.start
        {
            let digest = setup.digest(repo, start).await?;
            return self
                .set_up_worktree(call, setup, worktree, &digest, dir)
                .await;
        }
        self.set_up_project(call, setup, dir).await
    }

    /// Without isolation, setup runs until it has succeeded once, and other calls wait meanwhile.
    async fn set_up_project(
        &self,
        call: Call<'_>,
        setup: &Setup,
        dir: CallDir,
    ) -> Result<Option<Failure>> {
        let mut is_set_up = self.project_is_set_up.lock().await;
        if *is_set_up {
            return Ok(None);
        }
        let failure = self
            .run_setup(call, setup, &self.settings.project, dir)
            .await?;
        *is_set_up = failure.is_none();
        Ok(failure)
    }

    async fn set_up_worktree(
        &self,
        call: Call<'_>,
        setup: &Setup,
        worktree: &Worktree<'_>,
        digest: &Digest,
        dir: CallDir,
    ) -> Result<Option<Failure>> {
        let file = worktree.admin.join(FINGERPRINT_FILE);
        let has_lost_files = worktree.forget_missing_prepared()?;
        let is_current = fs::read_to_string(&file).is_ok_and(|last| last == digest.as_str());
        if is_current && !has_lost_files {
            return Ok(None);
        }
        let has_run_before = fs::remove_file(&file).is_ok();
        let is_warm = warm::name_of(&worktree.path).is_some();
        let may_be_kept = is_warm && self.is_prepared_as_now(worktree);
        if is_warm {
            // Only a setup that succeeds has its files recorded, so until then the worktree cannot be kept.
            worktree.mark_as_not_to_be_kept()?;
            self.undo_setup(worktree).await?;
        }
        let untracked_before = worktree.untracked().await?;
        if let Some(failure) = self.run_setup(call, setup, &worktree.path, dir).await? {
            return Ok(Some(failure));
        }
        // A later run of setup builds on what is there, so only the first shows what a clean
        // worktree would hold.
        if is_warm || !has_run_before {
            worktree.record_prepared(&untracked_before).await?;
        }
        if may_be_kept {
            worktree.mark_as_prepared_with(&self.preparation_digest())?;
        }
        fs::write(&file, digest.as_str()).on("write", &file)?;
        if !self.has_warned_of_setup.get() && worktree.is_dirty().await.unwrap_or(false) {
            self.has_warned_of_setup.set(true);
            let files = worktree.uncommitted().await.unwrap_or_default();
            self.warn(&format!(
                "`workspace.setup` changed files that git does not ignore ({}), \
                 so they count as a phase's work; add them to .gitignore, or commit them",
                text::list(files, 5)
            ));
        }
        Ok(None)
    }

    /// Removes what setup has made in a warm worktree. An installer may leave a package that is no
    /// longer asked for, and later runs would then go on finding it.
    async fn undo_setup(&self, worktree: &Worktree<'_>) -> Result<()> {
        // A call may have put a link to the user's files on the way to a prepared path. git does not
        // list a path beyond a link, so only what it lists is removed.
        let untracked = worktree.untracked().await?;
        for path in worktree.take_prepared()? {
            let is_copied = |file: &String| Path::new(file).starts_with(&path);
            if untracked.contains(&path) && !self.settings.copied_files.iter().any(is_copied) {
                let made = worktree.path.join(path.trim_end_matches('/'));
                trash::put(&made, &self.settings.home.trash())?;
            }
        }
        Ok(())
    }

    /// Runs the setup command in a keeper of its own.
    async fn run_setup(
        &self,
        call: Call<'_>,
        setup: &Setup,
        working_dir: &Path,
        setup_dir: CallDir,
    ) -> Result<Option<Failure>> {
        // Setup runs what agents wrote, so no phase can take it out of the run's sandbox.
        let has_run_sandbox = self.settings.sandbox.settings.is_some();
        let request = Request {
            role: Role::Setup,
            sandbox: call.request.sandbox.clone().filter(|_| !has_run_sandbox),
            work: Work::Command {
                program: setup.program.clone(),
                stdin: None,
            },
            env: setup.env.clone(),
            limits: setup.limits,
            ..call.request.clone()
        };
        let setup_call = Call {
            request: &request,
            ..call
        };
        setup_dir.create()?;
        let options = ProgramOptions::new(setup_dir, working_dir);
        let report = self.run_in_keeper(setup_call, &options).await?;
        let Some(failure) = report.failure else {
            return Ok(None);
        };
        let was_ended_from_outside = matches!(
            failure.kind,
            FailureKind::Interrupted | FailureKind::Killed | FailureKind::Cancelled
        );
        if was_ended_from_outside {
            return Ok(Some(failure));
        }
        let output = text::tail(&report.output, FAILURE_OUTPUT_LENGTH);
        let message = format!("`workspace.setup` failed: {failure}\n{output}");
        let failure = Failure::new(FailureKind::WorkspaceSetup, message.trim_end());
        Ok(Some(failure))
    }
}
