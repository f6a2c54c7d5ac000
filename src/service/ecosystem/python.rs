//! Projects of uv, Poetry and pip.
//!
//! Each worktree gets a virtualenv of its own in `.venv`. A shared one would import the files of
//! whichever folder was installed in it.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Ecosystem, Packages, RootFiles, has_make_test};
use crate::base::text;

/// Unlike `pytest` alone, this also finds the modules of a project that is not installed.
const TEST_COMMAND: &str = "python -m pytest -q";

const TESTS: &[&str] = &["test_*.py", "*_test.py"];

pub(super) const TEST_SETTINGS: &[&str] = &[
    "conftest.py",
    "pyproject.toml",
    "*pytest.ini",
    "*pytest.toml",
    "tox.ini",
    "setup.cfg",
    ".coveragerc",
];

const REQUIREMENTS_FILES: [&str; 9] = [
    "requirements.txt",
    "requirements-dev.txt",
    "requirements-test.txt",
    "requirements_dev.txt",
    "requirements_test.txt",
    "dev-requirements.txt",
    "test-requirements.txt",
    "requirements/test.txt",
    "requirements/tests.txt",
];

/// The parts of pyproject.toml that matter here.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct PyProject {
    project: Option<Metadata>,
    build_system: Option<IgnoredAny>,
    dependency_groups: RequirementLists,
    tool: Tools,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Metadata {
    optional_dependencies: RequirementLists,
}

#[derive(Default, Deserialize)]
struct Tools {
    poetry: Option<IgnoredAny>,
}

/// Extras or dependency groups, by name.
#[derive(Default, Deserialize)]
struct RequirementLists(BTreeMap<String, Vec<Requirement>>);

#[derive(Deserialize)]
#[serde(untagged)]
enum Requirement {
    Package(String),
    /// A group may include another group.
    Other(IgnoredAny),
}

impl Requirement {
    /// A plugin such as pytest-cov counts too, since it brings pytest with it.
    fn is_pytest(&self) -> bool {
        matches!(self, Self::Package(name) if name.starts_with("pytest"))
    }
}

impl RequirementLists {
    /// The name of the shortest list that has pytest, since that is the quickest to install.
    fn name_of_list_with_pytest(&self) -> Option<&str> {
        let lists = self.0.iter();
        let with_pytest = lists.filter(|(_, list)| list.iter().any(Requirement::is_pytest));
        let (name, _) = with_pytest.min_by_key(|(_, list)| list.len())?;
        Some(name)
    }
}

impl PyProject {
    fn extra_with_pytest(&self) -> Option<&str> {
        let extras = &self.project.as_ref()?.optional_dependencies;
        extras.name_of_list_with_pytest()
    }

    fn group_with_pytest(&self) -> Option<&str> {
        self.dependency_groups.name_of_list_with_pytest()
    }
}

pub fn detect(files: &RootFiles) -> Option<Ecosystem> {
    let manifest: PyProject = toml::from_str(&files.text("pyproject.toml")).unwrap_or_default();
    let uses_pip = [
        "pyproject.toml",
        "setup.py",
        "pytest.ini",
        "requirements.txt",
    ]
    .iter()
    .any(|file| files.has(file));
    let (tool, setup_commands) = if files.has("uv.lock") || files.is_ignored("uv.lock") {
        ("uv", uv_setup(files, &manifest))
    } else if files.has("poetry.lock") || manifest.tool.poetry.is_some() {
        ("Poetry", poetry_setup(files, &manifest))
    } else if uses_pip {
        ("pip", pip_setup(files, &manifest))
    } else {
        return None;
    };
    let mut ecosystem = Ecosystem {
        setup_commands,
        path: &[".venv/bin"],
        packages: Packages::Preset("python"),
        ..Ecosystem::new(tool, TEST_COMMAND, &[TESTS, TEST_SETTINGS].concat())
    };
    if tool == "pip" && has_make_test(files) {
        ecosystem.test_command = "make test";
        ecosystem.tests.push("Makefile");
    }
    Some(ecosystem)
}

fn uv_setup(files: &RootFiles, manifest: &PyProject) -> Vec<String> {
    let mut sync = "uv sync".to_owned();
    if files.has("uv.lock") {
        // Unlike `--frozen`, this fails if an agent adds a dependency and forgets the lock file.
        sync += " --locked";
    }
    match (manifest.group_with_pytest(), manifest.extra_with_pytest()) {
        // uv installs this group unasked.
        (Some("dev"), _) => {}
        (Some(group), _) => sync += &format!(" --group {}", text::shell_word(group)),
        (None, Some(extra)) => sync += &format!(" --extra {}", text::shell_word(extra)),
        (None, None) => {}
    }
    let mut commands = vec![sync];
    if !names_pytest_as_dependency(files) {
        commands.push("uv pip install --python .venv pytest".to_owned());
    }
    commands
}

fn poetry_setup(files: &RootFiles, manifest: &PyProject) -> Vec<String> {
    let mut install = "poetry install".to_owned();
    if let Some(extra) = manifest.extra_with_pytest() {
        install += &format!(" --extras {}", text::shell_word(extra));
    }
    let mut commands = vec![
        // Poetry would otherwise install the worktree in the user's active conda environment.
        "unset CONDA_PREFIX".to_owned(),
        "export POETRY_VIRTUALENVS_CREATE=true POETRY_VIRTUALENVS_IN_PROJECT=true".to_owned(),
        install,
    ];
    if !names_pytest_as_dependency(files) {
        commands.push("poetry run pip install pytest".to_owned());
    }
    if !files.has("poetry.lock") {
        // Poetry always writes one, and it would become part of the agent's change.
        // Unlike `rm`, this spares a lock file that the project commits later.
        commands.push("git clean -fq poetry.lock".to_owned());
    }
    commands
}

fn pip_setup(files: &RootFiles, manifest: &PyProject) -> Vec<String> {
    let mut commands = vec![
        "python3 -m venv .venv".to_owned(),
        // Before Python 3.13, a virtualenv does not hide itself from git.
        "echo '*' > .venv/.gitignore".to_owned(),
    ];
    let mut install = "python -m pip install".to_owned();
    let is_package = manifest.project.is_some() || manifest.build_system.is_some();
    if let Some(extra) = manifest.extra_with_pytest() {
        install += &format!(" -e {}", text::shell_word(&format!(".[{extra}]")));
    } else if is_package || files.has("setup.py") {
        install += " -e .";
    }
    for file in REQUIREMENTS_FILES.iter().filter(|file| files.has(file)) {
        install += &format!(" -r {file}");
    }
    if let Some(group) = manifest.group_with_pytest() {
        commands.push("python -m pip install 'pip>=25.1'".to_owned());
        install += &format!(" --group {}", text::shell_word(group));
    }
    commands.push(install + " pytest");
    commands
}

/// The word alone does not tell, since `[tool.pytest]` has it too.
fn names_pytest_as_dependency(files: &RootFiles) -> bool {
    let manifest = files.text("pyproject.toml");
    let is_poetry_entry = |line: &str| line.starts_with("pytest");
    manifest.contains("\"pytest")
        || manifest.contains("'pytest")
        || manifest.lines().any(is_poetry_entry)
}
