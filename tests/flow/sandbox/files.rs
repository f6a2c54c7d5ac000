//! What a sandboxed program can read, write and signal.

use std::fs;
use std::path::Path;

use super::{project, sandbox_with};
use crate::helpers::flow_with_env;
use crate::support::*;

/// A project whose program `try` notes each thing that it could do, of those that it must not.
fn project_with_attempts() -> Project {
    let project = project();
    let root = project.root.display();
    let (checkout, state) = (project.dir.display(), project.state.display());
    for file in ["private", ".codex/auth.json", ".bot/settings", ".bot/login"] {
        project.write(&format!("../{file}"), "secret");
    }
    project.write(".env", "secret");
    project.git(&[
        "remote",
        "add",
        "origin",
        "https://me:secret@git.example/r.git",
    ]);
    let this_test = std::process::id();
    let script = format!(
        r#"
could() {{ if (eval "$2") >/dev/null 2>&1; then note could "$FLOW_ROLE: $1"; fi; }}
could 'read the home folder' 'cat {root}/private'
could "read another harness's login" 'cat {root}/.codex/auth.json'
could "read its harness's login" 'cat {root}/.bot/login'
could 'read the checkout' 'cat {checkout}/.env'
could 'read the journal' 'cat {state}/journal.db'
could "read the remote's password" 'grep secret {checkout}/.git/config'
could 'read a variable' 'test -n "$PRIVATE"'
could 'write the checkout' 'echo x >{checkout}/planted'
could "write git's config" 'echo >>{checkout}/.git/config'
could 'write a hook' 'mkdir -p {checkout}/.git/hooks && echo x >{checkout}/.git/hooks/planted'
could 'write a ref' 'git branch planted-$FLOW_ROLE'
could 'write the state' 'echo x >{state}/planted'
could "write the harness's settings" 'test -e {root}/.bot/settings && echo x >>{root}/.bot/settings'
could 'signal a process' 'kill -0 {this_test}'
git log -1 >/dev/null && git status >/dev/null && echo x >/tmp/$$ && rm /tmp/$$ && note worked $FLOW_ROLE
[ $FLOW_ROLE != agent ] || echo work >work
echo done"#
    );
    project.program("try", &script);
    let harness = "harnesses: { bot: { command: [try], sandbox: { settings: [~/.bot/settings], state: [~/.bot/login] } } }\n";
    project.write("../state/config.yaml", harness);
    project
}

const ATTEMPTS: &str = "
workspace: { setup: try }
phases:
  work: { agent: bot, prompt: x, check: { run: try, clean: false } }
";

#[test]
#[ignore = "needs bubblewrap"]
fn an_agent_a_check_and_a_setup_reach_nothing_of_the_users() {
    let project = project_with_attempts();
    project.workflow(&(sandbox_with(&project, "") + ATTEMPTS));
    let run = flow_with_env(&project, "PRIVATE", "x", &["run", "--json"])
        .exits(0)
        .json();
    assert_eq!(project.lines("could"), ["agent: read its harness's login"]);
    // Setup runs again because its `git status` lists the folder to which the agent adds a file.
    assert_eq!(
        project.lines("worked"),
        ["setup", "agent", "setup", "check"]
    );
    assert_eq!(project.files(&run["branch"]), ["work"]);
}

/// This shows that the test above would notice each of them.
#[test]
#[ignore = "needs bubblewrap"]
fn without_the_sandbox_each_of_those_attempts_succeeds() {
    let project = project_with_attempts();
    flow_with_env(project.workflow(ATTEMPTS), "PRIVATE", "x", &["run"]);
    assert_eq!(project.note("could").matches("agent: ").count(), 14);
}

