//! Files as people save them, repositories as they have them, input past the limits, and text that must stay text.

use serde_json::{Value, json};

use crate::oversized;
use crate::support::*;

fn savings(text: &str) -> [Vec<u8>; 4] {
    let (marked, windows) = (format!("\u{feff}{text}"), text.replace('\n', "\r\n"));
    let little = format!("\u{feff}{windows}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    [
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        little,
        marked.into(),
        windows.into(),
    ]
}

#[test]
fn every_kind_of_file_is_read_however_it_was_saved() {
    let workflow = "---
x-bot: &bot { agent: writer }
inputs: { text: {} }
phases:
  a: { <<: *bot, prompt_file: مهمة.md }
  b: { workers: [*bot], queue: { dir: tasks } }
...
";
    let files = [
        ("flow.yaml", workflow),
        (
            "../state/config.yaml",
            "# 설정\nharnesses: {echo: {command: [cat]}}\nagents: {writer: echo}\n",
        ),
        ("مهمة.md", "Привет,\n{{inputs.text}}"),
        ("input.txt", "世界\n👩‍💻"),
        (
            "tasks/pending/a.json",
            "{ // a comment\n \"summary\": \"Café\", /* another */ \"files\": [\"a\",],\n}",
        ),
        ("tasks/pending/b.md", "---\nid: second\n---\n# Naïve\n"),
    ];
    for form in 0..4 {
        let project = Project::new();
        files
            .iter()
            .for_each(|(path, text)| _ = project.write(path, &savings(text)[form]));
        let run = project
            .flow(&["run", "text=@input.txt", "--json"])
            .exits(0)
            .json();
        let tasks = &run["phases"]["b"]["output"]["tasks"];
        assert_eq!(
            json!([
                run["phases"]["a"]["output"],
                tasks[0]["summary"],
                tasks[1]["id"],
                tasks[1]["summary"]
            ]),
            json!(["Привет,\n世界\n👩‍💻", "Café", "second", "Naïve"])
        );
    }
}

#[test]
fn json_may_have_comments_wherever_it_is_read() {
    let project = Project::new();
    let workflow = r#"{ // a comment
      "inputs": {"list": {"type": "array"}, "globs": {"type": "array"}, "size": {"options": ["S", "L"]}, "word": {}},
      "phases": {"a": {"workers": [{"agent": "bot"}], "queue": {"dir": "tasks"}}},
      "outputs": {"all": "[inputs.list, inputs.globs, inputs.size, inputs.word]"},
    }"#;
    project
        .agent("bot", "touch made; echo done")
        .write("flow.jsonc", workflow)
        .write("size", "L\n");
    project.write("tasks/pending/a.jsonc", "{ /* why */ \"summary\": \"A\" }");
    project.write("list", "[1, // one\n \"a,]\",\n]");
    project.write(
        "word",
        "été"
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>(),
    );
    let inputs = [
        "run",
        "list=@list",
        "globs=['a/*', 'b/*/c']",
        "size=@size",
        "word=@word",
        "--json",
    ];
    assert_eq!(
        project.flow(&inputs).exits(0).json()["outputs"]["all"],
        json!([[1, "a,]"], ["a/*", "b/*/c"], "L", "été"])
    );
    assert_eq!(project.trays(), "complete: a.jsonc");
}

#[test]
fn a_slip_in_saving_or_naming_a_file_is_told_by_its_cause() {
    let project = Project::new();
    project.program("windows", "");
    project.write("../bin/windows", "#!/bin/sh\r\ntrue\r\n");
    let run = project.run(
        "{harnesses: {h: {command: [windows]}}, phases: {a: {agent: h, prompt: x}}}",
        1,
    );
    assert_has(&run["phases"]["a"]["error"], "carriage return");
    project
        .flow(&["test", "flow.yaml"])
        .exits(2)
        .says("is a workflow");
    project
        .workflow("phases: {a: {prompt: Fix it, then test it}}")
        .flow(&["validate"])
        .exits(2)
        .says("comma");
    project.write("sub/flow.yaml", "phases: {a: {run: 'true'}}");
    let below = Running::start(
        project
            .command(FLOW)
            .current_dir(project.dir.join("sub"))
            .arg("run"),
    );
    below.finish().exits(0).says("phases run at the root");
}

#[test]
fn a_place_is_right_after_wide_characters_and_a_doubtful_encoding_is_named() {
    let project = Project::without_git();
    for bytes in savings("# é\nphases:\n  a: {run: 赤い花, needs: zz}\n") {
        let found = project
            .write("flow.yaml", bytes)
            .flow(&["validate", "--json"])
            .exits(2)
            .json();
        assert_eq!(
            [
                &found["diagnostics"][0]["line"],
                &found["diagnostics"][0]["column"]
            ],
            [3, 24]
        );
    }
    let drawn = project.flow(&["validate"]).stderr;
    let mut lines = drawn.lines().skip_while(|line| !line.contains("赤い花"));
    let width_before =
        |line: &str, mark| console::measure_text_width(line.split_once(mark).unwrap().0);
    assert_eq!(
        width_before(lines.next().unwrap(), "zz"),
        width_before(lines.next().unwrap(), "──"),
        "{drawn}"
    );
    project
        .write("flow.yaml", b"phases:\n  a: {run: caf\xe9}")
        .flow(&["validate"])
        .exits(2)
        .says("line 2 is not valid UTF-8");
    project
        .flow(&["validate", "gone.yaml"])
        .exits(2)
        .says("no such file");
}

const WORK: &str = r#"
harnesses: { own: { command: ["./my agent.sh"] } }
phases:
  left: { agent: own, prompt: x, check: test -e left }
  right: { run: echo right >"é right" }
  both: { needs: [left, right], run: cat left "é right" README }
