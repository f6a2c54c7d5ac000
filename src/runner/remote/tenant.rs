//! One run, as a runner sees it: its cache of the repository, its worktrees, and its calls' folders.

use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::kit::Kit;
use super::wire::Ticket;
use crate::compile::UserSettings;
use crate::digest::Digest;
use crate::error::{OnPath, Result};
use crate::git::{CommitId, Repo};
use crate::keeper::{self, CallDir, Cancel, Keeper};
use crate::machine::{Home, remove_all, replace_file};
use crate::runner::{Caps, Local, LocalSettings, Runner, Site};
use crate::workflow::diagnostic::Diagnostics;

/// Keeps the cache from fetching a repository's history again for each run.
const LATEST: &str = "refs/latest";

/// Enough to clear up after a run of which a restarted runner hears nothing more.
#[derive(Serialize, Deserialize)]
struct Lease {
    git_remote: String,
    base: CommitId,
}

pub struct Tenant {
    run: String,
    home: Home,
    base: CommitId,
    pub git_remote: String,
    pub repo: Rc<Repo>,
    /// With the digest of its kit. Calls hold it to read, so a new kit waits for them.
    local: tokio::sync::RwLock<Option<(Digest, Local)>>,
    holders: RefCell<Vec<String>>,
    /// The refs that this runner has put on the remote.
    pub pushed: RefCell<Vec<String>>,
    /// The first fetch may bring the whole history, which the others need not do too.
    pub has_fetched: tokio::sync::OnceCell<()>,
}

/// Says that a call has begun in this worktree, and that its work has not been packed.
pub struct Begun(PathBuf);

impl Begun {
    pub fn of(dir: &CallDir) -> Self {
        Self(dir.0.join("site.json"))
    }

    pub fn site(&self) -> Option<Site> {
        serde_json::from_slice(&std::fs::read(&self.0).ok()?).ok()
    }

    pub fn mark(&self, site: Option<Site>) -> Result<()> {
        let made = self.0.parent().map_or(Ok(()), std::fs::create_dir_all);
        made.and_then(|()| {
            replace_file(
                &self.0,
                &serde_json::to_vec(&site).unwrap_or_default(),
                true,
            )
        })
        .on("write", &self.0)
    }

    pub fn clear(&self, local: &Local) {
        let _ = std::fs::remove_file(&self.0);
        local.release(&self.holder());
    }

    fn holder(&self) -> String {
        self.0.to_string_lossy().into_owned()
    }
}

impl Tenant {
    pub async fn open(home: &Home, ticket: &Ticket, git_remote: String) -> Result<Self> {
        let (dir, lease) = (
            home.run(&ticket.run),
            Lease {
                git_remote,
                base: ticket.base.clone(),
            },
        );
        let json = serde_json::to_vec(&lease).unwrap_or_default();
        std::fs::create_dir_all(&dir)
            .and_then(|()| replace_file(&dir.join("lease.json"), &json, true))
            .on("write in", &dir)?;
        Self::with(home, &ticket.run, lease).await
    }

    /// None if the runner has nothing of that run's.
    pub async fn reopen(home: &Home, run: &str) -> Result<Option<Self>> {
        let lease = std::fs::read(home.run(run).join("lease.json"))
            .ok()
            .and_then(|json| serde_json::from_slice(&json).ok());
        let Some(lease) = lease else { return Ok(None) };
        Self::with(home, run, lease).await.map(Some)
    }

    async fn with(home: &Home, run: &str, Lease { git_remote, base }: Lease) -> Result<Self> {
        let cache = home
            .dir
            .join("repositories")
            .join(Digest::of(&git_remote).as_str());
        Ok(Self {
            run: run.to_owned(),
            home: home.clone(),
            repo: Rc::new(Repo::cache(&cache, &base).await?),
            base,
            git_remote,
            local: None.into(),
            holders: RefCell::default(),
            pushed: RefCell::default(),
            has_fetched: Default::default(),
        })
    }

