//! Budgets, the machine's caps, and cool-downs.

use crate::helpers::{append_config, flow_with_env};
use crate::support::*;

const ONE_AGENT: &str = r#"
phases:
  a:
    agent: bot
    prompt: x
"#;

/// Sets the machine's caps. The config is replaced in one step, since a live run may be reading it.
fn set_caps(project: &Project, concurrency: &str) {
    let path = project.state.join("config.yaml");
    let config = std::fs::read_to_string(&path).unwrap();
    let other_keys = config.split("\nconcurrency:").next().unwrap();
    let draft = path.with_extension("new");
    std::fs::write(&draft, format!("{other_keys}{concurrency}")).unwrap();
    std::fs::rename(draft, path).unwrap();
}

#[test]
fn a_budget_stops_the_run_and_a_larger_one_lets_it_go_on() {
    let project = Project::new();
    project.agent("bot", "note calls; echo ok");
    let workflow = r#"
budget:
  calls: 2
phases:
  a:
    for_each: [1, 2, 3, 4]
    agent: bot
    prompt: x
"#;
    let run = project.run(workflow, 4);
    assert_has(&run["reason"], "--budget-calls");
    project.flow(&["view"]).says("needs at least 4 agent calls");
    project.flow(&["resume"]).exits(4);
    assert_eq!(project.lines("calls").len(), 2);
    let resumed = project
        .flow(&["resume", "--budget-calls", "4", "--json"])
        .exits(0)
        .json();
    assert_eq!(resumed["calls"], 4);
}

#[test]
fn prices_fill_in_costs_and_dollars_are_counted_across_resumes() {
    let project = Project::new();
    project.program(
        "codex",
        &format!("cat {ROOT}/tests/transcripts/codex/text.stdout"),
    );
    let workflow = r#"
harnesses:
  codex:
    prices:
      input: 1
      output: 1
      big:
        input: 8000
        output: 10000
budget:
  usd: 1.5
defaults:
  agent: 'codex:big'
phases:
  a:
    prompt: x
  b:
    needs: a
    prompt: x
  c:
    needs: b
    prompt: x
"#;
    let run = project.run(workflow, 4);
    assert_eq!(run["cost_usd"], 2.0);
    assert_eq!(statuses(&run), "a=succeeded b=succeeded c=pending");
    project.flow(&["resume", "--budget-usd", "2"]).exits(4);
    project.flow(&["resume", "--budget-usd", "5"]).exits(0);
}

#[test]
fn a_time_budget_lets_the_call_in_flight_finish() {
    let workflow = r#"
budget:
  time: 500ms
phases:
  slow:
    run: await never
    timeout: 1s
    allow_failure: true
  next:
    needs: slow
    run: 'true'
"#;
    let project = Project::new();
    assert_eq!(
        statuses(&project.run(workflow, 4)),
        "slow=failed next=pending"
    );
    project.flow(&["resume", "--budget-time", "1h"]).exits(0);
}

#[test]
fn eight_runs_some_killed_never_pass_the_machines_cap_and_none_starves() {
    let project = Project::without_git();
    // Three folders are three places. A fourth agent at once would find none free.
    let work = r#"for place in 1 2 3 none; do mkdir $NOTES/place-$place 2>/dev/null && break; done
        note places $place; await go; sleep 0.05; rmdir $NOTES/place-$place; echo ok"#;
    let workflow = r#"
phases:
  a:
    for_each: [1, 2, 3, 4]
    agent: bot
    prompt: x
"#;
    project.agent("bot", work).workflow(workflow);
    let caps = r#"
concurrency:
  total: 3
"#;
    set_caps(&project, caps);
    let mut runs: Vec<_> = (0..8).map(|_| project.spawn(&["run"])).collect();
    project.await_lines("places", 3);
    let mut random = fastrand::Rng::with_seed(3);
    for calls in [3, 7, 11] {
        project.await_lines("places", calls);
        runs.swap_remove(random.usize(..runs.len()))
            .signal(libc::SIGKILL);
        project.sign("go");
    }
    let said: String = runs
        .into_iter()
        .map(|running| running.finish().exits(0).all())
        .collect();
    assert_has(said, "waiting for this machine's cap on agents, 3 in all");
    assert!(!project.lines("places").contains(&"none".to_owned()));
}

