//! Budgets, the machine's caps, and cool-downs.

use serde_json::json;

use crate::support::*;

const ASK: &str = "phases: {a: {agent: bot, prompt: x}}";
const THREE: &str = "defaults: {agent: bot}\nphases: {a: {prompt: x}, b: {needs: a, prompt: x}, c: {needs: b, prompt: x}}";

fn configure(project: &Project, line: &str) {
    let path = project.state.join("config.yaml");
    let kept = std::fs::read_to_string(&path)
        .unwrap()
        .lines()
        .filter(|old| !old.starts_with("concurrency"))
        .collect::<Vec<_>>()
        .join("\n");
    std::fs::write(path.with_extension("new"), format!("{kept}\n{line}\n")).unwrap();
    std::fs::rename(path.with_extension("new"), path).unwrap();
}

#[test]
fn a_budget_stops_the_run_and_a_larger_one_lets_it_go_on() {
    let project = Project::new();
    project.agent("bot", "note calls; echo ok");
    let run = project.run(
        "budget: {calls: 2}\nphases: {a: {for_each: [1, 2, 3, 4], agent: bot, prompt: x}}",
        4,
    );
    assert_has(&run["reason"], "--budget-calls");
    project.flow(&["view"]).says("needs at least 4 agent calls");
    project.flow(&["resume"]).exits(4);
    assert_eq!(project.lines("calls").len(), 2);
    assert_eq!(
        project
            .flow(&["resume", "--budget-calls", "4", "--json"])
            .exits(0)
            .json()["calls"],
        4
    );
}

#[test]
fn prices_fill_in_costs_and_dollars_are_counted_across_resumes() {
    let project = Project::new();
    project.program(
        "codex",
        &format!("cat {ROOT}/tests/transcripts/codex/text.stdout"),
    );
    let prices =
        "harnesses: {codex: {prices: {input: 1, output: 1, big: {input: 8000, output: 10000}}}}";
    let run = project.run(
        &format!(
            "{prices}\nbudget: {{usd: 1.5}}\n{}",
            THREE.replace("bot", "'codex:big'")
        ),
        4,
    );
    assert_eq!(
        (&run["cost_usd"], statuses(&run)),
        (&json!(2.0), "a=succeeded b=succeeded c=pending".to_owned())
    );
    project.flow(&["resume", "--budget-usd", "2"]).exits(4);
    project.flow(&["resume", "--budget-usd", "5"]).exits(0);
}

#[test]
fn a_time_budget_lets_the_call_in_flight_finish() {
    let yaml = "budget: {time: 500ms}\nphases: {slow: {run: await never, timeout: 1s, allow_failure: true}, next: {needs: slow, run: 'true'}}";
    let project = Project::new();
    assert_eq!(statuses(&project.run(yaml, 4)), "slow=failed next=pending");
    project.flow(&["resume", "--budget-time", "1h"]).exits(0);
}

#[test]
fn eight_runs_some_killed_never_pass_the_machines_cap_and_none_starves() {
    let project = Project::without_git();
    // Three folders are three places. A fourth agent at once would find none free.
    let work = r#"for place in 1 2 3 none; do mkdir $NOTES/place-$place 2>/dev/null && break; done
        note places $place; await go; sleep 0.05; rmdir $NOTES/place-$place; echo ok"#;
    project
        .agent("bot", work)
        .workflow("phases: {a: {for_each: [1, 2, 3, 4], agent: bot, prompt: x}}");
    configure(&project, "concurrency: {total: 3}");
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
    project
        .agent("bot", "note in $PPID; await never")
        .workflow("phases: {a: {for_each: [1, 2, 3], agent: bot, prompt: x}}");
    configure(&project, "concurrency: {total: 1}");
    let first = project.spawn(&["run"]);
    project.await_lines("in", 1);
    first.signal(libc::SIGKILL);
    let second = project
        .workflow("phases: {a: {agent: bot, prompt: x}, b: {agent: bot, prompt: x}}")
        .spawn(&["run"]);
    wait_until("the second run to queue", || {
        project.flow(&["view"]).all().contains("this machine's cap")
    });
    assert_eq!(
        (project.lines("in").len(), statuses(&project.view())),
        (1, "a=queued b=queued".to_owned())
    );
    signal(project.lines("in")[0].parse().unwrap(), libc::SIGKILL);
    project.await_lines("in", 2);
    configure(&project, "concurrency: {total: 2}");
    project.await_lines("in", 3);
    second.signal(libc::SIGTERM).exits(4);
}

