//! Checks that the docs agree with the product.

use std::path::{Path, PathBuf};

use crate::support::*;

/// The path and text of the README and of each page in `docs/`.
fn pages() -> Vec<(PathBuf, String)> {
    let root = Path::new(ROOT);
    let mut paths = vec![root.join("README.md")];
    for entry in root.join("docs").read_dir().unwrap() {
        let path = entry.unwrap().path();
        if path.extension().is_some_and(|extension| extension == "md") {
            paths.push(path);
        }
    }
    paths
        .into_iter()
        .map(|path| (path.clone(), std::fs::read_to_string(path).unwrap()))
        .collect()
}

fn all_text() -> String {
    pages().into_iter().map(|(_, page)| page).collect()
}

/// The anchor by which a link names the Markdown heading `line`.
fn anchor_of(line: &str) -> String {
    let title = line.trim_start_matches(['#', ' ']);
    title.to_lowercase().replace(' ', "-").replace('.', "")
}

/// A `yaml` block is a workflow, unless it is marked `yaml config`, `yaml project`, `yaml test`,
/// `yaml mock` or `yaml eval`. One marked `yaml actions` is GitHub's, and `review_gate.rs` checks it.
#[test]
fn every_example_is_valid() {
    let mut examples = 0;
    for (path, page) in pages() {
        let code_blocks = page.split("```").skip(1).step_by(2);
        let yaml_blocks =
            code_blocks.filter_map(|block| block.strip_prefix("yaml")?.split_once('\n'));
        for (kind, text) in yaml_blocks {
            let project = Project::without_git();
            let workflow = r#"
phases:
  a:
    prompt: x
"#;
            project.workflow(workflow);
            let ran = match kind.trim() {
                "actions" => continue,
                "config" => project
                    .write("../state/config.yaml", text)
                    .flow(&["validate"]),
                "project" => project.project_file(text).flow(&["validate"]),
                "test" => project.write("a.test.yaml", text).flow(&["test"]),
                "eval" => {
                    project.git(&["init", "-q"]);
                    project.commit().write("tests/a.py", "").commit();
                    project.write(".flow/evals/a.yaml", text);
                    project.flow(&["eval", "run", "task", "--dry-run"])
                }
                "mock" => {
                    project.write("mock.yaml", text);
                    project.flow(&["run", "--dry-run", "--mock", "mock.yaml"])
                }
                _ => project.workflow(text).flow(&["validate"]),
            };
            assert_eq!(ran.code, Some(0), "in {}:\n{}", path.display(), ran.all());
            examples += 1;
        }
    }
    assert!(examples >= 10);
}

#[test]
fn every_link_leads_somewhere() {
    for (path, page) in pages() {
        let links = page
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.starts_with("https:")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                path.clone()
            } else {
                path.with_file_name(file)
            };
            assert!(target.exists(), "{link} in {}", path.display());
            let text = std::fs::read_to_string(target).unwrap_or_default();
            let is_anchor = |line: &str| line.starts_with('#') && anchor_of(line) == anchor;
            assert!(
                anchor.is_empty() || text.lines().any(is_anchor),
                "{link} in {}",
                path.display()
            );
        }
    }
}

#[test]
fn every_command_and_flag_is_in_the_docs() {
    let project = Project::without_git();
    let docs = all_text();
    let help = project.flow(&["--help"]).stdout;
    let commands = crate::pinned::help::subcommands_in(&help);
    assert!(commands.len() > 30);
    for command in commands {
        assert!(
            docs.contains(&format!("`{command}")),
            "the command {command}"
        );
        let help = project.flow(&[command, "--help"]).stdout;
        let flags = help
            .split_whitespace()
            .filter(|word| word.starts_with("--") && word.ends_with(char::is_alphabetic));
        for flag in flags {
            assert!(docs.contains(flag), "{command} {flag}");
        }
    }
}

#[test]
fn every_workflow_key_is_in_the_docs() {
    let project = Project::without_git();
    let docs = all_text();
    let schema = project.flow(&["schema"]).json();
    let maps = schema["definitions"]
        .as_object()
        .unwrap()
        .values()
        .chain([&schema]);
    let keys = maps
        .filter_map(|map| map["properties"].as_object())
        .flat_map(|properties| properties.keys());
    for key in keys {
        assert!(
            ["`", "{", " "]
                .iter()
                .any(|before| docs.contains(&format!("{before}{key}"))),
            "the key {key}"
        );
    }
}
