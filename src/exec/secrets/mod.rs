//! Looks up the values of a run's secrets. The engine, each keeper and each runner do this for
//! themselves, so that no value need be stored or sent.

mod commits;
mod env_file;

use std::collections::BTreeSet;

use crate::base::digest::Digest;
use crate::base::masking::{MIN_SECRET_LENGTH, Secret};
use crate::base::text_file::read_text;
use crate::model::SecretSources;

/// The length from which a guess is kept out of commits. A shorter one, such as `changeme`, may
/// well belong in an example file.
const MIN_GUARDED_GUESS_LENGTH: usize = 20;
/// The length from which a URL's password is a guess by itself. A shorter one is often a plain
/// word, such as `postgres`.
const MIN_LONE_PASSWORD_LENGTH: usize = 12;

/// The values of a run's secrets.
#[derive(Default)]
pub struct Secrets {
    /// Those that are masked, and that no commit may hold.
    pub guarded: BTreeSet<Secret>,
    only_masked: BTreeSet<Secret>,
}

impl Secrets {
    /// Looks in `declared_env`, in this process's own environment, and in the `.env` files.
    pub fn look_up(sources: &SecretSources, declared_env: &[(String, String)]) -> Self {
        let mut secrets = Self::default();
        for name in &sources.variables {
            let declared = declared_env.iter().filter(|(other, _)| other == name);
            let declared = declared.map(|(_, value)| value.clone());
            for value in declared.chain(std::env::var(name)) {
                secrets.guarded.extend(secret(sources, name, &value));
            }
        }
        for file in &sources.env_files {
            let text = read_text(file).unwrap_or_else(|_| {
                // A comment in another encoding must not hide the keys.
                String::from_utf8_lossy(&std::fs::read(file).unwrap_or_default()).into_owned()
            });
            for (name, value) in env_file::variables(&text) {
                secrets.add_from_env_file(sources, name, value);
            }
        }
        secrets
    }

    fn add_from_env_file(&mut self, sources: &SecretSources, name: &str, value: &str) {
        if sources.variables.iter().any(|listed| listed == name) {
            return self.guarded.extend(secret(sources, name, value));
        }
        let password = env_file::password_of_url(value);
        if password.is_none() && !env_file::has_secret_word(name) {
            return;
        }
        let lone_password = password.filter(|it| it.len() >= MIN_LONE_PASSWORD_LENGTH);
        for guess in [value].into_iter().chain(lone_password) {
            if guess.chars().count() >= MIN_GUARDED_GUESS_LENGTH {
                self.guarded.extend(secret(sources, name, guess));
            } else {
                self.only_masked.extend(secret(sources, name, guess));
            }
        }
    }

    /// Every secret that is to be masked.
    pub fn all(self) -> Vec<Secret> {
        self.guarded.into_iter().chain(self.only_masked).collect()
    }
}

/// None if the variable is exempt, or its value is too short or is public.
fn secret(sources: &SecretSources, name: &str, value: &str) -> Option<Secret> {
    let value = value.trim();
    let is_secret = value.chars().count() >= MIN_SECRET_LENGTH
        && !sources.exempt.iter().any(|exempt| exempt == name)
        && !sources.public.contains(&Digest::of(&value));
    is_secret.then(|| Secret {
        name: name.to_owned(),
        value: value.to_owned(),
    })
}
