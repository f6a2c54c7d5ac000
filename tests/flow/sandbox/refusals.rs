//! A run that cannot be confined never starts, and a workflow cannot loosen what its user asked for.

use super::network::Server;
use super::project;
use crate::helpers::flow_with_env;
use crate::support::*;

const NOTES_A_CALL: &str = "phases: { a: { run: note calls } }";

fn is_refused(project: &Project, workflow: &str, words: &str) {
    project
        .workflow(workflow)
        .flow(&["run", "--sandbox"])
        .exits(2)
        .says(words);
    assert_eq!(project.note("calls"), "");
}

#[test]
#[cfg(target_os = "linux")]
fn a_bubblewrap_that_is_missing_or_forbidden_is_refused_with_the_fix() {
    let project = Project::new();
    is_refused(&project, NOTES_A_CALL, "apt install bubblewrap");
    project.program(
        "bwrap",
        "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1",
    );
    is_refused(&project, NOTES_A_CALL, "uid map");
    is_refused(&project, NOTES_A_CALL, "AppArmor");
}

#[test]
#[cfg(target_os = "linux")]
fn a_bubblewrap_that_confines_nothing_is_caught_by_the_probe() {
    let project = Project::new();
    let skip_flags = format!(r#"while [ "$1" != -- ]; do shift; done; shift 2; exec {FLOW} "$@""#);
    project.program("bwrap", &skip_flags);
    is_refused(&project, NOTES_A_CALL, "a hidden file could be read");
}

#[test]
fn what_cannot_be_confined_is_refused_by_name() {
    let project = Project::new();
    let in_place = format!("workspace: {{ isolation: none }}\n{NOTES_A_CALL}");
    is_refused(&project, &in_place, "without worktrees");
    project.program("claude", "note calls").program("tmux", "");
    let in_tmux = "phases: { a: { prompt: x, agent: { model: claude, transport: tmux } } }";
    is_refused(&project, in_tmux, "transport: tmux");
    project.write(".gitmodules", "").commit();
    is_refused(&project, NOTES_A_CALL, "submodules");
}

#[test]
fn mistakes_under_sandbox_are_reported_with_their_fix() {
    let project = Project::new();
    let keys = "sandbox: { network: [pyhton, 'https://a.example', localhost], read: [data] }";
    let validated = project
        .workflow(&format!("{keys}\n{NOTES_A_CALL}"))
        .flow(&["validate"]);
    validated
        .exits(2)
        .says("`python`")
        .says("is not a host")
        .says("needs a port")
        .says("whole path");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_workflow_cannot_turn_off_or_widen_the_sandbox_of_the_project_file() {
    let project = project();
    project
        .write("../private", "secret")
        .project_file("sandbox: true");
    let phases = "phases: { a: { run: cat ~/private } }";
    for own in ["false", "{ read: ~/private }"] {
        project.workflow(&format!("sandbox: {own}\n{phases}"));
        project
            .flow(&["run"])
            .exits(1)
            .says("is ignored")
            .omits("secret");
    }
    let harness = "harnesses: { bot: { command: [cat], sandbox: { settings: ~/private } } }";
    project.workflow(&format!("{harness}\n{phases}"));
    project
        .flow(&["run"])
        .exits(2)
        .says("cannot widen the sandbox");

    project.project_file("sandbox: { read: ~/private }");
    assert_eq!(project.run(phases, 0)["phases"]["a"]["output"], "secret");
}

#[test]
#[ignore = "needs bubblewrap and curl"]
fn only_the_users_own_variables_move_a_harnesss_paths_and_its_address() {
    let project = project();
    project.real_tool("curl");
    let server = Server::start();
    let look = r#"cat "$BOT_HOME/private"; curl -fsS --noproxy "" "$BOT_URL"; echo "key=$PRIVATE""#;
    project
        .write("../elsewhere/private", "secret")
        .program("bot", look)
        .project_file("sandbox: true");
    let root = project.root.display();
    let port = server.port;
    let variables =
        format!("env: {{ BOT_HOME: {root}/elsewhere, BOT_URL: 'http://127.0.0.1:{port}' }}");
    let keys = format!("{variables}, api_key_env: PRIVATE");
    let define_bot = |more_keys: &str| {
        let needs = "{ settings: '${BOT_HOME:-~/.bot}', url_env: BOT_URL }";
        let bot =
            format!("harnesses: {{ bot: {{ command: [bot], sandbox: {needs}, {more_keys} }} }}");
        project.write("../state/config.yaml", bot);
    };
    let reply_with = |top_level: &str| {
        project.workflow(&format!(
            "{top_level}\nphases: {{ a: {{ agent: bot, prompt: x }} }}"
        ));
        let ran = flow_with_env(&project, "PRIVATE", "secret", &["run", "--json"]);
        ran.exits(0).json()["phases"]["a"]["output"].clone()
    };

    define_bot("");
    assert_eq!(reply_with(&variables), "key=");
    assert_eq!(
        reply_with(&format!("harnesses: {{ bot: {{ {keys} }} }}")),
        "key="
    );
    define_bot(&keys);
    assert_eq!(reply_with(""), "secrethellokey=secret");
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_flag_holds_for_a_resume_which_probes_again() {
    let project = project();
    project
        .write("../private", "secret")
        .workflow("phases: { a: { run: cat ~/private } }");
    project.flow(&["run", "--sandbox"]).exits(1);
    project.flow(&["resume"]).exits(1).omits("secret");
    std::fs::remove_file(project.root.join("bin/bwrap")).unwrap();
    project.flow(&["resume"]).exits(2).says("not installed");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_dry_run_shows_the_policy_and_doctor_tries_it() {
    let project = project();
    project.project_file("sandbox: { network: go }\ncheck: touch made; test ! -e ~/private");
    project.write("../private", "").workflow(NOTES_A_CALL);
    let dry_run = project.flow(&["run", "--dry-run"]).exits(0);
    dry_run
        .says("network: proxy.golang.org")
        .says(project.dir.to_str().unwrap());
    assert_eq!(
        project.flow(&["doctor", "--json"]).json()["sandbox"]["ok"],
        true
    );
    let trial = project
        .flow(&["doctor", "--project", "--json"])
        .exits(0)
        .json();
    assert_eq!(trial["unignored"][0], "made");
}

#[test]
#[ignore = "needs bubblewrap"]
fn init_turns_the_sandbox_on_only_where_it_can_work() {
    let written_for = |project: &Project, manifest: &str, words: &str| {
        project.write(manifest, "").commit();
        project.flow(&["init"]).exits(0).says(words);
        project.flow(&["validate"]).exits(0);
        project.read(".flow/project.yaml")
    };
    let on = written_for(&project(), "go.mod", "turns the sandbox on");
    assert_has(on, "\nsandbox: { network: [go] }\n");
    let off = written_for(&Project::new(), "go.mod", "bubblewrap is not installed");
    assert_has(off, "\n# sandbox: { network: [go] }\n");
    for (file, why) in [
        ("pom.xml", "what Maven needs"),
        (".gitmodules", "submodules"),
    ] {
        assert_has(written_for(&project(), file, why), "\n# sandbox: true\n");
    }
}

#[test]
fn a_low_port_or_a_missing_path_to_write_is_refused_before_anything_is_lost() {
    let project = Project::new();
    project.project_file("sandbox: { network: 'localhost:80' }");
    is_refused(&project, NOTES_A_CALL, "below 1024");
    project.project_file("sandbox: { write: ~/missing }");
    is_refused(&project, NOTES_A_CALL, "does not exist");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_run_and_a_failed_trial_say_that_the_sandbox_is_on() {
    let project = project();
    project
        .write("../private", "")
        .project_file("sandbox: true\ncheck: cat ~/private");
    project
        .flow(&["doctor", "--project"])
        .exits(1)
        .says("It ran in the sandbox");
    project.workflow("phases: { a: { run: git init -q nested } }");
    project
        .flow(&["run"])
        .exits(0)
        .says("run in the sandbox")
        .says("disabled the repository in nested");
}
