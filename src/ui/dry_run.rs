//! `flow run --dry-run`: the plan and its prompts, with a `<placeholder>` for whatever only a run can tell.

use std::path::Path;

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::indent;
use crate::compile::Plan;
use crate::compile::plan::{
    Action, AgentAction, Bound, Callee, Command, Graph, Items, Phase, Review, Swarm,
};
use crate::queue::{Folder, Scanner};
use crate::runner::Program;
use crate::template::{RenderError, Segment, Template, WorktreeFiles};
use crate::workflow::land::Via;
use crate::workflow::phase::IfNeeds;
use crate::workflow::task::Task;
use crate::{prompts, text};

#[derive(Serialize)]
pub struct Preview {
    workflow: String,
    description: Option<String>,
    phases: Vec<Entry>,
    resolver: Option<String>,
    land: Via,
}

#[derive(Serialize)]
struct Entry {
    phase: String,
    needs: Vec<String>,
    /// By the name of the key that each comes from.
    #[serde(flatten)]
    facts: indexmap::IndexMap<&'static str, String>,
}

impl Preview {
    /// `data` holds `inputs` and `run`.
    pub fn of(plan: &Plan, data: &Value, project: &Path, land: Via) -> Self {
        let mut phases = Vec::new();
        list(&plan.graph, "", data, &mut phases);
        for (path, folder) in plan
            .swarms()
            .filter_map(|(path, swarm, _)| Some((path, Folder(project.join(swarm.dir.as_ref()?)))))
        {
            let scan = Scanner::default().scan(&folder, |_, _| None);
            let tasks = scan
                .tasks
                .values()
                .map(|(task, _)| format!("{}: {}", task.id, text::headline(&task.summary, 100)));
            let lines: Vec<_> = tasks
                .chain(scan.complaints.iter().map(|why| format!("skipping {why}")))
                .collect();
            let pending = if lines.is_empty() {
                "none".to_owned()
            } else {
                lines.join("\n")
            };
            phases
                .iter_mut()
                .find(|entry| entry.phase == path)
                .into_iter()
                .for_each(|entry| entry.add("pending", pending.clone()));
        }
        let resolver = plan
            .workspace
            .resolver
            .as_ref()
            .map(|action| action.agent.describe());
        Self {
            workflow: plan.name.clone(),
            description: plan.description.clone(),
            phases,
            resolver,
            land,
        }
    }

    pub fn text(&self) -> String {
        let about = self
            .description
            .as_ref()
            .map(|description| format!(": {}", description.trim_end()))
            .unwrap_or_default();
        let mut lines = vec![text::printable(&format!("{}{about}", self.workflow)).into_owned()];
        for entry in &self.phases {
            let needs = if entry.needs.is_empty() {
                String::new()
            } else {
                format!("  (after {})", entry.needs.join(", "))
            };
            lines.push(format!("\n{}{needs}", console::style(&entry.phase).bold()));
            lines.extend(entry.facts.iter().map(
                |(key, value)| match value.trim_end().contains('\n') {
                    true => format!("  {key}:\n{}", indent(value, "    | ")),
                    false => indent(&format!("{key}: {value}"), "  "),
                },
            ));
        }
        lines.extend(
            self.resolver
                .as_ref()
                .map(|agent| format!("\nresolver: {}", text::printable(agent))),
        );
        lines.extend((self.land != Via::Branch).then(|| format!("\nland: {}", self.land)));
        lines.push(
            "\nThis was a dry run: nothing was started. Text in <angle brackets> is known only during a run."
                .to_owned(),
        );
        lines.join("\n")
    }
}

fn list(graph: &Graph, prefix: &str, data: &Value, entries: &mut Vec<Entry>) {
    for &index in &graph.order {
        let phase = &graph.dag[index];
        let needs = graph
            .needs(index)
            .into_iter()
            .map(|need| graph.dag[need].id.clone())
            .collect();
        let mut entry = Entry {
            phase: format!("{prefix}{}", phase.id),
            needs,
            facts: indexmap::IndexMap::new(),
        };
        let data = entry.add_modifiers(phase, data.clone());
        entry.add_action(&phase.action, &data);
        let prefix = format!("{}/", entry.phase);
        entries.push(entry);
        if let Action::Group(group) = &phase.action {
            let inside = group
                .callee
                .as_ref()
                .map(|callee| data_inside(callee, &data));
            list(
                &group.graph,
                &prefix,
                inside.as_ref().unwrap_or(&data),
                entries,
            );
        }
    }
}

