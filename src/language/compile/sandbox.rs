//! Compiles `sandbox`, from the flag, the user's config, the project file, workflows and phases.

use std::path::PathBuf;

use super::Compiler;
use crate::base::paths::expand_home;
use crate::base::text;
use crate::language::plan::{Graph, PhaseEntry};
use crate::language::workflow::sandbox::Sandbox;
use crate::loading::diagnostic::{Code, Diagnostics};
use crate::loading::forms::Strings;
use crate::loading::node::At;
use crate::model::{HostPreset, HostRule, PhaseSandbox, SandboxSettings};

/// A port of this machine is opened inside the sandbox too, by a process with no privileges.
fn needs_privilege(rule: &HostRule) -> bool {
    rule.local_destination().is_some_and(|it| it.port < 1024)
}

const FIXED_BY_USER: &str = "`--sandbox`, the project file or your config has asked for the \
    sandbox, so only the project file or your config can widen it";
const FIXED_BY_CALLER: &str = "a fetched workflow cannot widen its caller's sandbox; \
    write this key on the phase that uses it";

/// The sandbox at the place that is being compiled.
#[derive(Clone, Default)]
pub struct CurrentSandbox {
    /// None if it is off.
    settings: Option<SandboxSettings>,
    /// Why a workflow can neither widen it here nor turn it off. None if it can.
    why_fixed: Option<&'static str>,
}

impl CurrentSandbox {
    pub fn is_on(&self) -> bool {
        self.settings.is_some()
    }
}

impl<'a> Compiler<'a> {
    /// Puts the sandbox of the flag, the user's config and the project file in effect, if any of
    /// them asks for one.
    pub(super) fn enter_users_sandbox(&mut self, of_config: Option<SandboxSettings>) {
        let mut settings = of_config.or(self.bindings.sandbox.then(SandboxSettings::default));
        if let Some(file) = self.project_file
            && let Some(written) = &file.value.sandbox
        {
            let at = file.at().key("sandbox");
            turn_on_if_asked(&mut settings, written, at, self.diagnostics);
        }
        self.shared.sandbox = CurrentSandbox {
            why_fixed: settings.is_some().then_some(FIXED_BY_USER),
            settings,
        };
    }

    /// Applies the top-level `sandbox` of this workflow, and checks that of its harnesses.
    pub(super) fn enter_workflows_sandbox(&mut self) {
        let root = self.workflow.at();
        let current = &mut self.shared.sandbox;
        if current.is_on() && root.source.repository().is_some() {
            current.why_fixed.get_or_insert(FIXED_BY_CALLER);
        }
        self.enter_sandbox(self.workflow.value.sandbox.as_ref(), root.key("sandbox"));
        if self.is_outermost() {
            self.shared.run_sandbox = self.shared.sandbox.settings.clone();
        }
        if self.shared.sandbox.why_fixed.is_none() {
            return;
        }
        let Some(harnesses) = root.get("harnesses") else {
            return;
        };
        for name in harnesses.keys() {
            if let Some(needs) = harnesses.key(name).get("sandbox") {
                let message = "this workflow cannot widen the sandbox for a harness";
                self.diagnostics
                    .error(Code::InvalidValue, needs.key_place(), message)
                    .help("define the harness in your config file");
            }
        }
    }

    /// Applies the `sandbox` of a workflow or a phase to the current one.
    pub(super) fn enter_sandbox(&mut self, written: Option<&Sandbox>, at: At) {
        let Some(written) = written else {
            return;
        };
        let current = &mut self.shared.sandbox;
        match (current.why_fixed, written) {
            (Some(_), Sandbox::Switch(true)) => {}
            (Some(why_fixed), _) => {
                let message = "this `sandbox` is ignored";
                self.diagnostics
                    .error(Code::InvalidValue, at.key_place(), message)
                    .help(why_fixed)
                    .as_warning();
            }
            (None, Sandbox::Switch(false)) => current.settings = None,
            (None, _) => turn_on_if_asked(&mut current.settings, written, at, self.diagnostics),
        }
    }

    /// Warns of a `land.check` that would run, unconfined, what a sandboxed phase wrote.
    pub(super) fn warn_of_unconfined_land_check(&mut self, graph: &Graph, at: At) {
        let has_own_sandbox = |entry: &PhaseEntry| entry.phase.sandbox.is_some();
        if self.shared.run_sandbox.is_none() && graph.all_phases().iter().any(has_own_sandbox) {
            let message = "`land.check` runs outside the sandbox, since only phases have one";
            self.diagnostics
                .error(Code::InvalidValue, at.key_place(), message)
                .help("write `sandbox` at the top of the workflow")
                .as_warning();
        }
    }

    /// The current sandbox, unless it is the run's.
    pub(super) fn phase_sandbox(&self) -> Option<PhaseSandbox> {
        let settings = &self.shared.sandbox.settings;
        (*settings != self.shared.run_sandbox).then(|| match settings {
            Some(settings) => PhaseSandbox::On(Box::new(settings.clone())),
            None => PhaseSandbox::Off,
        })
    }
}

/// Turns a sandbox on, with all that `written` allows added to it. `false` leaves it as it is.
pub(super) fn turn_on_if_asked(
    sandbox: &mut Option<SandboxSettings>,
    written: &Sandbox,
    at: At,
    diagnostics: &mut Diagnostics,
) {
    if !written.is_on() {
        return;
    }
    let settings = sandbox.get_or_insert_default();
    let Sandbox::Map(map) = written else {
        return;
    };
    for (index, written) in map.network.0.iter().enumerate() {
        let at = at.key("network").item(index);
        settings.hosts.extend(hosts(written, at, diagnostics));
    }
    settings
        .read
        .extend(paths(&map.read, at.key("read"), diagnostics));
    settings
        .write
        .extend(paths(&map.write, at.key("write"), diagnostics));
    settings.variables.extend_from_slice(&map.env.0);
}

fn hosts(written: &str, at: At, diagnostics: &mut Diagnostics) -> Vec<HostRule> {
    if let Some(preset) = HostPreset::ALL.iter().find(|it| it.name == written) {
        return preset.rules().collect();
    }
    let presets = HostPreset::ALL.map(|preset| preset.name);
    let is_bare_word = !written.contains(['.', ':']);
    let (problem, help) = match written.parse() {
        Ok(HostRule::Host { .. }) if is_bare_word => {
            ("is not a preset", text::suggest(written, presets))
        }
        Ok(rule) if needs_privilege(&rule) => {
            let help = "nothing in the sandbox may listen there; have the server use a higher port";
            ("is a port below 1024", help.to_owned())
        }
        Ok(rule) => return vec![rule],
        Err(problem) => {
            let help = "write it as in example.com, *.example.com or localhost:5432";
            (problem, help.to_owned())
        }
    };
    diagnostics
        .error(
            Code::InvalidValue,
            at.place(),
            format!("`{written}` {problem}"),
        )
        .help(help);
    Vec::new()
}

fn paths(written: &Strings, at: At, diagnostics: &mut Diagnostics) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for (index, written) in written.0.iter().enumerate() {
        let path = expand_home(written.as_ref());
        if path.is_absolute() && path.parent().is_some() {
            paths.push(written.into());
        } else {
            let message = format!("`{written}` is not the whole path of a file or a folder");
            diagnostics
                .error(Code::InvalidValue, at.item(index).place(), message)
                .help("start it with / or ~/; for a file of the project's, use `workspace.copy`");
        }
    }
    paths
}