#[test]
fn a_killed_holder_frees_its_slot_and_a_changed_cap_applies_at_once() {
    let project = Project::without_git();
    let workflow = r#"
phases:
  a:
    for_each: [1, 2, 3]
    agent: bot
    prompt: x
"#;
    project
        .agent("bot", "note in $PPID; await never")
        .workflow(workflow);
    let caps = r#"
concurrency:
  total: 1
"#;
    set_caps(&project, caps);
    let first = project.spawn(&["run"]);
    project.await_lines("in", 1);
    first.signal(libc::SIGKILL);
    let workflow = r#"
phases:
  a:
    agent: bot
    prompt: x
  b:
    agent: bot
    prompt: x
"#;
    project.workflow(workflow);
    let second = project.spawn(&["run"]);
    wait_until("the second run to queue", || {
        project.flow(&["view"]).all().contains("this machine's cap")
    });
    assert_eq!(project.lines("in").len(), 1);
    assert_eq!(statuses(&project.view()), "a=queued b=queued");
    signal(project.lines("in")[0].parse().unwrap(), libc::SIGKILL);
    project.await_lines("in", 2);
    let caps = r#"
concurrency:
  total: 2
"#;
    set_caps(&project, caps);
    project.await_lines("in", 3);
    second.signal(libc::SIGTERM).exits(4);
}

#[test]
fn a_full_harness_holds_up_no_other() {
    let project = Project::without_git();
    project
        .agent("slow", "note in; await go; echo ok")
        .agent("quick", "note go; echo ok");
    let caps = r#"
concurrency:
  total: 2
  per_harness:
    slow: 1
"#;
    set_caps(&project, caps);
    let workflow = r#"
concurrency:
  total: 2
phases:
  a:
    for_each: [1, 2, 3]
    agent: slow
    prompt: x
  wait:
    run: await in
  b:
    needs: wait
    agent: quick
    prompt: x
"#;
    project.run(workflow, 0);
}

#[test]
fn an_agent_that_runs_flow_lends_it_its_slot() {
    let project = Project::without_git();
    project
        .agent("outer", &format!("{FLOW} run inner.yaml"))
        .agent("bot", "mkdir $NOTES/alone && rmdir $NOTES/alone && echo ok");
    let caps = r#"
concurrency:
  total: 1
"#;
    set_caps(&project, caps);
    let called = r#"
phases:
  a:
    for_each: [1, 2, 3]
    agent: bot
    prompt: x
"#;
    project.write("inner.yaml", called);
    let workflow = r#"
phases:
  a:
    for_each: [1, 2]
    agent: outer
    prompt: x
"#;
    project.run(workflow, 0);
}

#[test]
fn one_call_finds_a_limit_and_every_run_then_skips_that_harness() {
    let project = Project::new();
    let script = "note limited
        echo 'You have hit your usage limit. Try again in 2 days 17 hours.' >&2
        exit 1";
    project.agent("bot", script);
    project.agent("spare", "echo ok");
    let workflow = r#"
concurrency:
  per_harness:
    bot: 1
phases:
  a:
    for_each: [1, 2, 3]
    agent: [bot, spare]
    prompt: x
"#;
    project.run(workflow, 0);
    project
        .flow(&["run"])
        .exits(0)
        .says("spare took over from bot (quota)");
    let run = project.run(ONE_AGENT, 1);
    assert_has(&run["phases"]["a"]["error"], "cooling down until");
    assert_eq!(project.lines("limited").len(), 1);
    project.flow(&["doctor"]).says("cooling down until");
    project.flow(&["doctor", "--reset", "bot"]).exits(0);
    project.agent("bot", "echo ok").run(ONE_AGENT, 0);
}

