//! Finds the secrets that an agent has committed.

use super::Secrets;
use crate::base::error::Result;
use crate::base::masking::{MaskedStream, Masker, Secret};
use crate::exec::local::Local;
use crate::git::Repo;
use crate::model::{CommitId, CommittedSecret, Range, Request};

impl Local {
    /// Masks the secrets that a call of this request may see.
    pub(in crate::exec) fn masker_for(&self, request: &Request) -> Masker {
        Masker::for_shortened_text(Secrets::look_up(&self.settings.secrets, &request.env).all())
    }

    /// The secrets in the files and the messages of an agent's commits, which are those of `range`
    /// that did not come with `merged_in`.
    pub(in crate::exec) async fn committed_secrets(
        &self,
        request: &Request,
        range: &Range,
        merged_in: &[CommitId],
    ) -> Result<Vec<CommittedSecret>> {
        let Some(repo) = &self.settings.repo else {
            return Ok(Vec::new());
        };
        let secrets = Secrets::look_up(&self.settings.secrets, &request.env);
        secrets.committed_in(repo, range, merged_in).await
    }
}

impl Secrets {
    /// The guarded secrets in the commits of `range` that did not come with `merged_in`.
    pub async fn committed_in(
        self,
        repo: &Repo,
        range: &Range,
        merged_in: &[CommitId],
    ) -> Result<Vec<CommittedSecret>> {
        let mut committed = Vec::new();
        if self.guarded.is_empty() || range.from == range.to {
            return Ok(committed);
        }
        let masker = Masker::new(Vec::from_iter(self.guarded));
        let mut stream = MaskedStream::new(&masker);
        let mut search = |chunk: &[u8]| _ = stream.push(chunk);
        repo.read_new_objects(range, merged_in, &mut search).await?;
        stream.finish();
        for secret in stream.found {
            committed.extend(locate(repo, range, secret).await?);
        }
        Ok(committed)
    }
}

/// Finds where a change has put a secret. None if it has only edited files that already had it.
async fn locate(repo: &Repo, range: &Range, secret: &Secret) -> Result<Option<CommittedSecret>> {
    let lines = secret.lines();
    let files_before = repo.files_with_any(&range.from, &lines).await?;
    let mut files = repo.files_with_any(&range.to, &lines).await?;
    files.retain(|file| !files_before.contains(file));
    let added = repo.added(range).await?.into_iter();
    files.extend(added.filter(|path| path.contains(&secret.value)));
    let is_new = !files.is_empty() || files_before.is_empty();
    Ok(is_new.then(|| CommittedSecret {
        name: secret.name.clone(),
        files,
    }))
}
