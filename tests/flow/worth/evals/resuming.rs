//! An eval that is killed, stopped or held up goes on without paying twice.

use serde_json::json;

use super::super::priced_agent;
use super::*;

fn sorted_calls(project: &Project) -> Vec<String> {
    let mut calls = project.lines("calls");
    calls.sort();
    calls
}

#[test]
fn an_eval_that_is_killed_after_any_write_ends_the_same_with_no_call_repeated() {
    let project = with_tasks(2);
    project
        .agent("bot", SOLVER)
        .agent("idler", "note calls idler; echo Done.");
    let args = ["eval", "run", "own", "--baseline", "idler", "--json"];
    let mut crashes = 0;
    for writes in 1.. {
        let _ = std::fs::remove_file(project.notes.join("calls"));
        let mut killed = project.command(FLOW);
        killed
            .args(args)
            .env("__FLOW_CRASH_AFTER", writes.to_string());
        if Running::start(&mut killed).finish().code.is_some() {
            break;
        }
        crashes += 1;
        // The same command and `flow resume` both go on with it.
        let resume = if writes % 2 == 0 {
            &args[..]
        } else {
            &["resume", "--json"]
        };
        let results = project.flow(resume).exits(0).json();
        assert_eq!(
            [score(&results, "own"), score(&results, "baseline")],
            ["2/2", "0/2"]
        );
        assert_eq!(
            sorted_calls(&project),
            ["bot f1", "bot f2", "idler", "idler"],
            "after {writes}"
        );
    }
    assert!(crashes > 7, "{crashes}");
}

#[test]
fn a_kill_while_a_result_is_judged_repeats_only_the_judging() {
    let project = with_tasks(1);
    project.agent(
        "bot",
        &format!("echo 'note judging; await go' >>lib.sh; {SOLVER}"),
    );
    let evaluating = project.spawn(&["eval", "run", "own"]);
    project.await_lines("judging", 1);
    eval(&project, &["own"]).exits(2).says("is already running");
    project
        .flow(&["report"])
        .exits(0)
        .says("running, with results for 0 of 1 run");
    evaluating.signal(libc::SIGKILL);
    project.sign("go");
    assert_eq!(
        score(&eval(&project, &["own"]).exits(0).json(), "own"),
        "1/1"
    );
    assert_eq!(project.lines("calls"), ["bot f1"]);
}

#[test]
fn ctrl_c_ends_the_calls_and_a_resume_goes_on_from_their_files() {
    let project = with_tasks(1);
    project.agent(
        "bot",
        &format!("if [ -e begun ]; then {SOLVER}; else touch begun; note waits; await never; fi"),
    );
    let evaluating = project.spawn(&["eval", "run", "own"]);
    project.await_lines("waits", 1);
    evaluating
        .signal(libc::SIGINT)
        .exits(130)
        .says("flow resume eval-");
    project.await_no_processes();
    project
        .flow(&["resume", "--reload"])
        .exits(2)
        .says("takes no --reload");
    assert_eq!(
        score(&project.flow(&["resume", "--json"]).exits(0).json(), "own"),
        "1/1"
    );
}

#[test]
fn a_budget_holds_for_all_runs_together_and_across_resumes() {
    let project = with_tasks(4);
    priced_agent(&project, "bot", 1.0, SOLVER);
    let stopped = eval(&project, &["own", "--budget-calls", "2"])
        .exits(4)
        .says("--budget-calls 4");
    assert_eq!(project.lines("calls").len(), 2);
    assert_eq!(score(&stopped.json(), "own"), "2/2");
    let id = stopped.json()["id"].as_str().unwrap().to_owned();
    project.flow(&["resume", &id]).exits(4);
    project
        .flow(&["cleanup", &id])
        .exits(0)
        .says("it has not finished");
    let poor = ["resume", &id, "--budget-calls", "9", "--budget-usd", "2"];
    project.flow(&poor).exits(4).says("$2.00 spent");
    assert_eq!(project.lines("calls").len(), 2);

    let finished = eval(&project, &["own", "--budget-usd", "9"])
        .exits(0)
        .json();
    assert_eq!(
        [&finished["id"], &finished["variants"][0]["cost_usd"]],
        [&json!(id), &json!(4.0)]
    );
    project.flow(&["resume", &id]).exits(0).says("4 of 4, 100%");
    assert_eq!(
        sorted_calls(&project),
        ["bot f1", "bot f2", "bot f3", "bot f4"]
    );
    project
        .flow(&["cleanup", "--older-than", "0s"])
        .exits(0)
        .says(&id);
    project.flow(&["report", &id]).exits(2).says("no evals");
}

#[test]
fn an_outage_is_no_unsolved_task_and_a_resume_repeats_only_what_it_failed() {
    let project = with_tasks(2);
    priced_agent(&project, "bot", 1.0, SOLVER);
    let outage =
        "case $prompt in *f2*) [ -e $NOTES/up ] || { echo 'Invalid API key' >&2; exit 1; } ;; esac";
    project.agent("judge", &format!("{outage}; {APPROVE}"));
    project.write(
        "own.yaml",
        project
            .read("own.yaml")
            .replace("bot,", "bot, review: { candidates: [judge] },"),
    );
    let ran = eval(&project, &["own"])
        .exits(4)
        .says("Not counted until a resume")
        .says("It has spent $2.00 in all")
        .says("Invalid API key");
    assert_eq!(score(&ran.json(), "own"), "1/1");
    project.sign("up");
    assert_eq!(
        score(&eval(&project, &["own"]).exits(0).json(), "own"),
        "2/2"
    );
    assert_eq!(sorted_calls(&project), ["bot f1", "bot f2"]);
}

