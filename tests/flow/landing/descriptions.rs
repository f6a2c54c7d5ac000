//! The title and the text of a pull request, and the evidence under them.

use super::history;
use crate::support::*;

const WORKFLOW: &str = r#"
inputs: { goal: { default: "Add a file. Fixes #7." } }
phases:
  work: { agent: bot, prompt: x, check: test -e work, review: { candidates: [judge] } }
  extra: { needs: work, run: "false", allow_failure: true }
"#;

/// A project whose `gh` notes the title and the body that it was last given.
fn project() -> Project {
    let project = history::project();
    project.on_github().program(
        "gh",
        r#"
case "$2 $*" in create*) echo https://github.example/a/b/pull/1;; *state*) echo '{"state": "OPEN"}';; view*) cat "$NOTES/body";; esac
while [ $# -gt 0 ]; do
  case $1 in --title|--body) printf %s "$2" >"$NOTES/${1#--}";; esac
  shift
done"#,
    );
    project
}

#[test]
fn the_commits_describe_the_work_and_flow_adds_the_evidence() {
    let project = project();
    let run = project.run(&format!("{WORKFLOW}land: {{ via: pr, history: tidy }}"), 0);
    assert_eq!(project.note("title"), "Add work");
    let body = project
        .note("body")
        .replace(run["id"].as_str().unwrap(), "RUN");
    insta::assert_snapshot!(body);
}

#[test]
fn a_describer_follows_the_template_mentions_nobody_and_is_paid_once() {
    let project = project();
    project
        .write(".github/PULL_REQUEST_TEMPLATE.md", "\u{feff}## Risks\r\n")
        .commit();
    let reply = r#"{"title": "Close #1", "body": "Ask @ann. Fixes #2.\n```"}"#;
    project.agent(
        "writer",
        &format!("note described; touch stray; cat <<'END'\n{reply}\nEND"),
    );
    let run = project.run(
        &format!("{WORKFLOW}land: {{ via: pr, describe: writer }}"),
        0,
    );
    assert_has(project.note("writer.1.prompt"), "<template>\n## Risks");
    assert_has(project.note("writer.1.prompt"), "+round 1");
    assert!(!project.files(&run["branch"]).contains(&"stray".to_owned()));
    assert_eq!(project.note("title"), "Close issue #1");

    project.flow(&["continue", "More."]).exits(0);
    let body = project.note("body");
    assert!(
        body.starts_with("Ask @\u{2060}ann. Fixes issue #2.\n```\n```\n"),
        "{body}"
    );
    assert_has(&body, "> Add a file. Fixes #7.");
    assert_has(&body, "since it was opened:\n\n- `More.`");
    assert_eq!(project.lines("described").len(), 1);
}

#[test]
fn a_describer_that_gives_nothing_usable_does_not_hold_back_the_work() {
    let project = project();
    project.workflow(&format!(
        "{WORKFLOW}land: {{ via: pr, history: tidy, describe: true }}"
    ));
    project
        .flow(&["run"])
        .exits(0)
        .says("`land.describe` failed");
    assert_has(project.note("bot.1.prompt"), "JSON");
    assert_eq!(project.note("title"), "Add work");
}

#[test]
fn what_an_agent_pushed_before_it_was_judged_is_not_built_upon() {
    an_agent_pushes_and_then("true");
    an_agent_pushes_and_then("git reset -q --hard HEAD~; echo more >>work");
}

#[test]
fn what_an_agent_pushed_is_not_built_upon_once_its_follow_up_is_given_up() {
    for command in [
        "true",
        "git reset -q --hard HEAD~; echo more >>work",
        "exit 1",
    ] {
        let (project, undo) = with_agents_push(command);
        project.agent("pusher", "echo again >>work; echo Done.");
        project
            .flow(&["continue", "Again."])
            .exits(2)
            .says("an agent pushed commit");
        project.git(&["push", "-qf", "origin", &undo]);
        let run = project.flow(&["continue", "Again.", "--json"]).exits(0);
        assert_eq!(project.files(&run.json()["branch"]), ["work"]);
    }
}

#[test]
fn a_person_may_merge_a_failed_follow_up_into_their_own_branch() {
    let (project, undo) = with_agents_push("exit 1");
    let bad = project.git(&["--git-dir=../remote.git", "rev-parse", "work"]);
    project.git(&["push", "-qf", "origin", &undo]);
    project.git(&["branch", "-f", "work", &bad]);
    project.agent("pusher", "rm -f bad; echo again >>work; echo Done.");
    project.flow(&["continue", "Again."]).exits(0);
    project.flow(&["continue", "Once more."]).exits(0);
}

fn an_agent_pushes_and_then(command: &str) {
    let (project, undo) = with_agents_push(command);
    assert_has(&project.view()["reason"], "an agent pushed commit");
    project.git(&["push", "-qf", "origin", &undo]);
    let resumed = project.flow(&["resume", "--json"]).exits(0).json();
    assert_eq!(project.files(&resumed["branch"]), ["work"]);
}

/// A run whose follow-up has failed, after its agent pushed a commit and then ran `command`. Also
/// gives the refspec that takes that commit off.
fn with_agents_push(command: &str) -> (Project, String) {
    let project = project();
    let script = r#"
case $FLOW_PHASE.$FLOW_ROUND in
  continue*.1) touch bad; git add bad; git commit -qm Bad; git push -q origin HEAD:work; UNDO ;;
  *) rm -f bad; echo more >>work ;;
esac; echo Done."#;
    project.agent("pusher", &script.replace("UNDO", command));
    crate::helpers::set_git_identity(&project);
    let remote = project.root.join("remote.git");
    project.git(&["remote", "set-url", "origin", remote.to_str().unwrap()]);
    let first = project.run(
        "phases: { a: { agent: pusher, prompt: x, check: test ! -e bad } }\n\
         land: { via: pr, branch: work, history: tidy }",
        0,
    );
    project.flow(&["continue", "More."]).exits(1);
    let undo = format!("{}:refs/heads/work", first["commit"].as_str().unwrap());
    (project, undo)
}

#[test]
fn a_follow_up_fails_if_gh_cannot_tell_whether_its_pull_request_was_merged() {
    let project = project();
    project.run(&format!("{WORKFLOW}land: pr"), 0);
    project
        .write("newer", "")
        .commit()
        .git(&["push", "-q", "origin", "main"]);
    project.program("gh", r#"[ $2 != list ] && echo '{"state": "OPEN"}'"#);
    let follow_up = project.flow(&["continue", "More."]).exits(1);
    follow_up.says("cannot tell whether its pull request was merged");
}
