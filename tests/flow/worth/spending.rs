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

const THREE_CALLS: &str = "
defaults: { agent: codex }
phases:
  a: { prompt: x }
  b: { prompt: x, needs: a }
  c: { prompt: x, needs: b }
";

#[test]
fn a_budget_of_tokens_stops_the_run_and_counts_across_resumes() {
    let project = with_codex();
    project.workflow(&format!("{THREE_CALLS}budget: {{ tokens: 2200 }}"));
    project
        .flow(&["run"])
        .exits(4)
        .says("budget of 2200 tokens (2200 used)")
        .says("--budget-tokens 4400")
        .omits("warning");
    project.flow(&["resume"]).exits(4);
    let resume = ["resume", "--budget-tokens", "2201", "--json"];
    assert_eq!(project.flow(&resume).exits(0).json()["calls"], 3);
}

#[test]
fn a_run_says_that_its_dollars_cannot_see_a_harness_without_prices() {
    let warning = "`budget.usd` cannot see what codex spends";
    let project = with_codex();
    project.workflow(THREE_CALLS);
    project.flow(&["run"]).exits(0).omits(warning);
    let run = ["run", "--budget-usd", "5"];
    project.flow(&run).exits(0).says(warning);
    let dry_run = ["run", "--budget-usd", "5", "--dry-run"];
    project.flow(&dry_run).exits(0).says(warning);

    let prices = "harnesses: { codex: { prices: { input: 1, output: 1 } } }";
    project.workflow(&format!("{THREE_CALLS}{prices}"));
    project.flow(&run).exits(0).omits(warning);
}

#[test]
fn a_resume_that_adds_a_budget_warns_of_a_reviewer_that_tells_no_tokens() {
    let project = with_codex();
    project.agent("judge", APPROVE);
    project.workflow("phases: { a: { agent: auto, prompt: x, review: { candidates: [judge] } } }");
    project.flow(&["run", "--budget-calls", "1"]).exits(4);
    project
        .flow(&["resume", "--budget-calls", "9", "--budget-tokens", "9000"])
        .exits(0)
        .says("`budget.tokens` cannot see what judge uses")
        .omits("what codex");
}

#[test]
fn a_phases_own_dollars_and_an_agent_that_only_the_run_can_tell_are_warned_of_once() {
    let warning = "warning: `budget.usd` cannot see what codex spends";
    let project = with_codex();
    project.workflow("phases: { a: { agent: codex, prompt: x, budget: { usd: 1 } } }");
    project.flow(&["run", "--dry-run"]).exits(0).says(warning);
    assert_eq!(
        project
            .flow(&["run"])
            .exits(0)
            .stderr
            .matches(warning)
            .count(),
        1
    );

    let workflow = "
phases:
  pick: { run: echo codex }
  a: { needs: pick, for_each: [1, 2], agent: '{{phases.pick.output}}', prompt: x }
";
    project.workflow(workflow);
    let run = project.flow(&["run", "--budget-usd", "5"]).exits(0);
    assert_eq!(run.stderr.matches(warning).count(), 1, "{}", run.stderr);
}
