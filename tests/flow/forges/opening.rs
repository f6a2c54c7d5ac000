//! Opening a pull request, and what is refused before any call.

use serde_json::json;

use super::host::{Hosted, Kind};
use crate::helpers::{append_config, state_contains};
use crate::support::*;

const ONE_PHASE: &str = "phases: { a: { agent: bot, prompt: x, check: env } }\n";

fn hosted(kind: Kind) -> Hosted {
    let project = Project::new();
    project.agent(
        "bot",
        "env >>$NOTES/variables; echo more >>work; echo Done.",
    );
    Hosted::new(kind, project)
}

fn opens_a_draft_with_labels_and_reviewers(kind: Kind) -> Hosted {
    let hosted = hosted(kind);
    let land = "land: { via: pr, labels: [from flow], reviewers: '@writer' }";
    hosted.project.workflow(&format!("{ONE_PHASE}{land}"));
    let run = hosted.flow(&["run", "--draft", "--json"]).exits(0).json();
    let opened = hosted.get("pulls/1");
    assert_eq!(opened["html_url"], run["pr_url"]);
    assert_eq!(opened["draft"], true);
    assert_eq!(opened["labels"][0]["name"], "from flow");
    assert_eq!(opened["requested_reviewers"][0]["login"], "writer");

    let body = format!("A person's words.\n\n{}", opened["body"].as_str().unwrap());
    hosted.act("writer", "PATCH", "pulls/1", json!({ "body": body }));
    hosted.flow(&["continue", "One more line."]).exits(0);
    let updated = hosted.get("pulls/1");
    assert_has(&updated["body"], "A person's words.");
    assert_has(&updated["body"], "One more line.");
    assert_eq!(hosted.pull_requests().len(), 1);

    hosted.act("writer", "PATCH", "pulls/1", json!({ "state": "closed" }));
    let again = hosted
        .flow(&["continue", "Again.", "--json"])
        .exits(0)
        .json();
    assert_eq!(hosted.get("pulls/2")["html_url"], again["pr_url"]);
    hosted.assert_no_violations();
    hosted
}

#[test]
#[ignore = "needs gitea"]
fn on_gitea_a_draft_is_opened_with_labels_and_reviewers_and_no_call_sees_the_token() {
    let hosted = opens_a_draft_with_labels_and_reviewers(Kind::Gitea);
    assert_has(hosted.project.note("variables"), "FLOW_RUN");
    assert!(!hosted.project.note("variables").contains(hosted.token()));
    assert!(!state_contains(&hosted.project, hosted.token()));
}

#[test]
#[ignore = "needs gh and node"]
fn on_github_a_draft_is_opened_with_labels_and_reviewers() {
    opens_a_draft_with_labels_and_reviewers(Kind::GitHub);
}

#[test]
#[ignore = "needs gitea"]
fn what_the_forge_would_refuse_is_refused_before_any_call() {
    let hosted = hosted(Kind::Gitea);
    let tokens = &hosted.server.tokens;
    let read_only = hosted
        .server
        .gitea_token("read:repository,read:issue,read:user");
    for (keys, token, words) in [
        ("", "", "GITEA_TOKEN holds no token"),
        ("", "0123456789", "401"),
        ("", &read_only, "write:repository"),
        ("", &tokens["stranger"], "needs write access"),
        ("labels: [bugs]", &tokens["bot"], "did you mean `bug`"),
        (
            "reviewers: [bot]",
            &tokens["bot"],
            "no possible reviewer `bot`",
        ),
    ] {
        hosted
            .project
            .workflow(&format!("{ONE_PHASE}land: {{ via: pr, {keys} }}"));
        let ran = Running::start(hosted.command(&["run"]).env("GITEA_TOKEN", token)).finish();
        ran.exits(2).says(words).omits("0123456789");
    }
    assert!(!hosted.project.notes.join("variables").exists());
}

#[test]
#[ignore = "needs gitea"]
fn a_crash_around_the_opening_leaves_one_pull_request_and_an_outage_keeps_the_branch() {
    let mut hosted = hosted(Kind::Gitea).with_fork();
    hosted.project.workflow(&format!("{ONE_PHASE}land: pr"));
    let mut run = hosted.command(&["run"]);
    hosted.server.with_gitea_down(|| {
        let failed = Running::start(&mut run).finish().exits(1);
        failed
            .says("git push fork flow/")
            .says("/team/app/compare/main...outsider");
    });
    // An engine repeats two effects. It is killed after one new one, or after that is recorded too.
    let is_killed = |effects: &&str| {
        let resume = Running::start(
            hosted
                .command(&["resume"])
                .env("__FLOW_CRASH_AFTER", effects),
        );
        resume.finish().code.is_none()
    };
    let crashes = ["3", "3", "4"]
        .into_iter()
        .cycle()
        .take(30)
        .take_while(is_killed);
    assert!((4..30).contains(&crashes.count()));
    assert_eq!(hosted.project.view()["status"], "succeeded");
    assert_eq!(hosted.pull_requests().len(), 1);
}

#[test]
fn a_forge_that_the_config_does_not_name_or_names_wrongly_is_refused() {
    let project = Project::new();
    project.agent("bot", "note calls");
    project.git(&["remote", "add", "origin", "https://git.example/team/app"]);
    project.workflow(&format!("{ONE_PHASE}land: pr"));
    project.flow(&["run"]).exits(2).says("under `forges`");
    append_config(
        &project,
        "forges: [{ kind: gitlab, url: 'https://git.example', token_env: A }]",
    );
    project
        .flow(&["run"])
        .exits(2)
        .says("`kind` cannot be `gitlab`");
}
