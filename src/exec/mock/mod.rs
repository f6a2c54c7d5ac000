//! `--mock FILE`: scripted replies in place of agents. Worktrees and commits stay real, and so do
//! commands unless a rule names them.

mod script;
mod validation;

use std::cell::RefCell;
use std::fs;
use std::path::Path;

use super::Call;
use super::keeper::CallDir;
use crate::base::error::{OnPath, Result};
use crate::base::masking::Masker;
use crate::base::text;
use crate::loading::forms::Text;
use crate::model::keeper::Report;
use crate::model::{Failure, FailureKind, Request, Usage, Work};
pub use script::{Rule, Script};
pub use validation::{Mockable, check_paths};

/// The first words of the failure of an agent's call that no rule fits.
pub const UNMOCKED: &str = "no mock rule fits";

/// Answers calls from a list of rules.
pub struct Mock {
    /// Each rule's `times` counts down as it is used.
    rules: RefCell<Vec<Rule>>,
}

impl Mock {
    pub fn new(rules: Vec<Rule>) -> Self {
        Self {
            rules: rules.into(),
        }
    }

    /// Whether a rule's `phase` fits the phase at `path`, and spells out that phase's id.
    pub fn names_phase(&self, path: &str) -> bool {
        self.rules
            .borrow()
            .iter()
            .any(|rule| rule.names_phase(path))
    }

    /// Whether a rule has this very id as its `task`.
    pub fn names_task(&self, id: &str) -> bool {
        let rules = self.rules.borrow();
        rules.iter().any(|rule| rule.task.as_deref() == Some(id))
    }

    /// Whether the mock answers this request. It answers every agent's, so that none is ever run.
    pub(super) fn stands_in_for(&self, request: &Request) -> bool {
        let is_agent = request.work.model().is_some();
        is_agent || self.rules.borrow().iter().any(|rule| rule.fits(request))
    }

    /// The first rule that fits, which uses up one of its `times`.
    fn use_rule(&self, request: &Request) -> Option<Rule> {
        let mut rules = self.rules.borrow_mut();
        let rule = rules.iter_mut().find(|rule| rule.fits(request))?;
        if let Some(times) = &mut rule.times {
            *times -= 1;
        }
        Some(rule.clone())
    }

    /// Does what the call's rule says, and leaves the prompt, log and report that a real call
    /// would.
    pub(super) async fn answer(
        &self,
        call: Call<'_>,
        dir: &CallDir,
        working_dir: &Path,
        masker: &Masker,
    ) -> Result<Report> {
        let request = call.request;
        if let Work::Agent { prompt, .. } = &request.work {
            fs::write(dir.input(), prompt).on("write in", &dir.0)?;
        }
        let Some(rule) = self.use_rule(request) else {
            let message = format!(
                "{UNMOCKED} the {} of `{}` in round {}",
                request.role, request.phase, request.round
            );
            return Ok(Report::not_run(FailureKind::Setup, message));
        };
        for (path, Text(contents)) in &rule.files {
            let path = working_dir.join(path);
            if let Some(folder) = path.parent() {
                fs::create_dir_all(folder).on("write", &path)?;
            }
            fs::write(&path, contents).on("write", &path)?;
        }
        let mut report = scripted_report(&rule, &request.work);
        if let Some(delay) = rule.delay.and_then(|delay| delay.parse().ok()) {
            tokio::select! {
                () = tokio::time::sleep(delay) => {}
                reason = call.cancellation.cancelled() => report.failure = Some(reason.failure()),
            }
        }
        let log = format!("{}\n", masker.mask(&report.output));
        fs::write(dir.log(), log).on("write in", &dir.0)?;
        dir.write_report(&report, false)?;
        Ok(report)
    }
}

fn scripted_report(rule: &Rule, work: &Work) -> Report {
    let exit_code = match rule.exit_code {
        Some(code) => i32::from(code),
        None if rule.fail.is_some() => 1,
        None => 0,
    };
    let failure = match rule.fail {
        Some(kind) => Some(Failure::new(kind.into(), "the mock says so")),
        None if exit_code != 0 => {
            let message = format!("exited with code {exit_code}");
            Some(Failure::new(FailureKind::Exit, message))
        }
        None => None,
    };
    let output = match &rule.reply {
        Some(reply) => text::show(reply).into_owned(),
        None if work.model().is_some() => "Done.".to_owned(),
        None => String::new(),
    };
    Report {
        exit_code: Some(exit_code),
        failure,
        output,
        usage: Usage {
            cost_usd: rule.cost_usd,
            ..Usage::default()
        },
        ran: true,
        is_mocked: true,
        ..Report::default()
    }
}
