//! Starts a cool-down when a call meets a usage limit, and keeps calls from a model that is in one.

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::local::Local;
use crate::harness::{Harness, reset_time};
use crate::machine::{CoolDown, Home};
use crate::model::{Failure, FailureKind, Model};

/// How long a cool-down lasts when the failure does not say when the limit resets.
const DEFAULT_LENGTH: SignedDuration = SignedDuration::from_mins(15);

/// The failure that a call to this model gets instead of being made. None if it is in no cool-down.
pub fn cool_down_failure(home: &Home, model: &Model) -> Option<Failure> {
    let cool_down = CoolDown::of(home, model)?;
    let message = format!(
        "{} (`flow doctor --reset {}` ends that), after: {}",
        cool_down.describe(),
        model.harness,
        cool_down.message
    );
    Some(Failure {
        resets_at: Some(cool_down.until),
        ..Failure::new(FailureKind::Quota, message)
    })
}

impl Local {
    /// As [`cool_down_failure`], except that a mocked run ignores cool-downs.
    pub(super) fn cool_down_failure(&self, model: &Model) -> Option<Failure> {
        if self.settings.mock.is_some() {
            return None;
        }
        cool_down_failure(&self.settings.home, model)
    }

    /// Records a quota failure for every run on the machine, and adds to it when the cool-down
    /// ends.
    pub(super) fn begin_cool_down(
        &self,
        harness: &Harness,
        model: &Model,
        failure: &mut Failure,
        failed_at: Timestamp,
    ) {
        let reported_reset = failure.resets_at.filter(|reset| *reset > failed_at);
        let until = reported_reset
            .or_else(|| reset_time(&failure.message, failed_at, &TimeZone::system()))
            .unwrap_or(failed_at + DEFAULT_LENGTH);
        let cool_down = CoolDown {
            harness: model.harness.clone(),
            model: limited_models(harness, model, &failure.message),
            until,
            message: failure.message.clone(),
        };
        // If the cool-down cannot be recorded there is nothing to wait for, and the chain moves on.
        let is_recorded = cool_down.begin(&self.settings.home).is_ok();
        failure.resets_at = is_recorded.then_some(until);
        failure.message += &format!(" ({})", cool_down.describe());
    }
}

/// What a usage limit applies to: one model, or one provider's models. None for the whole harness.
fn limited_models(harness: &Harness, model: &Model, message: &str) -> Option<String> {
    if let Some(name) = &model.name
        && mentions_model(message, name)
    {
        return Some(name.clone());
    }
    if harness.has_limit_per_provider(model) {
        return Some(CoolDown::provider_of(model));
    }
    None
}

fn mentions_model(message: &str, name: &str) -> bool {
    let message = message.to_lowercase();
    let name = name.to_lowercase();
    let is_separator = |letter: char| letter.is_whitespace() || ",;:()\"'`".contains(letter);
    let mut words = message.split(is_separator);
    message.contains("this model") || words.any(|word| word.trim_end_matches('.') == name)
}
