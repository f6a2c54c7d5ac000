//! Personas: briefs that go before an agent's prompt, to give it one concern such as security.

use super::join;
use crate::base::digest::Digest;

/// An array that pairs each name with the text of `templates/personas/<name>.md`.
macro_rules! include_personas {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../templates/personas/", $name, ".md")))),*]
    };
}

const BUILT_IN: [(&str, &str); 10] = include_personas![
    "security",
    "portability",
    "cost",
    "performance",
    "tests",
    "dependencies",
    "first-use",
    "design",
    "docs",
    "wording"
];

#[derive(Clone, Debug)]
pub struct Persona {
    /// A built-in one's name, or a file's path as the workflow writes it.
    pub name: String,
    pub text: String,
    /// What stands for the persona in a call's digest: a digest of a file's text, or the name of a
    /// built-in one, so that new wording in flow does not make a resumed run pay again.
    pub identity: String,
}

impl Persona {
    pub fn built_in(name: &str) -> Option<Self> {
        let (_, text) = BUILT_IN.iter().find(|(known, _)| *known == name)?;
        Some(Self {
            name: name.to_owned(),
            text: (*text).to_owned(),
            identity: name.to_owned(),
        })
    }

    pub fn built_in_names() -> [&'static str; BUILT_IN.len()] {
        BUILT_IN.map(|(name, _)| name)
    }

    pub fn from_file(name: &str, text: &str) -> Self {
        Self {
            name: name.to_owned(),
            text: text.to_owned(),
            identity: Digest::of(&text).as_str().to_owned(),
        }
    }
}

/// The prompt with the persona's brief before it, if there is a persona.
pub fn with_persona(persona: Option<&Persona>, prompt: &str) -> String {
    match persona {
        Some(persona) => join([persona.text.clone(), prompt.to_owned()]),
        None => prompt.to_owned(),
    }
}
