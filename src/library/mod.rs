//! Workflows from git repositories: pins them, and keeps their files in a cache by commit.
//!
//! The compiler starts no process. It names the repositories that it lacks, and is run again once they are here.

mod lock_file;

use std::path::{Path, PathBuf};

use crate::compile::{Bindings, Plan, compile};
use crate::error::{Error, OnPath, Result};
use crate::git::{self, Fetched};
use crate::machine::Home;
use crate::text;
use crate::workflow::address::{Address, FORMS, Remote};
use crate::workflow::diagnostic::Diagnostic;
use crate::workflow::files::Files;
use crate::workflow::paths::workflow_in;
use crate::workflow::source::is_commit_id;
pub use lock_file::{LockFile, Pins};

#[derive(Clone, Copy, Default, clap::Args)]
pub struct Fetching {
    /// Refuse a repository that flow.lock does not pin
    #[arg(long)]
    pub locked: bool,
    /// Fetch nothing: use only what is pinned and in the cache
    #[arg(long)]
    pub offline: bool,
}

pub struct Library {
    home: Home,
    project: PathBuf,
    fetching: Fetching,
    /// Whether refs are looked up afresh, whatever the lock says.
    pub updates: bool,
    /// What has been settled for this command. It goes before the lock.
    pub pins: Pins,
    /// What was last given to [`locate`](Self::locate).
    pub entry: Option<(String, PathBuf)>,
}

impl Library {
    pub fn new(home: &Home, project: &Path, fetching: Fetching) -> Self {
        Self {
            home: home.clone(),
            project: project.to_owned(),
            fetching,
            updates: false,
            pins: Pins::new(),
            entry: None,
        }
    }

    pub async fn compile(
        &mut self,
        path: &Path,
        bindings: Bindings<'_>,
        files: &mut Files,
    ) -> (Option<Plan>, Vec<Diagnostic>) {
        loop {
            let compiled = compile(path, self.home.config(), bindings, files);
            let wanted = files.take_wanted();
            if wanted.is_empty() {
                return compiled;
            }
            for remote in wanted {
                let checkout = self.check_out(&remote).await;
                files.provide(remote, checkout);
            }
        }
    }

    /// The file that an address names, where it was written in `dir`.
    pub async fn locate(&mut self, written: &str, dir: &Path) -> Result<PathBuf> {
        self.entry = Some((written.to_owned(), dir.to_owned()));
        let address = Address::parse(written, dir)
            .map_err(|why| Error::usage(format!("cannot use `{written}`: {why}")).help(FORMS))?;
        workflow_in(&self.check_out(&address.remote).await?, &address)
    }

    /// Adds this command's pins to the lock.
    pub async fn save(&self) -> Result<()> {
        if self.pins.is_empty() || self.fetching.locked {
            return Ok(());
        }
        LockFile::of(&self.project)
            .change(|pins| pins.extend(self.pins.clone()))
            .await
    }

    /// A relative path stays relative, so that the lock holds wherever the project is checked out.
    fn key(&self, remote: &Remote) -> String {
        let url = Path::new(&remote.url);
        let shared = self
            .project
            .ancestors()
            .enumerate()
            .find_map(|(up, dir)| Some((up, url.strip_prefix(dir).ok()?)));
        match shared.filter(|_| remote.is_relative) {
            Some((0, rest)) => format!("./{}@{}", rest.display(), remote.reference),
            Some((up, rest)) => format!(
                "{}{}@{}",
                "../".repeat(up),
                rest.display(),
                remote.reference
            ),
            None => remote.to_string(),
        }
    }

    async fn check_out(&mut self, remote: &Remote) -> Result<PathBuf> {
        let key = self.key(remote);
        let pinned = match self.pins.get(&key) {
            Some(commit) => Some(commit.clone()),
            None if is_commit_id(&remote.reference) => Some(remote.reference.clone()),
            None if self.updates => None,
            None => LockFile::of(&self.project).read()?.remove(&key),
        };
        let commit = match pinned {
            Some(commit) if self.home.fetched(&commit).is_dir() => commit,
            None if self.fetching.locked => {
                return Err(Error::usage(format!(
                    "flow.lock has no pin for {key}, and --locked allows no new one"
                ))
                .help("run `flow lock`, and commit the file"));
            }
            _ if self.fetching.offline => {
                let lack = if pinned.is_some() {
                    "is not in the cache"
                } else {
                    "has no pin in flow.lock"
                };
                return Err(
                    Error::usage(format!("{key} {lack}, and --offline allows no fetch"))
                        .help("run `flow lock` while online"),
                );
            }
            _ => self.fetch(remote, pinned.as_deref()).await?,
        };
        let dir = self.home.fetched(&commit);
        self.pins.insert(key, commit);
        Ok(dir)
    }

    /// The files appear in the cache whole or not at all.
    async fn fetch(&mut self, remote: &Remote, pinned: Option<&str>) -> Result<String> {
        self.home = self.home.clone().create()?;
        let cache = self.home.fetched("");
        let scratch = std::fs::create_dir_all(&cache)
            .and_then(|()| tempfile::tempdir_in(&cache))
            .on("write in", &cache)?;
        let (repo, files) = (scratch.path().join("repo"), scratch.path().join("files"));
        [&repo, &files]
            .into_iter()
            .try_for_each(std::fs::create_dir)
            .on("write in", &cache)?;
        let (url, reference) = (&remote.url, pinned.unwrap_or(&remote.reference));
        let unreachable = |error: Error| {
            Error::usage(format!("cannot fetch {url}: {error}"))
                .help("check the address, and that `git ls-remote` reaches it without asking for anything")
        };
        let commit = match git::fetch(url, reference, &repo, &files)
            .await
            .map_err(unreachable)?
        {
            Fetched::At(commit) => commit,
            Fetched::NoSuchRef(_) if reference != remote.reference => {
                return Err(Error::usage(format!(
                    "{url} no longer has the commit {reference}, which flow.lock pins `{}` to",
                    remote.reference
                ))
                .help("`flow lock --update` moves the pin"));
            }
            Fetched::NoSuchRef(known) => {
                return Err(Error::usage(format!(
                    "{url} has no tag, branch or commit `{reference}`"
                ))
                .help(text::suggest(reference, known.iter().map(String::as_str))));
            }
        };
        // A branch may be named like a commit that it is not.
        if pinned.is_some_and(|pinned| pinned != commit.as_str()) {
            return Err(Error::usage(format!(
                "{url} gave the commit {commit} in place of {reference}"
            ))
            .help("`flow lock --update` moves the pin"));
        }
        let dir = self.home.fetched(commit.as_str());
        std::fs::rename(&files, &dir)
            .or_else(|error| if dir.is_dir() { Ok(()) } else { Err(error) })
            .on("write", &dir)?;
        Ok(commit.to_string())
    }
}
