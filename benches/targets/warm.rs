//! A second run with warm worktrees, against the same edit and build by hand.
//!
//! These fetch published packages, so they need Cargo, npm and their registries.

use std::process::Command;
use std::time::Instant;

use crate::measure::support::{FLOW, Project, Running};
use crate::measure::{median, report};

const TURNS: usize = 7;

pub fn cargo_project() {
    let project = Project::new();
    let mut metadata = Command::new("cargo");
    metadata.args(["metadata", "--format-version=1"]);
    let metadata = Running::start(&mut metadata).finish().exits(0).json();
    let mut packages = metadata["packages"].as_array().unwrap().iter();
    let handlebars = packages.find(|it| it["name"] == "handlebars").unwrap();
    let source = handlebars["manifest_path"]
        .as_str()
        .unwrap()
        .replace("Cargo.toml", ".");
    shell(&project, &format!("cp -R '{source}' . && cargo build -q"));
    project.write(".gitignore", "target/\n");
    compare(
        &project,
        "the handlebars crate",
        "",
        "src/lib.rs",
        "cargo build -q",
    );
}

pub fn npm_project() {
    let project = Project::new();
    let unpack = "tar xzf $(npm pack --silent minimist@1.2.8) --strip-components 1 && rm *.tgz";
    shell(
        &project,
        &format!("{unpack} && npm install --silent --package-lock"),
    );
    project.write(".gitignore", "node_modules/\n");
    let test = "node_modules/.bin/tape 'test/*.js'";
    compare(
        &project,
        "minimist with `npm ci`",
        "npm ci --silent",
        "index.js",
        test,
    );
}

/// Runs a script with the tools and registries of whoever runs the benchmark, and gives its time.
fn shell(project: &Project, script: &str) -> f64 {
    let mut command = Command::new("sh");
    command.args(["-c", script]).current_dir(&project.dir);
    command
        .env("FLOW_HOME", &project.state)
        .env_remove("CARGO_TARGET_DIR");
    let began = Instant::now();
    let output = command.output().unwrap();
    assert!(output.status.success(), "{script}: {output:?}");
    began.elapsed().as_secs_f64() * 1000.0
}

/// The only agent is a script that is named by its path, so no CLI of the user's can be started.
fn compare(project: &Project, what: &str, setup: &str, file: &str, check: &str) {
    let edit = format!("echo \"// $$\" >>{file}");
    project.program("editor", &format!("{edit}; echo Done."));
    let editor = project.root.join("bin/editor");
    let workflow = serde_json::json!({
        "harnesses": { "editor": { "command": [editor] } },
        "workspace": { "keep_warm": 1 },
        "phases": { "edit": { "agent": "editor", "prompt": "Edit.", "check": check } },
    });
    project.workflow(&workflow.to_string()).commit();
    let with_flow = || shell(project, &format!("{FLOW} run --setup '{setup}'"));
    let by_hand = || {
        let took = shell(project, &format!("{edit}; {check}"));
        project.git(&["checkout", "-q", file]);
        took
    };
    let cold = with_flow();
    let pairs: Vec<_> = (0..TURNS).map(|_| (with_flow(), by_hand())).collect();
    let warm = median(pairs.iter().map(|pair| pair.0));
    let by_hand = median(pairs.iter().map(|pair| pair.1));
    let what =
        format!("{what}: first run {cold:.0} ms, later {warm:.0} ms, by hand {by_hand:.0} ms");
    report(&what, warm / by_hand, 3.0, "times");
}
