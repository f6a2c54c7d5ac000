//! `--mock FILE`: scripted replies in place of agents. Commands, worktrees and commits stay real.

use std::borrow::Cow;
use std::cell::RefCell;
use std::fs;
use std::path::Path;
use std::rc::Rc;

use globset::{Glob, GlobMatcher};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::Call;
use super::call::{Request, Role, Work};
use crate::error::{OnPath, Result};
use crate::harness::decode::Usage;
use crate::harness::{Failure, FailureKind};
use crate::keeper::{CallDir, Report};
use crate::template::show;
use crate::text;
use crate::workflow::diagnostic::{Code, Diagnostics};
use crate::workflow::document::Document;
use crate::workflow::forms::{Length, Text};
use crate::workflow::harness::ErrorKind;
use crate::workflow::node::At;
use crate::workflow::paths::in_checkout;
use crate::workflow::source::Source;

/// How the failure of an agent call that no rule fits begins.
pub const UNMOCKED: &str = "no mock rule fits";

/// Scripted replies for `flow run --mock`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Script {
    /// The first rule that fits an agent call answers it.
    replies: Vec<Rule>,
}

/// An answer for the calls that it fits.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// Fits a phase with this path, or each of its items. `*` stands for anything.
    phase: Option<String>,
    /// Fits an `agent`, `reviewer`, `planner`, `worker` or `resolver`. With `command` or `check` it stands in for one, which would otherwise run.
    role: Option<Role>,
    /// Fits the task with this id. `*` stands for anything.
    task: Option<String>,
    /// Fits this round.
    round: Option<u32>,
    /// Fits this model string. `*` stands for anything.
    model: Option<String>,
    /// Fits a prompt that holds this text.
    when: Option<String>,
    /// Fits only so many calls.
    times: Option<u32>,
    /// The reply. A list or a map is given as JSON.
    reply: Option<Value>,
    /// Files to write, by path.
    #[serde(default)]
    files: IndexMap<String, Text>,
    /// Fail in this way instead of replying.
    fail: Option<ErrorKind>,
    /// The exit code of a command or a check. Default: 0.
    exit_code: Option<u8>,
    /// How long the call takes.
    delay: Option<Length>,
    /// What the call costs.
    cost_usd: Option<f64>,
}

/// A phase of the workflow's.
pub struct Mockable {
    pub path: String,
    pub is_command: bool,
}

/// A path without its items and other parts.
fn definition(path: &str) -> String {
    path.split('/')
        .filter(|part| !part.contains('['))
        .collect::<Vec<_>>()
        .join("/")
}

impl Mockable {
    /// Why no phase can have this path, and the fix. With no phases known, nothing can be told.
    pub fn refuse(phases: &[Self], written: &str) -> Option<(String, String)> {
        let (path, is_start) = written
            .split_once('*')
            .map_or((definition(written), false), |(start, _)| {
                (definition(start), true)
            });
        let fits = |phase: &Self| {
            let may_be_item = path
                .strip_prefix(&phase.path)
                .is_some_and(|rest| rest.starts_with('/') && "/each".starts_with(rest));
            phase.path == path || (is_start && (phase.path.starts_with(&path) || may_be_item))
        };
        (!phases.is_empty() && !path.is_empty() && !phases.iter().any(fits)).then(|| {
            (
                format!("there is no phase `{written}`"),
                text::suggest(&path, phases.iter().map(|phase| &*phase.path)),
            )
        })
    }
}

pub struct Mock {
    rules: RefCell<Vec<Rule>>,
}

/// Only `*` is special, since paths hold brackets.
fn matcher(pattern: &str) -> Option<GlobMatcher> {
    let parts: Vec<_> = pattern.split('*').map(globset::escape).collect();
    Some(Glob::new(&parts.join("*")).ok()?.compile_matcher())
}

/// `at` is the map of files.
pub fn check_paths(files: &IndexMap<String, Text>, at: At, diagnostics: &mut Diagnostics) {
    for path in files.keys().filter(|path| in_checkout(path).is_none()) {
        diagnostics.error(
            Code::InvalidValue,
            at.key(path).key_place(),
            format!("`{path}` is not a path inside the project"),
        );
    }
}

impl Rule {
    fn fits(&self, request: &Request) -> bool {
        let fits = |pattern: &Option<String>, text: &str| {
            pattern
                .as_deref()
                .is_none_or(|glob| matcher(glob).is_some_and(|glob| glob.is_match(text)))
        };
        let (model, text) = match &request.work {
            Work::Agent { model, prompt, .. } => (model.to_string(), prompt.as_str().into()),
            Work::Command { program, .. } => (String::new(), Cow::from(program.to_string())),
        };
        self.times != Some(0)
            && self
                .role
                .map_or(request.work.model().is_some(), |role| role == request.role)
            && self.round.is_none_or(|round| round == request.round)
            && self.when.as_ref().is_none_or(|words| text.contains(words))
            && (fits(&self.phase, &request.phase) || self.phase == Some(definition(&request.phase)))
            && fits(&self.task, request.task.as_deref().unwrap_or_default())
            && fits(&self.model, &model)
    }
}

