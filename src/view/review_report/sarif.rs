//! The format `sarif`, in its version 2.1.0.

use serde_json::{Value, json};

use super::{PlacedFinding, ReviewReport};
use crate::forge::encode_path;
use crate::model::{PanelVerdict, Severity};

pub fn log(report: &ReviewReport) -> Value {
    let rules = [Severity::Blocker, Severity::Major, Severity::Minor].map(|severity| {
        let text = format!("A reviewing model has found a {severity} problem.");
        json!({ "id": severity, "shortDescription": { "text": text } })
    });
    let failures = report.error.iter();
    let failures = failures.map(|text| json!({ "level": "error", "message": { "text": text } }));
    json!({
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": { "name": "flow", "version": env!("CARGO_PKG_VERSION"), "rules": rules } },
            "invocations": [{
                "executionSuccessful": report.verdict != PanelVerdict::Inconclusive,
                "toolExecutionNotifications": Vec::from_iter(failures),
            }],
            "results": Vec::from_iter(report.findings.iter().map(result)),
            "properties": { "verdict": report.verdict },
        }],
    })
}

fn result(finding: &PlacedFinding) -> Value {
    let level = match finding.severity {
        Severity::Blocker => "error",
        Severity::Major => "warning",
        Severity::Minor => "note",
    };
    // GitHub refuses a whole file in which a result has no place, so that of the root stands in.
    let uri = encode_path(finding.file.as_deref().unwrap_or("."));
    let place = json!({
        "artifactLocation": { "uri": uri },
        "region": { "startLine": finding.line.unwrap_or(1) },
    });
    json!({
        "ruleId": finding.severity,
        "level": level,
        "message": { "text": finding.message },
        "locations": [{ "physicalLocation": place }],
    })
}