"#;

#[test]
fn a_run_works_from_every_kind_of_checkout() {
    let project = Project::new();
    project
        .program("../project/my agent.sh", "echo left >left; echo done")
        .workflow(WORK)
        .write("sub dir/x", "")
        .commit();
    let origin = format!("file://{}", project.dir.display());
    project.git(&["clone", "-q", "--depth=1", &origin, "../clone à plat"]);
    project.git(&["worktree", "add", "-q", "-b", "linked", "../liée 1"]);
    project.git(&["worktree", "add", "-q", "--detach", "../détachée"]);
    for (dir, land) in [
        ("project/sub dir", "merge"),
        ("clone à plat", "merge"),
        ("liée 1/sub dir", "merge"),
        ("détachée", "branch"),
    ] {
        let (dir, mut command) = (project.root.join(dir), project.command(FLOW));
        command
            .current_dir(&dir)
            .env("FLOW_HOME", project.root.join("état d'âme"))
            .args(["run", "--json", "--land", land]);
        let run = Running::start(&mut command).finish().exits(0).json();
        assert_eq!(run["phases"]["both"]["output"], "left\nright\nhello");
        let git = |args: &[&str]| project.git(&[&["-C", dir.to_str().unwrap()], args].concat());
        assert_eq!(
            (
                git(&["rev-parse", "HEAD"]) == run["commit"],
                git(&["status", "--short"])
            ),
            (land == "merge", String::new())
        );
    }
}

#[test]
#[ignore = "needs Git LFS"]
fn files_in_git_lfs_are_whole_in_worktrees_and_pointers_in_commits() {
    let project = Project::new();
    project.real_tool("git-lfs");
    project.git(&["lfs", "install", "--local"]);
    project.git(&["lfs", "track", "*.bin"]);
    project.write("old.bin", "old bytes").commit();
    let run = project.run(
        "land: merge
phases: {a: {run: cat old.bin >new.bin}, b: {run: touch b}, c: {needs: [a, b], run: cat new.bin}}",
        0,
    );
    assert_eq!(
        (&run["phases"]["c"]["output"], project.read("new.bin")),
        (&json!("old bytes"), "old bytes".to_owned())
    );
    assert_has(project.show(&run["commit"], "new.bin"), "oid sha256:");
}

#[test]
fn what_is_past_a_limit_is_refused_by_name_in_bounded_memory() {
    for case in oversized::all()
        .iter()
        .filter(|case| !case.is_slow_unoptimised)
    {
        let project = case.project();
        let mut command = project.command("sh");
        let (_, megabytes, code) =
            measure(command.args(["-c", r#"exec "$0" run >"$NOTES/said" 2>&1"#, FLOW]));
        assert_has(
            format!("{}: {}", case.name, project.note("said")),
            case.words,
        );
        assert!(
            code == Some(case.code) && megabytes < 512.0,
            "{}: {code:?}, {megabytes} MB",
            case.name
        );
    }
}

const HOSTILE: &str = "--output=oops $(touch oops) `touch oops` \u{1b}]0;owned\u{7} \u{202e}../..@{x} \"'\\ <b>\n# {{run.id}}";

#[test]
fn what_users_and_agents_write_stays_text_in_commits_refs_arguments_and_the_terminal() {
    let project = Project::new();
    project
        .write("../hostile", HOSTILE)
        .program("bot", r#"case $1 in -*) note first flag ;; *) note first text ;; esac; touch -- "--$FLOW_ROLE"; cat "$NOTES/../hostile""#);
    let workflow = json!({
        "name": HOSTILE,
        "inputs": { "text": {} },
        "harnesses": { "bot": { "command": ["bot", "{{prompt}}"] } },
        "phases": {
            "say": { "agent": "bot", "prompt": "{{inputs.text}}", "description": HOSTILE },
            "name": { "needs": "say", "run": "touch named", "message": "{{phases.say.output}}" },
            "swarm": { "workers": [{ "agent": "bot" }], "queue": { "tasks": [{ "summary": HOSTILE, "group": HOSTILE }] } },
        },
    });
    let ran = project
        .workflow(&workflow.to_string())
        .flow(&["run", "text=@../hostile", "--json"])
        .exits(0);
    let run: Value = ran.json();
    assert_eq!(run["phases"]["say"]["output"], HOSTILE);
    assert_eq!(
        project.files(&run["branch"]),
        ["--agent", "--worker", "named"]
    );
    assert_eq!(project.lines("first"), ["text", "text"]);
    let messages = project.git(&["log", "--glob=refs/flow/*", "--format=%B"]);
    assert_has(&messages, "--output=oops $(touch oops)");
    let views = [
        &["view"][..],
        &["list"],
        &["logs"],
        &["tasks"],
        &["graph"],
        &["run", "text=@../hostile", "--dry-run"],
    ];
    let monitor = project
        .flow(&["monitor", run["id"].as_str().unwrap(), "--once"])
        .all();
    for shown in views
        .map(|args| project.flow(args).exits(0).all())
        .into_iter()
        .chain([monitor, ran.stderr, messages])
    {
        assert!(!shown.contains(['\u{1b}', '\u{7}', '\u{202e}']), "{shown}");
    }
    project.write(
        "flow.yaml",
        "inputs: {text: {}}\nland: {branch: '{{inputs.text}}'}\nphases: {a: {run: touch a}}",
    );
    project
        .flow(&["run", "text=--force"])
        .exits(2)
        .says("branch's name");
    project
        .flow(&["run", "text=x", "--base=--all"])
        .exits(2)
        .says("not a commit");
    assert!(!project.dir.join("oops").exists());
}
