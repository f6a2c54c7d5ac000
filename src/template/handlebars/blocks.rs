//! Works out what a path in a template means inside `{{#each}}` and `{{#with}}`.

use handlebars::template::BlockParam;

use super::rewrite::name_of;
use crate::template::reference::{DataPath, path_of_fields};

/// An `{{#each}}` or `{{#with}}` around the tag that is being looked at.
pub struct Block {
    /// The paths that `this` may mean in the block. Empty if nothing is known of it.
    this_paths: Vec<DataPath>,
    /// The names that the block declares with `as |value key|`.
    variables: Vec<Variable>,
}

struct Variable {
    name: String,
    possible_paths: Vec<DataPath>,
}

impl Block {
    pub fn new(this_paths: Vec<DataPath>, declared: Option<&BlockParam>) -> Self {
        let variable = |name, possible_paths| Variable {
            name: name_of(name).to_owned(),
            possible_paths,
        };
        let variables = match declared {
            Some(BlockParam::Single(value)) => vec![variable(value, this_paths.clone())],
            Some(BlockParam::Pair((value, key))) => {
                vec![
                    variable(value, this_paths.clone()),
                    variable(key, Vec::new()),
                ]
            }
            _ => Vec::new(),
        };
        Self {
            this_paths,
            variables,
        }
    }
}

/// What a path in a template means.
pub struct ResolvedPath {
    /// The paths from the root of the data. Empty if nothing is known of the value.
    pub possible_paths: Vec<DataPath>,
    /// Whether the path means a global if the current element turns out to have no such field.
    pub may_be_global: bool,
}

/// Resolves a path, given as it is written and as its field names. The innermost block is last.
pub fn resolve_path(blocks: &[Block], written: &str, names: &[String]) -> ResolvedPath {
    let from_root = || ResolvedPath {
        possible_paths: vec![path_of_fields(names)],
        may_be_global: false,
    };
    if written.starts_with("@root") {
        return from_root();
    }
    let mut variables = blocks.iter().rev().flat_map(|block| &block.variables);
    if let Some(variable) = variables.find(|variable| Some(&variable.name) == names.first()) {
        return ResolvedPath {
            possible_paths: append_to_each(&variable.possible_paths, &names[1..]),
            may_be_global: false,
        };
    }
    let levels_up = written.matches("../").count();
    let Some(block) = blocks.iter().rev().nth(levels_up) else {
        return from_root();
    };
    let starts_at_this = ["this.", "this/", "./"]
        .iter()
        .any(|prefix| written.starts_with(prefix));
    let is_bare_name = levels_up == 0 && !names.is_empty() && !starts_at_this;
    ResolvedPath {
        possible_paths: append_to_each(&block.this_paths, names),
        may_be_global: is_bare_name,
    }
}

fn append_to_each(paths: &[DataPath], names: &[String]) -> Vec<DataPath> {
    paths
        .iter()
        .map(|path| [path.clone(), path_of_fields(names)].concat())
        .collect()
}
