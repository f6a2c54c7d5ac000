//! What a dry run shows of one phase: each of its settings, with its templates rendered.

use std::path::Path;
use std::rc::Rc;

use bytesize::ByteSize;
use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Value, json};

use super::placeholders::render;
use crate::base::text;
use crate::language::plan::{
    Action, AgentAction, Bound, Check, Command, Each, Guard, Items, OLD_TESTS_VARIABLE, Phase,
    Question, Review, Swarm, Worker,
};
use crate::language::workflow::phase::{AllowFailure, Clean, IfNeeds};
use crate::language::workflow::swarm::OnRedStart;
use crate::model::Program;
use crate::model::task::Task;
use crate::prompts;
use crate::store::task_folder::{Folder, Scanner};
use crate::template::Template;
use crate::view::indent;

#[derive(Serialize)]
pub(super) struct PhasePreview {
    #[serde(rename = "phase")]
    path: String,
    needs: Vec<String>,
    /// The text of each setting, under the name of the workflow key that it comes from.
    #[serde(flatten)]
    settings: IndexMap<&'static str, String>,
}

impl PhasePreview {
    pub fn new(path: String, needs: Vec<String>) -> Self {
        Self {
            path,
            needs,
            settings: IndexMap::new(),
        }
    }

    pub fn text(&self) -> String {
        let mut title = console::style(&self.path).bold().to_string();
        if !self.needs.is_empty() {
            title += &format!("  (after {})", self.needs.join(", "));
        }
        let mut lines = vec![title];
        for (key, value) in &self.settings {
            if value.trim_end().contains('\n') {
                lines.push(format!("  {key}:\n{}", indent(value, "    | ")));
            } else {
                lines.push(indent(&format!("{key}: {value}"), "  "));
            }
        }
        lines.join("\n")
    }

    pub fn add(&mut self, key: &'static str, value: impl Into<String>) {
        self.settings.insert(key, value.into());
    }

    /// Adds the settings that any kind of phase can have.
    ///
    /// It also puts the first item and the first pass into `data`, since the phase is shown for
    /// those.
    pub fn add_modifiers(&mut self, phase: &Phase, data: &mut Value) {
        if let Some(description) = &phase.description {
            self.add("description", description);
        }
        if phase.if_needs != IfNeeds::Succeeded {
            self.add("if_needs", format!("{:?}", phase.if_needs).to_lowercase());
        }
        let item_condition = phase.each.as_ref().and_then(|each| each.condition.as_ref());
        if let Some(condition) = phase.condition.as_ref().or(item_condition) {
            self.add("if", &condition.code.text);
        }
        if let Some(each) = &phase.each {
            self.add_for_each(each, data);
        }
        if let Some(repeat) = &phase.repeat {
            data["iteration"] = 1.into();
            data["previous"] = Value::Null;
            let until = &repeat.until.code.text;
            let max = repeat.max;
            self.add("repeat", format!("until {until}, at most {max} times"));
        }
        if let Some(start_from) = &phase.start_from {
            self.add("start_from", &start_from.code.text);
        }
        if phase.retries > 0 {
            self.add("retries", phase.retries.to_string());
        }
        match phase.allow_failure {
            AllowFailure::Never => {}
            AllowFailure::IfRejected => self.add("allow_failure", "rejected"),
            AllowFailure::Always => self.add("allow_failure", "true"),
        }
        if !phase.propagate {
            self.add("propagate", "false");
        }
        if let Some(timeout) = phase.timeouts.total {
            self.add("timeout", humantime::format_duration(timeout).to_string());
        }
        if let Some(budget) = phase.budget {
            let calls = budget
                .calls
                .map(|calls| text::count(calls as usize, "agent call"));
            let limits = budget.usd.map(text::dollars).into_iter().chain(calls);
            self.add("budget", Vec::from_iter(limits).join(", "));
        }
        if let Some(guard) = &phase.guard {
            self.add("guard", describe_guard(guard, data));
        }
        let variables: Vec<_> = phase
            .env
            .iter()
            .map(|(name, value)| format!("{name}={}", render(value, data)))
            .collect();
        if !variables.is_empty() {
            self.add("env", variables.join("\n"));
        }
    }

