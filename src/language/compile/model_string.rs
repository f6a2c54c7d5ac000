//! Checks a model string, `harness[:model[:effort]]`.

use crate::harness::Registry;
use crate::loading::diagnostic::{Code, Diagnostics};
use crate::loading::help::Help;
use crate::loading::source::Place;
use crate::model::{AUTO, Model};

/// Parses a model string, and checks that its harness exists. `agent_names` are only suggested, in
/// case one of them was meant.
pub fn parse_model(
    written: &str,
    place: Option<Place>,
    harnesses: &Registry,
    agent_names: &[&str],
    diagnostics: &mut Diagnostics,
) -> Option<Model> {
    let model: Model = match written.parse() {
        Ok(model) => model,
        Err(why) => {
            diagnostics
                .error(Code::InvalidValue, place, why)
                .help("write it as harness[:model[:effort]]");
            return None;
        }
    };
    let name = &model.harness;
    if model.is_auto() || harnesses.get(name).is_some() {
        return Some(model);
    }
    let harness_names = harnesses.names().chain([AUTO]);
    if written.contains(':') {
        let message = format!("unknown harness `{name}`");
        let help = Help::for_name(name, harness_names);
        diagnostics
            .error(Code::UnknownHarness, place, message)
            .help(help);
    } else {
        let message = format!("unknown agent or harness `{name}`");
        let help = Help::for_name(name, agent_names.iter().copied().chain(harness_names));
        diagnostics
            .error(Code::UnknownAgent, place, message)
            .help(help);
    }
    None
}
