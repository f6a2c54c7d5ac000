//! Gives templates and expressions their data.

use std::rc::Rc;

use serde_json::{Map, Value, json};

use super::context::Context;
use super::guard_rules::GuardRules;
use super::{Abort, Engine};
use crate::exec::Secrets;
use crate::harness::decode::MAX_OUTPUT_BYTES;
use crate::language::plan::{Argument, Bound, Command, Env, Phase, Plan, Uses};
use crate::model::{CommitId, Origin, PhaseResult, Program, StepKey};
use crate::template::{Expression, RenderError, Template, WorktreeFiles};

/// How many files one template may read with `{{file}}`.
const MAX_FILES: usize = 1000;

/// The data that templates can name before any phase has run.
pub fn base_data(plan: &Plan, run: &str, origin: &Origin) -> Value {
    let branch = origin.base.as_ref().map(|_| &origin.branch);
    let run = json!({ "id": run, "base": origin.base, "branch": branch });
    json!({ "inputs": plan.inputs, "run": run, "phases": {} })
}

/// Renders variables whose templates read no phase and no file.
pub fn render_env(env: &Env, data: &Value) -> Result<Vec<(String, String)>, String> {
    let mut rendered = Vec::new();
    for (name, template) in env {
        let value = template.code.render_without_files(data);
        let value = value.map_err(|why| format!("`env.{name}`: {why}"))?;
        rendered.push((name.clone(), value));
    }
    Ok(rendered)
}

/// Renders a command whose templates read no phase and no file.
pub fn render_command(command: &Command, data: &Value) -> Result<Program, String> {
    match command {
        Command::Script(script) => Ok(Program::Script(script.clone())),
        Command::Argv(words) => words
            .iter()
            .map(|word| word.code.render_without_files(data))
            .collect::<Result<_, _>>()
            .map(Program::Argv),
    }
}

/// Takes `caveats` out of a result that a release without caveats stored. A prompt or an item may
/// hold a whole result, and if that read differently a resume would pay for its call again.
fn hide_unrecorded_caveats(result: &PhaseResult, data: &mut Value) {
    if result.predates_caveats
        && let Value::Object(fields) = data
    {
        fields.shift_remove("caveats");
    }
}

/// Gives a result, and each of its items, a null `note` if it has none.
fn name_missing_notes(result: &mut Value) {
    result["note"] = result["note"].take();
    for item in result["items"].as_array_mut().into_iter().flatten() {
        name_missing_notes(item);
    }
}

