//! Answers an ACP agent's permission requests by the call's `access`.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use agent_client_protocol::v1::schema::{
    PermissionOptionKind, RequestPermissionOutcome, RequestPermissionRequest,
    SelectedPermissionOutcome, SessionUpdate, ToolCallContent, ToolCallId, ToolCallUpdate,
    ToolKind,
};

use super::Message;
use crate::base::text;
use crate::model::Access;

/// All that the agent has said of one tool call. A permission request may carry only the call's id.
#[derive(Clone, Default)]
struct KnownCall {
    title: Option<String>,
    kind: Option<ToolKind>,
    names_path_outside: bool,
}

/// Decides permission requests, from what it has seen of the agent's tool calls.
#[derive(Clone)]
pub struct Permissions {
    access: Access,
    dir: PathBuf,
    calls: Arc<Mutex<HashMap<ToolCallId, KnownCall>>>,
}

impl Permissions {
    pub fn new(access: Access, dir: PathBuf) -> Self {
        Self {
            access,
            dir,
            calls: Arc::default(),
        }
    }

    /// Remembers what an update says of a tool call.
    pub fn record(&self, update: &SessionUpdate) {
        match update {
            SessionUpdate::ToolCall(call) => {
                // Some agents use an id again for a new call.
                self.calls
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .remove(&call.tool_call_id);
                self.merge(&call.clone().into());
            }
            SessionUpdate::ToolCallUpdate(update) => _ = self.merge(update),
            _ => {}
        }
    }

    /// Adds an update to what is known of its call, and returns all that is now known.
    fn merge(&self, update: &ToolCallUpdate) -> KnownCall {
        let fields = &update.fields;
        let locations = fields
            .locations
            .iter()
            .flatten()
            .map(|location| &location.path);
        let diffs = fields
            .content
            .iter()
            .flatten()
            .filter_map(|content| match content {
                ToolCallContent::Diff(diff) => Some(&diff.path),
                _ => None,
            });
        let mut calls = self.calls.lock().unwrap_or_else(PoisonError::into_inner);
        let call = calls.entry(update.tool_call_id.clone()).or_default();
        if let Some(title) = &fields.title {
            call.title = Some(text::headline(title, 200));
        }
        call.kind = fields.kind.or(call.kind);
        call.names_path_outside |= locations.chain(diffs).any(|path| !self.is_inside(path));
        call.clone()
    }

    fn is_inside(&self, path: &Path) -> bool {
        self.dir.join(path).starts_with(&self.dir)
            && path.components().all(|part| part != Component::ParentDir)
    }

    pub fn decide(&self, request: &RequestPermissionRequest) -> RequestPermissionOutcome {
        let call = self.merge(&request.tool_call);
        let is_allowed = match (self.access, call.kind.unwrap_or(ToolKind::Other)) {
            (Access::Full, _) | (_, ToolKind::Read | ToolKind::Search | ToolKind::Think) => true,
            // An agent could give itself more access by changing its mode.
            (Access::Read, _) | (_, ToolKind::SwitchMode) => false,
            (_, ToolKind::Edit | ToolKind::Delete | ToolKind::Move) => !call.names_path_outside,
            (Access::Write, _) => true,
        };
        let title = call.title.unwrap_or_else(|| "a tool".to_owned());
        // "Always" may be saved into the user's own settings, so it is never chosen.
        let wanted = if is_allowed {
            Message::Tool(title).send();
            PermissionOptionKind::AllowOnce
        } else {
            Message::Denied(title).send();
            PermissionOptionKind::RejectOnce
        };
        let Some(option) = request.options.iter().find(|option| option.kind == wanted) else {
            return RequestPermissionOutcome::Cancelled;
        };
        RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(option.option_id.clone()))
    }
}
