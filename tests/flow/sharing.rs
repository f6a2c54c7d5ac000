//! Workflows from git repositories, and flow.lock.

use std::fs;

use serde_json::json;

use crate::support::*;

/// Commits files to a repository beside the project, moves its tag `v1` there, and gives the commit.
fn publish(project: &Project, name: &str, files: &[(&str, &str)]) -> String {
    let dir = format!("../{name}");
    files
        .iter()
        .for_each(|(path, text)| _ = project.write(&format!("{dir}/{path}"), text));
    let identity = [
        "-C",
        &dir,
        "-c",
        "user.name=Test",
        "-c",
        "user.email=test@example.com",
    ];
    let git = |args: &[&str]| project.git(&[&identity, args].concat());
    git(&["init", "-q", "-b", "main"]);
    git(&["add", "-A"]);
    git(&["commit", "-qm", "Publish"]);
    git(&["tag", "-fam", "Release", "v1"]);
    git(&["rev-parse", "HEAD"])
}

fn url(project: &Project, name: &str) -> String {
    format!("file://{}", project.root.join(name).display())
}

fn saying(word: &str) -> String {
    format!("{{phases: {{say: {{run: echo {word}}}}}, outputs: {{said: phases.say.output}}}}")
}

fn calling(address: &str) -> String {
    format!(
        "{{phases: {{call: {{uses: '{address}'}}}}, outputs: {{said: phases.call.output.said}}}}"
    )
}

#[track_caller]
fn said(project: &Project, args: &[&str]) -> String {
    let run = project
        .flow(&[&["run", "--json"], args].concat())
        .exits(0)
        .json();
    run["outputs"]["said"].as_str().unwrap().to_owned()
}

#[test]
fn a_chain_of_three_is_pinned_and_runs_offline_once_its_repositories_are_gone() {
    let project = Project::new();
    let third = publish(&project, "third", &[("ci/say.yaml", &saying("hello"))]);
    let second = calling(&format!("{}//ci/say.yaml@v1", url(&project, "third")));
    let second = publish(
        &project,
        "second",
        &[
            ("a.yaml", &calling("./sub/b.yaml")),
            ("sub/b.yaml", &second),
        ],
    );
    project.workflow(&calling(&format!(
        "{}//a.yaml@main",
        url(&project, "second")
    )));

    project.flow(&["validate"]).exits(0);
    assert!(!project.dir.join("flow.lock").exists());
    let pins = project.flow(&["lock", "--json"]).exits(0).json();
    assert_eq!(
        [&pins[0]["commit"], &pins[1]["commit"]],
        [&json!(second), &json!(third)]
    );

    ["second", "third"]
        .iter()
        .for_each(|name| fs::remove_dir_all(project.root.join(name)).unwrap());
    assert_eq!(
        [
            said(&project, &["--offline", "--locked"]),
            said(&project, &[])
        ],
        ["hello", "hello"]
    );
}

#[test]
fn a_moved_tag_changes_nothing_until_the_lock_is_updated() {
    let project = Project::new();
    publish(&project, "lib", &[("a.yaml", &saying("old"))]);
    project.workflow(&calling("../lib//a.yaml@v1"));
    assert_eq!(said(&project, &[]), "old");
    let pinned = project.read("flow.lock");
    assert_has(&pinned, "  ../lib@v1: ");

    let moved = publish(&project, "lib", &[("a.yaml", &saying("new"))]);
    // As on a colleague's machine.
    fs::remove_dir_all(project.state.join("fetched-workflows")).unwrap();
    project
        .flow(&["run", "--offline"])
        .exits(2)
        .says("is not in the cache");
    project.flow(&["lock"]).exits(0);
    assert_eq!(
        (said(&project, &[]), project.read("flow.lock")),
        ("old".to_owned(), pinned)
    );

    project
        .flow(&["lock", "--update"])
        .exits(0)
        .says(&moved[..12])
        .says("moved from");
    assert_eq!(said(&project, &["--locked"]), "new");
    project
        .workflow(&saying("own"))
        .flow(&["lock", "--prune"])
        .exits(0)
        .says("removed");
    assert!(!project.read("flow.lock").contains(&moved));
}

#[test]
fn a_run_keeps_its_pins_and_an_address_can_be_run_by_itself() {
    let project = Project::new();
    let asking = |word| saying(word).replace("say: {", "ok: {ask: Go?}, say: {needs: ok, ");
    let first = publish(&project, "lib", &[("a.yaml", &asking("old"))]);
    project
        .workflow(&calling("../lib//a.yaml@v1"))
        .flow(&["run"])
        .exits(3);
    publish(&project, "lib", &[("a.yaml", &asking("new"))]);
    project.flow(&["lock", "--update"]).exits(0);
    fs::remove_dir_all(project.state.join("fetched-workflows")).unwrap();
    project.flow(&["answer", "call/ok", "yes"]).exits(0);
    assert_eq!(project.view()["outputs"]["said"], "old");

    for (reference, word) in [("main", "new"), (&first, "old"), (&first[..9], "old")] {
        assert_eq!(
            said(
                &project,
                &[&format!("{}//a@{reference}", url(&project, "lib")), "--yes"]
            ),
            word
        );
    }
}

