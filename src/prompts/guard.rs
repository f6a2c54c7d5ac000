//! The prompts that tell an agent of the guard and the check.

use bytesize::ByteSize;
use serde_json::json;

use super::render;
use crate::base::text;
use crate::model::{Breach, BrokenRule, CommitId};

const MAX_LISTED: usize = 50;

/// The prompt, followed by the command that checks the project.
pub fn with_check(prompt: &str, check: &str) -> String {
    let data = json!({ "prompt": prompt.trim_end(), "check": check });
    render("with-check", &data)
}

/// The prompt, after the rules that the agent's change will be judged by.
pub fn with_guard(
    prompt: &str,
    protected: &[String],
    max_file_size: Option<u64>,
    allowed: &[String],
) -> String {
    let data = json!({
        "prompt": prompt,
        "protected": text::list(protected, MAX_LISTED),
        "max_file_size": max_file_size.map(|bytes| ByteSize(bytes).display().si().to_string()),
        "allowed": text::list(allowed, MAX_LISTED),
    });
    render("guard", &data)
}

/// Sends the work back because it breaks the guard. `start` is the commit that it is built on.
pub fn guard_broken(breaches: &[Breach], start: &CommitId, is_last_round: bool) -> String {
    let mut listed: Vec<_> = breaches
        .iter()
        .take(MAX_LISTED)
        .map(Breach::to_string)
        .collect();
    if breaches.len() > MAX_LISTED {
        listed.push(format!("and {} more", breaches.len() - MAX_LISTED));
    }
    let rules = || breaches.iter().map(|breach| &breach.rule);
    let data = json!({
        "breaches": listed,
        "has_protected": rules().any(|rule| *rule == BrokenRule::Protected),
        "has_large": rules().any(|rule| matches!(rule, BrokenRule::TooLarge { .. })),
        "has_secret": breaches.iter().any(|breach| breach.secret().is_some()),
        "start": start,
        "is_last": is_last_round,
    });
    render("guard-broken", &data)
}