const NO_LOGIN: &str = "{ echo 'Invalid API key' >&2; exit 1; }";

#[test]
fn a_run_that_has_gone_on_past_an_outage_is_left_out_and_not_paid_for_again() {
    let project = with_tasks(1);
    project.agent("bot", SOLVER).agent("down", NO_LOGIN);
    let own = project.read("own.yaml");
    let lost = "  lost: { agent: down, prompt: x, allow_failure: true }\n";
    project.write(
        "passes.yaml",
        own.replace("bot,", "down, allow_failure: true,"),
    );
    project.write(
        "fails.yaml",
        format!("{own}{lost}  red: {{ needs: [work, lost], run: 'false' }}"),
    );
    let ran = eval(&project, &["passes", "fails"])
        .exits(0)
        .says("Invalid API key");
    assert_eq!(
        [score(&ran.json(), "passes"), score(&ran.json(), "fails")],
        ["0/0", "0/0"]
    );
}

#[test]
fn a_swarm_whose_workers_cannot_answer_waits_unless_a_task_has_failed_anyway() {
    let project = with_tasks(1);
    project.agent("bot", &format!("[ -e $NOTES/up ] || {NO_LOGIN}; {SOLVER}"));
    project.agent(
        "quitter",
        r#"note calls quitter; echo '{"status": "stuck"}'"#,
    );
    let swarm = "
inputs: { goal: {} }
phases:
  build:
    workers: [{ agent: bot, prompt: '{{inputs.goal}}' }]
    queue: { tasks: [Do it], max_attempts: 1 }
";
    project.write("held.yaml", swarm);
    project.write("lost.yaml", swarm.replace("}]", "}, { agent: quitter }]"));
    let held_up = eval(&project, &["held", "lost"]).exits(4).json();
    assert_eq!(
        [score(&held_up, "held"), score(&held_up, "lost")],
        ["0/0", "0/1"]
    );
    project.sign("up");
    assert_eq!(
        score(&eval(&project, &["held", "lost"]).exits(0).json(), "held"),
        "1/1"
    );
    assert_eq!(sorted_calls(&project), ["bot f1", "quitter"]);
}

#[test]
fn a_model_that_had_its_chance_is_not_excused_by_the_outage_of_the_next() {
    let project = with_tasks(1);
    project.agent("bot", "exit 9").agent("down", NO_LOGIN);
    workflow_of(&project, "own", "[bot, down]");
    assert_eq!(
        score(&eval(&project, &["own"]).exits(0).json(), "own"),
        "0/1"
    );
}

#[test]
fn a_resume_with_no_id_takes_whichever_was_at_work_last_and_the_budget_stays() {
    let project = with_tasks(2);
    priced_agent(&project, "bot", 1.0, SOLVER);
    project.cap(1);
    let mut crashing = project.command(FLOW);
    crashing
        .args(["run", "own", "goal=x"])
        .env("__FLOW_CRASH_AFTER", "2");
    Running::start(&mut crashing).finish();
    eval(&project, &["own", "--budget-usd", "1"]).exits(4);
    project.flow(&["resume"]).exits(4).says("flow resume eval-");
    eval(&project, &["own"]).exits(4);
    assert_eq!(project.lines("calls").len(), 1);

    let run = project.flow(&["list", "--json"]).json()[0]["id"].clone();
    project.flow(&["resume", run.as_str().unwrap()]).exits(0);
    assert_eq!(project.flow(&["report", "--json"]).json()["id"], run);
}

#[test]
fn an_eval_keeps_its_own_copy_of_a_workflow_and_an_edit_starts_another() {
    let project = with_tasks(2);
    project.agent("bot", SOLVER).agent("idler", "echo Done.");
    let first = eval(&project, &["own", "--budget-calls", "1"])
        .exits(4)
        .json();
    let id = first["id"].as_str().unwrap();
    workflow_of(&project, "own", "idler");
    let second = eval(&project, &["own"])
        .exits(0)
        .says(&format!("`flow resume {id}` goes on with it"));
    assert_eq!(score(&second.json(), "own"), "0/2");
    let resumed = project
        .flow(&["resume", id, "--budget-calls", "2", "--json"])
        .exits(0);
    assert_eq!(score(&resumed.json(), "own"), "2/2");
}

#[test]
fn a_damaged_run_is_named_and_the_rest_of_its_eval_goes_on() {
    let project = with_tasks(2);
    project.agent("bot", SOLVER);
    let mut killed = project.command(FLOW);
    killed
        .args(["eval", "run", "own"])
        .env("__FLOW_CRASH_AFTER", "2");
    Running::start(&mut killed).finish();
    let folder = project.flow(&["report", "--json"]).json()["folder"]
        .as_str()
        .unwrap()
        .to_owned();
    let journal = rusqlite::Connection::open(format!("{folder}/journal.db")).unwrap();
    journal
        .execute("UPDATE events SET event = 'x' WHERE rowid = 1", [])
        .unwrap();
    // An error may pass, so the run is given up only when it comes again.
    eval(&project, &["own"]).exits(4).says("is damaged");
    let ran = eval(&project, &["own"]).exits(0).says("is damaged");
    assert_eq!(score(&ran.json(), "own"), "1/1");

    project.write(&format!("{folder}/eval.json"), "{");
    let id = ran.json()["id"].as_str().unwrap().to_owned();
    project.flow(&["resume", &id]).exits(1).says("is damaged");
    eval(&project, &["own"])
        .exits(0)
        .says(&format!("{id} is damaged"));
    project
        .flow(&["cleanup", &id, "--force"])
        .exits(0)
        .says("Removed");
}
