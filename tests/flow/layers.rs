//! Each folder of `src/` may import only from the folders before it in [`LAYERS`].

use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::ROOT;

/// From the lowest layer to the highest. The table in docs/architecture.md has the same order.
const LAYERS: &[&str] = &[
    "base", "model", "git", "machine", "prompts", "loading", "template", "harness", "language",
    "exec", "store", "forge", "engine", "view", "service", "frontend",
];

fn source_dir() -> PathBuf {
    Path::new(ROOT).join("src")
}

/// The Rust files in a layer, by their paths below `src/`, each with its text.
fn files_in(layer: &str) -> Vec<(PathBuf, String)> {
    let mut files = Vec::new();
    for entry in ignore::Walk::new(source_dir().join(layer)) {
        let path = entry.unwrap().into_path();
        if path.extension().is_some_and(|extension| extension == "rs") {
            let text = std::fs::read_to_string(&path).unwrap();
            files.push((path.strip_prefix(source_dir()).unwrap().to_owned(), text));
        }
    }
    files
}

/// The paths in a file that lead to a higher layer, or that hide which layer they lead to.
fn forbidden_paths(file: &Path, text: &str) -> Vec<String> {
    let own_layer = file.iter().next().unwrap();
    let position = LAYERS.iter().position(|layer| *layer == own_layer).unwrap();
    let allowed_layers = &LAYERS[..=position];
    let mut forbidden = Vec::new();
    for found in Regex::new(r"\bcrate::(\w+|\{|\*)")
        .unwrap()
        .captures_iter(text)
    {
        if !allowed_layers.contains(&&found[1]) {
            forbidden.push(found[0].to_owned());
        }
    }
    // Enough `super::` in a row reach the crate's root, and from there any layer.
    let depth = file.iter().count() - usize::from(file.ends_with("mod.rs"));
    let to_root = Regex::new(&format!(r"(super::){{{depth},}}({})\b", LAYERS.join("|"))).unwrap();
    forbidden.extend(
        to_root
            .find_iter(text)
            .map(|found| found.as_str().to_owned()),
    );
    forbidden
}

#[test]
fn no_folder_imports_from_a_higher_one() {
    let mut violations = Vec::new();
    for (file, text) in LAYERS.iter().flat_map(|layer| files_in(layer)) {
        for path in forbidden_paths(&file, &text) {
            violations.push(format!("src/{} uses `{path}`", file.display()));
        }
    }
    assert!(violations.is_empty(), "{}", violations.join("\n"));
}

#[test]
fn all_code_is_in_a_layer() {
    let mut outside: Vec<String> = source_dir()
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().file_name().to_string_lossy().into_owned())
        .filter(|name| !LAYERS.contains(&name.as_str()) && !name.starts_with('.'))
        .collect();
    outside.sort();
    assert_eq!(outside, ["lib.rs", "main.rs"]);
}

#[test]
fn an_import_in_the_wrong_direction_is_found_however_it_is_written() {
    for (file, text, expected) in [
        (
            "git/merge.rs",
            "use crate::engine::Engine;",
            "crate::engine",
        ),
        ("git/merge.rs", "use crate::{base, engine};", "crate::{"),
        (
            "git/merge.rs",
            "super::super::engine::run()",
            "super::super::engine",
        ),
        ("git/mod.rs", "use super::engine;", "super::engine"),
    ] {
        assert_eq!(forbidden_paths(Path::new(file), text), [expected]);
    }
}

#[test]
fn an_import_from_a_lower_layer_or_the_same_one_is_allowed() {
    let text = "use crate::base::text;\nuse crate::git::Repo;\nuse super::command::Git;";
    assert_eq!(forbidden_paths(Path::new("git/merge.rs"), text), [""; 0]);
}
