//! Tests of workflows: how a `*.test.yaml` file is written, and whether a run meets a test.

mod compare;
mod judge;
mod judge_phase;
mod load;
mod person;
mod run;
mod suite;

use std::path::{Path, PathBuf};

use crate::loading::address::EXTENSIONS;
use judge::judge;
pub use load::{find_test_files, find_tested_workflow, load_suite};
pub use run::TestOutcome;
pub use suite::{Case, Suite};

/// The workflow that a test file is named after: `a/fix` for `a/fix.test.yaml`. None for other
/// files.
pub fn subject_of(path: &Path) -> Option<PathBuf> {
    let file_name = path.file_name()?.to_str()?;
    let (stem, extension) = file_name.rsplit_once(".test.")?;
    EXTENSIONS
        .contains(&extension)
        .then(|| path.with_file_name(stem))
}
