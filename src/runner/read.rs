//! Reads a file of the project for a template, as a phase would find it.

use super::call::Site;
use super::local::Local;
use crate::git::CommitId;
use crate::workflow::files::{MAX_FILE_BYTES, read_text, read_text_from};
use crate::workflow::paths::below;

impl Local {
    pub(super) async fn read(
        &self,
        path: &str,
        commit: Option<&CommitId>,
        site: Option<Site>,
    ) -> Result<String, String> {
        let path = below(path.as_ref())
            .filter(|_| !path.contains('\0'))
            .ok_or("it is not a path inside the project")?;
        let path = path.to_string_lossy().into_owned();
        let mut dir = self.settings.project.clone();
        if let (Some(repo), Some(commit)) = (&self.settings.repo, commit) {
            if let Some(bytes) = repo
                .read(commit, &path, MAX_FILE_BYTES as usize + 1)
                .await
                .map_err(|error| error.message)?
            {
                return read_text_from(&*bytes);
            }
            // Ignored files are in no commit, but may be where the last need left them.
            if !self.settings.private.contains(&path) {
                dir = self
                    .settings
                    .home
                    .worktree(&self.settings.run, site.ok_or("there is no such file")?.0);
            }
        }
        match dir.join(&path).canonicalize() {
            Ok(real) if !dir.canonicalize().is_ok_and(|dir| real.starts_with(dir)) => {
                Err("it is a link that leads out of the project".to_owned())
            }
            Ok(real) if !real.is_file() => Err("it is not a file".to_owned()),
            _ => read_text(&dir.join(&path)),
        }
    }
}
