//! `oompa.json`, in each of its versions.

use std::path::Path;

use serde_json::{Value, json};

use super::oompa_prompts::Prompts;
use super::{Fields, chain};

const HARNESSES: [&str; 4] = ["claude", "codex", "gemini", "opencode"];

/// A model string with no known harness is a codex model.
fn model(written: &str, harness: Option<String>) -> String {
    let names_harness = HARNESSES.contains(&written.split(':').next().unwrap_or_default());
    if names_harness {
        written.to_owned()
    } else {
        format!("{}:{written}", harness.as_deref().unwrap_or("codex"))
            .trim_end_matches(':')
            .to_owned()
    }
}

#[derive(Clone, Default, PartialEq)]
struct Reviewers {
    models: Vec<String>,
    prompts: Vec<String>,
}

impl Reviewers {
    fn of(fields: &Fields, prompts: &Prompts) -> Self {
        let mut reviewers = Self::default();
        for entry in ["review_models", "review_model", "reviewer", "reviewers"]
            .iter()
            .flat_map(|key| fields.list(key))
        {
            let written = entry.as_text().unwrap_or_else(|| entry.required("model"));
            reviewers
                .models
                .push(model(&written, entry.text("harness")));
            let prompt = prompts
                .of(&entry)
                .filter(|prompt| !reviewers.prompts.contains(prompt));
            if prompt.is_some() && !reviewers.prompts.is_empty() {
                entry.warn(
                    "prompt",
                    "the reviewers' prompts are joined",
                    "they are one seat's chain, and a seat has one prompt",
                );
            }
            reviewers.prompts.extend(prompt);
        }
        reviewers
    }

    fn then(mut self, others: &Self) -> Self {
        self.models.extend(others.models.clone());
        self.prompts.extend(
            others
                .prompts
                .iter()
                .filter(|prompt| !self.prompts.contains(prompt))
                .cloned()
                .collect::<Vec<_>>(),
        );
        self
    }

    /// One seat, whose chain they are.
    fn review(&self) -> Value {
        let review = json!({ "candidates": [chain(self.models.clone())], "prompt": super::paragraphs(self.prompts.clone()) });
        if self.models.is_empty() {
            Value::Null
        } else {
            review
        }
    }
}

pub fn convert(config: &Fields, project: &Path) -> Value {
    let prompts = Prompts::new(config.at.source.dir(), project);
    let (shared, is_reviewed) = (
        Reviewers::of(config, &prompts),
        config.flag("needs_review").unwrap_or(true),
    );
    let (mut workers, mut panels, mut wait) =
        (Vec::new(), Vec::new(), config.number("max_wait_for_tasks"));
    for worker in config.list("workers") {
        let first_of = |keys: &[&str]| {
            keys.iter()
                .filter_map(|key| worker.number(key))
                .collect::<Vec<_>>()
                .first()
                .copied()
        };
        let turn_caps = ["max_working_resumes", "max_resumes", "max_cycles"];
        workers.push(json!({
            "agent": model(&worker.as_text().or_else(|| worker.text("model")).unwrap_or_default(), worker.text("harness")),
            "count": worker.number("count").filter(|count| *count != 1),
            "can_plan": worker.flag("can_plan").unwrap_or(true).then_some(true),
            "max_tasks": first_of(&["max_cycle", "runs", "iterations"]).unwrap_or(10),
            "max_resumes": turn_caps.iter().filter_map(|key| worker.number(key)).min(),
            "wait_between": worker.number("wait_between").map(|seconds| format!("{seconds}s")),
            "prompt": prompts.of(&worker),
        }));
        wait = wait.max(worker.number("max_wait_for_tasks"));
        let panel = Reviewers::of(&worker, &prompts).then(&shared);
        let is_reviewed = worker.flag("needs_review").unwrap_or(is_reviewed);
        if is_reviewed && panel.models.is_empty() {
            config.warn(
                "workers",
                "no reviewer is named, so work merges unreviewed",
                "add `review: {}` to the phase to have one",
            );
        }
        panels.push(if is_reviewed {
            panel
        } else {
            Reviewers::default()
        });
    }
    let common = panels
        .first()
        .filter(|first| panels.iter().all(|panel| panel == *first));
    if common.is_none() {
        workers
            .iter_mut()
            .zip(&panels)
            .for_each(|(worker, panel)| worker["review"] = panel.review());
    }
    let oldest_planner = || {
        config
            .text("plan_model")
            .map(|written| json!({ "agent": model(&written, None) }))
    };
    let planner = config.map("planner").map(|planner| {
        let agent = model(&planner.required("model"), planner.text("harness"));
        json!({ "agent": agent, "max_pending": planner.number("max_pending"), "prompt": prompts.of(&planner) })
    });
    json!({
        "phases": { "swarm": {
            "planner": planner.or_else(oldest_planner),
            "workers": workers,
            "queue": { "dir": "tasks", "wait": wait.map(|seconds| format!("{seconds}s")) },
            "review": common.map(Reviewers::review),
        } },
        "land": "merge",
    })
}
