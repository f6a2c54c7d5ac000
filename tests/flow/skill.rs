//! `flow skill`: its format, and its examples.

use std::collections::BTreeMap;

use crate::support::*;

fn code_blocks<'a>(skill: &'a str, language: &str) -> Vec<&'a str> {
    let blocks = skill.split("```").skip(1).step_by(2);
    blocks
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .collect()
}

#[test]
fn it_is_written_in_the_agent_skills_format_and_overwrites_no_edit() {
    let project = Project::without_git();
    let skill = project.flow(&["skill"]).exits(0).stdout;
    let header = skill.strip_prefix("---\n").unwrap().split("\n---\n").next();
    let header: BTreeMap<String, String> = serde_yaml::from_str(header.unwrap()).unwrap();
    assert_eq!(Vec::from_iter(header.keys()), ["description", "name"]);
    assert_eq!(header["name"], "flow");
    assert!((1..=1024).contains(&header["description"].len()));
    assert!(skill.lines().count() < 100);

    for dir in ["skills", "skills/flow"] {
        project
            .flow(&["skill", "-o", dir])
            .exits(0)
            .says("skills/flow/SKILL.md");
    }
    assert_eq!(project.read("skills/flow/SKILL.md"), skill);
    project.write("skills/flow/SKILL.md", "My own words.");
    project
        .flow(&["skill", "-o", "skills"])
        .exits(2)
        .says("--force");
    assert_eq!(project.read("skills/flow/SKILL.md"), "My own words.");
    project.flow(&["skill", "-o", "skills", "--force"]).exits(0);
    assert_eq!(project.read("skills/flow/SKILL.md"), skill);
}

#[test]
fn each_of_its_examples_works() {
    let project = Project::new();
    let skill = project.flow(&["skill"]).stdout;
    let coder = "await go; echo more >>dates.py; echo Done.";
    project
        .agent("coder", coder)
        .agent("critic", APPROVE)
        .program("make", "true");
    project.project_file("agents: { auto: coder, coder: coder, reviewer: critic }");
    project
        .write(
            ".flow/workflows/planned.yaml",
            code_blocks(&skill, "yaml")[0],
        )
        .commit();
    let mut run = String::new();
    let commands: Vec<_> = code_blocks(&skill, "sh")
        .into_iter()
        .flat_map(str::lines)
        .collect();
    for command in &commands {
        let words = shlex::split(&command.replace("RUN", &run)).unwrap();
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        if words[1] == "diff" {
            project.sign("go");
            project.await_status("succeeded");
        }
        let ran = project.flow(&words[1..]).exits(0);
        if command.contains("--json") && command.contains("--detach") {
            run = ran.json()["id"].as_str().unwrap().to_owned();
        }
    }
    assert!(commands.len() >= 9);
    assert_eq!(
        project.await_status("succeeded")["follow_ups"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
    for row in skill.lines().filter_map(|line| line.strip_prefix("| `")) {
        let name = row.split('`').next().unwrap();
        project
            .flow(&["validate", &format!("builtin:{name}")])
            .exits(0);
    }
}
