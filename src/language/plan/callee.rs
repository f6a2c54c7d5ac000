//! A workflow that a phase calls with `uses`, and the arguments that it is given.

use indexmap::IndexMap;
use serde_json::{Map, Value};

use super::{Bound, Env, Guard};
use crate::base::digest::Digest;
use crate::language::workflow::root::Input;
use crate::template::Template;

/// A called workflow. Its phases are in the [`Group`](super::Group) that holds it.
pub struct Callee {
    /// The value of `uses`, as written.
    pub name: String,
    /// Whether it is a built-in workflow, or an exact copy of one.
    pub is_built_in: bool,
    /// The values under `with`, by input name.
    pub arguments: Vec<(String, Argument)>,
    /// The inputs that the workflow declares.
    pub inputs: IndexMap<String, Input>,
    pub env: Env,
    pub guard: Guard,
    /// The index of its folder in [`Plan::dirs`](super::Plan::dirs).
    pub dir: usize,
    /// Digest of the text of its file.
    pub source_digest: Digest,
}

/// A value under `with`.
#[derive(Clone)]
pub enum Argument {
    /// A number, a boolean or null.
    Plain(Value),
    Text {
        template: Bound<Template>,
        /// The path in the tag, if the text is one lone tag. The value then keeps its type.
        lone_path: Option<Vec<String>>,
    },
    List(Vec<Argument>),
    Map(Vec<(String, Argument)>),
}

/// A function that returns a template's rendered text, and the data that it was rendered from.
type Render<'a> = dyn FnMut(&Bound<Template>) -> Result<(String, Value), String> + 'a;

impl Argument {
    /// The templates in the argument, in the order in which [`value`](Self::value) renders them.
    pub fn templates(&self) -> Vec<&Bound<Template>> {
        match self {
            Self::Plain(_) => Vec::new(),
            Self::Text { template, .. } => vec![template],
            Self::List(items) => items.iter().flat_map(Self::templates).collect(),
            Self::Map(fields) => fields
                .iter()
                .flat_map(|(_, field)| field.templates())
                .collect(),
        }
    }

    /// The argument's value, with each of its templates rendered.
    pub fn value(&self, render: &mut Render) -> Result<Value, String> {
        match self {
            Self::Plain(value) => Ok(value.clone()),
            Self::Text {
                template,
                lone_path,
            } => {
                let (text, data) = render(template)?;
                match lone_path {
                    Some(path) => Ok(value_at(&data, path).cloned().unwrap_or_default()),
                    None => Ok(text.into()),
                }
            }
            Self::List(items) => items.iter().map(|item| item.value(render)).collect(),
            Self::Map(fields) => {
                let mut object = Map::new();
                for (key, field) in fields {
                    object.insert(key.clone(), field.value(render)?);
                }
                Ok(Value::Object(object))
            }
        }
    }
}

/// Follows a path whose segments are the keys of objects or the indices of arrays.
fn value_at<'a>(data: &'a Value, path: &[String]) -> Option<&'a Value> {
    let mut value = data;
    for segment in path {
        value = match value {
            Value::Array(items) => items.get(segment.parse::<usize>().ok()?)?,
            _ => value.get(segment)?,
        };
    }
    Some(value)
}