#[test]
fn a_full_harness_holds_up_no_other() {
    let project = Project::without_git();
    project
        .agent("slow", "note in; await go; echo ok")
        .agent("quick", "note go; echo ok");
    configure(&project, "concurrency: {total: 2, per_harness: {slow: 1}}");
    let phases = "{a: {for_each: [1, 2, 3], agent: slow, prompt: x}, wait: {run: await in}, b: {needs: wait, agent: quick, prompt: x}}";
    project.run(&format!("concurrency: {{total: 2}}\nphases: {phases}"), 0);
}

#[test]
fn an_agent_that_runs_flow_lends_it_its_slot() {
    let project = Project::without_git();
    project
        .agent("outer", &format!("{FLOW} run inner.yaml"))
        .agent("bot", "mkdir $NOTES/alone && rmdir $NOTES/alone && echo ok");
    configure(&project, "concurrency: {total: 1}");
    project.write(
        "inner.yaml",
        "phases: {a: {for_each: [1, 2, 3], agent: bot, prompt: x}}",
    );
    project.run(
        "phases: {a: {for_each: [1, 2], agent: outer, prompt: x}}",
        0,
    );
}

#[test]
fn one_call_finds_a_limit_and_every_run_then_skips_that_harness() {
    let project = Project::new();
    project
        .agent("bot", "note limited; echo 'You have hit your usage limit. Try again in 2 days 17 hours.' >&2; exit 1")
        .agent("spare", "echo ok");
    let yaml = "concurrency: {per_harness: {bot: 1}}\nphases: {a: {for_each: [1, 2, 3], agent: [bot, spare], prompt: x}}";
    project.run(yaml, 0);
    project
        .flow(&["run"])
        .exits(0)
        .says("spare took over from bot (quota)");
    assert_has(
        &project.run(ASK, 1)["phases"]["a"]["error"],
        "cooling down until",
    );
    assert_eq!(project.lines("limited").len(), 1);
    project.flow(&["doctor"]).says("cooling down until");
    project.flow(&["doctor", "--reset", "bot"]).exits(0);
    project.agent("bot", "echo ok").run(ASK, 0);
}

