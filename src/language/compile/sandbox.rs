//! Compiles `sandbox`, from the flag, the user's config, the project file and the workflow.

use std::path::PathBuf;

use super::Compiler;
use crate::base::paths::expand_home;
use crate::base::text;
use crate::language::workflow::sandbox::{Sandbox, SandboxMap};
use crate::loading::diagnostic::Code;
use crate::loading::forms::Strings;
use crate::loading::node::At;
use crate::model::{HostRule, SandboxSettings};

/// The hosts from which each kind of project installs.
const PRESETS: [(&str, &[&str]); 5] = [
    (
        "rust",
        &["crates.io", "index.crates.io", "static.crates.io"],
    ),
    (
        "node",
        &[
            "registry.npmjs.org",
            "registry.yarnpkg.com",
            "repo.yarnpkg.com",
        ],
    ),
    ("python", &["pypi.org", "files.pythonhosted.org"]),
    ("go", &["proxy.golang.org", "sum.golang.org"]),
    (
        "github",
        &["github.com", "*.github.com", "*.githubusercontent.com"],
    ),
];

/// A port of this machine is opened inside the sandbox too, by a process with no privileges.
fn needs_privilege(rule: &HostRule) -> bool {
    rule.local_destination().is_some_and(|it| it.port < 1024)
}

impl<'a> Compiler<'a> {
    /// The `sandbox` of the user's config and of the project file, where they turn it on.
    fn users_sandboxes(&self) -> Vec<(&'a Sandbox, At<'a>)> {
        let config = self.config.map(|it| (it.value.sandbox.as_ref(), it.at()));
        let project = self
            .project_file
            .map(|it| (it.value.sandbox.as_ref(), it.at()));
        let files = config.into_iter().chain(project);
        files
            .filter_map(|(sandbox, root)| Some((sandbox?, root.key("sandbox"))))
            .filter(|(sandbox, _)| sandbox.is_on())
            .collect()
    }

    /// The run's sandbox. None if it has none.
    pub(super) fn sandbox(&mut self) -> Option<SandboxSettings> {
        let mut sandboxes = self.users_sandboxes();
        self.shared.is_sandbox_required = self.bindings.sandbox || !sandboxes.is_empty();
        let own = self.workflow.value.sandbox.as_ref().filter(|it| it.is_on());
        if !self.shared.is_sandbox_required {
            sandboxes.push((own?, self.workflow.at().key("sandbox")));
        }
        self.shared.has_sandbox = true;
        let mut settings = SandboxSettings::default();
        for (sandbox, at) in sandboxes {
            if let Sandbox::Map(map) = sandbox {
                self.add_to_sandbox(&mut settings, map, at);
            }
        }
        Some(settings)
    }

    /// Reports what this workflow says about the sandbox, and has no right to.
    pub(super) fn check_own_sandbox(&mut self) {
        let root = self.workflow.at();
        let is_required = self.shared.is_sandbox_required;
        if !is_required && self.is_outermost() {
            return;
        }
        let who_decides = if is_required {
            "`--sandbox`, the project file or your config has asked for the sandbox, \
             so only the project file or your config can widen it"
        } else {
            "only the workflow that is run can set `sandbox`"
        };
        let place = root.key("sandbox").key_place();
        match &self.workflow.value.sandbox {
            Some(sandbox) if sandbox.is_on() && !self.shared.has_sandbox => {
                let message = "this workflow asks for the sandbox, and its caller has none";
                self.diagnostics
                    .error(Code::InvalidValue, place, message)
                    .help("add `sandbox: true` to the workflow that you run, or use `--sandbox`");
            }
            Some(Sandbox::Map(_) | Sandbox::Switch(false)) if self.shared.has_sandbox => {
                self.diagnostics
                    .error(Code::InvalidValue, place, "this `sandbox` is ignored")
                    .help(who_decides)
                    .as_warning();
            }
            _ => {}
        }
        let Some(harnesses) = root.get("harnesses").filter(|_| self.shared.has_sandbox) else {
            return;
        };
        for needs in harnesses
            .keys()
            .filter_map(|name| harnesses.key(name).get("sandbox"))
        {
            let message = "this workflow cannot widen the sandbox for a harness";
            self.diagnostics
                .error(Code::InvalidValue, needs.key_place(), message)
                .help("define the harness in your config file");
        }
    }

    fn add_to_sandbox(&mut self, settings: &mut SandboxSettings, map: &SandboxMap, at: At) {
        for (index, written) in map.network.0.iter().enumerate() {
            settings
                .hosts
                .extend(self.hosts(written, at.key("network").item(index)));
        }
        settings
            .read
            .extend(self.sandbox_paths(&map.read, at.key("read")));
        settings
            .write
            .extend(self.sandbox_paths(&map.write, at.key("write")));
        settings.variables.extend_from_slice(&map.env.0);
    }

    fn hosts(&mut self, written: &str, at: At) -> Vec<HostRule> {
        if let Some((_, hosts)) = PRESETS.iter().find(|(name, _)| *name == written) {
            return hosts.iter().filter_map(|host| host.parse().ok()).collect();
        }
        let presets = PRESETS.map(|(name, _)| name);
        let is_bare_word = !written.contains(['.', ':']);
        let (problem, help) = match written.parse() {
            Ok(HostRule::Host { .. }) if is_bare_word => {
                ("is not a preset", text::suggest(written, presets))
            }
            Ok(rule) if needs_privilege(&rule) => {
                let help =
                    "nothing in the sandbox may listen there; have the server use a higher port";
                ("is a port below 1024", help.to_owned())
            }
            Ok(rule) => return vec![rule],
            Err(problem) => {
                let help = "write it as in example.com, *.example.com or localhost:5432";
                (problem, help.to_owned())
            }
        };
        self.diagnostics
            .error(
                Code::InvalidValue,
                at.place(),
                format!("`{written}` {problem}"),
            )
            .help(help);
        Vec::new()
    }

    fn sandbox_paths(&mut self, written: &Strings, at: At) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        for (index, written) in written.0.iter().enumerate() {
            let path = expand_home(written.as_ref());
            if path.is_absolute() && path.parent().is_some() {
                paths.push(path);
            } else {
                let message = format!("`{written}` is not the whole path of a file or a folder");
                self.diagnostics
                    .error(Code::InvalidValue, at.item(index).place(), message)
                    .help(
                        "start it with / or ~/; for a file of the project's, use `workspace.copy`",
                    );
            }
        }
        paths
    }
}
