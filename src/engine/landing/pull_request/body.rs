//! Keeps the description of a pull request within GitHub's limit, and up to date after a resume.

use super::evidence;
use crate::base::text;
use crate::engine::context::Context;
use crate::engine::landing::description::{caveats_in, without_caveats};
use crate::engine::landing::{FinishedWork, landing_context};
use crate::engine::{Abort, Engine, Halt};
use crate::model::digests::DescriptionEdit;
use crate::model::{Conclusion, Event, HistoryStyle, Landing};

/// GitHub's limit, less a margin.
const MAX_BODY_BYTES: usize = 60_000;

/// Shortens a body to what GitHub takes, and keeps all of its caveats.
pub(super) fn fit_body(body: &str) -> String {
    let body = text::printable(body);
    if body.len() <= MAX_BODY_BYTES {
        return body.into_owned();
    }
    let caveats = caveats_in(&body).unwrap_or_default();
    let room = MAX_BODY_BYTES.saturating_sub(caveats.len());
    format!(
        "{}\n\n{caveats}",
        text::abridge(&without_caveats(&body), room)
    )
    .trim_end()
    .to_owned()
}

/// Puts `new` in the place of `written`, which flow wrote. If people have edited that text, only
/// the evidence and the caveats are replaced.
fn revise_body(current: &str, written: Option<&str>, new: &str) -> String {
    let mut current = current.replace("\r\n", "\n");
    let written = written.map(str::trim);
    if let Some(written) = written.filter(|it| !it.is_empty() && current.contains(it)) {
        return current.replacen(written, new.trim(), 1);
    }
    if let (Some(old), Some(latest)) = (evidence::find_in(&current), evidence::find_in(new)) {
        current.replace_range(old, &new[latest]);
    }
    let caveats = caveats_in(new).unwrap_or_default();
    format!("{}\n\n{caveats}", without_caveats(&current))
        .trim()
        .to_owned()
}

impl Engine<'_> {
    /// A follow-up keeps a text that came from an agent or from the first commits, so that no
    /// second description is paid for.
    async fn present_body(
        &self,
        work: &FinishedWork<'_>,
        written: Option<&str>,
    ) -> Result<String, Abort> {
        let land = &self.plan.land;
        let is_written_once =
            land.body.is_none() && (land.describe.is_some() || land.history == HistoryStyle::Tidy);
        if self.latest_follow_up().is_none() || !is_written_once {
            return Ok(self.proposal(work).await?.body);
        }
        let text = written.and_then(|body| Some(body[..evidence::find_in(body)?.start].to_owned()));
        let text = text.or(self.goal_of_branch()).unwrap_or_default();
        self.with_evidence(work, text).await
    }

    /// Brings an open pull request's description in line with the run as it now is. It gives the
    /// reason if that fails.
    pub(in crate::engine::landing) async fn update_description(
        &self,
        work: &FinishedWork<'_>,
    ) -> Result<Option<String>, Halt> {
        let Some(Landing::Proposed {
            url,
            body: written,
            onto,
        }) = self.journal.state().landing.clone()
        else {
            return Ok(None);
        };
        let body = match self.present_body(work, written.as_deref()).await {
            Ok(body) => body,
            Err(Abort::Fail(why)) => return Ok(Some(why)),
            Err(Abort::Halt(halt)) => return Err(halt),
        };
        if written
            .as_ref()
            .map_or(caveats_in(&body).is_none(), |written| *written == body)
        {
            return Ok(None);
        }
        let pull_request = url.as_deref().unwrap_or(work.branch);
        let edit = async |context: &Context| {
            let revise = |current: &str| fit_body(&revise_body(current, written.as_deref(), &body));
            let destination = self.destination(work.branch).await?;
            match destination.opener() {
                Some(opener) => self.edit_through_api(&destination, opener, revise).await?,
                None => self.edit_through_gh(context, pull_request, revise).await?,
            }
            Ok(Conclusion::from_error(None))
        };
        let revision = DescriptionEdit {
            pull_request,
            from: written.as_deref(),
            to: &body,
        }
        .digest();
        let ended = self
            .run_unit(landing_context(work, "description"), &revision, &[], edit)
            .await?;
        if !ended.has_failed() {
            self.record(Event::Landed {
                landing: Landing::Proposed {
                    url,
                    body: Some(body),
                    onto,
                },
            })?;
        }
        Ok(ended.result.error.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::{MAX_BODY_BYTES, fit_body, revise_body};

    #[test]
    fn an_edited_description_keeps_its_words_and_gets_the_present_caveats() {
        let current = "Mine.\r\n\r\nCaveats:\r\n\r\n- dissent: `old`\r\n\r\nCloses nothing.";
        let revised = revise_body(
            current,
            Some("Theirs."),
            "Theirs.\n\nCaveats:\n\n- waived: `new`",
        );
        assert_eq!(
            revised,
            "Mine.\n\nCloses nothing.\n\nCaveats:\n\n- waived: `new`"
        );
    }

    #[test]
    fn a_body_that_is_too_long_keeps_every_caveat() {
        let caveats = format!(
            "Caveats:\n\n{}",
            vec![format!("- waived: `{}`", "y".repeat(1200)); 30].join("\n")
        );
        let body = fit_body(&format!("{}\n\n{caveats}", "x".repeat(2 * MAX_BODY_BYTES)));
        assert!(body.ends_with(&caveats));
        assert!(body.len() < MAX_BODY_BYTES + 1000);
    }
}