#[test]
fn a_limit_that_names_a_model_leaves_the_others_alone_and_auto_moves_on() {
    let project = Project::new();
    project.agent("bot", "[ $FLOW_MODEL = bot:small ] || { echo \"You've hit your usage limit for big. Try again later.\" >&2; exit 1; }; echo small");
    assert_eq!(
        project.run(
            "phases: {a: {agent: ['bot:big', 'bot:small'], prompt: x}}",
            0
        )["phases"]["a"]["output"],
        "small"
    );
    configure(project.agent("spare", "echo spare"), "auto: [bot, spare]");
    assert_eq!(
        project.run("phases: {a: {prompt: x}, b: {needs: a, prompt: x}}", 0)["calls"],
        3
    );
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
    project.program(
        "claude",
        &format!(
            "if [ -e $NOTES/limited ]; then {healthy}; else note limited; {}; exit 1; fi",
            event("rejected", in_an_hour)
        ),
    );
    project
        .workflow("phases: {a: {agent: claude, prompt: x}}")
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

#[test]
fn a_seat_waits_only_while_its_answer_could_matter() {
    let project = Project::new();
    project
        .agent(
            "limited",
            "echo 'usage limit reached, reset in 1 hour' >&2; exit 1",
        )
        .agent("yes-man", APPROVE)
        .agent("crasher", "exit 1");
    project.run(
        "phases: {r: {review: {subject: x, candidates: [limited, yes-man, yes-man]}}}",
        0,
    );
    let run = project.run(
        "phases: {a: {agent: yes-man, prompt: x, review: {candidates: [limited, crasher]}}}",
        1,
    );
    assert_eq!(
        (
            &run["phases"]["a"]["review"]["verdict"],
            &run["phases"]["a"]["rounds"]
        ),
        (&json!("inconclusive"), &json!(1))
    );
}

#[test]
fn a_limit_that_opencode_only_logs_ends_the_call() {
    let project = Project::new();
    project.program(
        "opencode",
        "echo 'ERROR error=\"Weekly usage limit reached. It will reset in 5 days 10 hours\"' >&2; await never",
    );
    assert_has(
        &project.run("phases: {a: {agent: opencode, prompt: x}}", 1)["phases"]["a"]["error"],
        "quota: usage limit reached",
    );
}

#[test]
fn a_reconnect_followed_by_a_completed_turn_is_a_success() {
    let project = Project::new();
    let error = r#"{"type":"error","message":"Reconnecting... 1/5 (stream disconnected)"}"#;
    let run = project
        .program(
            "codex",
            &format!("echo '{error}'; cat {ROOT}/tests/transcripts/codex/text.stdout"),
        )
        .run("phases: {a: {prompt: x}}", 0);
    assert_eq!(run["calls"], 1);
}

#[test]
fn copies_that_contend_for_their_database_all_finish() {
    let project = Project::without_git();
    project.agent("bot", "mkdir $NOTES/db 2>/dev/null || { echo 'database is locked' >&2; exit 1; }; sleep 0.2; rmdir $NOTES/db; echo ok");
    configure(&project, "concurrency: {total: 8}");
    project.run(
        "phases: {a: {for_each: 'lists.range(8)', agent: bot, prompt: x}}",
        0,
    );
}

#[test]
fn doctor_and_a_run_say_which_login_is_in_use() {
    let project = Project::new();
    let script = format!(
        "case $1 in --version) echo 2.1.358;; auth) echo 'Not logged in'; exit 1;; *) note asked; cat {ROOT}/tests/transcripts/claude/text.stdout;; esac"
    );
    project
        .program("claude", &script)
        .workflow("phases: {a: {prompt: x}}");
    project
        .flow(&["doctor"])
        .exits(0)
        .says("2.1.358")
        .says("not logged in");
    assert_eq!(project.note("asked"), "");
    for command in ["doctor", "run"] {
        Running::start(
            project
                .command(FLOW)
                .arg(command)
                .env("ANTHROPIC_API_KEY", "sk-private"),
        )
        .finish()
        .says("ANTHROPIC_API_KEY")
        .omits("sk-private");
    }
}

#[test]
fn a_probe_asks_each_model_once_side_by_side_before_anything_runs() {
    let project = Project::new();
    project.agent("bot", "note asked $FLOW_MODEL; until [ $(wc -l < $NOTES/asked) -ge 2 ]; do sleep 0.02; done; [ $FLOW_MODEL != bot:bad ] && echo OK");
    project.workflow("phases: {first: {run: note ran}, a: {agent: 'bot:good', prompt: x}, b: {agent: 'bot:good:high', prompt: x}, c: {agent: 'bot:bad', prompt: x}}");
    project
        .flow(&["run", "--probe"])
        .exits(2)
        .says("bot:good answers")
        .says("`c` cannot run");
    assert_eq!(
        (project.lines("asked").len(), project.note("ran")),
        (2, String::new())
    );
    project
        .flow(&["doctor", "--probe"])
        .exits(0)
        .says("probe: ok");
}

#[test]
fn a_limit_that_resets_at_once_and_comes_straight_back_is_given_up_on() {
    let project = Project::new();
    project.agent("bot", "echo 'usage limit, try again in 1ms' >&2; exit 1");
    assert_eq!(
        project.run(&format!("budget: {{calls: 25}}\n{ASK}"), 1)["calls"],
        10
    );
}

#[test]
fn asking_again_for_a_verdict_neither_changes_model_nor_waits() {
    let project = Project::new();
    project.agent(
        "vague",
        "case $prompt in *'object alone'*) echo 'usage limit, try again in 1 hour' >&2; exit 1;; *) echo hmm;; esac",
    );
    configure(project.agent("yes-man", APPROVE), "auto: [vague, yes-man]");
    let run = project.run(
        "phases: {r: {review: {subject: x, candidates: [auto, auto], cross_lineage: true}}}",
        1,
    );
    assert_eq!(
        (&run["phases"]["r"]["review"]["approvals"], &run["calls"]),
        (&json!(1), &json!(3))
    );
}

#[test]
fn agents_that_each_run_flow_on_the_others_harness_both_finish() {
    let project = Project::without_git();
    for (own, other) in [("x", "y"), ("y", "x")] {
        project.agent(
            own,
            &format!("[ $FLOW_PHASE = inner ] || {{ note {own}; await {other}; {FLOW} run {other}.yaml; }}; echo ok"),
        );
        project.write(
            &format!("{own}.yaml"),
            format!("phases: {{inner: {{agent: {own}, prompt: x}}}}"),
        );
    }
    configure(
        &project,
        "concurrency: {total: 2, per_harness: {x: 1, y: 1}}",
    );
    project.run(
        "phases: {a: {agent: x, prompt: x}, b: {agent: y, prompt: x}}",
        0,
    );
}
