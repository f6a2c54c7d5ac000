//! Finds the project, and a workflow by its path or its name.

use std::path::{Path, PathBuf};

use crate::error::{Error, OnPath, Result};
use crate::text;

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
const FOLDERS: [&str; 2] = ["workflows", ".flow/workflows"];

/// The repository's root, or the current folder outside one. It runs no git, so that listing runs is quick.
pub fn project() -> Result<PathBuf> {
    let here = std::env::current_dir().on("read", Path::new("the current folder"))?;
    let is_root = |dir: &&Path| dir.join(".git").is_file() || dir.join(".git/HEAD").exists();
    Ok(here.ancestors().find(is_root).unwrap_or(&here).to_owned())
}

pub fn workflow(written: Option<&str>) -> Result<PathBuf> {
    let project = project()?;
    let with_extension = |stem: PathBuf| {
        EXTENSIONS.iter().map(|extension| stem.with_added_extension(extension)).find(|path| path.is_file())
    };
    let Some(written) = written else {
        return with_extension("flow".into()).or_else(|| with_extension(project.join("flow"))).ok_or_else(|| {
            Error::usage("there is no flow.yaml here")
                .help("name a workflow file, or write a flow.yaml; `flow demo` shows a small one at work")
        });
    };
    let path = Path::new(written);
    let is_path = written.contains('/')
        || path.extension().is_some_and(|extension| EXTENSIONS.iter().any(|known| extension == *known));
    if is_path || (path.exists() && !path.is_dir()) {
        return Ok(path.to_owned());
    }
    let named = FOLDERS
        .iter()
        .map(|folder| project.join(folder).join(written))
        .chain([path.to_owned()])
        .find_map(with_extension);
    named.ok_or_else(|| {
        let files = FOLDERS.iter().filter_map(|folder| project.join(folder).read_dir().ok()).flatten().flatten();
        let names: Vec<_> = files.filter_map(|file| Some(file.path().file_stem()?.to_str()?.to_owned())).collect();
        let help = match names.is_empty() {
            true => "name a file, or a workflow in workflows/ or .flow/workflows/".to_owned(),
            false => text::suggest(written, names.iter().map(String::as_str)),
        };
        Error::usage(format!("there is no workflow called `{written}`")).help(help)
    })
}
