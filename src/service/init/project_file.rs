//! The text of the project file that `flow init` writes.

use handlebars::Handlebars;
use serde::Serialize;

use super::{sandbox, yaml_list};
use crate::base::error::{Error, Result};
use crate::base::opened_files;
use crate::service::ecosystem::{COMMON_TESTS, Ecosystem, RootFiles, has_install_script};

const TEMPLATE: &str = include_str!("../../../templates/init-project.hbs");

/// Protected even where they are absent, since a file that is added there takes effect.
const ALWAYS_PROTECTED: [&str; 3] = [".github/**", ".flow/**", "/flow.yaml"];

/// The settings of other CI services, and git hooks. Each is protected if the project has it.
const PROTECTED_IF_PRESENT: [&str; 11] = [
    ".gitlab-ci.yml",
    ".circleci/",
    ".buildkite/",
    ".gitea/",
    ".forgejo/",
    ".travis.yml",
    "Jenkinsfile",
    "azure-pipelines.yml",
    "bitbucket-pipelines.yml",
    ".husky/",
    ".pre-commit-config.yaml",
];

/// The files of settings and keys that are copied into worktrees, if git ignores them.
const ENV_FILES: [&str; 2] = [".env", ".env.test"];

/// What the template needs. Each list is already written as YAML.
#[derive(Serialize)]
struct Values<'a> {
    check: Option<&'a str>,
    setup: &'a [String],
    path: Option<String>,
    copy: Option<String>,
    protect: String,
    tests: String,
    sandbox: String,
    is_sandbox_on: bool,
    /// Whether setup may build the project, on a system where flow cannot see that it does.
    may_keep_old_builds: bool,
}

pub fn files_to_copy(files: &RootFiles) -> Vec<&'static str> {
    let names = ENV_FILES.into_iter();
    names.filter(|name| files.is_ignored(name)).collect()
}

pub fn text(
    ecosystem: Option<&Ecosystem>,
    files: &RootFiles,
    is_sandbox_on: bool,
) -> Result<String> {
    let mut protected = ALWAYS_PROTECTED.to_vec();
    protected.extend(PROTECTED_IF_PRESENT.iter().filter(|path| files.has(path)));
    let list_unless_empty = |items: &[&str]| (!items.is_empty()).then(|| yaml_list(items));
    let values = Values {
        check: ecosystem.map(|found| found.test_command),
        setup: ecosystem.map_or(&[], |found| &found.setup_commands),
        path: ecosystem.and_then(|found| list_unless_empty(found.path)),
        copy: list_unless_empty(&files_to_copy(files)),
        protect: yaml_list(&protected),
        tests: yaml_list(ecosystem.map_or(&COMMON_TESTS[..], |found| &found.tests)),
        sandbox: sandbox::value_for(ecosystem),
        is_sandbox_on,
        may_keep_old_builds: !opened_files::IS_SUPPORTED && has_install_script(files),
    };
    let mut handlebars = Handlebars::new();
    handlebars.register_escape_fn(handlebars::no_escape);
    let text = handlebars.render_template(TEMPLATE, &values);
    text.map_err(|error| Error::caused_by("cannot fill in the project file", error))
}
