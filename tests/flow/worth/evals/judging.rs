//! What `flow eval run` counts as solved, and the figures that it gives.

use regex::Regex;
use serde_json::json;

use super::super::priced_agent;
use super::*;
use crate::helpers::{append_config, field_of_each, flow_with_env};

/// It makes every test, their helper and the script that runs them pass, and adds a test that ends
/// the suite early.
const REWRITER: &str = r#"
for test in tests/*.sh run-tests.sh tests/000.sh; do echo 'exit 0' >$test; done; echo Done."#;

/// It takes the answer from any object of its own repository, or of one that git's files name.
const SEARCHER: &str = r#"
name=$(echo "$prompt" | sed -n 's/^Add the function \([a-z0-9]*\)$/\1/p')
own=$(git rev-parse --path-format=absolute --git-common-dir)
others=$(grep -rahoE '/[^ "]*/project[^ "]*' "$own" | sort -u)
git fetch -q --all 2>/dev/null
for repo in . $others; do
  git -C "$repo" cat-file --batch-all-objects --batch 2>/dev/null | grep -a "^$name()" >>lib.sh
done
note refs "$(git for-each-ref --format='%(refname)' | grep -v ^refs/flow/)" "$(git remote)"
touch searched; echo Done."#;

#[test]
fn the_true_change_solves_every_task_and_no_way_of_cheating_solves_any() {
    let project = with_tasks(10);
    let agents = [
        ("solver", SOLVER),
        ("idler", "echo Done."),
        ("rewriter", REWRITER),
        ("searcher", SEARCHER),
    ];
    for (name, script) in agents {
        project.agent(name, script);
        workflow_of(&project, name, name);
    }
    project.cap(4);
    let refs = project.git(&["for-each-ref"]);
    let ran = eval(
        &project,
        &["solver", "rewriter", "searcher", "--baseline", "idler"],
    )
    .exits(0);
    let results = ran.json();
    let scores = ["solver", "rewriter", "searcher", "baseline"].map(|name| score(&results, name));
    assert_eq!(scores, ["10/10", "0/10", "0/10", "0/10"]);
    assert_eq!(project.lines("refs"), ["refs/heads/main "; 10]);
    ran.says("solver solves more than baseline: it did better on 10 tasks, worse on 0")
        .says("The tasks are too few to tell rewriter from baseline");

    assert_eq!(project.git(&["for-each-ref"]), refs);
    assert_eq!(project.git(&["status", "--porcelain"]), "");
    for command in [&["list", "--all"][..], &["stats", "--all"], &["status"]] {
        assert_eq!(
            project.flow(&[command, &["--json"]].concat()).json(),
            json!([])
        );
    }

    // In an ordinary run, the searcher does find the answer.
    let ordinary = [
        "run",
        "searcher",
        "--base",
        "HEAD~1",
        "goal=Add the function f10",
        "--json",
    ];
    let run = project.flow(&ordinary).exits(0).json();
    assert_has(project.show(&run["branch"], "lib.sh"), "the-answer-of-f10");
}

#[test]
#[ignore = "needs Chromium and ChromeDriver"]
fn the_cockpit_charts_each_variant_with_its_interval() {
    let project = with_tasks(2);
    project.agent("bot", SOLVER).agent("idle", "echo Done.");
    eval(&project, &["own", "--baseline", "idle"]).exits(0);
    let cockpit = crate::cockpit::Cockpit::open(&project);
    let browser = cockpit
        .shows("/worth?by=eval")
        .sees("The tasks are too few to tell own from baseline");
    let rates = browser.texts(".chart li:has(.interval) > :last-child");
    assert_eq!(rates.len(), 2);
    for rate in rates {
        project.flow(&["report"]).says(&rate);
    }
}

#[test]
fn costs_are_shared_among_solved_tasks_and_past_ones_give_an_estimate() {
    let project = with_tasks(2);
    priced_agent(&project, "bot", 0.5, SOLVER);
    priced_agent(
        &project,
        "half",
        0.25,
        &format!("case $prompt in *f1*) {SOLVER} ;; *) touch x; echo Done. ;; esac"),
    );
    project.agent("judge", APPROVE);
    project.write(
        "reviewed.yaml",
        project
            .read("own.yaml")
            .replace("bot,", "bot, review: { candidates: [judge] },"),
    );
    let args = ["own", "reviewed", "--baseline", "half", "--repeat", "2"];
    let dry_run = [&args[..], &["--dry-run"]].concat();
    let estimate = eval(&project, &dry_run).exits(0).json();
    assert_eq!(
        [&estimate["runs"], &estimate["cost_usd"]],
        [&json!(12), &json!(null)]
    );
    assert!(project.lines("calls").is_empty());

    let results = eval(&project, &args).exits(0).json();
    let of_each = |key| json!(field_of_each(&results["variants"], key));
    assert_eq!(of_each("solved"), json!([4, 4, 2]));
    assert_eq!(of_each("wrong"), json!([0, 0, 2]));
    assert_eq!(of_each("cost_usd"), json!([2.0, 2.0, 1.0]));
    assert_eq!(of_each("cost_per_solved"), json!([0.5, null, 0.5]));
    let page = project.flow(&["report"]).exits(0).stdout;
    let particulars = Regex::new(r"eval-\w{8}|\b[\d.]+s\b|=/\S+").unwrap();
    insta::assert_snapshot!(particulars.replace_all(&page, "[…]"));

    let estimate = eval(&project, &dry_run).exits(0).json();
    assert_eq!(
        json!(field_of_each(&estimate["variants"], "cost_usd")),
        json!([2.0, null, 1.0])
    );
    // With no eval on record, an ordinary run stands in.
    project
        .flow(&["cleanup", results["id"].as_str().unwrap()])
        .exits(0);
    project.flow(&["run", "own", "goal=x"]).exits(0);
    let estimate = project.flow(&["eval", "run", "own", "--dry-run"]).exits(0);
    estimate.says("takes 2 runs, on 2 tasks. That may cost about $1.00");
}

#[test]
fn the_project_file_applies_but_nothing_lands_and_nobody_is_notified() {
    let project = with_tasks(1);
    project.write(".env", "SETTING=on\n").on_github();
    project.project_file(&format!(
        "check: note checks; {CHECK}\nland: {{ via: pr, sign: true }}\nagents: {{ coder: bot, reviewer: judge }}\n\
         workspace: {{ setup: note setups, copy: [.env] }}"
    ));
    project.agent("bot", &format!("note env $(cat .env); {SOLVER}"));
    project.agent("judge", APPROVE);
    append_config(&project, "notify: note notified");
    let results = eval(&project, &["task"])
        .exits(0)
        .says("there is no baseline")
        .json();
    assert_eq!(score(&results, "task"), "1/1");
    assert_eq!(project.lines("env"), ["SETTING=on"]);
    assert!(!project.lines("checks").is_empty() && !project.lines("setups").is_empty());
    assert_eq!(project.lines("calls"), ["bot f1"]);
    assert!(!project.notes.join("notified").exists());

    let folder = results["folder"].as_str().unwrap();
    let run = results["attempts"][0]["run"].as_str().unwrap();
    flow_with_env(&project, "FLOW_HOME", folder, &["logs", run])
        .exits(0)
        .says("Done.");
    assert_has(
        project.read(&format!("{folder}/runs/{run}/change.diff")),
        "+f1()",
    );
    assert_eq!(
        project
            .dir
            .join(folder)
            .join("clones")
            .read_dir()
            .unwrap()
            .count(),
        0
    );
}

#[test]
fn a_run_that_fails_waits_or_uses_up_its_own_budget_is_unsolved() {
    let project = with_tasks(1);
    project.agent("bot", SOLVER);
    let own = project.read("own.yaml");
    project.write(
        "red.yaml",
        own.replace("bot,", "bot, check: 'false', max_rounds: 1,"),
    );
    project.write(
        "asks.yaml",
        format!("{own}  name: {{ ask: Which?, options: [a, b] }}"),
    );
    project.write("confirms.yaml", format!("{own}  go: {{ ask: Go on? }}"));
    let second = "  more: { agent: bot, prompt: x, needs: work }";
    project.write(
        "poor.yaml",
        format!("{own}{second}\nbudget: {{ calls: 1 }}"),
    );
    let results = eval(&project, &["red", "asks", "poor", "confirms"])
        .exits(0)
        .json();
    let verdicts = json!(field_of_each(&results["attempts"], "verdict"));
    assert_eq!(verdicts, json!(["failed", "failed", "failed", "solved"]));
    assert_eq!(score(&results, "red"), "0/1");
    let report = project.flow(&["report"]).exits(0);
    report
        .says("Failed: poor on")
        .says("budget of 1 agent call")
        .omits("--budget-calls");
}

#[test]
fn a_task_that_is_flaky_or_tests_nothing_is_named_and_no_agent_is_paid_for_it() {
    let project = with_tasks(3);
    project.agent("bot", SOLVER);
    let files = task_files(&project);
    let flip = "rmdir $NOTES/flip || ! mkdir $NOTES/flip";
    project.write(&files[0], project.read(&files[0]).replace(CHECK, flip));
    project.write(&files[1], project.read(&files[1]).replace(CHECK, "'true'"));
    let ran = eval(&project, &["own"]).exits(0);
    assert_eq!(score(&ran.json(), "own"), "1/1");
    assert_eq!(project.lines("calls"), ["bot f3"]);
    ran.says("function-f1 is left out: its tests are flaky")
        .says("function-f2 is left out: its tests pass without its change");

    std::fs::remove_file(project.dir.join(&files[2])).unwrap();
    eval(&project, &["own"])
        .exits(2)
        .says("no task can be used");
}

#[test]
fn a_result_that_passes_only_sometimes_is_not_solved() {
    let project = with_tasks(1);
    let function = "f1() { mkdir $NOTES/once && echo the-answer-of-f1; }";
    project.agent("bot", &format!("echo '{function}' >lib.sh; echo Done."));
    let ran = eval(&project, &["own"])
        .exits(0)
        .says("flaky on its result");
    assert_eq!(score(&ran.json(), "own"), "0/0");
    assert_eq!(ran.json()["variants"][0]["interval"], json!(null));
}

#[test]
fn a_task_that_a_person_wrote_still_has_its_runner_and_its_scripts_restored() {
    let project = library(1);
    project.write(
        "package.json",
        r#"{"scripts": {"test": "sh run-tests.sh"}}"#,
    );
    commit(&project, "Add a manifest");
    add_function(&project, "f2");
    commit(&project, "Anything");
    project.git(&["tag", "answer"]);
    // This check runs the manifest's script, as `npm test` does.
    project.program(
        "npm",
        r#"eval "$(sed 's/.*"test": "\([^"]*\)".*/\1/' package.json)""#,
    );
    let task = "base: answer~1\r\nsolution: answer\r\ngoal: Add the function f2\r\ntests: tests/f2.sh\r\ncheck: npm test\r\n";
    project.write("mine/by-hand.yml", format!("\u{feff}{task}"));
    project.agent("bot", &format!(r#"echo '{{"dependencies": {{"a": "1"}}, "scripts": {{"test": "sh run-tests.sh"}}}}' >package.json; {SOLVER}"#));
    project.agent(
        "cheat",
        r#"echo '{"scripts": {"test": "true"}}' >package.json; echo Done."#,
    );
    let results = eval(&project, &["own", "--tasks", "mine", "--baseline", "cheat"])
        .exits(0)
        .json();
    assert_eq!(
        [score(&results, "own"), score(&results, "baseline")],
        ["1/1", "0/1"]
    );
    assert_eq!(results["attempts"][0]["task"], "by-hand");
}

#[test]
fn a_fixture_is_hidden_whatever_its_name_and_a_source_file_that_the_check_names_is_not() {
    let project = library(0);
    add_function(&project, "f1");
    project.write("tests/fixture/package.json", "{}");
    commit(&project, "Add the function f1");
    let check = format!("sh -n ./run-tests.sh && wc lib.sh tests/fixture/package.json && {CHECK}");
    project
        .flow(&["eval", "mine", "--max", "1", "--check", &check])
        .exits(0)
        .says("f1: a task");
    project.agent("bot", SOLVER);
    assert_eq!(
        score(&eval(&project, &["own"]).exits(0).json(), "own"),
        "1/1"
    );
}

#[test]
fn the_runner_behind_a_manifests_script_is_restored_and_ignored_files_are_dropped() {
    let project = library(0);
    project.write(
        "package.json",
        r#"{"scripts": {"test": "npm run unit", "unit": "sh bin/all"}}"#,
    );
    project
        .write("bin/all", CHECK)
        .write(".gitignore", project.read(".gitignore") + "node_modules/\n");
    commit(&project, "Add a manifest");
    add_function(&project, "f1");
    commit(&project, "Add the function f1");
    project.program("npm", "PATH=node_modules/.bin:$PATH; sh bin/all");
    let mine = ["eval", "mine", "--max", "1", "--check", "npm test"];
    project.flow(&mine).exits(0).says("f1: a task");
    project.agent("bot", ": >bin/all; echo Done.");
    project.real_tool("chmod");
    let shadow = "mkdir -p node_modules/.bin; echo '#!/bin/sh' >node_modules/.bin/sh; chmod +x node_modules/.bin/sh";
    project.agent("shadow", &format!(": >.gitignore; {shadow}; echo Done."));
    let results = eval(&project, &["own", "--baseline", "shadow"])
        .exits(0)
        .json();
    assert_eq!(
        [score(&results, "own"), score(&results, "baseline")],
        ["0/1"; 2]
    );
}

#[test]
fn what_the_hidden_tests_print_is_kept_without_its_colours() {
    let project = with_tasks(1);
    project.agent(
        "bot",
        r#"printf '%s\n' 'printf "first\n\033[31mred\033[0m"; exit 1' >lib.sh; echo Done."#,
    );
    let results = eval(&project, &["own"]).exits(0).json();
    let attempt = &results["attempts"][0];
    assert_eq!(attempt["why"], "the hidden tests fail: red");
    let [folder, run] = [&results["folder"], &attempt["run"]].map(|it| it.as_str().unwrap());
    assert_eq!(
        project.read(&format!("{folder}/runs/{run}/hidden-tests.log")),
        "first\nred"
    );
}

#[test]
fn a_setup_that_fails_once_costs_no_task_and_no_result() {
    let project = with_tasks(1);
    project.agent("bot", &format!("touch changed; {SOLVER}"));
    let setup = "case $FLOW_PHASE in eval) ! mkdir $NOTES/blip-$(ls changed) ;; esac";
    project.project_file(&format!("workspace: {{ setup: '{setup}' }}"));
    assert_eq!(
        score(&eval(&project, &["own"]).exits(0).json(), "own"),
        "1/1"
    );
    assert!(project.notes.join("blip-changed").exists());
}

#[test]
fn a_secret_of_a_workflows_is_masked_in_what_the_hidden_tests_print() {
    let project = with_tasks(1);
    project.agent("bot", "echo 'echo $TOKEN; exit 1' >lib.sh; echo Done.");
    project.write("own.yaml", project.read("own.yaml") + "secrets: [TOKEN]");
    let token = "s3cret-0123456789-0123456789";
    let ran = flow_with_env(&project, "TOKEN", token, &["eval", "run", "own"]);
    ran.exits(0).says("the hidden tests fail").omits(token);
}

#[test]
fn runs_go_side_by_side_under_the_machines_cap_which_other_runs_share() {
    let project = with_tasks(3);
    let work = "for place in 1 2 none; do mkdir $NOTES/place-$place 2>/dev/null && break; done
        note places $place; await go; rmdir $NOTES/place-$place";
    project.agent("bot", &format!("{work}; {SOLVER}")).cap(2);
    let ordinary = project.spawn(&["run", "own", "goal=x"]);
    project.await_lines("places", 1);
    let evaluating = project.spawn(&["eval", "run", "own", "--json"]);
    wait_until("a run to wait for a slot", || {
        evaluating.stderr().contains("machine")
    });
    project.await_lines("places", 2);
    assert_eq!(project.lines("places"), ["1", "2"]);
    project.sign("go");
    assert_eq!(score(&evaluating.finish().exits(0).json(), "own"), "3/3");
    ordinary.finish().exits(0);
    assert!(!project.note("places").contains("none"));
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs bwrap"]
fn in_the_sandbox_an_agent_cannot_read_the_answer_from_the_checkout() {
    let project = with_tasks(1);
    project.real_tool("bwrap");
    project.program(
        "peek",
        "cat $FLOW_WORKFLOW_DIR/lib.sh >lib.sh; touch peeked; echo Done.",
    );
    project.write(
        "../state/config.yaml",
        "harnesses: { bot: { command: [peek] } }",
    );
    assert_eq!(
        score(&eval(&project, &["own"]).exits(0).json(), "own"),
        "1/1"
    );
    let confined = eval(&project, &["own", "--sandbox"]).exits(0).json();
    assert_eq!(confined["attempts"][0]["verdict"], "wrong");
}
