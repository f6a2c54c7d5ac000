//! Compiles `workspace`.

use super::Compiler;
use super::settings::DEFAULT_MAX_ROUNDS;
use crate::base::paths::in_checkout;
use crate::language::plan::{AgentAction, Command, Setup, Timeouts, Workspace};
use crate::language::workflow::agent::Agent;
use crate::language::workflow::root as written;
use crate::loading::diagnostic::Code;
use crate::loading::forms::{CommandOr, Strings};
use crate::loading::node::At;
use crate::model::{Access, Limits};

impl Compiler<'_> {
    pub(super) fn workspace(&mut self) -> Workspace {
        let mut layers = self.layers();
        if self.is_built_in_review() {
            layers = layers.without_project_file();
        }
        let find = |key| {
            let (layer, at) = layers.find("workspace", key)?;
            Some((layer.workspace, at))
        };
        let copy = find("copy").map(|(written, at)| self.paths_in_project(&written.copy, at));
        let path = find("path").map(|(written, at)| self.path_folders(&written.path, at));
        let setup = find("setup").and_then(|(written, at)| self.setup(written.setup.as_ref(), at));
        let setup = self.with_setup_flag(setup);
        let resolver =
            find("resolver").and_then(|(written, at)| self.resolver(written.resolver.as_ref(), at));
        let timeouts = self.default_timeouts();
        Workspace {
            isolation: layers.isolation(),
            base: find("base").and_then(|(written, _)| written.base.clone()),
            include_uncommitted: find("include_uncommitted")
                .is_some_and(|(written, _)| written.include_uncommitted),
            copy: copy.unwrap_or_default(),
            path: path.unwrap_or_default(),
            setup,
            keep_warm: layers.keep_warm(),
            setup_limits: setup_limits(timeouts),
            resolver,
            timeouts,
        }
    }

    /// The setup with the command of `--setup` in place of its own. It watches the same files.
    fn with_setup_flag(&self, written: Option<Setup>) -> Option<Setup> {
        let Some(script) = self.bindings.setup else {
            return written;
        };
        (!script.trim().is_empty()).then(|| Setup {
            run: Command::Script(script.to_owned()),
            watch: written.and_then(|setup| setup.watch),
        })
    }

    fn path_folders(&mut self, written_folders: &Strings, at: At) -> Vec<String> {
        let mut folders = Vec::new();
        for (index, written) in written_folders.0.iter().enumerate() {
            let is_root = matches!(written.as_str(), "." | "./");
            let folder = in_checkout(written).or(is_root.then(|| ".".into()));
            match folder.filter(|_| !written.contains([':', '$', '~'])) {
                Some(folder) => folders.push(folder.to_string_lossy().into_owned()),
                None => {
                    let message = format!("`{written}` is not one folder inside the project");
                    self.diagnostics
                        .error(Code::InvalidValue, at.item(index).place(), message)
                        .help("list the folders, as in [.venv/bin, scripts]; PATH follows them");
                }
            }
        }
        folders
    }

    fn paths_in_project(&mut self, written_paths: &Strings, at: At) -> Vec<String> {
        let mut paths = Vec::new();
        for (index, written) in written_paths.0.iter().enumerate() {
            if let Some(path) = in_checkout(written) {
                paths.push(path.to_string_lossy().into_owned());
            } else {
                let message = format!("`{written}` is not a path inside the project");
                self.diagnostics
                    .error(Code::InvalidValue, at.item(index).place(), message)
                    .help("name a file or folder below the repository's root, such as .env");
            }
        }
        paths
    }

    fn setup(&mut self, setup: Option<&CommandOr<written::Setup>>, at: At) -> Option<Setup> {
        let map = match setup? {
            CommandOr::Command(run) => {
                let run = self.command(run, at);
                return Some(Setup { run, watch: None });
            }
            CommandOr::Map(map) => map,
        };
        let watch = map.watch.clone().map(|globs| globs.0);
        for (index, glob) in watch.iter().flatten().enumerate() {
            if let Err(why) = globset::Glob::new(glob) {
                let place = at.key("watch").item(index).place();
                self.diagnostics
                    .error(Code::InvalidValue, place, why.to_string());
            }
        }
        let run = self.command(&map.run, at.key("run"));
        Some(Setup { run, watch })
    }

    fn resolver(&mut self, agent: Option<&Agent>, at: At) -> Option<AgentAction> {
        let agent = self.agent(agent?, at, Access::Write);
        if agent.access == Access::Read {
            let message = "a resolver must be able to edit files";
            self.diagnostics
                .error(Code::InvalidValue, at.place(), message)
                .help("give it `access: write`");
        }
        Some(AgentAction::ungated(agent, DEFAULT_MAX_ROUNDS))
    }
}

/// The time limits of `setup`. A short `defaults.timeout` is meant for phases and not for an
/// install, so it applies only if it is longer than flow's own default.
fn setup_limits(defaults: Timeouts) -> Limits {
    let mut limits = Timeouts::default().for_command();
    if let Some(total) = defaults.total {
        limits.total = limits.total.max(total);
    }
    limits
}
