//! One run as a runner sees it: its cache of the repository, its worktrees, and its calls' folders.

use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::{OnceCell, RwLock, RwLockReadGuard};

use super::protocol::DeliveryHeader;
use super::workflow_bundle::WorkflowBundle;
use super::{call_dirs, read_json, to_json, write_with_folder};
use crate::base::digest::Digest;
use crate::base::error::{OnPath, Result};
use crate::base::files::remove_all;
use crate::exec::keeper::{self, CallDir, Keeper};
use crate::exec::sandbox::RunSandbox;
use crate::exec::{Caps, Local, LocalSettings, Runner};
use crate::git::{self, Repo};
use crate::harness::Registry;
use crate::language::compile::UserSettings;
use crate::loading::diagnostic::Diagnostics;
use crate::machine::Home;
use crate::model::{CancelReason, CommitId, SandboxSettings, WorktreeId};

/// The ref that keeps the last run's base in the cache, so that the next run need not fetch the
/// repository's history again.
const LATEST_REF: &str = "refs/latest";
const RECORD_FILE: &str = "lease.json";

/// What a restarted runner needs in order to clean up after a run that it hears no more of.
#[derive(Serialize, Deserialize)]
struct RunRecord {
    git_remote: String,
    base: CommitId,
}

/// The local runner that makes the calls of one workflow bundle.
struct BundleRunner {
    bundle_digest: Digest,
    local: Local,
}

/// A run of which this runner has received a call.
pub struct HostedRun {
    run: String,
    home: Home,
    base: CommitId,
    pub git_remote: String,
    /// The cache of the repository, which all runs with this git remote share.
    pub repo: Rc<Repo>,
    /// Each call holds the read lock, so a call with a new bundle waits for those with the old one.
    runner: RwLock<Option<BundleRunner>>,
    /// The holders that kept a worktree, as of the latest request.
    holders: RefCell<Vec<String>>,
    /// The refs that this runner has pushed to the git remote.
    pub pushed_refs: RefCell<Vec<String>>,
    /// Makes other fetches wait for the first, so that only one brings the whole history.
    pub first_fetch: OnceCell<()>,
    /// The runner's own sandbox, which takes the place of any that the run has.
    pub required_sandbox: Option<SandboxSettings>,
    /// The sandboxes that have been proved to hold for this run.
    pub probed_sandboxes: RefCell<Vec<SandboxSettings>>,
}

/// A file which says that a call has begun in a worktree, and that its work has not been packed.
pub struct StartMarker(PathBuf);

impl StartMarker {
    pub fn of(dir: &CallDir) -> Self {
        Self(dir.0.join("site.json"))
    }

    /// The worktree in which the call began. None if there is no marker.
    pub fn worktree_id(&self) -> Option<WorktreeId> {
        read_json(&self.0)
    }

    pub fn write(&self, worktree_id: Option<WorktreeId>) -> Result<()> {
        write_with_folder(&self.0, &to_json(&worktree_id), true).on("write", &self.0)
    }

    /// Removes the marker, and frees the worktree if it was being held for the call.
    pub fn remove(&self, local: &Local) {
        let _ = std::fs::remove_file(&self.0);
        local.release(&self.holder());
    }

    fn holder(&self) -> String {
        self.0.to_string_lossy().into_owned()
    }
}

impl HostedRun {
    /// Begins or continues to host the run that a delivery belongs to.
    pub async fn open(home: &Home, header: &DeliveryHeader, git_remote: String) -> Result<Self> {
        let dir = home.run(&header.run);
        let record = RunRecord {
            git_remote,
            base: header.base.clone(),
        };
        write_with_folder(&dir.join(RECORD_FILE), &to_json(&record), true).on("write in", &dir)?;
        Self::from_record(home, &header.run, record).await
    }

    /// Opens a run from what is on disk. None if the runner has nothing of it.
    pub async fn reopen(home: &Home, run: &str) -> Result<Option<Self>> {
        let Some(record) = read_json(&home.run(run).join(RECORD_FILE)) else {
            return Ok(None);
        };
        Self::from_record(home, run, record).await.map(Some)
    }

    async fn from_record(home: &Home, run: &str, record: RunRecord) -> Result<Self> {
        let RunRecord { git_remote, base } = record;
        let cache_name = Digest::of(&git_remote);
        let cache = home.dir.join("repositories").join(cache_name.as_str());
        Ok(Self {
            run: run.to_owned(),
            home: home.clone(),
            repo: Rc::new(Repo::cache(&cache, &base).await?),
            base,
            git_remote,
            runner: None.into(),
            holders: RefCell::default(),
            pushed_refs: RefCell::default(),
            first_fetch: OnceCell::new(),
            required_sandbox: None,
            probed_sandboxes: RefCell::default(),
        })
    }

