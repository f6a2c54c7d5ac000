//! Adds what flags override to the settings that a dry run lists.

use super::StartRequest;
use crate::base::text;
use crate::language::compile::CHECK_INPUT;
use crate::language::plan::Setting;

/// `from_files`, with each setting that the request overrides taken from there instead.
pub fn with_flags(from_files: &[Setting], request: &StartRequest) -> Vec<Setting> {
    let budget = request.spending.budget;
    let check = request.inputs.iter().find(|(name, _)| name == CHECK_INPUT);
    let land = &request.land_flags;
    let true_if = |is_given: bool| is_given.then(|| "true".to_owned());
    let flags = [
        ("check", "the command line", check.map(|(_, it)| it.clone())),
        ("workspace.setup", "--setup", request.setup.clone()),
        ("workspace.base", "--base", request.base.name.clone()),
        (
            "workspace.include_uncommitted",
            "--include-uncommitted",
            true_if(request.base.includes_uncommitted),
        ),
        ("land.via", "--land", request.land.map(|it| it.to_string())),
        (
            "land.history",
            "--history",
            land.history.map(|it| it.to_string()),
        ),
        ("land.branch", "--branch", land.branch.clone()),
        ("land.follow", "--follow-pr", true_if(land.follows)),
        ("land.draft", "--draft", true_if(land.is_draft)),
        ("budget.usd", "--budget-usd", budget.usd.map(text::dollars)),
        (
            "budget.calls",
            "--budget-calls",
            budget.calls.map(|calls| calls.to_string()),
        ),
        (
            "budget.time",
            "--budget-time",
            budget.time.map(text::duration),
        ),
        (
            "budget.tokens",
            "--budget-tokens",
            budget.tokens.map(|tokens| tokens.to_string()),
        ),
    ];
    let mut settings = from_files.to_vec();
    let mut set = |key: String, flag: &str, value: String| {
        settings.retain(|setting| setting.key != key);
        let source = flag.to_owned();
        settings.push(Setting { key, value, source });
    };
    for (key, flag, value) in flags {
        if let Some(value) = value {
            set(key.to_owned(), flag, value);
        }
    }
    if !request.allow.is_empty() {
        set("allow".to_owned(), "--allow", request.allow.join(", "));
    }
    for (name, models) in &request.agents {
        set(format!("agents.{name}"), "--agent", models.clone());
    }
    settings
}