fn data_inside(callee: &Callee, data: &Value) -> Value {
    let mut inputs: Map<_, _> = callee
        .inputs
        .iter()
        .map(|(name, input)| (name.clone(), input.default.clone().unwrap_or_default()))
        .collect();
    for (name, argument) in &callee.arguments {
        let value = argument
            .value(&mut |template| Ok((render(template, data), with_placeholders(template, data))));
        inputs.extend(
            value
                .ok()
                .filter(|value| !value.is_null())
                .map(|value| (name.clone(), value)),
        );
    }
    json!({ "inputs": inputs, "run": data["run"], "phases": {} })
}

impl Entry {
    fn add(&mut self, key: &'static str, value: impl Into<Option<String>>) {
        self.facts.extend(value.into().map(|value| (key, value)));
    }

    /// Gives the data with the first item and pass in it, where those are known.
    fn add_modifiers(&mut self, phase: &Phase, mut data: Value) -> Value {
        self.add("description", phase.description.clone());
        self.add(
            "if_needs",
            (phase.if_needs != IfNeeds::Succeeded)
                .then(|| format!("{:?}", phase.if_needs).to_lowercase()),
        );
        let condition = phase
            .condition
            .as_ref()
            .or(phase.each.as_ref().and_then(|each| each.condition.as_ref()));
        self.add("if", condition.map(|test| test.code.text.clone()));
        if let Some(each) = &phase.each {
            let items = match &each.items {
                Items::Listed(items) => Ok(items.clone()),
                Items::Computed(list) => list
                    .code
                    .evaluate(&data)
                    .ok()
                    .and_then(|items| items.as_array().cloned())
                    .ok_or(&list.code.text),
            };
            data.as_object_mut().map(|data| data.remove(&each.name));
            data["index"] = 0.into();
            if let Some(first) = items.as_ref().ok().and_then(|items| items.first()) {
                data[&each.name] = first.clone();
            }
            let known = |items: Vec<Value>| {
                format!(
                    "{} (shown for the first)",
                    text::headline(&Value::from(items).to_string(), 400)
                )
            };
            self.add("for_each", items.map_or_else(String::clone, known));
        }
        if let Some(repeat) = &phase.repeat {
            (data["iteration"], data["previous"]) = (1.into(), Value::Null);
            self.add(
                "repeat",
                format!(
                    "until {}, at most {} times",
                    repeat.until.code.text, repeat.max
                ),
            );
        }
        self.add(
            "start_from",
            phase
                .start_from
                .as_ref()
                .map(|start| start.code.text.clone()),
        );
        self.add(
            "retries",
            (phase.retries > 0).then(|| phase.retries.to_string()),
        );
        self.add(
            "allow_failure",
            phase.allow_failure.then(|| "true".to_owned()),
        );
        self.add("propagate", (!phase.propagate).then(|| "false".to_owned()));
        self.add(
            "timeout",
            phase
                .timeouts
                .total
                .map(|limit| humantime::format_duration(limit).to_string()),
        );
        let env: Vec<_> = phase
            .env
            .iter()
            .map(|(name, value)| format!("{name}={}", render(value, &data)))
            .collect();
        self.add("env", (!env.is_empty()).then(|| env.join("\n")));
        data
    }

    fn add_action(&mut self, action: &Action, data: &Value) {
        match action {
            Action::Agent(action) => self.add_agent(action, data),
            Action::Command(action) => {
                self.add("run", command(&action.run, data));
                self.add(
                    "stdin",
                    action.stdin.as_ref().map(|stdin| render(stdin, data)),
                );
            }
            Action::Review(review) => self.add_review(review, data),
            Action::Question(question) => self.add("ask", render(&question.text, data)),
            Action::Swarm(swarm) => self.add_swarm(swarm, data),
            Action::Group(group) => self.add(
                "uses",
                group.callee.as_ref().map(|callee| callee.name.clone()),
            ),
        }
    }

    fn add_agent(&mut self, action: &AgentAction, data: &Value) {
        self.add("agent", action.agent.describe());
        self.add(
            "access",
            format!("{:?}", action.agent.access).to_lowercase(),
        );
        let prompt = joined(&action.prompt, data);
        self.add(
            "prompt",
            action
                .output_schema
                .as_ref()
                .map_or(prompt.clone(), |schema| {
                    prompts::with_schema(&prompt, &schema.schema)
                }),
        );
        self.add(
            "check",
            action.check.as_ref().map(|check| command(&check.run, data)),
        );
        action
            .review
            .iter()
            .for_each(|review| self.add_review(review, data));
        self.add(
            "max_rounds",
            (action.check.is_some() || action.review.is_some())
                .then(|| action.max_rounds.to_string()),
        );
    }

