//! Judges an agent's own change by the guard, before the check runs.

use super::job::{FailureCause, Job, JobFailure, Progress};
use crate::base::{globs, text};
use crate::engine::Abort;
use crate::model::{
    Access, Breach, BrokenRule, Caveat, CaveatKind, CommitId, CommittedSecret, NextStep, Role,
    StepKey,
};
use crate::prompts;

/// How many files are named in one line for a person.
const MAX_NAMED: usize = 3;

/// What the guard finds in an agent's commits.
#[derive(Default)]
struct GuardFindings {
    breaches: Vec<Breach>,
    /// Whether a commit before the last one holds something that no branch may.
    needs_clean_history: bool,
}

impl Job<'_> {
    /// Sends the work back if it breaks the guard. None if it may go on to its check.
    pub(super) async fn apply_guard(&mut self) -> Result<Option<Progress>, Abort> {
        // A loop may go on from a pass that broke the guard, so all its passes are judged together.
        let start = self.context.loop_start.clone().or(self.spec.start.cloned());
        let (Some(start), Some(head)) = (&start, self.rounds.head.clone()) else {
            self.note_guard_without_commits();
            return Ok(None);
        };
        if head == *start {
            return Ok(None);
        }
        let findings = self.inspect_change(start, &head).await?;
        let (allowed, standing) = self.context.guard.split_allowed(findings.breaches);
        let (by_hand, standing) = self.split_made_by_hand(standing, &head).await?;
        if !standing.is_empty() {
            return self.send_back_for(standing, start).map(Some);
        }
        if !by_hand.is_empty() {
            let text = format!("an edit by hand broke the guard: {}", describe(&by_hand));
            self.rounds
                .caveats
                .push(Caveat::new(CaveatKind::Waived, text));
        }
        if !allowed.is_empty() {
            let text = format!("`--allow` let it break the guard: {}", describe(&allowed));
            self.rounds
                .caveats
                .push(Caveat::new(CaveatKind::Waived, text));
        }
        if findings.needs_clean_history {
            self.rounds.head = Some(self.clean_history(start, &head).await?);
            self.rounds.committed_secrets.clear();
        }
        Ok(None)
    }

    /// Spares a turn where the work was sent back only for what a person has since allowed.
    pub(super) fn skip_turn_for_allowed_breaches(&mut self) {
        let breaches = self.rounds.breaches.clone();
        let (allowed, standing) = self.context.guard.split_allowed(breaches);
        if !allowed.is_empty() && standing.is_empty() {
            self.rounds.breaches.clear();
            self.rounds.next = NextStep::Check;
        }
    }

    fn note_guard_without_commits(&mut self) {
        if self.context.guard.can_be_broken() && self.spec.action.agent.access != Access::Read {
            let text = "the run has no isolation, so there is no commit for `guard` to judge";
            self.rounds
                .caveats
                .push(Caveat::new(CaveatKind::Unconfirmed, text));
        }
    }

    async fn inspect_change(
        &self,
        start: &CommitId,
        head: &CommitId,
    ) -> Result<GuardFindings, Abort> {
        // These two run side by side, since every turn waits for them and each starts a git.
        let (protected, mut findings) = tokio::try_join!(
            self.find_protected_files(start, head),
            self.find_large_files(start, head)
        )?;
        findings.breaches.splice(..0, protected);
        // A resolver cannot help editing the files that are in conflict.
        if self.spec.role == Role::Resolver
            && let Some(conflict) = &self.rounds.conflict
        {
            let is_its_own = |breach: &Breach| !conflict.files.contains(&breach.path);
            findings.breaches.retain(is_its_own);
        }
        for CommittedSecret { name, files } in &self.rounds.committed_secrets {
            if self.engine.secrets.exempt.contains(name) {
                continue;
            }
            findings.needs_clean_history = true;
            for path in files {
                findings.breaches.push(Breach {
                    path: path.clone(),
                    rule: BrokenRule::Secret { name: name.clone() },
                });
            }
        }
        Ok(findings)
    }

    async fn find_protected_files(
        &self,
        start: &CommitId,
        head: &CommitId,
    ) -> Result<Vec<Breach>, Abort> {
        let rules = &self.context.guard;
        if rules.protect.is_empty() {
            return Ok(Vec::new());
        }
        Ok(rules.protected_among(self.own_files(start, head).await?))
    }

    async fn find_large_files(
        &self,
        start: &CommitId,
        head: &CommitId,
    ) -> Result<GuardFindings, Abort> {
        let Some(limit) = self.context.guard.max_file_size else {
            return Ok(GuardFindings::default());
        };
        let repo = self.engine.repository()?;
        let merged_in = &self.rounds.merged_in;
        let large = repo.large_files(start, head, merged_in, limit).await?;
        let breach = |(path, size)| Breach {
            path,
            rule: BrokenRule::TooLarge { size, limit },
        };
        Ok(GuardFindings {
            breaches: large.grown.into_iter().map(breach).collect(),
            needs_clean_history: large.has_dropped_one,
        })
    }

    /// The files that differ from `start`, less those that are just as merged-in work left them.
    async fn own_files(&self, start: &CommitId, head: &CommitId) -> Result<Vec<String>, Abort> {
        let history = self.engine.history()?;
        let mut files = history.changed(start, head).await?;
        for theirs in &self.rounds.merged_in {
            let merge = history.merge_trees(start, theirs).await?;
            let differs_from_merge = history.changed(&merge.tree, head).await?;
            files.retain(|file| differs_from_merge.contains(file));
        }
        Ok(files)
    }

    fn send_back_for(
        &mut self,
        breaches: Vec<Breach>,
        start: &CommitId,
    ) -> Result<Progress, Abort> {
        let round = self.rounds.done;
        let described = describe(&breaches);
        let way_to_allow = way_to_allow(&breaches);
        self.engine.notice_once(format!(
            "`{}` broke the guard in round {round}: {described}; {way_to_allow}",
            self.context.path.public()
        ))?;
        let error = format!(
            "it still breaks the guard after {}: {described}; {way_to_allow}",
            text::count(round as usize, "round")
        );
        let prompt = prompts::guard_broken(&breaches, start, round + 1 == self.last_round);
        self.rounds.breaches = breaches;
        Ok(self.send_back(prompt, JobFailure::new(FailureCause::Guard, error)))
    }

    /// Makes one commit with the files of `head`, in place of all the agent's commits.
    async fn clean_history(&self, start: &CommitId, head: &CommitId) -> Result<CommitId, Abort> {
        let engine = self.engine;
        let commit = async || {
            let repo = engine.repository()?;
            let mut parents = vec![start];
            for theirs in &self.rounds.merged_in {
                if repo.contains(head, theirs).await? {
                    parents.push(theirs);
                }
            }
            let message = engine.mask(&self.message_of_whole_change());
            let commit = repo.commit(&head.tree(), &parents, &message).await?;
            engine.keep_commit("cleaned", &commit).await?;
            Ok(commit)
        };
        let step = StepKey::cleaned_history(self.context.step_owner(), head);
        let commit = engine.run_step(step, commit).await?;
        engine.notice_once(format!(
            "the commits of `{}` were replaced by one, since some held a secret or a large file",
            self.context.path.public()
        ))?;
        Ok(commit)
    }

    fn message_of_whole_change(&self) -> String {
        if let Some(message) = self.spec.keep.message() {
            return message.to_owned();
        }
        let phase = self.context.path.of_phase();
        format!("{phase}: {}", text::headline(&self.spec.task, 100))
    }
}

fn describe(breaches: &[Breach]) -> String {
    let described = breaches
        .iter()
        .map(|it| text::headline(&it.to_string(), 200));
    text::list(described, MAX_NAMED)
}

/// What a person can do to accept these breaches.
fn way_to_allow(breaches: &[Breach]) -> String {
    if let Some(name) = breaches.iter().find_map(Breach::secret) {
        return format!(
            "if that is no secret, add \"!{name}\" to `secrets` and resume with --reload"
        );
    }
    if breaches.len() > MAX_NAMED {
        return "to accept that, resume with `--allow GLOB` for those files".to_owned();
    }
    let flag = |breach: &Breach| {
        let glob = text::shell_word(&globs::literal(&breach.path));
        format!("--allow {glob}")
    };
    let flags: Vec<_> = breaches.iter().map(flag).collect();
    format!("to accept that, resume with `{}`", flags.join(" "))
}