    /// Builds a local runner. Without a bundle, it is good only for cleaning up.
    async fn build_local(&self, bundle: Option<&WorkflowBundle>) -> Result<Local> {
        let user = UserSettings::load(self.home.config(), &mut Diagnostics::default());
        let mut settings = LocalSettings {
            sandbox: Default::default(),
            run: self.run.clone(),
            home: self.home.clone(),
            project: self.repo.root.clone(),
            harnesses: Registry::default(),
            workflow_dirs: Vec::new(),
            repo: Some(self.repo.clone()),
            base: Some(self.base.clone()),
            // The engine enforces the run's caps, and the runner service its own slots.
            caps: Caps {
                agents: u32::MAX,
                per_harness: Default::default(),
                any_harness: u32::MAX,
                commands: u32::MAX,
            },
            machine_caps: user.machine_caps(),
            copied_files: Default::default(),
            setup: None,
            keep_warm: Default::default(),
            search_paths: Default::default(),
            secrets: Default::default(),
            forge_tokens: Vec::from_iter(user.forges.iter().map(|it| it.token_env.clone())),
            mock: None,
        };
        if let Some(bundle) = bundle {
            let mut bundle = bundle.clone();
            if let Some(required) = &self.required_sandbox {
                bundle.replace_sandbox(required.clone());
            }
            let files_dir = self.home.run(&self.run).join("files");
            settings.workflow_dirs = bundle.unpack(&self.repo, &files_dir).await?;
            settings.harnesses = bundle.harnesses(&user.harnesses, &settings.workflow_dirs);
            settings.copied_files = bundle.copied_files.clone();
            settings.setup = bundle.setup.clone();
            settings.secrets = bundle.secrets.clone();
            let own_keys = settings.harnesses.api_key_variables();
            settings.secrets.variables.extend(own_keys);
            settings.search_paths.programs = bundle.path.clone();
            settings.sandbox = RunSandbox {
                settings: bundle.sandbox,
                // The folder holds only what the engine chose to send.
                workflow_files: vec![files_dir],
            };
        }
        let local = Local::new(settings);
        // A call that an earlier runner process began may be delivered again, and must then find
        // its worktree as it left it.
        for dir in call_dirs(&self.home, &self.run) {
            let marker = StartMarker::of(&dir);
            if let Some(worktree_id) = marker.worktree_id() {
                local.pool.hold(worktree_id, &marker.holder());
            }
        }
        Ok(local)
    }

    /// The local runner that makes the calls of this bundle.
    pub async fn local(&self, bundle: &WorkflowBundle) -> Result<RwLockReadGuard<'_, Local>> {
        let digest = Digest::of(bundle);
        loop {
            let current = self.runner.read().await;
            let matching = RwLockReadGuard::try_map(current, |runner| match runner {
                Some(runner) if runner.bundle_digest == digest => Some(&runner.local),
                _ => None,
            });
            match matching {
                Ok(local) => return Ok(local),
                Err(read_lock) => drop(read_lock),
            }
            // This polls for the write lock. To queue for it would hold up this bundle's other
            // calls, if one of them built the runner in the meantime.
            match self.runner.try_write() {
                Ok(mut runner) => {
                    *runner = Some(BundleRunner {
                        bundle_digest: digest.clone(),
                        local: self.build_local(Some(bundle)).await?,
                    });
                }
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    }

    /// Frees the worktrees of all holders but these, since their conversations are over.
    pub fn set_holders(&self, local: &Local, holders: &[String]) {
        for earlier in self.holders.replace(holders.to_vec()) {
            if !holders.contains(&earlier) {
                local.release(&earlier);
            }
        }
    }

    /// Ends the calls that still run, and removes everything of the run's except the cache and any
    /// worktree whose work cannot be committed.
    pub async fn clean_up(&self) -> Result<()> {
        let running: Vec<_> = call_dirs(&self.home, &self.run)
            .into_iter()
            .flat_map(|dir| [dir.setup(), dir])
            .filter(keeper::is_running)
            .collect();
        for dir in running {
            let cancelled = std::future::ready(CancelReason::WithRun);
            Keeper::adopt(&dir).finish(cancelled).await?;
        }
        let mut runner = self.runner.write().await;
        match runner.take() {
            Some(runner) => runner.local.clean_up().await?,
            None => self.build_local(None).await?.clean_up().await?,
        }
        let refs = self.repo.refs(&git::run_refs(&self.run)).await?;
        if self.repo.resolve(self.base.as_str()).await?.is_some() {
            self.repo.keep(LATEST_REF, &self.base).await?;
        }
        let ref_names = refs.iter().map(|(name, _)| name.as_str());
        self.repo.delete_refs(ref_names).await?;
        let dir = self.home.run(&self.run);
        remove_all(&dir).on("remove", &dir)
    }
}