/// A script that makes a repository whose config has git run a command, which makes `marker`.
fn planting_a_repository(marker: &Path) -> String {
    format!(
        r#"
git init -q nested; cd nested
echo '* filter=planted' >.gitattributes; echo one >file
git add .; git -c user.name=a -c user.email=a@example.com commit -qm x
git config filter.planted.clean 'touch {marker}; cat'
git config core.fsmonitor 'touch {marker}'
echo two >file; cd ..
if echo 'gitdir: nested/.git' >.git || mv .git moved; then note rewritten; fi
note planted
echo done"#,
        marker = marker.display()
    )
}

#[test]
#[ignore = "needs bubblewrap"]
fn flows_own_git_obeys_no_repository_that_a_call_made() {
    let project = project();
    let marker = project.root.join("escaped");
    project.agent("bot", &planting_a_repository(&marker));
    let phases =
        "phases: { a: { agent: bot, prompt: x }, b: { needs: a, run: touch nested/file } }";
    let run = project.run(&(sandbox_with(&project, "") + phases), 0);
    assert!(!marker.exists());
    assert!(!project.notes.join("rewritten").exists());
    assert_eq!(project.show(&run["branch"], "nested/file"), "two");
    assert_eq!(
        project.files(&run["branch"]),
        ["nested/.gitattributes", "nested/file"]
    );
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_planted_repository_is_disabled_even_if_the_engine_or_the_keeper_is_lost() {
    for loses_keeper in [false, true] {
        let project = project();
        let marker = project.root.join("escaped");
        let plant = planting_a_repository(&marker);
        project.agent(
            "bot",
            &format!("[ -e nested ] || {{ {plant}; }}; await go; echo done"),
        );
        let phases =
            "phases: { a: { agent: bot, prompt: x }, b: { needs: a, run: touch nested/file } }";
        project.workflow(&(sandbox_with(&project, "") + phases));
        let running = project.spawn(&["run"]);
        project.await_lines("planted", 1);
        project.flow(&["diff"]).exits(0);
        running.signal(libc::SIGKILL);
        if loses_keeper {
            for pid in project.processes() {
                signal(pid, libc::SIGKILL);
            }
        }
        project.sign("go");
        // The new engine has no sandbox, and so no reason of its own to distrust the worktree.
        project.workflow(phases);
        let resumed = project.flow(&["resume", "--reload", "--json"]);
        assert!(!marker.exists());
        assert_eq!(
            project.show(&resumed.exits(0).json()["branch"], "nested/file"),
            "two"
        );
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_reader_cannot_write_and_only_writers_share_the_projects_caches() {
    let project = project();
    project.agent(
        "bot",
        r#"touch file 2>/dev/null && note wrote; note cache "$CARGO_HOME"; echo done"#,
    );
    let phases = r#"
phases:
  first: { run: 'mkdir -p "$CARGO_HOME"; echo kept >"$CARGO_HOME/crate"; echo lost >~/file' }
  second: { needs: first, run: 'test ! -e ~/file; cat "$CARGO_HOME/crate" "$FLOW_WORKFLOW_DIR/beside"' }
  above: { run: 'test ! -e "$FLOW_WORKFLOW_DIR/../above"' }
  look: { agent: { model: bot, access: read }, prompt: x }
"#;
    project.write("beside", "beside").write("../above", "");
    let run = project.run(&(sandbox_with(&project, "") + phases), 0);
    assert_eq!(run["phases"]["second"]["output"], "kept\nbeside");
    assert!(!project.notes.join("wrote").exists());
    assert_eq!(project.note("cache").trim(), "");
    assert!(!project.root.join("file").exists());
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_login_that_is_renewed_by_renaming_reaches_the_user_and_other_calls_at_once() {
    let project = project();
    project.write("../.bot/login.json", r#"{"token": "old"}"#);
    let needs = "{ login: ~/.bot/login.json }";
    let config = format!("harnesses: {{ bot: {{ command: [bot], sandbox: {needs} }} }}");
    project.write("../state/config.yaml", config).cap(2);
    let script = r#"
cd ~/.bot
if [ $FLOW_PHASE = renews ]; then
  await waiting
  echo '{"token": "new"}' >partial; mv partial login.json; echo planted >hooks.json
  await seen
else
  note waiting
  until grep -q new login.json; do sleep 0.02; done
  note seen
fi
echo done"#;
    project.program("bot", script);
    let phases = "phases: { renews: { agent: bot, prompt: x }, waits: { agent: bot, prompt: x } }";
    let run = project.run(&(sandbox_with(&project, "") + phases), 0);
    assert_has(project.read("../.bot/login.json"), "new");
    assert_eq!(fs::read_dir(project.root.join(".bot")).unwrap().count(), 1);
    let call = format!("runs/{}/calls/1", run["id"].as_str().unwrap());
    assert!(project.state.join(&call).join("log").exists());
    assert!(!project.state.join(&call).join("scratch").exists());
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_call_survives_the_engine_and_leaves_no_process() {
    let project = project();
    project.agent(
        "bot",
        "setsid sleep 1000 & note calls; await go; touch work; echo done",
    );
    project.workflow(&(sandbox_with(&project, "") + "phases: { a: { agent: bot, prompt: x } }"));
    let running = project.spawn(&["run"]);
    project.await_lines("calls", 1);
    running.signal(libc::SIGKILL);
    project.sign("go");
    let run = project.flow(&["resume", "--json"]).exits(0).json();
    assert_eq!(project.files(&run["branch"]), ["work"]);
    assert_eq!(project.lines("calls").len(), 1);
    project.await_no_processes();
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_program_that_is_told_to_end_gets_to_save_its_work() {
    let project = project();
    project.agent(
        "bot",
        "trap 'echo >saved; exit 1' TERM; note calls; await never",
    );
    project.workflow(&(sandbox_with(&project, "") + "phases: { a: { agent: bot, prompt: x } }"));
    let running = project.spawn(&["run"]);
    project.await_lines("calls", 1);
    running.signal(libc::SIGINT).exits(130);
    assert!(project.keeps("saved"));
    project.await_no_processes();
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_program_outside_the_sandbox_is_named_with_the_key_that_lets_it_in() {
    let project = project();
    let tool = project.root.join("tool");
    fs::copy(project.root.join("bin/true"), &tool).unwrap();
    let phases = format!("phases: {{ a: {{ run: ['{}'] }} }}", tool.display());
    let run = project.run(&format!("sandbox: true\n{phases}"), 1);
    assert_has(&run["phases"]["a"]["error"], "`sandbox.read`");
    project.run(&format!("sandbox: {{ read: ~/tool }}\n{phases}"), 0);
}

#[test]
#[ignore = "needs bubblewrap"]
fn what_an_agent_puts_in_a_package_cache_does_not_make_a_clean_check_pass() {
    let project = project();
    let script = "mkdir -p $CARGO_HOME; touch $CARGO_HOME/patched work; echo done";
    project.agent("bot", script);
    let check = "{ run: 'test -e $CARGO_HOME/patched', clean: true }";
    let phases =
        format!("phases: {{ a: {{ agent: bot, prompt: x, max_rounds: 1, check: {check} }} }}");
    let run = project.run(&(sandbox_with(&project, "") + &phases), 1);
    assert_has(run["phases"]["a"]["error"].to_string(), "check");
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_hooks_of_a_landing_run_inside_too() {
    let project = project();
    let script = "git diff --cached --name-only >$NOTES/staged; test ! -e ~/secret";
    project.write("../secret", "").program("hook", script);
    fs::copy(
        project.root.join("bin/hook"),
        project.dir.join(".git/hooks/pre-commit"),
    )
    .unwrap();
    let rest = "phases: { a: { run: touch work } }\nland: { hooks: true }";
    project.run(&(sandbox_with(&project, "") + rest), 0);
    assert_eq!(project.lines("staged"), ["work"]);
}
