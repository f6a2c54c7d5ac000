//! `--mock FILE`: scripted replies in place of agents. Commands, worktrees and commits stay real.

use std::cell::RefCell;
use std::fs;
use std::path::{Component, Path};
use std::rc::Rc;

use globset::{Glob, GlobMatcher};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::Call;
use super::call::{Role, Work};
use crate::error::{OnPath, Result};
use crate::harness::decode::Usage;
use crate::harness::{Failure, FailureKind};
use crate::keeper::{CallDir, Report};
use crate::template::show;
use crate::workflow::diagnostic::{Code, Diagnostics};
use crate::workflow::document::Document;
use crate::workflow::forms::{Length, Text};
use crate::workflow::harness::ErrorKind;
use crate::workflow::source::Source;

/// Scripted replies for `flow run --mock`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Script {
    /// The first rule that fits an agent call answers it.
    replies: Vec<Rule>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Rule {
    /// Fits a phase with this path. `*` stands for anything.
    phase: Option<String>,
    /// Fits an `agent`, `reviewer`, `planner`, `worker` or `resolver`.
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
    /// How long the call takes.
    delay: Option<Length>,
    /// What the call costs.
    cost_usd: Option<f64>,
}

pub struct Mock {
    rules: RefCell<Vec<Rule>>,
}

/// Only `*` is special, since paths hold brackets.
fn matcher(pattern: &str) -> Option<GlobMatcher> {
    let parts: Vec<_> = pattern.split('*').map(globset::escape).collect();
    Some(Glob::new(&parts.join("*")).ok()?.compile_matcher())
}

impl Mock {
    pub fn load(source: Rc<Source>, diagnostics: &mut Diagnostics) -> Option<Self> {
        let document = Document::<Script>::load(source, diagnostics)?;
        for (index, rule) in document.value.replies.iter().enumerate() {
            let at = document.at().key("replies").item(index);
            for path in rule
                .files
                .keys()
                .filter(|path| !Path::new(path).components().all(|part| matches!(part, Component::Normal(_))))
            {
                diagnostics.error(
                    Code::InvalidValue,
                    at.key("files").key(path).key_place(),
                    format!("`{path}` is not a path inside the project"),
                );
            }
            if let Some(Err(why)) = rule.delay.as_ref().map(Length::parse) {
                diagnostics.error(Code::InvalidValue, at.key("delay").place(), why);
            }
        }
        Some(Self { rules: RefCell::new(document.value.replies) })
    }

    fn pick(&self, call: Call) -> Option<Rule> {
        let request = call.request;
        let Work::Agent { model, prompt, .. } = &request.work else { return None };
        let fits = |pattern: &Option<String>, text: &str| {
            pattern.as_deref().is_none_or(|glob| matcher(glob).is_some_and(|glob| glob.is_match(text)))
        };
        let mut rules = self.rules.borrow_mut();
        let rule = rules.iter_mut().find(|rule| {
            rule.times != Some(0)
                && rule.role.is_none_or(|role| role == request.role)
                && rule.round.is_none_or(|round| round == request.round)
                && rule.when.as_ref().is_none_or(|words| prompt.contains(words))
                && fits(&rule.phase, &request.phase)
                && fits(&rule.task, request.task.as_deref().unwrap_or_default())
                && fits(&rule.model, &model.to_string())
        })?;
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
                "no rule in the mock file fits the {} of `{}` in round {}",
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
        let mut failure = rule.fail.map(|kind| Failure::new(kind.into(), "the mock file says so"));
        if let Some(delay) = rule.delay.and_then(|delay| delay.parse().ok()) {
            tokio::select! {
                () = tokio::time::sleep(delay) => {}
                why = call.cancellation.cancelled() => failure = Some(why.failure()),
            }
        }
        let output = rule.reply.as_ref().map_or("Done.".into(), show).into_owned();
        fs::write(dir.log(), format!("{output}\n")).on("write in", &dir.0)?;
        let usage = Usage { cost_usd: rule.cost_usd, ..Usage::default() };
        let report = Report {
            exit_code: Some(i32::from(failure.is_some())),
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
