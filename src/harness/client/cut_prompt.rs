//! Detects that a server read only part of a prompt. Ollama silently cuts a prompt that is longer
//! than the model's context.

use std::time::Duration;

use reqwest::{Client, Url};
use serde::Deserialize;

use super::Problem;
use crate::model::FailureKind;

/// The smallest context that any model has. A lower count of tokens is a server's placeholder.
const SMALLEST_CONTEXT: u64 = 256;
/// How far a cut may be from the expected length, since Ollama keeps a prompt's first few tokens.
const KEPT_TOKENS: u64 = 4;

#[derive(Deserialize)]
struct LoadedModels {
    models: Vec<LoadedModel>,
}

#[derive(Deserialize)]
struct LoadedModel {
    name: String,
    context_length: Option<u64>,
}

/// Asks the Ollama behind a chat completions address for the size of a loaded model's context.
/// None if it does not say.
pub async fn ollama_context(
    client: &Client,
    url: &str,
    key: Option<&str>,
    model: &str,
) -> Option<u64> {
    let url = Url::parse(url.trim_end_matches('/'))
        .ok()?
        .join("api/ps")
        .ok()?;
    let mut request = client.get(url).timeout(Duration::from_secs(5));
    if let Some(key) = key {
        request = request.bearer_auth(key);
    }
    let body = request.send().await.ok()?.bytes().await.ok()?;
    let loaded: LoadedModels = serde_json::from_slice(&body).ok()?;
    let is_same_model = |name: &str| {
        name.trim_end_matches(":latest")
            .eq_ignore_ascii_case(model.trim_end_matches(":latest"))
    };
    loaded
        .models
        .into_iter()
        .find(|loaded| is_same_model(&loaded.name))?
        .context_length
}

/// Fails if the number of tokens that the server read shows that it cut the prompt.
pub fn check(prompt: &str, tokens_read: u64, context: Option<u64>) -> Result<(), Problem> {
    // Nearly every word takes a token or more, whatever the tokenizer.
    let words = prompt
        .split(|character: char| !character.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .count();
    let is_too_few = tokens_read < words as u64 * 3 / 4;
    // Some versions of Ollama cut a prompt to the whole context, and others to half of it.
    let is_at_a_cut = context.is_some_and(|context| {
        let could_overflow = prompt.len() as u64 > context;
        could_overflow
            && [context, context / 2]
                .iter()
                .any(|cut| cut.abs_diff(tokens_read) <= KEPT_TOKENS)
    });
    if tokens_read < SMALLEST_CONTEXT || !(is_too_few || is_at_a_cut) {
        return Ok(());
    }
    let message = format!(
        "the server read only {tokens_read} tokens of a prompt of {} bytes, which is longer than \
         the model's context. To fix it: give the model a larger context (for Ollama, set \
         OLLAMA_CONTEXT_LENGTH where the server runs)",
        prompt.len()
    );
    Err(Problem::new(FailureKind::NoAnswer, message))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_server_that_read_far_fewer_tokens_than_there_are_words_has_cut_the_prompt() {
        assert!(check(&"word ".repeat(20_000), 1024, None).is_err());
    }

    #[test]
    fn white_space_and_rules_that_take_few_tokens_are_no_sign_of_a_cut() {
        let line = format!("{}{} word\n", " ".repeat(80), "=".repeat(80));
        assert!(check(&line.repeat(300), 1200, None).is_ok());
    }
}
