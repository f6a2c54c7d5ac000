//! The text of the flow.yaml that `flow init` writes.

use super::{WORKFLOW_SCHEMA, yaml_list, yaml_word};
use crate::base::error::Result;
use crate::loading::built_in;
use crate::service::project::unknown_built_in;

/// [`starter`] fills in the words in capitals.
const STARTER: &str = include_str!("../../../templates/init.yaml");

/// The built-in `review` ignores the project file's `workspace`. Its copy has to say so.
const WORKSPACE_OF_REVIEW: &str = r#"
# These take the place of the project file's settings, so that no code of the change runs.
workspace: { setup: "true", path: [], copy: [] }
"#;

pub fn starter(models: &[String]) -> String {
    // The reviewer's chain starts with the second model, so that the coder does not review itself.
    let mut reviewers = models.to_vec();
    if !reviewers.is_empty() {
        reviewers.rotate_left(1);
    }
    let workflow = STARTER
        .replace("CODER", &chain_as_yaml(models))
        .replace("REVIEWER", &chain_as_yaml(&reviewers));
    with_schema_line(&workflow)
}

pub fn copy_of_built_in(name: &str) -> Result<String> {
    let original = built_in::text(&built_in::path(name)).ok_or_else(|| unknown_built_in(name))?;
    let mut copy = with_schema_line(original);
    if name == "review" {
        copy += WORKSPACE_OF_REVIEW;
    }
    Ok(copy)
}

fn with_schema_line(workflow: &str) -> String {
    let schema = WORKFLOW_SCHEMA.file;
    format!("# yaml-language-server: $schema=./{schema}\n{workflow}")
}

fn chain_as_yaml(models: &[String]) -> String {
    match models {
        [] => "auto".to_owned(),
        [only] => yaml_word(only),
        several => yaml_list(several),
    }
}