impl Engine<'_> {
    pub(super) fn base_data(&self) -> Value {
        let state = self.journal.state();
        base_data(self.plan, &state.id, &state.origin)
    }

    /// The context with the workflow's `env` and `guard`.
    pub(super) async fn with_workflow_settings(
        &self,
        mut context: Context,
    ) -> Result<Context, Abort> {
        let env = render_env(&self.plan.env, &self.base_data()).map_err(Abort::Fail)?;
        context.calls.env = env.into();
        context.guard = Rc::new(GuardRules {
            allow: self.journal.state().run_spec.allow.clone(),
            ..GuardRules::default()
        });
        context.guard = self.extend_guard(&context, &self.plan.guard, None).await?;
        Ok(context)
    }

    /// The context with a phase's `env` and `guard` added.
    pub(super) async fn with_phase_settings(
        &self,
        mut context: Context,
        phase: &Phase,
        commit: Option<&CommitId>,
    ) -> Result<Context, Abort> {
        if !phase.env.is_empty() {
            context.calls.env = self.extend_env(&context, &phase.env, commit).await?.into();
        }
        if let Some(guard) = &phase.guard {
            context.guard = self.extend_guard(&context, guard, commit).await?;
        }
        Ok(context)
    }

    /// The value of something under `with`, or of a lone tag.
    pub(super) async fn argument_value(
        &self,
        context: &Context,
        argument: &Argument,
        commit: Option<&CommitId>,
    ) -> Result<Value, Abort> {
        // Building the value cannot wait for files, so its templates are rendered first.
        let mut rendered = Vec::new();
        for template in argument.templates() {
            let text = self.render(context, template, commit).await?;
            let data = self.data(context, &template.uses).await?;
            rendered.push((text, data));
        }
        let mut rendered = rendered.into_iter();
        let value = argument.value(&mut |_| Ok(rendered.next().unwrap_or_default()));
        value.map_err(Abort::Fail)
    }

    /// The data for a template or an expression. It holds only what `uses` names, since results can
    /// be large and a diff has to be made.
    pub(super) async fn data(&self, context: &Context, uses: &Uses) -> Result<Value, Abort> {
        if uses.paths.is_empty() {
            return Ok(json!({}));
        }
        let mut data = self.base_data();
        let scope = &context.scope;
        if let Some(inputs) = &scope.callee_inputs {
            data["inputs"] = Map::clone(inputs).into();
        }
        for (name, value) in &scope.variables {
            if uses.reads_root(name) {
                data[name] = Value::clone(value);
            }
        }
        data["previous"] = match &scope.previous_pass {
            Some(previous) if uses.reads_root("previous") => {
                let with_diff = uses.reads(&["previous"], "diff");
                let mut result = self.result_data(&previous.result, with_diff).await?;
                if uses.reads(&["previous"], "note") {
                    name_missing_notes(&mut result);
                }
                result
            }
            _ => Value::Null,
        };
        for (id, phase) in &uses.phases {
            if let Some(conclusion) = scope.conclusion(*phase) {
                let with_diff = uses.reads(&["phases", id], "diff") || uses.needs_item_diffs;
                let result = &mut data["phases"][id];
                *result = self.result_data(&conclusion.result, with_diff).await?;
                // These fields are left out unless they are named. A prompt may hold a whole result,
                // and if that read differently a resume would pay for its call again.
                if uses.reads(&["phases", id], "note") {
                    name_missing_notes(result);
                }
                if uses.reads(&["phases", id], "added") {
                    result["added"] = self.added_files(&conclusion.result).await?;
                }
                if uses.reads(&["phases", id], "changed_tests") {
                    let changed = conclusion.result.changed.clone();
                    result["changed_tests"] =
                        changed.map(|it| context.guard.tests_among(it)).into();
                }
            }
        }
        Ok(data)
    }

    async fn result_data(&self, result: &PhaseResult, with_diff: bool) -> Result<Value, Abort> {
        let mut data = result.public();
        data["diff"] = self.diff(result, with_diff).await?;
        hide_unrecorded_caveats(result, &mut data);
        for (index, (_, item)) in result.items.iter().flatten().enumerate() {
            data["items"][index]["diff"] = self.diff(item, with_diff).await?;
            hide_unrecorded_caveats(item, &mut data["items"][index]);
        }
        Ok(data)
    }

    async fn added_files(&self, result: &PhaseResult) -> Result<Value, Abort> {
        match result.range() {
            Some(range) => Ok(self.repository()?.added(&range).await?.into()),
            None => Ok(Value::Null),
        }
    }

    async fn diff(&self, result: &PhaseResult, is_wanted: bool) -> Result<Value, Abort> {
        if !is_wanted {
            return Ok(Value::Null);
        }
        let (Some(history), Some(range)) = (self.history, result.range()) else {
            return Ok(Value::Null);
        };
        if range.from == range.to {
            return Ok("".into());
        }
        let diff = history.diff(&range, MAX_OUTPUT_BYTES).await?;
        if diff.is_whole {
            Ok(diff.text.into())
        } else {
            Err(Abort::Fail(
                "a `diff` is over the limit of 16 MiB".to_owned(),
            ))
        }
    }

    pub(super) async fn evaluate(
        &self,
        context: &Context,
        expression: &Bound<Expression>,
    ) -> Result<Value, Abort> {
        expression
            .code
            .evaluate(&self.data(context, &expression.uses).await?)
            .map_err(Abort::Fail)
    }

    pub(super) async fn evaluate_all(
        &self,
        context: &Context,
        outputs: &[(String, Bound<Expression>)],
    ) -> Result<Map<String, Value>, Abort> {
        let mut values = Map::new();
        for (name, expression) in outputs {
            values.insert(name.clone(), self.evaluate(context, expression).await?);
        }
        Ok(values)
    }

    /// Renders a template. `commit` is where `{{file}}` reads.
    ///
    /// Handlebars cannot wait for a file. So the template is rendered again after each file that it
    /// turns out to need.
    pub(super) async fn render(
        &self,
        context: &Context,
        template: &Bound<Template>,
        commit: Option<&CommitId>,
    ) -> Result<String, Abort> {
        let data = self.data(context, &template.uses).await?;
        let mut files = WorktreeFiles::new();
        loop {
            let path = match template.code.render(&data, &files) {
                Ok(text) => return Ok(text),
                Err(RenderError::NeedsFile(path)) => path,
                Err(RenderError::Failed(why)) => {
                    return Err(Abort::Fail(format!("cannot render a template: {why}")));
                }
            };
            if files.len() >= MAX_FILES {
                let error = format!("a template is over the limit of {MAX_FILES} files");
                return Err(Abort::Fail(error));
            }
            let text = self.read_file(context, &path, commit).await?;
            files.insert(path, text);
        }
    }

    /// Reads a file as a step, since an ignored file may be gone or different by a resume.
    async fn read_file(
        &self,
        context: &Context,
        path: &str,
        commit: Option<&CommitId>,
    ) -> Result<String, Abort> {
        let worktree_id = context.calls.preferred_worktree;
        let read = async || Ok(self.runner.read_file(path, commit, worktree_id).await);
        let step = StepKey::file(context.step_owner(), path, commit, &context.upstream);
        let text = self.run_step(step, read).await?;
        text.map_err(|why| Abort::Fail(format!("cannot read `{path}` for a template: {why}")))
    }

    pub(super) async fn render_optional(
        &self,
        context: &Context,
        template: Option<&Bound<Template>>,
        commit: Option<&CommitId>,
    ) -> Result<Option<String>, Abort> {
        match template {
            Some(template) => self.render(context, template, commit).await.map(Some),
            None => Ok(None),
        }
    }

    pub(super) async fn render_all(
        &self,
        context: &Context,
        templates: &[Bound<Template>],
        commit: Option<&CommitId>,
    ) -> Result<Vec<String>, Abort> {
        let mut texts = Vec::new();
        for template in templates {
            texts.push(self.render(context, template, commit).await?);
        }
        Ok(texts)
    }

    pub(super) async fn render_prompt(
        &self,
        context: &Context,
        parts: &[Bound<Template>],
        commit: Option<&CommitId>,
    ) -> Result<String, Abort> {
        self.render_all(context, parts, commit)
            .await
            .map(crate::prompts::join)
    }

    pub(super) async fn render_program(
        &self,
        context: &Context,
        command: &Command,
        commit: Option<&CommitId>,
    ) -> Result<Program, Abort> {
        match command {
            Command::Script(script) => Ok(Program::Script(script.clone())),
            Command::Argv(words) => self
                .render_all(context, words, commit)
                .await
                .map(Program::Argv),
        }
    }

    /// The context's environment variables with `env` added. Of two with one name, `env`'s wins.
    pub(super) async fn extend_env(
        &self,
        context: &Context,
        env: &Env,
        commit: Option<&CommitId>,
    ) -> Result<Vec<(String, String)>, Abort> {
        let mut all = Vec::clone(&context.calls.env);
        for (name, value) in env {
            all.retain(|(other, _)| other != name);
            all.push((name.clone(), self.render(context, value, commit).await?));
        }
        if env
            .iter()
            .any(|(name, _)| self.secrets.variables.contains(name))
        {
            self.journal
                .add_secrets(Secrets::look_up(self.secrets, &all).all());
        }
        Ok(all)
    }
}
