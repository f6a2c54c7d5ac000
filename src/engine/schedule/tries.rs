//! `retries`: runs a phase again from its starting commit, after it has failed.

use std::time::Duration;

use crate::engine::context::Context;
use crate::engine::{Abort, Engine};
use crate::language::plan::Phase;
use crate::model::{CommitId, Conclusion};

const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(60);

/// How long to wait after so many tries have failed. It doubles with each.
fn backoff(failed_tries: u32) -> Duration {
    let factor = 2_u32.saturating_pow(failed_tries - 1);
    (FIRST_BACKOFF * factor).min(LONGEST_BACKOFF)
}

impl Engine<'_> {
    pub(super) async fn run_tries(
        &self,
        context: &Context,
        phase: &Phase,
        start: Option<CommitId>,
    ) -> Result<Conclusion, Abort> {
        let mut number = 1;
        loop {
            let mut this_try = context.at(context.path.nth_try(number));
            if number > 1 {
                this_try.calls.is_follow_up = true;
                let has_started = self.journal.state().units.contains_key(&this_try.path);
                if !has_started {
                    self.control.back_off(backoff(number - 1)).await?;
                }
            }
            let is_last = number > phase.retries;
            let recorded = self.journal.state().conclusion(&this_try.path).cloned();
            // A resume runs again only the try that failed the phase.
            this_try.retries_failure &= is_last || recorded.is_some_and(|it| it.is_permanent);
            let body = async |context: &Context| {
                Box::pin(self.run_passes(context, phase, start.as_ref())).await
            };
            let ended = self
                .run_unit(this_try, &phase.fingerprint, start.as_slice(), body)
                .await?;
            if is_last || !ended.has_failed() || ended.is_permanent {
                return Ok(Conclusion {
                    resume_point: None,
                    ..Conclusion::clone(&ended)
                });
            }
            number += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_doubles_up_to_a_minute() {
        let waits = [1, 2, 7, 8, 100].map(|failed_tries| backoff(failed_tries).as_millis());
        assert_eq!(waits, [500, 1000, 32_000, 60_000, 60_000]);
    }
}
