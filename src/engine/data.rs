//! Gives templates and expressions their data.

use serde_json::{Map, Value, json};

use super::context::Context;
use super::{Abort, Engine};
use crate::compile::Plan;
use crate::compile::plan::{Bound, Command, Env, Uses};
use crate::git::CommitId;
use crate::harness::decode::MAX_OUTPUT_BYTES;
use crate::runner::Program;
use crate::store::{Origin, PhaseResult};
use crate::template::{Expression, RenderError, Template, WorktreeFiles};

const MAX_FILES: usize = 1000;

/// What can be named before any phase has run.
pub fn base_data(plan: &Plan, run: &str, origin: &Origin) -> Value {
    let branch = origin.base.as_ref().map(|_| &origin.branch);
    json!({ "inputs": plan.inputs, "run": { "id": run, "base": origin.base, "branch": branch }, "phases": {} })
}

pub fn render_env(env: &Env, data: &Value) -> Result<Vec<(String, String)>, String> {
    let render = |(name, value): &(String, Bound<Template>)| {
        Ok((
            name.clone(),
            value
                .code
                .render_without_files(data)
                .map_err(|why| format!("`env.{name}`: {why}"))?,
        ))
    };
    env.iter().map(render).collect()
}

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

impl Engine<'_> {
    pub(super) fn base_data(&self) -> Value {
        let state = self.journal.state();
        base_data(self.plan, &state.id, &state.origin)
    }

    pub(super) fn with_workflow_env(&self, context: Context) -> Result<Context, Abort> {
        let env = render_env(&self.plan.env, &self.base_data()).map_err(Abort::Fail)?;
        Ok(Context {
            env: env.into(),
            ..context
        })
    }

    /// Only what `uses` names, since results can be large and a diff has to be made.
    pub(super) async fn data(&self, context: &Context, uses: &Uses) -> Result<Value, Abort> {
        if uses.paths.is_empty() {
            return Ok(json!({}));
        }
        let mut data = self.base_data();
        if let Some(inputs) = &context.inputs_of_callee {
            data["inputs"] = Map::clone(inputs).into();
        }
        for (name, value) in context
            .variables
            .iter()
            .filter(|(name, _)| uses.reads_root(name))
        {
            data[name] = Value::clone(value);
        }
        data["previous"] = match context
            .previous
            .as_ref()
            .filter(|_| uses.reads_root("previous"))
        {
            Some(previous) => {
                self.result_data(&previous.result, uses.reads(&["previous"], "diff"))
                    .await?
            }
            None => Value::Null,
        };
        for (id, phase) in &uses.phases {
            if let Some(conclusion) = context.conclusion(*phase) {
                let with_diff = uses.reads(&["phases", id], "diff") || uses.is_list_of_items;
                data["phases"][id] = self.result_data(&conclusion.result, with_diff).await?;
            }
        }
        Ok(data)
    }

    async fn result_data(&self, result: &PhaseResult, with_diff: bool) -> Result<Value, Abort> {
        let mut data = result.public();
        data["diff"] = self.diff(result, with_diff).await?;
        for (index, (_, item)) in result.items.iter().flatten().enumerate() {
            data["items"][index]["diff"] = self.diff(item, with_diff).await?;
        }
        Ok(data)
    }

    async fn diff(&self, result: &PhaseResult, is_wanted: bool) -> Result<Value, Abort> {
        let (Some(repo), Some(range), true) = (self.repo, result.range(), is_wanted) else {
            return Ok(Value::Null);
        };
        if range.from == range.to {
            return Ok("".into());
        }
        let diff = repo.diff(&range, MAX_OUTPUT_BYTES).await?;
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

    /// `commit` is where `{{file}}` reads.
    pub(super) async fn render(
        &self,
        context: &Context,
        template: &Bound<Template>,
        commit: Option<&CommitId>,
    ) -> Result<String, Abort> {
        let (data, mut files) = (
            self.data(context, &template.uses).await?,
            WorktreeFiles::new(),
        );
        loop {
            let path = match template.code.render(&data, &files) {
                Ok(text) => return Ok(text),
                Err(RenderError::Failed(why)) => {
                    return Err(Abort::Fail(format!("cannot render a template: {why}")));
                }
                Err(RenderError::NeedsFile(path)) if files.len() < MAX_FILES => path,
                Err(RenderError::NeedsFile(_)) => {
                    return Err(Abort::Fail(format!(
                        "a template is over the limit of {MAX_FILES} files"
                    )));
                }
            };
            let read = async || Ok(self.runner.read_file(&path, commit, context.near).await);
            let text = self
                .step(
                    context.step("file", &(&path, commit, &context.upstream)),
                    read,
                )
                .await?;
            files.insert(
                path.clone(),
                text.map_err(|why| {
                    Abort::Fail(format!("cannot read `{path}` for a template: {why}"))
                })?,
            );
        }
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

    /// The context's variables, then these.
    pub(super) async fn extend_env(
        &self,
        context: &Context,
        env: &Env,
        commit: Option<&CommitId>,
    ) -> Result<Vec<(String, String)>, Abort> {
        let mut all = Vec::clone(&context.env);
        for (name, value) in env {
            all.retain(|(other, _)| other != name);
            all.push((name.clone(), self.render(context, value, commit).await?));
        }
        Ok(all)
    }
}