    fn call_dirs(&self) -> impl Iterator<Item = CallDir> {
        let entries = self
            .home
            .run(&self.run)
            .join("calls")
            .read_dir()
            .into_iter()
            .flatten()
            .flatten();
        entries.map(|entry| CallDir(entry.path()))
    }

    async fn build(&self, kit: Option<&Kit>) -> Result<Local> {
        let user = UserSettings::load(self.home.config(), &mut Diagnostics::default());
        let workflow_dirs = match kit {
            Some(kit) => {
                kit.unpack(&self.repo, &self.home.run(&self.run).join("files"))
                    .await?
            }
            None => Vec::new(),
        };
        let local = Local::new(LocalSettings {
            run: self.run.clone(),
            home: self.home.clone(),
            project: self.repo.root.clone(),
            harnesses: kit
                .map(|kit| kit.harnesses(&user.harnesses, &workflow_dirs))
                .unwrap_or_default(),
            workflow_dirs,
            repo: Some(self.repo.clone()),
            base: Some(self.base.clone()),
            // The engine keeps to the run's caps, and the station to its slots.
            caps: Caps {
                agents: u32::MAX,
                per_harness: Default::default(),
                any_harness: u32::MAX,
                commands: u32::MAX,
            },
            machine_caps: user.machine_caps(),
            private: kit.map(|kit| kit.private.clone()).unwrap_or_default(),
            setup: kit.and_then(|kit| kit.setup.clone()),
            mock: None,
        });
        // What an earlier runner process began may be delivered again, and must find its worktree as it left it.
        for begun in self.call_dirs().map(|dir| Begun::of(&dir)) {
            begun
                .site()
                .inspect(|site| local.pool.hold(*site, &begun.holder()));
        }
        Ok(local)
    }

    /// What makes the calls of this kit.
    pub async fn local(&self, kit: &Kit) -> Result<tokio::sync::RwLockReadGuard<'_, Local>> {
        let digest = Digest::of(kit);
        loop {
            let fitting = tokio::sync::RwLockReadGuard::try_map(self.local.read().await, |built| {
                built
                    .as_ref()
                    .filter(|(known, _)| *known == digest)
                    .map(|(_, local)| local)
            });
            match fitting {
                Ok(local) => return Ok(local),
                Err(other) => drop(other),
            }
            // Waiting for the lock would hold up this kit's other calls, should one of them have built it meanwhile.
            match self.local.try_write() {
                Ok(mut built) => *built = Some((digest.clone(), self.build(Some(kit)).await?)),
                Err(_) => tokio::time::sleep(std::time::Duration::from_millis(50)).await,
            }
        }
    }

    /// Frees the worktrees of conversations that are over.
    pub fn keep_only(&self, local: &Local, holders: &[String]) {
        self.holders
            .replace(holders.to_vec())
            .iter()
            .filter(|old| !holders.contains(old))
            .for_each(|old| local.release(old));
    }

    /// Ends what still runs, and removes all but the cache and any worktree whose work no commit can hold.
    pub async fn clear(&self) -> Result<()> {
        for dir in self
            .call_dirs()
            .flat_map(|dir| [dir.setup(), dir])
            .filter(keeper::is_running)
            .collect::<Vec<_>>()
        {
            Keeper::adopt(&dir)
                .finish(std::future::ready(Cancel::WithRun))
                .await?;
        }
        let mut built = self.local.write().await;
        match built.take() {
            Some((_, local)) => local.clean_up().await?,
            None => self.build(None).await?.clean_up().await?,
        }
        let refs = self.repo.refs(&crate::git::run_refs(&self.run)).await?;
        if self.repo.resolve(self.base.as_str()).await?.is_some() {
            self.repo.keep(LATEST, &self.base).await?;
        }
        self.repo
            .delete_refs(refs.iter().map(|(name, _)| &**name))
            .await?;
        let dir = self.home.run(&self.run);
        remove_all(&dir).on("remove", &dir)
    }
}