    /// Adds the items, or their expression if only a run can tell them, and puts the first into
    /// `data`.
    fn add_for_each(&mut self, each: &Each, data: &mut Value) {
        let items_or_expression = match &each.items {
            Items::Listed(items) => Ok(items.clone()),
            Items::Computed(list) => match list.code.evaluate(data) {
                Ok(Value::Array(items)) => Ok(items),
                _ => Err(&list.code.text),
            },
        };
        // An enclosing `for_each` may have given its own item the same name.
        if let Some(fields) = data.as_object_mut() {
            fields.remove(&each.name);
        }
        data["index"] = 0.into();
        match items_or_expression {
            Ok(items) => {
                if let Some(first) = items.first() {
                    data[&each.name] = first.clone();
                }
                let items = text::headline(&Value::from(items).to_string(), 400);
                self.add("for_each", format!("{items} (shown for the first)"));
            }
            Err(expression) => self.add("for_each", expression),
        }
    }

    /// Adds the settings that say what the phase does.
    pub fn add_action(&mut self, action: &Action, data: &Value, project: &Path) {
        match action {
            Action::Agent(action) => self.add_agent(action, data),
            Action::Command(action) => {
                self.add("run", render_command(&action.run, data));
                if let Some(stdin) = &action.stdin {
                    self.add("stdin", render(stdin, data));
                }
            }
            Action::Review(review) => self.add_review(review, data),
            Action::Question(question) => self.add_question(question, data),
            Action::Swarm(swarm) => self.add_swarm(swarm, data, project),
            Action::Group(group) => {
                if let Some(callee) = &group.callee {
                    self.add("uses", &callee.name);
                }
            }
        }
    }

    fn add_question(&mut self, question: &Question, data: &Value) {
        self.add("ask", render(&question.text, data));
        if let Some(revised) = &question.revises {
            self.add("revise", &revised.id);
        }
        if let Some(timed) = &question.timed {
            self.add("wait", humantime::format_duration(timed.wait).to_string());
            self.add("default", text::show_answer(&timed.answer));
        }
    }

    fn add_agent(&mut self, action: &AgentAction, data: &Value) {
        let agent = &action.agent;
        self.add("agent", agent.describe());
        self.add("access", format!("{:?}", agent.access).to_lowercase());
        if action.can_ask {
            self.add("can_ask", "true");
        }
        let mut prompt = render_prompt(&action.prompt, data);
        if let Some(output_schema) = &action.output_schema {
            prompt = prompts::with_schema(&prompt, &output_schema.schema);
        }
        self.add("prompt", prompt);
        if let Some(check) = &action.check {
            self.add_check(check, data);
        }
        if let Some(review) = &action.review {
            self.add_review(review, data);
        }
        if action.check.is_some() || action.review.is_some() {
            self.add("max_rounds", action.max_rounds.to_string());
        }
        self.add_escalation(action);
    }

    fn add_escalation(&mut self, action: &AgentAction) {
        if let Some(escalation) = &action.escalate {
            let models = escalation.to.describe();
            let rounds = text::count(escalation.after as usize, "failed round");
            self.add("escalate", format!("to {models}, after {rounds}"));
        }
    }

    fn add_swarm(&mut self, swarm: &Swarm, data: &Value, project: &Path) {
        if let Some(planner) = &swarm.planner {
            let models = planner.action.agent.describe();
            let max = planner.max_calls;
            self.add("planner", format!("{models}, asked at most {max} times"));
            let prompt = render_prompt(&planner.action.prompt, data);
            if !prompt.is_empty() {
                self.add("planner_prompt", prompt);
            }
        }
        if let Some(dir) = &swarm.dir {
            self.add("dir", dir.display().to_string());
        }
        match &swarm.tasks {
            Some(Items::Listed(tasks)) => self.add("tasks", task_summaries(tasks)),
            Some(Items::Computed(list)) => self.add("tasks", &list.code.text),
            None => {}
        }
        let worker_kinds: Vec<_> = swarm
            .workers
            .chunk_by(Rc::ptr_eq)
            .map(|same_kind| describe_workers(&same_kind[0], same_kind.len(), data))
            .collect();
        self.add("workers", worker_kinds.join("\n"));
        if let Some(check) = &swarm.check {
            self.add_check(check, data);
        }
        if swarm.on_red_start != OnRedStart::GoOn {
            self.add("on_red_start", text::show(&json!(swarm.on_red_start)));
        }
        if let Some(worker) = swarm.workers.first() {
            self.add_escalation(&worker.action);
        }
        if let Some(dir) = &swarm.dir {
            self.add("pending", pending_tasks(&Folder(project.join(dir))));
        }
    }