impl Mock {
    pub fn new(rules: Vec<Rule>) -> Self {
        Self {
            rules: rules.into(),
        }
    }

    pub fn load(
        source: Rc<Source>,
        phases: &[Mockable],
        diagnostics: &mut Diagnostics,
    ) -> Option<Self> {
        let document = Document::<Script>::load(source, diagnostics)?;
        let (rules, at) = (&document.value.replies, document.at().key("replies"));
        Self::check(rules, at, diagnostics);
        // One file may serve several workflows.
        for (index, (why, help)) in Self::strays(rules, phases) {
            diagnostics
                .error(Code::UnknownPhase, at.item(index).key("phase").place(), why)
                .help(help)
                .as_warning();
        }
        Some(Self::new(document.value.replies))
    }

    /// The rules that can fit nothing, by index. One that was meant for a command would let it run.
    pub fn strays(rules: &[Rule], phases: &[Mockable]) -> Vec<(usize, (String, String))> {
        let flaw = |rule: &Rule| {
            let written = rule.phase.as_deref()?;
            let is_command = phases
                .iter()
                .any(|phase| phase.is_command && phase.path == definition(written));
            let lacks_role = (is_command && rule.role.is_none()).then(|| {
                (
                    format!("`{written}` is a command, so it would really run"),
                    "add `role: command`".to_owned(),
                )
            });
            lacks_role.or_else(|| Mockable::refuse(phases, written))
        };
        rules
            .iter()
            .enumerate()
            .filter_map(|(index, rule)| Some((index, flaw(rule)?)))
            .collect()
    }

    /// `at` is the list of rules.
    pub fn check(rules: &[Rule], at: At, diagnostics: &mut Diagnostics) {
        for (index, rule) in rules.iter().enumerate() {
            let at = at.item(index);
            check_paths(&rule.files, at.key("files"), diagnostics);
            if let Some(Err(why)) = rule.delay.as_ref().map(Length::parse) {
                diagnostics.error(Code::InvalidValue, at.key("delay").place(), why);
            }
            if rule.exit_code.is_some() && !matches!(rule.role, Some(Role::Command | Role::Check)) {
                diagnostics
                    .error(
                        Code::MisplacedKey,
                        at.key("exit_code").key_place(),
                        "`exit_code` is for a command or a check",
                    )
                    .help("add `role: command` or `role: check`; an agent fails with `fail`");
            }
        }
    }

    /// It does for every agent, so that none is ever run.
    pub fn stands_in_for(&self, call: Call) -> bool {
        call.request.work.model().is_some()
            || self
                .rules
                .borrow()
                .iter()
                .any(|rule| rule.fits(call.request))
    }

    fn pick(&self, call: Call) -> Option<Rule> {
        let mut rules = self.rules.borrow_mut();
        let rule = rules.iter_mut().find(|rule| rule.fits(call.request))?;
        rule.times = rule.times.map(|times| times - 1);
        Some(rule.clone())
    }

    pub async fn answer(&self, call: Call<'_>, dir: &CallDir, cwd: &Path) -> Result<Report> {
        let request = call.request;
        if let Work::Agent { prompt, .. } = &request.work {
            fs::write(dir.input(), prompt).on("write in", &dir.0)?;
        }
        let Some(rule) = self.pick(call) else {
            let message = format!(
                "{UNMOCKED} the {} of `{}` in round {}",
                request.role, request.phase, request.round
            );
            return Ok(Report::not_run(FailureKind::Setup, message));
        };
        for (path, Text(text)) in &rule.files {
            let path = cwd.join(path);
            path.parent()
                .map_or(Ok(()), fs::create_dir_all)
                .and_then(|()| fs::write(&path, text))
                .on("write", &path)?;
        }
        let mut failure = rule
            .fail
            .map(|kind| Failure::new(kind.into(), "the mock says so"));
        let code = rule
            .exit_code
            .map_or(i32::from(failure.is_some()), i32::from);
        failure = failure.or((code != 0)
            .then(|| Failure::new(FailureKind::Exit, format!("exited with code {code}"))));
        if let Some(delay) = rule.delay.and_then(|delay| delay.parse().ok()) {
            tokio::select! {
                () = tokio::time::sleep(delay) => {}
                why = call.cancellation.cancelled() => failure = Some(why.failure()),
            }
        }
        let output = rule
            .reply
            .as_ref()
            .map_or(
                if request.work.model().is_some() {
                    "Done."
                } else {
                    ""
                }
                .into(),
                show,
            )
            .into_owned();
        fs::write(dir.log(), format!("{output}\n")).on("write in", &dir.0)?;
        let usage = Usage {
            cost_usd: rule.cost_usd,
            ..Usage::default()
        };
        let report = Report {
            exit_code: Some(code),
            failure,
            output,
            usage,
            ran: true,
            ..Report::default()
        };
        dir.write_report(&report, false)?;
        Ok(report)
    }
}
