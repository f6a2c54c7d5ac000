//! Prices, and the budgets that depend on what a harness reports.

use crate::support::*;

/// A stand-in for codex, each of whose calls reads 1,000 tokens, 800 of them from the cache, and
/// writes 100.
fn with_codex() -> Project {
    let project = Project::new();
    project.program(
        "codex",
        r#"echo '{"type":"item.completed","item":{"type":"agent_message","text":"Done."}}'
echo '{"type":"turn.completed","usage":{"input_tokens":1000,"cached_input_tokens":800,"output_tokens":100}}'"#,
    );
    project
}

#[test]
fn cached_input_has_its_own_price_where_one_is_given() {
    let workflow = r#"
harnesses:
  codex:
    prices:
      input: 1000
      cached_input: 100
      output: 5000
      plain: { input: 1000, output: 5000 }
phases:
  cached: { agent: codex, prompt: x }
  plain: { agent: "codex:plain", prompt: x }
"#;
    let run = with_codex().run(workflow, 0);
    // $0.20 for 200 new tokens, $0.08 for 800 cached ones, and $0.50 for the output.
    assert_eq!(run["phases"]["cached"]["cost_usd"], 0.78);
    assert_eq!(run["phases"]["plain"]["cost_usd"], 1.5);
}