    fn add_check(&mut self, check: &Check, data: &Value) {
        let data = &mut data.clone();
        data[OLD_TESTS_VARIABLE] = false.into();
        self.add("check", render_command(&check.run, data));
        let clean = match check.clean {
            Clean::Auto => {
                "auto: confirmed in a clean worktree, if the agent's holds more than its commit"
            }
            Clean::Always => "true: it runs only in a clean worktree",
            Clean::Never => "false: only the agent's worktree counts",
        };
        self.add("check_clean", clean);
        if check.retries > 0 {
            self.add("check_retries", check.retries.to_string());
        }
    }

    fn add_review(&mut self, review: &Review, data: &Value) {
        self.add("review", describe_panel(review));
        if !review.prompt.is_empty() {
            self.add("review_prompt", render_prompt(&review.prompt, data));
        }
        if let Some(since) = &review.since {
            self.add("since", render(since, data));
        }
        if let Some(subject) = &review.subject {
            self.add("subject", render(subject, data));
        }
    }
}

/// A line for each key of a phase's `guard`.
fn describe_guard(guard: &Guard, data: &Value) -> String {
    let mut protected = guard.protect.clone();
    let tags = guard.protect_tags.iter().flat_map(|tag| tag.templates());
    protected.extend(tags.map(|tag| render(tag, data)));
    let mut lines = Vec::new();
    if !protected.is_empty() {
        lines.push(format!("protect {}", protected.join(", ")));
    }
    if !guard.tests.is_empty() {
        lines.push(format!("tests {}", guard.tests.join(", ")));
    }
    if let Some(bytes) = guard.max_file_size {
        lines.push(format!("max_file_size {}", ByteSize(bytes).display().si()));
    }
    lines.join("\n")
}

/// The summary of each task that the workflow lists, one on a line.
fn task_summaries(tasks: &[Value]) -> String {
    let summaries: Vec<_> = tasks
        .iter()
        .map(|task| Task::read(task).map_or(String::new(), |task| task.summary))
        .collect();
    summaries.join("\n")
}

/// A line for each pending task in a swarm's folder, and for each file there that would be skipped.
fn pending_tasks(folder: &Folder) -> String {
    let scan = Scanner::default().scan(folder, |_, _| None);
    let mut lines = Vec::new();
    for (task, _) in scan.tasks.values() {
        let summary = text::headline(&task.summary, 100);
        lines.push(format!("{}: {summary}", task.id));
    }
    for why in &scan.skipped_files {
        lines.push(format!("skipping {why}"));
    }
    if lines.is_empty() {
        return "none".to_owned();
    }
    lines.join("\n")
}

/// A line about `count` workers of one kind, with their prompt indented below it.
fn describe_workers(worker: &Worker, count: usize, data: &Value) -> String {
    let action = &worker.action;
    let mut facts = vec![format!("{count} of {}", action.agent.describe())];
    if !worker.roles.is_empty() {
        facts.push(format!("roles {}", worker.roles.join(", ")));
    }
    if let Some(max_tasks) = worker.max_tasks {
        let tasks = text::count(max_tasks as usize, "task");
        facts.push(format!("at most {tasks} each"));
    }
    if action.can_ask {
        facts.push("can ask".to_owned());
    }
    if worker.can_plan {
        facts.push("can plan".to_owned());
    }
    if let Some(review) = &action.review {
        facts.push(describe_panel(review));
    }
    let prompt = indent(&render_prompt(&action.prompt, data), "  ");
    let text = format!("{}\n{prompt}", facts.join("; "));
    text.trim_end().to_owned()
}

/// Such as `2 approvals from: claude (required); codex; gemini`.
fn describe_panel(review: &Review) -> String {
    let mut seats = Vec::new();
    for seat in &review.seats {
        let required = if seat.required { " (required)" } else { "" };
        seats.push(seat.agent.describe() + required);
    }
    let approvals = text::count(review.quorum as usize, "approval");
    let panel = format!("{approvals} from: {}", seats.join("; "));
    match review.block_on {
        Some(severity) => format!("{panel} (block_on {severity})"),
        None => panel,
    }
}

fn render_command(command: &Command, data: &Value) -> String {
    match command {
        Command::Script(script) => script.clone(),
        Command::Argv(words) => {
            let words = words.iter().map(|word| render(word, data)).collect();
            Program::Argv(words).to_string()
        }
    }
}

fn render_prompt(parts: &[Bound<Template>], data: &Value) -> String {
    prompts::join(parts.iter().map(|part| render(part, data)))
}