#[test]
fn what_cannot_be_fetched_or_reaches_outside_exits_2_before_anything_runs() {
    let project = Project::new();
    project
        .write("../secret.md", "secret")
        .write("../secret.yaml", saying("secret"))
        .write("../lib/README", "");
    std::os::unix::fs::symlink(
        project.root.join("secret.md"),
        project.root.join("lib/link.md"),
    )
    .unwrap();
    std::os::unix::fs::symlink(
        project.root.join("secret.yaml"),
        project.root.join("lib/link.yaml"),
    )
    .unwrap();
    std::os::unix::fs::symlink(&project.root, project.root.join("lib/door")).unwrap();
    let absolute = format!(
        "phases: {{a: {{prompt_file: {}/secret.md}}}}",
        project.root.display()
    );
    let escapes = [
        (
            "dots.yaml",
            "phases: {a: {prompt_file: ../../../secret.md}}",
        ),
        ("absolute.yaml", &absolute),
        ("linked.yaml", "phases: {a: {prompt_file: link.md}}"),
        ("folder.yaml", "phases: {a: {prompt_file: door/secret.md}}"),
        ("include.yaml", "phases: {a: {prompt: '{{> ./link.md}}'}}"),
        (
            "persona.yaml",
            "phases: {a: {prompt: x, agent: {model: claude, persona: ./link.md}}}",
        ),
        (
            "program.yaml",
            "{harnesses: {h: {command: [./door/bin/sh]}}, phases: {a: {prompt: x, agent: h}}}",
        ),
        ("uses.yaml", "phases: {a: {uses: ../../../secret.yaml}}"),
        (
            "relative.yaml",
            "phases: {a: {uses: '../../../lib//a.yaml@v1'}}",
        ),
    ];
    let looping = calling(&format!("{}//loop.yaml@v1", url(&project, "lib")));
    publish(
        &project,
        "lib",
        &[
            &escapes[..],
            &[("a.yaml", &saying("x")), ("loop.yaml", &looping)],
        ]
        .concat(),
    );
    let refusal = |address: &str, flags: &[&str]| {
        project.workflow(&format!(
            "phases:\n  first: {{run: note ran x}}\n  call: {{uses: '{address}'}}"
        ));
        project
            .flow(&[&["run"], flags].concat())
            .exits(2)
            .says("help:")
    };
    for (address, flags, words) in [
        ("../gone//a.yaml@v1", &[][..], "cannot fetch"),
        ("../lib//a.yaml@v2", &[], "did you mean `v1`?"),
        ("../lib//b.yaml@v1", &[], "has no file `b.yaml`"),
        ("../lib//link.yaml@v1", &[], "outside its repository"),
        ("../lib//../secret.yaml@v1", &[], "not a file inside"),
        ("../lib//a.yaml@v1", &["--locked"], "flow lock"),
        ("../lib//a.yaml@v1", &["--offline"], "has no pin"),
    ] {
        refusal(address, flags).says(words).says("flow.yaml:3:16");
    }
    for (file, _) in escapes {
        refusal(&format!("../lib//{file}@v1"), &[])
            .says("outside its repository")
            .says(&format!("{file}:1:"));
    }
    refusal("../lib//loop.yaml@v1", &[]).says("loop.yaml -> loop.yaml");
    assert_eq!(
        (project.note("ran"), project.dir.join("flow.lock").exists()),
        (String::new(), false)
    );
}

#[test]
fn a_lock_that_cannot_be_read_is_left_as_it_is() {
    let project = Project::new();
    publish(&project, "lib", &[("a.yaml", &saying("x"))]);
    project.workflow(&calling("../lib//a.yaml@v1"));
    for (lock, words) in [
        (
            "<<<<<<< HEAD\nversion: 1\n=======\n".to_owned(),
            "cannot read flow.lock",
        ),
        (
            "version: 1\npins: {../lib@v1: ../../etc}".to_owned(),
            "not the full id",
        ),
        (
            format!("version: 1\npins: {{../lib@v1: {}}}", "a".repeat(40)),
            "no longer has the commit",
        ),
        (
            "version: 2\npins: [another, shape]".to_owned(),
            "newer flow",
        ),
    ] {
        project.write("flow.lock", &lock);
        ["run", "lock"]
            .iter()
            .for_each(|command| _ = project.flow(&[command]).exits(2).says(words));
        assert_eq!(project.read("flow.lock"), lock);
    }
}

#[test]
fn a_reload_takes_the_pins_of_the_lock_and_keeps_to_the_runs_flags() {
    let project = Project::new();
    publish(&project, "lib", &[("a.yaml", &saying("old"))]);
    assert_eq!(said(&project, &["../lib//a.yaml@v1"]), "old");
    publish(&project, "lib", &[("a.yaml", &saying("new"))]);
    project
        .flow(&["lock", "--update", "../lib//a.yaml@v1"])
        .exits(0);
    assert_eq!(
        project
            .flow(&["resume", "--reload", "--json"])
            .exits(0)
            .json()["outputs"]["said"],
        "new"
    );

    for (flags, code) in [(&["--locked"][..], 2), (&["--offline"], 2), (&[], 0)] {
        said(project.workflow(&calling("../lib//a.yaml@v1")), flags);
        project
            .workflow(&calling("../lib//a.yaml@main"))
            .flow(&["resume", "--reload"])
            .exits(code);
        assert_eq!(project.read("flow.lock").contains("@main"), code == 0);
    }
}

#[test]
fn pruning_from_a_subfolder_keeps_the_projects_pins() {
    let project = Project::new();
    publish(&project, "lib", &[("a.yaml", &saying("x"))]);
    project
        .workflow(&calling("../lib//a.yaml@v1"))
        .write("sub/flow.yaml", calling("../../lib//a.yaml@main"));
    project.flow(&["lock", "."]).exits(0);
    let pinned = project.read("flow.lock");
    Running::start(
        project
            .command(FLOW)
            .current_dir(project.dir.join("sub"))
            .args(["lock", "--prune"]),
    )
    .finish()
    .exits(0);
    assert_eq!(
        (pinned.matches("../lib@").count(), project.read("flow.lock")),
        (2, pinned)
    );
}
