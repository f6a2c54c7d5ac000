//! Holds the docs to the product.

use std::path::{Path, PathBuf};

use crate::support::*;

fn pages() -> Vec<(PathBuf, String)> {
    let docs = std::fs::read_dir(Path::new(ROOT).join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    docs.filter(|path| path.extension().is_some_and(|extension| extension == "md"))
        .chain([Path::new(ROOT).join("README.md")])
        .map(|path| (path.clone(), std::fs::read_to_string(path).unwrap()))
        .collect()
}

/// A `yaml` block is a workflow, unless it is marked `yaml config`, `yaml test` or `yaml mock`.
#[test]
fn every_example_is_valid() {
    let mut examples = 0;
    for (path, page) in pages() {
        for (kind, text) in page
            .split("```")
            .skip(1)
            .step_by(2)
            .filter_map(|block| block.strip_prefix("yaml")?.split_once('\n'))
        {
            let project = Project::without_git();
            project.workflow("phases: {a: {prompt: x}}");
            let ran = match kind.trim() {
                "config" => project
                    .write("../state/config.yaml", text)
                    .flow(&["validate"]),
                "test" => project.write("a.test.yaml", text).flow(&["test"]),
                "mock" => project.write("mock.yaml", text).flow(&[
                    "run",
                    "--dry-run",
                    "--mock",
                    "mock.yaml",
                ]),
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
        for link in page
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next())
            .filter(|link| !link.starts_with("https:"))
        {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                path.clone()
            } else {
                path.with_file_name(file)
            };
            assert!(target.exists(), "{link} in {}", path.display());
            let text = std::fs::read_to_string(target).unwrap_or_default();
            let is_anchor = |line: &str| {
                line.starts_with('#')
                    && line
                        .trim_start_matches(['#', ' '])
                        .to_lowercase()
                        .replace(' ', "-")
                        .replace('.', "")
                        == anchor
            };
            assert!(
                anchor.is_empty() || text.lines().any(is_anchor),
                "{link} in {}",
                path.display()
            );
        }
    }
}

#[test]
fn every_command_flag_and_key_is_in_the_docs() {
    let (project, docs) = (
        Project::without_git(),
        pages()
            .into_iter()
            .map(|(_, page)| page)
            .collect::<String>(),
    );
    let help = project.flow(&["--help"]).stdout;
    let listed = help
        .split_once("Commands:\n")
        .unwrap()
        .1
        .lines()
        .take_while(|line| !line.is_empty());
    for command in listed
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !["", "help"].contains(name))
    {
        assert!(
            docs.contains(&format!("`{command}")),
            "the command {command}"
        );
        let help = project.flow(&[command, "--help"]).stdout;
        for flag in help
            .split_whitespace()
            .filter(|word| word.starts_with("--") && word.ends_with(char::is_alphabetic))
        {
            assert!(docs.contains(flag), "{command} {flag}");
        }
    }
    let schema = project.flow(&["schema"]).json();
    let maps = schema["definitions"]
        .as_object()
        .unwrap()
        .values()
        .chain([&schema]);
    for key in maps
        .filter_map(|map| map["properties"].as_object())
        .flat_map(|properties| properties.keys())
    {
        assert!(
            ["`", "{", " "]
                .iter()
                .any(|before| docs.contains(&format!("{before}{key}"))),
            "the key {key}"
        );
    }
}