#[test]
fn a_limit_that_names_a_model_leaves_the_others_alone_and_auto_moves_on() {
    let project = Project::new();
    project.agent(
        "bot",
        "[ $FLOW_MODEL = bot:small ] || {
          echo \"You've hit your usage limit for big. Try again later.\" >&2
          exit 1
        }
        echo small",
    );
    let workflow = r#"
phases:
  a:
    agent: ['bot:big', 'bot:small']
    prompt: x
"#;
    let run = project.run(workflow, 0);
    assert_eq!(run["phases"]["a"]["output"], "small");
    project.agent("spare", "echo spare");
    append_config(&project, "auto: [bot, spare]");
    let workflow = r#"
phases:
  a:
    prompt: x
  b:
    needs: a
    prompt: x
"#;
    let run = project.run(workflow, 0);
    assert_eq!(run["calls"], 3);
}

#[test]
fn a_chain_that_is_cooling_down_waits_for_its_reset() {
    let project = Project::new();
    let event = |status: &str, reset: i64| {
        format!(
            r#"echo '{{"type":"rate_limit_event","rate_limit_info":{{"status":"{status}","overageStatus":"rejected","resetsAt":{reset}}}}}'"#
        )
    };
    let in_an_hour = jiff::Timestamp::now().as_second() + 3600;
    let healthy = format!(
        "{}; cat {ROOT}/tests/transcripts/claude/text.stdout",
        event("allowed", in_an_hour)
    );
    let limited = event("rejected", in_an_hour);
    let script = format!(
        "if [ -e $NOTES/limited ]; then {healthy}; else note limited; {limited}; exit 1; fi"
    );
    project.program("claude", &script);
    let workflow = r#"
phases:
  a:
    agent: claude
    prompt: x
"#;
    project
        .workflow(workflow)
        .flow(&["run", "--wait-for-reset", "30m"])
        .exits(1)
        .says("quota");
    let waiting = project.spawn(&["run"]);
    wait_until("the run to wait", || {
        project
            .flow(&["view"])
            .all()
            .contains("waiting for claude to reset")
    });
    project.flow(&["doctor", "--reset", "claude"]).exits(0);
    waiting.finish().exits(0);
    project.flow(&["doctor"]).omits("cooling down");
}

/// A project whose agent `limited` is out of quota for an hour.
fn with_a_limited_reviewer() -> Project {
    let project = Project::new();
    project
        .agent(
            "limited",
            "echo 'usage limit reached, reset in 1 hour' >&2; exit 1",
        )
        .agent("yes-man", APPROVE)
        .agent("crasher", "exit 1");
    project
}

#[test]
fn a_seat_does_not_wait_for_a_reset_once_the_others_have_approved() {
    let project = with_a_limited_reviewer();
    let workflow = r#"
phases:
  r:
    review:
      subject: x
      candidates: [limited, yes-man, yes-man]
"#;
    project.run(workflow, 0);
}

#[test]
fn a_seat_does_not_wait_for_a_reset_once_the_quorum_is_out_of_reach() {
    let project = with_a_limited_reviewer();
    let workflow = r#"
phases:
  a:
    agent: yes-man
    prompt: x
    review:
      candidates: [limited, crasher]
"#;
    for when in ["on finding the limit", "during the cool-down"] {
        let run = project.run(workflow, 1);
        assert_eq!(
            run["phases"]["a"]["review"]["verdict"], "inconclusive",
            "{when}"
        );
        assert_eq!(run["phases"]["a"]["rounds"], 1, "{when}");
    }
}

