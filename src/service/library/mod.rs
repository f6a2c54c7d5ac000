//! Workflows from git repositories: pins them, and keeps their files in a cache by commit.
//!
//! The compiler starts no process. It names the repositories that it lacks, and is run again once
//! they have been fetched.

mod cache;
mod lock_file;

use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::base::error::{Error, Result};
use crate::language::compile::{Bindings, compile};
use crate::language::plan::Plan;
use crate::loading::address::{Address, FORMS, Remote, workflow_in};
use crate::loading::diagnostic::Diagnostic;
use crate::loading::files::Files;
use crate::loading::source::is_commit_id;
use crate::loading::unsaved::Unsaved;
use crate::machine::Home;
use crate::model::lock_file::Pins;
pub use lock_file::LockFile;

#[derive(Clone, Copy, Default)]
pub struct Fetching {
    /// Refuse a repository that flow.lock does not pin
    pub locked: bool,
    /// Fetch nothing: use only what is pinned and in the cache
    pub offline: bool,
}

/// Finds the files of the repositories that one command needs, and remembers the commits it used.
pub struct Library {
    home: Home,
    project: PathBuf,
    fetching: Fetching,
    /// Whether each ref is looked up again, whatever `flow.lock` pins it to.
    pub updates: bool,
    /// The commits that this command has used, or has been told to use. They override `flow.lock`.
    pub pins: Pins,
    /// The address that was last given to [`locate`](Self::locate), and the folder it was written
    /// in. A run stores both, so that `resume --reload` can find its workflow again.
    pub entry: Option<(String, PathBuf)>,
    /// None unless the library was made by [`without_fetching`](Self::without_fetching).
    unsaved: Option<Rc<Unsaved>>,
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
            unsaved: None,
        }
    }

    /// A library that fetches nothing, and that reads an editor's texts in place of their files.
    pub fn without_fetching(home: &Home, project: &Path, unsaved: Rc<Unsaved>) -> Self {
        Self {
            unsaved: Some(unsaved),
            ..Self::new(home, project, Fetching::default())
        }
    }

    /// A reader of files that has read none yet.
    pub fn new_files(&self) -> Files {
        Files::with_unsaved(self.unsaved.clone())
    }

    pub fn project(&self) -> &Path {
        &self.project
    }

    /// Compiles a workflow, fetching each repository that it or the workflows that it calls use.
    pub async fn compile(
        &mut self,
        path: &Path,
        bindings: Bindings<'_>,
        files: &mut Files,
    ) -> (Option<Plan>, Vec<Diagnostic>) {
        loop {
            let compiled = compile(path, self.home.config(), bindings, files);
            let missing = files.take_wanted();
            if missing.is_empty() {
                return compiled;
            }
            for remote in missing {
                let checkout = self.check_out(&remote).await;
                files.provide(remote, checkout);
            }
        }
    }

    /// The workflow file that a git address names. A relative address starts from `dir`.
    pub async fn locate(&mut self, written: &str, dir: &Path) -> Result<PathBuf> {
        self.entry = Some((written.to_owned(), dir.to_owned()));
        let address = Address::parse(written, dir)
            .map_err(|why| Error::usage(format!("cannot use `{written}`: {why}")).help(FORMS))?;
        let checkout = self.check_out(&address.remote).await?;
        workflow_in(&checkout, &address)
    }

    /// Adds this command's pins to `flow.lock`, unless `--locked` forbids that.
    pub async fn save(&self) -> Result<()> {
        if self.pins.is_empty() || self.fetching.locked {
            return Ok(());
        }
        LockFile::of(&self.project)
            .change(|pins| pins.extend(self.pins.clone()))
            .await
    }

    /// The name of a remote's pin, `<url>@<ref>`.
    ///
    /// A relative path stays relative, so that the pin holds wherever the project is checked out.
    fn pin_name(&self, remote: &Remote) -> String {
        if remote.is_relative {
            for (levels_up, ancestor) in self.project.ancestors().enumerate() {
                if let Ok(below) = Path::new(&remote.url).strip_prefix(ancestor) {
                    let up = match levels_up {
                        0 => "./".to_owned(),
                        _ => "../".repeat(levels_up),
                    };
                    return format!("{up}{}@{}", below.display(), remote.reference);
                }
            }
        }
        remote.to_string()
    }

    /// The commit that must be used for a remote. None if its ref has to be looked up.
    fn pinned_commit(&self, remote: &Remote, pin_name: &str) -> Result<Option<String>> {
        if let Some(commit) = self.pins.get(pin_name) {
            return Ok(Some(commit.clone()));
        }
        if is_commit_id(&remote.reference) {
            return Ok(Some(remote.reference.clone()));
        }
        if self.updates {
            return Ok(None);
        }
        let mut saved_pins = LockFile::of(&self.project).read()?;
        Ok(saved_pins.remove(pin_name))
    }

    /// The folder in the cache that holds a remote's files, which are fetched if they are not
    /// there.
    async fn check_out(&mut self, remote: &Remote) -> Result<PathBuf> {
        let pin_name = self.pin_name(remote);
        let commit = match self.pinned_commit(remote, &pin_name)? {
            Some(commit) if self.home.fetched(&commit).is_dir() => commit,
            pinned => {
                self.check_that_fetching_is_allowed(&pin_name, pinned.as_deref())?;
                self.home = self.home.clone().create()?;
                cache::fetch(&self.home, remote, pinned.as_deref()).await?
            }
        };
        let dir = self.home.fetched(&commit);
        self.pins.insert(pin_name, commit);
        Ok(dir)
    }

    fn check_that_fetching_is_allowed(&self, pin_name: &str, pinned: Option<&str>) -> Result<()> {
        if self.unsaved.is_some() {
            let message = format!("{pin_name} has not been fetched yet");
            return Err(Error::usage(message).help("run `flow lock`, which fetches it"));
        }
        if self.fetching.locked && pinned.is_none() {
            let message =
                format!("flow.lock has no pin for {pin_name}, and --locked allows no new one");
            return Err(Error::usage(message).help("run `flow lock`, and commit the file"));
        }
        if self.fetching.offline {
            let problem = match pinned {
                Some(_) => "is not in the cache",
                None => "has no pin in flow.lock",
            };
            let message = format!("{pin_name} {problem}, and --offline allows no fetch");
            return Err(Error::usage(message).help("run `flow lock` while online"));
        }
        Ok(())
    }
}
