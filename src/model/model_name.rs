//! Model strings: `harness[:model[:effort]]`.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The harness name that leaves the choice of a harness to flow.
pub const AUTO: &str = "auto";
const EFFORTS: [&str; 6] = ["minimal", "low", "medium", "high", "xhigh", "max"];

/// A harness, with the model and the effort to ask it for. It is stored as its model string.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Model {
    pub harness: String,
    /// The model's name. None stands for the harness's default model.
    pub name: Option<String>,
    pub effort: Option<String>,
}

impl Model {
    pub fn auto() -> Self {
        Self {
            harness: AUTO.to_owned(),
            name: None,
            effort: None,
        }
    }

    /// Whether the two are the same model of the same harness, whatever their efforts.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.harness == other.harness && self.name == other.name
    }

    pub fn is_auto(&self) -> bool {
        self.harness == AUTO
    }
}

impl TryFrom<String> for Model {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl std::str::FromStr for Model {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (harness, rest) = text.trim().split_once(':').unwrap_or((text.trim(), ""));
        // A model's name may hold a colon itself, so only a known effort is split off.
        let (name, effort) = match rest.rsplit_once(':') {
            Some((name, effort)) if EFFORTS.contains(&effort) => (name, Some(effort.to_owned())),
            _ => (rest, None),
        };
        if harness.is_empty() || text.chars().any(char::is_control) || name.starts_with('-') {
            return Err(format!(
                "`{text}` is not a model string such as claude:opus:high"
            ));
        }
        if harness == AUTO && !name.is_empty() {
            return Err(format!(
                "`auto` cannot take the model `{name}`, since it may be any harness"
            ));
        }
        Ok(Self {
            harness: harness.to_owned(),
            name: Some(name.to_owned()).filter(|name| !name.is_empty()),
            effort,
        })
    }
}

impl fmt::Display for Model {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.harness)?;
        match (&self.name, &self.effort) {
            (None, None) => Ok(()),
            (Some(name), None) => write!(formatter, ":{name}"),
            (None, Some(effort)) => write!(formatter, "::{effort}"),
            (Some(name), Some(effort)) => write!(formatter, ":{name}:{effort}"),
        }
    }
}

impl From<Model> for String {
    fn from(model: Model) -> Self {
        model.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::damaged_text;

    const MODELS: [&str; 4] = [
        "claude:opus:high",
        "openrouter:qwen/qwen3:free",
        "auto::low",
        "codex",
    ];

    #[test]
    fn only_known_efforts_are_split_off() {
        for (text, name, effort) in [
            ("claude", None, None),
            ("claude:opus:high", Some("opus"), Some("high")),
            ("claude::low", None, Some("low")),
            ("pi:qwen/qwen3:free", Some("qwen/qwen3:free"), None),
            (
                "pi:qwen/qwen3:free:max",
                Some("qwen/qwen3:free"),
                Some("max"),
            ),
        ] {
            let model: Model = text.parse().unwrap();
            assert_eq!(model.name.as_deref(), name);
            assert_eq!(model.effort.as_deref(), effort);
            assert_eq!(model.to_string(), text);
        }
    }

    proptest::proptest! {
        #![proptest_config(damaged_text::config(2000))]

        /// The journal stores a model as its text.
        #[test]
        fn any_model_is_read_back_as_it_was_written(
            text in damaged_text::mangled(&MODELS),
        ) {
            if let Ok(model) = text.parse::<Model>() {
                assert_eq!(model.to_string().parse(), Ok(model));
            }
        }
    }
}