#[test]
fn a_limit_that_opencode_only_logs_ends_the_call() {
    let project = Project::new();
    let script =
        "echo 'ERROR error=\"Weekly usage limit reached. It will reset in 5 days 10 hours\"' >&2
        await never";
    project.program("opencode", script);
    let workflow = r#"
phases:
  a:
    agent: opencode
    prompt: x
"#;
    let run = project.run(workflow, 1);
    assert_has(&run["phases"]["a"]["error"], "quota: usage limit reached");
}

#[test]
fn a_reconnect_followed_by_a_completed_turn_is_a_success() {
    let project = Project::new();
    let error = r#"{"type":"error","message":"Reconnecting... 1/5 (stream disconnected)"}"#;
    project.program(
        "codex",
        &format!("echo '{error}'; cat {ROOT}/tests/transcripts/codex/text.stdout"),
    );
    let workflow = r#"
phases:
  a:
    prompt: x
"#;
    let run = project.run(workflow, 0);
    assert_eq!(run["calls"], 1);
}

#[test]
fn copies_that_contend_for_their_database_all_finish() {
    let project = Project::without_git();
    let script = "mkdir $NOTES/db 2>/dev/null || { echo 'database is locked' >&2; exit 1; }
        sleep 0.2
        rmdir $NOTES/db
        echo ok";
    project.agent("bot", script);
    let caps = r#"
concurrency:
  total: 8
"#;
    set_caps(&project, caps);
    let workflow = r#"
phases:
  a:
    for_each: 'lists.range(8)'
    agent: bot
    prompt: x
"#;
    project.run(workflow, 0);
}

/// A project whose claude is logged out, and notes `asked` when it is given a prompt.
fn with_logged_out_claude() -> Project {
    let project = Project::new();
    let script = format!(
        "case $1 in
          --version) echo 2.1.358 ;;
          auth) echo 'Not logged in'; exit 1 ;;
          *) note asked; cat {ROOT}/tests/transcripts/claude/text.stdout ;;
        esac"
    );
    let workflow = r#"
phases:
  a:
    prompt: x
"#;
    project.program("claude", &script).workflow(workflow);
    project
}

#[test]
fn doctor_shows_the_version_and_the_login_without_asking_the_model() {
    let project = with_logged_out_claude();
    project
        .flow(&["doctor"])
        .exits(0)
        .says("2.1.358")
        .says("not logged in");
    assert_eq!(project.note("asked"), "");
}

#[test]
fn doctor_and_a_run_name_the_key_that_is_in_use_but_not_its_value() {
    let project = with_logged_out_claude();
    for command in ["doctor", "run"] {
        flow_with_env(&project, "ANTHROPIC_API_KEY", "sk-private", &[command])
            .says("ANTHROPIC_API_KEY")
            .omits("sk-private");
    }
}

#[test]
fn a_probe_asks_each_model_once_side_by_side_before_anything_runs() {
    let project = Project::new();
    let script = "note asked $FLOW_MODEL
        until [ $(wc -l < $NOTES/asked) -ge 2 ]; do sleep 0.02; done
        [ $FLOW_MODEL != bot:bad ] && echo OK";
    project.agent("bot", script);
    let workflow = r#"
phases:
  first:
    run: note ran
  a:
    agent: 'bot:good'
    prompt: x
  b:
    agent: 'bot:good:high'
    prompt: x
  c:
    agent: 'bot:bad'
    prompt: x
"#;
    project.workflow(workflow);
    project
        .flow(&["run", "--probe"])
        .exits(2)
        .says("bot:good answers")
        .says("`c` cannot run");
    assert_eq!(project.lines("asked").len(), 2);
    assert_eq!(project.note("ran"), "");
    project
        .flow(&["doctor", "--probe"])
        .exits(0)
        .says("probe: ok");
}

#[test]
fn a_limit_that_resets_at_once_and_comes_straight_back_is_given_up_on() {
    let project = Project::new();
    project.agent("bot", "echo 'usage limit, try again in 1ms' >&2; exit 1");
    let workflow = format!(
        r#"
budget:
  calls: 25
{ONE_AGENT}
"#
    );
    let run = project.run(&workflow, 1);
    assert_eq!(run["calls"], 10);
}

