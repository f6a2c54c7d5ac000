//! Imports `oompa.json`, in each of its versions, as a workflow with one swarm.

mod prompts;

use std::path::Path;

use serde_json::{Value, json};

use super::fields::Fields;
use super::values::{join_paragraphs, model_chain};
use prompts::PromptFiles;

const HARNESSES: [&str; 4] = ["claude", "codex", "gemini", "opencode"];

// oompa has had several names for some of its keys.
const REVIEWER_KEYS: [&str; 4] = ["review_models", "review_model", "reviewer", "reviewers"];
/// The keys that become a worker's `max_tasks`. The first that is present counts.
const MAX_TASKS_KEYS: [&str; 3] = ["max_cycle", "runs", "iterations"];
/// The keys that become a worker's `max_resumes`. The lowest value counts.
const MAX_RESUMES_KEYS: [&str; 3] = ["max_working_resumes", "max_resumes", "max_cycles"];

const DEFAULT_MAX_TASKS: u64 = 10;

pub fn convert(config: &Fields, project: &Path) -> Value {
    let prompt_files = PromptFiles::new(config.at.source.dir(), project);
    let shared_reviewers = Reviewers::read(config, &prompt_files);
    let needs_review_by_default = config.boolean("needs_review").unwrap_or(true);
    let mut longest_wait = config.number("max_wait_for_tasks");

    let mut workers = Vec::new();
    let mut reviewers_by_worker = Vec::new();
    for worker in config.list("workers") {
        workers.push(convert_worker(&worker, &prompt_files));
        longest_wait = longest_wait.max(worker.number("max_wait_for_tasks"));
        let mut reviewers = Reviewers::read(&worker, &prompt_files);
        reviewers.append(&shared_reviewers);
        if !worker
            .boolean("needs_review")
            .unwrap_or(needs_review_by_default)
        {
            reviewers = Reviewers::default();
        } else if reviewers.models.is_empty() {
            config.warn(
                "workers",
                "no reviewer is named, so work merges unreviewed",
                "add `review: {}` to the phase to have one",
            );
        }
        reviewers_by_worker.push(reviewers);
    }

    // A review that all workers have in common is written once, on the phase.
    let common_reviewers = reviewers_by_worker
        .first()
        .filter(|first| reviewers_by_worker.iter().all(|other| other == *first));
    if common_reviewers.is_none() {
        for (worker, reviewers) in workers.iter_mut().zip(&reviewers_by_worker) {
            worker["review"] = reviewers.to_review();
        }
    }
    let swarm = json!({
        "planner": convert_planner(config, &prompt_files),
        "workers": workers,
        "queue": { "dir": "tasks", "wait": longest_wait.map(seconds_as_duration) },
        "review": common_reviewers.map(Reviewers::to_review),
    });
    json!({ "phases": { "swarm": swarm }, "land": "merge" })
}

/// Converts a worker, which is a map or only a model's name, apart from its reviewers.
fn convert_worker(worker: &Fields, prompt_files: &PromptFiles) -> Value {
    // Every key is read, so that none of them is reported as left out.
    let numbers = |keys: [&str; 3]| keys.map(|key| worker.number(key)).into_iter().flatten();
    let model = worker.as_text().or_else(|| worker.text("model"));
    json!({
        "agent": model_string(&model.unwrap_or_default(), worker.text("harness")),
        "count": worker.number("count").filter(|count| *count != 1),
        "can_plan": worker.boolean("can_plan").unwrap_or(true).then_some(true),
        "max_tasks": numbers(MAX_TASKS_KEYS).next().unwrap_or(DEFAULT_MAX_TASKS),
        "max_resumes": numbers(MAX_RESUMES_KEYS).min(),
        "wait_between": worker.number("wait_between").map(seconds_as_duration),
        "prompt": prompt_files.template_for(worker),
    })
}

fn convert_planner(config: &Fields, prompt_files: &PromptFiles) -> Option<Value> {
    let Some(planner) = config.map("planner") else {
        // The oldest configs name only a model.
        let model = config.text("plan_model")?;
        return Some(json!({ "agent": model_string(&model, None) }));
    };
    Some(json!({
        "agent": model_string(&planner.required_text("model"), planner.text("harness")),
        "max_pending": planner.number("max_pending"),
        "prompt": prompt_files.template_for(&planner),
    }))
}

/// flow's model string for one of oompa's. A model with no known harness is a codex model.
fn model_string(model: &str, harness: Option<String>) -> String {
    let prefix = model.split(':').next().unwrap_or_default();
    if HARNESSES.contains(&prefix) {
        return model.to_owned();
    }
    let harness = harness.as_deref().unwrap_or("codex");
    format!("{harness}:{model}")
        .trim_end_matches(':')
        .to_owned()
}

fn seconds_as_duration(seconds: u64) -> String {
    format!("{seconds}s")
}

/// The reviewers of a worker, or of the whole config. They become one seat, as its chain.
#[derive(Clone, Default, PartialEq)]
struct Reviewers {
    models: Vec<String>,
    /// The reviewers' prompts, without repeats.
    prompts: Vec<String>,
}

impl Reviewers {
    fn read(owner: &Fields, prompt_files: &PromptFiles) -> Self {
        let mut reviewers = Self::default();
        for entry in REVIEWER_KEYS.iter().flat_map(|key| owner.list(key)) {
            let model = entry
                .as_text()
                .unwrap_or_else(|| entry.required_text("model"));
            reviewers
                .models
                .push(model_string(&model, entry.text("harness")));
            if let Some(prompt) = prompt_files.template_for(&entry)
                && !reviewers.prompts.contains(&prompt)
            {
                if !reviewers.prompts.is_empty() {
                    entry.warn(
                        "prompt",
                        "the reviewers' prompts are joined",
                        "they are one seat's chain, and a seat has one prompt",
                    );
                }
                reviewers.prompts.push(prompt);
            }
        }
        reviewers
    }

    fn append(&mut self, others: &Self) {
        self.models.extend_from_slice(&others.models);
        for prompt in &others.prompts {
            if !self.prompts.contains(prompt) {
                self.prompts.push(prompt.clone());
            }
        }
    }

    /// The value of a `review` key, which is null if there are no reviewers.
    fn to_review(&self) -> Value {
        if self.models.is_empty() {
            return Value::Null;
        }
        json!({
            "candidates": [model_chain(self.models.clone())],
            "prompt": join_paragraphs(self.prompts.clone()),
        })
    }
}
