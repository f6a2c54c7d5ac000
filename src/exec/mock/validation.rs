//! Loads a mock's rules, and finds their mistakes before the run starts.

use std::rc::Rc;

use indexmap::IndexMap;

use super::Mock;
use super::script::{Rule, Script, defining_phase};
use crate::base::paths::in_checkout;
use crate::loading::diagnostic::{Code, Diagnostics};
use crate::loading::document::Document;
use crate::loading::forms::{Length, Text};
use crate::loading::help::Help;
use crate::loading::node::At;
use crate::loading::source::Source;
use crate::model::Role;

/// A mistake's message, and the help that says how to fix it.
type MessageAndHelp = (String, Help);

/// A phase of the workflow, which a rule can name.
pub struct Mockable {
    pub path: String,
    pub is_command: bool,
}

impl Mockable {
    /// The mistake in a path or a pattern that can fit none of `phases`. None if it can fit one,
    /// and if no phases are known.
    pub fn refuse(phases: &[Self], written: &str) -> Option<MessageAndHelp> {
        let before_star = written.split_once('*').map(|(before, _)| before);
        let path = defining_phase(before_star.unwrap_or(written));
        let can_fit = |phase: &Self| match before_star {
            Some(_) => phase.can_start_with(&path),
            None => phase.path == path,
        };
        if phases.is_empty() || path.is_empty() || phases.iter().any(can_fit) {
            return None;
        }
        let message = format!("there is no phase `{written}`");
        let help = Help::for_name(&path, phases.iter().map(|phase| phase.path.as_str()));
        Some((message, help))
    }

    /// Whether the path of this phase, or of one of its items, can begin with `prefix`.
    fn can_start_with(&self, prefix: &str) -> bool {
        match prefix.strip_prefix(&self.path) {
            Some(rest) => "/each".starts_with(rest),
            None => self.path.starts_with(prefix),
        }
    }
}

/// Reports each file whose path leads out of the project. `at` is the place of the map of files.
pub fn check_paths(files: &IndexMap<String, Text>, at: At, diagnostics: &mut Diagnostics) {
    for path in files.keys() {
        if in_checkout(path).is_none() {
            let message = format!("`{path}` is not a path inside the project");
            diagnostics.error(Code::InvalidValue, at.key(path).key_place(), message);
        }
    }
}

impl Mock {
    /// Reads a mock file for a workflow that has these phases.
    pub fn load(
        source: Rc<Source>,
        phases: &[Mockable],
        diagnostics: &mut Diagnostics,
    ) -> Option<Self> {
        let document = Document::<Script>::load(source, diagnostics)?;
        let rules = &document.value.replies;
        let at = document.at().key("replies");
        Self::check(rules, at, diagnostics);
        // A rule that fits nothing is only a warning, since one file may serve several workflows.
        for (index, (message, help)) in Self::strays(rules, phases) {
            let place = at.item(index).key("phase").place();
            diagnostics
                .error(Code::UnknownPhase, place, message)
                .help(help)
                .as_warning();
        }
        Some(Self::new(document.value.replies))
    }

    /// The rules that can fit no call, each by its index and with its mistake.
    pub fn strays(rules: &[Rule], phases: &[Mockable]) -> Vec<(usize, MessageAndHelp)> {
        let mut strays = Vec::new();
        for (index, rule) in rules.iter().enumerate() {
            if let Some(mistake) = why_it_fits_nothing(rule, phases) {
                strays.push((index, mistake));
            }
        }
        strays
    }

    /// Reports the mistakes that show without a workflow. `at` is the place of the list of rules.
    pub fn check(rules: &[Rule], at: At, diagnostics: &mut Diagnostics) {
        for (index, rule) in rules.iter().enumerate() {
            let at = at.item(index);
            check_paths(&rule.files, at.key("files"), diagnostics);
            if let Some(Err(message)) = rule.delay.as_ref().map(Length::parse) {
                diagnostics.error(Code::InvalidValue, at.key("delay").place(), message);
            }
            if rule.tests.is_some() && rule.role != Some(Role::Check) {
                let place = at.key("tests").key_place();
                diagnostics
                    .error(Code::MisplacedKey, place, "`tests` is for a check")
                    .help("add `role: check`");
            }
            if rule.exit_code.is_some() && !matches!(rule.role, Some(Role::Command | Role::Check)) {
                let place = at.key("exit_code").key_place();
                let message = "`exit_code` is for a command or a check";
                diagnostics
                    .error(Code::MisplacedKey, place, message)
                    .help("add `role: command` or `role: check`; an agent fails with `fail`");
            }
        }
    }
}

fn why_it_fits_nothing(rule: &Rule, phases: &[Mockable]) -> Option<MessageAndHelp> {
    let written = rule.phase.as_deref()?;
    let path = defining_phase(written);
    let names_command = phases
        .iter()
        .any(|phase| phase.is_command && phase.path == path);
    if names_command && rule.role.is_none() {
        let message = format!("`{written}` is a command, so it would really run");
        return Some((message, "add `role: command`".into()));
    }
    Mockable::refuse(phases, written)
}
