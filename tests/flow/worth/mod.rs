//! What runs cost and were worth: prices, `flow report`, `flow stats` and `flow eval`.

mod findings;
mod spending;