#[test]
fn asking_again_for_a_verdict_neither_changes_model_nor_waits() {
    let project = Project::new();
    project.agent(
        "vague",
        "case $prompt in
          *'object alone'*) echo 'usage limit, try again in 1 hour' >&2; exit 1 ;;
          *) echo hmm ;;
        esac",
    );
    project.agent("yes-man", APPROVE);
    append_config(&project, "auto: [vague, yes-man]");
    let workflow = r#"
phases:
  r:
    review:
      subject: x
      candidates: [auto, auto]
      cross_lineage: true
"#;
    let run = project.run(workflow, 1);
    assert_eq!(run["phases"]["r"]["review"]["approvals"], 1);
    assert_eq!(run["calls"], 3);
}

#[test]
fn agents_that_each_run_flow_on_the_others_harness_both_finish() {
    let project = Project::without_git();
    for (own, other) in [("x", "y"), ("y", "x")] {
        let script = format!(
            "[ $FLOW_PHASE = inner ] || {{ note {own}; await {other}; {FLOW} run {other}.yaml; }}
            echo ok"
        );
        project.agent(own, &script);
        let workflow = format!(
            r#"
phases:
  inner:
    agent: {own}
    prompt: x
"#
        );
        project.write(&format!("{own}.yaml"), workflow);
    }
    let caps = r#"
concurrency:
  total: 2
  per_harness:
    x: 1
    y: 1
"#;
    set_caps(&project, caps);
    let workflow = r#"
phases:
  a:
    agent: x
    prompt: x
  b:
    agent: y
    prompt: x
"#;
    project.run(workflow, 0);
}

/// A pi whose provider `spent`, which is also its default, is out of quota.
fn with_one_provider_spent() -> Project {
    let project = Project::new();
    let script = format!(
        r#"case "$*" in
          *fresh/*) cat {ROOT}/tests/transcripts/pi/text.stdout ;;
          *) note limited
             echo 'You have hit your usage limit. Try again in 2 days.' >&2
             exit 1 ;;
        esac"#
    );
    project.program("pi", &script);
    project
}

#[test]
fn a_limit_on_one_provider_cools_down_its_models_and_no_others() {
    let project = with_one_provider_spent();
    let workflow = r#"
phases:
  a:
    agent: ['pi:spent/big', 'pi:spent/small', 'pi:fresh/big']
    prompt: x
"#;
    project.run(workflow, 0);
    assert_eq!(project.lines("limited").len(), 1);
    project.flow(&["doctor"]).says("spent/* is cooling down");
}

#[test]
fn a_limit_on_a_default_model_leaves_named_providers_alone() {
    let project = with_one_provider_spent();
    let workflow = r#"
phases:
  a:
    agent: [pi, 'pi:fresh/big']
    prompt: x
"#;
    project.run(workflow, 0);
    project.flow(&["run"]).exits(0);
    assert_eq!(project.lines("limited").len(), 1);
}

#[test]
fn a_resume_gives_a_phase_its_own_budget_again() {
    let project = Project::new();
    let workflow = "
phases:
  fix:
    agent: claude
    prompt: Fix it.
    check: '[ $FLOW_ROUND = 3 ]'
    budget: { usd: 1 }
";
    project.write("mock.yaml", "replies: [{ cost_usd: 0.6 }]");
    project.workflow(workflow);
    project
        .flow(&["run", "--dry-run", "--mock", "mock.yaml"])
        .says("budget: $1.00");
    let failed = project.flow(&["run", "--mock", "mock.yaml"]).exits(1);
    failed.says("`fix` reached its `budget` of $1.00 ($1.20 spent)");
    let run = project.flow(&["resume", "--json"]).exits(0).json();
    assert_eq!(run["calls"], 3);
}