    fn add_swarm(&mut self, swarm: &Swarm, data: &Value) {
        if let Some(planner) = &swarm.planner {
            self.add(
                "planner",
                format!(
                    "{}, asked at most {} times",
                    planner.action.agent.describe(),
                    planner.max_calls
                ),
            );
            self.add(
                "planner_prompt",
                Some(joined(&planner.action.prompt, data)).filter(|prompt| !prompt.is_empty()),
            );
        }
        self.add(
            "dir",
            swarm.dir.as_ref().map(|dir| dir.display().to_string()),
        );
        let summary = |task: &Value| {
            Task::read(task)
                .map(|task| task.summary)
                .unwrap_or_default()
        };
        self.add(
            "tasks",
            swarm.tasks.as_ref().map(|tasks| match tasks {
                Items::Listed(tasks) => tasks.iter().map(summary).collect::<Vec<_>>().join("\n"),
                Items::Computed(list) => list.code.text.clone(),
            }),
        );
        let kinds = swarm.workers.chunk_by(std::rc::Rc::ptr_eq).map(|kind| {
            let (action, count) = (&kind[0].action, kind.len());
            let roles = (!kind[0].roles.is_empty())
                .then(|| format!("; roles {}", kind[0].roles.join(", ")));
            let limit = kind[0]
                .max_tasks
                .map(|most| format!("; at most {} each", text::count(most as usize, "task")));
            let traits: String = roles
                .into_iter()
                .chain(limit)
                .chain(kind[0].can_plan.then(|| "; can plan".to_owned()))
                .collect();
            let review = action
                .review
                .as_deref()
                .map(|review| format!("; {}", panel(review)))
                .unwrap_or_default();
            format!(
                "{count} of {}{traits}{review}\n{}",
                action.agent.describe(),
                indent(&joined(&action.prompt, data), "  ")
            )
            .trim_end()
            .to_owned()
        });
        self.add("workers", kinds.collect::<Vec<_>>().join("\n"));
        self.add(
            "check",
            swarm.check.as_ref().map(|check| command(&check.run, data)),
        );
    }

    fn add_review(&mut self, review: &Review, data: &Value) {
        self.add("review", panel(review));
        self.add(
            "review_prompt",
            (!review.prompt.is_empty()).then(|| joined(&review.prompt, data)),
        );
        self.add(
            "since",
            review.since.as_ref().map(|since| render(since, data)),
        );
        self.add(
            "subject",
            review.subject.as_ref().map(|subject| render(subject, data)),
        );
    }
}

fn panel(review: &Review) -> String {
    let seats: Vec<_> = review
        .seats
        .iter()
        .map(|seat| seat.agent.describe() + if seat.required { " (required)" } else { "" })
        .collect();
    format!(
        "{} from: {}",
        text::count(review.quorum as usize, "approval"),
        seats.join("; ")
    )
}

fn command(command: &Command, data: &Value) -> String {
    match command {
        Command::Script(script) => script.clone(),
        Command::Argv(words) => {
            Program::Argv(words.iter().map(|word| render(word, data)).collect()).to_string()
        }
    }
}

fn joined(parts: &[Bound<Template>], data: &Value) -> String {
    prompts::join(parts.iter().map(|part| render(part, data)))
}

fn with_placeholders(template: &Bound<Template>, known: &Value) -> Value {
    let mut data = known.clone();
    for path in &template.uses.paths {
        if matches!(path.first(), Some(Segment::Field(root)) if root == "phases" || known.get(root).is_none())
        {
            plant(&mut data, path, "");
        }
    }
    data
}

fn render(template: &Bound<Template>, known: &Value) -> String {
    let (data, mut files) = (with_placeholders(template, known), WorktreeFiles::new());
    loop {
        match template.code.render(&data, &files) {
            Ok(text) => return text,
            Err(RenderError::NeedsFile(path)) => {
                files.insert(path.clone(), format!("<the file {path}>"))
            }
            Err(RenderError::Failed(why)) => return format!("<cannot be shown yet: {why}>"),
        };
    }
}

/// Puts a placeholder at `path`, unless a longer path has already put one below it.
fn plant(value: &mut Value, path: &[Segment], name: &str) {
    match path.split_first() {
        None if value.is_null() => *value = format!("<{}>", name.trim_start_matches('.')).into(),
        None => {}
        Some((Segment::Field(field), rest)) => {
            if !value.is_object() {
                *value = Map::new().into();
            }
            plant(&mut value[field], rest, &format!("{name}.{field}"));
        }
        Some((Segment::Element, rest)) => {
            if value.get(0).is_none() {
                *value = json!([null]);
            }
            plant(&mut value[0], rest, &format!("{name}[…]"));
        }
    }
}
