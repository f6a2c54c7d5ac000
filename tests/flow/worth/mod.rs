//! What runs cost and were worth: prices, `flow report`, `flow stats` and `flow eval`.

mod evals;
mod findings;
mod landed;
mod report;
mod spending;
mod stats;

use crate::support::*;

/// Adds a harness that reports a cost of `usd` for each call, with 100 tokens in and 20 out. It
/// replies what `script` prints, and fails with the script's error if that fails.
pub fn priced_agent(project: &Project, name: &str, usd: f64, script: &str) {
    let result = format!(
        r#"{{"type":"result","subtype":"success","is_error":false,"result":"%s","total_cost_usd":{usd},"modelUsage":{{"m":{{"inputTokens":100,"outputTokens":20}}}}}}"#
    );
    let escape = r#"sed 's/\\/\\\\/g; s/"/\\"/g; s/$/\\n/' | tr -d '\n'"#;
    project.agent(
        name,
        &format!("reply=$({script}\n) || exit 1\nprintf '{result}\\n' \"$(printf '%s\\n' \"$reply\" | {escape})\""),
    );
    let path = project.state.join("config.yaml");
    let config = std::fs::read_to_string(&path).unwrap();
    let entry = format!("command: [{name}]");
    std::fs::write(
        path,
        config.replace(&entry, &format!("{entry}, format: claude")),
    )
    .unwrap();
}
