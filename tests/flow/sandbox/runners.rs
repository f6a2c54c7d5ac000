//! The sandbox of a call that goes through a real Temporal server to a real `flow runner`.

use super::phases::project_with_two_files;
use crate::pool::Pool;
use crate::support::*;

const LOOKS: &str = r#"
defaults: { runs_on: pool }
sandbox: { read: ~/a }
harnesses: { bot: { command: [look], sandbox: { settings: ~/b } } }
phases:
  plain: { run: 'look; cat "$FLOW_WORKFLOW_DIR/beside"; touch made' }
  open: { run: look, sandbox: false }
  agent: { agent: bot, prompt: x }
"#;

fn seen(project: &Project) -> [String; 3] {
    project.write("beside", "beside");
    let run = project.run(LOOKS, 0);
    assert_eq!(project.files(&run["branch"]), ["made"]);
    ["plain", "open", "agent"].map(|id| run["phases"][id]["output"].as_str().unwrap().to_owned())
}

#[test]
#[ignore = "needs bubblewrap and the Temporal CLI"]
fn a_runs_sandbox_travels_with_its_calls_unless_the_runner_has_its_own() {
    let project = project_with_two_files();
    let pool = Pool::started(&project);
    let runner = pool.runner("trusting");
    assert_eq!(seen(&project), ["a.\nbeside", "ab.", "ab."]);
    runner.signal(libc::SIGTERM).exits(0);

    let _runner = pool.runner_with_flags("careful", &["--sandbox"], &[]);
    assert_eq!(seen(&project), [".\nbeside", ".", "."]);
    let api = format!(
        "harnesses: {{ api: {{ url: 'http://127.0.0.1:{}' }} }}",
        pool.port
    );
    let phases = "phases: { a: { agent: 'api:m', prompt: x, runs_on: pool } }";
    let refused = project.workflow(&format!("{api}\n{phases}")).flow(&["run"]);
    refused.says("an HTTP API that a workflow defines");
    assert_eq!(project.view()["status"], "stopped");
}

#[test]
#[ignore = "needs bubblewrap and the Temporal CLI"]
fn a_runner_that_cannot_confine_a_call_never_makes_it() {
    let project = project_with_two_files();
    let pool = Pool::started(&project);
    let _runner = pool.runner("bare");
    std::fs::remove_file(project.root.join("bin/bwrap")).unwrap();
    let phases = "phases: { a: { run: note calls, runs_on: pool, sandbox: true } }";
    let refused = project.workflow(phases).flow(&["run"]);
    refused.says("bubblewrap is not installed");
    assert_eq!(project.view()["status"], "stopped");
    assert_eq!(project.note("calls"), "");

    let second = project.flow(&["runner", "--queue", "pool", "--sandbox"]);
    second.exits(2).says("apt install bubblewrap");
}
